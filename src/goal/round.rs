//! How a round ends: what the gates and the verdict come to, and whether another round begins.

use serde::{Deserialize, Serialize};

use super::{
    Cause, Decision, Feedback, GateFailure, Goal, Jobs, Limit, Status, Verdict,
    machine::{Gates, Phase},
};

pub(crate) const LONGEST_WAIT_SECONDS: u64 = 3600;
/// A poll that prints the time always looks new, so past this many waits in a round all of them back off.
const FREE_WAITS: u32 = 8;
/// A job that is started again and again ends each wait early, so only rounds can bound that.
const MAX_WAITS: u32 = 20;
const KEPT_FINDINGS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Round {
    pub(super) tool_ran: bool,
    pub(super) new_result: bool,
    pub(super) user_spoke: bool,
    pub(super) jobs: Jobs,
    /// Waits since the last new tool result.
    pub(super) empty_waits: u32,
    waits: u32,
}

impl Goal {
    pub(super) fn begin_round(&mut self) {
        if self.spent.rounds >= self.limits.rounds {
            return self.pause(Cause::Budget, self.limits.explain(Limit::Rounds));
        }
        self.spent.rounds += 1;
        self.round = Round::default();
        self.checklist.remove_objective();
        self.enter(Phase::Work);
    }

    pub(super) fn take_verdict(&mut self, mut verdict: Verdict) {
        self.checklist.apply(&mut verdict, self.gates.len());
        verdict.objective_id = None;
        let nothing_to_wait_for = verdict.seconds.is_none() && self.round.jobs == Jobs::None;
        match verdict.decision {
            Decision::Paused if !self.may_pause => verdict.decision = Decision::Continue,
            Decision::Wait if nothing_to_wait_for || self.round.waits >= MAX_WAITS => {
                verdict.decision = Decision::Continue
            }
            Decision::Paused => {
                self.enter(Phase::Between);
                self.pause(Cause::User, &verdict.reason);
                self.verdict = Some(verdict);
                return;
            }
            Decision::Wait => {
                let asked = verdict.seconds.unwrap_or(LONGEST_WAIT_SECONDS).max(1);
                let doublings = self.round.empty_waits.max(self.round.waits.saturating_sub(FREE_WAITS)).min(12);
                let seconds = asked.saturating_mul(1 << doublings).min(LONGEST_WAIT_SECONDS);
                self.round.waits = self.round.waits.saturating_add(1);
                self.round.empty_waits = self.round.empty_waits.saturating_add(1);
                self.verdict = Some(verdict);
                return self.enter(Phase::Wait { seconds });
            }
            _ => {}
        }
        if let Phase::Judge { verdict: slot, .. } = &mut self.phase {
            *slot = Some(verdict.into());
        }
        self.settle();
    }

    /// Ends the round if gates and reviewer have said all that is needed.
    pub(super) fn settle(&mut self) {
        let Phase::Judge { gates, verdict } = self.phase.clone() else { return };
        let review_despite_failure =
            self.round.user_spoke || !self.round.tool_ran || self.streaks.gate_failures % 3 == 2;
        match (gates, verdict.map(|verdict| *verdict)) {
            (Gates::Due, _) | (Gates::Passed, None) => {}
            (Gates::Failed(_), None) if review_despite_failure => {}
            (Gates::Failed(failure), verdict) => self.end_round(verdict, Some(failure)),
            (Gates::Passed, verdict) => self.end_round(verdict, None),
        }
    }

    /// Why `verdict`, if it is a `done`, does not meet the goal.
    fn objection(&self, verdict: &Verdict, gate: Option<&GateFailure>) -> Option<String> {
        let has_evidence = !verdict.evidence.is_empty() && verdict.evidence.len() == verdict.sources.len();
        if gate.is_some() {
            Some("The goal is not met while a gate fails.".into())
        } else if let Some(audit) = verdict.failed_audit() {
            Some(audit.reason.clone())
        } else if let Some(open) = self.requirements().iter().find(|listed| !listed.met || listed.proven_by.is_none()) {
            Some(format!("Requirement {} is not proven.", open.id))
        } else {
            let is_unproven = self.requirements().is_empty() && self.gates.is_empty() && !has_evidence;
            is_unproven.then(|| "No tool output shows that the goal is met.".into())
        }
    }

    pub(super) fn end_round(&mut self, verdict: Option<Verdict>, gate: Option<GateFailure>) {
        if let Some(failure) = &gate {
            let passed = failure.gates_before(&self.gates);
            self.checklist.forget_proof(|listed| listed.gate.is_some_and(|number| number > passed));
        }
        let verdict = verdict.map(|verdict| {
            let verdict = Verdict { requirements: self.requirements().into(), ..verdict };
            match self.objection(&verdict, gate.as_ref()).filter(|_| verdict.decision == Decision::Done) {
                Some(objection) => verdict.overruled(objection),
                None => verdict,
            }
        });
        self.enter(Phase::Between);
        self.verdict.clone_from(&verdict);
        let decision = verdict.as_ref().map(|verdict| verdict.decision);
        let reason = verdict.as_ref().map(|verdict| verdict.reason.clone()).unwrap_or_default();
        if decision == Some(Decision::Done) {
            (self.status, self.reason) = (Status::Met, reason);
            return;
        }

        let blocked = decision == Some(Decision::Blocked);
        let blocked_twice = blocked && self.streaks.blocked;
        // A round that had no review does not end a run of `blocked` reviews.
        if verdict.is_some() {
            self.streaks.blocked = blocked;
        }
        let idle = !self.round.new_result || verdict.as_ref().is_some_and(|verdict| !verdict.progress);
        let stalled = self.streaks.count(verdict.as_ref(), gate.as_ref(), idle);
        let finding = verdict.as_ref().and_then(Verdict::failed_audit).cloned();
        self.findings.extend(finding.clone());
        self.findings.drain(..self.findings.len().saturating_sub(KEPT_FINDINGS));
        let (told, next_step) = verdict.map_or((None, None), |verdict| (Some(verdict.reason), verdict.next_step));
        self.feedback = Some(Feedback { reason: told, next_step, gate, blocked, finding });
        self.briefing.feedback.clone_from(&self.feedback);
        match stalled {
            _ if blocked_twice => self.pause(Cause::Blocked, reason),
            Some(reason) => self.pause(Cause::Stalled, reason),
            None => self.begin_round(),
        }
    }
}
