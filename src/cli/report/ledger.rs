//! The cache ledger as a table.

use untilmet::{Event, RequestRecord, Usage, text};

use crate::cli::{
    render,
    style::{DIM, Style, YELLOW},
    word,
};

pub(super) fn requests(events: &[Event]) -> impl Iterator<Item = &RequestRecord> {
    events.iter().filter_map(|event| if let Event::Request(record) = event { Some(record) } else { None })
}

/// The `latest` requests, and as many of the misses before them.
pub(super) fn lines(style: Style, events: &[Event], latest: usize) -> Vec<String> {
    let records: Vec<(usize, &RequestRecord)> = (1..).zip(requests(events)).collect();
    if records.is_empty() {
        return vec!["No request has been answered yet.".into()];
    }
    let (earlier, recent) = records.split_at(records.len().saturating_sub(latest));
    let misses: Vec<_> = earlier.iter().filter(|(_, record)| record.miss.is_some()).collect();
    let mut lines = vec![style.paint(DIM, "request  purpose     input  expected    cached  miss")];
    for (number, record) in misses[misses.len().saturating_sub(latest)..].iter().copied().chain(recent) {
        let input = format!("{}{}", if record.estimated { "~" } else { "" }, record.usage.input);
        let cached = record.usage.cached.map_or("unknown".into(), |cached| cached.to_string());
        let row =
            format!("{number:>7}  {:<8}{input:>9}{:>10}{cached:>10}", word(record.purpose), record.expected_cached);
        let intended =
            record.drops_reasoning.then(|| style.paint(DIM, "none; earlier reasoning was dropped on purpose"));
        let remark = record.miss.map(|miss| style.paint(YELLOW, &miss.to_string())).or(intended);
        lines.extend(remark.map_or_else(|| vec![row.clone()], |remark| style.wrap(&format!("{row}  "), &remark)));
    }
    let mut total = Usage::default();
    records.iter().for_each(|(_, record)| total += record.usage);
    lines.push(
        style.paint(DIM, &format!("{}: {}", text::plural(records.len() as u64, "request"), render::usage_words(total))),
    );
    lines
}
