//! A goal's settings as it begins, and its outcome with what to do next.

use untilmet::{Cause, Limit, Limits, Outcome, Status, text};

use super::{Face, field, seconds_words, usage_words};
use crate::cli::{
    cost,
    style::{BOLD, CYAN, DIM, GREEN, Ink, PLAIN, RED, Style, YELLOW},
};

const OBJECTIVE_BYTES: usize = 600;

pub(in crate::cli) fn goal_lines(
    style: Style,
    heading: &str,
    objective: &str,
    gates: &[String],
    limits: Limits,
) -> Vec<String> {
    let mut lines =
        style.wrap(&style.paint(BOLD, heading), &style.paint(PLAIN, &text::head(objective, OBJECTIVE_BYTES)));
    lines.extend(gates.iter().flat_map(|gate| field(style, "Gate", gate)));
    lines.extend(field(style, "Limits", &limits.to_string()));
    lines
}

pub(in crate::cli) fn protection_lines(style: Style, protected: &[String], kept: &[String]) -> Vec<String> {
    let named =
        protected.iter().map(|pattern| ("Protect", pattern)).chain(kept.iter().map(|pattern| ("Keep", pattern)));
    named.flat_map(|(name, pattern)| field(style, name, pattern)).collect()
}

pub(in crate::cli) fn status_ink(status: Status) -> Ink {
    match status {
        Status::Met => GREEN,
        Status::Active => CYAN,
        Status::Paused(Cause::Error) => RED,
        Status::Paused(_) => YELLOW,
    }
}

pub(in crate::cli) fn outcome_lines(style: Style, outcome: &Outcome, face: Face, with_reason: bool) -> Vec<String> {
    let (ink, rounds) = (status_ink(outcome.status), text::plural(outcome.rounds.into(), "round"));
    let headline = format!(
        "{} after {rounds}, {}",
        style.paint(ink, &format!("Goal {}", outcome.status)),
        seconds_words(outcome.seconds)
    );
    let mut lines = style.wrap(&style.paint(ink, if outcome.status == Status::Met { "✔ " } else { "■ " }), &headline);
    if with_reason && !outcome.reason.is_empty() {
        lines.extend(style.wrap("  ", &style.paint(PLAIN, &outcome.reason)));
    }
    lines.extend(style.wrap(&style.paint(DIM, "  tokens: "), &style.paint(DIM, &usage_words(outcome.usage))));
    if let Some(cost) = cost::words(outcome.cost) {
        lines.extend(style.wrap(&style.paint(DIM, "  cost: "), &style.paint(DIM, &cost)));
    }
    if let Status::Paused(cause) = outcome.status {
        lines.extend(style.wrap(&style.paint(DIM, "  next: "), &style.paint(PLAIN, &advice(cause, outcome, face))));
    }
    lines.extend(outcome.worktree.iter().flat_map(|worktree| super::worktree::lines(style, worktree)));
    lines
}

pub(in crate::cli) fn advice(cause: Cause, outcome: &Outcome, face: Face) -> String {
    let id = &outcome.session;
    let limit = match outcome.limit {
        Some(Limit::Tokens) => "--max-tokens N",
        Some(Limit::Cost) => "--max-cost DOLLARS",
        Some(Limit::Time) => "--max-time TIME",
        _ => "--max-rounds N",
    };
    // The likely cause is then a setting. A change to the config would not reach this session, which keeps its own.
    let is_unanswered = outcome.usage.input == 0;
    match (cause, face) {
        (Cause::Budget, Face::Repl) => format!("/goal budget {limit}, then /goal resume"),
        (Cause::Budget, Face::Shell) => format!("untilmet run --resume {id} {limit}"),
        (Cause::Blocked, Face::Repl) => "answer here or supply what is missing, then /goal resume".into(),
        (Cause::Blocked, Face::Shell) => format!("supply what is missing, then untilmet run --resume {id}"),
        (Cause::Stalled, Face::Repl) => "give a hint or /goal edit the objective, then /goal resume".into(),
        (Cause::Stalled, Face::Shell) => format!("untilmet --resume {id}, give a hint, then /goal resume"),
        (Cause::Error, Face::Repl) if is_unanswered => {
            format!(
                "fix the cause, then /goal resume. For a new key or server, /quit and run untilmet --resume {id} with it"
            )
        }
        (Cause::Error, Face::Repl) => "fix the cause, then /goal resume".into(),
        (Cause::Error, Face::Shell) if is_unanswered => {
            format!("fix the cause, then untilmet run --resume {id} (add any flag that was wrong, such as --model)")
        }
        (Cause::Error, Face::Shell) => format!("fix the cause, then untilmet run --resume {id}"),
        (_, Face::Repl) => "/goal resume".into(),
        (_, Face::Shell) => format!("untilmet run --resume {id}"),
    }
}
