//! Makes sure that no command outlives this process, even when it is killed outright.

use std::{
    io::{self, Write},
    os::{fd::AsFd, unix::process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, ChildStdin, Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::{Pid, setsid, write},
};

/// Keeps a list of groups, which a line replaces or with `+` extends, and acts on it when its input closes.
/// After a line `mark` it also looks for processes with the mark in their environment.
const WATCHER: &str = r#"trap '' HUP INT TERM
while read -r line; do case $line in +*) groups="$groups ${line#+}" ;; mark) marks=1 ;; *) groups=$line ;; esac; done
family() { kill -s STOP "$1" && for child in $(pgrep -P "$1"); do family "$child"; done; kill -s KILL "$1"; }
for group in $groups; do kill -s STOP -- "-$group" && family "$group"; kill -s KILL -- "-$group"; pkill -KILL -s "$group"; done
[ "$marks" ] && for pid in $(grep -lzxF "UNTILMET_RUN=$0" /proc/[0-9]*/environ | cut -d/ -f3); do kill -s KILL "$pid"; done
"#;
/// Some tools, such as Go, leave folders that are read-only.
const REMOVAL: &str = r#"rm -rf -- "$0" || { chmod -R u+rwx "$0"; rm -rf -- "$0"; }"#;
const REMOVAL_PATIENCE: Duration = Duration::from_millis(500);

/// Dropping it kills the commands and removes the folder, which takes time.
pub(super) struct Reaper {
    folder: PathBuf,
    /// Started for the first command.
    watcher: Option<Child>,
    pub(super) groups: Vec<Pid>,
}

impl Reaper {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, watcher: None, groups: Vec::new() }
    }

    /// One that watches from now on.
    pub(super) fn started(folder: PathBuf) -> io::Result<Self> {
        let mut reaper = Self::new(folder);
        reaper.watch().map(|()| reaper)
    }

    /// What a new process does before it runs its command: it leads a session of its own, which has no terminal,
    /// and tells the watcher so itself, since this process could be killed before it does.
    pub(super) fn enlistment(&self) -> io::Result<impl FnMut() -> io::Result<()> + use<>> {
        let input = self.input().ok_or(io::ErrorKind::BrokenPipe)?.as_fd().try_clone_to_owned()?;
        Ok(move || {
            let mut line = io::Cursor::new([0; 16]);
            writeln!(line, "+{}", setsid()?)?;
            Ok(write(&input, &line.get_ref()[..line.position() as usize]).map(drop)?)
        })
    }

    /// Starts the watcher, or another: a command can kill it, and must not thereby stop all later ones.
    pub(super) fn watch(&mut self) -> io::Result<()> {
        if !self.watcher.as_mut().is_some_and(|watcher| matches!(watcher.try_wait(), Ok(None))) {
            self.watcher = Some(script(&format!("{WATCHER}{REMOVAL}"), &self.folder).stdin(Stdio::piped()).spawn()?);
            self.update(None);
        }
        Ok(())
    }

    /// A variable for a program that puts its commands in sessions of their own, so that what they leave is found.
    pub(super) fn mark(&self) -> (&'static str, PathBuf) {
        self.input().into_iter().for_each(|mut input| _ = input.write_all(b"mark\n"));
        ("UNTILMET_RUN", self.folder.clone())
    }

    fn input(&self) -> Option<&ChildStdin> {
        self.watcher.as_ref()?.stdin.as_ref()
    }

    /// Adds a group, and forgets the empty ones, whose numbers may be given to strangers.
    pub(super) fn update(&mut self, new: Option<Pid>) {
        self.groups.retain(|group| killpg(*group, None).is_ok());
        self.groups.extend(new);
        let line = self.groups.iter().map(|group| format!("{group} ")).collect::<String>() + "\n";
        if let Some(mut input) = self.input() {
            _ = input.write_all(line.as_bytes());
        }
    }
}

fn script(text: &str, folder: &Path) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", text]).arg(folder).current_dir("/").env_clear().env("PATH", "/usr/bin:/bin");
    shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    shell
}

pub(super) fn remove(folder: &Path) {
    if std::fs::remove_dir_all(folder).is_err() && folder.exists() {
        _ = script(REMOVAL, folder).status();
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        self.update(None);
        self.groups.drain(..).for_each(kill_all);
        self.update(None);
        // If this process exits first, the watcher removes the rest.
        let (folder, watcher, (done, removed)) = (self.folder.clone(), self.watcher.take(), mpsc::channel::<()>());
        _ = thread::Builder::new().spawn(move || {
            remove(&folder);
            watcher.into_iter().for_each(|mut watcher| _ = watcher.wait());
            drop(done);
        });
        _ = removed.recv_timeout(REMOVAL_PATIENCE);
    }
}

/// [`kill_all`], without waiting for it.
pub(super) fn kill_soon(leader: Pid) {
    // It does no more from now on. Finding its children takes longer.
    _ = killpg(leader, Signal::SIGSTOP);
    super::background::spawn(move || kill_all(leader));
}

/// Kills a command's group and, on Linux, those of its children that have left the group, as `timeout` does.
pub(super) fn kill_all(leader: Pid) {
    // Stopped, they start no more children while the others are looked for.
    _ = killpg(leader, Signal::SIGSTOP);
    let descendants = list_descendants(&[leader]);
    _ = killpg(leader, Signal::SIGKILL);
    descendants.into_iter().for_each(|pid| _ = kill(pid, Signal::SIGKILL));
}

/// The processes in the sessions of `leaders`, and all their children. Only Linux tells.
pub(super) fn list_descendants(leaders: &[Pid]) -> Vec<Pid> {
    let read_process = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        let fields = stat.rsplit_once(')')?.1.split_whitespace().skip(1);
        let mut ids = fields.map_while(|field| field.parse().ok().map(Pid::from_raw));
        Some((pid, ids.next()?, ids.nth(1)?))
    };
    let entries = std::fs::read_dir("/proc").into_iter().filter(|_| !leaders.is_empty()).flatten().flatten();
    let (mut others, mut found): (Vec<_>, _) = (entries.filter_map(read_process).collect(), leaders.to_vec());
    while let Some(index) =
        others.iter().position(|(_, parent, session)| found.contains(parent) || found.contains(session))
    {
        found.push(others.swap_remove(index).0);
    }
    found.split_off(leaders.len())
}
