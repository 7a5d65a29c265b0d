//! The files of one session in the snapshot store. Records are in postcard's format, each after its length.
//!
//! | file | content |
//! | --- | --- |
//! | `start-N` | the [`Manifest`] of the snapshot with which goal N began, and then a record for each path |
//! | `steps` | a [`Step`] for each later snapshot in which a path was written |
//! | `protected-N` | the hashes of goal N's protected files, which outlast the rest |
//! | `blobs`, `git/` | contents, and the backups of repositories |
//! | `lock`, `heartbeat` | held while the session is open; touched while the worker runs a command |

use std::{
    ffi::{OsStr, OsString},
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, BufWriter, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, FileExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Delta, Entry, FileIndex, FileState, GitBackup, Stat};
use crate::{
    history::Stamp,
    workspace::{FileError, ignores::RuleSource, protect::Hashes},
};

pub(super) const LOCK: &str = "lock";
pub(super) const STEPS: &str = "steps";
pub(super) const PROTECTED_PREFIX: &str = "protected-";
pub(in crate::workspace) const HEARTBEAT: &str = "heartbeat";

#[derive(Default, Serialize, Deserialize)]
pub(in crate::workspace) struct Manifest {
    pub(super) scanned_at: Stamp,
    /// How many steps belong to earlier goals.
    pub(in crate::workspace) earlier_step_count: usize,
    pub(super) rules: Vec<RuleSource>,
    pub(in crate::workspace) repositories: Vec<GitBackup>,
    pub(in crate::workspace) ignored_directories: Vec<OsString>,
}

type PathRecord<'a> = (&'a [u8], Entry, Option<Stat>, bool);

#[derive(Serialize, Deserialize)]
pub(in crate::workspace) struct Step {
    pub(super) scanned_at: Stamp,
    pub(in crate::workspace) deltas: Vec<Delta>,
    /// The inode of each file that holds this run's output, by name.
    pub(super) outputs: Vec<(String, u64)>,
}

pub(in crate::workspace) struct SessionFiles {
    pub(in crate::workspace) directory: PathBuf,
    steps: File,
    steps_length: u64,
    pub(super) step_count: usize,
    _lock: File,
}

impl SessionFiles {
    pub(super) fn open(directory: &Path) -> Result<Self, FileError> {
        let open_file =
            |name| OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(directory.join(name));
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
            let (lock, steps) = (open_file(LOCK)?, open_file(STEPS)?);
            lock.lock()?;
            steps.set_modified(std::time::SystemTime::now())?;
            let bytes = fs::read(directory.join(STEPS))?;
            // A crash may have left part of a record.
            let lengths: Vec<_> = split_records(&bytes).map(|record| 4 + record.len() as u64).collect();
            let steps_length = lengths.iter().sum();
            steps.set_len(steps_length)?;
            Ok(Self { directory: directory.into(), steps, steps_length, step_count: lengths.len(), _lock: lock })
        };
        open().map_err(FileError::at(directory))
    }

    pub(super) fn append_step(&mut self, step: &Step) -> Result<(), FileError> {
        let mut record = Vec::new();
        let written =
            write_record(&mut record, step).and_then(|()| self.steps.write_all_at(&record, self.steps_length));
        written
            .inspect_err(|_| _ = self.steps.set_len(self.steps_length))
            .map_err(FileError::at(self.directory.join(STEPS)))?;
        self.steps_length += record.len() as u64;
        self.step_count += 1;
        Ok(())
    }

    pub(in crate::workspace) fn read_steps(&self) -> Result<Vec<Step>, FileError> {
        let path = self.directory.join(STEPS);
        fs::read(&path).and_then(|bytes| split_records(&bytes).map(decode).collect()).map_err(FileError::at(&path))
    }

    pub(super) fn write_start(&self, number: u32, manifest: &Manifest, index: &FileIndex) -> Result<(), FileError> {
        self.write_atomically(&format!("start-{number}"), |file| {
            write_record(file, manifest)?;
            let mut existing = index.files.iter().filter_map(|(path, state)| Some((path, state.entry?, state)));
            existing.try_for_each(|(path, entry, state)| {
                write_record::<PathRecord>(file, &(path.as_encoded_bytes(), entry, state.stat, state.tracked))
            })
        })
    }

    /// `None` if goal `number` has no snapshot. Its paths go into `index`, if there is one.
    pub(in crate::workspace) fn read_start(
        &self,
        number: u32,
        index: Option<&mut FileIndex>,
    ) -> Result<Option<Manifest>, FileError> {
        self.read_if_present(&format!("start-{number}"), |bytes| {
            let mut records = split_records(bytes);
            let manifest: Manifest = decode(records.next().unwrap_or_default())?;
            if let Some(index) = index {
                index.scanned_at = manifest.scanned_at;
                for record in records {
                    let (path, entry, stat, tracked): PathRecord = decode(record)?;
                    let state = FileState { entry: Some(entry), stat, written_at: None, tracked, existed: true };
                    index.files.insert(OsStr::from_bytes(path).into(), state);
                }
            }
            Ok(manifest)
        })
    }

    pub(super) fn write_protected(&self, number: u32, hashes: &Hashes) -> Result<(), FileError> {
        self.write_atomically(&format!("{PROTECTED_PREFIX}{number}"), |file| write_record(file, hashes))
    }

    pub(super) fn read_protected(&self, number: u32) -> Result<Option<Hashes>, FileError> {
        let name = format!("{PROTECTED_PREFIX}{number}");
        self.read_if_present(&name, |bytes| decode(split_records(bytes).next().unwrap_or_default()))
    }

    fn read_if_present<T>(
        &self,
        name: &str,
        parse: impl FnOnce(&[u8]) -> io::Result<T>,
    ) -> Result<Option<T>, FileError> {
        let path = self.directory.join(name);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => bytes.and_then(|bytes| parse(&bytes)).map(Some).map_err(FileError::at(&path)),
        }
    }

    fn write_atomically(
        &self,
        name: &str,
        write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> Result<(), FileError> {
        let path = self.directory.join(name);
        let replace = || {
            let temp = tempfile::NamedTempFile::new_in(&self.directory)?;
            let mut writer = BufWriter::with_capacity(64 << 10, temp.as_file());
            write(&mut writer).and_then(|()| writer.flush())?;
            drop(writer);
            temp.persist(&path).map(drop).map_err(io::Error::from)
        };
        replace().map_err(FileError::at(&path))
    }
}

fn write_record<T: Serialize>(target: &mut impl Write, value: &T) -> io::Result<()> {
    let bytes = postcard::to_vec(value).map_err(|error| io::Error::other(error.to_string()))?;
    target.write_all(&u32::try_from(bytes.len()).map_err(io::Error::other)?.to_le_bytes())?;
    target.write_all(&bytes)
}

/// Stops at a record that is incomplete.
fn split_records(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = bytes.split_first_chunk()?;
        let record;
        (record, bytes) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        (!record.is_empty()).then_some(record)
    })
}

fn decode<'a, T: Deserialize<'a>>(record: &'a [u8]) -> io::Result<T> {
    postcard::from_bytes(record)
        .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, format!("it is damaged ({error})")))
}
