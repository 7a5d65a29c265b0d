//! opencode. A plugin, `bridge.js`, prints what it leaves out and keeps its tools idle.

use std::{env, fs, path::PathBuf};

use chrono::DateTime;
use reqwest::Url;
use serde_json::{Value, json};

use super::{
    calls::{CallResult, Kind, Tool},
    dialect::{Dialect, Facts, Field, Order, Reader, Role, Sign, folder, grant, usage, variables},
    trouble::{Cause, Trouble, time_until},
};
use crate::{exec::Launch, text};

const DATABASE: &str = "opencode.db";
const SETTINGS: &str = "OPENCODE_CONFIG_CONTENT";

pub(super) struct Opencode;

fn data() -> PathBuf {
    folder("XDG_DATA_HOME", ".local/share").join("opencode")
}

impl Dialect for Opencode {
    fn facts(&self) -> Facts {
        Facts {
            program: "opencode",
            package: "opencode-ai",
            oldest: [1, 19, 5],
            login: "`opencode auth login`",
            renewal: "",
        }
    }

    fn prepare(&self, order: &Order, launch: &mut Launch) -> Result<Box<dyn Reader>, Trouble> {
        if order.agent.args.iter().any(|arg| arg.starts_with("--pure")) {
            return Err(Trouble::new(Cause::Other, "with --pure its tools would act in a review; leave that out"));
        }
        grant(launch, &data(), &["log", "snapshot", "repos", "tool-output", "untilmet"])?;
        grant(launch, &folder("XDG_STATE_HOME", ".local/state"), &["opencode"])?;
        fs::create_dir_all(folder("XDG_CONFIG_HOME", ".config").join("opencode"))?;
        launch.grants.writable.push(data().join("auth.json"));
        launch.grants.unhidden.push(data().join("auth.json"));
        // Any provider may be its own.
        launch.keys = variables(|_| true);

        // With a database for each session, a fork is a cheap copy.
        let own = data().join("untilmet").join(&order.key);
        match (order.role, &order.session) {
            (_, Some(_)) if !own.join(DATABASE).is_file() => {
                return Err(Trouble::new(Cause::NoSession, "its session is gone"));
            }
            (Role::Work, _) => fs::create_dir_all(&own).map(|()| launch.set("OPENCODE_DB", own.join(DATABASE)))?,
            (_, None) => launch.set("OPENCODE_DB", ":memory:"),
            (_, Some(_)) => {
                for name in [DATABASE.into(), format!("{DATABASE}-wal")].iter().filter(|name| own.join(name).is_file())
                {
                    fs::copy(own.join(name), order.folder.join(name))?;
                }
                launch.set("OPENCODE_DB", order.folder.join(DATABASE));
            }
        }

        let unusable = || Trouble::new(Cause::Other, &format!("{SETTINGS} must be a JSON object"));
        let given = env::var(SETTINGS).ok().filter(|text| !text.trim().is_empty()).unwrap_or("{}".into());
        let mut settings = serde_json::from_str(&given).ok().filter(Value::is_object).ok_or_else(unusable)?;
        let bridge = Url::from_file_path(order.file("bridge.js", include_str!("bridge.js"))?).map(String::from).ok();
        settings["plugin"] = [settings["plugin"].items(), &[json!(bridge)]].concat().into();
        launch.set(SETTINGS, settings.to_string());
        launch.unset("OPENCODE_PURE");
        launch.set(
            "UNTILMET_ROLE",
            match order.role {
                Role::Work => "work",
                Role::Fork => "review",
                Role::Audit => "audit",
            },
        );

        // A title saves it a request.
        launch.add(["run", "--format", "json", "--auto", "--title", "untilmet"]);
        order.hand_on(launch, "--model", Some("--variant"));
        order.session.iter().for_each(|session| launch.add(["--session", session]));
        Ok(Box::new(Lines { resumed: order.session.clone(), ..Lines::default() }))
    }

    fn open(&self, session: &str, key: &str) -> Vec<String> {
        let database = data().join("untilmet").join(key).join(DATABASE);
        vec![format!("OPENCODE_DB={}", database.display()), "opencode".into(), "--session".into(), session.into()]
    }
}

