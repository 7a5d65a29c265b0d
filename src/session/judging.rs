//! The session as the host of a verification.

use std::sync::Arc;

use super::{
    Activity, Event,
    driver::{Driver, Halt, Step, Urgency},
    files::NO_WORKSPACE,
    state::Unread,
};
use crate::{
    exec::{Exit, Viewer},
    goal::{Input, Revision},
    history::{Entry, Message, Stamp},
    judge::{JudgeContext, JudgeEvent, Source},
    provider::{Completion, Fork, Progress},
    tools,
    verify::{Host, Verifier, VerifyError, VerifyEvent, Workspace},
    workspace::{Scan, find_target_directory},
};

/// The most command output in one prompt.
const MAX_OUTPUT_BYTES: usize = 4000;

impl From<VerifyError> for Halt {
    fn from(error: VerifyError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Driver {
    pub(super) async fn judge(&mut self, revision: Revision) -> Step {
        self.suit_the_provider();
        let (worker, gate_timeout) = (self.worker.clone(), self.settings.gate_timeout);
        Verifier { worker, workspace: self.describe_workspace(), gate_timeout }.verify(self, revision).await
    }

    pub(super) fn describe_workspace(&self) -> Option<Workspace> {
        let (shell, tracker) = self.files.shell.clone().zip(self.files.tracker.clone())?;
        let replies = self.record.history.transcript().entries().rev().filter_map(Entry::reply);
        let commands = replies.flat_map(|reply| &reply.calls).filter_map(tools::command_of);
        let gates = self.state.goal.iter().flat_map(|goal| goal.gates()).cloned();
        let target_directory = commands.chain(gates).find_map(|command| find_target_directory(&command));
        Some(Workspace { shell, tracker, target_directory })
    }
}

impl Host for Driver {
    type Error = Halt;

    fn context(&mut self) -> Option<JudgeContext<'_>> {
        let mut sources = Source::all(self.record.compacted());
        let compacted_count = sources.len();
        sources.extend(Source::all(self.record.history.transcript().entries()));
        let failed_job = self.state.unread.iter().find_map(|unread| match unread {
            Unread::Job(_, job) if Exit::of(&job.output).is_some_and(|exit| !exit.is_success()) => {
                Some(job.command.clone())
            }
            _ => None,
        });
        Some(JudgeContext {
            output_bytes: self.worker.window().result_bytes(2).min(MAX_OUTPUT_BYTES),
            goal: self.state.goal.as_ref()?,
            prompts: &self.settings.prompts,
            sources,
            compacted_count,
            memory: &mut self.state.judge,
            has_workspace: self.files.shell.is_some(),
            audits: self.settings.audits,
            user_messages: &self.state.said,
            jobs: self.jobs.started(),
            failed_job,
        })
    }

    fn messages(&self) -> Vec<Arc<Message>> {
        self.record.messages()
    }

    fn apply_to_goal(&mut self, input: Input) {
        if let Input::GatesRan(..) = input {
            // The scan that followed the gates will do for the review's facts.
            self.files.disturbed_at = Some(self.state.scanned_at - 1);
        }
        self.apply(input);
    }

    fn report(&mut self, event: VerifyEvent) {
        let event = match event {
            VerifyEvent::Judge(JudgeEvent::Gate { command, output, passed }) => {
                Event::Gate { round: self.round(), command, passed, output }
            }
            VerifyEvent::Judge(JudgeEvent::Notice(text)) => Event::Notice { text },
            VerifyEvent::Judge(JudgeEvent::ReviewAccepted(requirements)) => Event::Requirements { requirements },
            VerifyEvent::GateStarted => {
                self.files.disturbed_at = None;
                self.set_writing(true);
                return self.journal.turn_to(Activity::Gating);
            }
            VerifyEvent::AuditStarted => return self.journal.turn_to(Activity::Auditing),
            VerifyEvent::AuditCallStarted(call) => {
                Event::AuditToolStart { name: call.name.clone(), subject: call.subject() }
            }
            VerifyEvent::AuditCallEnded { call, ok, output } => {
                Event::AuditToolEnd { name: call.name.clone(), subject: call.subject(), ok, output }
            }
            VerifyEvent::AuditOutput(text) => Event::ToolOutput { id: None, text },
            VerifyEvent::Approval(command, answer) => {
                self.inbox.approval = Some(answer);
                Event::Approval { command }
            }
        };
        self.journal.emit(event);
    }

    fn viewer(&self) -> Viewer {
        self.journal.viewer()
    }

    async fn watch<T>(&mut self, work: impl Future<Output = T>) -> Step<T> {
        Driver::watch(self, Urgency::Steering, work).await
    }

    async fn scan(&mut self, may_reuse: bool) -> Step<Scan> {
        self.set_writing(false);
        let tracker = self.files.tracker.as_ref().ok_or(Halt::Failed(NO_WORKSPACE.into()))?;
        let scan = tracker.scan(self.files.disturbed_at.filter(|_| may_reuse).unwrap_or(Stamp::MAX));
        let mut scan = Driver::watch(self, Urgency::Steering, scan).await??;
        self.take_notices(&mut scan);
        self.log_names(&scan.touched);
        Ok(scan)
    }

    async fn review(&mut self, fork: Fork) -> Step<Option<Completion>> {
        let worker = self.worker.clone();
        Ok(self.follow(Urgency::Steering, |task| worker.answer(task, fork)).await??)
    }

    async fn track_request(&mut self, progress: Progress) -> Step {
        self.track_progress(progress).await
    }
}
