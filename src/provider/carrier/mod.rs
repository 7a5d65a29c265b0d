//! How the harness's messages travel, and which way keeps the cache.

mod stakes;
mod trial;

use serde::{Deserialize, Serialize};

pub(super) use stakes::Stakes;

use super::{Constraint, Conversation, Provider};
use crate::history::{Note, Reasoning, new_call_id};

/// How the harness's messages reach the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Carrier {
    /// In the way that costs less, or that keeps the cache where cached tokens are free.
    #[default]
    Auto,
    /// As a user message.
    User,
    /// As the result of a call named `goal_review`.
    Tool,
}

impl Carrier {
    /// A message from the harness that travels this way.
    pub(crate) fn note(self, text: String) -> Note {
        Note { text, call_id: (self == Self::Tool).then(new_call_id), observed: None }
    }
}

/// How a fork's messages travel, and what its requests may change.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub(crate) carrier: Carrier,
    /// The carrier was chosen by `auto`, and so may be given up.
    pub(crate) automatic: bool,
    pub(crate) constraint: Constraint,
}

impl Route {
    /// The same route by the `user` carrier, if `auto` chose the other.
    pub(crate) fn fallback(self) -> Option<Self> {
        (self.automatic && self.carrier == Carrier::Tool).then_some(Self { carrier: Carrier::User, ..self })
    }
}

impl Provider {
    /// The route that keeps the cache of `conversation`. `user_only`: the `tool` carrier has been given up.
    pub(crate) async fn route(&self, conversation: &Conversation, user_only: bool) -> Route {
        let server = self.server(&conversation.head.model()).await;
        let presumed = Route { constraint: server.constraint, ..self.presumed_route(conversation, user_only) };
        let Some(path) = server.render_path.filter(|_| presumed.automatic && !user_only) else { return presumed };
        let reasoning = conversation.transcript().recent_reasoning();
        let key = (conversation.head.settings().digest, reasoning == Reasoning::None);
        let mut known = self.carriers.lock().await;
        let carrier = match known.get(&key) {
            Some(carrier) => Some(*carrier),
            None => {
                self.try_carriers(&path, conversation, reasoning).await.inspect(|carrier| _ = known.put(key, *carrier))
            }
        };
        Route { carrier: carrier.unwrap_or(presumed.carrier), ..presumed }
    }

    /// The route for a server that is not asked.
    pub(crate) fn presumed_route(&self, conversation: &Conversation, user_only: bool) -> Route {
        let carrier = match (self.endpoint.carrier, conversation.transcript().recent_reasoning()) {
            (Carrier::Auto, Reasoning::Plain) if !user_only => Carrier::Tool,
            (Carrier::Auto, _) => Carrier::User,
            (chosen, _) => chosen,
        };
        let constraint = self.endpoint.preset.review.unwrap_or_default();
        Route { carrier, automatic: self.endpoint.carrier == Carrier::Auto, constraint }
    }
}
