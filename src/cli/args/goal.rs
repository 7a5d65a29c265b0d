//! The flags that make a goal, on the command line and after `/goal`.

use std::time::Duration;

use clap::Args;
use untilmet::{Goal, Limits};

use super::values::{UNLIMITED, command, pattern, requirement, rounds, time, token_limit};
use crate::cli::{
    Failure,
    cost::{self, CostLimit},
};

#[derive(Args, Clone, Default)]
pub(in crate::cli) struct GoalFlags {
    /// A check of yours, such as 'npm test', that must exit 0; may be repeated
    ///
    /// It runs in bash each time the worker stops. If it fails, the worker gets the end of its output and another
    /// round. The review is then skipped, unless you have spoken, no tool ran, or it is the third failure in a row.
    ///
    /// If files change while the gates run, they all run once more, since an earlier gate has not seen the change. A
    /// file that both runs wrote, such as junit.xml, is from then on known to be the gates' own.
    #[arg(long, global = true, value_name = "CMD", value_parser = command)]
    pub(in crate::cli) gate: Vec<String>,
    /// Something that must be proven as well as the objective; may be repeated
    #[arg(long, global = true, value_name = "TEXT", value_parser = requirement)]
    pub(in crate::cli) require: Vec<String>,
    /// Files that may not be changed, deleted or added, such as tests; may be repeated
    ///
    /// The pattern is written as in .gitignore. It covers ignored files, submodules and files behind links, but not
    /// products such as __pycache__ unless you name them. If your tests rewrite a file of their own, leave it out:
    /// --protect tests --protect '!tests/output'.
    ///
    /// An ignored folder with over 2,000 entries that no pattern names is searched only as the goal starts or resumes,
    /// so a new file deep inside it may go unnoticed.
    #[arg(long, global = true, value_name = "PATTERN", value_parser = pattern)]
    pub(in crate::cli) protect: Vec<String>,
    /// Like --protect, but new files may be added
    ///
    /// A new file can still change what the old tests do, as a conftest.py can, so --protect such names as well.
    #[arg(long, global = true, value_name = "PATTERN", value_parser = pattern)]
    pub(in crate::cli) keep: Vec<String>,
    /// Pause after this many rounds [default: 50]
    #[arg(long, global = true, value_name = "N", value_parser = rounds)]
    pub(in crate::cli) max_rounds: Option<u32>,
    /// Pause after this long, such as 90m or 5d [default: 12h]
    ///
    /// Waiting for a job or for the provider counts. A pause does not, nor does a laptop's sleep.
    #[arg(long, global = true, value_name = "TIME", value_parser = time)]
    pub(in crate::cli) max_time: Option<Duration>,
    /// Pause at this cost, such as 20, or none [default: 100, where the price is known]
    ///
    /// It is checked before each request, so the last requests can pass it. Claude Code reports its cost only as a turn
    /// ends, and Codex reports none. Reviews and audits count, and a reply that broke off counts by an estimate. Side
    /// questions, cancelled requests and chat while the goal is paused do not.
    #[arg(long, global = true, value_name = "DOLLARS", value_parser = cost::limit)]
    pub(in crate::cli) max_cost: Option<CostLimit>,
    /// Pause after this many tokens, such as 500k or 2M [default: none]
    ///
    /// Output and uncached input count in full, and cached input counts a tenth, as it is often priced. The status line
    /// calls the sum weighted tokens. They are estimated if the server reports none.
    #[arg(long, global = true, value_name = "N", value_parser = token_limit)]
    pub(in crate::cli) max_tokens: Option<u64>,
}

impl GoalFlags {
    /// `limits`, with those that are given changed.
    pub(in crate::cli) fn limits(&self, mut limits: Limits) -> Limits {
        limits.rounds = self.max_rounds.unwrap_or(limits.rounds);
        limits.tokens = self.max_tokens.or(limits.tokens).filter(|tokens| *tokens != UNLIMITED);
        limits.time = self.max_time.unwrap_or(limits.time);
        limits.cost = self.max_cost.map_or(limits.cost, |limit| limit.0);
        limits
    }

    pub(in crate::cli) fn limits_cost(&self) -> bool {
        self.max_cost.is_some_and(|limit| limit.0.is_some())
    }

    pub(in crate::cli) fn applied_to(&self, goal: Goal) -> Goal {
        let goal = self.protect.iter().fold(self.gate.iter().fold(goal, Goal::with_gate), Goal::with_protected);
        let goal = self.keep.iter().fold(goal, Goal::with_kept);
        let limits = self.limits(goal.limits());
        self.require.iter().fold(goal, Goal::with_requirement).with_limits(limits)
    }

    /// Changes a resumed goal. A new gate or requirement reopens one that is met.
    pub(in crate::cli) async fn amend(&self, handle: &untilmet::Handle) -> Result<(), Failure> {
        let Some(goal) = handle.goal() else { return Ok(()) };
        for (flag, given, set) in [("--protect", &self.protect, goal.protected()), ("--keep", &self.keep, goal.kept())]
        {
            if given.iter().any(|pattern| !set.contains(pattern)) {
                return Err(Failure::usage(format!(
                    "{flag} cannot be added to a goal that has begun; start a new goal"
                )));
            }
        }
        let added = self.gate.iter().filter(|gate| !goal.gates().contains(gate));
        let gates = untilmet::Command::SetGates(goal.gates().iter().chain(added).cloned().collect());
        let required = self.require.iter().cloned().map(untilmet::Command::Require);
        // All are given before any is awaited, so that a reopened goal is not judged without the rest.
        let commands = [untilmet::Command::SetLimits(self.limits(goal.limits())), gates].into_iter().chain(required);
        futures::future::try_join_all(commands.map(|command| handle.send(command))).await?;
        Ok(())
    }
}
