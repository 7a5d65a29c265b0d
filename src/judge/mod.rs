//! From the end of a turn to a checked verdict: the gates, the review, the audit, and a scan after each.
//!
//! It does no I/O. A [`JudgeActionResult`] goes in and a [`JudgeAction`] comes out, until the goal has its verdict.

mod audit;
mod changes;
mod claim;
mod evidence;
mod facts;
mod finding;
#[cfg(fuzzing)]
#[path = "../../tests/fuzz/verdicts.rs"]
pub(crate) mod fuzz;
mod gates;
mod memory;
mod numbering;
mod parse;
mod proof;
mod protocol;
mod quote;
mod review;
mod script;
mod source;
#[cfg(test)]
mod tests;
mod verdict;

use std::{path::PathBuf, time::Duration};

pub(crate) use audit::MAX_AUDIT_STEPS;
pub(crate) use changes::Changes;
pub(crate) use memory::JudgeMemory;
pub(crate) use protocol::{
    AuditFiles, FileIdentity, JudgeAction, JudgeActionResult, JudgeContext, JudgeEvent, ScanRequest, ScanResult,
};
pub(crate) use source::Source;

use crate::{
    goal::{Decision, Input, Next, ProvenBy, Revision, Verdict},
    history::Stamp,
    provider::Completion,
    text,
};
use audit::{AuditDecision, AuditExchange, AuditStep};
use claim::Claim;
use gates::{GateStep, Gates};
use memory::AcceptedReview;
use proof::{EvidenceContext, Standard};
use review::Review;
use verdict::refuse_unproven;

/// Before a write refuses a `done`, the files are scanned again this often, which shows if one changes by itself.
const MAX_IDLE_SCANS: u8 = 2;
const IDLE_SCAN_DELAY: Duration = Duration::from_millis(200);

/// Judges one turn. Anything that outdates its revision ends it.
pub(crate) struct Judge {
    revision: Revision,
    is_gating: bool,
    gates: Gates,
    scan: ScanResult,
    review: Option<Review>,
    /// The reviewer's latest usable reply.
    claim: Option<Claim>,
    /// What the reviewer said first, before any check.
    pub(crate) unchecked: Option<Decision>,
    audit: Option<AuditExchange>,
    /// The latest write that the audit's copy has.
    audited_at: Stamp,
    idle_scan_count: u8,
    pub(crate) events: Vec<JudgeEvent>,
}

impl Judge {
    pub(crate) fn new(revision: Revision, memory: &mut JudgeMemory) -> Self {
        memory.changes.expire_volatile_files();
        Self {
            revision,
            is_gating: false,
            gates: Gates::default(),
            scan: ScanResult::default(),
            review: None,
            claim: None,
            unchecked: None,
            audit: None,
            audited_at: Stamp::MAX,
            idle_scan_count: 0,
            events: Vec::new(),
        }
    }

    pub(crate) fn next(&mut self, result: JudgeActionResult, context: &mut JudgeContext) -> JudgeAction {
        match result {
            JudgeActionResult::Proceed => self.proceed(context),
            JudgeActionResult::Scanned(scan) => self.take_scan(scan, context),
            JudgeActionResult::GateRan { output, passed } => {
                self.gates.take_output(output, passed, context, &mut self.events)
            }
            JudgeActionResult::Reviewed(completion) => self.take_review(completion, context),
            JudgeActionResult::Compacted => {
                let question = self.evidence(context).render_question();
                self.review.iter_mut().for_each(|review| review.count_compaction(question.clone()));
                self.ask_reviewer(context)
            }
            JudgeActionResult::AuditPrepared(files) => self.begin_audit(files, context),
            JudgeActionResult::Audited { history, has_steps_left } => {
                match self.audit.as_mut().map(|audit| audit.read_reply(history, has_steps_left)) {
                    Some(AuditStep::Ask(prompt)) => JudgeAction::Audit(prompt),
                    Some(AuditStep::Check) => self.request_scan(Duration::ZERO, context),
                    Some(AuditStep::Fail(reason)) => JudgeAction::Fail(reason),
                    None => JudgeAction::Finish,
                }
            }
        }
    }

