//! One message of the history, as the harness understands it.

use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

/// The undeclared tool through which the `tool` carrier speaks.
pub(crate) const CARRIER_TOOL: &str = "goal_review";

/// How the last line of a command's result begins.
pub(crate) const EXIT_LINE: &str = "exit code: ";

/// How a line begins that the harness adds to a result. Such a line is no evidence, and comparisons skip it.
pub(crate) const REMARK: &str = "[… ";

/// A time on the clock that stamps files, in nanoseconds; or a position, in a history with no workspace.
pub(crate) type Stamp = i64;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    User(String),
    Note(Note),
    Reply(Reply),
    Result(ToolResult),
}

/// A message from the harness.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) text: String,
    /// Set when the note travels as the result of a call to [`CARRIER_TOOL`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) call_id: Option<String>,
    /// The part of the note that is evidence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) observed: Option<Observation>,
}

/// The output of a gate or a background job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Observation {
    pub(crate) command: String,
    pub(crate) output: String,
    /// A gate's command is the user's, so what it echoes is not self-made.
    pub(crate) gate: bool,
    pub(crate) at: Stamp,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub(crate) text: String,
    pub(crate) calls: Vec<Call>,
    pub(crate) reasoning: Reasoning,
    /// The reply as the provider sent it.
    pub(crate) native: Option<Native>,
}

impl Reply {
    /// Whether it ended a turn. In another shell's history, the carrier's call may have been added to it.
    pub(crate) fn is_final(&self) -> bool {
        self.calls.iter().all(|call| call.name == CARRIER_TOOL)
    }

    /// The text, less any reasoning that the server left in it.
    pub(crate) fn answer(&self) -> &str {
        super::answer::without_reasoning(&self.text)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reasoning {
    #[default]
    None,
    Plain,
    /// Signed or encrypted.
    Sealed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Native {
    pub(crate) api: String,
    pub(crate) items: Vec<Arc<RawValue>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) id: String,
    pub(crate) name: String,
    /// A JSON object.
    pub(crate) arguments: String,
    /// What the model sent was no JSON object, and `{}` stands in for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) broken: bool,
}

impl Call {
    /// Mends what would make a server refuse every later request.
    pub(crate) fn new(id: &str, name: &str, arguments: &str) -> Self {
        let is_object =
            arguments.trim_start().starts_with('{') && serde_json::from_str::<serde_json::Value>(arguments).is_ok();
        Self {
            id: if id.is_empty() { new_call_id() } else { id.to_owned() },
            name: if name.is_empty() { "unnamed" } else { name }.to_owned(),
            arguments: if is_object { arguments } else { "{}" }.to_owned(),
            broken: !is_object && !arguments.trim().is_empty(),
        }
    }

    /// The call in a few words: its tool and its first argument.
    pub(crate) fn label(&self) -> String {
        format!("{} {}", self.name, self.subject()).trim_end().to_owned()
    }

    pub(crate) fn subject(&self) -> String {
        let arguments: serde_json::Map<_, _> = serde_json::from_str(&self.arguments).unwrap_or_default();
        if let (Some(Value::String(server)), Some(Value::String(tool))) =
            (arguments.get("server"), arguments.get("tool"))
        {
            return crate::text::one_line(&format!("{server} {tool}"), 160);
        }
        let named = ["command", "path"].iter().filter_map(|name| arguments.get(*name));
        crate::text::one_line(named.chain(arguments.values()).find_map(|value| value.as_str()).unwrap_or(""), 160)
    }
}

/// Nine letters or digits, the only form that Mistral accepts.
pub(crate) fn new_call_id() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ToolResult {
    pub(crate) call_id: String,
    pub(crate) text: String,
    /// `None` for text that the harness wrote, which is no evidence.
    pub(crate) seen: Option<Seen>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) images: Vec<super::Image>,
}

impl ToolResult {
    pub(crate) fn from_harness(call: &Call, text: &str) -> Self {
        Self { call_id: call.id.clone(), text: text.to_owned(), seen: None, images: Vec::new() }
    }
}

/// When a result was true, and of what.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Seen {
    pub(crate) at: Stamp,
    /// The one file that the result speaks of; otherwise it speaks of the whole workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) file: Option<PathBuf>,
    /// That file's inode. An older file in a folder that was swapped in has another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) inode: Option<u64>,
    /// When the call began, if it is one that may write files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) began: Option<Stamp>,
    /// For an auditor's call: the judged files that differed in its copy, or were written while it ran.
    #[serde(skip)]
    pub(crate) modified_files: Vec<String>,
}

impl Entry {
    pub(crate) fn text(&self) -> &str {
        match self {
            Self::User(text) | Self::Note(Note { text, .. }) | Self::Reply(Reply { text, .. }) => text,
            Self::Result(result) => &result.text,
        }
    }

    /// Whether the provider sees a user message.
    pub(crate) fn has_user_role(&self) -> bool {
        matches!(self, Self::User(_) | Self::Note(Note { call_id: None, .. }))
    }

    pub(crate) fn is_tool_carried(&self) -> bool {
        matches!(self, Self::Note(Note { call_id: Some(_), .. }))
    }

    pub(crate) fn reply(&self) -> Option<&Reply> {
        match self {
            Self::Reply(reply) => Some(reply),
            _ => None,
        }
    }
}

/// Each entry with the call that it answers. Some servers give two calls one id, so each call is taken once.
pub(crate) fn with_calls<'a>(
    entries: impl Iterator<Item = &'a Entry>,
) -> impl Iterator<Item = (&'a Entry, Option<&'a Call>)> {
    let mut open: Vec<&Call> = Vec::new();
    entries.map(move |entry| {
        if let Entry::Reply(reply) = entry {
            open = reply.calls.iter().collect();
        }
        let Entry::Result(result) = entry else { return (entry, None) };
        (entry, open.iter().position(|call| call.id == result.call_id).map(|at| open.remove(at)))
    })
}
