//! Steering a goal from the REPL, in a real pseudo-terminal.

use nix::sys::signal::{Signal, kill};

use crate::{
    screen::snapshot,
    support::{terminal::Terminal, *},
    tools::is_gone,
};

pub const UNTIL_GO: &str = "echo $$ > ../temp/pid; until [ -e ../temp/go ]; do sleep 0.02; done";

pub fn open(world: &World) -> Terminal {
    Terminal::open(world, 80, &["--allow-write", "../temp"])
}

fn with_goal(world: &World) -> Terminal {
    let mut repl = open(world);
    repl.enter(&format!("/goal {GOAL}"));
    repl
}

fn command_runs(world: &World) {
    wait_for("the command", || {
        std::fs::read_to_string(world.root.path().join("temp/pid")).is_ok_and(|pid| pid.ends_with('\n'))
    });
}

#[test]
fn a_pause_mid_review_drops_it_and_resuming_repeats_it() {
    on_every_api(|world| {
        world.on("review", [judged("continue", "Stale").held(), done(&[PROOF])]);
        let mut repl = with_goal(world);
        let review = world.receives("review", 0);
        repl.shows("reviewing");
        repl.enter("/goal pause");
        wait_for("the connection to close", || review.is_over());
        repl.shows("■ paused");
        snapshot("paused_mid_review", &repl);
        repl.enter("/goal resume");
        repl.shows("✔ met");
        assert_eq!(world.purposes(), "work work review review");
    });
}

#[test]
fn clear_edit_a_new_goal_and_a_message_each_drop_the_review() {
    for (line, told) in [
        ("/goal clear", None),
        ("/goal edit Use port 9.", Some("Use port 9.")),
        ("/goal --replace Use port 9.", Some("Use port 9.")),
        ("Use tabs.", Some("Use tabs.")),
    ] {
        let world = World::new();
        world.on("review", [done(&[PROOF]).held()]);
        let mut repl = with_goal(&world);
        let review = world.receives("review", 0);
        repl.enter(line);
        wait_for("the connection to close", || review.is_over());
        match told {
            Some(text) => assert_has(&world.receives("work", 2).last(), text),
            None => repl.shows("ready"),
        }
    }
}

#[test]
fn escape_and_control_c_pause_and_stop_the_command() {
    for key in ["\x1b", "\x03"] {
        let world = World::new();
        world.on("work", then_prove([sh(&format!("({UNTIL_GO}) & wait"))]));
        let mut repl = with_goal(&world);
        command_runs(&world);
        repl.shows("▸ bash (echo");
        repl.press(key);
        repl.shows("Goal paused (user)");
        wait_for("the command to die", || is_gone(&world, "../temp/pid"));
        assert_eq!(world.purposes(), "work");
    }
}

#[test]
fn a_message_steers_the_next_step_and_a_side_question_leaves_no_trace() {
    let world = World::new();
    world.on("work", then_prove([sh(UNTIL_GO)])).on("review", [judged("paused", "The user asked to stop.")]);
    let mut repl = with_goal(&world);
    command_runs(&world);
    repl.enter("Stop after this.");
    repl.enter("/side Why a probe?");
    repl.shows("SIDE-ANSWER");
    repl.press("half typed");
    world.shell("touch ../temp/go");
    repl.shows("Goal paused (user)");
    repl.shows("› half typed");
    assert_eq!(world.told(1), "Stop after this.");
    assert_lacks(&world.sent("review")[0].text(), "Why a probe?");
}

#[test]
fn chat_while_paused_is_free_and_resuming_a_blocked_goal_starts_a_turn() {
    let world = World::new();
    world.on("work", then_prove([busy(2), vec![say("CHAT-ANSWER")]].concat()));
    world.on("review", [judged("blocked", "No port"), judged("blocked", "Which port?"), done(&[PROOF])]);
    let mut repl = with_goal(&world);
    repl.shows("■ paused (blocked)");
    let status = repl.screen().lines().last().unwrap().to_owned();
    repl.enter("Port 8080.");
    repl.shows("CHAT-ANSWER");
    repl.shows(&status);
    repl.enter("/goal resume");
    repl.shows("✔ met");
    assert_eq!(world.purposes(), "work work review work work review work work work review");
}

