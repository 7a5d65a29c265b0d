//! The REPL: what each line that the user enters does.

mod earlier;
mod editor;
mod goals;
mod help;
mod own_command;
mod piped;
mod printing;
mod screen;
mod slash;
mod slip;
mod status;
mod terminal;
mod tuning;

use std::{
    io::{self, IsTerminal},
    path::Path,
};

use untilmet::{Command, Event, Goal, Session, Status, text};

use super::{
    Failure, Settings, Signals, cost,
    notify::Notifier,
    render::{self, Face, Renderer},
    report,
    style::{self, BOLD, DIM, RED, Style},
};
use slash::Slash;
use status::StatusLine;

const LISTED_SESSIONS: u32 = 20;

pub(super) async fn main(settings: Settings, signals: &mut Signals) -> Result<u8, Failure> {
    let is_live = io::stdin().is_terminal() && io::stdout().is_terminal() && !style::is_dumb();
    settings.check_cost_limit(settings.cli.goal.limits_cost())?;
    signals.listen()?;
    let session = settings.session(is_live)?;
    settings.cli.goal.amend(&session.handle()).await?;
    let (renderer, status) = (Renderer::new(Face::Repl), StatusLine::default());
    let notifier = Notifier::new(&settings, &session);
    let mut repl = Repl {
        settings,
        session,
        notifier,
        renderer,
        status,
        output: Vec::new(),
        draft: None,
        is_live,
        leaving: false,
    };
    repl.greet().await?;

    let code = if is_live { terminal::main(&mut repl, signals).await } else { piped::main(&mut repl, signals).await };
    let unfinished = repl.open_goal().is_ok();
    let farewell = format!("The goal is paused and saved. To go on: untilmet --resume {}", repl.session.id());
    repl.session.close().await;
    super::print(unfinished.then_some(farewell));
    repl.notifier.finish(signals).await;
    code
}

/// For work on the store, which must not hold up the session on this thread.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T, Failure> + Send + 'static) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(Failure::failed)?
}

struct Repl {
    settings: Settings,
    session: Session,
    notifier: Notifier,
    renderer: Renderer,
    status: StatusLine,
    /// Finished lines that have yet to be printed.
    output: Vec<String>,
    /// The goal that was proposed last, as it would be typed after `/goal`.
    draft: Option<String>,
    is_live: bool,
    leaving: bool,
}

impl Repl {
    async fn greet(&mut self) -> Result<(), Failure> {
        let style = self.renderer.style;
        let place = self.session.workspace().map(|folder| folder.display().to_string()).unwrap_or_default();
        let about = format!(
            " {} · {} · session {} · {place}",
            env!("CARGO_PKG_VERSION"),
            self.settings.worker_name(),
            self.session.id()
        );
        self.output.push(style.line(&[(BOLD, "untilmet"), (DIM, &about)]));
        if self.settings.resumed.is_some() {
            self.output.extend(earlier::conversation(style, self.session.recent()));
            self.report(report::goal_lines).await?;
            self.list_queue();
        } else if self.is_live {
            self.output
                .push(style.line(&[(DIM, "Chat, or set a goal with /goal OBJECTIVE. /help lists the commands.")]));
        }
        self.settings.notices().iter().for_each(|notice| self.show(notice));
        Ok(())
    }

    async fn report(&mut self, lines: fn(Style, &str) -> Result<Vec<String>, Failure>) -> Result<(), Failure> {
        let (style, id) = (self.renderer.style, self.session.id().to_owned());
        self.output.extend(aside(move || lines(style, &id)).await?);
        Ok(())
    }

    fn show(&mut self, event: &Event) {
        self.status.observe(event);
        self.notifier.observe(event);
        self.output.extend(self.renderer.lines(event));
        if let Event::Draft { objective, requirements, gates } = event {
            self.offer_draft(objective, requirements, gates);
        }
        if let (Event::Result(_), true, Some(last)) = (event, self.is_live, self.output.last_mut()) {
            last.push('\x07');
        }
    }

    fn tell(&mut self, text: &str) {
        self.output.extend(render::note(self.renderer.style, DIM, text));
    }

    fn workspace(&self) -> &Path {
        self.session.workspace().unwrap_or(Path::new("."))
    }

    fn goal(&self) -> Result<Goal, Failure> {
        self.session.handle().goal().ok_or_else(|| Failure::usage("There is no goal. Set one with /goal OBJECTIVE."))
    }

    fn open_goal(&self) -> Result<Goal, Failure> {
        Some(self.goal()?)
            .filter(|goal| goal.status() != Status::Met)
            .ok_or_else(|| Failure::usage("The goal is met. Set a new one."))
    }

