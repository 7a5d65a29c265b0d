//! Where a goal stands once it has stopped.

use serde::{Deserialize, Serialize};

use crate::{
    goal::{AuditOutcome, Cost, Goal, Limit, Requirement, Status, Usage},
    workspace::Worktree,
};

/// How a goal ended or was paused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Met, or paused with a cause.
    #[serde(flatten)]
    pub status: Status,
    /// Why.
    pub reason: String,
    /// All rounds of the goal that began.
    pub rounds: u32,
    /// The session's id.
    pub session: String,
    /// The tokens of all the goal's requests.
    pub usage: Usage,
    /// Their dollars.
    #[serde(flatten)]
    pub cost: Cost,
    /// Its active time.
    pub seconds: u64,
    /// Its requirements, as the latest verdict left them.
    #[serde(default)]
    pub requirements: Vec<Requirement>,
    /// How the audit of a goal that is met ended.
    #[serde(default)]
    pub audit: Option<AuditOutcome>,
    /// What the latest audit observed without blocking the goal.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The limit that has paused it.
    #[serde(default)]
    pub limit: Option<Limit>,
    /// Where the work is, if the session has a worktree.
    #[serde(flatten)]
    pub worktree: Option<Worktree>,
}

impl Outcome {
    /// Where `goal` stands in the session with this id.
    pub fn of(goal: &Goal, session: &str) -> Self {
        let (spent, reason) = (goal.spent(), goal.reason().into());
        let audit = goal.verdict().and_then(|verdict| verdict.audit.as_ref());
        Self {
            status: goal.status(),
            reason,
            rounds: spent.rounds,
            session: session.into(),
            usage: spent.usage,
            cost: spent.cost,
            seconds: spent.time.as_secs(),
            requirements: goal.requirements().into(),
            audit: (goal.status() == Status::Met).then(|| audit.map_or(AuditOutcome::Off, |it| it.outcome)),
            notes: audit.map(|audit| audit.notes.clone()).unwrap_or_default(),
            limit: goal.limit_reached(),
            worktree: None,
        }
    }
}
