//! Imports what store formats 1 and 2 kept of a goal's files: commits in the user's repository, and a baseline.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use gix_hash::{Kind, ObjectId};
use gix_object::{FindExt, tree::EntryKind};
use serde::Deserialize;

use super::{BlobReader, Content, Delta, Entry, FileIndex, GitBackup, Label, REGULAR, SYMLINK, open_objects};
use crate::{
    history::Stamp,
    workspace::{
        self,
        clock::GRACE,
        protect::{Hashes, Protection},
        scope::Scope,
    },
};

/// What the store has of the goal that a session of format 1 or 2 had last.
#[derive(Clone, Deserialize)]
pub(crate) struct LegacyGoal {
    pub(crate) number: u32,
    session: String,
    /// The ref of its first commit. Format 1 had only the session's.
    undo_ref: Option<String>,
    round: Option<u32>,
    /// When the goal's first scan and the worker's last command began. Format 1 had neither.
    set_at: Option<Stamp>,
    command_began_at: Option<Stamp>,
    /// When the session was last saved, in seconds since the epoch.
    saved_at: f64,
    /// It begins with JSON that has the hashes of the protected files, and ends that with a NUL.
    #[serde(skip)]
    baseline: Vec<u8>,
}

/// The body of a checkpoint's commit message.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CommitLabel {
    round: u32,
    author: String,
    /// When the files were scanned. A goal's first commit has 0.
    at: Stamp,
    /// The files that the commit does not have as they were.
    unheld: BTreeMap<String, Stamp>,
    /// Rounded down to a second.
    committed_at: Stamp,
}

struct Checkpoint {
    tree: ObjectId,
    label: CommitLabel,
}

/// A git mode and a blob, by path.
type Listing = BTreeMap<OsString, (u32, ObjectId)>;

/// The changes of the earlier goals and those of the last, oldest first.
#[derive(Default)]
pub(super) struct LegacyChanges {
    pub(super) earlier: Vec<Delta>,
    pub(super) current: Vec<Delta>,
}

struct Importer<'a> {
    objects: gix_odb::Handle,
    refs: gix_ref::file::Store,
    index: &'a FileIndex,
    blobs: BlobReader<'a>,
}

impl LegacyGoal {
    pub(crate) fn with_baseline(self, baseline: Vec<u8>) -> Self {
        Self { baseline, ..self }
    }

    /// Those formats left out some logs and ignored files, which are taken as they are now.
    pub(super) fn read_protected(&self, protection: &mut Protection, scope: &Scope) -> Hashes {
        #[derive(Deserialize)]
        struct Header {
            protected: Hashes,
        }
        let json = self.baseline.split(|byte| *byte == 0).next().unwrap_or_default();
        let parsed = serde_json::from_slice::<Header>(json).map(|header| header.protected);
        let mut hashes = parsed.or_else(|_| serde_json::from_slice(json)).unwrap_or_default();
        let was_unprotected = |name: &str| {
            let from_root = scope.start_directory().join(name);
            name.ends_with(".log") || scope.rules.ignores(from_root.trim_prefix(&scope.root), false)
        };
        for (name, hash) in
            protection.hash_files(scope, Stamp::MIN).into_iter().filter(|(name, _)| was_unprotected(name))
        {
            hashes.entry(name).or_insert(hash);
        }
        hashes
    }

    /// The changes that lead from each goal's first commit to the files in `index`.
    pub(super) fn read_changes(
        &self,
        backup: &GitBackup,
        store: &Path,
        index: &FileIndex,
        scope: &Scope,
        blobs: BlobReader,
    ) -> Option<LegacyChanges> {
        let refs = gix_ref::file::Store::at(backup.metadata(store), Kind::Sha1);
        let mut importer = Importer { objects: open_objects(&backup.objects(store))?, refs, index, blobs };
        let suffix = self.undo_ref.as_deref().and_then(|name| name.rsplit_once(&self.session)?.1.strip_prefix('-'));
        let goal_count: u32 = suffix.and_then(|count| count.parse().ok()).unwrap_or(1);
        let mut changes = LegacyChanges::default();
        for (ordinal, goal) in (1..=goal_count).rev().zip((0..=self.number).rev()).collect::<Vec<_>>().into_iter().rev()
        {
            let name = if ordinal == 1 { self.session.clone() } else { format!("{}-{ordinal}", self.session) };
            let Some((mut deltas, last, label)) = importer.read_goal(&name, goal) else { continue };
            if ordinal < goal_count {
                changes.earlier.append(&mut deltas);
            } else {
                deltas.extend(self.find_unsaved_changes(&mut importer, &last, &label, scope));
                changes.current = deltas;
            }
        }
        Some(changes)
    }

