//! A goal's changed files and their hunks, as lines of its logbook.

use super::Logged;
use crate::workspace::{ChangedFile, Diff, FileChange, Touched};

/// Of hunks, this much is stored for a goal. The largest files are left out first, and keep their counts.
const MAX_STORED_BYTES: usize = 8 << 20;

impl Logged<'_> {
    /// The names alone.
    pub(crate) fn from_touched(touched: &Touched) -> [Self; 2] {
        let lists = [
            (FileChange::Added, &touched.added),
            (FileChange::Changed, &touched.changed),
            (FileChange::Deleted, &touched.deleted),
        ];
        let files = lists
            .into_iter()
            .flat_map(|(change, paths)| paths.iter().map(move |path| ChangedFile::named(path, change)));
        let mut files: Vec<_> = files.collect();
        files.sort_by(|one, other| one.path.cmp(&other.path));
        let hunks = vec![String::new(); files.len()];
        [Self::Files(files), Self::Hunks(hunks)]
    }

    pub(crate) fn from_diff(diff: Diff) -> [Self; 2] {
        let (files, mut hunks): (Vec<_>, Vec<_>) = diff.0.into_iter().map(|it| (it.file, it.hunks)).unzip();
        let (mut by_size, mut total_bytes): (Vec<_>, _) = (hunks.iter_mut().collect(), 0);
        by_size.sort_by_key(|hunks| hunks.len());
        for hunks in by_size {
            total_bytes += hunks.len();
            if total_bytes > MAX_STORED_BYTES {
                hunks.clear();
            }
        }
        [Self::Files(files), Self::Hunks(hunks)]
    }
}
