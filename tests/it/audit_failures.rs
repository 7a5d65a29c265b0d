//! An audit that rejects the work, or does not finish, never gives `met`.

use crate::{
    proof::{ONE_ROUND, marks},
    support::*,
};

pub fn report_finding(reason: &str, quote: &str) -> Reply {
    verdict(json!({"verdict": "continue", "reason": reason, "evidence": [quote], "next_step": "Fix it."}))
}

#[test]
fn a_rejection_is_a_finding_with_a_real_quote_and_otherwise_a_suspicion() {
    let (failing, quote) = (|| sh("echo error $((400+4)); false"), "error 404");
    let cases = [
        (vec![failing(), report_finding("Broken", quote)], "finding"),
        (vec![sh("test -e a.txt"), report_finding("Broken", "exit code: 1")], "finding"),
        (vec![report_finding("Broken", quote), failing(), report_finding("Broken", quote)], "finding"),
        (vec![failing(), report_finding("Broken", quote).cut_off(), report_finding("Broken", quote)], "finding"),
        (vec![sh(PROVE), judged("blocked", "Broken"), pass_audit()], "suspicion"),
        (vec![sh("ls"), report_finding("Broken", PROOF), say("Never mind.")], "suspicion"),
        (vec![judged("continue", "Broken"), judged("continue", "Broken")], "suspicion"),
    ];
    for (index, (audit, expected)) in cases.into_iter().enumerate() {
        let (world, request_count) = (World::new(), audit.len());
        world.on("audit", audit);
        let ended = world.start(&ONE_ROUND).wait();
        ended.assert_outcome("budget");
        let outcome = &ended.events("verdict")[0]["audit"]["outcome"];
        assert_eq!((outcome, world.sent("audit").len()), (&json!(expected), request_count), "case {index}");
    }
}

#[test]
fn a_suspicion_reaches_the_worker_and_the_next_audit() {
    let world = World::new();
    let suspicion = judged("continue", "Leap years may fail.");
    world.on("audit", [suspicion.clone(), suspicion, prove_in_audit()]);
    assert_eq!(world.run("met", &[])["rounds"], 2);
    ["An auditor suspects", "Leap years may fail."].iter().for_each(|part| assert_has(&world.told(2), part));
    ["no stricter standard", "Leap years"].iter().for_each(|part| assert_has(&world.sent("audit")[2].last(), part));
}

#[test]
fn a_finding_is_shown_with_the_lines_around_its_quote_and_reopens_its_requirement() {
    let world = World::new();
    world.on("review", [listed("done", [proven(1), proven(2)])]);
    let refutation = by_id(2, json!({"met": false, "evidence": ["row 50 of the table"]}));
    world.on("audit", [sh("seq -f 'row %g of the table' 100"), listed("continue", [refutation])]);
    let ended = world.start(&ONE_ROUND).wait();
    let (result, verdict) = (ended.assert_outcome("budget"), ended.events("verdict").remove(0));
    let report: Value = serde_json::from_str(&world.bare(&["show", "--json"]).out).unwrap();
    assert_eq!([&result, &verdict, &report].map(marks), ["1+ 2-"; 3]);
    world.on("work", [say("").held()]);
    let _running = world.start(&["--max-rounds", "2", "--resume"]);
    world.receives("work", 2);
    for text in [verdict["audit"]["output"].as_str().unwrap(), &world.told(2)] {
        ["row 42 of", "row 50 of", "row 53 of"].iter().for_each(|line| assert_has(text, line));
        ["row 41 of", "row 54 of"].iter().for_each(|line| assert_lacks(text, line));
    }
    assert_has(&world.told(2), "Still open:\n2. Part 2 works");
}

#[test]
fn out_of_steps_it_is_asked_for_its_verdict_and_no_further_call_runs() {
    let world = World::new();
    let reads = (1..30).map(|step| call("read", json!({"path": format!("missing-{step}")})));
    world.on("audit", [sh(PROVE)].into_iter().chain(reads).chain([sh("echo late $((1+1))"), pass_audit()]));
    assert_eq!(world.run("met", &ONE_ROUND)["audit"], "passed");
    let audits = world.sent("audit");
    assert_has(&audits[30].last(), "You have no steps left");
    assert_lacks(&audits[31].text(), "late 2");
}

#[test]
fn with_no_successful_command_or_no_usable_verdict_the_goal_pauses_and_resuming_repeats_only_the_audit() {
    for (audit, cause) in
        [([sh("false"), pass_audit()], "no command that succeeded"), ([sh("ls"), say("Fine.")], "JSON")]
    {
        let world = World::new();
        world.on("audit", audit);
        let result = world.run("error", &["--gate", "true"]);
        assert_has(result["reason"].as_str().unwrap(), cause);
        assert_eq!((&result["audit"], world.sent("audit").len()), (&json!(null), 4));
        world.on("audit", [prove_in_audit()]);
        assert_resume_repeats_only_the_audit(&world);
    }
}

#[test]
fn with_no_copy_the_goal_pauses_and_resuming_repeats_only_the_audit() {
    let world = World::new();
    world.shell("echo data > .gitignore; mkdir data; head -c 9000000 /dev/urandom > data/table");
    // A limit on the size of files fails a write as a full disk does, and needs no privilege.
    let mut limited = world.program("bash");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 4000; exec \"$@\"", "-", BINARY, "run", "--json", GOAL]);
    let result = world.spawn(limited.args(&world.connection), b"").wait().assert_outcome("error");
    assert_has(result["reason"].as_str().unwrap(), "File too large");
    wait_for("the temp directories to be removed", || world.shell("ls -A $TMPDIR").is_empty());
    assert_resume_repeats_only_the_audit(&world);
}

#[test]
fn after_a_kill_in_the_audit_the_gates_and_the_review_are_repeated_only_if_a_file_has_changed() {
    for is_changed in [false, true] {
        let world = World::new();
        world.on("audit", [say("").held(), prove_in_audit()]);
        let running = world.start(&["--gate", "true"]);
        world.receives("audit", 0);
        drop(running);
        if is_changed {
            world.shell("echo new > code.txt");
            let ended = world.start(&["--resume"]).wait();
            ended.assert_outcome("met");
            assert_eq!((ended.events("gate").len(), world.sent("review").len()), (1, 2));
        } else {
            assert_resume_repeats_only_the_audit(&world);
        }
    }
}

#[track_caller]
fn assert_resume_repeats_only_the_audit(world: &World) {
    let ended = world.start(&["--resume"]).wait();
    assert_eq!(ended.assert_outcome("met")["audit"], "passed");
    assert_eq!((world.purposes().as_str(), ended.events("gate").len()), ("work work review", 0));
}
