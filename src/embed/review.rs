//! What a review gives back.

use serde::Serialize;
use serde_json::Value;

use crate::{
    goal::{Cost, Decision, Next, ObjectiveError, Usage, Verdict},
    provider::{Miss, ProviderError},
};

/// Why there is no [`Review`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReviewError {
    /// The request is not one that can be reviewed.
    #[error("the request cannot be reviewed: {0}")]
    Request(String),
    /// The request is over [`MAX_REQUEST_BYTES`](crate::MAX_REQUEST_BYTES).
    #[error("the request is over 64 MB; compact the history first")]
    TooLarge,
    /// The objective was refused.
    #[error(transparent)]
    Objective(#[from] ObjectiveError),
    /// The provider failed for good.
    #[error(transparent)]
    Provider(#[from] ProviderError),
    /// The reviewer gave no usable verdict.
    #[error("{0}")]
    NoVerdict(String),
    /// The goal is not waiting for a review, but for this.
    #[error("the goal is not waiting for a review, but for {0:?}")]
    NotDue(Next),
}

/// Whether quotes were checked for being fresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FreshnessCheck {
    /// Against the calls of the editing tools.
    Checked,
    /// No editing tool was named.
    Unchecked,
}

/// A checked verdict, and what the shell needs to go on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Review {
    /// The verdict after the evidence check.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// What the reviewer said before the check.
    pub unchecked: Decision,
    /// Whether the check covered freshness.
    pub freshness: FreshnessCheck,
    /// The tokens of all the review's requests.
    pub usage: Usage,
    /// Their dollars.
    #[serde(flatten)]
    pub cost: Cost,
    /// Where the shell's history stopped being append-only since its last review.
    pub miss: Option<Miss>,
    /// The final reply and, if the work goes on, the continuation, in the form that keeps the cache.
    pub messages: Vec<Value>,
    /// After a compaction: what comes before [`messages`](Self::messages), in place of the shell's own history.
    pub history: Option<Vec<Value>>,
}

impl Review {
    /// Turns the messages of the request that was reviewed, without the final reply, into those of the next one.
    pub fn extend(&self, messages: &mut Vec<Value>) {
        if let Some(history) = &self.history {
            messages.clone_from(history);
        }
        messages.extend_from_slice(&self.messages);
    }
}
