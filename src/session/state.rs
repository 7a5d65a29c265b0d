//! What is stored of a session beside its messages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    goal::{Goal, Status},
    history::{Observation, Stamp, compaction::Keep},
    judge::JudgeMemory,
    provider::{LinkState, ToolSpec},
    worker::Memory,
    workspace::{LastWork, Worktree, WorktreeOrigin},
};

/// Without a goal, a compaction keeps this many of the user's messages word for word.
const KEPT_CHAT_MESSAGES: usize = 4;

/// Fixed when the session begins, so that a resumed one sends the very same prefix.
#[derive(Serialize, Deserialize)]
pub(super) struct Preface {
    pub(super) system: String,
    pub(super) tools: Vec<ToolSpec>,
}

/// A message for the worker, kept until its next step.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Unread {
    Goal,
    User(String),
    Job(u32, Observation),
    CutOff,
    CallAsText,
    /// What to say of an undo.
    Undone(String),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    pub(super) goal: Option<Goal>,
    /// How many goals have been set, which numbers their logbooks.
    pub(super) goals_set: u32,
    pub(super) goal_set_at: Stamp,
    /// The goals that follow it.
    pub(super) queue: Vec<Goal>,
    /// The user's first message, which names a session that has no goal.
    pub(super) title: String,
    /// The server and the model that the history is written for.
    pub(super) served_by: Option<(String, String)>,
    #[serde(rename = "mail")]
    pub(super) unread: Vec<Unread>,
    /// The background jobs that run, so that the worker can be told of those that a restart has ended.
    pub(super) jobs: BTreeMap<u32, String>,
    /// The user's messages since the goal was set.
    pub(super) said: Vec<String>,
    #[serde(flatten)]
    pub(super) link: LinkState,
    #[serde(flatten)]
    pub(super) judge: JudgeMemory,
    /// The judge has the writes of each scan up to this one.
    pub(super) scanned_at: Stamp,
    pub(super) last_work: Option<LastWork>,
    /// How many chat turns and undos there have been.
    pub(super) interlude_count: u32,
    /// The goal before and after the latest undo.
    pub(super) undone_goal: Option<Box<(Goal, Goal)>>,
    /// Set if another agent does the work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) agent: Option<Memory>,
    pub(super) worktree: Option<Worktree>,
    pub(super) worktree_origin: Option<WorktreeOrigin>,
    /// The worktree's setup command, until it has succeeded.
    pub(super) pending_setup: Option<String>,
}

impl State {
    pub(super) fn active_goal(&self) -> Option<&Goal> {
        self.goal.as_ref().filter(|goal| goal.status() == Status::Active)
    }

    fn open_goal(&self) -> Option<&Goal> {
        self.goal.as_ref().filter(|goal| goal.status() != Status::Met)
    }

    pub(super) fn remember(&mut self, message: &str) {
        self.said.push(message.into());
        if self.open_goal().is_none() {
            self.said.drain(..self.said.len().saturating_sub(KEPT_CHAT_MESSAGES));
        }
    }

    pub(super) fn keep(&self) -> Keep {
        Keep { said: self.said.clone(), ..self.open_goal().map(Keep::of).unwrap_or_default() }
    }
}
