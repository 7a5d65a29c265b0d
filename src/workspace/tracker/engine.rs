//! The thread that owns a session's snapshots.

use std::{
    fs::OpenOptions,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use tokio_util::sync::CancellationToken;

use super::{Job, Progress, Shared, authors::HEARTBEAT_INTERVAL};
use crate::{
    history::Stamp,
    mutex::locked,
    workspace::{
        Change, FileError, Label, Scan, Start, UndoError, UndoReport, UndoTarget, WorkspaceCopy,
        copy::PartialCopy,
        snapshot::{HEARTBEAT, Snapshots, prune},
        undo::{self, Selection},
    },
};

/// With more paths, no command waits for a scan, and the audit's copy is prepared ahead of time.
const MAX_SMALL_PATH_COUNT: usize = 2000;
/// What a request gets to leave in, before a snapshot competes with it.
const REQUEST_HEAD_START: Duration = Duration::from_millis(1);
/// So many files are copied between two looks for a job.
const COPY_BATCH_FILES: usize = 64;

/// Which written files a snapshot saves.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    /// Those of up to 1 MB, or a growing log would be saved after each command.
    Quick,
    Full,
}

pub(super) struct Engine {
    shared: Arc<Shared>,
    start: Start,
    snapshots: Option<Snapshots>,
    /// Whether the latest scan has found writes that are in no snapshot.
    has_unsaved_writes: bool,
    /// The next audit's copy, and whether it has files left to prepare.
    copy: Option<(PartialCopy, bool)>,
    is_pruned: bool,
}

