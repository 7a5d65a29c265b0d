//! What the reviewer and the gates say about a round.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Audit, AuditOutcome, Requirement};

/// The reviewer's decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// The objective is met.
    Done,
    /// Work remains.
    Continue,
    /// A person is needed, or the objective is impossible.
    Blocked,
    /// The user's latest message asked to stop.
    Paused,
    /// Nothing can be done until a job exits or time passes.
    Wait,
}

impl Decision {
    pub(crate) const ALL: [Self; 5] = [Self::Done, Self::Continue, Self::Blocked, Self::Paused, Self::Wait];

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Continue => "continue",
            Self::Blocked => "blocked",
            Self::Paused => "paused",
            Self::Wait => "wait",
        }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

/// A decision whose proof has been checked. What a model says becomes one only by way of that check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The decision.
    #[serde(rename = "verdict")]
    pub decision: Decision,
    /// Why.
    pub reason: String,
    /// The quotes that passed the evidence check.
    pub evidence: Vec<String>,
    /// Where each quote was found, in the same order.
    pub sources: Vec<String>,
    /// What the worker should do next.
    pub next_step: Option<String>,
    /// Whether the round brought the goal closer.
    pub progress: bool,
    /// How long to wait, for [`Decision::Wait`].
    pub seconds: Option<u64>,
    /// The goal's requirements, each with its proof. After a `done` with no list, the objective is the only one.
    #[serde(default)]
    pub requirements: Vec<Requirement>,
    /// The requirements that the reviewer took off the list, because the user no longer wants them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<u32>,
    /// The audit that followed the reviewer's `done`.
    #[serde(default)]
    pub audit: Option<Audit>,
    /// The entry of `requirements` that stands for the objective, if the review gave no list.
    #[serde(skip)]
    pub(crate) objective_id: Option<u32>,
}

impl Verdict {
    /// A verdict with no evidence.
    pub fn new(decision: Decision, reason: impl Into<String>) -> Self {
        Self {
            decision,
            reason: reason.into(),
            evidence: Vec::new(),
            sources: Vec::new(),
            next_step: None,
            progress: true,
            seconds: None,
            requirements: Vec::new(),
            dropped: Vec::new(),
            audit: None,
            objective_id: None,
        }
    }

    /// Adds a quote that the caller has found in `source`.
    #[must_use]
    pub fn with_evidence(mut self, quote: impl Into<String>, source: impl Into<String>) -> Self {
        self.evidence.push(quote.into());
        self.sources.push(source.into());
        self
    }

    /// Adds the answer to one requirement.
    #[must_use]
    pub fn with_requirement(mut self, requirement: Requirement) -> Self {
        self.requirements.push(requirement);
        self
    }

    /// The audit, if it did not accept the work.
    pub(crate) fn failed_audit(&self) -> Option<&Audit> {
        self.audit.as_ref().filter(|audit| !matches!(audit.outcome, AuditOutcome::Passed | AuditOutcome::Off))
    }

    /// The same verdict as a `continue`, for a decision that the rules do not let stand.
    pub(crate) fn overruled(self, reason: impl Into<String>) -> Self {
        let (evidence, sources) = Default::default();
        Self { decision: Decision::Continue, reason: reason.into(), evidence, sources, next_step: None, ..self }
    }
}

/// A gate that did not pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GateFailure {
    /// The gate's command.
    pub command: String,
    /// The tail of its output, with the exit code.
    pub output: String,
    /// Whether a file's content changed in this round. If none did, the failure counts toward a stall, whatever `output` says.
    pub files_changed: bool,
}

impl GateFailure {
    /// How many of `gates` have passed. They run in order, up to the one that fails.
    pub(crate) fn gates_before(&self, gates: &[String]) -> usize {
        gates.iter().position(|gate| *gate == self.command).unwrap_or(0)
    }
}

/// What the worker is told about the round before.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Feedback {
    /// The reviewer's reason, if there was a review.
    pub reason: Option<String>,
    /// The reviewer's next step.
    pub next_step: Option<String>,
    /// The gate that failed.
    pub gate: Option<GateFailure>,
    /// Whether the reviewer said `blocked`.
    pub blocked: bool,
    /// What the audit found or suspects.
    #[serde(default)]
    pub finding: Option<Audit>,
}
