//! The state of each path as it was last seen, and the scan that finds what has been written since.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, Metadata},
    io::{self, ErrorKind},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use indexmap::IndexMap;
use rayon::prelude::*;

use super::{DIRECTORY, Entry, Stat};
use crate::{
    exec::is_temp_name,
    history::Stamp,
    mutex::locked,
    workspace::{
        changed_at, has_symlink_ancestor,
        scope::{CACHE_MARKERS, Exclusion, Scope},
    },
};

#[derive(Clone, Copy, Default)]
pub(in crate::workspace) struct FileState {
    /// In the latest snapshot.
    pub(in crate::workspace) entry: Option<Entry>,
    /// As the latest scan saw it.
    pub(in crate::workspace) stat: Option<Stat>,
    /// When it was written, if that was after the latest snapshot.
    pub(in crate::workspace) written_at: Option<Stamp>,
    pub(in crate::workspace) tracked: bool,
    /// When the goal was set.
    pub(in crate::workspace) existed: bool,
}

/// A path that is in the index stays in the snapshots, also in an excluded directory, and keeps its position.
#[derive(Default)]
pub(in crate::workspace) struct FileIndex {
    /// By path relative to the root.
    pub(in crate::workspace) files: IndexMap<Box<OsStr>, FileState, foldhash::fast::RandomState>,
    /// When the latest scan began.
    pub(in crate::workspace) scanned_at: Stamp,
    /// What the latest scan found beside the files.
    pub(in crate::workspace) directories: Directories,
}

#[derive(Default)]
pub(in crate::workspace) struct Directories {
    /// Each directory that has a `.git`.
    pub(in crate::workspace) checkouts: BTreeSet<PathBuf>,
    pub(in crate::workspace) excluded: Vec<(PathBuf, Exclusion)>,
    pub(in crate::workspace) unreadable: Vec<PathBuf>,
    /// The scanned directory whose entries changed last, and when.
    pub(super) latest: Option<(Stamp, PathBuf)>,
}

/// A path that a scan found written.
pub(super) struct Write {
    pub(super) position: usize,
    pub(super) previous: Option<Stat>,
}

/// One scan, on several threads.
struct Walk<'a> {
    index: &'a FileIndex,
    scope: &'a Scope,
    /// By position in the index.
    seen: Vec<AtomicBool>,
    written: Mutex<Vec<(Box<OsStr>, Stat, Stamp)>>,
    directories: Mutex<Directories>,
}

impl FileIndex {
    pub(in crate::workspace) fn get(&self, path: &Path) -> Option<&FileState> {
        self.files.get(path.as_os_str())
    }

    /// Adds `path`, so that the next scan looks at it wherever it is.
    pub(in crate::workspace) fn pin(&mut self, path: &Path) -> &mut FileState {
        let position = self.files.get_index_of(path.as_os_str());
        let position =
            position.unwrap_or_else(|| self.files.insert_full(path.as_os_str().into(), FileState::default()).0);
        &mut self.files[position]
    }

    /// `began` is a stamp that no earlier write exceeds, and that every later one does.
    pub(super) fn scan(&mut self, scope: &Scope, began: Stamp) -> Vec<Write> {
        let seen = self.files.values().map(|_| AtomicBool::new(false)).collect();
        let walk = Walk { index: self, scope, seen, written: Mutex::default(), directories: Mutex::default() };
        rayon::in_place_scope(|tasks| walk.visit(PathBuf::new(), tasks));
        let unseen: Vec<_> = (0..walk.seen.len()).filter(|position| !walk.seen[*position].load(Relaxed)).collect();
        let (written, directories) =
            (std::mem::take(&mut *locked(&walk.written)), std::mem::take(&mut *locked(&walk.directories)));
        let pinned: Vec<_> = unseen.into_par_iter().filter_map(|position| self.check_pinned(scope, position)).collect();

        self.files.reserve(written.len().saturating_sub(self.files.len()));
        let mut writes = Vec::with_capacity(written.len());
        for (path, stat, at) in written {
            let entry = self.files.entry(path);
            let position = entry.index();
            entry.or_default();
            writes.push(self.record_write(scope, position, Some(stat), at));
        }
        writes.extend(pinned.into_iter().map(|(position, stat, at)| self.record_write(scope, position, stat, at)));
        self.directories = directories;
        self.scanned_at = began;
        writes
    }

    /// Looks at a path that the walk did not meet. `None` if it is as it was, or cannot be looked at.
    pub(super) fn check_pinned(&self, scope: &Scope, position: usize) -> Option<(usize, Option<Stat>, Stamp)> {
        let (path, state) = self.files.get_index(position).map(|(path, state)| (Path::new(path), state))?;
        let metadata = match scope.root.join(path).symlink_metadata() {
            Ok(metadata) if scope.own.has_file(path, &metadata) => return None,
            Ok(metadata) => (!has_symlink_ancestor(&scope.root, path)).then_some(metadata),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return None,
            Err(_) => None,
        };
        let stat = metadata.as_ref().and_then(Stat::of);
        self.is_written(state, stat).then(|| (position, stat, metadata.as_ref().map_or(0, changed_at)))
    }

