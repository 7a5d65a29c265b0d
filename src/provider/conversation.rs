//! A history in one provider's format, with the settings that all its requests share.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Value, json, value::RawValue};

use super::{
    Api, Endpoint, ToolSpec,
    request::CACHE_KEY,
    wire::{Wire, field, raw},
};
use crate::history::{Encoded, Entry, Prefix, Reasoning, Reply, Transcript};

pub(crate) type Fields = IndexMap<String, Arc<RawValue>>;

/// Everything in a request but the history.
pub(crate) struct Head {
    pub(crate) api: Api,
    pub(crate) fields: Fields,
    /// System messages, where the format has them in the history's list.
    pub(crate) preamble: Vec<Arc<RawValue>>,
    /// The value of `cache_control`, where the cache must be asked for.
    pub(crate) marker: Option<Value>,
    /// Lets a router keep the conversation on the replica that holds its cache.
    pub(crate) cache_key: String,
}

impl Head {
    pub(crate) fn new(endpoint: &Endpoint, system: &str, tools: &[ToolSpec], cache_key: &str) -> Self {
        let (api, preset) = (endpoint.api, &endpoint.preset);
        let needs_marker = preset.cache_marker_models.iter().any(|prefix| endpoint.model.starts_with(prefix));
        let marked = api == Api::Anthropic || (api == Api::Chat && needs_marker);
        let marker = marked.then(|| preset.cache_marker.clone().unwrap_or_else(|| json!({"type": "ephemeral"})));
        let (own, preamble) = api.wire().head(system, tools, marker.as_ref());

        let mut fields =
            Fields::from([("model".into(), raw(&json!(endpoint.model))), ("stream".into(), raw(&json!(true)))]);
        let key_field = preset.cache_key_field.as_deref().or((api == Api::Responses).then_some(CACHE_KEY));
        fields.extend(key_field.map(|field| (field.into(), raw(&json!(cache_key)))));
        let given = own.as_object().into_iter().flatten().chain(&preset.body);
        fields.extend(given.map(|(name, value)| (name.clone(), raw(value))));
        api.wire().suit(endpoint, &mut fields);
        fields.retain(|name, _| !(preset.omits(name, &endpoint.model) || name == "tools" && tools.is_empty()));
        Self { api, fields, preamble: preamble.iter().map(raw).collect(), marker, cache_key: cache_key.into() }
    }

    pub(crate) fn field(&self, name: &str) -> Value {
        field(&self.fields, name)
    }

    pub(crate) fn model(&self) -> String {
        self.field("model").as_str().unwrap_or("").into()
    }

    /// Whether the cache holds only what a marker has asked for. Elsewhere, servers with plain reasoning ignore markers.
    pub(super) fn asks_for_cache(&self) -> bool {
        self.api == Api::Chat && self.marker.is_some()
    }

    /// The fields that can reach the prompt or choose the cache.
    pub(crate) fn settings(&self) -> Prefix {
        let harmless = |name: &str| name.starts_with("stream") || name.starts_with("max_") || name == "metadata";
        let fields = self.fields.iter().filter(|(name, _)| !harmless(name));
        Prefix::default().extended(fields.map(|(_, json)| json.get()))
    }
}

/// Cloning one shares its messages.
#[derive(Clone)]
pub(crate) struct Conversation {
    pub(crate) head: Arc<Head>,
    transcript: Transcript,
}

impl Conversation {
    pub(crate) fn new(head: Arc<Head>) -> Self {
        let root = head.settings().extended(head.preamble.iter().map(|json| json.get()));
        Self { head, transcript: Transcript::new(root) }
    }

    /// The same settings with another history.
    pub(crate) fn restarted(&self, entries: impl IntoIterator<Item = Entry>) -> Self {
        let mut conversation = Self::new(self.head.clone());
        entries.into_iter().for_each(|entry| conversation.push(entry));
        conversation
    }

    pub(crate) fn transcript(&self) -> &Transcript {
        &self.transcript
    }

    pub(super) fn wire(&self) -> &'static dyn Wire {
        self.head.api.wire()
    }

    pub(crate) fn push(&mut self, entry: Entry) {
        let encoded = self.wire().encode(&entry, &self.transcript, self.head.marker.is_some());
        self.transcript.push(entry, encoded);
    }

    /// Adds a message in the very bytes that another shell sent.
    pub(crate) fn push_encoded(&mut self, entry: Entry, encoded: Encoded) {
        self.transcript.push(entry, encoded);
    }

    /// `opening`, then the messages from `first` on.
    pub(crate) fn shortened(&self, opening: Entry, first: usize) -> Self {
        self.copied_onto(self.restarted([opening]), first, |reply| Some(self.unbound(reply.clone())))
    }

    /// The same history with only the text and calls of each reply that reasoned, for a provider that has refused a
    /// signature. The entries change too, so a stored history has to be saved anew. `None` if no reply reasoned.
    pub(crate) fn without_signatures(&self) -> Option<Self> {
        let has_reasoned = |reply: &Reply| reply.reasoning != Reasoning::None;
        let bare = |reply: &Reply| Reply { text: reply.text.clone(), calls: reply.calls.clone(), ..Reply::default() };
        (self.transcript.entries().filter_map(Entry::reply).any(has_reasoned))
            .then(|| self.copied_onto(self.restarted([]), 0, |reply| has_reasoned(reply).then(|| bare(reply))))
    }

    /// `start`, then the messages from `first` on, with each reply for which `replace` gives another replaced.
    fn copied_onto(&self, mut start: Self, first: usize, replace: impl Fn(&Reply) -> Option<Reply>) -> Self {
        for message in self.transcript.messages().iter().skip(first) {
            match message.entry.reply().and_then(&replace) {
                Some(reply) => start.push(Entry::Reply(reply)),
                // Its encoding holds the reply before it, signatures and all.
                None if message.entry.is_tool_carried() => start.push(message.entry.clone()),
                None => start.push_encoded(message.entry.clone(), message.encoded.clone()),
            }
        }
        start
    }

    /// `reply` without the signatures that bind it to the history before it.
    fn unbound(&self, mut reply: Reply) -> Reply {
        if let Some(native) = reply.native.as_mut().filter(|native| native.api == self.wire().name()) {
            let items = native.items.iter().filter_map(|json| serde_json::from_str(json.get()).ok());
            native.items = items.filter_map(|mut item| self.wire().unbind(&mut item).then(|| raw(&item))).collect();
        }
        reply
    }
}