impl Engine {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let start = std::mem::take(&mut locked(&shared.progress).first_start);
        Self { shared, start, snapshots: None, has_unsaved_writes: false, copy: None, is_pruned: false }
    }

    pub(super) fn run(mut self, jobs: &Receiver<Job>) {
        let mut next_heartbeat = Instant::now();
        loop {
            let is_working = locked(&self.shared.progress).authors.current().is_some();
            if is_working && Instant::now() >= next_heartbeat {
                let path = self.shared.location.store.join(HEARTBEAT);
                let file = OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path);
                _ = file.and_then(|mut file| file.write_all(b"1"));
                next_heartbeat = Instant::now() + HEARTBEAT_INTERVAL;
            }
            let timeout = match self.copy {
                Some((_, true)) => Duration::ZERO,
                _ if is_working => next_heartbeat.saturating_duration_since(Instant::now()),
                _ => Duration::MAX,
            };
            match jobs.recv_timeout(timeout) {
                Ok(job) => job(&mut self),
                Err(RecvTimeoutError::Timeout) => self.prepare_batch(),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    pub(super) fn begin(&mut self, start: Start) {
        if self.snapshots.is_some() {
            // What the earlier goal's worker wrote last must be in its own snapshots.
            _ = self.update(Stamp::MAX, Depth::Full);
        }
        self.close();
        self.start = start;
        let mut progress = locked(&self.shared.progress);
        (progress.is_ready, progress.gap) = (false, None);
    }

    pub(super) fn close(&mut self) {
        (self.snapshots, self.copy) = (None, None);
    }

    /// An error is reported when a command needs the snapshot.
    pub(super) fn prepare(&mut self, is_first_request: bool, prepares_copy: bool) {
        if is_first_request {
            std::thread::sleep(REQUEST_HEAD_START);
            _ = self.make_ready();
        }
        if prepares_copy && self.copy.is_none() && locked(&self.shared.progress).is_large {
            self.copy = PartialCopy::new(&self.shared.shell, true).ok().map(|copy| (copy, true));
        }
        if !std::mem::replace(&mut self.is_pruned, true)
            && let Some(store) =
                self.shared.location.store.parent().filter(|_| self.shared.location.is_stored).map(PathBuf::from)
        {
            _ = std::thread::Builder::new().spawn(move || prune(&store));
        }
    }

    /// After an error the copy is dropped. The audit then meets that error itself, or finds that it has passed.
    fn prepare_batch(&mut self) {
        if let Some(((mut copy, _), snapshots)) =
            self.copy.take_if(|(_, has_more)| *has_more).zip(self.snapshots.as_ref())
        {
            self.copy = copy.prepare(snapshots, COPY_BATCH_FILES).ok().map(|has_more| (copy, has_more));
        }
    }

    pub(super) fn make_ready(&mut self) -> Result<(), FileError> {
        if !locked(&self.shared.progress).is_ready {
            self.update(Stamp::MAX, Depth::Full)?;
            locked(&self.shared.progress).is_ready = true;
        }
        Ok(())
    }

    pub(super) fn scan_in_background(&mut self) {
        locked(&self.shared.progress).is_scan_queued = false;
        if self.update(Stamp::MAX, Depth::Quick).is_err() {
            // The next command tries again, and pauses the goal if the store still fails.
            locked(&self.shared.progress).is_ready = false;
        }
    }

    /// Scans, unless a scan began after `since`, and saves what was written.
    pub(super) fn update(&mut self, since: Stamp, depth: Depth) -> Result<&mut Snapshots, FileError> {
        let (progress, mut is_scanned) = (&self.shared.progress, None);
        let snapshots = match &mut self.snapshots {
            Some(snapshots) => snapshots,
            slot => {
                let began = self.shared.location.clock.touch();
                let (snapshots, Scan { changes, notices, .. }) = Snapshots::open(&self.shared.location, &self.start)?;
                is_scanned = Some(snapshots.index.scanned_at >= began);
                let mut progress = locked(progress);
                progress.scan.notices.extend(notices);
                record_scan(&mut progress, &snapshots, changes);
                slot.insert(snapshots)
            }
        };
        if !is_scanned.unwrap_or(snapshots.index.scanned_at > since) {
            let gap = locked(progress).gap.take();
            let changes = snapshots.scan(gap);
            record_scan(&mut locked(progress), snapshots, changes);
            self.has_unsaved_writes = true;
        }
        if self.has_unsaved_writes {
            let max_size = if depth == Depth::Quick { 1 << 20 } else { u64::MAX };
            let notices = snapshots.save(max_size, |at, is_deletion| locked(progress).authors.find(at, is_deletion))?;
            let mut progress = locked(progress);
            progress.scan.notices.extend(notices);
            if depth == Depth::Full {
                progress.authors.forget_until(snapshots.index.scanned_at);
                self.has_unsaved_writes = false;
            }
        }
        Ok(snapshots)
    }

    pub(super) fn undo(&mut self, target: UndoTarget, label: Label) -> Result<UndoReport, UndoError> {
        let shared = self.shared.clone();
        let snapshots = self.update(Stamp::MIN, Depth::Full)?;
        let selection = match Selection::new(snapshots, target) {
            Err(UndoError::NoChanges) => return undo::revert_repositories(snapshots, target),
            selection => selection?,
        };
        let clock = &shared.location.clock;
        locked(&shared.progress)
            .authors
            .push(clock.now_blocking(), Some(Label { goal: selection.first.goal, ..label }));
        let report = undo::revert(snapshots, &selection);
        locked(&shared.progress).authors.push(clock.now_blocking(), None);
        let changes = snapshots.scan_paths(selection.deltas().map(|delta| &delta.path));
        locked(&shared.progress).scan.changes.extend(changes);
        self.has_unsaved_writes = true;
        self.update(Stamp::MIN, Depth::Full)?;
        Ok(report?)
    }

    pub(super) fn copy(
        &mut self,
        since: Stamp,
        has_baseline: bool,
        target_directory: Option<PathBuf>,
        stop: &CancellationToken,
    ) -> io::Result<WorkspaceCopy> {
        let shell = self.shared.shell.clone();
        let prepared = self.copy.take_if(|_| has_baseline).map(|(copy, _)| copy);
        let snapshots = self.update(since, Depth::Full)?;
        let prepared = prepared.filter(|copy| copy.is_intact(snapshots));
        let copy = prepared.map_or_else(|| PartialCopy::new(&shell, has_baseline), Ok)?;
        copy.finish(snapshots, &shell, target_directory, stop)
    }
}

fn record_scan(progress: &mut Progress, snapshots: &Snapshots, changes: Vec<Change>) {
    progress.scan.changes.extend(changes);
    progress.scan.at = snapshots.index.scanned_at;
    progress.is_large = snapshots.index.files.len() > MAX_SMALL_PATH_COUNT;
}
