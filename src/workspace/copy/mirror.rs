//! A directory that is kept equal to a snapshot.

use std::{
    fs::{self, Metadata},
    io::{self, ErrorKind, Read},
    ops::Range,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use rayon::prelude::*;

use super::{
    files::{Files, Links},
    kind::Kind,
    tree::{MIN_RUN_FILES, Tree, name_path},
};
use crate::{
    history::Stamp,
    workspace::{
        changed_at, has_symlink_ancestor,
        ignores::IgnoreRules,
        open_regular,
        snapshot::{BlobReader, Content, Entry, FileState, SYMLINK, Snapshots, Stat, hash_blob, hash_entry},
    },
};

#[derive(Clone, Copy)]
pub(super) enum Version {
    Current,
    /// As the goal began.
    Original,
}

pub(super) struct Mirror {
    pub(super) root: PathBuf,
    version: Version,
    /// By position in the index.
    copied: Vec<Option<Copied>>,
    /// No file was copied later.
    updated_at: Stamp,
}

#[derive(Clone, Copy)]
struct Copied {
    entry_hash: u64,
    /// 0 for a directory.
    inode: u64,
}

/// A path with the entry that it is to have.
struct Target<'a> {
    position: usize,
    path: &'a Path,
    state: &'a FileState,
    entry: Option<Entry>,
}

impl Mirror {
    pub(super) fn create(root: PathBuf, version: Version) -> io::Result<Self> {
        fs::create_dir_all(&root).map(|()| Self { root, version, copied: Vec::new(), updated_at: 0 })
    }

    /// Whether the directory that holds the relative `path` is there, and is not reached through a link.
    pub(super) fn has_parent_of(&self, path: &Path) -> bool {
        self.root.join(path).parent().is_some_and(Path::is_dir) && !has_symlink_ancestor(&self.root, path)
    }

    /// Copies what it can at `positions`. It makes no links, so that nothing is written through one that is out of date.
    pub(super) fn prepare(&mut self, snapshots: &Snapshots, files: &Files, positions: Range<usize>) -> io::Result<()> {
        self.copied.resize(snapshots.index.files.len(), None);
        let (version, mut reader) = (self.version, snapshots.blobs.reader());
        for target in
            positions.filter_map(|position| get_target(snapshots, version, position)).filter(|it| !it.is_link())
        {
            self.copied[target.position] = match self.copy(snapshots, &mut reader, files, &target, Links::Skip) {
                // A file has taken the place of a directory, or the reverse.
                Err(error) if matches!(error.kind(), ErrorKind::NotADirectory | ErrorKind::AlreadyExists) => None,
                copied => copied?,
            };
        }
        Ok(())
    }

    /// Whether nothing that was copied has been written or removed after `since`.
    ///
    /// Without `checks_files` only directories are checked, which misses a write in place.
    pub(super) fn is_intact(&self, snapshots: &Snapshots, since: Stamp, checks_files: bool) -> bool {
        let is_unchanged = |path: &Path| path.symlink_metadata().is_ok_and(|now| changed_at(&now) <= since);
        let is_intact = |(position, copied): (usize, &Option<Copied>)| {
            let target = copied
                .filter(|it| checks_files || it.inode == 0)
                .and_then(|_| get_target(snapshots, self.version, position));
            target.is_none_or(|target| is_unchanged(&self.root.join(target.path)))
        };
        is_unchanged(&self.root) && self.copied.par_iter().enumerate().all(is_intact)
    }

    pub(super) fn update(&mut self, snapshots: &Snapshots, tree: &mut Tree) -> io::Result<()> {
        self.copied.resize(snapshots.index.files.len(), None);
        let targets =
            (0..self.copied.len()).into_par_iter().filter_map(|position| get_target(snapshots, self.version, position));
        let is_outdated = |target: &Target| {
            self.copied[target.position].map(|it| it.entry_hash) != target.entry.map(|it| hash_entry(Some(it)))
        };
        let outdated: Vec<_> = targets.filter(is_outdated).map(|target| target.position).collect();
        let version = self.version;
        let get = |position: &usize| get_target(snapshots, version, *position);
        for target in outdated.iter().filter_map(get) {
            let (path, is_directory) = (self.root.join(target.path), target.entry.is_some_and(|it| it.is_directory()));
            match self.copied[target.position].take() {
                Some(Copied { inode: 0, .. }) if !is_directory => _ = fs::remove_dir_all(path),
                Some(Copied { inode: 1.., .. }) => _ = fs::remove_file(path),
                _ => {}
            }
        }

        let copy = |reader: &mut BlobReader, target: Target| {
            tree.check_stop()?;
            Ok((target.position, self.copy(snapshots, reader, tree.files, &target, Links::Make)?))
        };
        let others = outdated.par_iter().with_min_len(MIN_RUN_FILES).filter_map(get).filter(|target| !target.is_link());
        for (position, copied) in others.map_init(|| snapshots.blobs.reader(), copy).collect::<io::Result<Vec<_>>>()? {
            self.copied[position] = copied;
        }
        let mut reader = snapshots.blobs.reader();
        for target in outdated.iter().filter_map(get).filter(Target::is_link) {
            let to = self.root.join(target.path);
            let Some(entry) = target.entry.filter(|_| !has_symlink_ancestor(&self.root, target.path)) else { continue };
            fs::create_dir_all(to.parent().unwrap_or(&to))?;
            if target.is_on_disk(snapshots) {
                tree.copy_paths([(snapshots.scope.root.join(target.path), to.clone())].into_iter())?;
            } else {
                reader.extract(entry, &to).map_err(name_path(target.path))?;
            }
            self.copied[target.position] = to.symlink_metadata().ok().map(|metadata| Copied::new(entry, &metadata));
        }
        self.updated_at = snapshots.clock.now_blocking();
        Ok(())
    }

