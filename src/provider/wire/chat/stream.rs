//! Builds a Chat Completions reply from its chunks.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::{BLOCK_FIELDS, Chat, REASONING_FIELDS, call_json, calls_of, reasoning_of, text_of};
use crate::{
    goal::Usage,
    history::Reply,
    provider::{
        Completion, Finish, ProviderError,
        wire::{Assembler, Delta, Wire, append, list, set, string, weight},
    },
};

#[derive(Default)]
pub(super) struct Stream {
    message: Value,
    /// Each call with the `index` that its deltas carry.
    calls: Vec<(Option<u64>, Value)>,
    finish: Option<Finish>,
    usage: Option<Usage>,
}

impl Stream {
    pub(super) fn new() -> Self {
        Self { message: json!({"role": "assistant", "content": null}), ..Self::default() }
    }

    /// Returns the bytes added.
    fn add_call(&mut self, delta: &Value) -> usize {
        let (index, id) = (delta["index"].as_u64(), string(delta, "id"));
        let (name, arguments) = (string(&delta["function"], "name"), &delta["function"]["arguments"]);
        // `index` may be missing or always 0, so a new id starts a new call; and ids may be missing too.
        let known = self.calls.iter().rposition(|(its_index, call)| {
            let known_id = string(call, "id");
            (index.is_none() || *its_index == index) && (id.is_empty() || known_id.is_empty() || known_id == id)
        });
        let is_whole = |call: &Value| {
            // A server may name the tool in every piece, and parsing all so far for each would take quadratic time.
            let so_far = string(&call["function"], "arguments");
            so_far.trim_end().ends_with('}') && serde_json::from_str::<Map<_, _>>(so_far).is_ok()
        };
        let starts_again = !name.is_empty() && weight(arguments) > 0;
        let is_resent = |call: &Value| !id.is_empty() && call["function"]["arguments"] == *arguments;
        if starts_again && known.map(|at| &self.calls[at].1).is_some_and(|call| is_whole(call) && is_resent(call)) {
            return 0;
        }
        let known = known.filter(|at| !(starts_again && is_whole(&self.calls[*at].1)));
        let at = known.unwrap_or_else(|| {
            self.calls.push((index, json!({"id": "", "type": "function", "function": {"name": "", "arguments": ""}})));
            self.calls.len() - 1
        });
        let call = &mut self.calls[at].1;
        let mut bytes = weight(arguments) + if known.is_none() { 512 } else { 0 };
        if !id.is_empty() {
            call["id"] = id.into();
        }
        if !name.is_empty() {
            call["function"]["name"] = name.into();
        }
        match arguments {
            Value::Null => {}
            Value::String(piece) => append(&mut call["function"], "arguments", piece),
            object => call["function"]["arguments"] = object.to_string().into(),
        }
        for (field, value) in delta.as_object().into_iter().flatten() {
            if !matches!(field.as_str(), "index" | "id" | "type" | "function") && !value.is_null() {
                bytes += field.len() + weight(value);
                call[field] = value.clone();
            }
        }
        bytes
    }

    /// Pieces of one block of reasoning follow each other, until a signature closes it.
    fn add_block(&mut self, name: &str, detail: &Value) {
        if !self.message[name].is_array() {
            self.message[name] = json!([]);
        }
        let Some(blocks) = self.message[name].as_array_mut() else { return };
        let field = string(detail, "type").trim_start_matches("reasoning.");
        match blocks.last_mut() {
            Some(open)
                if matches!(field, "text" | "summary" | "thinking")
                    && (&open["type"], &open["index"]) == (&detail["type"], &detail["index"])
                    && string(open, "signature").is_empty() =>
            {
                append(open, field, string(detail, field));
                let others = detail
                    .as_object()
                    .into_iter()
                    .flatten()
                    .filter(|(name, value)| *name != field && weight(value) > 0);
                others.for_each(|(name, value)| set(open, name, value.clone()));
            }
            _ => blocks.push(detail.clone()),
        }
    }
}

