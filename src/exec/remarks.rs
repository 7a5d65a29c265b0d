//! Names the protection that may have made a command fail, with the remedy.

use std::{fs, path::Path};

use memchr::memmem;

use super::sandbox::{SSH_AGENT_VARIABLE, Sandbox};
use crate::text;

pub(crate) const DENIAL_HINT: &str = "The sandbox allows writes only to the workspace, temp folders and caches, and hides \
    credentials. Only the user can widen it, with --allow-write DIR.";
const COPY_HINT: &str = "In this scratch copy, installed packages and huge files are read-only links (to change one, \
    replace the link with a copy), temp files belong in $TMPDIR, and the original files and the worker's servers are \
    closed. Such a refusal is no defect of the work.";
const WORKTREE_HINT: &str = "This is a worktree, so the source files of the original checkout cannot be read. If a \
    dependency leads there, install the dependencies in the worktree.";

const DENIALS: [&str; 4] = ["ermission denied", "Operation not permitted", "EACCES", "os error 13"];
/// What git says when it cannot sign, with gpg or with SSH. Neither tells that it was denied the key.
const SIGNING: [&str; 2] = ["failed to sign the data", "failed to write commit object"];
const SSH: [&str; 2] = ["Host key verification failed", "Permission denied (publickey"];
const SSH_AGENT: [&str; 3] = [SSH_AGENT_VARIABLE, "authentication agent", "agent socket"];
/// In lower case.
const KEY_TROUBLE: [&str; 5] = ["api key", "api_key", "apikey", "api-key", "unauthorized"];
/// Bounds on the search for a variable's name in the workspace.
const SEARCHED_FILES: usize = 2000;
const SEARCHED_BYTES: u64 = 64 << 10;

/// What of the sandbox shows in the `output` of a command.
pub(super) fn on_sandbox(sandbox: &Sandbox, output: &str, failed: bool) -> Option<String> {
    let policy = sandbox.policy.as_ref().filter(|_| sandbox.is_enforced())?;
    let shows = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
    let hidden_named_in = |text| failed.then(|| policy.hidden_named_in(text)).flatten();
    let hides_keys = hidden_named_in("~/.ssh ~/.gnupg").is_some();
    let unhide = |path: &Path| format!("Only the user can unhide it, with --allow-write {}.", path.display());
    let agent_remark = (failed && sandbox.withholds_ssh_agent()).then(|| on_withheld(&[SSH_AGENT_VARIABLE.into()]));
    let agent_remark = agent_remark.flatten();
    if agent_remark.is_some() && shows(&SSH_AGENT) {
        agent_remark
    } else if hides_keys && shows(&SIGNING) && shows(&["sign", "key"]) {
        Some(
            "The sandbox hides ~/.ssh and ~/.gnupg, so git cannot sign. Commit with --no-gpg-sign and say so, or the \
             user can unhide the key's folder with --allow-write DIR."
                .into(),
        )
    } else if hides_keys && shows(&SSH) {
        let remark = format!("The sandbox hides the keys and known hosts in ~/.ssh. {}", unhide(Path::new("~/.ssh")));
        Some(agent_remark.into_iter().fold(remark, |remark, addition| format!("{remark} {addition}")))
    } else if let Some(path) = hidden_named_in(output).filter(|path| path.exists()) {
        Some(format!("The sandbox hides {}. {}", path.display(), unhide(path)))
    } else {
        let network = if policy.has_network() { "" } else { "The network is off. " };
        let hint = match &policy.unreadable[..] {
            _ if policy.is_for_copy() => COPY_HINT,
            [original, ..] if output.contains(&*original.to_string_lossy()) => WORKTREE_HINT,
            _ => DENIAL_HINT,
        };
        shows(&DENIALS).then(|| format!("{network}{hint}"))
    }
}

/// Those of the `withheld` variables that a failed command or its output points to.
pub(super) fn suspects(withheld: &[String], command: &str, output: &str) -> Vec<String> {
    let named: Vec<_> = withheld.iter().filter(|name| command.contains(*name) || output.contains(*name)).collect();
    let output = output.to_lowercase();
    let lacks_key = named.is_empty() && KEY_TROUBLE.iter().any(|sign| output.contains(sign));
    withheld.iter().filter(|name| lacks_key || named.contains(name)).cloned().collect()
}

/// Those that the project's files name.
pub(super) fn used_in(workspace: &Path, mut withheld: Vec<String>) -> Vec<String> {
    let mut used = Vec::new();
    let files = ignore::WalkBuilder::new(workspace).max_filesize(Some(SEARCHED_BYTES)).build().take(SEARCHED_FILES);
    for file in files.flatten().filter(|file| file.file_type().is_some_and(|form| form.is_file())) {
        let content = fs::read(file.path()).unwrap_or_default();
        used.extend(withheld.extract_if(.., |name| memmem::find(&content, name.as_bytes()).is_some()));
    }
    used
}

pub(super) fn on_withheld(names: &[String]) -> Option<String> {
    let remedy = "If that is the cause, only the user can let it through, with --pass-env";
    Some(format!("Withheld from commands: {}. {remedy} {}.", text::some_of(names, 5), names.first()?))
}
