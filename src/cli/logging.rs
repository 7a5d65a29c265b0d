//! Logs for `--verbose` and `RUST_LOG`: never into the live prompt, and never with a secret.

use std::{
    fs::{DirBuilder, File},
    io::{self, IsTerminal, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use tracing_subscriber::EnvFilter;
use untilmet::{Secrets, text};

use super::{Failure, STDERR, Settings, args::Command};

/// Global like the logger, since each later session may add to it.
static SECRETS: LazyLock<Mutex<Secrets>> = LazyLock::new(Mutex::default);

fn lock_secrets() -> MutexGuard<'static, Secrets> {
    SECRETS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Redacts `secrets` from all later records.
pub(super) fn redact_secrets(secrets: Secrets) {
    lock_secrets().extend(secrets);
}

pub(super) fn start(settings: &Settings, command: Option<&Command>) -> Result<(), Failure> {
    let asked = std::env::var("RUST_LOG").ok().filter(|filter| !filter.is_empty());
    // `review` has no other way to say why it is waiting.
    let retries = matches!(command, Some(Command::Review(_))).then(|| "untilmet::retry=warn".into());
    let Some(filter) = asked.or(settings.cli.verbose.then(|| "untilmet=debug".into())).or(retries) else {
        return Ok(());
    };
    let mut log = None;
    if command.is_none() && io::stderr().is_terminal() {
        let path = settings.home.data.join("untilmet.log");
        let folder = DirBuilder::new().recursive(true).mode(0o700).create(&settings.home.data);
        let file = folder.and_then(|()| File::options().create(true).append(true).mode(0o600).open(&path));
        log = Some(file.map_err(|error| Failure::in_file(&path, error))?);
    }
    redact_secrets(settings.secrets.clone());
    lock_secrets().discover(std::env::current_dir().ok().as_deref());
    let writer = Mutex::new(Scrubbed { log });
    let logger = tracing_subscriber::fmt().with_env_filter(EnvFilter::new(filter)).with_ansi(false).with_writer(writer);
    logger.try_init().map_err(Failure::failed)
}

/// Each record comes in one write.
struct Scrubbed {
    /// With none, records go to stderr.
    log: Option<File>,
}

impl Write for Scrubbed {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        let clean = lock_secrets().hide(text::printable(&String::from_utf8_lossy(record)));
        match &mut self.log {
            Some(file) => file.write_all(clean.as_bytes())?,
            None => STDERR.write(clean.as_bytes()),
        }
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
