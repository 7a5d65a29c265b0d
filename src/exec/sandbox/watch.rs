//! Detects a change to any of many paths, most of which do not exist, with a few `stat` calls.

use std::{
    collections::HashMap,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

/// Two writes within one tick of the kernel's clock may get the same timestamp.
const MAX_CLOCK_TICK: Duration = Duration::from_millis(10);

/// Inode, size and modification time.
type Version = (u64, u64, SystemTime);

/// The default is never current.
#[derive(Clone, Default)]
pub(crate) struct PathWatch {
    versions: HashMap<PathBuf, Version>,
    has_recent_change: bool,
}

impl PathWatch {
    /// Watches `path`, or its nearest existing ancestor. Returns whether `path` exists.
    pub(crate) fn add_path(&mut self, path: &Path) -> bool {
        let find_version = |ancestor| self.versions.get(ancestor).copied().or_else(|| get_version(ancestor));
        let existing = path.ancestors().find_map(|ancestor| Some((ancestor, find_version(ancestor)?)));
        let Some((ancestor, version @ (.., modified))) = existing else { return false };
        self.has_recent_change |= modified.elapsed().is_ok_and(|age| age < MAX_CLOCK_TICK);
        self.versions.insert(ancestor.to_owned(), version);
        ancestor == path
    }

    pub(crate) fn is_current(&self) -> bool {
        let is_unchanged = |(path, version): (&PathBuf, &Version)| get_version(path) == Some(*version);
        !self.has_recent_change && !self.versions.is_empty() && self.versions.iter().all(is_unchanged)
    }
}

fn get_version(path: &Path) -> Option<Version> {
    let metadata = path.metadata().ok()?;
    Some((metadata.ino(), metadata.len(), metadata.modified().ok()?))
}
