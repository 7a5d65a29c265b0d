//! One path of a snapshot, and a change to one. These types are stored.

use std::{
    ffi::OsString,
    fs::Metadata,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    os::unix::fs::MetadataExt,
};

use serde::{Deserialize, Serialize};

use crate::{history::Stamp, workspace::changed_at};

const TYPE_MASK: u32 = 0o170_000;
pub(in crate::workspace) const DIRECTORY: u32 = 0o040_000;
pub(in crate::workspace) const REGULAR: u32 = 0o100_000;
pub(in crate::workspace) const SYMLINK: u32 = 0o120_000;

/// The id that git gives a blob with this content.
pub(in crate::workspace) type BlobId = [u8; 20];

/// Two entries are equal if their type, permissions and content are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(in crate::workspace) struct Entry {
    /// The type and the permissions.
    pub(in crate::workspace) mode: u32,
    pub(in crate::workspace) size: u64,
    pub(in crate::workspace) content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(in crate::workspace) enum Content {
    /// A directory has none.
    Empty,
    /// A file's bytes, or a link's target.
    Blob(BlobId),
    /// The file is too large or unreadable, and stands for its content by its change time.
    Unsaved(Stamp),
}

impl Entry {
    pub(in crate::workspace) fn file_type(&self) -> u32 {
        self.mode & TYPE_MASK
    }

    pub(in crate::workspace) fn permissions(&self) -> u32 {
        self.mode & !TYPE_MASK
    }

    pub(in crate::workspace) fn is_directory(&self) -> bool {
        self.file_type() == DIRECTORY
    }

    pub(in crate::workspace) fn is_unsaved(&self) -> bool {
        matches!(self.content, Content::Unsaved(_))
    }
}

pub(in crate::workspace) fn hash_entry(entry: Option<Entry>) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(entry)
}

/// What `lstat` says, as far as that stays the same until the path is written.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(in crate::workspace) struct Stat {
    pub(in crate::workspace) mode: u32,
    pub(in crate::workspace) size: u64,
    pub(in crate::workspace) changed_at: Stamp,
    pub(in crate::workspace) inode: u64,
}

impl Stat {
    /// `None` for a FIFO, a socket or a device.
    pub(in crate::workspace) fn of(metadata: &Metadata) -> Option<Self> {
        let mode = metadata.mode();
        match mode & TYPE_MASK {
            // The rest changes with each file in it.
            DIRECTORY => Some(Self { mode, size: 0, changed_at: 0, inode: 0 }),
            REGULAR | SYMLINK => {
                Some(Self { mode, size: metadata.len(), changed_at: changed_at(metadata), inode: metadata.ino() })
            }
            _ => None,
        }
    }

    pub(in crate::workspace) fn file_type(&self) -> u32 {
        self.mode & TYPE_MASK
    }

    pub(super) fn with_content(&self, content: Content) -> Entry {
        Entry { mode: self.mode, size: self.size, content }
    }
}

/// A path that was written between two snapshots. `old` and `new` may be equal, and are `None` if it does not exist.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::workspace) struct Delta {
    pub(in crate::workspace) path: OsString,
    pub(in crate::workspace) old: Option<Entry>,
    pub(in crate::workspace) new: Option<Entry>,
    /// Of `new`.
    pub(super) stat: Option<Stat>,
    /// `None` if it was written while the worker ran nothing, and so by the user.
    pub(in crate::workspace) label: Option<Label>,
}

/// The unit of work that a change belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Label {
    /// The goal's number, or `None` for a chat while no goal is unfinished.
    pub(crate) goal: Option<u32>,
    pub(crate) round: u32,
    /// Odd for a turn of a chat or an undo, each of which has its own. Even for the goal's work between them.
    pub(crate) sequence: u32,
    pub(crate) is_undo: bool,
}

impl Label {
    pub(crate) fn is_chat(&self) -> bool {
        !self.is_undo && self.sequence % 2 == 1
    }
}
