//! The differences between two snapshots, line by line.

use std::{
    fmt::Write,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::snapshot::{BlobReader, Content, Difference, Entry, Snapshots};
use crate::secrets::Secrets;

const MAX_FILE_BYTES: u64 = 8 << 20;
/// Of the files that are compared. Past this or the timeout, a file is only named.
const MAX_TOTAL_BYTES: u64 = 64 << 20;
const TOTAL_TIMEOUT: Duration = Duration::from_secs(15);
/// After this long on one file, its diff is still right, but may not be the shortest.
const FILE_TIMEOUT: Duration = Duration::from_millis(200);
/// With more pairs of a deleted and an added file, only equal content counts as a rename.
const MAX_RENAME_PAIRS: usize = 100;
const MIN_RENAME_SIMILARITY: f32 = 0.5;

/// What happened to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileChange {
    /// It is new.
    Added,
    /// Its content or its mode is another.
    Changed,
    /// It is gone.
    Deleted,
    /// It has another name, and may have changed too.
    Renamed,
}

/// A file that git does not ignore, and that differs from when the goal was set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChangedFile {
    /// Relative to the directory in which the session started.
    pub path: String,
    /// How it differs.
    pub change: FileChange,
    /// The lines that were added. `None` if it is not text, or is too large to compare.
    pub added: Option<u64>,
    /// The lines that were removed, likewise.
    pub removed: Option<u64>,
    /// The name that it had, if it was renamed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

impl ChangedFile {
    pub(crate) fn named(path: &str, change: FileChange) -> Self {
        Self { path: path.into(), change, added: None, removed: None, from: None }
    }
}

/// By path. No secret is in it.
#[derive(Default)]
pub(crate) struct Diff(pub(crate) Vec<FileDiff>);

pub(crate) struct FileDiff {
    pub(crate) file: ChangedFile,
    /// As in a unified diff.
    pub(crate) hunks: String,
    /// The old and the new mode, if they differ.
    modes: Option<(u32, u32)>,
}

impl Diff {
    /// Leaves out the files that git ignores.
    pub(super) fn new(snapshots: &Snapshots, mut differences: Vec<Difference>, secrets: &Secrets) -> Self {
        differences.retain(|difference| !difference.is_ignored);
        let pairs = pair_renames(differences, &mut snapshots.blobs.reader());
        let (deadline, bytes_left) = (Instant::now() + TOTAL_TIMEOUT, AtomicU64::new(MAX_TOTAL_BYTES));
        let compare = |reader: &mut BlobReader, (before, after): &(Option<Difference>, Difference)| {
            let (old, new) = (before.as_ref().unwrap_or(after).old, after.new);
            let change = match (before, old, new) {
                (Some(_), ..) => FileChange::Renamed,
                (_, None, _) => FileChange::Added,
                (.., None) => FileChange::Deleted,
                _ => FileChange::Changed,
            };
            let from = before.as_ref().map(|before| snapshots.scope.show(before.path));
            let mut file = ChangedFile { from, ..ChangedFile::named(&snapshots.scope.show(after.path), change) };
            let size = [old, new].iter().flatten().map(|entry| entry.size.min(MAX_FILE_BYTES)).sum();
            let has_room = Instant::now() < deadline
                && bytes_left.try_update(Relaxed, Relaxed, |rest| rest.checked_sub(size)).is_ok();
            let texts = has_room.then(|| read_text(reader, old).zip(read_text(reader, new))).flatten();
            let hunks = texts.map(|(old, new)| secrets.hide(compare_lines(&old, &new).unified_diff().to_string()));
            let count = |sign| Some(hunks.as_ref()?.lines().filter(|line| line.starts_with(sign)).count() as u64);
            (file.added, file.removed) = (count('+'), count('-'));
            let modes = old.zip(new).map(|(old, new)| (old.mode, new.mode)).filter(|(old, new)| old != new);
            FileDiff { file, hunks: hunks.unwrap_or_default(), modes }
        };
        Self(pairs.par_iter().map_init(|| snapshots.blobs.reader(), compare).collect())
    }

    /// In the format of `git diff`.
    pub(crate) fn render(&self) -> String {
        let mut text = String::new();
        for FileDiff { file, hunks, modes } in &self.0 {
            let [old, new] =
                [file.from.as_ref().unwrap_or(&file.path), &file.path].map(|name| name.replace('\n', "\\n"));
            _ = writeln!(text, "diff --git a/{old} b/{new}");
            modes.iter().for_each(|(old, new)| _ = writeln!(text, "old mode {old:o}\nnew mode {new:o}"));
            _ = match file.change {
                FileChange::Added => writeln!(text, "--- /dev/null\n+++ b/{new}"),
                FileChange::Deleted => writeln!(text, "--- a/{old}\n+++ /dev/null"),
                _ => writeln!(text, "--- a/{old}\n+++ b/{new}"),
            };
            text += if file.added.is_some() { hunks } else { "The file is binary or too large, and is not shown.\n" };
        }
        text
    }
}

/// Each difference that is not the old side of a rename, after that old side if it has one.
fn pair_renames<'a>(
    differences: Vec<Difference<'a>>,
    reader: &mut BlobReader,
) -> Vec<(Option<Difference<'a>>, Difference<'a>)> {
    let (deleted, others): (Vec<_>, Vec<_>) = differences.into_iter().partition(|it| it.new.is_none());
    let mut deleted_by_content = indexmap::IndexMap::<_, Vec<_>>::new();
    deleted
        .into_iter()
        .for_each(|it| deleted_by_content.entry(it.old.map(|entry| entry.content)).or_default().push(it));
    let pair_equal = |after: Difference<'a>| {
        let content = after.new.filter(|entry| after.old.is_none() && entry.size > 0).map(|entry| entry.content);
        (deleted_by_content.get_mut(&content).and_then(Vec::pop), after)
    };
    let mut pairs: Vec<_> = others.into_iter().map(pair_equal).collect();
    let mut deleted: Vec<_> = deleted_by_content.into_values().flatten().collect();
    let added: Vec<_> = pairs.iter_mut().filter(|(before, after)| before.is_none() && after.old.is_none()).collect();
    if (1..=MAX_RENAME_PAIRS).contains(&(added.len() * deleted.len())) {
        for (before, after) in added {
            let Some(new) = read_text(reader, after.new).filter(|text| !text.is_empty()) else { continue };
            let is_similar = |it: &Difference| {
                read_text(reader, it.old).is_some_and(|old| compare_lines(&old, &new).ratio() >= MIN_RENAME_SIMILARITY)
            };
            *before = deleted.iter().position(is_similar).map(|index| deleted.remove(index));
        }
    }
    pairs.extend(deleted.into_iter().map(|it| (None, it)));
    pairs.sort_by_key(|(_, after)| after.path.as_os_str());
    pairs
}

fn compare_lines<'a>(old: &'a str, new: &'a str) -> TextDiff<'a, 'a, str> {
    TextDiff::configure().timeout(FILE_TIMEOUT).diff_lines(old, new)
}

/// Empty for a file that does not exist. `None` for one that is not text, is too large, or was not saved.
fn read_text(reader: &mut BlobReader, entry: Option<Entry>) -> Option<String> {
    match entry {
        None => Some(String::new()),
        Some(Entry { content: Content::Blob(id), size: ..=MAX_FILE_BYTES, .. }) => {
            Some(encoding_rs::UTF_8.decode(&reader.read(&id).ok()?).0.into_owned()).filter(|text| !text.contains('\0'))
        }
        Some(_) => None,
    }
}
