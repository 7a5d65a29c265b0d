//! The three wire formats behind one interface. None of them knows of goals or reviews.

mod anthropic;
pub(crate) mod chat;
mod images;
mod responses;

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{Completion, Endpoint, Fields, ProviderError};
use crate::history::{Call, Encoded, Entry, Item, Native, Reasoning, Reply, Transcript};

/// Stands for a blank reply: servers refuse an empty message, and some templates two user messages in a row.
const NO_REPLY: &str = "(no reply)";

/// A wire format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Api {
    /// Chat Completions.
    #[default]
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Anthropic,
}

/// A tool as the model sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ToolSpec {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) parameters: Value,
}

pub(crate) trait Wire: Sync {
    fn name(&self) -> &'static str;

    fn path(&self) -> &'static str;

    /// The field of a request that holds the history.
    fn history_field(&self) -> &'static str {
        "messages"
    }

    /// Whether items are content blocks, which a request groups into messages by role.
    fn groups_items(&self) -> bool {
        false
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
    }

    /// The fields that every request has, and the items that come before the history.
    fn head(&self, system: &str, tools: &[ToolSpec], marker: Option<&Value>) -> (Value, Vec<Value>);

    /// Sets the fields that depend on the model and its effort.
    fn suit(&self, endpoint: &Endpoint, fields: &mut Fields);

    /// `marked`: the request will carry cache markers.
    fn encode(&self, entry: &Entry, history: &Transcript, marked: bool) -> Encoded;

    /// The text of the reasoning that an item holds apart from its answer.
    fn reasoning_in(&self, item: &Value) -> String;

    /// The object within `item` that can take a cache marker.
    fn marker_place<'a>(&self, _item: &'a mut Value) -> Option<&'a mut Value> {
        None
    }

    /// Removes from a native item what is signed over the history before it. `false` drops the item.
    fn unbind(&self, _item: &mut Value) -> bool {
        true
    }

    /// The `tool_choice` that forbids calls.
    fn no_tools(&self) -> Value {
        "none".into()
    }

    fn assembler(&self) -> Box<dyn Assembler>;

    /// The items of `reply` as received, if it came in this format.
    fn native(&self, reply: &Reply) -> Option<Vec<Item>> {
        let native = reply.native.as_ref().filter(|native| native.api == self.name())?;
        Some(native.items.iter().map(|json| Item { from_assistant: true, json: json.clone() }).collect())
    }

    fn reply(&self, text: String, calls: Vec<Call>, reasoning: Reasoning, items: &[Value]) -> Reply {
        // Some servers leave the reasoning in the text, where a template strips it all the same.
        let inline = if text.contains("</think>") { Reasoning::Plain } else { Reasoning::None };
        let native = Some(Native { api: self.name().into(), items: items.iter().map(raw).collect() });
        Reply { text, calls, reasoning: reasoning.max(inline), native }
    }
}

/// Builds a reply from the events of a stream.
pub(crate) trait Assembler: Send {
    fn event(&mut self, event: Value) -> Result<Delta, ProviderError>;

    /// `None` if the stream ended before the reply did.
    fn finish(self: Box<Self>) -> Option<Completion>;

    /// Whether the reply has ended, so that at most its usage can follow.
    fn has_ended(&self) -> bool;

    /// Ends a reply whose stream was closed in good form, but with no finish reason.
    fn presume_whole(&mut self);
}

/// What one event added.
#[derive(Default)]
pub(crate) struct Delta {
    /// Text for the user to see.
    pub(crate) text: String,
    pub(crate) reasoning: String,
    pub(crate) arguments: String,
    /// Bytes of any kind that the assembler now holds more.
    pub(crate) bytes: usize,
    pub(crate) signal: Option<Signal>,
}

/// What an event tells that adds nothing to the reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    /// The model is at work on reasoning that is not shown.
    Thinking,
    /// No event follows.
    Done,
}

impl Api {
    pub(crate) fn wire(self) -> &'static dyn Wire {
        match self {
            Self::Chat => &chat::Chat,
            Self::Responses => &responses::Responses,
            Self::Anthropic => &anthropic::Anthropic,
        }
    }
}

pub(crate) fn raw(value: &Value) -> Arc<RawValue> {
    serde_json::value::to_raw_value(value).unwrap_or_default().into()
}

pub(super) fn field(fields: &Fields, name: &str) -> Value {
    fields.get(name).and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
}

/// Sets `effort` in the object `name`, and keeps what else the user has put there.
fn set_effort(fields: &mut Fields, name: &str, effort: super::Effort) {
    let mut object = field(fields, name).as_object().cloned().unwrap_or_default();
    object.insert("effort".into(), effort.to_string().into());
    fields.insert(name.into(), raw(&object.into()));
}

/// Parses well-formed JSON even if a string holds half of a surrogate pair, as Python and JavaScript can write it.
pub(crate) fn parse_lossy(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|_| {
        static ESCAPES: LazyLock<Option<regex_lite::Regex>> =
            LazyLock::new(|| regex_lite::Regex::new(r"(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.").ok());
        let escapes = ESCAPES.as_ref();
        let mend = |found: &regex_lite::Captures| found.get(1).map_or(&found[0], |_| "\u{fffd}").to_owned();
        escapes.and_then(|escapes| serde_json::from_str(&escapes.replace_all(json, mend)).ok()).unwrap_or_default()
    })
}

pub(crate) fn is_blank(reply: &Reply) -> bool {
    reply.calls.is_empty() && reply.text.trim().is_empty()
}

fn from_assistant(value: Value) -> Item {
    Item { from_assistant: true, json: raw(&value) }
}

fn to_assistant(value: Value) -> Item {
    Item { from_assistant: false, json: raw(&value) }
}

fn string<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().unwrap_or("")
}

fn list<'a>(value: &'a Value, field: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    value[field].as_array().into_iter().flatten()
}

/// Sets a field, if `object` is one. Indexing would panic on anything else.
fn set(object: &mut Value, field: &str, value: impl Into<Value>) {
    if let Some(object) = object.as_object_mut() {
        object.insert(field.into(), value.into());
    }
}

/// Adds a streamed piece to a string field.
fn append(object: &mut Value, field: &str, piece: &str) {
    match object.get_mut(field) {
        Some(Value::String(text)) => text.push_str(piece),
        _ => set(object, field, piece),
    }
}

/// Roughly the memory that `value` takes; nothing if it holds nothing.
fn weight(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(|item| 32 + weight(item)).sum(),
        Value::Object(fields) => fields.iter().map(|(name, value)| 32 + name.len() + weight(value)).sum(),
        _ => 0,
    }
}
