//! Anthropic's Messages. An item is a content block.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    Assembler, Delta, Signal, ToolSpec, Wire, append, field, from_assistant, images, raw, set, set_effort, string,
    to_assistant, weight,
};
use crate::{
    goal::Usage,
    history::{CARRIER_TOOL, Call, Encoded, Entry, Note, Reasoning, Transcript},
    provider::{Completion, Effort, Endpoint, Fields, Finish, ProviderError},
};

/// The API demands a limit. For a model that is not in the table, this one leaves room to think.
const MAX_TOKENS: u64 = 32_000;
const LEAST_THINKING: u64 = 1024;

pub(super) struct Anthropic;

impl Wire for Anthropic {
    fn name(&self) -> &'static str {
        "anthropic"
    }

    fn path(&self) -> &'static str {
        "/messages"
    }

    fn groups_items(&self) -> bool {
        true
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        [("anthropic-version", "2023-06-01".into())]
            .into_iter()
            .chain(key.map(|key| ("x-api-key", key.into())))
            .collect()
    }

    fn head(&self, system: &str, tools: &[ToolSpec], marker: Option<&Value>) -> (Value, Vec<Value>) {
        let tool = |tool: &ToolSpec| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters});
        let tools: Vec<_> = tools.iter().map(tool).collect();
        let system = json!([{"type": "text", "text": system, "cache_control": marker}]);
        (json!({"max_tokens": MAX_TOKENS, "tools": tools, "system": system}), vec![])
    }

    fn suit(&self, endpoint: &Endpoint, fields: &mut Fields) {
        let model = endpoint.known(&endpoint.model);
        let own_limit = model.as_ref().and_then(|model| model.output_limit());
        if let Some(limit) = own_limit.filter(|_| !endpoint.preset.body.contains_key("max_tokens")) {
            fields.insert("max_tokens".into(), raw(&limit.into()));
        }
        let thinking = match endpoint.effort {
            None => return,
            Some(Effort::None) => json!({"type": "disabled"}),
            Some(effort) if model.is_some_and(|model| model.thinks_by_budget) => {
                let share = match effort {
                    Effort::Minimal | Effort::Low => 16,
                    Effort::Medium => 4,
                    _ => 2,
                };
                let budget = field(fields, "max_tokens").as_u64().unwrap_or(MAX_TOKENS) / share;
                json!({"type": "enabled", "budget_tokens": budget.max(LEAST_THINKING)})
            }
            Some(effort) => {
                set_effort(fields, "output_config", effort);
                let given = field(fields, "thinking");
                if given["type"] == "adaptive" { given } else { json!({"type": "adaptive"}) }
            }
        };
        fields.insert("thinking".into(), raw(&thinking));
    }

    fn encode(&self, entry: &Entry, _history: &Transcript, _marked: bool) -> Encoded {
        let text = entry.text();
        let call = |call: &Call| {
            from_assistant(
                json!({"type": "tool_use", "id": safe_id(&call.id), "name": call.name, "input": input(call)}),
            )
        };
        let result = |id: &str| {
            to_assistant(
                json!({"type": "tool_result", "tool_use_id": safe_id(id), "content": images::anthropic(entry)}),
            )
        };
        let items = match entry {
            Entry::Note(Note { call_id: Some(id), .. }) => vec![call(&Call::new(id, CARRIER_TOOL, "{}")), result(id)],
            Entry::User(_) | Entry::Note(_) => vec![to_assistant(json!({"type": "text", "text": text}))],
            Entry::Result(tool) => vec![result(&tool.call_id)],
            Entry::Reply(reply) => self.native(reply).unwrap_or_else(|| {
                let block = (!text.trim().is_empty()).then(|| from_assistant(json!({"type": "text", "text": text})));
                block.into_iter().chain(reply.calls.iter().map(call)).collect()
            }),
        };
        Encoded { items, absorbs_previous: false, images: entry.images().into() }
    }

    fn reasoning_in(&self, item: &Value) -> String {
        string(item, "thinking").into()
    }

    fn marker_place<'a>(&self, item: &'a mut Value) -> Option<&'a mut Value> {
        (!is_thinking(item)).then_some(item)
    }

    fn unbind(&self, item: &mut Value) -> bool {
        !is_thinking(item)
    }

    fn no_tools(&self) -> Value {
        json!({"type": "none"})
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<Stream>::default()
    }
}

fn is_thinking(block: &Value) -> bool {
    string(block, "type").ends_with("thinking")
}

fn refusal(details: &Value) -> ProviderError {
    let told = ["category", "explanation"].into_iter().filter_map(|field| details[field].as_str());
    ProviderError::safety_block(&["refusal"].into_iter().chain(told).collect::<Vec<_>>().join(": "))
}

fn input(call: &Call) -> Value {
    serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!({}))
}

/// Ids from other providers may hold characters that this API refuses.
fn safe_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

