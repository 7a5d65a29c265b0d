//! An endpoint's keys: where they come from, how they are sent, and which text is secret.

use std::env;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::{Endpoint, EndpointError, Presets};
use crate::secrets::{self, Class};

impl Endpoint {
    /// The API key.
    #[must_use]
    pub fn with_key(self, key: impl AsRef<str>) -> Self {
        Self { key: Some(key.as_ref().trim().to_owned()).filter(|key| !key.is_empty()), ..self }
    }

    /// Takes the key from `UNTILMET_API_KEY`, or else from the provider's own variable.
    ///
    /// The keys of all other `presets` become [secrets](Self::secrets) too, since a tool could print a file with one.
    #[must_use]
    pub fn with_key_from_environment(mut self, presets: &Presets) -> Self {
        self.key_variables = secrets::key_variables(presets);
        self.key_variables
            .iter()
            .filter_map(|name| read(name))
            .for_each(|key| self.secrets.add_key(key.trim(), Class::Withheld));
        let key = read("UNTILMET_API_KEY").or_else(|| read(self.preset.key_env.as_deref()?));
        self.with_key(key.unwrap_or_default())
    }

    /// For a second endpoint, such as the auditor's. The key of the `first` goes along only to the same server;
    /// otherwise the key is in the provider's own variable.
    #[must_use]
    pub fn with_key_beside(self, first: &Self) -> Self {
        let shared = first.key.clone().filter(|_| first.url.origin() == self.url.origin());
        let key = self.preset.key_env.as_deref().and_then(read).or(shared);
        self.with_key(key.unwrap_or_default())
    }

    /// The headers of every request. Credentials in them or in the URL become secrets.
    pub(super) fn headers(&mut self) -> Result<HeaderMap, EndpointError> {
        let own = self.api.wire().headers(self.key.as_deref());
        let extra = self.preset.headers.iter().map(|(name, value)| (name.as_str(), value.clone()));
        let mut headers = HeaderMap::new();
        for (name, text) in own.into_iter().chain(extra) {
            let invalid = || EndpointError::Header(format!("the key or the header `{}`", name.escape_debug()));
            let mut value = HeaderValue::try_from(&text).map_err(|_| invalid())?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
            if is_credential(name) {
                self.secrets.add_key(text.trim_start_matches("Bearer "), Class::Own);
            }
        }
        let written = self.url.query().unwrap_or("").split('&').filter_map(|pair| pair.split_once('='));
        let written = written.map(|(name, value)| (name.into(), value.into()));
        for (_, value) in self.url.query_pairs().chain(written).filter(|(name, _)| is_credential(name)) {
            self.secrets.add_key(&value, Class::Own);
        }
        Ok(headers)
    }

    /// Whether the environment's `variable` holds the key that its requests carry.
    pub(crate) fn has_key_in(&self, variable: &str) -> bool {
        self.key.as_ref().zip(read(variable)).is_some_and(|(key, value)| value.trim() == key)
    }

    pub(crate) fn has_key(&self) -> bool {
        self.key.is_some()
    }
}

pub(crate) fn read(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|value| !value.trim().is_empty())
}

pub(super) fn is_credential(name: &str) -> bool {
    ["auth", "key", "token", "secret", "cookie"].iter().any(|word| name.to_lowercase().contains(word))
}
