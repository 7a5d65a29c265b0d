//! Keeps the snapshot store within its limits on age and size.

use std::{
    cmp::Reverse,
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use super::files::{LOCK, PROTECTED_PREFIX, STEPS};

const MAX_AGE: Duration = Duration::from_hours(30 * 24);
const MAX_STORE_BYTES: u64 = 10 << 30;

/// Removes the snapshots of the sessions in `store` that were used longest ago. One that is open is left alone.
pub(in crate::workspace) fn prune(store: &Path) {
    let read_age = |directory: PathBuf| Some((directory.join(STEPS).metadata().ok()?.modified().ok()?, directory));
    let mut sessions: Vec<_> = list(store).filter_map(read_age).collect();
    sessions.sort_by_key(|(used_at, _)| Reverse(*used_at));
    let mut total_bytes = 0;
    for (used_at, directory) in sessions {
        total_bytes += measure(&directory);
        if total_bytes > MAX_STORE_BYTES || used_at.elapsed().is_ok_and(|age| age > MAX_AGE) {
            remove_session(&directory);
        }
    }
}

/// The session's own files, and the packs that git has deleted since they were linked.
fn measure(session: &Path) -> u64 {
    let packs = list(&session.join("git")).flat_map(|repository| list(&repository.join("shared/objects/pack")));
    let files = list(session).chain(packs).filter_map(|path| path.symlink_metadata().ok());
    files.filter(|file| file.nlink() == 1).map(|file| file.len()).sum()
}

/// The hashes of protected files stay, or a goal that is resumed would accept any change made to them so far.
fn remove_session(directory: &Path) {
    let Some(_lock) = File::open(directory.join(LOCK)).ok().filter(|lock| lock.try_lock().is_ok()) else { return };
    let is_protection = |path: &PathBuf| {
        path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(PROTECTED_PREFIX.as_bytes()))
    };
    let mut paths: Vec<_> = list(directory).filter(|path| !is_protection(path)).collect();
    // If this is cut short, no manifest refers to missing content, and `STEPS` brings the next run back here.
    paths.sort_by_key(|path| (path.ends_with(STEPS) || path.ends_with(LOCK), Reverse(path.clone())));
    paths.iter().for_each(|path| _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)));
    _ = fs::remove_dir(directory);
}

fn list(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}
