//! Finds files that a running program is using, which replacing would corrupt.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// SQLite keeps these beside a database that is open, or that has data which is not in the main file yet.
const SIDECAR_SUFFIXES: [&str; 3] = ["-wal", "-shm", "-journal"];

/// Those of `paths`, relative to `root`, that a process has open for writing, or that belong to such a database.
pub(super) fn find_live<'a>(root: &Path, paths: impl Iterator<Item = &'a Path>) -> BTreeSet<&'a Path> {
    let open = list_open_files(root);
    let is_live = |path: &&Path| {
        let name = path.to_string_lossy();
        let database = SIDECAR_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
        match &open {
            Some(open) => open.contains(*path) || open.contains(Path::new(database)),
            None => SIDECAR_SUFFIXES.iter().any(|suffix| root.join(format!("{database}{suffix}")).exists()),
        }
    };
    paths.filter(is_live).collect()
}

/// The files below `root` that are open for writing. `None` on a system that does not tell.
fn list_open_files(root: &Path) -> Option<HashSet<PathBuf>> {
    let processes = fs::read_dir("/proc").ok()?.flatten();
    let descriptors = processes.flat_map(|process| fs::read_dir(process.path().join("fd"))).flatten().flatten();
    let read_target = |descriptor: fs::DirEntry| {
        let path = descriptor.path().read_link().ok()?.strip_prefix(root).ok()?.to_owned();
        (descriptor.metadata().ok()?.mode() & 0o200 != 0).then_some(path)
    };
    Some(descriptors.filter_map(read_target).collect())
}
