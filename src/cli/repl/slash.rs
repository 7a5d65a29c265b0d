//! The slash commands. A slip of the fingers must never become an objective.

use clap::{
    CommandFactory, Parser,
    error::{ContextKind, ErrorKind},
};
use untilmet::Command;

use super::{
    help,
    slip::{self, is_close},
};
use crate::cli::{
    args::{Cli, GoalFlags},
    first_paragraph,
};

pub(super) const FLAGS: [&str; 8] =
    ["--gate", "--require", "--protect", "--keep", "--max-rounds", "--max-tokens", "--max-time", "--max-cost"];
pub(super) const AS_OBJECTIVE: &str = "To use it as an objective, begin with /goal --";

pub(super) enum Slash {
    /// It goes to the session as it is.
    Send(Command),
    Set(NewGoal),
    Queue,
    /// With these flags.
    Accept(String),
    Status,
    Pause,
    /// `/goal pause for now`.
    PauseWithWords,
    AddGate(String),
    ListGates,
    RemoveGate(String),
    Budget(GoalFlags),
    Model(String),
    Effort(String),
    Cache,
    Sessions,
    Open(Option<String>),
    Help,
    Quit,
}

pub(super) struct NewGoal {
    pub(super) flags: GoalFlags,
    pub(super) objective: String,
    pub(super) start: Start,
    /// All that followed `/goal`, unless it is a draft.
    pub(super) typed: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    IfFree,
    Replacing,
    Next,
}

#[derive(Parser)]
#[command(name = "/goal", no_binary_name = true, disable_help_flag = true)]
struct Flags {
    #[command(flatten)]
    flags: GoalFlags,
}

/// `has_goal`: there is an unfinished one.
pub(super) fn parse(line: &str, has_goal: bool) -> Result<Slash, String> {
    let (word, rest) = first_word(line);
    // A path such as /etc/hosts begins an ordinary message.
    let Some(name) = word.strip_prefix('/').filter(|name| name.chars().all(char::is_alphabetic)) else {
        return Ok(Slash::Send(Command::Say(line.into())));
    };
    Ok(match (name.to_lowercase().as_str(), rest) {
        ("goal", _) => goal(rest, has_goal)?,
        ("diff", "") => Slash::Send(Command::Diff),
        ("undo", "") => Slash::Send(Command::Undo(None)),
        ("undo", round) => {
            Slash::Send(Command::Undo(Some(round.parse().map_err(|_| "Give a round's number: /undo 2")?)))
        }
        ("side", "") => return Err("Give a question: /side QUESTION".into()),
        ("side", _) => Slash::Send(Command::Ask(rest.into())),
        ("model" | "effort", _) if rest.contains(char::is_whitespace) => return Err(format!("{word} takes one word.")),
        ("model", _) => Slash::Model(rest.into()),
        ("effort", _) => Slash::Effort(rest.to_lowercase()),
        ("cache", "") => Slash::Cache,
        ("compact", "") => Slash::Send(Command::Compact),
        ("sessions", "") => Slash::Sessions,
        ("sessions", id) => Slash::Open(Some(id.into())),
        ("new" | "clear", "") => Slash::Open(None),
        ("help" | "", _) => Slash::Help,
        ("quit" | "exit", "") => Slash::Quit,
        ("cache" | "compact" | "diff" | "new" | "clear" | "quit" | "exit", _) => {
            return Err(format!("{word} takes no arguments."));
        }
        ("status" | "show", _) => return Err(format!("There is no command {word}. /goal shows how the goal stands.")),
        ("cost" | "usage", _) => return Err(format!("There is no command {word}. /goal budget shows what is used.")),
        ("stop" | "cancel", _) => return Err(format!("There is no command {word}. Did you mean /goal pause?")),
        (name, _) => {
            let close = help::commands()
                .find(|command| command.rsplit([' ', '/']).next().is_some_and(|last| is_close(name, last)));
            return Err(format!(
                "There is no command {word}. {}",
                close.map_or("/help lists them.".into(), |it| format!("Did you mean {it}?"))
            ));
        }
    })
}

