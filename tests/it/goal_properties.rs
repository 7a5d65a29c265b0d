//! What holds of the state machine for any order of commands, verdicts and errors.

use std::time::Duration;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use untilmet::{
    Audit, AuditOutcome, Decision, GateFailure, Goal, Input, Jobs, Limits, Next, ProvenBy, Requirement, Revision,
    Status, Usage, Verdict,
};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[derive(Clone, Debug)]
enum Move {
    User(Input),
    Other(Input),
    /// Answers the request that was made this many requests ago.
    Gates {
        age: usize,
        pass: bool,
    },
    Review {
        age: usize,
        verdict: Verdict,
    },
}

fn answers() -> impl Strategy<Value = Requirement> {
    (1..4u32, "[A-D]", 0..10).prop_map(|(id, text, proof)| {
        let mut answer = Requirement::new(id, text);
        match proof {
            0 => {}
            1 => answer.met = true,
            2 => (answer.met, answer.evidence) = (true, vec!["unchecked".into()]),
            3 | 4 => return answer.with_gate(proof as usize - 2),
            _ => {
                answer = answer.with_evidence("checked", "a tool");
                answer.proven_by = [None, Some(ProvenBy::File), Some(ProvenBy::Audit)]
                    .get(proof as usize - 5)
                    .copied()
                    .unwrap_or(answer.proven_by);
            }
        }
        answer
    })
}

fn verdicts() -> impl Strategy<Value = Verdict> {
    let decisions = prop::sample::select(vec![
        Decision::Done,
        Decision::Done,
        Decision::Continue,
        Decision::Blocked,
        Decision::Paused,
        Decision::Wait,
    ]);
    let failed = prop::sample::select(vec![AuditOutcome::Finding, AuditOutcome::Suspicion, AuditOutcome::Inconclusive]);
    let audit = prop::option::of(prop_oneof![2 => Just(AuditOutcome::Passed), 1 => failed]);
    let list = (prop::collection::vec(answers(), 0..5), prop::collection::vec(1..4u32, 0..2), audit);
    (decisions, "[a-c]", 0..3, prop::option::of(any::<u64>()), list).prop_map(
        |(decision, reason, evidence, seconds, list)| {
            let mut verdict = Verdict::new(decision, reason);
            (verdict.seconds, verdict.requirements, verdict.dropped) = (seconds, list.0, list.1);
            verdict.audit = list.2.map(|outcome| Audit::new(outcome, "It was tested."));
            match evidence {
                0 => return verdict.with_evidence("checked", "a tool"),
                1 => verdict.evidence.push("unchecked".into()),
                _ => {}
            }
            verdict
        },
    )
}

