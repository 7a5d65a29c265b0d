//! Talks to model servers: wire formats, forks and their carrier, streams, errors and retries.

mod advice;
mod carrier;
mod conversation;
mod effort;
mod endpoint;
mod error;
mod fork;
#[cfg(fuzzing)]
#[path = "../../tests/fuzz/streams.rs"]
pub(crate) mod fuzz;
mod images;
mod ledger;
mod link;
mod miss;
mod models;
mod preset;
mod price;
mod reading;
mod repetition;
mod request;
mod retry;
mod server;
mod transport;
mod window;
pub(crate) mod wire;
mod wording;

use std::{
    num::NonZeroUsize,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
};

use http::{HeaderMap, HeaderName, HeaderValue};
use lru::LruCache;
use tokio::{sync::Mutex, time::Instant};

pub use carrier::Carrier;
pub(crate) use carrier::Route;
pub(crate) use conversation::{Conversation, Fields, Head};
pub use effort::Effort;
pub use endpoint::{Endpoint, EndpointError};
pub use error::{ProviderError, ProviderErrorKind};
pub(crate) use fork::Fork;
pub(crate) use ledger::Ledger;
pub use ledger::RequestRecord;
pub(crate) use link::{Link, LinkState, Progress};
pub use miss::Miss;
pub(crate) use miss::Trail;
pub(crate) use preset::Constraint;
pub use preset::Presets;
pub(crate) use price::Bill;
pub use price::Price;
use request::CACHE_KEY;
pub use request::Purpose;
pub(crate) use request::Request;
use retry::Backoff;
pub(crate) use server::Server;
pub(crate) use transport::{http_client, root_cause};
pub(crate) use window::Window;
pub use wire::Api;
pub(crate) use wire::{ToolSpec, raw};

use crate::{
    goal::Usage,
    history::{Digest, Reply},
};

const REMEMBERED_MODELS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(63);

/// How a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finish {
    Whole,
    /// By the output limit.
    CutOff,
    /// By the provider's content filter.
    Withheld,
}

#[derive(Clone, Debug)]
pub(crate) struct Completion {
    pub(crate) reply: Reply,
    pub(crate) finish: Finish,
    pub(crate) usage: Option<Usage>,
}

impl Completion {
    fn bytes(&self) -> usize {
        self.reply.native.iter().flat_map(|native| &native.items).map(|item| item.get().len()).sum()
    }
}

pub(crate) struct Provider {
    pub(crate) endpoint: Endpoint,
    transport: transport::Transport,
    has_connected: AtomicBool,
    answers: AtomicU64,
    refuses_cache_key: AtomicBool,
    servers: Mutex<LruCache<String, Server>>,
    /// By settings, and by whether the history is free of reasoning.
    carriers: Mutex<LruCache<(Digest, bool), Carrier>>,
}

impl Provider {
    pub(crate) fn new(mut endpoint: Endpoint) -> Result<Self, EndpointError> {
        let headers = endpoint.prepare()?;
        Ok(Self {
            transport: transport::Transport::new(&endpoint, headers)?,
            endpoint,
            has_connected: AtomicBool::new(false),
            answers: AtomicU64::new(0),
            refuses_cache_key: AtomicBool::new(false),
            servers: Mutex::new(LruCache::sparse(REMEMBERED_MODELS)),
            carriers: Mutex::new(LruCache::sparse(REMEMBERED_MODELS)),
        })
    }

    /// Sends `request` once. Dropping the future closes the connection.
    pub(crate) async fn send(
        &self,
        request: &Request,
        on_delta: impl FnMut(&wire::Delta),
    ) -> Result<(Completion, Bill), ProviderError> {
        let (purpose, started, mut received) = (request.purpose.word(), Instant::now(), None);
        tracing::debug!(purpose, messages = request.transcript().len(), "sending");
        let result = self.read_with_or_without_key(request, on_delta, &mut received).await;
        let result = result
            .map_err(|error| self.explain(ProviderError { received, ..error }, &request.conversation.head.model()));
        match &result {
            Ok((reply, _)) => {
                self.answers.fetch_add(1, Ordering::Relaxed);
                tracing::info!(purpose, usage = ?reply.usage, finish = ?reply.finish, took = ?started.elapsed())
            }
            Err(error) => tracing::warn!(purpose, kind = ?error.kind, %error),
        }
        result
    }

    /// A gateway may refuse the cache key for a model that has no use for one.
    async fn read_with_or_without_key(
        &self,
        request: &Request,
        mut on_delta: impl FnMut(&wire::Delta),
        received: &mut Option<usize>,
    ) -> Result<(Completion, Bill), ProviderError> {
        if !self.refuses_cache_key.load(Ordering::Relaxed) {
            match self.read_reply(request, &mut on_delta, received).await {
                Err(error) if error.kind == ProviderErrorKind::Rejected && error.message.contains(CACHE_KEY) => {
                    self.refuses_cache_key.store(true, Ordering::Relaxed)
                }
                result => return result,
            }
        }
        self.read_reply(&request.clone().without_cache_key(), on_delta, received).await
    }

    fn headers(&self, request: &Request) -> HeaderMap {
        let key = request.conversation.head.cache_key.as_str();
        let mut headers = vec![("x-untilmet-purpose", request.purpose.word())];
        if !key.is_empty() {
            headers.push(("x-session-id", key));
            headers.extend(self.endpoint.preset.cache_key_header.as_deref().map(|name| (name, key)));
        }
        let valid =
            |(name, value): (&str, &str)| Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?));
        headers.into_iter().filter_map(valid).collect()
    }
}
