//! Runs a model or an agent in a scratch copy, on a history of its own that is never stored.

use std::sync::Arc;

use futures::FutureExt;

use super::{Host, VerifyError, VerifyEvent};
use crate::{
    exec::JobTable,
    history::{Call, Entry, Reply, Seen, Stamp, ToolResult, compaction::Keep},
    judge::{JudgeEvent, MAX_AUDIT_STEPS},
    prompts,
    provider::{Conversation, Progress},
    tools::ToolOutput,
    worker::{Effect, Report, RunningTask, Witnessed, Worked, Worker},
    workspace::{Tracker, WorkspaceCopy},
};

/// Dropping it ends its jobs, and removes its copy.
pub(crate) struct Auditor {
    jobs: JobTable,
    worker: Arc<dyn Worker>,
    copy: Arc<WorkspaceCopy>,
    tracker: Tracker,
    history: Conversation,
    keep: Keep,
    /// The history, with nothing compacted.
    entries: Vec<Entry>,
    step_count: u32,
    /// The calls that have begun and not ended, each with its start time.
    open_calls: Vec<(Call, Effect, Stamp)>,
}

impl Auditor {
    /// An auditor of the same kind as `worker`.
    pub(crate) fn new(worker: &dyn Worker, copy: Arc<WorkspaceCopy>, tracker: Tracker) -> Result<Self, VerifyError> {
        let (worker, history) = worker.auditor(copy.clone())?;
        Ok(Self {
            jobs: JobTable::default(),
            worker,
            copy,
            tracker,
            history,
            keep: Keep::default(),
            entries: Vec::new(),
            step_count: 0,
            open_calls: Vec::new(),
        })
    }

    pub(crate) fn has_steps_left(&self) -> bool {
        self.step_count < MAX_AUDIT_STEPS
    }

    /// Sends `prompt`, and returns the history once the auditor has answered or has no steps left.
    /// With no steps left, it gets one request, whose calls do not run.
    pub(crate) async fn ask<H: Host>(&mut self, host: &mut H, prompt: String) -> Result<Vec<Entry>, H::Error> {
        let outcome = self.work_until_answer(host, prompt).await;
        for (call, ..) in self.open_calls.drain(..) {
            host.report(VerifyEvent::AuditCallEnded { call: &call, ok: false, output: "Interrupted.".into() });
        }
        outcome.map(|()| self.entries.clone())
    }

    async fn work_until_answer<H: Host>(&mut self, host: &mut H, prompt: String) -> Result<(), H::Error> {
        let mut note = None;
        if self.entries.is_empty() {
            self.keep.said.push(prompt.clone());
            self.push(Entry::User(prompt));
        } else {
            host.watch(self.tracker.restore(self.copy.clone())).await?.map_err(VerifyError::from)?;
            note = Some(prompt);
        }
        loop {
            self.deliver(host, note.take()).await?;
            let outcome = self.step(host).await?;
            self.step_count += 1;
            match outcome {
                Worked::MidTurn if self.has_steps_left() => {}
                Worked::CutOff if self.has_steps_left() => note = Some(prompts::CUT_OFF.trim().into()),
                _ => return Ok(()),
            }
        }
    }

    /// Adds the output of the jobs that have exited to the history, and then `note`.
    async fn deliver<H: Host>(&mut self, host: &mut H, note: Option<String>) -> Result<(), H::Error> {
        let exited: Vec<_> = std::iter::from_fn(|| self.jobs.exited().now_or_never()).collect();
        if note.is_some() || !exited.is_empty() {
            let carrier = host.watch(self.worker.carrier(self.history.clone())).await?;
            // A job's output is no proof, since the files may have changed and changed back while it ran.
            exited.into_iter().for_each(|(id, job)| self.push(Entry::Note(carrier.note(prompts::job_exit(id, &job)))));
            note.into_iter().for_each(|text| self.push(Entry::Note(carrier.note(text))));
        }
        Ok(())
    }

    async fn step<H: Host>(&mut self, host: &mut H) -> Result<Worked, H::Error> {
        let worker = self.worker.clone();
        let mut task =
            RunningTask::start(self.history.clone(), self.keep.clone(), Default::default(), |task| worker.work(task));
        loop {
            let (reports, outcome) = host.watch(task.next_reports()).await?;
            for report in reports {
                self.take_report(host, report).await?;
            }
            if let Some(outcome) = outcome {
                return Ok(outcome.map_err(VerifyError::from)?);
            }
        }
    }

    async fn take_report<H: Host>(&mut self, host: &mut H, report: Report) -> Result<(), H::Error> {
        match report {
            Report::Link(progress) => {
                match &progress {
                    Progress::Compacted(compacted) => self.history = compacted.conversation.clone(),
                    Progress::Mended(history) => self.history = history.clone(),
                    _ => {}
                }
                host.track_request(progress).await?;
            }
            Report::Reply(reply) => self.push(Entry::Reply(reply)),
            Report::NotRun(result) => self.push(Entry::Result(result)),
            Report::CallBegins(_, _, permit) if !self.has_steps_left() => _ = permit.send(false),
            Report::CallBegins(call, effect, permit) => {
                self.begin_call(host, call, effect).await;
                _ = permit.send(true);
            }
            Report::CallEnded(output) => {
                if let Some((call, effect, began)) = self.open_calls.pop() {
                    self.end_call(host, call, effect, output, began).await?;
                }
            }
            Report::Agent(Witnessed::CallBegan(call)) => self.begin_call(host, call, Effect::Other).await,
            Report::Agent(Witnessed::CallEnded(call, effect, output, span)) => {
                self.open_calls.retain(|(open, ..)| open.id != call.id);
                self.push(Entry::Reply(Reply { calls: vec![call.clone()], ..Reply::default() }));
                self.end_call(host, call, effect, output, span.began.min(span.true_at)).await?;
            }
            Report::Agent(Witnessed::Notice(text)) => host.report(VerifyEvent::Judge(JudgeEvent::Notice(text))),
            Report::Printed(text) => host.report(VerifyEvent::AuditOutput(text)),
            Report::Approve(command, answer) => host.report(VerifyEvent::Approval(command, answer)),
            Report::StartJob(job, answer) => _ = answer.send(job.start(&mut self.jobs, Stamp::MIN)),
            Report::Agent(_) | Report::Thinking(_) => {}
        }
        Ok(())
    }

    async fn begin_call(&mut self, host: &mut impl Host, call: Call, effect: Effect) {
        host.report(VerifyEvent::AuditCallStarted(&call));
        self.open_calls.push((call, effect, self.tracker.clock().now().await));
    }

    async fn end_call<H: Host>(
        &mut self,
        host: &mut H,
        call: Call,
        effect: Effect,
        output: ToolOutput,
        began: Stamp,
    ) -> Result<(), H::Error> {
        let is_evidence = output.is_evidence_of(effect);
        let ToolOutput { text, ok, file, images, .. } = output;
        let text = self.copy.shell().secrets.hide(text);
        host.report(VerifyEvent::AuditCallEnded { call: &call, ok, output: text.clone() });
        let mut seen = None;
        if is_evidence {
            let modified = host.watch(self.tracker.find_modified(self.copy.clone(), began)).await?;
            let modified_files = modified.map_err(VerifyError::from)?;
            seen = Some(Seen { file, modified_files, ..Seen::default() });
        }
        self.push(Entry::Result(ToolResult { call_id: call.id, text, seen, images }));
        Ok(())
    }

    fn push(&mut self, entry: Entry) {
        self.entries.push(entry.clone());
        self.history.push(entry);
    }
}
