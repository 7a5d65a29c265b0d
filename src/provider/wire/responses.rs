//! OpenAI's Responses, with nothing stored on the server.

use serde_json::{Value, json};

use super::{
    Assembler, Delta, NO_REPLY, ToolSpec, Wire, from_assistant, images, is_blank, list, parse_lossy, set, set_effort,
    string, to_assistant, weight,
};
use crate::{
    goal::Usage,
    history::{CARRIER_TOOL, Call, Encoded, Entry, Item, Note, Reasoning, Transcript},
    provider::{Completion, Endpoint, Fields, Finish, ProviderError},
};

pub(super) struct Responses;

impl Wire for Responses {
    fn name(&self) -> &'static str {
        "responses"
    }

    fn path(&self) -> &'static str {
        "/responses"
    }

    fn history_field(&self) -> &'static str {
        "input"
    }

    fn head(&self, system: &str, tools: &[ToolSpec], _marker: Option<&Value>) -> (Value, Vec<Value>) {
        let tool = |ToolSpec { name, description, parameters }: &ToolSpec| {
            // Strict mode, the default here, would make every optional argument required.
            json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
        };
        let tools: Vec<_> = tools.iter().map(tool).collect();
        (
            json!({"store": false, "include": ["reasoning.encrypted_content"], "tools": tools, "instructions": system}),
            vec![],
        )
    }

    fn suit(&self, endpoint: &Endpoint, fields: &mut Fields) {
        endpoint.effort.into_iter().for_each(|effort| set_effort(fields, "reasoning", effort));
    }

    fn encode(&self, entry: &Entry, _history: &Transcript, _marked: bool) -> Encoded {
        let text = entry.text();
        let call = |Call { id, name, arguments, .. }: &Call| {
            from_assistant(json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}))
        };
        let result = |id: &str| {
            to_assistant(json!({"type": "function_call_output", "call_id": id, "output": images::responses(entry)}))
        };
        let items = match entry {
            Entry::Note(Note { call_id: Some(id), .. }) => vec![call(&Call::new(id, CARRIER_TOOL, "{}")), result(id)],
            Entry::User(_) | Entry::Note(_) => vec![to_assistant(json!({"role": "user", "content": text}))],
            Entry::Result(tool) => vec![result(&tool.call_id)],
            Entry::Reply(reply) if is_blank(reply) => vec![message(NO_REPLY)],
            Entry::Reply(reply) => {
                let own = || [message(text)].into_iter().chain(reply.calls.iter().map(call)).collect();
                let mut items = self.native(reply).unwrap_or_else(own);
                if text.trim().is_empty() {
                    items.retain(|item| parse_lossy(item.json.get())["type"] != "message");
                }
                items
            }
        };
        Encoded { items, absorbs_previous: false, images: entry.images().into() }
    }

    fn reasoning_in(&self, item: &Value) -> String {
        list(item, "content").filter(|_| item["type"] == "reasoning").map(|part| string(part, "text")).collect()
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<Stream>::default()
    }
}

fn message(text: &str) -> Item {
    from_assistant(json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}))
}

#[derive(Default)]
struct Stream {
    items: Vec<Value>,
    /// An item has begun that is not yet among them.
    is_mid_item: bool,
    finish: Option<Finish>,
    usage: Option<Usage>,
}

impl Assembler for Stream {
    fn event(&mut self, mut event: Value) -> Result<Delta, ProviderError> {
        let mut added = Delta { bytes: weight(&event["delta"]), ..Delta::default() };
        self.is_mid_item |= added.bytes > 0;
        match string(&event, "type") {
            "response.output_text.delta" | "response.refusal.delta" => added.text = string(&event, "delta").into(),
            "response.function_call_arguments.delta" => added.arguments = string(&event, "delta").into(),
            "response.reasoning_summary_part.done" => added.reasoning = "\n".into(),
            kind if kind.starts_with("response.reasoning") => added.reasoning = string(&event, "delta").into(),
            "response.output_item.added" => self.is_mid_item = true,
            "response.output_item.done" => {
                self.is_mid_item = false;
                added.bytes = weight(&event["item"]);
                self.items.extend(event.get_mut("item").map(Value::take).filter(Value::is_object));
            }
            kind @ ("response.completed" | "response.incomplete") => {
                let response = &event["response"];
                self.finish = Some(match string(&response["incomplete_details"], "reason") {
                    "content_filter" => Finish::Withheld,
                    "" if kind == "response.completed" && response["status"] != "incomplete" => Finish::Whole,
                    _ => Finish::CutOff,
                });
                let usage = &response["usage"];
                self.usage = usage["input_tokens"].as_u64().map(|input| Usage {
                    input,
                    cached: usage["input_tokens_details"]["cached_tokens"].as_u64(),
                    output: usage["output_tokens"].as_u64().unwrap_or(0),
                });
                if self.items.is_empty() {
                    self.items = list(response, "output").filter(|item| item.is_object()).cloned().collect();
                }
            }
            "response.failed" => return Err(ProviderError::in_stream(&event["response"]["error"])),
            kind if kind == "error" || !event["error"].is_null() => return Err(ProviderError::in_stream(&event)),
            _ => {}
        }
        Ok(added)
    }

    fn has_ended(&self) -> bool {
        self.finish.is_some()
    }

    fn presume_whole(&mut self) {
        self.finish = (!self.is_mid_item).then_some(Finish::Whole);
    }

    fn finish(mut self: Box<Self>) -> Option<Completion> {
        // Reasoning that nothing follows, as in a reply that was cut off, is refused when it is sent back.
        while self.items.pop_if(|item| item["type"] == "reasoning").is_some() {}
        let (mut text, mut calls, mut reasoning) = (String::new(), Vec::new(), Reasoning::None);
        for item in &mut self.items {
            match string(item, "type") {
                "message" => {
                    text.extend(list(item, "content").flat_map(|part| [string(part, "text"), string(part, "refusal")]))
                }
                "reasoning" if string(item, "encrypted_content").is_empty() => {
                    reasoning = reasoning.max(Reasoning::Plain)
                }
                "reasoning" => reasoning = Reasoning::Sealed,
                "function_call" => {
                    let call = Call::new(string(item, "call_id"), string(item, "name"), string(item, "arguments"));
                    set(item, "call_id", call.id.as_str());
                    set(item, "arguments", call.arguments.as_str());
                    calls.push(call);
                }
                _ => {}
            }
        }
        Some(Completion {
            reply: Responses.reply(text, calls, reasoning, &self.items),
            finish: self.finish?,
            usage: self.usage,
        })
    }
}
