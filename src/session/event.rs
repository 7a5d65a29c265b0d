//! What a session tells those who watch it.

use serde::{Deserialize, Serialize};

use super::Outcome;
use crate::{
    goal::{Limits, Requirement, Verdict},
    provider::{Purpose, RequestRecord},
};

/// What a session is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activity {
    /// Nothing, until a command comes.
    #[default]
    Idle,
    /// The worker's request or tools.
    Working,
    /// The gates.
    Gating,
    /// The review.
    Reviewing,
    /// The audit.
    Auditing,
    /// The draft of a goal.
    Drafting,
    /// A compaction.
    Compacting,
    /// Nothing, until a job exits or time has passed.
    Waiting,
    /// The last request before a limit pauses the goal.
    WrappingUp,
}

impl Activity {
    pub(super) fn of(purpose: Purpose) -> Self {
        match purpose {
            Purpose::Work | Purpose::Side => Self::Working,
            Purpose::Review => Self::Reviewing,
            Purpose::Audit => Self::Auditing,
            Purpose::Compact => Self::Compacting,
            Purpose::WrapUp => Self::WrappingUp,
        }
    }
}

/// Something that happened in a session. Text in it comes from models and tools, and may hold escape sequences.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// A goal was set or resumed.
    Goal {
        /// The session's id.
        session: String,
        /// What is to be reached.
        objective: String,
        /// The commands that must exit 0.
        gates: Vec<String>,
        /// The limits in force, and so none on cost where no price is known.
        limits: Limits,
        /// Whether it is an old goal.
        resumed: bool,
    },
    /// Follows [`Goal`](Self::Goal) if that has files that must stay as they are.
    Protection {
        /// The patterns under which no file may be changed, deleted or added.
        protected: Vec<String>,
        /// The patterns that allow new files.
        kept: Vec<String>,
    },
    /// A round began.
    Round {
        /// Its number, from 1.
        round: u32,
    },
    /// A goal that was paused within a round goes on with it.
    RoundResumed {
        /// Its number.
        round: u32,
    },
    /// The session turned to something else.
    Activity {
        /// What.
        activity: Activity,
    },
    /// A piece of the worker's reply. A [`Retry`](Self::Retry) or a pause voids the pieces of an unfinished reply.
    Text {
        /// The piece.
        text: String,
    },
    /// A piece of the worker's reasoning.
    Thinking {
        /// The piece.
        text: String,
    },
    /// An [`Agent`](crate::Agent) has begun or reopened a session of its own.
    Agent {
        /// Its name.
        name: String,
        /// Its version.
        version: String,
        /// What it calls the session.
        session: String,
        /// The shell command that opens the session in the agent, when it is run in the workspace.
        open: String,
    },
    /// The worker's reply is whole.
    Reply {
        /// All its text.
        text: String,
    },
    /// A tool call began.
    ToolStart {
        /// The call's id.
        id: String,
        /// The tool.
        name: String,
        /// Its command or path, shortened.
        subject: String,
    },
    /// A piece of what the running command prints. Of a flood, only some pieces are shown.
    ToolOutput {
        /// The call's id. `None` for a gate and for a call of the auditor.
        id: Option<String>,
        /// The piece.
        text: String,
    },
    /// A tool call ended.
    ToolEnd {
        /// The call's id.
        id: String,
        /// The tool.
        name: String,
        /// Its command or path, shortened.
        subject: String,
        /// Whether it succeeded.
        ok: bool,
        /// What the worker is told.
        output: String,
        /// The change to a file, as the hunks of a unified diff.
        diff: Option<String>,
    },
    /// A background job exited.
    JobEnd {
        /// Its command.
        command: String,
        /// The tail of its output, with the exit code.
        output: String,
    },
    /// A gate ran.
    Gate {
        /// The round that it judged.
        round: u32,
        /// Its command.
        command: String,
        /// Whether it exited 0.
        passed: bool,
        /// The tail of its output, with the exit code.
        output: String,
    },
    /// The list, outside a verdict: as a goal begins or goes on, when the user changes it, and as an audit begins.
    Requirements {
        /// All of it.
        requirements: Vec<Requirement>,
    },
    /// A call of the auditor began.
    AuditToolStart {
        /// The tool.
        name: String,
        /// Its command or path, shortened.
        subject: String,
    },
    /// A call of the auditor ended.
    AuditToolEnd {
        /// The tool.
        name: String,
        /// Its command or path, shortened.
        subject: String,
        /// Whether it succeeded.
        ok: bool,
        /// What the auditor is told.
        output: String,
    },
    /// A verdict was applied.
    Verdict {
        /// The round that it judged.
        round: u32,
        /// The verdict, with its checked evidence.
        #[serde(flatten)]
        verdict: Verdict,
    },
    /// A request was answered.
    Request(RequestRecord),
    /// A request failed, and will be sent again.
    Retry {
        /// In how long.
        seconds: f64,
        /// The failure.
        reason: String,
    },
    /// The goal is suspended, with no requests, until a job exits.
    Wait {
        /// For how long at most.
        seconds: u64,
    },
    /// The history was summarised.
    Compacted {
        /// About how many tokens it had.
        before: u64,
        /// About how many it has now.
        after: u64,
    },
    /// The worker's last words before a limit paused the goal.
    WrapUp {
        /// What is done and what is left.
        text: String,
    },
    /// The answer to [`Handle::ask`](crate::Handle::ask).
    Side {
        /// The answer.
        text: String,
    },
    /// The answer to [`Handle::diff`](crate::Handle::diff).
    Diff {
        /// The changes since the goal was set.
        text: String,
    },
    /// The answer to [`Handle::draft`](crate::Handle::draft). Nothing has been started.
    Draft {
        /// What is to be reached.
        objective: String,
        /// What must be proven.
        requirements: Vec<String>,
        /// The commands that must exit 0.
        gates: Vec<String>,
    },
    /// There is no sandbox, and a command waits for [`Handle::approve`](crate::Handle::approve).
    Approval {
        /// The command.
        command: String,
    },
    /// Something worth knowing.
    Notice {
        /// What.
        text: String,
    },
    /// A command was refused, or something failed that pauses no goal.
    Error {
        /// The cause and the next step.
        text: String,
    },
    /// The goal is met or paused.
    Result(Outcome),
}

impl Event {
    /// Whether the report is made from it, so that it is stored.
    pub(super) fn is_kept(&self) -> bool {
        use Event::*;
        matches!(
            self,
            Goal { .. }
                | Agent { .. }
                | Gate { .. }
                | Verdict { .. }
                | Request(_)
                | Compacted { .. }
                | WrapUp { .. }
                | Result(_)
        )
    }
}
