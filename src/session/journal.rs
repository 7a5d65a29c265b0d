//! Shows what happens, and collects it between two commits, so that a message and the goal change that it causes are
//! saved together.

use std::path::PathBuf;

use serde::Serialize;
use tokio::sync::mpsc;

use super::{
    Activity, Event,
    hindrances::Hindrances,
    state::{Preface, State},
};
use crate::{
    exec::{Shell, Viewer},
    history::Entry,
    secrets::Secrets,
    store::{Batch, Lock, Logged, Store, StoreError, StoredSession},
};

/// With no store, it keeps nothing.
pub(super) struct Journal {
    pub(super) id: String,
    pub(super) secrets: Secrets,
    /// The directory in which the session was started.
    pub(super) workspace: PathBuf,
    /// Away on another thread during a commit.
    store: Option<Store>,
    lock: Option<Lock>,
    batch: Batch,
    saved_state: String,
    events: mpsc::UnboundedSender<Event>,
    activity: Activity,
    hindrances: Hindrances,
}

impl Journal {
    pub(super) fn new(
        id: String,
        workspace: PathBuf,
        store: Option<(Store, Lock)>,
        secrets: Secrets,
        events: mpsc::UnboundedSender<Event>,
    ) -> Self {
        let ((store, lock), (batch, saved_state, activity)) = (store.unzip(), Default::default());
        Self {
            id,
            secrets,
            workspace,
            store,
            lock,
            batch,
            saved_state,
            events,
            activity,
            hindrances: Hindrances::default(),
        }
    }

    /// The session is new. It is not stored until something happens in it.
    pub(super) fn begin(&mut self, preface: &Preface) {
        self.batch.head = self.json(preface);
    }

    pub(super) fn attach_shell(&mut self, shell: &Shell) {
        self.secrets = shell.secrets.clone();
        self.hindrances.mode_guard = shell.mode_guard.clone();
    }

    /// For what a resume reads back, which must not be redacted again: tool output was redacted as it came in.
    fn json(&self, value: &impl Serialize) -> Option<String> {
        Some(self.secrets.reference_own_keys(self.serialize_if_stored(value)?))
    }

    fn serialize_if_stored(&self, value: &impl Serialize) -> Option<String> {
        self.store.as_ref().and_then(|_| serde_json::to_string(value).ok())
    }

    pub(super) fn message(&mut self, entry: &Entry) {
        self.batch.messages.extend(self.json(entry));
    }

    pub(super) fn new_history<'a>(&mut self, entries: impl Iterator<Item = &'a Entry>) {
        self.batch.restart_at = Some(self.batch.messages.len());
        entries.for_each(|entry| self.message(entry));
    }

    pub(super) fn emit(&mut self, event: Event) {
        // Before the event, which may be the last one.
        for notice in self.hindrances.collect_mode_notices(&event) {
            self.keep(&notice);
            self.show(notice);
        }
        self.keep(&event);
        let notices = self.hindrances.news_in(&event);
        [event].into_iter().chain(notices).for_each(|event| self.show(event));
    }

    pub(super) fn keep(&mut self, event: &Event) {
        if event.is_kept() {
            self.batch.events.extend(self.serialize_if_stored(event).map(|json| self.secrets.hide_in_json(json)));
        }
    }

    pub(super) fn is_stored(&self) -> bool {
        self.store.is_some()
    }

    pub(super) fn log(&mut self, goal: u32, line: &Logged) {
        self.batch.logbook.extend(self.store.as_ref().and_then(|_| line.row(goal, &self.secrets)));
    }

    pub(super) fn list_other_sessions(&self) -> Vec<StoredSession> {
        self.store.iter().flat_map(|store| store.list_open_sessions(&self.id)).flatten().collect()
    }

    pub(super) fn show(&self, event: Event) {
        _ = self.events.send(event);
    }

    /// For the output of a command that is no call.
    pub(super) fn viewer(&self) -> Viewer {
        let events = self.events.clone();
        Box::new(move |text| _ = events.send(Event::ToolOutput { id: None, text }))
    }

    pub(super) fn turn_to(&mut self, activity: Activity) {
        // A draft is made by an auditor.
        let is_draft = (self.activity, activity) == (Activity::Drafting, Activity::Auditing);
        if !is_draft && std::mem::replace(&mut self.activity, activity) != activity {
            self.emit(Event::Activity { activity });
        }
    }

    /// The store saves settings with the next event, so one is added.
    pub(super) fn replace_settings(&mut self, settings: &serde_json::Value) {
        self.batch.events.extend(self.json(&Event::Notice { text: "The settings were changed.".into() }));
        let settings = self.serialize_if_stored(settings).map(|json| self.secrets.hide_own_keys(json));
        self.store = self.store.take().map(|store| store.with_settings(settings));
    }

    /// Never to be dropped half way. After a failure the batch is kept, and the next commit saves it.
    pub(super) async fn commit(&mut self, state: &State) -> Result<(), StoreError> {
        let Some(json) = self.json(state) else { return Ok(()) };
        let Batch { head, messages, events, logbook, .. } = &self.batch;
        let nothing_yet = head.is_some() && state.goal.is_none() && state.title.is_empty();
        let nothing_new = messages.is_empty() && events.is_empty() && logbook.is_empty() && json == self.saved_state;
        let Some(mut store) = self.store.take_if(|_| !nothing_yet && !nothing_new) else { return Ok(()) };
        let (id, workspace, batch) = (self.id.clone(), self.workspace.clone(), std::mem::take(&mut self.batch));
        let save = move || (store.commit(&id, &workspace, &json, &batch), store, batch, json);
        let (saved, store, batch, json) = tokio::task::spawn_blocking(save)
            .await
            .map_err(|error| StoreError::Io("the store".into(), error.to_string()))?;
        self.store = Some(store);
        match saved {
            Ok(()) => self.saved_state = json,
            Err(_) => self.batch = batch,
        }
        saved
    }

    /// Ready when another process asks for a pause.
    pub(super) async fn pause_requested(&mut self) {
        match &mut self.lock {
            Some(lock) => lock.pause_requested().await,
            None => std::future::pending().await,
        }
    }
}
