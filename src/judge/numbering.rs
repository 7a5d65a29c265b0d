//! Works out which requirement each mark of a reply answers. A number alone decides only where no words contradict it.

use std::collections::HashSet;

use super::claim::RequirementClaim;
use crate::goal::{Checklist, Requirement, same_reason};

/// A mark's text is cut short, so only this many characters of a long requirement are compared.
const COMPARED_CHARACTERS: usize = 150;

/// Gives each mark an id, and keeps the `earlier` marks, of a refused reply, that these leave out.
pub(super) fn number(marks: &mut Vec<RequirementClaim>, earlier: &[RequirementClaim], list: &Checklist) {
    let written = earlier.iter().filter_map(|mark| Some(Requirement::new(mark.id?, mark.text.clone()?)));
    let known: Vec<_> = list.listed.iter().chain(&list.dropped).cloned().chain(written).collect();
    let named = |mark: &RequirementClaim| known.iter().find(|known| Some(known.id) == mark.id);
    let agrees = |mark: &RequirementClaim, known: &Requirement| {
        mark.text.as_ref().is_none_or(|text| same_words(text, &known.text))
    };
    let is_plain = |mark: &RequirementClaim| match named(mark) {
        Some(known) => agrees(mark, known),
        None => mark.id.is_some() && (mark.text.is_none() || !known.iter().any(|known| agrees(mark, known))),
    };

    let mut highest = earlier.iter().chain(&*marks).filter_map(|mark| mark.id).fold(list.next_id() - 1, u32::max);
    let unclear: Vec<_> = marks.extract_if(.., |mark| !is_plain(mark)).collect();
    let mut taken: HashSet<_> = marks.iter().filter_map(|mark| mark.id).collect();
    let mut misfits = Vec::new();
    for mark in unclear {
        let namesake = known.iter().find(|known| mark.text.is_some() && agrees(&mark, known) && taken.insert(known.id));
        let mut id = namesake.map(|known| known.id).or(mark.id.filter(|_| named(&mark).is_none()));
        if let Some(known) = named(&mark) {
            misfits.push(RequirementClaim { text: Some(known.text.clone()), is_reworded: true, ..mark.clone() });
            // A first review that counts from 1 takes the user's numbers for lines of its own, which must not be lost.
            let is_users = !list.is_written && list.listed.iter().any(|listed| listed.id == known.id);
            if id.is_none() && (!is_users || mark.dropped) {
                continue;
            }
        }
        highest = highest.max(*id.get_or_insert(highest.saturating_add(1)));
        marks.push(RequirementClaim { id, ..mark });
    }

    for other in misfits.iter().chain(earlier) {
        match marks.iter_mut().find(|mark| mark.id == other.id) {
            Some(mark) => mark.text = other.text.clone().or(mark.text.take()),
            None => marks.push(other.clone()),
        }
    }
    marks.sort_by_key(|mark| mark.id);
}

fn same_words(one: &str, other: &str) -> bool {
    let start = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).take(COMPARED_CHARACTERS).collect::<String>();
    same_reason(&start(one), &start(other))
}
