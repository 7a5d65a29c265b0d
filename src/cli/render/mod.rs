//! Events as lines for people, in the REPL, in `run` and in the report.

mod calls;
mod goal;
pub(super) mod proof;
pub(super) mod tail;
mod worktree;

use std::time::Duration;

use untilmet::{Activity, Event, Purpose, RequestRecord, Requirement, Status, Usage, text};

use super::{
    markdown::Markdown,
    style::{BOLD, CYAN, DIM, Ink, PLAIN, RED, Style, YELLOW},
};
pub(super) use calls::tool_lines;
use calls::{call_line, command_lines, diff_ink};
pub(super) use goal::{advice, goal_lines, outcome_lines, protection_lines, status_ink};

const AUDIT_BEGINS: &str = "The review says done. Now the audit tests the final files.";
/// A longer line of reasoning is shown in parts.
const THOUGHT_BYTES: usize = 4096;

/// Where the user is, which decides how to say what to do next.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Face {
    Repl,
    Shell,
}

pub(super) struct Renderer {
    pub(super) style: Style,
    face: Face,
    activity: Activity,
    pub(super) reply: Markdown,
    /// The line of reasoning that is still being written.
    pub(super) thought: String,
    /// How to open the session in the agent that works in it.
    open_in_agent: Option<String>,
    /// The review's requests so far.
    review: Option<Usage>,
    audit: Option<Usage>,
    /// The list as it was shown last.
    requirements: Vec<Requirement>,
    /// The reason that was shown last, so that the outcome need not repeat it.
    reason: String,
}

impl Renderer {
    pub(super) fn new(face: Face) -> Self {
        let (reply, thought, open_in_agent, review, audit, requirements, reason) = Default::default();
        Self {
            style: Style::of_stdout(),
            face,
            activity: Activity::Idle,
            reply,
            thought,
            open_in_agent,
            review,
            audit,
            requirements,
            reason,
        }
    }

