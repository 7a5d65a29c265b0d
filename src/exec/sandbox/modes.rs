//! Reverts a `chmod` of a hidden path, which Landlock cannot deny.

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::Mutex,
};

use nix::{
    fcntl::AT_FDCWD,
    sys::stat::{FchmodatFlags, Mode, fchmodat},
};

use super::PathWatch;
use crate::{mutex::locked, text};

/// Bounds the cost per command. Below these, a file is still protected by the restored mode of its directory.
const MAX_ENTRIES_PER_PATH: usize = 32;
const PERMISSION_BITS: u32 = 0o7777;
const GROUP_AND_OTHER_BITS: u32 = 0o077;

/// Shared by a shell, the shells of its copies, and the journal.
#[derive(Default)]
pub(crate) struct ModeGuard {
    hidden_paths: Vec<PathBuf>,
    /// Only it and its direct entries are checked, since its subdirectories hold hard links to the repository's objects.
    store: Option<PathBuf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    process_count: usize,
    /// Indexes into `hidden_paths`, valid while `watch` is current.
    existing_roots: Vec<usize>,
    watch: PathWatch,
    /// Sorted, so that a directory is restored before its entries.
    entries: BTreeMap<PathBuf, Entry>,
    /// Not yet shown to the user.
    reports: Vec<String>,
}

struct Entry {
    /// An index into `hidden_paths`.
    root_index: usize,
    inode: u64,
    mode: u32,
}

impl ModeGuard {
    pub(crate) fn new(hidden_paths: Vec<PathBuf>, store: Option<PathBuf>) -> Self {
        Self { hidden_paths, store, state: Mutex::default() }
    }

    /// Records the modes before a process starts. A change made while none ran is the user's, and is kept.
    pub(crate) fn begin_process(&self) {
        let state = &mut *locked(&self.state);
        if !state.watch.is_current() {
            state.watch = PathWatch::default();
            // Through the parent, so that a write inside a hidden directory invalidates nothing.
            let exists = |index: &usize| {
                let root = &self.hidden_paths[*index];
                root.parent().is_some_and(|parent| state.watch.add_path(parent)) && root.exists()
            };
            state.existing_roots = (0..self.hidden_paths.len()).filter(exists).collect();
        }
        let previous = std::mem::take(&mut state.entries);
        for &root_index in &state.existing_roots {
            let root = &self.hidden_paths[root_index];
            let (mut queue, mut remaining) = (VecDeque::from([root.clone()]), MAX_ENTRIES_PER_PATH);
            while let Some(path) = queue.pop_front() {
                let Some(metadata) = path.symlink_metadata().ok().filter(|it| !it.is_symlink()) else { continue };
                if metadata.is_dir() && remaining > 0 && (path == *root || Some(root) != self.store.as_ref()) {
                    let children = fs::read_dir(&path).into_iter().flatten().flatten().take(remaining);
                    queue.extend(children.map(|child| child.path()).inspect(|_| remaining -= 1));
                }
                let known = previous.get(&path).filter(|it| state.process_count > 0 && it.inode == metadata.ino());
                let mode = known.map_or(metadata.mode() & PERMISSION_BITS, |entry| entry.mode);
                state.entries.insert(path, Entry { root_index, inode: metadata.ino(), mode });
            }
        }
        state.process_count += 1;
    }

    /// Must follow each [`begin_process`](Self::begin_process). Returns the report, if a mode had changed.
    pub(crate) fn end_process(&self) -> Option<String> {
        let report = self.restore_modes();
        let mut state = locked(&self.state);
        state.process_count = state.process_count.saturating_sub(1);
        report
    }

    /// Does nothing while no process runs.
    pub(crate) fn restore_modes(&self) -> Option<String> {
        let state = &mut *locked(&self.state);
        if state.process_count == 0 {
            return None;
        }
        let (mut restored, mut failed) = (Vec::new(), Vec::new());
        for (path, entry) in &mut state.entries {
            let Some(metadata) = path.symlink_metadata().ok().filter(|it| it.ino() == entry.inode) else { continue };
            let mode = metadata.mode() & PERMISSION_BITS;
            // Reverting a change that only takes access from other users would expose a credential.
            if mode & !entry.mode == 0 && entry.mode & !mode & !GROUP_AND_OTHER_BITS == 0 {
                entry.mode = mode;
                continue;
            }
            let original = Mode::from_bits_truncate(entry.mode as _);
            if fchmodat(AT_FDCWD, path, original, FchmodatFlags::NoFollowSymlink).is_ok() {
                restored.push(entry.root_index);
            } else {
                failed.push(format!("{} (was {:o})", path.display(), entry.mode));
                entry.mode = mode;
            }
        }
        restored.sort_unstable();
        restored.dedup();
        let restored: Vec<_> = restored.iter().map(|index| self.hidden_paths[*index].display().to_string()).collect();
        let outcomes = [("Restored", restored), ("Could not restore", failed)];
        let outcomes = outcomes.iter().filter(|(_, paths)| !paths.is_empty());
        let outcomes: String = outcomes.map(|(verb, paths)| format!(" {verb}: {}.", text::some_files(paths))).collect();
        let report = format!(
            "File modes of hidden paths changed while a command ran.{outcomes} Modes elsewhere, and beyond the first \
             {MAX_ENTRIES_PER_PATH} entries of a directory tree, are not checked."
        );
        (!outcomes.is_empty()).then(|| state.reports.push_mut(report).clone())
    }

    pub(crate) fn take_reports(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.state).reports)
    }
}
