//! Whatever does the work: it takes turns, and answers forks of its history.

mod absent;
pub(crate) mod agent;
mod built_in;

use std::{io, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};

pub(crate) use absent::{AbsentWorker, NO_WORKER};
pub use agent::{Agent, AgentKind};
pub(crate) use agent::{AgentWorker, Memory, Witnessed, empty_history};
pub(crate) use built_in::{AuditModel, BuiltIn};

use crate::{
    exec::{JobTable, Shell, Viewer},
    history::{Call, Reply, Stamp, ToolResult, compaction::Keep},
    provider::{Carrier, Completion, Conversation, Fork, LinkState, Progress, ProviderError, Window},
    tools::ToolOutput,
    workspace::WorkspaceCopy,
};

/// A limit has been reached, so the last request may not take long.
const WRAP_UP_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_JOB_OUTPUT_BYTES: usize = 4000;

/// Its session keeps the history, from what it reports. Dropping one of its futures stops all that it has started.
pub(crate) trait Worker: Send + Sync {
    /// Reads what has been added to the history, and works until it can take more.
    fn work(&self, task: Task) -> BoxFuture<'_, Result<Worked, WorkError>>;

    /// With no tool able to act. `None` if the history was shortened instead.
    fn answer(&self, task: Task, fork: Fork) -> BoxFuture<'_, Result<Option<Completion>, WorkError>>;

    /// Ends what goes on between two calls of [`work`](Self::work), when the turn is not to continue.
    fn stop(&self) {}

    fn compact(&self, task: Task) -> BoxFuture<'_, Result<(), WorkError>>;

    /// How a message from the harness is to be added to `history`.
    fn carrier(&self, history: Conversation) -> BoxFuture<'_, Carrier>;

    /// The same for the continuation, which may drop the reasoning of the rounds before it.
    fn continuation_carrier(&self, history: Conversation) -> BoxFuture<'_, Carrier> {
        self.carrier(history)
    }

    /// One of its kind that works in `copy`, with its empty history.
    fn auditor(&self, copy: Arc<WorkspaceCopy>) -> Result<(Arc<dyn Worker>, Conversation), WorkError>;

    /// As far as it is known.
    fn window(&self) -> Window;

    /// What is stored of it with the session.
    fn saved(&self) -> LinkState;
}

pub(crate) struct Task {
    pub(crate) history: Conversation,
    /// What must survive a compaction.
    pub(crate) keep: Keep,
    /// What an agent has asked its session to remember.
    pub(crate) memory: Memory,
    pub(crate) reporter: Reporter,
}

/// Where a worker has stopped.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Worked {
    MidTurn,
    TurnEnded,
    /// The output limit ended its reply, and no call in that ran.
    CutOff,
    /// Its reply has no call, but holds one as text.
    CallAsText,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct WorkError(pub(crate) String);

impl From<ProviderError> for WorkError {
    fn from(error: ProviderError) -> Self {
        Self(error.to_string())
    }
}

/// What a call may do.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    /// It is refused.
    Nothing,
    Reads,
    /// It is a shell command.
    Command,
    /// It changes something that no scan may see.
    Edits,
    Other,
}

impl Effect {
    pub(crate) fn may_write(self) -> bool {
        !matches!(self, Self::Nothing | Self::Reads)
    }
}

/// When a call ran.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub(crate) began: Stamp,
    pub(crate) ended: Stamp,
    /// When its result was true: at its end, unless files may have changed under it.
    pub(crate) true_at: Stamp,
}

pub(crate) enum Report {
    Link(Progress),
    /// A piece of the model's reasoning.
    Thinking(String),
    Agent(Witnessed),
    Reply(Reply),
    /// The call waits for the answer, so that there is time to save, and runs only if that is true.
    CallBegins(Call, Effect, oneshot::Sender<bool>),
    /// A piece of what the running call prints.
    Printed(String),
    CallEnded(ToolOutput),
    /// The answer to a call that never began.
    NotRun(ToolResult),
    /// There is no sandbox for this command.
    Approve(String, oneshot::Sender<bool>),
    /// The answer is what to tell the model.
    StartJob(Job, oneshot::Sender<io::Result<String>>),
}

pub(crate) struct Job {
    pub(crate) shell: Arc<Shell>,
    pub(crate) command: String,
    pub(crate) timeout: Option<Duration>,
    pub(crate) output_bytes: usize,
}

impl Job {
    /// Returns what to tell the model. `at` is when the call began.
    pub(crate) fn start(self, jobs: &mut JobTable, at: Stamp) -> io::Result<String> {
        jobs.start(&self.shell, self.command, self.timeout, at, self.output_bytes.min(MAX_JOB_OUTPUT_BYTES))
    }
}

/// A worker's future with its reports. Dropping it stops the work.
pub(crate) struct RunningTask<'w, T> {
    work: BoxFuture<'w, T>,
    reports: mpsc::UnboundedReceiver<Report>,
}

impl<'w, T> RunningTask<'w, T> {
    pub(crate) fn start(
        history: Conversation,
        keep: Keep,
        memory: Memory,
        start: impl FnOnce(Task) -> BoxFuture<'w, T>,
    ) -> Self {
        let (reporter, reports) = Reporter::new();
        Self { work: start(Task { history, keep, memory, reporter }), reports }
    }

    /// Waits for a report or the outcome, and returns all the reports so far. It may not be called after the outcome.
    pub(crate) async fn next_reports(&mut self) -> (Vec<Report>, Option<T>) {
        let (first, outcome) = tokio::select! {
            biased;
            outcome = &mut self.work => (None, Some(outcome)),
            Some(report) = self.reports.recv() => (Some(report), None),
        };
        (first.into_iter().chain(std::iter::from_fn(|| self.reports.try_recv().ok())).collect(), outcome)
    }
}

#[derive(Clone)]
pub(crate) struct Reporter(mpsc::UnboundedSender<Report>);

impl Reporter {
    pub(crate) fn new() -> (Self, mpsc::UnboundedReceiver<Report>) {
        let (sender, reports) = mpsc::unbounded_channel();
        (Self(sender), reports)
    }

    fn tell(&self, report: Report) {
        _ = self.0.send(report);
    }

    async fn ask<T>(&self, report: impl FnOnce(oneshot::Sender<T>) -> Report) -> Option<T> {
        let (sender, answer) = oneshot::channel();
        self.tell(report(sender));
        answer.await.ok()
    }

    fn viewer(&self) -> Viewer {
        let reporter = self.clone();
        Box::new(move |text| reporter.tell(Report::Printed(text)))
    }

    fn observer(&self) -> impl Fn(Progress) + Sync {
        |progress| self.tell(Report::Link(progress))
    }
}
