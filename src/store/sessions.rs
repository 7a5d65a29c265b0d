//! The store as a front end sees it.

use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::Value;

use super::{Row, Store, StoreError, StoredGoal, io_error, lock::PausePipe};
use crate::{Event, Goal, Input, Worktree};

/// A session in a [`SessionStore`], without its messages.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredSession {
    /// Its id.
    pub id: String,
    /// The folder that it works in; empty if it has none.
    pub workspace: PathBuf,
    /// Its worktree. With one, [`workspace`](Self::workspace) is the folder in which it was started.
    pub worktree: Option<Worktree>,
    /// When it was last saved.
    pub updated: DateTime<Utc>,
    /// Its goal. One whose process has died is paused.
    pub goal: Option<Goal>,
    /// The start of the user's first message.
    pub title: String,
    /// What was given to [`SessionBuilder::settings`](crate::SessionBuilder::settings), or null.
    pub settings: Value,
    /// Whether a process has it open.
    pub is_open: bool,
}

/// The part of a session's state that is shown.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Summary {
    goal: Option<Goal>,
    title: String,
    worktree: Option<Worktree>,
}

/// Lists, reads and pauses the sessions in a [store](crate::SessionBuilder::store). Its methods block.
///
/// ```no_run
/// let store = untilmet::SessionStore::open("sessions")?;
/// for session in store.open_sessions()? {
///     store.pause(&session.id)?;
/// }
/// # Ok::<(), untilmet::StoreError>(())
/// ```
pub struct SessionStore(Store);

impl SessionStore {
    /// Opens the store in `folder`, or makes an empty one.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, StoreError> {
        Store::open(folder.as_ref()).map(Self)
    }

    /// Up to `most` sessions, the latest first.
    pub fn list(&self, most: u32) -> Result<Vec<StoredSession>, StoreError> {
        self.0.list(most)?.into_iter().map(|row| self.0.session(row)).collect()
    }

    /// The sessions that a process has open.
    pub fn open_sessions(&self) -> Result<Vec<StoredSession>, StoreError> {
        self.0.list_open_sessions("")
    }

    /// The session whose id is or begins with `id`.
    pub fn find(&self, id: &str) -> Result<StoredSession, StoreError> {
        self.0.session(self.0.find(Some(id), Path::new(""))?)
    }

    /// The session that was saved last of those in `workspace`.
    pub fn latest_in(&self, workspace: &Path) -> Result<StoredSession, StoreError> {
        self.0.session(self.0.find(None, workspace)?)
    }

    /// The events that a report is made from: goals, gates, verdicts, requests, compactions, wrap-ups and results.
    pub fn events(&self, id: &str) -> Result<Vec<Event>, StoreError> {
        self.0.events(id)
    }

    /// The goals that the session with this whole id has had, the first one first.
    pub fn goals(&self, id: &str) -> Result<Vec<StoredGoal>, StoreError> {
        self.0.goals(id)
    }

    /// For each of the [files](StoredGoal::files) of one of those goals, the hunks of its unified diff, or nothing.
    pub fn hunks(&self, id: &str, goal: &StoredGoal) -> Result<Vec<String>, StoreError> {
        self.0.hunks(id, goal)
    }

    /// Asks the process that has the session open to pause it, and does not wait. Returns whether there is one.
    pub fn pause(&self, id: &str) -> Result<bool, StoreError> {
        let Some(mut pipe) = PausePipe::open(&self.0.locks, &self.find(id)?.id) else { return Ok(false) };
        pipe.ask().map(|()| true).map_err(|error| io_error(&self.0.locks, error))
    }
}

impl Store {
    /// The sessions that a process has open, but for the one with the id `except`.
    pub(crate) fn list_open_sessions(&self, except: &str) -> Result<Vec<StoredSession>, StoreError> {
        let mut sessions = Vec::new();
        let ids = PausePipe::ids(&self.locks).map_err(|error| io_error(&self.locks, error))?;
        for id in ids.into_iter().filter(|id| id != except) {
            for row in self.rows("WHERE id = ?", [id])? {
                sessions.extend(Some(self.session(row)?).filter(|session| session.is_open));
            }
        }
        Ok(sessions)
    }

    pub(super) fn session(&self, row: Row<Summary>) -> Result<StoredSession, StoreError> {
        let Row { id, workspace, updated, state: Summary { mut goal, title, worktree } } = row;
        let is_open = PausePipe::open(&self.locks, &id).is_some();
        if let Some(goal) = goal.as_mut().filter(|_| !is_open) {
            goal.handle(Input::Restarted);
        }
        let settings = self.column("SELECT settings FROM settings WHERE session = ?", &id)?.pop().unwrap_or_default();
        Ok(StoredSession { id, workspace, worktree, updated, goal, title, settings, is_open })
    }
}
