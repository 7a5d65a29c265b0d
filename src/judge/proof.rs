//! Checks the proof that a reviewer or an auditor gives for each requirement.

use std::path::Path;

use super::{
    JudgeContext, ScanResult,
    claim::RequirementClaim,
    evidence::{QuoteCheckOptions, QuoteError, check_quotes},
    quote::{NormalizedText, Quote},
    script::Author,
    source::Source,
};
use crate::{
    goal::{ProvenBy, Requirement},
    history::Observation,
    text,
};

const MAX_ERRORS_PER_REQUIREMENT: usize = 3;

/// All that a claim is checked against.
pub(super) struct EvidenceContext<'a> {
    pub(super) context: &'a JudgeContext<'a>,
    pub(super) scan: &'a ScanResult,
    /// The output of the gates, if the judge ran them.
    pub(super) gates: &'a [Observation],
}

/// What a quote of output must satisfy.
#[derive(Clone, Copy)]
pub(super) enum Standard<'a> {
    /// It is in the worker's output. That shows progress, and proves nothing.
    Real,
    /// It is in the worker's output, earned and fresh.
    Worker,
    /// It is in `sources`, from a command that ran on the judged files.
    Audit { sources: &'a [Source<'a>], baseline_name: &'a str },
}

/// A requirement that is met, or open with an explanation.
pub(super) struct CheckedRequirement {
    pub(super) requirement: Requirement,
    /// The commands that printed its quotes.
    pub(super) commands: Vec<String>,
}

impl EvidenceContext<'_> {
    /// Returns a result for each of `claims`, in order.
    pub(super) fn check(&self, claims: &[RequirementClaim], standard: Standard) -> Vec<CheckedRequirement> {
        let (sources, author): (Vec<_>, _) = match standard {
            Standard::Audit { sources, .. } => (sources.into(), Some(Author::Auditor)),
            Standard::Worker => (self.worker_sources(), Some(Author::Worker)),
            Standard::Real => (self.worker_sources(), None),
        };
        let find_fault = |index| self.find_source_fault(&sources, index, standard);
        let quotes: Vec<_> = claims.iter().flat_map(|claim| &claim.quotes).map(String::as_str).collect();
        let options = QuoteCheckOptions { author, accepts_source: &|index| find_fault(index).is_none() };
        let mut results = check_quotes(&quotes, &sources, &options).into_iter();

        let check_claim = |claim: &RequirementClaim| {
            let results: Vec<_> = results.by_ref().take(claim.quotes.len()).collect();
            let mut proof = Proof::new(claim);
            proof.add_gate(claim.gate, self.passed_gate_count());
            match claim.file.as_ref().filter(|_| self.context.has_workspace) {
                Some(file) => proof.add_file_quotes(file, &claim.quotes, self.scan),
                None => proof.add_output_quotes(claim, &results, &sources, &find_fault),
            }
            proof.finish(claim, standard)
        };
        claims.iter().map(check_claim).collect()
    }

    pub(super) fn passed_gate_count(&self) -> usize {
        let goal = self.context.goal;
        match goal.failed_gate() {
            _ if goal.gates_are_due() => 0,
            Some(failure) => failure.gates_before(goal.gates()),
            None => goal.gates().len(),
        }
    }

    fn worker_sources(&self) -> Vec<Source<'_>> {
        self.context.sources.iter().copied().chain(self.gates.iter().map(Source::from)).collect()
    }

    /// Why no quote of `sources[index]` meets `standard`, worded to follow the quote.
    fn find_source_fault(&self, sources: &[Source], index: usize, standard: Standard) -> Option<String> {
        let (source, later) = sources.get(index..)?.split_first()?;
        match standard {
            Standard::Real => None,
            Standard::Worker => match self.find_later_writes(source) {
                Some(names) => Some(format!("is stale: {names} changed while that command ran or after it")),
                None => later
                    .iter()
                    .any(|other| source.has_same_producer(other))
                    .then(|| "is stale: that command was run again, with other output".into()),
            },
            Standard::Audit { baseline_name, .. } => {
                let memory = &self.context.memory;
                let mut modified = source.seen().map(|seen| seen.modified_files.clone()).unwrap_or_default();
                modified.retain(|name| !memory.changes.is_exempt(name) && !memory.gate_files.is_output(name));
                if source.own_words().contains(baseline_name) {
                    Some("is from a command that uses the baseline directory".into())
                } else if !modified.is_empty() {
                    let names = text::some_of(&modified, 3);
                    Some(format!("is from a command before or during which {names} changed in the audit's copy"))
                } else {
                    None
                }
            }
        }
    }

    /// Names the files that were written while `source` ran or since. For a file that was read, only that one counts.
    pub(super) fn find_later_writes(&self, source: &Source) -> Option<String> {
        if let Some(file) = source.file() {
            let inode = source.seen().and_then(|seen| seen.inode);
            let current = self.scan.identities.get(file);
            let is_same =
                current.is_some_and(|it| it.changed_at <= source.at && inode.is_none_or(|old| old == it.inode));
            return (!is_same).then(|| file.display().to_string());
        }
        let changes = &self.context.memory.changes;
        (changes.latest() > source.began()).then(|| match changes.since(source.began()).as_slice() {
            [] => "a file".into(),
            names => text::some_of(names, 3),
        })
    }
}

