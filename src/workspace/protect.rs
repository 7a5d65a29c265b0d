//! Files that must stay as they were when the goal was set, also in ignored directories and behind links.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File, Metadata},
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use ignore::{
    Match,
    gitignore::{Gitignore, GitignoreBuilder},
};
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::{
    changed_at, escape_name,
    ignores::compile,
    scope::{CACHE_MARKERS, Scope, is_cache_name},
};
use crate::history::Stamp;

/// A larger file goes by its inode and change time.
const MAX_HASHED_BYTES: u64 = 32 << 20;

/// Each protected file with the hash of its content, by its path from the start directory.
pub(super) type Hashes = BTreeMap<String, String>;

/// Patterns in `.gitignore` syntax. They match paths relative to `directory`.
pub(crate) fn patterns<S: AsRef<str>>(
    directory: &Path,
    lines: impl IntoIterator<Item = S>,
) -> Result<Gitignore, ignore::Error> {
    let mut builder = GitignoreBuilder::new("");
    builder.allow_unclosed_class(false);
    for line in lines {
        builder.add_line(None, &make_relative(directory, line.as_ref()))?;
    }
    builder.build()
}

fn make_relative(directory: &Path, line: &str) -> String {
    let inside = line.strip_prefix("./").or_else(|| Path::new(line).strip_prefix(directory).ok()?.to_str());
    inside.map_or(line.into(), |inside| format!("/{inside}"))
}

pub(super) struct Protection {
    directory: PathBuf,
    /// All of the patterns, and those under which no file may be added.
    guarded: Gitignore,
    closed: Gitignore,
    /// The patterns that add files.
    lines: Vec<String>,
    /// The directories that a pattern with a slash leads through.
    leading: Gitignore,
    /// `None` until the first search.
    pub(super) original: Option<Hashes>,
    /// The hashes of regular files, which hold for as long as the change time and the inode do.
    cache: HashMap<PathBuf, ((Stamp, u64), String)>,
}

struct Directory {
    path: PathBuf,
    is_protected: bool,
    /// The directories that links have led to on the way here, by device and inode.
    followed: Vec<(u64, u64)>,
}

impl Protection {
    /// The patterns have been checked by [`patterns`].
    pub(super) fn new(directory: PathBuf, protected: &[String], kept: &[String]) -> Self {
        let compile_lines = |lines: &[String]| patterns(&directory, lines).unwrap_or_else(|_| Gitignore::empty());
        let all = [protected, kept].concat();
        let lines: Vec<_> =
            all.iter().filter(|line| !line.starts_with('!')).map(|line| make_relative(&directory, line)).collect();
        let prefixes = lines.iter().map(|line| line.trim_end().trim_matches('/')).flat_map(|line| {
            line.match_indices('/').map(|(offset, _)| &line[..offset]).filter(|prefix| !prefix.starts_with("**"))
        });
        let leading = compile(&prefixes.map(|prefix| format!("/{prefix}\n")).collect::<String>());
        let (guarded, closed) = (compile_lines(&all), compile_lines(protected));
        Self { directory, guarded, closed, lines, leading, original: None, cache: HashMap::new() }
    }

    /// The patterns that matched no file when the goal was set.
    pub(super) fn find_unmatched(&self) -> impl Iterator<Item = &String> {
        self.lines.iter().filter(|line| {
            let (pattern, mut names) = (compile(line), self.original.iter().flat_map(Hashes::keys));
            !names.any(|name| pattern.matched_path_or_any_parents(name, false).is_ignore())
        })
    }

    /// A line for each protected file that is not as it was. `scanned_at` is a time that has passed.
    pub(super) fn find_violations(&mut self, scope: &Scope, scanned_at: Stamp) -> Vec<String> {
        let current = self.hash_files(scope, scanned_at);
        let Some(original) = &self.original else { return Vec::new() };
        let altered = original.iter().filter_map(|(name, hash)| match current.get(name) {
            None => Some(format!("deleted: {name}")),
            Some(new) => (new != hash).then(|| format!("changed: {name}")),
        });
        let added =
            current.keys().filter(|name| !original.contains_key(*name) && self.forbids_adding(scope, name.as_ref()));
        altered.chain(added.map(|name| format!("added: {name}"))).collect()
    }

    /// Tests may leave output among protected files, where git ignored that when the goal was set.
    pub(super) fn forbids_adding(&self, scope: &Scope, path: &Path) -> bool {
        let is_ignored =
            |inner: &Path| scope.rules.ignores(self.directory.join(inner).trim_prefix(&scope.root), inner != path);
        // `tests/**` names the directory, as `tests` does, and not each file in it.
        let find_named = |inner: &Path| match self.closed.matched(inner, inner != path) {
            Match::Ignore(glob) if matches!(glob.original().rsplit('/').next(), Some("*" | "**")) => {
                inner.parent().map(Path::to_owned)
            }
            matched => matched.is_ignore().then(|| inner.to_owned()),
        };
        let named = path.ancestors().filter_map(find_named).last();
        self.closed.matched_path_or_any_parents(path, false).is_ignore()
            && (!is_ignored(path) || named.as_deref().is_some_and(is_ignored))
    }

