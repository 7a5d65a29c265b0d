//! The phases of a [`Goal`], and how each input moves it between them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Cause, Decision, GateFailure, Goal, Input, Jobs, Next, Revision, Status, Streaks, Verdict, clean_objective,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Phase {
    Work,
    /// The turn is over. Gates and review come in either order, and each leaves its answer here.
    Judge {
        gates: Gates,
        verdict: Option<Box<Verdict>>,
    },
    Wait {
        seconds: u64,
    },
    /// A round has ended and the next has not begun.
    Between,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Gates {
    Due,
    Passed,
    Failed(GateFailure),
}

impl Goal {
    /// Applies `input` and returns what to do now. An input that does not fit the state changes nothing.
    pub fn handle(&mut self, input: Input) -> Next {
        let active = self.status == Status::Active;
        match input {
            Input::SetLimits(limits) => self.limits = limits,
            Input::SetGates(gates) => self.set_gates(gates),
            Input::Require(text) => self.require(&text),
            Input::Undone => self.undone(),
            _ if self.status == Status::Met => {}
            Input::Pause if active => self.pause(Cause::User, "Paused by the user."),
            Input::Failed(reason) if active => self.pause(Cause::Error, reason),
            Input::Restarted if active => self.pause(Cause::Restart, "The process ended while the goal was active."),
            Input::Resume if !active => self.resume(),
            Input::Edit(objective) => self.edit(&objective),
            Input::Drop(id) if self.checklist.can_remove(id) => {
                self.checklist.remove(id);
                self.briefing.relisted = true;
                self.judge_anew();
            }
            Input::UserMessage if active => {
                (self.round.user_spoke, self.may_pause, self.checklist.may_drop) = (true, true, true);
                self.back_to_work();
            }
            Input::UserMessage => (self.chatted, self.checklist.may_drop) = (true, true),
            Input::ToolRan { repeated } if active => {
                self.round.tool_ran = true;
                if !repeated {
                    (self.round.new_result, self.round.empty_waits) = (true, 0);
                }
            }
            Input::TurnEnded(jobs) if active && self.phase == Phase::Work => {
                self.round.jobs = jobs;
                self.begin_judging();
            }
            Input::GatesRan(asked, failure) if active && asked == self.revision && self.gates_are_due() => {
                if let Phase::Judge { gates, .. } = &mut self.phase {
                    *gates = failure.map_or(Gates::Passed, Gates::Failed);
                }
                self.settle();
            }
            Input::Reviewed(asked, verdict) if self.step() == Next::Review(asked) => self.take_verdict(verdict),
            Input::Unanswered if active => self.back_to_work(),
            Input::Overruled(reason) if matches!(self.step(), Next::Gates(_) | Next::Review(_)) => {
                self.end_round(Some(Verdict::new(Decision::Continue, reason)), None);
            }
            Input::Woke if matches!(self.step(), Next::Wait(_)) => {
                self.briefing.woke = true;
                self.back_to_work();
            }
            Input::WrappedUp if active => _ = self.pause_at_limit(),
            Input::Used(usage) if active => {
                self.spent.usage += usage;
                self.spent.tokens = self.spent.tokens.saturating_add(usage.cost());
            }
            Input::Paid(cost) if active => self.spent.cost += cost,
            Input::Elapsed(time) if active => self.spent.time = self.spent.time.saturating_add(time),
            _ => {}
        }
        self.next()
    }

    /// What to do now.
    pub fn next(&self) -> Next {
        match self.step() {
            Next::Stop => Next::Stop,
            _ if self.limits.reached(&self.spent).is_some() => Next::WrapUp,
            step => step,
        }
    }

    /// The gate that failed in the round being judged, which rules out `done`.
    pub(crate) fn failed_gate(&self) -> Option<&GateFailure> {
        match &self.phase {
            Phase::Judge { gates: Gates::Failed(failure), .. } => Some(failure),
            _ => None,
        }
    }

    /// Whether there are gates that have yet to run for the round being judged.
    pub(crate) fn gates_are_due(&self) -> bool {
        matches!(self.phase, Phase::Judge { gates: Gates::Due, .. })
    }

    fn has_any_gate(&self) -> bool {
        !self.gates.is_empty() || self.guards_files()
    }

    /// Whether the verdict `paused` would count.
    pub(crate) fn may_pause(&self) -> bool {
        self.may_pause
    }

