//! A goal's snapshots: the first one whole, and each later one as the paths that were written since the one before.
//!
//! A scan reads only `lstat` data. Content is read for what it found written, and for files that git has no exact blob of.

mod blobs;
mod capture;
mod entry;
mod files;
mod git_backup;
mod git_index;
mod index;
mod legacy;
mod prune;
mod start;

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    path::Path,
    sync::Arc,
};

use rayon::prelude::*;

pub(super) use blobs::{BlobReader, BlobStore, hash_blob, open_objects};
pub(crate) use entry::Label;
pub(super) use entry::{BlobId, Content, DIRECTORY, Delta, Entry, REGULAR, SYMLINK, Stat, hash_entry};
pub(super) use files::HEARTBEAT;
pub(super) use git_backup::GitBackup;
pub(super) use git_index::GitIndex;
pub(super) use index::{FileIndex, FileState};
pub(crate) use legacy::LegacyGoal;
pub(super) use prune::prune;
pub(crate) use start::{Location, Start};

use super::{Change, Clock, FileError, Touched, ignores::IgnoreRules, protect::Protection, scope::Scope};
use crate::history::Stamp;
use files::{Manifest, SessionFiles, Step};

pub(super) struct Snapshots {
    pub(super) scope: Scope,
    pub(super) index: FileIndex,
    pub(super) blobs: BlobStore,
    pub(super) files: SessionFiles,
    pub(super) manifest: Manifest,
    pub(super) protection: Protection,
    pub(super) start_number: u32,
    /// For each path that has been written since the first snapshot, its entry there.
    pub(super) originals: BTreeMap<OsString, Option<Entry>>,
    pub(super) clock: Arc<Clock>,
    /// The latest write that a scan has reported.
    latest_write: Stamp,
}

/// A time in which a file may have come and gone between two scans. Only its directory shows that.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    pub(super) since: Stamp,
    /// Output from after this is not in doubt.
    pub(super) until: Stamp,
}

/// A file or a link that differs between two snapshots.
pub(super) struct Difference<'a> {
    pub(super) path: &'a Path,
    pub(super) old: Option<Entry>,
    pub(super) new: Option<Entry>,
    pub(super) is_ignored: bool,
}

impl Snapshots {
    /// Finds the writes since the last scan.
    pub(super) fn scan(&mut self, gap: Option<Gap>) -> Vec<Change> {
        let writes = self.index.scan(&self.scope, self.clock.now_blocking());
        let mut changes = self.describe_writes(&writes);
        if let Some(((at, directory), gap)) = self.index.directories.latest.as_ref().zip(gap)
            && *at > gap.since
            && gap.until.min(*at) > self.latest_write
        {
            changes.push(self.describe_directory_write(directory, gap.until.min(*at)));
        }
        changes
    }

