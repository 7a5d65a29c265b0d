//! The status line.

use std::time::{Duration, Instant};

use untilmet::{Activity, Cost, Event, Handle, Status, Usage, text};

use super::printing::Printing;
use crate::cli::{
    cost,
    render::{auditors_task, proof, status_ink},
    style::{self, BOLD, CYAN, DIM, PLAIN, Style, YELLOW},
};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
pub(super) const FRAME: Duration = Duration::from_millis(120);

#[derive(Default)]
pub(super) struct StatusLine {
    activity: Activity,
    /// The tools that run, each with its command or path.
    tools: Vec<(String, String)>,
    /// A wait or a retry, and when it ends.
    countdown: Option<(&'static str, Instant)>,
    /// The session's requests since it was opened, for a chat with no goal.
    usage: Usage,
    cost: Cost,
    /// The requirements that are proven, during an audit: the goal hears of them only with the verdict.
    tally: Option<String>,
    /// How the goal that ran last has stopped.
    pub(super) exit_code: Option<u8>,
    pub(super) printing: Printing,
    pub(super) awaits_approval: bool,
    pub(super) frame: usize,
}

impl StatusLine {
    pub(super) fn is_busy(&self) -> bool {
        self.activity != Activity::Idle
    }

    pub(super) fn observe(&mut self, event: &Event) {
        let in_seconds = |seconds| Instant::now() + Duration::try_from_secs_f64(seconds).unwrap_or_default();
        self.printing.observe(event);
        match event {
            Event::Activity { activity } => (self.activity, self.countdown) = (*activity, None),
            Event::ToolStart { name, subject, .. } => self.tools.push((name.clone(), subject.clone())),
            Event::AuditToolStart { name, subject } => {
                self.tools.push((format!("{} {name}", auditors_task(self.activity)), subject.clone()))
            }
            Event::Requirements { requirements } => self.tally = proof::tally(requirements),
            Event::Verdict { .. } => self.tally = None,
            Event::Goal { .. } => (self.tally, self.exit_code) = (None, None),
            Event::Result(outcome) => {
                (self.tally, self.exit_code) = (None, Some(crate::cli::failure::outcome_code(outcome)))
            }
            Event::ToolEnd { subject, .. } | Event::AuditToolEnd { subject, .. } => {
                self.tools.iter().position(|(_, running)| running == subject).map(|at| self.tools.remove(at));
                self.awaits_approval = false;
            }
            Event::Retry { seconds, .. } => self.countdown = Some(("retrying in", in_seconds(*seconds))),
            Event::Wait { seconds } => self.countdown = Some(("waiting up to", in_seconds(*seconds as f64))),
            Event::Request(record) => {
                self.usage += record.usage;
                self.cost += record.cost;
            }
            Event::Approval { .. } => self.awaits_approval = true,
            _ => {}
        }
    }

    /// Stands where the call's own line will, once it has ended.
    pub(super) fn running_call(&self, style: Style) -> Option<String> {
        let (name, subject) = self.tools.last()?;
        Some(style.line(&[(CYAN, "▸ "), (BOLD, name), (PLAIN, " "), (PLAIN, subject)]))
    }

    pub(super) fn render(&self, style: Style, handle: &Handle, model: &str) -> String {
        let (goal, queued) = (handle.goal(), handle.queue().len());
        let goal = goal.as_ref();
        let spinner = SPINNER[self.frame % SPINNER.len()];
        let left = |until: &Instant| {
            until.checked_duration_since(Instant::now()).map(|left| text::duration(left + Duration::from_millis(999)))
        };
        let countdown = self.countdown.as_ref().and_then(|(what, until)| Some(format!("{what} {}", left(until)?)));
        let doing = match self.activity {
            Activity::Idle => "ready",
            Activity::Gating => "running a gate",
            Activity::Reviewing => "reviewing",
            Activity::Auditing => "auditing",
            Activity::Drafting => "drafting",
            Activity::Compacting => "compacting",
            Activity::Waiting => "waiting",
            Activity::WrappingUp => "wrapping up",
            _ => "working",
        };
        let (ink, state, detail) = match (goal, countdown) {
            _ if self.awaits_approval => (YELLOW, "? enter y or n".into(), ""),
            (_, Some(countdown)) => (YELLOW, format!("{spinner} {countdown}"), ""),
            _ if self.is_busy() => (CYAN, format!("{spinner} {doing}"), ""),
            (Some(goal), _) if goal.status() == Status::Met => (status_ink(Status::Met), "✔ met".into(), ""),
            (Some(goal), _) => (status_ink(goal.status()), format!("■ {}", goal.status()), goal.reason()),
            (None, _) => (DIM, doing.into(), ""),
        };

        let mut figures = goal.map_or_else(
            || vec![model.to_owned()],
            |goal| {
                let (spent, limits) = (goal.spent(), goal.limits());
                let limit = limits.tokens.map(|tokens| format!("/{}", text::count(tokens))).unwrap_or_default();
                let tally = self.tally.clone().or_else(|| proof::tally(goal.requirements()));
                let figures = [
                    format!("round {}/{}", spent.rounds, limits.rounds),
                    text::duration(spent.time),
                    format!("{}{limit} weighted tokens", text::count(spent.tokens)),
                ];
                tally.map(|tally| format!("{tally} proven")).into_iter().chain(figures).collect()
            },
        );
        let (cost, limit) = goal.map_or((self.cost, None), |goal| (goal.spent().cost, goal.limits().cost));
        figures.extend(cost::short_words(cost, limit));
        let usage = goal.map_or(self.usage, |goal| goal.spent().usage);
        let share = |cached: u64| format!("{:.0}% cached", 100.0 * cached as f64 / usage.input as f64);
        figures.extend((usage.input > 0).then(|| usage.cached.map_or("cache unknown".into(), share)));
        figures.splice(..0, (queued > 0).then(|| format!("{queued} queued")));
        // A figure that does not fit is left out whole.
        let mut room = style.width.unwrap_or(0).saturating_sub(style::columns(&state) + 1);
        let fits = |figure: &String| room.checked_sub(style::columns(figure)).map(|left| room = left).is_some();
        let figures: String = figures.iter().map(|figure| format!(" · {figure}")).filter(fits).collect();
        let detail =
            if detail.is_empty() || room < 12 { String::new() } else { format!(" · {}", text::one_line(detail, 400)) };
        style.line(&[(ink, &state), (DIM, &figures), (PLAIN, &detail)])
    }
}
