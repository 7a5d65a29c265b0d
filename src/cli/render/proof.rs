//! A verdict as lines for people: the requirements, the proof beside each, and the audit.

use untilmet::{Audit, AuditOutcome, Decision, ProvenBy, Requirement, Verdict, text};

use super::tail;
use crate::cli::style::{DIM, GREEN, Ink, PLAIN, RED, Style, YELLOW};

pub(in crate::cli) fn decision_ink(decision: Decision) -> Ink {
    match decision {
        Decision::Done => GREEN,
        Decision::Blocked => RED,
        _ => YELLOW,
    }
}

/// `with_list`: its requirements have not just been shown.
pub(in crate::cli) fn verdict_lines(style: Style, verdict: &Verdict, with_list: bool) -> Vec<String> {
    let ink = decision_ink(verdict.decision);
    let said =
        format!("{} {}", style.paint(ink, &format!("{}:", verdict.decision)), style.paint(PLAIN, &verdict.reason));
    let mut lines = style.wrap(&style.paint(ink, "◆ "), &said);
    lines.extend(requirement_lines(style, if with_list { &verdict.requirements } else { &[] }));
    lines.extend(verdict.dropped.iter().map(|id| style.paint(DIM, &format!("  requirement {id} is dropped"))));
    lines.extend(grounds_lines(style, verdict));
    if let Some(step) = verdict.next_step.as_ref().filter(|_| verdict.decision != Decision::Done) {
        lines.extend(style.wrap(&style.paint(DIM, "  next: "), &style.paint(PLAIN, step)));
    }
    lines
}

/// What a verdict rests on beside its requirements: the audit, and the evidence of a stored `done` that has none.
pub(in crate::cli) fn grounds_lines(style: Style, verdict: &Verdict) -> Vec<String> {
    let mut lines = Vec::new();
    if verdict.decision == Decision::Done && verdict.requirements.is_empty() {
        let lead = style.paint(DIM, "  evidence: ");
        lines = quote_lines(style, &lead, "", &verdict.evidence, &verdict.sources);
        lines.extend(lines.is_empty().then(|| lead + "the gates passed"));
    }
    lines.extend(verdict.audit.iter().flat_map(|audit| audit_lines(style, audit)));
    let notes = verdict.audit.iter().flat_map(|audit| &audit.notes);
    lines.extend(notes.flat_map(|note| style.wrap(&style.paint(DIM, "  note: "), &style.paint(PLAIN, note))));
    lines
}

pub(in crate::cli) fn requirement_lines(style: Style, requirements: &[Requirement]) -> Vec<String> {
    let with_proof = |listed: &Requirement| {
        let (ink, mark) = if listed.met { (GREEN, "✓") } else { (YELLOW, "○") };
        let lead = format!("  {} {} ", style.paint(ink, mark), style.paint(DIM, &format!("{}.", listed.id)));
        let indent = " ".repeat(6 + listed.id.to_string().len());
        let mut lines = style.wrap(&lead, &style.paint(PLAIN, &listed.text));
        lines.extend(listed.gate.map(|number| style.paint(DIM, &format!("{indent}gate {number} passed"))));
        let author = if listed.proven_by == Some(ProvenBy::Audit) { "the audit's " } else { "" };
        lines.extend(quote_lines(style, &indent, author, &listed.evidence, &listed.sources));
        let lead = if listed.met { "rests on the worker's output. " } else { "" };
        let explanation = listed.explanation.iter().map(|text| style.paint(DIM, &format!("{lead}{text}")));
        lines.extend(explanation.flat_map(|text| style.wrap(&indent, &text)));
        lines
    };
    requirements.iter().flat_map(with_proof).collect()
}

/// `4/6`, if there is a list.
pub(in crate::cli) fn tally(requirements: &[Requirement]) -> Option<String> {
    let met = requirements.iter().filter(|listed| listed.met).count();
    (!requirements.is_empty()).then(|| format!("{met}/{}", requirements.len()))
}

/// Enough to tell which command it was. It stands beside every quote.
const SOURCE_BYTES: usize = 56;
/// More than the lines that are kept around a quote.
const MAX_FINDING_LINES: usize = 40;

fn quote_lines(style: Style, lead: &str, author: &str, quotes: &[String], sources: &[String]) -> Vec<String> {
    let quote = |(quote, source): (&String, &String)| {
        let shown = style.paint(GREEN, &format!("\"{}\"", text::one_line(quote, 300)));
        let source = style.paint(DIM, &format!("from {author}{}", text::one_line(source, SOURCE_BYTES)));
        style.wrap(lead, &format!("{shown} {source}"))
    };
    quotes.iter().zip(sources).flat_map(quote).collect()
}

fn audit_lines(style: Style, audit: &Audit) -> Vec<String> {
    let lead = style.paint(DIM, "  audit: ");
    if let (Some(command), Some(output)) = (&audit.command, &audit.output) {
        let found =
            style.line(&[(DIM, "  audit: "), (RED, "found the fault with "), (PLAIN, &text::one_line(command, 400))]);
        return [vec![found], tail::lines(style, output, MAX_FINDING_LINES)].concat();
    }
    let outcome =
        style.paint(if audit.outcome == AuditOutcome::Passed { GREEN } else { YELLOW }, &format!("{}.", audit.outcome));
    style.wrap(&lead, &format!("{outcome} {}", style.paint(PLAIN, &audit.reason)))
}
