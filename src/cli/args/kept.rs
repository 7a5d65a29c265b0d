//! The flags that a resumed session keeps unless they are given again. `--x` and `--no-x` cancel each other.

use std::{ffi::OsString, path::Path, time::Duration};

use clap::{
    Args,
    builder::{PathBufValueParser, TypedValueParser},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use untilmet::{Api, Carrier};

use super::values::{absolute, count, time};
use crate::cli::{agent::AgentFlags, mcp::McpFile};

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::cli) struct KeptFlags {
    /// How long a gate may run [default: 10m]
    #[arg(long, global = true, value_name = "TIME", value_parser = time, help_heading = "Goal")]
    pub(in crate::cli) gate_timeout: Option<Duration>,
    /// Run this command of yours whenever a goal is met or paused
    ///
    /// It runs in bash, in the workspace and outside the sandbox, so name no script that the worker can edit. It gets
    /// the result as JSON on stdin, has a minute, and its output is dropped. It also runs if untilmet is killed, and
    /// then has no keys in its environment. A goal that you clear or replace tells nobody. --notify '' takes back that
    /// of config.toml or of a resumed session.
    #[arg(long, global = true, value_name = "CMD", help_heading = "Session")]
    pub(in crate::cli) notify: Option<String>,
    /// Give the worker the MCP servers of this JSON file, such as .mcp.json
    ///
    /// The file has the usual `mcpServers`. They run outside the sandbox, so a resumed session keeps them only while
    /// the file is unchanged.
    #[arg(long, global = true, value_name = "FILE", value_parser = McpFile::read, help_heading = "Session")]
    pub(in crate::cli) mcp_config: Option<McpFile>,
    #[command(flatten, next_help_heading = "Agent")]
    #[serde(flatten)]
    pub(in crate::cli) agent: AgentFlags,
    #[command(flatten, next_help_heading = "Model")]
    #[serde(flatten)]
    pub(in crate::cli) connection: Connection,
    /// How hard the model thinks, such as low, medium or high
    ///
    /// The levels are none, minimal, low, medium, high, xhigh and max; `default` leaves it to the provider. An agent
    /// has its own. It is sent as reasoning_effort (chat), reasoning.effort (responses), or adaptive thinking with
    /// output_config.effort (anthropic), where older models get 1/16, 1/4 or 1/2 of their output limit to think in.
    /// Another --audit-model is sent no level.
    #[arg(long, global = true, value_name = "LEVEL")]
    pub(in crate::cli) effort: Option<String>,
    /// Send a request again after this much silence [default: 30m to the first token, then 10m]
    #[arg(long, global = true, hide_short_help = true, value_name = "TIME", value_parser = time)]
    pub(in crate::cli) idle_timeout: Option<Duration>,
    #[command(flatten, next_help_heading = "Audit")]
    #[serde(flatten)]
    pub(in crate::cli) auditing: AuditFlags,
    #[command(flatten, next_help_heading = "Sandbox")]
    #[serde(flatten)]
    pub(in crate::cli) sandbox: SandboxFlags,
}

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::cli) struct AuditFlags {
    /// The model that tries to break the finished work [default: the worker's]
    #[arg(long, global = true, value_name = "NAME")]
    pub(in crate::cli) audit_model: Option<String>,
    /// That model's provider [default: the worker's]
    ///
    /// It gets the key in its own variable, never the worker's.
    #[arg(long, global = true, value_name = "NAME")]
    pub(in crate::cli) audit_provider: Option<String>,
    /// Skip the audit: gates and proof alone decide
    #[arg(long, global = true, conflicts_with_all = ["audit", "audit_model", "audit_provider"])]
    pub(in crate::cli) no_audit: bool,
    /// Take back the --no-audit of a resumed session, or `audit = false` in config.toml
    #[arg(long, global = true, hide_short_help = true)]
    pub(in crate::cli) audit: bool,
}

