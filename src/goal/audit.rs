//! The result of the audit that follows a `done` from the reviewer.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How an audit ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AuditOutcome {
    /// It ran commands, and found no defect.
    Passed,
    /// Only in sessions that an earlier version stored: the audit did not finish, and the goal was met without it.
    Inconclusive,
    /// Its own output shows a defect.
    Finding,
    /// It did not accept the work, but quoted no output that shows a defect.
    Suspicion,
    /// There was none.
    Off,
}

impl fmt::Display for AuditOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// An audit that has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Audit {
    /// How.
    pub outcome: AuditOutcome,
    /// What was tried, or what was found.
    pub reason: String,
    /// The command that shows a finding.
    pub command: Option<String>,
    /// The lines of its output around the audit's quote.
    pub output: Option<String>,
    /// Observations that do not block the goal.
    #[serde(default)]
    pub notes: Vec<String>,
}

impl Audit {
    /// An audit with no command to show.
    pub fn new(outcome: AuditOutcome, reason: impl Into<String>) -> Self {
        Self { outcome, reason: reason.into(), command: None, output: None, notes: Vec::new() }
    }
}
