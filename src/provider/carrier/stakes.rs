//! Whether reasoning is worth keeping.
//!
//! Many chat templates drop all reasoning before the last user message. So the `user` carrier pays once, since the
//! server computes again whatever followed that reasoning, and the `tool` carrier pays with every later request, which
//! reads the reasoning from the cache. A server that drops all reasoning, or none, costs the same either way.

use crate::{
    history::{Entry, Message, Reasoning, Reply, guess_tokens},
    provider::{Conversation, Window, ledger::CACHE_BLOCK, price::Weights, wire::parse_lossy},
};

/// How many more rounds a goal is expected to take. A late user message recomputes all that earlier ones would have,
/// so waiting to see gains nothing; this number errs least over goals of 3 to 12 rounds.
const ROUNDS_TO_COME: f64 = 4.0;
/// A goal that has taken many rounds is expected to take this share of them again.
const SHARE_TO_COME: f64 = 1.0 / 3.0;
/// The chance that the first review ends the goal.
const MET_AT_ONCE: f64 = 0.5;
/// The tokens that frame a message or a call.
const FRAME: u64 = 15;

/// What the choice of carrier decides, in tokens.
#[derive(Debug, Default)]
pub(crate) struct Stakes {
    /// The reasoning that a user message would drop.
    reasoning: f64,
    /// The part of it that the cache does not hold yet.
    new_reasoning: f64,
    /// What a user message would have computed again.
    recomputed: f64,
    /// The whole prompt without its reasoning.
    rest: f64,
    /// What a round adds to the prompt, on average.
    round: f64,
    requests_to_come: f64,
    /// That this round is the last.
    chance_to_end: f64,
}

impl Stakes {
    /// The cache holds the first `cached` messages of `history`. `density`: the server's tokens for each guessed one.
    pub(crate) fn of(history: &Conversation, cached: usize, density: f64) -> Self {
        let transcript = history.transcript();
        let last_user = transcript.entries().rposition(Entry::has_user_role).unwrap_or(0);
        let mut stakes = Self { rest: transcript.prefix(0).tokens as f64 * density, ..Self::default() };
        // A cache that has to be asked for may no longer have an entry for any earlier place.
        let loses_all = history.head.asks_for_cache();
        for (at, message) in transcript.messages().iter().enumerate() {
            let reasoning = if at > last_user { reasoning_tokens(history, message) } else { 0.0 };
            let rest = other_tokens(&message.entry) as f64 * density;
            stakes.reasoning += reasoning;
            stakes.rest += rest;
            if at >= cached {
                stakes.new_reasoning += reasoning;
            } else if loses_all || stakes.reasoning > 0.0 {
                stakes.recomputed += rest;
            }
        }
        let replies_from = |first| transcript.entries().skip(first).filter_map(Entry::reply);
        let rounds_from = |first| replies_from(first).filter(|reply| reply.is_final()).count().max(1) as f64;
        let rounds = rounds_from(0);
        let requests_in_a_round = replies_from(0).count() as f64 / rounds + 1.0;
        Self {
            round: stakes.rest / rounds + stakes.reasoning / rounds_from(last_user),
            requests_to_come: requests_in_a_round * ROUNDS_TO_COME.max(rounds * SHARE_TO_COME),
            chance_to_end: if rounds > 1.0 { 1.0 / (1.0 + ROUNDS_TO_COME) } else { MET_AT_ONCE },
            ..stakes
        }
    }

    /// The density of `prompt`, which the server has counted as `input` tokens.
    pub(crate) fn density(prompt: &Conversation, input: u64) -> f64 {
        let guessed = Self::of(prompt, 0, 1.0);
        ((input as f64 - guessed.reasoning) / guessed.rest.max(1.0)).clamp(0.4, 3.0)
    }

    /// Whether a continuation should drop the reasoning to save cost.
    pub(crate) fn favour_user_to_continue(&self, weights: Weights) -> bool {
        weights.cached * self.reasoning * self.requests_to_come > self.cost_of_dropping(weights)
    }

    /// Whether the review should drop it already. That spares reading it once more, but is wasted if the goal ends.
    pub(crate) fn favour_user_to_review(&self, weights: Weights) -> bool {
        let reading = weights.cached * (self.reasoning - self.new_reasoning) + weights.uncached * self.new_reasoning;
        self.favour_user_to_continue(weights) && reading > self.chance_to_end * self.cost_of_dropping(weights)
    }

    /// Whether the reasoning takes much of a window that the next round would fill. A compaction would lose the cache
    /// too, and more than the reasoning.
    pub(crate) fn crowd(&self, window: Window, output_limit: Option<u64>) -> bool {
        let next = self.rest + self.reasoning + self.round;
        3.0 * self.reasoning >= self.rest && window.is_crowded(next as u64, None, output_limit)
    }

    fn cost_of_dropping(&self, weights: Weights) -> f64 {
        // A cache works in blocks, so even the smallest change loses about half of one.
        ((weights.uncached - weights.cached) * self.recomputed).max(weights.uncached * (CACHE_BLOCK / 2) as f64)
    }
}

/// Guessed from the text that is sent back, since few servers count reasoning apart.
fn reasoning_tokens(history: &Conversation, message: &Message) -> f64 {
    let Some(reply) = message.entry.reply().filter(|reply| reply.reasoning == Reasoning::Plain) else { return 0.0 };
    let apart = message.encoded.items.iter().map(|item| history.wire().reasoning_in(&parse_lossy(item.json.get())));
    let inline = guess_tokens(&reply.text).saturating_sub(guess_tokens(reply.answer()));
    (inline + apart.map(|text| guess_tokens(&text)).sum::<u64>()) as f64
}

fn other_tokens(entry: &Entry) -> u64 {
    let calls = entry.reply().into_iter().flat_map(|reply| &reply.calls);
    FRAME
        + guess_tokens(entry.reply().map_or(entry.text(), Reply::answer))
        + calls.map(|call| FRAME + guess_tokens(&call.arguments)).sum::<u64>()
        + entry.images().iter().map(|image| image.tokens()).sum::<u64>()
}
