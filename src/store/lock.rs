//! One driver for each session, and a way for other processes to ask it to pause.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use nix::{libc::O_NONBLOCK, sys::stat::Mode, unistd::mkfifo};
use tokio::{io::AsyncReadExt, net::unix::pipe};

const LOCK_SUFFIX: &str = ".lock";
const PIPE_SUFFIX: &str = ".pause";

/// Held by the process that drives a session. The system releases it however that process ends.
pub(crate) struct Lock {
    _claim: Claim,
    pauses: pipe::Receiver,
}

impl Lock {
    /// `None` if another process holds it. Also removes the locks of processes that have died.
    pub(super) fn take(folder: &Path, id: &str) -> io::Result<Option<Self>> {
        // Otherwise a session would seem to be in use while another process clears its old lock away.
        let turn = File::open(folder)?;
        turn.lock()?;
        for left_behind in ids(folder, LOCK_SUFFIX)? {
            drop(Claim::take(folder, &left_behind));
        }
        let Some(claim) = Claim::take(folder, id)? else { return Ok(None) };
        let pipe_path = pipe_path(folder, id);
        _ = fs::remove_file(&pipe_path);
        mkfifo(&pipe_path, Mode::S_IRUSR | Mode::S_IWUSR)?;
        // Open for writing too, so that it never reads as closed.
        let pauses = pipe::Receiver::from_file(File::options().read(true).write(true).open(&pipe_path)?)?;
        Ok(Some(Self { _claim: claim, pauses }))
    }

    /// Ready when another process asks for a pause.
    pub(crate) async fn pause_requested(&mut self) {
        if !matches!(self.pauses.read(&mut [0; 64]).await, Ok(1..)) {
            std::future::pending().await
        }
    }
}

/// A locked file. Dropping it removes the file, and the pipe beside it.
struct Claim {
    _file: File,
    paths: [PathBuf; 2],
}

impl Claim {
    fn take(folder: &Path, id: &str) -> io::Result<Option<Self>> {
        let path = folder.join(format!("{id}{LOCK_SUFFIX}"));
        loop {
            let file = File::options().create(true).append(true).mode(0o600).open(&path)?;
            match file.try_lock() {
                // Its last holder has removed it meanwhile, so it keeps nobody out.
                Ok(()) if file.metadata()?.nlink() == 0 => {}
                Ok(()) => return Ok(Some(Self { _file: file, paths: [pipe_path(folder, id), path] })),
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.paths.iter().for_each(|path| _ = fs::remove_file(path));
    }
}

fn ids(folder: &Path, suffix: &str) -> io::Result<Vec<String>> {
    let names = fs::read_dir(folder)?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    Ok(names.filter_map(|name| Some(name.strip_suffix(suffix)?.to_owned())).collect())
}

fn pipe_path(folder: &Path, id: &str) -> PathBuf {
    folder.join(format!("{id}{PIPE_SUFFIX}"))
}

/// The way to ask a session's driver for a pause. It opens only while there is one.
pub(super) struct PausePipe(File);

impl PausePipe {
    pub(super) fn open(folder: &Path, id: &str) -> Option<Self> {
        File::options().write(true).custom_flags(O_NONBLOCK).open(pipe_path(folder, id)).ok().map(Self)
    }

    /// The ids of the sessions that have one. A driver that was killed has left its own behind.
    pub(super) fn ids(folder: &Path) -> io::Result<Vec<String>> {
        ids(folder, PIPE_SUFFIX)
    }

    pub(super) fn ask(&mut self) -> io::Result<()> {
        self.0.write_all(b"p")
    }
}
