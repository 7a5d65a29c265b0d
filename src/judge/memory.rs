//! What one judge leaves for the next, also across a restart, so that a step is not repeated on the same files.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::{Changes, JudgeContext, claim::Claim, gates::GateFiles};
use crate::{
    history::{Digest, Observation, Stamp},
    prompts,
};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct JudgeMemory {
    #[serde(flatten)]
    pub(crate) changes: Changes,
    pub(crate) gates_ended_at: Stamp,
    /// The gates that passed in their latest run.
    pub(super) passed_gates: Vec<Observation>,
    #[serde(skip)]
    pub(super) gate_files: GateFiles,
    /// Of the files when the gates last ended.
    #[serde(skip)]
    pub(super) gates_content_hash: Option<u64>,
    pub(super) accepted_review: Option<AcceptedReview>,
}

impl JudgeMemory {
    /// A call or an undo begins, which may write files.
    pub(crate) fn begin_command(&mut self) {
        self.end_command(Stamp::MAX);
    }

    pub(crate) fn end_command(&mut self, at: Stamp) {
        self.changes.last_command_at = at;
        self.forget_results();
    }

    /// Something has happened that may change what the gates or the review would say.
    pub(crate) fn forget_results(&mut self) {
        self.passed_gates.clear();
        self.accepted_review = None;
    }

    /// For other gates, which may write other files.
    pub(crate) fn forget_gate_files(&mut self) {
        self.gate_files = GateFiles::default();
    }

    /// A new goal is set at `at`.
    pub(crate) fn begin_goal(&mut self, at: Stamp) {
        self.forget_gate_files();
        // The first scan reports writes from before the goal, which do not show that a file changes by itself.
        self.end_command(self.changes.last_command_at.max(at));
    }
}

/// A `done` that waits for its audit.
#[derive(Serialize, Deserialize)]
pub(super) struct AcceptedReview {
    pub(super) claim: Claim,
    subject: Digest,
}

impl AcceptedReview {
    pub(super) fn new(claim: Claim, context: &JudgeContext) -> Self {
        Self { claim, subject: hash_subject(context) }
    }

    /// Whether a new review would judge the same goal, messages and files.
    pub(super) fn is_current(&self, context: &JudgeContext) -> bool {
        self.subject == hash_subject(context)
    }
}

fn hash_subject(context: &JudgeContext) -> Digest {
    let goal = context.goal;
    let goal_parts = (goal.objective(), goal.gates(), prompts::numbered(goal.requirements()), goal.spent().rounds);
    let subject = (goal_parts, context.user_messages, context.memory.changes.latest());
    Sha256::digest(serde_json::to_vec(&subject).unwrap_or_default()).into()
}
