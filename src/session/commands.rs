//! How each command is carried out.

use serde_json::json;

use super::{
    Command, Event, Refusal,
    driver::{Driver, Mode, Urgency},
    files::NO_WORKSPACE,
    inbox::Order,
    state::Unread,
};
use crate::{
    goal::{Goal, Input, Limits, Status, clean_objective},
    prompts,
    provider::{Fork, Progress, Purpose},
    text,
    verify::find_missing_program,
    worker::{Report, Reporter, Task},
    workspace::UndoTarget,
};

const NO_GOAL: &str = "There is no goal. Set one first.";

impl Driver {
    pub(super) fn obey(&mut self, order: Order) -> Urgency {
        match order {
            Order::Command(command, caller) => {
                let outcome = self.carry_out(command).map_err(Refusal);
                let reply = outcome.clone().map(drop);
                let unheard = caller.map_or(Err(reply.clone()), |caller| caller.send(reply));
                if let Err(Err(Refusal(text))) = unheard {
                    self.journal.emit(Event::Error { text });
                }
                outcome.unwrap_or(Urgency::None)
            }
            Order::WhenIdle(waiter) => {
                self.inbox.idle_waiters.push(waiter);
                Urgency::News
            }
            Order::Close => {
                self.inbox.is_closed = true;
                self.pause()
            }
        }
    }

    fn carry_out(&mut self, command: Command) -> Result<Urgency, String> {
        Ok(match command {
            Command::SetGoal(goal) => self.set_goal(*goal)?,
            Command::Enqueue(goal) => self.enqueue(*goal)?,
            Command::ClearQueue => self.clear_queue(),
            Command::Draft(wish) => self.ask_for_draft(&wish)?,
            Command::Pause => self.pause(),
            Command::Clear => {
                self.log_stop();
                self.state.goal.take().ok_or(NO_GOAL)?;
                self.state.unread.retain(|unread| !matches!(unread, Unread::Goal));
                self.time.publish(None);
                self.mode = Mode::Stopped;
                self.journal.emit(Event::Notice { text: "The goal is cleared.".into() });
                self.pause()
            }
            Command::Resume if self.is_queue_due() => self.advance_queue()?,
            Command::Resume => self.resume()?,
            Command::Edit(objective) => {
                self.open_goal()?;
                self.apply(Input::Edit(clean_objective(&objective).map_err(|error| error.to_string())?));
                self.journal.emit(Event::Notice { text: "The objective is changed.".into() });
                if self.mode == Mode::Chat { Urgency::News } else { Urgency::Edit }
            }
            Command::SetGates(gates) => {
                self.check_gates(&gates)?;
                self.warn_of_missing_programs(&gates);
                self.amend(Input::SetGates(gates))?
            }
            Command::Require(text) => {
                let text =
                    clean_objective(&text).map_err(|error| error.to_string().replace("objective", "requirement"))?;
                self.amend(Input::Require(text))?
            }
            Command::Drop(id) => {
                if !self.open_goal()?.checklist().can_remove(id) {
                    return Err(format!("There is no requirement {id} that can be dropped."));
                }
                self.amend(Input::Drop(id))?
            }
            Command::SetLimits(limits) => {
                self.state.goal.as_ref().ok_or(NO_GOAL)?;
                self.apply(Input::SetLimits(limits));
                Urgency::News
            }
            Command::SetModel(model) => self.set_model(model)?,
            Command::SetEffort(effort) => self.set_effort(effort)?,
            Command::SetSettings(settings) => {
                self.journal.replace_settings(&settings);
                Urgency::None
            }
            Command::Say(message) => self.say(message),
            Command::Ask(question) => self.ask(&question),
            Command::Compact if self.state.agent.is_some() => {
                return Err("The agent compacts its history by itself.".into());
            }
            Command::Compact if self.record.history.transcript().len() < 2 => {
                return Err("There is nothing to compact yet.".into());
            }
            Command::Compact => {
                self.inbox.compaction_asked = true;
                Urgency::News
            }
            Command::Diff => self.ask_for_diff()?,
            Command::Undo(round) => self.ask_to_undo(UndoTarget { goal: None, round })?,
            Command::UndoGoal(goal, round) => self.ask_to_undo(UndoTarget { goal: Some(goal), round })?,
            Command::Approve(yes) => {
                self.inbox.approval.take().into_iter().for_each(|answer| _ = answer.send(yes));
                Urgency::None
            }
        })
    }

    pub(super) fn pause(&mut self) -> Urgency {
        self.apply(Input::Pause);
        if self.mode != Mode::Ending {
            self.mode = Mode::Stopped;
        }
        (self.inbox.compaction_asked, self.inbox.wish) = (false, None);
        self.inbox.aside.abort_all();
        Urgency::Stop
    }

