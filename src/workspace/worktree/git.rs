//! Runs git in the sandbox, with no hook, no signature and no prompt.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Output,
    time::Duration,
};

use super::WorktreeError;
use crate::{
    exec::{Launch, Shell},
    text,
};

const LOCK_TIMEOUT: Duration = Duration::from_secs(1);
const SETTINGS: [&str; 4] = ["core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "gc.auto=0"];
const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "untilmet"),
    ("GIT_AUTHOR_EMAIL", "untilmet@localhost"),
    ("GIT_COMMITTER_NAME", "untilmet"),
    ("GIT_COMMITTER_EMAIL", "untilmet@localhost"),
];

pub(super) struct Git<'a> {
    shell: &'a Shell,
    checkout: &'a Path,
    variables: Vec<(&'static str, PathBuf)>,
}

impl<'a> Git<'a> {
    pub(super) fn new(shell: &'a Shell, checkout: &'a Path) -> Self {
        Self { shell, checkout, variables: Vec::new() }
    }

    /// Returns its output, less the final line break.
    pub(super) async fn run(&self, arguments: &[&str]) -> Result<String, WorktreeError> {
        Ok(String::from_utf8_lossy(&self.run_with_input(arguments, &[], &[0]).await?).trim_end().into())
    }

    /// `None` if there is no such commit.
    pub(super) async fn resolve(&self, name: &str) -> Result<Option<String>, WorktreeError> {
        let output = self.run_with_input(&["rev-parse", "--quiet", "--verify", name], &[], &[0, 1]).await?;
        Ok(Some(String::from_utf8_lossy(&output).trim_end().to_owned()).filter(|id| !id.is_empty()))
    }

    /// A lock on one of `references` that outlasts [`LOCK_TIMEOUT`] was left by a git that was killed.
    pub(super) async fn remove_stale_locks(&self, references: Vec<&str>) -> Result<(), WorktreeError> {
        tokio::time::sleep(LOCK_TIMEOUT).await;
        let mut launch = Launch::default();
        launch.add(["-f"]);
        for reference in references {
            launch
                .add([self.checkout.join(self.run(&["rev-parse", "--git-path", &format!("{reference}.lock")]).await?)]);
        }
        self.shell.run_program("rm", &launch, &[]).await?;
        Ok(())
    }

    /// For a command that prints paths, and may read `paths`, each followed by a NUL.
    pub(super) async fn list_paths(
        &self,
        arguments: &[&str],
        paths: &[PathBuf],
    ) -> Result<Vec<PathBuf>, WorktreeError> {
        let codes: &[_] = if arguments.contains(&"check-ignore") { &[0, 1] } else { &[0] };
        let output = self.run_with_input(arguments, paths, codes).await?;
        Ok(output
            .split(|byte| *byte == 0)
            .filter(|path| !path.is_empty())
            .map(|path| OsStr::from_bytes(path).into())
            .collect())
    }

    /// Commits `parent` less the `removed` paths, and with the `updated` ones as they are in the checkout.
    ///
    /// Returns `parent` if that changes nothing. The checkout's index and refs are left alone.
    pub(super) async fn commit(
        &self,
        parent: Option<&str>,
        updated: &[PathBuf],
        removed: &[PathBuf],
        message: &str,
    ) -> Result<String, WorktreeError> {
        let directory = tempfile::tempdir_in(&self.shell.temp)?;
        let mut git = Self { variables: vec![("GIT_INDEX_FILE", directory.path().join("index"))], ..*self };
        git.run(&["read-tree", parent.unwrap_or("--empty")]).await?;
        git.run_with_input(&["update-index", "-z", "--force-remove", "--stdin"], removed, &[0]).await?;
        git.run_with_input(&["update-index", "-z", "--add", "--remove", "--replace", "--stdin"], updated, &[0]).await?;
        let tree = git.run(&["write-tree"]).await?;
        if let Some(parent) = parent
            && git.resolve(&format!("{parent}^{{tree}}")).await?.as_ref() == Some(&tree)
        {
            return Ok(parent.into());
        }
        if git.run(&["var", "GIT_COMMITTER_IDENT"]).await.is_err() {
            git.variables.extend(IDENTITY.map(|(name, value)| (name, value.into())));
        }
        let parents = parent.into_iter().flat_map(|parent| ["-p", parent]);
        git.run(&["commit-tree", "--no-gpg-sign", "-m", message, &tree].into_iter().chain(parents).collect::<Vec<_>>())
            .await
    }

    async fn run_with_input(
        &self,
        arguments: &[&str],
        paths: &[PathBuf],
        codes: &[i32],
    ) -> Result<Vec<u8>, WorktreeError> {
        let mut launch = Launch::default();
        launch.add([OsStr::new("-C"), self.checkout.as_os_str()]);
        launch.add(SETTINGS.iter().flat_map(|setting| ["-c", setting]).chain(arguments.iter().copied()));
        self.variables.iter().for_each(|(name, value)| launch.set(name, value));
        let input: Vec<u8> =
            paths.iter().flat_map(|path| path.as_os_str().as_bytes().iter().chain(&[0])).copied().collect();
        let output = self.shell.run_program("git", &launch, &input).await.map_err(WorktreeError::NoGit)?;
        let Output { status, stdout, stderr } = output;
        if status.code().is_some_and(|code| codes.contains(&code)) {
            return Ok(stdout);
        }
        let message = self.shell.secrets.hide(text::one_line(&String::from_utf8_lossy(&stderr), 400));
        Err(WorktreeError::Git { command: arguments.first().copied().unwrap_or_default().into(), message })
    }
}
