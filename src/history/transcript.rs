//! The history. It only grows at its end, and each message is encoded, measured and hashed once.

use std::sync::Arc;

use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

use super::{Call, Entry, Image, Reasoning, Removal};

/// SHA-256 of a prefix, chained by message.
pub(crate) type Digest = [u8; 32];

/// An entry in a provider's format.
#[derive(Clone, Debug, Default)]
pub(crate) struct Encoded {
    pub(crate) items: Vec<Item>,
    /// The items include the previous message, with the carrier's call added, and are sent in its place.
    pub(crate) absorbs_previous: bool,
    /// Those that the items hold.
    pub(crate) images: Vec<Image>,
}

#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub(crate) from_assistant: bool,
    pub(crate) json: Arc<RawValue>,
}

/// A prefix of the history.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Prefix {
    pub(crate) digest: Digest,
    /// A guess at its tokens.
    pub(crate) tokens: u64,
    /// Words in the messages that no chat template drops: fewer than any tokenizer makes of them.
    pub(crate) words: u64,
    /// A guess at the tokens of replies with reasoning, which a template may drop.
    pub(crate) reasoning_tokens: u64,
}

impl Prefix {
    pub(crate) fn extended<'a>(mut self, pieces: impl Iterator<Item = &'a str>) -> Self {
        let mut hasher = Sha256::new_with_prefix(self.digest);
        for piece in pieces {
            hasher.update(piece);
            self.tokens += guess_tokens(piece);
        }
        Self { digest: hasher.finalize().into(), ..self }
    }
}

#[derive(Debug)]
pub(crate) struct Message {
    pub(crate) entry: Entry,
    pub(crate) encoded: Encoded,
    /// The history up to and including this message.
    pub(crate) prefix: Prefix,
}

impl Message {
    pub(crate) fn has_images(&self) -> bool {
        !self.entry.images().is_empty() || !self.encoded.images.is_empty()
    }

    /// What is worth keeping of a message that will not be sent again.
    pub(crate) fn retired(self: &Arc<Self>) -> Arc<Self> {
        let bare =
            || Self { entry: self.entry.without_images(Removal::Compacted), encoded: Encoded::default(), ..**self };
        if self.has_images() { Arc::new(bare()) } else { self.clone() }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Transcript {
    /// The system prompt and the tools.
    root: Prefix,
    /// Shared, so that a request costs no pass over a long history.
    messages: Arc<Vec<Arc<Message>>>,
}

impl Transcript {
    pub(crate) fn new(root: Prefix) -> Self {
        Self { root, messages: Arc::default() }
    }

    pub(crate) fn push(&mut self, entry: Entry, encoded: Encoded) {
        let before = self.whole();
        let mut prefix = before.extended(encoded.items.iter().map(|item| item.json.get()));
        for image in &encoded.images {
            // Its size in pixels decides, not the length of its data.
            prefix.tokens = prefix.tokens.saturating_sub(guess_tokens(&image.data)) + image.tokens();
        }
        match entry.reply() {
            None => prefix.words += count_words(entry.text()),
            Some(reply) if reply.reasoning == Reasoning::None => {}
            Some(_) => prefix.reasoning_tokens += prefix.tokens - before.tokens,
        }
        Arc::make_mut(&mut self.messages).push(Arc::new(Message { entry, encoded, prefix }));
    }

    pub(crate) fn messages(&self) -> &[Arc<Message>] {
        &self.messages
    }

    pub(crate) fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> + ExactSizeIterator {
        self.messages.iter().map(|message| &message.entry)
    }

    pub(crate) fn len(&self) -> usize {
        self.messages.len()
    }

    /// The first `len` messages; the root if there are not as many.
    pub(crate) fn prefix(&self, len: usize) -> Prefix {
        len.checked_sub(1).and_then(|last| self.messages.get(last)).map_or(self.root, |message| message.prefix)
    }

    pub(crate) fn whole(&self) -> Prefix {
        self.prefix(self.len())
    }

    /// Whether the last message is a reply with no call.
    pub(crate) fn ends_turn(&self) -> bool {
        self.entries().next_back().and_then(Entry::reply).is_some_and(|reply| reply.calls.is_empty())
    }

    /// The calls of the last reply that have no result yet.
    pub(crate) fn unanswered(&self) -> Vec<Call> {
        let results = self.entries().rev().take_while(|entry| matches!(entry, Entry::Result(_))).count();
        let reply = self.entries().rev().nth(results).and_then(Entry::reply);
        reply.and_then(|reply| reply.calls.get(results..)).unwrap_or_default().to_vec()
    }

    /// The most binding kind of reasoning in the replies since the last user message.
    pub(crate) fn recent_reasoning(&self) -> Reasoning {
        let recent = self.entries().rev().take_while(|entry| !entry.has_user_role());
        recent.filter_map(Entry::reply).map(|reply| reply.reasoning).max().unwrap_or_default()
    }
}

/// Digits, signs and non-Latin text make more tokens than letters do.
pub(crate) fn guess_tokens(text: &str) -> u64 {
    let quarters = |chunk: &[u8]| -> u16 {
        chunk.iter().map(|byte| 2 - u16::from(byte.is_ascii_alphabetic() | (*byte == b' '))).sum()
    };
    text.as_bytes().chunks(4096).map(|chunk| u64::from(quarters(chunk))).sum::<u64>() / 4
}

fn count_words(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let starts = bytes.iter().zip(bytes.iter().skip(1)).map(|(before, byte)| (*before <= b' ') & (*byte > b' '));
    starts.map(u64::from).sum()
}
