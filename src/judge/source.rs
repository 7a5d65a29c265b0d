//! Output that a quote may come from: what programs printed, and nothing that the harness or a model wrote.

use std::{borrow::Cow, path::Path};

use serde_json::Value;

use crate::{
    exec::Exit,
    history::{Call, Entry, Note, Observation, REMARK, Seen, Stamp, with_calls},
    text, tools,
};

/// In a session of the first format, the receipts of these tools are stored as if they were output.
const WRITING_TOOLS: [&str; 2] = ["write", "edit"];

#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub(super) producer: Producer<'a>,
    /// As the model saw it.
    pub(super) text: &'a str,
    /// When it was true.
    pub(super) at: Stamp,
}

#[derive(Clone, Copy)]
pub(super) enum Producer<'a> {
    Call(&'a Call, &'a Seen),
    Gate(&'a str),
    Job(&'a str),
}

impl<'a> From<&'a Observation> for Source<'a> {
    fn from(seen: &'a Observation) -> Self {
        let producer = if seen.gate { Producer::Gate(&seen.command) } else { Producer::Job(&seen.command) };
        Self { producer, text: &seen.output, at: seen.at }
    }
}

impl<'a> Source<'a> {
    /// The sources in a history, oldest first.
    pub(crate) fn all(entries: impl Iterator<Item = &'a Entry>) -> Vec<Self> {
        let source = |(entry, call): (&'a Entry, Option<&'a Call>)| match entry {
            Entry::Result(result) => {
                let (call, seen) = (call?, result.seen.as_ref()?);
                let is_receipt = seen.file.is_some() && WRITING_TOOLS.contains(&call.name.as_str());
                (!is_receipt).then_some(Self { producer: Producer::Call(call, seen), text: &result.text, at: seen.at })
            }
            Entry::Note(Note { observed, .. }) => observed.as_ref().map(Self::from),
            Entry::User(_) | Entry::Reply(_) => None,
        };
        with_calls(entries).filter_map(source).collect()
    }

    pub(super) fn label(&self) -> String {
        let (kind, command) = match self.producer {
            Producer::Call(call, _) => return call.label(),
            Producer::Gate(command) => ("gate", command),
            Producer::Job(command) => ("job", command),
        };
        format!("{kind} {}", text::one_line(command, 160))
    }

    pub(super) fn seen(&self) -> Option<&'a Seen> {
        if let Producer::Call(_, seen) = self.producer { Some(seen) } else { None }
    }

    /// The one file that it speaks of; otherwise it speaks of the whole workspace.
    pub(super) fn file(&self) -> Option<&'a Path> {
        self.seen()?.file.as_deref()
    }

    /// The shell command that a model wrote to get it.
    pub(super) fn command(&self) -> Option<String> {
        match self.producer {
            Producer::Call(call, _) => tools::command_of(call),
            Producer::Job(command) => Some(command.into()),
            Producer::Gate(_) => None,
        }
    }

    /// When it began to run, as far as that is known.
    pub(super) fn began(&self) -> Stamp {
        self.seen().and_then(|seen| seen.began).map_or(self.at, |began| began.min(self.at))
    }

    /// Whether both are runs of the same command, call or gate.
    pub(super) fn has_same_producer(&self, other: &Self) -> bool {
        match (self.producer, other.producer) {
            (Producer::Gate(one), Producer::Gate(other)) => one == other,
            (Producer::Call(one, _), Producer::Call(other, _)) if self.command().is_none() => {
                (&one.name, &one.arguments) == (&other.name, &other.arguments)
            }
            _ => self.command().is_some_and(|command| other.command().is_some_and(|it| it.trim() == command.trim())),
        }
    }

    /// All that a model wrote to get it. A gate's command is the user's.
    pub(super) fn own_words(&self) -> String {
        match self.producer {
            Producer::Call(call, _) => strings_in(&call.arguments).unwrap_or_default(),
            _ => self.command().unwrap_or_default(),
        }
    }

    pub(super) fn exit(&self) -> Option<Exit> {
        Exit::split(self.text).1.filter(|_| self.file().is_none())
    }

    /// The text without the harness's remarks and its line for the exit code.
    pub(super) fn printed(&self) -> Cow<'a, str> {
        without_remarks(if self.file().is_some() { self.text } else { Exit::split(self.text).0 })
    }
}

/// A mark stays in the place of each, so that no quote joins what a cut has parted.
fn without_remarks(text: &str) -> Cow<'_, str> {
    if !text.contains(REMARK) {
        return text.into();
    }
    text.split_inclusive('\n').map(|line| if line.starts_with(REMARK) { "\u{fffc}\n" } else { line }).collect()
}

/// The strings in a JSON object or array, one to a line.
pub(super) fn strings_in(json: &str) -> Option<String> {
    if !json.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let (mut open, mut lines) = (vec![serde_json::from_str(json).ok()?], Vec::new());
    while let Some(value) = open.pop() {
        match value {
            Value::String(text) => lines.push(text),
            Value::Array(items) => open.extend(items.into_iter().rev()),
            Value::Object(fields) => open.extend(fields.into_iter().map(|(_, value)| value).rev()),
            _ => {}
        }
    }
    Some(lines.join("\n"))
}
