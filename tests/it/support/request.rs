//! A request as the scripted server saw it, and what must hold of all traffic.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::ASIDE;

#[derive(Clone)]
pub struct Request {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
    /// Set once the server is done with it: it was answered, or the client hung up.
    pub(super) over: Arc<AtomicBool>,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn purpose(&self) -> &str {
        self.header("x-untilmet-purpose")
    }

    pub fn is_over(&self) -> bool {
        self.over.load(Ordering::SeqCst)
    }

    /// The history: messages, or for Anthropic content blocks with their role.
    pub fn marked_items(&self) -> Vec<Value> {
        let messages = self.body.get("input").unwrap_or(&self.body["messages"]).as_array().unwrap();
        if !self.path.ends_with("/messages") {
            return messages.clone();
        }
        let with_role = |message: &Value, mut block: Value| {
            block["role"] = if block["type"] == "tool_result" { json!("tool") } else { message["role"].clone() };
            block
        };
        messages
            .iter()
            .flat_map(|message| {
                message["content"].as_array().unwrap().iter().map(|block| with_role(message, block.clone()))
            })
            .collect()
    }

    /// The same without cache markers, which move on from request to request.
    pub fn items(&self) -> Vec<Value> {
        let mut items = self.marked_items();
        for item in &mut items {
            item.as_object_mut().unwrap().shift_remove("cache_control");
            for part in item.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten() {
                part.as_object_mut().unwrap().shift_remove("cache_control");
            }
        }
        items
    }

    pub fn text(&self) -> String {
        self.items().iter().map(Value::to_string).collect()
    }

    pub fn last(&self) -> String {
        self.items().last().unwrap().to_string()
    }

    pub fn settings(&self) -> Value {
        let mut settings = self.body.clone();
        settings
            .as_object_mut()
            .unwrap()
            .retain(|name, _| !matches!(name.as_str(), "messages" | "input" | "max_tokens"));
        settings
    }

    /// What a prefix cache sees.
    pub fn prompt(&self) -> String {
        format!("{}{}{}{}", self.body["tools"], self.body["system"], self.body["instructions"], self.text())
    }

    pub fn prompt_without_old_reasoning(&self) -> String {
        let mut items = self.items();
        let last_user = items.iter().rposition(|item| item["role"] == "user").unwrap_or(0);
        for item in &mut items[..last_user] {
            item.as_object_mut().unwrap().shift_remove("reasoning_content");
            if item["type"] == "reasoning" || item["type"] == "thinking" {
                item.take();
            }
        }
        [&self.body["tools"], &self.body["system"], &self.body["instructions"]]
            .into_iter()
            .chain(&items)
            .map(Value::to_string)
            .collect()
    }

    pub fn assert_calls_are_answered(&self) {
        let mut open = Vec::new();
        for item in self.items() {
            if let Some(id) = [&item["tool_call_id"], &item["tool_use_id"]]
                .into_iter()
                .find(|id| id.is_string())
                .or((item["type"] == "function_call_output").then_some(&item["call_id"]))
            {
                open.remove(open.iter().position(|open| open == id).expect("a result without its call"));
            } else if item["type"] == "function_call" || item["type"] == "tool_use" {
                open.push(item.get("call_id").unwrap_or(&item["id"]).clone());
            } else {
                assert!(open.is_empty(), "a call without its result");
                for call in item["tool_calls"].as_array().into_iter().flatten() {
                    serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap()).unwrap();
                    open.push(call["id"].clone());
                }
            }
        }
        assert!(open.is_empty(), "a call without its result");
    }
}

/// Between compactions, each request extends the worker's last one byte for byte, with the same settings.
pub fn assert_cache_is_kept(requests: &[Request]) {
    let mut last_work: Option<&Request> = None;
    for (number, request) in requests.iter().enumerate() {
        request.assert_calls_are_answered();
        if request.purpose() == "compact" {
            last_work = None;
        } else if let Some(work) =
            last_work.filter(|work| work.header("x-session-id") == request.header("x-session-id"))
        {
            assert!(request.prompt().starts_with(&work.prompt()), "request {number} does not extend the worker's");
            assert_eq!(request.settings(), work.settings(), "request {number} changes the settings");
        }
        if request.purpose() == "work" {
            assert!(!request.text().contains(ASIDE), "a review reply entered the history");
            last_work = Some(request);
        }
    }
}
