//! Stands in for the worker of a session that is opened only to undo or show changes.

use std::sync::Arc;

use futures::{
    FutureExt,
    future::{BoxFuture, ready},
};

use super::{Task, WorkError, Worked, Worker};
use crate::{
    provider::{Carrier, Completion, Conversation, Fork, LinkState, Window},
    workspace::WorkspaceCopy,
};

pub(crate) const NO_WORKER: &str = "This session was opened with no model or agent.";

/// It keeps what is stored of the real worker.
pub(crate) struct AbsentWorker(pub(crate) LinkState);

fn refuse<T>() -> Result<T, WorkError> {
    Err(WorkError(NO_WORKER.into()))
}

impl Worker for AbsentWorker {
    fn work(&self, _: Task) -> BoxFuture<'_, Result<Worked, WorkError>> {
        ready(refuse()).boxed()
    }

    fn answer(&self, _: Task, _: Fork) -> BoxFuture<'_, Result<Option<Completion>, WorkError>> {
        ready(refuse()).boxed()
    }

    fn compact(&self, _: Task) -> BoxFuture<'_, Result<(), WorkError>> {
        ready(refuse()).boxed()
    }

    fn carrier(&self, _: Conversation) -> BoxFuture<'_, Carrier> {
        ready(Carrier::User).boxed()
    }

    fn auditor(&self, _: Arc<WorkspaceCopy>) -> Result<(Arc<dyn Worker>, Conversation), WorkError> {
        refuse()
    }

    fn window(&self) -> Window {
        self.0.window
    }

    fn saved(&self) -> LinkState {
        self.0.clone()
    }
}
