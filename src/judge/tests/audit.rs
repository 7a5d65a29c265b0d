//! The exchange with the auditor.

use std::assert_matches;

use serde_json::{Value, json};

use super::simulation::*;
use crate::goal::{AuditOutcome, Cause, ProvenBy, Status};

/// The review has accepted requirement 1, and the auditor has yet to act.
fn start_audit() -> Simulation {
    let mut simulation = Simulation::after_check(create_goal());
    simulation.end_turn();
    simulation.answer_review(build_done(WORKER_QUOTE));
    simulation
}

/// The same once the auditor has printed [`AUDIT_QUOTE`].
fn start_audit_with_probe() -> Simulation {
    let mut simulation = start_audit();
    simulation.run_audit_command("./probe", AUDIT_QUOTE, 0, &[]);
    simulation
}

fn build_finding(quote: &str) -> Value {
    json!({"verdict": "continue", "reason": "It crashes.", "evidence": [quote]})
}

fn get_outcome(simulation: &Simulation) -> Option<AuditOutcome> {
    simulation.get_verdict().audit.as_ref().map(|audit| audit.outcome)
}

#[test]
fn its_own_quote_proves_a_requirement() {
    let mut simulation = start_audit_with_probe();
    simulation.answer_audit(build_done(AUDIT_QUOTE));
    simulation.assert_met_by(&[ProvenBy::Audit]);
    assert_eq!(simulation.get_verdict().evidence, [AUDIT_QUOTE]);
}

#[test]
fn a_gate_or_a_file_stands_unless_the_audit_has_a_valid_quote() {
    let cases = [(AUDIT_QUOTE, [ProvenBy::Audit; 2]), ("never printed", [ProvenBy::Gate, ProvenBy::File])];
    for (quote, expected) in cases {
        let mut simulation = Simulation::after_check(create_goal().with_gate("make lint"));
        simulation.end_turn();
        simulation.finish_gate(true);
        let by_file = json!({"id": 2, "met": true, "file": "README.md", "evidence": [FILE_TEXT]});
        simulation.answer_review(build_reply("done", json!([{"id": 1, "met": true, "gate": 1}, by_file])));
        simulation.run_audit_command("./probe", AUDIT_QUOTE, 0, &[]);
        let answers = [1, 2].map(|id| json!({"id": id, "met": true, "evidence": [quote]}));
        simulation.answer_audit(build_reply("done", json!(answers)));
        simulation.assert_met_by(&expected);
    }
}

#[test]
fn a_quote_that_is_refused_twice_does_not_fall_back_to_the_worker() {
    let cases: [(&str, &[&str], _); 3] = [
        ("./probe", &["code.rs"], "code.rs changed in the audit's copy"),
        (&format!("cd /tmp/{BASELINE} && ./probe"), &[], "uses the baseline directory"),
        (&format!("echo {AUDIT_QUOTE}"), &[], "only repeats words of its own call"),
    ];
    for (command, modified, expected) in cases {
        let mut simulation = start_audit();
        simulation.run_audit_command(command, AUDIT_QUOTE, 0, modified);
        simulation.answer_audit(build_done(AUDIT_QUOTE));
        simulation.assert_prompt_has(expected);
        simulation.answer_audit(build_done(AUDIT_QUOTE));
        simulation.assert_refused(expected);
    }
}

#[test]
fn cannot_uses_the_workers_quote_at_once_and_a_skip_after_one_more_prompt() {
    for (answers, prompt_count) in [(json!([{"id": 1, "cannot": "It would deploy."}]), 1), (json!([]), 2)] {
        let mut simulation = start_audit_with_probe();
        (0..prompt_count).for_each(|_| simulation.answer_audit(build_reply("done", answers.clone())));
        simulation.assert_met_by(&[ProvenBy::Worker]);
    }
}

#[test]
fn cannot_does_not_excuse_a_stale_quote() {
    let mut simulation = Simulation::after_check(create_goal());
    simulation.run_worker_command("touch code.rs", "", Some(tracked("code.rs")));
    simulation.end_turn();
    simulation.answer_review(build_done(WORKER_QUOTE));
    simulation.run_audit_command("./probe", AUDIT_QUOTE, 0, &[]);
    simulation.answer_audit(build_reply("done", json!([{"id": 1, "cannot": "It would deploy."}])));
    simulation.assert_refused("It would deploy. The worker's proof was refused");
}

#[test]
fn proof_from_the_first_reply_outlasts_the_follow_up() {
    let mut simulation = Simulation::after_check(create_goal().with_requirement("Small").with_requirement("Fast"));
    let build_answer = |id: u32, quote: &str| json!({"id": id, "met": true, "evidence": [quote]});
    simulation.end_turn();
    simulation.answer_review(build_reply("done", json!([1, 2].map(|id| build_answer(id, WORKER_QUOTE)))));
    simulation.run_audit_command("./probe", AUDIT_QUOTE, 0, &[]);
    simulation.answer_audit(build_done(AUDIT_QUOTE));
    simulation.assert_prompt_has("Requirement 2: It was not answered.");
    simulation.answer_audit(build_reply("done", json!([build_answer(2, AUDIT_QUOTE)])));
    simulation.assert_met_by(&[ProvenBy::Audit; 2]);
}

