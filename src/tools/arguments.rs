//! Reads the arguments of a built-in tool. Each is honoured or refused, unless it is only a comment.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Correction;
use crate::{history::Call, provider::ToolSpec, text};

/// Each argument with the names that other agents have taught models, in the form that [`plain_name`] gives.
const ALIASES: [(&str, &[&str]); 11] = [
    ("command", &["cmd"]),
    ("background", &["runinbackground", "isbackground"]),
    ("cwd", &["workdir", "workingdir", "workingdirectory", "directory", "dirpath"]),
    ("timeout_seconds", &["timeoutsecs", "timeoutsec"]),
    ("timeout_ms", &["timeoutmillis"]),
    ("path", &["filepath", "file", "filename", "absolutepath", "targetfile"]),
    ("offset", &["startline"]),
    ("content", &["contents", "filetext", "text"]),
    ("old_string", &["oldstr", "oldtext"]),
    ("new_string", &["newstr", "newtext"]),
    ("replace_all", &["allowmultiple"]),
];
/// What `bash` takes beyond its description, which every request pays for.
const UNLISTED: [&str; 3] = ["cwd", "timeout_seconds", "timeout_ms"];
const COMMENTS: [&str; 7] =
    ["description", "explanation", "justification", "reason", "thought", "summary", "instruction"];

/// `filePath`, `file_path` and `file-path` are one name.
pub(super) fn plain_name(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}

/// Whether a [`plain_name`] stands for the argument `own`.
fn means(plain: &str, own: &str) -> bool {
    plain_name(own) == plain || ALIASES.iter().any(|(name, aliases)| *name == own && aliases.contains(&plain))
}

pub(super) fn names_of(spec: &ToolSpec) -> Vec<&str> {
    spec.parameters["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str).collect()
}

/// The arguments under the tool's own names.
pub(super) fn understand(spec: &ToolSpec, given: Map<String, Value>) -> Result<Map<String, Value>, Correction> {
    let listed = names_of(spec);
    let taken = || listed.iter().copied().chain(UNLISTED.into_iter().filter(|_| spec.name == "bash"));
    let mut understood = Map::new();
    for (name, mut value) in given {
        let plain = plain_name(&name);
        if value.is_null() || COMMENTS.contains(&plain.as_str()) {
            continue;
        }
        let Some(own) = taken().find(|own| means(&plain, own)) else {
            let (tool, name, listed) = (&spec.name, text::one_line(&name, 80), listed.join(", "));
            return Err(format!("{tool} has no argument `{name}`, so nothing ran. It takes: {listed}."));
        };
        // Models often put a number or a flag in quotes.
        if own != "cwd" && spec.parameters["properties"][own]["type"] != "string" {
            value = value.as_str().and_then(|text| serde_json::from_str(&text.to_lowercase()).ok()).unwrap_or(value);
        }
        if understood.insert(own.into(), value).is_some_and(|earlier| earlier != understood[own]) {
            return Err(format!("`{own}` was given twice, under two names, so nothing ran."));
        }
    }
    Ok(understood)
}

#[derive(Deserialize)]
pub(super) struct BashArguments {
    command: String,
    #[serde(default)]
    cwd: String,
    timeout: Option<f64>,
    timeout_seconds: Option<f64>,
    timeout_ms: Option<f64>,
    pub(super) background: Option<bool>,
}

impl BashArguments {
    /// The folder becomes part of the command, so that whoever is asked to approve it sees both.
    pub(super) fn command(&self) -> String {
        in_folder(&self.cwd, &self.command)
    }

    /// `None` leaves it to the default, as does the 0 with which models fill in an argument they do not need.
    pub(super) fn timeout(&self) -> Result<Option<Duration>, Correction> {
        if let Some(given) = self.timeout.filter(|given| looks_like_milliseconds(*given)) {
            return Err(format!(
                "timeout is in seconds, and {given} looks like milliseconds, so nothing ran. Pass {} instead. \
                 If you do mean that long, pass it as timeout_seconds, or set background with no timeout.",
                given / 1000.0
            ));
        }
        let given = [self.timeout, self.timeout_seconds, self.timeout_ms.map(|millis| millis / 1000.0)];
        let mut given = given.into_iter().flatten().filter(|seconds| *seconds != 0.0);
        let Some(seconds) = given.next() else { return Ok(None) };
        let timeout = Duration::try_from_secs_f64(seconds).ok().filter(|_| given.all(|other| other == seconds));
        timeout.map(Some).ok_or_else(|| "timeout must be one positive number of seconds, so nothing ran.".into())
    }
}

/// The shell command of a call, as it would be run from the top of the workspace.
pub(crate) fn command_of(call: &Call) -> Option<String> {
    let arguments: Map<String, Value> = serde_json::from_str(&call.arguments).ok()?;
    let given =
        |own| arguments.iter().find_map(|(name, value)| value.as_str().filter(|_| means(&plain_name(name), own)));
    Some(in_folder(given("cwd").unwrap_or(""), given("command")?))
}

fn in_folder(folder: &str, command: &str) -> String {
    let (start, folder) = match folder {
        "" | "." => return command.into(),
        "~" => ("~", ""),
        home if home.starts_with("~/") => home.split_at(2),
        absolute if absolute.starts_with('/') => ("", absolute),
        // Neither an option nor a name to look up in CDPATH.
        relative => ("./", relative),
    };
    // Needless quotes would hide `~/workspace` from a scratch copy, which puts its own path for that.
    let is_plain = folder.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    let quoted = if is_plain { folder.into() } else { format!("'{}'", folder.replace('\'', r"'\''")) };
    format!("cd {start}{quoted} || exit; {command}")
}

/// Whoever means a long time in seconds gives round minutes or hours, such as 7200, and not round thousands.
fn looks_like_milliseconds(timeout: f64) -> bool {
    timeout > 86_400.0 || (timeout > 0.0 && timeout % 1000.0 == 0.0) || (timeout > 3600.0 && timeout % 600.0 != 0.0)
}
