//! The `read`, `write` and `edit` tools.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Map, Value};
use similar::TextDiff;

use super::{
    Action, Callable, Correction, Effect, ToolOutput, arguments::understand, image, redacted, replace::replace,
};
use crate::{
    exec::{DENIAL_HINT, Shell, sandbox::resolve},
    history::REMARK,
    provider::ToolSpec,
    secrets::HIDDEN,
    text,
};

pub(super) const MAX_EDIT_BYTES: u64 = 8 << 20;
/// A larger file is changed without a diff to show.
const MAX_DIFF_BYTES: usize = 1 << 20;
const UNREAD_TEXT: &str =
    "the file is not UTF-8, and the text that \u{fffd} stands for would be lost; use edit or a command";

pub(super) struct FileTool(pub(super) ToolSpec, pub(super) Arc<Shell>);

impl Callable for FileTool {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn action(&self, arguments: Map<String, Value>) -> Result<Action, Correction> {
        let (mut arguments, shell) = (understand(&self.0, arguments)?, self.1.clone());
        arguments.insert("tool".into(), self.0.name.as_str().into());
        let call: FileCall = super::parse(&self.0.name, arguments)?;
        let effect = if matches!(call, FileCall::Read { .. }) { Effect::Reads } else { Effect::Other };
        Ok(Action::task(effect, |bytes| call.run(shell, bytes)))
    }
}

#[derive(Deserialize)]
#[serde(tag = "tool", rename_all = "snake_case")]
enum FileCall {
    Read { path: String, offset: Option<u64>, limit: Option<u64> },
    Write { path: String, content: String },
    Edit { path: String, old_string: String, new_string: String, replace_all: Option<bool> },
}

impl FileCall {
    async fn run(self, shell: Arc<Shell>, bytes: usize) -> ToolOutput {
        let (path, is_confined) = (self.path().to_owned(), shell.sandbox.policy.is_some());
        // The call may overwrite a credential file, and its diff shows the old values.
        shell.secrets.refresh();
        confined(shell, move |shell| self.apply(shell, bytes)).await.unwrap_or_else(|error| {
            let hint = if is_confined && error.kind() == io::ErrorKind::PermissionDenied { DENIAL_HINT } else { "" };
            ToolOutput::refused(format!("{path}: {error}. {hint}").trim_end())
        })
    }

    fn path(&self) -> &str {
        let (Self::Read { path, .. } | Self::Write { path, .. } | Self::Edit { path, .. }) = self;
        path
    }

    fn apply(&self, shell: &Shell, bytes: usize) -> io::Result<ToolOutput> {
        let (named, path) = locate(shell, self.path(), !matches!(self, Self::Read { .. }))?;
        let (text, diff) = match self {
            Self::Read { offset, limit, .. } => {
                if let Some(shown) = image::read(open_regular(&path)?, bytes)? {
                    return Ok(ToolOutput { file: Some(named), ..shown });
                }
                (read(&path, offset.unwrap_or(1).max(1), limit.filter(|lines| *lines > 0), bytes)?, None)
            }
            Self::Write { content, .. } => {
                let before = match read_whole(&path, MAX_EDIT_BYTES) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => Some(Vec::new()),
                    before => before.ok(),
                };
                redacted::check_change(
                    &shell.secrets,
                    &path,
                    before.as_deref().unwrap_or_default(),
                    content.as_bytes(),
                )?;
                let is_foreign = |before: &Vec<u8>| str::from_utf8(before).is_err();
                if content.contains(char::REPLACEMENT_CHARACTER) && before.as_ref().is_some_and(is_foreign) {
                    return Err(io::Error::other(UNREAD_TEXT));
                }
                write(&path, content.as_bytes())?;
                let said = format!("Wrote {} to {}.", text::plural(content.len() as u64, "byte"), self.path());
                (said, before.and_then(|before| diff(&before, content.as_bytes())))
            }
            Self::Edit { old_string, new_string, replace_all, .. } => {
                let before = read_whole(&path, MAX_EDIT_BYTES)?;
                let explain = |correction| {
                    let is_redacted =
                        old_string.contains(HIDDEN) && shell.secrets.appear_in(&String::from_utf8_lossy(&before));
                    io::Error::other(if is_redacted {
                        format!("{correction}. {}", redacted::ADVICE)
                    } else {
                        correction
                    })
                };
                let (after, count) =
                    replace(&before, old_string, new_string, *replace_all == Some(true), bytes).map_err(explain)?;
                redacted::check_change(&shell.secrets, &path, &before, &after)?;
                write(&path, &after)?;
                (
                    format!("Made {} in {}.", text::plural(count as u64, "replacement"), self.path()),
                    diff(&before, &after),
                )
            }
        };
        Ok(ToolOutput { file: Some(named), diff, ..ToolOutput::observed(text, true) })
    }
}

