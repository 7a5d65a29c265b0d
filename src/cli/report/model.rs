//! The report as data. Its JSON is this, and the text and the page show nothing else but the diff.

use chrono::{DateTime, Utc};
use serde::Serialize;
use untilmet::{
    Cause, ChangedFile, Decision, Event, Goal, Input, Limits, Outcome, Status, StoredGoal, StoredSession, UserMessage,
    Verdict, text,
};

use super::rounds::{self, Round};
use crate::cli::cost;

#[derive(Serialize)]
pub(super) struct Report {
    /// Only with no goal, whose outcome has it otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<String>,
    pub(super) workspace: String,
    pub(super) title: String,
    pub(super) agent: Option<Agent>,
    #[serde(flatten)]
    pub(super) goal: Option<GoalReport>,
    pub(super) earlier_goals: Vec<GoalReport>,
}

#[derive(Serialize)]
pub(super) struct GoalReport {
    /// Its place among the session's goals, from 1.
    pub(super) number: usize,
    pub(super) objective: String,
    #[serde(flatten)]
    pub(super) outcome: Outcome,
    /// It was replaced or cleared before it was met.
    pub(super) given_up: bool,
    pub(super) summary: Option<String>,
    /// Only while nothing has outdated it.
    pub(super) last_verdict: Option<Verdict>,
    pub(super) gates: Vec<Gate>,
    pub(super) protected: Vec<String>,
    pub(super) kept: Vec<String>,
    pub(super) limits: Limits,
    pub(super) files: Option<Vec<ChangedFile>>,
    /// What the goal changed that no diff shows.
    pub(super) side_effects: Vec<String>,
    /// The work has gone on since `files` were listed.
    pub(super) files_may_lag: bool,
    pub(super) messages: Vec<UserMessage>,
    pub(super) by_round: Vec<Round>,
    pub(super) model: Option<String>,
    pub(super) set_at: Option<DateTime<Utc>>,
    pub(super) stopped_at: Option<DateTime<Utc>>,
}

/// The other coding agent that has done the work.
#[derive(Serialize)]
pub(super) struct Agent {
    pub(super) name: String,
    pub(super) version: String,
    /// The command that opens the session in it.
    pub(super) open: String,
}

#[derive(Serialize)]
pub(super) struct Gate {
    pub(super) command: String,
    pub(super) last_run: Option<GateRun>,
}

#[derive(Serialize)]
pub(super) struct GateRun {
    pub(super) round: u32,
    pub(super) passed: bool,
    pub(super) output: String,
}

impl Report {
    /// On the last of `goals`. `events` are all of the session's.
    pub(super) fn of(session: &StoredSession, events: &[Event], goals: &[StoredGoal]) -> Self {
        let reports = (1..).zip(goals).filter_map(|(number, goal)| GoalReport::of(session, number, goal));
        let mut earlier_goals: Vec<_> = reports.collect();
        let goal = earlier_goals.pop();
        Self {
            session: goal.is_none().then(|| session.id.clone()),
            workspace: session.workspace.display().to_string(),
            title: session.title.clone(),
            agent: events.iter().rev().find_map(|event| {
                let Event::Agent { name, version, open, .. } = event else { return None };
                Some(Agent { name: name.clone(), version: version.clone(), open: open.clone() })
            }),
            goal,
            earlier_goals,
        }
    }
}

