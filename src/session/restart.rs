//! Mends what the last process left unfinished.

use super::{driver::Driver, state::Unread};
use crate::{
    goal::Input,
    history::{Entry, Observation, REMARK, Reply, Stamp, with_calls},
    tools,
    workspace::LegacyGoal,
};

impl Driver {
    pub(super) fn recover_from_restart(&mut self, legacy: Option<LegacyGoal>) {
        self.record.close_calls(&mut self.journal);
        for (id, command) in std::mem::take(&mut self.state.jobs) {
            self.state.judge.forget_results();
            let output = format!("{REMARK}It was killed when the harness was restarted.]");
            self.state.unread.push(Unread::Job(id, Observation { command, output, gate: false, at: Stamp::MIN }));
        }
        self.recall_results();
        self.apply(Input::Restarted);
        self.publish_queue();
        self.track_goal(self.state.goal.is_some() && self.state.scanned_at > 0, legacy);
    }

    /// A call that only repeats a result from before the restart is still no progress.
    fn recall_results(&mut self) {
        let entries = self.record.compacted().chain(self.record.history.transcript().entries());
        let mut is_in_goal = false;
        for (entry, call) in with_calls(entries) {
            let (Entry::Result(result), Some(call)) = (entry, call) else { continue };
            is_in_goal |= result.seen.as_ref().is_some_and(|seen| seen.at >= self.state.goal_set_at);
            if is_in_goal {
                self.repeats.is_new(tools::fingerprint(call, if result.seen.is_some() { &result.text } else { "" }));
            }
        }
    }

    /// One provider's reasoning fields and signatures are errors to another. A session that is only looked at keeps them.
    pub(super) fn suit_the_provider(&mut self) {
        let (url, model) = &self.settings.served_by;
        let before = self.state.served_by.replace((url.clone(), model.clone()));
        if before.is_some_and(|before| before.0 != *url && before.1 != *model) {
            let plain = self.record.history.transcript().entries().cloned().map(|entry| match entry {
                Entry::Reply(Reply { text, calls, .. }) => Entry::Reply(Reply { text, calls, ..Reply::default() }),
                entry => entry,
            });
            self.record.replace(self.record.history.restarted(plain), 0, &mut self.journal);
        }
    }
}
