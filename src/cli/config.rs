//! The user's folders and `config.toml`.

use std::{
    collections::BTreeMap,
    env, fs, io,
    path::{Path, PathBuf},
};

use etcetera::BaseStrategy;
use serde::Deserialize;
use serde_json::{Map, Value};
use untilmet::{AgentKind, Api, Carrier, Endpoint, Presets, Price, Prompts, SessionStore, StoredSession};

use super::{
    Failure,
    args::{self, Connection, GoalFlags},
    cost,
    settings::current_folder,
};

#[derive(Clone)]
pub(super) struct Home {
    pub(super) config: PathBuf,
    pub(super) data: PathBuf,
}

impl Home {
    pub(super) fn find() -> Result<Self, Failure> {
        if let Some(home) = env::var_os("UNTILMET_HOME").and_then(|home| std::path::absolute(home).ok()) {
            return Ok(Self { config: home.clone(), data: home });
        }
        let folders = etcetera::choose_base_strategy()
            .map_err(|_| Failure::usage("there is no home folder; set UNTILMET_HOME"))?;
        Ok(Self { config: folders.config_dir().join("untilmet"), data: folders.data_dir().join("untilmet") })
    }

    pub(super) fn store() -> Result<SessionStore, Failure> {
        Ok(SessionStore::open(Self::find()?.data)?)
    }

    pub(super) fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// The built-in prompts, with those replaced that the user has a file for.
    pub(super) fn prompts(&self) -> Result<Prompts, Failure> {
        let replacements = [
            ("judge.txt", Prompts::with_judge as fn(_, &str) -> _),
            ("audit.txt", Prompts::with_audit),
            ("continuation.md", Prompts::with_continuation),
        ];
        replacements.into_iter().try_fold(Prompts::default(), |prompts, (name, replace)| {
            let path = self.config.join(name);
            match read_if_there(&path)? {
                Some(template) => replace(prompts, &template).map_err(|error| Failure::in_file(&path, error)),
                None => Ok(prompts),
            }
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    pub(super) agent: Option<AgentKind>,
    provider: Option<String>,
    model: Option<String>,
    base_url: Option<String>,
    api: Option<Api>,
    context_window: Option<u64>,
    carrier: Option<Carrier>,
    max_rounds: Option<std::num::NonZeroU32>,
    max_tokens: Option<toml::Value>,
    max_time: Option<toml::Value>,
    max_cost: Option<toml::Value>,
    pub(super) effort: Option<String>,
    pub(super) pass_env: Vec<String>,
    prices: BTreeMap<String, Price>,
    pub(super) audit: Option<bool>,
    pub(super) audit_model: Option<String>,
    pub(super) audit_provider: Option<String>,
    pub(super) notify: Option<String>,
    pub(super) setup: Option<String>,
    pub(super) allow_write: Vec<PathBuf>,
    pub(super) body: Map<String, Value>,
    pub(super) providers: Presets,
    pub(super) mcp: super::mcp::Entries,
}

impl Config {
    pub(super) fn load(path: &Path) -> Result<Self, Failure> {
        let text = read_if_there(path)?.unwrap_or_default();
        let config: Self = toml::from_str(&text).map_err(|error: toml::de::Error| {
            // The library's own message quotes the line, which may hold a key.
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
            let problem = problem_with(before.rsplit('\n').next().unwrap_or(""), error.message());
            Failure::in_file(path, format!("line {}: {problem}", before.matches('\n').count() + 1))
        })?;
        match config.allow_write.iter().find(|folder| folder.is_relative()) {
            Some(folder) => {
                Err(Failure::in_file(path, format!("allow_write: give {} as an absolute path", folder.display())))
            }
            None => config.limits().map(|_| config).map_err(|error| Failure::in_file(path, error)),
        }
    }

    pub(super) fn connection(&self) -> Connection {
        let Self { provider, model, base_url, api, context_window, carrier, .. } = self;
        let (provider, model, base_url) = (provider.clone(), model.clone(), base_url.clone());
        Connection { provider, model, base_url, api: *api, context_window: *context_window, carrier: *carrier }
    }

    /// The limits of a new goal.
    pub(super) fn limits(&self) -> Result<GoalFlags, String> {
        Ok(GoalFlags {
            max_rounds: self.max_rounds.map(u32::from),
            max_tokens: as_flag("max_tokens", self.max_tokens.as_ref(), args::token_limit)?,
            max_time: as_flag("max_time", self.max_time.as_ref(), args::time)?,
            max_cost: as_flag("max_cost", self.max_cost.as_ref(), cost::limit)?,
            ..GoalFlags::default()
        })
    }

    pub(super) fn priced(&self, endpoint: Endpoint) -> Endpoint {
        self.prices.iter().fold(endpoint, |endpoint, (model, price)| endpoint.with_price(model, *price))
    }
}

/// The parser's `message` about a line that begins with `start`, with the likely remedy.
fn problem_with(start: &str, message: &str) -> String {
    if start.strip_prefix("[prices.").is_some_and(|name| name.contains('.')) {
        return format!(r#"{message}; put a model's name in quotes, as in [prices."gpt-5.2"]"#);
    }
    // It quotes the unknown name, and then the known ones.
    let mut names = message.split('`').skip(1).step_by(2);
    let Some(unknown) = names.next().filter(|_| message.starts_with("unknown field")) else { return message.into() };
    let remedy = match names.find(|name| strsim::damerau_levenshtein(unknown, name) <= 1 + unknown.len() / 8) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if matches!(unknown, "key" | "api_key" | "token") => {
            "a key does not belong in this file. Put it in UNTILMET_API_KEY, or in the provider's variable".into()
        }
        None => return message.into(),
    };
    format!("unknown field `{unknown}`; {remedy}")
}

/// Reads a number or a string by the rules of the key's flag.
fn as_flag<T>(
    key: &str,
    value: Option<&toml::Value>,
    parse: fn(&str) -> Result<T, &'static str>,
) -> Result<Option<T>, String> {
    let text = value.map(|value| match value {
        toml::Value::Integer(number) => number.to_string(),
        toml::Value::Float(number) => number.to_string(),
        other => other.as_str().unwrap_or("").into(),
    });
    text.as_deref().map(parse).transpose().map_err(|error| format!("{key}: {error}"))
}

/// The session that `id` begins; with none, the latest in this folder.
pub(super) fn find_session(store: &SessionStore, id: Option<&str>) -> Result<StoredSession, Failure> {
    Ok(match id {
        Some(id) => store.find(id)?,
        None => store.latest_in(&current_folder()?)?,
    })
}

pub(super) fn read_if_there(path: &Path) -> Result<Option<String>, Failure> {
    match fs::read(path).and_then(|bytes| untilmet::text::decode(&bytes)) {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Failure::unreadable(path, &error)),
    }
}
