//! How large a request is, by what the server counted last.

use super::{Ledger, SHORTEST_CACHED};
use crate::{
    goal::Usage,
    provider::{Completion, Conversation, Finish, ProviderError, Purpose, Request},
};

impl Ledger {
    /// The tokens of `history`: what the server counted last, and a guess for the rest.
    pub(crate) fn estimate(&self, history: &Conversation) -> u64 {
        let guessed = history.transcript().whole().tokens;
        let Some(last) = self.last.as_ref().filter(|last| last.reported) else { return guessed };
        let scaled =
            |tokens: u64| (tokens as f64 * (last.input as f64 / last.guessed.max(1) as f64).clamp(0.5, 3.0)) as u64;
        match self.extended_by(history) {
            Some(_) => {
                let added = guessed.saturating_sub(last.guessed);
                last.input.saturating_add(added.max(scaled(added)))
            }
            None => scaled(guessed),
        }
    }

    /// The usage of a request whose server reported none.
    pub(super) fn guess(&self, request: &Request, output_bytes: usize) -> Usage {
        Usage { input: self.estimate(&request.conversation), cached: None, output: output_bytes as u64 / 4 }
    }

    /// The usage of a request whose stream broke off. What the server had cached before, it still had.
    pub(crate) fn waste(&self, request: &Request, output_bytes: usize) -> Usage {
        let known = self.extended_by(&request.conversation).filter(|last| last.is_cached);
        Usage { cached: known.map(|last| last.input), ..self.guess(request, output_bytes) }
    }

    /// Notices an overflow that the server did not call one.
    pub(crate) fn hidden_overflow(
        &self,
        request: &Request,
        reply: &Completion,
        window: Option<u64>,
    ) -> Option<ProviderError> {
        let (usage, whole) = (reply.usage?, request.transcript().whole());
        let total = usage.input.saturating_add(usage.output);
        let usable = request.purpose == Purpose::Compact && !reply.reply.text.trim().is_empty();
        let fills = |window: u64| {
            let cut_at_the_end = reply.finish == Finish::CutOff && total.saturating_add(16) >= window;
            usage.input > window / 2 && (cut_at_the_end || total == window)
        };
        if !usable && window.is_some_and(fills) {
            return Some(ProviderError::overflow("the reply filled the context window", window));
        }
        // No window is this small, so such a count means something else.
        if usage.input < SHORTEST_CACHED / 2 {
            return None;
        }
        let last = self.extended_by(&request.conversation).filter(|last| last.reported);
        let stopped_growing = last.is_some_and(|last| {
            let words = whole.words - request.transcript().prefix(last.messages).words;
            // An image may travel in a user message.
            let mut added = request.transcript().entries().skip(last.messages);
            let user_spoke = added.any(|entry| entry.has_user_role() || !entry.images().is_empty());
            let stripped = if user_spoke { 2 * whole.reasoning_tokens } else { 0 };
            words >= 100 && usage.input.saturating_add(stripped) < last.input.saturating_add(words / 2)
        });
        let held = usage.input.max(last.map_or(0, |last| last.input));
        (stopped_growing || usage.input < whole.words / 2)
            .then(|| ProviderError::overflow("the server silently dropped part of the history", Some(held)))
    }
}
