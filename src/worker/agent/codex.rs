//! Codex.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    calls::{CallResult, Kind, Tool},
    dialect::{Dialect, Facts, Field, NO_TOOLS, Order, Reader, Role, Sign, folder, grant, grant_file, variables},
    trouble::{Cause, Trouble},
};
use crate::{exec::Launch, goal::Usage};

/// What it says of an address that is no URL, such as the one that it is given for renewing its login.
const NO_RENEWAL: &str = "builder error";

pub(super) struct Codex;

impl Dialect for Codex {
    fn facts(&self) -> Facts {
        Facts {
            program: "codex",
            package: "@openai/codex",
            oldest: [0, 177, 4],
            login: "`codex login`",
            renewal: "mcp list --json",
        }
    }

    fn prepare(&self, order: &Order, launch: &mut Launch) -> Result<Box<dyn Reader>, Trouble> {
        let home = folder("CODEX_HOME", ".codex");
        grant(launch, &home, &["sessions", "thread-writer-locks", "tmp", "untilmet"])?;
        grant_file(launch, home.join("installation_id"), "");
        launch.grants.unhidden.push(home.join("auth.json"));
        let config = fs::read_to_string(home.join("config.toml")).unwrap_or_default();
        let is_named = |name: &str| config.contains(name) || order.agent.args.iter().any(|arg| arg.contains(name));
        launch.keys = variables(|name| name.starts_with("OPENAI_") || name.starts_with("CODEX_") || is_named(name));
        if order.is_confined {
            // It would spend its refresh token, and could not save the new one.
            launch.set("CODEX_REFRESH_TOKEN_URL_OVERRIDE", "off");
        }

        // Its own sandbox cannot start inside ours. Its databases would lie beside its settings, which stay read-only.
        launch.add(["exec", "--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]);
        launch.add(["-c", &format!("sqlite_home={}", json!(home.join("untilmet").to_string_lossy()))]);
        order
            .agent
            .effort
            .iter()
            .for_each(|level| launch.add(["-c", &format!("model_reasoning_effort={}", json!(level))]));
        order.hand_on(launch, "--model", None);
        if order.role == Role::Fork {
            // Its read-only mode would change the tools, and so the prefix.
            let hook = format!(r#"{{type="command",command="echo {NO_TOOLS} >&2; exit 2"}}"#);
            let hooks = format!(r#"hooks.PreToolUse=[{{matcher="*",hooks=[{hook}]}}]"#);
            launch.add(["--enable", "hooks", "--dangerously-bypass-hook-trust", "-c", &hooks]);
        } else if order.role == Role::Audit {
            let config: Value = toml::from_str(&config).unwrap_or_default();
            let servers = config["mcp_servers"].as_object().into_iter().flat_map(|servers| servers.keys());
            servers.for_each(|name| launch.add(["-c", &format!("mcp_servers.{name}.enabled=false")]));
        }
        match (order.role, &order.session) {
            (Role::Work, None) => {}
            (Role::Work, Some(session)) => launch.add(["resume", session]),
            (_, None) => launch.add(["--ephemeral"]),
            (_, Some(session)) => launch.add(["fork", "--ephemeral", session]),
        }
        launch.add(["-"]);
        let log = (order.role == Role::Work).then(|| Log::new(home.join("sessions"), order.session.as_deref()));
        Ok(Box::new(Lines { log, open: Vec::new() }))
    }

    fn open(&self, session: &str, _: &str) -> Vec<String> {
        ["codex", "resume", session].map(String::from).into()
    }
}

struct Lines {
    log: Option<Log>,
    /// The calls that have begun.
    open: Vec<String>,
}

impl Reader for Lines {
    fn read(&mut self, line: &Value, signs: &mut Vec<Sign>) {
        self.log.iter_mut().for_each(|log| log.read(signs));
        let item = &line["item"];
        match (line["type"].text(), item["type"].text()) {
            ("thread.started", _) => {
                self.log.iter_mut().for_each(|log| log.thread = line["thread_id"].text().into());
                signs.push(Sign::Session(line["thread_id"].text().into()));
            }
            ("item.completed", "reasoning") => signs.push(Sign::Thinking(format!("{}\n", item["text"].text()))),
            ("item.completed", "agent_message") => {
                signs.extend([Sign::Text, Sign::Said].map(|sign| sign(item["text"].text().into())));
            }
            ("item.started", _) => self.begin(item, signs),
            ("item.completed", _) => {
                self.begin(item, signs);
                let ended = self.open.extract_if(.., |id| item["id"] == **id).next();
                signs.extend(ended.map(|id| Sign::Ended(id, call_result(item))));
            }
            ("error", _) if line["message"].text().contains(NO_RENEWAL) => {
                signs.push(Sign::Abort(Trouble::new(
                    Cause::LoggedOut,
                    "its login has expired, or its base URL is none",
                )));
            }
            ("error", _) if line["message"].text().starts_with("Reconnecting") => {
                let Trouble { cause, message } = Trouble::of(line["message"].text());
                signs.extend((cause != Cause::LoggedOut).then_some(Sign::Retry(Duration::ZERO, message)));
            }
            ("turn.completed", _) => {
                signs.extend([total(&line["usage"]), Some(Sign::End(Ok(())))].into_iter().flatten())
            }
            ("turn.failed", _) => signs.push(Sign::End(Err(Trouble::of(line["error"]["message"].text())))),
            _ => {}
        }
    }
}

impl Lines {
    fn begin(&mut self, item: &Value, signs: &mut Vec<Sign>) {
        let (name, arguments, kind) = match item["type"].text() {
            _ if self.open.iter().any(|id| item["id"] == *id) => return,
            "command_execution" => ("bash".into(), json!({"command": script(item["command"].text())}), Kind::Command),
            "file_change" => ("patch".into(), json!({"path": item["changes"][0]["path"]}), Kind::Edit),
            "mcp_tool_call" => {
                (format!("{}.{}", item["server"].text(), item["tool"].text()), item["arguments"].clone(), Kind::Foreign)
            }
            "collab_tool_call" => {
                // A subagent's calls are not told.
                signs.push(Sign::Unwatched);
                (item["tool"].text().into(), json!({"prompt": item["prompt"]}), Kind::Talk)
            }
            _ => return,
        };
        self.open.push(item["id"].text().into());
        signs.push(Sign::Began(item["id"].text().into(), Tool::new(&name, &arguments, kind, "path")));
    }
}

/// The command as the model wrote it, without the shell around it.
fn script(command: &str) -> String {
    match shlex::split(command).as_deref() {
        Some([shell, flags, script]) if shell.ends_with("sh") && ["-c", "-lc"].contains(&flags.as_str()) => {
            script.clone()
        }
        _ => command.into(),
    }
}

fn call_result(item: &Value) -> CallResult {
    let text = match item["type"].text() {
        "command_execution" => item["aggregated_output"].text().into(),
        "mcp_tool_call" => item["result"]["content"].content() + item["error"]["message"].text(),
        _ => item["status"].text().into(),
    };
    CallResult { text, failed: item["status"] != "completed", exit: item["exit_code"].as_i64(), diff: None }
}

fn total(usage: &Value) -> Option<Sign> {
    let (input, cached) = (usage["input_tokens"].as_u64()?, usage["cached_input_tokens"].as_u64());
    Some(Sign::Total(Usage { input, cached, output: usage["output_tokens"].count() }))
}

/// Its own log of the thread. Nothing else tells of a compaction, or of tokens before the turn has ended.
struct Log {
    folder: PathBuf,
    thread: String,
    file: Option<BufReader<File>>,
    line: Vec<u8>,
}

impl Log {
    fn new(folder: PathBuf, thread: Option<&str>) -> Self {
        let file = thread.and_then(|thread| find(&folder, thread));
        let file = file.and_then(|mut file| file.seek(SeekFrom::End(0)).map(|_| file).ok());
        Self { folder, thread: String::new(), file, line: Vec::new() }
    }

    fn read(&mut self, signs: &mut Vec<Sign>) {
        if self.file.is_none() && !self.thread.is_empty() {
            self.file = find(&self.folder, &self.thread);
        }
        while let Some(Ok(1..)) = self.file.as_mut().map(|file| file.read_until(b'\n', &mut self.line))
            && self.line.ends_with(b"\n")
        {
            let line: Value = serde_json::from_slice(&std::mem::take(&mut self.line)).unwrap_or_default();
            signs.extend((line["type"] == "compacted").then_some(Sign::Compacted(None)));
            signs.extend(total(&line["payload"]["info"]["total_token_usage"]));
        }
    }
}

/// The logs are sorted into folders by date, so the latest are looked at first.
fn find(folder: &Path, thread: &str) -> Option<BufReader<File>> {
    let mut walk = ignore::WalkBuilder::new(folder);
    let mut files = walk.standard_filters(false).sort_by_file_name(|one, other| other.cmp(one)).build().flatten();
    let is_it = |file: &ignore::DirEntry| {
        file.file_type().is_some_and(|form| form.is_file())
            && file.file_name().to_string_lossy().ends_with(&format!("{thread}.jsonl"))
    };
    File::open(files.find(is_it)?.path()).ok().map(BufReader::new)
}
