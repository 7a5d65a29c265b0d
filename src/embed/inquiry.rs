//! Gives the judge another shell's turn. There is no workspace, so all that it can need is the review.

use super::{FreshnessCheck, Review, ReviewError, Reviewer, Turn};
use crate::{
    goal::{Briefing, Cost, Decision, Feedback, Goal, Input, Revision, Usage, Verdict},
    history::{Entry, compaction::Compacted},
    judge::{Judge, JudgeAction, JudgeActionResult, JudgeContext, JudgeMemory, ScanResult, Source},
    provider::{Carrier, Conversation, Fork, Miss, Request, wire::parse_lossy},
};

/// The bytes of output from before a compaction that the reviewer is shown.
const RECALL_BYTES: usize = 2000;

pub(super) struct Inquiry<'a> {
    reviewer: &'a Reviewer,
    pub(super) goal: Goal,
    pub(super) turn: Turn,
    judge: Judge,
    memory: JudgeMemory,
    /// The history after a compaction, and how many of the turn's messages it leaves out.
    compacted: Option<(Conversation, usize)>,
    pub(super) usage: Usage,
    pub(super) cost: Cost,
    miss: Option<Miss>,
}

pub(super) enum Pending {
    Review(Box<Fork>),
    Verdict(Box<Verdict>),
}

impl<'a> Inquiry<'a> {
    /// `goal` waits for a review under `revision`.
    pub(super) fn new(reviewer: &'a Reviewer, goal: Goal, revision: Revision, turn: Turn, miss: Option<Miss>) -> Self {
        let mut memory = JudgeMemory::default();
        memory.changes = turn.changes(&reviewer.editing_tools);
        let judge = Judge::new(revision, &mut memory);
        Self {
            reviewer,
            goal,
            turn,
            judge,
            memory,
            compacted: None,
            usage: Usage::default(),
            cost: Cost::default(),
            miss,
        }
    }

    pub(super) fn count(&mut self, usage: Usage, cost: Cost) {
        self.usage += usage;
        self.cost += cost;
    }

    pub(super) fn history(&self) -> &Conversation {
        self.compacted.as_ref().map_or(&self.turn.conversation, |(history, _)| history)
    }

    pub(super) fn was_compacted(&self) -> bool {
        self.compacted.is_some()
    }

    pub(super) fn shorten(&mut self, Compacted { conversation, dropped, .. }: Compacted) {
        let earlier = self.compacted.as_ref().map_or(0, |(_, before)| before.saturating_sub(1));
        self.compacted = Some((conversation, earlier + dropped));
    }

    pub(super) fn next(&mut self, mut answer: JudgeActionResult) -> Result<Pending, ReviewError> {
        let entries = || self.turn.conversation.transcript().entries();
        let mut context = JudgeContext {
            goal: &self.goal,
            prompts: &self.reviewer.prompts,
            sources: Source::all(entries()),
            compacted_count: Source::all(entries().take(self.compacted.as_ref().map_or(0, |(_, dropped)| *dropped)))
                .len(),
            memory: &mut self.memory,
            has_workspace: false,
            audits: false,
            user_messages: &[],
            jobs: Vec::new(),
            failed_job: None,
            output_bytes: RECALL_BYTES,
        };
        loop {
            answer = match self.judge.next(answer, &mut context) {
                JudgeAction::Scan(_) => JudgeActionResult::Scanned(ScanResult::default()),
                JudgeAction::Review(fork) => return Ok(Pending::Review(fork)),
                JudgeAction::Apply(input) if let Input::Reviewed(_, verdict) = *input.clone() => {
                    return Ok(Pending::Verdict(verdict.into()));
                }
                JudgeAction::Fail(reason) => return Err(ReviewError::NoVerdict(reason)),
                _ => return Err(ReviewError::NotDue(self.goal.next())),
            };
        }
    }

    /// The continuation after a review that no [`Goal`] keeps count of.
    pub(super) fn continuation(&self, verdict: &Verdict) -> Option<String> {
        let (reason, next_step) = (Some(verdict.reason.clone()), verdict.next_step.clone());
        let feedback = Some(Feedback { reason, next_step, ..Feedback::default() });
        let briefing = Briefing { feedback, woke: verdict.decision == Decision::Wait, ..Briefing::default() };
        matches!(verdict.decision, Decision::Continue | Decision::Wait).then(|| {
            self.reviewer.prompts.continuation_with(self.goal.objective(), &verdict.requirements, &briefing, "")
        })
    }

    pub(super) fn conclude(&self, verdict: Verdict, continuation: Option<String>, carrier: Carrier) -> Review {
        let mut next = self.history().clone();
        let last = next.transcript().len().saturating_sub(1);
        continuation.into_iter().for_each(|text| next.push(Entry::Note(carrier.note(text))));
        let request = Request::work(&next);
        let messages: Vec<_> = request.items(last).iter().map(|item| parse_lossy(item.json.get())).collect();
        let history = self.compacted.as_ref().map(|_| {
            let items = request.items(0);
            let before = items.iter().take(items.len().saturating_sub(messages.len())).map(|item| &item.json);
            next.head.preamble.iter().chain(before).map(|json| parse_lossy(json.get())).collect()
        });
        let freshness =
            if self.reviewer.editing_tools.is_empty() { FreshnessCheck::Unchecked } else { FreshnessCheck::Checked };
        let unchecked = self.judge.unchecked.unwrap_or(verdict.decision);
        Review { verdict, unchecked, freshness, usage: self.usage, cost: self.cost, miss: self.miss, messages, history }
    }
}
