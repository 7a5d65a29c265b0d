//! `kill -9` at seeded random moments. `UNTILMET_KILLS` sets how many.

use std::{
    collections::{BTreeMap, HashSet},
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use nix::sys::signal::Signal;

use crate::{
    support::*,
    undo::{LIST_FILES, run_undo},
};

const PHASES: [&str; 6] = ["working", "gating", "reviewing", "auditing", "audit command", "compacting"];
const USERS_REQUIREMENT: &str = "The check passes";

/// A goal with no end. Its `done` meets an audit with a finding, and every third review wants more.
fn endless_goal() -> World {
    let world = World::new();
    world.shell("mkdir ~/.cache");
    world.shell(&format!("echo 'sleep 0.02; {PROVE}' > check.sh; echo start > steps; git add .; git commit -qm start"));
    let slow = |reply| Reply { delay: Duration::from_millis(10), ..reply };
    let counted = |reply: fn(usize, &Request) -> Reply| {
        let count = AtomicUsize::new(0);
        [decide(move |request| slow(reply(count.fetch_add(1, Ordering::SeqCst), request)))]
    };
    let work = |step, _: &Request| match step % 4 {
        1 => sh("sh check.sh"),
        3 => say("Progress.").thinking(),
        _ => {
            sh(&format!("echo {step} | tee -a ../temp/ran >> steps; seq {step}0000 {step}0300; sleep 0.01")).thinking()
        }
    };
    let review = |review, _: &Request| match review % 3 {
        2 => judged("continue", &format!("Gap {review}")),
        _ => proof_of_both(),
    };
    let audit = |step, request: &Request| match request.items().iter().filter(|item| item["role"] == "tool").count() {
        // The job's name has the path of the copy, so that it can be found.
        0 => job("exec -a \"$PWD\" sleep 600"),
        1 => sh("echo spoilt > steps; echo > ~/.cache/audit; sleep 0.06; rm ~/.cache/audit; echo $((6*7)) are broken"),
        _ => verdict(json!({"verdict": "continue", "reason": format!("Defect {step}"), "evidence": ["42 are broken"]})),
    };
    world.on("work", counted(work)).on("review", counted(review)).on("audit", counted(audit));
    world.on("compact", [Reply { delay: Duration::from_millis(40), ..say("NOTES") }]);
    world
}

fn proof_of_both() -> Reply {
    let by_output = by_id(1, json!({"evidence": [PROOF]}));
    listed("done", [by_output, mark(2, json!({"file": "steps", "evidence": ["start"]}))])
}

fn events(process: &Process, kind: &str) -> Vec<Value> {
    let output = process.output();
    let events = output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    events.filter(|event| event["type"] == kind).collect()
}

/// All that it has begun, the latest last. An audit's command is listed only while it runs.
fn phases(world: &World, process: &Process) -> Vec<String> {
    let running = world.has("../home/.cache/audit").then(|| "audit command".into());
    events(process, "activity").iter().map(|event| event["activity"].as_str().unwrap().into()).chain(running).collect()
}

/// The ids of the calls whose results the full log has.
fn logged_results(world: &World) -> HashSet<String> {
    let store = rusqlite::Connection::open(world.home.join("untilmet/sessions.db")).unwrap();
    assert_eq!(store.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
    let mut ids =
        store.prepare("SELECT entry ->> '$.result.call_id' AS id FROM messages WHERE id IS NOT NULL").unwrap();
    ids.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// A result that was ever sent had been committed.
fn assert_results_are_logged(world: &World, requests: &[Request]) {
    let logged = logged_results(world);
    for item in requests.iter().filter(|request| request.purpose() == "work").flat_map(Request::items) {
        let is_a_note = item["content"].as_str().is_some_and(|text| text.starts_with("[Goal"));
        assert!(item["tool_call_id"].as_str().is_none_or(|id| logged.contains(id) || is_a_note));
    }
}

/// The stored goal has come at least as far as the worker was told.
fn assert_goal_is_kept(world: &World, last_request: &Request) {
    let report: Value = serde_json::from_str(&world.bare(&["show", "--json"]).out).unwrap();
    let texts: Vec<_> = report["requirements"].as_array().unwrap().iter().map(|listed| &listed["text"]).collect();
    let has_been_listed = texts.len() > 1 || last_request.text().contains("Defect");
    assert_eq!(texts, [USERS_REQUIREMENT, "Part 2 works"][..1 + usize::from(has_been_listed)]);
    assert_ne!(report["status"], "met");
}

/// Undo gives the files of `start`, and undoing that gives the present ones back.
fn assert_undo_restores(world: &World, start: &str) {
    let present = world.shell(LIST_FILES);
    if present != start {
        let output = run_undo(world, &["1"]);
        assert_eq!(world.shell(LIST_FILES), start, "{output}");
        let output = run_undo(world, &[]);
        assert_eq!(world.shell(LIST_FILES), present, "{output}");
    }
}

#[test]
fn every_kill_resumes_with_nothing_lost_nothing_run_twice_and_nothing_left_behind() {
    let kills = std::env::var("UNTILMET_KILLS").map_or(16, |kills| kills.parse().unwrap());
    let (world, mut random, mut hits) = (endless_goal(), fastrand::Rng::with_seed(7), BTreeMap::<_, usize>::new());
    let settings = ["--context-window", "8192", "--max-rounds", "9999", "--allow-write", "../temp"];
    let (first, again) = (["--gate", "sleep 0.02", "--require", USERS_REQUIREMENT], ["--resume"]);
    let (root, start) = (world.root.path().canonicalize().unwrap(), world.shell(LIST_FILES));
    for (kill, aim) in PHASES.iter().cycle().take(kills).enumerate() {
        let flags = [&settings[..], if kill == 0 { &first } else { &again }].concat();
        let (before, mut process) = (world.requests().len(), world.start(&flags));
        wait_for(aim, || {
            // Five findings in a row stall the goal.
            if process.child.try_wait().unwrap().is_some() {
                assert_eq!(events(&process, "result")[0]["cause"], "stalled", "{}", process.output());
                process = world.start(&flags);
            }
            phases(&world, &process).iter().any(|phase| phase == aim) && !world.requests().is_empty()
        });
        std::thread::sleep(Duration::from_micros(random.u64(0..15_000)));
        process.signal(Signal::SIGSTOP);
        *hits.entry(phases(&world, &process).pop().unwrap()).or_default() += 1;
        assert_lacks(&process.output(), "could not be saved");
        drop(process);

        wait_for("its processes to end", || !world.shell("ps -Awwo args").contains(root.to_str().unwrap()));
        world.shell("rm -f ~/.cache/audit; ! grep spoilt steps");
        let requests = world.requests();
        assert_results_are_logged(&world, &requests[before..]);
        assert_goal_is_kept(&world, requests.last().unwrap());
        // An undo recovers the session, so a third of the kills are left for `--resume` to recover. The next undo covers it.
        if random.u8(0..3) > 0 {
            assert_undo_restores(&world, &start);
        }
    }
    println!("kills: {hits:?}");

    world.on("work", then_prove([])).on("review", [proof_of_both()]);
    world.on("audit", [prove_in_audit()]);
    let result = world.run("met", &[&settings[..], &again].concat());
    assert_eq!(result["audit"], "passed");
    assert_undo_restores(&world, &start);
    assert_eq!(world.shell("sort ../temp/ran | uniq -d; ls -A ../temp"), "ran\n");
}

#[test]
fn a_kill_during_an_audit_meets_nothing_and_leaves_no_copy() {
    let world = World::new();
    let in_audit = sh("echo x > made-in-audit.txt; sleep 600");
    world.on("audit", [in_audit, sh("touch made-at-last.txt"), pass_audit().held(), prove_in_audit()]);
    let has = |name: &str| !world.shell(&format!("find .. -name '{name}' 2>/dev/null || true")).is_empty();

    for (flags, pattern, request_count) in [(&[][..], "made-in-audit*", 1), (&["--resume"], "made-at-last*", 3)] {
        let process = world.start(flags);
        wait_for(pattern, || has(pattern) && world.sent("audit").len() == request_count);
        assert_lacks(&process.output(), r#""type":"result""#);
    }
    let result = world.run("met", &["--resume"]);
    assert_eq!((&result["audit"], &result["rounds"], world.sent("work").len()), (&json!("passed"), &json!(1), 2));
    wait_for("the copies to go", || !has("made-*"));
}

#[test]
fn a_write_that_a_kill_left_in_no_snapshot_belongs_to_its_own_round() {
    let world = World::new();
    world.shell("echo 0 > a");
    let killed = [sh("echo 1 >> a"), say("Begun."), sh("echo 2 >> a; touch b; sleep 600")];
    world.on("work", killed.into_iter().chain(then_prove([sh("echo 3 >> a")])));
    world.on("review", [judged("continue", "More"), done(&[PROOF])]);
    let process = world.start(&[]);
    wait_for("the second round", || world.has("b"));
    drop(process);
    world.run("met", &["--resume"]);
    run_undo(&world, &["2"]);
    assert_eq!(world.shell("ls; cat a"), "a\n0\n1\n");
}

#[test]
fn the_locks_of_a_git_that_was_killed_stop_no_later_commit() {
    let world = World::new();
    world.shell("echo 0 > a; git add .; git commit -qm start");
    world.on("work", [then_prove([sh("echo 1 >> a")]), then_prove([sh("echo 2 >> a")])].concat());
    world.on("review", [judged("continue", "More"), done(&[PROOF])]);
    let branch = world.run("budget", &["--worktree", "--max-rounds", "1"])["branch"].as_str().unwrap().to_owned();
    world.shell(&format!("cd .git; touch refs/heads/{branch}.lock $(echo worktrees/*)/HEAD.lock"));
    world.run("met", &["--resume", "--max-rounds", "2"]);
    assert_eq!(world.shell(&format!("git show {branch}:a")), "0\n1\n2\n");
}
