//! The runner that all agents share: turns, forks and audits, through limits and lost sessions.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use tokio::time::sleep;

use super::{
    Agent, Witnessed,
    dialect::Role,
    empty_history,
    launch::Launcher,
    listener::Listener,
    prompt::prompt,
    run::{Run, Sent},
    trouble::{Cause, Trouble, time_until},
};
use crate::{
    awake,
    exec::Shell,
    history::Entry,
    mutex::locked,
    provider::{Carrier, Completion, Conversation, Finish, Fork, LinkState, Progress, Purpose, Window},
    text,
    worker::{Report, Task, WRAP_UP_TIMEOUT, WorkError, Worked, Worker},
    workspace::Clock,
    workspace::WorkspaceCopy,
};

/// The agent has retried by itself before it fails, so these are few. They last about an hour.
const FIRST_DELAY: Duration = Duration::from_secs(5);
const LONGEST_DELAY: Duration = Duration::from_secs(600);
const MOST_RETRIES: u32 = 12;
/// A reset further off than this is a mistake or a monthly cap.
const LONGEST_RESET: Duration = Duration::from_secs(8 * 24 * 3600);

pub(crate) struct AgentWorker {
    /// The process of a turn that goes on while the session takes stock.
    run: Mutex<Option<Run>>,
    launcher: Launcher,
    duty: Duty,
}

enum Duty {
    /// With the worker whose auditor is to audit, if that is not the agent.
    Work(Option<Arc<dyn Worker>>),
    Audit(Arc<WorkspaceCopy>),
}

/// What has been tried since the last step.
#[derive(Default)]
struct Tries {
    retries: u32,
    has_renewed: bool,
}

impl Worker for AgentWorker {
    fn work(&self, task: Task) -> BoxFuture<'_, Result<Worked, WorkError>> {
        self.step(task).boxed()
    }

    fn answer(&self, task: Task, fork: Fork) -> BoxFuture<'_, Result<Option<Completion>, WorkError>> {
        let limit = if fork.purpose == Purpose::WrapUp { WRAP_UP_TIMEOUT } else { Duration::MAX };
        awake::timeout(limit, self.fork(task, fork)).map(Option::transpose).boxed()
    }

    fn stop(&self) {
        self.park(None);
    }

    fn compact(&self, _: Task) -> BoxFuture<'_, Result<(), WorkError>> {
        std::future::ready(Err(WorkError("The agent compacts its history by itself.".into()))).boxed()
    }

    fn carrier(&self, _: Conversation) -> BoxFuture<'_, Carrier> {
        std::future::ready(Carrier::User).boxed()
    }

    fn auditor(&self, copy: Arc<WorkspaceCopy>) -> Result<(Arc<dyn Worker>, Conversation), WorkError> {
        if let Duty::Work(Some(other)) = &self.duty {
            return other.auditor(copy);
        }
        let mut launcher = self.launcher.clone();
        launcher.shell = copy.shell();
        launcher.agent.model = launcher.agent.audit_model.take().or(launcher.agent.model);
        Ok((Arc::new(Self { run: Mutex::default(), launcher, duty: Duty::Audit(copy) }), empty_history()))
    }

    fn window(&self) -> Window {
        Window::default()
    }

    fn saved(&self) -> LinkState {
        LinkState::default()
    }
}

impl AgentWorker {
    /// `key` names the files that the agent keeps for this session.
    pub(crate) fn new(
        agent: Agent,
        key: &str,
        shell: Arc<Shell>,
        clock: Arc<Clock>,
        auditor: Option<Arc<dyn Worker>>,
    ) -> Result<Self, String> {
        Ok(Self {
            run: Mutex::default(),
            launcher: Launcher::new(agent, key, shell, clock)?,
            duty: Duty::Work(auditor),
        })
    }

    /// Returns the one that was parked before.
    fn park(&self, run: Option<Run>) -> Option<Run> {
        std::mem::replace(&mut locked(&self.run), run)
    }

