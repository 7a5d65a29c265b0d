//! A session's worktree: making it, setting it up, and committing to its branch.

use std::{
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use tokio::time::timeout;

use super::{
    Event, SessionBuilder, StartError,
    driver::{Driver, Halt, Step, Urgency},
    journal::Journal,
    state::State,
};
use crate::{
    exec::Excerpt,
    history::Stamp,
    repository,
    secrets::Secrets,
    text,
    workspace::{Worktree, WorktreeError, WorktreeOrigin},
};

const SETUP_TIMEOUT: Duration = Duration::from_mins(30);
const SETUP_OUTPUT_BYTES: usize = 2000;
const COMMIT_TIMEOUT: Duration = Duration::from_mins(2);
const SUBJECT_BYTES: usize = 60;

impl From<WorktreeError> for StartError {
    fn from(error: WorktreeError) -> Self {
        Self::Worktree(error.to_string())
    }
}

impl SessionBuilder {
    /// Works in a new git worktree beside the repository, on a new branch that starts from the files as they are and
    /// gets a commit for each round. A resumed session goes on in the one that it has.
    pub fn worktree(self) -> Self {
        Self { wants_worktree: true, ..self }
    }

    /// A command that runs once in a new [worktree](Self::worktree), in the sandbox, before any work: to install
    /// dependencies, for example. If it fails, the goal pauses, and a resumed session tries it or its replacement again.
    pub fn setup(self, command: impl Into<String>) -> Self {
        Self { setup: Some(command.into()), ..self }
    }

    /// The directory to work in, for a session that was started in `start_directory`.
    pub(super) fn open_worktree(
        &self,
        start_directory: PathBuf,
        state: &mut State,
        journal: &mut Journal,
    ) -> Result<PathBuf, StartError> {
        let is_new = self.wants_worktree && state.worktree.is_none();
        if is_new && self.resume.is_some() {
            return Err(StartError::Worktree("the session began without one. Start a new goal".into()));
        } else if is_new {
            let (worktree, origin) = self.create_worktree(&start_directory, &journal.id, &journal.secrets)?;
            let mut text = format!("Working in {}, on the branch {}.", worktree.folder.display(), worktree.branch);
            if !origin.missing_directories.is_empty() {
                text += &format!(
                    " These ignored directories were not copied: {}.",
                    text::some_files(&origin.missing_directories)
                );
            }
            journal.emit(Event::Notice { text });
            (state.worktree, state.worktree_origin) = (Some(worktree), Some(origin));
        }
        if let Some(command) = self.setup.clone().filter(|_| is_new || state.pending_setup.is_some()) {
            state.pending_setup = Some(command).filter(|command| !command.trim().is_empty());
        }
        let Some(worktree) = &state.worktree else { return Ok(start_directory) };
        Ok(worktree.find_start_directory(&start_directory)?)
    }

    fn create_worktree(
        &self,
        start_directory: &Path,
        id: &str,
        secrets: &Secrets,
    ) -> Result<(Worktree, WorktreeOrigin), StartError> {
        let (checkout, directory) = Worktree::create_directory(start_directory, id)?;
        let mut sandbox = self.sandbox.clone();
        sandbox.allow_write.push(directory.clone());
        let created = self.create_shell(checkout, &sandbox, secrets.clone(), None).and_then(|shell| {
            let create = Worktree::create(&shell, self.own_files.clone(), directory.clone(), id);
            // Starting is not async, and the caller's runtime may have only this thread.
            let run = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(create);
            let created = thread::scope(|scope| scope.spawn(run).join());
            Ok(created.map_err(|_| StartError::Worktree("git could not be run".into()))??)
        });
        created.inspect_err(|_| _ = std::fs::remove_dir(&directory))
    }
}

impl Driver {
    /// What it writes is there before the first snapshot, and so is no change of the goal's.
    pub(super) async fn run_setup(&mut self) -> Step {
        let Some((command, shell)) = self.state.pending_setup.clone().zip(self.files.shell.clone()) else {
            return Ok(());
        };
        self.journal
            .emit(Event::Notice { text: format!("Setting up the worktree: {}", text::one_line(&command, 200)) });
        let run = shell.run_for(Some(self.journal.viewer()), command, SETUP_TIMEOUT, Excerpt::Tail(SETUP_OUTPUT_BYTES));
        let result = self.watch(Urgency::TimeUp, run).await?;
        if !result.exit.is_success() {
            let advice = "Resume to try again, with another --setup if need be, or --setup '' for none";
            return Err(Halt::Failed(format!("The setup command failed. {advice}.\n{}", result.text())));
        }
        self.state.pending_setup = None;
        Ok(())
    }

    /// The ignored directories of the checkout that the worktree still lacks.
    pub(super) fn list_missing_directories(&self) -> Option<String> {
        let (worktree, origin) = self.state.worktree.as_ref().zip(self.state.worktree_origin.as_ref())?;
        let mut names = origin.missing_directories.clone();
        names.retain(|name| !name.ends_with("__pycache__/") && !worktree.folder.join(name).exists());
        (!names.is_empty()).then(|| text::some_files(&names))
    }

    pub(super) async fn commit_round(&mut self, round: u32, since: Stamp) {
        if let Some(goal) = self.state.goal.as_ref().filter(|_| self.state.worktree.is_some()) {
            let objective = text::one_line(&self.journal.secrets.hide(goal.objective().into()), SUBJECT_BYTES);
            self.commit_branch(&format!("Round {round}: {objective}"), since).await;
        }
    }

    /// Commits the files as of a scan after `since`. No command is obeyed meanwhile, since git reads them from disk.
    pub(super) async fn commit_branch(&mut self, message: &str, since: Stamp) {
        let worktree = self.state.worktree.as_mut().filter(|_| self.state.pending_setup.is_none());
        let Some(((worktree, shell), tracker)) =
            worktree.zip(self.files.shell.as_ref()).zip(self.files.tracker.as_ref())
        else {
            return;
        };
        let checkout = repository::top(&self.journal.workspace).unwrap_or(&self.journal.workspace);
        if timeout(COMMIT_TIMEOUT, worktree.commit(shell, tracker, since, checkout, message)).await.is_err() {
            worktree.branch_error = Some("The work could not be committed: git did not finish.".into());
        }
    }
}
