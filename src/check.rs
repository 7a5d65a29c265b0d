//! What a front end can find out before it starts a goal.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    Endpoint, EndpointError, ProviderError, ProviderErrorKind, SandboxError, SandboxOptions, Secrets,
    exec::{
        DEFAULT_TIMEOUT, Excerpt, Shell,
        sandbox::{NAME, Sandbox},
    },
    provider::Provider,
    text, workspace,
};

/// What a server says of itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerFacts {
    /// The self-hosted preset that it was recognised as.
    pub preset: Option<String>,
    /// The model's window in tokens, unless the endpoint states one: then that.
    pub window: Option<u64>,
    /// If that is too small for real work: how to raise it.
    pub window_advice: Option<String>,
}

/// Asks the server about itself. Of one that cannot be reached, nothing is known.
pub async fn server(endpoint: &Endpoint) -> Result<ServerFacts, EndpointError> {
    let server = Provider::new(endpoint.clone())?.server(endpoint.model()).await;
    let window = endpoint.window.or(server.window);
    let window_advice = server.window.into_iter().chain(window).min().and_then(|window| server.on_window(window));
    Ok(ServerFacts { preset: server.name, window, window_advice })
}

/// The models that the server lists.
pub async fn models(endpoint: &Endpoint) -> Result<Vec<String>, ProviderError> {
    let unusable = |error: EndpointError| ProviderError::new(ProviderErrorKind::Unreachable, error.to_string());
    Provider::new(endpoint.clone()).map_err(unusable)?.models().await
}

/// Why commands are not known to be confined.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Unconfined {
    /// The sandbox cannot be set up.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    /// The file for the test cannot be made.
    #[error("cannot write to the temp folder: {0}")]
    Temp(#[from] io::Error),
    /// The test command read the file or did not run, and printed this.
    #[error("{NAME} did not confine a test command: {0}")]
    Test(String),
}

/// Has a command in `workspace` try to read a hidden file. Returns the name of the mechanism that stopped it.
pub async fn sandbox(workspace: PathBuf, mut options: SandboxOptions) -> Result<&'static str, Unconfined> {
    let temp = tempfile::tempdir()?;
    let hidden = temp.path().join("hidden");
    std::fs::write(&hidden, "x")?;
    let script = format!("! cat '{}'", hidden.to_string_lossy().replace('\'', r"'\''"));
    options.hide.push(hidden);
    let sandbox = Sandbox::new(&workspace, &options, None)?;
    let shell = Arc::new(Shell::new(workspace, sandbox, temp.keep(), Secrets::default(), &[]));
    let ran = shell.run(script, DEFAULT_TIMEOUT, Excerpt::Tail(1000)).await;
    if ran.exit.code() == 0 { Ok(NAME) } else { Err(Unconfined::Test(text::one_line(&ran.output, 200))) }
}

/// Says what is wrong with a pattern for [`Goal::with_protected`](crate::Goal::with_protected), if anything.
pub fn pattern(pattern: &str) -> Result<(), String> {
    match workspace::patterns(Path::new("/nonexistent"), [pattern]) {
        Ok(patterns) if patterns.is_empty() => Err("give a pattern such as 'tests/**'".into()),
        parsed => parsed.map(drop).map_err(|error| error.to_string()),
    }
}
