//! The list of what must be true for a goal to be met. The reviewer answers to it, but the goal keeps it.

use serde::{Deserialize, Serialize};

use super::{Decision, Verdict};

/// The kind of proof that a requirement has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProvenBy {
    /// A gate that passed on the final files.
    Gate,
    /// A quote of a file's current text.
    File,
    /// A quote of the audit's own output on the final files.
    Audit,
    /// A quote of the worker's output that is real, earned and fresh.
    Worker,
}

/// One thing that must be true, with its checked proof.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Requirement {
    /// Its number, which no other requirement of the goal ever has.
    pub id: u32,
    /// What must be true.
    pub text: String,
    /// Whether the latest check accepted it.
    pub met: bool,
    /// What proves it. `None` for one that is open, or that only a review has accepted so far.
    #[serde(default)]
    pub proven_by: Option<ProvenBy>,
    /// Why its proof was refused, or why it rests on the worker's output.
    #[serde(default)]
    pub explanation: Option<String>,
    /// The quotes that passed.
    pub evidence: Vec<String>,
    /// Where each quote was found, in the same order.
    pub sources: Vec<String>,
    /// The file that the quotes are from, if they show only what that file says.
    pub file: Option<String>,
    /// The number, from 1, of the gate that proves it.
    pub gate: Option<usize>,
}

impl Requirement {
    /// A requirement that is not met.
    pub fn new(id: u32, text: impl Into<String>) -> Self {
        Self {
            id,
            text: text.into(),
            met: false,
            proven_by: None,
            explanation: None,
            evidence: Vec::new(),
            sources: Vec::new(),
            file: None,
            gate: None,
        }
    }

    /// Marks it as met by a quote that the caller has found in `source`.
    #[must_use]
    pub fn with_evidence(mut self, quote: impl Into<String>, source: impl Into<String>) -> Self {
        self.evidence.push(quote.into());
        self.sources.push(source.into());
        Self { met: true, proven_by: self.proven_by.or(Some(ProvenBy::Worker)), ..self }
    }

    /// Marks it as met by the gate with this number, from 1.
    #[must_use]
    pub fn with_gate(self, number: usize) -> Self {
        Self { met: true, proven_by: Some(ProvenBy::Gate), gate: Some(number), ..self }
    }

    pub(crate) fn unproven(&self) -> Self {
        Self::new(self.id, &self.text)
    }

    /// The same requirement, open, with the reason in `explanation`.
    pub(crate) fn refused(&self, explanation: impl Into<String>) -> Self {
        Self { explanation: Some(explanation.into()), ..self.unproven() }
    }

    fn has_proof(&self, gates: usize) -> bool {
        let has_quotes = !self.evidence.is_empty() && self.evidence.len() == self.sources.len();
        has_quotes || self.gate.is_some_and(|number| (1..=gates).contains(&number))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Checklist {
    pub(crate) listed: Vec<Requirement>,
    /// Kept so that no review brings one back, and no number is used twice.
    pub(crate) dropped: Vec<Requirement>,
    /// The user has spoken or edited the goal since the last verdict.
    pub(crate) may_drop: bool,
    /// A review has answered to it.
    pub(crate) is_written: bool,
    /// The requirements that the user added, which no review can drop.
    #[serde(default)]
    pub(crate) user_ids: Vec<u32>,
    /// The entry that stands for the objective after a review that gave no list. It lasts for that verdict only.
    #[serde(default)]
    objective_id: Option<u32>,
}

impl Checklist {
    pub(crate) fn next_id(&self) -> u32 {
        self.listed.iter().chain(&self.dropped).map(|known| known.id).max().unwrap_or(0).saturating_add(1)
    }

    /// Whether the user's requirement is new to the list.
    pub(super) fn add(&mut self, text: &str) -> bool {
        let is_new = !text.is_empty() && self.listed.iter().all(|known| known.text != text);
        if is_new {
            self.remove_objective();
            self.user_ids.push(self.next_id());
            self.listed.push(Requirement::new(self.next_id(), text));
        } else {
            // A line that a review has listed becomes the user's.
            for id in self.listed.iter().filter(|known| known.text == text).map(|known| known.id) {
                if !self.user_ids.contains(&id) && Some(id) != self.objective_id {
                    self.user_ids.push(id);
                }
            }
        }
        is_new
    }

    pub(super) fn remove_objective(&mut self) {
        let objective_id = self.objective_id.take();
        self.listed.retain(|known| Some(known.id) != objective_id);
    }

    pub(crate) fn can_remove(&self, id: u32) -> bool {
        self.objective_id != Some(id) && self.listed.iter().any(|known| known.id == id)
    }

    pub(super) fn remove(&mut self, id: u32) {
        self.dropped.extend(self.listed.extract_if(.., |known| known.id == id).map(|known| known.unproven()));
    }

    pub(super) fn forget_proof(&mut self, outdated: impl Fn(&Requirement) -> bool) {
        self.listed.iter_mut().filter(|known| outdated(known)).for_each(|known| *known = known.unproven());
    }

    /// Takes what the rules allow of `verdict`, and leaves the whole list in it. The goal has this many `gates`.
    pub(crate) fn apply(&mut self, verdict: &mut Verdict, gates: usize) {
        let is_done = verdict.decision == Decision::Done;
        // Proof from an earlier round says nothing of the files as they are now.
        self.forget_proof(|_| is_done);
        self.objective_id = verdict.objective_id;
        self.is_written |= verdict.requirements.iter().any(|answer| Some(answer.id) != self.objective_id);
        for answer in std::mem::take(&mut verdict.requirements) {
            let answer = if answer.met && answer.has_proof(gates) {
                answer
            } else {
                Requirement { explanation: answer.explanation.clone(), ..answer.unproven() }
            };
            match self.listed.iter_mut().find(|known| known.id == answer.id) {
                Some(known) => *known = Requirement { text: std::mem::take(&mut known.text), ..answer },
                None if self
                    .dropped
                    .iter()
                    .any(|it| it.id == answer.id || it.text.eq_ignore_ascii_case(&answer.text)) => {}
                None => self.listed.push(answer),
            }
        }
        if std::mem::take(&mut self.may_drop) {
            verdict.dropped.retain(|id| !self.user_ids.contains(id));
            verdict.dropped.iter().for_each(|id| self.remove(*id));
        }
        verdict.dropped.retain(|id| self.dropped.iter().any(|known| known.id == *id));
        verdict.requirements.clone_from(&self.listed);
    }
}