    fn proceed(&mut self, context: &JudgeContext) -> JudgeAction {
        // While a job from this round runs, the review comes first, since the gates may need the job's result.
        // A `done` is still checked after the gates.
        let awaits_gates = context.goal.gates_are_due() && self.is_done_claimed();
        match context.goal.step() {
            Next::Gates(revision) | Next::Review(revision) if revision != self.revision => JudgeAction::Finish,
            Next::Review(_) if !awaits_gates => self.request_scan(Duration::ZERO, context),
            Next::Gates(_) | Next::Review(_) => {
                self.is_gating = true;
                JudgeAction::Scan(ScanRequest::default())
            }
            _ => JudgeAction::Finish,
        }
    }

    fn request_scan(&self, delay: Duration, context: &JudgeContext) -> JudgeAction {
        let claims = self.claim.iter().chain(self.audit.iter().flat_map(|audit| &audit.claim));
        let answers = claims.flat_map(|claim| &claim.requirements).filter(|answer| answer.is_met());
        JudgeAction::Scan(ScanRequest {
            delay,
            // Files may have changed while a model thought.
            may_reuse: !self.is_done_claimed(),
            identify: context.sources.iter().filter_map(Source::file).map(PathBuf::from).collect(),
            read: answers.filter_map(|answer| answer.file.as_ref()).map(PathBuf::from).collect(),
        })
    }

    fn take_scan(&mut self, mut scan: ScanResult, context: &mut JudgeContext) -> JudgeAction {
        if self.is_gating {
            return match self.gates.take_scan(&mut scan, context, &mut self.events) {
                GateStep::Perform(action) => action,
                GateStep::Ended(failure) => {
                    self.is_gating = false;
                    JudgeAction::Apply(Input::GatesRan(self.revision, failure).into())
                }
            };
        }
        context.memory.changes.record_while_idle(std::mem::take(&mut scan.changes));
        self.scan = scan;
        match self.claim.clone() {
            Some(claim) if self.audit.is_some() => self.check_audit(&claim, context),
            Some(claim) => self.check_review(claim, context),
            None => self.begin_review(context),
        }
    }

    /// A review that was accepted before a pause is not repeated if nothing has changed.
    fn begin_review(&mut self, context: &mut JudgeContext) -> JudgeAction {
        let accepted = context.memory.accepted_review.as_ref().filter(|accepted| accepted.is_current(context));
        self.claim = accepted.map(|accepted| accepted.claim.clone()).filter(|_| context.audits);
        if self.claim.is_some() { self.proceed(context) } else { self.ask_reviewer(context) }
    }

    fn ask_reviewer(&mut self, context: &JudgeContext) -> JudgeAction {
        let review =
            self.review.take().unwrap_or_else(|| Review::new(context, self.evidence(context).render_question()));
        JudgeAction::Review(self.review.insert(review).fork.clone().into())
    }

    fn take_review(&mut self, completion: Completion, context: &JudgeContext) -> JudgeAction {
        let Some(review) = &mut self.review else { return JudgeAction::Finish };
        match review.read_reply(completion, self.claim.as_ref(), context) {
            Ok(Some(mut claim)) => {
                self.unchecked.get_or_insert(claim.decision);
                if claim.decision == Decision::Paused && !context.goal.may_pause() {
                    claim.decision = Decision::Continue;
                }
                self.claim = Some(claim);
                self.proceed(context)
            }
            Ok(None) => self.ask_reviewer(context),
            Err(reason) => JudgeAction::Fail(reason),
        }
    }

