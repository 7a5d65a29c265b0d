//! Runs a program for untilmet itself: confined like a command, with no shell, and with its output unchanged.

use std::{
    io,
    path::Path,
    process::{Output, Stdio},
};

use tokio::io::AsyncWriteExt;

use super::{Launch, Shell, reaper::kill_soon};

/// Kills the program unless it has exited.
struct ProcessGuard<'a> {
    shell: &'a Shell,
    group: Option<nix::unistd::Pid>,
}

impl Shell {
    /// Dropping the future kills the program with its children.
    pub(crate) async fn run_program(&self, program: &str, launch: &Launch, input: &[u8]) -> io::Result<Output> {
        let mut command = self.sandbox.command(Path::new(program))?;
        command.args(&launch.arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, group) = self.spawn(command, Some(launch))?;
        let (mut guard, stdin) = (ProcessGuard { shell: self, group }, child.stdin.take());
        let write_input = async move { stdin?.write_all(input).await.ok() };
        let (output, _) = tokio::join!(child.wait_with_output(), write_input);
        guard.group = None;
        output
    }
}

impl Drop for ProcessGuard<'_> {
    fn drop(&mut self) {
        self.group.into_iter().for_each(kill_soon);
        self.shell.forget_ended_commands();
    }
}
