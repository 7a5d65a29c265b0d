//! Copies paths with all below them, and treats each directory as what it is.

use std::{
    fs::{self, DirEntry, FileType},
    io::{self, ErrorKind},
    os::unix::fs::symlink,
    path::{Component, Path, PathBuf},
};

use rayon::prelude::*;
use tokio_util::sync::CancellationToken;

use super::{
    files::{Files, Links},
    git,
    kind::{BUILD_MARKS, Kind, is_package},
    moves::Moves,
};
use crate::exec::{Shell, is_temp_name, sandbox::resolve};

/// Packages with fewer entries than this are copied like all else.
const FEW_ENTRIES: usize = 1000;
const MAX_NEIGHBORS: usize = 2000;
/// Files are copied so many at a time. A thread takes a run of them, since two in one directory wait for each other.
const BATCH_FILES: usize = 8192;
pub(super) const MIN_RUN_FILES: usize = 32;

pub(in crate::workspace) struct Tree<'a> {
    shell: &'a Shell,
    /// Where the copy's extra git directories go.
    pub(super) scratch: &'a Path,
    moves: &'a Moves,
    pub(super) files: &'a Files,
    stop: &'a CancellationToken,
    links: Links,
    /// The regular files and the directories that are yet to be copied.
    batch: Vec<Pending>,
    directories: Vec<(Pending, bool)>,
    /// What the copy leads to, and must not write.
    pub(super) originals: Vec<PathBuf>,
}

struct Pending {
    from: PathBuf,
    to: PathBuf,
    /// Of the directory that holds it.
    kind: Kind,
}

impl<'a> Tree<'a> {
    pub(super) fn new(
        shell: &'a Shell,
        scratch: &'a Path,
        moves: &'a Moves,
        files: &'a Files,
        stop: &'a CancellationToken,
    ) -> Self {
        let (batch, directories, originals) = Default::default();
        Self { shell, scratch, moves, files, stop, links: Links::Make, batch, directories, originals }
    }

    /// Copies the relative `paths` of the workspace of `shell` into `worktree`, with no link to the originals.
    pub(in crate::workspace) fn copy_to_worktree(
        shell: &Shell,
        worktree: &Path,
        git_directory: &Path,
        paths: &[PathBuf],
    ) -> io::Result<()> {
        let (root, files, stop) = (&shell.sandbox.root, Files::new(u64::MAX, false), CancellationToken::new());
        let moves = Moves::new(root, worktree, std::iter::empty());
        let mut tree = Tree { links: Links::Never, ..Tree::new(shell, git_directory, &moves, &files, &stop) };
        let mut parents: Vec<_> = paths.iter().filter_map(|path| path.parent()).collect();
        parents.dedup();
        parents.into_iter().try_for_each(|parent| fs::create_dir_all(worktree.join(parent)))?;
        tree.copy_paths(paths.iter().map(|path| (root.join(path), worktree.join(path))))
    }

    /// Takes pairs of a source and a destination, whose directory must exist.
    pub(super) fn copy_paths(&mut self, paths: impl Iterator<Item = (PathBuf, PathBuf)>) -> io::Result<()> {
        for (from, to) in paths {
            if let Ok(metadata) = from.symlink_metadata() {
                self.visit(Pending { from, to, kind: Kind::Source }, metadata.file_type(), false)?;
            }
        }
        self.copy_pending()
    }

    pub(super) fn copy_build(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.originals.push(from.to_owned());
        self.copy_entries(if self.may_copy(from) { list(from) } else { Vec::new() }, to, Kind::Built)
    }

    /// Links the workspace's neighbors beside its copy at `root`, so that `../library` is still found.
    pub(super) fn link_neighbors(&self, root: &Path) {
        let neighbors = self.shell.sandbox.root.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
        for entry in
            neighbors.take(MAX_NEIGHBORS).filter(|it| it.file_name() != ".git" && !self.scratch.starts_with(it.path()))
        {
            // The workspace's own name is taken.
            _ = symlink(entry.path(), root.with_file_name(entry.file_name()));
        }
    }

    /// `to` is created if need be.
    pub(super) fn copy_entries(&mut self, entries: Vec<DirEntry>, to: &Path, kind: Kind) -> io::Result<()> {
        self.visit_entries(entries, to, kind, false)?;
        self.copy_pending()
    }

    fn copy_pending(&mut self) -> io::Result<()> {
        while let Some((Pending { from, to, kind }, links_packages)) = self.directories.pop() {
            let entries = list(&from);
            if let Some(kind) = kind.of(&from, &entries).filter(|_| self.may_read(&from)) {
                let links_packages =
                    kind == Kind::Packages && self.links == Links::Make && (links_packages || has_many_entries(&from));
                self.visit_entries(entries, &to, kind, links_packages)?;
            }
        }
        self.copy_batch()
    }

    fn copy_batch(&mut self) -> io::Result<()> {
        let batch = std::mem::take(&mut self.batch);
        batch.par_iter().with_min_len(MIN_RUN_FILES).try_for_each(|Pending { from, to, kind }| {
            self.check_stop()?;
            allow_existing(self.files.copy(from, to, *kind, Some(self.moves), self.links).map(drop))
                .map_err(name_path(from))
        })
    }

