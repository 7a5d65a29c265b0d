//! Sessions on disk, in SQLite.

mod changes;
mod lock;
mod logbook;
mod sessions;

use std::{
    ffi::OsStr,
    fs::{DirBuilder, File},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use chrono::{DateTime, SecondsFormat, Utc};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, TransactionBehavior, params, types::ValueRef};
use serde::de::DeserializeOwned;

pub(crate) use lock::Lock;
pub(crate) use logbook::{LogRow, Logged};
pub use logbook::{StoredGoal, UserMessage};
pub use sessions::{SessionStore, StoredSession};

use crate::{history::Entry, session::Event, workspace::LegacyGoal};

/// What makes each format from the one before.
const FORMATS: [&str; 3] = [include_str!("schema.sql"), include_str!("format-2.sql"), include_str!("format-3.sql")];
const SCHEMA_VERSION: u32 = FORMATS.len() as u32;
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// Why sessions cannot be read or saved. Nothing that is stored is changed by any of these.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The disk is full.
    #[error("cannot save to {0}: the disk is full. Free some space, then resume; all that was saved is intact")]
    Full(PathBuf),
    /// The file is no database, or a part of it cannot be read.
    #[error("{0} is damaged ({1}), and was left as it is. Restore it from a backup, or move it away to start afresh")]
    Damaged(PathBuf, String),
    /// A later version of untilmet wrote it.
    #[error(
        "{0} is from a newer version of untilmet (format {1}, and this one reads {SCHEMA_VERSION}). Upgrade untilmet"
    )]
    Newer(PathBuf, u32),
    /// Another failure.
    #[error("cannot use {0}: {1}. Check its permissions and the free space, or set UNTILMET_HOME to another folder")]
    Io(PathBuf, String),
    /// No session has this id, or several begin with it.
    #[error("no session's id begins with `{0}`, or more than one does; `untilmet sessions` lists them")]
    NoSuchSession(String),
    /// No session has been started in this workspace.
    #[error("there is no session to resume in {0}; `untilmet sessions` lists all")]
    NothingToResume(PathBuf),
    /// Another process drives the session.
    #[error("session {0} is in use by another process; quit that one first, or pause it with `untilmet pause {0}`")]
    InUse(String),
}

/// A session without its messages.
pub(crate) struct Row<T> {
    pub(crate) id: String,
    pub(crate) workspace: PathBuf,
    pub(crate) updated: DateTime<Utc>,
    pub(crate) state: T,
}

/// What has happened since the last commit, as JSON. It is saved whole or not at all.
#[derive(Default)]
pub(crate) struct Batch {
    /// For a session that is not stored yet.
    pub(crate) head: Option<String>,
    pub(crate) messages: Vec<String>,
    /// The history starts anew at this one of `messages`.
    pub(crate) restart_at: Option<usize>,
    pub(crate) events: Vec<String>,
    pub(crate) logbook: Vec<LogRow>,
}

pub(crate) struct Store {
    connection: Connection,
    path: PathBuf,
    locks: PathBuf,
    /// The front end's, as JSON, until they are saved.
    settings: Option<String>,
}

