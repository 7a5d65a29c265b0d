//! MCP servers as the user names them: in `config.toml`, or in the file of `--mcp-config`.

use std::{collections::BTreeMap, env, fs, path::Path, sync::LazyLock, time::Duration};

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use untilmet::{McpServer, Secrets};

use super::{Failure, args, logging};

/// The keys that both kinds of file have.
const KEYS: [&str; 8] = ["command", "args", "env", "url", "headers", "timeout", "type", "disabled"];
/// Other programs give a bare timeout in seconds or in milliseconds. From here on it is the second.
const LEAST_MILLISECONDS: u64 = 1000;

pub(super) type Entries = BTreeMap<String, Entry>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Entry {
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    timeout: Value,
    r#type: String,
    disabled: bool,
}

/// The file of `--mcp-config`. A session keeps its name and digest, and none of the tokens that it may hold.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct McpFile {
    path: String,
    digest: Vec<u8>,
    #[serde(skip)]
    entries: Entries,
}

impl McpFile {
    pub(super) fn read(path: &str) -> Result<Self, String> {
        let path = std::path::absolute(path).map_err(|error| error.to_string())?;
        let text = fs::read(&path).and_then(|bytes| untilmet::text::decode(&bytes));
        let text = text.map_err(|error| format!("it cannot be read: {error}"))?;
        let mut json: Value = serde_json::from_str(&text).map_err(|error| format!("it is not JSON: {error}"))?;
        let servers = json.get_mut("mcpServers").and_then(Value::as_object_mut);
        let entry = |(name, mut entry): (String, Value)| {
            // The file is shared with other programs, which have keys of their own.
            entry.as_object_mut().into_iter().for_each(|keys| keys.retain(|key, _| KEYS.contains(&key.as_str())));
            let entry = serde_json::from_value(entry).map_err(|error| format!("the server {name}: {error}"))?;
            Ok::<_, String>((name, entry))
        };
        let servers = std::mem::take(servers.ok_or("it has no object `mcpServers`")?);
        let entries = servers.into_iter().map(entry).collect::<Result<_, _>>()?;
        Ok(Self { path: path.to_string_lossy().into(), digest: Sha256::digest(text).to_vec(), entries })
    }

    /// The file of a resumed session. A worker may have changed it, to have a command run outside the sandbox.
    fn read_unchanged(&self) -> Result<Self, String> {
        let again = Path::new(&self.path).is_file().then(|| Self::read(&self.path).ok()).flatten();
        again.filter(|again| again.digest == self.digest).ok_or_else(|| {
            format!(
                "{} has changed, so its MCP servers are left out. Check it, and give --mcp-config again.",
                self.path
            )
        })
    }
}

/// The servers that are named for a session.
#[derive(Clone)]
pub(super) struct Choice {
    entries: Entries,
    pub(super) warning: Option<String>,
}

impl Choice {
    /// An entry of the file that is `given`, or else of the one that the session has `kept`, replaces the config's.
    pub(super) fn new(mut entries: Entries, given: Option<&McpFile>, kept: Option<&McpFile>) -> Self {
        let file = given.cloned().map(Ok).or_else(|| kept.map(McpFile::read_unchanged)).transpose();
        let warning = file.map(|file| entries.extend(file.into_iter().flat_map(|file| file.entries))).err();
        Self { entries, warning }
    }

    pub(super) fn for_agent(self) -> Self {
        let warning = "An agent does not get untilmet's MCP servers. Name them in its own settings.";
        Self { entries: Entries::new(), warning: (!self.entries.is_empty()).then(|| warning.into()) }
    }

    pub(super) fn servers(&self) -> Result<Vec<McpServer>, Failure> {
        let server = |(name, entry): (&String, &Entry)| {
            entry.server(name).map_err(|why| Failure::usage(format!("the MCP server {name}: {why}")))
        };
        self.entries.iter().filter(|(_, entry)| !entry.disabled).map(server).collect()
    }
}

impl Entry {
    fn server(&self, name: &str) -> Result<McpServer, String> {
        let mut secrets = Secrets::default();
        let mut expand = |text: &str| expand(text, &mut secrets);
        let pairs = if self.command.is_some() { &self.env } else { &self.headers };
        let pairs: Result<Vec<_>, String> =
            pairs.iter().map(|(name, value)| Ok((name.clone(), expand(value)?))).collect();
        let server = match (&self.command, &self.url) {
            _ if self.r#type == "sse" => return Err("the old `sse` transport is not spoken; use its `http` URL".into()),
            (Some(command), None) => {
                let arguments: Result<Vec<_>, _> = self.args.iter().map(|argument| expand(argument)).collect();
                McpServer::stdio(name, &expand(command)?, arguments?, pairs?)
            }
            (None, Some(url)) => match expand(url)? {
                url if url.starts_with("http://") || url.starts_with("https://") => McpServer::http(name, &url, pairs?),
                _ => return Err("its `url` must begin with http:// or https://".into()),
            },
            _ => return Err("give either `command` or `url`".into()),
        };
        let server = server.with_secrets(secrets);
        logging::redact_secrets(server.collect_secrets());
        Ok(match self.timeout.as_u64() {
            _ if self.timeout.is_null() => server,
            Some(millis @ LEAST_MILLISECONDS..) => server.with_timeout(Duration::from_millis(millis)),
            Some(seconds @ 1..) => server.with_timeout(Duration::from_secs(seconds)),
            _ => server.with_timeout(
                args::time(self.timeout.as_str().unwrap_or("")).map_err(|why| format!("timeout: {why}"))?,
            ),
        })
    }
}

/// Fills in each `${NAME}` and `${NAME:-default}`, and adds the variables' values to `secrets`.
fn expand(text: &str, secrets: &mut Secrets) -> Result<String, String> {
    static REFERENCE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\$\{(\w+)(?::-([^}]*))?\}").ok());
    let (mut expanded, mut done) = (String::new(), 0);
    for found in REFERENCE.iter().flat_map(|reference| reference.captures_iter(text)) {
        let (name, place) = (&found[1], found.get(0).map_or(done..done, |whole| whole.range()));
        if name == "UNTILMET_API_KEY" {
            return Err(format!("no server is given {name}; give it a key of its own"));
        }
        let default = found.get(2).map(|default| default.as_str().to_owned());
        let value = env::var(name).ok().filter(|value| !value.is_empty() || default.is_none());
        value.iter().for_each(|value| secrets.add_variable(name, value));
        expanded += &text[done..place.start];
        expanded += &value.or(default).ok_or_else(|| format!("the variable {name} is not set"))?;
        done = place.end;
    }
    Ok(expanded + &text[done..])
}
