//! The built-in worker: a request to the model, then the calls in its reply.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};

use super::{Effect, Job, Report, Reporter, Task, WRAP_UP_TIMEOUT, WorkError, Worked, Worker};
use crate::{
    awake,
    exec::{DEFAULT_TIMEOUT, Excerpt},
    history::{CARRIER_TOOL, Call, ToolResult},
    provider::{Carrier, Completion, Conversation, Endpoint, Finish, Fork, Link, LinkState, Provider, Purpose, Window},
    tools::{Action, ToolOutput, Toolbox},
    workspace::WorkspaceCopy,
};

pub(crate) struct BuiltIn {
    link: Link,
    toolbox: Toolbox,
    role: Role,
}

enum Role {
    /// It has no audit model if it has no commands to audit with.
    Worker(Option<Box<AuditModel>>),
    Auditor(Arc<WorkspaceCopy>),
}

pub(crate) struct AuditModel {
    /// With none, it is the worker's.
    pub(crate) endpoint: Option<Endpoint>,
    /// Just the worker's system prompt and tools.
    pub(crate) history: Conversation,
}

impl Worker for BuiltIn {
    fn work(&self, task: Task) -> BoxFuture<'_, Result<Worked, WorkError>> {
        self.step(task).boxed()
    }

    fn answer(&self, task: Task, fork: Fork) -> BoxFuture<'_, Result<Option<Completion>, WorkError>> {
        async move {
            let (history, observer) = (&task.history, &task.reporter.observer());
            match fork.purpose {
                Purpose::Side => self.answer_aside(&task, &fork).await,
                Purpose::WrapUp => {
                    let request = fork.request(history, self.link.route(history).await);
                    Ok(awake::timeout(WRAP_UP_TIMEOUT, self.link.send_once(&request, observer)).await.transpose()?)
                }
                _ => Ok(self.link.ask(history, &fork, &task.keep, observer).await?),
            }
        }
        .boxed()
    }

    fn compact(&self, task: Task) -> BoxFuture<'_, Result<(), WorkError>> {
        async move { Ok(self.link.compact(&task.history, &task.keep, &task.reporter.observer()).await.map(drop)?) }
            .boxed()
    }

    fn carrier(&self, history: Conversation) -> BoxFuture<'_, Carrier> {
        async move { self.link.route(&history).await.carrier }.boxed()
    }

    fn continuation_carrier(&self, history: Conversation) -> BoxFuture<'_, Carrier> {
        async move { self.link.route_for(Purpose::Work, &history).await.carrier }.boxed()
    }

    fn auditor(&self, copy: Arc<WorkspaceCopy>) -> Result<(Arc<dyn Worker>, Conversation), WorkError> {
        let Role::Worker(Some(model)) = &self.role else {
            return Err(WorkError("The session has no built-in tools to audit with.".into()));
        };
        let AuditModel { endpoint, history } = &**model;
        let provider = match endpoint.clone() {
            Some(endpoint) => Provider::new(endpoint).map_err(|error| WorkError(error.to_string()))?.into(),
            None => self.link.provider.clone(),
        };
        let mut state = LinkState::default();
        state.has_warned = endpoint.is_none() && self.link.state().has_warned;
        // A caller's own tools and MCP servers act on the real thing, so the auditor has none of them.
        let (link, toolbox) = (Link::new(provider, state), Toolbox::new(Some(copy.shell()), Vec::new()));
        Ok((Arc::new(Self { link, toolbox, role: Role::Auditor(copy) }), history.clone()))
    }

    fn window(&self) -> Window {
        self.link.state().window
    }

    fn saved(&self) -> LinkState {
        self.link.state().clone()
    }
}

impl BuiltIn {
    pub(crate) fn new(link: Link, toolbox: Toolbox, audit: Option<AuditModel>) -> Self {
        Self { link, toolbox, role: Role::Worker(audit.map(Box::new)) }
    }

