//! What a command line that does not parse was probably meant to be.

use clap::error::{ContextKind, ContextValue, Error, ErrorKind};

/// `error`, with a better tip than clap's own if there is one.
pub(super) fn with_tip(mut error: Error) -> Error {
    let said = |kind| error.get(kind).map(ContextValue::to_string).unwrap_or_default();
    let tip = match error.kind() {
        ErrorKind::InvalidSubcommand => for_command(&said(ContextKind::InvalidSubcommand)),
        ErrorKind::UnknownArgument => for_argument(&said(ContextKind::InvalidArg), &said(ContextKind::Usage)),
        _ => None,
    };
    if let Some(tip) = tip {
        error.remove(ContextKind::SuggestedSubcommand);
        error.remove(ContextKind::SuggestedArg);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

fn for_command(word: &str) -> Option<&'static str> {
    Some(match word {
        "resume" | "continue" => "to go on with a goal: untilmet run --resume",
        "revert" | "rollback" => "to revert the last round: untilmet undo",
        "status" | "report" | "log" | "diff" => "to see how a goal stands: untilmet show",
        "stop" | "cancel" | "kill" => "to stop a goal: untilmet pause",
        "list" | "ls" => "to list the sessions: untilmet sessions",
        "init" | "setup" | "login" | "config" => "run `untilmet` alone, and it helps you choose a model",
        _ if word == "goal" || word == "start" || word.contains(' ') => "to work on a goal: untilmet run 'OBJECTIVE'",
        _ => return None,
    })
}

fn for_argument(word: &str, usage: &str) -> Option<&'static str> {
    Some(match word {
        "--api-key" | "--key" => {
            "a key goes in the environment, where others cannot see it: export UNTILMET_API_KEY=..."
        }
        "--json" | "--file" if usage.contains("[COMMAND]") => {
            "this flag goes after a command, as in: untilmet run --json"
        }
        _ if !word.starts_with('-') && usage.contains("[OBJECTIVE]") => {
            "put quotes around the objective and each command, as in: untilmet run --gate 'npm test' 'Fix the build'"
        }
        _ => return None,
    })
}
