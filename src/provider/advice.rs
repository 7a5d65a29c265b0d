//! What to do about a failed request.

use std::sync::atomic::Ordering;

use super::{Provider, ProviderError, ProviderErrorKind, transport};

impl Provider {
    /// Adds the next step to an error, and takes any key out of it.
    pub(super) fn explain(&self, mut error: ProviderError, model: &str) -> ProviderError {
        use ProviderErrorKind::*;
        let url = self.endpoint.shown_url();
        let variable = self.endpoint.preset.key_env.as_deref().unwrap_or("UNTILMET_API_KEY");
        let hint = match error.kind {
            // A server that has answered before is restarting.
            Unreachable
                if error.message.starts_with(transport::NO_CONNECTION)
                    && self.has_connected.load(Ordering::Relaxed) =>
            {
                error.kind = Transient;
                String::new()
            }
            Unreachable if error.message.contains("certificate") => {
                format!(". If {url} has a private certificate authority, name its file in SSL_CERT_FILE.")
            }
            Unreachable | Rejected
                if error.message.contains(model)
                    && let Some(meant) = self.endpoint.meant_model(model) =>
            {
                format!(". Did you mean {meant}?")
            }
            Unreachable => {
                format!(". Check that a server runs at {url} (the base URL usually ends in /v1) and has this model.")
            }
            Auth if self.endpoint.has_key() => format!(". Check the key for {url} in {variable}."),
            Auth => format!(". No key was sent: set {variable}."),
            Quota => ". Add credit or raise the limit with the provider.".into(),
            _ => String::new(),
        };
        let said = if hint.is_empty() { &error.message } else { error.message.trim_end_matches('.') };
        ProviderError { message: self.endpoint.secrets.hide(format!("{said}{hint}")), ..error }
    }
}
