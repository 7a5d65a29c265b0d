//! What a scripted model replies, in each of the three wire formats.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::Request;

pub const GOAL: &str = "Make the service report healthy.";
/// Prints [`PROOF`], which does not stand in the command.
pub const PROVE: &str = "echo healthy on port $((8000+80))";
pub const PROOF: &str = "healthy on port 8080";
/// In every review reply, so it must never turn up in the worker's history.
pub const ASIDE: &str = "reviewer-only-remark";

/// A status, headers and a body.
type Http = (u16, Vec<(&'static str, String)>, String);
type Choice = dyn Fn(&Request) -> Reply + Send + Sync;

#[derive(Clone, Default)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<(String, String)>,
    pub reasoning: Option<&'static str>,
    pub signature: Option<&'static str>,
    pub cut_off: bool,
    /// The stream stops before its last events.
    pub broken: bool,
    pub delay: Duration,
    /// In place of the server's own count of input and cached tokens.
    pub usage: Option<(usize, usize)>,
    /// In place of all the above.
    pub http: Option<Http>,
    pub decide: Option<Arc<Choice>>,
}

pub fn say(text: &str) -> Reply {
    Reply { text: text.into(), ..Reply::default() }
}

pub fn call(name: &str, arguments: Value) -> Reply {
    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    Reply { calls: vec![(name.into(), arguments)], ..Reply::default() }
}

pub fn sh(command: &str) -> Reply {
    call("bash", json!({"command": command}))
}

pub fn job(command: &str) -> Reply {
    call("bash", json!({"command": command, "background": true}))
}

pub fn verdict(fields: Value) -> Reply {
    say(&format!("{ASIDE}\n{fields}"))
}

pub fn judged(word: &str, reason: &str) -> Reply {
    verdict(json!({"verdict": word, "reason": reason}))
}

pub fn done(quotes: &[&str]) -> Reply {
    verdict(json!({"verdict": "done", "reason": "The output proves it.", "evidence": quotes}))
}

/// A verdict with a list of requirements.
pub fn listed(word: &str, marks: impl IntoIterator<Item = Value>) -> Reply {
    verdict(json!({"verdict": word, "reason": "See the list.", "requirements": Vec::from_iter(marks)}))
}

/// Requirement `id`, marked as met with these `fields`.
pub fn mark(id: u32, fields: Value) -> Value {
    let mut mark = json!({"id": id, "text": format!("Part {id} works"), "met": true});
    mark.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap());
    mark
}

/// The same with no text, as a requirement that is on the list is answered.
pub fn by_id(id: u32, fields: Value) -> Value {
    let mut mark = mark(id, fields);
    mark["text"].take();
    mark
}

/// Requirement `id`, marked as met by [`PROOF`].
pub fn proven(id: u32) -> Value {
    mark(id, json!({"evidence": [PROOF]}))
}

/// An audit's `done` that answers each of `ids` with these `fields`.
pub fn answer_audit(ids: impl IntoIterator<Item = u32>, fields: Value) -> Reply {
    let answers: Vec<_> = ids.into_iter().map(|id| by_id(id, fields.clone())).collect();
    verdict(json!({"verdict": "done", "reason": "Nothing broke.", "requirements": answers}))
}

/// An audit's `done` that quotes [`PROOF`] for any list of up to nine requirements.
pub fn pass_audit() -> Reply {
    answer_audit(1..=9, json!({"evidence": [PROOF]}))
}

/// A whole audit in two requests: it runs [`PROVE`], and then answers with [`pass_audit`].
pub fn prove_in_audit() -> Reply {
    decide(|request| {
        let last = request.items().pop().unwrap();
        let is_result = last["role"] == "tool" || last["type"] == "function_call_output";
        if is_result { pass_audit() } else { sh(PROVE) }
    })
}

pub fn fail(status: u16, body: Value) -> Reply {
    Reply {
        http: Some((status, vec![("content-type", "application/json".into())], body.to_string())),
        ..Reply::default()
    }
}

pub fn overflow() -> Reply {
    fail(400, json!({"error": {"code": "context_length_exceeded", "message": "Too long."}}))
}

/// A stream of exactly these events.
pub fn events(events: &[Value]) -> Reply {
    let body = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    Reply { http: Some((200, vec![("content-type", "text/event-stream".into())], body)), ..Reply::default() }
}

