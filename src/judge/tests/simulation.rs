//! A host for the judge that has a logical clock and no I/O. It stops wherever a model or a gate has to answer.

use std::collections::{BTreeMap, VecDeque};

use serde_json::{Value, json};

use crate::{
    goal::{Goal, Input, Jobs, Next, ProvenBy, Verdict},
    history::{Call, Entry, Reply, Seen, Stamp, ToolResult},
    judge::{
        AuditFiles, Judge, JudgeAction, JudgeActionResult, JudgeContext, JudgeMemory, ScanRequest, ScanResult, Source,
    },
    prompts::Prompts,
    provider::{Completion, Finish},
    workspace::{Change, Touched},
};

pub(super) const BASELINE: &str = "baseline-7f3a";
/// The text of every file that a claim names.
pub(super) const FILE_TEXT: &str = "The default port is 8080.";
pub(super) const WORKER_QUOTE: &str = "12 tests passed";
pub(super) const AUDIT_QUOTE: &str = "87 probes passed";
/// More than any bound of the judge, so that a loop fails a test and does not hang it.
const MAX_SCANS: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Pending {
    Gate(String),
    Review { follow_up: Option<String>, may_compact: bool },
    Audit(String),
    Failed(String),
    Finished,
}

#[derive(Clone, Debug)]
pub(super) enum Write {
    Tracked(String),
    Untracked(String),
}

/// The actions of the current judge.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ActionCounts {
    pub(super) scans: usize,
    pub(super) gate_runs: usize,
    pub(super) reviews: usize,
    pub(super) compactions: usize,
    pub(super) audit_copies: usize,
    pub(super) audit_prompts: usize,
}

pub(super) struct Simulation {
    pub(super) goal: Goal,
    pub(super) memory: JudgeMemory,
    pub(super) audits: bool,
    pub(super) has_steps_left: bool,
    pub(super) failed_job: Option<String>,
    pub(super) violations: Vec<String>,
    /// What is written just before each of the next scans.
    pub(super) writes_before_scans: VecDeque<Option<Write>>,
    pub(super) pending: Pending,
    pub(super) counts: ActionCounts,
    pub(super) tracked_write_count: usize,
    prompts: Prompts,
    judge: Option<Judge>,
    now: Stamp,
    unreported: Vec<Change>,
    /// Each write gives its file new content, whose hash is the time of the write.
    versions: BTreeMap<String, u64>,
    worker_history: Vec<Entry>,
    audit_history: Vec<Entry>,
}

pub(super) fn create_goal() -> Goal {
    Goal::new("Make the tests pass.").unwrap()
}

pub(super) fn tracked(name: &str) -> Write {
    Write::Tracked(name.into())
}

pub(super) fn untracked(name: &str) -> Write {
    Write::Untracked(name.into())
}

pub(super) fn build_reply(verdict: &str, requirements: Value) -> Value {
    json!({"verdict": verdict, "reason": "See the list.", "requirements": requirements})
}

/// A `done` with `quote` for requirement 1.
pub(super) fn build_done(quote: &str) -> Value {
    build_reply("done", json!([{"id": 1, "met": true, "evidence": [quote]}]))
}

impl Simulation {
    pub(super) fn new(goal: Goal) -> Self {
        Self {
            goal,
            memory: JudgeMemory::default(),
            audits: true,
            has_steps_left: true,
            failed_job: None,
            violations: Vec::new(),
            writes_before_scans: VecDeque::new(),
            pending: Pending::Finished,
            counts: ActionCounts::default(),
            tracked_write_count: 0,
            prompts: Prompts::default(),
            judge: None,
            now: 0,
            unreported: Vec::new(),
            versions: BTreeMap::new(),
            worker_history: Vec::new(),
            audit_history: Vec::new(),
        }
    }

    /// The worker has printed [`WORKER_QUOTE`], and its turn goes on.
    pub(super) fn after_check(goal: Goal) -> Self {
        let mut simulation = Self::new(goal);
        simulation.run_worker_command("make test", WORKER_QUOTE, None);
        simulation
    }

