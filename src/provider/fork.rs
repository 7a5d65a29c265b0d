//! A question about a history that leaves no trace in it, with any follow-ups.

use serde_json::{Value, json};

use super::{Carrier, Constraint, Conversation, Purpose, Request, Route};
use crate::history::{Entry, Note, Reply};

#[derive(Clone)]
pub(crate) struct Fork {
    pub(crate) purpose: Purpose,
    pub(crate) question: Note,
    /// Each reply that would not do, and what was said to it.
    pub(crate) follow_ups: Vec<(Reply, Note)>,
    /// An output limit under this is raised.
    pub(crate) least_output: u64,
    /// The form of the answer, for a server that can enforce it and keep its cache.
    pub(crate) schema: Option<Value>,
    /// The model does not take up the question, perhaps because of its carrier.
    pub(crate) is_ignored: bool,
    /// If false, an overflow is an error and the history stays as it is.
    pub(crate) may_compact: bool,
}

impl Fork {
    pub(crate) fn new(purpose: Purpose, question: String) -> Self {
        // Each note has its call's id from the start, so that every request extends the one before.
        let question = Carrier::Tool.note(question);
        Self {
            purpose,
            question,
            follow_ups: Vec::new(),
            least_output: 0,
            schema: None,
            is_ignored: false,
            may_compact: true,
        }
    }

    pub(crate) fn follow_up(&mut self, reply: Reply, text: String) {
        self.follow_ups.push((reply, Carrier::Tool.note(text)));
    }

    pub(crate) fn request(&self, history: &Conversation, route: Route) -> Request {
        let carried = |note: &Note| Note {
            call_id: note.call_id.clone().filter(|_| route.carrier == Carrier::Tool),
            ..note.clone()
        };
        let mut request = Request::fork(history, self.purpose, route.constraint, carried(&self.question));
        request.allow_output(self.least_output);
        if let Some(schema) = self.schema.as_ref().filter(|_| route.constraint == Constraint::Schema) {
            let format = json!({"type": "json_schema", "json_schema": {"name": "verdict", "schema": schema}});
            request.set("response_format", format);
        }
        for (reply, note) in &self.follow_ups {
            request.conversation.push(Entry::Reply(reply.clone()));
            request.add(carried(note), "Not run.");
        }
        request
    }
}
