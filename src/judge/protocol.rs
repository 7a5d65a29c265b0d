//! What passes between the judge and whoever does its I/O.

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
    time::Duration,
};

use super::{JudgeMemory, Source};
use crate::{
    goal::{Goal, Input, Requirement},
    history::{Entry, Stamp},
    prompts::Prompts,
    provider::{Completion, Fork},
    workspace::{Change, Touched},
};

/// The round that is judged, as it stands when a result is passed in.
pub(crate) struct JudgeContext<'a> {
    pub(crate) goal: &'a Goal,
    pub(crate) prompts: &'a Prompts,
    /// Oldest first.
    pub(crate) sources: Vec<Source<'a>>,
    /// How many of `sources` a compaction has taken out of the history.
    pub(crate) compacted_count: usize,
    pub(crate) memory: &'a mut JudgeMemory,
    /// Without one, nothing can be scanned, read or run.
    pub(crate) has_workspace: bool,
    /// Whether a `done` is audited.
    pub(crate) audits: bool,
    /// The user's messages since the goal was set.
    pub(crate) user_messages: &'a [String],
    /// The running background jobs, each with its start time.
    pub(crate) jobs: Vec<(String, Stamp)>,
    /// A job that has failed since the turn ended.
    pub(crate) failed_job: Option<String>,
    /// The most command output in one prompt.
    pub(crate) output_bytes: usize,
}

/// What the judge needs next.
pub(crate) enum JudgeAction {
    Scan(ScanRequest),
    RunGate(String),
    Review(Box<Fork>),
    /// Make the auditor's copy of the workspace, and its baseline.
    PrepareAudit,
    /// Send this prompt to the auditor, and let it work until it answers or has no steps left.
    Audit(String),
    /// Pass this to the goal.
    Apply(Box<Input>),
    /// There can be no verdict, for this reason.
    Fail(String),
    Finish,
}

pub(crate) enum JudgeActionResult {
    /// The first result, and the one for [`JudgeAction::Apply`].
    Proceed,
    Scanned(ScanResult),
    GateRan {
        output: String,
        passed: bool,
    },
    Reviewed(Completion),
    /// The history was compacted instead of reviewed.
    Compacted,
    AuditPrepared(AuditFiles),
    /// The auditor's whole history.
    Audited {
        history: Vec<Entry>,
        has_steps_left: bool,
    },
}

#[derive(Default)]
pub(crate) struct ScanRequest {
    /// How long to wait first.
    pub(crate) delay: Duration,
    /// Whether a scan since the last command will do.
    pub(crate) may_reuse: bool,
    /// The files for [`ScanResult::identities`].
    pub(crate) identify: BTreeSet<PathBuf>,
    /// The files for [`ScanResult::contents`].
    pub(crate) read: BTreeSet<PathBuf>,
}

/// The workspace as plain data.
#[derive(Default)]
pub(crate) struct ScanResult {
    pub(crate) at: Stamp,
    pub(crate) changes: Vec<Change>,
    pub(crate) touched: Touched,
    /// A line for each protected file that is not as it was.
    pub(crate) violations: Vec<String>,
    pub(crate) identities: HashMap<PathBuf, FileIdentity>,
    /// A file's text, or why it cannot be read.
    pub(crate) contents: HashMap<PathBuf, Result<String, String>>,
}

/// Tells a file from one that had its path before.
pub(crate) struct FileIdentity {
    pub(crate) changed_at: Stamp,
    pub(crate) inode: u64,
}

/// What the auditor is given beside its copy.
#[derive(Default)]
pub(crate) struct AuditFiles {
    /// The goal's diff, if it is small enough for the prompt.
    pub(crate) inline_diff: Option<String>,
    pub(crate) diff_path: String,
    /// The worker's calls with their results.
    pub(crate) log_path: String,
    /// The project as it was when the goal was set.
    pub(crate) baseline_path: String,
    /// A component of `baseline_path` that no other path has.
    pub(crate) baseline_name: String,
}

/// What the user is to see before there is a verdict.
pub(crate) enum JudgeEvent {
    Gate {
        command: String,
        output: String,
        passed: bool,
    },
    Notice(String),
    /// The reviewer's `done` has passed the check, and the audit begins.
    ReviewAccepted(Vec<Requirement>),
}
