//! A whole round of the judge: a command, its output, and the replies of the reviewer and the auditor.

use serde_json::json;

use super::{AuditFiles, Judge, JudgeAction, JudgeActionResult, JudgeContext, JudgeMemory, ScanResult, Source};
use crate::{
    goal::{Goal, Input, Jobs, Next, Status},
    history::{Call, Entry, Reply, Seen, ToolResult},
    prompts::Prompts,
    provider::{Completion, Finish},
};

/// `input` has a command, its output and then replies, parted by lines of `====`.
pub fn verdicts(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mut parts = text.split("\n====\n");
    let (command, output) = (parts.next().unwrap_or(""), parts.next().unwrap_or(""));
    let mut reply = || parts.next().map(|text| Reply { text: text.into(), ..Reply::default() });

    let call = Call::new("1", "bash", &json!({"command": command}).to_string());
    let seen = Some(Seen { at: 2, began: Some(1), ..Seen::default() });
    let history = [
        Entry::Reply(Reply { calls: vec![call], ..Reply::default() }),
        Entry::Result(ToolResult { call_id: "1".into(), text: output.into(), seen, images: Vec::new() }),
    ];
    let (is_stale, has_requirement, audits) = (input.len() & 1 == 1, input.len() & 6 == 6, input.len() & 48 != 48);
    let mut memory = JudgeMemory::default();
    // While the command ran, or after.
    memory.changes.record_edits(is_stale.then(|| ("CHANGELOG.md".into(), if input.len() & 8 == 8 { 2 } else { 3 })));
    let mut goal =
        Goal::new("Make it work.").unwrap().with_requirement(if has_requirement { "It is fast" } else { "" });
    let Next::Review(revision) = goal.handle(Input::TurnEnded(Jobs::None)) else { unreachable!() };

    let (mut judge, mut result) = (Judge::new(revision, &mut memory), JudgeActionResult::Proceed);
    let mut context = JudgeContext {
        goal: &goal,
        prompts: &Prompts::default(),
        sources: Source::all(history.iter()),
        compacted_count: 0,
        memory: &mut memory,
        has_workspace: true,
        audits,
        user_messages: &[],
        jobs: Vec::new(),
        failed_job: None,
        output_bytes: 400,
    };
    let verdict = loop {
        result = match judge.next(result, &mut context) {
            JudgeAction::Scan(request) => {
                let contents = request.read.into_iter().map(|file| (file, Ok(output.into()))).collect();
                JudgeActionResult::Scanned(ScanResult { at: 4, contents, ..ScanResult::default() })
            }
            JudgeAction::Review(_) => {
                let Some(reply) = reply() else { return };
                JudgeActionResult::Reviewed(Completion { reply, finish: Finish::Whole, usage: None })
            }
            JudgeAction::PrepareAudit => {
                JudgeActionResult::AuditPrepared(AuditFiles { baseline_name: "baseline".into(), ..Default::default() })
            }
            JudgeAction::Audit(_) => {
                let Some(reply) = reply() else { return };
                let history = [&history[..], &[Entry::Reply(reply)]].concat();
                JudgeActionResult::Audited { history, has_steps_left: true }
            }
            JudgeAction::Apply(input) => break input,
            JudgeAction::Fail(_) => return,
            JudgeAction::RunGate(_) | JudgeAction::Finish => panic!("the judge gave no verdict"),
        };
    };
    goal.handle(*verdict);
    if goal.status() == Status::Met {
        let quotes = &goal.verdict().unwrap().evidence;
        assert!(!quotes.is_empty() && goal.requirements().iter().all(|listed| listed.proven_by.is_some()));
        quotes.iter().for_each(|quote| assert!(may_be_from(quote, output), "{quote:?} passed"));
    }
}

/// Far more lenient than the evidence check, and so a limit to it.
fn may_be_from(quote: &str, output: &str) -> bool {
    let mut letters = output.chars();
    quote.contains('\x1b')
        || output.contains('\\')
        || quote.chars().filter(char::is_ascii_alphabetic).all(|expected| letters.any(|letter| letter == expected))
}