pub fn decide(choose: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Reply {
    Reply { decide: Some(Arc::new(choose)), ..Reply::default() }
}

/// `steps`, then the proof and the end of the turn.
pub fn then_prove(steps: impl IntoIterator<Item = Reply>) -> Vec<Reply> {
    steps.into_iter().chain([sh(PROVE), say("Finished.")]).collect()
}

/// Turns that each run a new command, so that no round is idle.
pub fn busy(turns: usize) -> Vec<Reply> {
    (0..turns).flat_map(|turn| [sh(&format!("echo turn $((10+{turn}))")), say("Some progress.")]).collect()
}

/// Commands that each print about 4 KB.
pub fn bulky(commands: usize) -> Vec<Reply> {
    (1..=commands).map(|number| sh(&format!("seq {number}00000 {number}00550"))).collect()
}

impl Reply {
    pub fn thinking(self) -> Self {
        Self { reasoning: Some("Let me see."), ..self }
    }

    pub fn signed(self) -> Self {
        Self { signature: Some("c2lnbmVk"), ..self.thinking() }
    }

    pub fn cut_off(self) -> Self {
        Self { cut_off: true, ..self }
    }

    pub fn broken(self) -> Self {
        Self { broken: true, ..self }
    }

    /// Not sent for as long as any test runs.
    pub fn held(self) -> Self {
        Self { delay: Duration::from_secs(600), ..self }
    }

    pub fn with_header(mut self, name: &'static str, value: &str) -> Self {
        self.http.as_mut().unwrap().1.push((name, value.into()));
        self
    }

    pub(super) fn stream(&self, path: &str, number: usize, (input, cached): (usize, usize)) -> Vec<Value> {
        let calls = self
            .calls
            .iter()
            .enumerate()
            .map(|(at, (name, arguments))| (format!("c{number:05}n{at:02}"), name, arguments));
        let (mut events, ending) = match path.rsplit('/').next() {
            Some("responses") => self.responses(calls, input, cached),
            Some("messages") => self.anthropic(calls, input, cached),
            _ => self.chat(calls, input, cached),
        };
        events.extend(ending.into_iter().filter(|_| !self.broken));
        events
    }

    fn chat<'a>(&self, calls: impl Calls<'a>, input: usize, cached: usize) -> (Vec<Value>, Vec<Value>) {
        let details = self
            .signature
            .map(|signature| json!([{"type": "reasoning.text", "text": self.reasoning, "signature": signature}]));
        let mut deltas =
            vec![json!({"role": "assistant", "reasoning_content": self.reasoning, "reasoning_details": details})];
        deltas.extend(halves(&self.text).map(|text| json!({"content": text})));
        for (index, (id, name, arguments)) in calls.enumerate() {
            deltas.push(
                json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": {"name": name}}]}),
            );
            deltas.extend(
                halves(arguments)
                    .map(|piece| json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})),
            );
        }
        let finish = json!({"choices": [{"delta": {}, "finish_reason": if self.cut_off { "length" } else { "stop" }}]});
        let usage = json!({"prompt_tokens": input, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": cached}});
        (
            deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]})).collect(),
            vec![finish, json!({"choices": [], "usage": usage})],
        )
    }

    fn responses<'a>(&self, calls: impl Calls<'a>, input: usize, cached: usize) -> (Vec<Value>, Vec<Value>) {
        let thought = |text| json!({"type": "reasoning", "content": [{"type": "reasoning_text", "text": text}], "encrypted_content": self.signature});
        let mut items: Vec<_> = self.reasoning.map(thought).into_iter().collect();
        let message =
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": self.text}]});
        items.extend((!self.text.is_empty()).then_some(message));
        items.extend(calls.map(|(id, name, arguments)| json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments})));
        let deltas = halves(&self.text).map(|text| json!({"type": "response.output_text.delta", "delta": text}));
        let events = (self.reasoning.into_iter())
            .map(|text| json!({"type": "response.reasoning_text.delta", "delta": text}))
            .chain(deltas)
            .chain(items.iter().map(|item| json!({"type": "response.output_item.done", "item": item})));
        let usage =
            json!({"input_tokens": input, "output_tokens": 20, "input_tokens_details": {"cached_tokens": cached}});
        let kind = if self.cut_off { "response.incomplete" } else { "response.completed" };
        (events.collect(), vec![json!({"type": kind, "response": {"usage": usage}})])
    }

    fn anthropic<'a>(&self, calls: impl Calls<'a>, input: usize, cached: usize) -> (Vec<Value>, Vec<Value>) {
        let thought = |text| {
            (
                json!({"type": "thinking", "thinking": ""}),
                [json!({"thinking": text}), json!({"signature": self.signature.unwrap_or("")})],
            )
        };
        let mut blocks: Vec<_> = self.reasoning.map(thought).into_iter().collect();
        blocks.push((json!({"type": "text", "text": ""}), halves(&self.text).map(|text| json!({"text": text}))));
        blocks.extend(calls.map(|(id, name, arguments)| {
            (
                json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
                halves(arguments).map(|piece| json!({"partial_json": piece})),
            )
        }));
        let usage = json!({"input_tokens": input - cached, "cache_read_input_tokens": cached, "output_tokens": 1});
        let mut events = vec![json!({"type": "message_start", "message": {"usage": usage}})];
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            events.extend(deltas.map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        }
        let stop = json!({"stop_reason": if self.cut_off { "max_tokens" } else { "end_turn" }});
        (
            events,
            vec![
                json!({"type": "message_delta", "delta": stop, "usage": {"output_tokens": 20}}),
                json!({"type": "message_stop"}),
            ],
        )
    }
}

/// Each call's id, name and arguments.
trait Calls<'a>: Iterator<Item = (String, &'a String, &'a String)> {}
impl<'a, T: Iterator<Item = (String, &'a String, &'a String)>> Calls<'a> for T {}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}
