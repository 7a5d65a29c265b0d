//! The reviewer's prompt, with the facts that code adds to it.

use serde_json::json;

use super::{proof::EvidenceContext, source::Source};
use crate::{prompts, text};

/// How many results from before a compaction the reviewer is shown.
const MAX_RECALLED_RESULTS: usize = 3;

impl EvidenceContext<'_> {
    pub(super) fn render_question(&self) -> String {
        let context = self.context;
        context.prompts.judge(context.goal, &self.render_facts(), context.has_workspace, context.audits)
    }

    fn render_facts(&self) -> String {
        let (context, goal) = (self.context, self.context.goal);
        let recalled = self.recall_results();
        let share = context.output_bytes / (recalled.len() + self.gates.len()).max(1);
        let show = |name: &str, output: &str| format!("{name}\n{}", text::tail(output, share));

        let gates = goal.gates().iter().enumerate().map(|(index, command)| {
            let has_passed = index < self.passed_gate_count();
            let output = self.gates.get(index).filter(|_| has_passed).map_or("", |gate| &gate.output);
            let state = match goal.failed_gate() {
                _ if has_passed => "has just passed",
                Some(_) => "has not passed",
                None => "has yet to run, and must pass before the goal is met",
            };
            json!({"state": state, "text": show(command, output)})
        });
        let jobs = context.jobs.iter().map(|(command, started)| {
            let command = text::one_line(command, 200);
            match context.memory.changes.since(*started).as_slice() {
                [] => command,
                files => format!("{command}: started before a change to {}", text::some_of(files, 5)),
            }
        });
        let list = goal.checklist();
        let values = json!({
            "requirements": prompts::numbered(&list.listed), "dropped": prompts::numbered(&list.dropped),
            "may_drop": list.may_drop, "explains_list": !context.prompts.asks_for_list(),
            "workspace": context.has_workspace, "touched": self.scan.touched.to_string(),
            "recalled": recalled.iter().rev().map(|source| show(&source.label(), source.text)).collect::<Vec<_>>(),
            "jobs": jobs.collect::<Vec<_>>(), "gates": gates.collect::<Vec<_>>(), "failed": goal.failed_gate(),
        });
        prompts::fill(prompts::FACTS, values)
    }

    /// The latest results that a compaction removed, if the history has too few left to quote. The latest comes first.
    fn recall_results(&self) -> Vec<&Source<'_>> {
        let context = self.context;
        let (compacted, visible) = context.sources.split_at(context.compacted_count.min(context.sources.len()));
        let is_quotable = |source: &&Source| context.audits || self.find_later_writes(source).is_none();
        let count = MAX_RECALLED_RESULTS.saturating_sub(visible.iter().filter(is_quotable).count());
        compacted.iter().rev().filter(is_quotable).take(count).collect()
    }
}
