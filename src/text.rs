//! Small helpers for text that people and models read.

use std::{io, time::Duration};

/// `950`, `12.3k`, `2M`.
pub fn count(number: u64) -> String {
    let (unit, suffix) = match number {
        ..1_000 => return number.to_string(),
        1_000..999_950 => (1e3, "k"),
        _ => (1e6, "M"),
    };
    format!("{:.1}", number as f64 / unit).trim_end_matches(".0").to_owned() + suffix
}

/// `1 round`, `2 rounds`.
pub fn plural(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The two largest units: `42s`, `3m 5s`, `12h`.
pub fn duration(time: Duration) -> String {
    let whole = humantime::format_duration(Duration::from_secs(time.as_secs())).to_string();
    whole.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// At most `bytes` of the start, with a mark if anything is cut.
pub fn head(text: &str, bytes: usize) -> String {
    let kept = &text[..text.floor_char_boundary(bytes)];
    if kept.len() < text.len() { format!("{kept}…") } else { kept.to_owned() }
}

/// At most `bytes` of the end, from the start of a line if one begins in it.
pub fn tail(text: &str, bytes: usize) -> &str {
    if text.len() <= bytes {
        return text;
    }
    let kept = &text[text.ceil_char_boundary(text.len() - bytes)..];
    kept.split_once('\n').map(|(_, lines)| lines).filter(|lines| lines.len() >= bytes / 2).unwrap_or(kept)
}

/// About `bytes` of the start and the end.
pub(crate) fn ends(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}\n[…]\n{}", &text[..text.floor_char_boundary(bytes / 2)], tail(text, bytes / 2))
}

/// The start of `text` as one line.
pub fn one_line(text: &str, bytes: usize) -> String {
    head(text.trim(), bytes).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Drops escape sequences and control characters; keeps line breaks and tabs.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // By line, so that a sequence that never ends cannot swallow the rest.
    let lines = text.split('\n').map(|line| anstream::adapter::strip_str(line).to_string());
    let mut plain = lines.collect::<Vec<_>>().join("\n");
    plain.retain(|c| matches!(c, '\n' | '\t') || !(c.is_control() || reorders(c)));
    plain
}

/// The first few names, and how many more there are.
pub(crate) fn some_of(names: &[String], most: usize) -> String {
    let shown = names.iter().take(most).map(|name| one_line(name, 200)).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// As many names of files as a person will read, and the count of the rest.
pub fn some_files(names: &[String]) -> String {
    some_of(names, 30)
}

/// A text file as editors save it: UTF-8, or whatever its byte-order mark says.
pub fn decode(bytes: &[u8]) -> io::Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed { Err(io::ErrorKind::InvalidData.into()) } else { Ok(text.into_owned()) }
}

/// The words of a command or a sentence, without the quotes and operators around them.
pub(crate) fn bare_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "\"'`;&|<>()=,:".contains(c)).filter(|word| !word.is_empty())
}
