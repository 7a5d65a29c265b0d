//! Turns the reviewer's claim into a verdict on the goal's whole list of requirements.

use serde_json::json;

use super::{
    claim::{Claim, MAX_REQUIREMENT_BYTES, RequirementClaim},
    proof::{CheckedRequirement, EvidenceContext, Standard},
};
use crate::{
    goal::{Decision, Requirement, Verdict},
    prompts, text,
};

const MAX_LISTED_PROBLEMS: usize = 12;

pub(super) struct CheckedReview {
    pub(super) verdict: Verdict,
    /// The id of a requirement, and a command whose output the reviewer quoted for it.
    pub(super) commands: Vec<(u32, String)>,
}

impl EvidenceContext<'_> {
    pub(super) fn check_review(&self, claim: &Claim, standard: Standard) -> CheckedReview {
        let (goal, is_done) = (self.context.goal, claim.decision == Decision::Done);
        let (mut verdict, mut commands, mut claims) = (claim.bare_verdict(), Vec::new(), claim.requirements.clone());
        if let Some(objective) = self.claim_objective(claim).filter(|_| is_done) {
            verdict.objective_id = objective.id;
            claims.push(objective);
        }
        for (claim, checked) in claims.iter().zip(self.check(&claims, standard)) {
            let CheckedRequirement { requirement, commands: quoted } = checked;
            commands.extend(quoted.into_iter().map(|command| (requirement.id, command)));
            verdict.dropped.extend(claim.dropped.then_some(requirement.id));
            verdict.requirements.push(match find_claim_fault(claim).filter(|_| is_done) {
                Some(fault) => requirement.refused(fault),
                None => requirement,
            });
        }
        goal.checklist().clone().apply(&mut verdict, goal.gates().len());
        for unanswered in verdict.requirements.iter_mut().filter(|listed| is_done && !listed.met) {
            unanswered.explanation.get_or_insert_with(|| "It was not answered.".into());
        }
        collect_evidence(&mut verdict);
        CheckedReview { verdict, commands }
    }

    /// With no list, the objective is the one requirement. A prompt that asks for no list also has it beside the user's.
    fn claim_objective(&self, claim: &Claim) -> Option<RequirementClaim> {
        let goal = self.context.goal;
        let has_list = !claim.requirements.is_empty() || !goal.requirements().is_empty();
        if has_list && (self.context.prompts.asks_for_list() || claim.quotes.is_empty()) {
            return None;
        }
        let claimed_ids = claim.requirements.iter().filter_map(|claim| claim.id?.checked_add(1));
        Some(RequirementClaim {
            id: Some(claimed_ids.fold(goal.checklist().next_id(), u32::max)),
            text: Some(text::head(goal.objective(), MAX_REQUIREMENT_BYTES)),
            met: Some(true),
            quotes: claim.quotes.clone(),
            // Passing gates need no quote.
            gate: Some(goal.gates().len()).filter(|count| *count > 0 && claim.quotes.is_empty()),
            is_objective: true,
            ..RequirementClaim::default()
        })
    }
}

/// What keeps `claim` from supporting a `done`, whatever it quotes.
fn find_claim_fault(claim: &RequirementClaim) -> Option<String> {
    if claim.is_reworded {
        let words = text::one_line(claim.text.as_deref().unwrap_or(""), 300);
        Some(format!("It says \"{words}\", and was answered in other words. Answer it by id, without text."))
    } else if claim.is_met() {
        None
    } else {
        Some(if claim.dropped { "Only the user can drop it." } else { "It is not marked as met." }.into())
    }
}

/// Sets the verdict's own `evidence` and `sources` to those of its requirements.
pub(super) fn collect_evidence(verdict: &mut Verdict) {
    verdict.evidence.clear();
    verdict.sources.clear();
    for (quote, source) in verdict.requirements.iter().flat_map(|listed| listed.evidence.iter().zip(&listed.sources)) {
        if !verdict.evidence.contains(quote) {
            verdict.evidence.push(quote.clone());
            verdict.sources.push(source.clone());
        }
    }
}

/// A line for each of `requirements` that is open.
pub(super) fn list_problems<'a>(requirements: impl IntoIterator<Item = &'a Requirement>) -> Vec<String> {
    let describe =
        |listed: &Requirement| format!("Requirement {}: {}", listed.id, listed.explanation.as_deref().unwrap_or(""));
    requirements.into_iter().filter(|listed| !listed.met).take(MAX_LISTED_PROBLEMS).map(describe).collect()
}

/// The `continue` for a `done` that has an open requirement.
pub(super) fn refuse_unproven(verdict: Verdict) -> Verdict {
    let reason =
        format!("The evidence for \"done\" did not pass the check. {}", list_problems(&verdict.requirements).join(" "));
    Verdict { next_step: Some(prompts::fill(prompts::REFUSED, json!({}))), ..verdict.overruled(reason) }
}
