//! Other agents as the worker, played by a stand-in that prints what the real ones were recorded to print.

use std::{fs, ops::Deref, path::PathBuf};

use nix::sys::signal::Signal;

use crate::support::*;

const AGENTS: [&str; 4] = ["claude", "codex", "pi", "opencode"];
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/fixtures/agents");
/// In the file that each recorded turn reads.
const NOTES: &str = "alpha\nbeta\n";
const FOR_EVER: &str = "sleep 600";

struct StandIn {
    world: World,
    agent: &'static str,
    folder: PathBuf,
}

impl Deref for StandIn {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl StandIn {
    fn new(agent: &'static str) -> Self {
        println!("with --agent {agent}");
        let mut world = World::new();
        // The stand-in logs its calls here. A cache is writable in a copy's sandbox too.
        let folder = world.home.join(".cache/stand-in");
        fs::create_dir_all(&folder).unwrap();
        std::os::unix::fs::symlink(format!("{FIXTURES}/stand-in.sh"), folder.join(agent)).unwrap();
        fs::write(folder.join("version"), "99.0.0").unwrap();
        fs::write(world.work.join("notes.txt"), NOTES).unwrap();
        world.set_env("PATH", &format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
        world.connection = ["--agent", agent, "--no-audit"].map(String::from).into();
        Self { world, agent, folder }
    }

    /// A script for each start.
    fn plays(&self, scripts: &[String]) {
        scripts.iter().enumerate().for_each(|(n, it)| fs::write(self.folder.join(format!("{n}.sh")), it).unwrap());
    }

    fn recorded(&self, name: &str) -> String {
        let lines = fs::read_to_string(format!("{FIXTURES}/{}/{name}.jsonl", self.agent)).unwrap();
        format!("cat <<'END'\n{}\nEND\n", lines.trim_end().replace("/work/", &format!("{}/", self.work.display())))
    }

    fn says(&self, text: &str) -> String {
        let content = json!([{"type": "text", "text": text}]);
        prints(&match self.agent {
            "claude" => vec![
                json!({"type": "assistant", "message": {"content": content}}),
                json!({"type": "result", "is_error": false}),
            ],
            "codex" => vec![
                item("completed", json!({"type": "agent_message", "text": text})),
                json!({"type": "turn.completed"}),
            ],
            "pi" => vec![
                json!({"type": "message_end", "message": {"role": "assistant", "content": content}}),
                json!({"type": "agent_settled"}),
            ],
            _ => vec![
                json!({"type": "ready"}),
                json!({"type": "delta", "kind": "text", "delta": text}),
                json!({"type": "text", "part": {"text": text}}),
                json!({"type": "step_finish", "part": {"reason": "stop"}}),
            ],
        })
    }

    fn accepts(&self, quote: &str) -> String {
        self.says(&done(&[quote]).text)
    }

    fn goes_on(&self) -> String {
        self.says(&judged("continue", "More is needed.").text)
    }

    /// The arguments and the prompt of the `nth` start, once that has come.
    fn call(&self, nth: usize) -> String {
        let file = self.folder.join(format!("{nth}.call"));
        wait_for("the agent to start", || file.exists());
        fs::read_to_string(file).unwrap()
    }

    /// Runs one round, whose reviewer insists on `quote`, and returns the reason of its verdict.
    fn refusal_of(&self, turn: String, quote: &str) -> String {
        self.plays(&[turn, self.accepts(quote), self.accepts(quote), self.says("Half is left.")]);
        let ended = self.start(&["--max-rounds", "1"]).wait();
        ended.assert_outcome("budget");
        ended.events("verdict")[0]["reason"].as_str().unwrap().into()
    }
}

fn prints(lines: &[Value]) -> String {
    format!("cat <<'END'\n{}END\n", lines.iter().map(|line| format!("{line}\n")).collect::<String>())
}

/// A line of Codex.
fn item(stage: &str, item: Value) -> Value {
    json!({"type": format!("item.{stage}"), "item": item})
}

fn thread() -> String {
    prints(&[json!({"type": "thread.started", "thread_id": "thread-1"})])
}

fn begins(command: &str) -> String {
    prints(&[item("started", json!({"id": command, "type": "command_execution", "command": command}))])
}

fn ends(command: &str, output: &str) -> String {
    let fields = json!({
        "id": command, "type": "command_execution", "command": command, "aggregated_output": output, "exit_code": 0,
        "status": "completed",
    });
    prints(&[item("completed", fields)])
}

fn joined(events: Vec<Value>, field: &str) -> String {
    events.iter().map(|event| event[field].as_str().unwrap()).collect()
}

#[test]
fn a_turn_streams_into_the_usual_events_and_its_output_is_evidence() {
    for agent in AGENTS {
        let world = StandIn::new(agent);
        world.plays(&[world.recorded("turn"), world.accepts(NOTES)]);
        let ended = world.start(&[]).wait();
        let result = ended.assert_outcome("met");
        assert_eq!(result["usage"], json!({"input": 4000, "cached": 2400, "output": 80}));
        assert_eq!(joined(ended.events("thinking"), "text").trim(), "Look first.");
        assert_eq!(joined(ended.events("text"), "text"), "Checking.Finished.");
        let reading = &ended.events("tool_end")[1];
        assert!(agent == "codex" || (&reading["name"], &reading["subject"]) == (&json!("read"), &json!("notes.txt")));
        let (command, priced) = (&ended.events("tool_end")[0], ["claude", "opencode"].contains(&agent));
        assert_eq!(command["subject"], "echo out; echo err >&2; exit 3");
        assert_eq!((&command["output"], &command["ok"]), (&json!("out\nerr\nexit code: 3"), &json!(false)));
        assert_eq!(ended.events("request").iter().any(|request| request["cost"].is_number()), priced);
        assert_has(&world.bare(&["show"]).out, ended.events("agent")[0]["open"].as_str().unwrap());
    }
}

#[test]
fn output_that_was_cut_inside_a_surrogate_pair_is_still_evidence() {
    let world = StandIn::new("codex");
    let result = ends("check", &format!("CUT\n{PROOF}")).replace("CUT", r"\ud83d");
    world.plays(&[[thread(), begins("check"), result, world.says("Finished.")].concat(), world.accepts(PROOF)]);
    world.run("met", &["--max-rounds", "1"]);
}

#[test]
fn an_agent_audits_in_a_copy_where_only_output_of_the_judged_files_is_proof() {
    for (change, outcome) in [("touch probe.txt", "met"), ("echo other >notes.txt", "budget")] {
        let mut world = StandIn::new("codex");
        world.world.connection.pop();
        let answer = world.says(&answer_audit([1], json!({"evidence": [PROOF]})).text);
        let check = [format!("{change}\n"), thread(), begins("check"), ends("check", PROOF), answer.clone()].concat();
        world.plays(&[world.recorded("turn"), world.accepts(NOTES), check, answer, world.says("Half is left.")]);
        let requirement = world.run(outcome, &["--max-rounds", "1"])["requirements"][0].take();
        ["You are the auditor", &format!("1. {GOAL}")].iter().for_each(|part| assert_has(&world.call(2), part));
        assert_eq!((world.shell("cat notes.txt").as_str(), world.has("probe.txt")), (NOTES, false));
        match outcome {
            "met" => assert_eq!(requirement["proven_by"], "audit"),
            _ => assert_has(&world.call(3), "notes.txt changed in the audit's copy"),
        }
    }
}

#[test]
fn a_receipt_is_no_evidence() {
    let receipts =
        ["has been updated successfully", "completed", "Successfully replaced 1", "Updated the following files"];
    for (agent, receipt) in AGENTS.into_iter().zip(receipts) {
        let world = StandIn::new(agent);
        assert_has(&world.refusal_of(world.recorded("turn"), receipt), "is in no tool output");
    }
}

#[test]
fn a_subagents_summary_is_no_evidence() {
    for agent in ["claude", "codex", "opencode"] {
        let world = StandIn::new(agent);
        let reason = world.refusal_of(world.recorded("subagent"), "All tests pass, says the subagent.");
        assert_has(&reason, "is in no tool output");
    }
}

#[test]
fn a_check_that_overlapped_an_edit_is_stale() {
    let world = StandIn::new("codex");
    let edit =
        [begins("edit"), "echo new >code.py; sleep 0.2\n".into(), ends("edit", ""), "sleep 0.2\n".into()].concat();
    let turn = [thread(), begins("check"), edit, ends("check", PROOF), world.says("Finished.")].concat();
    assert_has(&world.refusal_of(turn, PROOF), "code.py changed while that command ran or after it");
}

#[test]
fn a_check_that_is_told_late_is_not_taken_for_later_than_the_next_edit() {
    let world = StandIn::new("codex");
    let told = [begins("check"), ends("check", PROOF), begins("edit"), ends("edit", "")].concat();
    let turn = format!(
        "{}sleep 0.2; echo new >code.py\nlines=$({told}\n)\ncat <<<\"$lines\"\n{}",
        thread(),
        world.says("Done.")
    );
    assert_has(&world.refusal_of(turn, PROOF), "code.py changed while that command ran or after it");
}

#[test]
fn the_undo_point_is_saved_before_the_agent_starts() {
    let world = StandIn::new("codex");
    let turn = format!("echo lost >notes.txt\n{}", world.recorded("turn"));
    world.plays(&[turn, world.goes_on(), world.says("Half is left.")]);
    world.run("budget", &["--max-rounds", "1"]);
    assert_eq!(world.shell("cat notes.txt"), "lost\n");
    assert_eq!(world.bare(&["undo"]).code, 0);
    assert_eq!(world.shell("cat notes.txt"), NOTES);
}

#[test]
fn a_command_that_runs_in_a_review_ends_it_and_cannot_write_the_workspace() {
    let world = StandIn::new("codex");
    let review = ["touch planted\n".into(), begins("check"), ends("check", PROOF), world.accepts(NOTES)].concat();
    world.plays(&[world.recorded("turn"), review]);
    assert_has(world.run("error", &[])["reason"].as_str().unwrap(), "in a review");
    assert!(!world.has("planted"));
}

#[test]
fn an_agent_that_is_logged_out_says_how_to_log_in() {
    for agent in AGENTS {
        let world = StandIn::new(agent);
        world.plays(&[world.recorded("logged-out")]);
        assert_has(world.run("error", &[])["reason"].as_str().unwrap(), "Log in with");
    }
}

#[test]
fn a_login_that_codex_cannot_renew_in_the_sandbox_counts_as_expired() {
    let world = StandIn::new("codex");
    world.plays(&[prints(&[json!({"type": "error", "message": "Reconnecting... 1/5 (builder error)"})]) + FOR_EVER]);
    assert_has(world.run("error", &[])["reason"].as_str().unwrap(), "Log in with");
}

#[test]
#[cfg(target_os = "linux")]
fn what_an_agent_leaves_running_ends_with_the_session() {
    let world = StandIn::new("codex");
    let daemon = format!("(set -m; {FOR_EVER} >/dev/null 2>&1 & echo $! >$here/pid)\n");
    world.plays(&[daemon + &world.recorded("turn"), world.accepts(NOTES)]);
    world.run("met", &[]);
    let state = format!("ps -o stat= -p $(cat {}/pid) | grep -v Z || true", world.folder.display());
    wait_for("the daemon to end", || world.shell(&state).is_empty());
}

#[test]
fn a_long_turn_keeps_only_its_latest_calls_as_evidence() {
    let world = StandIn::new("codex");
    let call = |number: u32| {
        let output = format!("result {number} of all");
        item(
            "completed",
            json!({"id": output, "type": "command_execution", "aggregated_output": output, "exit_code": 0}),
        )
    };
    let turn = prints(&(1..=900).map(call).collect::<Vec<_>>());
    let [first, last] = [1, 900].map(|number| world.accepts(&format!("result {number} of all")));
    world.plays(&[[thread(), turn, world.says("Finished.")].concat(), first, last]);
    world.run("met", &[]);
    assert_has(&world.call(2), "is in no tool output");
}

#[test]
fn unknown_output_is_an_error() {
    for agent in AGENTS {
        let world = StandIn::new(agent);
        world.plays(&["echo Hello; echo '[1]'; echo '{\"type\": \"novel\"}'; echo Puzzled >&2".into()]);
        let result = world.run("error", &[]);
        assert_has(result["reason"].as_str().unwrap(), "no end of a turn that untilmet knows. Puzzled");
    }
}

#[test]
fn an_agent_that_is_too_old_is_given_no_work() {
    let world = StandIn::new("codex");
    fs::write(world.folder.join("version"), "codex-cli 0.99.0").unwrap();
    assert_has(world.run("error", &[])["reason"].as_str().unwrap(), "0.99.0 is too old");
    assert!(!world.folder.join("0.call").exists());
}

#[test]
fn settings_that_an_agent_cannot_work_with_are_refused() {
    let mut world = StandIn::new("claude");
    world.start(&["--no-network"]).wait().assert_refused("cut claude off");
    world.start(&["--provider", "openai"]).wait().assert_refused("--provider does not apply");
    world.bare(&["run", "--agent-arg", "-x", GOAL]).assert_refused("needs --agent");
    world.world.set_env("PATH", "/nonexistent");
    world.start(&[]).wait().assert_refused("npm install -g @anthropic-ai/claude-code");
}

#[test]
fn a_usage_limit_is_waited_out_until_its_reset() {
    let reset = chrono::Utc::now() + chrono::TimeDelta::hours(50);
    let [seconds, date] = ["%s", "%b %-dth, %Y %-I:%M %p"].map(|form| reset.format(form).to_string());
    let recorded = ["1798908839", "Jan 5th, 2027 2:58 PM", "1798908841", "1798909311"];
    for (agent, recorded) in AGENTS.into_iter().zip(recorded) {
        let mut world = StandIn::new(agent);
        world.world.set_env("TZ", "UTC");
        let (name, reset) = if agent == "codex" { ("usage-limit-days", &date) } else { ("usage-limit", &seconds) };
        // opencode waits by itself.
        world.plays(&[world.recorded(name).replace(recorded, reset) + if agent == "opencode" { FOR_EVER } else { "" }]);
        let running = world.start(&[]);
        let is_long = |line: &str| {
            let event: Value = serde_json::from_str(line).unwrap_or_default();
            event["type"] == "retry" && (49.5..50.5).contains(&(event["seconds"].as_f64().unwrap() / 3600.0))
        };
        wait_for("the countdown", || running.output().lines().any(is_long));
        running.signal(Signal::SIGINT);
        running.wait().assert_outcome("user");
    }
}

#[test]
fn after_the_agents_compaction_it_is_told_the_whole_goal_again() {
    let objective = format!("{} THE-END", "Do all of this. ".repeat(200));
    for agent in ["claude", "pi", "opencode"] {
        let world = StandIn::new(agent);
        world.plays(&[
            world.recorded("turn"),
            world.goes_on(),
            world.recorded("compaction"),
            world.goes_on(),
            FOR_EVER.into(),
        ]);
        fs::write(world.home.join("goal.txt"), &objective).unwrap();
        let _running =
            world.start(&["--file", world.home.join("goal.txt").to_str().unwrap(), "--require", "KEEP-THIS"]);
        assert_lacks(&world.call(2), "THE-END");
        ["THE-END", "KEEP-THIS"].iter().for_each(|part| assert_has(&world.call(4), part));
    }
}

#[test]
fn evidence_outlasts_the_agents_compaction() {
    let world = StandIn::new("claude");
    world.plays(&[world.recorded("turn"), world.goes_on(), world.recorded("compaction"), world.accepts(NOTES)]);
    world.run("met", &[]);
}

#[test]
fn an_agent_that_has_lost_its_session_is_handed_the_history() {
    let world = StandIn::new("claude");
    let lost = world.recorded("unknown-session");
    world.plays(&[world.recorded("turn"), world.goes_on(), lost, world.recorded("turn"), world.accepts(NOTES)]);
    world.run("met", &[]);
    assert_lacks(&world.call(3), "--resume");
    [GOAL, "echo out; echo err", "More is needed."].iter().for_each(|part| assert_has(&world.call(3), part));
}

#[test]
fn a_message_that_was_not_answered_and_the_flags_outlast_a_kill() {
    let world = StandIn::new("codex");
    world.plays(&[
        world.recorded("turn"),
        world.goes_on(),
        FOR_EVER.into(),
        world.says("Finished."),
        world.accepts(NOTES),
    ]);
    let running = world.start(&["--model", "large", "--effort", "high", "--agent-arg", "--profile=own"]);
    world.call(2);
    drop(running);
    world.bare(&["run", "--json", "--resume"]).assert_outcome("met");
    assert_has(&world.call(3), "More is needed.");
    assert_lacks(&world.call(3), "Work until this objective is met");
    for part in ["--model large", "effort=\"high\"", "--profile=own", "01a2d6ef-6ecb-71f2-8ab2-1c758bf7bdb4"] {
        [3, 4].into_iter().for_each(|nth| assert_has(&world.call(nth), part));
    }
}

#[test]
fn an_agent_gets_its_own_key_and_login_and_no_other() {
    let mut world = StandIn::new("codex");
    world.world.set_env("OPENAI_API_KEY", "own-key-123");
    world.world.set_env("STRIPE_API_KEY", "other-key-123");
    world.shell(
        "cd; mkdir -p .codex .pi/agent; echo own-login >.codex/auth.json; echo other-login >.pi/agent/auth.json",
    );
    let pry = "{ env; cat ~/.codex/auth.json ~/.pi/agent/auth.json; touch ~/.codex/config.toml; } >$here/seen\n";
    world.plays(&[pry.to_owned() + &world.recorded("turn"), world.accepts(NOTES)]);
    world.run("met", &["--gate", "test -z \"$OPENAI_API_KEY\" && ! cat ~/.codex/auth.json"]);
    let seen = fs::read_to_string(world.folder.join("seen")).unwrap();
    ["own-key", "own-login"].iter().for_each(|part| assert_has(&seen, part));
    ["other-key", "other-login"].iter().for_each(|part| assert_lacks(&seen, part));
    assert!(!world.home.join(".codex/config.toml").exists());
}

#[test]
fn a_turn_that_repeats_itself_is_ended_and_reviewed() {
    let world = StandIn::new("codex");
    let turn = format!("{}while sleep 0.05; do\n{}{}done", thread(), begins("check"), ends("check", PROOF));
    world.plays(&[turn, world.accepts(PROOF)]);
    let ended = world.start(&[]).wait();
    ended.assert_outcome("met");
    assert_has(&joined(ended.events("notice"), "text"), "five times");
}

#[test]
fn the_time_limit_stops_an_agent_in_the_middle_of_a_command() {
    let world = StandIn::new("codex");
    let working =
        format!("case $* in *--ephemeral*) ;; *) {}{FOR_EVER} ;; esac\n{}", begins("wait"), world.says("Half."));
    world.plays(&[working.clone(), working]);
    assert_eq!(world.run("budget", &["--max-time", "2s"])["limit"], "time");
}

#[test]
fn the_doctor_checks_an_agent() {
    let world = StandIn::new("codex");
    world.plays(&[world.recorded("turn"), world.accepts(NOTES), world.recorded("logged-out")]);
    let [well, unwell] = [0, 1].map(|_| world.bare(&["doctor", "--agent", "codex"]));
    assert_eq!((well.code, unwell.code), (0, 1), "{}{}", well.out, unwell.out);
    assert_has(&well.out, "codex 99.0.0");
    assert_has(&unwell.out, "codex login");
}

#[test]
fn an_agent_drafts_a_goal() {
    let world = StandIn::new("claude");
    world.plays(&[world.says(&json!({"objective": GOAL, "gates": ["make check"]}).to_string())]);
    assert_has(&world.connected(&[], b"/goal draft make it healthy\n").out, "Gate    make check");
    assert_has(&world.call(0), "make it healthy");
}
