//! Puts a session together, new or from the store.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::sync::{mpsc, watch};

use super::{
    Event, Handle, Session, SessionBuilder, StartError,
    builder::Engine,
    driver::{Driver, Mode, Settings},
    files::Files,
    inbox::Inbox,
    journal::Journal,
    recent,
    record::{COMPACTED_MESSAGES, Record},
    state::{Preface, State},
    timekeeper::Timekeeper,
    toolbox::offer_the_same,
    tuning::Recipe,
};
use crate::{
    exec::{SandboxError, SandboxOptions, Shell, TEMP_PREFIX, sandbox::Sandbox},
    history::Entry,
    instructions,
    provider::{Conversation, Endpoint, Head, Link, LinkState, Presets, Provider},
    repository,
    secrets::{self, Secrets},
    store::{Lock, Store, StoreError},
    tools::Toolbox,
    worker::{self, AbsentWorker, AgentWorker, AuditModel, BuiltIn, Worker},
    workspace::{Clock, LegacyGoal, Location, Tracker, WorktreeOrigin, find_root},
};

/// A session as the store has it.
#[derive(Default)]
struct Stored {
    workspace: PathBuf,
    /// With none, the session is new.
    preface: Option<Preface>,
    state: State,
    history: Vec<Entry>,
    compacted: Vec<Entry>,
    legacy: Option<LegacyGoal>,
}

impl Stored {
    /// Returns a notice if the state refers to a key that is no longer set.
    fn resolve_key_references(&mut self, secrets: &Secrets) -> Option<String> {
        self.preface.iter_mut().for_each(|preface| _ = secrets.resolve_references(preface));
        self.history.iter_mut().chain(&mut self.compacted).for_each(|entry| _ = secrets.resolve_references(entry));
        let notice = "The goal or a message contained untilmet's own key, which is not stored and is no longer set. \
            Set that key again, or replace each gate that contains `[key sha256:…]`.";
        (!secrets.resolve_references(&mut self.state)).then(|| notice.into())
    }
}

/// A session's id, its store with its lock, and what the store has of it.
type Opened = (String, Option<(Store, Lock)>, Stored);

/// What a worker is made of.
pub(super) struct Parts<'a> {
    pub(super) id: &'a str,
    pub(super) preface: &'a Preface,
    pub(super) shell: Option<&'a Arc<Shell>>,
    pub(super) clock: &'a Arc<Clock>,
}

/// A worker, its empty history, and the server and model that the history is written for.
pub(super) type Staffed = (Arc<dyn Worker>, Conversation, (String, String));

