//! Makes a worktree that has the checkout's files byte for byte.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{BRANCH_PREFIX, Worktree, WorktreeError, WorktreeOrigin, git::Git};
use crate::{
    exec::{Shell, is_temp_name},
    instructions, repository,
    workspace::{
        OwnFiles, compile, copy::Tree, has_symlink_ancestor, ignores::read_rules, own::Own, scope::is_cache_name,
    },
};

/// In `.gitignore` syntax, it names the ignored files that a worktree gets.
const INCLUDE_FILE: &str = ".worktreeinclude";

impl Worktree {
    /// Creates the worktree's directory, beside the checkout that holds `start_directory`. Returns that checkout too.
    pub(crate) fn create_directory(start_directory: &Path, session: &str) -> Result<(PathBuf, PathBuf), WorktreeError> {
        let top = repository::top(start_directory).ok_or(WorktreeError::NoRepository)?;
        let directory = format!("{}-{session}", top.to_str().ok_or(WorktreeError::NotUtf8)?);
        fs::create_dir(&directory).map_err(|error| WorktreeError::Directory(directory.clone(), error))?;
        Ok((top.into(), directory.into()))
    }

    /// `shell` is at the checkout's top, and may write `directory`.
    pub(crate) async fn create(
        shell: &Shell,
        own: OwnFiles,
        directory: PathBuf,
        session: &str,
    ) -> Result<(Self, WorktreeOrigin), WorktreeError> {
        let (checkout, branch) = (&shell.workspace, format!("{BRANCH_PREFIX}{session}"));
        let git = Git::new(shell, checkout);
        let (head, tracked, mut untracked, mut ignored) = tokio::try_join!(
            git.resolve("HEAD"),
            git.list_paths(&["ls-files", "-z", "--deduplicate"], &[]),
            git.list_paths(&["ls-files", "-z", "--others", "--exclude-standard"], &[]),
            git.list_paths(&["ls-files", "-z", "--others", "--exclude-standard", "--ignored", "--directory"], &[]),
        )?;
        let modified = match head {
            Some(_) => {
                git.list_paths(
                    &["diff", "-z", "--name-only", "--no-renames", "--ignore-submodules=dirty", "HEAD", "--"],
                    &[],
                )
                .await?
            }
            None => tracked.clone(),
        };
        let (updated, removed): (Vec<_>, Vec<_>) = modified.into_iter().partition(|path| {
            tracked.binary_search_by_key(&path.as_os_str(), |it| it.as_os_str()).is_ok()
                && !has_symlink_ancestor(checkout, path)
        });
        let start = git.commit(head.as_deref(), &updated, &removed, "Start from the uncommitted work").await?;
        git.run(&["worktree", "add", "--quiet", "--no-checkout", "-b", &branch, &directory.to_string_lossy(), &start])
            .await?;

        let own = Own::new(own);
        let is_own = |path: &Path| {
            path.iter().any(is_temp_name)
                || checkout.join(path).symlink_metadata().is_ok_and(|file| own.has_file(path, &file))
        };
        untracked.retain(|path| !is_own(path) && !path.parent().is_some_and(|parent| parent.iter().any(is_cache_name)));
        let included = list_included(&git, checkout).await?;
        // Git also lists the entries of a directory that ignores itself.
        ignored.dedup_by(|inner, outer| inner.starts_with(outer));
        let is_missing =
            |path: &&PathBuf| checkout.join(path).is_dir() && !included.iter().any(|it| it.starts_with(path));
        let missing_directories =
            ignored.iter().filter(is_missing).filter_map(|path| Some(path.to_str()?.into())).collect();
        let needs_force = !untracked.is_empty() || checkout.join(".gitmodules").exists();

        let mut paths = [tracked, untracked, included].concat();
        paths.retain(|path| !has_symlink_ancestor(checkout, path));
        let git_directory = repository::own_folder(&directory).ok_or(WorktreeError::NoRepository)?;
        Tree::copy_to_worktree(shell, &directory, &git_directory, &paths)?;
        Git::new(shell, &directory).run(&["reset", "--quiet"]).await?;
        let worktree = Self {
            branch,
            folder: directory,
            has_uncommitted_work: head != Some(start),
            needs_force,
            ..Self::default()
        };
        Ok((worktree, WorktreeOrigin { missing_directories }))
    }
}

/// The untracked instructions and skills, and what the include file names.
async fn list_included(git: &Git<'_>, checkout: &Path) -> Result<Vec<PathBuf>, WorktreeError> {
    let named = read_rules(&checkout.join(INCLUDE_FILE)).unwrap_or_default();
    let rules = named.lines().map(str::to_owned).chain(instructions::list_patterns());
    let options: Vec<_> = rules
        .filter(|rule| !rule.is_empty() && !rule.starts_with('#'))
        .map(|rule| format!("--exclude={rule}"))
        .collect();
    let arguments = ["ls-files", "-z", "--others", "--ignored"].into_iter().chain(options.iter().map(String::as_str));
    let mut paths = git.list_paths(&arguments.collect::<Vec<_>>(), &[]).await?;
    // Installed packages have instructions and `.env` files of their own.
    let matcher = compile(&named);
    let is_in_package = |path: &Path| {
        let cache = path.ancestors().skip(1).filter(|it| it.file_name().is_some_and(is_cache_name)).last();
        cache.is_some_and(|cache| !matcher.matched_path_or_any_parents(cache, true).is_ignore())
    };
    paths.retain(|path| !is_in_package(path));
    Ok(paths)
}
