//! Tells the user what the worker was told of a withheld variable or a hidden path, since only the user can help.

use std::{collections::HashSet, sync::Arc};

use super::Event;
use crate::{
    exec::{Exit, sandbox::ModeGuard},
    history::REMARK,
    text,
};

const OPENINGS: [&str; 2] = ["Withheld from commands", "The sandbox hides"];
/// A command can print such a line itself, so there has to be a bound.
const MOST: usize = 20;

#[derive(Default)]
pub(super) struct Hindrances {
    told: HashSet<String>,
    pub(super) mode_guard: Arc<ModeGuard>,
}

impl Hindrances {
    /// A notice for each `chmod` of a hidden path since the previous event.
    pub(super) fn collect_mode_notices(&self, event: &Event) -> Vec<Event> {
        // An installed agent's commands end while its process keeps running.
        if matches!(event, Event::ToolEnd { .. } | Event::AuditToolEnd { .. }) {
            self.mode_guard.restore_modes();
        }
        self.mode_guard.take_reports().into_iter().map(|text| Event::Notice { text }).collect()
    }

    /// A notice for each one that `event` is the first to show.
    pub(super) fn news_in(&mut self, event: &Event) -> Vec<Event> {
        let (Event::ToolEnd { ok: false, output, .. }
        | Event::Gate { passed: false, output, .. }
        | Event::JobEnd { output, .. }) = event
        else {
            return Vec::new();
        };
        let remarks = Exit::split(output).0.lines().rev().map_while(|line| line.strip_circumfix(REMARK, ']'));
        remarks
            .filter(|remark| OPENINGS.iter().any(|opening| remark.starts_with(opening)))
            .map(|remark| text::one_line(remark, 600))
            .filter(|remark| self.told.len() < MOST && self.told.insert(remark.clone()))
            .map(|remark| Event::Notice { text: format!("A command failed, and the worker was told: {remark}") })
            .collect()
    }
}
