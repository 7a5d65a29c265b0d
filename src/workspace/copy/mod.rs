//! Copies of the workspace, in which the audit and a draft edit, build and test.
//!
//! The snapshot's files are copied. What is bulky and only read (installed packages, compiled code, huge data) is
//! linked, and the copy's sandbox keeps writes from following those links.

mod files;
mod git;
mod kind;
mod mirror;
mod moves;
mod toolchains;
mod tree;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use tokio_util::sync::CancellationToken;

pub(crate) use self::toolchains::find_target_directory;
use self::{
    files::Files,
    mirror::{Mirror, Version},
};
pub(super) use self::{moves::Moves, toolchains::redirect_to_worktree, tree::Tree};
use super::snapshot::Snapshots;
use crate::{
    exec::{ScratchDirectory, Shell, sandbox::Original},
    history::{Stamp, new_call_id},
    mutex::locked,
};

/// A copy in the making. Its files can be copied ahead of time, and are brought up to date when it is finished.
pub(super) struct PartialCopy {
    scratch: ScratchDirectory,
    current: Mirror,
    baseline: Option<Mirror>,
    files: Files,
    /// How many positions of the index have been prepared.
    prepared_count: usize,
    /// When the last of them was copied.
    prepared_at: Stamp,
}

/// Dropping it kills its commands and removes it.
pub(crate) struct WorkspaceCopy {
    shell: Arc<Shell>,
    to_copy: Moves,
    to_workspace: Moves,
    current: Mutex<Mirror>,
    /// The unique name of the baseline's directory, and the path of the start directory in it.
    baseline: Option<(String, PathBuf)>,
}

impl PartialCopy {
    /// With `has_baseline`, the files as they were when the goal was set lie beside the copy.
    pub(super) fn new(shell: &Shell, has_baseline: bool) -> io::Result<Self> {
        let (root, scratch) = (&shell.sandbox.root, ScratchDirectory::create(&shell.sandbox.root)?);
        let create = |name: &str, version| {
            Mirror::create(scratch.path.join(name).join(root.file_name().unwrap_or_default()), version)
        };
        let baseline = has_baseline.then(|| create(&format!("baseline-{}", new_call_id()), Version::Original));
        let files = Files::new(scratch.free_bytes, shell.sandbox.can_guard_originals());
        Ok(Self {
            current: create("copy", Version::Current)?,
            baseline: baseline.transpose()?,
            files,
            scratch,
            prepared_count: 0,
            prepared_at: 0,
        })
    }

    /// Copies up to `count` more files. Returns whether any are left.
    pub(super) fn prepare(&mut self, snapshots: &Snapshots, count: usize) -> io::Result<bool> {
        let positions = self.prepared_count..snapshots.index.files.len().min(self.prepared_count + count);
        self.prepared_count = positions.end;
        let mut mirrors = [&mut self.current].into_iter().chain(&mut self.baseline);
        mirrors.try_for_each(|mirror| mirror.prepare(snapshots, &self.files, positions.clone()))?;
        self.prepared_at = snapshots.clock.now_blocking();
        Ok(self.prepared_count < snapshots.index.files.len())
    }

    /// It lies in the temp directory, where a command of the worker's may have changed or removed it.
    pub(super) fn is_intact(&self, snapshots: &Snapshots) -> bool {
        self.current.is_intact(snapshots, self.prepared_at, true)
            && self.baseline.iter().all(|baseline| baseline.is_intact(snapshots, self.prepared_at, false))
    }

