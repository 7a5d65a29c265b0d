//! The settings of a session.

use std::{fs::File, io, os::fd::AsFd, path::PathBuf, time::Duration};

use crate::{
    exec::{DEFAULT_TIMEOUT, SandboxError, SandboxOptions},
    prompts::Prompts,
    provider::{Endpoint, EndpointError},
    store::StoreError,
    tools::{Tool, mcp::McpServer},
    worker::Agent,
    workspace::OwnFiles,
};

/// Why a session cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The endpoint's settings cannot be used.
    #[error(transparent)]
    Endpoint(#[from] EndpointError),
    /// The sandbox cannot be set up.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    /// The store cannot be used, or has no such session.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The workspace or the temp folder cannot be used.
    #[error("cannot use the folder {0}: {1}. Check that it exists and may be written")]
    Folder(PathBuf, #[source] io::Error),
    /// The worktree cannot be made, or is no longer there.
    #[error("cannot use a worktree: {0}")]
    Worktree(String),
    /// One setting needs another.
    #[error("{0}")]
    Incomplete(&'static str),
    /// The agent is not installed, or cannot work with these settings.
    #[error("{0}")]
    Agent(String),
}

/// What does the work.
#[derive(Clone)]
pub(super) enum Engine {
    Model(Box<Endpoint>),
    Agent(Agent),
    Absent,
}

/// The settings of a [`Session`](super::Session). By default it has no tools, no workspace and no store.
#[must_use]
pub struct SessionBuilder {
    pub(super) engine: Engine,
    pub(super) workspace: Option<PathBuf>,
    pub(super) built_in_tools: bool,
    pub(super) tools: Vec<Tool>,
    pub(super) mcp_servers: Vec<McpServer>,
    pub(super) sandbox: SandboxOptions,
    pub(super) store: Option<PathBuf>,
    /// `Some(None)`: the latest in the workspace.
    pub(super) resume: Option<Option<String>>,
    pub(super) system: Option<String>,
    pub(super) prompts: Prompts,
    pub(super) gate_timeout: Duration,
    pub(super) settings: Option<serde_json::Value>,
    pub(super) audits: bool,
    pub(super) auditor: Option<Endpoint>,
    pub(super) own_files: OwnFiles,
    pub(super) wants_worktree: bool,
    pub(super) setup: Option<String>,
}

impl SessionBuilder {
    pub(super) fn new(engine: Engine) -> Self {
        let (workspace, tools, sandbox, store, resume, system, prompts, settings, own_files) = Default::default();
        let (built_in_tools, gate_timeout) = (false, DEFAULT_TIMEOUT);
        Self {
            engine,
            workspace,
            built_in_tools,
            tools,
            mcp_servers: Vec::new(),
            sandbox,
            store,
            resume,
            system,
            prompts,
            gate_timeout,
            settings,
            audits: true,
            auditor: None,
            own_files,
            wants_worktree: false,
            setup: None,
        }
    }

    /// The directory in which commands and gates run. The workspace is the whole repository that holds it.
    ///
    /// So that no command can read a key, this process then hides its environment, and cannot be traced or dump core.
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }

    /// Offers `bash`, `read`, `write` and `edit` in the [`workspace`](Self::workspace).
    pub fn built_in_tools(self) -> Self {
        Self { built_in_tools: true, ..self }
    }

    /// Offers a tool of the caller's own.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Offers a server's tools, through the one tool `mcp`. It is started with the session, in the background.
    pub fn mcp_server(mut self, server: McpServer) -> Self {
        self.mcp_servers.push(server);
        self
    }

    /// Changes how the built-in tools and the gates are confined.
    pub fn sandbox(self, sandbox: SandboxOptions) -> Self {
        Self { sandbox, ..self }
    }

    /// Saves the session in `folder`, which the sandbox then hides.
    pub fn store(self, folder: impl Into<PathBuf>) -> Self {
        Self { store: Some(folder.into()), ..self }
    }

    /// Reopens a session of the [`store`](Self::store), in its own workspace: the one with this id, or the latest
    /// in the workspace. Its goal comes back paused.
    pub fn resume(self, id: Option<&str>) -> Self {
        Self { resume: Some(id.map(str::to_owned)), ..self }
    }

    /// Replaces the system prompt of a new session. No `AGENTS.md`, `CLAUDE.md` or skill is read then.
    pub fn system_prompt(self, prompt: impl Into<String>) -> Self {
        Self { system: Some(prompt.into()), ..self }
    }

    /// Replaces the prompts.
    pub fn prompts(self, prompts: Prompts) -> Self {
        Self { prompts, ..self }
    }

    /// Lets a `done` stand with no audit. By default, a session with a workspace has one.
    pub fn no_audit(self) -> Self {
        Self { audits: false, ..self }
    }

    /// Gives the audit to another model.
    pub fn auditor(self, endpoint: Endpoint) -> Self {
        Self { auditor: Some(endpoint), ..self }
    }

    /// How long a gate may run; 10 minutes by default.
    pub fn gate_timeout(self, gate_timeout: Duration) -> Self {
        Self { gate_timeout, ..self }
    }

    /// Stores the front end's own settings with the session, with any key hidden, as
    /// [`StoredSession::settings`](crate::StoredSession::settings). A resumed session keeps its old ones until it works.
    pub fn settings(self, settings: serde_json::Value) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Names a file or pipe that the front end writes to, such as its stdout, so that this makes no evidence stale.
    pub fn own_output(mut self, output: impl AsFd) -> Self {
        self.own_files.outputs.extend(output.as_fd().try_clone_to_owned().and_then(|file| File::from(file).metadata()));
        self
    }
}
