//! One process of an agent: messages in, and signs out, each with the time by which it had come.

use std::{
    io::{self, BufRead, BufReader, PipeReader, Read},
    os::fd::AsFd,
    sync::Arc,
    time::Duration,
};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, sync::mpsc};

use super::{
    calls::Calls,
    dialect::{Dialect, Reader, Sign},
    trouble::{Cause, Trouble},
};
use crate::{awake, exec::Process, goal::Usage, history::Stamp, provider::wire::parse_lossy, text, workspace::Clock};

/// A longer line is skipped.
const LINE_BYTES: u64 = 16 << 20;
/// No more than about this is read before it is handed on.
const BURST_BYTES: usize = 1 << 20;
const WAITING_BURSTS: usize = 256;
/// How long an agent may take to save its session and exit, once its turn is over.
const EXIT_PATIENCE: Duration = Duration::from_secs(30);
/// How long its output may trail it, from a child that keeps the pipe open.
const TRAILING_OUTPUT: Duration = Duration::from_secs(2);

/// The signs that had come by a time. Nothing that the agent wrote before then is in a later burst.
pub(super) struct Burst {
    pub(super) at: Stamp,
    pub(super) signs: Vec<Sign>,
}

/// Dropping it kills the agent with its children.
pub(super) struct Run {
    process: Process,
    dialect: &'static dyn Dialect,
    /// `None` once it is closed.
    input: Option<mpsc::UnboundedSender<String>>,
    bursts: mpsc::Receiver<Burst>,
    pub(super) calls: Calls,
    /// What was sent and is not yet being answered.
    pub(super) sent: Option<Sent>,
    pub(super) total: Usage,
    pub(super) end: Option<Result<(), Trouble>>,
    _folder: TempDir,
}

#[derive(Clone, Copy)]
pub(super) struct Sent {
    pub(super) messages: usize,
    pub(super) has_recap: bool,
    /// It is in the agent's history, so whatever its model says next is said after reading it.
    pub(super) is_taken: bool,
}

impl Run {
    /// May block.
    pub(super) fn new(
        (process, output): (Process, PipeReader),
        dialect: &'static dyn Dialect,
        reader: Box<dyn Reader>,
        clock: Arc<Clock>,
        folder: TempDir,
    ) -> io::Result<Self> {
        let (mut process, calls) = (process, Calls::new(clock.now_blocking()));
        let ((input, mut lines), (port, bursts)) = (mpsc::unbounded_channel::<String>(), mpsc::channel(WAITING_BURSTS));
        let mut pipe = process.input().ok_or(io::ErrorKind::BrokenPipe)?;
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await
                && pipe.write_all(line.as_bytes()).await.is_ok()
            {}
        });
        // A thread of its own stamps each line as it comes, whatever the session is busy with.
        std::thread::Builder::new().spawn(move || listen(output, reader, &clock, &port))?;
        let (sent, total, end) = Default::default();
        Ok(Self { process, dialect, input: Some(input), bursts, calls, sent, total, end, _folder: folder })
    }

    pub(super) fn can_be_told(&self) -> bool {
        self.input.is_some() && self.sent.is_none()
    }

    pub(super) fn tell(&mut self, prompt: String, sent: Sent) {
        self.sent = Some(sent);
        if let Some(line) = self.dialect.message(&prompt) {
            return self.write(format!("{line}\n"));
        }
        self.write(prompt);
        self.input = None;
    }

    pub(super) fn write(&self, text: String) {
        _ = self.input.as_ref().map(|input| input.send(text));
    }

    /// Takes note of how the turn ends. The input stays open for a message that came too late, and starts another.
    pub(super) fn ends(&mut self, end: Result<(), Trouble>) {
        if end.is_err() || self.sent.is_none() {
            self.input = None;
        }
        self.end = Some(end);
    }

    /// `None` once the agent has no more to say.
    pub(super) async fn next(&mut self) -> Option<Burst> {
        let is_over = self.end.is_some() && self.dialect.message("").is_some();
        let next = async {
            tokio::select! {
                biased;
                burst = self.bursts.recv() => burst,
                _ = self.process.exited() => awake::timeout(TRAILING_OUTPUT, self.bursts.recv()).await?,
            }
        };
        if is_over { awake::timeout(EXIT_PATIENCE, next).await? } else { next.await }
    }

    /// How the turn has ended.
    pub(super) async fn finish(mut self) -> Result<(), Trouble> {
        self.input = None;
        let code = awake::timeout(EXIT_PATIENCE, self.process.exited()).await;
        if let Some(end) = self.end.take() {
            return end;
        }
        let complaint = awake::timeout(TRAILING_OUTPUT, self.process.complaint()).await.unwrap_or_default();
        let complaint = text::printable(text::tail(complaint.trim(), 400));
        let how = code.map_or("it fell silent".into(), |code| format!("it exited with code {code}"));
        Err(match Trouble::of(&complaint) {
            Trouble { cause: Cause::Other, .. } => Trouble::new(
                Cause::Other,
                &format!("{how}, and its output had no end of a turn that untilmet knows. {complaint}"),
            ),
            trouble => trouble,
        })
    }
}

fn listen(output: PipeReader, mut reader: Box<dyn Reader>, clock: &Clock, port: &mpsc::Sender<Burst>) {
    let (mut output, mut signs, mut bytes) = (BufReader::new(output), Vec::new(), 0);
    let has_more = |output: &BufReader<PipeReader>| {
        let mut pipe = [PollFd::new(output.get_ref().as_fd(), PollFlags::POLLIN)];
        !output.buffer().is_empty() || poll(&mut pipe, PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
    };
    loop {
        let mut line = Vec::new();
        let length = output.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line).unwrap_or(0);
        // An agent that cuts a long output may cut it inside a surrogate pair.
        reader.read(&parse_lossy(&String::from_utf8_lossy(&line)), &mut signs);
        bytes += length;
        let has_room = length > 0 && bytes < BURST_BYTES;
        let may_wait = |output: &_| has_room && has_more(output);
        if signs.is_empty() {
            bytes = 0;
        } else if !may_wait(&output) {
            let tells_of_calls = signs.iter().any(|sign| matches!(sign, Sign::Began(..) | Sign::Ended(..)));
            let at = if tells_of_calls { clock.now_blocking() } else { Stamp::MIN };
            if may_wait(&output) {
                continue;
            } else if length > 0 && has_more(&output) && tells_of_calls {
                signs.push(Sign::Behind);
            }
            bytes = 0;
            if port.blocking_send(Burst { at, signs: std::mem::take(&mut signs) }).is_err() {
                return;
            }
        }
        if length == 0 {
            return;
        }
    }
}
