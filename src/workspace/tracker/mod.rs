//! The session's handle on its snapshots. A thread keeps them current while the model thinks.

mod authors;
mod engine;

use std::{
    io,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock, mpsc},
    time::Duration,
};

use tokio::{sync::oneshot, time::timeout};
use tokio_util::sync::CancellationToken;

pub(crate) use self::authors::LastWork;
use self::{
    authors::Authors,
    engine::{Depth, Engine},
};
use super::{
    Clock, Diff, FileError, Label, Location, Scan, Start, UndoError, UndoReport, UndoTarget, WorkspaceCopy,
    snapshot::{Gap, Snapshots},
};
use crate::{exec::Shell, history::Stamp, mutex::locked};

/// The longest that a command waits for the scan after the one before it.
const SCAN_TIMEOUT: Duration = Duration::from_millis(50);
/// After this many nanoseconds with no scan and no command, the user may have edited a file.
const MAX_IDLE_TIME: Stamp = 100_000_000;

type Job = Box<dyn FnOnce(&mut Engine) + Send>;

/// Each method queues its job at once, and jobs run in order. Dropping a future loses nothing.
#[derive(Clone)]
pub(crate) struct Tracker {
    shared: Arc<Shared>,
    /// The thread starts with the first job, and ends when the last clone is dropped.
    jobs: Arc<OnceLock<mpsc::Sender<Job>>>,
}

struct Shared {
    shell: Arc<Shell>,
    location: Location,
    progress: Mutex<Progress>,
}

/// What can be read while a job runs.
#[derive(Default)]
struct Progress {
    /// What has been found and not yet handed out.
    scan: Scan,
    authors: Authors,
    /// For the thread, once it starts.
    first_start: Start,
    /// Whether the first snapshot has been asked for, since the goal was set or the session was last idle.
    is_requested: bool,
    /// Whether that snapshot has been taken. No command runs before it.
    is_ready: bool,
    /// Whether the workspace is too large for a command to wait for a scan.
    is_large: bool,
    is_scan_queued: bool,
    /// Whether no command has run since the snapshot that ends a turn.
    is_between_turns: bool,
    command_ended_at: Stamp,
    /// Commands have followed each other with no scan between them.
    gap: Option<Gap>,
}

impl Tracker {
    /// `last_work` is what the session's last process was doing when it ended.
    pub(crate) fn new(shell: Arc<Shell>, location: Location, last_work: &mut Option<LastWork>) -> Self {
        let authors = Authors::after_restart(last_work, &location.store);
        let shared = Shared { shell, location, progress: Progress { authors, ..Progress::default() }.into() };
        Self { shared: shared.into(), jobs: Arc::default() }
    }

    pub(crate) fn clock(&self) -> &Arc<Clock> {
        &self.shared.location.clock
    }

    /// Turns to another goal. Its first snapshot is taken when it is requested or needed.
    pub(crate) fn begin(&self, start: Start) {
        self.expire();
        match self.jobs.get() {
            Some(_) => self.queue(move |engine| engine.begin(start)),
            None => locked(&self.shared.progress).first_start = start,
        }
    }

    /// The user may change files from now on, so the next command waits for a snapshot.
    pub(crate) fn expire(&self) {
        let mut progress = locked(&self.shared.progress);
        (progress.is_requested, progress.is_ready) = (false, false);
    }

    /// Says that a request is about to be sent, so that the model's thinking leaves time for a snapshot and a copy.
    pub(crate) fn prepare(&self, is_work: bool, will_audit: bool) {
        let mut progress = locked(&self.shared.progress);
        let (is_new, is_large) = (!std::mem::replace(&mut progress.is_requested, true), progress.is_large);
        // The user may have edited files during the review, and no command of a large workspace waits to find that out.
        let is_scan_due = is_large && is_work && std::mem::take(&mut progress.is_between_turns);
        drop(progress);
        if is_scan_due {
            self.queue(Engine::scan_in_background);
        }
        let prepares_copy = is_work && will_audit;
        if is_new || prepares_copy && is_large {
            self.queue(move |engine| engine.prepare(is_new, prepares_copy));
        }
    }

