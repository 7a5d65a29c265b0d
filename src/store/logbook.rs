//! What is written down about each goal as it runs, so that its report needs nothing but the store.

use std::{borrow::Cow, collections::BTreeMap, path::Path};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Store, StoreError};
use crate::{ChangedFile, Event, Goal, Spent, history::Entry, secrets::Secrets};

/// Of a session's last messages, one of this many is the end of the worker's turn.
const LAST_MESSAGES: usize = 200;
/// This slot is large, and is read only when it is asked for.
const HUNKS: &str = "hunks";

/// One line of a goal's logbook.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Logged<'a> {
    Set(DateTime<Utc>),
    Reply(Cow<'a, str>),
    Message(UserMessage),
    /// What had been spent when a round ended.
    Round(Spent),
    Stopped {
        at: DateTime<Utc>,
        model: String,
        goal: Box<Goal>,
    },
    Files(Vec<ChangedFile>),
    /// The hunks of each of the files.
    Hunks(Vec<String>),
    SideEffects(Vec<String>),
}

/// A line as it is stored.
pub(crate) struct LogRow {
    pub(super) goal: u32,
    pub(super) slot: Option<&'static str>,
    pub(super) json: String,
}

impl Logged<'_> {
    pub(crate) fn row(&self, goal: u32, secrets: &Secrets) -> Option<LogRow> {
        let slot = match self {
            Self::Set(_) | Self::Message(_) | Self::Round(_) => None,
            Self::Reply(_) => Some("reply"),
            Self::Stopped { .. } => Some("stopped"),
            Self::Files(_) => Some("files"),
            Self::Hunks(_) => Some(HUNKS),
            Self::SideEffects(_) => Some("side effects"),
        };
        Some(LogRow { goal, slot, json: secrets.hide_in_json(serde_json::to_string(self).ok()?) })
    }
}

/// What the user typed while a goal was unfinished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UserMessage {
    /// In which round. Release 0.1.0 did not store it.
    pub round: Option<u32>,
    /// The message.
    pub text: String,
}

/// All that a [`SessionStore`](super::SessionStore) has of one goal. Release 0.1.0 stored little more than the events.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StoredGoal {
    /// The goal as it is now, or as it was when it last stopped.
    pub goal: Option<Goal>,
    /// Whether it is the session's goal, and so has not been replaced or cleared.
    pub is_current: bool,
    /// The [events](super::SessionStore::events) from when it was set until the next one was.
    pub events: Vec<Event>,
    /// When it was set.
    pub set_at: Option<DateTime<Utc>>,
    /// When it last stopped.
    pub stopped_at: Option<DateTime<Utc>>,
    /// The worker's model at that time.
    pub model: Option<String>,
    /// The last thing that the worker said while the goal was active.
    pub last_words: Option<String>,
    /// The user's messages.
    pub messages: Vec<UserMessage>,
    /// What had been spent by the end of each round but the last.
    pub spent_by_round: BTreeMap<u32, Spent>,
    /// The files that differed from when it was set, when it last stopped or was judged.
    pub files: Option<Vec<ChangedFile>>,
    /// What it had changed by then that no diff shows: ignored files, and git's hooks, config and refs.
    pub side_effects: Vec<String>,
    logbook: Option<u32>,
}

/// The part of a session's state that a report needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Latest {
    goals_set: u32,
    said: Vec<String>,
}

impl Store {
    pub(super) fn goals(&self, id: &str) -> Result<Vec<StoredGoal>, StoreError> {
        // A goal that is set meanwhile must be in all of what is read, or in none.
        let _snapshot = self.sql(|| self.connection.unchecked_transaction())?;
        let session = self.session(self.find(Some(id), Path::new(""))?)?;
        let latest: Latest = self.find(Some(id), Path::new(""))?.state;
        let mut goals = Vec::<StoredGoal>::new();
        for event in self.events(id)? {
            goals.extend(matches!(event, Event::Goal { resumed: false, .. }).then(StoredGoal::default));
            if let Some(goal) = goals.last_mut() {
                goal.events.push(event);
            }
        }
        for (goal, number) in goals.iter_mut().rev().zip((0..=latest.goals_set).rev()) {
            goal.logbook = Some(number);
            // Format 2 had the slot `originals`.
            let small = format!("coalesce(slot, '') NOT IN ('{HUNKS}', 'originals')");
            self.logged(id, number, &small)?.into_iter().for_each(|line| goal.take(line));
        }
        if let Some(last) = goals.last_mut().filter(|_| session.goal.is_some()) {
            (last.goal, last.is_current) = (session.goal, true);
            // With no chat since the result, the end of the history is the end of the goal.
            if latest.goals_set == 0 && last.last_words.is_none() && matches!(last.events[..], [.., Event::Result(_)]) {
                last.last_words = self.last_reply(id)?;
                if last.messages.is_empty() {
                    last.messages = latest.said.into_iter().map(|text| UserMessage { round: None, text }).collect();
                }
            }
        }
        Ok(goals)
    }

    pub(super) fn hunks(&self, id: &str, goal: &StoredGoal) -> Result<Vec<String>, StoreError> {
        let Some(number) = goal.logbook else { return Ok(Vec::new()) };
        let line = self.logged(id, number, &format!("slot = '{HUNKS}'"))?.pop();
        Ok(if let Some(Logged::Hunks(hunks)) = line { hunks } else { Vec::new() })
    }

    fn logged(&self, id: &str, goal: u32, which: &str) -> Result<Vec<Logged<'static>>, StoreError> {
        self.column(
            &format!("SELECT line FROM logbook WHERE session = ? AND goal = {goal} AND {which} ORDER BY rowid"),
            id,
        )
    }

    fn last_reply(&self, id: &str) -> Result<Option<String>, StoreError> {
        let query =
            format!("SELECT entry FROM messages WHERE session = ? ORDER BY position DESC LIMIT {LAST_MESSAGES}");
        let since_told = self.column(&query, id)?.into_iter().take_while(|entry| !matches!(entry, Entry::User(_)));
        let replies = since_told.filter_map(|entry| if let Entry::Reply(reply) = entry { Some(reply) } else { None });
        Ok(replies.map(|reply| reply.answer().to_owned()).find(|text| !text.is_empty()))
    }
}

impl StoredGoal {
    fn take(&mut self, line: Logged) {
        match line {
            Logged::Set(at) => self.set_at = Some(at),
            Logged::Reply(text) => self.last_words = Some(text.into()),
            Logged::Message(message) => self.messages.push(message),
            Logged::Round(spent) => _ = self.spent_by_round.insert(spent.rounds, spent),
            Logged::Stopped { at, model, goal } => {
                (self.stopped_at, self.model, self.goal) = (Some(at), Some(model), Some(*goal))
            }
            Logged::Files(files) => self.files = Some(files),
            Logged::SideEffects(effects) => self.side_effects = effects,
            Logged::Hunks(_) => {}
        }
    }
}
