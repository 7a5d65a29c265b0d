//! Commits a snapshot's changes to the worktree's branch.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use super::{Worktree, WorktreeError, git::Git};
use crate::{
    exec::Shell,
    history::Stamp,
    secrets::Secrets,
    text,
    workspace::{
        Tracker, escape_name,
        scope::{CACHE_MARKERS, Exclusion},
        snapshot::{Content, Entry, Snapshots},
    },
};

/// A larger file is not searched for secrets.
const MAX_SEARCHED_BYTES: u64 = 8 << 20;

/// The paths that have been written since the goal was set, by what becomes of them.
#[derive(Default)]
struct CommitPlan {
    /// They go on the branch as they are, unless git ignores them.
    updated: Vec<PathBuf>,
    removed: Vec<PathBuf>,
    /// Untracked files that are as they were again.
    reverted: Vec<PathBuf>,
    /// Those of `updated` that have gained a secret, and those that were there and untracked.
    with_secrets: BTreeSet<PathBuf>,
    adopted: BTreeSet<PathBuf>,
    /// The changed files of submodules and nested repositories.
    nested: Vec<String>,
    ignored_directories: Vec<PathBuf>,
}

impl Worktree {
    /// Commits the files as of a scan after `since`, and updates what is known of the branch.
    ///
    /// `checkout` is the top of the checkout from which it was made.
    pub(crate) async fn commit(
        &mut self,
        shell: &Shell,
        tracker: &Tracker,
        since: Stamp,
        checkout: &Path,
        message: &str,
    ) {
        let secrets = shell.secrets.clone();
        let plan = tracker.read(since, move |snapshots| CommitPlan::new(snapshots, &secrets));
        let git = Git::new(shell, &shell.sandbox.root);
        let committed = async { self.apply(git, plan.await.map_err(io::Error::from)?, checkout, message).await };
        self.branch_error =
            committed.await.unwrap_or_else(|error| Some(format!("The work could not be committed: {error}.")));
    }

    /// Returns why files were left out, if any were.
    async fn apply(
        &mut self,
        git: Git<'_>,
        mut plan: CommitPlan,
        checkout: &Path,
        message: &str,
    ) -> Result<Option<String>, WorktreeError> {
        let ignored: BTreeSet<_> =
            git.list_paths(&["check-ignore", "-z", "--stdin"], &plan.updated).await?.into_iter().collect();
        plan.with_secrets.retain(|path| !ignored.contains(path));
        plan.updated.retain(|path| !ignored.contains(path) && !plan.with_secrets.contains(path));

        plan.reverted.retain(|path| self.adopted_files.extract_if(.., |name| *name == escape_name(path)).count() > 0);
        plan.removed.append(&mut plan.reverted);

        let reference = format!("refs/heads/{}", self.branch);
        let parent = git.run(&["rev-parse", "--verify", &reference]).await?;
        let commit = git.commit(Some(&parent), &plan.updated, &plan.removed, message).await?;
        if commit != parent {
            let is_head = git.run(&["symbolic-ref", "HEAD"]).await.is_ok_and(|head| head == reference);
            let update = ["update-ref", &reference, &commit, &parent];
            if git.run(&update).await.is_err() {
                git.remove_stale_locks([&*reference].into_iter().chain(is_head.then_some("HEAD")).collect()).await?;
                git.run(&update).await?;
            }
            if is_head {
                // The branch is whole even if the worker has left the index locked.
                _ = git.run(&["reset", "--quiet"]).await;
            }
        }

        let untracked = ["ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory"];
        self.needs_force |= !git.list_paths(&untracked, &[]).await?.is_empty();
        let merge = |known: &mut Vec<String>, new: Vec<String>, directory: &Path| {
            let names: BTreeSet<_> = known.drain(..).chain(new).collect();
            known.extend(names.into_iter().filter(|name| directory.join(name).symlink_metadata().is_ok()));
        };
        let adopted = plan.updated.iter().filter(|path| plan.adopted.contains(*path)).map(escape_name).collect();
        merge(&mut self.adopted_files, adopted, checkout);
        let ignored = ignored
            .into_iter()
            .chain(plan.ignored_directories.into_iter().map(|it| it.join("")))
            .map(escape_name)
            .collect();
        merge(&mut self.ignored_files, ignored, &self.folder);

        let with_secrets: Vec<_> = plan.with_secrets.iter().map(escape_name).collect();
        let left_out = [("hold a secret", with_secrets), ("belong to a submodule or a nested repository", plan.nested)];
        let describe = |(reason, names): (&str, Vec<String>)| {
            format!("These files {reason}, and were not committed: {}.", text::some_files(&names))
        };
        Ok(left_out
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
            .map(describe)
            .reduce(|one, other| format!("{one} {other}")))
    }
}

impl CommitPlan {
    fn new(snapshots: &Snapshots, secrets: &Secrets) -> Self {
        let (mut plan, mut reader, directories) =
            (Self::default(), snapshots.blobs.reader(), &snapshots.index.directories);
        let mut has_secret = |entry: Option<Entry>| match entry {
            Some(Entry { content: Content::Blob(id), size: ..=MAX_SEARCHED_BYTES, .. }) => {
                reader.read(&id).is_ok_and(|content| secrets.appear_in(&String::from_utf8_lossy(&content)))
            }
            _ => false,
        };
        let is_nested =
            |path: &Path| path.ancestors().any(|it| it.parent().is_some() && directories.checkouts.contains(it));
        for (path, old) in snapshots.originals.iter().map(|(path, old)| (Path::new(path), *old)) {
            let state = snapshots.index.get(path).copied().unwrap_or_default();
            let [old, new] = [old, state.entry].map(|entry| entry.filter(|entry| !entry.is_directory()));
            if path.ends_with(".git") || is_nested(path) {
                continue;
            } else if new.is_none() {
                plan.removed.push(path.into());
                continue;
            } else if old == new && !state.tracked {
                plan.reverted.push(path.into());
                continue;
            }
            plan.with_secrets.extend((has_secret(new) && !(state.tracked && has_secret(old))).then(|| path.into()));
            plan.adopted.extend((old.is_some() && !state.tracked).then(|| path.into()));
            plan.updated.push(path.into());
        }
        let nested = snapshots.differences().into_iter().filter(|it| is_nested(it.path) && !it.is_ignored);
        plan.nested = nested.map(|difference| escape_name(difference.path)).collect();
        let is_new_output = |(path, exclusion): &&(PathBuf, Exclusion)| {
            *exclusion == Exclusion::Ignored
                && !snapshots.manifest.ignored_directories.iter().any(|known| known == path)
                && !CACHE_MARKERS.iter().any(|marker| snapshots.scope.root.join(path).join(marker).exists())
        };
        plan.ignored_directories =
            directories.excluded.iter().filter(is_new_output).map(|(path, _)| path.clone()).collect();
        plan
    }
}
