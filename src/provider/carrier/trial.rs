//! Has the server render a short history with each carrier, to see which keeps its cache.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    history::{Call, Entry, Reasoning, ToolResult, new_call_id},
    provider::{
        Api, Carrier, Constraint, Conversation, Head, Provider, Purpose, Request, raw,
        wire::{
            Wire,
            chat::{Chat, call_json},
        },
    },
};

impl Provider {
    /// A template's rules depend on the shape of a history and not on its length, so a short one stands in.
    pub(super) async fn try_carriers(&self, path: &str, like: &Conversation, reasoning: Reasoning) -> Option<Carrier> {
        let (worked, finished) = stand_in(like, reasoning);
        let with = |carrier: Carrier| {
            Request::fork(&finished, Purpose::Review, Constraint::Identical, carrier.note("?".into()))
        };
        let cached = self.render(path, &Request::work(&worked)).await?;
        let lost = |prompt: Vec<u64>| cached.len() - cached.iter().zip(prompt).take_while(|(a, b)| **a == *b).count();
        let by_user = lost(self.render(path, &with(Carrier::User)).await?);
        if by_user <= OPENING_OF_A_REPLY {
            return Some(Carrier::User);
        }
        let by_tool = self.render(path, &with(Carrier::Tool)).await.map_or(usize::MAX, lost);
        tracing::debug!(by_user, by_tool, "rendered both carriers");
        Some(if by_tool < by_user - OPENING_OF_A_REPLY { Carrier::Tool } else { Carrier::User })
    }

    /// The prompt as bytes (llama.cpp) or as tokens (vLLM).
    async fn render(&self, path: &str, request: &Request) -> Option<Vec<u64>> {
        let body = serde_json::to_value(request).ok()?;
        let answer = self.transport.probe(self.endpoint.server_url(path), Some(&body)).await.ok()?;
        let bytes = answer["prompt"].as_str().map(|prompt| prompt.bytes().map(u64::from).collect());
        let tokens = || Some(answer["tokens"].as_array()?.iter().filter_map(Value::as_u64).collect::<Vec<_>>());
        bytes.or_else(tokens).filter(|prompt| !prompt.is_empty())
    }
}

/// The end of a prompt opens the reply, and may differ from how the finished reply is rendered.
const OPENING_OF_A_REPLY: usize = 64;

/// A turn with one call, in Chat Completions and with the tools of `like`: before its final reply, and after.
fn stand_in(like: &Conversation, reasoning: Reasoning) -> (Conversation, Conversation) {
    let as_chat_tool = |tool: &Value| match tool.get("function") {
        Some(_) => tool.clone(),
        None => json!({"type": "function", "function": {
            "name": tool["name"], "description": tool["description"],
            "parameters": tool.get("parameters").unwrap_or(&tool["input_schema"]),
        }}),
    };
    let tools: Vec<_> = like.head.field("tools").as_array().into_iter().flatten().map(as_chat_tool).collect();
    let name = tools.first().and_then(|tool| tool["function"]["name"].as_str()).unwrap_or("tool");
    let call = Call::new(&new_call_id(), name, "{}");

    let mut fields = like.head.fields.clone();
    fields.retain(|name, _| matches!(name.as_str(), "model" | "chat_template_kwargs" | "reasoning_effort"));
    fields.extend((!tools.is_empty()).then(|| ("tools".into(), raw(&json!(tools)))));
    let preamble = vec![raw(&json!({"role": "system", "content": "."}))];
    let head = Head { api: Api::Chat, fields, preamble, marker: None, cache_key: String::new() };

    let reply = |text: &str, calls: Vec<Call>| {
        let mut message = json!({"role": "assistant", "content": text});
        if reasoning != Reasoning::None {
            (message["reasoning_content"], message["reasoning"]) = ("Hm.".into(), "Hm.".into());
        }
        if !calls.is_empty() {
            message["tool_calls"] = calls.iter().map(call_json).collect();
        }
        Entry::Reply(Chat.reply(text.into(), calls, reasoning, &[message]))
    };
    let output: String = (0..4 * OPENING_OF_A_REPLY).map(|line| format!("{line}\n")).collect();
    let result = Entry::Result(ToolResult::from_harness(&call, &output));
    let worked =
        Conversation::new(Arc::new(head)).restarted([Entry::User("Go.".into()), reply("", vec![call]), result]);
    let mut finished = worked.clone();
    finished.push(reply("Done.", Vec::new()));
    (worked, finished)
}
