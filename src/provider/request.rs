//! A request: the worker's next step, or a fork, which is the same frozen prefix with a tail that is thrown away.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize, Serializer, ser::SerializeMap};
use serde_json::{Value, json, value::RawValue};

use super::{
    Conversation,
    conversation::Fields,
    preset::{Constraint, Preset},
    wire::raw,
};
use crate::history::{Entry, Item, Note, Reply, ToolResult, Transcript};

pub(super) const CACHE_KEY: &str = "prompt_cache_key";
const OUTPUT_LIMITS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];

/// Why a request is sent. Gateways see it in the header `X-Untilmet-Purpose`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Purpose {
    /// A step of the worker.
    Work,
    /// A review.
    Review,
    /// A step of the audit.
    Audit,
    /// A summary that will replace the history.
    Compact,
    /// The last words before a limit pauses the goal.
    WrapUp,
    /// A side question.
    Side,
}

impl Purpose {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Work => "work",
            Self::Review => "review",
            Self::Audit => "audit",
            Self::Compact => "compact",
            Self::WrapUp => "wrap-up",
            Self::Side => "side",
        }
    }
}

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) purpose: Purpose,
    /// The shared history, then the tail.
    pub(crate) conversation: Conversation,
    /// How many messages the worker's history has too.
    pub(crate) shared: usize,
    overrides: Fields,
    /// A reply is put between a tool's result and a user message.
    parts_user_from_tool: bool,
    omits_cache_key: bool,
}

impl Request {
    pub(crate) fn work(conversation: &Conversation) -> Self {
        Self::step(conversation, Purpose::Work)
    }

    pub(crate) fn step(conversation: &Conversation, purpose: Purpose) -> Self {
        let shared = conversation.transcript().len();
        Self {
            purpose,
            conversation: conversation.clone(),
            shared,
            overrides: Fields::new(),
            parts_user_from_tool: false,
            omits_cache_key: false,
        }
    }

    pub(crate) fn fork(conversation: &Conversation, purpose: Purpose, constraint: Constraint, question: Note) -> Self {
        let mut fork = Self::step(conversation, purpose);
        if constraint != Constraint::Identical && conversation.head.fields.contains_key("tools") {
            fork.set("tool_choice", conversation.wire().no_tools());
        }
        fork.add(question, "(still running)");
        fork
    }

    /// Extends the tail. Calls that are still open get the result `open`.
    pub(crate) fn add(&mut self, note: Note, open: &str) {
        for call in self.transcript().unanswered() {
            self.conversation.push(Entry::Result(ToolResult::from_harness(&call, open)));
        }
        self.conversation.push(Entry::Note(note));
    }

    pub(crate) fn transcript(&self) -> &Transcript {
        self.conversation.transcript()
    }

    pub(crate) fn set(&mut self, field: &str, value: Value) {
        self.overrides.insert(field.into(), raw(&value));
    }

    /// In the form that the provider takes. `is_guests`: another shell made it, and may not have asked for a stream.
    pub(super) fn suited(mut self, preset: &Preset, is_guests: bool) -> Self {
        if is_guests {
            self.set("stream", json!(true));
            if !preset.omits("stream_options", &self.conversation.head.model()) {
                self.set("stream_options", json!({"include_usage": true}));
            }
        }
        Self { parts_user_from_tool: preset.no_user_after_tool, ..self }
    }

    pub(super) fn without_cache_key(self) -> Self {
        Self { omits_cache_key: true, ..self }
    }

    pub(super) fn output_limit(&self) -> Option<u64> {
        output_limit(&self.overrides).or(output_limit(&self.conversation.head.fields))
    }

    /// Raises the output limit, if there is one, to at least `tokens`.
    pub(crate) fn allow_output(&mut self, tokens: u64) {
        for field in OUTPUT_LIMITS {
            if self.conversation.head.field(field).as_u64().is_some_and(|limit| limit < tokens) {
                self.set(field, tokens.into());
            }
        }
    }

    /// The items from message `first` on, with cache markers.
    pub(crate) fn items(&self, first: usize) -> Vec<Cow<'_, Item>> {
        let messages = self.transcript().messages().get(first..).unwrap_or_default();
        let shared = self.shared.saturating_sub(first).min(messages.len());
        // The worker's previous request ended before its last reply. A marker there finds that request's cache
        // however many blocks have come since; one at the end of the shared history serves the next request.
        let last_reply = messages[..shared].iter().rposition(|message| message.entry.reply().is_some());
        let (mut items, mut ends, mut previous) = (Vec::with_capacity(messages.len()), Vec::new(), 0);
        for (at, message) in messages.iter().enumerate() {
            if Some(at) == last_reply {
                ends.push(items.len());
            }
            if message.encoded.absorbs_previous {
                items.truncate(previous);
            }
            let follows_tool = || {
                let before = at.checked_sub(1).map(|before| &messages[before].entry);
                before.is_some_and(|before| matches!(before, Entry::Result(_)) || before.is_tool_carried())
            };
            if self.parts_user_from_tool && message.entry.has_user_role() && follows_tool() {
                let no_reply = Entry::Reply(Reply::default());
                items.extend(
                    self.conversation
                        .wire()
                        .encode(&no_reply, self.transcript(), false)
                        .items
                        .into_iter()
                        .map(Cow::Owned),
                );
            }
            previous = items.len();
            items.extend(message.encoded.items.iter().map(Cow::Borrowed));
            if at + 1 == shared {
                ends.push(items.len());
            }
        }
        if let Some(marker) = &self.conversation.head.marker {
            for end in ends {
                items.iter_mut().take(end).rev().any(|item| self.mark(item, marker).is_some());
            }
        }
        items
    }

    fn mark(&self, item: &mut Cow<Item>, marker: &Value) -> Option<()> {
        let mut json = serde_json::from_str(item.json.get()).ok()?;
        let place = self.conversation.wire().marker_place(&mut json)?.as_object_mut()?;
        place.insert("cache_control".into(), marker.clone());
        item.to_mut().json = raw(&json);
        Some(())
    }
}

pub(super) fn output_limit(fields: &Fields) -> Option<u64> {
    OUTPUT_LIMITS.into_iter().find_map(|name| fields.get(name)?.get().parse().ok())
}

#[derive(Serialize)]
struct Blocks<'a> {
    role: &'static str,
    content: Vec<&'a Arc<RawValue>>,
}

/// Messages are copied, not encoded again.
impl Serialize for Request {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let (head, wire) = (&self.conversation.head, self.conversation.wire());
        let mut fields = head.fields.clone();
        fields.extend(self.overrides.clone());
        fields.retain(|name, _| !(self.omits_cache_key && name == CACHE_KEY));
        let mut body = out.serialize_map(None)?;
        fields.iter().try_for_each(|(name, json)| body.serialize_entry(name, json))?;

        let items = self.items(0);
        if wire.groups_items() {
            let messages = items.chunk_by(|a, b| a.from_assistant == b.from_assistant).map(|blocks| Blocks {
                role: if blocks.iter().all(|block| block.from_assistant) { "assistant" } else { "user" },
                content: blocks.iter().map(|block| &block.json).collect(),
            });
            body.serialize_entry(wire.history_field(), &messages.collect::<Vec<_>>())?;
        } else {
            let messages = head.preamble.iter().chain(items.iter().map(|item| &item.json));
            body.serialize_entry(wire.history_field(), &messages.collect::<Vec<_>>())?;
        }
        body.end()
    }
}