impl Store {
    pub(crate) fn open(folder: &Path) -> Result<Self, StoreError> {
        let (path, locks) = (folder.join("sessions.db"), folder.join("locks"));
        let prepare = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&locks)?;
            // SQLite does not wait its turn when two processes set up a new file.
            let turn = File::open(&locks)?;
            turn.lock()?;
            // SQLite gives its side files the mode of this one.
            _ = File::options().write(true).create_new(true).mode(0o600).open(&path);
            Ok(turn)
        };
        let _turn = prepare().map_err(|error| io_error(&path, error))?;
        let connection = Connection::open(&path).map_err(|error| sql_error(&path, error))?;
        let store = Self { connection, path, locks, settings: None };
        match store.sql(|| store.set_up())? {
            version if version > SCHEMA_VERSION => Err(StoreError::Newer(store.path, version)),
            _ => Ok(store),
        }
    }

    /// They are saved with a new session, or with the next event of an old one: looking at a session makes none.
    pub(crate) fn with_settings(self, settings: Option<String>) -> Self {
        Self { settings, ..self }
    }

    /// Returns the version that the file had.
    fn set_up(&self) -> rusqlite::Result<u32> {
        self.connection.busy_timeout(BUSY_TIMEOUT)?;
        let version = self.connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        // With WAL, a commit then survives the death of the process, and a power cut damages nothing.
        self.connection.pragma_update(None, "synchronous", "NORMAL")?;
        // Messages are written once and read once, so a page cache would only take memory.
        self.connection.pragma_update(None, "cache_size", 64)?;
        if version < SCHEMA_VERSION {
            let steps = FORMATS[version as usize..].concat();
            self.connection.execute_batch(&format!(
                "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {steps} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;"
            ))?;
        }
        Ok(version)
    }

    pub(crate) fn lock(&self, id: &str) -> Result<Lock, StoreError> {
        Lock::take(&self.locks, id)
            .map_err(|error| io_error(&self.locks, error))?
            .ok_or_else(|| StoreError::InUse(id.into()))
    }

    pub(crate) fn commit(&mut self, id: &str, workspace: &Path, state: &str, batch: &Batch) -> Result<(), StoreError> {
        let now = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
        let has_worked = batch.head.is_some() || !batch.events.is_empty();
        let mut write = || {
            let tx = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if let Some(head) = &batch.head {
                tx.execute("INSERT INTO sessions VALUES (?, ?, '', ?, '', 0)", (id, path_text(workspace), head))?;
            }
            if let Some(settings) = self.settings.as_ref().filter(|_| has_worked) {
                tx.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (id, settings))?;
            }
            let last = "SELECT coalesce(max(position) + 1, 0) FROM messages WHERE session = ?";
            let next: i64 = tx.prepare_cached(last)?.query_row([id], |row| row.get(0))?;
            for (position, entry) in (next..).zip(&batch.messages) {
                tx.prepare_cached("INSERT INTO messages VALUES (?, ?, ?)")?.execute((id, position, entry))?;
            }
            for event in &batch.events {
                tx.prepare_cached("INSERT INTO events VALUES (?, ?)")?.execute((id, event))?;
            }
            for LogRow { goal, slot, json } in &batch.logbook {
                tx.prepare_cached("INSERT OR REPLACE INTO logbook VALUES (?, ?, ?, ?)")?
                    .execute((id, goal, slot, json))?;
            }
            let update =
                "UPDATE sessions SET updated = ?, state = ?, history_start = coalesce(?, history_start) WHERE id = ?";
            tx.prepare_cached(update)?.execute(params![now, state, batch.restart_at.map(|at| next + at as i64), id])?;
            tx.commit()
        };
        write().map_err(|error| sql_error(&self.path, error))?;
        self.settings.take_if(|_| has_worked);
        Ok(())
    }

    /// The session whose id is or begins with `id`; with none, the latest in `workspace`.
    pub(crate) fn find<T: DeserializeOwned>(&self, id: Option<&str>, workspace: &Path) -> Result<Row<T>, StoreError> {
        let mut rows = match id {
            Some(id) => self.rows("WHERE instr(id, ?) = 1 LIMIT 2", [id])?,
            None => self.rows("WHERE workspace = ? ORDER BY updated DESC LIMIT 1", [path_text(workspace)])?,
        };
        let missing = || {
            id.map_or_else(|| StoreError::NothingToResume(workspace.into()), |id| StoreError::NoSuchSession(id.into()))
        };
        rows.pop().filter(|_| rows.is_empty()).ok_or_else(missing)
    }

    /// The latest first.
    fn list<T: DeserializeOwned>(&self, most: u32) -> Result<Vec<Row<T>>, StoreError> {
        self.rows("ORDER BY updated DESC LIMIT ?", [most])
    }

    fn rows<T: DeserializeOwned>(&self, clause: &str, values: impl Params) -> Result<Vec<Row<T>>, StoreError> {
        let read = |row: &rusqlite::Row| {
            let id = row.get(0)?;
            let workspace = OsStr::from_bytes(row.get_ref(1)?.as_bytes()?).into();
            let updated = row.get_ref(2)?.as_str()?.parse().unwrap_or_default();
            Ok(self.parse(row.get_ref(3)?.as_str()?).map(|state| Row { id, workspace, updated, state }))
        };
        let query = format!("SELECT id, workspace, updated, state FROM sessions {clause}");
        self.sql(|| self.connection.prepare(&query)?.query_map(values, read)?.collect())?
    }

    pub(crate) fn head<Head: DeserializeOwned>(&self, id: &str) -> Result<Head, StoreError> {
        let head: String =
            self.sql(|| self.connection.query_row("SELECT head FROM sessions WHERE id = ?", [id], |row| row.get(0)))?;
        self.parse(&head)
    }

    /// The history since the last compaction.
    pub(crate) fn history(&self, id: &str) -> Result<Vec<Entry>, StoreError> {
        self.messages(id, "position >= history_start")
    }

    /// The last messages before it.
    pub(crate) fn compacted(&self, id: &str, most: usize) -> Result<Vec<Entry>, StoreError> {
        self.messages(id, &format!("position BETWEEN history_start - {most} AND history_start - 1"))
    }

    fn messages(&self, id: &str, range: &str) -> Result<Vec<Entry>, StoreError> {
        let query = format!(
            "SELECT entry FROM sessions JOIN messages ON session = id WHERE id = ? AND {range} ORDER BY position"
        );
        self.column(&query, id)
    }

    fn events(&self, id: &str) -> Result<Vec<Event>, StoreError> {
        self.column("SELECT event FROM events WHERE session = ? ORDER BY rowid", id)
    }

    /// The goal that the session had when its store was migrated from format 1 or 2.
    pub(crate) fn legacy_goal(&self, id: &str) -> Result<Option<LegacyGoal>, StoreError> {
        let query = "SELECT goal, files FROM baselines WHERE session = ? AND length(files) > 0 AND goal IS NOT NULL";
        let row =
            self.sql(|| self.connection.query_row(query, [id], |row| Ok((row.get(0)?, row.get(1)?))).optional())?;
        row.map(|(goal, baseline): (String, _)| self.parse(&goal).map(|goal: LegacyGoal| goal.with_baseline(baseline)))
            .transpose()
    }

    fn column<T: DeserializeOwned>(&self, query: &str, id: &str) -> Result<Vec<T>, StoreError> {
        self.sql(|| {
            self.connection
                .prepare_cached(query)?
                .query_map([id], |row| Ok(self.parse(row.get_ref(0)?.as_str()?)))?
                .collect()
        })?
    }

    fn parse<T: DeserializeOwned>(&self, json: &str) -> Result<T, StoreError> {
        serde_json::from_str(json).map_err(|error| StoreError::Damaged(self.path.clone(), error.to_string()))
    }

    fn sql<T>(&self, work: impl FnOnce() -> rusqlite::Result<T>) -> Result<T, StoreError> {
        work().map_err(|error| sql_error(&self.path, error))
    }
}

/// SQLite keeps text byte for byte, so a name need not be UTF-8.
fn path_text(path: &Path) -> ValueRef<'_> {
    ValueRef::Text(path.as_os_str().as_bytes())
}

fn sql_error(path: &Path, error: rusqlite::Error) -> StoreError {
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => StoreError::Full(path.into()),
        None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) => {
            StoreError::Damaged(path.into(), error.to_string())
        }
        Some(_) => StoreError::Io(path.into(), error.to_string()),
    }
}

fn io_error(path: &Path, error: io::Error) -> StoreError {
    match error.kind() {
        io::ErrorKind::StorageFull => StoreError::Full(path.into()),
        _ => StoreError::Io(path.into(), error.to_string()),
    }
}
