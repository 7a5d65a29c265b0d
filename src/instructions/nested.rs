//! The instructions of subfolders, which the worker is given when it comes to work there.

use std::{collections::BTreeSet, path::Path};

use serde_json::{Map, Value, json};

use super::{file_in, read_start};
use crate::{
    exec::{Shell, sandbox::resolve_all},
    history::{Call, Entry, Transcript},
    prompts, text, tools,
};

const TEMPLATE: &str = include_str!("../../prompts/nested.md");
/// What lies in these was written by strangers.
const FOREIGN_FOLDERS: [&str; 4] = ["node_modules", "site-packages", "vendor", ".git"];
/// Further words of a command are a script's text.
const MAX_WORDS: usize = 64;
const MAX_PATH_BYTES: usize = 1024;

/// Whatever may be a path in the calls that `history` has just answered.
pub(crate) fn places_named(history: &Transcript) -> BTreeSet<String> {
    let reply = history.entries().rev().find(|entry| !matches!(entry, Entry::Result(_))).and_then(Entry::reply);
    reply.into_iter().flat_map(|reply| &reply.calls).flat_map(places_in).collect()
}

fn places_in(call: &Call) -> Vec<String> {
    let (arguments, command) =
        (serde_json::from_str::<Map<_, _>>(&call.arguments).unwrap_or_default(), tools::command_of(call));
    let words = command.as_deref().into_iter().flat_map(text::bare_words);
    let may_be_path = |text: &&str| (1..MAX_PATH_BYTES).contains(&text.len()) && !text.contains('\n');
    let strings = arguments.values().filter_map(Value::as_str).chain(words);
    strings.filter(may_be_path).take(MAX_WORDS).map(String::from).collect()
}

/// A message for each file that governs one of `places`, outermost first. Together they quote `bytes` at most.
pub(crate) fn messages(places: &BTreeSet<String>, shell: &Shell, bytes: usize) -> Vec<String> {
    let places = resolve_all(&places.iter().map(|place| shell.workspace.join(place)).collect::<Vec<_>>());
    let is_foreign = |folder: &Path| folder.iter().any(|name| FOREIGN_FOLDERS.iter().any(|foreign| name == *foreign));
    let folders: BTreeSet<_> = (places.iter().filter_map(|place| place.strip_prefix(&shell.workspace).ok()))
        .flat_map(Path::ancestors)
        .filter(|folder| *folder != Path::new("") && !is_foreign(folder))
        .collect();
    let files: Vec<_> = folders.iter().filter_map(|folder| file_in(&shell.workspace.join(folder), shell)).collect();
    let message = |path: &Path| {
        let (text, is_cut) = read_start(path, bytes / files.len()).ok()?;
        let name = text::one_line(&path.strip_prefix(&shell.workspace).ok()?.to_string_lossy(), MAX_PATH_BYTES);
        Some(shell.secrets.hide(prompts::fill(TEMPLATE, json!({"path": name, "text": text, "is_cut": is_cut}))))
    };
    files.iter().filter_map(|path| message(path)).collect()
}

/// Whether `history` holds that file already. The first line of its message names it.
pub(crate) fn is_known(message: &str, history: &Transcript) -> bool {
    let heading = message.lines().next().unwrap_or(message);
    history.entries().any(|entry| matches!(entry, Entry::Note(note) if note.text.starts_with(heading)))
}
