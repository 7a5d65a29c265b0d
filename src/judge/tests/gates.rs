//! When the gates run, and what their writes count for.

use std::assert_matches;

use serde_json::json;

use super::simulation::*;
use crate::goal::{Cause, ProvenBy, Status};

fn start_gates() -> Simulation {
    let mut simulation = Simulation::after_check(create_goal().with_gate("make lint").with_gate("make check"));
    simulation.audits = false;
    simulation.end_turn();
    simulation
}

fn pass_gates(simulation: &mut Simulation, write: Option<Write>) {
    simulation.finish_gate(true);
    write.into_iter().for_each(|write| simulation.write_file(write));
    simulation.finish_gate(true);
}

fn get_failed_gate(simulation: &Simulation) -> Option<&str> {
    Some(&simulation.goal.feedback()?.gate.as_ref()?.command)
}

#[test]
fn the_first_failure_ends_the_round_with_no_review() {
    let mut simulation = start_gates();
    simulation.finish_gate(false);
    assert_eq!((&simulation.pending, get_failed_gate(&simulation)), (&Pending::Finished, Some("make lint")));
}

#[test]
fn a_gate_that_passed_is_repeated_only_after_a_command_or_a_write() {
    for (runs_command, writes_file, expected) in
        [(false, false, "make check"), (true, false, "make lint"), (false, true, "make lint")]
    {
        let mut simulation = start_gates();
        simulation.finish_gate(true);
        simulation.finish_gate(false);
        if runs_command {
            simulation.run_worker_command("ls", "", None);
        } else if writes_file {
            simulation.write_file(tracked("code.rs"));
        }
        simulation.end_turn();
        assert_eq!(simulation.pending, Pending::Gate(expected.into()));
    }
}

#[test]
fn only_an_untracked_file_that_both_runs_write_is_excused() {
    for (write, is_met) in [(untracked("result.json"), true), (tracked("result.json"), false)] {
        let mut simulation = start_gates();
        (0..2).for_each(|_| pass_gates(&mut simulation, Some(write.clone())));
        simulation.answer_review(build_done(WORKER_QUOTE));
        assert_eq!(simulation.goal.status() == Status::Met, is_met, "{write:?}");
    }
}

#[test]
fn gates_that_never_settle_fail_after_three_runs() {
    let mut simulation = start_gates();
    ["a.rs", "b.rs", "c.rs"].into_iter().for_each(|name| pass_gates(&mut simulation, Some(tracked(name))));
    assert_eq!((&simulation.pending, get_failed_gate(&simulation)), (&Pending::Finished, Some("(files at rest)")));
}

#[test]
fn a_gate_proves_nothing_of_a_file_that_changed_after_it() {
    for write in [None, Some(tracked("code.rs"))] {
        let mut simulation = start_gates();
        pass_gates(&mut simulation, None);
        simulation.writes_before_scans.push_back(write.clone());
        simulation.answer_review(json!({"verdict": "done", "reason": "The gates pass."}));
        match write {
            Some(_) => simulation.assert_refused("code.rs changed after the gates ran"),
            None => simulation.assert_met_by(&[ProvenBy::Gate]),
        }
    }
}

#[test]
fn a_changed_protected_file_fails_before_any_gate_runs() {
    let mut simulation = Simulation::after_check(create_goal().with_gate("make lint").with_protected("tests"));
    simulation.violations.push("changed: tests/a".into());
    simulation.end_turn();
    assert_eq!((simulation.counts.gate_runs, get_failed_gate(&simulation)), (0, Some("--protect tests")));
}

#[test]
fn a_failure_stalls_the_goal_only_over_unchanged_files() {
    for (write, expected) in [(None, Status::Paused(Cause::Stalled)), (Some(tracked("code.rs")), Status::Active)] {
        let mut simulation = Simulation::new(create_goal().with_gate("make lint"));
        for _ in 0..3 {
            simulation.run_worker_command("./fix", "", write.clone());
            simulation.end_turn();
            simulation.finish_gate(false);
        }
        assert_matches!(simulation.pending, Pending::Review { .. });
        simulation.answer_review(build_reply("continue", json!([])));
        assert_eq!(simulation.goal.status(), expected);
    }
}