    /// Says whose changes follow: those of `label`, or else the user's. Returns the stamp after which that holds.
    pub(crate) fn set_author(&self, label: Option<Label>) -> Stamp {
        // A write that follows at once may share the clock's stamp.
        let at = self.clock().touch() - Stamp::from(label.is_some());
        locked(&self.shared.progress).authors.push(at, label);
        // The thread wakes, and begins its heartbeat.
        label.into_iter().for_each(|_| self.queue(|_| {}));
        at
    }

    /// Waits for the first snapshot, and in a small workspace briefly for a scan since the last command. After idle
    /// time, it there also saves the user's edits, which the command may overwrite.
    ///
    /// Leaves `touched` and `violations` empty.
    pub(crate) fn before_command(&self) -> impl Future<Output = Result<Scan, FileError>> + Send + use<> {
        let tracker = self.clone();
        async move {
            let (is_ready, is_scan_due, idle_depth) = {
                let progress = locked(&tracker.shared.progress);
                let idle_depth = progress.select_idle_depth(tracker.clock().touch());
                (progress.is_ready, !progress.is_large && progress.is_behind(), idle_depth)
            };
            if !is_ready {
                tracker.run(Engine::make_ready).await?;
            } else if let Some(depth) = idle_depth {
                tracker.run(move |engine| engine.update(Stamp::MAX, depth).map(drop)).await?;
            } else if is_scan_due {
                _ = timeout(SCAN_TIMEOUT, tracker.wait_for_jobs()).await;
            }
            let (now, mut progress) = (tracker.clock().touch(), locked(&tracker.shared.progress));
            progress.is_between_turns = false;
            if progress.is_behind() {
                progress.gap = Some(Gap { since: progress.gap.map_or(progress.scan.at, |gap| gap.since), until: now });
            }
            Ok(progress.take_scan())
        }
    }

    /// What has been found so far, with `touched` and `violations` empty.
    pub(crate) fn take_scan(&self) -> Scan {
        locked(&self.shared.progress).take_scan()
    }

    /// Only a scan between two commands sees a file that one creates and the next deletes.
    pub(crate) fn after_command(&self) {
        let mut progress = locked(&self.shared.progress);
        progress.command_ended_at = self.clock().touch();
        if !std::mem::replace(&mut progress.is_scan_queued, true) {
            drop(progress);
            self.queue(Engine::scan_in_background);
        }
    }

    /// Takes a snapshot. It scans first, unless a scan began after `since`.
    pub(crate) fn scan(&self, since: Stamp) -> impl Future<Output = Result<Scan, FileError>> + Send + use<> {
        locked(&self.shared.progress).is_between_turns = true;
        let survey = self.run(move |engine| {
            let snapshots = engine.update(since, Depth::Full)?;
            let violations = snapshots.protection.find_violations(&snapshots.scope, snapshots.index.scanned_at);
            Ok::<_, FileError>((snapshots.touched(), violations))
        });
        let shared = self.shared.clone();
        async move {
            survey.await.map(|(touched, violations)| Scan {
                touched,
                violations,
                ..locked(&shared.progress).take_scan()
            })
        }
    }

    /// The changes since the goal was set. It scans first, unless a scan began after `since`.
    pub(crate) fn diff(&self, since: Stamp) -> impl Future<Output = Result<Diff, FileError>> + Send + use<> {
        let secrets = self.shared.shell.secrets.clone();
        self.read(since, move |snapshots| Diff::new(snapshots, snapshots.differences(), &secrets))
    }

    /// The changes of the latest turn that changed a file.
    pub(crate) fn diff_last_turn(&self) -> impl Future<Output = Result<Diff, FileError>> + Send + use<> {
        let secrets = self.shared.shell.secrets.clone();
        self.run(move |engine| super::undo::diff_last_turn(engine.update(Stamp::MAX, Depth::Full)?, &secrets))
    }

    /// What the goal has changed that no diff shows, as of the latest snapshot.
    pub(crate) fn find_side_effects(&self) -> impl Future<Output = Result<Vec<String>, FileError>> + Send + use<> {
        self.read(Stamp::MIN, super::side_effects::find_side_effects)
    }

    /// Must follow a [`scan`](Self::scan). Its changes get `label`, with the goal of those that it reverts.
    pub(crate) fn undo(
        &self,
        target: UndoTarget,
        label: Label,
    ) -> impl Future<Output = Result<UndoReport, UndoError>> + Send + use<> {
        self.run(move |engine| engine.undo(target, label))
    }

