//! Changes the model or its effort in a running session.

use std::sync::Arc;

use super::{
    Event, SessionBuilder,
    builder::Engine,
    driver::{Driver, Urgency},
    start::{Parts, Staffed},
    state::Preface,
};
use crate::{
    exec::Shell,
    provider::{Effort, Window},
    tools::Toolbox,
    worker::{AgentKind, NO_WORKER},
    workspace::Clock,
};

/// All that the session's worker was made of, so that another can be made like it.
pub(super) struct Recipe {
    pub(super) builder: SessionBuilder,
    pub(super) preface: Preface,
    pub(super) shell: Option<Arc<Shell>>,
    pub(super) clock: Arc<Clock>,
    pub(super) toolbox: Toolbox,
    /// It takes over at the next step.
    pub(super) successor: Option<Staffed>,
}

impl AgentKind {
    /// Whether it says what its requests cost.
    pub fn reports_cost(self) -> bool {
        self != Self::Codex
    }
}

impl Recipe {
    /// Whether any request can have a cost.
    pub(super) fn counts_cost(&self) -> bool {
        let worker = match &self.builder.engine {
            Engine::Model(endpoint) => endpoint.knows_price(),
            Engine::Agent(agent) => agent.kind().reports_cost(),
            Engine::Absent => false,
        };
        worker || self.builder.auditor.as_ref().is_some_and(|auditor| auditor.knows_price())
    }
}

impl Driver {
    pub(super) fn set_model(&mut self, model: String) -> Result<Urgency, String> {
        if model.trim().is_empty() {
            return Err("Name a model.".into());
        }
        let told = format!(
            "The model is now {model}. A cache belongs to one model, so the next request reads the whole history anew."
        );
        let engine = match self.recipe.builder.engine.clone() {
            Engine::Model(endpoint) => Engine::Model(endpoint.with_model(model).into()),
            Engine::Agent(agent) => Engine::Agent(agent.with_model(model)),
            Engine::Absent => return Err(NO_WORKER.into()),
        };
        self.hand_over_to(engine, told)
    }

    pub(super) fn set_effort(&mut self, effort: Option<String>) -> Result<Urgency, String> {
        let told = format!(
            "The effort is now {}. Most providers drop the cache for that, so the next request may read the whole \
             history anew.",
            effort.as_deref().unwrap_or("the provider's default")
        );
        let engine = match (self.recipe.builder.engine.clone(), effort) {
            (Engine::Model(endpoint), effort) => {
                let effort =
                    effort.map(|word| word.parse::<Effort>()).transpose().map_err(|error| error.to_string())?;
                Engine::Model(endpoint.with_effort(effort).into())
            }
            (Engine::Agent(agent), Some(effort)) => Engine::Agent(agent.with_effort(effort)),
            (Engine::Agent(_), None) => return Err("An agent's default effort is not known here. Name a level.".into()),
            (Engine::Absent, _) => return Err(NO_WORKER.into()),
        };
        self.hand_over_to(engine, told)
    }

    fn hand_over_to(&mut self, engine: Engine, told: String) -> Result<Urgency, String> {
        let Recipe { builder, preface, shell, clock, toolbox, successor } = &mut self.recipe;
        let before = std::mem::replace(&mut builder.engine, engine);
        // Another model has another window.
        self.state.link.window = Window::default();
        let parts = Parts { id: &self.journal.id, preface, shell: shell.as_ref(), clock };
        let made = builder.worker(&parts, toolbox.clone(), &mut self.state).inspect_err(|_| builder.engine = before);
        *successor = Some(made.map_err(|error| error.to_string())?);
        self.journal.emit(Event::Notice { text: told });
        Ok(Urgency::News)
    }

    /// An agent's turn is one process, which keeps its model to the end.
    pub(super) fn let_successor_take_over(&mut self) {
        let is_busy = self.state.agent.is_some() && self.is_mid_turn;
        if let Some((worker, empty, served_by)) = self.recipe.successor.take_if(|_| !is_busy) {
            self.record.history = empty.restarted(self.record.history.transcript().entries().cloned());
            (self.worker, self.settings.served_by) = (worker, served_by);
        }
    }
}