    /// Finds the writes to `paths` alone, which are in the index.
    pub(super) fn scan_paths<'a>(&mut self, paths: impl Iterator<Item = &'a OsString>) -> Vec<Change> {
        let positions: BTreeSet<_> = paths.filter_map(|path| self.index.files.get_index_of(&**path)).collect();
        let written: Vec<_> =
            positions.into_par_iter().filter_map(|it| self.index.check_pinned(&self.scope, it)).collect();
        let record = |(position, stat, at)| self.index.record_write(&self.scope, position, stat, at);
        let writes: Vec<_> = written.into_iter().map(record).collect();
        self.describe_writes(&writes)
    }

    fn describe_writes(&mut self, writes: &[index::Write]) -> Vec<Change> {
        let current_rules = IgnoreRules::read_lazily(&self.scope.root);
        let is_file = |stat: Option<Stat>| stat.is_some_and(|stat| stat.file_type() != DIRECTORY);
        let describe = |write: &index::Write| {
            let (path, state) = self.index.files.get_index(write.position)?;
            let is_news = write.previous != state.stat && (is_file(write.previous) || is_file(state.stat));
            is_news.then(|| Change {
                name: self.scope.show(Path::new(path)),
                at: state.written_at.unwrap_or_default(),
                added: !is_file(write.previous),
                deleted: !is_file(state.stat),
                tracked: state.tracked,
                ignored: self.is_ignored(Path::new(path), &current_rules),
            })
        };
        let changes: Vec<_> = writes.iter().filter_map(describe).collect();
        self.latest_write = changes.iter().map(|change| change.at).fold(self.latest_write, Stamp::max);
        changes
    }

    /// Takes a snapshot of what the last scan found, less any written file of over `max_size` bytes.
    ///
    /// `find_label` takes the time of a write, and whether it is a deletion. Returns what the user should know.
    pub(super) fn save(
        &mut self,
        max_size: u64,
        find_label: impl Fn(Stamp, bool) -> Option<Label>,
    ) -> Result<Vec<String>, FileError> {
        let captured = capture::capture(&self.index, &self.scope, &self.blobs, max_size)?;
        let make_delta = |(position, new): (usize, Option<Entry>)| {
            let (path, state) = self.index.files.get_index(position)?;
            let label = find_label(state.written_at?, new.is_none());
            Some(Delta {
                path: path.to_os_string(),
                old: state.entry,
                new,
                stat: state.stat.filter(|_| new.is_some()),
                label,
            })
        };
        let deltas = captured.entries.into_iter().filter_map(make_delta).collect();
        self.append(deltas).map(|()| captured.notices)
    }

    fn append(&mut self, deltas: Vec<Delta>) -> Result<(), FileError> {
        let step = Step { scanned_at: self.index.scanned_at, deltas, outputs: self.scope.own.take_new_outputs() };
        if !step.deltas.is_empty() || !step.outputs.is_empty() {
            self.files.append_step(&step)?;
        }
        self.apply(&step.deltas);
        Ok(())
    }

    fn apply(&mut self, deltas: &[Delta]) {
        for delta in deltas {
            let state = self.index.pin(delta.path.as_ref());
            self.originals.entry(delta.path.clone()).or_insert(state.entry);
            *state = FileState { entry: delta.new, stat: delta.stat, written_at: None, ..*state };
        }
    }

    /// The files that differ between the first snapshot and the latest.
    pub(super) fn differences(&self) -> Vec<Difference<'_>> {
        let get_entry = |path: &OsString| self.index.get(path.as_ref()).and_then(|state| state.entry);
        self.select_differences(self.originals.iter().map(|(path, old)| (path.as_ref(), *old, get_entry(path))))
    }

    /// Takes paths with their old and new entries. A directory counts as no file.
    pub(super) fn select_differences<'a>(
        &self,
        paths: impl Iterator<Item = (&'a Path, Option<Entry>, Option<Entry>)>,
    ) -> Vec<Difference<'a>> {
        let current_rules = IgnoreRules::read_lazily(&self.scope.root);
        let select = |(path, old, new): (&'a Path, Option<Entry>, Option<Entry>)| {
            let [old, new] = [old, new].map(|entry| entry.filter(|entry| !entry.is_directory()));
            (old != new).then(|| Difference { path, old, new, is_ignored: self.is_ignored(path, &current_rules) })
        };
        paths.filter_map(select).collect()
    }

    /// A file that was there when the goal was set goes by the rules of that time, and a new one by `current_rules`.
    pub(super) fn is_ignored(&self, path: &Path, current_rules: &IgnoreRules) -> bool {
        let state = self.index.get(path).copied().unwrap_or_default();
        !state.tracked && if state.existed { &self.scope.rules } else { current_rules }.ignores(path, false)
    }

    pub(super) fn touched(&self) -> Touched {
        let mut touched = Touched::default();
        for difference in self.differences() {
            let names = match difference {
                Difference { is_ignored: true, .. } => &mut touched.ignored,
                Difference { new: None, .. } => &mut touched.deleted,
                Difference { old: None, .. } => &mut touched.added,
                _ => &mut touched.changed,
            };
            let name = self.scope.show(difference.path);
            names.push(name.clone());
            touched.versions.push((name, hash_entry(difference.new)));
        }
        for names in [&mut touched.deleted, &mut touched.changed, &mut touched.added] {
            names.sort_by_key(|name| !name.contains("test") && !name.contains("spec"));
        }
        touched
    }

    fn describe_directory_write(&self, directory: &Path, at: Stamp) -> Change {
        let name = Some(self.scope.show(directory)).filter(|name| !name.is_empty()).unwrap_or_else(|| ".".into());
        Change { name: name + "/", at, added: false, deleted: true, tracked: false, ignored: false }
    }
}
