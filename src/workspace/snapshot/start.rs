//! The snapshot with which a goal begins: taken now, or read from the store with the steps that followed it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    BlobStore, Delta, FileIndex, GitBackup, GitIndex, LegacyGoal, Snapshots,
    capture::{capture, describe_unsaved},
    files::{Manifest, SessionFiles, Step},
    git_index::borrow_blobs,
};
use crate::history::Stamp;
use crate::workspace::{
    Change, Clock, FileError, OwnFiles, Scan,
    ignores::IgnoreRules,
    own::Own,
    protect::Protection,
    scope::{Exclusion, Scope},
};

/// Where a session's files and snapshots are.
#[derive(Clone)]
pub(crate) struct Location {
    pub(crate) root: PathBuf,
    pub(crate) start_directory: PathBuf,
    /// The session's directory in the snapshot store.
    pub(crate) store: PathBuf,
    /// Without a session store, `store` is a temp directory.
    pub(crate) is_stored: bool,
    pub(crate) own: OwnFiles,
    pub(crate) clock: Arc<Clock>,
}

/// The goal whose changes are tracked.
#[derive(Clone, Default)]
pub(crate) struct Start {
    /// 0 until the session has a goal.
    pub(crate) number: u32,
    pub(crate) protected: Vec<String>,
    pub(crate) kept: Vec<String>,
    /// Whether it has had a snapshot before.
    pub(crate) is_resumed: bool,
    /// The session has recorded the writes of each scan up to this one.
    pub(crate) reported_at: Stamp,
    pub(crate) legacy: Option<LegacyGoal>,
}

impl Snapshots {
    /// Reads the snapshots of `start` from the store, or else takes the first. Also returns what the user should know.
    pub(in crate::workspace) fn open(location: &Location, start: &Start) -> Result<(Self, Scan), FileError> {
        let files = SessionFiles::open(&location.store)?;
        let (mut index, mut scan) = (FileIndex::default(), Scan::default());
        let stored = files.read_start(start.number, Some(&mut index))?;
        let rules = match &stored {
            Some(manifest) => IgnoreRules::frozen(&location.root, manifest.rules.clone()),
            None => IgnoreRules::read_lazily(&location.root),
        };
        let backups = std::fs::read_dir(location.store.join("git")).into_iter().flatten().flatten();
        let borrowed = backups.map(|backup| backup.path().join("shared/objects")).collect();
        let mut snapshots = Self {
            scope: Scope::new(&location.root, &location.start_directory, Own::new(location.own.clone()), rules),
            blobs: BlobStore::open(location.store.join("blobs"), borrowed)?,
            protection: Protection::new(location.start_directory.clone(), &start.protected, &start.kept),
            clock: location.clock.clone(),
            start_number: start.number,
            manifest: Manifest::default(),
            originals: BTreeMap::new(),
            latest_write: 0,
            index,
            files,
        };
        match stored {
            Some(manifest) => snapshots.replay(manifest, start.reported_at, &mut scan)?,
            None => snapshots.take_first(start, &mut scan)?,
        }
        snapshots.open_protection(start, &mut scan)?;
        Ok((snapshots, scan))
    }

    fn replay(&mut self, manifest: Manifest, reported_at: Stamp, scan: &mut Scan) -> Result<(), FileError> {
        for step in self.files.read_steps()?.into_iter().skip(manifest.earlier_step_count) {
            self.apply(&step.deltas);
            let describe = |delta: &Delta| {
                let (name, at) =
                    (self.scope.show(delta.path.as_ref()), delta.stat.map_or(step.scanned_at, |it| it.changed_at));
                let tracked = self.index.get(delta.path.as_ref()).is_some_and(|state| state.tracked);
                Change { name, at, added: delta.old.is_none(), deleted: delta.new.is_none(), tracked, ignored: false }
            };
            let is_file = |delta: &&Delta| [delta.old, delta.new].iter().flatten().any(|entry| !entry.is_directory());
            scan.changes
                .extend(step.deltas.iter().filter(|_| step.scanned_at > reported_at).filter(is_file).map(describe));
            self.index.scanned_at = step.scanned_at;
            self.scope.own.add_earlier(step.outputs);
        }
        self.manifest = manifest;
        Ok(())
    }

