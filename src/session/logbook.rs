//! Writes down what the report needs while it is still there to be seen.

use std::time::Duration;

use chrono::Utc;
use futures::{FutureExt, future::BoxFuture};
use tokio::time::{Instant, timeout_at};

use super::{
    Event,
    driver::{Driver, Mode},
};
use crate::{
    goal::{Cause, Input, Status},
    history::Stamp,
    store::{Logged, UserMessage},
    workspace::{Diff, FileError, Scan, Touched},
};

/// How long a goal that has stopped waits for its diff.
const DIFF_TIMEOUT: Duration = Duration::from_secs(20);
/// The same, when the user has stopped it and is waiting.
const USER_DIFF_TIMEOUT: Duration = Duration::from_secs(2);
/// More names than this are written down only when the goal stops, so that no round is slowed.
const NAMES_IN_A_ROUND: usize = 1000;

/// The tracker's jobs for a goal that has stopped. They are queued before any later goal begins.
pub(super) struct DueChanges {
    goal_number: u32,
    scan: BoxFuture<'static, Result<Scan, FileError>>,
    side_effects: BoxFuture<'static, Result<Vec<String>, FileError>>,
    diff: BoxFuture<'static, Result<Diff, FileError>>,
    /// From then on, the names of the files have to do.
    deadline: Instant,
}

impl Driver {
    pub(super) fn log(&mut self, line: Logged) {
        self.journal.log(self.state.goals_set, &line);
    }

    /// Before the new goal replaces the session's.
    pub(super) fn log_new_goal(&mut self) {
        self.log_stop();
        self.state.goals_set += 1;
        let now = Utc::now();
        self.state.goal_set_at = now.timestamp_nanos_opt().unwrap_or(0);
        self.log(Logged::Set(now));
    }

    pub(super) fn log_reply(&mut self, text: &str) {
        if self.mode == Mode::Goal && !text.is_empty() {
            self.log(Logged::Reply(text.into()));
        }
    }

    pub(super) fn log_message(&mut self, text: &str) {
        if let Some(goal) = self.state.goal.as_ref().filter(|goal| goal.status() != Status::Met) {
            self.log(Logged::Message(UserMessage { round: Some(goal.spent().rounds), text: text.into() }));
        }
    }

    /// For the report on a goal that still runs, or whose process dies.
    pub(super) fn log_names(&mut self, touched: &Touched) {
        if touched.added.len() + touched.changed.len() + touched.deleted.len() <= NAMES_IN_A_ROUND {
            Logged::from_touched(touched).into_iter().for_each(|line| self.log(line));
        }
    }

    /// The goal has stopped, or is about to be cleared. [`log_changes`](Self::log_changes) must follow.
    pub(super) fn log_stop(&mut self) {
        let Some(mut goal) = self.state.goal.clone() else { return };
        let was_running = matches!(self.mode, Mode::Goal | Mode::Ending);
        // Whatever has changed since it stopped is not its work.
        if !was_running && goal.status() != Status::Paused(Cause::Restart) {
            return;
        }
        goal.handle(Input::Pause);
        let timeout = if goal.status() == Status::Paused(Cause::User) { USER_DIFF_TIMEOUT } else { DIFF_TIMEOUT };
        // Of goals that replace each other within one step, only the first has done anything.
        let is_due = was_running && self.files.due.is_none() && self.state.pending_setup.is_none();
        if let Some(tracker) = self.files.tracker.as_ref().filter(|_| is_due) {
            // The judge has just scanned the files of a goal that it found met.
            let since = if goal.status() == Status::Met { Stamp::MIN } else { Stamp::MAX };
            let (scan, side_effects) = (tracker.scan(since).boxed(), tracker.find_side_effects().boxed());
            let diff = if self.journal.is_stored() {
                tracker.diff(Stamp::MIN).boxed()
            } else {
                async { Ok(Diff::default()) }.boxed()
            };
            let (goal_number, deadline) = (self.state.goals_set, Instant::now() + timeout);
            self.files.due = Some(DueChanges { goal_number, scan, side_effects, diff, deadline });
        }
        let model = self.settings.served_by.1.clone();
        self.log(Logged::Stopped { at: Utc::now(), model, goal: goal.into() });
    }

    /// No command is obeyed meanwhile, so that no later work is taken for this goal's.
    pub(super) async fn log_changes(&mut self) {
        let Some(DueChanges { goal_number, scan, side_effects, diff, deadline }) = self.files.due.take() else {
            return;
        };
        let Ok(Ok(mut scan)) = timeout_at(deadline, scan).await else { return };
        let touched = std::mem::take(&mut scan.touched);
        self.take_scan(scan);
        if let Ok(Ok(effects)) = timeout_at(deadline, side_effects).await {
            effects.iter().for_each(|text| self.journal.show(Event::Notice { text: text.clone() }));
            self.journal.log(goal_number, &Logged::SideEffects(effects));
        }
        let lines = match timeout_at(deadline, diff).await {
            Ok(Ok(diff)) => Logged::from_diff(diff),
            _ => Logged::from_touched(&touched),
        };
        lines.iter().for_each(|line| self.journal.log(goal_number, line));
        // A store that fails keeps the batch for the next commit.
        _ = self.commit().await;
    }
}