    /// Follows the agent until a call has ended, or its turn.
    async fn step(&self, mut task: Task) -> Result<Worked, WorkError> {
        let (mut parked, mut tries, launcher) = (self.park(None), Tries::default(), &self.launcher);
        let (role, purpose, copy) = match &self.duty {
            Duty::Work(_) => (Role::Work, Purpose::Work, None),
            Duty::Audit(copy) => {
                // Its session is not kept, so a new one is handed what it has done.
                parked.take_if(|_| task.history.transcript().entries().next_back().is_some_and(Entry::has_user_role));
                (Role::Audit, Purpose::Audit, Some(&**copy))
            }
        };
        loop {
            if parked.is_none() {
                task.reporter.ask(|hold| Report::Agent(Witnessed::TurnBegins(hold))).await;
            }
            task.reporter.ask(|hold| Report::Link(Progress::Sending(purpose, hold))).await;
            let attempt = async {
                let (messages, has_recap) = (task.memory.unheard.len(), task.memory.needs_recap);
                let sent = Sent { messages, has_recap, is_taken: parked.is_none() };
                let mut run = match parked.take() {
                    Some(run) => run,
                    None => start(launcher, role, &task).await?,
                };
                if sent.is_taken || run.can_be_told() && (messages > 0 || has_recap) {
                    let prompt = prompt(&task, None);
                    run.tell(copy.map(|copy| copy.to_copy(&prompt)).unwrap_or(prompt), sent);
                }
                match Listener::new(launcher, &mut task, purpose, copy).follow(&mut run).await? {
                    Worked::MidTurn => self.park(Some(run)),
                    _ => return run.finish().await.map(|()| Worked::TurnEnded),
                };
                Ok(Worked::MidTurn)
            };
            match attempt.await {
                Ok(worked) => return Ok(worked),
                Err(trouble) => self.recover(trouble, role, &mut tries, &mut task).await?,
            }
        }
    }

    async fn fork(&self, mut task: Task, fork: Fork) -> Result<Completion, WorkError> {
        let mut tries = Tries::default();
        loop {
            task.reporter.ask(|hold| Report::Link(Progress::Sending(fork.purpose, hold))).await;
            let attempt = async {
                let mut run = start(&self.launcher, Role::Fork, &task).await?;
                run.tell(prompt(&task, Some(&fork)), Sent { messages: 0, has_recap: false, is_taken: true });
                let reply = Listener::new(&self.launcher, &mut task, fork.purpose, None).answer(run).await?;
                Ok(Completion { reply, finish: Finish::Whole, usage: None })
            };
            match attempt.await {
                Ok(completion) => return Ok(completion),
                Err(trouble) => self.recover(trouble, Role::Fork, &mut tries, &mut task).await?,
            }
        }
    }

    /// Returns once another try is worth it.
    async fn recover(&self, trouble: Trouble, role: Role, tries: &mut Tries, task: &mut Task) -> Result<(), WorkError> {
        let (Trouble { cause, message }, facts) = (trouble, self.launcher.facts());
        let (name, message) = (facts.program, self.launcher.shell.secrets.hide(message));
        let message = message.trim_end_matches('.');
        let backoff = FIRST_DELAY.saturating_mul(1 << tries.retries).min(LONGEST_DELAY);
        let failed = |advice: &str| Err(WorkError(format!("{name} failed: {message}. {advice}")));
        let delay = match cause {
            Cause::NoSession if task.memory.session.is_some() => {
                task.memory = task.memory.without_session();
                if role == Role::Work {
                    let notice = format!("{name} no longer has its session, so a new one is handed the history.");
                    task.reporter.tell(Report::Agent(Witnessed::Notice(notice)));
                    task.reporter.tell(Report::Agent(Witnessed::Remember(task.memory.clone())));
                }
                return Ok(());
            }
            Cause::LoggedOut
                if !std::mem::replace(&mut tries.has_renewed, true) && self.launcher.renew_login().await =>
            {
                return Ok(());
            }
            Cause::LoggedOut => return failed(&format!("It is not logged in. Log in with {}.", facts.login)),
            Cause::Limit(reset) if time_until(reset) > LONGEST_RESET => {
                return failed(&format!("The limit resets in {}.", text::duration(time_until(reset))));
            }
            Cause::Limit(reset) if time_until(reset) > backoff => time_until(reset),
            Cause::Limit(_) | Cause::Passing if tries.retries < MOST_RETRIES => {
                tries.retries += 1;
                backoff
            }
            _ => return failed(&format!("Check it with `untilmet doctor --agent {name}`.")),
        };
        task.reporter.tell(Report::Link(Progress::Retry(delay, format!("{name}: {message}"))));
        // By the wall clock, which also runs while the machine sleeps.
        let until = chrono::Utc::now() + delay;
        while !time_until(until).is_zero() {
            sleep(time_until(until).min(FIRST_DELAY)).await;
        }
        // The login may have expired meanwhile.
        tries.has_renewed = false;
        Ok(())
    }
}

async fn start(launcher: &Launcher, role: Role, task: &Task) -> Result<Run, Trouble> {
    let mut run = launcher.start(role, task.memory.session.clone()).await?;
    run.total = task.memory.total;
    Ok(run)
}