fn goal(text: &str, has_goal: bool) -> Result<Slash, String> {
    let (word, rest) = first_word(text);
    let word = word.to_lowercase();
    Ok(match (word.as_str(), first_word(rest)) {
        ("" | "status" | "show", ("", _)) => Slash::Status,
        ("help" | "--help" | "-h", ("", _)) => Slash::Help,
        ("pause", ("", _)) => Slash::Pause,
        ("resume", ("", _)) => Slash::Send(Command::Resume),
        ("clear", ("", _)) => Slash::Send(Command::Clear),
        ("diff", ("", _)) => Slash::Send(Command::Diff),
        ("queue", ("" | "list", "")) => Slash::Queue,
        ("queue", ("clear", "")) => Slash::Send(Command::ClearQueue),
        ("queue", ("remove" | "drop" | "delete", number)) if number.chars().all(|c| c.is_ascii_digit()) => {
            return Err("Use /goal queue or /goal queue clear.".into());
        }
        ("draft", ("", _)) => return Err("Say what you want: /goal draft TEXT".into()),
        ("draft", _) => Slash::Send(Command::Draft(rest.into())),
        ("accept", _) if rest.is_empty() || rest.starts_with("--") => Slash::Accept(rest.into()),
        ("edit", ("", _)) => return Err("Give the new objective: /goal edit TEXT".into()),
        ("edit", _) => Slash::Send(Command::Edit(rest.into())),
        ("require", ("", _)) => return Err("Say what must be proven: /goal require TEXT".into()),
        ("require", _) => Slash::Send(Command::Require(rest.into())),
        ("drop", ("", _)) => {
            return Err("Give a requirement's number: /goal drop N. /goal clear forgets the goal.".into());
        }
        ("drop", (id, more)) if id.starts_with(|c: char| c.is_ascii_digit()) && (has_goal || more.is_empty()) => {
            Slash::Send(Command::Drop(
                rest.parse().map_err(|_| format!("Give one number: /goal drop N. {AS_OBJECTIVE}"))?,
            ))
        }
        ("gate", ("" | "list", "")) => Slash::ListGates,
        ("gate", ("add", command)) if !command.is_empty() => Slash::AddGate(unquoted(command)),
        ("gate", ("remove", gate)) if !gate.is_empty() => Slash::RemoveGate(unquoted(gate)),
        ("gate", _) => return Err("Use /goal gate add CMD, /goal gate list or /goal gate remove N.".into()),
        ("budget", _) => {
            let as_flag = |word: &str| {
                if matches!(word, "rounds" | "tokens" | "time" | "cost") {
                    format!("--max-{word}")
                } else {
                    word.into()
                }
            };
            match flags(rest.split_whitespace().map(as_flag).collect())? {
                limits
                    if [&limits.gate, &limits.protect, &limits.keep, &limits.require]
                        .iter()
                        .all(|it| it.is_empty()) =>
                {
                    Slash::Budget(limits)
                }
                _ => return Err("/goal budget takes --max-rounds, --max-tokens, --max-time and --max-cost.".into()),
            }
        }
        _ => match slip::meant(text, has_goal) {
            Some("pause") if has_goal && slip::plain(&word) == "pause" => Slash::PauseWithWords,
            Some(meant) => return Err(format!("Did you mean /goal {meant}? {AS_OBJECTIVE}")),
            None => objective(text)?,
        },
    })
}

/// Flags are split as a shell would. The objective after them is taken as typed, with all its quotes.
fn objective(typed: &str) -> Result<Slash, String> {
    let (mut text, mut words, mut start) = (typed, Vec::new(), Start::IfFree);
    let set = |flags, objective: &str, start| {
        Slash::Set(NewGoal { flags, objective: objective.into(), start, typed: Some(typed.into()) })
    };
    let is_flag = |word: &str| {
        word.starts_with("--")
            || word.strip_prefix(['-', '–', '—']).is_some_and(|rest| rest.starts_with(char::is_alphabetic))
    };
    while is_flag(first_word(text).0) {
        if let ("--", objective) = first_word(text) {
            return Ok(set(flags(words)?, objective, start));
        } else if let (flag @ ("--replace" | "--next"), rest) = first_word(text) {
            if start != Start::IfFree {
                return Err("Give --replace or --next, and only once.".into());
            }
            (text, start) = (rest, if flag == "--next" { Start::Next } else { Start::Replacing });
            continue;
        }
        let has_value = first_word(text).0.contains('=');
        for _ in 0..if has_value { 1 } else { 2 } {
            let ends = text.match_indices(char::is_whitespace).map(|(at, _)| at).chain([text.len()]);
            let (word, end) = ends
                .take(1000)
                .find_map(|end| Some((shlex::split(&text[..end])?, end)))
                .ok_or("A quote is not closed.")?;
            words.extend(word);
            text = text[end..].trim_start();
        }
    }
    let flags = flags(words)?;
    match text.split_whitespace().find(|word| FLAGS.contains(&word.split('=').next().unwrap_or(word))) {
        Some(flag) => Err(format!("Put {flag} in front of the objective. {AS_OBJECTIVE}")),
        None => Ok(set(flags, text, start)),
    }
}

fn flags(words: Vec<String>) -> Result<GoalFlags, String> {
    Flags::try_parse_from(words).map(|parsed| parsed.flags).map_err(|error| {
        let named = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
        let is_sessions =
            Cli::command().get_arguments().any(|flag| flag.get_long().is_some_and(|long| named == format!("--{long}")));
        match is_sessions && error.kind() == ErrorKind::UnknownArgument {
            true => format!("{named} is for the whole session, so give it when you start untilmet."),
            false => first_paragraph(&error),
        }
    })
}

/// `"make test"` means `make test`.
fn unquoted(text: &str) -> String {
    match shlex::split(text).as_deref() {
        Some([whole]) if text.starts_with(['"', '\'']) => whole.clone(),
        _ => text.into(),
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}
