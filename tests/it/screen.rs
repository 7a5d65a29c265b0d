//! What the REPL draws in a real pseudo-terminal.

use crate::{
    repl::{UNTIL_GO, open},
    support::{terminal::Terminal, *},
};

pub fn snapshot(name: &str, repl: &Terminal) {
    let varying = vec![
        (r"untilmet \d.*", "[banner]"),
        (r"\b(\d+h )?(\d+m )?\d+s\b", "[time]"),
        (r"(review|audit|tokens): [\d.]+k? in .*", "$1: [usage]"),
        (r"( · (round \d+/\d+|scripted)).*", "$1"),
        (r"[⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏]", "*"),
    ];
    insta::with_settings!({filters => varying, prepend_module_to_snapshot => false}, { insta::assert_snapshot!(name, repl.screen()) });
}

#[test]
fn a_goal_shows_its_tools_diffs_verdicts_and_evidence() {
    for columns in [80, 200] {
        let world = World::new();
        world.shell("printf 'port = 80\\nname = \"api\"\\n' > service.toml");
        let markdown = "# Plan\n\n- change the **port** in `service.toml`, which is what the health check of the service connects to\n\n```sh\nmake check\n```";
        let edit = call("edit", json!({"path": "service.toml", "old_string": "80", "new_string": "8080"}));
        let not_yet = verdict(
            json!({"verdict": "continue", "reason": "Nothing has shown the service healthy.", "next_step": "Run the probe."}),
        );
        world
            .on("work", then_prove([Reply { text: markdown.into(), ..edit }, sh("exit 3"), say("已经改好了端口。")]))
            .on("review", [not_yet, done(&[PROOF])]);
        let mut repl = Terminal::open(&world, columns, &[]);
        repl.enter(&format!("/goal --max-tokens 1M --gate 'grep -q 8080 service.toml' {GOAL}"));
        repl.shows("✔ met");
        snapshot(&format!("met_at_{columns}_columns"), &repl);
        assert_has(&repl.screen(), "k/1M weighted tokens");
        assert_has(&repl.bytes(), "\x1b[32m+port = 8080");
        assert_eq!(repl.bytes().matches('\x07').count(), 1);
    }
}

#[test]
fn tables_are_drawn_to_fit_the_terminal() {
    let table = "Results:\n\n| case | ms | note |\n| :-: | --: | --- |\n| `parse` | > 5 | slow on files with very long lines, as before |\n\
        | 日本語 | 1200 | a \\| b |\n\n| a | b | c | d | e |\n|-|-|-|-|-|\n| first value | second value | third value | fourth value | 5 |\n\n\
        | code |\n| --- |\n| `a || b` |";
    for columns in [50, 80] {
        let world = World::new();
        world.on("work", [say(table)]);
        let mut repl = Terminal::open(&world, columns, &[]);
        repl.enter("Compare them.");
        repl.shows("`a || b` |\n\n› \nready");
        snapshot(&format!("tables_at_{columns}_columns"), &repl);
    }
}

#[test]
fn a_running_command_shows_its_latest_lines_and_leaves_the_last() {
    let world = World::new();
    let command = format!(r"seq 20; printf '10%%\r\033[31m99%%\r'; {UNTIL_GO}; echo; seq 3; exit 1");
    world.on("work", [sh(&command), sh("seq 9"), say("").held()]);
    let mut repl = Terminal::open(&world, 50, &["--allow-write", "../temp"]);
    repl.enter("Run it.");
    repl.shows("    99%\n\n› \n");
    snapshot("command_running", &repl);
    world.shell("touch ../temp/go");
    repl.shows("    9\n\n› \n");
    world.receives("work", 2);
    repl.shows("✓ bash seq 9");
    snapshot("commands_finished", &repl);
}

#[test]
fn a_verdict_lists_its_requirements_and_what_the_audit_found() {
    for columns in [50, 80] {
        let world = World::new();
        let listed = |met| {
            let requirements = json!([
                {"id": 1, "text": "The probe reports the service healthy on its new port", "met": true, "evidence": [PROOF]},
                {"id": 2, "text": "The old port is closed", "met": met, "evidence": ["port 80 closed"]},
            ]);
            verdict(
                json!({"verdict": if met { "done" } else { "continue" }, "reason": "See the list.", "requirements": requirements}),
            )
        };
        let finding =
            json!({"verdict": "continue", "reason": "It fails under load.", "evidence": ["503 after 10 requests"]});
        world.on(
            "work",
            then_prove([]).into_iter().chain([sh("echo port $((80)) closed"), say("Closed."), say("").held()]),
        );
        world.on("review", [listed(false), listed(true)]);
        world.shell("echo 'echo 503 after $((5+5)) requests' > load.sh");
        world.on("audit", [sh("sh load.sh"), say(&finding.to_string())]);
        let mut repl = Terminal::open(&world, columns, &[]);
        repl.enter(&format!("/goal {GOAL}"));
        world.receives("work", 4);
        repl.shows("round 3/50");
        repl.shows("── round 3 ──");
        snapshot(&format!("audit_finding_at_{columns}_columns"), &repl);
    }
}

#[test]
fn a_resumed_session_shows_its_conversation_and_the_round_that_goes_on() {
    let world = World::new();
    world.on("work", [say("Hello **there**."), sh("seq 5"), call("read", json!({"path": "gone"})), say("").held()]);
    let mut repl = open(&world);
    repl.enter("Hello.");
    repl.shows("Hello there.");
    repl.enter(&format!("/goal {GOAL}"));
    world.receives("work", 3);
    repl.enter("/quit");
    assert_eq!(repl.exit_code(), 0);

    let mut repl = Terminal::open(&world, 80, &["--resume"]);
    repl.enter("/goal resume");
    repl.shows("── round 1, resumed ──");
    let earlier = format!(
        "── earlier ──\n\n› Hello.\nHello there.\n\n› /goal {GOAL}\n✓ bash seq 5  exit 0\n    3\n    4\n    5\n✗ read gone"
    );
    assert_has(&repl.screen(), &earlier);
}
