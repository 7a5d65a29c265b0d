//! Finds each quote in tool output, and checks that the command did not just print its own words.

use std::cell::LazyCell;

use super::{
    quote::{NormalizedText, Quote},
    script::{Author, Script},
    source::{Producer, Source, strings_in},
};
use crate::{exec::Exit, history::EXIT_LINE};

/// Bounds the work that one reply can cause. Further quotes fail.
const MAX_QUOTES: usize = 600;

/// Why a quote is no evidence. A later variant came closer to passing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum QuoteError {
    NotFound,
    Fragment,
    SelfMade,
    /// It is an exit code, and not that of a check which has nothing else to quote.
    BareExit,
    /// It is in the source with this index, which [`QuoteCheckOptions::accepts_source`] refused.
    SourceRefused(usize),
}

pub(super) struct QuoteCheckOptions<'a> {
    /// Who wrote the commands. With `None`, a quote only has to be real.
    pub(super) author: Option<Author>,
    pub(super) accepts_source: &'a dyn Fn(usize) -> bool,
}

impl QuoteCheckOptions<'_> {
    pub(super) const REAL: Self = Self { author: None, accepts_source: &|_| true };
}

/// For each quote, the index of its source or the reason that it has none.
pub(super) fn check_quotes(
    quotes: &[&str],
    sources: &[Source],
    options: &QuoteCheckOptions,
) -> Vec<Result<usize, QuoteError>> {
    let parsed: Vec<_> = quotes.iter().take(MAX_QUOTES).map(|quote| ParsedQuote::new(quote)).collect();
    let mut results = vec![Err(QuoteError::NotFound); quotes.len()];
    // Good evidence is nearly always near the end.
    for (index, source) in sources.iter().enumerate().rev() {
        if results.iter().all(Result::is_ok) {
            break;
        }
        // Some shells wrap output in JSON, and a reviewer may quote it as written or as meant.
        let (printed, decoded) = (source.printed(), strings_in(source.text));
        let call = LazyCell::new(|| options.author.map(|author| CallText::new(source, author)));
        let is_accepted = LazyCell::new(|| (options.accepts_source)(index));
        for text in [Some(&*printed), decoded.as_deref()].into_iter().flatten() {
            let output = NormalizedText::new(text);
            for (quote, result) in parsed.iter().zip(&mut results) {
                let Err(closest) = *result else { continue };
                *result = match quote.check(&output, source, &call) {
                    Ok(()) if *is_accepted => Ok(index),
                    Ok(()) => Err(QuoteError::SourceRefused(index).max(closest)),
                    Err(error) => Err(error.max(closest)),
                };
            }
        }
    }
    results
}

/// A quote, which may end with the harness's line for the exit code.
struct ParsedQuote {
    whole: Quote,
    before_exit: Option<(Quote, i32)>,
}

impl ParsedQuote {
    fn new(quote: &str) -> Self {
        let parts = quote.rsplit_once(EXIT_LINE.trim_end());
        let before_exit = parts.and_then(|(before, code)| Some((Quote::new(before), code.trim().parse().ok()?)));
        Self { whole: Quote::new(quote), before_exit }
    }

    fn check(
        &self,
        output: &NormalizedText,
        source: &Source,
        call: &LazyCell<Option<CallText>, impl FnOnce() -> Option<CallText>>,
    ) -> Result<(), QuoteError> {
        let quote = match (&self.before_exit, source.exit()) {
            (Some((before, code)), Some(exit)) if *code == exit.code() => before,
            _ => &self.whole,
        };
        if quote.is_empty() && !self.whole.is_empty() {
            let counts = call.as_ref().is_none_or(|call| call.has_meaningful_exit(source));
            return counts.then_some(()).ok_or(QuoteError::BareExit);
        }
        let lines = output.lines_of(quote).ok_or(QuoteError::NotFound)?;
        if quote.is_short && !output.has_line(quote) {
            Err(QuoteError::Fragment)
        } else if call.as_ref().is_some_and(|call| lines.iter().all(|line| call.prints_anyway(line))) {
            Err(QuoteError::SelfMade)
        } else {
            Ok(())
        }
    }
}

/// What a model wrote to get a source.
struct CallText {
    own_words: String,
    script: Option<(String, Script)>,
}

impl CallText {
    fn new(source: &Source, author: Author) -> Self {
        let script = source.command().map(|command| (command.clone(), Script::read(&command, author, source.text)));
        Self { own_words: source.own_words(), script }
    }

    fn prints_anyway(&self, line: &Quote) -> bool {
        let is_earned =
            |(command, script): &(String, Script)| line.stands_in(command) && !line.stands_in(&script.unearned);
        line.stands_in(&self.own_words) && !self.script.as_ref().is_some_and(is_earned)
    }

    fn has_meaningful_exit(&self, source: &Source) -> bool {
        let has_no_other_quote = !source.exit().is_some_and(Exit::is_success) || source.printed().trim().is_empty();
        matches!(source.producer, Producer::Gate(_))
            || has_no_other_quote && self.script.as_ref().is_none_or(|(_, script)| script.is_check)
    }
}
