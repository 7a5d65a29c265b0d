//! What the audit is given, and which of its quotes prove a requirement.

use untilmet::{AuditOutcome, Endpoint, Goal, Session, Status, Tool};

use crate::{library::outcome, proof::ONE_ROUND, support::*};

const CHECK: &str = "sh check.sh";
const CHECKED: &str = "24 rows match";

/// A project whose worker changes `rate.txt` and then runs [`CHECK`], which passes before and after.
fn create_project() -> World {
    let world = World::new();
    world.shell("echo 'rate 5' > rate.txt; echo 'grep -q rate rate.txt && echo $((4*6)) rows match' > check.sh");
    world.shell("git add .; git commit -qm start");
    world.on("work", [sh("echo 'rate 7' > rate.txt; touch added.txt"), sh(CHECK), say("Done.")]);
    world.on("review", [listed("done", [mark(1, json!({"evidence": [CHECKED]}))])]);
    world
}

fn quote_check() -> Reply {
    answer_audit([1], json!({"evidence": [CHECKED]}))
}

/// Runs `command` with `BASELINE` replaced by the path in the audit's prompt.
fn run_with_baseline(command: &'static str) -> Reply {
    decide(move |request| {
        let text = request.text();
        let path = text.split_once("before the goal: ").unwrap().1.split_once(r"\n").unwrap().0;
        sh(&command.replace("BASELINE", path))
    })
}