/// Runs `work` on a thread of its own, which the kernel confines as it does a command.
pub(super) async fn confined<T: Send + 'static>(
    shell: Arc<Shell>,
    work: impl FnOnce(&Shell) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (done, outcome) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || {
        let outcome = shell.sandbox.confine_thread().and_then(|()| work(&shell));
        drop(shell);
        _ = done.send(outcome);
    })?;
    outcome.await.map_err(io::Error::other)?
}

/// The full path that a model means by `path`, and where that leads, if the sandbox allows its use.
pub(super) fn locate(shell: &Shell, path: &str, writes: bool) -> io::Result<(PathBuf, PathBuf)> {
    let in_home = path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let named = shell.workspace.join(in_home.unwrap_or_else(|| path.into()));
    let real = resolve(&named)?;
    match &shell.sandbox.policy {
        Some(policy) if !policy.may_read(&real) || writes && !policy.may_write(&real) => {
            Err(io::ErrorKind::PermissionDenied.into())
        }
        _ => Ok((named, real)),
    }
}

/// A pipe or a device could block or never end.
fn open_regular(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

pub(super) fn read_whole(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let (file, mut content) = (open_regular(path)?, Vec::new());
    if file.metadata()?.len() > most || file.take(most + 1).read_to_end(&mut content)? as u64 > most {
        return Err(io::Error::other(format!("the file is over {} MB; use a command on it", most >> 20)));
    }
    Ok(content)
}

fn read(path: &Path, first: u64, lines: Option<u64>, bytes: usize) -> io::Result<String> {
    let mut file = BufReader::with_capacity(64 * 1024, open_regular(path)?);
    let size = file.get_ref().metadata()?.len();
    for skipped in 1..first {
        if file.skip_until(b'\n')? == 0 {
            return Err(io::Error::other(format!("the file has only {}", text::plural(skipped - 1, "line"))));
        }
    }
    let mut start = Vec::new();
    file.by_ref().take(bytes as u64).read_to_end(&mut start)?;
    if start.contains(&0) {
        return Err(io::Error::other(format!("a binary or UTF-16 file of {size} bytes; look at it with a command")));
    }
    let start = String::from_utf8_lossy(&start);
    let start = start.trim_start_matches('\u{feff}');
    let (room, mut shown, mut next) = (bytes.saturating_sub(100), String::new(), first);
    for line in start.split_inclusive('\n').take(lines.map_or(usize::MAX, |lines| lines as usize)) {
        if shown.len() + line.len() > room {
            if shown.is_empty() {
                return Ok(format!(
                    "{}\n{REMARK}line {first} is cut, in a file of {size} bytes; see the rest with a command]",
                    text::head(line, room)
                ));
            }
            break;
        }
        shown.push_str(line);
        next += 1;
    }
    if shown.len() < start.len() || !file.fill_buf()?.is_empty() {
        shown += &format!("{REMARK}the file has {size} bytes; read on with offset {next}]");
    }
    Ok(if shown.is_empty() { format!("{REMARK}the file is empty]") } else { shown })
}

/// Readers see the old content or the new, never a part.
fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("not a regular file"));
    }
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mode = Permissions::from_mode(if existing.is_some() { 0o600 } else { 0o666 });
    let mut draft = tempfile::Builder::new().suffix(".tmp").permissions(mode).tempfile_in(folder)?;
    draft.write_all(content)?;
    if let Some(existing) = existing {
        _ = fchown(draft.as_file(), Some(existing.uid()), Some(existing.gid()));
        draft.as_file().set_permissions(existing.permissions())?;
    }
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

fn diff(before: &[u8], after: &[u8]) -> Option<String> {
    if before.len().max(after.len()) > MAX_DIFF_BYTES {
        return None;
    }
    let (before, after) = (String::from_utf8_lossy(before), String::from_utf8_lossy(after));
    let diff = TextDiff::configure().timeout(Duration::from_millis(100)).diff_lines(&*before, &*after);
    Some(diff.unified_diff().context_radius(2).missing_newline_hint(false).to_string())
}