    pub(super) fn write_file(&mut self, write: Write) {
        let (name, tracked) = match write {
            Write::Tracked(name) => (name, true),
            Write::Untracked(name) => (name, false),
        };
        self.tracked_write_count += usize::from(tracked);
        let at = self.advance_clock();
        self.versions.insert(name.clone(), at as u64);
        self.unreported.push(Change { name, at, added: false, tracked, deleted: false, ignored: false });
    }

    pub(super) fn run_worker_command(&mut self, command: &str, output: &str, write: Option<Write>) {
        let began = Some(self.advance_clock());
        self.memory.begin_command();
        write.into_iter().for_each(|write| self.write_file(write));
        let at = self.advance_clock();
        self.memory.end_command(at);
        self.worker_history.extend(build_call(command, output, 0, Seen { at, began, ..Seen::default() }));
        self.goal.handle(Input::ToolRan { repeated: false });
    }

    /// `modified`: the judged files that differed in the copy.
    pub(super) fn run_audit_command(&mut self, command: &str, output: &str, exit_code: i32, modified: &[&str]) {
        let modified_files = modified.iter().map(|name| name.to_string()).collect();
        self.audit_history.extend(build_call(command, output, exit_code, Seen { modified_files, ..Seen::default() }));
    }

    pub(super) fn end_turn(&mut self) {
        self.goal.handle(Input::TurnEnded(Jobs::None));
        self.start_judge();
    }

    /// Pauses the goal as a failure does, and resumes it with its memory as a restart would load it.
    pub(super) fn restart(&mut self) {
        self.goal.handle(Input::Restarted);
        self.memory = serde_json::from_value(json!(self.memory)).unwrap();
        self.goal.handle(Input::Resume);
        self.start_judge();
    }

    pub(super) fn start_judge(&mut self) {
        let (Next::Gates(revision) | Next::Review(revision)) = self.goal.step() else { panic!("no turn has ended") };
        self.judge = Some(Judge::new(revision, &mut self.memory));
        self.counts = ActionCounts::default();
        self.drive(JudgeActionResult::Proceed);
    }

    #[track_caller]
    pub(super) fn finish_gate(&mut self, passed: bool) {
        assert!(matches!(self.pending, Pending::Gate(_)), "{:?}", self.pending);
        let output = format!("finished at {}\nexit code: {}", self.advance_clock(), u8::from(!passed));
        self.drive(JudgeActionResult::GateRan { output, passed });
    }

    #[track_caller]
    pub(super) fn answer_review(&mut self, reply: impl ToString) {
        assert!(matches!(self.pending, Pending::Review { .. }), "{:?}", self.pending);
        let reply = Reply { text: reply.to_string(), ..Reply::default() };
        self.drive(JudgeActionResult::Reviewed(Completion { reply, finish: Finish::Whole, usage: None }));
    }

    #[track_caller]
    pub(super) fn compact_history(&mut self) {
        assert!(matches!(self.pending, Pending::Review { may_compact: true, .. }), "{:?}", self.pending);
        self.counts.compactions += 1;
        self.drive(JudgeActionResult::Compacted);
    }

    #[track_caller]
    pub(super) fn answer_audit(&mut self, reply: impl ToString) {
        self.end_audit_request(Reply { text: reply.to_string(), ..Reply::default() });
    }

    /// The auditor's last step is a call, and so it has given no verdict.
    #[track_caller]
    pub(super) fn exhaust_audit_steps(&mut self) {
        self.has_steps_left = false;
        self.end_audit_request(Reply { calls: vec![Call::new("1", "bash", "{}")], ..Reply::default() });
    }

    #[track_caller]
    pub(super) fn assert_prompt_has(&self, part: &str) {
        let (Pending::Audit(prompt) | Pending::Review { follow_up: Some(prompt), .. }) = &self.pending else {
            panic!("expected a prompt with `{part}`, found {:?}", self.pending);
        };
        assert!(prompt.contains(part), "`{part}` is not in:\n{prompt}");
    }

    /// Asserts that the round has ended in a `continue` whose reason has `part`.
    #[track_caller]
    pub(super) fn assert_refused(&self, part: &str) {
        assert_eq!((&self.pending, self.goal.next()), (&Pending::Finished, Next::Work));
        let reason = &self.get_verdict().reason;
        assert!(reason.contains(part), "`{part}` is not in: {reason}");
    }

