//! The report as lines for a terminal.

use untilmet::{ChangedFile, Status, text};

use super::{
    model::{Agent, GoalReport, Report},
    rounds::Round,
};
use crate::cli::{
    markdown::Markdown,
    render::{self, Face, proof, tail},
    style::{BOLD, DIM, GREEN, PLAIN, RED, Style, YELLOW},
    word,
};

const SUMMARY_BYTES: usize = 4000;
const MESSAGE_BYTES: usize = 600;
/// A longer report has scrolled its outcome away, and so repeats it.
const SCREEN_ROWS: usize = 40;

/// For the REPL, where the work itself has just been seen.
pub(super) fn brief(style: Style, report: &Report) -> Vec<String> {
    let Some(goal) = &report.goal else {
        return [render::field(style, "Chat", &report.title), agent(style, report)].concat();
    };
    let rounds = goal.by_round.iter().filter(|round| round.verdict.is_some() || round.failed_gate.is_some());
    let parts = [
        [settings(style, goal), agent(style, report)].concat(),
        rounds.map(|round| round_line(style, round)).collect(),
        [outcome(style, goal, Face::Repl), proof(style, goal)].concat(),
        if goal.outcome.limit.is_some() { section(style, "Last words", summary(style, goal)) } else { Vec::new() },
    ];
    paragraphs(parts)
}

/// With at most this many `files`.
pub(super) fn whole(style: Style, report: &Report, files: usize) -> Vec<String> {
    let Some(goal) = &report.goal else { return brief(style, report) };
    let outcome = outcome(style, goal, Face::Shell);
    let messages = goal.messages.iter().flat_map(|message| {
        let lead = message.round.map_or("  › ".into(), |round| format!("  round {round} › "));
        style.wrap(&style.paint(DIM, &lead), &style.paint(PLAIN, &text::head(&message.text, MESSAGE_BYTES)))
    });
    let earlier = report.earlier_goals.iter().map(|goal| earlier_line(style, goal));
    let mut lines = paragraphs([
        [settings(style, goal), agent(style, report)].concat(),
        outcome.clone(),
        section(style, "Last words", summary(style, goal)),
        section(style, "Proof", [proof(style, goal), gates(style, goal), next_step(style, goal)].concat()),
        changes(style, goal, files),
        section(style, "Your messages", messages.collect()),
        section(style, "Rounds", goal.by_round.iter().map(|round| round_line(style, round)).collect()),
        section(style, "Earlier goals (--goal N shows one)", earlier.collect()),
    ]);
    if style.width.is_some() && lines.len() > SCREEN_ROWS {
        lines = paragraphs([lines, outcome]);
    }
    lines
}

fn paragraphs(parts: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(&String::new())
}

fn section(style: Style, heading: &str, mut lines: Vec<String>) -> Vec<String> {
    if !lines.is_empty() {
        lines.insert(0, style.paint(BOLD, heading));
    }
    lines
}

fn settings(style: Style, goal: &GoalReport) -> Vec<String> {
    let gates: Vec<_> = goal.gates.iter().map(|gate| gate.command.clone()).collect();
    let mut lines = render::goal_lines(style, "Goal    ", &goal.objective, &gates, goal.limits);
    lines.extend(render::protection_lines(style, &goal.protected, &goal.kept));
    lines
}

fn agent(style: Style, report: &Report) -> Vec<String> {
    let Some(Agent { name, version, open }) = &report.agent else { return Vec::new() };
    render::field(style, "Agent", &format!("{name} {version}; to open its session: {open}"))
}

fn outcome(style: Style, goal: &GoalReport, face: Face) -> Vec<String> {
    if !goal.given_up {
        return render::outcome_lines(style, &goal.outcome, face, true);
    }
    let rounds = text::plural(goal.outcome.rounds.into(), "round");
    let spent = format!(" after {rounds}; tokens: {}", render::usage_words(goal.outcome.usage));
    style.wrap(&style.paint(YELLOW, "■ "), &(style.paint(YELLOW, "Goal given up") + &spent))
}

