//! What the user has written for agents: `AGENTS.md` or `CLAUDE.md` files, and skills.

pub(crate) mod nested;
mod skills;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde_json::json;

use crate::{exec::Shell, prompts, repository};

/// A folder's instructions are in the first of these that it has.
const FILE_NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const MAX_FILE_BYTES: usize = 64 * 1024;

/// The files that are read, in `.gitignore` syntax.
pub(crate) fn list_patterns() -> impl Iterator<Item = String> {
    FILE_NAMES.map(String::from).into_iter().chain(skills::SKILL_FOLDERS.map(|directory| format!("**/{directory}")))
}

/// Returns the prompt, and what the user should know about it.
pub(crate) fn system_prompt(shell: Option<&Shell>) -> (String, Vec<String>) {
    let (mut instructions, mut skills, mut notices) = (Vec::new(), Vec::new(), Vec::new());
    if let Some(shell) = shell {
        for path in project_folders(&shell.workspace).iter().rev().filter_map(|folder| file_in(folder, shell)) {
            match read_start(&path, MAX_FILE_BYTES) {
                Ok((text, is_cut)) => {
                    notices.extend(is_cut.then(|| format!("Only the first 64 KB of {} were read.", path.display())));
                    instructions.push(json!({"path": path.to_string_lossy(), "text": text}));
                }
                Err(_) => notices.push(format!("{} could not be read, and was left out.", path.display())),
            }
        }
        skills = skills::list(shell, &mut notices);
    }
    let values = json!({
        "workspace": shell.is_some(), "os": std::env::consts::OS, "instructions": instructions, "skills": skills,
    });
    (prompts::fill(prompts::SYSTEM, values), notices)
}

/// From the workspace up to the top of its repository; outside one, the workspace alone.
fn project_folders(workspace: &Path) -> Vec<&Path> {
    let top = repository::top(workspace).unwrap_or(workspace);
    workspace.ancestors().take_while(|folder| folder.starts_with(top)).collect()
}

fn file_in(folder: &Path, shell: &Shell) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| folder.join(name)).find(|path| is_readable(path, shell))
}

/// A link in the workspace must not bring a credential into the prompt.
fn is_readable(path: &Path, shell: &Shell) -> bool {
    let is_allowed = |real: PathBuf| shell.sandbox.policy.as_ref().is_none_or(|policy| policy.may_read(&real));
    path.is_file() && path.canonicalize().is_ok_and(is_allowed)
}

/// The text of the first `bytes`, and whether there are more.
fn read_start(path: &Path, bytes: usize) -> io::Result<(String, bool)> {
    let (file, mut start) = (File::open(path)?, Vec::new());
    let is_cut = file.metadata()?.len() > bytes as u64;
    file.take(bytes as u64).read_to_end(&mut start)?;
    Ok((encoding_rs::UTF_8.decode(&start).0.replace("\r\n", "\n"), is_cut))
}
