//! The prompt files, and how they are filled.

use minijinja::{Environment, UndefinedBehavior, syntax::SyntaxConfig, value::Serde};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    goal::{Briefing, Feedback, Goal, Requirement},
    history::Observation,
    text,
};

pub(crate) const SYSTEM: &str = include_str!("../prompts/system.md");
pub(crate) const GOAL: &str = include_str!("../prompts/goal.md");
pub(crate) const FACTS: &str = include_str!("../prompts/facts.md");
pub(crate) const ASK_AGAIN: &str = include_str!("../prompts/ask-again.md");
pub(crate) const REFUSED: &str = include_str!("../prompts/refused.md");
pub(crate) const COMPACT: &str = include_str!("../prompts/compact.md");
pub(crate) const COMPACTED: &str = include_str!("../prompts/compacted.md");
pub(crate) const WRAP_UP: &str = include_str!("../prompts/wrap-up.md");
pub(crate) const SIDE: &str = include_str!("../prompts/side.md");
pub(crate) const DRAFT: &str = include_str!("../prompts/draft.md");
const JOB: &str = include_str!("../prompts/job.md");
pub(crate) const CALL_AS_TEXT: &str = include_str!("../prompts/call-as-text.md");
pub(crate) const UNDONE: &str = include_str!("../prompts/undone.md");
pub(crate) const CUT_OFF: &str = include_str!("../prompts/cut-off.md");
pub(crate) const AUDIT_FACTS: &str = include_str!("../prompts/audit-facts.md");
pub(crate) const AUDIT_AGAIN: &str = include_str!("../prompts/audit-again.md");
const FEEDBACK: &str = include_str!("../prompts/feedback.md");
const AUDIT: &str = include_str!("../audit.txt");
const JUDGE: &str = include_str!("../judge.txt");
const CONTINUATION: &str = include_str!("../continuation.md");

/// How every message from the harness begins, which tells it from the user's in another shell's history.
pub(crate) const HARNESS_MARK: &str = "[Goal harness]";

/// A longer objective is repeated only in reviews and after a compaction.
const REPEATED_OBJECTIVE_BYTES: usize = 2048;

/// A replacement prompt that cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct PromptError(String);

/// The prompts of the reviewer and the auditor, and the continuation, as Jinja templates.
#[derive(Clone, Debug)]
pub struct Prompts {
    judge: String,
    audit: String,
    continuation: String,
}

impl Default for Prompts {
    fn default() -> Self {
        Self { judge: JUDGE.into(), audit: AUDIT.into(), continuation: CONTINUATION.into() }
    }
}

impl Prompts {
    /// Replaces `judge.txt`. The template must show `objective`. If it does not show `facts`, they follow it.
    pub fn with_judge(self, template: &str) -> Result<Self, PromptError> {
        Ok(Self { judge: with_facts(template)?, ..self })
    }

    /// Replaces `audit.txt`, by the same rules.
    pub fn with_audit(self, template: &str) -> Result<Self, PromptError> {
        Ok(Self { audit: with_facts(template)?, ..self })
    }

    /// Replaces `continuation.md`. The template must show `objective` and `reason`.
    pub fn with_continuation(self, template: &str) -> Result<Self, PromptError> {
        Ok(Self { continuation: checked(template, &["objective", "reason"])?, ..self })
    }

    /// Whether the reviewer is asked for a list of requirements, and not just for evidence.
    pub(crate) fn asks_for_list(&self) -> bool {
        self.judge.contains("\"requirements\"")
    }

    pub(crate) fn judge(&self, goal: &Goal, facts: &str, workspace: bool, audits: bool) -> String {
        let values = json!({
            "objective": goal.objective(), "facts": facts, "may_pause": goal.may_pause(), "workspace": workspace,
            "audits": audits,            "gates": !goal.gates().is_empty(), "first": !goal.checklist().is_written || goal.checklist().may_drop,
        });
        render(&self.judge, &values).unwrap_or_else(|_| fill(JUDGE, values))
    }

    pub(crate) fn audit(&self, goal: &Goal, facts: &str, steps: u32) -> String {
        let values = json!({"objective": goal.objective(), "facts": facts, "steps": steps});
        render(&self.audit, &values).unwrap_or_else(|_| fill(AUDIT, values))
    }

    /// The message that sends the worker back to work.
    pub fn continuation(&self, goal: &Goal, briefing: &Briefing) -> String {
        let (limits, spent) = (goal.limits(), goal.spent());
        let rounds = limits.rounds.saturating_sub(spent.rounds).saturating_add(1);
        let mut left = format!("{}, {}", text::plural(rounds.into(), "round"), text::duration(goal.time_left()));
        if let Some(tokens) = limits.tokens {
            left += &format!(", {} tokens", text::count(tokens.saturating_sub(spent.tokens)));
        }
        self.continuation_with(goal.objective(), goal.requirements(), briefing, &left)
    }

