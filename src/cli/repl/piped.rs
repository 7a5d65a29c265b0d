//! The REPL where input or output is no terminal: plain lines in, plain lines out.

use std::{
    io::{BufRead, BufReader},
    time::{Duration, Instant},
};

use super::Repl;
use crate::cli::{Failure, STDOUT, Signals, failure::INTERRUPTED, print};
use futures::FutureExt;
use tokio::sync::mpsc;

/// Lines that arrive together are a script, in which each waits for the work of the one before. A line that comes
/// later is somebody acting now, and takes effect at once.
const TOGETHER: Duration = Duration::from_millis(20);

pub(super) async fn main(repl: &mut Repl, signals: &mut Signals) -> Result<u8, Failure> {
    let (sender, mut lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        let (mut input, mut line) = (BufReader::new(std::io::stdin()), Vec::new());
        loop {
            let (was_there, asked) = (!input.buffer().is_empty(), Instant::now());
            let Ok(1..) = input.read_until(b'\n', &mut line) else { break };
            let text = String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').trim().to_owned();
            _ = sender.send((text, was_there || asked.elapsed() < TOGETHER));
            line.clear();
        }
    });

    while !repl.leaving {
        let Some(next) = show_until(repl, signals, lines.recv()).await else { return Ok(INTERRUPTED) };
        if next.as_ref().is_none_or(|(_, waits)| *waits)
            && show_until(repl, signals, repl.session.handle().idle()).await.is_none()
        {
            return Ok(INTERRUPTED);
        }
        match next {
            Some((line, _)) => repl.enter(&line).await,
            None => break,
        }
    }
    print(repl.output.drain(..));
    // A pause that the input has asked for is no failure.
    Ok(repl.status.exit_code.filter(|code| *code != INTERRUPTED).unwrap_or(0))
}

/// Prints events until `wanted` is ready. `None` after a signal, or when nobody reads any more.
async fn show_until<T>(repl: &mut Repl, signals: &mut Signals, wanted: impl Future<Output = T>) -> Option<T> {
    let mut wanted = std::pin::pin!(wanted);
    loop {
        print(repl.output.drain(..));
        tokio::select! {
            _ = signals.next() => return None,
            () = STDOUT.failed() => return None,
            Some(event) = repl.session.next_event() => repl.show(&event),
            found = &mut wanted => {
                while let Some(Some(event)) = tokio::task::unconstrained(repl.session.next_event()).now_or_never() {
                    repl.show(&event);
                }
                return Some(found);
            }
        }
    }
}
