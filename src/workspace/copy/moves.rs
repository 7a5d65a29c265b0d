//! Swaps the paths of folders for those of their copies, or back.

use std::{
    cmp::Reverse,
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use memchr::memmem;

/// How a command may name the home folder.
pub(super) const HOME_NAMES: [&str; 4] = ["~", "$HOME", "${HOME}", "\"$HOME\""];

/// Pairs of an old and a new path.
pub(in crate::workspace) struct Moves(Vec<(PathBuf, PathBuf)>);

impl Moves {
    pub(super) fn new(workspace: &Path, copy: &Path, others: impl Iterator<Item = (PathBuf, PathBuf)>) -> Self {
        // The user's shell, and so their virtual environment, may know the workspace by a symlink.
        let current = env::var_os("PWD").map(PathBuf::from).unwrap_or_default();
        let is_alias = |path: &&Path| path.is_absolute() && path.canonicalize().is_ok_and(|real| real == workspace);
        let alias = current.ancestors().find(is_alias).map(PathBuf::from);
        let names = [workspace.to_owned()].into_iter().chain(alias.filter(|alias| alias != workspace));
        let moves: Vec<_> = names.map(|name| (name, copy.to_owned())).chain(others).collect();
        let from_home = moves.iter().flat_map(|(old, new)| spelt_from_home(old).map(|old| (old, new.clone())));
        Self(moves.iter().cloned().chain(from_home).collect())
    }

    pub(super) fn reversed(&self) -> Self {
        Self(self.0.iter().map(|(old, new)| (new.clone(), old.clone())).collect())
    }

    /// `None` if it is in no folder that moved.
    pub(super) fn of_path(&self, path: &Path) -> Option<PathBuf> {
        self.0.iter().find_map(|(old, new)| Some(new.iter().chain(path.strip_prefix(old).ok()?).collect()))
    }

    pub(super) fn in_text(&self, text: &str) -> String {
        String::from_utf8_lossy_owned(self.in_bytes(text.as_bytes()))
    }

    pub(super) fn in_variable(&self, value: &OsStr) -> OsString {
        OsString::from_vec(self.in_bytes(value.as_bytes()))
    }

    pub(super) fn in_bytes(&self, text: &[u8]) -> Vec<u8> {
        let mut found = Vec::new();
        for (old, new) in &self.0 {
            let old = old.as_os_str().as_bytes();
            let whole = |at: &usize| starts_path(&text[..*at]) && ends_name(&text[at + old.len()..]);
            found.extend(memmem::find_iter(text, old).filter(whole).map(|at| (at, at + old.len(), new)));
        }
        found.sort_by_key(|(start, end, _)| (*start, Reverse(*end)));
        let (mut swapped, mut done) = (Vec::with_capacity(text.len()), 0);
        for (start, end, new) in found {
            if let Some(between) = text.get(done..start) {
                swapped.extend_from_slice(between);
                swapped.extend_from_slice(new.as_os_str().as_bytes());
                done = end;
            }
        }
        swapped.extend_from_slice(&text[done..]);
        swapped
    }
}

/// How a command may name a folder below the home folder.
fn spelt_from_home(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let rest = env::home_dir().and_then(|home| folder.strip_prefix(home).ok()).filter(|rest| rest.parent().is_some());
    rest.into_iter().flat_map(|rest| HOME_NAMES.map(|home| Path::new(home).join(rest)))
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_-.~+@".contains(byte)
}

/// Whether a slash after `before` is the root, and not the middle of a longer path.
fn starts_path(before: &[u8]) -> bool {
    let (rest, word) = before.split_at(before.iter().rposition(|byte| !is_in_name(byte)).map_or(0, |at| at + 1));
    match (rest, word) {
        // An escape in JSON, a colour, and a shell's default value.
        (_, []) | ([.., b'\\'], [b'n' | b't' | b'r']) | ([.., b'[' | b';'], [.., b'm']) | ([.., b':'], [b'-']) => true,
        // An option, as in `-I/path`.
        (_, [b'-', _, ..]) => !rest.ends_with(b"/"),
        _ => false,
    }
}

/// Full stops may end a sentence.
fn ends_name(after: &[u8]) -> bool {
    !after.iter().find(|byte| **byte != b'.').is_some_and(is_in_name)
}
