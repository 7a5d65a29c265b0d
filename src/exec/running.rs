//! A command from its start to its end.

use std::{
    io::{self, PipeReader},
    os::unix::process::ExitStatusExt,
    sync::Arc,
    time::Duration,
};

use futures::future::OptionFuture;
use nix::unistd::{Pid, read};
use tokio::{io::AsyncReadExt, net::unix::pipe, process::Child, time::timeout};

use super::{
    Excerpt, Exit, Shell, Viewer, background,
    live::Live,
    output::Capture,
    reaper::{kill_all, kill_soon},
    remarks,
    shell::Ran,
};
use crate::{
    awake,
    history::{EXIT_LINE, REMARK},
    text,
};

/// How long output may trail the command, from a child that keeps the pipe open.
const TRAILING_OUTPUT: Duration = Duration::from_millis(40);
/// What a pipe holds, unless a program enlarges it.
const PIPE_BYTES: usize = 64 << 10;

pub(super) struct Running {
    shell: Arc<Shell>,
    command: String,
    child: Child,
    /// Until the command has ended by itself.
    pub(super) group: Option<Pid>,
    output: Option<pipe::Receiver>,
    is_released: bool,
}

impl Running {
    pub(super) fn new(
        shell: Arc<Shell>,
        command: String,
        child: Child,
        group: Option<Pid>,
        output: PipeReader,
    ) -> io::Result<Self> {
        let mut running = Self { shell, command, child, group, output: None, is_released: false };
        running.output = Some(pipe::Receiver::from_owned_fd(output.into())?);
        Ok(running)
    }

    pub(super) async fn finish(mut self, limit: Option<Duration>, excerpt: Excerpt, viewer: Option<Viewer>) -> Ran {
        let path = self.shell.output_path();
        let mut capture = match excerpt {
            Excerpt::Ends(bytes) => Capture::new(bytes, Some(path.clone())),
            Excerpt::Tail(bytes) => Capture::new(bytes, None),
        };
        capture.live = viewer.map(|viewer| Live::new(viewer, self.shell.secrets.clone()));
        let exit = self.wait(limit, &mut capture).await;
        self.read_rest(&mut capture).await;
        let output = self.shell.secrets.hide(capture.into_text().await);
        if path.exists() {
            self.shell.remember_saved(path);
        }

        let timed_out = format!("timed out after {}, and killed", text::duration(limit.unwrap_or_default()));
        let mut said = Vec::from_iter((exit == Exit::TimedOut).then_some(timed_out));
        said.extend(self.release_process());
        said.extend(remarks::on_sandbox(&self.shell.sandbox, &output, !exit.is_success()));
        if matches!(exit, Exit::Code(1..)) {
            said.extend(remarks::on_withheld(&self.shell.missed_variables(&self.command, &output, excerpt).await));
        }
        let said: String = said.iter().map(|remark| format!("{REMARK}{remark}]\n")).collect();
        Ran { exit, output, ending: format!("{said}{EXIT_LINE}{}", exit.code()) }
    }

    /// Idempotent. Returns a report if the command changed the mode of a hidden path.
    fn release_process(&mut self) -> Option<String> {
        if std::mem::replace(&mut self.is_released, true) { None } else { self.shell.forget_ended_commands() }
    }

    async fn wait(&mut self, limit: Option<Duration>, capture: &mut Capture) -> Exit {
        let ended = async {
            tokio::select! {
                status = self.child.wait() => status,
                () = read_into(capture, &mut self.output) => self.child.wait().await,
            }
        };
        let status = awake::timeout(limit.unwrap_or(Duration::MAX), ended).await.and_then(Result::ok);
        // After a stop, the timer can fire before the news of its end arrives.
        match (status.or_else(|| self.child.try_wait().ok()?), self.group.take()) {
            (Some(status), _) => Exit::Code(status.code().unwrap_or(128 + status.signal().unwrap_or(0))),
            (None, group) => {
                _ = background::off_thread(move |_| group.into_iter().for_each(kill_all)).await;
                Exit::TimedOut
            }
        }
    }

    async fn read_rest(&mut self, capture: &mut Capture) {
        _ = timeout(TRAILING_OUTPUT, read_into(capture, &mut self.output)).await;
        let Some(mut rest) = self.output.take() else { return };
        // That wait may have been spent stopped, with the command's last words still in the pipe.
        let mut last = vec![0; PIPE_BYTES];
        capture.ready().await;
        let length = read(&rest, &mut last).unwrap_or(0);
        capture.push(&last[..length]);
        // A server started with `&` would die of a closed pipe.
        tokio::spawn(async move { tokio::io::copy(&mut rest, &mut tokio::io::sink()).await });
    }
}

/// Leaves `None` in `output` at its end.
async fn read_into(capture: &mut Capture, output: &mut Option<pipe::Receiver>) {
    let mut buffer = Vec::with_capacity(PIPE_BYTES);
    while let Some(pipe) = output {
        capture.ready().await;
        tokio::select! {
            read = pipe.read_buf(&mut buffer) => match read {
                Ok(1..) => capture.push(&buffer),
                _ => *output = None,
            },
            Some(()) = OptionFuture::from(capture.live.as_mut().map(Live::show_when_due)) => {}
        }
        buffer.clear();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.group.into_iter().for_each(kill_soon);
        self.release_process();
    }
}
