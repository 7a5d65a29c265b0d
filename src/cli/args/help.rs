//! Each command's help: its examples, and only the flags that mean something to it.

use clap::{Arg, Command, CommandFactory};

use super::Cli;

const START: &str = "\
Examples:
  untilmet
      Open the REPL. The first time, it helps you choose a model
  untilmet run --agent claude --gate 'npm test' 'Move the app to the new router'
      Have an installed agent work on a goal, with its own login
  untilmet show
      Read what happened
  untilmet run --resume --max-rounds 80
      Go on with the latest goal in this folder, with a higher limit";

const SETTINGS: &str = "\
Settings come from flags, then variables such as UNTILMET_MODEL, then ~/.config/untilmet/config.toml.
Sessions are saved in the data folder, ~/.local/share/untilmet. UNTILMET_HOME replaces both folders.";

const RUN: &str = "\
Examples:
  untilmet run --gate 'pytest -q' --protect tests --max-time 2h 'Make the tests pass'
      The worker cannot pass the tests by editing them, and stops after two hours
  untilmet run --worktree --notify 'notify-send untilmet' --file plan.md
      Work on a branch of its own, and tell me when it ends
  untilmet run --resume --max-cost 150
      Go on with the latest goal in this folder, with a higher limit

Exit codes: 0 met, 1 error, 2 bad input, 3 blocked (it needs you), 4 stalled, 5 a limit is reached, 130 paused by you.";

const SHOW: &str = "\
Examples:
  untilmet show
      The latest goal in this folder
  untilmet show k3v9 --goal 1 --html report.html
      The first goal of the session k3v9..., with its diff, as a page to share";

const DOCTOR: &str = "\
Examples:
  untilmet doctor --agent claude
  untilmet doctor --base-url http://127.0.0.1:8080/v1";

const REVIEW: &str = "\
Example:
  untilmet review --provider vllm --goal 'Make the tests pass' --editing-tool patch --state goal.json < request.json

Exit codes: 0 done, 10 go on, 1 error, 2 bad input, 3 blocked, 4 stalled, 5 a limit is reached, 130 asked to stop.";

const COMPLETIONS: &str = "\
Example:
  untilmet completions bash > ~/.local/share/bash-completion/completions/untilmet";

pub(super) fn tailored() -> Command {
    let mut root = Cli::command().after_help(START).after_long_help(format!("{START}\n\n{SETTINGS}"));
    root.build();
    root.mut_subcommands(|command| {
        let name = command.get_name().to_owned();
        let command = command.mut_args(|flag| {
            let is_idle = flag.is_global_set() && !applies(&flag, &name);
            flag.hide(is_idle)
        });
        match name.as_str() {
            "run" => command.after_help(RUN),
            "show" => command.after_help(SHOW),
            "doctor" => command.after_help(DOCTOR),
            "review" => command.after_help(REVIEW),
            "completions" => command.after_help(COMPLETIONS),
            _ => command,
        }
    })
}

/// The shared flags may stand before or after any command, so all commands accept all of them.
fn applies(flag: &Arg, command: &str) -> bool {
    match (command, flag.get_help_heading(), flag.get_id().as_str()) {
        ("run", ..) | ("doctor" | "review", _, "verbose") | ("doctor", Some("Agent" | "Model" | "Sandbox"), _) => true,
        ("review", Some("Model"), id) => !matches!(id, "api" | "effort" | "model"),
        ("review", Some("Goal"), id) => id == "require" || id.starts_with("max_"),
        _ => false,
    }
}
