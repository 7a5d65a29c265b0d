//! The session's side of the workspace: when snapshots are taken, and whose changes they hold.

use std::sync::Arc;

use super::{
    Event,
    driver::{Driver, Halt, Mode, Step, Urgency},
    logbook::DueChanges,
};
use crate::{
    exec::Shell,
    goal::{Goal, Jobs, Status},
    history::Stamp,
    workspace::{Clock, FileError, Label, LastWork, LegacyGoal, Scan, Start, Tracker, find_root, patterns},
};

pub(super) const NO_WORKSPACE: &str = "Gates, protected files, diffs and undo need a session with a workspace.";

pub(super) struct Files {
    /// Both are set if there is a workspace.
    pub(super) shell: Option<Arc<Shell>>,
    pub(super) tracker: Option<Tracker>,
    pub(super) clock: Arc<Clock>,
    /// When files were last likely to change, if that is known: a call or the gates ended.
    pub(super) disturbed_at: Option<Stamp>,
    /// Whether a call, a gate or an agent's turn is running.
    is_writing: bool,
    /// For a goal that has stopped, until its changes are written down.
    pub(super) due: Option<DueChanges>,
}

impl Files {
    pub(super) fn new(shell: Option<Arc<Shell>>, tracker: Option<Tracker>, clock: Arc<Clock>) -> Self {
        Self { shell, tracker, clock, disturbed_at: None, is_writing: false, due: None }
    }

    pub(super) fn check_protection(&self, goal: &Goal) -> Result<(), String> {
        let Some(shell) = &self.shell else {
            return if goal.guards_files() { Err(NO_WORKSPACE.into()) } else { Ok(()) };
        };
        let compiled = patterns(&shell.workspace, goal.protected().iter().chain(goal.kept()));
        compiled.map(drop).map_err(|error| format!("Cannot protect files: {error}."))
    }
}

impl From<FileError> for Halt {
    fn from(error: FileError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Driver {
    /// Has the tracker follow the session's goal. `legacy` is that of a store of format 1 or 2.
    pub(super) fn track_goal(&mut self, is_resumed: bool, legacy: Option<LegacyGoal>) {
        let (goal, number) = (self.state.goal.as_ref(), self.state.goals_set);
        let [protected, kept] = [Goal::protected, Goal::kept].map(|list| goal.map(list).unwrap_or_default().into());
        let (legacy, reported_at) = (legacy.filter(|legacy| legacy.number == number), self.state.scanned_at);
        if let Some(tracker) = &self.files.tracker {
            tracker.begin(Start { number, protected, kept, is_resumed, reported_at, legacy });
        }
        self.files.disturbed_at = None;
    }

    /// A call, a gate or an agent's turn begins or ends.
    pub(super) fn set_writing(&mut self, is_writing: bool) {
        self.files.is_writing = is_writing;
        self.update_author();
    }

    /// A change is the user's unless something of the worker's runs. Jobs count only while the session is at work.
    pub(super) fn update_author(&mut self) {
        let Some(tracker) = &self.files.tracker else { return };
        let has_jobs = self.jobs.state() != Jobs::None && matches!(self.mode, Mode::Goal | Mode::Chat);
        let label = (self.files.is_writing || has_jobs).then(|| self.label());
        let last_work = &mut self.state.last_work;
        if label != last_work.filter(|work| work.is_running).map(|work| work.label) {
            let at = tracker.set_author(label);
            *last_work = label.or(last_work.map(|work| work.label)).map(|it| LastWork {
                label: it,
                at,
                is_running: label.is_some(),
            });
        }
    }

    /// The work that is under way. A goal's round keeps its label across a pause.
    pub(super) fn label(&self) -> Label {
        let is_goal = matches!(self.mode, Mode::Goal | Mode::Ending);
        let is_open = self.state.goal.as_ref().is_some_and(|goal| is_goal || goal.status() != Status::Met);
        let sequence = self.state.interlude_count.wrapping_mul(2).wrapping_add((!is_goal).into());
        Label { goal: is_open.then_some(self.state.goals_set), round: self.round(), sequence, is_undo: false }
    }

    pub(super) fn round(&self) -> u32 {
        self.state.goal.as_ref().map_or(0, |goal| goal.spent().rounds)
    }

    /// Also waits for the first snapshot.
    pub(super) async fn scan_before_command(&mut self, yields_to: Urgency) -> Step {
        // An agent reports a call only after it has begun.
        if self.state.agent.is_some() {
            self.state.judge.begin_command();
        }
        if let Some(scan) = self.files.tracker.as_ref().map(Tracker::before_command) {
            let mut scan = self.watch(yields_to, scan).await??;
            self.take_notices(&mut scan);
            self.state.judge.changes.record_while_idle(scan.changes);
        }
        self.state.judge.begin_command();
        self.set_writing(true);
        Ok(())
    }

    /// For a scan that the judge has not asked for.
    pub(super) fn take_scan(&mut self, mut scan: Scan) {
        self.take_notices(&mut scan);
        self.state.judge.changes.record(scan.changes);
    }

    /// The scan's changes are left to the caller.
    pub(super) fn take_notices(&mut self, scan: &mut Scan) {
        self.state.scanned_at = self.state.scanned_at.max(scan.at);
        scan.notices.drain(..).for_each(|text| self.journal.emit(Event::Notice { text }));
    }

    /// Each of two goals in one workspace would take the other's changes for its own.
    pub(super) fn warn_of_other_goals(&mut self) {
        let Some(shell) = self.files.shell.as_ref().filter(|_| self.state.worktree.is_none()) else { return };
        let mut others = self.journal.list_other_sessions();
        others.retain(|other| {
            let is_active = other.goal.as_ref().is_some_and(|goal| goal.status() == Status::Active);
            is_active && other.worktree.is_none() && find_root(&other.workspace) == find_root(&shell.workspace)
        });
        for id in others.into_iter().map(|other| other.id) {
            let text = format!(
                "Session {id} is running a goal in this workspace too, so each may change or undo the other's work. \
                 Pause one, or start it with --worktree."
            );
            self.journal.emit(Event::Notice { text });
        }
    }
}
