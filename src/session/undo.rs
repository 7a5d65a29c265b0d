//! The user's undo and diff.

use serde_json::json;

use super::{
    Event,
    driver::{Driver, Halt, Step, Urgency},
    files::NO_WORKSPACE,
    state::Unread,
};
use crate::{
    exec::Shell,
    goal::Input,
    history::{REMARK, Stamp},
    prompts, text,
    workspace::{Label, LastWork, UndoError, UndoReport, UndoTarget},
};

const MAX_SHOWN_DIFF_BYTES: usize = 200_000;

/// A long diff loses its middle, and names a temp file that has the whole.
fn shorten_diff(diff: String, shell: &Shell) -> String {
    if diff.len() <= MAX_SHOWN_DIFF_BYTES {
        return diff;
    }
    let (ends, location) = (text::ends(&diff, MAX_SHOWN_DIFF_BYTES), shell.save_long_text("goal-", ".diff", &diff));
    format!("{ends}{REMARK}the middle of the diff was cut{location}]\n")
}

impl Driver {
    /// With no goal, it is that of the last turn that changed a file.
    pub(super) fn ask_for_diff(&mut self) -> Result<Urgency, String> {
        let tracker = self.files.tracker.as_ref().ok_or(NO_WORKSPACE)?;
        let diff = match self.state.goal {
            Some(_) => futures::future::Either::Left(tracker.diff(Stamp::MAX)),
            None => futures::future::Either::Right(tracker.diff_last_turn()),
        };
        let shell = self.files.shell.clone().ok_or(NO_WORKSPACE)?;
        self.inbox.aside.spawn(async move {
            vec![diff.await.map_or_else(
                |error| Event::Error { text: error.to_string() },
                |diff| Event::Diff { text: shorten_diff(diff.render(), &shell) },
            )]
        });
        Ok(Urgency::None)
    }

    pub(super) fn ask_to_undo(&mut self, target: UndoTarget) -> Result<Urgency, String> {
        self.files.tracker.as_ref().ok_or(NO_WORKSPACE)?;
        // A session of format 1 did not count its goals.
        let (goal_count, rounds) = (self.state.goals_set.max(self.state.goal.is_some().into()), self.round());
        let is_current = target.goal.is_none_or(|goal| goal == goal_count) && self.state.goal.is_some();
        if let Some(goal) = target.goal.filter(|goal| !(1..=goal_count).contains(goal)) {
            return Err(format!(
                "There is no goal {goal}. The session has had {}.",
                text::plural(goal_count.into(), "goal")
            ));
        } else if target.round.is_some() && goal_count == 0 {
            return Err("There is no goal, and so no round. With no round, undo reverts the last turn.".into());
        } else if let Some(round) = target.round.filter(|round| *round == 0 || is_current && *round > rounds) {
            return Err(format!(
                "There is no round {round}. The goal has had {}.",
                text::plural(rounds.into(), "round")
            ));
        }
        self.inbox.undo_asked =
            Some(UndoTarget { goal: target.goal.map(|goal| goal.min(self.state.goals_set)), ..target });
        Ok(self.pause())
    }

    /// No command is obeyed meanwhile, since it would meet files that are half restored.
    pub(super) async fn undo(&mut self, target: UndoTarget) -> Step {
        let Some(tracker) = self.files.tracker.clone() else { return Ok(()) };
        // The worker's last changes are saved under their own label first.
        self.take_scan(tracker.scan(Stamp::MAX).await?);
        self.state.interlude_count += 1;
        let label = Label { is_undo: true, ..self.label() };
        let at = self.files.clock.now().await;
        self.state.last_work = Some(LastWork { label, at, is_running: true });
        self.commit().await?;
        let report = tracker.undo(target, label).await;
        let at = self.files.clock.now().await;
        self.state.last_work = Some(LastWork { label, at, is_running: false });
        self.state.judge.end_command(at);
        self.files.disturbed_at = None;
        self.take_scan(tracker.take_scan());
        let report = report.map_err(|error| match error {
            UndoError::NoChanges => Halt::Failed(format!("Cannot undo: {error}.")),
            UndoError::File(error) => error.into(),
        })?;

        let mut lines = match report.first.filter(|_| !report.restored.is_empty()) {
            Some(first) => self.take_undo(first, &report),
            None => vec!["No file was put back.".into()],
        };
        lines.extend(report.remarks);
        self.commit_branch("Undo changes", Stamp::MIN).await;
        lines.extend(self.state.worktree.iter().filter_map(|worktree| worktree.branch_error.clone()));
        lines.into_iter().for_each(|text| self.journal.emit(Event::Notice { text }));
        report.error.map_or(Ok(()), |error| Err(Halt::Failed(error)))
    }

    /// Tells the goal and the worker, and returns what to tell the user.
    fn take_undo(&mut self, first: Label, report: &UndoReport) -> Vec<String> {
        let when = match first {
            Label { is_undo: true, .. } => "before the last undo".into(),
            Label { goal: Some(goal), round, .. } if goal != self.state.goals_set => {
                format!("before round {round} of goal {goal}")
            }
            Label { goal: Some(_), round, .. } if !first.is_chat() => format!("before round {round}"),
            _ => "before the last turn".to_owned(),
        };
        let files = text::some_files(&report.restored);
        self.state.unread.push(Unread::Undone(prompts::fill(prompts::UNDONE, json!({"when": when, "files": files}))));

        let mut status = String::new();
        if let Some(current) = self.state.goal.clone().filter(|_| first.goal.is_some()) {
            let is_reversal = |(_, after): &(_, _)| first.is_undo && report.is_complete && *after == current;
            match self.state.undone_goal.take().map(|pair| *pair).filter(is_reversal) {
                Some((before, _)) => self.state.goal = Some(before),
                None => self.apply(Input::Undone),
            }
            self.time.publish(self.state.goal.as_ref());
            status.extend(self.state.goal.iter().map(|goal| format!("The goal is {}. ", goal.status())));
            self.state.undone_goal = self.state.goal.clone().map(|after| (current, after).into());
        }
        vec![format!("Put back as they were {when}: {files}."), format!("{status}Another undo reverts this one.")]
    }
}