fn summary(style: Style, goal: &GoalReport) -> Vec<String> {
    let (mut markdown, inner) = (Markdown::default(), style.narrower(2));
    let said = text::head(goal.summary.as_deref().unwrap_or_default(), SUMMARY_BYTES);
    // The bar keeps what a model wrote from passing for the report's own lines.
    let body = [markdown.push(&said, inner), markdown.finish(inner)].concat();
    body.iter().map(|line| style.paint(DIM, "│ ") + line).collect()
}

fn proof(style: Style, goal: &GoalReport) -> Vec<String> {
    let mut lines = proof::requirement_lines(style, &goal.outcome.requirements);
    lines.extend(goal.last_verdict.iter().flat_map(|verdict| proof::grounds_lines(style, verdict)));
    lines
}

fn gates(style: Style, goal: &GoalReport) -> Vec<String> {
    let mut lines = Vec::new();
    for (number, gate) in (1_u32..).zip(&goal.gates) {
        let ink = gate.last_run.as_ref().map_or(DIM, |run| if run.passed { GREEN } else { RED });
        let (name, command) = (format!("  gate {number}: "), format!(": {}", text::one_line(&gate.command, 400)));
        lines.push(style.line(&[(DIM, &name), (ink, &gate.standing()), (PLAIN, &command)]));
        let failure = gate.last_run.iter().filter(|run| !run.passed);
        lines.extend(failure.flat_map(|run| tail::of_failed(style, &run.output)));
    }
    if goal.outcome.status == Status::Met && goal.last_verdict.as_ref().is_none_or(|verdict| verdict.audit.is_none()) {
        lines.push(style.paint(DIM, "  audit: off"));
    }
    lines
}

fn next_step(style: Style, goal: &GoalReport) -> Vec<String> {
    let lines = goal.next_step().map(|step| style.wrap(&style.paint(DIM, "  left to do: "), &style.paint(PLAIN, step)));
    lines.unwrap_or_default()
}

fn changes(style: Style, goal: &GoalReport, most: usize) -> Vec<String> {
    let files = goal.files.as_deref().unwrap_or_default();
    let total = goal.file_count().filter(|_| !files.is_empty()).map(|count| format!("  {count}")).unwrap_or_default();
    let counts = goal.line_counts().map(|(added, removed)| format!(", +{added} -{removed}")).unwrap_or_default();
    let mut lines = vec![style.line(&[(BOLD, "Changes"), (DIM, &total), (DIM, &counts)])];
    lines.extend(files.iter().take(most).map(|file| file_line(style, file)));
    let more = files.len().saturating_sub(most);
    lines.extend((more > 0).then(|| style.paint(DIM, &format!("  … {more} more, which --all lists"))));
    lines.extend(goal.files_remark().map(|remark| style.paint(DIM, &format!("  {remark}"))));
    lines.extend(goal.side_effects.iter().flat_map(|effect| style.wrap("  ", &style.paint(PLAIN, effect))));
    lines
}

fn file_line(style: Style, file: &ChangedFile) -> String {
    let count =
        |sign, count: Option<u64>| format!("{:>7}", count.map(|count| format!("{sign}{count}")).unwrap_or_default());
    let from = file.from.as_ref().map(|from| format!(" (was {from})")).unwrap_or_default();
    style.line(&[
        (DIM, &format!("  {:<7}", word(file.change))),
        (GREEN, &count('+', file.added)),
        (RED, &count('-', file.removed)),
        (PLAIN, &format!("  {}", file.path)),
        (DIM, &from),
    ])
}

fn round_line(style: Style, round: &Round) -> String {
    let (ending, why) = round.ending();
    let ink = if round.has_failed() { RED } else { round.verdict.map_or(DIM, proof::decision_ink) };
    let spent =
        format!("{:>7}{:>14}{:>7}  ", round.time_words(), round.cost_words(), round.tally().unwrap_or_default());
    style.line(&[
        (DIM, &format!("{:>4}  ", round.round)),
        (ink, &format!("{ending:<12}")),
        (DIM, &spent),
        (PLAIN, &text::one_line(why, 400)),
    ])
}

fn earlier_line(style: Style, goal: &GoalReport) -> String {
    style.line(&[
        (DIM, &format!("{:>4}  ", goal.number)),
        (render::status_ink(goal.outcome.status), &format!("{:<10}", goal.standing())),
        (DIM, &format!("{}  ", goal.extent())),
        (PLAIN, &text::one_line(&goal.objective, 200)),
    ])
}
