//! Saves the content of the paths that a scan found written.

use std::{
    io::{self, ErrorKind},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use rayon::prelude::*;

use super::{BlobStore, Content, DIRECTORY, Entry, FileIndex, FileState, SYMLINK, Stat, blobs::InsertError};
use crate::{
    text,
    workspace::{FileError, open_regular, scope::Scope},
};

const MAX_FILE_BYTES: u64 = 100 << 20;
/// What one snapshot may add to the store, and what a session may keep there. The largest files are left out first.
const MAX_SNAPSHOT_BYTES: u64 = 1 << 30;
const MAX_SESSION_BYTES: u64 = 4 << 30;

#[derive(Clone, Copy, PartialEq)]
enum UnsavedReason {
    FileTooLarge,
    StoreFull,
    Unreadable,
}

pub(super) struct Capture {
    /// Each position in the index, with its new entry.
    pub(super) entries: Vec<(usize, Option<Entry>)>,
    /// They name the files that are newly left out.
    pub(super) notices: Vec<String>,
}

/// A written file of over `max_size` bytes is left for a later call.
pub(super) fn capture<'a>(
    index: &'a FileIndex,
    scope: &Scope,
    blobs: &BlobStore,
    max_size: u64,
) -> Result<Capture, FileError> {
    let written = index.files.iter().enumerate().filter(|(_, (_, state))| state.written_at.is_some());
    let mut written: Vec<_> = written.map(|(position, (path, state))| (position, Path::new(path), state)).collect();
    let get_size = |stat: Option<Stat>| stat.map_or(0, |stat| stat.size);
    written.retain(|(.., state)| get_size(state.stat) <= max_size);
    written.sort_by_key(|(.., state)| get_size(state.stat));

    let budget = MAX_SNAPSHOT_BYTES.min(MAX_SESSION_BYTES.saturating_sub(blobs.stored_bytes()));
    let spend = |rest: &mut u64, state: &FileState| rest.checked_sub(get_size(state.stat)).map(|less| *rest = less);
    let fitting_count = written.iter().scan(budget, |rest, (.., state)| spend(rest, state)).count();
    let save = |(rank, &(position, path, state)): (usize, &(usize, &'a Path, &FileState))| {
        let Some(stat) = state.stat else { return Ok((position, None, None)) };
        let saved = match stat.size {
            size if size > MAX_FILE_BYTES => Err(UnsavedReason::FileTooLarge),
            _ if rank >= fitting_count => Err(UnsavedReason::StoreFull),
            _ => save_content(&scope.root.join(path), stat, blobs)?,
        };
        let entry = saved.unwrap_or(Some(stat.with_content(Content::Unsaved(stat.changed_at))));
        let is_news = !state.entry.is_some_and(|entry| entry.is_unsaved());
        Ok((position, entry, saved.err().filter(|_| is_news).map(|reason| (reason, path))))
    };
    let results = written.par_iter().enumerate().map(save).collect::<Result<Vec<_>, FileError>>()?;

    let describe = |(reason, description): (UnsavedReason, String)| {
        let paths = results.iter().filter_map(|(.., unsaved)| *unsaved).filter(|(its_reason, _)| *its_reason == reason);
        let names: Vec<_> = paths.map(|(_, path)| scope.show(path)).collect();
        (!names.is_empty()).then(|| describe_unsaved(&description, &names))
    };
    let descriptions = [
        (UnsavedReason::FileTooLarge, format!("files over {} MB", MAX_FILE_BYTES >> 20)),
        (
            UnsavedReason::StoreFull,
            format!(
                "more than {} GB at once, or {} GB in a session",
                MAX_SNAPSHOT_BYTES >> 30,
                MAX_SESSION_BYTES >> 30
            ),
        ),
        (UnsavedReason::Unreadable, "files that cannot be read".into()),
    ];
    let notices = descriptions.into_iter().filter_map(describe).collect();
    Ok(Capture { entries: results.into_iter().map(|(position, entry, _)| (position, entry)).collect(), notices })
}

pub(super) fn describe_unsaved(description: &str, names: &[String]) -> String {
    format!("Snapshots cannot hold {description}, so no undo restores these: {}.", text::some_files(names))
}

/// The outer error is the store's. The entry is `None` if the path has been removed since the scan.
fn save_content(path: &Path, stat: Stat, blobs: &BlobStore) -> Result<Result<Option<Entry>, UnsavedReason>, FileError> {
    let insert = || match stat.file_type() {
        DIRECTORY => Ok(stat.with_content(Content::Empty)),
        SYMLINK => {
            let target = path.read_link().map_err(InsertError::Read)?;
            let (bytes, size) = (target.as_os_str().as_bytes(), target.as_os_str().len() as u64);
            Ok(Entry { mode: stat.mode, size, content: Content::Blob(blobs.insert(bytes, size)?) })
        }
        _ => {
            let open = || {
                open_regular(path).and_then(|file| io::Result::Ok((file.metadata()?.len().min(MAX_FILE_BYTES), file)))
            };
            let (size, file) = open().map_err(InsertError::Read)?;
            Ok(Entry { mode: stat.mode, size, content: Content::Blob(blobs.insert(file, size)?) })
        }
    };
    // A file that is truncated while it is read gets another attempt. The next scan finds any such write.
    let result = match insert() {
        Err(InsertError::Read(error)) if error.kind() == ErrorKind::UnexpectedEof => insert(),
        result => result,
    };
    match result {
        Ok(entry) => Ok(Ok(Some(entry))),
        Err(InsertError::Read(error)) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Ok(None))
        }
        Err(InsertError::Read(_)) => Ok(Err(UnsavedReason::Unreadable)),
        Err(InsertError::Write(error)) => Err(error),
    }
}
