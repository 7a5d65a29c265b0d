//! Reads another shell's Chat Completions request without changing a byte of it.

use std::sync::Arc;

use serde_json::{json, value::RawValue};

use super::{MAX_REQUEST_BYTES, ReviewError, Turn};
use crate::{
    history::{CARRIER_TOOL, Call, Encoded, Entry, Item, Native, Note, Reply, Seen, Stamp, ToolResult},
    prompts::HARNESS_MARK,
    provider::{
        Api, Conversation, Fields, Head,
        wire::{chat, is_blank, parse_lossy},
    },
};

impl Turn {
    pub(super) fn parse(json: &str, reply: Option<Arc<RawValue>>) -> Result<Self, ReviewError> {
        let invalid = |problem: String| ReviewError::Request(problem);
        if json.len() > MAX_REQUEST_BYTES {
            return Err(ReviewError::TooLarge);
        }
        let mut fields: indexmap::IndexMap<String, &RawValue> =
            serde_json::from_str(json).map_err(|error| invalid(format!("it is no JSON object ({error})")))?;
        let messages = fields.shift_remove("messages").and_then(|list| serde_json::from_str(list.get()).ok());
        let mut messages: Vec<Arc<RawValue>> = messages.ok_or_else(|| invalid("it has no `messages` list".into()))?;
        messages.extend(reply);
        let fields: Fields = fields.into_iter().map(|(name, json)| (name, json.to_owned().into())).collect();

        let is_system =
            |json: &&Arc<RawValue>| matches!(parse_lossy(json.get())["role"].as_str(), Some("system" | "developer"));
        let preamble: Vec<_> = messages.iter().take_while(is_system).cloned().collect();
        let skipped = preamble.len();
        let mut head = Head { api: Api::Chat, fields, preamble, marker: None, cache_key: String::new() };
        head.cache_key = head.field("prompt_cache_key").as_str().unwrap_or("").into();

        let mut conversation = Conversation::new(Arc::new(head));
        let mut open: Vec<Call> = Vec::new();
        let last = messages.len().saturating_sub(1);
        for (at, json) in messages.into_iter().enumerate().skip(skipped) {
            let entry =
                read_message(at, &json, &mut open).map_err(|problem| invalid(format!("`messages[{at}]` {problem}")))?;
            // No server has seen the final reply yet, and many refuse an empty one.
            if at == last && entry.reply().is_some_and(is_blank) {
                conversation.push(entry);
                continue;
            }
            let items = vec![Item { from_assistant: entry.reply().is_some(), json }];
            conversation.push_encoded(entry, Encoded { items, ..Encoded::default() });
        }
        if !conversation.transcript().ends_turn() {
            return Err(invalid(
                "`messages` must end with the model's final reply, an assistant message with no tool call".into(),
            ));
        }
        Ok(Self { conversation, id: None })
    }
}

/// `open`: the calls that still need a result.
fn read_message(at: usize, json: &Arc<RawValue>, open: &mut Vec<Call>) -> Result<Entry, String> {
    let message = parse_lossy(json.get());
    let text = chat::text_of(&message);
    let is_result = matches!(message["role"].as_str(), Some("tool" | "function"));
    let mut parts = message["content"].as_array().into_iter().flatten().filter_map(|part| part["type"].as_str());
    if let Some(kind) = parts.find(|kind| matches!(*kind, "tool_use" | "tool_result")) {
        return Err(format!("holds a `{kind}` block; give calls as `tool_calls`, and results with the role `tool`"));
    } else if let Some(call) = open.first().filter(|_| !is_result) {
        return Err(format!("comes before the result of the call `{}`", call.id));
    }
    Ok(match message["role"].as_str() {
        Some("user") if !text.starts_with(HARNESS_MARK) => Entry::User(text),
        Some("user" | "system" | "developer") => Entry::Note(Note { text, ..Note::default() }),
        Some("assistant") => {
            *open = chat::calls_of(&message);
            // The older form has one call, with no id.
            let older = message.get("function_call").filter(|call| call.is_object());
            open.extend(
                older.into_iter().flat_map(|call| chat::calls_of(&json!({"tool_calls": [{"function": call}]}))),
            );
            let native = Some(Native { api: "chat".into(), items: vec![json.clone()] });
            Entry::Reply(Reply { text, calls: open.clone(), reasoning: chat::reasoning_of(&message), native })
        }
        _ if is_result => {
            let id = message["tool_call_id"].as_str().unwrap_or("");
            let call = open.iter().position(|call| call.id == id || id.is_empty());
            let call = open.remove(call.ok_or_else(|| format!("is the result of no open call (`{id}`)"))?);
            let seen = (call.name != CARRIER_TOOL).then_some(Seen { at: at as Stamp, ..Seen::default() });
            Entry::Result(ToolResult { call_id: call.id, text, seen, images: Vec::new() })
        }
        _ => return Err("has no known `role`".into()),
    })
}
