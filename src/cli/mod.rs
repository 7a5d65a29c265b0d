//! The command line. No loop logic lives here: each face sends commands to a session and shows its events.

mod agent;
mod args;
mod config;
mod cost;
mod doctor;
mod failure;
mod first_run;
mod logging;
mod markdown;
mod mcp;
mod model;
mod notify;
mod output;
mod pause;
mod render;
mod repl;
mod report;
mod review;
mod run;
mod settings;
mod signals;
mod style;
mod undo;

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    path::Path,
    process::ExitCode,
};

use clap::CommandFactory;
use untilmet::text;

use args::{Cli, Command};
use failure::{FAILED, Failure, INTERRUPTED};
use output::{Output, STDERR, STDOUT, print};
use settings::Settings;
use signals::Signals;

/// Runs the command that the process's arguments name.
pub(crate) fn main() -> ExitCode {
    let cli = args::parse();
    // One thread: the work is waiting, and more would only cost start-up time and memory.
    match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let code = runtime.block_on(run_to_the_end(cli));
            runtime.shutdown_background();
            code.into()
        }
        Err(error) => {
            _ = writeln!(io::stderr(), "untilmet: {error}");
            FAILED.into()
        }
    }
}

async fn run_to_the_end(cli: Cli) -> u8 {
    let mut signals = Signals::default();
    let outcome = dispatch(cli, &mut signals).await;
    let was_stopped = matches!(outcome, Ok(INTERRUPTED));
    let outcome = match (outcome, deliver(&STDOUT, &mut signals, was_stopped).await) {
        (Err(failure), _) => Err(failure),
        (_, Err(error)) if error.kind() == io::ErrorKind::Interrupted => Ok(INTERRUPTED),
        // A reader that has gone, as `head` does, is no failure.
        (_, Err(error)) if error.kind() != io::ErrorKind::BrokenPipe && !was_stopped => {
            Err(Failure::failed(format!("cannot write the output: {error}")))
        }
        (code, _) => code,
    };
    let code = outcome.unwrap_or_else(|failure| {
        STDERR.write(format!("untilmet: {}\n", text::printable(&failure.message)).as_bytes());
        failure.code
    });
    _ = deliver(&STDERR, &mut signals, was_stopped).await;
    code
}

/// Waits for the reader to take the rest, unless a signal comes.
async fn deliver(output: &Output, signals: &mut Signals, was_stopped: bool) -> io::Result<()> {
    let in_a_hurry = was_stopped || signals.has_come;
    tokio::select! {
        biased;
        flushed = output.flush(in_a_hurry) => flushed,
        _ = signals.next() => Err(io::ErrorKind::Interrupted.into()),
    }
}

async fn dispatch(mut cli: Cli, signals: &mut Signals) -> Result<u8, Failure> {
    let command = cli.command.take();
    if command.is_none() && io::stdin().is_terminal() && io::stdout().is_terminal() {
        Settings::set_up_if_blank(&cli).await?;
    }
    let settings = async |cli, needs_model| {
        let settings = Settings::resolve(cli, needs_model)?;
        logging::start(&settings, command.as_ref())?;
        if needs_model { settings.with_a_model().await } else { Ok(settings) }
    };
    match &command {
        None => repl::main(settings(cli, true).await?, signals).await,
        Some(Command::Run(run)) => run::main(settings(cli, true).await?, run, signals).await,
        Some(Command::Review(review)) => review::main(settings(cli, false).await?, review, signals).await,
        Some(Command::Doctor) => doctor::main(settings(cli, true).await?).await,
        Some(Command::Undo { round, goal }) => undo::main(cli, *round, *goal).await,
        Some(Command::Sessions) => report::print_sessions(),
        Some(Command::Show(show)) => report::print_report(show),
        Some(Command::Pause { id }) => pause::main(id.as_deref()).await,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "untilmet", &mut script);
            print([String::from_utf8_lossy(&script)]);
            Ok(0)
        }
    }
}

/// What JSON calls a choice, such as `wrap-up`.
fn word(choice: impl serde::Serialize) -> String {
    serde_json::json!(choice).as_str().unwrap_or_default().into()
}

/// The text of a file, or of stdin for `-`. `None` past `limit` bytes, and the rest is not read.
fn read_input(path: &Path, limit: usize) -> Result<Option<String>, Failure> {
    let is_stdin = path == Path::new("-");
    let read = || {
        let input: Box<dyn Read> = if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        input.take(limit as u64 + 1).read_to_end(&mut bytes)?;
        (bytes.len() <= limit).then(|| text::decode(&bytes)).transpose()
    };
    read().map_err(|error| Failure::unreadable(if is_stdin { Path::new("stdin") } else { path }, &error))
}

/// What clap says is wrong, with its tip and without its usage.
fn first_paragraph(error: &clap::Error) -> String {
    let text = error.to_string();
    let said = text.split("\n\n").filter(|part| !part.starts_with("Usage") && !part.starts_with("For more"));
    text::one_line(said.collect::<Vec<_>>().join("; ").trim_start_matches("error: "), 400)
}

/// JSON escapes only some of the characters that a terminal obeys.
fn json_line(value: &impl serde::Serialize) -> String {
    let (json, obeyed) = (serde_json::to_string(value).unwrap_or_default(), '\u{7f}'..='\u{9f}');
    if json.is_ascii() {
        return json;
    }
    json.chars().fold(String::with_capacity(json.len()), |mut line, c| {
        if obeyed.contains(&c) {
            line += &format!("\\u{:04x}", c as u32)
        } else {
            line.push(c)
        }
        line
    })
}
