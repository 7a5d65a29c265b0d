//! Arbitrary orders of results: `met` always has proof, and a round always ends.

use std::cell::RefCell;

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestCaseResult, TestRunner},
};
use serde_json::{Value, json};

use super::{
    oracle::{AuditRecord, Oracle},
    simulation::*,
};
use crate::goal::{Input, Jobs, Next, ProvenBy, Status};

const MAX_COMPACTIONS: usize = 3;
/// Two unusable replies, one whose proof is refused, and the last.
const MAX_REVIEWS: usize = 4 + MAX_COMPACTIONS;
/// The first, two corrections, and one each for a verdict, for proof and for a finding's quote.
const MAX_AUDIT_PROMPTS: usize = 6;
const MAX_RUNS_PER_GATE: usize = 3;
/// Four around the gates, three around the reviews, three after audit replies, and two for volatile files.
const MAX_SCANS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Command {
    Check,
    Echo,
    CheckAndWrite,
    FailingCheck,
    CheckInBaseline,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Answer {
    /// Quotes the output of the command that ran this many commands ago, whoever ran it.
    Quote(usize),
    InventedQuote,
    File,
    MisquotedFile,
    Gate(usize),
    Cannot,
    Unmet,
    Skipped,
}

#[derive(Clone, Debug)]
enum ModelResult {
    /// With no `answers` it has no list, and quotes the latest output.
    Verdict {
        verdict: &'static str,
        answers: Vec<Answer>,
    },
    Unusable,
    /// A compaction for the reviewer, the step limit for the auditor.
    Overflow,
    /// The process is killed and resumed.
    Restart,
}

#[derive(Clone, Copy, Debug)]
enum Disturbance {
    None,
    TrackedWrite,
    UntrackedWrite(&'static str),
}

/// Each list of results is cycled for as long as the judge asks.
#[derive(Clone, Debug)]
struct Round {
    commands: Vec<Command>,
    jobs: Jobs,
    disturbances: Vec<Disturbance>,
    gate_results: Vec<bool>,
    reviews: Vec<ModelResult>,
    audits: Vec<(Vec<Command>, ModelResult)>,
}

#[derive(Clone, Debug)]
struct Scenario {
    gate_count: usize,
    has_user_requirement: bool,
    audits: bool,
    rounds: Vec<Round>,
}

fn generate_commands() -> impl Strategy<Value = Vec<Command>> {
    let others = [Command::Echo, Command::CheckAndWrite, Command::FailingCheck, Command::CheckInBaseline];
    vec(prop_oneof![3 => Just(Command::Check), 2 => select(others.to_vec())], 0..4)
}

fn generate_result() -> impl Strategy<Value = ModelResult> {
    let others = [Answer::InventedQuote, Answer::MisquotedFile, Answer::Unmet, Answer::Skipped];
    let answer = prop_oneof![
        6 => Just(Answer::Quote(0)),
        2 => (1..4usize).prop_map(Answer::Quote),
        1 => Just(Answer::File),
        1 => (0..4usize).prop_map(Answer::Gate),
        2 => Just(Answer::Cannot),
        2 => select(others.to_vec()),
    ];
    let verdict = prop_oneof![8 => Just("done"), 1 => select(vec!["continue", "blocked", "paused", "wait"])];
    prop_oneof![
        9 => (verdict, vec(answer, 0..3)).prop_map(|(verdict, answers)| ModelResult::Verdict { verdict, answers }),
        2 => Just(ModelResult::Unusable),
        2 => Just(ModelResult::Overflow),
        1 => Just(ModelResult::Restart),
    ]
}

fn generate_scenario() -> impl Strategy<Value = Scenario> {
    let disturbance = prop_oneof![
        12 => Just(Disturbance::None),
        1 => Just(Disturbance::TrackedWrite),
        2 => select(vec!["state.json", "dev.db", "run.log"]).prop_map(Disturbance::UntrackedWrite),
    ];
    let results = (vec(generate_result(), 1..7), vec((generate_commands(), generate_result()), 1..7));
    let jobs = select(vec![Jobs::None, Jobs::None, Jobs::ThisRound]);
    let round = (generate_commands(), jobs, vec(disturbance, 1..9), vec(prop::bool::weighted(0.9), 1..4), results)
        .prop_map(|(commands, jobs, disturbances, gate_results, (reviews, audits))| Round {
            commands,
            jobs,
            disturbances,
            gate_results,
            reviews,
            audits,
        });
    (0..3usize, any::<bool>(), prop::bool::weighted(0.8), vec(round, 1..5)).prop_map(
        |(gate_count, has_user_requirement, audits, rounds)| Scenario {
            gate_count,
            has_user_requirement,
            audits,
            rounds,
        },
    )
}

struct Player {
    simulation: Simulation,
    oracle: Oracle,
    /// Of all commands, oldest first. No two are equal.
    outputs: Vec<String>,
    file_count: usize,
}

impl Player {
    fn new(scenario: &Scenario) -> Self {
        let goal = create_goal().with_requirement(if scenario.has_user_requirement { "It is fast" } else { "" });
        let goal = (0..scenario.gate_count).fold(goal, |goal, index| goal.with_gate(format!("make gate{index}")));
        let mut simulation = Simulation::new(goal);
        simulation.audits = scenario.audits;
        Self { simulation, oracle: Oracle::default(), outputs: Vec::new(), file_count: 0 }
    }

    /// Plays until the judge has finished or failed, or the process restarts.
    fn play_round(&mut self, round: &Round) -> TestCaseResult {
        self.oracle.listed_ids.extend(self.simulation.goal.requirements().iter().map(|listed| listed.id));
        [Input::Resume, Input::Woke].into_iter().for_each(|input| _ = self.simulation.goal.handle(input));
        if self.simulation.goal.step() == Next::Work {
            round.commands.iter().enumerate().for_each(|(index, command)| self.run_worker_command(index, *command));
            self.simulation.goal.handle(Input::TurnEnded(round.jobs));
        }
        let disturbances = round.disturbances.iter().cycle().take(MAX_SCANS);
        self.simulation.writes_before_scans = disturbances.map(|disturbance| self.build_write(*disturbance)).collect();
        self.oracle.audit = None;
        self.simulation.start_judge();
        loop {
            let (counts, version) = (self.simulation.counts, self.simulation.tracked_write_count);
            let max_gate_runs = MAX_RUNS_PER_GATE * self.simulation.goal.gates().len();
            prop_assert!(counts.reviews <= MAX_REVIEWS && counts.compactions <= MAX_COMPACTIONS, "{counts:?}");
            prop_assert!(counts.audit_prompts <= MAX_AUDIT_PROMPTS && counts.audit_copies <= 1, "{counts:?}");
            prop_assert!(counts.gate_runs <= max_gate_runs && counts.scans <= MAX_SCANS, "{counts:?}");
            match self.simulation.pending.clone() {
                Pending::Gate(command) => {
                    let passed = round.gate_results[counts.gate_runs % round.gate_results.len()];
                    self.oracle.gate_results.insert(command, (passed, version));
                    self.simulation.finish_gate(passed);
                }
                Pending::Review { may_compact, .. } => match &round.reviews[counts.reviews % round.reviews.len()] {
                    ModelResult::Verdict { verdict, answers } => {
                        self.simulation.answer_review(self.render_reply(verdict, answers))
                    }
                    ModelResult::Unusable => self.simulation.answer_review("Looks good."),
                    ModelResult::Overflow if may_compact => self.simulation.compact_history(),
                    ModelResult::Overflow | ModelResult::Restart => break,
                },
                Pending::Audit(_) => {
                    self.oracle.audit.get_or_insert_with(|| AuditRecord { version, ..AuditRecord::default() });
                    let (commands, result) = &round.audits[counts.audit_prompts % round.audits.len()];
                    commands.iter().for_each(|command| self.run_audit_command(*command));
                    match result {
                        ModelResult::Verdict { verdict, answers } => self.answer_audit(verdict, answers),
                        ModelResult::Unusable => self.simulation.answer_audit("Looks good."),
                        ModelResult::Overflow => self.simulation.exhaust_audit_steps(),
                        ModelResult::Restart => break,
                    }
                }
                Pending::Failed(_) => break,
                Pending::Finished => {
                    let is_judging = matches!(self.simulation.goal.step(), Next::Gates(_) | Next::Review(_));
                    prop_assert!(!is_judging, "the judge finished, and the goal asks for another");
                    return Ok(());
                }
            }
        }
        self.simulation.goal.handle(Input::Restarted);
        Ok(())
    }

    /// Each tracked write is to another file, since one that two runs of the gates write is taken for their own.
    fn build_write(&mut self, disturbance: Disturbance) -> Option<Write> {
        self.file_count += 1;
        match disturbance {
            Disturbance::None => None,
            Disturbance::TrackedWrite => Some(Write::Tracked(format!("file{}.rs", self.file_count))),
            Disturbance::UntrackedWrite(name) => Some(untracked(name)),
        }
    }

    fn create_output(&mut self) -> String {
        self.outputs.push(format!("suite {} has passed", self.outputs.len()));
        self.outputs[self.outputs.len() - 1].clone()
    }

    fn run_worker_command(&mut self, index: usize, command: Command) {
        let output = self.create_output();
        if command == Command::Echo {
            return self.simulation.run_worker_command(&format!("echo {output}"), &output, None);
        }
        let (text, version) = (format!("./check{}", index % 2), self.simulation.tracked_write_count);
        let write = self.build_write(Disturbance::TrackedWrite).filter(|_| command == Command::CheckAndWrite);
        self.simulation.run_worker_command(&text, &output, write);
        self.oracle.worker_outputs.insert(text, (output, version));
    }

    fn run_audit_command(&mut self, command: Command) {
        let output = self.create_output();
        let text = match command {
            Command::Echo => format!("echo {output}"),
            Command::CheckInBaseline => format!("cd ../{BASELINE} && ./probe"),
            _ => "./probe".into(),
        };
        let modified: &[&str] = if command == Command::CheckAndWrite { &["code.rs"] } else { &[] };
        self.simulation.run_audit_command(&text, &output, i32::from(command == Command::FailingCheck), modified);
        let audit = self.oracle.audit.as_mut().unwrap();
        audit.has_successful_command |= command != Command::FailingCheck;
        audit.valid_outputs.extend(matches!(command, Command::Check | Command::FailingCheck).then_some(output));
    }

    fn answer_audit(&mut self, verdict: &str, answers: &[Answer]) {
        let find_ids = |is_match: fn(&Answer) -> bool| (1..).zip(answers).filter(move |(_, answer)| is_match(answer));
        let audit = self.oracle.audit.as_mut().unwrap();
        audit.has_rejected |= verdict != "done" || answers.contains(&Answer::Unmet);
        audit.done_count += 1;
        audit.cannot_ids.extend(find_ids(|answer| *answer == Answer::Cannot).map(|(id, _)| id));
        let claimed = find_ids(|answer| !matches!(answer, Answer::Cannot | Answer::Skipped));
        audit.claimed_ids = claimed.map(|(id, _)| id).collect();
        self.simulation.answer_audit(self.render_reply(verdict, answers));
    }

    fn render_reply(&self, verdict: &str, answers: &[Answer]) -> Value {
        let get_quotes = |age: usize| Vec::from_iter(self.outputs.iter().rev().nth(age));
        let render_answer = |(id, answer): (u32, &Answer)| {
            Some(match *answer {
                Answer::Quote(age) => json!({"id": id, "met": true, "evidence": get_quotes(age)}),
                Answer::InventedQuote => json!({"id": id, "met": true, "evidence": ["never printed"]}),
                Answer::File => json!({"id": id, "met": true, "file": "a.md", "evidence": [FILE_TEXT]}),
                Answer::MisquotedFile => json!({"id": id, "met": true, "file": "a.md", "evidence": get_quotes(0)}),
                Answer::Gate(number) => json!({"id": id, "met": true, "gate": number}),
                Answer::Cannot => json!({"id": id, "cannot": "It would deploy."}),
                Answer::Unmet => json!({"id": id, "met": false}),
                Answer::Skipped => return None,
            })
        };
        let mut reply = build_reply(verdict, (1..).zip(answers).filter_map(render_answer).collect());
        if answers.is_empty() {
            reply["evidence"] = json!(get_quotes(0));
        }
        reply
    }
}

#[test]
fn met_always_has_proof_and_each_kind_of_action_is_bounded_in_a_round() {
    let config = Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let proofs = RefCell::new(Vec::new());
    let outcome = TestRunner::new(config).run(&generate_scenario(), |scenario| {
        let mut player = Player::new(&scenario);
        for round in &scenario.rounds {
            player.play_round(round)?;
            if player.simulation.goal.status() == Status::Met {
                prop_assert_eq!(player.oracle.find_violation(&player.simulation), None);
                proofs.borrow_mut().extend(player.simulation.goal.requirements().iter().map(|it| it.proven_by));
                break;
            }
        }
        Ok(())
    });
    outcome.unwrap();
    // The property would hold trivially if no scenario met its goal.
    for kind in [ProvenBy::Gate, ProvenBy::File, ProvenBy::Audit, ProvenBy::Worker] {
        let count = proofs.borrow().iter().filter(|proof| **proof == Some(kind)).count();
        assert!(count >= 10, "only {count} requirements were proven by {kind:?}");
    }
}
