//! What a goal is told, and what it answers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[cfg(doc)]
use super::Goal;
use super::{Cost, Feedback, GateFailure, Limits, Usage, Verdict};

/// Names the state in which gates or a review were asked for. An answer with an outdated revision is discarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision(pub(super) u32);

/// The background jobs that run as a turn ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Jobs {
    /// There are none.
    #[default]
    None,
    /// All were started in earlier rounds.
    Earlier,
    /// One was started in this round, so the review comes before the gates.
    ThisRound,
}

/// Something that happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "an input is passed once and never stored")]
pub enum Input {
    /// The user paused the goal.
    Pause,
    /// The user resumed it. If a limit is still reached, it stays paused.
    Resume,
    /// The user reworded the objective. A text that [`Goal::new`] would refuse is ignored.
    Edit(String),
    /// The user added a requirement. That reopens a goal that is met. A text that [`Goal::new`] would refuse is ignored.
    Require(String),
    /// The user took the requirement with this id off the list.
    Drop(u32),
    /// The user changed the gates. A new one reopens a goal that is met.
    SetGates(Vec<String>),
    /// The user changed the limits.
    SetLimits(Limits),
    /// The user undid changes to the files. That pauses the goal, even one that is met, and nothing stays proven.
    Undone,
    /// The user typed a message.
    UserMessage,
    /// A tool ran.
    ToolRan {
        /// An earlier call of this goal had the same arguments and the same result.
        repeated: bool,
    },
    /// The worker replied without a tool call.
    TurnEnded(Jobs),
    /// The gates ran: all passed, or this one failed.
    GatesRan(Revision, Option<GateFailure>),
    /// The review ended, and its evidence has been checked.
    Reviewed(Revision, Verdict),
    /// The worker has yet to answer something, so its turn goes on.
    Unanswered,
    /// Something that the reviewer did not know rules out `done`, for this reason. The round ends.
    Overruled(String),
    /// The wait is over.
    Woke,
    /// The wrap-up request ended, with or without a reply.
    WrappedUp,
    /// A request used tokens.
    Used(Usage),
    /// A request cost money.
    Paid(Cost),
    /// Time passed.
    Elapsed(Duration),
    /// Something failed for good.
    Failed(String),
    /// The goal was loaded after its process died.
    Restarted,
}

/// What to do now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next {
    /// Give the worker [`Goal::take_briefing`], if there is one, and run its turn.
    Work,
    /// Run the gates, and answer with [`Input::GatesRan`].
    Gates(Revision),
    /// Ask the reviewer, and answer with [`Input::Reviewed`].
    Review(Revision),
    /// Send nothing until a job exits or this long has passed, then answer with [`Input::Woke`].
    Wait(Duration),
    /// Ask the worker once what is done and what is left, then answer with [`Input::WrappedUp`].
    WrapUp,
    /// Send nothing: the goal is met or paused.
    Stop,
}

/// What the worker has yet to be told.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Briefing {
    /// How the last round ended.
    pub feedback: Option<Feedback>,
    /// The objective has been reworded.
    pub edited: bool,
    /// The user has resumed the goal.
    pub resumed: bool,
    /// A wait is over.
    pub woke: bool,
    /// The user has added or removed a requirement.
    #[serde(default)]
    pub relisted: bool,
}