    async fn step(&self, Task { history, keep, reporter, .. }: Task) -> Result<Worked, WorkError> {
        let purpose = if matches!(self.role, Role::Worker(_)) { Purpose::Work } else { Purpose::Audit };
        let settings = history.restarted([]);
        let Completion { reply, finish, .. } = self.link.step(history, purpose, &keep, &reporter.observer()).await?;
        let calls = reply.calls.clone();
        let has_call_as_text = calls.is_empty() && self.toolbox.call_in_text(reply.answer());
        reporter.tell(Report::Reply(reply));
        if finish == Finish::CutOff {
            calls.iter().for_each(|call| reporter.tell(Report::NotRun(ToolResult::from_harness(call, "Not run."))));
            return Ok(Worked::CutOff);
        } else if calls.is_empty() {
            return Ok(if has_call_as_text { Worked::CallAsText } else { Worked::TurnEnded });
        }

        let (bytes, mut worked) = (self.link.window(&settings).await.result_bytes(calls.len()), Worked::MidTurn);
        for call in calls {
            if call.name == CARRIER_TOOL {
                reporter.tell(Report::NotRun(ToolResult::from_harness(&call, "Your turn has ended.")));
                worked = Worked::TurnEnded;
                continue;
            }
            let copy = if let Role::Auditor(copy) = &self.role { Some(copy) } else { None };
            let moved = copy.map(|copy| Call { arguments: copy.to_copy(&call.arguments), ..call.clone() });
            let action = self.toolbox.action(moved.as_ref().unwrap_or(&call));
            let effect = effect(&action);
            if reporter.ask(|permit| Report::CallBegins(call.clone(), effect, permit)).await != Some(true) {
                reporter.tell(Report::NotRun(ToolResult::from_harness(&call, "Not run.")));
                continue;
            }
            let mut result = perform(action, bytes, &reporter).await;
            if let Some(copy) = copy {
                result.text = copy.to_workspace(&result.text);
            }
            reporter.tell(Report::CallEnded(result));
        }
        Ok(worked)
    }

    /// Beside the goal, and so with a link of its own.
    async fn answer_aside(&self, task: &Task, fork: &Fork) -> Result<Option<Completion>, WorkError> {
        let link = Link::new(self.link.provider.clone(), self.saved());
        let mut route = link.route(&task.history).await;
        loop {
            let outcome = link.send(fork.request(&task.history, route), &task.reporter.observer()).await;
            let has_answer = outcome.as_ref().is_ok_and(|completion| !completion.reply.answer().is_empty());
            match route.fallback().filter(|_| !has_answer) {
                Some(fallback) => route = fallback,
                None => return Ok(Some(outcome?)),
            }
        }
    }
}

fn effect(action: &Result<Action, String>) -> Effect {
    match action {
        Err(_) => Effect::Nothing,
        Ok(Action::Command { background: false, .. }) => Effect::Command,
        Ok(Action::Command { .. }) => Effect::Other,
        Ok(Action::Task(effect, _)) => *effect,
    }
}

/// Its result has about `bytes` at most.
async fn perform(action: Result<Action, String>, bytes: usize, reporter: &Reporter) -> ToolOutput {
    let (shell, command, timeout, background) = match action {
        Err(why) => return ToolOutput::refused(&why),
        Ok(Action::Task(_, run)) => return run(bytes).await,
        Ok(Action::Command { shell, command, timeout, background }) => (shell, command, timeout, background),
    };
    if shell.sandbox.needs_approval()
        && reporter.ask(|answer| Report::Approve(command.clone(), answer)).await != Some(true)
    {
        ToolOutput::refused("The user did not allow this command.")
    } else if background {
        let job = Job { shell, command, timeout, output_bytes: bytes };
        match reporter
            .ask(|answer| Report::StartJob(job, answer))
            .await
            .unwrap_or_else(|| Err(std::io::ErrorKind::Interrupted.into()))
        {
            Ok(text) => ToolOutput { is_evidence: false, ..ToolOutput::observed(text, true) },
            Err(error) => ToolOutput::refused(&error.to_string()),
        }
    } else {
        let ran = shell
            .run_for(Some(reporter.viewer()), command, timeout.unwrap_or(DEFAULT_TIMEOUT), Excerpt::Ends(bytes))
            .await;
        ToolOutput::observed(ran.text(), ran.exit.is_success())
    }
}
