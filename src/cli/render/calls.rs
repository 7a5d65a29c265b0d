//! A finished call or command: what it was, how it ended, and its diff or last lines.

use untilmet::{Exit, text};

use super::tail;
use crate::cli::style::{self, BOLD, CYAN, DIM, GREEN, Ink, PLAIN, RED, Style};

const DIFF_LINES: usize = 30;

pub(super) fn call_line(style: Style, name: &str, subject: &str, ok: bool, output: &str) -> String {
    let outcome = match Exit::of(output) {
        Some(exit) => exit.to_string(),
        None if name.ends_with("read") && ok => text::plural(output.lines().count() as u64, "line"),
        None => text::one_line(output.split([';', '\n']).next().unwrap_or(""), 200),
    };
    // The outcome matters more than the end of a long command.
    let room = style
        .width
        .map_or(usize::MAX, |width| width.saturating_sub(name.len() + 6 + style::columns(&outcome).min(width / 2)));
    let subject = style::fit(&text::printable(&text::one_line(subject, 400)), room);
    let (ink, mark) = if ok { (GREEN, "✓ ") } else { (RED, "✗ ") };
    style.line(&[
        (ink, mark),
        (BOLD, name),
        (PLAIN, " "),
        (PLAIN, &subject),
        (PLAIN, "  "),
        (if ok { DIM } else { RED }, &outcome),
    ])
}

pub(super) fn command_lines(style: Style, name: &str, command: &str, output: &str) -> Vec<String> {
    tool_lines(style, name, command, Exit::of(output).is_some_and(Exit::is_success), output, None)
}

pub(in crate::cli) fn tool_lines(
    style: Style,
    name: &str,
    subject: &str,
    ok: bool,
    output: &str,
    diff: Option<&str>,
) -> Vec<String> {
    let Some(diff) = diff else {
        return [vec![call_line(style, name, subject, ok, output)], tail::of_finished(style, output)].concat();
    };
    let count = |sign| diff.lines().filter(|line| line.starts_with(sign)).count();
    let mut lines = vec![call_line(style, name, subject, ok, &format!("+{} -{}", count('+'), count('-')))];
    lines.extend(diff.lines().take(DIFF_LINES).map(|line| style.line(&[(PLAIN, "    "), (diff_ink(line), line)])));
    let more = diff.lines().count().saturating_sub(DIFF_LINES);
    lines.extend((more > 0).then(|| style.paint(DIM, &format!("    … {} more", text::plural(more as u64, "line")))));
    lines
}

pub(super) fn diff_ink(line: &str) -> Ink {
    match line.as_bytes() {
        _ if ["+++ ", "--- ", "diff "].iter().any(|header| line.starts_with(header)) => BOLD,
        [b'+', ..] => GREEN,
        [b'-', ..] => RED,
        [b'@', ..] => CYAN,
        _ => DIM,
    }
}
