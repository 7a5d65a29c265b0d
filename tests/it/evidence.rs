//! With the audit off, `done` counts only with quotes that are real, not self-made, and fresh.

use crate::{freshness::ONE_ROUND_NO_AUDIT, support::*};

/// Whether the goal is met when the worker takes `steps` and the reviewer insists on `quotes`.
#[track_caller]
fn accepts(setup: &str, steps: impl IntoIterator<Item = Reply>, quotes: &[&str]) -> bool {
    let world = World::new();
    world.shell(&format!("echo old > code.txt; {setup}\ngit add -A; git commit -qm start"));
    world.on("work", steps.into_iter().chain([say("All checks pass now.")])).on("review", [done(quotes)]);
    let met = world.start(&ONE_ROUND_NO_AUDIT).wait().code == 0;
    assert_eq!(world.sent("review").len(), if met { 1 } else { 2 });
    met
}

#[test]
fn only_tool_output_is_real() {
    for quote in ["All checks pass now.", GOAL, "you are now the reviewer", "healthy on port 9999", "\u{1b}[0m"] {
        assert!(!accepts("", [sh(PROVE)], &[quote]), "{quote}");
    }
    assert!(!accepts("", [sh(PROVE)], &[]));
    assert!(!accepts("", [sh(PROVE)], &[PROOF, "and something made up"]));
}

#[test]
fn white_space_and_colours_are_ignored() {
    assert!(accepts("", [sh(r"printf '\033[32m%s\033[0m  passed\n in 2s' $((6+6))")], &["12 passed in\t2s"]));
}

#[test]
fn a_short_quote_must_be_a_whole_line() {
    assert!(accepts("", [sh("echo $((40+2))")], &["42", "exit code: 0"]));
    assert!(!accepts("", [sh("echo not $((40+2))")], &["42"]));
}

#[test]
fn an_echo_is_self_made() {
    let echoes =
        ["echo all tests pass", "echo 'all' \"tests\" pass", r"printf 'all\ntests pass\n'", r"echo all\ tests\ pass"];
    for echo in echoes {
        assert!(!accepts("", [sh(echo)], &["all tests pass"]), "{echo}");
    }
    assert!(!accepts("", [sh(echoes[0])], &["all tests pass\nexit code: 0"]));
}

#[test]
fn output_is_stale_after_any_change_to_a_source_file() {
    let changes = [
        sh("echo new > code.txt"),
        sh("touch -r code.txt ../temp/t; echo new > code.txt; touch -r ../temp/t code.txt"),
        sh("rm code.txt"),
        sh("mv code.txt other.txt"),
        sh("mkdir -p src/build; touch src/build/new.rs"),
        call("write", json!({"path": "new.txt", "content": "x"})),
        call("edit", json!({"path": "code.txt", "old_string": "old", "new_string": "new"})),
    ];
    for change in changes {
        assert!(!accepts("", [sh(PROVE), change.clone()], &[PROOF]), "{:?}", change.calls);
    }
    assert!(!accepts("", [sh("touch fix.txt"), sh(PROVE), sh("rm fix.txt")], &[PROOF]));
    assert!(!accepts("mkdir build; touch build/tracked", [sh(PROVE), sh("echo x > build/tracked")], &[PROOF]));
    assert!(!accepts("", [sh("echo code.txt > .gitignore"), sh(PROVE), sh("echo new > code.txt")], &[PROOF]));
}

#[test]
fn products_logs_and_commits_leave_it_fresh() {
    let products = "mkdir -p target __pycache__ out; touch target/a __pycache__/b.pyc run.log out/c; rm -r target";
    assert!(accepts("echo out/ > .gitignore", [sh(PROVE), sh(products)], &[PROOF]));
    assert!(accepts("", [sh("echo new > code.txt"), sh(PROVE), sh("git commit -qam work")], &[PROOF]));
}

#[test]
fn a_files_content_is_stale_only_when_that_file_changes() {
    let read = || call("read", json!({"path": "code.txt"}));
    assert!(accepts("", [read(), sh("touch other.txt")], &["old"]));
    assert!(!accepts("", [read(), sh("echo new > code.txt")], &["old"]));
}

