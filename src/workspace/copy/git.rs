//! Gives the copy a repository of its own, which borrows the real one's objects and shares nothing else.

use std::{fs, io, os::unix::ffi::OsStrExt, path::Path};

use super::{
    kind::Kind,
    tree::{Tree, list},
};
use crate::repository;

/// The bulk, and what leads to other checkouts. A submodule gets its own repository where its `.git` is met.
const LEFT_OUT: [&str; 7] = ["objects", "lfs", "annex", "modules", "worktrees", "commondir", "gitdir"];

/// Makes the `.git` of `copy` from that of `checkout`.
pub(super) fn copy_repository(tree: &mut Tree, checkout: &Path, copy: &Path) -> io::Result<()> {
    let (own, new_dot_git) = (repository::own_folder(checkout), copy.join(".git"));
    let Some(own) = own.filter(|own| own.join("HEAD").exists() && tree.may_copy(own)) else { return Ok(()) };
    let Some(common) = repository::common_folder(&own).filter(|common| tree.may_copy(common)) else {
        copy_folder(tree, &own, &new_dot_git)?;
        return borrow_objects(&own, &new_dot_git);
    };
    let new_common = tempfile::Builder::new().prefix("git-").tempdir_in(tree.scratch)?.keep();
    let new_own = new_common.join("worktrees/copy");
    copy_folder(tree, &common, &new_common)?;
    borrow_objects(&common, &new_common)?;
    copy_folder(tree, &own, &new_own)?;
    point(&new_own.join("commondir"), "", &new_common)?;
    point(&new_own.join("gitdir"), "", &new_dot_git)?;
    point(&new_dot_git, "gitdir: ", &new_own)
}

fn point(file: &Path, label: &str, to: &Path) -> io::Result<()> {
    fs::write(file, [label.as_bytes(), to.as_os_str().as_bytes(), b"\n"].concat())
}

fn borrow_objects(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.join("objects/info"))?;
    point(&to.join("objects/info/alternates"), "", &from.join("objects"))
}

fn copy_folder(tree: &mut Tree, from: &Path, to: &Path) -> io::Result<()> {
    let mut entries = list(from);
    entries.retain(|entry| {
        let name = entry.file_name();
        !LEFT_OUT.iter().any(|left_out| name == *left_out) && !name.as_bytes().ends_with(b".lock")
    });
    tree.originals.push(from.to_owned());
    tree.copy_entries(entries, to, Kind::Git)?;
    // `core.worktree` would send git to the real checkout.
    for config in ["config", "config.worktree"].map(|name| to.join(name)).iter().filter(|config| !config.is_symlink()) {
        let Ok(text) = fs::read(config) else { continue };
        let names_checkout = |line: &&[u8]| {
            line.split(|byte| *byte == b'=')
                .next()
                .is_some_and(|key| key.trim_ascii().eq_ignore_ascii_case(b"worktree"))
        };
        let kept: Vec<_> = text.split_inclusive(|byte| *byte == b'\n').filter(|line| !names_checkout(line)).collect();
        fs::remove_file(config)?;
        fs::write(config, kept.concat())?;
    }
    Ok(())
}
