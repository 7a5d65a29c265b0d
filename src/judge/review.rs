//! The exchange with the reviewer: one question, asked again if the reply or its proof is not accepted.
//!
//! A compaction changes only the question, so each kind of retry has one bound, in whatever order they occur.

use serde_json::json;

use super::{
    JudgeContext,
    claim::{self, Claim},
    numbering, parse,
    verdict::list_problems,
};
use crate::{
    goal::Verdict,
    history::{Reply, compaction::MAX_COMPACTIONS},
    prompts,
    provider::{Completion, Finish, Fork, Purpose},
    text,
};

const MAX_UNUSABLE_REPLIES: u8 = 3;
/// The least output limit of a review, which leaves a reasoning model room to think.
const MIN_OUTPUT_TOKENS: u64 = 4096;

pub(super) struct Review {
    pub(super) fork: Fork,
    /// The latest usable reply.
    completion: Option<Completion>,
    unusable_count: u8,
    compaction_count: u8,
    was_refused: bool,
    with_list: bool,
}

impl Review {
    pub(super) fn new(context: &JudgeContext, question: String) -> Self {
        let with_list = context.prompts.asks_for_list() || !context.goal.requirements().is_empty();
        let mut fork = Fork::new(Purpose::Review, question);
        fork.least_output = MIN_OUTPUT_TOKENS;
        fork.schema = Some(claim::schema(context.goal.may_pause(), with_list));
        Self { fork, completion: None, unusable_count: 0, compaction_count: 0, was_refused: false, with_list }
    }

    /// `question` now describes the compacted history.
    pub(super) fn count_compaction(&mut self, question: String) {
        self.compaction_count = self.compaction_count.saturating_add(1);
        self.fork.may_compact = self.compaction_count < MAX_COMPACTIONS;
        self.fork.question.text = question;
    }

    /// Returns the reply's claim, merged with the `earlier` one that was refused. With `None`, the fork asks again.
    pub(super) fn read_reply(
        &mut self,
        completion: Completion,
        earlier: Option<&Claim>,
        context: &JudgeContext,
    ) -> Result<Option<Claim>, String> {
        tracing::debug!(reply = text::head(&completion.reply.text, 4000), "the reviewer answered");
        let problem = match parse::claim(&completion) {
            Ok(mut claim) => {
                let earlier = earlier.map_or(&[][..], |claim| &claim.requirements);
                numbering::number(&mut claim.requirements, earlier, context.goal.checklist());
                self.completion = Some(completion);
                return Ok(Some(claim));
            }
            Err(problem) => problem,
        };
        self.unusable_count += 1;
        if self.unusable_count >= MAX_UNUSABLE_REPLIES {
            let said = text::one_line(&completion.reply.text, 200);
            let failure = format!("The reviewer gave no usable verdict in three replies; the last {problem}. {said}");
            return Err(failure.trim_end().into());
        }
        self.fork.is_ignored = self.unusable_count == MAX_UNUSABLE_REPLIES - 1;
        self.ask_again(completion, json!({"problem": problem}));
        Ok(None)
    }

    /// Asks for better proof of the open requirements in `verdict`. Returns false if it has been asked already.
    pub(super) fn request_proof(&mut self, verdict: &Verdict, claim: &mut Claim, context: &JudgeContext) -> bool {
        let Some(completion) = self.completion.take().filter(|_| !self.was_refused) else { return false };
        self.was_refused = true;
        for answer in &mut claim.requirements {
            let is_accepted = verdict.requirements.iter().any(|listed| Some(listed.id) == answer.id && listed.met);
            answer.met = Some(is_accepted);
        }
        self.with_list = verdict.requirements.iter().any(|listed| Some(listed.id) != verdict.objective_id);
        let needs_no_quote = !context.goal.gates().is_empty() && !self.with_list;
        let values = json!({"refusals": list_problems(&verdict.requirements), "needs_no_quote": needs_no_quote});
        self.ask_again(completion, values);
        true
    }

    fn ask_again(&mut self, Completion { mut reply, finish, .. }: Completion, mut values: serde_json::Value) {
        if finish == Finish::CutOff {
            self.fork.least_output = 4 * MIN_OUTPUT_TOKENS;
            // Half a reply can be as long as the output limit, and is of no use.
            reply = Reply { text: text::head(reply.answer(), 500), ..Reply::default() };
        }
        if reply.text.trim().is_empty() && reply.calls.is_empty() {
            // Servers refuse an empty message, and some templates two user messages in a row.
            reply = Reply { text: "(no reply)".into(), ..Reply::default() };
        }
        values["with_list"] = self.with_list.into();
        self.fork.follow_up(reply, prompts::fill(prompts::ASK_AGAIN, values));
    }
}