#[derive(Default)]
struct Lines {
    resumed: Option<String>,
    has_bridge: bool,
    /// The text that has come in pieces, and not yet whole.
    streamed: String,
}

impl Reader for Lines {
    fn read(&mut self, line: &Value, signs: &mut Vec<Sign>) {
        let part = &line["part"];
        match line["type"].text() {
            "ready" => {
                self.has_bridge = true;
                signs.extend(self.resumed.take().map(Sign::Session));
            }
            "error" => signs.push(Sign::End(Err(trouble(&line["error"])))),
            "step_start" | "tool_use" | "text" if !self.has_bridge => {
                signs.push(Sign::Abort(Trouble::new(Cause::Other, "it did not load the plugin that untilmet gave it")));
            }
            "session.created" => signs.push(Sign::Session(line["sessionID"].text().into())),
            "delta" if line["kind"] == "reasoning" => signs.push(Sign::Thinking(line["delta"].text().into())),
            "delta" if line["kind"] == "text" => {
                self.streamed += line["delta"].text();
                signs.push(Sign::Text(line["delta"].text().into()));
            }
            // A compaction's summary looks the same, but has not come in pieces.
            "text" => {
                let text = part["text"].text().trim();
                if let Some(at) = self.streamed.find(text).filter(|_| !text.is_empty()) {
                    self.streamed.drain(..at + text.len());
                    signs.push(Sign::Said(text.into()));
                }
            }
            "tool_start" => {
                signs.push(Sign::Began(line["callID"].text().into(), tool(line["tool"].text(), &line["args"])))
            }
            "tool_use" => {
                let (id, state) = (part["callID"].text(), &part["state"]);
                let (detail, failed) = (&state["metadata"], state["status"] != "completed");
                if failed {
                    // One that is refused has not been told to begin.
                    signs.push(Sign::Began(id.into(), tool(part["tool"].text(), &state["input"])));
                }
                let is_silent = part["tool"] == "bash" && state["output"] == "(no output)";
                let text =
                    [&state["error"], &detail["display"]["text"], &state["output"]].into_iter().find_map(Value::as_str);
                let call_result = CallResult {
                    text: text.filter(|_| !is_silent).unwrap_or("").into(),
                    failed,
                    exit: detail["exit"].as_i64().filter(|_| !failed),
                    diff: detail["diff"].as_str().map(String::from),
                };
                signs.push(Sign::Ended(id.into(), call_result));
            }
            "step_finish" => {
                let (tokens, cache) = (&part["tokens"], &part["tokens"]["cache"]);
                let output = tokens["output"].count() + tokens["reasoning"].count();
                let cost = part["cost"].as_f64().filter(|cost| *cost > 0.0);
                signs.push(Sign::Used(usage(&tokens["input"], &cache["read"], &cache["write"], output), cost));
                signs.extend((part["reason"] != "tool-calls").then_some(Sign::End(Ok(()))));
            }
            "session.compacted" => signs.push(Sign::Compacted(None)),
            // It waits out a usage limit by itself.
            "retry" => {
                let next = line["next"].as_i64().and_then(DateTime::from_timestamp_millis);
                signs.push(Sign::Retry(
                    next.map(time_until).unwrap_or_default(),
                    text::one_line(line["message"].text(), 600),
                ));
            }
            _ => {}
        }
    }
}

fn tool(name: &str, arguments: &Value) -> Tool {
    let kind = match name {
        "bash" => Kind::Command,
        "read" => Kind::Read,
        "grep" | "glob" | "webfetch" => Kind::Search,
        "apply_patch" | "edit" | "write" => Kind::Edit,
        // An MCP server's tool is called SERVER_TOOL.
        name if name.contains('_') && !name.starts_with("plan_") => Kind::Foreign,
        _ => Kind::Talk,
    };
    Tool::new(name, arguments, kind, "filePath")
}

fn trouble(error: &Value) -> Trouble {
    let message = error["data"]["message"].as_str().unwrap_or(error["name"].text());
    match error["data"]["statusCode"].as_u64() {
        _ if error["name"] == "ProviderAuthError" => Trouble::new(Cause::LoggedOut, message),
        Some(status) => Trouble::of(&format!("status {status}: {message}")),
        None => Trouble::of(message),
    }
}
