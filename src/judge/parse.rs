//! Finds the verdict in a reply: its own, final, top-level answer.

use std::collections::HashSet;

use super::claim::{Claim, Fields};
use crate::{
    goal::Decision,
    history::embedded_json,
    provider::{Completion, Finish},
};

const MAX_REQUIREMENTS: usize = 200;
/// More prose than this after a `done` may take it back in words that are not listed below.
const LONGEST_AFTERWORD: usize = 200;
/// Words, and the beginnings of words, with which a verdict is taken back.
const SECOND_THOUGHTS: &str = "actually but cannot continue correction disregard draft example fail false hmm hold however \
    ignore incomplete incorrect instead missing mistake never no oops premature reconsider reflection retract revise scratch \
    second sorry still take unmet unproven wait withdraw would wrong";

/// Why a reply cannot be used, worded to follow "That reply".
pub(super) type Problem = &'static str;

pub(super) fn claim(completion: &Completion) -> Result<Claim, Problem> {
    if completion.finish == Finish::CutOff {
        return Err("was cut off");
    } else if !completion.reply.calls.is_empty() {
        return Err("was a tool call");
    }
    // JSON allows no line break inside a string, but models write them, and white space counts in no quote.
    let answer = completion.reply.answer().replace(['\n', '\r', '\t'], " ");
    if answer.is_empty() {
        return Err("was empty");
    }
    let mut last = None;
    for span in embedded_json(&answer).ok_or("held too much broken JSON")? {
        match serde_json::from_str::<Fields>(&answer[span.clone()]) {
            Ok(fields) if !fields.verdict.is_null() && answer[span.clone()].starts_with('{') => {
                last = Some((span, fields))
            }
            Err(error) if error.to_string().starts_with("duplicate field") => return Err("held a field twice"),
            _ => {}
        }
    }
    let unknown = "held no top-level JSON object with a known \"verdict\" and a \"reason\"";
    let (span, fields) = last.ok_or(unknown)?;
    let claim = Claim::read(fields).ok_or(unknown)?;
    let mut ids = HashSet::new();
    if claim.requirements.len() > MAX_REQUIREMENTS {
        Err("held over 200 requirements")
    } else if claim.requirements.iter().filter_map(|mark| mark.id).any(|id| !ids.insert(id)) {
        Err("gave two requirements one id")
    } else if claim.decision != Decision::Done {
        Ok(claim)
    } else if names_another_verdict(&answer) {
        Err("held verdicts that disagree")
    } else if is_inside_broken_json(&answer[..span.start]) {
        Err("held the verdict inside other JSON")
    } else if may_take_back(&answer[span.end..]) {
        Err("went on after its verdict")
    } else {
        Ok(claim)
    }
}

/// A `done` does not stand beside another verdict, even one that is misspelt, nested or in broken JSON.
fn names_another_verdict(text: &str) -> bool {
    let mut values = text.split("\"verdict\"").skip(1).filter_map(|rest| rest.trim_start().strip_prefix(':'));
    // A placeholder such as "..." or "done|continue" only repeats the format.
    let is_words = |value: &str| value.chars().all(|c| c.is_alphabetic() || matches!(c, ' ' | '_' | '-'));
    values.any(|value| match value.trim_start().strip_prefix('"').and_then(|rest| rest.split('"').next()) {
        Some(word) => is_words(word) && !word.trim().eq_ignore_ascii_case("done"),
        None => true,
    })
}

/// Whether what follows `before` is the value of a field, or an item in the list of one.
fn is_inside_broken_json(before: &str) -> bool {
    let lead = before.trim_end_matches([' ', '[']);
    let follows_an_item = lead.strip_suffix(',').is_some_and(|lead| lead.trim_end().ends_with(['}', '"']));
    let follows_a_name = lead.strip_suffix(':').is_some_and(|lead| lead.trim_end().ends_with(['"', '\'']));
    (follows_an_item || follows_a_name) && before.matches(['{', '[']).count() > before.matches(['}', ']']).count()
}

fn may_take_back(after: &str) -> bool {
    let after = after.trim_matches(|c: char| c.is_whitespace() || c == '`').to_lowercase();
    let is_doubt = |word: &str| {
        let begins = |doubt: &str| word.strip_prefix(doubt).is_some_and(|rest| doubt.len() > 3 || rest.len() < 2);
        word.ends_with("n't") || SECOND_THOUGHTS.split(' ').any(begins)
    };
    let is_foreign = |c: char| c.is_alphabetic() && !c.is_ascii();
    after.len() > LONGEST_AFTERWORD
        || after.contains(is_foreign)
        || after.split(|c: char| !c.is_alphabetic() && c != '\'').any(is_doubt)
}
