//! The OS sandbox in which tools and gates run.

mod hidden;
#[cfg(target_os = "linux")]
mod linux;
mod modes;
mod paths;
mod policy;
#[cfg(target_os = "linux")]
mod rules;
#[cfg(target_os = "linux")]
mod scope;
// Compiled everywhere, so that it cannot rot unseen.
#[cfg_attr(target_os = "linux", expect(dead_code))]
mod seatbelt;
mod watch;

use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
};

use super::shell::Variable;
#[cfg(target_os = "linux")]
use linux as os;
#[cfg(target_os = "linux")]
pub(super) use linux::{CAP_SYS_PTRACE, give_up};
pub(crate) use modes::ModeGuard;
pub(crate) use os::NAME;
pub(crate) use paths::{expand_home_path, resolve, resolve_all};
pub(crate) use policy::{Policy, cargo_home};
#[cfg(not(target_os = "linux"))]
use seatbelt as os;
pub(crate) use watch::PathWatch;

/// An SSH agent signs with the keys that the sandbox hides.
pub(super) const SSH_AGENT_VARIABLE: &str = "SSH_AUTH_SOCK";

/// How tools and gates are confined. By default they are, with the network open.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SandboxOptions {
    /// No sandbox at all.
    pub disabled: bool,
    /// More folders that may be written.
    pub allow_write: Vec<PathBuf>,
    /// More paths that may not be read.
    pub hide: Vec<PathBuf>,
    /// No sockets but Unix ones.
    pub no_network: bool,
    /// Variables that commands get although they look like keys, and `SSH_AUTH_SOCK` if they are to use the SSH agent.
    pub pass_env: Vec<String>,
    /// Where no sandbox is to be had, send [`Event::Approval`](crate::Event::Approval) before each command
    /// instead of refusing to start.
    pub ask_if_unavailable: bool,
    /// The session store, which is also among `hide`.
    pub(crate) store: Option<PathBuf>,
}

/// Why the sandbox cannot be set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SandboxError {
    /// The system offers none.
    #[error("no sandbox is available: {0}. Pass --no-sandbox to run commands unconfined")]
    Unavailable(String),
    /// A folder that is to be writable is not there.
    #[error("cannot allow writes to {0}: {1}. Create the folder first")]
    NoSuchFolder(PathBuf, #[source] io::Error),
    /// The workspace would have to be writable and hidden at once.
    #[error(
        "the workspace overlaps {0}, which the sandbox must hide. Start in a project's folder, or pass --no-sandbox"
    )]
    WorkspaceHoldsSecret(PathBuf),
}

/// What a program may do beyond a command.
#[derive(Default)]
pub(crate) struct Grants {
    pub(crate) writable: Vec<PathBuf>,
    /// Its own credentials.
    pub(crate) unhidden: Vec<PathBuf>,
    /// Folders in which it may make and remove empty folders, as locks.
    pub(crate) lockable: Vec<PathBuf>,
}

#[derive(Default)]
pub(crate) struct Sandbox {
    /// What the file tools check, also where nothing enforces it on commands.
    pub(crate) policy: Option<Policy>,
    enforcer: Option<os::Enforcer>,
    needs_approval: bool,
    pub(super) pass_env: Vec<String>,
    store: Option<PathBuf>,
    /// The top of the workspace.
    pub(crate) root: PathBuf,
}

/// The workspace from which a copy or a worktree was made, as far as commands there are kept from it.
#[derive(Default)]
pub(crate) struct Original {
    /// Its files cannot be read, so that no test passes on its source by mistake.
    pub(crate) root: PathBuf,
    /// The exceptions: installed packages, build output, and linked files.
    pub(crate) readable: Vec<PathBuf>,
    /// What else the copy leads to, and must not write.
    pub(crate) read_only: Vec<PathBuf>,
    /// The TCP ports of its servers.
    pub(crate) ports: Vec<u16>,
}

