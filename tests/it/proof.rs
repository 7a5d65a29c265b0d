//! The list of requirements, each with its own proof.

use untilmet::{Command, Endpoint, Goal, Session, Status};

use crate::{library::outcome, support::*};

pub const ONE_ROUND: [&str; 2] = ["--max-rounds", "1"];

/// Each requirement's id, with `+` if it is met and `-` if not.
pub fn marks(holder: &Value) -> String {
    let mark = |listed: &Value| format!("{}{}", listed["id"], if listed["met"] == true { '+' } else { '-' });
    holder["requirements"].as_array().unwrap().iter().map(mark).collect::<Vec<_>>().join(" ")
}

pub fn open(id: u32) -> Value {
    mark(id, json!({"met": false}))
}

pub fn dropped(id: u32) -> Value {
    mark(id, json!({"met": false, "dropped": true}))
}

fn answered(id: u32) -> Value {
    by_id(id, json!({"evidence": [PROOF]}))
}

/// A session with the built-in tools in the world's workspace.
pub fn session(world: &World) -> untilmet::SessionBuilder {
    Session::builder(Endpoint::new(&world.url()).unwrap().with_model("m")).workspace(&world.work).built_in_tools()
}

#[test]
fn each_kind_of_proof_is_shown_with_its_requirement() {
    on_every_api(|world| {
        world.shell("echo '## Pausing a job' > README.md");
        let by_file = mark(2, json!({"file": "README.md", "evidence": ["## Pausing a job", "not in the file"]}));
        let by_quote = mark(1, json!({"evidence": ["made up", PROOF]}));
        world.on("review", [listed("done", [by_quote, by_file, mark(3, json!({"gate": 1}))])]);
        let ended = world.start(&["--gate", "true", "--no-audit"]).wait();
        let list = ended.assert_outcome("met")["requirements"].clone();
        assert_eq!((&list[0]["evidence"], &list[2]["gate"]), (&json!([PROOF]), &json!(1)));
        assert_eq!(list[1]["sources"], json!(["the text of README.md"]));
        assert_eq!((&ended.events("verdict")[0]["requirements"], world.sent("review").len()), (&list, 1));
    });
}

#[test]
fn proof_that_fails_is_explained_once_and_then_the_verdict_is_continue() {
    let world = World::new();
    world.shell(
        "mkdir ~/.ssh dir; echo 'the right words' | tee ~/.ssh/id > a.txt; ln -s ~/.ssh/id link; mkfifo fifo.tmp
         cp a.txt huge.tmp; truncate -s 1G huge.tmp; echo 'limit = 250' > b.txt",
    );
    let in_file = |file: &str| json!({"file": file, "evidence": ["the right words"]});
    let cases = [
        (json!({"evidence": ["made up output"]}), "is in no tool output"),
        (json!({"file": "a.txt"}), "No tool output was quoted"),
        (json!({"met": false, "evidence": [PROOF]}), "not marked as met"),
        (json!({"gate": 0}), "no gate 0"),
        (json!({"gate": 2}), "no gate 2"),
        (json!({"file": "b.txt", "evidence": ["limit = 25", PROOF]}), "is not in b.txt"),
        (in_file("missing.txt"), "missing.txt cannot be read"),
        (in_file("~/.ssh/id"), "id cannot be read: permission denied"),
        (in_file("link"), "link cannot be read: permission denied"),
        (in_file("fifo.tmp"), "fifo.tmp cannot be read: not a regular file"),
        (in_file("dir"), "dir cannot be read: not a regular file"),
        (in_file("huge.tmp"), "huge.tmp cannot be read: the file is over"),
    ];
    world.on("review", [listed("done", (1..).zip(&cases).map(|(id, (fields, _))| mark(id, fields.clone())))]);
    let result = world.run("budget", &["--gate", "true", "--max-rounds", "1"]);
    assert_lacks(&marks(&result), "+");
    assert_eq!(world.purposes(), "work work review review");
    cases.iter().for_each(|(_, why)| assert_has(&world.sent("review")[1].last(), why));
}

#[test]
fn a_file_is_read_as_editors_save_it() {
    let (world, text) = (World::new(), "\u{feff}Größe: 5\r\nsecond line\r\n");
    let wide = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for (name, bytes) in [("1", text.into()), ("2", wide(u16::to_le_bytes)), ("3", wide(u16::to_be_bytes))] {
        std::fs::write(world.work.join(name), bytes).unwrap();
    }
    let by_file = |id: u32| mark(id, json!({"file": id.to_string(), "evidence": ["Größe: 5\nsecond line"]}));
    world.on("review", [listed("done", [1, 2, 3].map(by_file))]);
    assert_eq!(marks(&world.run("met", &ONE_ROUND)), "1+ 2+ 3+");
}

