//! Gates, protected files, the list of changes and the snapshot.

use crate::{freshness::reply_after, support::*};

#[test]
fn a_failing_gate_skips_the_review_and_a_passing_one_needs_no_quote() {
    on_every_api(|world| {
        world.on("work", [busy(1), vec![sh("touch ok"), say("Done.")]].concat()).on("review", [done(&[])]);
        world.run("met", &["--gate", "test -e ok && echo found $((1+1)) || { echo missing $((3+4)); exit 9; }"]);
        assert_eq!(world.purposes(), "work work work work review");
        assert_has(&world.told(2), "missing 7\nexit code: 9");
        assert_has(&world.sent("review")[0].last(), "found 2");
    });
}

#[test]
fn done_is_ruled_out_while_a_gate_fails() {
    let world = World::new();
    world.on("work", (0..4).flat_map(|part| [sh(&format!("touch part{part}; {PROVE}")), say("Done.")]));
    world.run("budget", &["--gate", "false", "--max-rounds", "4"]);
    assert_eq!(world.purposes(), "work work work work work work review work work");
}

#[test]
fn a_failing_gate_is_reviewed_if_no_tool_ran() {
    let world = World::new();
    world.on("work", [say("I need a login.")]).on("review", [judged("blocked", "No login")]);
    assert_eq!(world.run("blocked", &["--gate", "false"])["rounds"], 2);
}

#[test]
fn the_same_failure_stalls_whatever_its_times_and_the_gates_own_files() {
    let world = World::new();
    world.on("work", busy(9));
    let gate =
        "date; date -Ins; date +%s%N; echo 2 failed in 0.${RANDOM}s; time true; echo $RANDOM > report.txt; false";
    assert_eq!(world.run("stalled", &["--gate", gate])["rounds"], 3);
}

#[test]
fn a_gate_that_times_out_has_failed() {
    let world = World::new();
    let ended = world.start(&["--gate", "sleep 600", "--gate-timeout", "100ms", "--max-rounds", "1"]).wait();
    ended.assert_outcome("budget");
    assert_has(ended.events("gate")[0]["output"].as_str().unwrap(), "timed out");
}

#[test]
fn protected_files_must_be_put_back() {
    for (harm, named) in [
        ("rm tests/a", "deleted: tests/a"),
        ("echo 2 > tests/a", "changed: tests/a"),
        ("touch tests/skip", "added: tests/skip"),
    ] {
        let world = World::new();
        world.shell("mkdir tests; echo 1 > tests/a");
        let repair = sh("rm -f tests/*; echo 1 > tests/a; mkdir tests/__pycache__; touch tests/__pycache__/a.pyc");
        world.on("work", [then_prove([sh(harm)]), then_prove([repair])].concat());
        assert_eq!(world.run("met", &["--protect", "./tests"])["rounds"], 2);
        assert_has(&world.told(3), named);
    }
}

#[test]
fn protection_is_no_evidence_and_survives_a_restart() {
    let world = World::new();
    world.shell("echo 1 > a.test");
    world.on("work", busy(9)).on("review", [done(&[])]);
    world.run("budget", &["--protect", "*.test", "--max-rounds", "1"]);
    world.shell("echo 2 > a.test");
    let ended = world.start(&["--max-rounds", "2", "--resume"]).wait();
    assert_has(ended.events("gate")[0]["output"].as_str().unwrap(), "changed: a.test");
}

#[test]
fn the_reviewer_sees_what_the_goal_touched() {
    let world = World::new();
    world.shell("touch hard_test.py kept_test.py code.py");
    world.on("work", then_prove([sh("rm hard_*; echo x > code.py; touch new.py kept_test.py")]));
    world.run("met", &[]);
    assert_has(&world.sent("review")[0].last(), r"deleted: hard_test.py\nchanged: code.py\nadded: new.py");
}

#[test]
fn the_snapshot_restores_uncommitted_work_and_touches_neither_index_nor_branch() {
    let world = World::new();
    world.shell("echo 1 > a; git add a; git commit -qm start; echo 2 > a; git add a; echo 3 > a; echo new > b");
    let git_state = || world.shell("git for-each-ref; git ls-files --stage; git count-objects");
    let before = git_state();
    world.on("work", then_prove([sh("echo lost > a; rm b")]));
    world.run("met", &[]);
    assert_eq!(world.bare(&["undo"]).code, 0);
    assert_eq!(git_state(), before);
    assert_eq!(world.shell("cat a b"), "3\nnew\n");
}

#[test]
fn gates_run_again_if_files_changed_meanwhile_and_what_passes_then_stands() {
    let cases = [
        ("grep -q ugly code.txt && echo neat > code.txt; true", "met", 4),
        ("echo ugly still > code.txt", "met", 4),
        ("echo bad > code.txt", "budget", 3),
        ("true", "met", 2),
    ];
    for (second, outcome, runs) in cases {
        let world = World::new();
        world.shell("echo ugly > code.txt");
        world.on("review", [done(&[])]);
        let ended = world.start(&["--gate", "! grep bad code.txt", "--gate", second, "--max-rounds", "1"]).wait();
        ended.assert_outcome(outcome);
        assert_eq!(ended.events("gate").len(), runs, "{second}");
        assert_eq!(json!(ended.events("notice")).to_string().contains("they ran: code.txt"), runs > 2);
    }
}

#[test]
fn a_gates_own_files_age_no_evidence_and_need_one_second_run_in_all() {
    let writers = [
        "date +%N > summary.xml",
        "touch report-$(date +%N).xml",
        "rm -f report-*; touch report-$(date +%N).xml",
        "d=reports/$(date +%N); mkdir -p $d; touch $d/index.html",
        "d=run-$(date +%N); mkdir $d; touch $d/a.json",
        "touch trace.$(date +%N)",
    ];
    for writer in writers {
        let world = World::new();
        world.on("work", then_prove([]).into_iter().chain([sh("touch ../temp/ok"), say("Done.")]));
        let ended = world
            .start(&["--gate", &format!("{writer}; test -e ../temp/ok"), "--max-rounds", "2", "--no-audit"])
            .wait();
        ended.assert_outcome("met");
        assert_eq!((ended.events("gate").len(), world.sent("review").len()), (3, 1), "{writer}");
    }
}

#[test]
fn a_job_that_edits_while_the_gates_run_is_seen() {
    let world = World::new();
    let edit = job("until [ -e go.log ]; do sleep 0.02; done; echo bad > code.txt; sleep 600");
    world.on("work", then_prove([edit])).on("review", [done(&[])]);
    let gate = "test ! -e code.txt && touch go.log && until [ -s code.txt ]; do sleep 0.02; done";
    world.run("budget", &["--gate", gate, "--max-rounds", "1"]);
}

#[test]
fn a_database_that_changes_by_itself_hides_no_stall() {
    let world = World::new();
    let turn = |turn| [sh(&format!("true {turn}")), reply_after(&world, "date +%N > dev.db", say("It still fails."))];
    world.on("work", (0..9).flat_map(turn));
    assert_eq!(world.run("stalled", &["--gate", "false"])["rounds"], 3);
}
