//! pi.

use std::{fs, path::PathBuf, time::Duration};

use serde_json::{Value, json};

use super::{
    calls::{CallResult, Kind, Tool},
    dialect::{Dialect, Facts, Field, Order, Reader, Role, Sign, folder, grant, grant_file, usage, variables},
    trouble::{Cause, Trouble},
};
use crate::{exec::Launch, text};

pub(super) struct Pi;

fn home() -> PathBuf {
    folder("PI_CODING_AGENT_DIR", ".pi/agent")
}

fn session_file(session: &str) -> PathBuf {
    home().join(format!("sessions/untilmet/{session}.jsonl"))
}

impl Dialect for Pi {
    fn facts(&self) -> Facts {
        Facts {
            program: "pi",
            package: "@earendil-works/pi-coding-agent",
            oldest: [1, 11, 0],
            login: "/login in pi",
            renewal: "",
        }
    }

    fn prepare(&self, order: &Order, launch: &mut Launch) -> Result<Box<dyn Reader>, Trouble> {
        grant(launch, &home(), &["sessions"])?;
        grant_file(launch, home().join("auth.json"), "{}");
        (launch.grants.unhidden, launch.grants.lockable) = (vec![home().join("auth.json")], vec![home()]);
        // Any provider may be its own.
        launch.keys = variables(|_| true);
        launch.add(["--mode", "rpc"]);
        order.hand_on(launch, "--model", Some("--thinking"));

        let session = order.session.clone().unwrap_or_else(|| order.key.clone());
        let (file, copy) = (session_file(&session), order.folder.join("fork.jsonl"));
        match (order.role, &order.session) {
            // It would start an empty one, and say nothing.
            (_, Some(_)) if !file.is_file() => return Err(Trouble::new(Cause::NoSession, "its session is gone")),
            (Role::Work, _) => launch.add(["--session".into(), file]),
            (Role::Fork, Some(_)) => fs::copy(file, &copy).map(|_| launch.add(["--session".into(), copy]))?,
            (Role::Fork, None) => launch.add(["--no-session"]),
            (Role::Audit, _) => launch.add(["--no-session", "--no-mcp"]),
        }
        if order.role == Role::Fork {
            launch.add(["--extension".into(), order.file("idle.js", include_str!("idle.js"))?]);
        }
        Ok(Box::new(Lines { session: Some(session), failure: None }))
    }

    fn message(&self, text: &str) -> Option<Value> {
        Some(json!({"type": "prompt", "message": text, "streamingBehavior": "steer"}))
    }

    fn open(&self, session: &str, _: &str) -> Vec<String> {
        vec!["pi".into(), "--session".into(), session_file(session).display().to_string()]
    }
}

struct Lines {
    /// Until it has been told.
    session: Option<String>,
    /// That of the latest reply.
    failure: Option<Trouble>,
}

impl Reader for Lines {
    fn read(&mut self, line: &Value, signs: &mut Vec<Sign>) {
        let (message, update, id) = (&line["message"], &line["assistantMessageEvent"], line["toolCallId"].text());
        match (line["type"].text(), message["role"].text()) {
            ("response", _) if line["success"] == false => {
                signs.push(Sign::End(Err(Trouble::of(line["error"].text()))))
            }
            ("agent_start", _) => signs.extend(self.session.take().map(Sign::Session)),
            ("message_update", _) => match update["type"].text() {
                "text_delta" => signs.push(Sign::Text(update["delta"].text().into())),
                "thinking_delta" => signs.push(Sign::Thinking(update["delta"].text().into())),
                _ => {}
            },
            ("message_end", "user") => signs.push(Sign::Took),
            ("message_end", "assistant") => {
                let has_failed = ["error", "aborted"].contains(&message["stopReason"].text());
                self.failure = has_failed.then(|| Trouble::of(message["errorMessage"].text()));
                let text = Some(message["content"].content()).filter(|text| !text.is_empty() && !has_failed);
                signs.extend(text.map(Sign::Said).into_iter().chain([used(&message["usage"])]));
            }
            ("tool_execution_start", _) => {
                let kind = match line["toolName"].text() {
                    "bash" => Kind::Command,
                    "read" => Kind::Read,
                    "grep" | "find" | "ls" => Kind::Search,
                    "edit" | "write" => Kind::Edit,
                    name if name.starts_with("mcp__") => Kind::Foreign,
                    // A `codemode` script can return anything. The calls in it are told one by one.
                    _ => Kind::Talk,
                };
                signs.push(Sign::Began(id.into(), Tool::new(line["toolName"].text(), &line["args"], kind, "path")));
            }
            ("tool_execution_end", _) => {
                let (result, clean) = (&line["result"], &line["result"]["structuredContent"]);
                let is_command = line["toolName"] == "bash";
                let text = if is_command { clean["output"].as_str() } else { clean.as_str() };
                let call_result = CallResult {
                    text: text.map_or_else(|| result["content"].content(), String::from),
                    failed: line["isError"] == true,
                    exit: clean["exit_code"].as_i64().filter(|_| is_command),
                    diff: result["details"]["patch"].as_str().map(String::from),
                };
                signs.push(Sign::Ended(id.into(), call_result));
            }
            ("compaction_end", _) if line["result"].is_object() => {
                let tokens = |name| line["result"][name].as_u64();
                let tokens = tokens("tokensBefore").zip(tokens("estimatedTokensAfter"));
                signs.extend([used(&line["result"]["usage"]), Sign::Compacted(tokens)]);
            }
            ("auto_retry_start", _) => {
                let reason = text::one_line(line["errorMessage"].text(), 600);
                signs.push(Sign::Retry(Duration::from_millis(line["delayMs"].count()), reason));
            }
            // An extension of the user's waits for an answer.
            ("extension_ui_request", _)
                if ["select", "confirm", "input", "editor"].contains(&line["method"].text()) =>
            {
                signs.push(Sign::Answer(json!({"type": "extension_ui_response", "id": line["id"], "cancelled": true})));
            }
            ("agent_settled", _) => signs.push(Sign::End(self.failure.take().map_or(Ok(()), Err))),
            _ => {}
        }
    }
}

fn used(used: &Value) -> Sign {
    let tokens = usage(&used["input"], &used["cacheRead"], &used["cacheWrite"], used["output"].count());
    // It says 0 for a model whose price it does not know.
    Sign::Used(tokens, used["cost"]["total"].as_f64().filter(|cost| *cost > 0.0))
}
