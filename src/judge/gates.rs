//! Runs the gates until they have passed or failed on the files as they stay.

use std::{collections::HashSet, path::Path};

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::{JudgeAction, JudgeContext, JudgeEvent, JudgeMemory, ScanRequest, ScanResult};
use crate::{
    goal::{GateFailure, Goal},
    history::Observation,
    text,
    workspace::Change,
};

/// A second run follows if the first changed a file, and a third if the second changed another.
const MAX_RUNS: u8 = 3;

#[derive(Default)]
pub(super) struct Gates {
    run_count: u8,
    /// The output of each gate in the latest run.
    pub(super) outputs: Vec<Observation>,
    has_failed: bool,
    /// What changed during earlier runs.
    written: Vec<Change>,
    /// Whether the worker changed a file in this round. What the gates write is not its progress.
    files_changed: bool,
}

pub(super) enum GateStep {
    Perform(JudgeAction),
    Ended(Option<GateFailure>),
}

/// It is the same for two snapshots that differ only in logs and in what the gates write.
fn hash_contents(scan: &ScanResult, memory: &JudgeMemory) -> u64 {
    let is_counted = |(name, _): &&(String, u64)| !memory.changes.is_exempt(name) && !memory.gate_files.is_output(name);
    BuildHasherDefault::<DefaultHasher>::new()
        .hash_one(scan.touched.versions.iter().filter(is_counted).collect::<Vec<_>>())
}

impl Gates {
    /// Takes the scan before the first run, or after any.
    pub(super) fn take_scan(
        &mut self,
        scan: &mut ScanResult,
        context: &mut JudgeContext,
        events: &mut Vec<JudgeEvent>,
    ) -> GateStep {
        let changes = std::mem::take(&mut scan.changes);
        let unsettled = if self.run_count == 0 {
            context.memory.changes.record_while_idle(changes);
            self.files_changed = context.memory.changes.latest() > context.memory.gates_ended_at;
            Vec::new()
        } else {
            self.find_unsettled(changes, context)
        };
        let names = text::some_of(&unsettled, 10);
        let is_due = !context.goal.gates().is_empty() && (self.run_count == 0 || !unsettled.is_empty());
        let failure = if !scan.violations.is_empty() && !self.has_failed {
            let violations = text::some_files(&scan.violations);
            let output = format!("Put these files back as they were when the goal was set. {violations}");
            Some((describe_protection(context.goal), output))
        } else if is_due && self.run_count < MAX_RUNS {
            let notice = format!("The gates run once more, since this changed while they ran: {names}");
            events.extend((self.run_count > 0).then_some(JudgeEvent::Notice(notice)));
            return GateStep::Perform(self.begin_run(context, events));
        } else if self.has_failed {
            None
        } else if is_due {
            Some(("(files at rest)".into(), format!("Other files change each time the gates run: {names}")))
        } else {
            let passed =
                JudgeEvent::Gate { command: describe_protection(context.goal), output: String::new(), passed: true };
            events.extend(context.goal.guards_files().then_some(passed));
            None
        };
        events.extend(failure.clone().map(|(command, output)| JudgeEvent::Gate { command, output, passed: false }));
        self.remember_run(scan, unsettled.is_empty(), context);
        let content_hash = Some(hash_contents(scan, context.memory));
        let has_same_content = std::mem::replace(&mut context.memory.gates_content_hash, content_hash) == content_hash;
        let failed_gate = self.outputs.last().filter(|_| self.has_failed);
        let failure = failure.or(failed_gate.map(|gate| (gate.command.clone(), gate.output.clone())));
        let files_changed = self.files_changed && !has_same_content;
        GateStep::Ended(failure.map(|(command, output)| GateFailure { command, output, files_changed }))
    }

    /// Takes the output of the gate that was asked for.
    pub(super) fn take_output(
        &mut self,
        output: String,
        passed: bool,
        context: &JudgeContext,
        events: &mut Vec<JudgeEvent>,
    ) -> JudgeAction {
        let command = context.goal.gates().get(self.outputs.len()).cloned().unwrap_or_default();
        events.push(JudgeEvent::Gate { command: command.clone(), output: output.clone(), passed });
        self.outputs.push(Observation { command, output, gate: true, at: 0 });
        self.has_failed = !passed;
        self.next_action(context)
    }