impl SessionBuilder {
    /// Starts the session as a task of the current tokio runtime. It is idle until its [`Handle`] gives it work.
    pub fn start(mut self) -> Result<Session, StartError> {
        let runtime = tokio::runtime::Handle::try_current()
            .map_err(|_| StartError::Incomplete("a session needs a tokio runtime"))?;
        self.check()?;
        let mut secrets = match &self.engine {
            Engine::Model(endpoint) => endpoint.secrets()?,
            Engine::Agent(agent) => {
                // Nobody could approve its commands one by one.
                (self.sandbox.ask_if_unavailable, self.built_in_tools) = (false, true);
                agent.secrets()
            }
            Engine::Absent => Secrets::default(),
        };
        secrets.extend(self.auditor.as_ref().map(Endpoint::secrets).transpose()?.unwrap_or_default());
        self.mcp_servers.iter().for_each(|server| secrets.extend(server.collect_secrets()));
        let mut workspace = self.workspace.as_deref().map(real_path).transpose()?;
        let (id, store, mut stored) = self.open_store(workspace.as_deref().unwrap_or(Path::new("")), &secrets)?;
        if workspace.is_some() && stored.workspace.is_absolute() {
            workspace = Some(real_path(&stored.workspace)?);
        }
        secrets.discover(workspace.as_deref());
        let mut notices = self.keep_own_keys_back();
        notices.extend(stored.resolve_key_references(&secrets));

        let ((orders, order_port), (event_port, events)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let mut journal =
            Journal::new(id.clone(), workspace.clone().unwrap_or_default(), store, secrets.clone(), event_port);
        notices.into_iter().for_each(|text| journal.emit(Event::Notice { text }));
        let workspace = workspace.map(|home| self.open_worktree(home, &mut stored.state, &mut journal)).transpose()?;
        if stored.state.worktree.is_some() {
            secrets.discover(workspace.as_deref());
        }
        let origin = stored.state.worktree_origin.as_ref();
        let worktree = origin.and_then(|origin| Some((repository::top(&journal.workspace)?, origin)));
        let shell =
            workspace.clone().map(|it| self.create_shell(it, &self.sandbox, secrets.clone(), worktree)).transpose()?;
        shell.iter().for_each(|shell| journal.attach_shell(shell));
        let toolbox = self.toolbox(shell.as_ref(), &secrets)?;
        let preface = self.preface(stored.preface.take(), &toolbox, shell.as_deref(), &mut journal);
        let clock = Arc::new(Clock::new().map_err(|error| StartError::Folder(std::env::temp_dir(), error))?);
        let parts = Parts { id: &id, preface: &preface, shell: shell.as_ref(), clock: &clock };
        let (worker, empty, served_by) = self.worker(&parts, toolbox.clone(), &mut stored.state)?;

        let tracker =
            shell.as_ref().map(|shell| self.create_tracker(&id, shell, &clock, &mut stored.state)).transpose()?;

        let (goal_port, goal) = watch::channel(None);
        let gives_instructions = self.built_in_tools && self.system.is_none() && self.endpoint().is_some();
        let recent = recent::recall(&stored.history);
        let mut driver = Driver {
            worker,
            mode: Mode::Stopped,
            state: stored.state,
            inbox: Inbox::new(order_port),
            journal,
            record: Record::new(&empty, stored.history, stored.compacted),
            jobs: Default::default(),
            repeats: Default::default(),
            time: Timekeeper::new(goal_port),
            is_mid_turn: false,
            agents_calls: Vec::new(),
            settings: Settings {
                prompts: self.prompts.clone(),
                gate_timeout: self.gate_timeout,
                audits: self.audits && self.built_in_tools,
                gives_instructions,
                served_by,
            },
            files: Files::new(shell.clone(), tracker, clock.clone()),
            recipe: Recipe { builder: self, preface, shell, clock, toolbox, successor: None },
        };
        driver.recover_from_restart(stored.legacy);
        Ok(Session {
            id,
            workspace,
            recent,
            handle: Handle { orders, goal, queue: driver.inbox.queue.subscribe() },
            events,
            task: runtime.spawn(driver.run()),
        })
    }

    pub(super) fn worker(&self, parts: &Parts, toolbox: Toolbox, state: &mut State) -> Result<Staffed, StartError> {
        match (&self.engine, parts.shell) {
            (Engine::Absent, _) => {
                let served_by = state.served_by.clone().unwrap_or_default();
                Ok((Arc::new(AbsentWorker(state.link.clone())), worker::empty_history(), served_by))
            }
            (Engine::Model(_), _) if state.agent.is_some() => {
                Err(StartError::Incomplete("an agent has worked in this session, so only an agent can go on with it"))
            }
            (Engine::Model(endpoint), _) => self.built_in(endpoint, parts, toolbox, state.link.clone()),
            (Engine::Agent(_), None) => Err(StartError::Incomplete("an agent needs a workspace")),
            (Engine::Agent(agent), Some(shell)) => {
                let auditor =
                    self.auditor.as_ref().map(|endpoint| self.built_in(endpoint, parts, toolbox, LinkState::default()));
                let auditor = auditor.transpose()?.map(|(worker, ..)| worker);
                let worker = AgentWorker::new(agent.clone(), parts.id, shell.clone(), parts.clock.clone(), auditor);
                let worker = worker.map_err(StartError::Agent)?;
                state.agent = Some(state.agent.take().unwrap_or_default().for_agent(agent.kind()));
                Ok((Arc::new(worker), worker::empty_history(), (agent.kind().to_string(), String::new())))
            }
        }
    }

    fn built_in(
        &self,
        endpoint: &Endpoint,
        Parts { id, preface, shell, .. }: &Parts,
        toolbox: Toolbox,
        link: LinkState,
    ) -> Result<Staffed, StartError> {
        let empty = |endpoint| Conversation::new(Arc::new(Head::new(endpoint, &preface.system, &preface.tools, id)));
        let audit = shell.filter(|_| self.built_in_tools).map(|_| AuditModel {
            history: empty(self.auditor.as_ref().unwrap_or(endpoint)),
            endpoint: self.auditor.clone(),
        });
        let link = Link::new(Provider::new(endpoint.clone())?.into(), link);
        let served_by = (endpoint.shown_url(), endpoint.model.clone());
        Ok((Arc::new(BuiltIn::new(link, toolbox, audit)), empty(endpoint), served_by))
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        if let Engine::Model(endpoint) = &self.engine { Some(endpoint) } else { None }
    }

    /// Takes the variables that hold a key of this session out of those to be passed, and says so.
    fn keep_own_keys_back(&mut self) -> Vec<String> {
        let is_own = |name: &String| self.endpoint().into_iter().chain(&self.auditor).any(|it| it.has_key_in(name));
        let (own, others): (Vec<_>, _) = self.sandbox.pass_env.iter().cloned().partition(is_own);
        self.sandbox.pass_env = others;
        let why =
            |name| format!("Commands do not get {name}, which holds untilmet's own key. Give the project its own.");
        own.iter().map(why).collect()
    }

    fn check(&self) -> Result<(), StartError> {
        let problems = [
            (
                self.endpoint().into_iter().chain(&self.auditor).any(|endpoint| endpoint.model.is_empty()),
                "a session needs a model; name it with `Endpoint::with_model`",
            ),
            (self.built_in_tools && self.workspace.is_none(), "the built-in tools need a workspace"),
            (
                self.endpoint().is_none()
                    && (!self.tools.is_empty() || !self.mcp_servers.is_empty() || self.system.is_some()),
                "an agent has its own tools, MCP servers and system prompt",
            ),
            (self.wants_worktree && self.workspace.is_none(), "a worktree needs a workspace"),
            (self.resume.is_some() && self.store.is_none(), "only a stored session can be resumed"),
        ];
        problems
            .iter()
            .find(|(applies, _)| *applies)
            .map_or(Ok(()), |(_, problem)| Err(StartError::Incomplete(problem)))
    }

    fn preface(
        &self,
        stored: Option<Preface>,
        toolbox: &Toolbox,
        shell: Option<&Shell>,
        journal: &mut Journal,
    ) -> Preface {
        if let Some(mut preface) = stored {
            // The stored wording keeps the cache across an upgrade, unless the tools themselves are others.
            if !offer_the_same(&preface.tools, &toolbox.specs) {
                preface.tools.clone_from(&toolbox.specs);
            }
            return preface;
        }
        let (system, notices) =
            self.system.clone().map_or_else(|| instructions::system_prompt(shell), |it| (it, Vec::new()));
        // An agent reads its instructions by itself.
        notices.into_iter().filter(|_| self.endpoint().is_some()).for_each(|text| journal.emit(Event::Notice { text }));
        let preface = Preface { system: journal.secrets.hide(system), tools: toolbox.specs.clone() };
        journal.begin(&preface);
        preface
    }

    fn open_store(&mut self, workspace: &Path, secrets: &Secrets) -> Result<Opened, StartError> {
        let new_id = || std::iter::repeat_with(|| fastrand::digit(36)).take(10).collect::<String>();
        let Some(folder) = &self.store else { return Ok((new_id(), None, Stored::default())) };
        let settings = self.settings.take().map(|settings| secrets.hide_own_keys(settings.to_string()));
        let store = Store::open(folder)?.with_settings(settings);
        let folder = real_path(folder)?;
        self.sandbox.hide.push(folder.clone());
        self.sandbox.store = Some(folder.clone());
        self.own_files.folders.push(folder);
        let id = match &self.resume {
            Some(id) => store.find::<serde::de::IgnoredAny>(id.as_deref(), workspace)?.id,
            None => new_id(),
        };
        // Read only once it is locked, or the last driver could still add to it.
        let lock = store.lock(&id)?;
        let load = || {
            let row = store.find(Some(&id), workspace)?;
            Ok::<_, StoreError>(Stored {
                preface: Some(store.head(&id)?),
                history: store.history(&id)?,
                compacted: store.compacted(&id, COMPACTED_MESSAGES)?,
                legacy: store.legacy_goal(&id)?,
                workspace: row.workspace,
                state: row.state,
            })
        };
        let stored = self.resume.is_some().then(load).transpose()?.unwrap_or_default();
        Ok((id, Some((store, lock)), stored))
    }

    /// `worktree` has the checkout from which a worktree was made, if `workspace` is in one.
    pub(super) fn create_shell(
        &self,
        workspace: PathBuf,
        options: &SandboxOptions,
        secrets: Secrets,
        worktree: Option<(&Path, &WorktreeOrigin)>,
    ) -> Result<Arc<Shell>, StartError> {
        let describe_error = |error| StartError::Folder(std::env::temp_dir(), error);
        let temp = tempfile::Builder::new().prefix(TEMP_PREFIX).tempdir().map_err(describe_error)?;
        let create_sandbox =
            |root| Sandbox::new(root, options, worktree.map(|(checkout, origin)| origin.describe(checkout)));
        let root =
            if worktree.is_some() { repository::top(&workspace).unwrap_or(&workspace) } else { find_root(&workspace) };
        let sandbox = match create_sandbox(root) {
            // A repository of dotfiles may hold what must be hidden.
            Err(SandboxError::WorkspaceHoldsSecret(_)) if root != workspace => create_sandbox(&workspace),
            sandbox => sandbox,
        };
        let mut shell = Shell::new(workspace.clone(), sandbox?, temp.keep(), secrets, &self.key_variables());
        worktree
            .into_iter()
            .try_for_each(|(checkout, _)| WorktreeOrigin::redirect(&mut shell, checkout))
            .map_err(describe_error)?;
        Ok(shell.into())
    }

    fn create_tracker(
        &mut self,
        id: &str,
        shell: &Arc<Shell>,
        clock: &Arc<Clock>,
        state: &mut State,
    ) -> Result<Tracker, StartError> {
        let store = match &self.store {
            Some(directory) => real_path(directory)?.join("snapshots").join(id),
            None => shell.temp.join("snapshots"),
        };
        let location = Location {
            root: shell.sandbox.root.clone(),
            start_directory: shell.workspace.clone(),
            store,
            is_stored: self.store.is_some(),
            own: std::mem::take(&mut self.own_files),
            clock: clock.clone(),
        };
        Ok(Tracker::new(shell.clone(), location, &mut state.last_work))
    }

    pub(super) fn key_variables(&self) -> Vec<String> {
        self.endpoint().map_or_else(|| secrets::key_variables(&Presets::default()), |it| it.key_variables.clone())
    }
}

fn real_path(folder: &Path) -> Result<PathBuf, StartError> {
    folder.canonicalize().map_err(|error| StartError::Folder(folder.into(), error))
}
