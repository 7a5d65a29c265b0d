//! A program that is talked to through pipes, and is confined like a command but for what it is granted.

use std::{
    ffi::{OsStr, OsString},
    io::{self, PipeReader},
    os::unix::process::ExitStatusExt,
    path::Path,
    process::Stdio,
    sync::Arc,
};

use nix::unistd::Pid;
use tokio::{
    io::AsyncReadExt,
    process::{Child, ChildStderr, ChildStdin},
    task::JoinHandle,
};

use super::{Shell, reaper::kill_soon, sandbox::Grants, shell::Variable};

const COMPLAINT_BYTES: usize = 4096;

/// How to start a program.
#[derive(Default)]
pub(crate) struct Launch {
    pub(crate) arguments: Vec<OsString>,
    pub(super) environment: Vec<Variable>,
    /// The variables that it gets although they hold keys.
    pub(crate) keys: Vec<OsString>,
    pub(crate) grants: Grants,
    /// Whether it is kept from writing the workspace.
    pub(crate) is_read_only: bool,
}

impl Launch {
    pub(crate) fn add(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
    }

    pub(crate) fn set(&mut self, variable: &str, value: impl Into<OsString>) {
        self.environment.push((variable.into(), Some(value.into())));
    }

    pub(crate) fn unset(&mut self, variable: &str) {
        self.environment.push((variable.into(), None));
    }
}

/// Dropping it kills the program with its children.
pub(crate) struct Process {
    shell: Arc<Shell>,
    child: Child,
    /// Until it has exited by itself.
    group: Option<Pid>,
    complaint: JoinHandle<String>,
}

impl Process {
    /// May block. Also returns its stdout.
    pub(crate) fn start(shell: Arc<Shell>, program: &Path, mut launch: Launch) -> io::Result<(Self, PipeReader)> {
        // Nothing new can be made beside a read-only workspace, which may be in the temp folder.
        launch.set("TMPDIR", &shell.temp);
        let root = &shell.sandbox.root;
        let needs_it = [&shell.temp].into_iter().chain(&launch.grants.writable).any(|path| path.starts_with(root));
        let read_only = (launch.is_read_only && !needs_it).then_some(&**root);
        let (mut command, (output, writer)) =
            (shell.sandbox.command_with(program, &launch.grants, read_only)?, io::pipe()?);
        command.args(&launch.arguments).stdin(Stdio::piped()).stdout(writer).stderr(Stdio::piped());
        let (mut child, group) = shell.spawn(command, Some(&launch))?;
        let complaint = tokio::spawn(tail(child.stderr.take()));
        Ok((Self { shell, child, group, complaint }, output))
    }

    pub(crate) fn input(&mut self) -> Option<ChildStdin> {
        self.child.stdin.take()
    }

    /// Its exit code.
    pub(crate) async fn exited(&mut self) -> i32 {
        let status = self.child.wait().await;
        self.group = None;
        status.map_or(126, |status| status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
    }

    /// The end of its stderr, once that is closed.
    pub(crate) async fn complaint(mut self) -> String {
        (&mut self.complaint).await.unwrap_or_default()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.group.into_iter().for_each(kill_soon);
        self.shell.forget_ended_commands();
    }
}

async fn tail(pipe: Option<ChildStderr>) -> String {
    let (Some(mut pipe), mut kept) = (pipe, Vec::with_capacity(4 * COMPLAINT_BYTES)) else { return String::new() };
    while let Ok(1..) = pipe.read_buf(&mut kept).await {
        kept.drain(..kept.len().saturating_sub(COMPLAINT_BYTES));
    }
    String::from_utf8_lossy_owned(kept)
}
