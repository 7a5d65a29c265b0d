//! Gives paths of the workspace the entries that an undo has chosen.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use rayon::prelude::*;

use crate::{
    exec::TEMP_PREFIX,
    workspace::{
        has_symlink_ancestor,
        snapshot::{BlobReader, Entry, Snapshots, Stat},
    },
};

/// Each path gets its entry, or is removed for `None`. Returns the paths for which that failed.
pub(super) fn restore<'a>(
    snapshots: &Snapshots,
    targets: &BTreeMap<&'a Path, Option<Entry>>,
) -> BTreeMap<&'a Path, io::Error> {
    let root = &snapshots.scope.root;
    let get_current = |path: &Path| snapshots.index.get(path).and_then(|state| state.entry);
    let is_directory = |entry: Option<Entry>| entry.is_some_and(|entry| entry.is_directory());
    let mut failures = BTreeMap::new();

    // The permissions that each directory is to have in the end. Until then it must be writable.
    let parents =
        targets.keys().filter_map(|path| path.parent()).filter_map(|parent| Some((parent, get_current(parent)?)));
    let mut directory_modes: BTreeMap<_, _> =
        parents.filter(|(_, it)| it.is_directory() && it.mode & 0o700 != 0o700).collect();
    for (path, entry) in &directory_modes {
        _ = fs::set_permissions(root.join(path), Permissions::from_mode(entry.permissions() | 0o700));
    }

    // Children come before their parents here, and after them below.
    for (path, target) in targets.iter().rev() {
        let result = match get_current(path) {
            Some(current) if current.is_directory() && !is_directory(*target) => fs::remove_dir(root.join(path)),
            Some(current) if !current.is_directory() && target.is_none_or(|it| it.is_directory()) => {
                check_unchanged(snapshots, path).and_then(|()| fs::remove_file(root.join(path)))
            }
            _ => Ok(()),
        };
        match result {
            // It holds a cache, or a file that stays.
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty && target.is_none() => {}
            result => failures.extend(result.err().map(|error| (*path, error))),
        }
    }
    let (directories, files): (Vec<_>, Vec<_>) = targets
        .iter()
        .filter_map(|(path, target)| Some((*path, (*target)?)))
        .filter(|(path, _)| !failures.contains_key(path))
        .partition(|(_, entry)| entry.is_directory());
    for (path, entry) in directories {
        match create_directory(root, path) {
            Ok(()) => _ = directory_modes.insert(path, entry),
            Err(error) => _ = failures.insert(path, error),
        }
    }
    let write = |reader: &mut BlobReader, (path, entry): &(&'a Path, Entry)| {
        replace_file(snapshots, reader, path, *entry).err().map(|error| (*path, error))
    };
    failures.extend(files.par_iter().map_init(|| snapshots.blobs.reader(), write).flatten().collect::<Vec<_>>());

    for (path, entry) in
        directory_modes.iter().rev().filter(|(path, _)| root.join(path).symlink_metadata().is_ok_and(|it| it.is_dir()))
    {
        failures.extend(
            fs::set_permissions(root.join(path), Permissions::from_mode(entry.permissions()))
                .err()
                .map(|error| (*path, error)),
        );
    }
    failures
}

/// This thread is not sandboxed, so it must not follow a link that a command has made.
fn create_directory(root: &Path, path: &Path) -> io::Result<()> {
    if has_symlink_ancestor(root, &path.join("entry")) {
        return Err(io::Error::other("a link stands in the place of a directory"));
    }
    fs::create_dir_all(root.join(path))
}

fn replace_file(snapshots: &Snapshots, reader: &mut BlobReader, path: &Path, entry: Entry) -> io::Result<()> {
    let (root, parent) = (&snapshots.scope.root, path.parent().unwrap_or(path));
    create_directory(root, parent)?;
    let temp =
        tempfile::Builder::new().prefix(TEMP_PREFIX).make_in(root.join(parent), |temp| reader.extract(entry, temp))?;
    check_unchanged(snapshots, path)?;
    Ok(temp.persist(root.join(path))?)
}

/// A write since the last scan is in no snapshot, and would be lost.
fn check_unchanged(snapshots: &Snapshots, path: &Path) -> io::Result<()> {
    match snapshots.scope.root.join(path).symlink_metadata() {
        Ok(metadata) if Stat::of(&metadata) != snapshots.index.get(path).and_then(|state| state.stat) => {
            Err(io::Error::other("it has just changed"))
        }
        _ => Ok(()),
    }
}