fn render_reports(world: &World) -> [String; 2] {
    let page = world.bare(&["show", "--html", "-"]).out.replace("&#x27;", "'");
    [world.bare(&["show"]).out, page].map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[test]
fn each_requirement_names_its_kind_of_proof() {
    let world = create_project();
    let (by_check, by_file) = (json!({"evidence": [CHECKED]}), json!({"file": "rate.txt", "evidence": ["rate 7"]}));
    let review = [json!({"gate": 1}), by_file, by_check.clone(), by_check.clone(), json!({"gate": 1})];
    world.on("review", [listed("done", (1..).zip(review).map(|(id, fields)| mark(id, fields)))]);
    let answers = [by_id(3, by_check.clone()), json!({"id": 4, "cannot": "It would send mail."}), by_id(5, by_check)];
    world.on("audit", [sh(CHECK), listed("done", answers)]);
    let result = world.run("met", &["--gate", "true", "--max-rounds", "1"]);
    let proofs: Vec<_> = result["requirements"].as_array().unwrap().iter().map(|listed| &listed["proven_by"]).collect();
    assert_eq!(proofs, ["gate", "file", "audit", "worker", "audit"]);
    assert_eq!(world.sent("audit").len(), 2);
    for report in render_reports(&world) {
        assert_has(&report, "from the audit's");
        assert_has(&report, "rests on the worker's output. The audit cannot check it: It would send mail.");
    }
}

#[test]
fn the_prompt_has_the_commands_the_diff_and_a_baseline_with_the_old_contents() {
    let world = create_project();
    world.shell("echo 'rate 6' > rate.txt");
    world.on("audit", [run_with_baseline("cd BASELINE && cat rate.txt && ls"), sh(CHECK), quote_check()]);
    world.run("met", &ONE_ROUND);
    let audits = world.sent("audit");
    ["1. Part 1 works", "For 1: sh check.sh", r"-rate 6\n+rate 7"]
        .iter()
        .for_each(|it| assert_has(&audits[0].last(), it));
    assert_has(&audits[1].last(), r"rate 6\ncheck.sh\nrate.txt\n");
}

#[test]
fn a_custom_prompt_gets_the_answer_format_and_a_goal_with_no_list_has_its_objective() {
    let world = World::new();
    world.configure("audit.txt", "Break this. {{ objective }}");
    let requirements = world.run("met", &ONE_ROUND)["requirements"].take();
    let prompt = world.sent("audit")[0].last();
    ["Break this.", &format!("1. {GOAL}"), "answers each requirement by id"]
        .iter()
        .for_each(|it| assert_has(&prompt, it));
    assert_eq!(json!(["id", "text", "proven_by"].map(|field| &requirements[0][field])), json!([1, GOAL, "audit"]));
}

#[test]
fn the_review_is_told_of_the_audit_and_not_of_stale_output() {
    let world = create_project();
    world.on("work", [sh(CHECK), sh("touch late.txt"), say("Done.")]).on("audit", [sh(CHECK), quote_check()]);
    world.run("met", &ONE_ROUND);
    assert_eq!(world.purposes(), "work work work review");
    assert_has(&world.sent("review")[0].last(), "audit");
    assert_lacks(&world.sent("review")[0].last(), "stale");
}

#[test]
fn output_that_is_not_of_the_judged_files_is_refused_and_the_user_and_the_worker_learn_why() {
    let modified = "rate.txt changed in the audit's copy";
    let cases = [
        (vec![sh("echo 'rate 9' > rate.txt"), sh(CHECK)], modified),
        (vec![sh("echo 'rate 9' > rate.txt; sh check.sh; echo 'rate 7' > rate.txt")], modified),
        (vec![sh("rm added.txt"), sh(CHECK)], "added.txt changed in the audit's copy"),
        (vec![run_with_baseline("cd BASELINE && sh check.sh")], "uses the baseline directory"),
        (vec![sh("sh check.sh > /dev/null; echo 24 rows match")], "only repeats words of its own call"),
        (vec![sh("ls")], "is in no tool output"),
    ];
    for (steps, expected) in cases {
        let world = create_project();
        world.on("audit", steps.into_iter().chain([quote_check()]));
        let result = world.run("budget", &ONE_ROUND);
        assert_has(&world.sent("audit").pop().unwrap().last(), expected);
        assert_has(result["requirements"][0]["explanation"].as_str().unwrap(), expected);
        assert_has(&render_reports(&world)[0], expected);
        world.on("audit", [sh(CHECK), quote_check()]);
        world.run("met", &["--max-rounds", "2", "--resume"]);
        [expected, "A read-only check will do"].iter().for_each(|part| assert_has(&world.told(3), part));
    }
}

#[test]
fn a_round_trip_added_files_and_a_guarded_echo_leave_the_proof_valid() {
    let cases = [
        vec!["echo 'rate 9' > rate.txt", "echo 'rate 7' > rate.txt", CHECK],
        vec!["cp check.sh probe.sh", "sh probe.sh | tee probe.txt"],
        vec!["grep -q 7 rate.txt && echo 24 rows match"],
        vec![CHECK, "rm rate.txt"],
    ];
    for commands in cases {
        let world = create_project();
        world.on("audit", commands.iter().map(|command| sh(command)).chain([quote_check()]));
        assert_eq!(world.run("met", &ONE_ROUND)["requirements"][0]["proven_by"], "audit", "{commands:?}");
        assert_eq!(world.sent("audit").len(), commands.len() + 1, "{commands:?}");
    }
}

#[test]
fn the_judged_files_are_restored_before_the_follow_up() {
    let world = create_project();
    let spoil = sh("echo 'rate 9' > rate.txt; rm added.txt; cp check.sh probe.sh; sh check.sh");
    world.on("audit", [spoil, quote_check(), sh("cat rate.txt added.txt && sh probe.sh"), quote_check()]);
    assert_eq!(world.run("met", &ONE_ROUND)["requirements"][0]["proven_by"], "audit");
    assert_has(&world.sent("audit")[3].last(), "rate 7");
}

#[test]
fn cannot_and_a_skip_need_fresh_output_of_the_workers_whose_commands_never_run_again() {
    let cannot = listed("done", [json!({"id": 1, "cannot": "It would deploy."})]);
    for (answer, request_count) in [(cannot, 2), (judged("done", "Nothing broke."), 3)] {
        for (last_command, outcome) in [("ls", "met"), ("touch late.txt", "budget")] {
            let world = create_project();
            world.on("work", [sh("echo run >> ../temp/runs; sh check.sh"), sh(last_command), say("Done.")]);
            let retired = json!({"evidence": [CHECKED], "rerun": true, "skip_edits": true});
            world.on("review", [listed("done", [mark(1, retired)])]).on("audit", [sh("ls"), answer.clone()]);
            let result = world.run(outcome, &["--max-rounds", "1", "--allow-write", "../temp"]);
            assert_eq!(result["requirements"][0]["proven_by"], json!((outcome == "met").then_some("worker")));
            assert_eq!((world.sent("audit").len(), world.shell("cat ../temp/runs")), (request_count, "run\n".into()));
        }
    }
}

#[test]
fn notes_block_nothing_and_are_shown_with_the_result_and_in_the_reports() {
    let (world, note) = (World::new(), "The help text has a typo.");
    let answer = json!({"verdict": "done", "reason": "It holds.", "notes": [note], "requirements": [proven(1)]});
    world.on("audit", [sh(PROVE), verdict(answer)]);
    assert_eq!(world.run("met", &ONE_ROUND)["notes"], json!([note]));
    render_reports(&world).iter().for_each(|report| assert_has(report, note));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_without_built_in_tools_has_no_audit() {
    let world = World::new();
    world.on("work", [call("probe", json!({})), say("Done.")]);
    let probe = Tool::new("probe", "", json!({"type": "object"}), async |_| Ok::<_, String>(PROOF.into()));
    let endpoint = Endpoint::new(&world.url()).unwrap().with_model("m");
    let mut session = Session::builder(endpoint).workspace(&world.work).tool(probe).start().unwrap();
    session.handle().set_goal(Goal::new(GOAL).unwrap());
    let outcome = outcome(&mut session).await;
    assert_eq!((outcome.status, outcome.audit, world.sent("audit").len()), (Status::Met, Some(AuditOutcome::Off), 0));
}
