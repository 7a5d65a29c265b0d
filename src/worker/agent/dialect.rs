//! All that differs between agents: how one is started, and what its lines mean.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::Value;

use super::{
    Agent,
    calls::{CallResult, Tool},
    trouble::Trouble,
};
use crate::{exec::Launch, goal::Usage};

pub(super) const NO_TOOLS: &str = "No tool runs in a review.";

pub(super) trait Dialect: Sync {
    fn facts(&self) -> Facts;

    /// May block. Fills in `launch`, and makes the files that it needs.
    fn prepare(&self, order: &Order, launch: &mut Launch) -> Result<Box<dyn Reader>, Trouble>;

    /// `text` as a line of input. An agent with none reads its input to the end, and takes no message after that.
    fn message(&self, _text: &str) -> Option<Value> {
        None
    }

    /// The words of the command with which the user opens a session. `key` is that of [`Order`].
    fn open(&self, session: &str, key: &str) -> Vec<String>;
}

pub(super) struct Facts {
    pub(super) program: &'static str,
    pub(super) package: &'static str,
    /// The oldest version whose reviews were seen to keep its tools idle.
    pub(super) oldest: [u64; 3],
    /// Worded to follow "Log in with".
    pub(super) login: &'static str,
    /// Arguments with which it renews its login, and calls no model. Empty if it can do that in the sandbox.
    pub(super) renewal: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Work,
    /// No tool may act, and the session must stay as it is.
    Fork,
    /// A session that is not kept, with no MCP server.
    Audit,
}

pub(super) struct Order {
    pub(super) agent: Agent,
    pub(super) role: Role,
    /// The agent's session to go on with, or to fork.
    pub(super) session: Option<String>,
    /// Names the files that the agent keeps for us.
    pub(super) key: String,
    /// An empty folder that lasts as long as the process.
    pub(super) folder: PathBuf,
    pub(super) is_confined: bool,
}

impl Order {
    /// Hands on the user's choices, with the agent's flags for them. Forks need the same, or they lose the cache.
    pub(super) fn hand_on(&self, launch: &mut Launch, model_flag: &str, effort_flag: Option<&str>) {
        self.agent.model.iter().for_each(|model| launch.add([model_flag, model]));
        self.agent.effort.as_deref().zip(effort_flag).into_iter().for_each(|(level, flag)| launch.add([flag, level]));
        launch.add(&self.agent.args);
    }

    /// Writes a file for this process alone.
    pub(super) fn file(&self, name: &str, content: &str) -> io::Result<PathBuf> {
        let path = self.folder.join(name);
        fs::write(&path, content).map(|()| path)
    }
}

/// Reads the lines of one process, on a thread that may block.
pub(super) trait Reader: Send {
    fn read(&mut self, line: &Value, signs: &mut Vec<Sign>);
}

/// What a line means.
pub(super) enum Sign {
    Session(String),
    /// A message has entered its history.
    Took,
    Text(String),
    Thinking(String),
    /// A whole piece of text. The last one is its answer.
    Said(String),
    Began(String, Tool),
    Ended(String, CallResult),
    /// From now on files may change with no call being told.
    Unwatched,
    /// More has been written than was read, and may tell of later calls.
    Behind,
    /// With the cost in dollars, if it tells that.
    Used(Usage, Option<f64>),
    /// The tokens of its whole session.
    Total(Usage),
    Compacted(Option<(u64, u64)>),
    Retry(Duration, String),
    /// It waits for this line.
    Answer(Value),
    /// How the turn ends, unless more follows.
    End(Result<(), Trouble>),
    /// It must not go on.
    Abort(Trouble),
}

impl Sign {
    pub(super) fn is_from_the_model(&self) -> bool {
        matches!(self, Self::Text(_) | Self::Thinking(_) | Self::Said(_) | Self::Began(..) | Self::End(Ok(())))
    }
}

/// Reads the fields of a line, which may be missing or of another type.
pub(super) trait Field {
    fn text(&self) -> &str;
    fn count(&self) -> u64;
    fn items(&self) -> &[Value];
    /// A string, or the text blocks of a list.
    fn content(&self) -> String;
}

impl Field for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or("")
    }

    fn count(&self) -> u64 {
        // Small enough that no sum of a few overflows.
        self.as_u64().unwrap_or(0).min(u32::MAX.into())
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn content(&self) -> String {
        let blocks = self.items().iter().filter(|block| block["type"] == "text").map(|block| block["text"].text());
        self.as_str().into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
    }
}

/// From counts of input that do not overlap.
pub(super) fn usage(uncached: &Value, read: &Value, written: &Value, output: u64) -> Usage {
    Usage { input: uncached.count() + read.count() + written.count(), cached: Some(read.count()), output }
}

/// What `total` has beyond `counted`.
pub(super) fn beyond(total: Usage, counted: Usage) -> Usage {
    Usage {
        input: total.input.saturating_sub(counted.input),
        cached: total.cached.map(|cached| cached.saturating_sub(counted.cached.unwrap_or(0))),
        output: total.output.saturating_sub(counted.output),
    }
}

/// The folder that `variable` names, or else `default` in the home folder.
pub(super) fn folder(variable: &str, default: &str) -> PathBuf {
    let named = env::var_os(variable).filter(|path| !path.is_empty()).and_then(|path| std::path::absolute(path).ok());
    named.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(default))
}

/// Lets the agent write these folders, which it could not make from inside the sandbox.
pub(super) fn grant(launch: &mut Launch, parent: &Path, names: &[&str]) -> io::Result<()> {
    names.iter().map(|name| parent.join(name)).try_for_each(|folder| {
        let private = fs::DirBuilder::new().mode(0o700).recursive(true).create(&folder);
        private.map(|()| launch.grants.writable.push(folder))
    })
}

/// Lets the agent write a file, which is made with `content` if it is missing.
pub(super) fn grant_file(launch: &mut Launch, file: PathBuf, content: &str) {
    let made = fs::File::options().write(true).create_new(true).mode(0o600).open(&file);
    _ = made.and_then(|mut made| made.write_all(content.as_bytes()));
    launch.grants.writable.push(file);
}

/// The names of the environment's variables that `is_its_own` accepts.
pub(super) fn variables(is_its_own: impl Fn(&str) -> bool) -> Vec<OsString> {
    env::vars_os().map(|(name, _)| name).filter(|name| OsStr::to_str(name).is_some_and(&is_its_own)).collect()
}
