//! Records the work of another agent, which runs its own calls and waits for nobody.

use super::{
    Event,
    driver::{Driver, Mode, Step, Urgency},
    reports::Following,
};
use crate::{
    history::{Entry, Reply, Stamp},
    worker::Witnessed,
};

/// An agent's history is kept here only as evidence. Past either bound, most of it is set aside as compacted.
const MOST_MESSAGES: usize = 1000;
const MOST_TOKENS: u64 = 500_000;

impl Driver {
    pub(super) async fn witness(&mut self, witnessed: Witnessed, following: &mut Following) -> Step {
        match witnessed {
            Witnessed::CallBegan(call) => {
                self.show_start(&call);
                self.agents_calls.push(call);
                following.yields_to = Urgency::TimeUp;
                self.scan_before_command(following.yields_to).await?;
            }
            Witnessed::CallEnded(call, effect, output, span) => {
                self.agents_calls.retain(|open| open.id != call.id);
                // Each call enters the history with its result, so calls that run side by side need no order.
                self.record
                    .push(Entry::Reply(Reply { calls: vec![call.clone()], ..Reply::default() }), &mut self.journal);
                self.take_result(call, effect, Some(output), span);
                let transcript = self.record.history.transcript();
                if transcript.len() > MOST_MESSAGES || transcript.whole().tokens > MOST_TOKENS {
                    self.set_aside(transcript.len() / 4);
                }
            }
            Witnessed::Notice(text) => self.journal.emit(Event::Notice { text }),
            Witnessed::TurnBegins(_hold) => {
                self.scan_before_command(following.yields_to).await?;
                self.files
                    .tracker
                    .iter()
                    .for_each(|it| it.prepare(true, self.mode == Mode::Goal && self.settings.audits));
                self.commit().await?;
            }
            Witnessed::Remember(memory) => self.state.agent = Some(memory),
            Witnessed::Session { name, version, session, open } => {
                self.journal.emit(Event::Agent { name, version, session, open });
                self.commit().await?;
            }
            Witnessed::Compacted(tokens) => {
                self.set_aside(0);
                self.journal.emit(tokens.map_or_else(
                    || Event::Notice { text: "The agent has compacted its history.".into() },
                    |(before, after)| Event::Compacted { before, after },
                ));
            }
        }
        Ok(())
    }

    /// Ends an agent that is in the middle of its turn, with the calls that it has not finished.
    pub(super) fn stop_worker(&mut self) {
        self.worker.stop();
        self.is_mid_turn = false;
        self.set_writing(false);
        if self.state.agent.is_some() {
            // It may have changed files in ways that it has not told.
            self.files.disturbed_at = Some(Stamp::MAX);
        }
        for call in std::mem::take(&mut self.agents_calls) {
            self.show_end(&call, false, "Interrupted.".into(), None);
        }
    }

    /// Whether the agent has yet to get a message that is in the history.
    pub(super) fn has_unheard(&self) -> bool {
        self.state.agent.as_ref().is_some_and(|memory| !memory.unheard.is_empty())
    }

    /// Leaves about the last `kept` messages in the history.
    fn set_aside(&mut self, kept: usize) {
        let transcript = self.record.history.transcript();
        let older = transcript.entries().take(transcript.len().saturating_sub(kept) + 1);
        let first = older.enumerate().rfind(|(_, entry)| entry.reply().is_some()).map_or(0, |(at, _)| at);
        let history = self.record.history.restarted(transcript.entries().skip(first).cloned());
        self.record.replace(history, first, &mut self.journal);
    }
}
