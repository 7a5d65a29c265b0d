//! Looks up the quote with which an auditor shows a defect.

use super::{
    claim::Claim,
    evidence::{QuoteCheckOptions, check_quotes},
    proof::explain_quote,
    quote::{NormalizedText, Quote},
    source::Source,
};
use crate::{
    goal::{Audit, AuditOutcome},
    text,
};

/// A traceback or a diff leads up to the line that is quoted.
const LINES_BEFORE_QUOTE: usize = 8;
const LINES_AFTER_QUOTE: usize = 3;
const MAX_LINE_BYTES: usize = 400;
const MAX_LISTED_ERRORS: usize = 8;

/// The finding that `claim` shows, with at most `max_bytes` of command and of output, or why each of its quotes fails.
pub(super) fn check_finding(claim: &Claim, sources: &[Source], max_bytes: usize) -> Result<Audit, Vec<String>> {
    // The quotes of a requirement that is met show no defect.
    let refutations = claim.requirements.iter().filter(|answer| !answer.is_met()).flat_map(|answer| &answer.quotes);
    let quotes: Vec<_> = claim.quotes.iter().chain(refutations).map(String::as_str).collect();
    let mut errors = Vec::new();
    for (quote, result) in quotes.iter().zip(check_quotes(&quotes, sources, &QuoteCheckOptions::REAL)) {
        match result {
            Ok(index) => {
                let source = &sources[index];
                return Ok(Audit {
                    command: Some(text::ends(&source.command().unwrap_or_else(|| source.label()), max_bytes)),
                    output: Some(text::ends(&excerpt_around(quote, source.text), max_bytes)),
                    ..Audit::new(AuditOutcome::Finding, &claim.reason)
                });
            }
            Err(error) => errors.push(explain_quote(quote, error, &|_| None)),
        }
    }
    errors.truncate(MAX_LISTED_ERRORS);
    errors.extend(quotes.is_empty().then(|| "No tool output was quoted.".into()));
    Err(errors)
}

/// The lines around `quote`, or the last ones if it is only the exit code.
fn excerpt_around(quote: &str, output: &str) -> String {
    let lines: Vec<_> = output.split(['\n', '\r']).collect();
    let quoted = quote.lines().find(|line| !line.trim().is_empty()).unwrap_or("");
    let normalized = NormalizedText::new(output);
    let found = [quote, quoted].iter().find_map(|part| normalized.find_line(&Quote::new(part)));
    let first = found.unwrap_or(lines.len());
    let start = first.saturating_sub(LINES_BEFORE_QUOTE);
    let end = (first + quote.lines().count() + LINES_AFTER_QUOTE).min(lines.len());
    let shown = lines.iter().enumerate().take(end).skip(start).filter(|(_, line)| !line.trim().is_empty());
    let shown =
        shown.map(|(index, line)| if index == first { line.to_string() } else { text::head(line, MAX_LINE_BYTES) });
    let ellipsis = |is_cut: bool| is_cut.then(|| "[…]".to_owned());
    ellipsis(start > 0).into_iter().chain(shown).chain(ellipsis(end < lines.len())).collect::<Vec<_>>().join("\n")
}
