//! Where requests go, and with which settings.

mod address;
mod error;
mod keys;

use std::{collections::BTreeMap, fmt, time::Duration};

use http::HeaderMap;
use reqwest::Url;
use serde_json::{Map, Value};

use address::parse_url;
pub use error::EndpointError;
use keys::is_credential;
pub(super) use keys::read;

use super::{
    Api, Carrier, Effort, Price,
    preset::{Preset, Presets},
};
use crate::secrets::{self, Secrets};

/// The smallest window that holds the system prompt, a summary and a review.
const SMALLEST_WINDOW: u64 = 2048;
/// The harness owns these fields of a request.
const OWN_FIELDS: [&str; 7] = ["model", "messages", "input", "tools", "system", "instructions", "stream"];

/// A model server and how to talk to it.
///
/// ```
/// use untilmet::Endpoint;
///
/// let local = Endpoint::new("http://127.0.0.1:8080/v1")?.with_model("qwen3");
/// let hosted = Endpoint::preset("deepseek")?.with_model("deepseek-chat").with_key("sk-example");
/// # Ok::<(), untilmet::EndpointError>(())
/// ```
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) url: Url,
    pub(crate) api: Api,
    pub(crate) model: String,
    pub(crate) preset: Preset,
    pub(crate) window: Option<u64>,
    pub(crate) carrier: Carrier,
    pub(super) effort: Option<Effort>,
    /// By model.
    pub(super) prices: BTreeMap<String, Price>,
    pub(crate) idle_timeout: Option<Duration>,
    key: Option<String>,
    pub(crate) secrets: Secrets,
    /// Commands do not inherit these.
    pub(crate) key_variables: Vec<String>,
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("url", &self.shown_url()).field("model", &self.model).finish_non_exhaustive()
    }
}

impl Endpoint {
    /// A Chat Completions server, or a hosted provider in its own API. The URL usually ends in `/v1`.
    pub fn new(base_url: &str) -> Result<Self, EndpointError> {
        // A hosted provider is known by its address, and brings its cache hints and key variable.
        let origin = parse_url(base_url)?.origin();
        let at_this_address = |preset: &Preset| {
            let url = preset.base_url.as_deref().and_then(|url| parse_url(url).ok());
            !preset.self_hosted && url.is_some_and(|url| url.origin() == origin)
        };
        let preset = Preset::built_in().into_values().find(at_this_address).unwrap_or_default();
        Self::from_preset(preset, Some(base_url))
    }

    /// One of `openai`, `anthropic`, `deepseek`, `openrouter`, `gemini`, `xai`, `groq`, `mistral`, `moonshot`, `zai`,
    /// `vllm`, `sglang`, `llamacpp`, `ollama` and `lmstudio`. For `azure`, see [`Presets::endpoint`].
    ///
    /// No environment variable is read: pass the key to [`with_key`](Self::with_key).
    pub fn preset(name: &str) -> Result<Self, EndpointError> {
        Presets::default().endpoint(name, None)
    }

    pub(super) fn from_preset(mut preset: Preset, base_url: Option<&str>) -> Result<Self, EndpointError> {
        let own_url = preset.base_url.as_deref().map(parse_url).transpose()?;
        let url = base_url.map(parse_url).transpose()?.or(own_url.clone());
        let url = url.ok_or_else(|| EndpointError::NoAddress(preset.name.clone()))?;
        if !preset.self_hosted && own_url.is_some_and(|own| own.origin() != url.origin()) {
            // A provider's key goes to that provider alone.
            preset.key_env = None;
            preset.headers.retain(|name, _| !is_credential(name));
        }
        Ok(Self {
            url,
            api: preset.api.unwrap_or_default(),
            model: preset.model.clone().unwrap_or_default(),
            preset,
            window: None,
            carrier: Carrier::Auto,
            effort: None,
            prices: BTreeMap::new(),
            idle_timeout: None,
            key: None,
            secrets: Secrets::default(),
            key_variables: secrets::key_variables(&Presets::default()),
        })
    }

    /// The model of a [`Session`](crate::Session). A [`Reviewer`](crate::Reviewer) uses the one in the request.
    #[must_use]
    pub fn with_model(self, model: impl Into<String>) -> Self {
        Self { model: model.into(), ..self }
    }

    /// The wire format of a [`Session`](crate::Session).
    #[must_use]
    pub fn with_api(self, api: Api) -> Self {
        Self { api, ..self }
    }

    /// Adds a header to every request.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.preset.headers.insert(name.into(), value.into());
        self
    }

    /// Adds a field, such as `temperature`, to every request of a [`Session`](crate::Session).
    #[must_use]
    pub fn with_body_field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.preset.body.insert(name.into(), value.into());
        self
    }

    /// Adds those of `fields` that neither the preset nor [`with_body_field`](Self::with_body_field) sets.
    #[must_use]
    pub fn with_default_body(mut self, fields: Map<String, Value>) -> Self {
        self.preset.body = fields.into_iter().chain(self.preset.body).collect();
        self
    }

    /// How hard the model of a [`Session`](crate::Session) thinks. With `None`, the provider decides.
    #[must_use]
    pub fn with_effort(self, effort: impl Into<Option<Effort>>) -> Self {
        Self { effort: effort.into(), ..self }
    }

    /// The price of `model`, in place of the built-in table's. A cost that the provider reports still wins.
    #[must_use]
    pub fn with_price(mut self, model: impl Into<String>, price: Price) -> Self {
        self.prices.insert(model.into(), price);
        self
    }

    /// The window in tokens, in place of what the server reports. It also lifts the ceiling of 200,000 on the history.
    #[must_use]
    pub fn with_context_window(self, tokens: u64) -> Self {
        Self { window: Some(tokens), ..self }
    }

    /// How the harness's messages travel.
    #[must_use]
    pub fn with_carrier(self, carrier: Carrier) -> Self {
        Self { carrier, ..self }
    }

    /// How long a stream may be silent. By default: 30 minutes before the first token, and 10 after it.
    #[must_use]
    pub fn with_idle_timeout(self, timeout: Duration) -> Self {
        Self { idle_timeout: Some(timeout), ..self }
    }

    /// The model; empty if none is named.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// The wire format.
    pub fn api(&self) -> Api {
        self.api
    }

    /// Its keys, wherever they are given. It fails for settings that a session or a reviewer would refuse.
    pub fn secrets(&self) -> Result<Secrets, EndpointError> {
        let mut prepared = self.clone();
        prepared.prepare().map(|_| prepared.secrets)
    }

    /// Checks the settings, notes which of them are secret, and returns the headers of every request.
    pub(crate) fn prepare(&mut self) -> Result<HeaderMap, EndpointError> {
        if let Some(field) = self.preset.body.keys().find(|field| OWN_FIELDS.contains(&field.as_str())) {
            return Err(EndpointError::Field(field.clone()));
        }
        if let Some(window) = self.window.filter(|window| *window < SMALLEST_WINDOW) {
            return Err(EndpointError::Window(window));
        }
        self.check_effort()?;
        self.headers()
    }
}