#[derive(Args, Clone, Default, Serialize, Deserialize)]
pub(in crate::cli) struct Connection {
    /// Who serves the model, such as anthropic, openai or ollama
    ///
    /// One of anthropic, azure, deepseek, gemini, groq, llamacpp, lmstudio, mistral, moonshot, ollama, openai,
    /// openrouter, sglang, vllm, xai and zai, or one from config.toml. The key is read from UNTILMET_API_KEY, or else
    /// from the provider's usual variable, such as ANTHROPIC_API_KEY.
    #[arg(long, global = true, value_name = "NAME")]
    pub(in crate::cli) provider: Option<String>,
    /// The model [default: the server's, if it has only one]
    #[arg(long, global = true, value_name = "NAME")]
    pub(in crate::cli) model: Option<String>,
    /// Any other server, such as http://127.0.0.1:8080/v1
    ///
    /// Its key, if it needs one, goes in UNTILMET_API_KEY. Other processes can see a key that you put in the URL.
    #[arg(long, global = true, value_name = "URL")]
    pub(in crate::cli) base_url: Option<String>,
    /// The server's API: chat, responses or anthropic [default: the provider's, or chat]
    #[arg(long, global = true, hide_possible_values = true, value_name = "API")]
    pub(in crate::cli) api: Option<Api>,
    /// How many tokens the model can read at once [default: what the server reports]
    ///
    /// The history is summarised before it fills this window. Without the flag that also happens by 200,000 tokens,
    /// since every step pays for the whole history. The flag does not change the server's own window.
    #[arg(long, global = true, hide_short_help = true, value_name = "N", value_parser = count)]
    pub(in crate::cli) context_window: Option<u64>,
    /// How untilmet's own messages reach the model: auto, user or tool [default: auto]
    ///
    /// `user` sends a user message, after which many servers drop the model's earlier reasoning, and the cache with it.
    /// `tool` sends the result of a call named goal_review, which keeps both. But the kept reasoning is billed again
    /// with each request, so `auto` picks the cheaper way after each turn. It falls back to `user` if the server refuses
    /// `tool`, or the review twice gives no verdict through it.
    #[arg(long, global = true, hide_short_help = true, hide_possible_values = true, value_name = "WAY")]
    pub(in crate::cli) carrier: Option<Carrier>,
}

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::cli) struct SandboxFlags {
    /// Let commands write to this folder too; may be repeated
    ///
    /// They can already write to the workspace, temp folders and build caches. Naming a hidden folder, such as ~/.aws,
    /// unhides it. Naming one that holds it, such as ~, keeps it unreadable but lets it be overwritten, and new files
    /// directly in DIR cannot be read back.
    #[arg(long, global = true, value_name = "DIR", value_parser = PathBufValueParser::new().try_map(absolute))]
    pub(in crate::cli) allow_write: Vec<OsString>,
    /// Let commands see this variable, though it looks like a key; may be repeated
    ///
    /// A variable that holds untilmet's own key is never passed.
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',')]
    pub(in crate::cli) pass_env: Vec<String>,
    /// Cut commands off from the network, localhost included
    #[arg(long, global = true, conflicts_with = "no_sandbox")]
    pub(in crate::cli) no_network: bool,
    /// Let commands do whatever you can
    #[arg(long, global = true)]
    pub(in crate::cli) no_sandbox: bool,
    /// Take back the --allow-write of a resumed session
    #[arg(long, global = true, hide_short_help = true, conflicts_with = "allow_write")]
    no_allow_write: bool,
    /// Take back the --pass-env of a resumed session
    #[arg(long, global = true, hide_short_help = true, conflicts_with = "pass_env")]
    no_pass_env: bool,
    /// Take back the --no-network of a resumed session
    #[arg(long, global = true, hide_short_help = true, conflicts_with = "no_network")]
    network: bool,
    /// Take back the --no-sandbox of a resumed session
    #[arg(long, global = true, hide_short_help = true, conflicts_with = "no_sandbox")]
    sandbox: bool,
}

impl KeptFlags {
    /// These flags, and those of `stored` that are neither given again nor cancelled.
    pub(in crate::cli) fn over(&self, stored: &Self) -> Self {
        let (given, mut all) = (json!(self), json!(stored));
        let is_given = |value: &Value| ![json!(null), json!(false), json!([])].contains(value);
        if let (Value::Object(given), Some(all)) = (given, all.as_object_mut()) {
            for (name, value) in given.into_iter().filter(|(_, value)| is_given(value)) {
                all.remove(&name.strip_prefix("no_").map_or_else(|| format!("no_{name}"), str::to_owned));
                all.insert(name, value);
            }
        }
        let mut flags: Self = serde_json::from_value(all).unwrap_or_else(|_| self.clone());
        // Only the sandbox can cut the network.
        flags.sandbox.no_sandbox &= !self.sandbox.no_network;
        flags.auditing.no_audit &= self.auditing.audit_model.is_none() && self.auditing.audit_provider.is_none();
        flags
    }

    /// Where these flags are less safe than those that were `given` would suggest.
    pub(in crate::cli) fn warnings(&self, given: &Self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.auditing.no_audit && !given.auditing.no_audit {
            warnings.push("The session keeps --no-audit. --audit takes it back.".into());
        }
        if self.notify.as_ref().is_some_and(|command| !command.trim().is_empty()) && given.notify.is_none() {
            warnings.push("The session keeps its --notify command. --notify '' takes it back.".into());
        }
        let (all, given) = (&self.sandbox, &given.sandbox);
        if all.no_sandbox && !given.no_sandbox {
            warnings.push("The session keeps --no-sandbox: commands run unconfined. --sandbox takes it back.".into());
        }
        if all.pass_env != given.pass_env {
            let names = all.pass_env.join(", ");
            warnings.push(format!("The session keeps --pass-env for {names}. --no-pass-env takes it back."));
        }
        if all.no_sandbox && all.no_network {
            warnings.push("The session's --no-network does not hold without the sandbox.".into());
        }
        if !all.no_sandbox && all.allow_write != given.allow_write {
            let folders: Vec<_> =
                all.allow_write.iter().map(|folder| Path::new(folder).display().to_string()).collect();
            warnings.push(format!(
                "The session keeps --allow-write for {}. --no-allow-write takes it back.",
                folders.join(", ")
            ));
        }
        warnings
    }
}