    pub(super) fn check_stop(&self) -> io::Result<()> {
        if self.stop.is_cancelled() { Err(ErrorKind::Interrupted.into()) } else { Ok(()) }
    }

    fn visit_entries(
        &mut self,
        entries: Vec<DirEntry>,
        directory: &Path,
        kind: Kind,
        links_packages: bool,
    ) -> io::Result<()> {
        // In the baseline, a link may stand where the workspace now has a directory.
        if directory.is_symlink() || directory.is_file() {
            return Ok(());
        }
        fs::create_dir_all(directory).map_err(name_path(directory))?;
        for entry in entries.into_iter().filter(|entry| !is_temp_name(&entry.file_name())) {
            if let Ok(file_type) = entry.file_type() {
                self.visit(
                    Pending { from: entry.path(), to: directory.join(entry.file_name()), kind },
                    file_type,
                    links_packages,
                )?;
            }
        }
        Ok(())
    }

    /// FIFOs and sockets are left out.
    fn visit(&mut self, path: Pending, file_type: FileType, links_packages: bool) -> io::Result<()> {
        self.check_stop()?;
        let Pending { from, to, kind } = &path;
        // A hidden directory among packages is a cache that tools write, unless it is their store.
        let is_cache = || {
            from.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) && !has_many_entries(from)
        };
        if from.ends_with(".git") && *kind != Kind::Git {
            return git::copy_repository(self, from.parent().unwrap_or(from), to.parent().unwrap_or(to))
                .map_err(name_path(from));
        } else if file_type.is_dir() && links_packages && is_package(from) && !is_cache() && !to.exists() {
            return symlink(from, to).map_err(name_path(from));
        } else if file_type.is_dir() {
            self.directories.push((path, links_packages));
        } else if file_type.is_symlink()
            && *kind == Kind::Source
            && self.links == Links::Make
            && self.leads_to_outside_build(from)
        {
            self.originals.extend(from.canonicalize());
            self.directories.push((Pending { kind: Kind::Built, ..path }, false));
        } else if file_type.is_symlink() {
            return allow_existing(self.copy_link(from, to, *kind)).map_err(name_path(from));
        } else if file_type.is_file() {
            self.batch.push(path);
        }
        if self.batch.len() >= BATCH_FILES { self.copy_batch() } else { Ok(()) }
    }

    /// As `target` may, to another disk. Builds in the copy must not end up there.
    fn leads_to_outside_build(&self, link: &Path) -> bool {
        let is_build = |folder: &Path| BUILD_MARKS.iter().any(|mark| folder.join(mark).exists());
        link.canonicalize().is_ok_and(|to| self.moves.of_path(&to).is_none() && is_build(&to) && self.may_copy(&to))
    }

    /// This thread is not confined, so it must not carry into the copy what the sandbox hides.
    pub(super) fn may_copy(&self, folder: &Path) -> bool {
        self.shell.sandbox.policy.as_ref().is_none_or(|policy| policy.may_read_all(folder))
    }

    fn may_read(&self, directory: &Path) -> bool {
        self.shell.sandbox.policy.as_ref().is_none_or(|policy| policy.may_read(directory))
    }

    fn copy_link(&mut self, from: &Path, to: &Path, kind: Kind) -> io::Result<()> {
        let Ok(written) = from.read_link() else { return Ok(()) };
        let real = resolve(from).unwrap_or_else(|_| from.with_file_name(&written));
        let moved = self.moves.of_path(&real);
        if moved.is_none() && !kind.names_its_place() {
            self.originals.push(real.clone());
        }
        // As it is written, if that is safe, so that git sees no change. A worktree is as deep as its original.
        let is_safe = if written.is_absolute() {
            moved.is_none()
        } else {
            self.links == Links::Never || stays_within(from, &written, &self.shell.sandbox.root)
        };
        symlink(if is_safe { written } else { moved.unwrap_or(real) }, to)
    }
}

/// A directory that cannot be read counts as empty.
pub(super) fn list(directory: &Path) -> Vec<DirEntry> {
    fs::read_dir(directory).into_iter().flatten().flatten().collect()
}

/// For `map_err`.
pub(super) fn name_path(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{error}, at {}", path.display()))
}

/// A tracked file in an ignored directory has come from the snapshot already.
fn allow_existing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

fn has_many_entries(folder: &Path) -> bool {
    ignore::WalkBuilder::new(folder).standard_filters(false).build().nth(FEW_ENTRIES).is_some()
}

/// Whether the relative `target` of `link` never leaves `folder`.
fn stays_within(link: &Path, target: &Path, folder: &Path) -> bool {
    let depth = link.strip_prefix(folder).ok().and_then(|name| name.iter().count().checked_sub(1));
    let step = |depth: usize, part| match part {
        Component::ParentDir => depth.checked_sub(1),
        Component::CurDir => Some(depth),
        Component::Normal(_) => Some(depth + 1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    depth.and_then(|depth| target.components().try_fold(depth, step)).is_some()
}
