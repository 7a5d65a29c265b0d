//! Undo: which changes are reverted, and which files must stay as they are.

mod live_files;
mod restore;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use super::{
    Diff, FileError,
    snapshot::{Delta, Entry, Label, Snapshots},
};
use crate::{secrets::Secrets, text};

/// What an undo reverts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct UndoTarget {
    /// The goal's number in its session, from 1. With `None`, the latest goal.
    pub(crate) goal: Option<u32>,
    /// The first round to revert, with all later ones of that goal. With `None`, the whole of a goal that is named,
    /// and otherwise the latest round, chat turn or undo that changed a file.
    pub(crate) round: Option<u32>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum UndoError {
    #[error("the worker has changed no file there")]
    NoChanges,
    #[error(transparent)]
    File(#[from] FileError),
}

pub(crate) struct UndoReport {
    /// The first unit of work that was reverted, if more than a repository was.
    pub(crate) first: Option<Label>,
    /// The files that were restored or removed.
    pub(crate) restored: Vec<String>,
    /// Whether every file of that work was.
    pub(crate) is_complete: bool,
    pub(crate) remarks: Vec<String>,
    /// Names the files that could not be written or removed.
    pub(crate) error: Option<String>,
}

/// The changes of the session, oldest first, with the range that an undo would revert.
pub(super) struct Selection {
    deltas: Vec<Delta>,
    start: usize,
    pub(super) first: Label,
    /// Only changes with the label `first` count, and not all later ones of its goal.
    is_single: bool,
}

impl Selection {
    pub(super) fn new(snapshots: &Snapshots, target: UndoTarget) -> Result<Self, UndoError> {
        let steps = snapshots.files.read_steps()?;
        let count_deltas = |count| steps.iter().take(count).map(|step| step.deltas.len()).sum::<usize>();
        let current_start = count_deltas(snapshots.manifest.earlier_step_count);
        let deltas: Vec<_> = steps.into_iter().flat_map(|step| step.deltas).collect();
        let labels = || {
            deltas
                .iter()
                .enumerate()
                .filter(|(_, delta)| delta.old != delta.new)
                .filter_map(|(index, delta)| Some((index, delta.label?)))
        };
        let is_single = target == UndoTarget::default();
        let found = if is_single {
            let latest = labels().next_back().filter(|(index, _)| *index >= current_start);
            latest.and_then(|(_, latest)| labels().find(|(_, label)| *label == latest))
        } else {
            let goal = Some(target.goal.unwrap_or(snapshots.start_number));
            labels().find(|(_, label)| label.goal == goal && !label.is_undo && label.round >= target.round.unwrap_or(0))
        };
        let (start, first) = found.ok_or(UndoError::NoChanges)?;
        Ok(Self { deltas, start, first, is_single })
    }

    /// Oldest first.
    pub(super) fn deltas(&self) -> impl DoubleEndedIterator<Item = &Delta> {
        let is_selected =
            |label: Label| if self.is_single { label == self.first } else { label.goal == self.first.goal };
        self.deltas[self.start..]
            .iter()
            .filter(move |delta| delta.old != delta.new && delta.label.is_some_and(is_selected))
    }
}

/// Reverts the `selection` on disk. The latest snapshot must be the files as they are.
pub(super) fn revert(snapshots: &Snapshots, selection: &Selection) -> Result<UndoReport, FileError> {
    let get_current = |path: &Path| snapshots.index.get(path).and_then(|state| state.entry);
    let (mut targets, mut conflicts) = (BTreeMap::<&Path, Option<Entry>>::new(), BTreeSet::new());
    let mut originals = BTreeMap::new();
    for delta in selection.deltas().rev() {
        let path = Path::new(&delta.path);
        let target = targets.entry(path).or_insert_with(|| get_current(path));
        originals.insert(path, delta.old);
        // Somebody else has changed it since, and that change stays.
        if *target != delta.new || conflicts.contains(path) {
            conflicts.insert(path);
        } else {
            *target = delta.old;
        }
    }
    conflicts.retain(|path| targets.get(path) != originals.get(path));
    targets.retain(|path, target| *target != get_current(path));

    let is_unsaved =
        |path: &&Path, target: &mut Option<Entry>| [*target, get_current(path)].iter().flatten().any(Entry::is_unsaved);
    let unsaved: Vec<_> = targets.extract_if(.., is_unsaved).map(|(path, _)| path).collect();
    let live = live_files::find_live(&snapshots.scope.root, targets.keys().copied());
    targets.retain(|path, _| !live.contains(path));
    let failures = restore::restore(snapshots, &targets);

    let is_file = |path: &&Path| {
        [originals.get(path).copied().flatten(), get_current(path)].iter().flatten().any(|it| !it.is_directory())
    };
    let show = |paths: &mut dyn Iterator<Item = &Path>| {
        paths.filter(is_file).map(|path| snapshots.scope.show(path)).collect::<Vec<_>>()
    };
    let failed: Vec<_> =
        failures.iter().map(|(path, error)| format!("{} ({error})", snapshots.scope.show(path))).collect();
    let error = (!failed.is_empty()).then(|| format!("These could not be restored: {}.", text::some_files(&failed)));
    let kept = [
        ("These have changed since, and those changes stay", show(&mut conflicts.into_iter())),
        ("These are in use, as a live database is, and stay as they are", show(&mut live.into_iter())),
        ("No snapshot could hold these, so they stay as they are", show(&mut unsaved.into_iter())),
    ];
    let kept = kept.into_iter().filter(|(_, names)| !names.is_empty());
    let mut remarks: Vec<_> = kept.map(|(what, names)| format!("{what}: {}.", text::some_files(&names))).collect();
    let (is_complete, restored) = (
        remarks.is_empty() && error.is_none(),
        show(&mut targets.into_keys().filter(|path| !failures.contains_key(path))),
    );
    remarks.extend(restore_repositories(snapshots, selection.first.goal)?);
    Ok(UndoReport { first: Some(selection.first), restored, is_complete, remarks, error })
}

/// For a `target` in which no file has changed.
pub(super) fn revert_repositories(snapshots: &Snapshots, target: UndoTarget) -> Result<UndoReport, UndoError> {
    let remarks = Some(restore_repositories(snapshots, target.goal)?).filter(|remarks| !remarks.is_empty());
    Ok(UndoReport {
        first: None,
        restored: Vec::new(),
        is_complete: true,
        error: None,
        remarks: remarks.ok_or(UndoError::NoChanges)?,
    })
}

/// What an undo with no target would revert.
pub(super) fn diff_last_turn(snapshots: &Snapshots, secrets: &Secrets) -> Result<Diff, FileError> {
    let selection = match Selection::new(snapshots, UndoTarget::default()) {
        Err(UndoError::NoChanges) => return Ok(Diff::default()),
        Err(UndoError::File(error)) => return Err(error),
        Ok(selection) => selection,
    };
    let mut entries = BTreeMap::new();
    selection
        .deltas()
        .for_each(|delta| entries.entry(Path::new(&delta.path)).or_insert((delta.old, None)).1 = delta.new);
    let differences = snapshots.select_differences(entries.into_iter().map(|(path, (old, new))| (path, old, new)));
    Ok(Diff::new(snapshots, differences, secrets))
}

/// Restores each repository that was there when `goal` was set and is lost. Returns a sentence for each.
fn restore_repositories(snapshots: &Snapshots, goal: Option<u32>) -> Result<Vec<String>, FileError> {
    let earlier =
        goal.filter(|goal| *goal != snapshots.start_number).map(|goal| snapshots.files.read_start(goal, None));
    let (earlier, store) = (earlier.transpose()?.flatten(), &snapshots.files.directory);
    let mut remarks = Vec::new();
    for backup in earlier.as_ref().unwrap_or(&snapshots.manifest).repositories.iter().filter(|it| it.is_lost(store)) {
        let replaced =
            backup.restore(store)?.map(|path| format!(" What stood in its place is now {}.", path.display()));
        let name = backup.git_directory().display();
        remarks.push(format!(
            "Restored the repository {name} as it was when the goal was set.{}",
            replaced.unwrap_or_default()
        ));
    }
    Ok(remarks)
}
