//! `--agent`: another program as the worker, and the doctor's check of it.

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use untilmet::{Agent, AgentKind, Event, Goal, Limits, Outcome, Purpose, RequestRecord, Session};

use super::{Failure, Settings, args::KeptFlags, config::Config, doctor::Finding, settings::variable};

const TRIAL: &str = "Run the shell command `uname` once, and report what it prints.";

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct AgentFlags {
    /// Have claude, codex, pi or opencode do the work, with its own login
    ///
    /// The agent keeps its own settings, MCP servers and skills, and is handed --model and --effort. With --resume, this
    /// moves the session to that agent, which gets the end of the history as text. It cannot move back to a provider.
    #[arg(long, global = true, hide_possible_values = true, value_name = "NAME")]
    pub(super) agent: Option<AgentKind>,
    /// An argument to hand on to the agent; may be repeated
    #[arg(long, global = true, value_name = "ARG", allow_hyphen_values = true)]
    agent_arg: Vec<String>,
}

/// What a session's flags said to its last worker means nothing to another.
pub(super) fn forget_other_worker(stored: &mut KeptFlags, given: &KeptFlags) {
    if given.agent.agent.is_some_and(|kind| Some(kind) != stored.agent.agent) {
        (stored.agent, stored.connection, stored.effort) = Default::default();
        (stored.auditing.audit_model, stored.auditing.audit_provider) = (None, None);
    }
}

/// The agent of a new session whose flags name neither an agent nor a server.
pub(super) fn by_default(config: &Config) -> Result<Option<AgentKind>, Failure> {
    let unknown = |_| Failure::usage("in UNTILMET_AGENT: give claude, codex, pi or opencode");
    let named = variable("UNTILMET_AGENT").map(|name| AgentKind::from_str(&name, true).map_err(unknown)).transpose()?;
    let has_server = ["UNTILMET_PROVIDER", "UNTILMET_BASE_URL"].into_iter().any(|name| variable(name).is_some());
    Ok(named.or(config.agent.filter(|_| !has_server)))
}

/// The agent that `flags` name, if any. A model in the config is a server's, and is not handed on.
pub(super) fn of(flags: &KeptFlags) -> Result<Option<Agent>, Failure> {
    let Some(kind) = flags.agent.agent else {
        return match flags.agent.agent_arg[..] {
            [] => Ok(None),
            _ => Err(Failure::usage("--agent-arg needs --agent")),
        };
    };
    let connection = serde_json::json!(flags.connection);
    let mut given = connection.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    if let Some((name, _)) = given.find(|(name, _)| *name != "model") {
        return Err(Failure::usage(format!(
            "--{} does not apply with --agent {kind}, which has its own connection; set that up in {kind}",
            name.replace('_', "-")
        )));
    }
    let agent = flags.connection.model.iter().fold(Agent::new(kind), Agent::with_model);
    let agent = flags.effort.iter().fold(agent, Agent::with_effort);
    let agent = flags.auditing.audit_model.iter().fold(agent, Agent::with_audit_model);
    Ok(Some(flags.agent.agent_arg.iter().fold(agent, Agent::with_arg)))
}

/// Has the agent work on a tiny goal in an empty folder.
pub(super) async fn examine(settings: &Settings, agent: &Agent) -> Result<Vec<(&'static str, Finding)>, Failure> {
    let folder = tempfile::tempdir()?;
    let builder = Session::with_agent(agent.clone()).workspace(folder.path()).sandbox(settings.sandbox(false));
    let mut session = match builder.prompts(settings.prompts.clone()).no_audit().start() {
        Ok(session) => session,
        Err(error) => return Ok(vec![("agent", Finding::Bad(error.to_string()))]),
    };
    let mut limits = Limits::default();
    (limits.rounds, limits.time) = (1, std::time::Duration::from_secs(300));
    session.handle().set_goal(Goal::new(TRIAL)?.with_limits(limits));

    let (mut findings, mut ran_a_command, mut review) = (Vec::new(), false, None);
    while let Some(event) = session.next_event().await {
        match event {
            Event::Agent { name, version, .. } => findings.push(("agent", Finding::Good(format!("{name} {version}")))),
            Event::ToolEnd { ok, .. } => ran_a_command |= ok,
            Event::Request(record) if record.purpose == Purpose::Review => _ = review.get_or_insert(record),
            Event::Verdict { verdict, .. } => {
                let tools = match ran_a_command {
                    true => Finding::Good("it runs commands, and their output is seen".into()),
                    false => Finding::Bad("it ran no command. Check that its own settings allow its shell tool".into()),
                };
                let verdict = Finding::Good(format!("the reviewer said `{}`", verdict.decision));
                findings.extend([("tools", tools), ("verdict", verdict), ("cache", cache(review.as_ref()))]);
                break;
            }
            Event::Retry { reason, .. } | Event::Error { text: reason } | Event::Result(Outcome { reason, .. }) => {
                findings.push((if findings.is_empty() { "agent" } else { "turn" }, Finding::Bad(reason)));
                break;
            }
            _ => {}
        }
    }
    session.close().await;
    Ok(findings)
}

fn cache(review: Option<&RequestRecord>) -> Finding {
    match review.map(|record| (record.usage.cached.unwrap_or(0), record.usage.input)) {
        Some((cached @ 1.., input)) => {
            Finding::Good(format!("the review read {cached} of {input} tokens from the cache"))
        }
        _ => Finding::Unsure("the agent reported no cached tokens for the review".into()),
    }
}
