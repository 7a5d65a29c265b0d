//! Finds a git repository's folders, without running git.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// The top of the checkout that holds `folder`.
pub(crate) fn top(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// Git's folder for `checkout`. In a submodule or a linked worktree, `.git` is a file that names it.
pub(crate) fn own_folder(checkout: &Path) -> Option<PathBuf> {
    let dot_git = checkout.join(".git");
    if dot_git.is_dir() { dot_git.canonicalize().ok() } else { follow(&dot_git, "gitdir:") }
}

/// The folder that a linked worktree shares with the main checkout.
pub(crate) fn common_folder(own: &Path) -> Option<PathBuf> {
    follow(&own.join("commondir"), "")
}

/// The path that `file` names after `label`.
pub(crate) fn follow(file: &Path, label: &str) -> Option<PathBuf> {
    let text = file.is_file().then(|| fs::read_to_string(file))?.ok()?;
    file.with_file_name(text.strip_prefix(label)?.trim()).canonicalize().ok()
}
