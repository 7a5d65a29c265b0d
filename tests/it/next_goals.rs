//! The queue of goals, and drafts.

use crate::{
    screen::snapshot,
    support::{terminal::Terminal, *},
    workspace_scope::COMMIT,
};

/// A session whose goal is paused, with two more in its queue.
fn queued(world: &World) -> Ended {
    world.on("work", [say("Half.")]).on("review", [judged("continue", "Not yet.")]);
    let script =
        format!("/goal --max-rounds 1 {GOAL}\n/goal --next --gate true Second thing.\n/goal --next Third thing.\n");
    let ended = world.connected(&[], script.as_bytes());
    world.on("work", [then_prove([]), then_prove([]), then_prove([])].concat()).on("review", [done(&[PROOF])]);
    ended
}

fn objectives(ended: &Ended) -> Vec<Value> {
    ended.events("goal").iter().map(|event| event["objective"].clone()).collect()
}

#[test]
fn the_queue_waits_through_a_pause_and_a_restart_and_goes_on_after_met() {
    let world = World::new();
    assert_has(&queued(&world).out, "Queued as number 2: Third thing.");
    assert_lacks(&world.requests().last().unwrap().text(), "Second thing.");
    let ended = world.start(&["--resume", "--max-rounds", "2"]).wait();
    ended.assert_outcome("met");
    assert_eq!(objectives(&ended), [GOAL, "Second thing.", "Third thing."]);
    assert_eq!((ended.events("result").len(), ended.events("gate").len()), (3, 1));
    assert!(objectives(&world.start(&["--resume"]).wait()).is_empty());
}

#[test]
fn a_queued_goal_that_pauses_ends_the_run_and_holds_up_the_rest() {
    let world = World::new();
    queued(&world);
    world.on("review", [done(&[PROOF]), judged("blocked", "No access.")]);
    let ended = world.start(&["--resume", "--max-rounds", "2"]).wait();
    ended.assert_outcome("blocked");
    assert_eq!(objectives(&ended), [GOAL, "Second thing."]);
    assert_has(&world.connected(&["--resume"], b"").out, "Next 1  Third thing.");
}

#[test]
fn a_resumed_queue_stays_in_its_worktree_and_keeps_telling_of_each_goal() {
    let mut world = World::new();
    world.shell(&format!("echo 0 > a; {COMMIT}"));
    let connection = world.connection.clone();
    world.connection.extend(["--worktree", "--notify", r#"echo "$PWD $(cat)" >> ~/told"#].map(String::from));
    queued(&world);
    world.connection = connection;
    world.on("work", [1, 2, 3].map(|goal| then_prove([sh(&format!("echo {goal} >> a"))])).concat());
    let ended = world.start(&["--resume", "--max-rounds", "2"]).wait();
    let result = ended.assert_outcome("met");
    let [branch, folder] = ["branch", "worktree"].map(|name| result[name].as_str().unwrap());
    assert_has(&ended.out, "The session keeps its --notify command.");
    assert_eq!(world.shell(&format!("cat a; git show {branch}:a")), "0\n0\n1\n2\n3\n");
    assert_eq!(
        world.shell(&format!("git log -3 --format=%s {branch}")),
        format!("Round 1: Third thing.\nRound 1: Second thing.\nRound 2: {GOAL}\n")
    );
    let told = world.shell("cat ~/told");
    assert_eq!((told.lines().count(), told.matches(r#""status":"met""#).count()), (4, 3), "{told}");
    assert!(told.lines().all(|line| line.starts_with(folder) && line.contains(branch)), "{told}");

    world.on("work", then_prove([]));
    world.run("met", &["--resume", "--gate", "true", "--notify", ""]);
    assert_eq!(world.shell("cat ~/told"), told);
}

#[test]
fn resuming_with_no_goal_starts_the_queue() {
    let world = World::new();
    queued(&world);
    assert_has(&world.connected(&["--resume"], b"/goal clear\n/goal queue\n").out, "/goal resume starts the queue");
    let ended = world.start(&["--resume"]).wait();
    ended.assert_outcome("met");
    assert_eq!(objectives(&ended), ["Second thing.", "Third thing."]);
}

#[test]
fn the_queue_is_cleared_for_good_and_next_starts_at_once_when_nothing_is_unfinished() {
    let world = World::new();
    queued(&world);
    assert_has(&world.connected(&["--resume"], b"/goal queue clear\n/goal queue\n").out, "No goal is queued.");
    assert_eq!(objectives(&world.start(&["--resume", "--max-rounds", "2"]).wait()), [GOAL]);
    assert_has(&world.connected(&["--resume"], b"/goal --next Fourth thing.\n").out, "Goal    Fourth thing.");
}

#[test]
fn a_goal_over_an_unfinished_one_is_offered_three_ways() {
    let world = World::new();
    world.on("work", [say("").held()]);
    let mut repl = Terminal::open(&world, 50, &[]);
    repl.enter(&format!("/goal {GOAL}"));
    world.receives("work", 0);
    repl.enter("/goal Use port 9.");
    repl.enter("/goal --next Use port 9.");
    repl.shows("Queued as");
    repl.enter("/goal queue");
    repl.shows("Next 1  Use port 9.\n\n› \n");
    repl.shows("1 queued");
    snapshot("queued_at_50_columns", &repl);
}

fn proposal() -> Reply {
    let gates = [r#"test "$(echo it\'s)" || true"#, "\x1b[8mtrue"];
    say(&format!("Here: {}", json!({"objective": GOAL, "requirements": ["-v is kept", " "], "gates": gates})))
}

#[test]
fn a_draft_changes_nothing_and_starts_only_when_it_is_accepted() {
    let world = World::new();
    world
        .on("audit", [sh("touch drafted; echo looked"), say("I would test it."), proposal()])
        .on("work", [say("").held()]);
    let mut repl = Terminal::open(&world, 80, &[]);
    repl.enter("/goal draft make it healthy");
    repl.shows("empty prompt.\n\n› \nready");
    snapshot("draft", &repl);
    assert_has(&world.sent("audit")[0].last(), "make it healthy");
    assert!(world.requests().is_empty() && !world.has("drafted"));

    repl.press("\t");
    repl.shows("› /goal --require='-v is kept' --gate=");
    repl.enter("\x15/goal accept --max-rounds 7");
    repl.shows("Limits  7 rounds");
    world.receives("work", 0);
    [GOAL, "1. -v is kept", "test \"$(echo it\\'s)\" || true\ntrue\n"]
        .iter()
        .for_each(|part| assert_has(&world.told(0), part));
    repl.enter("/goal draft more");
    repl.shows("Pause it before");
    repl.enter("/goal accept");
    repl.shows("There is no draft.");
}

#[test]
fn a_model_that_proposes_nothing_gives_an_error_and_no_goal() {
    let world = World::new();
    world.on("audit", [say(r#"{"objective": " "}"#)]);
    let ended = world.connected(&[], b"/goal draft make it healthy\n/goal accept\n");
    ["No draft. The model twice", "There is no draft."].iter().for_each(|part| assert_has(&ended.out, part));
    assert_eq!((world.sent("audit").len(), world.requests().len()), (2, 0));
}
