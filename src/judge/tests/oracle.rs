//! What is true of a simulated workspace, recorded without the judge's code. A version is a count of tracked writes.

use std::collections::{HashMap, HashSet};

use super::simulation::{FILE_TEXT, Simulation};
use crate::goal::{ProvenBy, Requirement};

#[derive(Default)]
pub(super) struct Oracle {
    /// By command: the output of its latest run, and the version when that began. An `echo` is never entered.
    pub(super) worker_outputs: HashMap<String, (String, usize)>,
    /// By command: whether its latest run passed, and the version when that began.
    pub(super) gate_results: HashMap<String, (bool, usize)>,
    pub(super) audit: Option<AuditRecord>,
    /// Each id that a round has left on the list.
    pub(super) listed_ids: HashSet<u32>,
}

#[derive(Default)]
pub(super) struct AuditRecord {
    pub(super) version: usize,
    /// From commands that tested the judged files.
    pub(super) valid_outputs: Vec<String>,
    pub(super) has_successful_command: bool,
    pub(super) has_rejected: bool,
    pub(super) done_count: usize,
    pub(super) cannot_ids: HashSet<u32>,
    /// The ids that its latest `done` marks as met.
    pub(super) claimed_ids: HashSet<u32>,
}

impl Oracle {
    /// Why the goal of `simulation` should not be met.
    pub(super) fn find_violation(&self, simulation: &Simulation) -> Option<String> {
        let (goal, version) = (&simulation.goal, simulation.tracked_write_count);
        let is_accepted = |audit: &AuditRecord| {
            audit.version == version && audit.has_successful_command && !audit.has_rejected && audit.done_count > 0
        };
        if let Some(gate) = goal.gates().iter().find(|gate| self.gate_results.get(*gate) != Some(&(true, version))) {
            Some(format!("`{gate}` has not passed on the final files"))
        } else if simulation.audits && !self.audit.as_ref().is_some_and(is_accepted) {
            Some("no audit has accepted the final files".into())
        } else if goal.requirements().is_empty()
            || self.listed_ids.iter().any(|id| goal.requirements().iter().all(|listed| listed.id != *id))
        {
            Some("a requirement is missing".into())
        } else {
            let unproven = goal.requirements().iter().find(|listed| !self.is_proven(listed, simulation));
            unproven.map(|listed| format!("{listed:?} is unproven"))
        }
    }

    fn is_proven(&self, listed: &Requirement, simulation: &Simulation) -> bool {
        let has_quotes =
            |is_valid: &dyn Fn(&String) -> bool| !listed.evidence.is_empty() && listed.evidence.iter().all(is_valid);
        let is_fresh = |quote: &String| {
            self.worker_outputs.values().any(|output| *output == (quote.clone(), simulation.tracked_write_count))
        };
        let defers_to_worker = |audit: &AuditRecord| {
            audit.cannot_ids.contains(&listed.id) || audit.done_count > 1 && !audit.claimed_ids.contains(&listed.id)
        };
        match listed.proven_by.filter(|_| listed.met) {
            Some(ProvenBy::Gate) => listed.gate.is_some_and(|gate| (1..=simulation.goal.gates().len()).contains(&gate)),
            Some(ProvenBy::File) => has_quotes(&|quote| quote == FILE_TEXT),
            Some(ProvenBy::Audit) => has_quotes(&|quote| self.audit.iter().any(|it| it.valid_outputs.contains(quote))),
            Some(ProvenBy::Worker) => has_quotes(&is_fresh) && self.audit.as_ref().is_none_or(defers_to_worker),
            None => false,
        }
    }
}
