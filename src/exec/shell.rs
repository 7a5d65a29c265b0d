//! Runs commands for the `bash` tool, background jobs and gates.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use nix::unistd::Pid;
use tokio::process::Child;

use super::{
    Exit, Launch, Viewer, background,
    keys::{self, Withheld},
    ports, python,
    reaper::{Reaper, list_descendants},
    remarks,
    running::Running,
    sandbox::{ModeGuard, Sandbox},
    temp::{self, ScratchDirectory},
};
use crate::{history::EXIT_LINE, mutex::locked, secrets::Secrets};

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// Older files of long output are removed, so that a night's work cannot fill the disk.
const SAVED_OUTPUTS: usize = 20;

/// Nobody is there to page, edit or type a password.
const UNATTENDED: [(&str, &str); 8] = [
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

/// Which part of long output is kept.
#[derive(Clone, Copy)]
pub(crate) enum Excerpt {
    /// This many bytes of head and tail, with the whole in a file.
    Ends(usize),
    Tail(usize),
}

pub(crate) struct Ran {
    pub(crate) exit: Exit,
    pub(crate) output: String,
    /// What the harness has to say about it, and the exit code.
    pub(crate) ending: String,
}

impl Ran {
    pub(crate) fn text(&self) -> String {
        let gap = if self.output.is_empty() || self.output.ends_with('\n') { "" } else { "\n" };
        format!("{}{gap}{}", self.output, self.ending)
    }
}

/// A variable to set, or with `None` to remove.
pub(crate) type Variable = (OsString, Option<OsString>);

pub(crate) struct Shell {
    pub(crate) workspace: PathBuf,
    pub(crate) sandbox: Sandbox,
    /// A temp folder of this session.
    pub(crate) temp: PathBuf,
    pub(crate) secrets: Secrets,
    pub(crate) mode_guard: Arc<ModeGuard>,
    withheld: Withheld,
    environment: Vec<Variable>,
    past: Past,
    /// Shows that `temp` is in use.
    _lock: Option<std::fs::File>,
    /// `None` once it is closed.
    reaper: Mutex<Option<Reaper>>,
}

/// What a shell remembers of its commands.
#[derive(Default)]
struct Past {
    commands: AtomicU64,
    /// The files of long output.
    saved: Mutex<Vec<PathBuf>>,
    /// Whether the workspace has been searched for the names of withheld variables.
    searched: AtomicBool,
}

impl Shell {
    /// `temp` must exist before `sandbox` is made, and is removed at the end.
    pub(crate) fn new(
        workspace: PathBuf,
        sandbox: Sandbox,
        temp: PathBuf,
        secrets: Secrets,
        key_variables: &[String],
    ) -> Self {
        background::spawn(temp::remove_abandoned);
        Self {
            withheld: Withheld::new(&secrets, key_variables, &sandbox.pass_env),
            environment: sandbox.environment(&temp),
            mode_guard: sandbox.create_mode_guard().into(),
            past: Past::default(),
            _lock: temp::hold(&temp).ok(),
            reaper: Mutex::new(Some(Reaper::new(temp.clone()))),
            workspace,
            sandbox,
            temp,
            secrets,
        }
    }

    /// The shell of a copy in `scratch`, which keeps the same secrets.
    pub(crate) fn for_copy(&self, workspace: PathBuf, sandbox: Sandbox, scratch: ScratchDirectory) -> io::Result<Self> {
        let temp = scratch.path.join("tmp");
        std::fs::create_dir(&temp)?;
        Ok(Self {
            environment: [self.environment.clone(), vec![("TMPDIR".into(), Some(temp.clone().into()))]].concat(),
            secrets: self.secrets.clone(),
            withheld: self.withheld.clone(),
            mode_guard: self.mode_guard.clone(),
            past: Past::default(),
            _lock: Some(scratch.lock),
            reaper: Mutex::new(Some(scratch.reaper)),
            workspace,
            sandbox,
            temp,
        })
    }

    /// The environment of its commands, before keys are withheld.
    pub(crate) fn list_variables(&self) -> BTreeMap<OsString, OsString> {
        let inherited = std::env::vars_os().map(|(name, value)| (name, Some(value)));
        let all: BTreeMap<_, _> = inherited.chain(self.environment.clone()).collect();
        all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    pub(crate) fn add_variables(&mut self, variables: Vec<Variable>) {
        self.environment.extend(variables);
    }

    /// The TCP ports on which its jobs, and any programs that its commands have left running, listen.
    pub(crate) fn find_listening_ports(&self) -> Vec<u16> {
        let leaders = locked(&self.reaper).as_ref().map(|reaper| reaper.groups.clone()).unwrap_or_default();
        ports::find_listening_ports(&list_descendants(&leaders))
    }

    /// Kills its commands and removes its folder, in the background. No command starts after this.
    pub(crate) fn close(&self) {
        if let Some(reaper) = locked(&self.reaper).take() {
            background::spawn(move || drop(reaper));
        }
    }

    /// Dropping the future kills the command with its children.
    pub(crate) async fn run(self: Arc<Self>, command: String, limit: Duration, excerpt: Excerpt) -> Ran {
        self.run_for(None, command, limit, excerpt).await
    }

    /// The same, while `viewer` is shown its output.
    pub(crate) async fn run_for(
        self: Arc<Self>,
        viewer: Option<Viewer>,
        command: String,
        limit: Duration,
        excerpt: Excerpt,
    ) -> Ran {
        match self.start(&command) {
            Ok(running) => running.finish(Some(limit), excerpt, viewer).await,
            Err(error) => Ran {
                exit: Exit::Code(126),
                output: format!("Cannot run bash: {error}"),
                ending: format!("{EXIT_LINE}126"),
            },
        }
    }

    pub(super) fn start(self: &Arc<Self>, script: &str) -> io::Result<Running> {
        let (reader, writer) = io::pipe()?;
        let mut command = self.sandbox.command(Path::new("bash"))?;
        let has_hook = self.environment.iter().any(|(name, _)| name == python::PYTHON_HOOK);
        let to_run = if has_hook { python::keep_python_hook(script) } else { script.into() };
        command.args(["-c", "--", &to_run]).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let (child, group) = self.spawn(command, None)?;
        Running::new(self.clone(), script.into(), child, group, reader)
    }

    /// Starts a command, or the program of `launch`, in a process group of its own.
    pub(super) fn spawn(&self, mut command: Command, launch: Option<&Launch>) -> io::Result<(Child, Option<Pid>)> {
        let mut slot = locked(&self.reaper);
        let reaper = slot.as_mut().ok_or_else(|| io::Error::other("its folder has been removed"))?;
        reaper.watch()?;
        command.current_dir(&self.workspace).envs(UNATTENDED).envs(launch.map(|_| reaper.mark()));
        for (name, value) in self.environment.iter().chain(launch.into_iter().flat_map(|launch| &launch.environment)) {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.env("PWD", &self.workspace);
        let is_passed =
            |name: &&OsString| *name != keys::OWN_VARIABLE && launch.is_some_and(|it| it.keys.contains(name));
        self.withheld.0.iter().filter(|name| !is_passed(name)).for_each(|name| _ = command.env_remove(name));
        let (mut enlist, holds_keys) = (reaper.enlistment()?, !self.withheld.0.is_empty());
        let prepare = move || {
            if holds_keys {
                keys::give_up_tracing();
            }
            enlist()
        };
        // SAFETY: between fork and exec, `prepare` makes system calls and neither allocates nor locks.
        unsafe { command.pre_exec(prepare) };
        // The command may print a credential file, and then delete it.
        self.secrets.refresh();
        self.mode_guard.begin_process();
        let child = self.sandbox.spawn(command).inspect_err(|_| _ = self.mode_guard.end_process())?;
        let group = child.id().and_then(|id| id.try_into().ok()).map(Pid::from_raw);
        reaper.update(group);
        Ok((child, group))
    }

    /// Saves `text`, which is too long to show whole, in `temp`. Returns a clause that names the file, or nothing.
    pub(crate) fn save_long_text(&self, prefix: &str, suffix: &str, text: &str) -> String {
        let save = || {
            let mut file = tempfile::Builder::new().prefix(prefix).suffix(suffix).tempfile_in(&self.temp).ok()?;
            io::Write::write_all(&mut file, text.as_bytes()).ok()?;
            Some(format!("; the whole is in {}", file.keep().ok()?.1.display()))
        };
        save().unwrap_or_default()
    }

    /// A new name for the file of a command's long output.
    pub(super) fn output_path(&self) -> PathBuf {
        self.temp.join(format!("output-{}.txt", self.past.commands.fetch_add(1, Ordering::Relaxed)))
    }

    pub(super) fn remember_saved(&self, path: PathBuf) {
        let mut saved = locked(&self.past.saved);
        saved.push(path);
        if saved.len() > SAVED_OUTPUTS {
            let oldest = saved.remove(0);
            background::spawn(move || _ = std::fs::remove_file(oldest));
        }
    }

    /// The withheld variables that a failed command may have needed.
    ///
    /// A silent failure is put down to one that the project names: each time for a gate or a job, else only once.
    pub(super) async fn missed_variables(&self, command: &str, output: &str, excerpt: Excerpt) -> Vec<String> {
        let (withheld, workspace) = (self.withheld.passable(), self.workspace.clone());
        let suspects = remarks::suspects(&withheld, command, output);
        let told = || matches!(excerpt, Excerpt::Ends(_)) && self.past.searched.swap(true, Ordering::Relaxed);
        if withheld.is_empty() || !suspects.is_empty() || told() {
            return suspects;
        }
        background::off_thread(move |_| remarks::used_in(&workspace, withheld)).await.unwrap_or_default()
    }

    /// Follows each [`spawn`](Self::spawn) once. Returns a report if the process changed the mode of a hidden path.
    pub(super) fn forget_ended_commands(&self) -> Option<String> {
        locked(&self.reaper).iter_mut().for_each(|reaper| reaper.update(None));
        self.mode_guard.end_process()
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        self.close();
    }
}