/// Describes `error` as a sentence about `quote`. `find_fault` explains a source that was refused.
pub(super) fn explain_quote(quote: &str, error: QuoteError, find_fault: &dyn Fn(usize) -> Option<String>) -> String {
    let fault = match error {
        QuoteError::NotFound => "is in no tool output".into(),
        QuoteError::Fragment => "is under eight characters and not a whole line".into(),
        QuoteError::SelfMade => "only repeats words of its own call, which prints them whatever happens".into(),
        QuoteError::BareExit => "counts by itself only for a check that prints nothing".into(),
        QuoteError::SourceRefused(index) => find_fault(index).unwrap_or_default(),
    };
    format!("\"{}\" {fault}.", text::one_line(quote, 120))
}

/// The parts of one requirement's proof that have passed, and the errors of the others.
struct Proof {
    requirement: Requirement,
    commands: Vec<String>,
    errors: Vec<String>,
}

impl Proof {
    fn new(claim: &RequirementClaim) -> Self {
        let id = claim.id.unwrap_or(0);
        let requirement = Requirement::new(id, claim.text.clone().unwrap_or_else(|| format!("Requirement {id}")));
        Self { requirement, commands: Vec::new(), errors: Vec::new() }
    }

    fn add_gate(&mut self, number: Option<usize>, passed_count: usize) {
        match number {
            Some(number) if (1..=passed_count).contains(&number) => self.requirement.gate = Some(number),
            Some(number) => self.errors.push(format!("There is no gate {number} that has passed.")),
            None => {}
        }
    }

    fn add_quote(&mut self, quote: &str, source: String) {
        self.requirement.evidence.push(quote.into());
        self.requirement.sources.push(source);
    }

    fn add_file_quotes(&mut self, file: &str, quotes: &[String], scan: &ScanResult) {
        let name = text::one_line(file, 200);
        let content = match scan.contents.get(Path::new(file)) {
            Some(Ok(content)) => NormalizedText::new(content),
            Some(Err(cause)) => return self.errors.push(format!("{name} cannot be read: {cause}.")),
            None => return,
        };
        for quote in quotes {
            let expected = Quote::new(quote);
            let is_found = if expected.is_short { content.has_word(&expected) } else { content.holds(&expected) };
            if is_found {
                self.requirement.file = Some(file.into());
                self.add_quote(quote, format!("the text of {name}"));
            } else {
                self.errors.push(format!("\"{}\" is not in {name}.", text::one_line(quote, 120)));
            }
        }
    }

    fn add_output_quotes(
        &mut self,
        claim: &RequirementClaim,
        results: &[Result<usize, QuoteError>],
        sources: &[Source],
        find_fault: &dyn Fn(usize) -> Option<String>,
    ) {
        let has_other_proof = self.requirement.gate.is_some() || results.iter().any(Result::is_ok);
        for (quote, result) in claim.quotes.iter().zip(results) {
            match *result {
                Ok(index) => {
                    self.add_quote(quote, sources[index].label());
                    self.commands.extend(sources[index].command().filter(|it| !self.commands.contains(it)));
                }
                Err(QuoteError::BareExit) if has_other_proof => {}
                Err(error) => self.errors.push(explain_quote(quote, error, find_fault)),
            }
        }
    }

    fn finish(mut self, claim: &RequirementClaim, standard: Standard) -> CheckedRequirement {
        let open = self.requirement.unproven();
        let has_proof = self.requirement.gate.is_some() || !self.requirement.evidence.is_empty();
        let proven_by = match (&self.requirement, standard) {
            (Requirement { gate: Some(_), .. }, _) => Some(ProvenBy::Gate),
            (Requirement { file: Some(_), .. }, _) => Some(ProvenBy::File),
            (_, Standard::Audit { .. }) => Some(ProvenBy::Audit),
            (_, Standard::Worker) => Some(ProvenBy::Worker),
            (_, Standard::Real) => None,
        };
        self.errors.truncate(MAX_ERRORS_PER_REQUIREMENT);
        let requirement = if !claim.is_met() {
            open
        } else if !self.errors.is_empty() && (claim.is_objective || !has_proof) {
            open.refused(self.errors.join(" "))
        } else if !has_proof {
            open.refused("No tool output was quoted.")
        } else {
            Requirement { met: true, proven_by, ..self.requirement }
        };
        CheckedRequirement { requirement, commands: self.commands }
    }
}
