//! Looks for a quote in text. White space and colours do not count, but the ends of numbers and words do.

use crate::text;

/// A shorter quote must be a whole line.
const SHORTEST_FRAGMENT: usize = 8;
/// A quote that begins right after one of these words says the opposite of its line.
const NEGATIONS: [&str; 6] = ["not", "no", "never", "cannot", "non", "without"];

/// Text with no escape sequences, and with no white space but between two digits.
pub(super) struct NormalizedText {
    text: String,
    word_starts: Vec<u32>,
    line_ends: Vec<u32>,
}

impl NormalizedText {
    pub(super) fn new(original: &str) -> Self {
        let (mut text, mut word_starts, mut line_ends) = (String::with_capacity(original.len()), vec![], vec![]);
        for line in original.split(['\n', '\r']) {
            let plain = line.contains('\x1b').then(|| anstream::adapter::strip_str(line).to_string());
            for word in plain.as_deref().unwrap_or(line).split_whitespace() {
                if text.ends_with(is_digit) && word.starts_with(is_digit) {
                    text.push(' ');
                }
                word_starts.push(text.len() as u32);
                text.push_str(word);
            }
            line_ends.push(text.len() as u32);
        }
        Self { text, word_starts, line_ends }
    }

    /// "10 failed" does not hold "0 failed", nor "invalid" "valid", nor "took 2.5" "took 2", nor "not ok" "ok".
    pub(super) fn holds(&self, quote: &Quote) -> bool {
        self.offsets(quote).next().is_some()
    }

    /// The quote in pieces, one from each line that it covers. `None` if it is not here.
    pub(super) fn lines_of(&self, quote: &Quote) -> Option<Vec<Quote>> {
        let start = self.offsets(quote).next()?;
        let end = start + quote.squeezed.len();
        let later = self.line_ends.iter().skip(self.line_ends.partition_point(|at| *at as usize <= start));
        let cuts = later.map(|at| *at as usize).take_while(|at| *at < end);
        let mut cuts: Vec<_> = [start].into_iter().chain(cuts).chain([end]).collect();
        cuts.dedup();
        Some(cuts.windows(2).filter_map(|cut| self.text.get(cut[0]..cut[1])).map(Quote::new).collect())
    }

    /// The index of the line in which `quote` begins, counting both `\n` and `\r` as line ends.
    pub(super) fn find_line(&self, quote: &Quote) -> Option<usize> {
        let start = self.offsets(quote).next()?;
        Some(self.line_ends.partition_point(|end| *end as usize <= start))
    }

    pub(super) fn has_word(&self, quote: &Quote) -> bool {
        self.offsets(quote).any(|at| !self.splits_a_word(at + quote.squeezed.len()))
    }

    pub(super) fn has_line(&self, quote: &Quote) -> bool {
        let lines = [&0].into_iter().chain(&self.line_ends).zip(&self.line_ends);
        lines
            .filter_map(|(start, end)| self.text.get(*start as usize..*end as usize))
            .any(|line| line.trim() == quote.squeezed)
    }

    fn offsets(&self, Quote { squeezed, .. }: &Quote) -> impl Iterator<Item = usize> {
        let found = self.text.match_indices(squeezed.as_str()).map(|(at, _)| at).take_while(|_| !squeezed.is_empty());
        found.filter(|at| {
            !self.splits_a_word(*at)
                && !self.splits_a_number(*at)
                && !self.splits_a_number(at + squeezed.len())
                && !self.follows_negation(*at)
        })
    }

    fn follows_negation(&self, offset: usize) -> bool {
        let is_line_start = self.line_ends.binary_search(&(offset as u32)).is_ok();
        let word_start = self.word_starts.partition_point(|start| (*start as usize) < offset).checked_sub(1);
        let previous = word_start.and_then(|index| self.text.get(self.word_starts[index] as usize..offset));
        let word = previous.unwrap_or("").trim_start_matches(|c: char| !c.is_alphabetic()).trim_suffix('-');
        !is_line_start && (word.ends_with("n't") || NEGATIONS.iter().any(|it| word.eq_ignore_ascii_case(it)))
    }

    /// The parts of the word that `at` is in, before and after it.
    fn around(&self, at: usize) -> (&str, &str) {
        let next = self.word_starts.partition_point(|start| *start as usize <= at);
        let place = |index: Option<usize>| self.word_starts.get(index?).map(|start| *start as usize);
        let (start, end) = (place(next.checked_sub(1)).unwrap_or(0), place(Some(next)).unwrap_or(self.text.len()));
        (self.text.get(start..at).unwrap_or(""), self.text.get(at..end).unwrap_or(""))
    }

    fn splits_a_word(&self, at: usize) -> bool {
        let (before, after) = self.around(at);
        before.ends_with(|c: char| c.is_ascii_alphabetic()) && after.starts_with(|c: char| c.is_ascii_alphabetic())
    }

    fn splits_a_number(&self, at: usize) -> bool {
        let (before, after) = self.around(at);
        // A comma joins only a group of thousands; otherwise it is more likely to part two numbers.
        let joins = |separator: char, digits: &str| match digits.bytes().take(4).take_while(u8::is_ascii_digit).count()
        {
            count if separator == ',' => count == 3,
            count => count > 0,
        };
        let at_a_separator = ['.', ',', '_'].into_iter().any(|separator| {
            let sides = after.strip_prefix(separator).map(|after| (before, after));
            let sides = sides.or(before.strip_suffix(separator).map(|before| (before, after)));
            sides.is_some_and(|(before, after)| before.ends_with(is_digit) && joins(separator, after))
        });
        let after_a_sign =
            before.strip_suffix('-').is_some_and(|lead| !lead.ends_with(|c: char| c.is_alphanumeric() || c == '-'));
        at_a_separator || after.starts_with(is_digit) && (before.ends_with(is_digit) || after_a_sign)
    }
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

pub(super) struct Quote {
    squeezed: String,
    pub(super) is_short: bool,
}

impl Quote {
    pub(super) fn new(quote: &str) -> Self {
        let plain = text::printable(quote).split_whitespace().collect::<Vec<_>>().join(" ");
        Self { squeezed: NormalizedText::new(quote).text, is_short: plain.chars().count() < SHORTEST_FRAGMENT }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.squeezed.is_empty()
    }

    /// Whether a call's own `arguments` hold it, however the shell's quoting has dressed it up.
    pub(super) fn stands_in(&self, arguments: &str) -> bool {
        let unquoted = |text: &str| text.replace("\\n", " ").replace("\\t", " ").replace(['"', '\'', '\\'], "");
        let bare = |text: &str| NormalizedText::new(&unquoted(text)).text.replace(' ', "");
        let echoed = bare(&self.squeezed);
        if echoed.is_empty() || echoed.chars().count() >= SHORTEST_FRAGMENT {
            return bare(arguments).contains(&echoed);
        }
        // A few letters turn up inside other words by chance: "ok" does not stand in "smoke.sh".
        let arguments = unquoted(arguments);
        let is_in_word = |c: char| c.is_alphanumeric() || "./_-".contains(c);
        arguments.char_indices().filter(|(at, _)| !arguments[..*at].ends_with(is_in_word)).any(|(at, first)| {
            let mut rest = arguments[at..].chars();
            !first.is_whitespace()
                && echoed.chars().all(|expected| rest.find(|c| !c.is_whitespace()) == Some(expected))
                && !rest.as_str().trim_start_matches('.').starts_with(is_in_word)
        })
    }
}