#[test]
fn no_review_loses_or_rewords_a_requirement_even_across_a_restart() {
    let reworded = mark(2, json!({"text": "Something easier", "met": false}));
    let cases = [
        (listed("done", [proven(1)]), "1+ 2-"),
        (listed("done", [proven(2)]), "1- 2+"),
        (listed("done", [proven(1), reworded]), "1+ 2-"),
        (listed("done", [proven(1), mark(2, json!({"text": "Something easier", "evidence": [PROOF]}))]), "1+ 2-"),
        (listed("done", [proven(1), dropped(2)]), "1+ 2-"),
        (listed("done", [proven(1), proven(2), open(3)]), "1+ 2+ 3-"),
        (done(&[PROOF]), "1- 2-"),
    ];
    let world = World::new();
    world.on("review", [listed("continue", [proven(1), open(2)])]);
    assert_eq!(marks(&world.run("budget", &ONE_ROUND)), "1+ 2-");
    for (round, (review, expected)) in (2..).zip(cases) {
        world.on("work", then_prove([sh(&format!("true {round}"))])).on("review", [review]);
        let result = world.run("budget", &["--max-rounds", &round.to_string(), "--resume"]);
        assert_eq!(marks(&result).replace(" 3-", ""), expected.replace(" 3-", ""));
        assert_eq!(result["requirements"].as_array().unwrap().len(), if round < 7 { 2 } else { 3 });
        assert_eq!(result["requirements"][1]["text"], "Part 2 works");
    }
    assert_has(&world.told(2), "Still open:\n2. Part 2 works");
    assert_has(&world.sent("review")[1].last(), r"1. Part 1 works\n2. Part 2 works");
}

#[test]
fn asking_again_keeps_what_the_second_reply_leaves_out() {
    let unproven = || mark(2, json!({"evidence": ["made up output"]}));
    let cases = [
        (listed("done", [proven(1)]), "1+ 2-"),
        (done(&[PROOF]), "1+ 2-"),
        (listed("done", [mark(2, json!({"text": "Something easier", "evidence": [PROOF]}))]), "1+ 2-"),
        (listed("done", [proven(2)]), "1+ 2+"),
    ];
    for (second, expected) in cases {
        let world = World::new();
        world.on("review", [listed("done", [proven(1), unproven()]), second]);
        assert_eq!(marks(&world.run(if expected.contains('-') { "budget" } else { "met" }, &ONE_ROUND)), expected);
    }
}

#[test]
fn other_words_under_the_id_of_the_users_requirement_prove_only_themselves() {
    let worded = |id, text: &str| mark(id, json!({"text": text, "evidence": [PROOF]}));
    let (users, long) = ("The manual names the probe", "Each page of the manual names the probe. ".repeat(20));
    let cases = [
        (users, vec![vec![proven(1)]], "1- 2+", 2),
        (users, vec![vec![proven(1), proven(2)], vec![answered(1)]], "1+ 2+ 3+", 2),
        // The reviewer's own line is not lost to the clash.
        (users, vec![vec![open(1)], vec![answered(1)]], "1+ 2-", 2),
        (users, vec![vec![proven(1)], vec![worded(1, users), worded(5, "Part 1 works")]], "1+ 2+", 2),
        (users, vec![vec![proven(1), worded(2, users)]], "1+ 3+", 1),
        (users, vec![vec![worded(1, "the manual names the `probe`.")]], "1+", 1),
        (&long, vec![vec![worded(1, &long[..300])]], "1+", 1),
    ];
    for (required, reviews, expected, asked) in cases {
        let world = World::new();
        world.on("review", reviews.into_iter().map(|marks| listed("done", marks)));
        let outcome = if expected.contains('-') { "budget" } else { "met" };
        let result = world.run(outcome, &["--require", required, "--max-rounds", "1"]);
        assert_eq!((marks(&result).as_str(), world.sent("review").len()), (expected, asked));
        assert_eq!(result["requirements"][0]["text"], required.trim());
        world.sent("review").iter().for_each(|review| assert_has(&review.last(), required.trim()));
    }
}

#[test]
fn stale_output_shows_progress_but_meets_nothing() {
    for (word, expected) in [("continue", "1+"), ("done", "1-")] {
        let world = World::new();
        world.on("work", [sh(PROVE), sh("touch late.txt"), say("Done.")]).on("review", [listed(word, [proven(1)])]);
        assert_eq!(marks(&world.run("budget", &["--max-rounds", "1", "--no-audit"])), expected);
    }
}

#[test]
fn a_flat_judge_txt_proves_the_objective_and_the_users_list_beside_it() {
    let both = |quote| {
        verdict(json!({"verdict": "done", "reason": "Yes.", "evidence": [quote], "requirements": [answered(1)]}))
    };
    let require = ["--require", "The manual names the probe"];
    let cases: [(&[&str], _, _); 4] = [
        (&[], done(&[PROOF]), "met"),
        (&require, done(&[PROOF]), "budget"),
        (&require, both("made up output"), "budget"),
        (&require, both(PROOF), "met"),
    ];
    for (flags, review, outcome) in cases {
        let world = World::new();
        world.configure("judge.txt", "Is {{ objective }} met? Give evidence, reason and verdict as JSON.");
        world.on("review", [review]);
        world.run(outcome, &[flags, &ONE_ROUND].concat());
        assert_eq!(world.sent("review")[0].last().contains("1. The manual names the probe"), !flags.is_empty());
    }
}

