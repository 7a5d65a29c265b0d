//! The worker's turn: what it is told, and when it has ended.

use serde_json::json;

use super::{
    Activity, Event,
    driver::{Driver, Halt, Mode, Step, Urgency},
    state::Unread,
};
use crate::{
    exec::Shell,
    goal::{Briefing, Input, Status},
    history::{Entry, Note, Observation, REMARK, guess_tokens},
    prompts,
    provider::{Carrier, Fork, Purpose},
    text,
    worker::Worked,
};

const CALL_AS_TEXT: &str = "The model wrote a tool call as text, so it was not run. If that goes on, check the \
    server's tool-call parser and chat template.";

impl Driver {
    /// Tells the worker what is new, and lets it work until it can be told more.
    pub(super) async fn work(&mut self) -> Step {
        self.journal.turn_to(Activity::Working);
        self.run_setup().await?;
        self.suit_the_provider();
        self.deliver_instructions().await?;
        self.deliver().await?;
        let worker = self.worker.clone();
        let worked = self.follow(Urgency::Edit, |task| worker.work(task)).await;
        if self.state.agent.is_some() {
            // It may have written files in calls that it has not reported.
            self.state.judge.end_command(self.files.clock.now().await);
        }
        let worked = worked??;
        self.is_mid_turn = worked == Worked::MidTurn;
        if self.repeats.count_step(worked == Worked::CutOff) {
            self.state.unread.push(Unread::CutOff);
            return Err(Halt::Failed(
                "Three replies in a row were cut off by the output limit. Raise that limit.".into(),
            ));
        } else if worked == Worked::CutOff {
            self.state.unread.push(Unread::CutOff);
            self.journal.emit(Event::Notice { text: "The reply was cut off by the output limit.".into() });
        }

        if worked == Worked::CallAsText {
            self.journal.emit(Event::Notice { text: CALL_AS_TEXT.into() });
            if self.repeats.count_call_as_text() && self.repeats.overrun().is_none() {
                self.state.unread.push(Unread::CallAsText);
            }
        }

        let overrun = self.repeats.overrun();
        if overrun.is_some() {
            self.stop_worker();
        }
        let is_to_be_read = |unread: &Unread| match unread {
            Unread::Job(..) => overrun.is_none(),
            Unread::Goal => self.mode == Mode::Goal,
            Unread::User(_) | Unread::CutOff | Unread::CallAsText | Unread::Undone(_) => true,
        };
        let has_news = self.state.active_goal().is_some_and(|goal| goal.has_briefing()) || self.has_unheard();
        if (matches!(worked, Worked::TurnEnded | Worked::CallAsText) || overrun.is_some())
            && !has_news
            && !self.state.unread.iter().any(is_to_be_read)
        {
            overrun.into_iter().for_each(|text| self.journal.emit(Event::Notice { text: text.into() }));
            self.repeats.begin_turn();
            self.mode = if self.mode == Mode::Chat { Mode::Idle } else { self.mode };
            self.apply(Input::TurnEnded(self.jobs.state()));
        }
        Ok(())
    }

    pub(super) async fn compact(&mut self) -> Step {
        let worker = self.worker.clone();
        Ok(self.follow(Urgency::Edit, |task| worker.compact(task)).await??)
    }

    /// It is a fork, so that a resumed worker does not find itself told to stop.
    pub(super) async fn wrap_up(&mut self) -> Step {
        let (worker, fork) = (self.worker.clone(), Fork::new(Purpose::WrapUp, prompts::WRAP_UP.trim().into()));
        let answer = self.follow(Urgency::Stop, |task| worker.answer(task, fork)).await?.ok().flatten();
        if let Some(text) =
            answer.map(|completion| completion.reply.answer().to_owned()).filter(|text| !text.is_empty())
        {
            self.journal.emit(Event::WrapUp { text });
        }
        self.apply(Input::WrappedUp);
        Ok(())
    }

