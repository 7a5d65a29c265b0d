//! Errors as the user sees them, and all exit codes.

use std::{fmt::Display, io, path::Path};

use clap::ValueEnum;
use untilmet::{
    AgentKind, Cause, EndpointError, ObjectiveError, Outcome, Refusal, ReviewError, StartError, Status, StoreError,
};

pub(super) const FAILED: u8 = 1;
pub(super) const BAD_INPUT: u8 = 2;
pub(super) const CONTINUE: u8 = 10;
pub(super) const INTERRUPTED: u8 = 130;

pub(super) fn exit_code(status: Status) -> u8 {
    match status {
        Status::Met => 0,
        Status::Active => CONTINUE,
        Status::Paused(Cause::Blocked) => 3,
        Status::Paused(Cause::Stalled) => 4,
        Status::Paused(Cause::Budget) => 5,
        Status::Paused(Cause::User) => INTERRUPTED,
        Status::Paused(_) => FAILED,
    }
}

/// A goal that is met has failed all the same if its branch lacks the work.
pub(super) fn outcome_code(outcome: &Outcome) -> u8 {
    let is_incomplete = outcome.worktree.as_ref().is_some_and(|worktree| worktree.branch_error.is_some());
    if is_incomplete && outcome.status == Status::Met { FAILED } else { exit_code(outcome.status) }
}

pub(super) struct Failure {
    pub(super) code: u8,
    pub(super) message: String,
}

impl Failure {
    pub(super) fn usage(message: impl Display) -> Self {
        Self { code: BAD_INPUT, message: message.to_string() }
    }

    pub(super) fn failed(message: impl Display) -> Self {
        Self { code: FAILED, message: message.to_string() }
    }

    pub(super) fn in_file(path: &Path, problem: impl Display) -> Self {
        Self::usage(format!("{}: {problem}", path.display()))
    }

    pub(super) fn unreadable(path: &Path, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::InvalidData => Self::in_file(path, "it is not UTF-8; save it as UTF-8"),
            io::ErrorKind::NotFound => Self::in_file(path, "there is no such file; check the path"),
            _ => Self::in_file(path, error),
        }
    }
}

macro_rules! before_any_goal {
    ($($error:ty),*) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::usage(error)
            }
        }
    )*};
}
before_any_goal!(ObjectiveError, Refusal, StartError, StoreError);

impl From<EndpointError> for Failure {
    fn from(error: EndpointError) -> Self {
        match error {
            // The level may come from the config or from a resumed session.
            EndpointError::Effort(_) => Self::usage(format!("{error}. --effort default asks for no level")),
            EndpointError::UnknownPreset { ref name, .. } if AgentKind::from_str(name, true).is_ok() => {
                Self::usage(format!("{error}. For the installed agent of that name, use --agent {name}"))
            }
            EndpointError::UnknownPreset { .. } => {
                Self::usage(format!("{error}. Any other server takes --base-url URL"))
            }
            _ => Self::usage(error),
        }
    }
}

impl From<ReviewError> for Failure {
    fn from(error: ReviewError) -> Self {
        match error {
            ReviewError::Request(_) | ReviewError::TooLarge | ReviewError::Objective(_) => Self::usage(error),
            _ => Self::failed(error),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::failed(error)
    }
}
