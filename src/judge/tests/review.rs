//! The review, and the freshness of the worker's output when the audit is off.

use std::assert_matches;

use serde_json::json;

use super::simulation::*;
use crate::goal::{Input, ProvenBy, Status};

fn start_without_audit() -> Simulation {
    let mut simulation = Simulation::after_check(create_goal());
    simulation.audits = false;
    simulation
}

#[test]
fn fresh_output_meets_the_goal_in_one_request() {
    let mut simulation = start_without_audit();
    simulation.end_turn();
    simulation.answer_review(build_done(WORKER_QUOTE));
    simulation.assert_met_by(&[ProvenBy::Worker]);
    assert_eq!(simulation.goal.requirements()[0].explanation.as_deref(), Some("The audit is off."));
    assert_eq!((simulation.counts.reviews, simulation.counts.audit_copies), (1, 0));
}

#[test]
fn a_write_during_the_command_or_after_it_makes_its_output_stale() {
    for command in ["make test", "touch code.rs"] {
        let mut simulation = start_without_audit();
        let output = if command == "make test" { WORKER_QUOTE } else { "" };
        simulation.run_worker_command(command, output, Some(tracked("code.rs")));
        simulation.end_turn();
        simulation.answer_review(build_done(WORKER_QUOTE));
        simulation.assert_prompt_has("is stale: code.rs changed");
        simulation.answer_review(build_done(WORKER_QUOTE));
        simulation.assert_refused("is stale: code.rs changed");
    }
}

#[test]
fn only_the_latest_run_of_a_command_is_fresh() {
    let mut simulation = start_without_audit();
    simulation.run_worker_command("make test", "11 tests passed", None);
    simulation.end_turn();
    simulation.answer_review(build_done(WORKER_QUOTE));
    simulation.assert_prompt_has("that command was run again");
    simulation.answer_review(build_done("11 tests passed"));
    simulation.assert_met_by(&[ProvenBy::Worker]);
}

#[test]
fn a_report_is_exempt_unless_it_is_tracked() {
    for (write, is_met) in [(untracked("junit.xml"), true), (tracked("junit.xml"), false), (untracked("a.xml"), false)]
    {
        let mut simulation = start_without_audit();
        simulation.run_worker_command("make test", WORKER_QUOTE, Some(write.clone()));
        simulation.end_turn();
        simulation.answer_review(build_done(WORKER_QUOTE));
        assert_eq!(simulation.goal.status() == Status::Met, is_met, "{write:?}");
    }
}

#[test]
fn an_untracked_file_is_volatile_after_two_idle_writes_and_a_database_after_one() {
    let cases = [
        (untracked("state.json"), 1, false),
        (untracked("state.json"), 2, true),
        (untracked("dev.sqlite3-wal"), 1, true),
        (tracked("state.json"), 5, false),
        (tracked("dev.db"), 5, false),
    ];
    for (write, write_count, is_met) in cases {
        let mut simulation = start_without_audit();
        simulation.end_turn();
        simulation.writes_before_scans = vec![Some(write.clone()); write_count].into();
        simulation.answer_review(build_done(WORKER_QUOTE));
        assert_eq!(simulation.goal.status() == Status::Met, is_met, "{write_count} of {write:?}");
    }
}

#[test]
fn a_file_that_has_stopped_changing_is_no_longer_volatile() {
    let mut simulation = start_without_audit();
    simulation.writes_before_scans = vec![Some(untracked("state.json")); 2].into();
    for reason in ["First gap.", "Second gap."] {
        simulation.end_turn();
        simulation.answer_review(json!({"verdict": "continue", "reason": reason}));
        simulation.run_worker_command("make test", WORKER_QUOTE, None);
    }
    simulation.run_worker_command("./reset", "", Some(untracked("state.json")));
    simulation.end_turn();
    simulation.answer_review(build_done(WORKER_QUOTE));
    simulation.assert_prompt_has("state.json changed");
}

#[test]
fn with_the_audit_on_a_quote_need_only_be_real() {
    let mut simulation = Simulation::after_check(create_goal());
    simulation.run_worker_command("touch code.rs", "", Some(tracked("code.rs")));
    simulation.end_turn();
    simulation.answer_review(build_done("13 tests passed"));
    simulation.assert_prompt_has("is in no tool output");
    simulation.answer_review(build_done(WORKER_QUOTE));
    simulation.assert_prompt_has("For 1: make test");
}

#[test]
fn a_requirement_that_only_a_review_accepted_has_no_proof() {
    let mut simulation = Simulation::after_check(create_goal());
    simulation.end_turn();
    simulation.answer_review(build_reply("continue", json!([{"id": 1, "met": true, "evidence": [WORKER_QUOTE]}])));
    let listed = &simulation.goal.requirements()[0];
    assert_eq!((listed.met, listed.proven_by), (true, None));
}

#[test]
fn the_objective_is_requirement_1_for_one_verdict() {
    let mut simulation = start_without_audit();
    simulation.end_turn();
    for _ in 0..2 {
        simulation.answer_review(json!({"verdict": "done", "reason": "Yes.", "evidence": ["13 tests passed"]}));
    }
    let listed = &simulation.get_verdict().requirements[0];
    assert_eq!((listed.id, listed.text.as_str()), (1, simulation.goal.objective()));
    assert_eq!(simulation.goal.requirements(), []);
}

#[test]
fn a_compaction_resets_no_count_of_retries() {
    let mut simulation = start_without_audit();
    simulation.end_turn();
    for _ in 0..2 {
        simulation.answer_review("Looks good.");
        simulation.compact_history();
    }
    simulation.answer_review(build_done("13 tests passed"));
    simulation.compact_history();
    assert_matches!(simulation.pending, Pending::Review { follow_up: Some(_), may_compact: false });
    simulation.answer_review("Looks good.");
    assert_matches!(&simulation.pending, Pending::Failed(reason) if reason.contains("no usable verdict"));
}

#[test]
fn a_verdict_from_before_an_edit_is_discarded() {
    let mut simulation = start_without_audit();
    simulation.end_turn();
    simulation.goal.handle(Input::Edit("Make the lints pass.".into()));
    simulation.answer_review(build_done(WORKER_QUOTE));
    assert_eq!((&simulation.pending, simulation.goal.verdict()), (&Pending::Finished, None));
}

#[test]
fn a_failed_job_rules_out_done_before_any_audit() {
    let mut simulation = Simulation::after_check(create_goal());
    simulation.end_turn();
    simulation.failed_job = Some("make serve".into());
    simulation.answer_review(build_done(WORKER_QUOTE));
    simulation.assert_refused("`make serve` has failed");
}
