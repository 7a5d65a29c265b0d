//! Changes a history that is too long or was refused into one that the server may take.

use super::{Link, Observer, Progress};
use crate::{
    history::{
        Entry, Note, Removal,
        compaction::{self, Compacted, Compaction, Keep, MAX_COMPACTIONS},
    },
    provider::{Carrier, Completion, Conversation, ProviderError, ProviderErrorKind, Request},
};

/// A history that has gained fewer tokens than this since its first message is not refused for its length.
const LEAST_GROWTH: u64 = 1000;

impl Link {
    pub(crate) async fn compact(
        &self,
        history: &Conversation,
        keep: &Keep,
        observer: Observer<'_>,
    ) -> Result<Conversation, ProviderError> {
        let compacted = self.shorten(self.compaction(history, keep).await, history, observer).await?;
        let conversation = compacted.conversation.clone();
        self.adopt(compacted, observer);
        Ok(conversation)
    }

    /// No list has every wording of an overflow, so a bare refusal is sent `again` with a compacted history.
    /// That history takes the old one's place only if it is answered.
    pub(super) async fn try_shorter(
        &self,
        refusal: ProviderError,
        history: &Conversation,
        keep: &Keep,
        again: impl FnOnce(&Conversation) -> Request,
        observer: Observer<'_>,
    ) -> Result<Completion, ProviderError> {
        let growth = history.transcript().whole().tokens.saturating_sub(history.transcript().prefix(1).tokens);
        if !refusal.may_be_overflow() || growth < LEAST_GROWTH {
            return Err(refusal);
        }
        let trial = async {
            let compacted =
                self.shorten(self.compaction(history, keep).await.of_an_excerpt(), history, observer).await?;
            Ok::<_, ProviderError>((self.send(again(&compacted.conversation), observer).await?, compacted))
        };
        let (completion, compacted) = trial.await.map_err(|error| match error.kind {
            ProviderErrorKind::Rejected | ProviderErrorKind::BadReply => refusal.clone(),
            _ => error,
        })?;
        self.state().window.seems_overflowed(&refusal, compacted.before);
        self.adopt(compacted, observer);
        Ok(completion)
    }

    async fn compaction(&self, history: &Conversation, keep: &Keep) -> Compaction {
        let route = self.route(history).await;
        Compaction::new(history, keep.clone(), route, self.state().window.tokens())
    }

    async fn shorten(
        &self,
        mut compaction: Compaction,
        history: &Conversation,
        observer: Observer<'_>,
    ) -> Result<Compacted, ProviderError> {
        loop {
            if let Some((conversation, dropped)) = compaction.hear(self.send(compaction.request(), observer).await)? {
                let (before, after) = (self.estimate(history), self.estimate(&conversation));
                return Ok(Compacted { conversation, dropped, before, after });
            }
        }
    }

    fn adopt(&self, compacted: Compacted, observer: Observer<'_>) {
        self.state().window.compacted(compacted.after);
        observer(Progress::Compacted(compacted));
    }

    /// A history with which a request that failed is worth another try.
    pub(super) async fn recover(
        &self,
        error: ProviderError,
        history: &Conversation,
        keep: &Keep,
        observer: Observer<'_>,
    ) -> Result<Conversation, ProviderError> {
        match error.kind {
            ProviderErrorKind::Overflow => {
                self.warn_of_small_window(history, observer).await;
                let overflows = std::mem::take(&mut self.state().overflows);
                if overflows >= MAX_COMPACTIONS {
                    return Err(compaction::hopeless(error));
                }
                self.state().overflows = overflows + 1;
                self.compact(history, keep, observer).await
            }
            ProviderErrorKind::Rejected if !self.is_guest => {
                let unsigned = error.refuses_signature.then(|| history.without_signatures()).flatten();
                let mended = unsigned.or_else(|| history.without_new_images());
                let mended = mended.or_else(|| self.without_tool_carrier(history, &error));
                let mended = mended.or_else(|| history.without_images(0, Removal::Refused)).ok_or(error)?;
                observer(Progress::Mended(mended.clone()));
                Ok(mended)
            }
            _ => Err(error),
        }
    }

    /// The server may have refused the `tool` carrier in a message that no request of the worker has held before.
    fn without_tool_carrier(&self, history: &Conversation, error: &ProviderError) -> Option<Conversation> {
        let entries = || history.transcript().entries();
        let first = entries().rposition(|entry| entry.reply().is_some()).unwrap_or(0);
        let may_give_up = error.may_refuse_carrier() && self.provider.endpoint.carrier == Carrier::Auto;
        (may_give_up && entries().skip(first).any(Entry::is_tool_carried)).then(|| {
            self.state().user_only = true;
            history.restarted(entries().cloned().enumerate().map(|(at, entry)| match entry {
                Entry::Note(note) if at >= first => Entry::Note(Note { call_id: None, ..note }),
                entry => entry,
            }))
        })
    }
}
