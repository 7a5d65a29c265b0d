//! The way to give commands to a session.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};

use super::inbox::Order;
use crate::goal::{Goal, Limits};

/// Something that a session can be asked to do. [`Handle`] has a method for each.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Command {
    /// [`Handle::set_goal`].
    SetGoal(Box<Goal>),
    /// [`Handle::enqueue`].
    Enqueue(Box<Goal>),
    /// [`Handle::clear_queue`].
    ClearQueue,
    /// [`Handle::draft`].
    Draft(String),
    /// [`Handle::pause`].
    Pause,
    /// [`Handle::resume`].
    Resume,
    /// [`Handle::clear`].
    Clear,
    /// [`Handle::edit`].
    Edit(String),
    /// [`Handle::require`].
    Require(String),
    /// [`Handle::drop_requirement`].
    Drop(u32),
    /// [`Handle::set_gates`].
    SetGates(Vec<String>),
    /// [`Handle::set_limits`].
    SetLimits(Limits),
    /// [`Handle::set_model`].
    SetModel(String),
    /// [`Handle::set_effort`].
    SetEffort(Option<String>),
    /// [`Handle::set_settings`].
    SetSettings(serde_json::Value),
    /// [`Handle::say`].
    Say(String),
    /// [`Handle::ask`].
    Ask(String),
    /// [`Handle::compact`].
    Compact,
    /// [`Handle::diff`].
    Diff,
    /// [`Handle::undo`].
    Undo(Option<u32>),
    /// [`Handle::undo_goal`].
    UndoGoal(u32, Option<u32>),
    /// [`Handle::approve`].
    Approve(bool),
}

/// Why a [`Command`] was not carried out, and what to do instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub(super) String);

/// Gives commands to a [`Session`](super::Session). They take effect at once and in order.
///
/// [`send`](Self::send) tells its caller of a refusal. With the other methods, that comes as
/// [`Event::Error`](super::Event::Error).
#[derive(Clone)]
pub struct Handle {
    pub(super) orders: mpsc::UnboundedSender<Order>,
    pub(super) goal: watch::Receiver<Option<Goal>>,
    pub(super) queue: watch::Receiver<Arc<[Goal]>>,
}

impl Handle {
    /// Gives `command` now. The future is ready once it has taken effect, and says whether it was refused.
    pub fn send(&self, command: Command) -> impl Future<Output = Result<(), Refusal>> + Send + use<> {
        let (caller, outcome) = oneshot::channel();
        _ = self.orders.send(Order::Command(command, Some(caller)));
        async { outcome.await.unwrap_or_else(|_| Err(Refusal("The session has ended.".into()))) }
    }

    fn give(&self, command: Command) {
        _ = self.orders.send(Order::Command(command, None));
    }

    /// A copy of the goal as it is now.
    pub fn goal(&self) -> Option<Goal> {
        self.goal.borrow().clone()
    }

    /// Starts `goal`, in place of any other.
    pub fn set_goal(&self, goal: Goal) {
        self.give(Command::SetGoal(Box::new(goal)));
    }

    /// Starts `goal` once the present goal and those queued before it are met. The queue is saved with the session.
    pub fn enqueue(&self, goal: Goal) {
        self.give(Command::Enqueue(Box::new(goal)));
    }

    /// The goals that wait, the next one first.
    pub fn queue(&self) -> Arc<[Goal]> {
        self.queue.borrow().clone()
    }

    /// Forgets the goals that wait.
    pub fn clear_queue(&self) {
        self.give(Command::ClearQueue);
    }

    /// Has the auditor look at the workspace and propose a goal for `wish`, as an [`Event::Draft`](super::Event::Draft).
    pub fn draft(&self, wish: impl Into<String>) {
        self.give(Command::Draft(wish.into()));
    }

    /// Drops the request in flight, stops the running command, and pauses the goal. Background jobs go on.
    pub fn pause(&self) {
        self.give(Command::Pause);
    }

    /// Resumes the goal, or with no unfinished one starts the next in the queue.
    pub fn resume(&self) {
        self.give(Command::Resume);
    }

    /// Stops and forgets the goal.
    pub fn clear(&self) {
        self.give(Command::Clear);
    }

    /// Rewords the objective. Status and budgets stay.
    pub fn edit(&self, objective: impl Into<String>) {
        self.give(Command::Edit(objective.into()));
    }

    /// Adds a requirement. That reopens a goal that is met.
    pub fn require(&self, text: impl Into<String>) {
        self.give(Command::Require(text.into()));
    }

    /// Takes the requirement with this id off the list.
    pub fn drop_requirement(&self, id: u32) {
        self.give(Command::Drop(id));
    }

    /// Replaces the goal's gates. A new one reopens a goal that is met.
    pub fn set_gates(&self, gates: Vec<String>) {
        self.give(Command::SetGates(gates));
    }

    /// Replaces the goal's limits.
    pub fn set_limits(&self, limits: Limits) {
        self.give(Command::SetLimits(limits));
    }

    /// Goes on with another model of the same server or agent, once the step in hand has ended. The cache is lost.
    pub fn set_model(&self, model: impl Into<String>) {
        self.give(Command::SetModel(model.into()));
    }

    /// The same for the effort: an [`Effort`](crate::Effort) or an agent's own word. `None` is the provider's default.
    pub fn set_effort(&self, effort: Option<String>) {
        self.give(Command::SetEffort(effort));
    }

    /// Replaces the front end's [own settings](crate::SessionBuilder::settings).
    pub fn set_settings(&self, settings: serde_json::Value) {
        self.give(Command::SetSettings(settings));
    }

    /// Sends the worker a message: it steers an active goal, and is otherwise plain chat.
    pub fn say(&self, message: impl Into<String>) {
        self.give(Command::Say(message.into()));
    }

    /// Asks a side question, which is answered from the cached history and never enters it.
    pub fn ask(&self, question: impl Into<String>) {
        self.give(Command::Ask(question.into()));
    }

    /// Summarises the history once the step in hand has ended.
    pub fn compact(&self) {
        self.give(Command::Compact);
    }

    /// Asks for the changes since the goal was set, or with no goal for those of the last turn.
    pub fn diff(&self) {
        self.give(Command::Diff);
    }

    /// Pauses the goal, and takes back the changes of this round and all later ones; with none, those of the latest
    /// round, chat turn or undo. The files as they are now are saved first.
    pub fn undo(&self, round: Option<u32>) {
        self.give(Command::Undo(round));
    }

    /// The same for the session's goal with this number, from 1. With no round, it takes back the whole goal.
    pub fn undo_goal(&self, goal: u32, round: Option<u32>) {
        self.give(Command::UndoGoal(goal, round));
    }

    /// Ready once all earlier commands have been carried out and the session has nothing left to do.
    pub fn idle(&self) -> impl Future<Output = ()> + Send + use<> {
        let (waiter, dropped) = oneshot::channel();
        _ = self.orders.send(Order::WhenIdle(waiter));
        async { _ = dropped.await }
    }

    /// Answers [`Event::Approval`](super::Event::Approval).
    pub fn approve(&self, allowed: bool) {
        self.give(Command::Approve(allowed));
    }
}