impl Sandbox {
    /// `original` is set for a worktree.
    pub(crate) fn new(root: &Path, options: &SandboxOptions, original: Option<Original>) -> Result<Self, SandboxError> {
        let open = Self {
            pass_env: options.pass_env.clone(),
            store: options.store.clone(),
            root: root.into(),
            ..Self::default()
        };
        if options.disabled {
            return Ok(open);
        }
        let policy = original.into_iter().fold(Policy::new(root, options)?, Policy::without_source);
        match os::Enforcer::new(&policy) {
            Err(why) if !options.ask_if_unavailable => Err(SandboxError::Unavailable(why)),
            enforcer => {
                Ok(Self { policy: Some(policy), needs_approval: enforcer.is_err(), enforcer: enforcer.ok(), ..open })
            }
        }
    }

    /// The same for a copy at `root` in `scratch`. It guards the `original` even if the user wants no sandbox.
    pub(crate) fn for_copy(&self, root: &Path, scratch: &Path, original: Original) -> io::Result<Self> {
        let policy = self.policy.clone().unwrap_or_else(Policy::open).for_copy(scratch, original);
        match os::Enforcer::new(&policy) {
            Err(why) if self.is_enforced() => Err(io::Error::other(why)),
            enforcer => Ok(Self {
                policy: Some(policy),
                enforcer: enforcer.ok(),
                needs_approval: self.needs_approval,
                root: root.into(),
                ..Self::default()
            }),
        }
    }

    /// A command for a program with `grants`, to which `read_only` is closed even if the user wants no sandbox.
    pub(super) fn command_with(
        &self,
        program: &Path,
        grants: &Grants,
        read_only: Option<&Path>,
    ) -> io::Result<Command> {
        let policy = self.policy.clone().or_else(|| read_only.map(|_| Policy::open()));
        match policy.map(|policy| os::Enforcer::new(&policy.with(grants, read_only))) {
            Some(Ok(enforcer)) => enforcer.command(program),
            Some(Err(why)) if self.is_enforced() => Err(io::Error::other(why)),
            _ => Ok(Command::new(program)),
        }
    }

    /// Whether the system will keep a scratch copy's commands from writing the originals.
    pub(crate) fn can_guard_originals(&self) -> bool {
        self.is_enforced() || os::Enforcer::new(&Policy::open()).is_ok()
    }

    pub(crate) fn is_enforced(&self) -> bool {
        self.enforcer.is_some()
    }

    /// Whether a sandbox is wanted and missing, so that each command needs the user's approval.
    pub(crate) fn needs_approval(&self) -> bool {
        self.needs_approval
    }

    /// The variables that send programs to folders that they may write, such as `temp`, and those to remove.
    pub(super) fn environment(&self, temp: &Path) -> Vec<Variable> {
        let Some(policy) = &self.policy else { return Vec::new() };
        // Nothing new can be made at the top of a folder that holds something hidden.
        let is_split =
            policy.hidden.iter().chain(&policy.unreadable).any(|path| path.starts_with(std::env::temp_dir()));
        let folders = policy::tool_folders()
            .chain(policy::pin_pnpm_store(&self.root))
            .chain(is_split.then(|| ("TMPDIR", temp.to_owned())));
        let removed = self.withholds_ssh_agent().then(|| (SSH_AGENT_VARIABLE.into(), None));
        folders.map(|(name, folder)| (name.into(), Some(folder.into()))).chain(removed).collect()
    }

    pub(super) fn withholds_ssh_agent(&self) -> bool {
        let is_passed = self.pass_env.iter().any(|name| name == SSH_AGENT_VARIABLE);
        self.policy.is_some() && !is_passed && std::env::var_os(SSH_AGENT_VARIABLE).is_some()
    }

    pub(super) fn create_mode_guard(&self) -> ModeGuard {
        ModeGuard::new(self.policy.as_ref().map(|policy| policy.hidden.clone()).unwrap_or_default(), self.store.clone())
    }

    pub(super) fn command(&self, program: &Path) -> io::Result<Command> {
        self.enforcer.as_ref().map_or_else(|| Ok(Command::new(program)), |enforcer| enforcer.command(program))
    }

    /// Starts what [`command`](Self::command) made.
    pub(super) fn spawn(&self, command: Command) -> io::Result<tokio::process::Child> {
        let mut command = tokio::process::Command::from(command);
        match &self.enforcer {
            Some(enforcer) => enforcer.spawn(command),
            None => command.spawn(),
        }
    }

    pub(crate) fn confine_thread(&self) -> io::Result<()> {
        self.enforcer.as_ref().map_or(Ok(()), os::Enforcer::confine_thread)
    }
}