    pub(super) fn hash_files(&mut self, scope: &Scope, scanned_at: Stamp) -> Hashes {
        let top = Directory { path: PathBuf::new(), is_protected: false, followed: Vec::new() };
        let mut level: Vec<_> = (!self.lines.is_empty()).then_some(top).into_iter().collect();
        let mut files = Vec::new();
        while !level.is_empty() {
            let (inner, found): (Vec<_>, Vec<_>) =
                level.par_iter().map(|directory| self.search(scope, directory)).unzip();
            level = inner.into_iter().flatten().collect();
            files.extend(found.into_iter().flatten());
        }
        let hashes: Vec<_> = files.par_iter().map(|(path, metadata)| self.hash(path, metadata)).collect();
        for ((path, metadata), hash) in files.iter().zip(&hashes) {
            if metadata.is_file() && changed_at(metadata) <= scanned_at {
                self.cache.insert(path.clone(), ((changed_at(metadata), metadata.ino()), hash.clone()));
            }
        }
        files.iter().map(|(path, _)| escape_name(path)).zip(hashes).collect()
    }

    /// Returns the subdirectories of `directory` that may hold protected files, and its own protected files.
    fn search(&self, scope: &Scope, directory: &Directory) -> (Vec<Directory>, Vec<(PathBuf, Metadata)>) {
        let (mut inner, mut files) = (Vec::new(), Vec::new());
        for entry in fs::read_dir(self.directory.join(&directory.path)).into_iter().flatten().flatten() {
            let (path, Ok(kind)) = (directory.path.join(entry.file_name()), entry.file_type()) else { continue };
            let target = kind.is_symlink().then(|| fs::metadata(entry.path()).ok().filter(Metadata::is_dir)).flatten();
            let is_directory = kind.is_dir() || target.is_some();
            let is_protected = match self.guarded.matched(&path, is_directory) {
                Match::None => directory.is_protected,
                matched => matched.is_ignore(),
            };
            if is_directory {
                inner.extend(self.enter(
                    scope,
                    directory,
                    Directory { path: path.clone(), is_protected, followed: Vec::new() },
                    target,
                ));
            }
            if is_protected
                && (kind.is_file() || kind.is_symlink())
                && let Ok(metadata) = entry.metadata()
                && !scope.own.has_file(entry.path().trim_prefix(&scope.root), &metadata)
            {
                files.push((path, metadata));
            }
        }
        (inner, files)
    }

    /// `target` is the directory that `child` leads to, if it is a link.
    fn enter(
        &self,
        scope: &Scope,
        parent: &Directory,
        mut child: Directory,
        target: Option<Metadata>,
    ) -> Option<Directory> {
        let (absolute, name) = (self.directory.join(&child.path), child.path.file_name()?);
        let from_root = absolute.trim_prefix(&scope.root);
        let is_named = self.lines.iter().any(|line| Path::new(line).iter().any(|part| part == name));
        let is_expected = child.is_protected || self.leading.matched(&child.path, true).is_ignore();
        let is_cache =
            is_cache_name(name) || !is_expected && CACHE_MARKERS.iter().any(|marker| absolute.join(marker).exists());
        // An ignored directory can be huge, so after the first search only those that held a protected file are searched.
        let is_excluded =
            is_cache && !is_named || !is_expected && self.original.is_some() && scope.rules.ignores(from_root, true);
        if scope.is_own_directory(from_root) || is_excluded && !self.has_original_in(&child.path) {
            return None;
        }
        child.followed.clone_from(&parent.followed);
        if let Some(target) = target.map(|target| (target.dev(), target.ino())) {
            // A link that no pattern asks for may lead to a whole disk, and one to an ancestor never ends.
            let is_cycle = child.followed.contains(&target) || absolute.starts_with(absolute.canonicalize().ok()?);
            if !is_expected || is_cycle {
                return None;
            }
            child.followed.push(target);
        }
        Some(child)
    }

    fn has_original_in(&self, directory: &Path) -> bool {
        let prefix = escape_name(directory.join(""));
        let next = self.original.as_ref().and_then(|original| original.range(prefix.clone()..).next());
        next.is_some_and(|(name, _)| name.starts_with(&prefix))
    }

    /// Covers where a link points, and the content of the regular file behind it. An error differs from any content.
    fn hash(&self, path: &Path, metadata: &Metadata) -> String {
        if let Some((_, hash)) =
            self.cache.get(path).filter(|(stat, _)| *stat == (changed_at(metadata), metadata.ino()))
        {
            return hash.clone();
        }
        let (absolute, mut hasher) = (self.directory.join(path), Sha256::new());
        absolute.read_link().iter().for_each(|target| hasher.update(target.as_os_str().as_encoded_bytes()));
        match absolute.metadata().ok().filter(Metadata::is_file) {
            Some(huge) if huge.len() > MAX_HASHED_BYTES => {
                return format!("{} {} {}", huge.ino(), huge.len(), changed_at(&huge));
            }
            Some(file) if let Err(error) = hash_content(&absolute, file.len(), &mut hasher) => {
                return error.to_string();
            }
            _ => {}
        }
        hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// Stops at `size`, since a growing file may never end.
fn hash_content(path: &Path, size: u64, hasher: &mut Sha256) -> io::Result<()> {
    let mut reader = BufReader::new(File::open(path)?.take(size));
    while let chunk @ [_, ..] = reader.fill_buf()? {
        let length = chunk.len();
        hasher.update(chunk);
        reader.consume(length);
    }
    Ok(())
}