fn moves() -> impl Strategy<Value = Move> {
    let mut few_rounds = Limits::default();
    (few_rounds.rounds, few_rounds.tokens) = (3, Some(1000));
    let user = vec![
        Input::Pause,
        Input::Edit("Other.".into()),
        Input::UserMessage,
        Input::SetGates(vec![]),
        Input::SetGates(vec!["make".into()]),
    ];
    let other = vec![
        Input::Require("A".into()),
        Input::Drop(2),
        Input::Resume,
        Input::Resume,
        Input::Resume,
        Input::ToolRan { repeated: false },
        Input::ToolRan { repeated: true },
        Input::Woke,
        Input::Unanswered,
        Input::Overruled("A job failed.".into()),
        Input::WrappedUp,
        Input::Failed("Down.".into()),
        Input::Restarted,
        Input::SetLimits(few_rounds),
        Input::SetLimits(Limits::default()),
        Input::Used(Usage { input: 400, cached: Some(900), output: 400 }),
        Input::Elapsed(Duration::from_secs(4 * 3600)),
    ];
    let ages = || prop_oneof![3 => Just(0), 1 => 1..4usize];
    prop_oneof![
        2 => prop::sample::select(user).prop_map(Move::User),
        4 => prop::sample::select(other).prop_map(Move::Other),
        4 => prop::sample::select(vec![Jobs::None, Jobs::Earlier, Jobs::ThisRound]).prop_map(|jobs| Move::Other(Input::TurnEnded(jobs))),
        3 => (ages(), any::<bool>()).prop_map(|(age, pass)| Move::Gates { age, pass }),
        4 => (ages(), verdicts()).prop_map(|(age, verdict)| Move::Review { age, verdict }),
    ]
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn no_stale_answer_no_request_while_paused_no_unproven_met_and_no_lost_requirement(moves in prop::collection::vec(moves(), 1..80)) {
        let mut goal = Goal::new("Do it.").unwrap();
        // Each revision that was asked under, and whether the user has acted or the goal has stopped since.
        let mut asked: Vec<(Revision, bool)> = Vec::new();
        let (mut gates_passed, mut claim): (Option<Revision>, Option<(Revision, Verdict)>) = (None, None);
        // Whether the user has spoken since the last verdict, and each number that has left the list.
        let (mut may_drop, mut dropped) = (false, Vec::new());
        let mut user_ids = Vec::new();
        for next_move in moves {
            let before = goal.clone();
            let answered = |age| asked.iter().rev().nth(age).copied();
            let (input, outdated) = match next_move.clone() {
                Move::User(input) | Move::Other(input) => (input, false),
                Move::Gates { age, pass } => {
                    let Some((revision, outdated)) = answered(age) else { continue };
                    let failure = GateFailure { command: "make".into(), output: "no".into(), files_changed: false };
                    (Input::GatesRan(revision, (!pass).then_some(failure)), outdated)
                }
                Move::Review { age, verdict } => {
                    let Some((revision, outdated)) = answered(age) else { continue };
                    (Input::Reviewed(revision, verdict), outdated)
                }
            };
            let next = goal.handle(input.clone());
            match input.clone() {
                Input::GatesRan(revision, None) if goal != before => gates_passed = Some(revision),
                Input::Reviewed(revision, verdict) if goal != before => claim = Some((revision, verdict)),
                _ => {}
            }

            prop_assert!(!outdated || goal == before, "an outdated answer was applied");
            prop_assert_eq!(next == Next::Stop, goal.status() != Status::Active);
            if before.status() != Status::Active && !matches!(input, Input::Resume | Input::SetGates(_) | Input::Require(_)) {
                prop_assert_eq!((goal.status(), goal.spent()), (before.status(), before.spent()));
            }
            if goal.status() == Status::Met {
                let (revision, verdict) = claim.clone().unwrap();
                prop_assert_eq!(verdict.decision, Decision::Done);
                prop_assert!(verdict.audit.is_none_or(|audit| audit.outcome == AuditOutcome::Passed), "met with a failed audit");
                prop_assert!(goal.gates().is_empty() || gates_passed == Some(revision));
                prop_assert!(!goal.gates().is_empty() || !goal.requirements().is_empty() || !verdict.sources.is_empty());
                for listed in goal.requirements() {
                    let answer = verdict.requirements.iter().rfind(|answer| answer.id == listed.id);
                    let is_proof = |it: &Requirement| !it.sources.is_empty() || it.gate.is_some_and(|gate| gate <= goal.gates().len());
                    prop_assert!(listed.met && answer.is_some_and(is_proof), "met with {listed:?} unproven");
                    prop_assert!(listed.proven_by.is_some() && answer.is_some_and(|it| it.proven_by == listed.proven_by));
                }
            }
            for known in before.requirements() {
                if let Some(now) = goal.requirements().iter().find(|now| now.id == known.id) {
                    prop_assert_eq!(&now.text, &known.text);
                    continue;
                }
                let by_review = matches!(&input, Input::Reviewed(_, verdict) if may_drop && verdict.dropped.contains(&known.id));
                prop_assert!(by_review && !user_ids.contains(&known.id) || matches!(input, Input::Drop(id) if id == known.id), "{known:?} was lost");
                dropped.push(known.id);
            }
            prop_assert!(goal.requirements().iter().all(|listed| !dropped.contains(&listed.id)), "a dropped one is back");
            match input {
                Input::UserMessage | Input::Edit(_) => may_drop = true,
                Input::Require(ref text) => user_ids.extend(goal.requirements().iter().filter(|it| it.text == *text).map(|it| it.id)),
                Input::Reviewed(..) if goal != before => may_drop = false,
                _ => {}
            }
            prop_assert!(goal.requirements().iter().all(|listed| listed.met || listed.proven_by.is_none()));
            let (limits, spent) = (goal.limits(), goal.spent());
            prop_assert!(spent.rounds == before.spent().rounds || spent.rounds <= limits.rounds);
            if limits.tokens.is_some_and(|tokens| spent.tokens >= tokens) || spent.time >= limits.time {
                prop_assert!(matches!(next, Next::WrapUp | Next::Stop));
            }
            let too_long = matches!(next, Next::Wait(time) if time > Duration::from_secs(3600));
            prop_assert!(!too_long);

            let relisted = matches!(next_move, Move::Other(Input::Require(_) | Input::Drop(_))) && goal.requirements() != before.requirements();
            if matches!(next_move, Move::User(_)) || relisted || next == Next::Stop {
                asked.iter_mut().for_each(|(_, outdated)| *outdated = true);
            }
            if let Next::Gates(revision) | Next::Review(revision) = next && asked.last().is_none_or(|(last, _)| *last != revision) {
                asked.push((revision, false));
            }
        }
        prop_assert_eq!(&serde_json::from_str::<Goal>(&serde_json::to_string(&goal).unwrap()).unwrap(), &goal);
    }
}
