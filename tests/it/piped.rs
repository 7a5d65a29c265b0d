//! The REPL with its input from a pipe.

use crate::support::*;

#[test]
fn a_slip_of_the_fingers_is_never_an_objective() {
    let world = World::new();
    let slips = [
        "puase",
        "resum",
        "stop",
        "pause now",
        "pause for now",
        "pause the thing until Monday",
        "Pause until I am back",
        "please pause",
        "puase for a moment",
        "stop it",
        "Stop working on this!",
        "resume please",
        "clear it",
        "cancel the goal",
        "status please",
        "go on",
        "eidt Fix it",
        "gates add make",
        "--max-round 3 Fix it",
        "-gate x Fix it",
        "Fix it --max-rounds 3",
        "--gate 'make Fix it",
        "--max-rounds 3",
    ];
    let script: String = slips.iter().map(|slip| format!("/goal {slip}\n")).chain(["/gaol Fix it\n".into()]).collect();
    let ended = world.connected(&[], script.as_bytes());
    assert_eq!(ended.out.matches("\n! ").count(), slips.len() + 1, "{}", ended.out);
    assert_has(&ended.out, "Did you mean /goal pause?");
    assert!(world.requests().is_empty());

    world.connected(&[], b"/goal clear the user's \"old\" cache\n");
    assert_has(&world.told(0), "clear the user's \"old\" cache");
}

#[test]
fn an_objective_may_begin_like_a_command() {
    for typed in ["Pause the job queue when the disk is full", "Stop the server from crashing", "-- pause for now"] {
        let world = World::new();
        world.connected(&[], format!("/goal {typed}\n").as_bytes());
        assert_has(&world.told(0), typed.trim_start_matches("-- "));
    }
}

#[test]
fn a_piped_script_runs_line_after_line() {
    let world = World::new();
    world.shell("echo old > a.txt; git add .; git commit -qm start; echo mine > b.txt");
    world
        .on("work", then_prove([sh("echo new > a.txt"), say("Half.")]))
        .on("review", [judged("continue", "Not yet."), done(&[PROOF])]);
    let lines = [
        "/goal gate add 'true one'",
        "/goal gate add false",
        "/goal gate remove 2",
        "/goal diff",
        "/goal budget --max-rounds 2",
        "/goal resume",
        "/cache",
        "/new",
        "/sessions",
        "/help",
    ];
    let ended =
        world.connected(&[], format!("\u{feff}/goal --max-rounds 1 {GOAL}\r\n{}", lines.join("\r\n")).as_bytes());
    let shown = [
        "paused (budget)",
        "Gate 2  false",
        "-old\n+new",
        "✓ gate true one",
        "Goal met",
        "8 requests",
        " met ",
        "/side QUESTION",
    ];
    shown.iter().for_each(|part| assert_has(&ended.out, part));
    ["\x1b", "b.txt"].iter().for_each(|unwanted| assert_lacks(&ended.out, unwanted));
    assert_has(&world.connected(&["--resume"], b"").out, "2  done");
}

#[test]
fn piped_input_runs_no_command_of_its_own_and_clear_begins_a_session() {
    let world = World::new();
    world.on("work", [say("Noted.")]);
    let ended = world.connected(&[], b"!touch made\n/clear\n");
    assert_eq!((world.told(0).as_str(), world.has("made")), ("!touch made", false));
    assert_eq!(ended.out.matches(" · session ").count(), 2);
}

#[test]
fn a_piped_repl_exits_as_run_would() {
    for (review, then, code) in [
        (judged("continue", "The same."), "", 4),
        (judged("blocked", "No access."), "/quit\n", 3),
        (done(&[PROOF]), "", 0),
    ] {
        let world = World::new();
        world.on("review", [review]);
        assert_eq!(world.connected(&[], format!("/goal {GOAL}\n{then}").as_bytes()).code, code);
        assert_eq!(world.connected(&["--resume"], b"/goal\n").code, 0);
    }
}
