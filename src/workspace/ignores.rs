//! Git's ignore rules: as they are now, or frozen as they were when a goal was set.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use serde::{Deserialize, Serialize};

use crate::{mutex::locked, repository};

const MAX_RULE_FILE_BYTES: u64 = 4 << 20;

/// Its paths are relative to the root.
pub(super) struct IgnoreRules {
    root: PathBuf,
    /// By directory. `None` for one with no rules.
    layers: Mutex<HashMap<OsString, Option<Arc<Layer>>>>,
    /// Once set, no file of rules is read.
    is_frozen: bool,
}

struct Layer {
    source: RuleSource,
    matcher: Gitignore,
}

/// The rules that one directory adds.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RuleSource {
    directory: OsString,
    text: String,
    /// The directory is a repository's root, so the rules above it do not apply.
    is_repository: bool,
}

impl IgnoreRules {
    /// Reads each directory's rules when they are first needed.
    pub(super) fn read_lazily(root: &Path) -> Self {
        Self { root: root.into(), layers: Mutex::default(), is_frozen: false }
    }

    pub(super) fn frozen(root: &Path, sources: Vec<RuleSource>) -> Self {
        let layers = sources.into_iter().map(|source| (source.directory.clone(), Some(Layer::new(source))));
        Self { root: root.into(), layers: Mutex::new(layers.collect()), is_frozen: true }
    }

    /// The rules that have been read.
    pub(super) fn sources(&self) -> Vec<RuleSource> {
        locked(&self.layers).values().flatten().map(|layer| layer.source.clone()).collect()
    }

    /// Whether a rule ignores `path` or a directory that holds it.
    pub(super) fn ignores(&self, path: &Path, is_directory: bool) -> bool {
        self.matches(path, is_directory) || path.ancestors().skip(1).any(|directory| self.matches(directory, true))
    }

    /// Whether a rule ignores `path` itself.
    pub(super) fn matches(&self, path: &Path, is_directory: bool) -> bool {
        for directory in path.ancestors().skip(1) {
            let Some(layer) = self.load(directory) else { continue };
            let matched = layer.matcher.matched(path.trim_prefix(directory), is_directory);
            if !matched.is_none() || layer.source.is_repository {
                return matched.is_ignore();
            }
        }
        false
    }

    /// Reads the rules of `directory` now, unless that has been done.
    pub(super) fn preload(&self, directory: &Path) {
        self.load(directory);
    }

    fn load(&self, directory: &Path) -> Option<Arc<Layer>> {
        let known = locked(&self.layers).get(directory.as_os_str()).cloned();
        if known.is_some() || self.is_frozen {
            return known.flatten();
        }
        let absolute = self.root.join(directory);
        let git_directory = repository::own_folder(&absolute).map(|own| repository::common_folder(&own).unwrap_or(own));
        let excludes = git_directory.iter().flat_map(|git| [gitconfig_excludes_path(), Some(git.join("info/exclude"))]);
        // As in git, a `.gitignore` that is a link is not followed, and a later line wins.
        let own_file =
            Some(absolute.join(".gitignore")).filter(|file| file.symlink_metadata().is_ok_and(|it| it.is_file()));
        let text: String = excludes.flatten().chain(own_file).filter_map(|file| read_rules(&file)).collect();
        let source = RuleSource { directory: directory.into(), text, is_repository: git_directory.is_some() };
        let layer = (source.is_repository || !source.text.is_empty()).then(|| Layer::new(source));
        locked(&self.layers).insert(directory.into(), layer.clone());
        layer
    }
}

impl Layer {
    fn new(source: RuleSource) -> Arc<Self> {
        Arc::new(Self { matcher: compile(&source.text), source })
    }
}

/// As in git, a line that is no pattern is skipped.
pub(crate) fn compile(text: &str) -> Gitignore {
    let mut builder = GitignoreBuilder::new("");
    text.lines().for_each(|line| _ = builder.add_line(None, line));
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// The text of a file in `.gitignore` syntax, which ends with a line break.
pub(super) fn read_rules(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_RULE_FILE_BYTES)?;
    Some(format!("{}\n", encoding_rs::UTF_8.decode(&fs::read(file).ok()?).0))
}