    /// Makes it a copy of the latest snapshot. `target_directory` is where the worker's commands have cargo build.
    pub(super) fn finish(
        self,
        snapshots: &Snapshots,
        shell: &Shell,
        target_directory: Option<PathBuf>,
        stop: &CancellationToken,
    ) -> io::Result<WorkspaceCopy> {
        let Self { scratch, mut current, mut baseline, files, .. } = self;
        let root = &snapshots.scope.root;
        let get_start_directory =
            |mirror: &Mirror| mirror.root.iter().chain(shell.workspace.trim_prefix(root)).collect::<PathBuf>();
        let builds = toolchains::find_builds(&shell.workspace, root, &current.root, &scratch.path, target_directory);
        let to_copy = Moves::new(root, &current.root, builds.iter().map(|it| (it.original.clone(), it.copy.clone())));
        let mut tree = Tree::new(shell, &scratch.path, &to_copy, &files, stop);
        fill_mirror(&mut current, snapshots, &mut tree)?;
        for build in builds.iter().filter(|build| !build.copy.starts_with(&current.root)) {
            tree.copy_build(&build.original, &build.copy)?;
        }
        let mut read_only = tree.originals;
        if let Some(baseline) = &mut baseline {
            let moves = Moves::new(root, &baseline.root, std::iter::empty());
            let mut tree = Tree::new(shell, &scratch.path, &moves, &files, stop);
            fill_mirror(baseline, snapshots, &mut tree)?;
            read_only.append(&mut tree.originals);
        }

        let excluded = snapshots.index.directories.excluded.iter().map(|(directory, _)| root.join(directory));
        let readable =
            excluded.chain(read_only.clone()).chain(files.into_linked_sources()).filter(|it| it != root).collect();
        let original = Original { root: root.clone(), readable, read_only, ports: shell.find_listening_ports() };
        let sandbox = shell.sandbox.for_copy(&current.root, &scratch.path, original)?;
        let baseline_root = baseline.as_ref().map(|baseline| &*baseline.root);
        let variables =
            toolchains::redirect_to_copy(shell, &current.root, baseline_root, &scratch.path, &to_copy, &builds)?;
        let start_directory = get_start_directory(&current);
        fs::create_dir_all(&start_directory)?;
        let mut copy_shell = shell.for_copy(start_directory, sandbox, scratch)?;
        copy_shell.add_variables(variables);

        let describe =
            |mirror: Mirror| Some((mirror.root.parent()?.file_name()?.to_str()?.into(), get_start_directory(&mirror)));
        let baseline = baseline.and_then(describe);
        Ok(WorkspaceCopy {
            shell: copy_shell.into(),
            to_workspace: to_copy.reversed(),
            to_copy,
            current: current.into(),
            baseline,
        })
    }
}

/// Adds what no snapshot has: repositories, excluded directories, and links to the workspace's neighbors.
fn fill_mirror(mirror: &mut Mirror, snapshots: &Snapshots, tree: &mut Tree) -> io::Result<()> {
    mirror.update(snapshots, tree)?;
    let (root, directories) = (&snapshots.scope.root, &snapshots.index.directories);
    let repositories = directories.checkouts.iter().map(|checkout| checkout.join(".git"));
    let paths = repositories.chain(directories.excluded.iter().map(|(directory, _)| directory.clone()));
    let paths: Vec<_> =
        paths.filter(|path| mirror.has_parent_of(path) && !snapshots.scope.is_temp_directory(path)).collect();
    tree.copy_paths(paths.iter().map(|path| (root.join(path), mirror.root.join(path))))?;
    tree.link_neighbors(&mirror.root);
    Ok(())
}

impl WorkspaceCopy {
    /// Runs commands in the copy.
    pub(crate) fn shell(&self) -> Arc<Shell> {
        self.shell.clone()
    }

    /// `text` with the copy's path for the workspace's.
    pub(crate) fn to_copy(&self, text: &str) -> String {
        self.to_copy.in_text(text)
    }

    /// `text` with the workspace's path for the copy's.
    pub(crate) fn to_workspace(&self, text: &str) -> String {
        self.to_workspace.in_text(text)
    }

    pub(crate) fn baseline(&self) -> Option<(&str, &Path)> {
        self.baseline.as_ref().map(|(name, path)| (name.as_str(), path.as_path()))
    }

    /// The files that git does not ignore, and that differ from the snapshot or were written after `since`.
    pub(super) fn find_modified(&self, snapshots: &Snapshots, since: Stamp) -> Vec<String> {
        locked(&self.current).find_modified(snapshots, since)
    }

    /// Gives the files that differ the snapshot's content again.
    pub(super) fn restore(&self, snapshots: &Snapshots) {
        locked(&self.current).restore(snapshots);
    }
}

impl Drop for WorkspaceCopy {
    fn drop(&mut self) {
        self.shell.close();
    }
}