    fn take_first(&mut self, start: &Start, scan: &mut Scan) -> Result<(), FileError> {
        let (began, root) = (self.clock.now_blocking(), self.scope.root.clone());
        let (mut root_index, _) = rayon::join(|| GitIndex::read(&root), || self.index.scan(&self.scope, began));
        let mut repositories: Vec<GitBackup> = Vec::new();
        for checkout in self.index.directories.checkouts.clone() {
            let git_index =
                if checkout.parent().is_none() { root_index.take() } else { GitIndex::read(&root.join(&checkout)) };
            let backup = self.add_repository(&checkout, git_index, scan)?;
            repositories
                .extend(backup.filter(|new| repositories.iter().all(|it| it.git_directory() != new.git_directory())));
        }
        let captured = capture(&self.index, &self.scope, &self.blobs, u64::MAX)?;
        captured.entries.into_iter().for_each(|(position, entry)| self.index.files[position].entry = entry);
        scan.notices.extend(captured.notices);
        let unreadable: Vec<_> = self.index.directories.unreadable.iter().map(|path| self.scope.show(path)).collect();
        scan.notices
            .extend((!unreadable.is_empty()).then(|| describe_unsaved("directories that cannot be read", &unreadable)));
        self.index.files.values_mut().for_each(|state| state.written_at = None);

        let rules = self.scope.rules.sources();
        self.scope.rules = IgnoreRules::frozen(&root, rules.clone());
        let ignored = self.index.directories.excluded.iter().filter(|(_, exclusion)| *exclusion == Exclusion::Ignored);
        let ignored_directories = ignored.map(|(path, _)| path.into()).collect();
        self.manifest = Manifest { scanned_at: began, earlier_step_count: 0, rules, repositories, ignored_directories };
        let deltas = self.import_legacy(start, scan)?;
        self.index.files.values_mut().for_each(|state| state.existed = state.entry.is_some());
        self.manifest.earlier_step_count = self.files.step_count;
        self.files.write_start(start.number, &self.manifest, &self.index)?;
        self.append(deltas)
    }

    /// Backs up the repository of `checkout`, and gives its unmodified files their blobs.
    fn add_repository(
        &mut self,
        checkout: &Path,
        git_index: Option<GitIndex>,
        scan: &mut Scan,
    ) -> Result<Option<GitBackup>, FileError> {
        let (absolute, store) = (self.scope.root.join(checkout), &self.files.directory);
        let Some(backup) = GitBackup::plan(&absolute, self.start_number) else { return Ok(None) };
        let find_clean = || {
            let clean =
                git_index.as_ref().map(|git_index| git_index.mark_tracked(checkout, &mut self.index, &self.scope));
            clean.filter(|_| git_index.is_some_and(|git_index| !git_index.has_filters(&absolute))).unwrap_or_default()
        };
        let (clean, is_whole) = rayon::join(find_clean, || backup.save(store));
        if !is_whole? {
            let names = [backup.git_directory().display().to_string()];
            scan.notices.push(describe_unsaved("a large repository on another file system than theirs", &names));
        }
        let objects = backup.objects(store);
        borrow_blobs(&mut self.index, &clean, &objects);
        self.blobs.borrowed.extend((!self.blobs.borrowed.contains(&objects)).then_some(objects));
        Ok(Some(backup))
    }

    /// Sets the index back to where an older version began the goal. Returns the changes that lead to the present.
    fn import_legacy(&mut self, start: &Start, scan: &mut Scan) -> Result<Vec<Delta>, FileError> {
        let legacy = start.legacy.as_ref().zip(self.manifest.repositories.first());
        let read = |(legacy, backup): (&LegacyGoal, _)| {
            legacy.read_changes(backup, &self.files.directory, &self.index, &self.scope, self.blobs.reader())
        };
        let changes = legacy.and_then(read).unwrap_or_default();
        if start.is_resumed {
            // No scan has reported the writes since the session was last open.
            let files = self.index.files.values().filter_map(|state| Some(state.stat?.changed_at));
            let latest = files.chain(self.index.directories.latest.as_ref().map(|(at, _)| *at)).max();
            scan.changes.extend(latest.map(|at| self.describe_directory_write(Path::new(""), at)));
            let notice =
                "This goal's earlier snapshots are gone, so its diff and undo begin with the files as they are.";
            scan.notices.extend(legacy.is_none().then(|| notice.into()));
        }
        if !changes.earlier.is_empty() && self.files.step_count == 0 {
            self.files.append_step(&Step { scanned_at: 0, deltas: changes.earlier, outputs: Vec::new() })?;
        }
        let mut deltas = changes.current;
        // The imported entries of a path must end with its present one.
        let mut last = BTreeMap::new();
        deltas.iter().for_each(|delta| _ = last.insert(delta.path.clone(), delta.new));
        let closing: Vec<_> = last
            .into_iter()
            .map(|(path, old)| {
                let state = *self.index.pin(path.as_ref());
                Delta { path, old, new: state.entry, stat: state.stat, label: None }
            })
            .collect();
        deltas.iter().rev().for_each(|delta| self.index.pin(delta.path.as_ref()).entry = delta.old);
        deltas.extend(closing);
        Ok(deltas)
    }

    fn open_protection(&mut self, start: &Start, scan: &mut Scan) -> Result<(), FileError> {
        if start.protected.is_empty() && start.kept.is_empty() {
            return Ok(());
        }
        self.protection.original = self.files.read_protected(start.number)?;
        if self.protection.original.is_none() {
            let hashes = match &start.legacy {
                Some(legacy) => legacy.read_protected(&mut self.protection, &self.scope),
                None => self.protection.hash_files(&self.scope, self.index.scanned_at),
            };
            self.files.write_protected(start.number, &hashes)?;
            self.protection.original = Some(hashes);
            let describe = |pattern| format!("No file matches the protected pattern `{pattern}`. Check its spelling.");
            scan.notices.extend(self.protection.find_unmatched().map(describe));
        }
        Ok(())
    }
}
