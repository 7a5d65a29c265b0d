//! The one loop: asks the goal what comes next, has that done, and listens for commands all the while.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until, timeout};

use super::{
    Activity, Event, Outcome,
    files::Files,
    inbox::{Inbox, Order},
    journal::Journal,
    overrun::Repeats,
    record::Record,
    state::{State, Unread},
    timekeeper::Timekeeper,
    tuning::Recipe,
};
use crate::{
    exec::JobTable,
    goal::{AuditOutcome, Cause, Goal, Input, Jobs, Next, Status},
    history::{Call, Observation, Stamp},
    prompts::Prompts,
    store::{Logged, StoreError},
    worker::{WorkError, Worker},
    workspace::Tracker,
};

const LAST_SCAN_TIMEOUT: Duration = Duration::from_millis(500);

/// How urgent something is. Each step names the least that it gives way to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    None,
    /// A job exited, or a command changed nothing that is in flight.
    News,
    /// The user spoke, or changed the gates or the requirements.
    Steering,
    Edit,
    TimeUp,
    /// A pause, a clear, a new goal, or the end of the session.
    Stop,
}

/// Why a step ended early.
pub(super) enum Halt {
    /// The goal already says what comes next.
    Interrupted,
    Failed(String),
}

impl From<WorkError> for Halt {
    fn from(error: WorkError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.to_string())
    }
}

pub(super) type Step<T = ()> = Result<T, Halt>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// The user has stopped the worker, and has not spoken since.
    Stopped,
    /// Nothing is to be done, though with no goal the end of a job starts a turn.
    Idle,
    /// A turn outside any goal is under way.
    Chat,
    /// The goal is active.
    Goal,
    /// The goal has stopped, and nobody has been told.
    Ending,
}

/// What a session is given.
pub(super) struct Settings {
    pub(super) prompts: Prompts,
    pub(super) gate_timeout: Duration,
    pub(super) audits: bool,
    /// Whether the worker is given the instructions of subfolders.
    pub(super) gives_instructions: bool,
    /// The worker's server and model.
    pub(super) served_by: (String, String),
}

pub(super) struct Driver {
    pub(super) settings: Settings,
    pub(super) worker: Arc<dyn Worker>,
    pub(super) recipe: Recipe,
    pub(super) mode: Mode,
    pub(super) state: State,
    pub(super) inbox: Inbox,
    pub(super) journal: Journal,
    pub(super) record: Record,
    pub(super) files: Files,
    pub(super) jobs: JobTable,
    pub(super) repeats: Repeats,
    pub(super) time: Timekeeper,
    /// The worker's last step did not end its turn.
    pub(super) is_mid_turn: bool,
    /// The calls that an agent has begun and not ended.
    pub(super) agents_calls: Vec<Call>,
}

impl Driver {
    pub(super) async fn run(mut self) {
        while !self.inbox.is_closed {
            let (goal_number, round) = (self.state.goals_set, self.round());
            let step = self.step().await;
            if step.is_err() || !self.is_mid_turn || !self.is_to_work() {
                self.stop_worker();
            }
            self.record.close_calls(&mut self.journal);
            if let Err(Halt::Failed(reason)) = step {
                self.fail(reason);
            }
            // The worker's next request is preceded by a commit of its own.
            if self.next() != Next::Work
                && let Err(error) = self.commit().await
            {
                self.fail(error.to_string());
            }
            self.update_author();
            if self.mode == Mode::Goal && self.state.goals_set == goal_number && self.round() > round {
                self.commit_round(round, Stamp::MIN).await;
            }
            self.announce().await;
            self.log_changes().await;
        }
        self.inbox.aside.shutdown().await;
        self.jobs.kill_all().await;
        self.save_last_scan().await;
        // The tracker's thread may hold the shell until after the process exits.
        self.files.shell.iter().for_each(|shell| shell.close());
    }

    /// So that after a restart, what the worker changed is not taken for a change made meanwhile.
    async fn save_last_scan(&mut self) {
        let Some(tracker) = self.files.tracker.clone() else { return };
        if let Some(since) = self.files.disturbed_at
            && let Ok(Ok(scan)) = timeout(LAST_SCAN_TIMEOUT, tracker.scan(since)).await
        {
            self.take_scan(scan);
            _ = self.commit().await;
        }
        _ = timeout(LAST_SCAN_TIMEOUT, tracker.close()).await;
    }

    fn is_to_work(&self) -> bool {
        self.next() == Next::Work || self.next() == Next::Stop && self.mode == Mode::Chat
    }

    async fn step(&mut self) -> Step {
        self.let_successor_take_over();
        if let Some(target) = self.inbox.undo_asked.take() {
            return self.undo(target).await;
        } else if std::mem::take(&mut self.inbox.compaction_asked) {
            return self.compact().await;
        } else if let Some(wish) = self.inbox.wish.take_if(|_| matches!(self.mode, Mode::Stopped | Mode::Idle)) {
            return self.draft(wish).await;
        }
        match self.next() {
            _ if self.is_to_work() => self.work().await,
            Next::Gates(revision) | Next::Review(revision) => self.judge(revision).await,
            Next::Wait(time) => self.wait(time).await,
            Next::WrapUp => self.wrap_up().await,
            Next::Work | Next::Stop => {
                self.journal.turn_to(Activity::Idle);
                self.files.tracker.iter().for_each(Tracker::expire);
                self.inbox.is_idle();
                self.watch(Urgency::News, std::future::pending()).await
            }
        }
    }