#[test]
fn a_requirement_that_only_a_review_accepted_has_no_proof_and_a_later_message_may_add_one() {
    let world = World::new();
    world.on("review", [listed("continue", [proven(1)])]);
    let listed_first = world.run("budget", &ONE_ROUND)["requirements"][0].take();
    assert_eq!((&listed_first["met"], listed_first.get("proven_by")), (&json!(true), Some(&json!(null))));
    world.connected(&["--resume"], b"Also log each probe.\n");
    world.on(
        "review",
        [listed("done", [answered(1), mark(2, json!({"text": "Probes are logged", "evidence": [PROOF]}))])],
    );
    assert_eq!(marks(&world.run("met", &["--max-rounds", "2", "--resume"])), "1+ 2+");
    assert_has(&world.sent("review")[1].last(), "Add what the user's new messages ask for");
    assert_has(&world.sent("audit")[0].last(), "2. Probes are logged");
}

#[test]
fn a_new_requirement_or_gate_reopens_a_met_goal() {
    let world = World::new();
    world.on("review", [listed("done", [proven(1)])]);
    world.run("met", &ONE_ROUND);
    assert_eq!(marks(&world.run("budget", &["--require", "It is fast", "--resume"])), "1+ 2-");
    assert_has(&world.told(2), "2. It is fast");
    world.on("review", [listed("done", [proven(1), answered(2)])]);
    world.run("met", &["--max-rounds", "2", "--resume"]);
    world.run("budget", &["--gate", "false", "--resume"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_review_drops_one_only_after_the_user_has_spoken_and_none_comes_back() {
    for speak in [Command::Say("Leave out parts 2 and 3.".into()), Command::Edit("Only part 1.".into())] {
        let world = World::new();
        let revived = mark(4, json!({"text": "part 2 works", "met": false}));
        let reviews = [
            listed("continue", [proven(1), open(2)]),
            done(&[]).held(),
            listed("continue", [dropped(2), dropped(3)]),
            listed("done", [proven(1), open(2), revived]),
        ];
        world.on("work", then_prove(busy(2))).on("review", reviews);
        let mut session = session(&world).no_audit().start().unwrap();
        session.handle().set_goal(Goal::new(GOAL).unwrap());
        world.receives("review", 1);
        session.handle().send(speak).await.unwrap();
        let outcome = outcome(&mut session).await;
        assert_eq!((outcome.status, marks(&json!(outcome))), (Status::Met, "1+".into()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handle_adds_and_drops_requirements_or_says_why_not() {
    let world = World::new();
    world.on("review", [listed("done", [proven(1)]).held(), done(&[]).held(), listed("done", [answered(2)])]);
    let mut session = session(&world).no_audit().start().unwrap();
    let handle = session.handle();
    let refusal = async |command| handle.send(command).await.unwrap_err().to_string();
    assert_has(&refusal(Command::Require("Fast".into())).await, "no goal");
    handle.set_goal(Goal::new(GOAL).unwrap().with_requirement("Small"));
    world.receives("review", 0);
    assert_has(&refusal(Command::Require(" ".into())).await, "requirement is empty");
    assert_has(&refusal(Command::Drop(2)).await, "no requirement 2");
    handle.require("Fast");
    world.receives("review", 1);
    handle.drop_requirement(1);
    assert_eq!(marks(&json!(outcome(&mut session).await)), "2+");
    assert_has(&refusal(Command::Drop(2)).await, "is met");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_review_that_begins_again_still_knows_when_the_gates_ran() {
    let world = World::new();
    let by_gate = || listed("done", [by_id(1, json!({"gate": 1}))]);
    world.on("review", [by_gate().held(), by_gate(), judged("blocked", "Broken.")]);
    let mut session = session(&world).no_audit().start().unwrap();
    session.handle().set_goal(Goal::new(GOAL).unwrap().with_gate("test ! -e bad").with_requirement("Small"));
    world.receives("review", 0);
    world.shell("touch bad");
    session.handle().require("Small");
    world.on("work", [say("Stuck.")]);
    assert_ne!(outcome(&mut session).await.status, Status::Met);
}

#[test]
fn the_reviewer_is_told_plain_facts() {
    let facts = |steps: Vec<Reply>, flags: &[&str]| {
        let world = World::new();
        world.on("work", then_prove(steps));
        world.run("met", flags);
        world.sent("review")[0].last()
    };
    let quiet = facts(vec![], &["--gate", "echo lint $((1+1))"]);
    ["has changed no source file", "Gate 1 has just passed", "lint 2"].iter().for_each(|it| assert_has(&quiet, it));
    let busy = facts(vec![job("sleep 600"), sh("ls"), sh("touch code.py")], &["--gate", "true"]);
    let told = ["sleep 600: started before a change to code.py", "Gate 1 has yet to run"];
    told.iter().for_each(|fact| assert_has(&busy, fact));
}