    fn open_goal(&self) -> Result<&Goal, &'static str> {
        let goal = self.state.goal.as_ref().ok_or(NO_GOAL)?;
        if goal.status() == Status::Met { Err("The goal is met. Set a new one.") } else { Ok(goal) }
    }

    pub(super) fn check_gates(&self, gates: &[String]) -> Result<(), &'static str> {
        match gates {
            [_, ..] if self.files.shell.is_none() => Err(NO_WORKSPACE),
            // An unset variable in a script gives one, and it would pass for proof.
            _ if gates.iter().any(|gate| gate.trim().is_empty()) => {
                Err("A gate is empty. Give a command that can fail.")
            }
            _ => Ok(()),
        }
    }

    /// It is no error, since the goal may be to create or install the program.
    fn warn_of_missing_programs(&mut self, gates: &[String]) {
        let Some(shell) = self.files.shell.clone() else { return };
        for program in gates.iter().filter_map(|gate| find_missing_program(gate, &shell.workspace)) {
            let text = format!(
                "A gate runs `{program}`, which does not exist. Unless the goal creates it, that gate cannot pass: \
                 check its spelling and PATH."
            );
            self.journal.emit(Event::Notice { text });
        }
    }

    /// Changes the gates or the requirements, which may reopen a goal that is met.
    fn amend(&mut self, change: Input) -> Result<Urgency, String> {
        let (before, mode) = (self.state.goal.clone().ok_or(NO_GOAL)?, self.mode);
        self.apply(change);
        self.state.judge.forget_gate_files();
        if before.status() == Status::Met && self.mode == Mode::Goal {
            self.emit_goal(true);
            self.go_on(mode);
        } else if let Some(goal) = self.state.goal.as_ref().filter(|goal| goal.requirements() != before.requirements())
        {
            self.journal.emit(Event::Requirements { requirements: goal.requirements().into() });
        }
        Ok(Urgency::Steering)
    }

    pub(super) fn set_goal(&mut self, goal: Goal) -> Result<Urgency, String> {
        self.check_gates(goal.gates())?;
        self.files.check_protection(&goal)?;
        self.log_new_goal();
        self.state.unread.retain(|unread| !matches!(unread, Unread::Goal | Unread::CutOff | Unread::CallAsText));
        self.state.unread.push(Unread::Goal);
        self.state.judge.begin_goal(self.state.goal_set_at);
        (self.state.said, self.repeats) = Default::default();
        self.jobs.begin_round();
        // The time until now is not the new goal's.
        self.time.lap();
        let (round, gates) = (goal.spent().rounds, goal.gates().to_vec());
        (self.state.goal, self.mode) = (Some(goal), Mode::Goal);
        self.track_goal(false, None);
        self.count_time();
        self.emit_goal(false);
        self.warn_of_missing_programs(&gates);
        self.journal.emit(Event::Round { round });
        Ok(Urgency::Stop)
    }

    fn emit_goal(&mut self, resumed: bool) {
        let Some(goal) = &self.state.goal else { return };
        let (session, objective, gates) = (self.journal.id.clone(), goal.objective().into(), goal.gates().into());
        let limits = Limits { cost: goal.limits().cost.filter(|_| self.recipe.counts_cost()), ..goal.limits() };
        self.journal.emit(Event::Goal { session, objective, gates, limits, resumed });
        if goal.guards_files() {
            self.journal.emit(Event::Protection { protected: goal.protected().into(), kept: goal.kept().into() });
        }
        if !goal.requirements().is_empty() {
            self.journal.emit(Event::Requirements { requirements: goal.requirements().into() });
        }
        self.warn_of_other_goals();
    }

    fn resume(&mut self) -> Result<Urgency, String> {
        if self.open_goal()?.status() == Status::Active {
            return Err("The goal is active already.".into());
        }
        self.emit_goal(true);
        // If a limit is still reached, the goal ends again at once.
        let before = std::mem::replace(&mut self.mode, Mode::Goal);
        let round = self.open_goal()?.spent().rounds;
        self.apply(Input::Resume);
        if self.state.active_goal().is_some_and(|goal| goal.spent().rounds == round) {
            self.journal.emit(Event::RoundResumed { round });
        }
        self.go_on(before);
        Ok(if self.mode == Mode::Goal { Urgency::News } else { Urgency::Stop })
    }

    /// Picks the goal up from the mode that the session was in.
    fn go_on(&mut self, before: Mode) {
        if before == Mode::Chat || self.state.unread.iter().any(|unread| matches!(unread, Unread::User(_))) {
            // The worker has yet to answer, so the turn cannot be judged.
            self.apply(Input::Unanswered);
        }
        self.repeats.begin_turn();
        self.files.disturbed_at = None;
    }

    fn say(&mut self, message: String) -> Urgency {
        if message.trim().is_empty() {
            return Urgency::None;
        } else if self.state.title.is_empty() {
            self.state.title = text::one_line(&message, 200);
        }
        self.log_message(&message);
        self.apply(Input::UserMessage);
        self.state.unread.push(Unread::User(message));
        if !matches!(self.mode, Mode::Goal | Mode::Chat) {
            self.begin_chat();
        }
        Urgency::Steering
    }

    pub(super) fn begin_chat(&mut self) {
        self.mode = Mode::Chat;
        self.state.interlude_count += 1;
    }

    /// A side question is a fork that runs beside the goal, and is not counted toward it.
    fn ask(&mut self, question: &str) -> Urgency {
        let fork = Fork::new(Purpose::Side, prompts::fill(prompts::SIDE, json!({"question": question})));
        let ((reporter, mut reports), worker) = (Reporter::new(), self.worker.clone());
        let (history, memory) = (self.record.history.clone(), self.state.agent.clone().unwrap_or_default());
        let task = Task { history, keep: Default::default(), memory, reporter };
        self.inbox.aside.spawn(async move {
            let mut events = Vec::new();
            let listen = async {
                while let Some(report) = reports.recv().await {
                    if let Report::Link(Progress::Answered(record)) = report {
                        events.push(Event::Request(record));
                    }
                }
            };
            let (answer, ()) = tokio::join!(worker.answer(task, fork), listen);
            events.push(match answer.map(|answer| answer.map(|completion| completion.reply.answer().to_owned())) {
                Ok(Some(text)) if !text.is_empty() => Event::Side { text },
                Ok(_) => Event::Error { text: "No side answer: the model called a tool instead; ask again".into() },
                Err(error) => Event::Error { text: format!("No side answer: {error}") },
            });
            events
        });
        Urgency::None
    }
}
