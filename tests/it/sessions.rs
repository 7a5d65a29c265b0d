//! The store: resuming, listing, reporting, and what can go wrong with it.

use std::fs;

use crate::{proof::marks, support::*, tools::is_gone};

fn session_of(process: &Process) -> String {
    wait_for("the first event", || process.output().contains('\n'));
    serde_json::from_str::<Value>(process.output().lines().next().unwrap()).unwrap()["session"].as_str().unwrap().into()
}

#[test]
fn after_a_kill_the_goal_is_paused_its_command_is_dead_and_it_does_not_run_again() {
    on_every_api(|world| {
        world.on("work", then_prove([sh("true").signed(), sh("echo $$ >> pid; sleep 600")]));
        let process = world.start(&[]);
        wait_for("the command", || fs::read_to_string(world.work.join("pid")).is_ok_and(|pid| pid.ends_with('\n')));
        drop(process);
        wait_for("the command to die", || is_gone(world, "pid"));
        assert_has(&world.bare(&["sessions"]).out, "paused (restart)");
        assert_eq!(world.bare(&["run", "--resume"]).code, 0);
        assert_has(&world.told(2), "Interrupted");
        assert_eq!(world.shell("wc -l < pid").trim(), "1");
    });
}

#[test]
fn a_session_can_go_on_in_another_api_and_from_another_folder() {
    let mut world = World::new();
    world.keeps_cache = false;
    world.on("work", [busy(2), then_prove([sh("touch here")])].concat().into_iter().map(Reply::signed));
    world.on("review", [judged("continue", "One"), judged("continue", "Two"), done(&[PROOF])]);
    let id = world.run("budget", &["--max-rounds", "1", "--carrier", "tool"])["session"].as_str().unwrap().to_owned();
    world.work.set_file_name("temp");
    for (api, rounds, outcome) in [("anthropic", "2", "budget"), ("responses", "3", "met")] {
        world.connection[5] = api.into();
        world.run(outcome, &["--max-rounds", rounds, "--resume", &id[..6]]);
        let last = world.requests().pop().unwrap();
        last.assert_calls_are_answered();
        assert_has(&last.text(), "turn 10");
    }
    assert!(world.has("../work/here"));
}

#[test]
fn a_file_deleted_between_two_runs_makes_evidence_stale() {
    let world = World::new();
    world.on("work", then_prove([sh("touch fix.txt")])).on("review", [done(&[]).held(), done(&[PROOF])]);
    let process = world.start(&["--max-rounds", "1", "--no-audit"]);
    world.receives("review", 0);
    drop(process);
    world.shell("rm fix.txt");
    world.run("budget", &["--resume", "--no-audit"]);
}

#[test]
fn a_session_has_one_driver_and_can_be_paused_from_another_terminal() {
    let world = World::new();
    world.on("review", [done(&[PROOF]).held()]);
    let process = world.start(&[]);
    let (id, review) = (session_of(&process), world.receives("review", 0));
    world.start(&["--resume", &id]).wait().assert_refused("in use by another process");
    assert_has(&world.bare(&["sessions"]).out, "active");
    assert_has(&world.bare(&["pause", &id]).out, "is paused");
    process.wait().assert_outcome("user");
    wait_for("the review to be dropped", || review.is_over());
    assert_has(&world.bare(&["pause", &id]).out, "not running");
    world.bare(&["pause", "../nothing"]).assert_refused("no session's id begins with");
}

#[test]
fn many_sessions_share_a_new_store() {
    let mut world = World::new();
    world.keeps_cache = false;
    world.on("work", [decide(|request| if request.text().contains(PROOF) { say("Done.") } else { sh(PROVE) })]);
    let processes: Vec<_> = (0..8).map(|_| world.start(&[])).collect();
    processes.into_iter().for_each(|process| _ = process.wait().assert_outcome("met"));
    assert_eq!(world.bare(&["sessions"]).out.matches(" met ").count(), 8);
}

#[test]
fn the_report_has_the_outcome_each_round_the_evidence_and_the_cost() {
    let world = World::new();
    world.on("work", [busy(1), vec![sh("touch ok"), say("Half.")], then_prove([])].concat());
    world.on("review", [judged("continue", "No probe ran."), done(&[PROOF])]);
    world.run("met", &["--gate", "test -e ok"]);
    let report = world.bare(&["show", "--all"]).out;
    let parts = [
        GOAL,
        "1  gate failed",
        "2  continue",
        "No probe ran.",
        "3  done",
        "met after 3 rounds",
        "from the audit's bash echo",
        "10 requests",
    ];
    parts.iter().for_each(|part| assert_has(&report, part));
    world.run("met", &["--resume"]);
    assert_eq!(world.requests().len(), 8);
    // The backup of `.git` keeps the repository's modes, inside a private directory.
    assert_eq!(world.shell("find $UNTILMET_HOME -path '*/snapshots/*/git' -prune -o -perm /077 -print"), "");
}

