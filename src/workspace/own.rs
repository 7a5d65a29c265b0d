//! Files that the harness itself writes.

use std::{
    collections::BTreeMap,
    fs::{self, Metadata},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Mutex,
};

use super::escape_name;
use crate::mutex::locked;

#[derive(Clone, Default)]
pub(crate) struct OwnFiles {
    pub(crate) folders: Vec<PathBuf>,
    /// Where its output goes: files and pipes.
    pub(crate) outputs: Vec<Metadata>,
}

impl OwnFiles {
    fn is_output(&self, file: &Metadata) -> bool {
        self.outputs.iter().any(|output| (output.dev(), output.ino()) == (file.dev(), file.ino()))
    }

    /// Adds what the programs write that read its output, as in `| tee events.jsonl`. Only Linux tells.
    fn follow_pipes(&mut self) {
        let is_pipe = |file: &Metadata| file.file_type().is_fifo();
        if !self.outputs.iter().any(is_pipe) {
            return;
        }
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten().map(|process| process.path().join("fd"));
        let mut readers: Vec<_> =
            processes.filter_map(|files| Some((files.join("0").metadata().ok().filter(is_pipe)?, files))).collect();
        while let Some(at) = readers.iter().position(|(input, _)| self.is_output(input)) {
            let files = fs::read_dir(readers.swap_remove(at).1).into_iter().flatten().flatten();
            let written = files.filter(|link| link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0));
            self.outputs.extend(written.filter_map(|link| link.path().metadata().ok()));
        }
    }
}

/// What this run writes, and what the goal's earlier runs wrote.
pub(super) struct Own {
    files: OwnFiles,
    /// The inodes of the files that held the output of earlier runs, by name.
    earlier: BTreeMap<String, u64>,
    /// The same for this run, each with whether it has been stored.
    found: Mutex<BTreeMap<String, (u64, bool)>>,
}

impl Own {
    pub(super) fn new(mut files: OwnFiles) -> Self {
        files.follow_pipes();
        Self { files, earlier: BTreeMap::new(), found: Mutex::default() }
    }

    pub(super) fn has_folder(&self, folder: &Path) -> bool {
        self.files.folders.iter().any(|own| own == folder)
    }

    pub(super) fn has_file(&self, name: &Path, file: &Metadata) -> bool {
        if self.files.is_output(file) {
            locked(&self.found).entry(escape_name(name)).or_insert((file.ino(), false));
            return true;
        }
        self.earlier.iter().any(|(earlier, inode)| *inode == file.ino() && *earlier == escape_name(name))
    }

    pub(super) fn add_earlier(&mut self, outputs: Vec<(String, u64)>) {
        self.earlier.extend(outputs);
    }

    /// This run's output files that no earlier call has returned.
    pub(super) fn take_new_outputs(&self) -> Vec<(String, u64)> {
        let mut found = locked(&self.found);
        let new = found.iter_mut().filter(|(_, (_, is_stored))| !is_stored).map(|(name, (inode, is_stored))| {
            *is_stored = true;
            (name.clone(), *inode)
        });
        new.collect()
    }
}