    /// `left` is empty where no budget is kept.
    pub(crate) fn continuation_with(
        &self,
        objective: &str,
        requirements: &[Requirement],
        briefing: &Briefing,
        left: &str,
    ) -> String {
        let feedback = briefing.feedback.clone().unwrap_or_default();
        let repeat = briefing.edited || objective.len() <= REPEATED_OBJECTIVE_BYTES;
        // The list was written for the old wording.
        let open = requirements.iter().filter(|listed| !listed.met && (!briefing.edited || briefing.relisted));
        let values = json!({
            "objective": if repeat { objective } else { "" }, "left": left,
            "edited": briefing.edited, "resumed": briefing.resumed, "woke": briefing.woke, "relisted": briefing.relisted,
            "reason": reason(&feedback, &numbered(open)), "next_step": feedback.next_step.unwrap_or_default(),
            "gate": feedback.gate, "blocked": feedback.blocked,
        });
        let text = render(&self.continuation, &values).unwrap_or_else(|_| fill(CONTINUATION, values));
        if text.starts_with(HARNESS_MARK) { text } else { format!("{HARNESS_MARK} {text}") }
    }
}

/// The reviewer's reason, with what the audit saw and what is still `open`.
pub(crate) fn reason(feedback: &Feedback, open: &str) -> String {
    fill(
        FEEDBACK,
        json!({"reason": feedback.reason.as_deref().unwrap_or(""), "finding": feedback.finding, "open": open}),
    )
}

/// The message that tells a model that its background job has exited.
pub(crate) fn job_exit(id: u32, job: &Observation) -> String {
    fill(JOB, json!({"id": id, "command": job.command, "output": job.output}))
}

/// A line for each requirement.
pub(crate) fn numbered<'a>(requirements: impl IntoIterator<Item = &'a Requirement>) -> String {
    requirements.into_iter().map(|listed| format!("{}. {}\n", listed.id, listed.text)).collect()
}

/// Fills a built-in template.
pub(crate) fn fill(template: &str, values: Value) -> String {
    render(template, &values).unwrap_or_else(|error| format!("{HARNESS_MARK} {error}"))
}

fn render(template: &str, values: &Value) -> Result<String, minijinja::Error> {
    let mut jinja = Environment::new();
    jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).build()?);
    jinja.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    jinja.add_filter("block", block);
    Ok(jinja.render_str(template, Serde(values))?.trim().to_owned())
}

/// Wraps untrusted text in a tag whose name does not occur in it, so that the text cannot close the tag.
fn block(text: String, name: String) -> String {
    let mut digest = Sha256::digest(&text);
    loop {
        let tag = format!("{name}-{:02x}{:02x}{:02x}", digest[0], digest[1], digest[2]);
        if !text.contains(&tag) {
            return format!("<{tag}>\n{}\n</{tag}>", text.trim_end());
        }
        digest = Sha256::digest(digest);
    }
}

/// The texts that [`block`] has wrapped under `name` in `prompt`.
pub(crate) fn unwrap_blocks(mut prompt: &str, name: &str) -> Vec<String> {
    let mut texts = Vec::new();
    while let Some((tag, rest)) = prompt.split_once("\n<").and_then(|(_, rest)| rest.split_once(">\n")) {
        let Some((text, after)) = rest.split_once(&format!("\n</{tag}>")) else { break };
        if tag.rsplit_once('-').is_some_and(|(its_name, _)| its_name == name) {
            texts.push(text.to_owned());
        }
        prompt = after;
    }
    texts
}

fn with_facts(template: &str) -> Result<String, PromptError> {
    let template = checked(template, &["objective"])?;
    Ok(checked(&template, &["facts"]).unwrap_or_else(|_| template + "\n\n{{ facts }}"))
}

fn checked(template: &str, required: &[&str]) -> Result<String, PromptError> {
    let template = template.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut values = json!({
        "may_pause": true, "workspace": true, "audits": true, "gates": true, "first": true, "steps": 1, "gate": {"command": "", "output": ""},
        "edited": false, "resumed": false, "woke": false, "relisted": false, "blocked": true,
    });
    for name in ["objective", "facts", "reason", "next_step", "left"] {
        values[name] = format!("\u{1}{name}").into();
    }
    let text = render(&template, &values).map_err(|error| PromptError(error.to_string()))?;
    match required.iter().find(|name| !text.contains(&format!("\u{1}{name}"))) {
        Some(name) => Err(PromptError(format!("the template never shows `{name}`; add {{{{ {name} }}}} to it"))),
        None => Ok(template),
    }
}
