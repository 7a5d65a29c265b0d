//! Every loop ends, whatever the models reply.

use crate::support::*;

#[test]
fn a_follow_up_that_overflows_after_each_compaction_ends_the_round() {
    for reply in [say("Looks good."), done(&["never printed"])] {
        let world = World::new();
        let is_follow_up = |request: &Request| request.last().contains("You are the reviewer and have no tools.");
        world.on("work", then_prove(bulky(6)));
        world.on("review", [decide(move |request| if is_follow_up(request) { overflow() } else { reply.clone() })]);
        world.run("error", &[]);
        let counts = ["compact", "review"].map(|purpose| world.sent(purpose).len());
        assert!((1..=3).contains(&counts[0]) && (2..=7).contains(&counts[1]), "{}", world.purposes());
    }
}

#[test]
fn overflows_between_unusable_replies_reset_neither_count() {
    let world = World::new();
    world.on("work", then_prove(bulky(6)));
    world.on("review", [say("Looks good."), overflow()].into_iter().cycle().take(40));
    world.run("error", &[]);
    assert!(world.sent("review").len() <= 5 && world.sent("compact").len() <= 2, "{}", world.purposes());
}

#[test]
fn a_failing_gate_over_unchanged_files_stalls_whatever_it_prints() {
    let world = World::new();
    world.on("work", busy(9));
    let gate = "echo x >> n.log; mktemp -u; echo $((9 - $(wc -l < n.log))) tests fail; false";
    assert_eq!(world.run("stalled", &["--gate", gate])["rounds"], 3);
}

#[test]
fn blocked_reviews_count_across_rounds_that_have_no_review() {
    let world = World::new();
    world.on("work", (0..9).flat_map(|round| [sh(&format!("touch part{round}")), say("I need a login.")]));
    world.on("review", [judged("blocked", "No login.")]);
    let result = world.run("blocked", &["--gate", "false"]);
    assert_eq!((&result["rounds"], world.sent("review").len()), (&json!(6), 2));
}

#[test]
fn the_stall_counts_outlast_a_kill_and_an_error_but_not_the_users_resume() {
    for is_killed in [true, false] {
        let world = World::new();
        let interruption = if is_killed { say("").held() } else { fail(401, json!({"error": "No."})) };
        let mut work = busy(9);
        work.insert(4, interruption);
        world.on("work", work).on("review", [judged("continue", "The same gap.")]);
        let running = world.start(&[]);
        world.receives("work", 4);
        if is_killed {
            drop(running)
        } else {
            _ = running.wait().assert_outcome("error")
        }
        assert_eq!(world.run("stalled", &["--resume"])["rounds"], 3);
        assert_eq!(world.run("stalled", &["--resume"])["rounds"], 6);
    }
}

#[test]
fn the_limit_on_repeated_calls_holds_within_one_reply() {
    let world = World::new();
    let calls = vec![sh(&format!("echo run >> runs.log; {PROVE}")).calls.remove(0); 40];
    world.on("work", [Reply { calls, ..Reply::default() }]);
    world.run("met", &["--max-rounds", "1"]);
    assert_eq!((world.shell("wc -l < runs.log").trim(), world.purposes().as_str()), ("5", "work review"));
}
