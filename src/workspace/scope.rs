//! Which files a snapshot has: all but those in ignored, package and cache directories, and untilmet's own.

use std::{
    env,
    ffi::OsStr,
    path::{Component, Path, PathBuf},
};

use super::{escape_name, ignores::IgnoreRules, own::Own};
use crate::{exec::is_temp_name, repository};

/// Tools fill these, and can fill them again.
const CACHE_DIRECTORIES: [&str; 22] = [
    ".git",
    ".hg",
    ".jj",
    ".svn",
    ".cache",
    ".gradle",
    ".hypothesis",
    ".idea",
    ".mypy_cache",
    ".next",
    ".nox",
    ".nuxt",
    ".parcel-cache",
    ".pnpm-store",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
    ".turbo",
    ".venv",
    ".zig-cache",
    "__pycache__",
    "node_modules",
];
/// A tool has marked a directory that holds one of these as its own, whatever its name.
pub(super) const CACHE_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// Why a directory is not scanned.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exclusion {
    Ignored,
    Cache,
}

/// The paths that it takes are relative to `root`.
pub(super) struct Scope {
    pub(super) root: PathBuf,
    /// From `root` to the directory in which the session started.
    prefix: PathBuf,
    pub(super) rules: IgnoreRules,
    pub(super) own: Own,
    temp_directory: Option<PathBuf>,
}

impl Scope {
    pub(super) fn new(root: &Path, start_directory: &Path, own: Own, rules: IgnoreRules) -> Self {
        let temp_directory =
            env::temp_dir().canonicalize().ok().and_then(|temp| Some(temp.strip_prefix(root).ok()?.into()));
        Self { root: root.into(), prefix: start_directory.trim_prefix(root).into(), rules, own, temp_directory }
    }

    pub(super) fn find_exclusion(&self, directory: &Path) -> Option<Exclusion> {
        if is_cache_name(directory.file_name()?) || self.is_temp_directory(directory) {
            Some(Exclusion::Cache)
        } else {
            self.rules.matches(directory, true).then_some(Exclusion::Ignored)
        }
    }

    pub(super) fn is_temp_directory(&self, directory: &Path) -> bool {
        self.temp_directory.as_deref() == Some(directory)
    }

    /// Whether untilmet keeps its own files in `directory`.
    pub(super) fn is_own_directory(&self, directory: &Path) -> bool {
        directory.file_name().is_some_and(is_temp_name) || self.own.has_folder(&self.root.join(directory))
    }

    pub(super) fn start_directory(&self) -> PathBuf {
        self.root.iter().chain(&self.prefix).collect()
    }

    /// `path` as the worker and the user name it.
    pub(super) fn show(&self, path: &Path) -> String {
        let shared_count = path.iter().zip(&self.prefix).take_while(|(one, other)| one == other).count();
        let up = self.prefix.iter().skip(shared_count).map(|_| Component::ParentDir);
        escape_name(up.chain(path.components().skip(shared_count)).collect::<PathBuf>())
    }
}

pub(super) fn is_cache_name(name: &OsStr) -> bool {
    CACHE_DIRECTORIES.iter().any(|cache| name == *cache)
}

/// The workspace of a session that starts in `directory`: its repository, unless that holds the home directory or
/// does not track `directory`.
pub(crate) fn find_root(directory: &Path) -> &Path {
    let Some(top) = repository::top(directory).filter(|top| *top != directory) else { return directory };
    let holds_home =
        env::home_dir().and_then(|home| home.canonicalize().ok()).is_some_and(|home| home.starts_with(top));
    let inner = directory.trim_prefix(top);
    let is_outside =
        holds_home || inner.iter().any(is_cache_name) || IgnoreRules::read_lazily(top).ignores(inner, true);
    if is_outside { directory } else { top }
}