    /// What differs from the `last` checkpoint is the worker's if a command ran after that, as in a crash, unless it
    /// was written after the session's last save.
    fn find_unsaved_changes(
        &self,
        importer: &mut Importer,
        last: &Listing,
        label: &CommitLabel,
        scope: &Scope,
    ) -> Vec<Delta> {
        let (index, saved_at) = (importer.index, (self.saved_at * 1e9) as Stamp);
        let scanned_at = Some(label.at).filter(|at| *at > 0).or(self.set_at).unwrap_or(label.committed_at);
        let has_crashed = self.command_began_at.map(|began| began > scanned_at);
        let worker = Label { goal: Some(self.number), round: self.round.unwrap_or(1), sequence: 0, is_undo: false };
        let is_nested =
            |path: &Path| path.ancestors().any(|it| it.parent().is_some() && index.directories.checkouts.contains(it));
        let paths: BTreeSet<&OsStr> =
            last.keys().map(|path| &**path).chain(index.files.keys().map(|path| &**path)).collect();
        let mut deltas = Vec::new();
        for path in paths {
            let state = index.get(path.as_ref()).copied().unwrap_or_default();
            let (old, new) = (
                last.get(path).and_then(|it| importer.make_entry(path, *it)),
                state.entry.filter(|it| !it.is_directory()),
            );
            let changed_at = match state.stat {
                Some(stat) => stat.changed_at,
                None => Path::new(path)
                    .ancestors()
                    .find_map(|it| scope.root.join(it).metadata().ok())
                    .map_or(0, |it| workspace::changed_at(&it)),
            };
            // The checkpoint omitted these or converted their line endings, so they differ from it with no change.
            let was_omitted = changed_at < scanned_at
                || label.unheld.contains_key(&scope.show(path.as_ref()))
                || old.is_none() && (scope.rules.ignores(path.as_ref(), false) || is_nested(path.as_ref()));
            if old != new && !was_omitted {
                // A command runs after the save that records it. A deletion has only its directory's time.
                let is_workers = has_crashed.map_or(changed_at <= saved_at, |has_crashed| {
                    has_crashed && (new.is_none() || changed_at <= saved_at.saturating_add(GRACE))
                });
                let label = is_workers.then_some(worker);
                deltas.push(Delta { path: path.into(), old, new, stat: state.stat, label });
            }
        }
        deltas
    }
}

impl Importer<'_> {
    /// The changes in the checkpoints under the refs `name`, and the files and label of the last one.
    fn read_goal(&mut self, name: &str, goal: u32) -> Option<(Vec<Delta>, Listing, CommitLabel)> {
        let resolve = |prefix: &str| {
            Some(self.refs.try_find(&format!("refs/{prefix}/{name}")).ok()??.target.try_id()?.to_owned())
        };
        let first = resolve("untilmet")?;
        let (mut id, mut checkpoints) = (resolve("untilmet-rounds").unwrap_or(first), Vec::new());
        loop {
            let mut buffer = Vec::new();
            let commit = self.objects.find_commit(&id, &mut buffer).ok()?;
            let body = commit.message.split(|byte| *byte == b'\n').find(|line| line.starts_with(b"{"));
            let mut label: CommitLabel = body.and_then(|body| serde_json::from_slice(body).ok()).unwrap_or_default();
            label.committed_at = commit.time().map_or(0, |time| time.seconds.saturating_mul(1_000_000_000));
            checkpoints.push(Checkpoint { tree: commit.tree(), label });
            if id == first {
                break;
            }
            id = commit.parents().next()?;
        }
        let Checkpoint { tree, mut label } = checkpoints.pop()?;
        let (mut listing, mut deltas, mut sequence) = (self.list_tree(tree)?, Vec::new(), 0);
        for checkpoint in checkpoints.into_iter().rev() {
            let (next, is_undo) = (self.list_tree(checkpoint.tree)?, checkpoint.label.author == "undo");
            // It counts down, so that it meets none of the session's own numbers.
            sequence = u32::wrapping_sub(sequence, 2 * u32::from(is_undo || label.author == "undo"));
            let author = Label { goal: Some(goal), round: checkpoint.label.round, sequence, is_undo };
            let paths: BTreeSet<_> =
                listing.keys().chain(next.keys()).filter(|path| listing.get(*path) != next.get(*path)).collect();
            let was_omitted = |path: &&OsString| label.unheld.keys().any(|name| Path::new(path).ends_with(name));
            for path in paths.into_iter().filter(|path| !was_omitted(path)) {
                let [old, new] = [&listing, &next].map(|side| side.get(path).and_then(|it| self.make_entry(path, *it)));
                let label = (checkpoint.label.author != "user").then_some(author);
                deltas.push(Delta { path: path.clone(), old, new, stat: None, label });
            }
            (listing, label) = (next, checkpoint.label);
        }
        Some((deltas, listing, label))
    }

    fn list_tree(&self, root: ObjectId) -> Option<Listing> {
        let (mut listing, mut open, mut buffer) = (Listing::new(), vec![(PathBuf::new(), root)], Vec::new());
        while let Some((directory, id)) = open.pop() {
            for entry in self.objects.find_tree(&id, &mut buffer).ok()?.entries {
                let path = directory.join(OsStr::from_bytes(entry.filename));
                match entry.mode.kind() {
                    _ if matches!(&**entry.filename, b".." | b".git") || entry.filename.contains(&b'/') => {}
                    EntryKind::Tree => open.push((path, entry.oid.into())),
                    EntryKind::Commit => {}
                    kind => _ = listing.insert(path.into(), (kind as u32, entry.oid.into())),
                }
            }
        }
        Some(listing)
    }

    /// Git keeps only whether a file is executable, so the other permissions are those that the file has now.
    fn make_entry(&mut self, path: &OsStr, (git_mode, id): (u32, ObjectId)) -> Option<Entry> {
        let id = id.as_bytes().try_into().ok()?;
        let file_type = if git_mode == SYMLINK { SYMLINK } else { REGULAR };
        let current =
            self.index.get(path.as_ref()).and_then(|state| state.entry).filter(|it| it.file_type() == file_type);
        let mode = match current {
            Some(current) if file_type == SYMLINK || (current.mode ^ git_mode) & 0o100 == 0 => current.mode,
            Some(current) => current.mode & !0o111 | git_mode & ((current.mode & 0o444) >> 2),
            None if file_type == SYMLINK => SYMLINK | 0o777,
            None => git_mode,
        };
        let size = current
            .filter(|it| it.content == Content::Blob(id))
            .map(|it| it.size)
            .or_else(|| self.blobs.find_size(&id))?;
        Some(Entry { mode, size, content: Content::Blob(id) })
    }
}
