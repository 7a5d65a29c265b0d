//! The workspace's files. A snapshot is the one notion of their state: for freshness, diffs, undo and copies.

mod clock;
mod copy;
mod diff;
mod ignores;
mod own;
mod protect;
mod scan;
mod scope;
mod side_effects;
mod snapshot;
mod tracker;
mod undo;
mod worktree;

use std::{
    ffi::OsStr,
    fs::{File, OpenOptions},
    io,
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};

pub(crate) use clock::{Clock, changed_at};
pub(crate) use copy::{WorkspaceCopy, find_target_directory};
pub(crate) use diff::Diff;
pub use diff::{ChangedFile, FileChange};
pub(crate) use ignores::compile;
pub(crate) use own::OwnFiles;
pub(crate) use protect::patterns;
pub(crate) use scan::{Change, Scan, Touched};
pub(crate) use scope::find_root;
pub(crate) use snapshot::{Label, LegacyGoal, Location, Start};
pub(crate) use tracker::{LastWork, Tracker};
pub(crate) use undo::{UndoError, UndoReport, UndoTarget};
pub use worktree::Worktree;
pub(crate) use worktree::{WorktreeError, WorktreeOrigin};

/// A file of the workspace, of a copy or of the snapshot store cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[error("Cannot keep a snapshot of the files, at {}: {source}. {}.", path.display(), self.advice())]
pub(crate) struct FileError {
    path: PathBuf,
    source: io::Error,
}

impl FileError {
    /// For `map_err`.
    pub(crate) fn at(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self { path: path.as_ref().into(), source }
    }

    fn advice(&self) -> &'static str {
        match self.source.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "Free some space, then try again",
            io::ErrorKind::InvalidData => "Move that directory away to go on without the earlier snapshots",
            _ => "Check its permissions and the free space, then try again",
        }
    }
}

impl From<FileError> for io::Error {
    fn from(error: FileError) -> Self {
        Self::new(error.source.kind(), format!("{}, at {}", error.source, error.path.display()))
    }
}

/// A file's name as text. Bytes that are not UTF-8 are escaped, so that two files never share a name.
fn escape_name(name: impl AsRef<OsStr>) -> String {
    let name = name.as_ref();
    name.to_str().map_or_else(|| name.as_bytes().escape_ascii().to_string(), str::to_owned)
}

/// Opens a regular file. It may have become a symlink or a FIFO since its directory was listed.
fn open_regular(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
}

/// Whether the relative `path` leads through a symlink below `root`.
fn has_symlink_ancestor(root: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).any(|ancestor| ancestor.parent().is_some() && root.join(ancestor).is_symlink())
}
