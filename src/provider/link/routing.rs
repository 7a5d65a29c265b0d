//! Chooses the carrier of each request: the one that keeps the cache, unless the reasoning that it keeps costs more.

use super::Link;
use crate::{
    goal::Usage,
    history::Reasoning,
    provider::{
        Carrier, Completion, Conversation, Fork, Purpose, Request, Route, Server, carrier::Stakes, price::Weights,
        request::output_limit,
    },
};

impl Link {
    /// The route that keeps the cache.
    pub(crate) async fn route(&self, history: &Conversation) -> Route {
        let user_only = self.state().user_only;
        self.provider.route(history, user_only).await
    }

    /// The route of a fork, or with [`Purpose::Work`] that of the continuation.
    pub(crate) async fn route_for(&self, purpose: Purpose, history: &Conversation) -> Route {
        let server = self.provider.server(&history.head.model()).await;
        self.weigh(self.route(history).await, purpose, history, &server)
    }

    /// The same where the server is not asked.
    pub(crate) fn presumed_route_for(&self, purpose: Purpose, history: &Conversation) -> Route {
        let route = self.provider.presumed_route(history, self.state().user_only);
        self.weigh(route, purpose, history, &Server::presumed(&self.provider.endpoint.preset))
    }

    /// `fork` by `route`, or by the `user` carrier from now on if the model has ignored the other.
    pub(crate) fn request(&self, history: &Conversation, fork: &Fork, route: Route) -> Request {
        let fallback = route.fallback().filter(|_| fork.is_ignored);
        self.state().user_only |= fallback.is_some();
        fork.request(history, fallback.unwrap_or(route))
    }

    /// Learns from the last request of a turn, or from a review, how the server's tokens compare with guessed ones.
    pub(crate) fn calibrate(&self, request: &Request, completion: &Completion) {
        let matters = completion.reply.calls.is_empty() && request.transcript().whole().reasoning_tokens > 0;
        if let Some(Usage { input, .. }) = completion.usage.filter(|usage| matters && usage.input > 0) {
            self.state().density = Some(Stakes::density(&request.conversation, input));
        }
    }

    fn weigh(&self, keeping: Route, purpose: Purpose, history: &Conversation, server: &Server) -> Route {
        let transcript = history.transcript();
        // In the middle of a turn, the model still needs its reasoning.
        let is_open = matches!(purpose, Purpose::Work | Purpose::Review)
            && transcript.ends_turn()
            && transcript.recent_reasoning() == Reasoning::Plain;
        if keeping.fallback().is_none() || !is_open {
            return keeping;
        }
        // A second question extends the first, and a continuation finds what the review has recomputed.
        let chosen = self.state().ledger.carrier_after(transcript);
        let chosen = chosen.filter(|carrier| purpose == Purpose::Review || *carrier == Carrier::User);
        let carrier = chosen.unwrap_or_else(|| {
            if self.drops_reasoning(purpose, history, server) { Carrier::User } else { Carrier::Tool }
        });
        self.state().ledger.choose_carrier(transcript, carrier);
        Route { carrier, ..keeping }
    }

    fn drops_reasoning(&self, purpose: Purpose, history: &Conversation, server: &Server) -> bool {
        let (tokens, limit) = (self.estimate(history), output_limit(&history.head.fields));
        let price = self.provider.endpoint.price_of(&history.head.model(), tokens);
        let weights = Weights::of(price, server.is_self_hosted);
        let state = self.state();
        let mut window = state.window;
        window.stated = window.stated.or(server.window);
        // The compaction that is due reads the cache, and takes the reasoning away.
        if !self.is_guest && window.is_crowded(tokens, None, limit) {
            return false;
        }
        let stakes = Stakes::of(history, state.ledger.cached_messages(history), state.density.unwrap_or(1.0));
        tracing::debug!(?stakes, ?weights, "weighing the carriers");
        match purpose {
            Purpose::Review => stakes.favour_user_to_review(weights),
            _ => stakes.favour_user_to_continue(weights) || stakes.crowd(window, limit),
        }
    }
}
