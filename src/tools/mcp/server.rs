//! How to reach an MCP server.

use std::time::Duration;

use crate::secrets::{Secrets, is_secret_name};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// A server of the Model Context Protocol, whose tools the worker may call. It runs outside the sandbox.
///
/// ```
/// use untilmet::McpServer;
///
/// let local = McpServer::stdio("notes", "notes-server", ["--read-only"], [("NOTES", "/srv/notes")]);
/// let remote = McpServer::http("tracker", "https://tracker.example/mcp", [("Authorization", "Bearer 123")]);
/// ```
#[derive(Clone)]
pub struct McpServer {
    pub(super) name: String,
    pub(super) address: Address,
    pub(super) timeout: Duration,
    secrets: Secrets,
}

#[derive(Clone)]
pub(super) enum Address {
    Stdio { program: String, arguments: Vec<String>, variables: Vec<(String, String)> },
    Http { url: String, headers: Vec<(String, String)> },
}

impl McpServer {
    /// A program that is started in the workspace. It inherits the environment less any provider's key, and gets
    /// `variables` beside that.
    pub fn stdio<S: Into<String>>(
        name: &str,
        program: &str,
        arguments: impl IntoIterator<Item = S>,
        variables: impl IntoIterator<Item = (S, S)>,
    ) -> Self {
        let arguments = arguments.into_iter().map(S::into).collect();
        Self::at(name, Address::Stdio { program: program.into(), arguments, variables: owned(variables) })
    }

    /// A server that speaks streamable HTTP.
    pub fn http<S: Into<String>>(name: &str, url: &str, headers: impl IntoIterator<Item = (S, S)>) -> Self {
        Self::at(name, Address::Http { url: url.into(), headers: owned(headers) })
    }

    /// How long its start and each call may take; a minute by default.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// More values to redact from all output. Variables, headers and options whose names mark a secret need no listing.
    #[must_use]
    pub fn with_secrets(mut self, secrets: Secrets) -> Self {
        self.secrets.extend(secrets);
        self
    }

    /// The values of this server that a session redacts.
    pub fn collect_secrets(&self) -> Secrets {
        let mut secrets = self.secrets.clone();
        let pairs = match &self.address {
            Address::Stdio { arguments, variables, .. } => {
                let mut previous = "";
                for argument in arguments {
                    let is_option_value =
                        previous.starts_with('-') && !previous.contains('=') && !argument.starts_with('-');
                    match argument.split_once(": ") {
                        Some((header, value)) if is_secret_name(header) => secrets.add_named(header, value),
                        _ => secrets.add_named(if is_option_value { previous } else { "" }, argument),
                    }
                    previous = argument;
                }
                variables
            }
            Address::Http { url, headers } => {
                secrets.add_variable("url", url);
                headers
            }
        };
        pairs.iter().for_each(|(name, value)| secrets.add_named(name, value));
        secrets
    }

    fn at(name: &str, address: Address) -> Self {
        Self { name: name.into(), address, timeout: DEFAULT_TIMEOUT, secrets: Secrets::default() }
    }
}

fn owned<S: Into<String>>(pairs: impl IntoIterator<Item = (S, S)>) -> Vec<(String, String)> {
    pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}
