//! The review for shells that have their own loop.

mod draft;
mod inquiry;
mod memory;
mod parse;
mod review;
mod turn;

use std::{
    num::NonZeroUsize,
    sync::{Arc, Mutex, MutexGuard},
};

use lru::LruCache;
use serde::Serialize;

pub use draft::Draft;
use memory::Memory;
pub use memory::ReviewState;
pub use review::{FreshnessCheck, Review, ReviewError};
pub use turn::{MAX_REQUEST_BYTES, Turn};

use crate::{
    goal::{Decision, Goal, Input, Jobs, Next, ObjectiveError, Verdict},
    history::{Digest, compaction::Keep},
    judge::JudgeActionResult,
    mutex::locked,
    prompts::Prompts,
    provider::{Api, Carrier, Endpoint, EndpointError, Link, Progress, Provider, Purpose},
};
use inquiry::{Inquiry, Pending};

const REMEMBERED_CONVERSATIONS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(4095);

/// Reviews turns on the prefix that the server has cached, and checks the evidence.
///
/// A review is the shell's own request with the reply and the reviewer's prompt appended. It changes only the fields that
/// ask for a stream, an output limit under 4,096 tokens, and what the server is known to allow with its cache intact.
///
/// One reviewer serves many conversations at once, and remembers the prefixes of the last 4,096. If they can share both
/// objective and first message, name them with [`Turn::in_conversation`]. Dropping a future cancels its review.
///
/// ```no_run
/// # async fn shell(request: serde_json::Value, reply: serde_json::Value) -> Result<(), Box<dyn std::error::Error>> {
/// use untilmet::{Decision, Endpoint, Reviewer};
///
/// let reviewer = Reviewer::new(Endpoint::new("http://127.0.0.1:8080/v1")?)?.with_editing_tool("patch");
/// let review = reviewer.review("Make the tests pass.", &request, &reply).await?;
/// if review.verdict.decision == Decision::Done {
///     println!("{:?}", review.verdict.evidence);
/// }
/// # Ok(()) }
/// ```
pub struct Reviewer {
    provider: Arc<Provider>,
    prompts: Prompts,
    editing_tools: Vec<String>,
    memories: Mutex<LruCache<Digest, Memory>>,
}

impl Reviewer {
    /// A reviewer that sends Chat Completions to `endpoint`.
    pub fn new(endpoint: Endpoint) -> Result<Self, EndpointError> {
        Ok(Self {
            provider: Provider::new(endpoint.with_api(Api::Chat))?.into(),
            prompts: Prompts::default(),
            editing_tools: Vec::new(),
            memories: Mutex::new(LruCache::sparse(REMEMBERED_CONVERSATIONS)),
        })
    }

    /// Names a tool that changes files. Output from before its last call is stale.
    #[must_use]
    pub fn with_editing_tool(mut self, name: impl Into<String>) -> Self {
        self.editing_tools.push(name.into());
        self
    }

    /// Replaces the prompts.
    #[must_use]
    pub fn with_prompts(self, prompts: Prompts) -> Self {
        Self { prompts, ..self }
    }

