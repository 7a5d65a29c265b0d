//! What is remembered of a conversation from one review to the next.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use sha2::{Digest as _, Sha256};

use super::{Review, ReviewError, Reviewer, Turn};
use crate::{
    goal::{Cause, Goal, Input, Limits, Status},
    history::{Digest, Entry},
    provider::Trail,
};

const STATE_VERSION: u32 = 3;

/// A goal and what a [`Reviewer`] remembers of its conversation, for a caller that lives for one review.
///
/// It is what `untilmet review --state` keeps in its file. What a later version has serialized is refused.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReviewState {
    #[serde(deserialize_with = "upgraded")]
    version: u32,
    goal: Goal,
    memory: Memory,
    saved: DateTime<Utc>,
}

/// Each version has only added to the one before.
fn upgraded<'de, D: Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    match u32::deserialize(input)? {
        1..=STATE_VERSION => Ok(STATE_VERSION),
        version => Err(D::Error::custom(format!("version {version} is unknown"))),
    }
}

impl ReviewState {
    /// The state before the first review of `goal`.
    pub fn new(goal: Goal) -> Self {
        Self { version: STATE_VERSION, goal, memory: Memory::default(), saved: Utc::now() }
    }

    /// The goal, as the last review left it.
    pub fn goal(&self) -> &Goal {
        &self.goal
    }

    /// Adds a requirement, unless the list has or had it.
    pub fn require(&mut self, text: &str) {
        if self.goal.checklist().dropped.iter().all(|dropped| dropped.text != text.trim()) {
            self.goal.handle(Input::Require(text.into()));
        }
    }

    /// Takes the requirement with this id off the list, if it is there.
    pub fn drop_requirement(&mut self, id: u32) {
        self.goal.handle(Input::Drop(id));
    }

    /// [`Reviewer::advance`] under `limits`, with the time since the last review counted.
    ///
    /// A paused goal stays so until the user has spoken or a limit has been raised.
    pub async fn advance(&mut self, reviewer: &Reviewer, turn: Turn, limits: Limits) -> Result<Review, ReviewError> {
        let goal = &mut self.goal;
        goal.handle(Input::Elapsed((Utc::now() - self.saved).to_std().unwrap_or_default()));
        goal.handle(Input::SetLimits(limits));
        if turn.user_spoke_this_round() || goal.status() == Status::Paused(Cause::Budget) {
            goal.handle(Input::Resume);
            goal.take_briefing();
        }
        // The reviewer may serve other states at the same time.
        let conversation = fastrand::u128(..).to_string();
        reviewer.swap_memory(&conversation, self.memory.clone());
        let review = reviewer.advance(goal, turn.in_conversation(&conversation)).await;
        (self.memory, self.saved) = (reviewer.swap_memory(&conversation, Memory::default()), Utc::now());
        review
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Memory {
    #[serde(rename = "digests")]
    pub(super) trail: Trail,
    /// The `tool` carrier has been given up.
    pub(super) user_only: bool,
    /// The server's tokens for each guessed one.
    pub(super) density: Option<f64>,
}

impl Memory {
    /// Which conversation a turn belongs to. The system prompt has no part in it, since that is what shells change.
    pub(super) fn key(turn: &Turn, objective: &str) -> Digest {
        let opening =
            turn.conversation.transcript().entries().find(|entry| entry.has_user_role()).map_or("", Entry::text);
        Self::key_of(
            turn.id.as_deref().map_or([objective, &turn.conversation.head.cache_key, opening], |id| [id, "", ""]),
        )
    }

    pub(super) fn key_of(parts: [&str; 3]) -> Digest {
        parts.iter().fold(Sha256::new(), |hasher, part| hasher.chain_update(part).chain_update([0])).finalize().into()
    }
}
