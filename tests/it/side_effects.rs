//! Notices of what no diff shows: ignored files, git's hooks and refs, and another goal in the workspace.

use crate::{support::*, workspace_scope::COMMIT};

fn create_repository() -> World {
    let world = World::new();
    world.shell(&format!(
        "echo '*.cfg' > .gitignore; echo 0 | tee code changed.cfg deleted.cfg; {COMMIT}
         git branch feature; git tag v1; echo 1 > code; git stash -q"
    ));
    world
}

fn join_notices(ended: &Ended) -> String {
    ended.events("notice").iter().map(|notice| format!("{}\n", notice["text"].as_str().unwrap())).collect()
}

#[test]
fn changes_outside_the_diff_are_in_a_notice_and_in_the_report() {
    let world = create_repository();
    let [commit, stash] = ["HEAD", "stash"].map(|name| world.shell(&format!("git rev-parse {name}")).trim().to_owned());
    let change = "echo 1 > changed.cfg; rm deleted.cfg; mkdir -p .git/hooks; echo true > .git/hooks/pre-push
                  git commit -qm next --allow-empty; git branch -f feature; git tag -d v1; git stash drop";
    world.on("work", then_prove([sh(change)]));
    let ended = world.start(&[]).wait();
    ended.assert_outcome("met");
    for text in [join_notices(&ended), world.bare(&["show"]).out] {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_has(&text, "Ignored files were changed: changed.cfg.");
        assert_has(&text, "Ignored files were deleted: deleted.cfg.");
        assert_has(&text, ".git/hooks/pre-push");
        assert_has(&text, &format!("the branch feature was moved (it was {commit})"));
        assert_has(&text, &format!("the tag v1 was deleted (it was {commit})"));
        assert_has(&text, &format!("git stash store {stash}"));
    }
}

#[test]
fn a_commit_a_new_branch_and_a_new_ignored_file_are_no_side_effects() {
    let world = create_repository();
    world.on("work", then_prove([sh("echo 2 | tee code new.cfg; git commit -qam next; git branch other")]));
    world.run("met", &[]);
    let report: Value = serde_json::from_str(&world.bare(&["show", "--json"]).out).unwrap();
    assert_eq!(report["side_effects"], json!([]));
}

#[test]
fn a_second_goal_in_one_workspace_is_warned_while_the_first_runs() {
    let mut world = create_repository();
    world.keeps_cache = false;
    world.on("work", [say("").held()]);
    let first = world.start(&[]);
    world.receives("work", 0);
    world.shell("mkdir app");
    world.work.push("app");
    let is_warned = |flags: &[&str]| {
        world.on("work", then_prove([]));
        let ended = world.start(&[flags, &["--no-audit"]].concat()).wait();
        ended.assert_outcome("met");
        join_notices(&ended).contains("start it with --worktree")
    };
    assert!(is_warned(&[]));
    assert!(!is_warned(&["--worktree"]));
    drop(first);
    assert!(!is_warned(&[]));
}
