//! Resolves flags, variables and the config, once, into an endpoint and a session's settings.

mod connection;

use std::{env, io, path::PathBuf, sync::Arc};

use untilmet::{
    Agent, Endpoint, Event, Goal, Prompts, SandboxOptions, Secrets, Session, SessionBuilder, StoredSession,
};

use super::{
    Failure, agent,
    args::{self, Cli, Connection, GoalFlags, KeptFlags},
    config::{Config, Home, find_session},
    first_run,
    mcp::Choice,
};
use connection::{auditor, endpoint, from_environment};

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) cli: Arc<Cli>,
    pub(super) home: Home,
    pub(super) worker: Worker,
    pub(super) secrets: Secrets,
    pub(super) audit: Auditor,
    pub(super) prompts: Prompts,
    /// The id of the session to resume.
    pub(super) resumed: Option<String>,
    /// Those in force, whether given or kept.
    pub(super) flags: KeptFlags,
    pub(super) notify: Option<String>,
    /// The config's limits for a new goal.
    pub(super) defaults: GoalFlags,
    /// The provider's.
    pub(super) suggested_model: Option<String>,
    sandbox: SandboxOptions,
    setup: Option<String>,
    mcp: Choice,
}

#[derive(Clone)]
pub(super) enum Worker {
    Model(Box<Endpoint>),
    Agent(Agent),
}

#[derive(Clone)]
pub(super) enum Auditor {
    Nobody,
    Worker,
    Other(Box<Endpoint>),
}

impl Settings {
    pub(super) fn resolve(cli: Cli, needs_model: bool) -> Result<Self, Failure> {
        if cli.resume.iter().flatten().any(|id| id.trim().contains(' ')) {
            return Err(Failure::usage(
                "--resume takes a session's id, not a message. To steer the goal, open it with `untilmet --resume` and type",
            ));
        }
        if cli.setup.is_some() && !cli.worktree && cli.resume.is_none() {
            return Err(Failure::usage("--setup prepares a new worktree; add --worktree"));
        }
        let resumed = cli.resume.as_ref().map(|id| find_session(&Home::store()?, id.as_deref())).transpose()?;
        let stored = resumed.as_ref().map(stored_flags).unwrap_or_default();
        Self::over(cli.into(), resumed.map(|session| session.id), stored, needs_model)
    }

    /// Asks the user for a worker, if nothing names one.
    pub(super) async fn set_up_if_blank(cli: &Cli) -> Result<(), Failure> {
        let home = Home::find()?;
        let config = Config::load(&home.config_file())?;
        let layers = [cli.kept.connection.clone(), from_environment()?, config.connection()];
        let has_agent = cli.kept.agent.agent.or(agent::by_default(&config)?).is_some();
        if cli.resume.is_some() || has_agent || !layers.iter().all(Connection::names_no_server) {
            return Ok(());
        }
        first_run::main(&home, &config, layers.iter().any(|layer| layer.model.is_some())).await
    }

    /// The settings for going on with the session `id`, or else with a new one like this.
    pub(super) fn switched_to(&self, id: Option<&str>) -> Result<Self, Failure> {
        let Some(id) = id else { return Ok(Self { resumed: None, ..self.clone() }) };
        let session = Home::store()?.find(id)?;
        let mut stored = stored_flags(&session);
        if stored.connection.names_no_server() && stored.agent.agent.is_none() {
            (stored.connection, stored.agent) = (self.flags.connection.clone(), self.flags.agent.clone());
        }
        Self::over(self.cli.clone(), Some(session.id), stored, true)
    }

    fn over(cli: Arc<Cli>, resumed: Option<String>, mut stored: KeptFlags, needs_model: bool) -> Result<Self, Failure> {
        let home = Home::find()?;
        let config = Config::load(&home.config_file())?;
        agent::forget_other_worker(&mut stored, &cli.kept);
        let mut flags = cli.kept.over(&stored);
        if needs_model && resumed.is_none() && flags.agent.agent.is_none() && flags.connection.names_no_server() {
            flags.agent.agent = agent::by_default(&config)?;
        }

        let (secrets, worker) = if let Some(agent) = agent::of(&flags)? {
            (agent.secrets(), Worker::Agent(agent))
        } else {
            // Another model would lose the cache, so a session's own comes before the default.
            let layers = [cli.kept.connection.clone(), from_environment()?, stored.connection, config.connection()];
            flags.connection = Connection::layered(layers, &config.providers)?;
            flags.effort = flags.effort.or(config.effort.clone().filter(|_| needs_model));
            let endpoint = endpoint(&flags, &config, &home)?;
            (endpoint.secrets()?, Worker::Model(endpoint.into()))
        };
        args::check_variable_names(&flags.sandbox.pass_env)?;
        let suggested_model =
            flags.connection.provider.as_ref().and_then(|name| config.providers.suggested_model(name));
        let suggested_model = suggested_model.map(str::to_owned);
        let (prompts, defaults) = (home.prompts()?, config.limits().unwrap_or_default());
        let audit = auditor(&flags.auditing, &worker, &config)?;
        let sandbox = describe_sandbox(&flags, &config, &home);
        let mcp = Choice::new(config.mcp, cli.kept.mcp_config.as_ref(), stored.mcp_config.as_ref());
        let mcp = if matches!(worker, Worker::Agent(_)) { mcp.for_agent() } else { mcp };
        Ok(Self {
            notify: flags.notify.clone().or(config.notify),
            setup: cli.setup.clone().or(config.setup),
            cli,
            home,
            worker,
            audit,
            secrets,
            prompts,
            resumed,
            flags,
            defaults,
            suggested_model,
            sandbox,
            mcp,
        })
    }

