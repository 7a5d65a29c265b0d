//! Time as the file system tells it. The system clock runs ahead of it by up to a tick.

use std::{
    fs::{File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    time::{Duration, Instant, SystemTime},
};

use crate::history::Stamp;

/// Longer than any kernel's tick.
const LONGEST_TICK: Duration = Duration::from_millis(20);
/// After its last heartbeat or save, a process that has died may have gone on for this many nanoseconds.
pub(super) const GRACE: Stamp = 500_000_000;

pub(crate) struct Clock(File);

impl Clock {
    pub(crate) fn new() -> io::Result<Self> {
        tempfile::tempfile().map(Self)
    }

    /// A stamp that no change so far exceeds, and that every later change does.
    ///
    /// Where files get exact times (macOS, Linux 6.13) this takes microseconds; elsewhere it waits out the tick.
    pub(crate) async fn now(&self) -> Stamp {
        let (stamp, pauses) = self.tick();
        for pause in pauses {
            tokio::time::sleep(pause).await;
        }
        stamp
    }

    /// [`Self::now`], for a thread that may block.
    pub(crate) fn now_blocking(&self) -> Stamp {
        let (stamp, pauses) = self.tick();
        pauses.for_each(std::thread::sleep);
        stamp
    }

    /// The time, and the pauses to make until it has passed.
    fn tick(&self) -> (Stamp, impl Iterator<Item = Duration>) {
        let (stamp, started) = (self.touch(), Instant::now());
        let pauses = std::iter::repeat(Duration::from_micros(200));
        (stamp, pauses.take_while(move |_| self.touch() == stamp && started.elapsed() < LONGEST_TICK))
    }

    /// The time, which a change that follows at once may share. A clock that fails makes everything stale.
    pub(super) fn touch(&self) -> Stamp {
        self.0.set_modified(SystemTime::UNIX_EPOCH).and_then(|()| self.0.metadata()).map_or(0, |file| changed_at(&file))
    }
}

/// The inode's change time, which unlike the modification time no program can set back.
pub(crate) fn changed_at(file: &Metadata) -> Stamp {
    file.ctime().saturating_mul(1_000_000_000).saturating_add(file.ctime_nsec())
}
