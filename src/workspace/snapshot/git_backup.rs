//! A backup of a repository as a goal begins: hard links to its immutable objects, and copies of the rest.

use std::{
    ffi::OsString,
    fs,
    io::{self, ErrorKind},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use gix_hash::{Kind, ObjectId};
use gix_object::Exists;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{hash_blob, open_objects};
use crate::{repository, workspace::FileError};

/// Git replaces a file instead of writing into it. Smaller ones are copied, since people edit those in place.
const MAX_COPIED_FILE_BYTES: u64 = 64 << 10;
/// What is copied instead, if the store is on another file system.
const MAX_UNLINKED_BYTES: u64 = 256 << 20;
/// These indexes of the objects would go out of date as later goals add links.
const OBJECT_INDEXES: [&str; 4] = ["commit-graph", "commit-graphs", "multi-pack-index", "multi-pack-index.d"];
const OBJECT_DIRECTORIES: [&str; 3] = ["objects", "lfs", "annex"];
/// Where a restored repository keeps the one that had taken its place.
const REPLACED: &str = "untilmet-replaced";

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::workspace) struct GitBackup {
    /// The absolute path of the repository's own `.git` directory.
    git_directory: OsString,
    /// The directory of the backup, relative to the session's. All its goals share the objects.
    name: String,
    start_number: u32,
}

impl GitBackup {
    /// `None` if `checkout` has no repository.
    pub(super) fn plan(checkout: &Path, start_number: u32) -> Option<Self> {
        let own = repository::own_folder(checkout)?;
        let common = repository::common_folder(&own).unwrap_or(own);
        let name = format!("git/{}", ObjectId::from(hash_blob(common.as_os_str().as_bytes())));
        let is_repository = common.join("HEAD").is_file() && common.join("objects").is_dir();
        is_repository.then(|| Self { git_directory: common.into(), name, start_number })
    }

    pub(in crate::workspace) fn git_directory(&self) -> &Path {
        self.git_directory.as_ref()
    }

    pub(super) fn objects(&self, store: &Path) -> PathBuf {
        store.join(&self.name).join("shared/objects")
    }

    /// Laid out as a `.git` directory without objects.
    pub(in crate::workspace) fn metadata(&self, store: &Path) -> PathBuf {
        store.join(&self.name).join(format!("start-{}", self.start_number))
    }

    /// Returns whether all objects are saved. They are not if they would have to be copied, and are too large for that.
    pub(super) fn save(&self, store: &Path) -> Result<bool, FileError> {
        let (source, metadata, shared) =
            (self.git_directory(), self.metadata(store), store.join(&self.name).join("shared"));
        _ = fs::remove_dir_all(&metadata);
        let budget = AtomicU64::new(MAX_UNLINKED_BYTES);
        // Each submodule in `modules` has a backup of its own.
        let is_metadata =
            |name: &OsString| !OBJECT_DIRECTORIES.iter().chain(&["modules", REPLACED]).any(|it| name == it);
        mirror(source, &metadata, &is_metadata, MAX_COPIED_FILE_BYTES, &AtomicU64::new(MAX_UNLINKED_BYTES))?;
        mirror(source, &shared, &|name| OBJECT_DIRECTORIES.iter().any(|it| name == it), 0, &budget)
    }

    /// Whether the repository has been deleted, or replaced by one without the commit that was checked out.
    pub(in crate::workspace) fn is_lost(&self, store: &Path) -> bool {
        let refs = gix_ref::file::Store::at(self.metadata(store), Kind::Sha1);
        let branch = refs.try_find("HEAD").ok().flatten().and_then(|head| match head.target.try_name() {
            Some(name) => refs.try_find(name).ok().flatten(),
            None => Some(head),
        });
        let commit = branch.and_then(|branch| Some(branch.target.try_id()?.to_owned()));
        let has_commit = |objects: PathBuf| {
            open_objects(&objects).zip(commit).is_some_and(|(it, id)| it.exists(&id).unwrap_or(true))
        };
        let live = self.git_directory();
        !live.join("HEAD").exists() || has_commit(self.objects(store)) && !has_commit(live.join("objects"))
    }

    /// Returns where a repository that stood in its place has been moved.
    pub(in crate::workspace) fn restore(&self, store: &Path) -> Result<Option<PathBuf>, FileError> {
        let live = self.git_directory();
        let parent = live.parent().unwrap_or(live);
        let create = || {
            fs::create_dir_all(parent)?;
            if parent.canonicalize()? != parent {
                return Err(io::Error::other("its path now leads through a link"));
            }
            tempfile::Builder::new().prefix(crate::exec::TEMP_PREFIX).tempdir_in(parent)
        };
        let restored = create().map_err(FileError::at(live))?;
        let budget = AtomicU64::new(u64::MAX);
        mirror(&self.metadata(store), restored.path(), &|_| true, u64::MAX, &budget)?;
        mirror(&store.join(&self.name).join("shared"), restored.path(), &|_| true, 0, &budget)?;
        let has_replacement = live.symlink_metadata().is_ok();
        if has_replacement {
            fs::rename(live, restored.path().join(REPLACED)).map_err(FileError::at(live))?;
        }
        fs::rename(restored.keep(), live).map_err(FileError::at(live))?;
        Ok(has_replacement.then(|| live.join(REPLACED)))
    }
}

/// Gives `target` the entries of `source` that `selects` accepts, with all below them. A file of up to `max_copied`
/// bytes is copied, and a larger one is linked, or else copied out of `budget`. Returns whether that sufficed.
fn mirror(
    source: &Path,
    target: &Path,
    selects: &(dyn Fn(&OsString) -> bool + Sync),
    max_copied: u64,
    budget: &AtomicU64,
) -> Result<bool, FileError> {
    fs::create_dir_all(target).map_err(FileError::at(target))?;
    let mirror_entry = |entry: &fs::DirEntry| {
        let (from, to, Ok(kind)) = (entry.path(), target.join(entry.file_name()), entry.file_type()) else {
            return Ok(true);
        };
        let get_size = || entry.metadata().map_or(0, |metadata| metadata.len());
        let result = if kind.is_dir() {
            return mirror(
                &from,
                &to,
                &|name| max_copied > 0 || !OBJECT_INDEXES.iter().any(|it| name == it),
                max_copied,
                budget,
            );
        } else if kind.is_symlink() {
            from.read_link().and_then(|link| std::os::unix::fs::symlink(link, &to))
        } else if !kind.is_file() {
            Ok(())
        } else if max_copied > 0 && get_size() <= max_copied {
            fs::copy(&from, &to).map(drop)
        } else {
            match fs::hard_link(&from, &to) {
                Err(error) if !matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) => {
                    if budget.try_update(Relaxed, Relaxed, |rest| rest.checked_sub(get_size())).is_err() {
                        return Ok(false);
                    }
                    fs::copy(&from, &to).map(drop).inspect_err(|_| _ = fs::remove_file(&to))
                }
                linked => linked,
            }
        };
        match result {
            // Git may be repacking, and an earlier goal may have linked the object.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists) => Ok(true),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
            result => result.map(|()| true).map_err(FileError::at(&to)),
        }
    };
    let is_selected =
        |entry: &fs::DirEntry| selects(&entry.file_name()) && !entry.file_name().as_bytes().ends_with(b".lock");
    let entries: Vec<_> = fs::read_dir(source).into_iter().flatten().flatten().filter(is_selected).collect();
    entries.par_iter().map(mirror_entry).try_reduce(|| true, |one, other| Ok(one && other))
}
