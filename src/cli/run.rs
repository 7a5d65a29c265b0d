//! `untilmet run`: a goal with nobody watching.

use untilmet::{Command, Event, Goal, ObjectiveError, Outcome, Session, Status};

use super::{
    Failure, STDOUT, Settings, Signals,
    args::Run,
    config::Home,
    failure::outcome_code,
    notify::Notifier,
    print, read_input,
    render::{Face, Renderer},
};

/// No longer file can hold an objective that is short enough, even in UTF-16 and with CRs.
const MAX_FILE_BYTES: usize = 1 << 20;

pub(super) async fn main(settings: Settings, run: &Run, signals: &mut Signals) -> Result<u8, Failure> {
    let goal = new_goal(&settings, run)?;
    let flags = &settings.cli.goal;
    settings.check_cost_limit(if goal.is_some() { settings.names_cost_limit(flags) } else { flags.limits_cost() })?;
    signals.listen()?;
    let mut session = settings.session(false)?;
    let handle = session.handle();
    let mut printer = Printer { renderer: (!run.json).then(|| Renderer::new(Face::Shell)) };
    let mut queued = handle.queue().len();
    match (goal, handle.goal()) {
        (Some(goal), _) => {
            settings.notices().iter().for_each(|notice| printer.show(notice));
            handle.set_goal(goal)
        }
        (None, last) if queued > 0 && last.as_ref().is_none_or(|goal| goal.status() == Status::Met) => {
            settings.notices().iter().for_each(|notice| printer.show(notice));
            queued -= 1;
            handle.send(Command::Resume).await?;
            settings.cli.goal.amend(&handle).await?;
        }
        (None, Some(goal)) => {
            settings.cli.goal.amend(&handle).await?;
            if handle.goal().as_ref().is_some_and(|now| is_untouched(&goal, now)) {
                let mut outcome = Outcome::of(&goal, session.id());
                outcome.worktree = Home::store()?.find(session.id())?.worktree;
                let code = outcome_code(&outcome);
                printer.show(&Event::Result(outcome));
                return Ok(code);
            }
            settings.notices().iter().for_each(|notice| printer.show(notice));
            if goal.status() != Status::Met {
                handle.resume();
            }
        }
        (None, None) => {
            return Err(Failure::usage(format!(
                "session {0} has no goal; open it with `untilmet --resume {0}`",
                session.id()
            )));
        }
    }
    let mut notifier = Notifier::new(&settings, &session);
    let code = follow(&mut session, &mut printer, &mut notifier, signals, queued).await;
    session.close().await;
    notifier.finish(signals).await;
    code
}

/// Whether a goal that was met has been given nothing new to prove.
fn is_untouched(before: &Goal, now: &Goal) -> bool {
    before.status() == Status::Met
        && before.gates() == now.gates()
        && before.requirements().len() == now.requirements().len()
}

fn new_goal(settings: &Settings, run: &Run) -> Result<Option<Goal>, Failure> {
    let objective = match &run.file {
        Some(path) => Some(read_input(path, MAX_FILE_BYTES)?.ok_or(ObjectiveError::TooLong)?),
        None => run.objective.clone(),
    };
    match (objective, &settings.cli.resume) {
        (Some(objective), None) => settings.goal(&objective).map(Some),
        (None, Some(_)) => Ok(None),
        (Some(_), Some(_)) => Err(Failure::usage("give an objective or --resume, not both")),
        (None, None) => {
            Err(Failure::usage("give an objective, as in: untilmet run 'Make the tests pass'; or --file, or --resume"))
        }
    }
}

/// `queued`: how many goals follow the first.
async fn follow(
    session: &mut Session,
    printer: &mut Printer,
    notifier: &mut Notifier,
    signals: &mut Signals,
    mut queued: usize,
) -> Result<u8, Failure> {
    let (handle, mut started, mut has_reader) = (session.handle(), false, true);
    loop {
        let event = tokio::select! {
            event = session.next_event() => event.ok_or(Failure::failed("the session ended with no result"))?,
            _ = signals.next() => {
                handle.pause();
                continue;
            }
            // With nobody left to read, the goal must not go on spending.
            () = STDOUT.failed(), if has_reader => {
                has_reader = false;
                handle.pause();
                continue;
            }
        };
        started |= matches!(event, Event::Goal { .. });
        if let (Event::Error { text }, false) = (&event, started) {
            return Err(Failure::usage(text));
        }
        printer.show(&event);
        notifier.observe(&event);
        match event {
            Event::Result(outcome) if outcome.status == Status::Met && queued > 0 => {
                (queued, started) = (queued - 1, false)
            }
            Event::Result(outcome) => return Ok(outcome_code(&outcome)),
            _ => {}
        }
    }
}

struct Printer {
    /// With none, events are printed as JSON.
    renderer: Option<Renderer>,
}

impl Printer {
    fn show(&mut self, event: &Event) {
        let Some(renderer) = &mut self.renderer else { return print([super::json_line(event)]) };
        print(renderer.lines(event));
        if matches!(event, Event::Result(_)) && renderer.style.width.is_some() {
            STDOUT.write(b"\x07");
        }
    }
}