impl Assembler for Stream {
    fn event(&mut self, event: Value) -> Result<Delta, ProviderError> {
        let choice = &event["choices"][0];
        let failed = |value: &&Value| !value["error"].is_null() || value["object"] == "error";
        if let Some(error) = [&event, choice, &event[0], &event["x_groq"]].into_iter().find(failed) {
            return Err(ProviderError::in_stream(error));
        } else if event["base_resp"]["status_code"].as_u64().is_some_and(|code| code != 0) {
            // MiniMax's form of an error.
            return Err(ProviderError::in_stream(&event["base_resp"]));
        }
        // Moonshot and Groq each have a place of their own for it.
        let mut places = [&event, choice, &event["x_groq"]].into_iter().map(|place| &place["usage"]);
        if let Some((usage, input)) = places.find_map(|usage| Some((usage, usage["prompt_tokens"].as_u64()?))) {
            let cached = [
                &usage["prompt_tokens_details"]["cached_tokens"],
                &usage["prompt_cache_hit_tokens"],
                &usage["cached_tokens"],
            ];
            let output = usage["completion_tokens"].as_u64().unwrap_or(0);
            // Gemini counts reasoning in the total only.
            let output = output.max(usage["total_tokens"].as_u64().unwrap_or(0).saturating_sub(input));
            self.usage = Some(Usage { input, cached: cached.iter().find_map(|count| count.as_u64()), output });
        }
        self.finish = match finish_of(choice)? {
            Some(Finish::Whole) => self.finish.or(Some(Finish::Whole)),
            finish => finish.or(self.finish),
        };

        let delta = choice.get("delta").or(choice.get("message")).unwrap_or(&Value::Null);
        let mut added = Delta {
            text: text_of(delta) + string(delta, "refusal"),
            reasoning: thought_in(delta),
            arguments: list(delta, "tool_calls").map(|call| string(&call["function"], "arguments")).collect(),
            ..Delta::default()
        };
        if !added.text.is_empty() {
            append(&mut self.message, "content", &added.text);
        }
        for (field, value) in delta.as_object().into_iter().flatten() {
            match (field.as_str(), value) {
                ("role" | "content" | "refusal" | "index" | "token_id" | "annotations" | "channel", _)
                | (_, Value::Null) => {
                    continue;
                }
                ("tool_calls", _) => {
                    added.bytes += list(delta, field).map(|call| self.add_call(call)).sum::<usize>();
                    continue;
                }
                (name, _) if BLOCK_FIELDS.contains(&name) => {
                    list(delta, name).for_each(|block| self.add_block(name, block))
                }
                (name, Value::String(piece)) if REASONING_FIELDS.contains(&name) => {
                    append(&mut self.message, name, piece)
                }
                _ => {
                    added.bytes += if self.message.get(field).is_none() { 64 + field.len() } else { 0 };
                    self.message[field] = value.clone();
                }
            }
            added.bytes += weight(value);
        }
        added.bytes = added.bytes.max(added.reasoning.len()) + added.text.len();
        Ok(added)
    }

    fn has_ended(&self) -> bool {
        self.finish.is_some()
    }

    fn presume_whole(&mut self) {
        self.finish = Some(Finish::Whole);
    }

    fn finish(self: Box<Self>) -> Option<Completion> {
        let Self { mut message, calls, finish, usage } = *self;

        if !calls.is_empty() {
            message["tool_calls"] = calls.into_iter().map(|(_, call)| call).collect();
        } else if message["content"].is_null() {
            message["content"] = "".into();
        }
        let mut calls = calls_of(&message);
        let mut ids = HashSet::new();
        for (at, call) in calls.iter_mut().enumerate() {
            if !ids.insert(call.id.clone()) {
                call.id = crate::history::new_call_id();
            }
            let sent_back = &mut message["tool_calls"][at];
            sent_back["id"] = call.id.clone().into();
            sent_back["function"] = call_json(call)["function"].take();
        }
        let reply: Reply = Chat.reply(text_of(&message), calls, reasoning_of(&message), &[message]);
        Some(Completion { reply, finish: finish?, usage })
    }
}

/// Gemini adds its own reason after a colon, and OpenRouter passes on its source's in a second field.
fn finish_of(choice: &Value) -> Result<Option<Finish>, ProviderError> {
    let given = ["finish_reason", "native_finish_reason"].map(|field| string(choice, field));
    if given == ["", ""] {
        return Ok(None);
    }
    let among = |known: &[&str]| {
        let mut reasons = given.iter().flat_map(|reason| reason.split(':')).map(str::trim);
        reasons.find(|reason| known.iter().any(|known| known.eq_ignore_ascii_case(reason)))
    };
    if let Some(reason) = among(&["malformed_function_call", "malformed_response", "unexpected_tool_call"]) {
        Err(ProviderError::models_fault(format!("the model's reply could not be used ({reason})")))
    } else if among(&["model_length", "model_context_window_exceeded"]).is_some() {
        Err(ProviderError::overflow("the context is full", None))
    } else if among(&["content_filter", "refusal", "safety", "prohibited_content", "sensitive"]).is_some() {
        Ok(Some(Finish::Withheld))
    } else if let Some(reason) = among(&["error", "abort", "insufficient_system_resource", "network_error"]) {
        Err(ProviderError::transient(format!("the reply ended with `{reason}`")))
    } else if among(&["length", "max_tokens", "max_output_tokens"]).is_some() {
        Ok(Some(Finish::CutOff))
    } else {
        Ok((!given[0].is_empty()).then_some(Finish::Whole))
    }
}

/// The reasoning in a delta, which may hold it under several names at once. Mistral's is a part of the content.
pub(super) fn thought_in(delta: &Value) -> String {
    let plain = REASONING_FIELDS.iter().map(|field| &delta[field]);
    let blocks = BLOCK_FIELDS.iter().flat_map(|field| list(delta, field));
    let blocks = blocks.chain(list(delta, "content").flat_map(|part| list(part, "thinking")));
    let pieces = plain.chain(blocks.flat_map(|block| [&block["text"], &block["thinking"]]));
    pieces.filter_map(Value::as_str).find(|piece| !piece.is_empty()).unwrap_or("").into()
}
