//! One conversation's way to a provider: through outages, inside the window, and by the right carrier.

mod recovery;
mod routing;

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use chrono::Utc;
use serde::{Deserialize, Serialize};
use tokio::{sync::oneshot, time::sleep};

use super::{
    Backoff, Bill, Completion, Conversation, Fork, Ledger, Provider, ProviderError, ProviderErrorKind, Purpose,
    Request, RequestRecord, Window, request::output_limit, wire::Delta,
};
use crate::{
    goal::{Cost, Usage},
    history::{
        compaction::{self, Compacted, Keep},
        guess_tokens,
    },
    mutex::locked,
};

/// What a link tells its user as it goes.
pub(crate) enum Progress {
    /// The request waits until the sender is dropped, so that there is time to save, or to stop at a limit.
    Sending(Purpose, oneshot::Sender<()>),
    Text(String),
    Thinking(String),
    Answered(RequestRecord),
    /// A request that failed on the way has been paid for all the same.
    Wasted(Usage, Cost),
    Notice(String),
    Retry(Duration, String),
    Compacted(Compacted),
    /// The history has been changed into one that the server may accept.
    Mended(Conversation),
}

pub(crate) type Observer<'a> = &'a (dyn Fn(Progress) + Sync);

/// What a link has learnt.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LinkState {
    /// The `tool` carrier has been given up.
    pub(crate) user_only: bool,
    pub(crate) ledger: Ledger,
    pub(crate) window: Window,
    /// The server's tokens for each guessed one, reasoning aside.
    pub(crate) density: Option<f64>,
    /// Overflows since the last answer.
    #[serde(skip)]
    overflows: u8,
    /// The user has been told that the window is too small.
    #[serde(skip)]
    pub(crate) has_warned: bool,
}

pub(crate) struct Link {
    pub(crate) provider: Arc<Provider>,
    state: Mutex<LinkState>,
    /// The history is another shell's, so it is compacted only if it overflows.
    is_guest: bool,
}

impl Link {
    pub(crate) fn new(provider: Arc<Provider>, mut state: LinkState) -> Self {
        state.window.stated = provider.endpoint.window.or(state.window.stated);
        state.window.is_users = provider.endpoint.window.is_some();
        Self { provider, state: state.into(), is_guest: false }
    }