    fn check_review(&mut self, mut claim: Claim, context: &mut JudgeContext) -> JudgeAction {
        let may_be_met = claim.decision == Decision::Done && context.goal.failed_gate().is_none();
        let standard = if may_be_met && !context.audits { Standard::Worker } else { Standard::Real };
        let mut verdict = self.evidence(context).check_review(&claim, standard).verdict;
        if !may_be_met {
            return self.conclude(verdict, context);
        }
        let is_proven = verdict.requirements.iter().all(|listed| listed.met);
        let objection = self.find_objection(context);
        if (objection.is_some() || !is_proven && !context.audits)
            && let Some(scan) = self.request_idle_scan(context)
        {
            return scan;
        }
        if let Some(reason) = objection {
            self.conclude(verdict.overruled(reason), context)
        } else if !is_proven {
            if self.review.as_mut().is_some_and(|review| !review.request_proof(&verdict, &mut claim, context)) {
                return self.conclude(refuse_unproven(verdict), context);
            }
            self.claim = self.review.is_some().then_some(claim);
            self.ask_reviewer(context)
        } else if context.audits {
            context.memory.accepted_review = Some(AcceptedReview::new(claim, context));
            self.audited_at = self.scan.at.max(context.memory.changes.latest());
            self.events.push(JudgeEvent::ReviewAccepted(verdict.requirements));
            JudgeAction::PrepareAudit
        } else {
            let by_worker = verdict.requirements.iter_mut().filter(|listed| listed.proven_by == Some(ProvenBy::Worker));
            by_worker.for_each(|listed| listed.explanation = Some("The audit is off.".into()));
            self.conclude(verdict, context)
        }
    }

    fn begin_audit(&mut self, files: AuditFiles, context: &JudgeContext) -> JudgeAction {
        let Some(claim) = &self.claim else { return JudgeAction::Finish };
        let evidence = self.evidence(context);
        let (audit, prompt) = AuditExchange::begin(&evidence.check_review(claim, Standard::Real), files, &evidence);
        self.audit = Some(audit);
        JudgeAction::Audit(prompt)
    }

    fn check_audit(&mut self, claim: &Claim, context: &mut JudgeContext) -> JudgeAction {
        let evidence = EvidenceContext { context, scan: &self.scan, gates: &self.gates.outputs };
        let mut verdict = match self.audit.as_mut().and_then(|audit| audit.decide(claim, &evidence)) {
            Some(AuditDecision::Ask(prompt)) => return JudgeAction::Audit(prompt),
            Some(AuditDecision::End(verdict)) => *verdict,
            None => return JudgeAction::Finish,
        };
        if verdict.failed_audit().is_none() {
            if let Some(reason) = self.find_objection(context) {
                verdict = verdict.overruled(reason);
            }
            if verdict.decision != Decision::Done
                && let Some(scan) = self.request_idle_scan(context)
            {
                return scan;
            }
        }
        self.conclude(verdict, context)
    }

    /// What rules out `done` whatever a model says.
    fn find_objection(&self, context: &JudgeContext) -> Option<String> {
        let (changes, violations) = (&context.memory.changes, &self.scan.violations);
        let describe_writes = |at, when: &str| format!("{} changed {when}.", text::some_of(&changes.since(at), 5));
        // The gates may have passed under an earlier judge of this turn.
        let gates_ended_at = context.memory.gates_ended_at;
        if let Some(command) = &context.failed_job {
            Some(format!("The background job `{}` has failed since the turn ended.", text::one_line(command, 160)))
        } else if !violations.is_empty() {
            Some(format!("Protected files are not as they were: {}", text::some_of(violations, 10)))
        } else if changes.latest() > self.audited_at {
            Some(describe_writes(self.audited_at, "during the audit"))
        } else if context.has_workspace && !context.goal.gates().is_empty() && changes.latest() > gates_ended_at {
            Some(describe_writes(gates_ended_at, "after the gates ran"))
        } else {
            None
        }
    }

    /// `None` if no file may turn out to be volatile, or the scans for that are used up.
    fn request_idle_scan(&mut self, context: &JudgeContext) -> Option<JudgeAction> {
        let is_due = context.has_workspace && context.memory.changes.has_untracked_writes();
        (is_due && self.idle_scan_count < MAX_IDLE_SCANS).then(|| {
            self.idle_scan_count += 1;
            self.request_scan(IDLE_SCAN_DELAY, context)
        })
    }

    fn conclude(&self, verdict: Verdict, context: &mut JudgeContext) -> JudgeAction {
        context.memory.accepted_review = None;
        JudgeAction::Apply(Input::Reviewed(self.revision, verdict).into())
    }

    fn is_done_claimed(&self) -> bool {
        self.claim.as_ref().is_some_and(|claim| claim.decision == Decision::Done)
    }

    fn evidence<'a>(&'a self, context: &'a JudgeContext<'a>) -> EvidenceContext<'a> {
        EvidenceContext { context, scan: &self.scan, gates: &self.gates.outputs }
    }
}
