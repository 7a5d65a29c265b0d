//! Why a request missed the cache, and where a history stops extending the one that was sent.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Conversation;
use crate::{
    history::{Digest, Prefix},
    text,
};

/// Why a request missed the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "cause", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Miss {
    /// The model, the tools, the system prompt or another setting changed.
    Settings,
    /// A message changed.
    Changed {
        /// Its position in the request's list of messages, from 0.
        message: usize,
    },
    /// A compaction replaced the history.
    Compaction,
    /// The previous request was long ago.
    Idle {
        /// How long.
        seconds: u64,
    },
    /// A user message followed reasoning, which many chat templates then strip.
    Template,
    /// Nothing explains it on this side.
    Dropped,
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Settings => f.write_str("the model, tools, system prompt or settings changed"),
            Self::Changed { message } => write!(f, "message {message} changed"),
            Self::Compaction => f.write_str("a compaction replaced the history"),
            Self::Idle { seconds } => {
                write!(f, "idle for {}", text::duration(std::time::Duration::from_secs(*seconds)))
            }
            Self::Template => f.write_str("a user message followed reasoning, which the chat template may strip"),
            Self::Dropped => f.write_str("the request was identical, so the server dropped it"),
        }
    }
}

impl Miss {
    /// The first of the parts that were `sent`, each with its fingerprint, that is not the same in `history`.
    pub(super) fn of_change(sent: impl IntoIterator<Item = (Part, u32)>, history: &Conversation) -> Option<Self> {
        let (part, _) = sent.into_iter().find(|(part, before)| part.fingerprint(history) != *before)?;
        Some(match part {
            Part::Settings | Part::Messages(0) => Self::Settings,
            Part::System(message) => Self::Changed { message },
            Part::Messages(len) => Self::Changed { message: history.head.preamble.len() + len - 1 },
        })
    }
}

/// A part of a request.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Settings,
    /// The system message at this position.
    System(usize),
    /// The settings, the system messages, and this many others.
    Messages(usize),
}

impl Part {
    /// In the order of a prompt, without end.
    fn all(history: &Conversation) -> impl Iterator<Item = Self> {
        let system = (0..history.head.preamble.len()).map(Self::System);
        [Self::Settings].into_iter().chain(system).chain((1..).map(Self::Messages))
    }

    fn fingerprint(self, history: &Conversation) -> u32 {
        let prefix = match self {
            Self::Settings => history.head.settings(),
            Self::System(at) => {
                Prefix::default().extended(history.head.preamble.get(at).map(|it| it.get()).into_iter())
            }
            Self::Messages(len) => history.transcript().prefix(len),
        };
        fingerprint(prefix.digest)
    }
}

pub(super) fn fingerprint([a, b, c, d, ..]: Digest) -> u32 {
    u32::from_le_bytes([a, b, c, d])
}

/// The fingerprint of every part of another shell's last request. Unlike a session, such a shell can change any message.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Trail(Vec<u32>);

impl Trail {
    /// Moves on to `history`, and says where that stops extending the request before it.
    pub(crate) fn follow(&mut self, history: &Conversation) -> Option<Miss> {
        // The final reply is left out: the carrier may add its call to it.
        let parts = Part::all(history).take(history.head.preamble.len() + history.transcript().len());
        let before = std::mem::replace(&mut self.0, parts.map(|part| part.fingerprint(history)).collect());
        Miss::of_change(Part::all(history).zip(before), history)
    }
}
