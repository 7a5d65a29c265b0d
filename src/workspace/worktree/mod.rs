//! A git worktree of a session's own, on a new branch that starts from the files as they are.

mod commit;
mod create;
mod git;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::copy::redirect_to_worktree;
use crate::{
    exec::{Shell, sandbox::Original},
    repository,
};

pub(super) const BRANCH_PREFIX: &str = "untilmet-";

/// Where a session with a [worktree](crate::SessionBuilder::worktree) works. Its files are named from its top.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Worktree {
    /// The branch that has a commit for each round.
    pub branch: String,
    /// The worktree's top.
    #[serde(rename = "worktree")]
    pub folder: PathBuf,
    /// Whether the branch's first commit has the changes to tracked files that were uncommitted in the checkout.
    pub has_uncommitted_work: bool,
    /// Whether it has copies of untracked files or submodules, so that git removes it only with `--force`.
    #[serde(default)]
    pub needs_force: bool,
    /// Untracked files of the checkout that the goal changed. The branch has them, so they are in the way of a merge.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adopted_files: Vec<String>,
    /// Files and directories that the goal wrote and git ignores. They are only in the worktree.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_files: Vec<String>,
    /// Why the branch lacks work that it should have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch_error: Option<String>,
}

/// What a session keeps of the checkout from which its worktree was made.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WorktreeOrigin {
    /// The ignored directories that the worktree lacks.
    pub(crate) missing_directories: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum WorktreeError {
    #[error("this directory is not in a git repository. Run `git init` first")]
    NoRepository,
    #[error("the repository's path is not UTF-8. Rename it")]
    NotUtf8,
    #[error("{0}: {1}. The directory that holds the repository must be writable")]
    Directory(String, io::Error),
    #[error("it has been removed. To bring it back: git worktree add -f {directory} {branch}")]
    Removed { directory: String, branch: String },
    #[error("{0} is a link. Make it a directory of the worktree again")]
    Link(PathBuf),
    #[error("git cannot be run ({0}). Install it")]
    NoGit(io::Error),
    #[error("`git {command}` failed: {message}")]
    Git { command: String, message: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Worktree {
    /// Its counterpart of `start_directory`, which is in the checkout.
    pub(crate) fn find_start_directory(&self, start_directory: &Path) -> Result<PathBuf, WorktreeError> {
        if !self.folder.join(".git").exists() {
            let directory = shlex::try_quote(&self.folder.to_string_lossy()).unwrap_or_default().into_owned();
            return Err(WorktreeError::Removed { directory, branch: self.branch.clone() });
        }
        let inside = repository::top(start_directory).and_then(|top| start_directory.strip_prefix(top).ok());
        let mut directory = self.folder.clone();
        // A command could have left a link on the way, which must not lead the sandbox elsewhere.
        for part in inside.into_iter().flatten() {
            directory.push(part);
            if directory.is_symlink() {
                return Err(WorktreeError::Link(directory));
            }
        }
        Ok(fs::create_dir_all(&directory).and_then(|()| directory.canonicalize())?)
    }
}

impl WorktreeOrigin {
    /// What the worktree's commands may still read of `checkout`.
    pub(crate) fn describe(&self, checkout: &Path) -> Original {
        let readable = self.missing_directories.iter().map(|name| checkout.join(name).components().collect()).collect();
        Original { root: checkout.into(), readable, ..Original::default() }
    }

    /// Has the commands of `shell` use the worktree's code, where their environment was set up for `checkout`.
    pub(crate) fn redirect(shell: &mut Shell, checkout: &Path) -> io::Result<()> {
        redirect_to_worktree(shell, checkout).map(|variables| shell.add_variables(variables))
    }
}
