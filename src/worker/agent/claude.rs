//! Claude Code.

use std::time::Duration;

use chrono::DateTime;
use regex_lite::Regex;
use serde_json::{Value, json};

use super::{
    calls::{CallResult, Kind, Tool},
    dialect::{Dialect, Facts, Field, NO_TOOLS, Order, Reader, Role, Sign, beyond, folder, grant, usage, variables},
    trouble::{Cause, Trouble},
};
use crate::{exec::Launch, goal::Usage};

const HEADLESS: &str = "-p --output-format stream-json --verbose --include-partial-messages --input-format stream-json \
    --replay-user-messages --permission-mode bypassPermissions --permission-prompts none";
/// It would try a bad key ten times. An expired login takes two.
const LOGIN_RETRIES: u64 = 2;

pub(super) struct Claude;

impl Dialect for Claude {
    fn facts(&self) -> Facts {
        Facts {
            program: "claude",
            package: "@anthropic-ai/claude-code",
            oldest: [2, 1, 358],
            login: "`claude auth login`",
            renewal: "-p --safe-mode --no-session-persistence --input-format stream-json --output-format stream-json --verbose",
        }
    }

    fn prepare(&self, order: &Order, launch: &mut Launch) -> Result<Box<dyn Reader>, Trouble> {
        let home = folder("CLAUDE_CONFIG_DIR", ".claude");
        let login = home.join(".credentials.json");
        grant(launch, &home, &["projects"])?;
        // Its own sandbox cannot start inside ours.
        let mut settings = json!({"permissions": {"deny": [format!("Read(/{})", login.display())]}});
        if order.is_confined {
            settings["sandbox"] = json!({"enabled": false});
            launch.set("IS_SANDBOX", "1");
        }
        launch.grants.unhidden = vec![login, std::env::home_dir().unwrap_or_default().join("Library/Keychains")];
        launch.keys = variables(|name| name.starts_with("ANTHROPIC_") || name.starts_with("CLAUDE_"));
        // It would stay after its turn for as long as one runs.
        launch.set("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
        launch.add(HEADLESS.split_whitespace());
        order.hand_on(launch, "--model", Some("--effort"));
        order.session.iter().for_each(|session| launch.add(["--resume", session]));
        match order.role {
            Role::Work => {}
            Role::Audit => launch.add(["--no-session-persistence", "--strict-mcp-config"]),
            Role::Fork => {
                launch.add(order.session.iter().map(|_| "--fork-session").chain(["--no-session-persistence"]));
                // Taking tools away would change the prefix. In safe mode no hook runs, and then nobody can be asked.
                let hook = json!({"type": "command", "command": format!("echo '{NO_TOOLS}' >&2; exit 2")});
                settings["hooks"] = json!({"PreToolUse": [{"matcher": "*", "hooks": [hook]}]});
                (settings["disableAllHooks"], settings["permissions"]["ask"]) = (json!(false), json!(["*"]));
            }
        }
        launch.add(["--settings", &settings.to_string()]);
        Ok(Box::<Lines>::default())
    }

    fn message(&self, text: &str) -> Option<Value> {
        // Without the last field, `@path` in the text would pull that file in.
        Some(json!({"type": "user", "message": {"role": "user", "content": text}, "client_composed": true}))
    }

    fn open(&self, session: &str, _: &str) -> Vec<String> {
        ["claude", "--resume", session].map(String::from).into()
    }
}

#[derive(Default)]
struct Lines {
    /// The request that is being answered, and those that have been told since the last result.
    request: Usage,
    counted: Usage,
    reset: Option<i64>,
    /// The calls that have no result yet, in order. One that is still here as a tool waits for an edit before it.
    calls: Vec<Pending>,
}

struct Pending {
    id: String,
    is_own_edit: bool,
    /// Its command may exit 1 and still be called a success.
    is_lenient: bool,
    waiting: Option<Tool>,
}

impl Reader for Lines {
    fn read(&mut self, line: &Value, signs: &mut Vec<Sign>) {
        let is_own = line["parent_tool_use_id"].is_null();
        match (line["type"].text(), line["subtype"].text()) {
            ("system", "init") => signs.push(Sign::Session(line["session_id"].text().into())),
            ("system", "compact_boundary") if is_own => {
                let tokens = |name| line["compact_metadata"][name].as_u64();
                signs.push(Sign::Compacted(tokens("pre_tokens").zip(tokens("post_tokens"))));
            }
            ("system", "api_retry") => {
                let reason = match (line["error"].text(), &line["error_status"]) {
                    // As when the connection drops.
                    ("unknown", Value::Null) => "its provider did not answer".into(),
                    (cause, Value::Null) => cause.to_string(),
                    (cause, status) => format!("{cause} (HTTP {status})"),
                };
                if line["error"] != "authentication_failed" {
                    signs.push(Sign::Retry(Duration::from_millis(line["retry_delay_ms"].count()), reason));
                } else if line["attempt"].count() > LOGIN_RETRIES {
                    signs.push(Sign::Abort(Trouble::new(Cause::LoggedOut, &reason)));
                }
            }
            ("rate_limit_event", _) => {
                let limit = &line["rate_limit_info"];
                self.reset = limit["resetsAt"].as_i64().filter(|_| limit["status"] == "rejected");
            }
            ("stream_event", _) if is_own => self.stream(&line["event"], signs),
            ("assistant", _) if line["error"].is_null() => self.blocks(&line["message"]["content"], is_own, signs),
            ("user", _) if line["isReplay"] == true => signs.push(Sign::Took),
            ("user", _) => {
                let results = line["message"]["content"].items().iter().filter(|block| block["type"] == "tool_result");
                results.for_each(|result| self.result(result, &line["tool_use_result"], signs));
            }
            ("result", _) => self.end(line, signs),
            _ => {}
        }
    }
}

impl Lines {
    fn stream(&mut self, event: &Value, signs: &mut Vec<Sign>) {
        let (delta, used) = (&event["delta"], &event["message"]["usage"]);
        match (event["type"].text(), delta["type"].text()) {
            (_, "text_delta") => signs.push(Sign::Text(delta["text"].text().into())),
            (_, "thinking_delta") => signs.push(Sign::Thinking(delta["thinking"].text().into())),
            ("message_start", _) => {
                self.request = usage(
                    &used["input_tokens"],
                    &used["cache_read_input_tokens"],
                    &used["cache_creation_input_tokens"],
                    0,
                );
            }
            // The last request is told with the result, which has the cost.
            ("message_delta", _) if delta["stop_reason"] == "tool_use" => {
                let request = Usage { output: event["usage"]["output_tokens"].count(), ..self.request };
                self.counted += request;
                signs.push(Sign::Used(request, None));
            }
            _ => {}
        }
    }

