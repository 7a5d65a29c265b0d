//! The command line's grammar. In a doc comment, `-h` shows the first paragraph and `--help` shows all.

mod goal;
mod help;
mod kept;
mod mistakes;
mod values;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, error::ErrorKind};

pub(super) use goal::GoalFlags;
pub(super) use kept::{AuditFlags, Connection, KeptFlags};
pub(super) use values::{check_variable_names, time, token_limit};

/// Exits with the help or the error, if the arguments call for one.
pub(super) fn parse() -> Cli {
    Cli::try_parse().unwrap_or_else(|error| match error.kind() {
        // Tailoring builds every command, which an ordinary start should not pay for.
        ErrorKind::DisplayHelp => help::tailored().try_get_matches().err().unwrap_or(error).exit(),
        _ => mistakes::with_tip(error).exit(),
    })
}

/// Keeps a coding agent working until a goal is met, and stops it when going on is pointless
///
/// The model or agent that does the work is the worker. Each time it stops, your own checks (gates) must pass, a review
/// must quote proof for each thing that the goal requires, and an audit tries to break the work. If any of them objects,
/// the worker gets another round.
///
/// With no command, untilmet opens its prompt (the REPL), where /goal sets a goal and /help lists the rest.
#[derive(Parser)]
#[command(name = "untilmet", version, max_term_width = 120)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: Option<Command>,
    /// Go on with a saved session [default: the latest in this folder]
    ///
    /// The start of an id is enough. The session works in its own folder, and keeps its goal and its flags unless you
    /// give them again. A new --gate or --require reopens a goal that is met.
    #[arg(long, global = true, value_name = "ID", num_args = 0..=1, help_heading = "Session")]
    pub(super) resume: Option<Option<String>>,
    /// Leave your checkout alone: work on a new branch, in a folder beside the repository
    ///
    /// It gets your files as they are, with submodules, instructions, skills, and the ignored files that
    /// .worktreeinclude names. Your uncommitted changes to tracked files are the branch's first commit, and each round
    /// adds one, with no hooks and no signature. untilmet prints the commands that merge the branch, and never removes it
    /// or its directory.
    #[arg(long, global = true, help_heading = "Session")]
    pub(super) worktree: bool,
    /// Run this once in a new worktree before the work starts, as in --setup 'npm ci'
    ///
    /// It runs in the sandbox, for up to 30 minutes. If it fails, the goal pauses, and --resume tries again.
    /// --setup '' takes back that of config.toml.
    #[arg(long, global = true, value_name = "CMD", help_heading = "Session")]
    pub(super) setup: Option<String>,
    /// Log each request
    ///
    /// The log goes to stderr, or from the REPL to untilmet.log in the data folder. RUST_LOG does the same.
    #[arg(long, short, global = true)]
    pub(super) verbose: bool,
    #[command(flatten, next_help_heading = "Goal")]
    pub(super) goal: GoalFlags,
    #[command(flatten)]
    pub(super) kept: KeptFlags,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Work on a goal with nobody watching
    ///
    /// It prints the work as it goes, and exits when the goal is met or paused. If the output's reader is slow, the
    /// goal goes on; if the reader has gone, the goal pauses. With --resume it also works through the session's queue,
    /// and exits as the last goal that ran. Limits and gates that you give then go to the first goal that runs.
    Run(Run),
    /// Report on a goal: whether it is met, what proves it, what changed and what it cost
    ///
    /// The report is made from the saved session alone, so it stays the same when the files change later. The changed
    /// files are those that differed, when the goal last stopped, from when it was set, whoever changed them.
    Show(super::report::Show),
    /// Revert what the worker changed in the latest round, or in more
    ///
    /// It works on the latest session here, or on --resume ID, and needs no model and no git. Ignored files are
    /// restored too. A file that has changed since, or a database that is in use, stays as it is and is named. With no
    /// arguments, a second undo reverts the first.
    Undo {
        /// Revert this round and all later ones [default: the latest round, chat turn or undo that changed a file]
        round: Option<u32>,
        /// Revert the session's Nth goal: all of it, or from ROUND on
        #[arg(long, value_name = "N")]
        goal: Option<u32>,
    },
    /// List the saved sessions
    Sessions,
    /// Pause a goal that runs in another terminal
    ///
    /// The request or command in hand is stopped at once. `untilmet run --resume` goes on from there: a review
    /// or an audit that was cut off is repeated, and the turn before it is not.
    Pause {
        /// The session, or the start of its id [default: the one that runs in this folder]
        id: Option<String>,
    },
    /// Check that your model or agent works with untilmet
    ///
    /// It runs one tiny goal, and says whether the model answers, calls tools, gives a verdict and keeps its cache, and
    /// whether the sandbox works here. Each failure comes with what to change.
    Doctor,
    /// Judge one turn of an agent that you wrote yourself
    ///
    /// It reads your last Chat Completions request on stdin, with the model's final reply at the end of `messages`, and
    /// prints the checked verdict as JSON. It runs no command, so there are no gates and no audit.
    Review(Review),
    /// Print a script with which your shell completes untilmet's flags
    Completions {
        /// Your shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub(super) struct Run {
    /// What should be true when the work is done, in quotes
    pub(super) objective: Option<String>,
    /// Read the objective from a file (- for stdin)
    ///
    /// It may have 64 KB. One over 2 KB is not repeated to the worker in every round.
    #[arg(long, value_name = "PATH", conflicts_with = "objective")]
    pub(super) file: Option<PathBuf>,
    /// Print one JSON event per line; the last is the result
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(Args)]
pub(super) struct Review {
    /// What should be true when the work is done
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(super) goal: String,
    /// Remember the goal in this file, from one call to the next
    ///
    /// Without it, each call stands alone. With it, the requirements are kept, the goal pauses when it gets nowhere or
    /// reaches a limit, and one verdict of `blocked` is not believed until the next agrees. Only reviews count toward
    /// the limits. A paused goal sends no request until the user has spoken or a limit is raised. Another objective, or
    /// a goal that is met, starts afresh.
    #[arg(long, value_name = "FILE")]
    pub(super) state: Option<PathBuf>,
    /// Remove the requirement with this id from the goal in --state; no review can drop one that --require gave
    #[arg(long, value_name = "ID", requires = "state")]
    pub(super) drop: Vec<u32>,
    /// A tool of yours that changes files; output from before its last call is no proof
    ///
    /// It may be repeated. Without it, old output is accepted as proof. An edit through any other tool is not seen.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(super) editing_tool: Vec<String>,
}
