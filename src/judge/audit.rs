//! The exchange with the auditor, which proves each requirement on the final files or shows a defect.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    AuditFiles,
    claim::{Claim, RequirementClaim},
    finding::check_finding,
    parse,
    proof::{EvidenceContext, Standard},
    source::Source,
    verdict::{CheckedReview, collect_evidence, list_problems, refuse_unproven},
};
use crate::{
    exec::Exit,
    goal::{Audit, AuditOutcome, Decision, ProvenBy, Requirement, Verdict, same_reason},
    history::Entry,
    prompts,
    provider::{Completion, Finish},
    text,
};

pub(crate) const MAX_AUDIT_STEPS: u32 = 30;
/// How often the auditor is told that it gave no usable verdict or ran no command.
const MAX_CORRECTIONS: u8 = 2;
const MAX_COMMAND_BYTES: usize = 600;

#[derive(Default)]
pub(super) struct AuditExchange {
    baseline_name: String,
    history: Vec<Entry>,
    has_steps_left: bool,
    /// The auditor's latest usable reply.
    pub(super) claim: Option<Claim>,
    /// By requirement id.
    answers: BTreeMap<u32, AuditAnswer>,
    correction_count: u8,
    was_asked_for_verdict: bool,
    was_asked_for_proof: bool,
    /// It has rejected the work with no real quote. No later reply withdraws that.
    was_asked_for_quote: bool,
}

enum AuditAnswer {
    /// Met, or open with the reason that its proof was refused.
    Checked(Requirement),
    Cannot(String),
}

pub(super) enum AuditStep {
    Ask(String),
    /// The auditor has given a verdict, for [`AuditExchange::decide`] to check after a scan.
    Check,
    Fail(String),
}

pub(super) enum AuditDecision {
    Ask(String),
    End(Box<Verdict>),
}

impl AuditExchange {
    /// Also returns the auditor's first prompt.
    pub(super) fn begin(review: &CheckedReview, files: AuditFiles, evidence: &EvidenceContext) -> (Self, String) {
        let context = evidence.context;
        let describe_finding = |audit: &Audit| match &audit.command {
            Some(command) => format!("{}\n$ {}", audit.reason, text::ends(command, context.output_bytes / 2)),
            None => audit.reason.clone(),
        };
        let values = json!({
            "said": context.user_messages, "requirements": prompts::numbered(&review.verdict.requirements),
            "commands": describe_commands(review), "gates": context.goal.gates(),
            "findings": context.goal.findings().iter().map(describe_finding).collect::<Vec<_>>(),
            "touched": evidence.scan.touched.to_string(), "diff": files.inline_diff, "diff_path": files.diff_path,
            "log_path": files.log_path, "baseline": files.baseline_path,
        });
        let prompt = context.prompts.audit(context.goal, &prompts::fill(prompts::AUDIT_FACTS, values), MAX_AUDIT_STEPS);
        (Self { baseline_name: files.baseline_name, ..Self::default() }, prompt)
    }

    /// Takes the auditor's `history`, which ends with its answer unless it ran out of steps.
    pub(super) fn read_reply(&mut self, history: Vec<Entry>, has_steps_left: bool) -> AuditStep {
        let reply = history.iter().rev().find_map(Entry::reply).cloned().unwrap_or_default();
        let has_verdict_due = !has_steps_left && !reply.calls.is_empty();
        let parsed = parse::claim(&Completion { reply, finish: Finish::Whole, usage: None });
        self.history = history;
        self.has_steps_left = has_steps_left;
        let problem = match parsed {
            Ok(claim) if is_rejection(&claim) || !self.was_asked_for_quote && self.has_successful_command() => {
                self.claim = Some(claim);
                return AuditStep::Check;
            }
            _ if self.was_asked_for_quote => return AuditStep::Check,
            Ok(_) => "came with no command that succeeded",
            Err(problem) => problem,
        };
        if has_verdict_due && !std::mem::replace(&mut self.was_asked_for_verdict, true) {
            return AuditStep::Ask(self.render_follow_up(json!({})));
        } else if self.correction_count == MAX_CORRECTIONS {
            return AuditStep::Fail(format!(
                "The audit failed: after two corrections, its last reply {problem}. Resume to repeat the audit, \
                 or choose another model for it with --audit-model."
            ));
        }
        self.correction_count += 1;
        AuditStep::Ask(self.render_follow_up(json!({"problem": problem})))
    }

