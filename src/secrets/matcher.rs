//! Finds any number of secrets in time linear in the length of a text.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use memchr::memmem;

use super::HIDDEN;

/// A shorter fragment of a secret reveals nothing.
const MIN_FRAGMENT_BYTES: usize = 6;

/// Up to this count, a search for each secret is faster than building an automaton, which delays the first request.
const MAX_SEPARATE_SEARCHES: usize = 32;

pub(super) struct Matcher {
    /// `None` if each secret is searched for separately.
    automaton: Option<AhoCorasick>,
    forward: PrefixIndex,
    /// Each secret with its bytes reversed.
    backward: PrefixIndex,
}

impl Matcher {
    pub(super) fn new<'a>(secrets: impl IntoIterator<Item = &'a String>) -> Self {
        let patterns: Vec<_> = secrets.into_iter().map(|secret| secret.as_bytes().to_vec()).collect();
        // A DFA of long tokens takes much longer to build.
        let build = || AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(&patterns).ok();
        let automaton = if patterns.len() > MAX_SEPARATE_SEARCHES { build() } else { None };
        let backward = PrefixIndex::new(patterns.iter().map(|pattern| reverse_bytes(pattern)).collect());
        Self { automaton, forward: PrefixIndex::new(patterns), backward }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.forward.patterns.is_empty()
    }

    /// Overlapping matches are included, since one secret may contain or overlap another.
    pub(super) fn find_secrets(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let matches = self.automaton.iter().flat_map(move |automaton| automaton.find_overlapping_iter(text));
        let patterns = self.forward.patterns.iter().take_while(|_| self.automaton.is_none());
        let find_pattern = move |pattern| {
            memmem::find_iter(text.as_bytes(), pattern).map(move |start| start..start + Vec::len(pattern))
        };
        matches.map(|found| found.range()).chain(patterns.flat_map(find_pattern))
    }

    pub(super) fn measure_partial_suffix(&self, text: &[u8]) -> usize {
        self.forward.measure_overlap(text)
    }

    pub(super) fn redact(&self, text: String) -> String {
        if self.is_empty() {
            return text;
        }
        let mut ranges: Vec<_> = self.find_secrets(&text).chain(self.find_fragments(&text)).collect();
        if ranges.is_empty() {
            return text;
        }
        ranges.sort_by_key(|range| range.start);
        let (mut redacted, mut copied) = (String::with_capacity(text.len()), 0);
        for range in ranges {
            if let Some(gap) = text.get(copied..range.start) {
                redacted.extend([gap, HIDDEN]);
            }
            copied = copied.max(range.end);
        }
        redacted + text.get(copied..).unwrap_or_default()
    }

    /// What truncation left of a secret: its start before `…` or a `[…]` line, and its end after such a line.
    fn find_fragments(&self, text: &str) -> Vec<Range<usize>> {
        let (mut fragments, mut offset) = (Vec::new(), 0);
        let mut segments = text.split('…').peekable();
        while let Some(segment) = segments.next() {
            if text[..offset].ends_with("[…")
                && let Some((remark, rest)) = segment.split_once("]\n")
            {
                let window = &rest.as_bytes()[..rest.len().min(self.backward.max_length)];
                let start = offset + remark.len() + "]\n".len();
                fragments.push(start..start + self.backward.measure_overlap(&reverse_bytes(window)));
            }
            if segments.peek().is_some() {
                let kept = segment.trim_suffix("\n[");
                let end = offset + kept.len();
                fragments.push(end - self.forward.measure_overlap(kept.as_bytes())..end);
            }
            offset += segment.len() + '…'.len_utf8();
        }
        fragments.retain(|fragment| fragment.len() >= MIN_FRAGMENT_BYTES);
        fragments
    }
}

fn reverse_bytes(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().rev().copied().collect()
}

/// Sorted patterns, for binary search by prefix.
struct PrefixIndex {
    patterns: Vec<Vec<u8>>,
    max_length: usize,
}

impl PrefixIndex {
    fn new(mut patterns: Vec<Vec<u8>>) -> Self {
        patterns.sort();
        Self { max_length: patterns.iter().map(Vec::len).max().unwrap_or(0), patterns }
    }

    /// The length of the longest suffix of `text` that is a prefix of a pattern.
    fn measure_overlap(&self, text: &[u8]) -> usize {
        let is_prefix = |suffix: &&[u8]| {
            let index = self.patterns.partition_point(|pattern| pattern.as_slice() < *suffix);
            self.patterns.get(index).is_some_and(|pattern| pattern.starts_with(suffix))
        };
        let mut suffixes = (text.len().saturating_sub(self.max_length)..text.len()).map(|start| &text[start..]);
        suffixes.find(is_prefix).map_or(0, <[u8]>::len)
    }
}