    pub(crate) fn for_guest(provider: Arc<Provider>, user_only: bool, density: Option<f64>) -> Self {
        Self { is_guest: true, ..Self::new(provider, LinkState { user_only, density, ..LinkState::default() }) }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, LinkState> {
        locked(&self.state)
    }

    fn estimate(&self, history: &Conversation) -> u64 {
        self.state().ledger.estimate(history)
    }

    /// Asks the server for its window, unless the user has named it.
    pub(crate) async fn window(&self, history: &Conversation) -> Window {
        if self.state().window.stated.is_none() {
            let server = self.provider.server(&history.head.model()).await;
            self.state().window.stated = server.window;
        }
        self.state().window
    }

    /// The model's next reply in `history`.
    pub(crate) async fn step(
        &self,
        mut history: Conversation,
        purpose: Purpose,
        keep: &Keep,
        observer: Observer<'_>,
    ) -> Result<Completion, ProviderError> {
        if self.is_crowded(&history, None, observer).await {
            history = self.compact(&history, keep, observer).await?;
        }
        loop {
            history = match self.send(Request::step(&history, purpose), observer).await {
                Ok(completion) => return Ok(completion),
                Err(error) => match self.recover(error, &history, keep, observer).await {
                    Ok(mended) => mended,
                    Err(error) => {
                        let again = |shorter: &Conversation| Request::step(shorter, purpose);
                        return self.try_shorter(error, &history, keep, again, observer).await;
                    }
                },
            };
        }
    }

    /// The reply to `fork`. `None` if the history had to be changed first, after which the question may be another.
    pub(crate) async fn ask(
        &self,
        history: &Conversation,
        fork: &Fork,
        keep: &Keep,
        observer: Observer<'_>,
    ) -> Result<Option<Completion>, ProviderError> {
        if fork.may_compact
            && fork.follow_ups.is_empty()
            && self.is_crowded(history, Some(guess_tokens(&fork.question.text)), observer).await
        {
            return self.compact(history, keep, observer).await.map(|_| None);
        }
        loop {
            let route = self.route_for(fork.purpose, history).await;
            match self.send(self.request(history, fork, route), observer).await {
                Ok(completion) => return Ok(Some(completion)),
                Err(error) if error.may_refuse_carrier() && route.fallback().is_some() => self.state().user_only = true,
                Err(error) if !fork.may_compact && error.kind == ProviderErrorKind::Overflow => {
                    return Err(compaction::hopeless(error));
                }
                Err(error) if !fork.may_compact => return Err(error),
                Err(error) => {
                    if let Err(error) = self.recover(error, history, keep, observer).await {
                        let again = |shorter: &Conversation| self.request(shorter, fork, route);
                        self.try_shorter(error, history, keep, again, observer).await?;
                    }
                    return Ok(None);
                }
            }
        }
    }

    /// Sends `request` until it is answered or has failed for good.
    pub(crate) async fn send(&self, request: Request, observer: Observer<'_>) -> Result<Completion, ProviderError> {
        let mut backoff = Backoff::start();
        loop {
            let error = match self.send_once(&request, observer).await {
                Err(error) => error,
                answered => return answered,
            };
            let delay = backoff.after(&error)?;
            observer(Progress::Retry(delay, error.to_string()));
            sleep(delay).await;
        }
    }

    pub(crate) async fn send_once(
        &self,
        request: &Request,
        observer: Observer<'_>,
    ) -> Result<Completion, ProviderError> {
        let (hold, released) = oneshot::channel();
        observer(Progress::Sending(request.purpose, hold));
        _ = released.await;
        let on_delta = |Delta { reasoning, text, .. }: &Delta| {
            if request.purpose == Purpose::Work && !reasoning.is_empty() {
                observer(Progress::Thinking(reasoning.clone()));
            }
            if request.purpose == Purpose::Work && !text.is_empty() {
                observer(Progress::Text(text.clone()));
            }
        };
        let endpoint = &self.provider.endpoint;
        let suited = (self.is_guest || endpoint.preset.no_user_after_tool)
            .then(|| request.clone().suited(&endpoint.preset, self.is_guest));
        let (sent, outcome) = (Utc::now(), self.provider.send(suited.as_ref().unwrap_or(request), on_delta).await);
        let outcome = outcome.map_err(|error| error.in_view_of_images(request));
        outcome.iter().for_each(|(completion, _)| self.calibrate(request, completion));

        let LinkState { ledger, window, overflows, .. } = &mut *self.state();
        let estimate = ledger.estimate(&request.conversation);
        let outcome = outcome.and_then(|(completion, bill)| {
            let overflow = ledger.hidden_overflow(request, &completion, window.tokens());
            // A truncated request's count is no measure for the next one.
            let ledger = if overflow.is_some() { &mut ledger.clone() } else { &mut *ledger };
            let record = ledger.record(request, &completion, sent);
            if overflow.is_none() && !record.estimated {
                window.accepted(record.usage.input);
            }
            let cost = self.cost(request, record.usage, bill);
            observer(Progress::Answered(RequestRecord { cost, ..record }));
            overflow.map_or(Ok(completion), Err)
        });
        match &outcome {
            Ok(_) if request.purpose != Purpose::Compact => *overflows = 0,
            Err(error) if error.kind == ProviderErrorKind::Overflow => window.overflowed(error, estimate),
            Err(ProviderError { received: Some(bytes), .. }) => {
                let usage = ledger.waste(request, *bytes);
                observer(Progress::Wasted(usage, self.cost(request, usage, Bill::default())))
            }
            _ => {}
        }
        outcome
    }

    pub(crate) fn cost(&self, request: &Request, usage: Usage, bill: Bill) -> Cost {
        bill.cost(usage, self.provider.endpoint.price_of(&request.conversation.head.model(), usage.input))
    }

    /// Whether a request with `tail` more tokens (see [`Window::is_crowded`]) should wait for a compaction.
    async fn is_crowded(&self, history: &Conversation, tail: Option<u64>, observer: Observer<'_>) -> bool {
        // The first request does not wait to hear of the window.
        if self.is_guest || history.transcript().len() <= 2 {
            return false;
        }
        let window = self.window(history).await;
        self.warn_of_small_window(history, observer).await;
        window.is_crowded(self.estimate(history), tail, output_limit(&history.head.fields))
    }

    async fn warn_of_small_window(&self, history: &Conversation, observer: Observer<'_>) {
        let window = self.state().window.tokens();
        // One that the user has named is no news, unless the server has turned out to have less.
        let Some(window) = window.filter(|_| window != self.provider.endpoint.window && !self.state().has_warned)
        else {
            return;
        };
        if let Some(warning) = self.provider.server(&history.head.model()).await.on_window(window) {
            self.state().has_warned = true;
            observer(Progress::Notice(warning));
        }
    }
}
