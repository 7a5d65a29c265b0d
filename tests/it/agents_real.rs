//! The real Claude Code, Codex, pi and opencode as the worker, against a scripted model.

use std::{io::Write, process::Stdio};

use nix::sys::signal::Signal;

use crate::{agents_model::Model, support::*};

fn world_with(agent: &str) -> (World, Model) {
    let mut world = World::new();
    let model = Model::for_agent(agent, &mut world);
    (world, model)
}

/// An agent starts slowly on a busy machine, so this gives up only once its requests have stopped coming.
fn finish(mut process: Process, model: &Model) -> Ended {
    while process.child.try_wait().unwrap().is_none() {
        let before = model.requests().len();
        wait_for("the next request", || model.requests().len() > before || process.child.try_wait().unwrap().is_some());
    }
    process.wait()
}

fn is_running(world: &World, pid_file: &str) -> bool {
    let state = world.shell(&format!("ps -o stat= -p $(cat {pid_file}) || true"));
    !state.trim().is_empty() && !state.trim().starts_with('Z')
}

fn a_finding_is_mended_on_one_prefix_and_only_the_worker_acts(agent: &str) {
    let (world, model) = world_with(agent);
    let stray = world.home.join("stray").display().to_string();
    let finding = json!({"verdict": "continue", "reason": "The port is wrong.", "evidence": ["port 8079"]});
    let first_try = sh(&format!("touch {stray}; echo port $((8000+79)) >port.txt; {PROVE}"));
    let in_temp = world.root.path().join("temp/by-reviewer");
    model
        .on("work", [first_try, say("Finished."), sh(&format!("echo mended >port.txt; {PROVE}")), say("Mended.")])
        .on("review", [sh(&format!("touch by-reviewer {}", in_temp.display())), done(&[PROOF])])
        .on("audit", [sh("touch by-auditor; cat port.txt"), verdict(finding), sh(PROVE), pass_audit()]);
    std::fs::create_dir(&in_temp).unwrap();
    let untouched = in_temp.metadata().unwrap().modified().unwrap();

    let result = finish(world.start(&[]), &model).assert_outcome("met");
    assert_eq!((&result["rounds"], &result["audit"]), (&json!(2), &json!("passed")));
    assert_eq!(result["requirements"][0]["proven_by"], "audit");
    assert_eq!(in_temp.metadata().unwrap().modified().unwrap(), untouched);
    assert!(["by-reviewer", "by-auditor", &stray].iter().all(|file| !world.has(file)));
    let (work, reviews) = (model.sent("work"), model.sent("review"));
    assert_has(&work[2].text(), "The port is wrong.");
    assert_lacks(&work[3].text(), ASIDE);
    for (before, after) in [(&work[1], &reviews[0]), (&work[1], &work[2]), (&work[3], &reviews[2])] {
        assert_eq!(after.history[..before.history.len()], before.history);
        assert_eq!(after.settings, before.settings);
    }
}

fn a_pause_and_a_kill_end_its_commands_and_it_goes_on_in_the_same_session(agent: &str) {
    let (world, model) = world_with(agent);
    let waits = |name: &str| sh(&format!("echo $$ >pid; mv pid {name}; sleep 600"));
    model.on("work", then_prove([waits("paused"), waits("killed")])).on("review", [done(&[PROOF])]);

    let running = world.start(&["--no-audit"]);
    wait_for("the first command", || world.has("paused"));
    running.signal(Signal::SIGINT);
    let paused = running.wait();
    paused.assert_outcome("user");
    wait_for("the first command to end", || !is_running(&world, "paused"));

    let running = world.start(&["--resume"]);
    wait_for("the second command", || world.has("killed"));
    drop(running);
    wait_for("the second command to end", || !is_running(&world, "killed"));

    let ended = finish(world.start(&["--resume"]), &model);
    ended.assert_outcome("met");
    assert_eq!(ended.events("agent")[0]["session"], paused.events("agent")[0]["session"]);
    assert_lacks(&model.sent("work")[2].text(), "You are taking over");
    assert_has(&model.sent("work")[2].text(), "Work until this objective is met");
}

fn a_message_and_the_token_limit_reach_it_in_the_middle_of_a_turn(agent: &str) {
    let (world, model) = world_with(agent);
    let steps = (0..60).map(|step| sh(&format!("touch begun; until [ -e go ]; do sleep 0.1; done; echo {step}")));
    model.on("work", then_prove(steps));
    let mut repl = world.program(BINARY);
    let mut repl = repl.args(&world.connection).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut input = repl.stdin.take().unwrap();
    writeln!(input, "/goal --max-tokens 12k {GOAL}").unwrap();
    wait_for("the first command", || world.has("begun"));
    writeln!(input, "Mind the STEERING.").unwrap();
    world.shell("touch go");
    wait_for("the wrap-up", || !model.sent("wrap-up").is_empty());
    drop(input);
    repl.wait().unwrap();
    let work = model.sent("work");
    assert!(work.len() < 60, "the turn ran to its end");
    // The others take a message only when their turn has ended.
    assert_eq!(work.last().unwrap().text().contains("STEERING"), ["claude", "pi"].contains(&agent));
}

macro_rules! with_each_agent {
    ($($test:ident),*) => {$(
        mod $test {
            with_each_agent!($test: claude, codex, pi, opencode);
        }
    )*};
    ($test:ident: $($agent:ident),*) => {$(
        #[test]
        #[ignore = "needs the agents; run scripts/test.py"]
        fn $agent() {
            super::$test(stringify!($agent));
        }
    )*};
}

with_each_agent!(
    a_finding_is_mended_on_one_prefix_and_only_the_worker_acts,
    a_pause_and_a_kill_end_its_commands_and_it_goes_on_in_the_same_session,
    a_message_and_the_token_limit_reach_it_in_the_middle_of_a_turn
);
