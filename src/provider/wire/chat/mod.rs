//! Chat Completions.

mod stream;

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Assembler, NO_REPLY, ToolSpec, Wire, from_assistant, images, is_blank, list, parse_lossy, raw, set, set_effort,
    string, to_assistant,
};
use crate::{
    history::{CARRIER_TOOL, Call, Encoded, Entry, Message, Note, Reasoning, Transcript},
    provider::{Endpoint, Fields},
};

/// Streamed in pieces, and sent back under the name that came.
const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];

/// Lists of reasoning blocks, as OpenRouter and LiteLLM stream them.
const BLOCK_FIELDS: [&str; 2] = ["reasoning_details", "thinking_blocks"];

pub(crate) struct Chat;

impl Wire for Chat {
    fn name(&self) -> &'static str {
        "chat"
    }

    fn path(&self) -> &'static str {
        "/chat/completions"
    }

    fn head(&self, system: &str, tools: &[ToolSpec], marker: Option<&Value>) -> (Value, Vec<Value>) {
        let tools: Vec<_> = tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
        let content =
            marker.map_or(json!(system), |marker| json!([{"type": "text", "text": system, "cache_control": marker}]));
        let fields = json!({"stream_options": {"include_usage": true}, "tools": tools});
        (fields, vec![json!({"role": "system", "content": content})])
    }

    fn suit(&self, endpoint: &Endpoint, fields: &mut Fields) {
        match endpoint.effort {
            // OpenRouter refuses the two forms together.
            Some(effort) if fields.contains_key("reasoning") => set_effort(fields, "reasoning", effort),
            effort => fields.extend(effort.map(|effort| ("reasoning_effort".into(), raw(&json!(effort))))),
        }
    }

    fn encode(&self, entry: &Entry, history: &Transcript, marked: bool) -> Encoded {
        // Only a content part can take a marker, and a message must keep its shape once the marker moves on.
        let content = if marked { json!([{"type": "text", "text": entry.text()}]) } else { json!(entry.text()) };
        let result = |id: &str| to_assistant(json!({"role": "tool", "tool_call_id": id, "content": content}));
        let items = match entry {
            Entry::Note(Note { call_id: Some(id), .. }) => {
                let items = vec![from_assistant(carrier_call(id, history)), result(id)];
                return Encoded { items, absorbs_previous: history.ends_turn(), images: Vec::new() };
            }
            Entry::User(_) | Entry::Note(_) => vec![to_assistant(json!({"role": "user", "content": content}))],
            Entry::Result(tool) => {
                let images = images::due_in_chat(entry, history);
                let shown = (!images.is_empty()).then(|| to_assistant(images::chat_message(&images)));
                let items = [result(&tool.call_id)].into_iter().chain(shown).collect();
                return Encoded { items, absorbs_previous: false, images };
            }
            Entry::Reply(reply) if is_blank(reply) => {
                // Its reasoning stays, since some providers demand it back.
                let native = self.native(reply).and_then(|items| Some(parse_lossy(items.first()?.json.get())));
                let mut message = native.unwrap_or_else(|| json!({"role": "assistant"}));
                set(&mut message, "content", NO_REPLY);
                vec![from_assistant(message)]
            }
            Entry::Reply(reply) => self.native(reply).unwrap_or_else(|| {
                let mut message = json!({"role": "assistant", "content": reply.text});
                if !reply.calls.is_empty() {
                    message["tool_calls"] = reply.calls.iter().map(call_json).collect();
                }
                vec![from_assistant(message)]
            }),
        };
        Encoded { items, ..Encoded::default() }
    }

    fn reasoning_in(&self, item: &Value) -> String {
        stream::thought_in(item)
    }

    fn marker_place<'a>(&self, item: &'a mut Value) -> Option<&'a mut Value> {
        item.get_mut("content")?.as_array_mut()?.last_mut()
    }

    fn unbind(&self, item: &mut Value) -> bool {
        for field in BLOCK_FIELDS {
            if list(item, field).any(|block| !string(block, "signature").is_empty()) {
                item.as_object_mut().map(|message| message.shift_remove(field));
            }
        }
        true
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::new(stream::Stream::new())
    }
}

pub(crate) fn call_json(call: &Call) -> Value {
    json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}})
}

/// The worker's final reply with the carrier's call added; mid-turn, a message that holds only the call.
fn carrier_call(id: &str, history: &Transcript) -> Value {
    let sent = |message: &Arc<Message>| Some(parse_lossy(message.encoded.items.first()?.json.get()));
    let final_reply = history.messages().last().filter(|_| history.ends_turn()).and_then(sent);
    let mut message = final_reply.unwrap_or_else(|| json!({"role": "assistant", "content": ""}));
    let reasoned =
        |message: &&Arc<Message>| message.entry.reply().is_some_and(|reply| reply.reasoning != Reasoning::None);
    let reasoned = history.messages().iter().rfind(reasoned).and_then(sent);
    if reasoned.is_some_and(|reply| reply["reasoning_content"].is_string())
        && string(&message, "reasoning_content").is_empty()
    {
        // DeepSeek refuses a call whose reasoning is missing or empty.
        set(&mut message, "reasoning_content", " ");
    }
    set(&mut message, "tool_calls", vec![call_json(&Call::new(id, CARRIER_TOOL, "{}"))]);
    message
}

/// The text of a message whose content is a string or a list of parts.
pub(crate) fn text_of(message: &Value) -> String {
    let parts = || list(message, "content").filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n");
    message["content"].as_str().map_or_else(parts, str::to_owned)
}

pub(crate) fn calls_of(message: &Value) -> Vec<Call> {
    let call = |call: &Value| {
        // A custom tool has free text where a function has arguments.
        if let Some(custom) = call.get("custom") {
            return Call::new(
                string(call, "id"),
                string(custom, "name"),
                &json!({"input": custom["input"]}).to_string(),
            );
        }
        let arguments = match &call["function"]["arguments"] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            object => object.to_string(),
        };
        Call::new(string(call, "id"), string(&call["function"], "name"), &arguments)
    };
    list(message, "tool_calls").map(call).collect()
}

pub(crate) fn reasoning_of(message: &Value) -> Reasoning {
    let has = |value: &Value, field| !string(value, field).trim().is_empty();
    let details = || BLOCK_FIELDS.iter().flat_map(|field| list(message, field));
    let extra = |value: &Value| value["extra_content"].is_object();
    if details().any(|detail| has(detail, "signature") || has(detail, "data"))
        || extra(message)
        || list(message, "tool_calls").any(extra)
    {
        Reasoning::Sealed
    } else if REASONING_FIELDS.iter().any(|field| has(message, field))
        || details().any(|detail| has(detail, "text"))
        || string(message, "content").contains("</think>")
    {
        Reasoning::Plain
    } else {
        Reasoning::None
    }
}
