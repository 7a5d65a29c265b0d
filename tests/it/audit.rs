//! The audit.

use untilmet::{AuditOutcome, Command, Event, Goal, Status, Tool};

use crate::{
    audit_failures::report_finding,
    library::outcome,
    proof::{ONE_ROUND, session},
    support::*,
};

/// A command, and a finding that its output shows.
fn shown(number: usize) -> [Reply; 2] {
    [
        sh(&format!("echo broken $((100+{number}))")),
        report_finding(&format!("Defect {number}"), &format!("broken 10{number}")),
    ]
}

#[test]
fn it_starts_afresh_with_the_goals_diff_and_calls_but_none_of_the_workers_words() {
    on_every_api(|world| {
        let write = Reply { text: "A flawless plan.".into(), ..sh("(echo new line; seq 4000) > code.txt") };
        world.on("work", then_prove([write.thinking()])).on("review", [listed("done", [proven(1)])]);
        let read = |name: &'static str| {
            decide(move |request| {
                let text = request.text();
                call(
                    "read",
                    json!({"path": text.split([' ', ',']).find_map(|word| Some(format!("{}{name}", word.split_once(name)?.0)))}),
                )
            })
        };
        world.on("audit", [read("goal.diff"), read("calls.txt"), sh(PROVE), pass_audit()]);
        assert_eq!(world.run("met", &[])["audit"], "passed");
        let (audits, work) = (world.sent("audit"), world.sent("work").remove(0));
        ["tools", "system", "instructions"]
            .iter()
            .for_each(|field| assert_eq!(audits[0].body[field], work.body[field]));
        assert_eq!(audits[0].items().split_last().unwrap().1, work.items().split_last().unwrap().1);
        [GOAL, "1. Part 1 works", "added: code.txt"].iter().for_each(|part| assert_has(&audits[0].last(), part));
        assert_has(&audits[1].last(), "+new line");
        [PROVE, PROOF].iter().for_each(|part| assert_has(&audits[2].last(), part));
        ["flawless", "Let me see", "Finished.", ASIDE].iter().for_each(|it| assert_lacks(&audits[3].text(), it));
        assert!(audits.windows(2).all(|pair| pair[1].prompt().starts_with(&pair[0].prompt())));
    });
}

#[test]
fn findings_reach_the_worker_and_later_audits_and_the_fifth_in_a_row_stalls() {
    let world = World::new();
    world.on("work", (0..6).flat_map(|round| then_prove([sh(&format!("true {round}"))])));
    world.on("audit", (1..=6).flat_map(shown));
    assert_eq!(world.run("stalled", &[])["rounds"], 5);
    ["Defect 1", "echo broken $((100+1))", "broken 101", "Fix it."]
        .iter()
        .for_each(|it| assert_has(&world.told(3), it));
    ["Defect 1", "Defect 4"].iter().for_each(|earlier| assert_has(&world.sent("audit")[8].last(), earlier));
}

#[test]
fn a_change_meanwhile_voids_the_done_and_is_named() {
    let by_file = mark(1, json!({"file": "dist/page.html", "evidence": ["the old text"]}));
    // The audit has no quote in the second case, since one would take precedence over the file's.
    let cases = [("code.txt", proven(1), pass_audit()), ("dist/page.html", by_file, judged("done", "Nothing broke."))];
    for (file, proof, answer) in cases {
        let world = World::new();
        world.shell("mkdir dist; echo dist/ > .gitignore; echo the old text | tee code.txt > dist/page.html");
        let path = world.work.join(file);
        world.on("review", [listed("done", [proof])]);
        world.on("audit", [sh(PROVE), decide(move |_| std::fs::write(&path, "new").map(|()| answer.clone()).unwrap())]);
        let ended = world.start(&ONE_ROUND).wait();
        ended.assert_outcome("budget");
        assert_has(ended.events("verdict")[0]["reason"].as_str().unwrap(), file);
    }
}