    pub(super) fn endpoint(&self) -> Result<&Endpoint, Failure> {
        match &self.worker {
            Worker::Model(endpoint) => Ok(endpoint),
            Worker::Agent(_) => Err(Failure::usage("this command needs a server; give --provider instead of --agent")),
        }
    }

    /// The model, or the agent.
    pub(super) fn worker_name(&self) -> &str {
        match &self.worker {
            Worker::Model(endpoint) => endpoint.model(),
            Worker::Agent(agent) => agent.kind().name(),
        }
    }

    /// A new goal with the limits and gates of the config and the flags.
    pub(super) fn goal(&self, objective: &str) -> Result<Goal, Failure> {
        Ok(self.cli.goal.applied_to(self.defaults.applied_to(Goal::new(objective)?)))
    }

    /// What to tell the user as the session starts.
    pub(super) fn notices(&self) -> Vec<Event> {
        self.flags
            .warnings(&self.cli.kept)
            .into_iter()
            .chain(self.partial_cost())
            .chain(self.mcp.warning.clone())
            .map(|text| Event::Notice { text })
            .collect()
    }

    pub(super) fn sandbox(&self, can_ask: bool) -> SandboxOptions {
        let mut options = self.sandbox.clone();
        options.ask_if_unavailable = can_ask;
        options
    }

    /// The data directory and the sandbox for `session`, with no look at its model or its key.
    pub(super) fn resolve_sandbox(cli: &Cli, session: &StoredSession) -> Result<(PathBuf, SandboxOptions), Failure> {
        let home = Home::find()?;
        let mut options =
            describe_sandbox(&cli.kept.over(&stored_flags(session)), &Config::load(&home.config_file())?, &home);
        options.ask_if_unavailable = true;
        Ok((home.data, options))
    }

    /// `can_ask`: somebody is there to approve commands.
    pub(super) fn session(&self, can_ask: bool) -> Result<Session, Failure> {
        let builder = match self.worker.clone() {
            Worker::Model(endpoint) => Session::builder(*endpoint).built_in_tools(),
            Worker::Agent(agent) => Session::with_agent(agent),
        };
        let builder = builder.workspace(current_folder()?);
        let builder = builder.store(&self.home.data).sandbox(self.sandbox(can_ask)).prompts(self.prompts.clone());
        let builder = self.flags.gate_timeout.into_iter().fold(builder, SessionBuilder::gate_timeout);
        let builder = self.mcp.servers()?.into_iter().fold(builder, SessionBuilder::mcp_server);
        let builder = match &self.audit {
            Auditor::Nobody => builder.no_audit(),
            Auditor::Worker => builder,
            Auditor::Other(endpoint) => builder.auditor(*endpoint.clone()),
        };
        let builder = if self.cli.worktree { builder.worktree() } else { builder };
        let builder = self.setup.iter().fold(builder, SessionBuilder::setup);
        let builder = self.resumed.iter().fold(builder, |builder, id| builder.resume(Some(id)));
        Ok(builder.settings(serde_json::json!(self.flags)).own_output(io::stdout()).own_output(io::stderr()).start()?)
    }
}

fn describe_sandbox(flags: &KeptFlags, config: &Config, home: &Home) -> SandboxOptions {
    let (flags, mut options) = (&flags.sandbox, SandboxOptions::default());
    options.disabled = flags.no_sandbox;
    options.allow_write =
        config.allow_write.iter().cloned().chain(flags.allow_write.iter().map(PathBuf::from)).collect();
    options.hide = vec![home.config.clone(), home.data.clone()];
    options.pass_env = [&config.pass_env[..], &flags.pass_env].concat();
    options.no_network = flags.no_network;
    options
}

/// A session of another front end has none.
fn stored_flags(session: &StoredSession) -> KeptFlags {
    serde_json::from_value(session.settings.clone()).unwrap_or_default()
}

pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

pub(super) fn current_folder() -> Result<PathBuf, Failure> {
    env::current_dir()
        .map_err(|error| Failure::usage(format!("the current folder cannot be used ({error}); change to another")))
}