#[test]
fn no_later_reply_withdraws_a_rejection() {
    let rejections = [
        build_finding("never printed"),
        build_reply("blocked", json!([])),
        build_reply("wait", json!([])),
        build_reply("done", json!([{"id": 1, "met": false}])),
    ];
    for rejection in rejections {
        for later in [build_done(AUDIT_QUOTE), json!("Never mind.")] {
            let mut simulation = start_audit_with_probe();
            simulation.answer_audit(&rejection);
            simulation.assert_prompt_has("does not show your finding");
            simulation.answer_audit(later);
            simulation.assert_refused(rejection["reason"].as_str().unwrap());
            assert_eq!(get_outcome(&simulation), Some(AuditOutcome::Suspicion));
        }
    }
}

#[test]
fn a_finding_reopens_the_requirement_that_it_refutes_or_else_all() {
    for (answers, expected) in [(json!([{"id": 2, "met": false}]), [true, false]), (json!([]), [false, false])] {
        let mut simulation = Simulation::after_check(create_goal());
        simulation.end_turn();
        let accepted = [1, 2].map(|id| json!({"id": id, "met": true, "evidence": [WORKER_QUOTE]}));
        simulation.answer_review(build_reply("done", json!(accepted)));
        simulation.run_audit_command("./probe", "segmentation fault", 139, &[]);
        let mut finding = build_finding("segmentation fault");
        finding["requirements"] = answers;
        simulation.answer_audit(finding);
        assert_eq!(get_outcome(&simulation), Some(AuditOutcome::Finding));
        assert_eq!(simulation.goal.requirements().iter().map(|listed| listed.met).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn the_request_for_a_verdict_after_the_last_step_is_not_a_correction() {
    let mut simulation = start_audit_with_probe();
    simulation.exhaust_audit_steps();
    simulation.assert_prompt_has("You have no steps left");
    (0..2).for_each(|_| simulation.answer_audit("Fine."));
    simulation.answer_audit(build_done(AUDIT_QUOTE));
    simulation.assert_met_by(&[ProvenBy::Audit]);
}

#[test]
fn it_fails_after_two_corrections_of_either_kind() {
    let mut simulation = start_audit();
    simulation.run_audit_command("./probe", AUDIT_QUOTE, 1, &[]);
    simulation.answer_audit("Fine.");
    simulation.answer_audit(build_done(AUDIT_QUOTE));
    simulation.assert_prompt_has("no command that succeeded");
    simulation.answer_audit(build_done(AUDIT_QUOTE));
    assert_matches!(&simulation.pending, Pending::Failed(reason) if reason.contains("no command that succeeded"));
}

#[test]
fn a_write_to_the_workspace_during_it_voids_its_proof() {
    let mut simulation = start_audit_with_probe();
    simulation.write_file(tracked("code.rs"));
    simulation.answer_audit(build_done(AUDIT_QUOTE));
    simulation.assert_refused("code.rs changed during the audit");
}

#[test]
fn after_a_restart_only_the_audit_is_repeated_unless_a_file_has_changed() {
    for is_changed in [false, true] {
        let mut simulation = Simulation::after_check(create_goal().with_gate("make lint"));
        simulation.end_turn();
        simulation.finish_gate(true);
        simulation.answer_review(build_done(WORKER_QUOTE));
        if is_changed {
            simulation.write_file(tracked("code.rs"));
            simulation.restart();
            simulation.finish_gate(true);
            simulation.answer_review(build_done(WORKER_QUOTE));
        } else {
            simulation.restart();
        }
        simulation.assert_prompt_has("You are the auditor");
    }
}

#[test]
fn five_audits_stall_the_goal_however_each_ends() {
    let mut simulation = Simulation::new(create_goal());
    for round in 0..5 {
        assert_eq!(simulation.goal.status(), Status::Active);
        simulation.run_worker_command("make test", WORKER_QUOTE, None);
        simulation.end_turn();
        simulation.answer_review(build_done(WORKER_QUOTE));
        simulation.run_audit_command("./probe", AUDIT_QUOTE, 0, &[]);
        let replies = [build_finding(AUDIT_QUOTE), build_finding("never printed"), build_done("never printed")];
        while matches!(simulation.pending, Pending::Audit(_)) {
            simulation.answer_audit(&replies[round % 3]);
        }
    }
    assert_eq!(simulation.goal.status(), Status::Paused(Cause::Stalled));
    assert!(simulation.goal.reason().starts_with("Five audits"), "{}", simulation.goal.reason());
}