    /// Reviews the turn that `reply` ended. The arguments are those of [`Turn::new`].
    pub fn review<Q: Serialize, A: Serialize>(
        &self,
        objective: &str,
        request: &Q,
        reply: &A,
    ) -> impl Future<Output = Result<Review, ReviewError>> + Send + use<'_, Q, A> {
        let (objective, turn) = (objective.to_owned(), Turn::new(request, reply));
        async move { self.review_turn(&objective, turn?).await }
    }

    /// Reviews `turn`, and keeps no count of rounds: `blocked` is returned as it comes.
    pub async fn review_turn(&self, objective: &str, turn: Turn) -> Result<Review, ReviewError> {
        self.review_against(&Goal::new(objective)?, turn).await
    }

    /// The same, against the objective and the requirements of `goal`, which is left as it is.
    pub async fn review_against(&self, goal: &Goal, turn: Turn) -> Result<Review, ReviewError> {
        let (mut inquiry, link) = self.open(stand_in(goal, &turn)?, turn)?;
        let (verdict, carrier) = self.hold(&mut inquiry, &link).await?;
        let continuation = inquiry.continuation(&verdict);
        Ok(inquiry.conclude(verdict, continuation, carrier))
    }

    /// Reviews `turn` as a round of `goal`, which keeps the requirements and pauses when it stalls, reaches a limit,
    /// or is `blocked` twice in a row.
    ///
    /// Go on while the goal is [`Active`](crate::Status::Active); after a `wait`, sleep for its `seconds` first.
    /// Report the shell's own tokens and time with [`Input::Used`] and [`Input::Elapsed`]. If the goal has gates, first call
    /// [`Turn::report_to`], run them, and answer with [`Input::GatesRan`]. A review that fails is charged too.
    pub async fn advance(&self, goal: &mut Goal, turn: Turn) -> Result<Review, ReviewError> {
        let asked = match turn.report_to(goal) {
            Next::Review(asked) => asked,
            Next::WrapUp => return Err(ReviewError::NotDue(goal.handle(Input::WrappedUp))),
            other => return Err(ReviewError::NotDue(other)),
        };
        let (mut inquiry, link) = self.open(goal.clone(), turn)?;
        let held = self.hold(&mut inquiry, &link).await;
        goal.handle(Input::Used(inquiry.usage));
        goal.handle(Input::Paid(inquiry.cost));
        // The shell goes on from here, so its next turn is a new one.
        let (heard, carrier) = held.inspect_err(|_| _ = goal.handle(Input::Unanswered))?;
        let next = goal.handle(Input::Reviewed(asked, heard.clone()));
        let mut verdict = goal.verdict().cloned().unwrap_or(heard);
        match next {
            Next::WrapUp => _ = goal.handle(Input::WrappedUp),
            Next::Wait(time) => {
                verdict.seconds = Some(time.as_secs());
                goal.handle(Input::Woke);
            }
            Next::Work if verdict.decision == Decision::Blocked => verdict.decision = Decision::Continue,
            _ => {}
        }
        let briefing = if goal.next() == Next::Work { goal.take_briefing() } else { None };
        Ok(inquiry.conclude(verdict, briefing.map(|briefing| self.prompts.continuation(goal, &briefing)), carrier))
    }

    /// Builds the review of `turn` and sends nothing, not even the questions that choose a carrier. It never compacts.
    pub fn draft(&self, objective: &str, turn: Turn) -> Result<Draft<'_>, ReviewError> {
        let (inquiry, link) = self.open(stand_in(&Goal::new(objective)?, &turn)?, turn)?;
        Draft::new(inquiry, link)
    }

    fn memories(&self) -> MutexGuard<'_, LruCache<Digest, Memory>> {
        locked(&self.memories)
    }

    /// Swaps what is remembered of the conversation `id`, for a caller that lives for one review.
    fn swap_memory(&self, id: &str, memory: Memory) -> Memory {
        self.memories().put(Memory::key_of([id, "", ""]), memory).unwrap_or_default()
    }

    fn open(&self, goal: Goal, turn: Turn) -> Result<(Inquiry<'_>, Link), ReviewError> {
        let Next::Review(revision) = goal.next() else { return Err(ReviewError::NotDue(goal.next())) };
        turn.require_tools(&self.editing_tools)?;
        let mut memories = self.memories();
        let memory = memories.get_or_insert_mut(Memory::key(&turn, goal.objective()), Memory::default);
        let miss = memory.trail.follow(&turn.conversation);
        let link = Link::for_guest(self.provider.clone(), memory.user_only, memory.density);
        drop(memories);
        Ok((Inquiry::new(self, goal, revision, turn, miss), link))
    }

    /// Sends what the judge asks for until there is a verdict. Also returns the carrier for what follows it.
    async fn hold(&self, inquiry: &mut Inquiry<'_>, link: &Link) -> Result<(Verdict, Carrier), ReviewError> {
        let keep = Keep { said: inquiry.turn.said(inquiry.goal.objective()), ..Keep::of(&inquiry.goal) };
        let mut answer = JudgeActionResult::Proceed;
        let verdict = loop {
            let fork = match inquiry.next(answer)? {
                Pending::Review(fork) => fork,
                Pending::Verdict(verdict) => break *verdict,
            };
            let (history, shared) = (inquiry.history().clone(), Mutex::new(&mut *inquiry));
            let observe = |progress| {
                let mut inquiry = locked(&shared);
                match progress {
                    Progress::Answered(record) => inquiry.count(record.usage, record.cost),
                    Progress::Wasted(usage, cost) => inquiry.count(usage, cost),
                    Progress::Compacted(compacted) => inquiry.shorten(compacted),
                    Progress::Retry(delay, why) => {
                        tracing::warn!(target: "untilmet::retry", "{why}; trying again in {delay:.1?}")
                    }
                    _ => {}
                }
            };
            answer = link
                .ask(&history, &fork, &keep, &observe)
                .await?
                .map_or(JudgeActionResult::Compacted, JudgeActionResult::Reviewed);
        };
        if let Some(memory) = self.memories().get_mut(&Memory::key(&inquiry.turn, inquiry.goal.objective())) {
            let state = link.state();
            (memory.user_only, memory.density) = (state.user_only, state.density);
            if inquiry.was_compacted() {
                memory.trail = Default::default();
            }
        }
        Ok((verdict, link.route_for(Purpose::Work, inquiry.history()).await.carrier))
    }
}

/// A goal with the objective and the requirements of `like`, which waits for the review of `turn`.
fn stand_in(like: &Goal, turn: &Turn) -> Result<Goal, ObjectiveError> {
    let mut goal = Goal::new(like.objective())?;
    if turn.user_spoke().is_some() {
        goal.handle(Input::UserMessage);
    }
    // An old message may still ask for a pause, but only a new one lets the reviewer drop a requirement.
    let mut goal = goal.with_checklist_of(like);
    if turn.user_spoke_this_round() {
        goal.handle(Input::UserMessage);
    }
    goal.handle(Input::TurnEnded(Jobs::None));
    Ok(goal)
}