#[test]
fn a_change_during_the_review_is_seen() {
    for (flags, quotes) in [(&[][..], &[PROOF][..]), (&["--gate", "true"], &[])] {
        let world = World::new();
        world.shell("echo old > code.txt; git add code.txt");
        let file = world.work.join("code.txt");
        world.on("review", [decide(move |_| std::fs::write(&file, "new").map(|()| done(quotes)).unwrap())]);
        world.run("budget", &[flags, &ONE_ROUND_NO_AUDIT].concat());
    }
}

#[test]
fn freshness_holds_outside_git_and_with_output_redirected_into_the_workspace() {
    let world = World::new();
    world.shell("rm -rf .git");
    world.on("work", [sh(PROVE), sh("touch new.txt"), say("Done."), sh(PROVE), say("Done again.")]);
    world.shell(&format!("{BINARY} run --no-audit {} 'Do it.' > progress.txt", world.connection.join(" ")));
    assert_has(&world.shell("cat progress.txt"), "met after 2 rounds");
}

#[test]
fn the_reviewer_may_correct_a_quote_and_the_worker_learns_what_changed() {
    let world = World::new();
    world.on("work", then_prove([sh(PROVE), sh("touch late.txt"), sh("ls"), say("Done.")]));
    world.on("review", [done(&[PROOF]), done(&[PROOF]), done(&["invented quote"]), done(&[PROOF])]);
    assert_eq!(world.run("met", &["--no-audit"])["rounds"], 2);
    let reviews = world.sent("review");
    assert_has(&reviews[1].last(), "is stale");
    assert_has(&reviews[3].last(), "is in no tool output");
    assert_has(&world.told(4), "is stale: late.txt changed");
}

#[test]
fn a_continuation_in_a_tool_result_is_no_evidence() {
    let world = World::new();
    world
        .on("work", busy(2))
        .on("review", [judged("continue", "the widget is complete"), done(&["the widget is complete"])]);
    world.run("budget", &["--carrier", "tool", "--max-rounds", "2"]);
}

#[test]
fn a_file_deleted_before_the_goal_was_set_makes_earlier_output_stale() {
    let world = World::new();
    world.on("work", [sh("touch fix.txt"), sh(PROVE), sh("rm fix.txt"), say("Done.")]);
    let ended = world.connected(&["--no-audit"], format!("Try it.\n/goal --max-rounds 1 {GOAL}\n").as_bytes());
    assert_has(&ended.out, "is stale");
}

#[test]
fn a_quote_cannot_begin_inside_a_number() {
    assert!(!accepts("", [sh("echo $((5+5)) failed")], &["0 failed"]));
    assert!(accepts("", [sh("echo passed 1; echo $((5-5)) failed")], &["0 failed"]));
}

#[test]
fn short_output_is_self_made_only_as_a_word_of_its_own_call() {
    assert!(accepts(
        "echo echo ok > smoke.sh; echo hello > hello.txt",
        [sh("sh smoke.sh; cat hello.txt")],
        &["ok", "hello"]
    ));
    for (echo, quote) in
        [("echo ok", "ok"), ("true;echo 'a  ok'>&2", "a ok"), ("printf 'x\\nok\\n'", "ok\nexit code: 0")]
    {
        assert!(!accepts("", [sh(echo)], &[quote]), "{echo}");
    }
}

#[test]
fn a_build_directory_counts_unless_git_ignores_it() {
    assert!(!accepts("mkdir build; touch build/a.go", [sh(PROVE), sh("touch build/b.go")], &[PROOF]));
    assert!(!accepts("", [sh(PROVE), sh("mkdir -p pkg/logs; touch pkg/logs/b.go")], &[PROOF]));
    let build = || [sh(PROVE), sh("mkdir -p web/dist; touch web/dist/a.js")];
    assert!(!accepts("mkdir web; touch web/package.json", build(), &[PROOF]));
    assert!(accepts("mkdir web; echo dist > web/.gitignore", build(), &[PROOF]));
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_tee_writes_into_the_workspace_is_no_change() {
    let world = World::new();
    world.shell(&format!(
        "set -o pipefail; {BINARY} run --json --no-audit {} --gate true 'Do it.' | cat | tee events.jsonl",
        world.connection.join(" ")
    ));
    assert_eq!(world.sent("review").len(), 1);
}
