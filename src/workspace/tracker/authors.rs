//! Who was working when, so that an undo leaves the user's changes alone.

use std::{path::Path, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    history::Stamp,
    workspace::{Label, changed_at, clock::GRACE, snapshot::HEARTBEAT},
};

pub(super) const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(250);

/// The worker's latest call or turn. It is stored with the session, for the changes that no snapshot has yet.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct LastWork {
    pub(crate) label: Label,
    /// When it began, if it is running, and otherwise when it ended.
    pub(crate) at: Stamp,
    pub(crate) is_running: bool,
}

#[derive(Default)]
pub(super) struct Authors {
    /// Each author, with the stamp after which the changes are theirs. `None` is the user.
    periods: Vec<(Stamp, Option<Label>)>,
    /// The work that was running when the last process died, until a snapshot has its changes.
    interrupted: Option<Label>,
}

impl Authors {
    /// What was written once the last process was dead is the user's.
    pub(super) fn after_restart(last_work: &mut Option<LastWork>, store: &Path) -> Self {
        let Some(LastWork { label, at, is_running }) = last_work else { return Self::default() };
        let interrupted = std::mem::take(is_running).then_some(*label);
        if interrupted.is_some() {
            let last_seen = store.join(HEARTBEAT).metadata().map_or(*at, |file| changed_at(&file).max(*at));
            *at = last_seen.saturating_add(GRACE);
        }
        Self { periods: vec![(Stamp::MIN, Some(*label)), (*at, None)], interrupted }
    }

    pub(super) fn current(&self) -> Option<Label> {
        self.periods.last()?.1
    }

    pub(super) fn push(&mut self, after: Stamp, label: Option<Label>) {
        self.periods.push((after, label));
    }

    /// For a deletion, `at` is the time of the latest write to its directory, which after a crash may be the user's.
    /// It then counts as the worker's, or no undo could restore the file.
    pub(super) fn find(&self, at: Stamp, is_deletion: bool) -> Option<Label> {
        self.periods.iter().rfind(|(after, _)| *after < at)?.1.or(self.interrupted.filter(|_| is_deletion))
    }

    /// Every write up to `at` is in a snapshot.
    pub(super) fn forget_until(&mut self, at: Stamp) {
        self.interrupted = None;
        self.periods.drain(..self.periods.iter().rposition(|(after, _)| *after <= at).unwrap_or(0));
    }
}
