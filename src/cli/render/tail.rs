//! The last lines of what a command prints, while it runs and once it has ended.

use untilmet::{Exit, text};

use crate::cli::style::{DIM, Style};

const LINES_AFTER_SUCCESS: usize = 3;
const LINES_AFTER_FAILURE: usize = 6;
/// Enough of a line to fill any row.
const LINE_BYTES: usize = 1000;

/// None for the result of a tool that is no command.
pub(in crate::cli) fn of_finished(style: Style, output: &str) -> Vec<String> {
    match Exit::split(output) {
        (printed, Some(exit)) if exit.is_success() => lines(style, printed, LINES_AFTER_SUCCESS),
        (_, Some(_)) => of_failed(style, output),
        (_, None) => Vec::new(),
    }
}

pub(in crate::cli) fn of_failed(style: Style, output: &str) -> Vec<String> {
    lines(style, Exit::split(output).0, LINES_AFTER_FAILURE)
}

pub(in crate::cli) fn lines(style: Style, printed: &str, most: usize) -> Vec<String> {
    // A progress bar draws its line again after each carriage return.
    let last_drawn = |line: &str| {
        let mut drawn = line.rsplit('\r').map(|part| text::printable(&text::head(part, LINE_BYTES)));
        drawn.find(|part| !part.trim().is_empty())
    };
    let said: Vec<_> = printed.lines().rev().filter_map(last_drawn).take(most).collect();
    said.iter().rev().map(|line| style.line(&[(DIM, "    "), (DIM, line)])).collect()
}
