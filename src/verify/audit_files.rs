//! Writes what the auditor gets beside its copy: the goal's diff and the worker's calls.

use std::{fs, io, path::Path, sync::Arc};

use super::Workspace;
use crate::{
    history::{CARRIER_TOOL, Call, Entry, Message, Stamp, with_calls},
    judge::AuditFiles,
    provider::Window,
    tools,
    workspace::WorkspaceCopy,
};

const MAX_INLINE_DIFF_BYTES: usize = 12_000;

pub(super) async fn write(
    workspace: &Workspace,
    copy: &WorkspaceCopy,
    messages: Vec<Arc<Message>>,
    window: Window,
) -> io::Result<AuditFiles> {
    let diff = workspace.tracker.diff(Stamp::MIN).await?.render();
    let (baseline_name, baseline) = copy.baseline().ok_or(io::ErrorKind::NotFound)?;
    let show = |path: &Path| path.to_string_lossy().into_owned();
    let [diff_path, log_path] = ["goal.diff", "calls.txt"].map(|name| copy.shell().temp.join(name));
    let files = AuditFiles {
        inline_diff: (diff.len() <= window.result_bytes(1).min(MAX_INLINE_DIFF_BYTES)).then(|| diff.clone()),
        diff_path: show(&diff_path),
        log_path: show(&log_path),
        baseline_path: show(baseline),
        baseline_name: baseline_name.into(),
    };
    let write_files = move || fs::write(diff_path, diff).and_then(|()| fs::write(log_path, format_calls(&messages)));
    tokio::task::spawn_blocking(write_files).await??;
    Ok(files)
}

/// The worker's calls with their results, and none of its prose or reasoning.
fn format_calls(messages: &[Arc<Message>]) -> String {
    let format_call = |(entry, call): (&Entry, Option<&Call>)| match (entry, call) {
        (Entry::Note(note), _) => {
            note.observed.as_ref().map(|seen| format!("### {}\n{}\n\n", seen.command, seen.output))
        }
        (_, Some(call)) if call.name != CARRIER_TOOL => {
            let arguments = tools::command_of(call).unwrap_or_else(|| call.arguments.clone());
            Some(format!("### {} {arguments}\n{}\n\n", call.name, entry.text()))
        }
        _ => None,
    };
    with_calls(messages.iter().map(|message| &message.entry)).filter_map(format_call).collect()
}
