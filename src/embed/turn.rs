//! Another shell's turn, and what happened in it.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::Value;

use super::ReviewError;
use crate::{
    goal::{Goal, Input, Jobs, Next},
    history::{CARRIER_TOOL, Call, Entry, Reply, ToolResult, with_calls},
    judge::Changes,
    prompts,
    provider::Conversation,
};

/// The largest request that is reviewed.
pub const MAX_REQUEST_BYTES: usize = 64 << 20;

/// The request that a shell last sent, with the model's final reply.
pub struct Turn {
    pub(super) conversation: Conversation,
    pub(super) id: Option<String>,
}

impl Turn {
    /// From a request and the assistant message that answered it: async-openai's types, `serde_json::Value`s, or
    /// anything else that serializes to Chat Completions.
    pub fn new(request: &impl Serialize, reply: &impl Serialize) -> Result<Self, ReviewError> {
        let invalid = |error: serde_json::Error| ReviewError::Request(error.to_string());
        let reply = serde_json::value::to_raw_value(reply).map_err(invalid)?;
        Self::parse(&serde_json::to_string(request).map_err(invalid)?, Some(reply.into()))
    }

    /// From the JSON of a request whose `messages` end with the final reply.
    pub fn from_json(request: &str) -> Result<Self, ReviewError> {
        Self::parse(request.trim_start_matches('\u{feff}'), None)
    }

    /// Names the conversation. By default its objective, cache key and first user message tell it from others.
    #[must_use]
    pub fn in_conversation(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// The model that the request names.
    pub fn model(&self) -> String {
        self.conversation.head.model()
    }

    /// Tells `goal` what happened in this turn. Needed only to run gates before [`advance`](super::Reviewer::advance).
    pub fn report_to(&self, goal: &mut Goal) -> Next {
        if goal.next() != Next::Work {
            return goal.next();
        }
        if self.user_spoke_this_round() {
            goal.handle(Input::UserMessage);
        }
        let (start, mut seen) = (self.round_start(), HashSet::new());
        for (at, call, result) in self.exchanges() {
            let repeated = !seen.insert((&call.name, &call.arguments, &result.text));
            if at >= start {
                goal.handle(Input::ToolRan { repeated });
            }
        }
        goal.handle(Input::TurnEnded(Jobs::None))
    }

    /// Each result that is evidence, with its position in the history and its call.
    fn exchanges(&self) -> impl Iterator<Item = (usize, &Call, &ToolResult)> {
        with_calls(self.conversation.transcript().entries()).enumerate().filter_map(|(at, (entry, call))| {
            let Entry::Result(result) = entry else { return None };
            Some((at, call.filter(|call| call.name != CARRIER_TOOL)?, result))
        })
    }

    /// The position after the previous turn's final reply.
    fn round_start(&self) -> usize {
        let transcript = self.conversation.transcript();
        let is_final = |entry: &Entry| entry.reply().is_some_and(Reply::is_final);
        transcript.entries().take(transcript.len().saturating_sub(1)).rposition(is_final).map_or(0, |at| at + 1)
    }

    /// The position of the user's latest message, unless it came before any reply.
    pub(super) fn user_spoke(&self) -> Option<usize> {
        let entries = || self.conversation.transcript().entries();
        let first_reply = entries().position(|entry| entry.reply().is_some())?;
        entries().rposition(|entry| matches!(entry, Entry::User(_))).filter(|at| *at > first_reply)
    }

    pub(crate) fn user_spoke_this_round(&self) -> bool {
        self.user_spoke().is_some_and(|at| at >= self.round_start())
    }

    /// Here a stamp is a position: a result is stale if an editing tool ran after it.
    pub(super) fn changes(&self, editing_tools: &[String]) -> Changes {
        let edits = self.exchanges().filter(|(_, call, _)| editing_tools.contains(&call.name));
        let mut changes = Changes::default();
        changes.record_edits(edits.filter_map(|(_, call, result)| Some((call.label(), result.seen.as_ref()?.at))));
        changes
    }

    /// A misspelt editing tool would let stale evidence pass as checked.
    pub(super) fn require_tools(&self, names: &[String]) -> Result<(), ReviewError> {
        let [tools, older] = ["tools", "functions"].map(|field| self.conversation.head.field(field));
        let declared = [&tools, &older].into_iter().filter_map(Value::as_array).flatten();
        let declared: Vec<_> = declared
            .filter_map(|tool| {
                tool["function"]["name"].as_str().or(tool["custom"]["name"].as_str()).or(tool["name"].as_str())
            })
            .collect();
        let is_known = |name: &String| {
            declared.contains(&name.as_str()) || self.exchanges().any(|(_, call, _)| call.name == *name)
        };
        // A shell may offer only some of its tools in a request, so a name that is like none of them can be right.
        let none_known = !declared.is_empty() && !names.iter().any(is_known);
        let is_slip = |name: &str| {
            declared.iter().any(|tool| strsim::damerau_levenshtein(&tool.to_lowercase(), &name.to_lowercase()) <= 1)
        };
        match names.iter().find(|name| !is_known(name) && (none_known || is_slip(name))) {
            Some(name) => {
                Err(ReviewError::Request(format!("it has no tool named {name}; its tools are {}", declared.join(", "))))
            }
            None => Ok(()),
        }
    }

    /// The user's messages, those that a compaction has kept included.
    pub(super) fn said(&self, objective: &str) -> Vec<String> {
        let said = self.conversation.transcript().entries().flat_map(|entry| match entry {
            Entry::User(text) if text.trim() != objective => vec![text.clone()],
            Entry::Note(note) => prompts::unwrap_blocks(&note.text, "user"),
            _ => Vec::new(),
        });
        said.collect()
    }
}
