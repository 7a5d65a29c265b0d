//! The whole agent: commands in, events out.

mod builder;
mod commands;
mod drafting;
mod driver;
mod event;
mod files;
mod handle;
mod hindrances;
mod inbox;
mod journal;
mod judging;
mod logbook;
mod outcome;
mod overrun;
mod queue;
mod recent;
mod record;
mod reports;
mod restart;
mod start;
mod state;
mod subfolders;
mod timekeeper;
mod toolbox;
mod tuning;
mod turn;
mod undo;
mod witness;
mod worktree;

use std::{
    path::{Path, PathBuf},
    pin::Pin,
    task::{Context, Poll},
};

use tokio::{sync::mpsc, task::JoinHandle};

pub use builder::{SessionBuilder, StartError};
pub use event::{Activity, Event};
pub use handle::{Command, Handle, Refusal};
pub use outcome::Outcome;
pub use recent::Recalled;

use crate::{provider::Endpoint, worker::Agent};
use builder::Engine;
use inbox::Order;

/// A coding agent with a goal loop. It is a [`Stream`](futures::Stream) of [`Event`]s, which queue until they are read.
///
/// Dropping it pauses its goal and stops its commands.
///
/// ```no_run
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// use untilmet::{Endpoint, Event, Goal, Session};
///
/// let endpoint = Endpoint::new("http://127.0.0.1:8080/v1")?.with_model("qwen3");
/// let mut session = Session::builder(endpoint).workspace(".").built_in_tools().start()?;
/// session.handle().set_goal(Goal::new("Make the tests pass.")?.with_gate("cargo test"));
/// while let Some(event) = session.next_event().await {
///     if let Event::Result(outcome) = event {
///         println!("{}: {}", outcome.status, outcome.reason);
///         break;
///     }
/// }
/// session.close().await;
/// # Ok(()) }
/// ```
pub struct Session {
    id: String,
    workspace: Option<PathBuf>,
    recent: Vec<Recalled>,
    handle: Handle,
    events: mpsc::UnboundedReceiver<Event>,
    task: JoinHandle<()>,
}

impl Session {
    /// Begins the settings of a session with the model at `endpoint`.
    pub fn builder(endpoint: Endpoint) -> SessionBuilder {
        SessionBuilder::new(Engine::Model(endpoint.into()))
    }

    /// Begins the settings of a session in which `agent` does the work, with its own tools and system prompt.
    /// It needs a [workspace](SessionBuilder::workspace).
    pub fn with_agent(agent: Agent) -> SessionBuilder {
        SessionBuilder::new(Engine::Agent(agent))
    }

    /// Begins the settings of a session with no model or agent. One that is [resumed](SessionBuilder::resume) this way
    /// can still [undo](Handle::undo) and [diff](Handle::diff).
    pub fn without_worker() -> SessionBuilder {
        SessionBuilder::new(Engine::Absent)
    }

    /// Its name in the store, and its cache key.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The folder that it works in.
    pub fn workspace(&self) -> Option<&Path> {
        self.workspace.as_deref()
    }

    /// The end of the conversation as it was when the session was resumed.
    pub fn recent(&self) -> &[Recalled] {
        &self.recent
    }

    /// A way to give it commands, from any thread.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// `None` once the session has ended. Dropping the future loses no event.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    /// Pauses the goal, stops all commands and jobs, and waits until everything is saved.
    pub async fn close(mut self) {
        _ = self.handle.orders.send(Order::Close);
        _ = (&mut self.task).await;
    }
}

impl futures::Stream for Session {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        self.events.poll_recv(context)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        _ = self.handle.orders.send(Order::Close);
    }
}
