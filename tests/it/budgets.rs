//! Limits, and waits that cost nothing.

use crate::support::*;

#[test]
fn the_token_limit_stops_mid_turn_with_one_wrap_up_and_can_be_raised() {
    on_every_api(|world| {
        world
            .on("work", then_prove(bulky(8)))
            .on("wrap-up", [Reply { text: "Half is left.".into(), ..sh("touch late") }]);
        let ended = world.start(&["--max-tokens", "4k"]).wait();
        ended.assert_outcome("budget");
        assert_eq!(world.purposes(), "work work work work wrap-up");
        assert_eq!(ended.events("wrap_up")[0]["text"], "Half is left.");
        assert!(!world.has("late"));

        world.run("budget", &["--resume"]);
        assert_eq!(world.requests().len(), 5);
        assert_eq!(world.run("met", &["--max-tokens", "none", "--resume"])["rounds"], 1);
    });
}

#[test]
fn usage_is_estimated_where_the_server_reports_none() {
    let world = World::new();
    world.on("work", bulky(30).into_iter().map(|reply| Reply { usage: Some((0, 0)), ..reply }));
    let ended = world.start(&["--max-tokens", "10k"]).wait();
    ended.assert_outcome("budget");
    let first = &ended.events("request")[0];
    assert_eq!((&first["estimated"], &first["usage"]["cached"]), (&json!(true), &json!(null)));
}

#[test]
fn the_time_limit_interrupts_a_command_a_wait_and_a_retry() {
    let waiting = (vec![job("sleep 600"), say("Waiting.")], judged("wait", "It runs."));
    let retrying = (vec![fail(429, json!({})).with_header("retry-after", "600")], done(&[]));
    for (work, review) in [(vec![sh("sleep 600")], done(&[])), waiting, retrying] {
        let world = World::new();
        world.on("work", work).on("review", [review]);
        assert_has(world.run("budget", &["--max-time", "1s"])["reason"].as_str().unwrap(), "time limit");
        assert_eq!(world.sent("wrap-up").len(), 1);
    }
}

#[test]
fn the_round_limit_needs_no_wrap_up_and_keeps_the_feedback() {
    let world = World::new();
    world.on("work", then_prove(busy(1))).on("review", [judged("continue", "No probe ran."), done(&[PROOF])]);
    world.run("budget", &["--max-rounds", "1"]);
    assert_eq!(world.run("met", &["--max-rounds", "2", "--resume"])["rounds"], 2);
    assert_eq!(world.purposes(), "work work review work work review");
    assert_has(&world.told(2), "No probe ran.");
}

#[test]
fn a_wait_sends_nothing_until_the_job_exits_and_comes_before_the_gates() {
    on_every_api(|world| {
        world.on(
            "work",
            [
                job("until [ -e ../temp/go ]; do sleep 0.02; done; echo built $((5*5)) parts"),
                say("Waiting."),
                say("Done."),
            ],
        );
        world.on("review", [judged("wait", "It builds."), done(&["built 25 parts"])]);
        let process = world.start(&["--gate", "test -e ../temp/go", "--max-rounds", "1"]);
        wait_for("the wait", || process.output().contains(r#""type":"wait""#));
        assert_eq!(world.purposes(), "work work review");
        assert_has(&world.sent("review")[0].last(), "echo built");
        world.shell("touch ../temp/go");
        process.wait().assert_outcome("met");
        assert_has(&world.told(2), "built 25 parts\nexit code: 0");
    });
}

#[test]
fn done_beside_a_running_job_still_needs_the_gates() {
    let world = World::new();
    world.on("work", then_prove([job("sleep 600")]));
    world.run("budget", &["--gate", "false", "--max-rounds", "1"]);
}

#[test]
fn a_jobs_output_is_stale_if_a_file_changed_while_it_ran() {
    let world = World::new();
    world.on(
        "work",
        [
            job(&format!("until [ -e ../temp/go ]; do sleep 0.02; done; {PROVE}")),
            sh("touch new.txt"),
            say("Waiting."),
            say("Done."),
        ],
    );
    let go = world.root.path().join("temp/go");
    world.on(
        "review",
        [decide(move |_| std::fs::write(&go, "").map(|()| judged("wait", "It runs.")).unwrap()), done(&[PROOF])],
    );
    world.run("budget", &["--max-rounds", "1", "--no-audit"]);
    assert_has(&world.requests().last().unwrap().last(), "is stale");
}

#[test]
fn waits_with_nothing_new_back_off_and_one_for_nothing_is_a_continue() {
    let world = World::new();
    let wait = verdict(json!({"verdict": "wait", "reason": "Later.", "seconds": 1}));
    world.on("review", [wait.clone(), wait, judged("wait", "For nothing."), done(&[PROOF])]);
    let ended = world.start(&[]).wait();
    assert_eq!(ended.assert_outcome("met")["rounds"], 2);
    assert_eq!(ended.events("wait").iter().map(|wait| &wait["seconds"]).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn nobody_waits_for_a_job_that_died_with_the_last_process() {
    let world = World::new();
    world.on("work", then_prove([job("sleep 600"), say("Waiting.")]));
    world.on("review", [done(&[]).held(), judged("wait", "It runs."), done(&[PROOF])]);
    let process = world.start(&[]);
    world.receives("review", 0);
    drop(process);
    world.run("met", &["--resume"]);
    assert_has(&world.told(2), "It was killed");
}

#[test]
fn a_job_that_is_started_again_and_again_cannot_outlast_the_limits() {
    let world = World::new();
    let restart =
        decide(
            |request| {
                if request.last().contains("Started") { say("Waiting.") } else { job("sleep 0.05; date +%N; false") }
            },
        );
    world.on("work", [restart]).on("review", [judged("wait", "It runs.")]);
    world.run("budget", &["--max-rounds", "1"]);
    assert!(world.sent("review").len() <= 21);
}

#[test]
fn a_job_that_fails_while_the_turn_is_judged_rules_out_done() {
    let world = World::new();
    world.on("work", then_prove([job("until [ -e go.log ]; do sleep 0.02; done; exit 1")]));
    let gate = "touch go.log; until grep -qs 'job_en[d]' ../.tmp*/out; do sleep 0.02; done";
    let ended = world.start(&["--no-sandbox", "--gate", gate]).wait();
    assert_eq!(ended.assert_outcome("met")["rounds"], 2);
    assert_has(&world.told(3), "exit code: 1");
}
