//! Notices when rounds stop getting anywhere.

use serde::{Deserialize, Serialize};

use super::{GateFailure, Verdict};

const STALLED_AFTER: u8 = 3;
const MAX_FINDINGS: u8 = 5;

/// Whether two reasons are equal but for case, spacing and punctuation. Digits count.
///
/// ```
/// assert!(untilmet::same_reason("No tests.", "no  TESTS!"));
/// assert!(!untilmet::same_reason("3 tests fail", "2 tests fail"));
/// ```
pub fn same_reason(a: &str, b: &str) -> bool {
    letters(a).eq(letters(b))
}

fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// The runs of like rounds that lead up to now.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Streaks {
    reason: String,
    same: u8,
    idle: u8,
    pub(super) gate_failures: u32,
    pub(super) blocked: bool,
    /// Consecutive audits after which the goal was not met.
    #[serde(default)]
    findings: u8,
}

impl Streaks {
    /// Counts a round that did not meet the goal, and says why the goal has stalled if it has.
    pub(super) fn count(
        &mut self,
        verdict: Option<&Verdict>,
        gate: Option<&GateFailure>,
        idle: bool,
    ) -> Option<String> {
        let reason = verdict.map_or("", |verdict| &verdict.reason);
        if verdict.is_some_and(|verdict| verdict.audit.is_some()) {
            self.findings = self.findings.saturating_add(1);
        }
        // A gate's output is not compared, since temp paths, addresses and timings differ from run to run.
        let key = gate.map_or(reason, |gate| &gate.command).to_owned();
        let repeated = same_reason(&key, &self.reason) && !gate.is_some_and(|gate| gate.files_changed);
        self.same = if repeated { self.same.saturating_add(1) } else { 1 };
        self.reason = key;
        self.idle = if idle { self.idle.saturating_add(1) } else { 0 };
        self.gate_failures = if gate.is_some() { self.gate_failures.saturating_add(1) } else { 0 };

        let reason = gate.map_or_else(|| reason.to_owned(), |gate| format!("The gate `{}` fails.", gate.command));
        if self.same >= STALLED_AFTER {
            Some(format!("Three rounds ended the same way. {reason}"))
        } else if self.idle >= STALLED_AFTER {
            Some(format!("Three rounds made no progress. {reason}"))
        } else if self.findings >= MAX_FINDINGS {
            Some(format!("Five audits in a row did not accept the work. {reason}"))
        } else {
            None
        }
    }
}
