//! Keeps a coding agent working until a goal is met, and stops it when going on is pointless.
//!
//! After each turn the same model, now as a reviewer with no tools, judges the identical history, so the review is
//! served from the server's cache. Code then checks the evidence that the reviewer quotes.
//!
//! | level | for a shell that |
//! | --- | --- |
//! | [`Reviewer`] | has its own loop, and wants a checked verdict from one call |
//! | [`Goal`] | also wants rounds, stalls and limits, as a serializable state machine |
//! | [`Session`] | wants the whole agent, with its own [`Tool`]s |
//!
//! With `default-features = false` the crate leaves out the command line and its dependencies.

mod awake;
mod bash;
pub mod check;
mod embed;
mod exec;
mod goal;
mod history;
mod instructions;
mod judge;
mod mutex;
mod prompts;
mod provider;
mod repository;
mod secrets;
mod session;
mod store;
pub mod text;
mod tools;
mod verify;
mod worker;
mod workspace;

pub use embed::{Draft, FreshnessCheck, MAX_REQUEST_BYTES, Review, ReviewError, ReviewState, Reviewer, Turn};
pub use exec::{Exit, SandboxError, SandboxOptions};
pub use goal::{
    Audit, AuditOutcome, Briefing, Cause, Cost, Decision, Dollars, Feedback, GateFailure, Goal, Input, Jobs, Limit,
    Limits, Next, ObjectiveError, ProvenBy, Requirement, Revision, Spent, Status, Usage, Verdict, same_reason,
};
pub use prompts::{PromptError, Prompts};
pub use provider::{
    Api, Carrier, Effort, Endpoint, EndpointError, Miss, Presets, Price, ProviderError, ProviderErrorKind, Purpose,
    RequestRecord,
};
pub use secrets::{HIDDEN as HIDDEN_KEY, Secrets};
pub use session::{Activity, Command, Event, Handle, Outcome, Recalled, Refusal, Session, SessionBuilder, StartError};
pub use store::{SessionStore, StoreError, StoredGoal, StoredSession, UserMessage};
pub use tools::{Tool, mcp::McpServer};
pub use worker::{Agent, AgentKind};
pub use workspace::{ChangedFile, FileChange, Worktree};

/// The targets of `tests/fuzz/run`.
#[cfg(fuzzing)]
pub mod fuzz {
    pub use crate::{judge::fuzz::verdicts, provider::fuzz::stream, worker::agent::fuzz::agents};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct ReadmeExample;