    fn blocks(&mut self, blocks: &Value, is_own: bool, signs: &mut Vec<Sign>) {
        for block in blocks.items() {
            if block["type"] == "text" && is_own {
                signs.push(Sign::Said(block["text"].text().into()));
            } else if block["type"] == "tool_use" {
                let kind = match block["name"].text() {
                    "Bash" => Kind::Command,
                    "Read" => Kind::Read,
                    "Grep" | "Glob" => Kind::Search,
                    "Edit" | "Write" | "NotebookEdit" => Kind::Edit,
                    name if name.starts_with("mcp__") => Kind::Foreign,
                    _ => Kind::Talk,
                };
                let lenient = Regex::new(r"(^|[;&|(\n])\s*(grep|rg|diff|find|test|\[)\s");
                self.calls.push(Pending {
                    id: block["id"].text().into(),
                    is_own_edit: is_own && kind == Kind::Edit,
                    is_lenient: lenient.is_ok_and(|lenient| lenient.is_match(block["input"]["command"].text())),
                    waiting: Some(Tool::new(block["name"].text(), &block["input"], kind, "file_path")),
                });
                self.begin(if is_own { "" } else { block["id"].text() }, signs);
            }
        }
    }

    /// It announces all calls of a reply at once, but runs none beside an edit that comes before it.
    fn begin(&mut self, in_any_case: &str, signs: &mut Vec<Sign>) {
        let mut is_held_up = false;
        for call in &mut self.calls {
            let tool = call.waiting.take_if(|_| !is_held_up || call.id == in_any_case);
            signs.extend(tool.map(|tool| Sign::Began(call.id.clone(), tool)));
            is_held_up |= call.is_own_edit;
        }
    }

