//! The list of slash commands, for `/help` and for completion.

use std::collections::BTreeSet;

use super::slash::FLAGS;
use crate::cli::{
    render,
    style::{BOLD, DIM, PLAIN, Style},
};

/// What to type, its arguments, and what it does.
type Row = (&'static str, &'static str, &'static str);

const SECTIONS: &[(&str, &[Row])] = &[
    (
        "Start a goal",
        &[
            ("/goal", "[FLAGS] OBJECTIVE", "work until it is met"),
            ("/goal --next", "...", "the same, once this goal is met"),
            ("/goal --replace", "...", "the same, in place of an unfinished goal"),
            ("/goal draft", "TEXT", "have the model propose a checkable goal"),
            ("/goal accept", "[FLAGS]", "start what it proposed"),
        ],
    ),
    (
        "See how it stands",
        &[
            ("/goal", "", "the goal, its proof and its rounds"),
            ("/goal diff", "", "the changes since the goal was set"),
            ("/diff", "", "the same; with no goal, those of the last turn"),
            ("/goal queue", "", "the goals that wait"),
            ("/goal gate list", "", "the gates: your checks that must exit 0"),
            ("/side", "QUESTION", "ask without disturbing the work"),
            ("/cache", "", "how much the server took from its cache"),
        ],
    ),
    (
        "Steer it",
        &[
            ("TEXT", "", "a message, which the worker gets at its next step"),
            ("/goal pause", "", "stop at once (or Esc, Ctrl-C)"),
            ("/goal resume", "", "go on"),
            ("/undo", "[ROUND]", "take back the last round, turn or undo, or all from ROUND on"),
            ("/goal edit", "TEXT", "reword the objective"),
            ("/goal require", "TEXT", "add something that must be proven"),
            ("/goal drop", "N", "take requirement N off the list"),
            ("/goal gate add", "CMD", "add a gate"),
            ("/goal gate remove", "N", "remove one, by number or command"),
            ("/goal budget", "[LIMITS]", "show what is used, or change the limits"),
            ("/goal clear", "", "forget the goal"),
            ("/goal queue clear", "", "forget the goals that wait"),
        ],
    ),
    (
        "The session",
        &[
            ("/model", "[NAME]", "show or change the model"),
            ("/effort", "[LEVEL]", "show or change how hard it thinks"),
            ("/compact", "", "summarise the history to make room"),
            ("/sessions", "[ID]", "list the sessions, or switch to one"),
            ("/new", "", "start a new session"),
            ("/clear", "", "the same"),
            ("!COMMAND", "", "run a command of your own, outside the sandbox"),
            ("/help", "", "show this"),
            ("/quit", "", "leave (or Ctrl-D); the goal is paused and saved"),
        ],
    ),
];
const NOTES: [(&str, &str); 3] = [
    ("FLAGS", "--gate CMD, --require TEXT, --protect PATTERN, --keep PATTERN, and LIMITS"),
    ("LIMITS", "--max-rounds 80, --max-time 5h, --max-cost 20, --max-tokens 2M"),
    ("Keys", "Tab completes a command, or a file after @. Up recalls. Ctrl-J or Alt-Enter starts a new line."),
];

pub(super) fn commands() -> impl Iterator<Item = &'static str> {
    SECTIONS.iter().flat_map(|(_, rows)| *rows).map(|(command, ..)| *command).filter(|command| command.starts_with('/'))
}

pub(super) fn lines(style: Style) -> Vec<String> {
    let mut lines = Vec::new();
    for (heading, rows) in SECTIONS {
        lines.push(style.paint(BOLD, heading));
        for (command, arguments, purpose) in *rows {
            let lead = format!("  {:<26}", format!("{command} {arguments}"));
            lines.extend(style.wrap(&style.paint(PLAIN, &lead), &style.paint(DIM, purpose)));
        }
    }
    lines.push(String::new());
    lines.extend(NOTES.iter().flat_map(|(name, text)| render::field(style, name, text)));
    lines
}

/// The commands and flags that `line` could go on to be.
pub(super) fn completions(line: &str) -> Vec<String> {
    if !line.starts_with('/') {
        return Vec::new();
    }
    let (before, last) = line.split_at(line.rfind(' ').map_or(0, |space| space + 1));
    let next_words = commands().filter_map(|command| command.strip_prefix(before)?.split(' ').next());
    let flags = FLAGS.into_iter().filter(|_| before.starts_with("/goal ") && last.starts_with('-'));
    let words: BTreeSet<_> = next_words.chain(flags).filter(|word| word.starts_with(last)).collect();
    words.into_iter().map(str::to_owned).collect()
}