    /// The step that is due, limits aside: an answer that is already paid for still counts.
    pub(crate) fn step(&self) -> Next {
        match &self.phase {
            _ if self.status != Status::Active => Next::Stop,
            Phase::Work | Phase::Between => Next::Work,
            Phase::Wait { seconds } => Next::Wait(Duration::from_secs(*seconds)),
            Phase::Judge { gates: Gates::Due, verdict } if verdict.is_some() || self.round.jobs != Jobs::ThisRound => {
                Next::Gates(self.revision)
            }
            Phase::Judge { .. } => Next::Review(self.revision),
        }
    }

    pub(super) fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.revision = Revision(self.revision.0.wrapping_add(1));
    }

    fn begin_judging(&mut self) {
        let gates = if self.has_any_gate() { Gates::Due } else { Gates::Passed };
        self.verdict = None;
        self.checklist.remove_objective();
        self.enter(Phase::Judge { gates, verdict: None });
    }

    /// Forgets what gates and reviewer have said of this round: files or gates may change before it goes on.
    fn judge_anew(&mut self) {
        if matches!(self.phase, Phase::Judge { .. }) {
            self.begin_judging();
        }
    }

    fn back_to_work(&mut self) {
        if self.phase != Phase::Between {
            self.enter(Phase::Work);
        }
    }

    pub(super) fn pause(&mut self, cause: Cause, reason: impl Into<String>) {
        (self.status, self.reason) = (Status::Paused(cause), reason.into());
        self.judge_anew();
    }

    fn undone(&mut self) {
        self.back_to_work();
        self.pause(Cause::User, "The user undid changes.");
        self.checklist.forget_proof(|_| true);
        // It spoke of files that are no more.
        (self.verdict, self.feedback, self.briefing.feedback) = (None, None, None);
    }

    fn pause_at_limit(&mut self) -> bool {
        self.limits.reached(&self.spent).map(|limit| self.pause(Cause::Budget, self.limits.explain(limit))).is_some()
    }

    fn resume(&mut self) {
        if self.pause_at_limit() {
            return;
        }
        let was_held_up = self.status != Status::Paused(Cause::Budget);
        // A supervisor that resumes after each crash or error must not keep a stalled goal running.
        let was_failure = matches!(self.status, Status::Paused(Cause::Restart | Cause::Error));
        if !was_failure || self.chatted {
            self.streaks = Streaks::default();
        }
        (self.status, self.reason, self.may_pause) = (Status::Active, String::new(), false);
        match self.phase {
            Phase::Judge { .. } => {}
            Phase::Work => self.briefing.resumed |= self.chatted,
            Phase::Wait { .. } => {
                self.briefing.resumed = true;
                self.back_to_work();
            }
            Phase::Between => {
                self.briefing.resumed |= was_held_up || self.chatted;
                self.begin_round();
            }
        }
        self.chatted = false;
    }

    fn edit(&mut self, objective: &str) {
        if let Ok(objective) = clean_objective(objective) {
            (self.objective, self.streaks, self.feedback) = (objective, Streaks::default(), None);
            // Feedback on the old wording could send the worker the wrong way.
            (self.briefing.edited, self.briefing.feedback) = (true, None);
            self.checklist.may_drop = true;
            self.checklist.remove_objective();
            self.checklist.forget_proof(|_| true);
            self.back_to_work();
        }
    }

    fn set_gates(&mut self, gates: Vec<String>) {
        if self.status == Status::Met {
            if gates.iter().all(|gate| self.gates.contains(gate)) {
                return;
            }
            self.reopen();
        }
        if gates != self.gates {
            self.checklist.forget_proof(|listed| listed.gate.is_some());
        }
        self.gates = gates;
        self.judge_anew();
    }

    fn require(&mut self, text: &str) {
        if self.checklist.add(&clean_objective(text).unwrap_or_default()) {
            if self.status == Status::Met {
                self.reopen();
            }
            self.briefing.relisted = true;
            self.back_to_work();
        }
    }

    /// The round that met the goal is judged again.
    fn reopen(&mut self) {
        (self.status, self.reason, self.streaks) = (Status::Active, String::new(), Streaks::default());
        (self.feedback, self.round.jobs) = (None, Jobs::None);
        self.begin_judging();
    }
}
