//! Reads git's index: which files are tracked, and which need not be read since a blob has their exact bytes.

use std::{collections::HashMap, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use gix_hash::Kind;
use gix_index::entry::Mode;
use rayon::prelude::*;

use super::{
    BlobId, Content, FileIndex, Stat,
    blobs::{find_size, open_objects},
};
use crate::{
    history::Stamp,
    repository,
    workspace::{ignores::read_rules, scope::Scope},
};

/// The objects are opened anew for so many lookups, which bounds how much of a pack is mapped.
const LOOKUPS_PER_BATCH: usize = 4096;

pub(in crate::workspace) struct GitIndex {
    file: gix_index::File,
}

impl GitIndex {
    /// `None` if `checkout` has no index that can be read.
    pub(in crate::workspace) fn read(checkout: &Path) -> Option<Self> {
        let path = repository::own_folder(checkout)?.join("index");
        let file = path.is_file().then(|| gix_index::File::at(path, Kind::Sha1, true, Default::default()))?;
        file.ok().map(|file| Self { file })
    }

    /// Marks the tracked files of `checkout` in `index`, and adds those in excluded directories.
    ///
    /// Returns the position and blob of each file that has not been written since git hashed it.
    pub(in crate::workspace) fn mark_tracked(
        &self,
        checkout: &Path,
        index: &mut FileIndex,
        scope: &Scope,
    ) -> Vec<(usize, BlobId)> {
        let timestamp = self.file.timestamp();
        let indexed_at = to_stamp(timestamp.unix_seconds(), timestamp.nanoseconds());
        let (mut clean, mut joined) = (Vec::new(), checkout.to_owned());
        for entry in self.file.entries().iter().filter(|entry| ![Mode::COMMIT, Mode::DIR].contains(&entry.mode)) {
            let mut path = Path::new(OsStr::from_bytes(entry.path(&self.file)));
            if checkout.parent().is_some() {
                joined.clone_from(&checkout.join(path));
                path = &joined;
            }
            let Some(position) = index.files.get_index_of(path.as_os_str()).or_else(|| pin_tracked(index, scope, path))
            else {
                continue;
            };
            let state = &mut index.files[position];
            state.tracked = true;
            let hashed_at = to_stamp(entry.stat.ctime.secs.into(), entry.stat.ctime.nsecs);
            let is_clean = |stat: Stat| {
                (stat.changed_at, stat.inode as u32, stat.size) == (hashed_at, entry.stat.ino, entry.stat.size.into())
                    && hashed_at < indexed_at
            };
            if state.written_at.is_some() && entry.stage_raw() == 0 && state.stat.is_some_and(is_clean) {
                clean.extend(entry.id.as_bytes().try_into().map(|id| (position, id)));
            }
        }
        clean
    }

    /// Whether a filter may have changed a file's bytes and kept its size. Git LFS does not keep it.
    pub(super) fn has_filters(&self, checkout: &Path) -> bool {
        let tracked = self.file.entries().iter().map(|entry| entry.path(&self.file));
        let files =
            tracked.filter(|path| path.ends_with(b".gitattributes")).map(|path| checkout.join(OsStr::from_bytes(path)));
        let untracked = [checkout.join(".gitattributes"), self.file.path().with_file_name("info/attributes")];
        let sets_filter =
            |text: String| text.split_whitespace().any(|word| word.starts_with("filter=") && word != "filter=lfs");
        files.chain(untracked).filter_map(|file| read_rules(&file)).any(sets_filter)
    }
}

/// `None` if the file does not exist, as in a sparse checkout, or its path leaves the root.
fn pin_tracked(index: &mut FileIndex, scope: &Scope, path: &Path) -> Option<usize> {
    let is_inside = path.components().all(|part| matches!(part, std::path::Component::Normal(name) if name != ".git"));
    scope.root.join(path).symlink_metadata().ok().filter(|_| is_inside)?;
    index.pin(path);
    let (position, stat, at) = index.check_pinned(scope, index.files.len() - 1)?;
    Some(index.record_write(scope, position, stat, at).position)
}

/// Gives each of the `clean` files its blob in `objects`, unless the sizes differ, as after a conversion of line endings.
pub(super) fn borrow_blobs(index: &mut FileIndex, clean: &[(usize, BlobId)], objects: &Path) {
    let select_exact = |batch: &[(usize, BlobId)]| {
        let Some(objects) = open_objects(objects) else { return Vec::new() };
        let mut sizes = HashMap::with_hasher(foldhash::fast::RandomState::default());
        let is_exact = |(position, id): &(usize, BlobId)| {
            *sizes.entry(*id).or_insert_with(|| find_size(&objects, id))
                == index.files[*position].stat.map(|stat| stat.size)
        };
        batch.iter().copied().filter(is_exact).collect()
    };
    let exact: Vec<Vec<_>> = clean.par_chunks(LOOKUPS_PER_BATCH).map(select_exact).collect();
    for (position, id) in exact.into_iter().flatten() {
        let state = &mut index.files[position];
        state.entry = state.stat.map(|stat| stat.with_content(Content::Blob(id)));
        state.written_at = None;
    }
}

fn to_stamp(seconds: i64, nanoseconds: u32) -> Stamp {
    seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds.into())
}