    /// A copy of the latest snapshot, if that was scanned after `since`. Dropping the future stops the copying.
    pub(crate) fn copy(
        &self,
        since: Stamp,
        has_baseline: bool,
        target_directory: Option<PathBuf>,
    ) -> impl Future<Output = io::Result<WorkspaceCopy>> + Send + use<> {
        let stop = CancellationToken::new();
        let stop_on_drop = stop.clone().drop_guard();
        let copy = self.run(move |engine| engine.copy(since, has_baseline, target_directory, &stop));
        async move { (copy.await, stop_on_drop).0 }
    }

    /// The files of `copy` that git does not ignore, and that differ from the snapshot or were written after `since`.
    pub(crate) fn find_modified(
        &self,
        copy: Arc<WorkspaceCopy>,
        since: Stamp,
    ) -> impl Future<Output = Result<Vec<String>, FileError>> + Send + use<> {
        self.read(Stamp::MIN, move |snapshots| copy.find_modified(snapshots, since))
    }

    /// Gives the files of `copy` the snapshot's content again.
    pub(crate) fn restore(
        &self,
        copy: Arc<WorkspaceCopy>,
    ) -> impl Future<Output = Result<(), FileError>> + Send + use<> {
        self.read(Stamp::MIN, move |snapshots| copy.restore(snapshots))
    }

    /// Ready once the earlier jobs have ended and the store is unlocked.
    pub(crate) async fn close(&self) {
        if self.jobs.get().is_some() {
            self.queue(Engine::close);
            _ = self.wait_for_jobs().await;
        }
    }

    /// Reads the latest snapshot, once that is of a scan after `since`.
    pub(super) fn read<T: Send + 'static, F: FnOnce(&Snapshots) -> T + Send + 'static>(
        &self,
        since: Stamp,
        read: F,
    ) -> impl Future<Output = Result<T, FileError>> + Send + use<T, F> {
        self.run(move |engine| engine.update(since, Depth::Full).map(|snapshots| read(snapshots)))
    }

    fn wait_for_jobs(&self) -> impl Future<Output = Result<(), FileError>> + Send + use<> {
        self.run(|_| Ok(()))
    }

    fn run<T, E, F>(&self, job: F) -> impl Future<Output = Result<T, E>> + Send + use<T, E, F>
    where
        T: Send + 'static,
        E: From<FileError> + Send + 'static,
        F: FnOnce(&mut Engine) -> Result<T, E> + Send + 'static,
    {
        let ((sender, result), shared) = (oneshot::channel(), self.shared.clone());
        self.queue(move |engine| _ = sender.send(job(engine)));
        let describe = move |_| FileError::at(&shared.location.store)(io::Error::other("its thread is not running"));
        async { result.await.map_err(describe)? }
    }

    fn queue(&self, job: impl FnOnce(&mut Engine) + Send + 'static) {
        let start_thread = || {
            let ((sender, jobs), shared) = (mpsc::channel(), self.shared.clone());
            _ = std::thread::Builder::new().name("snapshots".into()).spawn(move || Engine::new(shared).run(&jobs));
            sender
        };
        _ = self.jobs.get_or_init(start_thread).send(Box::new(job));
    }
}

impl Progress {
    fn is_behind(&self) -> bool {
        self.scan.at < self.command_ended_at
    }

    /// The snapshot that a command needs at `now`, if the user has had time to edit files.
    fn select_idle_depth(&self, now: Stamp) -> Option<Depth> {
        let idle_time = now.saturating_sub(self.scan.at.max(self.command_ended_at));
        let is_due = !self.is_large && idle_time > MAX_IDLE_TIME && self.authors.current().is_none();
        is_due.then_some(if self.is_between_turns { Depth::Full } else { Depth::Quick })
    }

    /// No `await` may follow it, or a future that is dropped would lose changes.
    fn take_scan(&mut self) -> Scan {
        let next = Scan { at: self.scan.at, ..Scan::default() };
        let mut scan = std::mem::replace(&mut self.scan, next);
        scan.changes.sort_by_key(|change| change.at);
        scan
    }
}