    /// Awaits `work` while it obeys commands, and drops it for anything at least as urgent as `yields_to`.
    pub(super) async fn watch<T>(&mut self, yields_to: Urgency, work: impl Future<Output = T>) -> Step<T> {
        let mut work = pin!(work);
        loop {
            let tick = self.state.active_goal().map(|goal| self.time.next_tick(goal));
            let urgency = tokio::select! {
                biased;
                order = self.inbox.orders.recv() => self.obey(order.unwrap_or(Order::Close)),
                () = self.journal.pause_requested() => self.pause(),
                (id, job) = self.jobs.exited() => self.job_exited(id, job),
                Some(events) = self.inbox.aside.join_next() => {
                    events.into_iter().flatten().for_each(|event| self.journal.emit(event));
                    Urgency::News
                }
                () = sleep_until(tick.unwrap_or_else(Instant::now)), if tick.is_some() => {
                    self.count_time();
                    let is_up = self.state.active_goal().is_some_and(|goal| goal.time_left().is_zero());
                    if is_up && yields_to <= Urgency::TimeUp {
                        Urgency::TimeUp
                    } else if self.time.is_due_for_saving() {
                        Urgency::None
                    } else {
                        continue;
                    }
                }
                done = &mut work => return Ok(done),
            };
            if urgency >= yields_to {
                return Err(Halt::Interrupted);
            }
            self.commit().await?;
        }
    }

    async fn wait(&mut self, time: Duration) -> Step {
        self.journal.turn_to(Activity::Waiting);
        self.journal.emit(Event::Wait { seconds: time.as_secs() });
        let (asked, until) = (self.next(), Instant::now() + time);
        // The job may have ended, and been reported, during a pause.
        let is_timed =
            self.state.goal.as_ref().and_then(Goal::verdict).is_some_and(|verdict| verdict.seconds.is_some());
        let can_end = is_timed || self.jobs.state() != Jobs::None;
        while can_end && self.state.unread.is_empty() && self.next() == asked && Instant::now() < until {
            if let Err(Halt::Failed(reason)) = self.watch(Urgency::News, sleep_until(until)).await {
                return Err(Halt::Failed(reason));
            }
        }
        self.apply(Input::Woke);
        Ok(())
    }

    fn job_exited(&mut self, id: u32, job: Observation) -> Urgency {
        self.journal.emit(Event::JobEnd { command: job.command.clone(), output: job.output.clone() });
        if self.repeats.is_new_job(&job) {
            self.apply(Input::ToolRan { repeated: false });
        }
        self.state.judge.forget_results();
        self.files.disturbed_at = None;
        self.update_author();
        self.state.unread.push(Unread::Job(id, job));
        if self.mode == Mode::Idle && self.state.goal.is_none() {
            self.begin_chat();
        }
        Urgency::News
    }

    pub(super) fn next(&self) -> Next {
        self.state.goal.as_ref().map_or(Next::Stop, Goal::next)
    }

    pub(super) fn count_time(&mut self) {
        self.apply(Input::Elapsed(Duration::ZERO));
    }

    /// Gives `input` to the goal, and tells the watchers what came of it.
    pub(super) fn apply(&mut self, input: Input) {
        let elapsed = self.time.lap();
        let Some(goal) = &mut self.state.goal else { return };
        let (round, had_verdict) = (goal.spent().rounds, goal.verdict().is_some());
        goal.handle(Input::Elapsed(elapsed));
        let spent = goal.spent();
        goal.handle(input);
        self.mode = match (goal.status(), self.mode) {
            (Status::Active, _) => Mode::Goal,
            (_, Mode::Goal) => Mode::Ending,
            (_, mode) => mode,
        };
        self.time.publish(Some(goal));
        if let Some(verdict) = goal.verdict().filter(|_| !had_verdict).cloned() {
            self.journal.emit(Event::Verdict { round, verdict });
        }
        if goal.spent().rounds != round {
            self.journal.log(self.state.goals_set, &Logged::Round(spent));
            self.jobs.begin_round();
            self.journal.emit(Event::Round { round: goal.spent().rounds });
        }
    }

    fn fail(&mut self, reason: String) {
        match self.mode {
            Mode::Goal => return self.apply(Input::Failed(reason)),
            Mode::Chat => self.mode = Mode::Idle,
            _ => {}
        }
        self.journal.emit(Event::Error { text: reason });
    }

    /// Tells how the goal stopped, once that is saved.
    async fn announce(&mut self) {
        let Some(goal) = self.state.goal.as_ref().filter(|_| self.mode == Mode::Ending) else { return };
        let mut outcome = Outcome::of(goal, &self.journal.id);
        self.commit_round(outcome.rounds, if outcome.status == Status::Met { Stamp::MIN } else { Stamp::MAX }).await;
        outcome.worktree.clone_from(&self.state.worktree);
        outcome.audit = outcome.audit.or((!self.settings.audits).then_some(AuditOutcome::Off));
        let is_awaited = outcome.status == Status::Paused(Cause::User);
        self.log_stop();
        self.mode = Mode::Idle;
        let event = Event::Result(outcome);
        self.journal.keep(&event);
        // A store that fails has been reported, and keeps the batch for the next commit.
        _ = self.commit().await;
        if !is_awaited {
            self.log_changes().await;
        }
        self.journal.show(event);
        if !self.inbox.is_closed
            && let Err(text) = self.advance_queue()
        {
            self.journal.emit(Event::Error { text });
        }
    }

    pub(super) async fn commit(&mut self) -> Result<(), StoreError> {
        (self.state.jobs, self.state.link) = (self.jobs.commands(), self.worker.saved());
        self.journal.commit(&self.state).await
    }
}
