//! What has changed since the goal was set that no diff shows: ignored files, and git's hooks, config and refs.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet, VecDeque},
    fs,
    os::unix::fs::MetadataExt,
    path::Path,
};

use gix_hash::{Kind, ObjectId};
use gix_object::FindExt;

use super::{
    escape_name,
    snapshot::{GitBackup, Snapshots, open_objects},
    worktree::BRANCH_PREFIX,
};
use crate::text;

const MAX_LISTED_REFS: usize = 30;
/// A branch with more new commits than this is reported as moved.
const MAX_WALKED_COMMITS: usize = 2000;
const MAX_COMPARED_BYTES: u64 = 4 << 20;

/// A sentence for each.
pub(super) fn find_side_effects(snapshots: &Snapshots) -> Vec<String> {
    let mut ignored = snapshots.differences();
    ignored.retain(|difference| difference.is_ignored && difference.old.is_some());
    let list_files = |is_deleted: bool| {
        let selected = ignored.iter().filter(|difference| difference.new.is_none() == is_deleted);
        selected.map(|difference| snapshots.scope.show(difference.path)).collect::<Vec<_>>()
    };
    let directories = snapshots.manifest.ignored_directories.iter().map(Path::new);
    let deleted_directories = directories.filter(|directory| !snapshots.scope.root.join(directory).exists());
    let lists = [
        ("Ignored files were changed", list_files(false)),
        ("Ignored files were deleted", list_files(true)),
        (
            "Ignored directories were deleted, and no undo restores them",
            deleted_directories.map(|it| snapshots.scope.show(it)).collect(),
        ),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    let mut effects: Vec<_> = lists.map(|(what, names)| format!("{what}: {}.", text::some_files(&names))).collect();
    for backup in &snapshots.manifest.repositories {
        effects.extend(compare_repository(backup, snapshots));
    }
    effects
}

fn compare_repository(backup: &GitBackup, snapshots: &Snapshots) -> Vec<String> {
    let (saved, live) = (backup.metadata(&snapshots.files.directory), backup.git_directory());
    let name = escape_name(live.trim_prefix(&snapshots.scope.root));
    if backup.is_lost(&snapshots.files.directory) {
        return vec![format!("The repository {name} was deleted or replaced. An undo restores it.")];
    }
    let hooks = [&*saved, live].into_iter().flat_map(|git| fs::read_dir(git.join("hooks"))).flatten().flatten();
    let files: BTreeSet<_> =
        hooks.map(|hook| Path::new("hooks").join(hook.file_name())).chain(["config".into()]).collect();
    let changed = files.iter().filter(|file| read_file(&saved.join(file)) != read_file(&live.join(file)));
    let changed: Vec<_> = changed.map(|file| format!("{name}/{}", escape_name(file))).collect();
    let settings = format!(
        "Git's hooks or config were changed, and git runs those outside the sandbox: {}.",
        text::some_files(&changed)
    );
    let refs = compare_refs(&saved, live);
    let refs = (!refs.is_empty()).then(|| format!("In {name}, {}.", text::some_of(&refs, MAX_LISTED_REFS)));
    (!changed.is_empty()).then_some(settings).into_iter().chain(refs).collect()
}

/// Whether it is executable, and its content or the target of a link.
fn read_file(path: &Path) -> Option<(bool, Vec<u8>)> {
    let metadata = path.symlink_metadata().ok()?;
    let content = match path.read_link() {
        Ok(target) => target.into_os_string().into_encoded_bytes(),
        Err(_) if metadata.is_file() && metadata.len() <= MAX_COMPARED_BYTES => fs::read(path).ok()?,
        Err(_) => metadata.is_file().then(|| metadata.len().to_le_bytes())?.into(),
    };
    Some((metadata.mode() & 0o100 != 0, content))
}

/// New commits on the branch that is checked out are the usual work, and are not listed.
fn compare_refs(saved: &Path, live: &Path) -> Vec<String> {
    let [old, new] = [saved, live].map(|git| gix_ref::file::Store::at(git.into(), Kind::Sha1));
    let checked_out = [&old, &new].map(|refs| Some(refs.try_find("HEAD").ok()??.target.try_name()?.to_string()));
    let (current, mut lines) = (list_refs(&new), Vec::new());
    for (name, id) in list_refs(&old) {
        let (kind, short) = match (name.strip_prefix("refs/heads/"), name.strip_prefix("refs/tags/")) {
            (Some(branch), _) if !branch.starts_with(BRANCH_PREFIX) => ("branch", branch),
            (_, Some(tag)) => ("tag", tag),
            _ => continue,
        };
        let is_checked_out = checked_out.iter().flatten().any(|head| *head == name);
        match current.get(&name) {
            None => lines.push(format!("the {kind} {short} was deleted (it was {id})")),
            Some(tip) if *tip == id || is_checked_out && has_ancestor(live, *tip, id) => {}
            Some(_) => lines.push(format!("the {kind} {short} was moved (it was {id})")),
        }
    }
    let stashes = list_stashes(&new);
    let dropped = list_stashes(&old).into_iter().filter(|id| !stashes.contains(id));
    lines.extend(dropped.map(|id| format!("a stash was dropped (`git stash store {id}` restores it)")));
    lines
}

fn list_refs(refs: &gix_ref::file::Store) -> BTreeMap<String, ObjectId> {
    let Ok(platform) = refs.iter() else { return BTreeMap::new() };
    let all = platform.all().into_iter().flatten().flatten();
    all.filter_map(|reference| Some((reference.name.to_string(), reference.target.try_id()?.to_owned()))).collect()
}

fn list_stashes(refs: &gix_ref::file::Store) -> Vec<ObjectId> {
    let mut buffer = Vec::new();
    let lines = refs.reflog_iter("refs/stash", &mut buffer).into_iter().flatten().flatten().flatten();
    lines.map(|line| line.new_oid()).collect()
}

fn has_ancestor(git_directory: &Path, tip: ObjectId, ancestor: ObjectId) -> bool {
    let Some(objects) = open_objects(&git_directory.join("objects")) else { return false };
    let (mut open, mut seen, mut buffer) = (VecDeque::from([tip]), HashSet::new(), Vec::new());
    while let Some(id) = open.pop_front().filter(|_| seen.len() < MAX_WALKED_COMMITS) {
        if id == ancestor {
            return true;
        } else if seen.insert(id)
            && let Ok(commit) = objects.find_commit_iter(&id, &mut buffer)
        {
            open.extend(commit.parent_ids());
        }
    }
    false
}