#[test]
fn a_limit_or_a_provider_that_fails_in_it_pauses_the_goal_and_resuming_audits_again() {
    let cases: [(_, &[&str], _); 3] = [
        (Reply { usage: Some((900_000, 0)), ..sh(PROVE) }, &["--max-tokens", "500k"], "budget"),
        (sh("sleep 600"), &["--max-time", "2s"], "budget"),
        (fail(401, json!({"error": "No."})), &[], "error"),
    ];
    for (step, flags, cause) in cases {
        let world = World::new();
        world.on("audit", [step, pass_audit()]);
        assert_eq!(world.run(cause, flags)["audit"], json!(null));
        world.on("audit", [sh(PROVE), pass_audit()]);
        assert_eq!(world.run("met", &["--max-tokens", "none", "--max-time", "1h", "--resume"])["audit"], "passed");
    }
}

#[test]
fn it_can_be_off_or_have_its_own_prompt_model_provider_and_key() {
    let mut world = World::new();
    assert_eq!((&world.run("met", &["--no-audit"])["audit"], world.sent("audit").len()), (&json!("off"), 0));
    world.set_env("UNTILMET_API_KEY", "made-up-worker-key");
    world.set_env("STRONG_TOKEN", "made-up-audit-key");
    world.configure("audit.txt", "Break this: {{ objective }}");
    let other = Server::start();
    let provider = |name, key| format!("[providers.{name}]\nbase_url = '{}'\n{key}\n", other.url());
    world.configure("config.toml", &(provider("strong", "key_env = 'STRONG_TOKEN'") + &provider("open", "")));
    let cases: [(&[&str], &Server, _); 3] = [
        (&[], &world.server, "Bearer made-up-worker-key"),
        (&["--audit-provider", "strong"], &other, "Bearer made-up-audit-key"),
        (&["--audit-provider", "open"], &other, ""),
    ];
    for (flags, server, key) in cases {
        world.on("work", then_prove([sh("env")]));
        server.on("audit", [sh(&format!("env; {PROVE}")), pass_audit()]);
        world.run("met", &[flags, &["--audit-model", "stronger"]].concat());
        let audit = server.sent("audit").pop().unwrap();
        assert_eq!((audit.header("authorization"), &audit.body["model"]), (key, &json!("stronger")));
        assert_has(&audit.text(), "Break this");
        assert_lacks(&audit.text(), "made-up-worker-key");
    }
    assert_lacks(&world.sent("work")[6].last(), "made-up-audit-key");
    assert!(world.requests().iter().all(|request| request.header("authorization") != "Bearer made-up-audit-key"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pause_an_edit_and_a_message_cancel_it() {
    for command in [Command::Pause, Command::Edit("Also be quick.".into()), Command::Say("Also be quick.".into())] {
        let (world, pauses) = (World::new(), matches!(command, Command::Pause));
        world.on("audit", [pass_audit().held(), sh(PROVE), pass_audit()]);
        let mut session = session(&world).start().unwrap();
        session.handle().set_goal(Goal::new(GOAL).unwrap());
        let first = world.receives("audit", 0);
        session.handle().send(command).await.unwrap();
        wait_for("the connection to close", || first.is_over());
        assert_eq!(outcome(&mut session).await.status == Status::Met, !pauses);
        if !pauses {
            assert_eq!(world.purposes(), "work work review work review");
            assert_has(&world.sent("audit")[1].last(), "Also be quick.");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn its_jobs_end_with_it_and_it_cannot_use_the_callers_own_tools() {
    let world = World::new();
    let deploy = Tool::new("deploy", "", json!({"type": "object"}), async |_| Ok::<_, String>("deployed".into()));
    let started = sh("until [ -s pid ]; do sleep 0.02; done; cat pid");
    world.on(
        "audit",
        [call("deploy", json!({})), job("echo $$ > pid; exec sleep 600"), started, sh(PROVE), pass_audit()],
    );
    let mut session = session(&world).tool(deploy).start().unwrap();
    session.handle().set_goal(Goal::new(GOAL).unwrap());
    let mut outputs = Vec::new();
    let outcome = loop {
        match session.next_event().await.unwrap() {
            Event::AuditToolEnd { output, .. } => outputs.push(output),
            Event::Result(outcome) => break outcome,
            _ => {}
        }
    };
    assert_eq!((outcome.audit, world.has("pid")), (Some(AuditOutcome::Passed), false));
    assert_lacks(&outputs[0], "deployed");
    let job = nix::unistd::Pid::from_raw(outputs[2].lines().next().unwrap().parse().unwrap());
    wait_for("the job to end", || nix::sys::signal::kill(job, None).is_err());
}
