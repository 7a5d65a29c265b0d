//! How a gate's command is read: pipelines, missing programs, and when it is not repeated.

use crate::support::*;

fn join_notices(ended: &Ended) -> String {
    ended.events("notice").iter().map(|notice| format!("{}\n", notice["text"].as_str().unwrap())).collect()
}

/// A world in which `./check N` prints two lines and exits with N.
fn create_world() -> World {
    let mut world = World::new();
    world.keeps_cache = false;
    world.shell("printf '#!/bin/sh\\necho first; echo second; exit $1\\n' > check; chmod +x check; mkdir part");
    world.on("work", [say("Done.")]).on("review", [judged("continue", "Not yet.")]);
    world
}

#[test]
fn a_pipeline_that_ends_in_output_filters_takes_the_status_of_the_stage_before_them() {
    let cases = [
        ("./check 7 | tee run.log", 7),
        ("./check 7 2>&1 | tail -n 1", 7),
        ("./check 7 |& head -1", 7),
        ("./check 7 | tee run.log | /usr/bin/tail -1 | cat", 7),
        ("./check 7 | cat > run.log", 7),
        ("./check 7 | tee run.log 2>&1 | tail -1", 7),
        ("cd part && ../check 7 | tee run.log >/dev/null 2>&1", 7),
        ("cd part && ../check 7 2>&1 | tail -3", 7),
        ("cd part && ../check 7 | tail -3 && echo fine", 7),
        ("set -e; ./check 7 | cat; echo fine", 7),
        ("(./check 7 | cat)", 7),
        ("./check 0 | grep third | tail -1", 1),
        ("sh <<'END' | tail -1\n./check 7\nEND", 7),
        ("{ seq 200000; ./check 7; } | head -1", 7),
    ];
    let world = create_world();
    for (gate, status) in cases {
        let event = world.start(&["--gate", gate, "--max-rounds", "1"]).wait().events("gate").remove(0);
        let output = event["output"].as_str().unwrap();
        assert!(event["command"] == gate && output.ends_with(&format!("exit code: {status}")), "{event}");
        assert_has(output, &format!("takes exit status {status} from the stage before"));
    }
}

#[test]
fn operators_see_that_status_and_other_pipelines_are_unchanged() {
    let cases = [
        ("./check 0 | tee run.log | tail -1", true),
        ("./check 0 | tee run.log 2>&1 | tail -1", true),
        ("./check 0 | head 2>/dev/null -n 1", true),
        ("./check 7 | tee run.log 2>&1 | grep -q first", true),
        ("! ./check 7 | tail -1", true),
        ("! ./check 0 | tail -1", false),
        ("./check 7 | tail -1 || true", true),
        ("./check 7 | tail -1 || exit 3", false),
        ("if ./check 7 | cat; then false; fi", true),
        ("./check 0 | tee missing/run.log", false),
        ("yes | head -1", true),
        ("./check 7 | grep -q first", true),
        ("./check 7 | tee run.log | grep -q first", true),
        ("./check 7 | sort | tail -1", true),
        ("set -o pipefail; ./check 7 | sort", false),
        ("line=$(./check 7 | tail -1) && test $line = second", true),
        ("test \"$(echo 'a | tail')\" = 'a | tail'", true),
        ("grep -qx 'a | tail' <<'END'\na | tail\nEND", true),
    ];
    let world = create_world();
    for (gate, expected) in cases {
        let event = world.start(&["--gate", gate, "--max-rounds", "1"]).wait().events("gate").remove(0);
        assert_eq!(event["passed"], expected, "{event}");
    }
}

#[test]
fn a_redirection_of_the_last_filter_applies_to_that_filter_alone() {
    let world = create_world();
    let gate = "ls no-such-file | tee run.log 2>/dev/null";
    let event = world.start(&["--gate", gate, "--max-rounds", "1"]).wait().events("gate").remove(0);
    ["No such file", "takes exit status"].iter().for_each(|part| assert_has(event["output"].as_str().unwrap(), part));
}

#[test]
fn a_missing_program_and_an_unmatched_pattern_are_named_as_the_goal_starts() {
    let world = create_world();
    world.on("work", [sh("ls"), say("").held()]);
    let gates = ["./check 0", "cd part && CI=1 no-such-linter .", "./missing.sh", "f() { true; }; f", "[ -e check ]"];
    let patterns = ["--protect", "check", "--protect", "tset/**"];
    let flags: Vec<_> = gates.iter().flat_map(|gate| ["--gate", gate]).chain(patterns).collect();
    let running = world.start(&flags);
    wait_for("the notice of the pattern", || running.output().contains("No file matches"));
    running.signal(nix::sys::signal::Signal::SIGINT);
    let notices = join_notices(&running.wait());
    let named: Vec<_> = notices.lines().filter_map(|line| line.split('`').nth(1)).collect();
    assert_eq!(named, ["no-such-linter", "./missing.sh", "tset/**"]);
}

#[test]
fn a_gate_that_passed_is_repeated_only_if_a_command_has_run() {
    for (second_turn, run_count) in [(vec![say("It is done.")], 1), (vec![sh("ls"), say("It is done.")], 2)] {
        let world = World::new();
        world.on("work", [then_prove([]), second_turn].concat());
        world.on("review", [judged("continue", "Explain it."), done(&[])]);
        let ended = world.start(&["--gate", "true"]).wait();
        assert_eq!(ended.assert_outcome("met")["rounds"], 2);
        assert_eq!(ended.events("gate").len(), run_count);
        assert_eq!(join_notices(&ended).contains("`true` is not repeated"), run_count == 1);
    }
}
