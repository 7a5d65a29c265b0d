//! Performs what the judge asks for: scans, gates, the review and the audit.
//!
//! A caller implements [`Host`], which owns the goal and the history, and runs [`Verifier::verify`] after a turn.

mod audit_files;
mod auditor;
mod gate;
mod scan;

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use tokio::sync::oneshot;

pub(crate) use auditor::Auditor;
pub(crate) use gate::find_missing_program;
pub(crate) use scan::identify_file;

use crate::{
    exec::{Excerpt, Shell, Viewer},
    goal::{Input, Revision},
    history::{Call, Message, Stamp},
    judge::{Judge, JudgeAction, JudgeActionResult, JudgeContext, JudgeEvent},
    provider::{Completion, Fork, Progress},
    worker::{WorkError, Worker},
    workspace::{FileError, Scan, Tracker},
};

/// Whoever has a turn verified. Any of its futures may fail to interrupt the verification.
pub(crate) trait Host {
    type Error: From<VerifyError>;

    /// `None` once there is no goal.
    fn context(&mut self) -> Option<JudgeContext<'_>>;

    /// The worker's messages, with those that compactions have removed.
    fn messages(&self) -> Vec<Arc<Message>>;

    fn apply_to_goal(&mut self, input: Input);

    fn report(&mut self, event: VerifyEvent);

    /// Receives a gate's output while it runs.
    fn viewer(&self) -> Viewer;

    /// Awaits `work`, or drops it if the host is interrupted.
    async fn watch<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Self::Error>;

    /// With `may_reuse`, a scan since the last command will do.
    async fn scan(&mut self, may_reuse: bool) -> Result<Scan, Self::Error>;

    /// Sends `fork` on the worker's history. `None` if that was compacted instead.
    async fn review(&mut self, fork: Fork) -> Result<Option<Completion>, Self::Error>;

    /// Counts an auditor's request toward the goal's limits.
    async fn track_request(&mut self, progress: Progress) -> Result<(), Self::Error>;
}

pub(crate) enum VerifyEvent<'a> {
    Judge(JudgeEvent),
    GateStarted,
    AuditStarted,
    AuditCallStarted(&'a Call),
    AuditCallEnded {
        call: &'a Call,
        ok: bool,
        output: String,
    },
    /// A piece of what an auditor's command prints.
    AuditOutput(String),
    /// There is no sandbox, and this command of the auditor's waits for the user's answer.
    Approval(String, oneshot::Sender<bool>),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum VerifyError {
    #[error("{0}")]
    NoVerdict(String),
    #[error("Gates and audits need a workspace.")]
    NoWorkspace,
    #[error("Cannot make a scratch copy of the workspace: {0}. Free some space or set TMPDIR, then try again.")]
    Copy(#[source] io::Error),
    #[error(transparent)]
    Snapshot(#[from] FileError),
    #[error(transparent)]
    Auditor(#[from] WorkError),
}

pub(crate) struct Verifier {
    pub(crate) worker: Arc<dyn Worker>,
    pub(crate) workspace: Option<Workspace>,
    pub(crate) gate_timeout: Duration,
}

/// The files that are judged.
pub(crate) struct Workspace {
    pub(crate) shell: Arc<Shell>,
    pub(crate) tracker: Tracker,
    /// Where the worker's commands and the gates have cargo build, if they name a directory.
    pub(crate) target_directory: Option<PathBuf>,
}

impl Verifier {
    /// Judges the turn that the goal has asked about under `revision`, and passes the results to the goal.
    pub(crate) async fn verify<H: Host>(&self, host: &mut H, revision: Revision) -> Result<(), H::Error> {
        let Some(mut judge) = host.context().map(|context| Judge::new(revision, context.memory)) else { return Ok(()) };
        let (mut result, mut auditor) = (JudgeActionResult::Proceed, None);
        loop {
            let action = host.context().map_or(JudgeAction::Finish, |mut context| judge.next(result, &mut context));
            judge.events.drain(..).for_each(|event| host.report(VerifyEvent::Judge(event)));
            result = match action {
                JudgeAction::Scan(request) => JudgeActionResult::Scanned(self.scan(host, request).await?),
                JudgeAction::RunGate(command) => self.run_gate(host, &command).await?,
                JudgeAction::Review(fork) => {
                    host.review(*fork).await?.map_or(JudgeActionResult::Compacted, JudgeActionResult::Reviewed)
                }
                JudgeAction::PrepareAudit => {
                    host.report(VerifyEvent::AuditStarted);
                    let workspace = self.workspace()?;
                    let copy = workspace.tracker.copy(Stamp::MIN, true, workspace.target_directory.clone());
                    let copy = Arc::new(host.watch(copy).await?.map_err(VerifyError::Copy)?);
                    let files = audit_files::write(workspace, &copy, host.messages(), self.worker.window());
                    let files = host.watch(files).await?.map_err(VerifyError::Copy)?;
                    auditor = Some(Auditor::new(&*self.worker, copy, workspace.tracker.clone())?);
                    JudgeActionResult::AuditPrepared(files)
                }
                JudgeAction::Audit(prompt) => {
                    let auditor = auditor.as_mut().ok_or(VerifyError::NoWorkspace)?;
                    let history = auditor.ask(host, prompt).await?;
                    JudgeActionResult::Audited { history, has_steps_left: auditor.has_steps_left() }
                }
                JudgeAction::Apply(input) => {
                    host.apply_to_goal(*input);
                    JudgeActionResult::Proceed
                }
                JudgeAction::Fail(reason) => return Err(VerifyError::NoVerdict(reason).into()),
                JudgeAction::Finish => return Ok(()),
            };
        }
    }

    async fn run_gate<H: Host>(&self, host: &mut H, command: &str) -> Result<JudgeActionResult, H::Error> {
        host.report(VerifyEvent::GateStarted);
        let excerpt = Excerpt::Tail(host.context().map_or(0, |context| context.output_bytes));
        let (shell, script) = (self.workspace()?.shell.clone(), gate::propagate_exit_status(command));
        let run = shell.run_for(Some(host.viewer()), script, self.gate_timeout, excerpt);
        let output = host.watch(run).await?;
        Ok(JudgeActionResult::GateRan { output: output.text(), passed: output.exit.is_success() })
    }

    fn workspace(&self) -> Result<&Workspace, VerifyError> {
        self.workspace.as_ref().ok_or(VerifyError::NoWorkspace)
    }
}
