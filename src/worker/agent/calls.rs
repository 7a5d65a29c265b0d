//! An agent's calls as evidence: what each result is worth, and when it was true.

use std::{collections::HashMap, path::Path};

use serde_json::Value;

use super::dialect::Sign;
use crate::{
    history::{Call, EXIT_LINE, REMARK, Stamp},
    text,
    tools::ToolOutput,
    worker::{Effect, Span},
};

/// More than any of the agents shows its model of one result.
const RESULT_BYTES: usize = 128 << 10;
/// An agent does not wait to tell of a call, so that may have begun up to this many nanoseconds earlier.
const HEAD_START: Stamp = 1_000_000_000;

pub(super) struct Tool {
    pub(super) name: String,
    /// With `command` for a command, and `path` for a file.
    pub(super) arguments: Value,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Command,
    Read,
    Search,
    /// An MCP server's tool.
    Foreign,
    /// Its result is a receipt.
    Edit,
    /// Its result is the agent's word or a model's, such as a subagent's summary.
    Talk,
}

impl Tool {
    /// `path_field`: what the agent calls a file's path.
    pub(super) fn new(name: &str, arguments: &Value, kind: Kind, path_field: &str) -> Self {
        let mut arguments = arguments.as_object().cloned().unwrap_or_default();
        if matches!(kind, Kind::Read | Kind::Edit)
            && let Some(path) = arguments.shift_remove(path_field)
        {
            arguments.insert("path".into(), path);
        }
        // The session knows these by their names in lower case.
        let is_common = matches!(kind, Kind::Command | Kind::Read | Kind::Edit);
        Self { name: if is_common { name.to_lowercase() } else { name.into() }, arguments: arguments.into(), kind }
    }

    /// Names its file from the top of `workspace`, as the user does.
    pub(super) fn shorten_path(&mut self, workspace: &Path) {
        let path = self.arguments["path"].as_str().filter(|_| matches!(self.kind, Kind::Read | Kind::Edit));
        if let Some(inner) = path.and_then(|path| Path::new(path).strip_prefix(workspace).ok()?.to_str()) {
            self.arguments["path"] = inner.to_owned().into();
        }
    }

    pub(super) fn may_change_files(&self) -> bool {
        !matches!(self.kind, Kind::Read | Kind::Search | Kind::Talk)
    }
}

#[derive(Default)]
pub(super) struct CallResult {
    /// Without the agent's remarks, where it gives that.
    pub(super) text: String,
    /// The call failed. With no exit code, `text` is then the agent's word.
    pub(super) failed: bool,
    pub(super) exit: Option<i64>,
    /// A unified diff.
    pub(super) diff: Option<String>,
}

struct Open {
    call: Call,
    tool: Tool,
    began: Stamp,
    /// When the call before it was seen to end.
    not_before: Stamp,
    is_overlapped: bool,
}

/// The calls of one process.
pub(super) struct Calls {
    open: HashMap<String, Open>,
    last_end: Stamp,
    is_unwatched: bool,
}

impl Calls {
    pub(super) fn new(launched_at: Stamp) -> Self {
        Self { open: HashMap::new(), last_end: launched_at, is_unwatched: false }
    }

    pub(super) fn lose_sight(&mut self) {
        self.is_unwatched = true;
    }

    /// `None` if it has begun already.
    pub(super) fn begin(&mut self, id: String, tool: Tool, arguments: &str, at: Stamp) -> Option<Call> {
        if self.open.contains_key(&id) {
            return None;
        }
        self.open.values_mut().for_each(|other| other.is_overlapped |= tool.may_change_files());
        let is_overlapped = self.open.values().any(|other| other.tool.may_change_files());
        // An agent's own ids may repeat from one process to the next.
        let (call, began) = (Call::new("", &tool.name, arguments), at.saturating_sub(HEAD_START).max(self.last_end));
        self.open.insert(id, Open { call: call.clone(), tool, began, not_before: self.last_end, is_overlapped });
        Some(call)
    }

    /// `at` is later than everything in `following`, so the calls that begin there may have changed files before it.
    pub(super) fn end(
        &mut self,
        id: &str,
        result: CallResult,
        at: Stamp,
        following: &[Sign],
    ) -> Option<(Call, Effect, ToolOutput, Span)> {
        let Open { call, tool, began, not_before, is_overlapped } = self.open.remove(id)?;
        let is_overtaken = following.iter().any(|sign| match sign {
            Sign::Began(_, tool) => tool.may_change_files(),
            sign => matches!(sign, Sign::Behind | Sign::Unwatched),
        });
        let true_at = if is_overlapped || is_overtaken || self.is_unwatched { not_before } else { at };
        let effect = match tool.kind {
            _ if result.failed && result.exit.is_none() && !tool.may_change_files() => Effect::Nothing,
            Kind::Command => Effect::Command,
            Kind::Read | Kind::Search => Effect::Reads,
            _ => Effect::Other,
        };
        Some((call, effect, output(&tool, result), Span { began, ended: at, true_at }))
    }

    /// All that was seen at `at` has been told, and a call has ended in it.
    pub(super) fn settle(&mut self, at: Stamp) {
        self.last_end = at;
    }
}

fn output(tool: &Tool, CallResult { mut text, failed, exit, diff }: CallResult) -> ToolOutput {
    if text.len() > RESULT_BYTES {
        let (head, tail) = (&text[..text.floor_char_boundary(RESULT_BYTES / 2)], text::tail(&text, RESULT_BYTES / 2));
        text = format!("{head}\n{REMARK}the middle is left out]\n{tail}");
    }
    let is_evidence = !matches!(tool.kind, Kind::Edit | Kind::Talk) && (!failed || exit.is_some());
    if is_evidence && tool.kind == Kind::Command {
        text += if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        // There is always a last line, so that none of the command's can pass for it.
        text +=
            &exit.map_or_else(|| format!("{REMARK}the agent gave no exit code]"), |code| format!("{EXIT_LINE}{code}"));
    }
    let hunks = |diff: String| Some(text::head(&diff[diff.find("@@")?..], RESULT_BYTES));
    ToolOutput {
        file: tool.arguments["path"].as_str().filter(|_| tool.kind == Kind::Read).map(Into::into),
        diff: diff.filter(|_| !failed).and_then(hunks),
        is_evidence,
        ..ToolOutput::observed(text, !failed && exit.unwrap_or(0) == 0)
    }
}
