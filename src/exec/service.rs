//! Programs that the user has configured, and that run beside a session: unconfined, but without its keys.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Child, Command},
    sync::{Arc, Mutex, MutexGuard},
};

use nix::unistd::Pid;

use super::{
    background,
    keys::{self, Withheld},
    reaper::{Reaper, kill_all},
};
use crate::{mutex::locked, secrets::Secrets};

/// Starts services, and sees to it that none outlives this process.
pub(crate) struct Launcher {
    withheld: Withheld,
    /// `None` once it is closed.
    reaper: Mutex<Option<Reaper>>,
}

/// Dropping it kills the process with its children, and waits for that.
pub(crate) struct Service {
    pub(crate) child: Child,
    group: Pid,
    launcher: Arc<Launcher>,
}

impl Launcher {
    pub(crate) fn new(secrets: &Secrets, key_variables: &[String]) -> io::Result<Arc<Self>> {
        let reaper = Reaper::new(tempfile::Builder::new().prefix("untilmet-").tempdir()?.keep());
        Ok(Arc::new(Self { withheld: Withheld::new(secrets, key_variables, &[]), reaper: Mutex::new(Some(reaper)) }))
    }

    fn reaper(&self) -> MutexGuard<'_, Option<Reaper>> {
        locked(&self.reaper)
    }

    /// `variables` are set even if they are keys, since the user has named them.
    pub(crate) fn start(self: &Arc<Self>, mut command: Command, variables: &[(String, String)]) -> io::Result<Service> {
        let mut slot = self.reaper();
        let reaper = slot.as_mut().ok_or_else(|| io::Error::other("the session has ended"))?;
        reaper.watch()?;
        self.withheld.0.iter().for_each(|name| _ = command.env_remove(name));
        command.envs(variables.iter().cloned());
        let mut enlist = reaper.enlistment()?;
        let prepare = move || {
            keys::give_up_tracing();
            enlist()
        };
        // SAFETY: between fork and exec, `prepare` makes system calls and neither allocates nor locks.
        let child = unsafe { command.pre_exec(prepare) }.spawn();
        let child = child.inspect_err(|_| reaper.update(None))?;
        let group = Pid::from_raw(child.id().cast_signed());
        reaper.update(Some(group));
        Ok(Service { child, group, launcher: self.clone() })
    }

    /// Kills its services, in the background. None starts after this.
    pub(crate) fn close(self: Arc<Self>) {
        background::spawn(move || drop(self.reaper().take()));
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        kill_all(self.group);
        _ = self.child.wait();
        self.launcher.reaper().iter_mut().for_each(|reaper| reaper.update(None));
    }
}