    async fn enter(&mut self, line: &str) {
        let obeyed = match slash::parse(line, self.open_goal().is_ok()) {
            Ok(command) => self.obey(command).await,
            Err(problem) => Err(Failure::usage(problem)),
        };
        if let Err(failure) = obeyed {
            self.output.extend(render::note(self.renderer.style, RED, &failure.message));
        }
    }

    async fn obey(&mut self, command: Slash) -> Result<(), Failure> {
        let handle = self.session.handle();
        match command {
            Slash::Send(command) => handle.send(command).await?,
            Slash::Set(new) => self.set_goal(new).await?,
            Slash::Status => {
                self.goal()?;
                self.report(report::goal_lines).await?;
                self.list_queue();
            }
            Slash::Queue if handle.queue().is_empty() => {
                self.tell("No goal is queued. /goal --next OBJECTIVE adds one.")
            }
            Slash::Queue => self.list_queue(),
            Slash::Accept(flags) => self.accept_draft(&flags).await?,
            Slash::Pause => {
                let was_active = self.goal().is_ok_and(|goal| goal.status() == Status::Active);
                handle.send(Command::Pause).await?;
                if !self.status.is_busy() && !was_active {
                    self.open_goal()?;
                    self.tell("The goal is paused already.");
                }
            }
            Slash::PauseWithWords => {
                handle.send(Command::Pause).await?;
                self.tell(&format!("Taken as /goal pause; the other words are left out. {}", slash::AS_OBJECTIVE));
            }
            Slash::AddGate(command) => self.set_gates([self.goal()?.gates(), &[command]].concat()).await?,
            Slash::ListGates => self.list_gates(self.goal()?.gates()),
            Slash::RemoveGate(gate) => {
                let mut gates = self.open_goal()?.gates().to_vec();
                let at = (0..gates.len()).find(|at| gates[*at] == gate || (at + 1).to_string() == gate);
                gates.remove(
                    at.ok_or_else(|| Failure::usage(format!("There is no gate {gate}. /goal gate list shows them.")))?,
                );
                self.set_gates(gates).await?;
            }
            Slash::Budget(flags) => {
                let goal = self.open_goal()?;
                self.settings.check_cost_limit(flags.limits_cost())?;
                let (mut limits, spent) = (flags.limits(goal.limits()), goal.spent());
                handle.send(Command::SetLimits(limits)).await?;
                let used =
                    [text::plural(spent.rounds.into(), "round"), text::duration(spent.time), text::count(spent.tokens)];
                limits.cost =
                    limits.cost.filter(|_| spent.cost.paid.is_some() || self.settings.unpriced_worker().is_none());
                let paid = cost::words(spent.cost).map(|paid| format!(", {paid}")).unwrap_or_default();
                self.tell(&format!("Limits: {limits}. Used: {} tokens{paid}.", used.join(", ")));
            }
            Slash::Model(name) => self.model(&name).await?,
            Slash::Effort(level) => self.effort(&level).await?,
            Slash::Cache => self.report(report::cache_lines).await?,
            Slash::Sessions => self.report(|style, _| report::session_lines(style, LISTED_SESSIONS)).await?,
            Slash::Open(id) => self.switch_to(id).await?,
            Slash::Help => self.output.extend(help::lines(self.renderer.style)),
            Slash::Quit => self.leaving = true,
        }
        Ok(())
    }

    /// With no id, to a new session.
    async fn switch_to(&mut self, id: Option<String>) -> Result<(), Failure> {
        let (settings, can_ask) = (self.settings.clone(), self.is_live);
        let start = move || {
            let settings = settings.switched_to(id.as_deref())?;
            Ok((settings.session(can_ask)?, settings))
        };
        let (next, settings) = aside(start).await?;
        if self.open_goal().is_ok() {
            self.tell(&format!("The goal is paused and saved. To go back: /sessions {}", self.session.id()));
        }
        std::mem::replace(&mut self.session, next).close().await;
        tokio::spawn(std::mem::replace(&mut self.notifier, Notifier::new(&settings, &self.session)).close());
        (self.settings, self.renderer, self.status) = (settings, Renderer::new(Face::Repl), StatusLine::default());
        self.draft = None;
        self.greet().await
    }

    async fn set_gates(&mut self, gates: Vec<String>) -> Result<(), Failure> {
        self.session.handle().send(Command::SetGates(gates.clone())).await?;
        self.list_gates(&gates);
        Ok(())
    }

    fn list_gates(&mut self, gates: &[String]) {
        if gates.is_empty() {
            self.tell("There are no gates.");
        }
        let style = self.renderer.style;
        self.output.extend(
            (1..).zip(gates).flat_map(|(number, gate): (u32, _)| render::field(style, &format!("Gate {number}"), gate)),
        );
    }
}