    /// Adds to the history what the worker has yet to be told.
    async fn deliver(&mut self) -> Step {
        let briefing_due = self.state.active_goal().is_some_and(|goal| goal.has_briefing());
        let from_harness =
            self.state.unread.iter().any(|unread| {
                matches!(unread, Unread::Job(..) | Unread::CutOff | Unread::CallAsText | Unread::Undone(_))
            });
        let has_no_prompt = self.state.unread.is_empty() && !self.has_unheard() && !self.is_mid_turn;
        let unprompted = has_no_prompt && self.record.history.transcript().ends_turn();
        let mut carrier = Carrier::User;
        if briefing_due || from_harness || unprompted {
            let (worker, history) = (self.worker.clone(), self.record.history.clone());
            let choice =
                if briefing_due || unprompted { worker.continuation_carrier(history) } else { worker.carrier(history) };
            carrier = self.watch(Urgency::Edit, choice).await?;
        }

        let is_new = self.state.unread.iter().any(|unread| matches!(unread, Unread::Goal));
        if let Some(goal) = self.state.goal.as_mut().filter(|goal| goal.status() == Status::Active) {
            let resumed = unprompted.then(|| Briefing { resumed: true, ..Briefing::default() });
            if let Some(briefing) = goal.take_briefing().or(resumed).filter(|_| !is_new) {
                let text = self.settings.prompts.continuation(goal, &briefing);
                // What the harness says of protected files is no output.
                let failed =
                    briefing.feedback.and_then(|it| it.gate).filter(|gate| goal.gates().contains(&gate.command));
                let at = self.state.judge.gates_ended_at;
                let observed =
                    failed.map(|gate| Observation { command: gate.command, output: gate.output, gate: true, at });
                self.tell(Entry::Note(Note { observed, ..carrier.note(text) }));
            }
        }
        for unread in std::mem::take(&mut self.state.unread) {
            let entry = match (unread, self.state.active_goal()) {
                (Unread::Goal, Some(goal)) => {
                    let values = json!({
                        "objective": goal.objective(), "gates": goal.gates(), "protected": goal.protected(),
                        "kept": goal.kept(), "requirements": prompts::numbered(goal.requirements()),
                        "missing": self.list_missing_directories(),
                    });
                    Entry::User(prompts::fill(prompts::GOAL, values))
                }
                (Unread::Goal, None) => {
                    self.state.unread.push(Unread::Goal);
                    continue;
                }
                (Unread::User(message), _) => {
                    let message = self.fit(message);
                    self.state.remember(&message);
                    Entry::User(message)
                }
                (Unread::Job(id, job), _) => {
                    let note = carrier.note(prompts::job_exit(id, &job));
                    Entry::Note(Note { observed: Some(job), ..note })
                }
                (Unread::CallAsText, _) => Entry::Note(carrier.note(prompts::CALL_AS_TEXT.trim().into())),
                (Unread::Undone(text), _) => Entry::Note(carrier.note(text)),
                (Unread::CutOff, _) => Entry::Note(carrier.note(prompts::CUT_OFF.trim().into())),
            };
            self.tell(entry);
        }
        Ok(())
    }

    fn tell(&mut self, message: Entry) {
        self.state.agent.iter_mut().for_each(|memory| memory.unheard.push(message.text().into()));
        self.record.push(message, &mut self.journal);
    }

    /// A paste that would fill the window goes to a file, and the worker gets its two ends.
    fn fit(&mut self, message: String) -> String {
        let Some(window) = self.worker.window().tokens().filter(|window| guess_tokens(&message) > window / 2) else {
            return message;
        };
        let save = |shell: &Shell| shell.save_long_text("message-", ".txt", &shell.secrets.hide(message.clone()));
        let location = self.files.shell.as_deref().map(save).unwrap_or_default();
        let cut = format!("too long for the model's window, and was cut in the middle{location}");
        self.journal.emit(Event::Notice { text: format!("The message is {cut}.") });
        format!(
            "{}\n{REMARK}this message is {cut}]",
            text::ends(&message, usize::try_from(window / 4).unwrap_or(usize::MAX))
        )
    }
}