    /// Skips the first gates if no command has run and no file has changed since they passed.
    fn begin_run(&mut self, context: &JudgeContext, events: &mut Vec<JudgeEvent>) -> JudgeAction {
        let memory = &context.memory;
        let is_unchanged = self.run_count == 0 && !self.files_changed && context.jobs.is_empty();
        let pairs = memory.passed_gates.iter().zip(context.goal.gates());
        let passed = pairs.take_while(|(gate, command)| is_unchanged && gate.command == **command);
        self.outputs = passed.map(|(gate, _)| gate.clone()).collect();
        events.extend(self.outputs.iter().map(|gate| {
            let command = text::one_line(&gate.command, 160);
            JudgeEvent::Notice(format!("The gate `{command}` is not repeated: nothing has changed since it passed."))
        }));
        self.run_count += 1;
        self.has_failed = false;
        self.next_action(context)
    }

    fn next_action(&self, context: &JudgeContext) -> JudgeAction {
        let gate = context.goal.gates().get(self.outputs.len()).filter(|_| !self.has_failed);
        gate.cloned().map_or(JudgeAction::Scan(ScanRequest::default()), JudgeAction::RunGate)
    }

    fn remember_run(&mut self, scan: &ScanResult, is_settled: bool, context: &mut JudgeContext) {
        let memory = &mut *context.memory;
        let outputs = self.written.iter().filter(|change| memory.gate_files.is_output(&change.name));
        memory.changes.release(&outputs.map(|change| change.name.clone()).collect());
        // A change that this scan found may be stamped later than the scan began.
        memory.gates_ended_at = scan.at.max(memory.changes.latest());
        self.outputs.iter_mut().for_each(|gate| gate.at = memory.gates_ended_at);
        let passed_count = if is_settled { self.outputs.len() - usize::from(self.has_failed) } else { 0 };
        memory.passed_gates = self.outputs.iter().take(passed_count).cloned().collect();
    }

    /// Learns which of the `changes` during a run are the gates' own, and returns those that call for another run.
    fn find_unsettled(&mut self, changes: Vec<Change>, context: &mut JudgeContext) -> Vec<String> {
        let changes = context.memory.changes.hold(changes);
        let gate_files = &mut context.memory.gate_files;
        gate_files.learn(&self.written, &changes);
        let is_unsettling =
            |change: &&Change| !change.ignored && !gate_files.covers(change) && (self.run_count == 1 || !change.added);
        let unsettled = changes.iter().filter(is_unsettling).map(|change| change.name.clone()).collect();
        self.written.extend(changes);
        unsettled
    }
}

/// The flags that protect files, which stand in for a gate's command.
fn describe_protection(goal: &Goal) -> String {
    let flags = [("--protect", goal.protected()), ("--keep", goal.kept())];
    let given = flags.iter().filter(|(_, patterns)| !patterns.is_empty());
    given.map(|(flag, patterns)| format!("{flag} {}", patterns.join(" "))).collect::<Vec<_>>().join(" ")
}

/// What two runs of the gates both wrote.
#[derive(Default)]
pub(super) struct GateFiles {
    keys: HashSet<String>,
    /// The untracked ones among them.
    outputs: HashSet<String>,
}

impl GateFiles {
    pub(super) fn is_output(&self, name: &str) -> bool {
        self.outputs.contains(name)
    }

    fn learn(&mut self, earlier: &[Change], latest: &[Change]) {
        let written: HashSet<_> = earlier.iter().flat_map(keys).collect();
        self.keys.extend(latest.iter().flat_map(keys).filter(|key| written.contains(key)));
        for change in earlier.iter().chain(latest) {
            if self.covers(change) {
                // A later run may delete what this one has added.
                self.keys.insert(change.name.clone());
                self.outputs.extend((!change.tracked).then(|| change.name.clone()));
            }
        }
    }

    fn covers(&self, change: &Change) -> bool {
        keys(change).any(|key| self.keys.contains(&key))
    }
}

/// Its name and, for a new file, its top directory and extension: each run may give a report or its directory a new name.
fn keys(change: &Change) -> impl Iterator<Item = String> + use<> {
    let top = change.name.split_once('/').map_or("", |(top, _)| top.split(char::is_numeric).next().unwrap_or(top));
    let extension = Path::new(&change.name).extension().unwrap_or_default().to_string_lossy();
    let extension = if extension.contains(char::is_numeric) { "" } else { &extension };
    [change.name.clone()].into_iter().chain(change.added.then(|| format!("{top}/*.{extension}")))
}
