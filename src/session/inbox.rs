//! What the user has asked of a session, until it is done.

use std::sync::Arc;

use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
};

use super::{Command, Event, Refusal};
use crate::{goal::Goal, workspace::UndoTarget};

pub(super) enum Order {
    /// With the way back to a caller that waits to hear how it went.
    Command(Command, Option<oneshot::Sender<Result<(), Refusal>>>),
    WhenIdle(oneshot::Sender<()>),
    Close,
}

pub(super) struct Inbox {
    pub(super) orders: mpsc::UnboundedReceiver<Order>,
    /// Side questions and diffs, which run beside the goal.
    pub(super) aside: JoinSet<Vec<Event>>,
    pub(super) approval: Option<oneshot::Sender<bool>>,
    pub(super) idle_waiters: Vec<oneshot::Sender<()>>,
    pub(super) compaction_asked: bool,
    pub(super) undo_asked: Option<UndoTarget>,
    /// What a goal is to be drafted from.
    pub(super) wish: Option<String>,
    /// Shows the handles the queue of goals.
    pub(super) queue: watch::Sender<Arc<[Goal]>>,
    pub(super) is_closed: bool,
}

impl Inbox {
    pub(super) fn new(orders: mpsc::UnboundedReceiver<Order>) -> Self {
        let (aside, approval, idle_waiters, wish, queue) = Default::default();
        Self {
            orders,
            aside,
            approval,
            idle_waiters,
            compaction_asked: false,
            undo_asked: None,
            wish,
            queue,
            is_closed: false,
        }
    }

    /// Tells those who wait for it that the worker has nothing to do.
    pub(super) fn is_idle(&mut self) {
        if self.aside.is_empty() {
            self.idle_waiters.clear();
        }
    }
}
