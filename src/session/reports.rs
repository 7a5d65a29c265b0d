//! Follows the worker: saves, counts and shows what it reports.

use std::path::Path;

use futures::future::BoxFuture;

use super::{
    Activity, Event,
    driver::{Driver, Halt, Mode, Step, Urgency},
};
use crate::{
    goal::{Cost, Input, Next, Usage},
    history::{Call, Entry, Seen, Stamp, ToolResult},
    provider::{Progress, Purpose},
    tools::{self, ToolOutput},
    verify::identify_file,
    worker::{Effect, Report, RunningTask, Span, Task},
    workspace::Tracker,
};

/// What is known of the task that is being followed.
pub(super) struct Following {
    pub(super) yields_to: Urgency,
    /// The call that runs, and when it began.
    call: Option<(Call, Effect, Stamp)>,
    /// A call has reached the limit on repeated calls, so the rest of its reply does not run.
    is_over_limit: bool,
}

impl Driver {
    /// Awaits the task that `start` begins, as [`watch`](Self::watch) does.
    pub(super) async fn follow<'w, T>(
        &mut self,
        yields_to: Urgency,
        start: impl FnOnce(Task) -> BoxFuture<'w, T>,
    ) -> Step<T> {
        let memory = self.state.agent.clone().unwrap_or_default();
        let mut task = RunningTask::start(self.record.history.clone(), self.state.keep(), memory, start);
        let mut following = Following { yields_to, call: None, is_over_limit: false };
        let outcome = async {
            loop {
                let (reports, outcome) = self.watch(following.yields_to, task.next_reports()).await?;
                for report in reports {
                    self.take(report, &mut following).await?;
                }
                if let Some(outcome) = outcome {
                    return Ok(outcome);
                }
            }
        };
        let outcome = outcome.await;
        drop(task);
        self.call_ended(None, &mut following).await;
        outcome
    }

    async fn take(&mut self, report: Report, following: &mut Following) -> Step {
        match report {
            Report::Link(progress) => {
                match &progress {
                    Progress::Compacted(compacted) => {
                        self.record.replace(compacted.conversation.clone(), compacted.dropped, &mut self.journal)
                    }
                    Progress::Mended(history) => self.record.replace(history.clone(), 0, &mut self.journal),
                    _ => {}
                }
                self.track_progress(progress).await?;
            }
            Report::Thinking(text) => self.journal.show(Event::Thinking { text }),
            Report::Agent(witnessed) => self.witness(witnessed, following).await?,
            Report::Reply(reply) => {
                self.log_reply(reply.answer());
                self.journal.emit(Event::Reply { text: reply.text.clone() });
                // A new wording of the objective is no reason to kill a command.
                following.yields_to = Urgency::TimeUp;
                self.record.push(Entry::Reply(reply), &mut self.journal);
            }
            Report::CallBegins(_, _, permit) if following.is_over_limit => _ = permit.send(false),
            Report::CallBegins(call, effect, permit) => {
                self.call_begins(call, effect, following).await?;
                _ = permit.send(true);
            }
            Report::Printed(text) => {
                self.journal
                    .show(Event::ToolOutput { id: following.call.as_ref().map(|(call, ..)| call.id.clone()), text });
            }
            Report::CallEnded(result) => {
                self.call_ended(Some(result), following).await;
                following.is_over_limit = self.repeats.overrun().is_some();
            }
            Report::NotRun(result) => self.record.push(Entry::Result(result), &mut self.journal),
            Report::Approve(command, answer) => {
                self.journal.emit(Event::Approval { command });
                self.inbox.approval = Some(answer);
            }
            Report::StartJob(job, answer) => {
                let at = following.call.as_ref().map_or(Stamp::MIN, |(.., began)| *began);
                _ = answer.send(job.start(&mut self.jobs, at));
            }
        }
        Ok(())
    }

    /// Counts and shows a request of the worker or an auditor. Whose history it changes is left to the caller.
    pub(super) async fn track_progress(&mut self, progress: Progress) -> Step {
        match progress {
            Progress::Sending(purpose, _hold) => {
                self.count_time();
                if purpose != Purpose::WrapUp && self.next() == Next::WrapUp {
                    return Err(Halt::Interrupted);
                }
                self.journal.turn_to(Activity::of(purpose));
                self.commit().await?;
                let will_audit = self.mode == Mode::Goal && self.settings.audits;
                self.files.tracker.iter().for_each(|tracker| tracker.prepare(purpose == Purpose::Work, will_audit));
            }
            Progress::Text(text) => self.journal.show(Event::Text { text }),
            Progress::Thinking(text) => self.journal.show(Event::Thinking { text }),
            Progress::Answered(record) => {
                self.count(record.usage, record.cost);
                self.journal.emit(Event::Request(record));
            }
            Progress::Wasted(usage, cost) => self.count(usage, cost),
            Progress::Notice(text) => self.journal.emit(Event::Notice { text }),
            Progress::Retry(delay, reason) => {
                self.journal.emit(Event::Retry { seconds: delay.as_millis() as f64 / 1000.0, reason })
            }
            Progress::Compacted(compacted) => {
                self.journal.emit(Event::Compacted { before: compacted.before, after: compacted.after })
            }
            Progress::Mended(_) => {}
        }
        Ok(())
    }

    fn count(&mut self, usage: Usage, cost: Cost) {
        self.apply(Input::Used(usage));
        self.apply(Input::Paid(cost));
    }

    async fn call_begins(&mut self, call: Call, effect: Effect, following: &mut Following) -> Step {
        self.show_start(&call);
        following.call = Some((call, effect, Stamp::MAX));
        if effect.may_write() {
            self.scan_before_command(following.yields_to).await?;
        }
        // Saved first, so that no restart runs it again.
        self.commit().await?;
        let now = self.files.clock.now().await;
        following.call.iter_mut().for_each(|(.., began)| *began = now);
        Ok(())
    }

    pub(super) fn show_start(&mut self, call: &Call) {
        self.journal.emit(Event::ToolStart { id: call.id.clone(), name: call.name.clone(), subject: call.subject() });
    }

    pub(super) fn show_end(&mut self, call: &Call, ok: bool, output: String, diff: Option<String>) {
        let (id, name, subject) = (call.id.clone(), call.name.clone(), call.subject());
        self.journal.emit(Event::ToolEnd { id, name, subject, ok, output, diff });
    }

    async fn call_ended(&mut self, result: Option<ToolOutput>, following: &mut Following) {
        let Some((call, effect, began)) = following.call.take() else { return };
        let ended = self.files.clock.now().await;
        self.take_result(call, effect, result, Span { began, ended, true_at: ended });
    }

    /// With no result, the call was interrupted.
    pub(super) fn take_result(&mut self, call: Call, effect: Effect, result: Option<ToolOutput>, span: Span) {
        let was_interrupted = result.is_none();
        let output = result.unwrap_or_else(|| ToolOutput::observed("Interrupted.".into(), false));
        let is_evidence = output.is_evidence_of(effect);
        let ToolOutput { text, ok, file, diff, images, .. } = output;
        let (text, diff) = (self.journal.secrets.hide(text), diff.map(|diff| self.journal.secrets.hide(diff)));
        self.note_effect(&call, effect, span.ended);
        // What the harness says of a job differs only in its number.
        let fingerprint = tools::fingerprint(&call, if is_evidence { &text } else { "" });
        self.repeats.count_call(fingerprint);
        if effect != Effect::Nothing && self.mode == Mode::Goal && !was_interrupted {
            let repeated = !self.repeats.is_new(fingerprint);
            self.apply(Input::ToolRan { repeated });
        }
        self.show_end(&call, ok, text.clone(), diff);
        if !was_interrupted {
            let began = matches!(effect, Effect::Command | Effect::Other).then_some(span.began);
            let seen = is_evidence.then(|| self.seen(span.true_at, file.as_deref(), began));
            self.record.push(Entry::Result(ToolResult { call_id: call.id, text, seen, images }), &mut self.journal);
        }
    }

    fn note_effect(&mut self, call: &Call, effect: Effect, at: Stamp) {
        if effect == Effect::Edits {
            self.state.judge.changes.record_edits([(call.label(), at)]);
        }
        if effect.may_write() {
            self.state.judge.end_command(at);
            self.files.disturbed_at = Some(at);
            self.set_writing(self.state.agent.is_some());
            self.files.tracker.iter().for_each(Tracker::after_command);
        }
    }

    fn seen(&self, at: Stamp, file: Option<&Path>, began: Option<Stamp>) -> Seen {
        let workspace = self.files.shell.as_ref().map_or(Path::new(""), |shell| &shell.workspace);
        // The workspace's own name may not be text, and so could not be stored.
        let name = |file: &Path| file.trim_prefix(workspace).to_string_lossy().into_owned().into();
        let inode = file.and_then(|file| identify_file(&workspace.join(file))).map(|identity| identity.inode);
        Seen { at, file: file.map(name), inode, began, ..Seen::default() }
    }
}
