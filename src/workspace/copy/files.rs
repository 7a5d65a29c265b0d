//! Gives the copy one file: cloned where the file system can, else copied, or linked if it is bulky.

use std::{
    fs::{File, Metadata, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, symlink},
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use nix::libc::{ELOOP, ENOENT, ENOTDIR};

use super::{kind::Kind, moves::Moves};
use crate::{mutex::locked, workspace::open_regular};

/// How much is copied before bulky files are linked instead, and the most that one file may take of that.
const BUDGET: u64 = 256 << 20;
const HUGE: u64 = 64 << 20;
/// Text up to this size may be source, so it is always copied.
const LARGEST_SOURCE: u64 = 1 << 20;
/// Text of these kinds is seldom source, and there can be gigabytes of it.
const DATA: [&str; 8] = ["csv", "tsv", "json", "jsonl", "xml", "txt", "log", "map"];
/// The start of a file tells text from data.
const HEAD: u64 = 16 << 10;
/// Compilers and linkers replace these files, and never write into them.
const COMPILED: [&str; 8] = ["rlib", "rmeta", "so", "dylib", "a", "o", "dwo", "dwp"];

/// What to do with a file that is better linked than copied.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Links {
    Make,
    Skip,
    /// The copy outlives the sandbox that would guard a link.
    Never,
}

pub(in crate::workspace) struct Files {
    budget: AtomicU64,
    /// Whether a write through a link would be refused.
    is_guarded: bool,
    can_clone: AtomicBool,
    linked_sources: Mutex<Vec<PathBuf>>,
}

impl Files {
    pub(in crate::workspace) fn new(free_bytes: u64, is_guarded: bool) -> Self {
        Self {
            budget: BUDGET.min(free_bytes / 4).into(),
            is_guarded,
            can_clone: true.into(),
            linked_sources: Mutex::default(),
        }
    }

    pub(super) fn into_linked_sources(self) -> Vec<PathBuf> {
        std::mem::take(&mut locked(&self.linked_sources))
    }

    /// Returns the new entry, or `None` if there is none. `moves` apply to the text of what a tool has made.
    pub(super) fn copy(
        &self,
        from: &Path,
        to: &Path,
        kind: Kind,
        moves: Option<&Moves>,
        links: Links,
    ) -> io::Result<Option<Metadata>> {
        let link = || {
            if links != Links::Make {
                return Ok(None);
            }
            locked(&self.linked_sources).extend((kind == Kind::Source).then(|| from.to_owned()));
            symlink(from, to).and_then(|()| to.symlink_metadata()).map(Some)
        };
        let has_extension = |names: &[&str]| from.extension().is_some_and(|end| names.iter().any(|name| end == *name));
        let (may_link, is_built) = (links != Links::Never, kind == Kind::Built);
        if may_link && is_built && has_extension(&COMPILED) {
            return link();
        }
        let mut original = match open_regular(from) {
            // It is as unreadable through a link, and git does not take it for deleted.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return link(),
            Err(error) if matches!(error.raw_os_error(), None | Some(ENOENT | ENOTDIR | ELOOP)) => return Ok(None),
            original => original?,
        };
        let about = original.metadata()?;
        let mut content = Vec::with_capacity(about.len().min(HEAD) as usize);
        (&mut original).take(about.len().min(HEAD)).read_to_end(&mut content)?;
        let is_text = about.len() <= LARGEST_SOURCE && memchr::memchr(0, &content).is_none();
        let is_bulky = about.len() > HEAD && (!is_text || kind == Kind::Source && has_extension(&DATA));
        if is_bulky && may_link && is_built && about.mode() & 0o100 != 0 {
            return link();
        }

        let copy = if is_bulky && self.clone_file(from, to) {
            File::open(to)?
        } else if !self.spend(about.len(), is_bulky && may_link && self.is_guarded) {
            return link();
        } else {
            let mut copy = OpenOptions::new().write(true).create_new(true).mode(about.mode() & 0o777).open(to)?;
            if let Some(moves) = moves.filter(|_| is_text && kind.names_its_place()) {
                original.read_to_end(&mut content)?;
                copy.write_all(&moves.in_bytes(&content))?;
            } else {
                copy.write_all(&content)?;
                if about.len() > HEAD {
                    io::copy(&mut original.take(about.len() - HEAD), &mut copy)?;
                }
            }
            copy
        };
        // Build tools go by these times. Cargo must build the project's own crates anew, since they hold their paths.
        if kind != Kind::Source || !has_extension(&["rs"]) {
            copy.set_modified(about.modified()?)?;
        }
        copy.metadata().map(Some)
    }

    /// Takes `bytes` from the budget, unless they are too many and the file `may_be_linked`.
    fn spend(&self, bytes: u64, may_be_linked: bool) -> bool {
        let rest = |budget: u64| (!may_be_linked || bytes <= budget.min(HUGE)).then(|| budget.saturating_sub(bytes));
        self.budget.try_update(Relaxed, Relaxed, rest).is_ok()
    }

    fn clone_file(&self, from: &Path, to: &Path) -> bool {
        let Some(result) = self.can_clone.load(Relaxed).then(|| reflink_copy::reflink(from, to)) else { return false };
        result.inspect_err(|error| self.can_clone.store(error.kind() == io::ErrorKind::NotFound, Relaxed)).is_ok()
    }
}