    /// Combines the auditor's claim with the reviewer's `review_claim`. `None` if the auditor has made none.
    pub(super) fn decide(&mut self, review_claim: &Claim, evidence: &EvidenceContext) -> Option<AuditDecision> {
        let claim = self.claim.clone()?;
        if is_rejection(&claim) {
            return Some(self.decide_rejection(
                claim,
                evidence.check_review(review_claim, Standard::Real).verdict,
                evidence,
            ));
        }
        // What each requirement has without the audit: a gate, a file or the worker's fresh output.
        let mut verdict = evidence.check_review(review_claim, Standard::Worker).verdict;
        self.record_answers(&claim, &verdict, evidence);
        let unanswered: Vec<_> =
            verdict.requirements.iter().filter_map(|listed| self.find_unanswered(listed)).collect();
        if !unanswered.is_empty() && !std::mem::replace(&mut self.was_asked_for_proof, true) {
            self.answers.retain(|id, _| unanswered.iter().all(|listed| listed.id != *id));
            return Some(AuditDecision::Ask(self.render_follow_up(json!({"unproven": list_problems(&unanswered)}))));
        }
        verdict.requirements = verdict.requirements.iter().map(|listed| self.choose_proof(listed)).collect();
        verdict.audit = Some(Audit { notes: claim.notes, ..Audit::new(AuditOutcome::Passed, claim.reason) });
        collect_evidence(&mut verdict);
        let is_proven = verdict.requirements.iter().all(|listed| listed.met);
        Some(AuditDecision::End(Box::new(if is_proven { verdict } else { refuse_unproven(verdict) })))
    }

    fn decide_rejection(&mut self, claim: Claim, mut verdict: Verdict, evidence: &EvidenceContext) -> AuditDecision {
        let sources = Source::all(self.history.iter());
        let audit = match check_finding(&claim, &sources, evidence.context.output_bytes) {
            Ok(finding) => finding,
            Err(_) if self.was_asked_for_quote => Audit::new(AuditOutcome::Suspicion, &claim.reason),
            Err(errors) => {
                self.was_asked_for_quote = true;
                return AuditDecision::Ask(self.render_follow_up(json!({"unshown": errors})));
            }
        };
        self.record_answers(&claim, &verdict, evidence);
        let refutations: Vec<_> = claim.requirements.iter().filter(|answer| is_refutation(answer)).collect();
        let refuted_ids: Vec<_> = refutations.iter().filter_map(|answer| find_id(answer, &verdict)).collect();
        for listed in &mut verdict.requirements {
            *listed = match self.answers.get(&listed.id) {
                _ if refuted_ids.contains(&listed.id) || verdict.objective_id == Some(listed.id) => {
                    listed.refused("The audit did not accept it.")
                }
                Some(AuditAnswer::Checked(proven)) if proven.met => proven.clone(),
                // The defect may be in any of them.
                _ if refuted_ids.is_empty() => listed.unproven(),
                _ => listed.clone(),
            };
        }
        verdict.audit = Some(Audit { notes: claim.notes, ..audit });
        AuditDecision::End(Box::new(Verdict { next_step: claim.next_step, ..verdict.overruled(claim.reason) }))
    }

