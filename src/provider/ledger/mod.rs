//! Compares what should have been cached with what was.

mod size;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::{
    Carrier, Completion, Conversation, Miss, Purpose, Request,
    miss::{Part, fingerprint},
};
use crate::{
    goal::{Cost, Usage},
    history::{Digest, Entry, Reasoning, Transcript},
};

/// Hosted caches keep an unused prefix for about this long.
const CACHE_LIFETIME: TimeDelta = TimeDelta::minutes(5);
/// Hosted caches take no shorter prefix.
const SHORTEST_CACHED: u64 = 1024;
/// Caches work in blocks of up to this size.
pub(super) const CACHE_BLOCK: u64 = 256;

/// One request in the cache ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RequestRecord {
    /// Why it was sent.
    pub purpose: Purpose,
    /// How the harness's message at its end travelled, if it ends in one.
    pub carrier: Option<Carrier>,
    /// Its tokens.
    pub usage: Usage,
    /// Its dollars.
    #[serde(flatten)]
    pub cost: Cost,
    /// The server reported no usage, so `usage` is a guess.
    pub estimated: bool,
    /// The tokens that should have been cached.
    pub expected_cached: u64,
    /// Why fewer were.
    pub miss: Option<Miss>,
    /// `auto` sent a user message so that the server would drop earlier reasoning. What follows that reasoning is
    /// computed again, and so is not expected in the cache.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drops_reasoning: bool,
    /// The start of the SHA-256 of its prefix, in hexadecimal.
    pub prefix: String,
}

/// The worker's latest request.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Mark {
    messages: usize,
    root: Digest,
    digest: Digest,
    input: u64,
    reported: bool,
    /// The server said that it used its cache.
    #[serde(default)]
    is_cached: bool,
    guessed: u64,
    /// The tokens that come before any reasoning that a user message would drop.
    #[serde(default)]
    settled: u64,
}

impl Mark {
    /// What keeps `history` from extending that request.
    fn change(&self, history: &Conversation) -> Option<Miss> {
        let sent = [(0, self.root), (self.messages, self.digest)];
        let change = Miss::of_change(sent.map(|(len, digest)| (Part::Messages(len), fingerprint(digest))), history)?;
        // Nothing else can change a message that the worker has sent.
        Some(if change == Miss::Settings { change } else { Miss::Compaction })
    }
}

/// The carrier that `auto` has weighed and chosen for the message after these.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Choice {
    messages: usize,
    digest: Digest,
    carrier: Carrier,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    last: Option<Mark>,
    last_sent: Option<DateTime<Utc>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    choice: Option<Choice>,
}

impl Ledger {
    fn extended_by(&self, history: &Conversation) -> Option<&Mark> {
        self.last.as_ref().filter(|last| last.change(history).is_none())
    }

    /// How many messages of `history` the cache should hold. With no record, as for another shell, all but the last.
    pub(super) fn cached_messages(&self, history: &Conversation) -> usize {
        match self.last {
            Some(_) => self.extended_by(history).map_or(0, |last| last.messages),
            None => history.transcript().len().saturating_sub(1),
        }
    }

    pub(super) fn choose_carrier(&mut self, transcript: &Transcript, carrier: Carrier) {
        self.choice = Some(Choice { messages: transcript.len(), digest: transcript.whole().digest, carrier });
    }

    /// The carrier that has been chosen for the message after `transcript`.
    pub(super) fn carrier_after(&self, transcript: &Transcript) -> Option<Carrier> {
        self.choice.filter(|choice| choice.digest == transcript.whole().digest).map(|choice| choice.carrier)
    }

    /// Whether `transcript` holds a user message that was chosen to drop reasoning, and that the worker has not sent.
    fn drops_reasoning(&self, transcript: &Transcript, sent: usize) -> bool {
        self.choice.is_some_and(|Choice { messages, digest, carrier }| {
            carrier == Carrier::User
                && messages >= sent
                && transcript.prefix(messages).digest == digest
                && transcript.messages().get(messages).is_some_and(|next| next.entry.has_user_role())
        })
    }

    pub(crate) fn record(&mut self, request: &Request, reply: &Completion, sent: DateTime<Utc>) -> RequestRecord {
        let (transcript, whole) = (request.transcript(), request.transcript().whole());
        let usage = reply.usage.unwrap_or_else(|| self.guess(request, reply.bytes()));
        let extended = self.extended_by(&request.conversation);
        let drops_reasoning = self.drops_reasoning(transcript, extended.map_or(0, |last| last.messages));
        let settled = extended.filter(|_| !request.conversation.head.asks_for_cache()).map_or(0, |last| last.settled);
        let expected_cached = if drops_reasoning { settled } else { extended.map_or(0, |last| last.input) };
        let short = |cached: u64| cached.saturating_add(CACHE_BLOCK + expected_cached / 20) < expected_cached;
        let idle = self.last_sent.map_or(TimeDelta::zero(), |last| sent - last);
        let miss = match (&self.last, extended) {
            (None, _) => None,
            (Some(last), None) => last.change(&request.conversation),
            _ if expected_cached < SHORTEST_CACHED || !usage.cached.is_some_and(short) => None,
            _ if idle > CACHE_LIFETIME => Some(Miss::Idle { seconds: idle.num_seconds().unsigned_abs() }),
            (Some(last), _) if !drops_reasoning && strips_reasoning(transcript, last.messages) => Some(Miss::Template),
            _ => Some(Miss::Dropped),
        };

        self.last_sent = Some(sent);
        if matches!(request.purpose, Purpose::Work | Purpose::Audit) {
            let (root, reported) = (transcript.prefix(0).digest, reply.usage.is_some());
            let messages = transcript.len();
            self.last = Some(Mark {
                messages,
                root,
                digest: whole.digest,
                input: usage.input,
                reported,
                is_cached: usage.cached > Some(0),
                guessed: whole.tokens,
                settled: if transcript.recent_reasoning() == Reasoning::None { usage.input } else { settled },
            });
        }
        let prefix = whole.digest.iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        let carrier = transcript.entries().next_back().and_then(|entry| match entry {
            Entry::Note(note) => Some(if note.call_id.is_some() { Carrier::Tool } else { Carrier::User }),
            _ => None,
        });
        RequestRecord {
            purpose: request.purpose,
            carrier,
            usage,
            cost: Cost::default(),
            estimated: reply.usage.is_none(),
            expected_cached,
            miss,
            drops_reasoning,
            prefix,
        }
    }
}

/// Whether a user message after the first `cached` messages follows plain reasoning within them.
fn strips_reasoning(transcript: &Transcript, cached: usize) -> bool {
    let turn = transcript.entries().take(cached).rev().take_while(|entry| !entry.has_user_role());
    transcript.entries().skip(cached).any(|entry| entry.has_user_role())
        && turn.filter_map(|entry| entry.reply()).any(|reply| reply.reasoning == Reasoning::Plain)
}
