//! When files were last written. Logs, test reports and files that change by themselves do not count.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    path::Path,
    sync::LazyLock,
};

use ignore::gitignore::Gitignore;
use serde::{Deserialize, Serialize};

use crate::{
    history::Stamp,
    workspace::{self, Change},
};

const MAX_NAMED_WRITES: usize = 60;
const MAX_IDLE_FILES: usize = 1000;
/// One write while no command runs may be the user's edit. A file that is written this often is volatile.
const VOLATILE_AFTER_WRITES: u8 = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Changes {
    /// The latest write to each file, oldest first.
    log: Vec<(String, Stamp)>,
    /// The writes during the gates, until it is known which files are the gates' own.
    held: Vec<(String, Stamp)>,
    /// The latest write that is no longer in `log`.
    changed_at: Stamp,
    /// When the worker's last call ended. `Stamp::MAX` while one runs.
    pub(super) last_command_at: Stamp,
    /// The untracked files that were written while no command ran.
    #[serde(skip)]
    idle_writes: BTreeMap<String, IdleWrites>,
    /// The latest write to an untracked file that was recorded since this process began.
    #[serde(skip)]
    untracked_write_at: Option<Stamp>,
}

#[derive(Clone, Copy, Debug, Default)]
struct IdleWrites {
    count: u8,
    /// Whether there was one since the last call of [`Changes::expire_volatile_files`].
    is_recent: bool,
}

impl Changes {
    pub(crate) fn latest(&self) -> Stamp {
        self.log.iter().chain(&self.held).map(|(_, at)| *at).fold(self.changed_at, Stamp::max)
    }

    /// The files that were written after `at`, the latest first.
    pub(super) fn since(&self, at: Stamp) -> Vec<String> {
        self.log.iter().rev().filter(|(_, written)| *written > at).map(|(name, _)| name.clone()).collect()
    }

    /// Whether a write to the file `name` makes no output stale.
    pub(super) fn is_exempt(&self, name: &str) -> bool {
        is_report(name) || self.is_volatile(name)
    }

    /// Whether the latest write may be to a file that changes by itself.
    pub(super) fn has_untracked_writes(&self) -> bool {
        self.untracked_write_at.is_some_and(|at| at >= self.latest())
    }

    fn is_volatile(&self, name: &str) -> bool {
        self.idle_writes.get(name).is_some_and(|writes| writes.count >= VOLATILE_AFTER_WRITES || is_database(name))
    }

    /// Records writes that no scan can see, each with a label and a time.
    pub(crate) fn record_edits(&mut self, edits: impl IntoIterator<Item = (String, Stamp)>) {
        self.held.extend(edits);
        self.release(&HashSet::new());
    }

    /// Records what a scan found while a command may be running.
    pub(crate) fn record(&mut self, changes: Vec<Change>) {
        self.hold(changes);
        self.release(&HashSet::new());
    }

    /// Records what a scan found, given that no command has run since the last one that was reported.
    pub(crate) fn record_while_idle(&mut self, changes: Vec<Change>) {
        for change in changes.iter().filter(|change| change.at > self.last_command_at && !change.tracked) {
            if change.deleted && !is_database(&change.name) {
                self.idle_writes.remove(&change.name);
            } else if self.idle_writes.len() < MAX_IDLE_FILES || self.idle_writes.contains_key(&change.name) {
                let writes = self.idle_writes.entry(change.name.clone()).or_default();
                *writes = IdleWrites { count: writes.count.saturating_add(1), is_recent: true };
            }
        }
        self.record(changes);
    }

    /// Called once per turn, so that a file is volatile only for as long as it keeps changing.
    pub(super) fn expire_volatile_files(&mut self) {
        self.idle_writes.retain(|_, writes| std::mem::take(&mut writes.is_recent));
    }

    /// Returns the `changes` that are not exempt. They count unless [`release`](Self::release) excuses them.
    pub(super) fn hold(&mut self, mut changes: Vec<Change>) -> Vec<Change> {
        changes.retain(|change| change.tracked || !self.is_exempt(&change.name));
        let untracked = changes.iter().filter(|change| !change.tracked).map(|change| change.at);
        self.untracked_write_at = untracked.chain(self.untracked_write_at).max();
        self.held.extend(changes.iter().map(|change| (change.name.clone(), change.at)));
        changes
    }

    pub(super) fn release(&mut self, excused: &HashSet<String>) {
        let mut log = std::mem::take(&mut self.log);
        log.extend(self.held.drain(..).filter(|(name, _)| !excused.contains(name)));
        log.sort_by_key(|(_, at)| Reverse(*at));
        let mut names = HashSet::new();
        log.retain(|(name, _)| {
            !self.is_volatile(name) && names.len() <= MAX_NAMED_WRITES && names.insert(name.clone())
        });
        if log.len() > MAX_NAMED_WRITES {
            self.changed_at = log.pop().map_or(0, |(_, at)| at).max(self.changed_at);
        }
        log.reverse();
        self.log = log;
    }
}

fn is_report(name: &str) -> bool {
    static REPORTS: LazyLock<Gitignore> = LazyLock::new(|| workspace::compile(include_str!("reports.gitignore")));
    Path::new(name).is_relative() && REPORTS.matched_path_or_any_parents(name, false).is_ignore()
}

/// Nobody edits these by hand, so one write while no command runs shows that a program has the file open.
fn is_database(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    matches!(extension.split('-').next(), Some("db" | "sqlite" | "sqlite3"))
}