    /// `detail` has the result without its remarks. A subagent's has none.
    fn result(&mut self, result: &Value, detail: &Value, signs: &mut Vec<Sign>) {
        let (id, failed, content) =
            (result["tool_use_id"].text(), result["is_error"] == true, result["content"].content());
        self.begin(id, signs);
        let Some(call) = self.calls.extract_if(.., |call| call.id == id).next() else { return };
        let (first, rest) = content.split_once('\n').unwrap_or((&content, ""));
        let (text, exit) = match first.strip_prefix("Exit code ").and_then(|code| code.parse().ok()) {
            Some(code) if failed => (rest.into(), Some(code)),
            _ if failed => (content, None),
            _ if detail["stdout"].is_string() => {
                let has_ended = detail["interrupted"] != true && detail["backgroundTaskId"].is_null();
                let streams = ["stdout", "stderr"].map(|name| detail[name].text()).into_iter().flat_map(str::lines);
                let printed: Vec<_> = streams.filter(|line| !line.starts_with("Shell cwd was reset")).collect();
                (printed.join("\n"), has_ended.then_some(detail["returnCodeInterpretation"].is_string().into()))
            }
            _ if detail["file"]["content"].is_string() => (detail["file"]["content"].text().into(), None),
            _ if content == "(Bash completed with no output)" => (String::new(), (!call.is_lenient).then_some(0)),
            _ => (content, (!call.is_lenient).then_some(0)),
        };
        let hunk = |hunk: &Value| {
            let lines: String = hunk["lines"].items().iter().flat_map(|line| [line.text(), "\n"]).collect();
            format!(
                "@@ -{},{} +{},{} @@\n{lines}",
                hunk["oldStart"], hunk["oldLines"], hunk["newStart"], hunk["newLines"]
            )
        };
        let diff = Some(detail["structuredPatch"].items().iter().map(hunk).collect());
        signs.push(Sign::Ended(call.id, CallResult { text, failed, exit, diff }));
        self.begin("", signs);
    }

    fn end(&mut self, line: &Value, signs: &mut Vec<Sign>) {
        // Unlike `usage`, this includes subagents.
        let (mut total, mut cost) = (Usage::default(), 0.0);
        for used in line["model_usage_since_last_result"].as_object().into_iter().flat_map(|models| models.values()) {
            let output = used["outputTokens"].count();
            total +=
                usage(&used["inputTokens"], &used["cacheReadInputTokens"], &used["cacheCreationInputTokens"], output);
            cost += used["costUSD"].as_f64().unwrap_or(0.0);
        }
        signs.push(Sign::Used(beyond(total, std::mem::take(&mut self.counted)), Some(cost)));
        let errors = line["errors"].items().iter().map(Field::text);
        let message = [line["result"].text()].into_iter().chain(errors).collect::<Vec<_>>().join(" ");
        let reset = self.reset.take().and_then(|seconds| DateTime::from_timestamp(seconds, 0));
        signs.push(Sign::End(match (line["is_error"].as_bool(), reset) {
            (Some(false), _) => Ok(()),
            (_, Some(reset)) => Err(Trouble::new(Cause::Limit(reset), &message)),
            _ if line["api_error_status"] == 429 => Err(Trouble::new(Cause::Passing, &message)),
            _ => Err(Trouble::of(&message)),
        }));
    }
}
