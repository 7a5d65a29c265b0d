//! A review of another shell's turn, step by step and with no I/O.

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Review, ReviewError,
    inquiry::{Inquiry, Pending},
};
use crate::{
    judge::JudgeActionResult,
    provider::{Api, Bill, Link, Purpose, Request, wire::parse_lossy},
};

/// A review for a shell with its own HTTP client: send [`request`](Self::request), pass the response to
/// [`check`](Self::check), and repeat until that gives a [`Review`].
///
/// ```
/// use serde_json::json;
/// use untilmet::{Decision, Endpoint, Reviewer, Turn};
///
/// let call = json!({"id": "1", "type": "function", "function": {"name": "test", "arguments": "{}"}});
/// let request = json!({"model": "any", "messages": [
///     {"role": "user", "content": "Make the tests pass."},
///     {"role": "assistant", "tool_calls": [call]},
///     {"role": "tool", "tool_call_id": "1", "content": "12 passed"},
/// ]});
/// let turn = Turn::new(&request, &json!({"role": "assistant", "content": "Done."}))?;
///
/// let reviewer = Reviewer::new(Endpoint::new("http://127.0.0.1:8080/v1")?)?;
/// let mut draft = reviewer.draft("Make the tests pass.", turn)?;
/// assert_eq!(draft.request()["messages"][2], request["messages"][2]);
///
/// let answer = r#"{"evidence": ["12 passed"], "reason": "They pass.", "verdict": "done"}"#;
/// let review = draft.check(&json!({"role": "assistant", "content": answer}))?;
/// assert_eq!(review.map(|review| review.verdict.decision), Some(Decision::Done));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Draft<'a> {
    inquiry: Inquiry<'a>,
    link: Link,
    request: Request,
}

impl<'a> Draft<'a> {
    pub(super) fn new(inquiry: Inquiry<'a>, link: Link) -> Result<Self, ReviewError> {
        let mut draft = Self { request: Request::work(inquiry.history()), inquiry, link };
        draft.advance(JudgeActionResult::Proceed).map(|_| draft)
    }

    /// The body to send. It asks for a stream if the shell's own request did.
    pub fn request(&self) -> Value {
        parse_lossy(&serde_json::to_string(&self.request).unwrap_or_default())
    }

    /// Takes the response, or just its assistant message. `None`: send [`request`](Self::request) again.
    ///
    /// No tool call in the response may be run.
    pub fn check(&mut self, response: &impl Serialize) -> Result<Option<Review>, ReviewError> {
        let mut assembler = Api::Chat.wire().assembler();
        let (event, mut bill) = (as_event(serde_json::to_value(response).unwrap_or_default()), Bill::default());
        bill.read(&event);
        assembler.event(event)?;
        let unreadable = || ReviewError::NoVerdict("This is no Chat Completions response or assistant message.".into());
        let completion = assembler.finish().ok_or_else(unreadable)?;
        if let Some(usage) = completion.usage {
            self.inquiry.count(usage, self.link.cost(&self.request, usage, bill));
        }
        self.link.calibrate(&self.request, &completion);
        self.advance(JudgeActionResult::Reviewed(completion))
    }

    fn advance(&mut self, answer: JudgeActionResult) -> Result<Option<Review>, ReviewError> {
        let pending = self.inquiry.next(answer)?;
        let route = |purpose| self.link.presumed_route_for(purpose, self.inquiry.history());
        Ok(match pending {
            Pending::Review(fork) => {
                self.request = self.link.request(self.inquiry.history(), &fork, route(fork.purpose));
                None
            }
            Pending::Verdict(verdict) => {
                let continuation = self.inquiry.continuation(&verdict);
                Some(self.inquiry.conclude(*verdict, continuation, route(Purpose::Work).carrier))
            }
        })
    }
}

/// A response, or just its assistant message, as the one event of a stream.
fn as_event(reply: Value) -> Value {
    if reply.get("role").is_some() { json!({"choices": [{"message": reply, "finish_reason": "stop"}]}) } else { reply }
}
