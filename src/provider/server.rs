//! Asks a server what it is, and how large its window is.

use std::sync::atomic::Ordering;

use serde_json::Value;

use super::{
    Provider, ProviderError,
    error::find,
    preset::{Constraint, Preset},
};

const WINDOW_FIELDS: [&str; 5] = ["n_ctx", "max_model_len", "max_input_tokens", "context_length", "context_window"];

/// A window under this holds a few files at most.
const SMALL_WINDOW: u64 = 16_000;
/// An old server may never tell its window.
const MAX_ASKS: u8 = 5;

/// What is known of the server behind an endpoint.
#[derive(Clone, Debug, Default)]
pub(crate) struct Server {
    /// The preset that the server was recognised as.
    pub(crate) name: Option<String>,
    pub(crate) constraint: Constraint,
    pub(crate) window: Option<u64>,
    /// It is a kind of server that users run themselves.
    pub(super) is_self_hosted: bool,
    pub(super) render_path: Option<String>,
    window_advice: Option<String>,
    /// It tells the window only once the model is loaded.
    loads_on_demand: bool,
    asks: u8,
    /// How many requests had been answered when it was last asked.
    asked_after: u64,
}

impl Server {
    /// What the preset says, with nothing asked.
    pub(super) fn presumed(preset: &Preset) -> Self {
        let constraint = preset.review.unwrap_or_default();
        let (render_path, window_advice) = (preset.render_path.clone(), preset.window_advice.clone());
        Self { constraint, render_path, window_advice, is_self_hosted: preset.self_hosted, ..Self::default() }
    }

    /// What to tell the user of a `window` that is too small for real work.
    pub(crate) fn on_window(&self, window: u64) -> Option<String> {
        let advice = self.window_advice.as_deref().unwrap_or("Give the server a larger context.");
        (window < SMALL_WINDOW)
            .then(|| format!("The model's window is only {window} tokens, which is too small for real work. {advice}"))
    }

    fn is_worth_asking_again(&self, answers: u64) -> bool {
        self.window.is_none() && self.loads_on_demand && answers > self.asked_after && self.asks < MAX_ASKS
    }
}

impl Provider {
    /// Asks once. A server that cannot be reached is asked again the next time, and one that had not loaded the model
    /// after its next reply.
    pub(crate) async fn server(&self, model: &str) -> Server {
        let mut known = self.servers.lock().await;
        let (before, answers) = (known.get(model).cloned(), self.answers.load(Ordering::Relaxed));
        let asks = match &before {
            Some(server) if !server.is_worth_asking_again(answers) => return server.clone(),
            before => before.as_ref().map_or(1, |server| server.asks + 1),
        };
        let Ok(server) = self.discover(model).await else {
            return before.unwrap_or_else(|| Server::presumed(&self.endpoint.preset));
        };
        let server = Server { asks, asked_after: answers, ..server };
        tracing::debug!(?server, "asked the server about itself");
        known.put(model.into(), server.clone());
        server
    }

    async fn discover(&self, model: &str) -> Result<Server, ProviderError> {
        let own = &self.endpoint.preset;
        let list = match self.transport.probe(self.endpoint.api_url("/models"), None).await {
            // A list that is slow to come, unlike a server that is down, would be as slow the next time.
            Err(error) if error.message.contains("timed out") => Value::Null,
            list => list?,
        };
        // A gateway may list models of several kinds of server.
        let owner = entry_for(&list, model).and_then(|entry| entry["owned_by"].as_str());
        let recognised = owner.and_then(|owner| {
            Preset::built_in().into_iter().find(|(_, preset)| preset.owned_by.as_deref() == Some(owner))
        });
        let (name, other) = recognised.map_or((None, Preset::default()), |(name, preset)| (Some(name), preset));

        let mut window = window_in(&list, model);
        if let Some(path) = own.window_path.as_ref().or(other.window_path.as_ref()).filter(|_| window.is_none()) {
            window = window_in(&self.transport.probe(self.endpoint.server_url(path), None).await?, model);
        }
        let constraint = own.review.or(other.review).unwrap_or_default();
        Ok(Server {
            window: window.or_else(|| Some(self.endpoint.known(model).filter(|_| name.is_none())?.window)),
            name,
            constraint,
            is_self_hosted: own.self_hosted || other.self_hosted,
            render_path: own.render_path.clone().or(other.render_path),
            window_advice: own.window_advice.clone().or(other.window_advice),
            loads_on_demand: own.loads_on_demand || other.loads_on_demand,
            ..Server::default()
        })
    }

    /// The names of the server's models, in its own order.
    pub(crate) async fn models(&self) -> Result<Vec<String>, ProviderError> {
        let list = self.transport.fetch(self.endpoint.api_url("/models"), None).await;
        let list = list.map_err(|error| self.explain(error, ""))?;
        let entries = list["data"].as_array().or(list.as_array()).into_iter().flatten();
        // Gemini lists its models under a prefix that its requests do not need.
        let prefix = if self.endpoint.preset.name == "gemini" { "models/" } else { "" };
        let names = entries.filter_map(|entry| entry["id"].as_str()).filter(|name| !name.trim().is_empty());
        Ok(names.map(|name| name.trim_prefix(prefix).into()).collect())
    }
}

/// What `answer` says of `model`: its entry, if the answer is a list.
fn entry_for<'a>(answer: &'a Value, model: &str) -> Option<&'a Value> {
    let names_it = |entry: &&Value| {
        let names = ["id", "name", "key", "model"].into_iter().filter_map(|field| entry[field].as_str());
        names.into_iter().any(|name| name.trim_end_matches(":latest") == model.trim_end_matches(":latest"))
    };
    // llama.cpp serves its one model under any name.
    let serves_any = |entry: &&Value| entry["owned_by"] == "llamacpp";
    match answer["data"].as_array().or(answer["models"].as_array()) {
        Some(models) => models.iter().find(names_it).or(models.first().filter(serves_any)),
        None => Some(answer),
    }
}

fn window_in(answer: &Value, model: &str) -> Option<u64> {
    let entry = entry_for(answer, model)?;
    WINDOW_FIELDS.iter().find_map(|field| find(entry, field).filter_map(Value::as_u64).find(|window| *window > 0))
}