    #[track_caller]
    pub(super) fn assert_met_by(&self, expected: &[ProvenBy]) {
        assert_eq!(self.goal.status(), crate::goal::Status::Met, "{:?}, {:?}", self.pending, self.goal.verdict());
        let proofs: Option<Vec<_>> = self.goal.requirements().iter().map(|listed| listed.proven_by).collect();
        assert_eq!(proofs.as_deref(), Some(expected));
    }

    #[track_caller]
    pub(super) fn get_verdict(&self) -> &Verdict {
        self.goal.verdict().expect("the round has no verdict")
    }

    #[track_caller]
    fn end_audit_request(&mut self, reply: Reply) {
        assert!(matches!(self.pending, Pending::Audit(_)), "{:?}", self.pending);
        self.audit_history.push(Entry::Reply(reply));
        let (history, has_steps_left) = (self.audit_history.clone(), self.has_steps_left);
        self.drive(JudgeActionResult::Audited { history, has_steps_left });
    }

    fn drive(&mut self, mut result: JudgeActionResult) {
        self.pending = loop {
            result = match self.pass_to_judge(result) {
                JudgeAction::Scan(request) => JudgeActionResult::Scanned(self.scan(request)),
                JudgeAction::Apply(input) => {
                    self.goal.handle(*input);
                    JudgeActionResult::Proceed
                }
                JudgeAction::PrepareAudit => {
                    self.counts.audit_copies += 1;
                    (self.audit_history, self.has_steps_left) = (Vec::new(), true);
                    JudgeActionResult::AuditPrepared(AuditFiles {
                        baseline_name: BASELINE.into(),
                        ..Default::default()
                    })
                }
                JudgeAction::RunGate(command) => {
                    self.counts.gate_runs += 1;
                    break Pending::Gate(command);
                }
                JudgeAction::Review(fork) => {
                    self.counts.reviews += 1;
                    let follow_up = fork.follow_ups.last().map(|(_, note)| note.text.clone());
                    break Pending::Review { follow_up, may_compact: fork.may_compact };
                }
                JudgeAction::Audit(prompt) => {
                    self.counts.audit_prompts += 1;
                    break Pending::Audit(prompt);
                }
                JudgeAction::Fail(reason) => break Pending::Failed(reason),
                JudgeAction::Finish => break Pending::Finished,
            };
        };
    }

    fn pass_to_judge(&mut self, result: JudgeActionResult) -> JudgeAction {
        let mut context = JudgeContext {
            goal: &self.goal,
            prompts: &self.prompts,
            sources: Source::all(self.worker_history.iter()),
            compacted_count: 0,
            memory: &mut self.memory,
            has_workspace: true,
            audits: self.audits,
            user_messages: &[],
            jobs: Vec::new(),
            failed_job: self.failed_job.clone(),
            output_bytes: 4000,
        };
        self.judge.as_mut().unwrap().next(result, &mut context)
    }

    fn scan(&mut self, request: ScanRequest) -> ScanResult {
        self.counts.scans += 1;
        assert!(self.counts.scans < MAX_SCANS, "the judge scans without end");
        self.writes_before_scans.pop_front().flatten().into_iter().for_each(|write| self.write_file(write));
        ScanResult {
            at: self.advance_clock(),
            changes: std::mem::take(&mut self.unreported),
            touched: Touched { versions: self.versions.clone().into_iter().collect(), ..Touched::default() },
            violations: self.violations.clone(),
            contents: request.read.into_iter().map(|file| (file, Ok(FILE_TEXT.into()))).collect(),
            ..ScanResult::default()
        }
    }

    fn advance_clock(&mut self) -> Stamp {
        self.now += 1;
        self.now
    }
}

fn build_call(command: &str, output: &str, exit_code: i32, seen: Seen) -> [Entry; 2] {
    let call = Call::new("1", "bash", &json!({"command": command}).to_string());
    let text = format!("{output}\nexit code: {exit_code}");
    [
        Entry::Reply(Reply { calls: vec![call], ..Reply::default() }),
        Entry::Result(ToolResult { call_id: "1".into(), text, seen: Some(seen), images: Vec::new() }),
    ]
}
