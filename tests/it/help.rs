//! `--help`, completions, and the tips for a command line that does not parse.

use crate::support::*;

#[test]
fn help_has_examples_and_completions_know_the_flags() {
    let world = World::new();
    assert_has(&world.bare(&["--help"]).out, "untilmet run --resume");
    ["bash", "zsh", "fish"].iter().for_each(|shell| assert_has(&world.bare(&["completions", shell]).out, "max-rounds"));
}

#[test]
fn a_commands_help_lists_only_the_flags_that_it_uses() {
    let world = World::new();
    for (command, used, idle) in [
        ("run", "--allow-write", "--editing-tool"),
        ("show", "--html", "--gate"),
        ("doctor", "--agent", "--max-rounds"),
        ("review", "--max-rounds", "--protect"),
    ] {
        for asked in [[command, "-h"], [command, "--help"], ["help", command]] {
            let help = world.bare(&asked).out;
            [used, "Example"].iter().for_each(|part| assert_has(&help, part));
            assert_lacks(&help, idle);
        }
    }
}

#[test]
fn a_mistaken_command_line_is_told_what_to_type() {
    let world = World::new();
    for (typed, tip) in [
        (&["Make the tests pass"][..], "untilmet run 'OBJECTIVE'"),
        (&["run", "Make", "the", "tests", "pass"], "put quotes around"),
        (&["run", "--gate", "npm", "test", "Fix it"], "put quotes around"),
        (&["resume"], "untilmet run --resume"),
        (&["run", "--resume", "Also fix the docs"], "not a message"),
        (&["run", "--api-key=made-up-key", GOAL], "export UNTILMET_API_KEY"),
        (&["run", "--provider", "claude", GOAL], "use --agent claude"),
        (&["--json"], "untilmet run --json"),
    ] {
        let ended = world.bare(typed);
        ended.assert_refused(tip);
        assert_lacks(&ended.err, "made-up-key");
    }
    assert_has(&world.connected(&[], b"/goal --worktree Fix it\n").out, "give it when you start untilmet");
}

#[test]
fn a_goal_that_never_got_an_answer_says_how_to_change_the_connection() {
    let world = World::new();
    world.on("work", [fail(401, json!({})), fail(401, json!({}))]);
    assert_has(&world.connected(&["run", GOAL], b"").out, "add any flag that was wrong");
    assert_has(&world.connected(&[], format!("/goal {GOAL}\n").as_bytes()).out, "For a new key or server, /quit");
}