#[derive(Default)]
struct Stream {
    /// Each block with the arguments that have been streamed for it.
    blocks: BTreeMap<u64, (Value, String)>,
    counts: BTreeMap<&'static str, u64>,
    finish: Option<Finish>,
    is_thinking: bool,
}

impl Stream {
    /// Later counts replace earlier ones.
    fn count(&mut self, usage: &Value) {
        let names = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
        self.counts.extend(names.into_iter().filter_map(|name| Some((name, usage[name].as_u64()?))));
    }

    fn usage(&self) -> Option<Usage> {
        let count = |name| self.counts.get(name).copied();
        let cached = count("cache_read_input_tokens");
        let written = count("cache_creation_input_tokens").unwrap_or(0);
        let input = count("input_tokens")?.saturating_add(written).saturating_add(cached.unwrap_or(0));
        Some(Usage { input, cached, output: count("output_tokens").unwrap_or(0) })
    }
}

impl Assembler for Stream {
    fn event(&mut self, event: Value) -> Result<Delta, ProviderError> {
        let (index, delta) = (event["index"].as_u64().unwrap_or(0), &event["delta"]);
        let mut added = Delta::default();
        match string(&event, "type") {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" => {
                let block = &event["content_block"];
                (added.text, added.bytes) = (string(block, "text").into(), 64 + weight(block));
                self.is_thinking = is_thinking(block);
                self.blocks.insert(index, (block.clone(), String::new()));
            }
            "content_block_delta" => {
                if let Some((block, arguments)) = self.blocks.get_mut(&index) {
                    [added.text, added.reasoning, added.arguments] =
                        ["text", "thinking", "partial_json"].map(|field| string(delta, field).into());
                    arguments.push_str(&added.arguments);
                    added.bytes = added.arguments.len();
                    for field in ["text", "thinking", "signature"].into_iter().filter(|field| delta[field].is_string())
                    {
                        append(block, field, string(delta, field));
                        added.bytes += weight(&delta[field]);
                    }
                }
            }
            "content_block_stop" => self.is_thinking = false,
            "ping" if self.is_thinking && !self.has_ended() => added.signal = Some(Signal::Thinking),
            "message_stop" => added.signal = Some(Signal::Done),
            "message_delta" => {
                self.count(&event["usage"]);
                self.finish = match string(delta, "stop_reason") {
                    "" => self.finish,
                    "model_context_window_exceeded" => {
                        return Err(ProviderError::overflow("the context is full", None));
                    }
                    "max_tokens" | "pause_turn" => Some(Finish::CutOff),
                    "refusal" => return Err(refusal(&delta["stop_details"])),
                    _ => Some(Finish::Whole),
                };
            }
            _ if !event["error"].is_null() => return Err(ProviderError::in_stream(&event)),
            _ => {}
        }
        Ok(added)
    }

    fn has_ended(&self) -> bool {
        self.finish.is_some()
    }

    fn presume_whole(&mut self) {
        self.finish = Some(Finish::Whole);
    }

    fn finish(self: Box<Self>) -> Option<Completion> {
        let usage = self.usage();
        let (mut text, mut calls, mut reasoning, mut items) = (String::new(), Vec::new(), Reasoning::None, Vec::new());
        for (mut block, streamed) in self.blocks.into_values() {
            match string(&block, "type") {
                // The API sends blank blocks that it does not take back.
                "text" if string(&block, "text").trim().is_empty() => continue,
                "text" => text.push_str(string(&block, "text")),
                "thinking" if string(&block, "signature").is_empty() => reasoning = reasoning.max(Reasoning::Plain),
                "thinking" | "redacted_thinking" => reasoning = Reasoning::Sealed,
                "tool_use" => {
                    let whole = block["input"].as_object().filter(|_| streamed.is_empty());
                    let arguments = whole.map_or(streamed, |input| json!(input).to_string());
                    let call = Call::new(string(&block, "id"), string(&block, "name"), &arguments);
                    set(&mut block, "id", safe_id(&call.id));
                    set(&mut block, "input", input(&call));
                    calls.push(call);
                }
                _ => {}
            }
            items.push(block);
        }
        // A message may not end in thinking, as one that was cut off can.
        while items.pop_if(|block| is_thinking(block)).is_some() {}
        Some(Completion { reply: Anthropic.reply(text, calls, reasoning, &items), finish: self.finish?, usage })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ping_is_a_sign_of_life_only_while_the_model_thinks() {
        let mut stream = Stream::default();
        let mut counts_after = |event| {
            stream.event(event).unwrap();
            stream.event(json!({"type": "ping"})).unwrap().signal == Some(Signal::Thinking)
        };
        assert!(!counts_after(json!({"type": "message_start"})));
        assert!(counts_after(json!({"type": "content_block_start", "content_block": {"type": "thinking"}})));
        assert!(!counts_after(json!({"type": "content_block_stop"})));
    }
}
