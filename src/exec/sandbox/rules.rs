//! The policy as Landlock rules.
//!
//! Landlock can only allow, so a folder that holds something hidden is allowed entry by entry. A rule holds for an
//! inode and not a name, so the rules are made anew when such a folder changes.

use std::{
    collections::HashSet,
    fs::{self, OpenOptions},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError,
};
use nix::libc::{O_NOFOLLOW, O_PATH};

use super::{Policy, resolve_all};

/// The newest set of rights that covers files and nothing else.
const RIGHTS: ABI = ABI::V3;
/// Two changes within a tick of the kernel's clock may leave a folder the same time.
const LONGEST_TICK: Duration = Duration::from_millis(10);

pub(super) struct Rules {
    pub(super) set: RulesetCreated,
    listing: Listing,
}

#[derive(Default)]
struct Listing {
    /// The folders that were listed, each with its version.
    folders: Vec<(PathBuf, Option<(u64, SystemTime)>)>,
    entries: HashSet<PathBuf>,
    /// A folder had only just changed.
    unsettled: bool,
}

impl Rules {
    /// `earlier`: the rules that these replace.
    pub(super) fn new(policy: &Policy, earlier: Option<&Self>) -> Result<Self, RulesetError> {
        let (mut set, mut listing) = (empty_set()?, Listing::default());
        let mut grants = listing.grants(policy);
        if let Some(earlier) = earlier {
            // Where commands may write beside a hidden path, a new name could be that path's.
            let is_suspect = |path: &PathBuf| {
                policy.write_only.iter().any(|folder| path.starts_with(folder))
                    && !earlier.listing.entries.contains(path)
            };
            let suspects: HashSet<_> = listing.entries.extract_if(is_suspect).collect();
            grants.retain(|(path, _)| !suspects.contains(path));
        }
        for (path, rights) in grants {
            // A rule that followed a symlink would apply to its target.
            let Ok(place) = OpenOptions::new().read(true).custom_flags(O_PATH | O_NOFOLLOW).open(path) else {
                continue;
            };
            let is_folder = place.metadata().is_ok_and(|place| place.is_dir());
            let rights = if is_folder { rights } else { rights & AccessFs::from_file(RIGHTS) };
            set = set.add_rule(PathBeneath::new(place, rights))?;
        }
        Ok(Self { set, listing })
    }

    /// Costs a few `stat`s.
    pub(super) fn are_current(&self) -> bool {
        !self.listing.unsettled && self.listing.folders.iter().all(|(folder, was)| version(folder) == *was)
    }
}

/// Fails where the kernel has no Landlock.
pub(super) fn empty_set() -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        // Before its second version Landlock forbids moving files between folders, which every build does.
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V2))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(RIGHTS))?
        .create()
}

/// Landlock can only allow, so this has a rule for every other port. Before Linux 6.7 it restricts nothing.
pub(super) fn close_ports(ports: &[u16]) -> Result<RulesetCreated, RulesetError> {
    let allow = |port| Ok(NetPort::new(port, AccessNet::ConnectTcp));
    let open_ports = (0..=u16::MAX).filter(|port| !ports.contains(port));
    Ruleset::default().handle_access(AccessNet::ConnectTcp)?.create()?.add_rules(open_ports.map(allow))
}

impl Listing {
    fn grants(&mut self, policy: &Policy) -> Vec<(PathBuf, BitFlags<AccessFs>)> {
        let write = AccessFs::from_write(RIGHTS) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
        let read = AccessFs::from_read(RIGHTS);
        // A hidden path may have become a symlink, and so may a writable one, by a command's doing.
        let known: HashSet<_> = policy.hidden.iter().collect();
        let led_to = resolve_all(&policy.hidden).into_iter().filter(|real| !known.contains(real));
        let led_to = led_to.filter(|real| !policy.writable.iter().any(|folder| folder.starts_with(real)));
        let hidden: Vec<_> = policy.hidden.iter().cloned().chain(led_to).collect();
        let is_real = |path: &&PathBuf| path.canonicalize().is_ok_and(|real| real == **path);
        let unwritable = [&hidden[..], &policy.read_only].concat();

        let mut grants = vec![("/".into(), AccessFs::ReadDir.into())];
        // Test suites open terminals of their own.
        grants.push(("/dev/pts".into(), AccessFs::WriteFile.into()));
        for (roots, except, rights) in [
            (&[PathBuf::from("/")][..], &hidden, read),
            (&policy.readable, &hidden, read),
            (&policy.writable, &unwritable, read | write),
            (&policy.write_only, &policy.read_only, write),
            (&policy.lockable, &policy.read_only, AccessFs::MakeDir | AccessFs::RemoveDir),
        ] {
            for root in roots.iter().filter(is_real) {
                let unreadable = policy.unreadable.iter().filter(|path| !root.starts_with(path));
                let except: Vec<_> = except.iter().chain(unreadable).cloned().collect();
                grants.extend(self.around(root.clone(), &except).into_iter().map(|path| (path, rights)));
            }
        }
        grants
    }

    /// The largest parts of `path` that hold nothing of `except`.
    fn around(&mut self, path: PathBuf, except: &[PathBuf]) -> Vec<PathBuf> {
        if except.iter().any(|left_out| path.starts_with(left_out)) {
            return Vec::new();
        }
        let below: Vec<_> = except.iter().filter(|left_out| left_out.starts_with(&path)).cloned().collect();
        if below.is_empty() {
            return vec![path];
        }
        let now = version(&path);
        self.unsettled |= now.is_some_and(|(_, changed)| changed.elapsed().is_ok_and(|age| age < LONGEST_TICK));
        let on_the_way: HashSet<_> =
            below.iter().filter_map(|left_out| left_out.iter().nth(path.iter().count())).collect();
        let mut parts = Vec::new();
        for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
            if !entry.file_type().is_ok_and(|form| !form.is_symlink()) {
                continue;
            } else if on_the_way.contains(&*entry.file_name()) {
                parts.extend(self.around(entry.path(), &below));
            } else {
                self.entries.insert(entry.path());
                parts.push(entry.path());
            }
        }
        self.folders.push((path, now));
        parts
    }
}

fn version(folder: &Path) -> Option<(u64, SystemTime)> {
    let folder = folder.symlink_metadata().ok()?;
    Some((folder.ino(), folder.modified().ok()?))
}