    pub(super) fn lines(&mut self, event: &Event) -> Vec<String> {
        let style = self.style;
        let ends_reply = matches!(
            event,
            Event::Reply { .. } | Event::Retry { .. } | Event::Activity { .. } | Event::Result(_) | Event::Goal { .. }
        );
        let mut lines = if ends_reply { self.reply.finish(style) } else { Vec::new() };
        lines.extend(self.thought_lines(event));
        lines.extend(match event {
            Event::Agent { open, .. } => {
                self.open_in_agent = Some(open.clone());
                Vec::new()
            }
            Event::Text { text } => self.reply.push(text, style),
            Event::Goal { session, objective, gates, limits, resumed } => {
                let heading = if *resumed { "Resumed " } else { "Goal    " };
                // The REPL has named the session already.
                let opening =
                    if self.face == Face::Shell { field(style, "Session", session) } else { vec![String::new()] };
                [opening, goal_lines(style, heading, objective, gates, *limits)].concat()
            }
            Event::Protection { protected, kept } => protection_lines(style, protected, kept),
            Event::Round { round } => vec![String::new(), style.paint(DIM, &format!("── round {round} ──"))],
            Event::RoundResumed { round } => {
                vec![String::new(), style.paint(DIM, &format!("── round {round}, resumed ──"))]
            }
            Event::ToolEnd { name, subject, ok, output, diff, .. } => {
                tool_lines(style, name, subject, *ok, output, diff.as_deref())
            }
            Event::JobEnd { command, output } => command_lines(style, "job", command, output),
            Event::Gate { command, passed, output, .. } => {
                let printed = if *passed { tail::of_finished(style, output) } else { tail::of_failed(style, output) };
                [vec![call_line(style, "gate", command, *passed, output)], printed].concat()
            }
            Event::Requirements { requirements } => {
                self.requirements.clone_from(requirements);
                proof::requirement_lines(style, requirements)
            }
            Event::AuditToolEnd { name, subject, ok, output } => {
                tool_lines(style, &format!("{} {name}", auditors_task(self.activity)), subject, *ok, output, None)
            }
            Event::Activity { activity } => {
                self.activity = *activity;
                let begins_audit = *activity == Activity::Auditing && self.audit.is_none();
                if begins_audit { note(style, DIM, AUDIT_BEGINS) } else { Vec::new() }
            }
            Event::Request(record) => self.request_lines(record),
            Event::Verdict { verdict, .. } => {
                self.reason.clone_from(&verdict.reason);
                let is_news = self.requirements != verdict.requirements;
                self.requirements.clone_from(&verdict.requirements);
                let costs = [("  review: ", self.review.take()), ("  audit: ", self.audit.take())].into_iter();
                let costs =
                    costs.filter_map(|(what, usage)| Some(style.line(&[(DIM, what), (DIM, &usage_words(usage?))])));
                proof::verdict_lines(style, verdict, is_news).into_iter().chain(costs).collect()
            }
            Event::Retry { seconds, reason } => {
                note(style, YELLOW, &format!("{reason}; trying again in {}", seconds_words(seconds.ceil() as u64)))
            }
            Event::Wait { seconds } => {
                note(style, YELLOW, &format!("Waiting, with no requests, for up to {}", seconds_words(*seconds)))
            }
            Event::Compacted { before, after } => note(
                style,
                DIM,
                &format!("Compacted the history from about {} to {} tokens", text::count(*before), text::count(*after)),
            ),
            Event::WrapUp { text } => answer(style, "Wrap-up", text),
            Event::Side { text } => answer(style, "Side answer", text),
            Event::Diff { text } if text.trim().is_empty() => note(style, DIM, "No file has changed."),
            Event::Diff { text } => text.lines().map(|line| style.paint(diff_ink(line), line)).collect(),
            Event::Approval { command } => {
                let question = note(style, YELLOW, "There is no sandbox here. Run this command? (y/n)");
                // Escaped and not stripped: the user must see all that would run.
                let shown = command.lines().map(|line| {
                    line.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.into() })
                });
                question
                    .into_iter()
                    .chain(shown.map(|line| style.paint(BOLD, &format!("    {}", line.collect::<String>()))))
                    .collect()
            }
            Event::Notice { text } => note(style, DIM, text),
            Event::Error { text } => note(style, RED, text),
            Event::Result(outcome) => {
                (self.review, self.audit) = (None, None);
                let repeats = outcome.status == Status::Met && outcome.reason == self.reason;
                let open = self.open_in_agent.iter().map(|open| style.paint(DIM, &format!("  in the agent: {open}")));
                [vec![String::new()], outcome_lines(style, outcome, self.face, !repeats), open.collect()].concat()
            }
            _ => Vec::new(),
        });
        lines
    }

    /// The lines of reasoning that `event` completes. Any other event ends the reasoning.
    fn thought_lines(&mut self, event: &Event) -> Vec<String> {
        let mut end = self.thought.len();
        if let Event::Thinking { text } = event {
            self.thought += text;
            let last_break = text.rfind('\n').map_or(0, |at| end + at + 1);
            end = if self.thought.len() - last_break > THOUGHT_BYTES { self.thought.len() } else { last_break };
        }
        let (style, whole) = (self.style, self.thought.drain(..end));
        let lines = whole.as_str().lines().filter(|line| !line.trim().is_empty());
        lines.flat_map(|line| style.wrap(&style.paint(DIM, "┆ "), &style.paint(DIM, line))).collect()
    }

    fn request_lines(&mut self, record: &RequestRecord) -> Vec<String> {
        match record.purpose {
            Purpose::Review => *self.review.get_or_insert_default() += record.usage,
            Purpose::Audit if self.activity != Activity::Drafting => {
                *self.audit.get_or_insert_default() += record.usage
            }
            Purpose::Work => (self.review, self.audit) = (None, None),
            _ => {}
        }
        let miss = record.miss.filter(|miss| *miss != untilmet::Miss::Compaction && record.purpose == Purpose::Review);
        miss.map(|miss| note(self.style, YELLOW, &format!("The review missed the cache: {miss}"))).unwrap_or_default()
    }
}

/// What the auditor's calls are for.
pub(super) fn auditors_task(activity: Activity) -> &'static str {
    if activity == Activity::Drafting { "draft" } else { "audit" }
}

pub(super) fn note(style: Style, ink: Ink, text: &str) -> Vec<String> {
    style.wrap(&style.paint(ink, if ink == RED { "! " } else { "· " }), &style.paint(ink, text))
}

pub(super) fn field(style: Style, name: &str, value: &str) -> Vec<String> {
    style.wrap(&style.paint(DIM, &format!("{name:<8}")), &style.paint(PLAIN, value))
}

fn answer(style: Style, heading: &str, text: &str) -> Vec<String> {
    let (mut markdown, inner) = (Markdown::default(), style.narrower(2));
    let body = [markdown.push(text, inner), markdown.finish(inner)].concat();
    [style.paint(CYAN, &format!("┌ {heading}"))]
        .into_iter()
        .chain(body.iter().map(|line| style.paint(CYAN, "│ ") + line))
        .collect()
}

pub(super) fn usage_words(usage: Usage) -> String {
    let cached = usage.cached.map_or("cached unknown".into(), |cached| {
        format!("{} cached, {} uncached", text::count(cached), text::count(usage.input.saturating_sub(cached)))
    });
    format!("{} in ({cached}), {} out", text::count(usage.input), text::count(usage.output))
}

fn seconds_words(seconds: u64) -> String {
    text::duration(Duration::from_secs(seconds))
}