    /// Checks the auditor's answer to each requirement of `verdict`. Proof from an earlier reply stays.
    fn record_answers(&mut self, claim: &Claim, verdict: &Verdict, evidence: &EvidenceContext) {
        let mut claims = claim.requirements.clone();
        if claims.is_empty() && !claim.quotes.is_empty() && !is_rejection(claim) {
            let quotes = claim.quotes.clone();
            claims.push(RequirementClaim { id: verdict.objective_id, met: Some(true), quotes, ..Default::default() });
        }
        let sources = Source::all(self.history.iter());
        let checked =
            evidence.check(&claims, Standard::Audit { sources: &sources, baseline_name: &self.baseline_name });
        for (answer, checked) in claims.iter().zip(checked) {
            let id = find_id(answer, verdict);
            let Some(listed) = verdict.requirements.iter().find(|listed| Some(listed.id) == id) else { continue };
            let requirement = Requirement { id: listed.id, text: listed.text.clone(), ..checked.requirement };
            let answer = match &answer.cannot {
                Some(reason) if !requirement.met => AuditAnswer::Cannot(reason.clone()),
                _ if answer.is_met() => AuditAnswer::Checked(requirement),
                _ => continue,
            };
            if !matches!(self.answers.get(&listed.id), Some(AuditAnswer::Checked(earlier)) if earlier.met) {
                self.answers.insert(listed.id, answer);
            }
        }
    }

    /// `listed` with what is wrong, if the auditor still owes an answer to it.
    fn find_unanswered(&self, listed: &Requirement) -> Option<Requirement> {
        match self.answers.get(&listed.id) {
            _ if matches!(listed.proven_by, Some(ProvenBy::Gate | ProvenBy::File)) => None,
            Some(AuditAnswer::Checked(checked)) => (!checked.met).then(|| checked.clone()),
            Some(AuditAnswer::Cannot(_)) => None,
            None => Some(listed.refused("It was not answered.")),
        }
    }

    /// The final state of a requirement. `listed` has the proof that the review gave for it.
    fn choose_proof(&self, listed: &Requirement) -> Requirement {
        let cause = match self.answers.get(&listed.id) {
            Some(AuditAnswer::Checked(checked)) if checked.met => return checked.clone(),
            _ if matches!(listed.proven_by, Some(ProvenBy::Gate | ProvenBy::File)) => return listed.clone(),
            Some(AuditAnswer::Checked(checked)) => {
                let error = checked.explanation.as_deref().unwrap_or("");
                return listed.refused(format!("The audit's proof was refused: {error}"));
            }
            Some(AuditAnswer::Cannot(reason)) => format!("The audit cannot check it: {reason}"),
            None => "The audit did not check it.".into(),
        };
        match &listed.explanation {
            Some(error) => listed.refused(format!("{cause} The worker's proof was refused: {error}")),
            None => Requirement { explanation: Some(cause), ..listed.clone() },
        }
    }

    fn has_successful_command(&self) -> bool {
        // Some agents report only that a command did not fail.
        let has_succeeded = |source: &Source| source.command().is_some() && source.exit().is_none_or(Exit::is_success);
        Source::all(self.history.iter()).iter().any(has_succeeded)
    }

    fn render_follow_up(&self, mut values: Value) -> String {
        values["has_steps_left"] = self.has_steps_left.into();
        prompts::fill(prompts::AUDIT_AGAIN, values)
    }
}

/// A `done` beside a requirement that is not met does not accept the work either.
fn is_rejection(claim: &Claim) -> bool {
    claim.decision != Decision::Done || claim.requirements.iter().any(is_refutation)
}

fn is_refutation(answer: &RequirementClaim) -> bool {
    answer.met == Some(false) && answer.cannot.is_none()
}

/// The requirement of `verdict` that `answer` is about: by id, or else by text.
fn find_id(answer: &RequirementClaim, verdict: &Verdict) -> Option<u32> {
    let has_same_text = |listed: &&Requirement| answer.text.as_ref().is_some_and(|it| same_reason(it, &listed.text));
    answer.id.or_else(|| verdict.requirements.iter().find(has_same_text).map(|listed| listed.id))
}

/// Each command that the reviewer quoted, once, with the requirements that it was quoted for.
fn describe_commands(review: &CheckedReview) -> Vec<String> {
    let mut ids_by_command = indexmap::IndexMap::<_, Vec<_>>::new();
    for (id, command) in &review.commands {
        ids_by_command.entry(command).or_default().push(id.to_string());
    }
    let describe = |(command, ids): (&String, Vec<String>)| {
        format!("For {}: {}", ids.join(", "), text::ends(command, MAX_COMMAND_BYTES))
    };
    ids_by_command.into_iter().map(describe).collect()
}
