//! What a reviewer or an auditor says, before any of it is checked.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    goal::{Decision, LONGEST_WAIT_SECONDS, Verdict},
    text,
};

const MAX_REASON_BYTES: usize = 2000;
pub(super) const MAX_REQUIREMENT_BYTES: usize = 500;
const MAX_NOTES: usize = 10;
/// Leaves room for the numbers of later requirements.
const HIGHEST_ID: u64 = 1_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Claim {
    pub(super) decision: Decision,
    pub(super) reason: String,
    pub(super) next_step: Option<String>,
    progress: bool,
    seconds: Option<u64>,
    /// For the objective as a whole, or for an auditor's finding.
    pub(super) quotes: Vec<String>,
    pub(super) requirements: Vec<RequirementClaim>,
    pub(super) notes: Vec<String>,
}

/// What is said of one requirement.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct RequirementClaim {
    pub(super) id: Option<u32>,
    pub(super) text: Option<String>,
    /// `None` if the reply says neither true nor false.
    pub(super) met: Option<bool>,
    pub(super) quotes: Vec<String>,
    pub(super) file: Option<String>,
    pub(super) gate: Option<usize>,
    /// Why the auditor cannot check it.
    pub(super) cannot: Option<String>,
    pub(super) dropped: bool,
    /// It came with the id of this requirement, and the words of another.
    pub(super) is_reworded: bool,
    /// It stands for the objective, and so each of its quotes must pass.
    pub(super) is_objective: bool,
}

/// Models are loose with types, so each field is read by hand. Deriving this much refuses a field that comes twice.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    pub(super) verdict: Value,
    reason: Value,
    evidence: Value,
    requirements: Value,
    notes: Value,
    next_step: Value,
    progress: Value,
    seconds: Value,
}

impl Claim {
    /// `None` unless `fields` hold a known decision and a reason.
    pub(super) fn read(fields: Fields) -> Option<Self> {
        let word = fields.verdict.as_str()?.trim().to_lowercase();
        let decision = Decision::ALL.into_iter().find(|decision| decision.word() == word)?;
        let seconds = number(&fields.seconds).filter(|seconds| decision == Decision::Wait && *seconds > 0);
        let notes = items(&fields.notes).iter().filter_map(|note| sentence(note, MAX_REASON_BYTES));
        Some(Self {
            decision,
            reason: sentence(&fields.reason, MAX_REASON_BYTES)?,
            next_step: sentence(&fields.next_step, MAX_REASON_BYTES),
            progress: flag(&fields.progress) != Some(false),
            seconds: seconds.map(|seconds| seconds.min(LONGEST_WAIT_SECONDS)),
            quotes: quotes(&fields.evidence),
            requirements: items(&fields.requirements).iter().map(RequirementClaim::read).collect(),
            notes: notes.take(MAX_NOTES).collect(),
        })
    }

    /// The verdict, as yet with no proof.
    pub(super) fn bare_verdict(&self) -> Verdict {
        let Self { progress, seconds, .. } = *self;
        Verdict { next_step: self.next_step.clone(), progress, seconds, ..Verdict::new(self.decision, &self.reason) }
    }
}

impl RequirementClaim {
    /// Whatever stands in the list counts as a requirement, so that nothing is met for being unreadable.
    fn read(item: &Value) -> Self {
        let named = ["text", "requirement"].iter().find_map(|field| item.get(field));
        Self {
            id: number(&item["id"]).filter(|id| *id <= HIGHEST_ID).and_then(|id| id.try_into().ok()),
            text: sentence(named.unwrap_or(item), MAX_REQUIREMENT_BYTES),
            met: flag(&item["met"]),
            quotes: quotes(&item["evidence"]),
            file: sentence(&item["file"], 4096),
            gate: number(&item["gate"]).and_then(|number| number.try_into().ok()),
            cannot: match flag(&item["cannot"]) {
                Some(cannot) => cannot.then(|| "It gave no reason.".into()),
                None => sentence(&item["cannot"], MAX_REQUIREMENT_BYTES),
            },
            dropped: flag(&item["dropped"]) == Some(true),
            ..Self::default()
        }
    }

    pub(super) fn is_met(&self) -> bool {
        self.met == Some(true)
    }
}

fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn quotes(value: &Value) -> Vec<String> {
    let quote = |item: &Value| item.as_str().or(item["quote"].as_str()).map_or_else(|| item.to_string(), str::to_owned);
    items(value).iter().map(quote).filter(|quote| !quote.trim().is_empty()).collect()
}

fn sentence(value: &Value, bytes: usize) -> Option<String> {
    Some(text::head(value.as_str()?.trim(), bytes)).filter(|text| !text.is_empty())
}

fn flag(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.parse().ok())
}

fn number(value: &Value) -> Option<u64> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (number >= 0.0).then(|| number.ceil() as u64)
}

/// For a server that can enforce it. Lengths are bounded so that a small model cannot ramble to the window's end.
pub(super) fn schema(may_pause: bool, with_list: bool) -> Value {
    let words = Decision::ALL.into_iter().filter(|decision| may_pause || *decision != Decision::Paused);
    let quotes = json!({"type": "array", "items": {"type": "string", "maxLength": 300}, "maxItems": 8});
    let (integer, boolean, line) =
        (json!({"type": "integer"}), json!({"type": "boolean"}), json!({"type": "string", "maxLength": 300}));
    let mark = json!({
        "type": "object",
        "properties": {
            "id": integer, "text": line, "met": boolean, "evidence": quotes, "file": line, "gate": integer,
            "dropped": boolean,
        },
        "required": ["id", "met"],
        "additionalProperties": false,
    });
    let list = json!({"type": "array", "items": mark, "maxItems": 100});
    let (name, proof) = if with_list { ("requirements", list) } else { ("evidence", quotes) };
    json!({
        "type": "object",
        "properties": {
            name: proof,
            "reason": {"type": "string", "minLength": 1, "maxLength": 600},
            "verdict": {"type": "string", "enum": words.map(Decision::word).collect::<Vec<_>>()},
            "next_step": {"type": "string", "maxLength": 600},
            "progress": boolean,
            "seconds": integer,
        },
        "required": [name, "reason", "verdict"],
        "additionalProperties": false,
    })
}
