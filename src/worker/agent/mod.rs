//! Another coding agent as the worker. Each has one file, with its command line and the reader of its output.

mod calls;
mod claude;
mod codex;
mod dialect;
#[cfg(fuzzing)]
#[path = "../../../tests/fuzz/agents.rs"]
pub(crate) mod fuzz;
mod launch;
mod listener;
mod opencode;
mod pi;
mod prompt;
mod run;
mod trouble;
mod turn;

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

pub(crate) use turn::AgentWorker;

use super::{Effect, Span};
use crate::{
    goal::Usage,
    history::Call,
    provider::{Api, Conversation, Head, Presets},
    secrets::{self, Class, Secrets},
    tools::ToolOutput,
};
use dialect::Dialect;

/// A coding agent that can do a session's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentKind {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// pi.
    Pi,
    /// opencode.
    Opencode,
}

impl AgentKind {
    /// The name of its program, which is looked for in `PATH`.
    pub fn name(self) -> &'static str {
        self.dialect().facts().program
    }

    fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::Claude => &claude::Claude,
            Self::Codex => &codex::Codex,
            Self::Pi => &pi::Pi,
            Self::Opencode => &opencode::Opencode,
        }
    }
}

impl fmt::Display for AgentKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An installed agent, which works with the user's own login and settings.
///
/// ```no_run
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// use untilmet::{Agent, AgentKind, Goal, Session};
///
/// let session = Session::with_agent(Agent::new(AgentKind::Codex).with_effort("high")).workspace(".").start()?;
/// session.handle().set_goal(Goal::new("Make the tests pass.")?.with_gate("cargo test"));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Agent {
    kind: AgentKind,
    model: Option<String>,
    audit_model: Option<String>,
    effort: Option<String>,
    args: Vec<String>,
}

impl Agent {
    /// With the model and the effort of its own settings.
    pub fn new(kind: AgentKind) -> Self {
        Self { kind, model: None, audit_model: None, effort: None, args: Vec::new() }
    }

    /// The model, by the agent's name for it.
    #[must_use]
    pub fn with_model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Another model for the audit.
    #[must_use]
    pub fn with_audit_model(self, model: impl Into<String>) -> Self {
        Self { audit_model: Some(model.into()), ..self }
    }

    /// How hard the model thinks, by the agent's name for the level.
    #[must_use]
    pub fn with_effort(self, effort: impl Into<String>) -> Self {
        Self { effort: Some(effort.into()), ..self }
    }

    /// Adds an argument to every turn, review and audit.
    #[must_use]
    pub fn with_arg(mut self, argument: impl Into<String>) -> Self {
        self.args.push(argument.into());
        self
    }

    /// Which agent it is.
    pub fn kind(&self) -> AgentKind {
        self.kind
    }

    /// The keys in the environment, which its commands could print.
    pub fn secrets(&self) -> Secrets {
        let (mut secrets, presets) = (Secrets::default(), Presets::default());
        let mut add_variable = |name: &str, class| {
            secrets.add_key(std::env::var(name).unwrap_or_default().trim(), class);
        };
        secrets::key_variables(&presets).iter().for_each(|name| add_variable(name, Class::Withheld));
        // The agent may authenticate with any of these.
        let own_names = presets.key_variables().chain(["ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"]);
        own_names.for_each(|name| add_variable(name, Class::Own));
        secrets
    }
}

/// What is stored of an agent with its session.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memory {
    kind: Option<AgentKind>,
    /// The agent's own session.
    session: Option<String>,
    /// The messages that its model has not begun to answer.
    pub(crate) unheard: Vec<String>,
    /// It has compacted its history, and has not been told the goal since.
    needs_recap: bool,
    /// The tokens so far, of an agent that reports only that.
    total: Usage,
    /// The input of its latest request, which should be cached.
    prefix_tokens: u64,
}

impl Memory {
    /// One agent cannot open another's session.
    pub(crate) fn for_agent(self, kind: AgentKind) -> Self {
        if self.kind == Some(kind) { self } else { Self { kind: Some(kind), ..self.without_session() } }
    }

    fn without_session(&self) -> Self {
        Self { kind: self.kind, unheard: self.unheard.clone(), ..Self::default() }
    }
}

/// What an agent has been seen to do.
pub(crate) enum Witnessed {
    /// The agent starts once the sender is dropped, so that there is time to take the first snapshot.
    TurnBegins(oneshot::Sender<()>),
    Session {
        name: String,
        version: String,
        session: String,
        open: String,
    },
    Remember(Memory),
    CallBegan(Call),
    CallEnded(Call, Effect, ToolOutput, Span),
    /// With the tokens before and after, if it tells them.
    Compacted(Option<(u64, u64)>),
    Notice(String),
}

/// An agent's history is never sent anywhere, so it has no settings.
pub(crate) fn empty_history() -> Conversation {
    let (fields, preamble, marker, cache_key) = Default::default();
    Conversation::new(Arc::new(Head { api: Api::Chat, fields, preamble, marker, cache_key }))
}