    /// Two writes within one tick of the clock have the same stamp, so one from after the last scan proves nothing.
    fn is_written(&self, state: &FileState, stat: Option<Stat>) -> bool {
        state.stat != stat || stat.is_some_and(|stat| stat.changed_at > self.scanned_at)
    }

    pub(super) fn record_write(&mut self, scope: &Scope, position: usize, stat: Option<Stat>, mut at: Stamp) -> Write {
        // A file that was deleted, or that came with a renamed directory, has no time of its own for that.
        if at <= self.scanned_at
            && let Some((path, _)) = self.files.get_index(position)
        {
            let ancestors = Path::new(path).ancestors().skip(1);
            let mut times =
                ancestors.filter_map(|directory| scope.root.join(directory).metadata().ok()).map(|it| changed_at(&it));
            at = times.find(|time| *time > self.scanned_at).unwrap_or(self.scanned_at.saturating_add(1));
        }
        let state = &mut self.files[position];
        state.written_at = Some(at);
        Write { position, previous: std::mem::replace(&mut state.stat, stat) }
    }
}

impl<'a> Walk<'a> {
    fn visit(&'a self, directory: PathBuf, tasks: &rayon::Scope<'a>) {
        let absolute = self.scope.root.join(&directory);
        let listing = fs::read_dir(&absolute).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let metadata = absolute.symlink_metadata();
        let Ok(entries) = listing.inspect_err(|error| self.note_unreadable(&directory, error)) else {
            return self.note_path(&directory, metadata, &mut locked(&self.written));
        };
        let entries: Vec<_> = entries.into_iter().map(|entry| (entry.file_name(), entry)).collect();
        let has_name = |expected: &str| entries.iter().any(|(name, _)| name == expected);
        let is_root = directory.parent().is_none();
        if !is_root
            && CACHE_MARKERS.into_iter().any(has_name)
            && !self.index.get(&directory).is_some_and(|it| it.existed)
        {
            return locked(&self.directories).excluded.push((directory, Exclusion::Cache));
        }
        self.note_directory(&directory, &metadata, has_name(".git"));
        if has_name(".git") || has_name(".gitignore") {
            self.scope.rules.preload(&directory);
        }

        let mut written = Vec::new();
        self.note_path(&directory, metadata, &mut written);
        let mut bytes = directory.join("").into_os_string().into_vec();
        let prefix_length = bytes.len();
        for (name, entry) in &entries {
            bytes.truncate(prefix_length);
            bytes.extend(name.as_bytes());
            let path = Path::new(OsStr::from_bytes(&bytes));
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if !is_temp_name(name) {
                    self.note_path(path, entry.metadata(), &mut written);
                }
            } else if name != ".git" && !self.scope.is_own_directory(path) {
                let path = path.to_owned();
                match self.scope.find_exclusion(&path) {
                    Some(exclusion) => locked(&self.directories).excluded.push((path, exclusion)),
                    None => tasks.spawn(|tasks| self.visit(path, tasks)),
                }
            }
        }
        locked(&self.written).append(&mut written);
    }

    fn note_directory(&self, directory: &Path, metadata: &io::Result<Metadata>, is_checkout: bool) {
        let (at, mut directories) = (metadata.as_ref().map_or(0, changed_at), locked(&self.directories));
        if directories.latest.as_ref().is_none_or(|(latest, _)| at > *latest) {
            directories.latest = Some((at, directory.into()));
        }
        directories.checkouts.extend(is_checkout.then(|| directory.into()));
    }

    fn note_path(&self, path: &Path, metadata: io::Result<Metadata>, written: &mut Vec<(Box<OsStr>, Stat, Stamp)>) {
        let Ok(metadata) = metadata.inspect_err(|error| self.note_unreadable(path, error)) else { return };
        let is_included = |stat: &Stat| match stat.file_type() {
            DIRECTORY => path.parent().is_some(),
            _ => !self.scope.own.has_file(path, &metadata),
        };
        let Some(stat) = Stat::of(&metadata).filter(is_included) else { return };
        let known = self.index.files.get_full(path.as_os_str());
        known.iter().for_each(|(position, ..)| self.seen[*position].store(true, Relaxed));
        if known.is_none_or(|(.., state)| self.index.is_written(state, Some(stat))) {
            written.push((path.as_os_str().into(), stat, changed_at(&metadata)));
        }
    }

    fn note_unreadable(&self, path: &Path, error: &io::Error) {
        if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
            locked(&self.directories).unreadable.push(path.into());
        }
    }
}