impl GoalReport {
    fn of(session: &StoredSession, number: usize, stored: &StoredGoal) -> Option<Self> {
        let goal = stored.goal.clone().or_else(|| as_announced(&stored.events))?;
        let since_resumed = stored.events.rsplit(|event| matches!(event, Event::Goal { .. })).next()?;
        let result = since_resumed.iter().rev().find_map(|event| match event {
            Event::Result(outcome) => Some(outcome.clone()),
            _ => None,
        });
        let wrap_up = since_resumed.iter().rev().find_map(|event| match event {
            Event::WrapUp { text } => Some(text.clone()),
            _ => None,
        });
        let has_stopped = result.is_some() || !stored.is_current && goal.status() == Status::Paused(Cause::User);
        let mut outcome = match (result, Outcome::of(&goal, &session.id)) {
            // The user may have changed these since.
            (Some(mut result), now) if stored.goal.is_some() => {
                (result.requirements, result.limit) = (now.requirements, now.limit);
                result
            }
            (result, now) => result.unwrap_or(now),
        };
        outcome.worktree.clone_from(&session.worktree);
        let by_round = rounds::of(stored, outcome.rounds);
        if stored.goal.is_none() {
            outcome.rounds = by_round.len() as u32;
            outcome.usage = Default::default();
            by_round.iter().for_each(|round| outcome.usage += round.usage);
        }
        Some(Self {
            number,
            objective: goal.objective().into(),
            given_up: !stored.is_current && outcome.status != Status::Met,
            summary: wrap_up.or_else(|| stored.last_words.clone()),
            last_verdict: last_verdict(&stored.events, outcome.status),
            gates: goal.gates().iter().map(|command| Gate::of(command, &stored.events)).collect(),
            protected: goal.protected().into(),
            kept: goal.kept().into(),
            limits: cost::limits_in_force(&goal),
            files: stored.files.clone(),
            side_effects: stored.side_effects.clone(),
            files_may_lag: !has_stopped,
            messages: stored.messages.clone(),
            by_round,
            model: stored.model.clone(),
            set_at: stored.set_at,
            stopped_at: stored.stopped_at.filter(|_| has_stopped),
            outcome,
        })
    }

    /// `met`, `paused (budget)`, `given up`.
    pub(super) fn standing(&self) -> String {
        if self.given_up { "given up".into() } else { self.outcome.status.to_string() }
    }

    /// What the reviewer wanted next of a goal that is not met.
    pub(super) fn next_step(&self) -> Option<&str> {
        self.last_verdict.as_ref().filter(|verdict| verdict.decision != Decision::Done)?.next_step.as_deref()
    }

    /// The lines added and removed, if those of any file are known.
    pub(super) fn line_counts(&self) -> Option<(u64, u64)> {
        let counts = self.files.iter().flatten().filter_map(|file| file.added.zip(file.removed));
        counts.reduce(|sum, file| (sum.0 + file.0, sum.1 + file.1))
    }

    pub(super) fn file_count(&self) -> Option<String> {
        Some(text::plural(self.files.as_ref()?.len() as u64, "file"))
    }

    /// `3 rounds, 2 files`.
    pub(super) fn extent(&self) -> String {
        let rounds = text::plural(self.outcome.rounds.into(), "round");
        [rounds].into_iter().chain(self.file_count()).collect::<Vec<_>>().join(", ")
    }

    /// What the list of files cannot tell.
    pub(super) fn files_remark(&self) -> Option<&'static str> {
        match (&self.files, self.files_may_lag) {
            (None, false) => Some("The changes were not recorded."),
            (None, true) => Some("No changes are recorded yet."),
            (Some(_), true) => Some("As last seen; the work has gone on since."),
            (Some(files), false) => files.is_empty().then_some("No file has changed."),
        }
    }
}

impl Gate {
    pub(super) fn standing(&self) -> String {
        let ran = |run: &GateRun| format!("{} in round {}", if run.passed { "passed" } else { "failed" }, run.round);
        self.last_run.as_ref().map_or("not run".into(), ran)
    }

    fn of(gate: &str, events: &[Event]) -> Self {
        let last_run = events.iter().rev().find_map(|event| match event {
            Event::Gate { round, command, passed, output } if command == gate => {
                Some(GateRun { round: *round, passed: *passed, output: output.clone() })
            }
            _ => None,
        });
        Self { command: gate.into(), last_run }
    }
}

/// Of a goal that is no longer the session's, release 0.1.0 has kept only the events.
fn as_announced(events: &[Event]) -> Option<Goal> {
    events.iter().rev().find_map(|event| {
        let Event::Goal { objective, gates, limits, .. } = event else { return None };
        let mut goal = gates.iter().fold(Goal::new(objective).ok()?, Goal::with_gate).with_limits(*limits);
        goal.handle(Input::Pause);
        Some(goal)
    })
}

fn last_verdict(events: &[Event], status: Status) -> Option<Verdict> {
    let last_word =
        events.iter().rfind(|event| matches!(event, Event::Verdict { .. } | Event::Gate { passed: false, .. }));
    let Event::Verdict { verdict, .. } = last_word? else { return None };
    // A goal that was met may have been reopened.
    (verdict.decision != Decision::Done || status == Status::Met).then(|| verdict.clone())
}
