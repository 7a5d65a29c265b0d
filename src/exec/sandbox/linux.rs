//! Confines commands with Landlock, and with a seccomp filter that turns the network off.

use std::{
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::Command,
    sync::{Mutex, OnceLock},
};

use landlock::RulesetCreated;
use nix::libc;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use tokio::process::Child;

use super::{
    Policy,
    rules::{self, Rules},
    scope::ScopedThread,
};
use crate::mutex::locked;

pub(crate) const NAME: &str = "Landlock";

pub(crate) const CAP_SYS_PTRACE: libc::c_ulong = 19;
/// With these root reads any process's environment or memory in spite of Landlock, or types into a terminal:
/// `CAP_SYS_MODULE`, `CAP_SYS_RAWIO`, `CAP_SYS_ADMIN`, `CAP_PERFMON` and `CAP_BPF`.
const PRYING: [libc::c_ulong; 5] = [16, 17, 21, 38, 39];

pub(super) struct Enforcer {
    policy: Policy,
    /// Made for the first command, so that the first request does not wait for them.
    rules: Mutex<Option<Rules>>,
    port_rules: Option<RulesetCreated>,
    no_network: Option<BpfProgram>,
    starter: OnceLock<Option<ScopedThread>>,
}

impl Enforcer {
    pub(super) fn new(policy: &Policy) -> Result<Self, String> {
        rules::empty_set().map_err(|_| "this kernel has no Landlock (Linux 5.19 or later, with it enabled)")?;
        let no_network = (!policy.network).then(network_filter).transpose().map_err(|error| error.to_string())?;
        let port_rules = (!policy.closed_ports.is_empty()).then(|| rules::close_ports(&policy.closed_ports));
        let port_rules = port_rules.transpose().map_err(|error| error.to_string())?;
        Ok(Self { policy: policy.clone(), rules: Mutex::default(), port_rules, no_network, starter: OnceLock::new() })
    }

    pub(super) fn command(&self, program: &Path) -> io::Result<Command> {
        let (mut rules, no_network) = (Some(self.current_rules()?), self.no_network.clone());
        let mut port_rules = self.port_rules.as_ref().map(RulesetCreated::try_clone).transpose()?;
        let prying: &[_] = if self.policy.isolates { &PRYING } else { &[] };
        let mut command = Command::new(program);
        let confine = move || {
            give_up(prying);
            rules.take().and_then(|rules| rules.restrict_self().ok()).ok_or(io::ErrorKind::PermissionDenied)?;
            port_rules
                .take()
                .map(RulesetCreated::restrict_self)
                .transpose()
                .map_err(|_| io::ErrorKind::PermissionDenied)?;
            let filtered = no_network.as_deref().map_or(Ok(()), seccompiler::apply_filter);
            filtered.map_err(|_| io::ErrorKind::PermissionDenied.into())
        };
        // SAFETY: between fork and exec, `confine` makes system calls and neither allocates nor locks.
        unsafe { command.pre_exec(confine) };
        Ok(command)
    }

    pub(super) fn spawn(&self, mut command: tokio::process::Command) -> io::Result<Child> {
        match self.starter.get_or_init(|| self.policy.isolates.then(ScopedThread::start).flatten()) {
            Some(thread) => thread.spawn(command),
            None => command.spawn(),
        }
    }

    /// For good: use it on a thread that ends with its job.
    pub(super) fn confine_thread(&self) -> io::Result<()> {
        self.current_rules()?.restrict_self().map(drop).map_err(io::Error::other)
    }

    fn current_rules(&self) -> io::Result<RulesetCreated> {
        let mut rules = locked(&self.rules);
        if !rules.as_ref().is_some_and(Rules::are_current)
            && let Ok(new) = Rules::new(&self.policy, rules.as_ref())
        {
            *rules = Some(new);
        }
        rules.as_ref().ok_or_else(|| io::Error::other("the sandbox's rules could not be made"))?.set.try_clone()
    }
}

/// The next program that this thread runs will lack these capabilities. Only root has any to give up.
pub(crate) fn give_up(capabilities: &[libc::c_ulong]) {
    // SAFETY: the call takes numbers only.
    capabilities.iter().for_each(|capability| _ = unsafe { libc::prctl(libc::PR_CAPBSET_DROP, *capability) });
}

/// Landlock's own network rules leave UDP open.
fn network_filter() -> Result<BpfProgram, seccompiler::BackendError> {
    let not_unix = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, libc::AF_UNIX as u64)?;
    let denied = [(libc::SYS_socket, vec![SeccompRule::new(vec![not_unix])?]), (libc::SYS_io_uring_setup, vec![])];
    let refusal = SeccompAction::Errno(libc::EACCES as u32);
    SeccompFilter::new(denied.into(), SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}
