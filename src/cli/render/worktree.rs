//! Says what to do with a worktree when its goal has ended.

use untilmet::{Worktree, text};

use crate::cli::style::{DIM, PLAIN, Style};

/// The commands are never wrapped, so that they can be copied.
pub(super) fn lines(style: Style, worktree: &Worktree) -> Vec<String> {
    let Worktree { branch, folder, adopted_files, ignored_files, branch_error, .. } = worktree;
    let quote = |word: &str| shlex::try_quote(word).unwrap_or_default().into_owned();
    let mut merge = Vec::new();
    if !adopted_files.is_empty() {
        let paths: Vec<_> = adopted_files.iter().map(|name| quote(&format!(":(top,literal){name}"))).collect();
        merge.push(format!("git stash -u -- {}", paths.join(" ")));
    }
    merge.extend(worktree.has_uncommitted_work.then(|| "git stash".into()));
    let stash_remark = (!merge.is_empty()).then(|| {
        "The branch builds on what was uncommitted when it began. Anything newer stays in the stash.".to_owned()
    });
    merge.push(format!("git merge {branch}"));

    let force = if worktree.needs_force || branch_error.is_some() { " --force" } else { "" };
    let remove = format!("git worktree remove{force} {} && git branch -d {branch}", quote(&folder.to_string_lossy()));
    let ignored =
        (!ignored_files.is_empty()).then(|| format!("Git ignores these: {}.", text::some_files(ignored_files)));
    let losses: Vec<_> = branch_error.iter().cloned().chain(ignored).collect();
    let format_step = |name: &str, step: &str| style.paint(DIM, &format!("  {name}: ")) + &style.paint(PLAIN, step);
    let mut lines = vec![format_step("branch", branch), format_step("merge", &merge.join(" && "))];
    if losses.is_empty() {
        lines.push(format_step("then", &remove));
    } else {
        let warning =
            format!("Some work is only in the worktree, so copy it out before you remove that. {}", losses.join(" "));
        lines.extend(style.wrap("  ", &style.paint(PLAIN, &warning)));
        lines.push(format_step("remove", &remove));
    }
    lines.extend(stash_remark.iter().flat_map(|remark| style.wrap("  ", &style.paint(DIM, remark))));
    lines
}