    /// From the workspace, which keeps the time that build tools go by, or else from the store.
    fn copy(
        &self,
        snapshots: &Snapshots,
        reader: &mut BlobReader,
        files: &Files,
        target: &Target,
        links: Links,
    ) -> io::Result<Option<Copied>> {
        let (Some(entry), to) = (target.entry, self.root.join(target.path)) else { return Ok(None) };
        let mut create = || {
            if entry.is_directory() {
                return fs::create_dir_all(&to).and_then(|()| to.symlink_metadata()).map(Some);
            } else if target.entry == target.state.entry {
                let copied = files.copy(&snapshots.scope.root.join(target.path), &to, Kind::Source, None, links)?;
                // The file may have been written since the snapshot, and even while it was copied.
                if entry.is_unsaved() || target.is_on_disk(snapshots) {
                    return Ok(copied);
                }
                copied.iter().try_for_each(|_| fs::remove_file(&to))?;
            } else if entry.is_unsaved() {
                return Ok(None);
            }
            reader.extract(entry, &to).and_then(|()| to.symlink_metadata()).map(Some)
        };
        let created = match create() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                fs::create_dir_all(to.parent().unwrap_or(&to)).and_then(|()| create())
            }
            created => created,
        };
        Ok(created.map_err(name_path(target.path))?.map(|metadata| Copied::new(entry, &metadata)))
    }

    pub(super) fn find_modified(&self, snapshots: &Snapshots, since: Stamp) -> Vec<String> {
        let current_rules = IgnoreRules::read_lazily(&snapshots.scope.root);
        let modified = self
            .list_modified(snapshots, since)
            .into_iter()
            .filter(|it| !snapshots.is_ignored(it.path, &current_rules));
        modified.map(|target| snapshots.scope.show(target.path)).collect()
    }

    /// A file that cannot be restored stays modified, and so spoils the proof.
    pub(super) fn restore(&self, snapshots: &Snapshots) {
        let mut reader = snapshots.blobs.reader();
        for target in self.list_modified(snapshots, Stamp::MAX) {
            // This thread is not sandboxed, so it must not follow a link that a command has made.
            if let Some(entry) =
                target.entry.filter(|_| !self.root.is_symlink() && !has_symlink_ancestor(&self.root, target.path))
            {
                let to = self.root.join(target.path);
                _ = fs::remove_file(&to).or_else(|_| fs::create_dir_all(to.parent().unwrap_or(&to)));
                _ = reader.extract(entry, &to);
            }
        }
    }

    fn list_modified<'a>(&self, snapshots: &'a Snapshots, since: Stamp) -> Vec<Target<'a>> {
        let select = |(position, copied): (usize, &Option<Copied>)| {
            let (copied, target) = (copied.filter(|it| it.inode != 0)?, get_target(snapshots, self.version, position)?);
            let path = self.root.join(target.path);
            // Only a file that was written is read.
            let is_intact = |now: Metadata| {
                now.ino() == copied.inode && changed_at(&now) <= self.updated_at
                    || changed_at(&now) <= since && target.entry.is_some_and(|entry| matches_entry(&path, &now, entry))
            };
            (!path.symlink_metadata().is_ok_and(is_intact)).then_some(target)
        };
        self.copied.par_iter().enumerate().filter_map(select).collect()
    }
}

impl Copied {
    fn new(entry: Entry, metadata: &Metadata) -> Self {
        Self { entry_hash: hash_entry(Some(entry)), inode: if metadata.is_dir() { 0 } else { metadata.ino() } }
    }
}

impl Target<'_> {
    fn is_link(&self) -> bool {
        self.entry.is_some_and(|entry| entry.file_type() == SYMLINK)
    }

    /// Whether the workspace has this very entry now.
    fn is_on_disk(&self, snapshots: &Snapshots) -> bool {
        let read_stat = || Stat::of(&snapshots.scope.root.join(self.path).symlink_metadata().ok()?);
        self.entry == self.state.entry && self.state.written_at.is_none() && read_stat() == self.state.stat
    }
}

/// `None` for a `.git` file, which would lead to the real repository.
fn get_target(snapshots: &Snapshots, version: Version, position: usize) -> Option<Target<'_>> {
    let (path, state) =
        snapshots.index.files.get_index(position).filter(|(path, _)| !Path::new(path).ends_with(".git"))?;
    let entry = match version {
        Version::Current => state.entry,
        Version::Original => snapshots.originals.get(&**path).copied().unwrap_or(state.entry),
    };
    Some(Target { position, path: Path::new(path), state, entry })
}

fn matches_entry(path: &Path, metadata: &Metadata, entry: Entry) -> bool {
    let read_content = || {
        let mut content = Vec::new();
        match path.read_link() {
            Ok(target) => content.extend(target.as_os_str().as_bytes()),
            Err(_) => _ = open_regular(path)?.take(entry.size).read_to_end(&mut content)?,
        }
        io::Result::Ok(Content::Blob(hash_blob(&content)))
    };
    let is_alike = metadata.len() == entry.size && metadata.is_symlink() == (entry.file_type() == SYMLINK);
    is_alike
        && (metadata.mode() ^ entry.mode) & 0o100 == 0
        && !entry.is_unsaved()
        && read_content().is_ok_and(|it| it == entry.content)
}
