//! Where a path really leads.

use std::{
    collections::HashMap,
    env, io,
    path::{Path, PathBuf},
};

/// Directories under the home directory, each with a variable that relocates it.
const RELOCATABLE: [(&str, &str); 13] = [
    (".config/", "XDG_CONFIG_HOME"),
    (".local/share/", "XDG_DATA_HOME"),
    (".local/state/", "XDG_STATE_HOME"),
    (".cache/", "XDG_CACHE_HOME"),
    (".cache/huggingface/", "HF_HOME"),
    (".cargo/", "CARGO_HOME"),
    (".gradle/", "GRADLE_USER_HOME"),
    (".composer/", "COMPOSER_HOME"),
    (".docker/", "DOCKER_CONFIG"),
    (".config/gh/", "GH_CONFIG_DIR"),
    (".claude/", "CLAUDE_CONFIG_DIR"),
    (".codex/", "CODEX_HOME"),
    (".pi/agent/", "PI_CODING_AGENT_DIR"),
];

pub(super) fn get_home_directory() -> PathBuf {
    env::home_dir().unwrap_or_else(|| "/nonexistent".into())
}

/// `relative_path` under the home directory, and wherever a variable relocates it.
pub(crate) fn expand_home_path(relative_path: &str) -> impl Iterator<Item = PathBuf> {
    let relocated = RELOCATABLE.iter().filter_map(move |(directory, variable)| {
        let rest = relative_path.strip_prefix(directory)?;
        Some(Path::new(&env::var_os(variable).filter(|value| !value.is_empty())?).join(rest))
    });
    [get_home_directory().join(relative_path)].into_iter().chain(relocated)
}

/// `path` with every symlink followed, also where its end does not exist yet.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == io::ErrorKind::NotFound => match path.read_link() {
            Ok(target) => resolve(&parent.join(target)),
            Err(_) => Ok(resolve(parent)?.join(name)),
        },
        (resolved, ..) => resolved,
    }
}

/// Those that can be resolved. Each folder that they share is looked at once.
pub(crate) fn resolve_all(paths: &[PathBuf]) -> Vec<PathBuf> {
    let mut known = HashMap::new();
    paths.iter().filter_map(|path| resolve_among(&mut known, path)).collect()
}

fn resolve_among<'a>(known: &mut HashMap<&'a Path, PathBuf>, path: &'a Path) -> Option<PathBuf> {
    let unknown: Vec<_> = path.ancestors().take_while(|part| !known.contains_key(part)).collect();
    for part in unknown.into_iter().rev() {
        let inside = part.parent().and_then(|parent| Some(known.get(parent)?.join(part.file_name()?)));
        let real = inside.filter(|inside| !inside.is_symlink());
        known.insert(part, real.or_else(|| resolve(&Path::new(".").join(part)).ok())?);
    }
    known.get(path).cloned()
}
