//! When the worker's output is proof: no file was written while its command ran or since.

use std::process::Command;

use crate::support::*;

pub const ONE_ROUND_NO_AUDIT: [&str; 3] = ["--max-rounds", "1", "--no-audit"];

/// `reply`, once something outside the session has run `script` in the workspace.
pub fn reply_after(world: &World, script: &str, reply: Reply) -> Reply {
    let (work, script) = (world.work.clone(), format!("sleep 0.02; {script}; sleep 0.02"));
    decide(move |_| {
        assert!(Command::new("bash").args(["-c", &script]).current_dir(&work).status().unwrap().success());
        reply.clone()
    })
}

#[test]
fn a_command_that_writes_a_file_before_or_after_its_check_is_stale() {
    let cases = [
        ("sh check.sh && rm lib/helper.py", Some("lib/helper.py")),
        ("sh check.sh 2>&1 | tail -3; (cd lib && rm *.py)", Some("lib/helper.py")),
        ("sh check.sh\necho bad > code.txt; echo finished", Some("code.txt")),
        ("sh check.sh && git checkout -q -- .", Some("code.txt")),
        ("echo good > code.txt && sh check.sh", Some("code.txt")),
        ("sh check.sh && echo x >> notes.md", Some("notes.md")),
        ("sh check.sh | tee run.log; mkdir htmlcov; touch junit.xml .coverage htmlcov/index.html", None),
        ("sh check.sh && git add code.txt && git checkout -qb fix", None),
    ];
    for (command, written) in cases {
        let world = World::new();
        world.shell(&format!("echo 'grep -q good code.txt && test -e lib/helper.py && {PROVE}' > check.sh"));
        world.shell("echo bad > code.txt; mkdir lib; touch lib/helper.py notes.md; git add .; git commit -qm start");
        world.on("work", [sh("echo good > code.txt"), sh(command), say("Done.")]);
        println!("{command}");
        world.run(if written.is_some() { "budget" } else { "met" }, &ONE_ROUND_NO_AUDIT);
        written.iter().for_each(|name| assert_has(&world.sent("review")[1].last(), &format!("{name} changed while")));
    }
}

#[test]
fn only_the_latest_run_of_a_command_is_proof() {
    for (quote, outcome) in [("1 runs.log", "budget"), ("2 runs.log", "met")] {
        let world = World::new();
        let count_runs = sh("echo x >> runs.log; wc -l runs.log");
        world.on("work", [count_runs.clone(), count_runs, say("Done.")]).on("review", [done(&[quote])]);
        world.run(outcome, &ONE_ROUND_NO_AUDIT);
    }
}

#[test]
fn an_untracked_file_that_changes_while_no_command_runs_is_exempt() {
    // The file, how often it changes by itself, whether the worker writes it after the check, and the outcome.
    let cases = [
        ("dev.sqlite3-wal", 1, false, "met"),
        ("state.json", 2, false, "met"),
        ("state.json", 1, false, "budget"),
        ("tracked.db", 2, false, "budget"),
        ("dev.sqlite3", 0, true, "budget"),
    ];
    for (name, idle_write_count, is_written_by_worker, outcome) in cases {
        let world = World::new();
        world.shell(&format!("touch tracked.db; git add .; git commit -qm start; touch {name}"));
        let write_if = |is_written: bool| if is_written { format!("date > {name}") } else { "true".into() };
        world.on("work", [sh(PROVE), sh(&write_if(is_written_by_worker)), say("Done.")]);
        // The first reply is refused, so that a scan separates the two writes.
        let replies = [(1, "never printed"), (2, PROOF)];
        world.on(
            "review",
            replies.map(|(nth, quote)| reply_after(&world, &write_if(nth <= idle_write_count), done(&[quote]))),
        );
        println!("{name}");
        let requirement = world.run(outcome, &ONE_ROUND_NO_AUDIT)["requirements"][0].to_string();
        assert_eq!(requirement.contains(&format!("{name} changed")), outcome != "met", "{requirement}");
    }
}

#[test]
fn a_live_database_voids_neither_the_gates_nor_the_audit() {
    let world = World::new();
    world.shell("touch dev.db");
    world.on("review", [reply_after(&world, "date > dev.db", done(&[PROOF]))]);
    world.on("audit", [sh(&format!("date > dev.db; {PROVE}")), reply_after(&world, "date > dev.db", pass_audit())]);
    let result = world.run("met", &["--gate", "true", "--max-rounds", "1"]);
    assert_eq!(result["requirements"][0]["proven_by"], "audit");
}
