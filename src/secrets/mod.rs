//! Values that must not reach a model, a log or the store.

mod classify;
mod files;
mod formats;
mod matcher;
mod stored;

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::Path,
    sync::{Arc, Mutex},
};

pub(crate) use classify::is_secret_name;
use files::CredentialFiles;
pub(crate) use files::is_dotenv;
use matcher::Matcher;

use crate::{mutex::locked, provider::Presets};

/// What stands in for a secret.
pub const HIDDEN: &str = "[key]";

/// A set of secret values, for redacting them from text.
#[derive(Clone, Default)]
pub struct Secrets {
    values: BTreeMap<String, Class>,
    /// Shared between clones, until one of them is modified.
    cache: Arc<Mutex<Cache>>,
}

/// Each class is also treated as the classes before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    /// Redacted from output, and usable by commands.
    Redacted,
    /// An API key: no command inherits a variable that contains it.
    Withheld,
    /// The credential of the session's own requests: it is never stored.
    Own,
}

#[derive(Default)]
struct Cache {
    files: CredentialFiles,
    /// Built on first use.
    matcher: Option<Arc<Matcher>>,
}

/// The names of the environment's variables that hold a key of any provider.
pub(crate) fn key_variables(presets: &Presets) -> Vec<String> {
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.filter(|name| name.ends_with("_API_KEY") || presets.key_variables().any(|key| key == name)).collect()
}

impl Secrets {
    /// Adds the secrets of the environment, of the user's credential files, and of the `.env` files from `directory`
    /// up to its repository's root. [`hide`](Self::hide) rereads those files when they change.
    pub fn discover(&mut self, directory: Option<&Path>) {
        for (name, value) in env::vars_os() {
            self.add_named(&name.to_string_lossy(), &value.to_string_lossy());
        }
        self.invalidate_cache();
        locked(&self.cache).files.add_sources(directory);
    }

    /// Adds the `value` of the variable `name`, unless it is too short or plain to be a secret, or `name` marks it as
    /// a host, a path or the like. Of a URL, only the credentials are added.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        self.insert(classify::extract_secrets(value, !classify::is_metadata_name(name)), Class::Redacted);
    }

    /// Adds `value` if `name` marks it as a secret, and in any case the credentials embedded in it.
    pub(crate) fn add_named(&mut self, name: &str, value: &str) {
        self.insert(classify::extract_secrets(value, is_secret_name(name)), Class::Redacted);
    }

    pub(crate) fn add_key(&mut self, key: &str, class: Class) {
        self.insert(classify::is_real_key(key).then(|| key.to_owned()), class);
    }

    /// Adds the values that were added to `others`, but not those of the files that it watches.
    pub fn extend(&mut self, others: Self) {
        others.values.into_iter().for_each(|(value, class)| self.insert([value], class));
    }

    fn insert(&mut self, values: impl IntoIterator<Item = String>, class: Class) {
        for value in values {
            if self.values.get(&value).is_none_or(|known| *known < class) {
                self.values.insert(value, class);
                self.invalidate_cache();
            }
        }
    }

    fn invalidate_cache(&mut self) {
        let files = locked(&self.cache).files.clone();
        self.cache = Arc::new(Mutex::new(Cache { files, matcher: None }));
    }

    /// The values of `class` or a later one.
    fn list_keys(&self, class: Class) -> impl Iterator<Item = &str> {
        self.values.iter().filter(move |(_, own)| **own >= class).map(|(value, _)| value.as_str())
    }

    fn get_matcher(&self) -> Arc<Matcher> {
        let Cache { files, matcher } = &mut *locked(&self.cache);
        let build = || Matcher::new(self.values.keys().chain(&files.values).collect::<BTreeSet<_>>()).into();
        Arc::clone(matcher.get_or_insert_with(build))
    }

    /// Rereads the credential files if one has changed.
    pub(crate) fn refresh(&self) {
        let mut cache = locked(&self.cache);
        if cache.files.refresh() {
            cache.matcher = None;
        }
    }

    pub(crate) fn appear_in(&self, text: &str) -> bool {
        self.count_in(text) > 0
    }

    pub(crate) fn count_in(&self, text: &str) -> usize {
        self.get_matcher().find_secrets(text).count()
    }

    /// Whether `text` contains a key that commands must not inherit.
    pub(crate) fn has_withheld_key_in(&self, text: &str) -> bool {
        self.list_keys(Class::Withheld).any(|key| text.contains(key))
    }

    /// Puts [`HIDDEN_KEY`](crate::HIDDEN_KEY) in place of each, and of the part that is left where long text was cut.
    pub fn hide(&self, text: String) -> String {
        self.refresh();
        self.get_matcher().redact(text)
    }

    /// The length of the longest suffix of `text` that is the start of a secret.
    pub(crate) fn measure_partial_suffix(&self, text: &str) -> usize {
        self.get_matcher().measure_partial_suffix(text.as_bytes())
    }
}