#[test]
fn a_compaction_keeps_the_users_words_and_the_feedback() {
    let world = World::new();
    world
        .on("work", [vec![sh(UNTIL_GO)], bulky(4), vec![say("Half.")]].concat())
        .on("review", [judged("continue", "No probe ran.")]);
    let mut repl = open(&world);
    repl.enter(&format!("/goal --max-rounds 1 {GOAL}"));
    command_runs(&world);
    repl.enter("Never touch the database.");
    repl.enter("/goal budget");
    repl.shows("Used:");
    world.shell("touch ../temp/go");
    repl.shows("■ paused (budget)");
    repl.enter("/compact");
    repl.shows("Compacted");
    repl.enter("/goal budget rounds 2");
    repl.enter("/goal resume");
    let opening = world.receives("work", 6).items()[1].to_string();
    [GOAL, "Never touch the database.", "No probe ran.", "NOTES-SO-FAR"]
        .iter()
        .for_each(|kept| assert_has(&opening, kept));
}

#[test]
fn a_retry_counts_down_and_a_pause_cancels_it() {
    let world = World::new();
    world.on("work", [fail(429, json!({"error": "Slow down"})).with_header("retry-after", "3000")]);
    let mut repl = with_goal(&world);
    repl.shows("retrying in 49m");
    repl.press("\x1b");
    repl.shows("■ paused (user)");
}

#[test]
fn the_terminal_is_restored_however_the_repl_ends() {
    for signal in [None, Some(Signal::SIGTERM)] {
        let mut world = World::new();
        world.set_env("NO_COLOR", "1");
        world.on("work", [say("\x1b]2;title\x07\x1b[31m**visible**"), say("").held()]);
        let mut repl = Terminal::open(&world, 80, &["--verbose"]);
        let is_raw = |repl: &Terminal| !format!("{:?}", repl.pty.get_termios().unwrap().local_flags).contains("ICANON");
        repl.enter("hello");
        repl.shows("visible");
        repl.enter(&format!("/goal {GOAL}"));
        world.receives("work", 1);
        assert!(is_raw(&repl));
        match signal {
            Some(signal) => kill(nix::unistd::Pid::from_raw(repl.child.process_id().unwrap() as i32), signal).unwrap(),
            None => repl.enter("/quit"),
        }
        assert_eq!(repl.exit_code(), if signal.is_some() { 130 } else { 0 });
        repl.shows("untilmet --resume");
        assert!(!is_raw(&repl));
        assert_has(&repl.bytes(), "\x1b[?2004l");
        ["]2;", "[31m", "\x1b[0m", "purpose="].iter().for_each(|unwanted| assert_lacks(&repl.bytes(), unwanted));
        assert_has(&world.shell("cat $UNTILMET_HOME/untilmet.log"), "purpose=");
        assert_has(&world.bare(&["sessions"]).out, "paused (user)");
    }
}

#[test]
fn at_a_terminal_an_unfinished_goal_is_replaced_only_when_asked() {
    let world = World::new();
    world.on("work", then_prove([say("Thinking.").held()]));
    let mut repl = with_goal(&world);
    let first = world.receives("work", 0);
    repl.enter("/goal --max-rounds 2 Use port 9.");
    repl.shows("/goal --replace --max-rounds 2 Use port 9.");
    assert!(!first.is_over());
    repl.enter("/goal Pause the work on the parser");
    repl.shows("■ paused (user)");
    repl.enter("/goal Use port 7.");
    repl.shows("/goal --replace Use port 7.");
    assert_eq!(world.purposes(), "work");
    repl.enter("/goal --replace Use port 8.");
    assert_has(&world.receives("work", 1).last(), "Use port 8.");
}

#[test]
fn a_message_from_before_a_resume_cannot_pause_the_goal_again() {
    let world = World::new();
    world.on("work", then_prove([sh(UNTIL_GO)])).on("review", [judged("paused", "Asked to stop."), done(&[PROOF])]);
    let mut repl = with_goal(&world);
    command_runs(&world);
    ["Please stop.", "/goal pause", "/goal resume"].iter().for_each(|line| repl.enter(line));
    repl.shows("✔ met");
}

#[test]
fn the_users_own_command_has_the_terminal_and_the_goal_goes_on() {
    let world = World::new();
    world.on("work", then_prove([sh(UNTIL_GO)]));
    let mut repl = with_goal(&world);
    command_runs(&world);
    repl.enter("!echo ask $((1+1)); read name; printf \"hello $name\" | tee ~/own; exit 3");
    repl.shows("ask 2");
    repl.enter("you");
    repl.shows("hello you");
    repl.shows("· exit status: 3");
    assert_has(&repl.screen(), "hello you");
    repl.enter("!touch ../temp/go; echo wait $((1+1)); exec sleep 600");
    repl.shows("wait 2");
    let review = world.receives("review", 0);
    repl.press("\x03");
    repl.shows("✔ met");
    assert_lacks(&review.text(), "hello");
    assert_eq!(world.shell("cat ~/own"), "hello you");
}
