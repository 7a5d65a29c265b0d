//! Why an endpoint was refused.

use super::SMALLEST_WINDOW;

/// A setting that cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EndpointError {
    /// The base URL is no `http` or `https` URL.
    #[error("the base URL must begin with http:// or https://, as in http://127.0.0.1:8080/v1")]
    Url,
    /// The base URL holds a user name or a password.
    #[error("the base URL holds a user name or password; pass it as the key or as a header instead")]
    UrlWithCredentials,
    /// No preset has this name.
    #[error("unknown provider `{name}`; choose one of: {known}")]
    UnknownPreset {
        /// The name that was asked for.
        name: String,
        /// The names that exist.
        known: String,
    },
    /// The preset has no address of its own.
    #[error(
        "the provider `{0}` needs your server's address: add --base-url URL, or set base_url under [providers.{0}] in \
         config.toml{example}",
        example = if .0 == "azure" { ". It looks like https://RESOURCE.openai.azure.com/openai/v1" } else { "" }
    )]
    NoAddress(String),
    /// There is no such level of effort, or the model does not take it.
    #[error("{0}")]
    Effort(String),
    /// A header or the key holds characters that HTTP does not allow.
    #[error("{0} holds a character that an HTTP header cannot; check it for line breaks")]
    Header(String),
    /// An extra body field is one that the harness sets.
    #[error("the body field `{0}` is set by untilmet; remove it")]
    Field(String),
    /// The context window is too small to work in.
    #[error("a context window of {0} tokens is too small; the least is {SMALLEST_WINDOW}")]
    Window(u64),
    /// The HTTP client could not be set up.
    #[error("cannot set up HTTP: {0}; check the proxy and certificate variables")]
    Client(String),
}
