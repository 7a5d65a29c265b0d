//! The goal as a state machine: no I/O, no clock, no async.

mod audit;
mod budget;
mod exchange;
mod machine;
mod money;
mod objective;
mod requirement;
mod round;
mod stall;
mod status;
mod verdict;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use audit::{Audit, AuditOutcome};
pub use budget::{Limit, Limits, Spent, Usage};
pub use exchange::{Briefing, Input, Jobs, Next, Revision};
pub use money::{Cost, Dollars};
pub use objective::ObjectiveError;
pub(crate) use objective::clean_objective;
pub(crate) use requirement::Checklist;
pub use requirement::{ProvenBy, Requirement};
pub(crate) use round::LONGEST_WAIT_SECONDS;
pub use stall::same_reason;
pub use status::{Cause, Status};
pub use verdict::{Decision, Feedback, GateFailure, Verdict};

use machine::Phase;
use round::Round;
use stall::Streaks;

/// A goal and all the rules of its loop: rounds, gates, stalls, limits, and that the user always wins.
///
/// Tell it what happened with [`handle`](Self::handle), and do what it returns.
///
/// ```
/// use untilmet::{Decision, Goal, Input, Jobs, Next, Status, Verdict};
///
/// let mut goal = Goal::new("Make the tests pass.")?;
/// let Next::Review(asked) = goal.handle(Input::TurnEnded(Jobs::None)) else { unreachable!() };
/// let done = Verdict::new(Decision::Done, "They pass.").with_evidence("12 passed", "make test");
///
/// // A pause outdates the review that was under way, even after a resume.
/// goal.handle(Input::Pause);
/// let Next::Review(again) = goal.handle(Input::Resume) else { unreachable!() };
/// goal.handle(Input::Reviewed(asked, done.clone()));
/// assert_eq!(goal.status(), Status::Active);
///
/// goal.handle(Input::Reviewed(again, done));
/// assert_eq!(goal.status(), Status::Met);
/// # Ok::<(), untilmet::ObjectiveError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    objective: String,
    gates: Vec<String>,
    protected: Vec<String>,
    #[serde(default)]
    kept: Vec<String>,
    limits: Limits,
    spent: Spent,
    #[serde(flatten)]
    status: Status,
    reason: String,
    revision: Revision,
    phase: Phase,
    round: Round,
    streaks: Streaks,
    /// The user has typed a message since the goal last became active.
    may_pause: bool,
    /// The user has chatted since the goal was paused.
    chatted: bool,
    briefing: Briefing,
    feedback: Option<Feedback>,
    verdict: Option<Verdict>,
    #[serde(default)]
    checklist: Checklist,
    /// What the latest audits found, oldest first.
    #[serde(default)]
    findings: Vec<Audit>,
}

impl Goal {
    /// An active goal in its first round, with the default [`Limits`].
    pub fn new(objective: &str) -> Result<Self, ObjectiveError> {
        Ok(Self {
            objective: clean_objective(objective)?,
            gates: Vec::new(),
            protected: Vec::new(),
            kept: Vec::new(),
            limits: Limits::default(),
            spent: Spent { rounds: 1, ..Spent::default() },
            status: Status::Active,
            reason: String::new(),
            // Random, so that a verdict asked for an earlier goal does not fit this one.
            revision: Revision(fastrand::u32(..)),
            phase: Phase::Work,
            round: Round::default(),
            streaks: Streaks::default(),
            may_pause: false,
            chatted: false,
            briefing: Briefing::default(),
            feedback: None,
            verdict: None,
            checklist: Checklist::default(),
            findings: Vec::new(),
        })
    }

    /// Adds a shell command that must exit 0.
    #[must_use]
    pub fn with_gate(mut self, command: impl Into<String>) -> Self {
        self.gates.push(command.into());
        self
    }

    /// Adds a pattern, in `.gitignore` syntax, for files that must stay as they are.
    #[must_use]
    pub fn with_protected(mut self, pattern: impl Into<String>) -> Self {
        self.protected.push(pattern.into());
        self
    }

    /// The same as [`with_protected`](Self::with_protected), but new files may match.
    #[must_use]
    pub fn with_kept(mut self, pattern: impl Into<String>) -> Self {
        self.kept.push(pattern.into());
        self
    }

    /// Adds something that must be proven beside the objective. A text that [`new`](Self::new) would refuse is ignored.
    #[must_use]
    pub fn with_requirement(mut self, text: impl AsRef<str>) -> Self {
        self.checklist.add(&clean_objective(text.as_ref()).unwrap_or_default());
        self
    }

    /// Replaces the limits.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// What is to be reached.
    pub fn objective(&self) -> &str {
        &self.objective
    }

    /// The commands that must exit 0.
    pub fn gates(&self) -> &[String] {
        &self.gates
    }

    /// The patterns of the files that must not change.
    pub fn protected(&self) -> &[String] {
        &self.protected
    }

    /// The patterns of the files that must not change, among which new ones are allowed.
    pub fn kept(&self) -> &[String] {
        &self.kept
    }

    pub(crate) fn guards_files(&self) -> bool {
        !self.protected.is_empty() || !self.kept.is_empty()
    }

    /// What must be proven, as the latest verdict left it. The first review adds what follows from the objective.
    pub fn requirements(&self) -> &[Requirement] {
        &self.checklist.listed
    }

    /// The limit that has paused it, as long as that has not been raised.
    pub fn limit_reached(&self) -> Option<Limit> {
        let out_of_rounds = self.phase == Phase::Between && self.spent.rounds >= self.limits.rounds;
        let reached = self.limits.reached(&self.spent).or(out_of_rounds.then_some(Limit::Rounds));
        reached.filter(|_| self.status == Status::Paused(Cause::Budget))
    }

    /// The limits in force.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// What has been used of them.
    pub fn spent(&self) -> Spent {
        self.spent
    }

    /// Where the goal stands.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Why it is met or paused; empty while it is active.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The verdict on the latest turn that has ended, as the rules let it stand.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.verdict.as_ref()
    }

    /// What the worker has yet to be told, once.
    pub fn take_briefing(&mut self) -> Option<Briefing> {
        self.has_briefing().then(|| std::mem::take(&mut self.briefing))
    }

    pub(crate) fn has_briefing(&self) -> bool {
        self.briefing != Briefing::default()
    }

    /// The latest feedback, which a compaction keeps.
    pub(crate) fn feedback(&self) -> Option<&Feedback> {
        self.feedback.as_ref()
    }

    pub(crate) fn with_checklist_of(self, other: &Self) -> Self {
        Self { checklist: other.checklist.clone(), ..self }
    }

    pub(crate) fn checklist(&self) -> &Checklist {
        &self.checklist
    }

    pub(crate) fn findings(&self) -> &[Audit] {
        &self.findings
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.limits.time.saturating_sub(self.spent.time)
    }
}