#[test]
fn a_damaged_or_newer_store_is_named_and_left_as_it_is() {
    let world = World::new();
    world.run("met", &[]);
    let path = world.home.join("untilmet/sessions.db");
    let sound = fs::read(&path).unwrap();
    let changed = |range: std::ops::Range<usize>| {
        let mut bytes = sound.clone();
        bytes[range].fill(9);
        bytes
    };
    // Bytes 60 to 63 of the file are its version.
    for (bytes, cause) in
        [(changed(0..100), "damaged"), (changed(4096..sound.len()), "damaged"), (changed(63..64), "newer version")]
    {
        fs::write(&path, &bytes).unwrap();
        world.start(&["--resume"]).wait().assert_refused(cause);
        world.bare(&["sessions"]).assert_refused(cause);
        assert!(fs::read(&path).unwrap() == bytes);
    }
}

#[test]
fn when_the_store_cannot_grow_the_goal_pauses_and_resumes_later() {
    let world = World::new();
    world.on("work", then_prove(bulky(40)));
    let limited =
        format!("trap '' XFSZ; ulimit -f 400; {BINARY} run --json {} '{GOAL}' | tail -n 1", world.connection.join(" "));
    let result: Value = serde_json::from_str(&world.shell(&limited)).unwrap();
    assert_eq!(result["cause"], "error");
    assert_has(result["reason"].as_str().unwrap(), "free space");
    world.run("met", &["--resume"]);
}

fn load_store(dump: &str) -> World {
    let world = World::new();
    world.configure("config.toml", "");
    let dump = dump.replace("WORKSPACE", world.work.to_str().unwrap());
    rusqlite::Connection::open(world.home.join("untilmet/sessions.db")).unwrap().execute_batch(&dump).unwrap();
    world
}

#[test]
fn a_goal_of_format_2_that_was_met_with_an_inconclusive_audit_stays_met() {
    let (world, id) = (load_store(include_str!("fixtures/store-2.sql")), "f9y7vuv4wm");
    for flags in [&["show", id][..], &["show", id, "--html", "-"]] {
        let report = world.bare(flags).out;
        ["inconclusive", "The probe passes", PROOF].iter().for_each(|part| assert_has(&report, part));
    }
    let result = world.run("met", &["--resume", id]);
    assert_eq!((&result["audit"], world.requests().len()), (&json!("inconclusive"), 0));
}

#[test]
fn a_paused_goal_of_format_2_keeps_its_requirements_its_gate_and_its_history() {
    let world = load_store(include_str!("fixtures/store-2.sql"));
    let report = world.bare(&["show", "--all"]).out;
    ["The marker exists", "The probe passes", "ls ready", "gate failed"].iter().for_each(|it| assert_has(&report, it));
    world.on("work", then_prove([sh("touch ready")]));
    world.on("review", [listed("done", [by_id(1, json!({"gate": 1})), by_id(2, json!({"evidence": [PROOF]}))])]);
    let result = world.run("met", &["--max-rounds", "3", "--resume"]);
    assert_eq!((&result["rounds"], marks(&result).as_str()), (&json!(3), "1+ 2+"));
    ["No marker exists.", "cannot access"].iter().for_each(|part| assert_has(&world.told(0), part));
    assert_has(&world.requests()[0].text(), "The marker is still missing.");
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let world = load_store(include_str!("fixtures/store-1.sql"));
    assert_has(&world.bare(&["show"]).out, "No probe ran.");
    let store = rusqlite::Connection::open(world.home.join("untilmet/sessions.db")).unwrap();
    assert_eq!(store.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(3));
    assert_has(&world.bare(&["--resume"]).out, " scripted ");
    assert_eq!(world.run("met", &["--max-rounds", "3", "--resume"])["rounds"], 3);
    ["NOTES-SO-FAR", "Let me see.", "goal_review", "No probe ran."]
        .iter()
        .for_each(|part| assert_has(&world.requests()[0].text(), part));
}

#[test]
fn another_provider_is_not_sent_the_last_ones_reasoning() {
    let (world, other) = (World::new(), Server::start());
    world.on("work", busy(1).into_iter().map(Reply::signed)).on("review", [judged("continue", "No.")]);
    world.run("budget", &["--max-rounds", "1"]);
    assert_eq!(
        world.bare(&["run", "--resume", "--max-rounds", "2", "--base-url", &other.url(), "--model", "other"]).code,
        0
    );
    assert_has(&other.requests()[0].text(), "turn 10");
    assert_lacks(&other.requests()[0].text(), "reasoning");
}

#[test]
fn pause_with_no_id_takes_the_one_session_that_runs_here() {
    let mut world = World::new();
    world.keeps_cache = false;
    world.on("work", then_prove([say("").held(), say("").held()]));
    let [first, second] = [0, 1].map(|nth| {
        let process = world.start(&[]);
        world.receives("work", nth);
        (session_of(&process), process)
    });
    world.run("met", &[]);
    let refused = world.bare(&["pause"]);
    [&first.0, &second.0].iter().for_each(|id| refused.assert_refused(id));
    drop(second);
    let elsewhere = world.spawn(world.program(BINARY).arg("pause").current_dir(&world.home), b"").wait();
    elsewhere.assert_refused(&first.0);
    assert_has(&world.bare(&["pause"]).out, &format!("{} is paused", first.0));
    first.1.wait().assert_outcome("user");
    assert_has(&world.bare(&["pause"]).out, "No session is running");
}
