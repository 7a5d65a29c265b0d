//! untilmet's temp directories: a session's, and the one that holds a copy of the workspace.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use nix::sys::statvfs::statvfs;

use super::reaper::{self, Reaper};

const COPY_PREFIX: &str = "untilmet-copy-";
/// How the name of any other temp file or directory begins.
pub(crate) const TEMP_PREFIX: &str = "untilmet-temp-";
/// Locked for as long as the directory is in use.
const LOCK: &str = "lock";
/// With this much free space the temp directory will do.
const AMPLE_BYTES: u64 = 2 << 30;

pub(crate) fn is_temp_name(name: &OsStr) -> bool {
    [COPY_PREFIX, TEMP_PREFIX].iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

/// Holds a copy of the workspace. It is removed when it is dropped, or when this process dies.
pub(crate) struct ScratchDirectory {
    pub(crate) path: PathBuf,
    pub(crate) free_bytes: u64,
    pub(super) reaper: Reaper,
    pub(super) lock: File,
}

impl ScratchDirectory {
    /// In the temp directory, unless that is small or inside `workspace`.
    pub(crate) fn create(workspace: &Path) -> io::Result<Self> {
        let mut parents = list_temp_directories();
        parents.retain(|parent| !parent.starts_with(workspace));
        parents.sort_by_cached_key(|parent| AMPLE_BYTES.saturating_sub(free_bytes(parent)));
        let mut attempts = parents.iter().map(|parent| Self::create_in(parent));
        let first = attempts.next().ok_or_else(|| io::Error::other("every temp directory is inside the workspace"))?;
        first.or_else(|error| attempts.flatten().next().ok_or(error))
    }

    fn create_in(parent: &Path) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let directory = tempfile::Builder::new().prefix(COPY_PREFIX).permissions(private).tempdir_in(parent)?;
        let (lock, reaper) = (hold(directory.path())?, Reaper::started(directory.path().into())?);
        Ok(Self { path: directory.keep(), free_bytes: free_bytes(parent), reaper, lock })
    }
}

/// Once the file is closed, [`remove_abandoned`] takes the folder.
pub(super) fn hold(folder: &Path) -> io::Result<File> {
    // It gets its name only once it is locked, or another process could take it for abandoned.
    let lock = tempfile::NamedTempFile::new_in(folder)?;
    _ = lock.as_file().try_lock();
    Ok(lock.persist(folder.join(LOCK))?)
}

#[allow(clippy::useless_conversion, reason = "the types differ between systems")]
fn free_bytes(folder: &Path) -> u64 {
    statvfs(folder).map_or(0, |disk| u64::from(disk.blocks_available()).saturating_mul(disk.fragment_size().into()))
}

fn list_temp_directories() -> Vec<PathBuf> {
    let folders = [env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
    let mut folders: Vec<_> = folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
    folders.dedup();
    folders
}

/// Removes the directories of processes that ended before their watchers began, or with them, as in a power cut.
pub(super) fn remove_abandoned() {
    // SAFETY: it has no arguments and cannot fail.
    let user = unsafe { nix::libc::geteuid() };
    for entry in list_temp_directories().iter().flat_map(fs::read_dir).flatten().flatten() {
        let lock = || Some(entry.path().join(LOCK)).filter(|lock| lock.is_file());
        if is_temp_name(&entry.file_name())
            && entry.metadata().is_ok_and(|folder| folder.is_dir() && folder.uid() == user)
            && lock().is_some_and(|lock| File::open(lock).is_ok_and(|lock| lock.try_lock().is_ok()))
        {
            reaper::remove(&entry.path());
        }
    }
}
