//! The tools that the worker calls.

mod arguments;
mod bash;
mod closest;
mod custom;
mod files;
mod image;
pub(crate) mod mcp;
mod near_miss;
mod proof;
mod redacted;
mod replace;

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use futures::future::BoxFuture;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

pub(crate) use arguments::command_of;
pub use custom::Tool;
pub(crate) use proof::read_for_proof;

use crate::{
    exec::Shell,
    history::{Call, Image, REMARK},
    provider::ToolSpec,
    worker::Effect,
};

/// What a call came to.
pub(crate) struct ToolOutput {
    pub(crate) text: String,
    pub(crate) ok: bool,
    /// False where the text is the harness's own.
    pub(crate) is_evidence: bool,
    /// The one file that the text speaks of.
    pub(crate) file: Option<PathBuf>,
    pub(crate) diff: Option<String>,
    pub(crate) images: Vec<Image>,
}

impl ToolOutput {
    pub(crate) fn observed(text: String, ok: bool) -> Self {
        Self { text, ok, is_evidence: true, file: None, diff: None, images: Vec::new() }
    }

    /// What a file tool says of its own writing is the harness's word.
    pub(crate) fn is_evidence_of(&self, effect: Effect) -> bool {
        self.is_evidence && (self.file.is_none() || effect == Effect::Reads)
    }

    pub(crate) fn refused(why: &str) -> Self {
        Self { is_evidence: false, ..Self::observed(format!("Error: {why}"), false) }
    }
}

/// A call whose arguments make sense.
pub(crate) enum Action {
    /// The session has a part in running it: it may ask the user, or keep it as a job.
    Command { shell: Arc<Shell>, command: String, timeout: Option<Duration>, background: bool },
    /// It is given the bytes that its result may take. Dropping its future cancels it.
    Task(Effect, Box<dyn FnOnce(usize) -> BoxFuture<'static, ToolOutput> + Send>),
}

impl Action {
    fn task<F>(effect: Effect, run: impl FnOnce(usize) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ToolOutput> + Send + 'static,
    {
        Self::Task(effect, Box::new(|bytes| Box::pin(run(bytes))))
    }
}

/// Tells the model why its call did not run, and how to mend it.
type Correction = String;

/// A tool of any kind: built in, the caller's own, or the one for MCP servers.
pub(crate) trait Callable: Send + Sync {
    fn spec(&self) -> &ToolSpec;

    fn action(&self, arguments: Map<String, Value>) -> Result<Action, Correction>;
}

fn parse<T: DeserializeOwned>(tool: &str, arguments: Map<String, Value>) -> Result<T, Correction> {
    serde_json::from_value(arguments.into()).map_err(|error| format!("Wrong arguments for {tool}: {error}."))
}

#[derive(Clone)]
pub(crate) struct Toolbox {
    tools: Vec<Arc<dyn Callable>>,
    pub(crate) specs: Vec<ToolSpec>,
}

impl Toolbox {
    /// With a shell, it has the built-in tools, less any whose name one of the `others` has.
    pub(crate) fn new(shell: Option<Arc<Shell>>, others: Vec<Arc<dyn Callable>>) -> Self {
        let mut tools = shell.as_ref().map(built_in).unwrap_or_default();
        tools.retain(|tool| others.iter().all(|other| other.spec().name != tool.spec().name));
        tools.extend(others);
        Self { specs: tools.iter().map(|tool| tool.spec().clone()).collect(), tools }
    }

    pub(crate) fn action(&self, call: &Call) -> Result<Action, Correction> {
        let tool = self.tools.iter().find(|tool| tool.spec().name == call.name);
        let tool = tool.ok_or_else(|| near_miss::unknown_tool(&call.name, &self.specs))?;
        let arguments = serde_json::from_str(&call.arguments).ok().filter(|_| !call.broken);
        tool.action(arguments.ok_or("The arguments were not a valid JSON object, so nothing ran.")?)
    }

    /// Whether a reply's text holds a call of one of the tools, which the server should have parsed.
    pub(crate) fn call_in_text(&self, text: &str) -> bool {
        near_miss::is_call(text, &self.specs)
    }
}

fn built_in(shell: &Arc<Shell>) -> Vec<Arc<dyn Callable>> {
    #[derive(Default, Deserialize)]
    struct File {
        tool: Vec<ToolSpec>,
    }
    let tool = |spec: ToolSpec| -> Arc<dyn Callable> {
        match spec.name.as_str() {
            "bash" => Arc::new(bash::Bash(spec, shell.clone())),
            _ => Arc::new(files::FileTool(spec, shell.clone())),
        }
    };
    let file: File = toml::from_str(include_str!("../../prompts/tools.toml")).unwrap_or_default();
    file.tool.into_iter().map(tool).collect()
}

/// Equal for the same call with the same result.
pub(crate) fn fingerprint(call: &Call, result: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    let mut arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    arguments.sort_all_objects();
    (&call.name, arguments.to_string()).hash(&mut hasher);
    result.lines().filter(|line| !line.starts_with(REMARK)).for_each(|line| line.hash(&mut hasher));
    hasher.finish()
}
