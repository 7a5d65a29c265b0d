//! Where a goal stands.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a goal is paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The provider or the reviewer failed for good.
    Error,
    /// The reviewer said `blocked` in two rounds running.
    Blocked,
    /// Three rounds got nowhere, or five audits in a row did not accept the work.
    Stalled,
    /// A limit is reached.
    Budget,
    /// The user asked.
    User,
    /// The process died while the goal was active.
    Restart,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Where a goal stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StatusFields", into = "StatusFields")]
pub enum Status {
    /// Being worked on.
    Active,
    /// Reached, with checked evidence or passing gates.
    Met,
    /// Stopped until it is resumed.
    Paused(Cause),
}

/// In JSON a status always has both fields, with `cause` null unless it is paused.
#[derive(Serialize, Deserialize)]
struct StatusFields {
    status: String,
    cause: Option<Cause>,
}

impl From<Status> for StatusFields {
    fn from(status: Status) -> Self {
        match status {
            Status::Paused(cause) => Self { status: "paused".into(), cause: Some(cause) },
            _ => Self { status: status.to_string(), cause: None },
        }
    }
}

impl From<StatusFields> for Status {
    fn from(fields: StatusFields) -> Self {
        fields.cause.map_or(if fields.status == "met" { Self::Met } else { Self::Active }, Self::Paused)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Active => f.write_str("active"),
            Self::Met => f.write_str("met"),
            Self::Paused(cause) => write!(f, "paused ({cause})"),
        }
    }
}
