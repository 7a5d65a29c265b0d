//! Finds the files that hold secrets, and rereads them when they change.

use std::{
    collections::BTreeSet,
    env,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use super::formats::Format::{self, Assignments, CredentialMap, Json, Lines, Netrc, Xml};
use crate::{
    exec::sandbox::{PathWatch, expand_home_path},
    repository,
};

/// Relative to the home directory. Those that the sandbox hides are readable without it, and by an installed agent.
const USER_FILES: [(&str, Format); 33] = [
    (".npmrc", Assignments),
    (".yarnrc.yml", Assignments),
    (".bunfig.toml", Assignments),
    (".config/pnpm/rc", Assignments),
    (".config/pnpm/auth.ini", Assignments),
    (".pypirc", Assignments),
    (".pip/pip.conf", Assignments),
    (".config/pip/pip.conf", Assignments),
    (".config/uv/uv.toml", Assignments),
    (".config/pypoetry/auth.toml", CredentialMap),
    (".cache/huggingface/token", Lines),
    (".cache/huggingface/stored_tokens", Assignments),
    (".huggingface/token", Lines),
    (".cargo/credentials", Assignments),
    (".cargo/credentials.toml", Assignments),
    (".gem/credentials", CredentialMap),
    (".local/share/gem/credentials", CredentialMap),
    (".bundle/config", Assignments),
    (".m2/settings.xml", Xml),
    (".gradle/gradle.properties", Assignments),
    (".nuget/NuGet/NuGet.Config", Xml),
    (".composer/auth.json", Json),
    (".config/composer/auth.json", Json),
    (".docker/config.json", Json),
    (".netrc", Netrc),
    (".git-credentials", Lines),
    (".config/gh/hosts.yml", Assignments),
    (".aws/credentials", Assignments),
    (".claude/.credentials.json", Json),
    (".codex/auth.json", Json),
    (".pi/agent/auth.json", Json),
    (".local/share/opencode/auth.json", Json),
    (".gemini/oauth_creds.json", Json),
];
/// Variables that name such a file.
const FILE_VARIABLES: [(&str, Format); 4] = [
    ("NPM_CONFIG_USERCONFIG", Assignments),
    ("npm_config_userconfig", Assignments),
    ("PIP_CONFIG_FILE", Assignments),
    ("HF_TOKEN_PATH", Lines),
];
const TEMPLATE_WORDS: [&str; 8] = ["example", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema"];
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Default)]
pub(super) struct CredentialFiles {
    user_files: Vec<(PathBuf, Format)>,
    project_directories: BTreeSet<PathBuf>,
    watch: PathWatch,
    /// Only grows: a diff shows a value that has been replaced.
    pub(super) values: BTreeSet<String>,
}

impl CredentialFiles {
    pub(super) fn add_sources(&mut self, directory: Option<&Path>) {
        let in_home = USER_FILES.iter().flat_map(|(name, format)| expand_home_path(name).map(|path| (path, *format)));
        let named = FILE_VARIABLES.iter().filter_map(|(name, format)| Some((env::var_os(name)?.into(), *format)));
        self.user_files = in_home.chain(named).collect();
        if let Some(directory) = directory {
            let root = repository::top(directory).unwrap_or(directory);
            let ancestors = directory.ancestors().take_while(|ancestor| ancestor.starts_with(root));
            self.project_directories.extend(ancestors.map(Path::to_owned));
        }
        self.watch = PathWatch::default();
    }

    /// Returns whether `values` has grown.
    pub(super) fn refresh(&mut self) -> bool {
        if self.user_files.is_empty() || self.watch.is_current() {
            return false;
        }
        let (previous_count, mut watch, mut is_complete) = (self.values.len(), PathWatch::default(), true);
        self.project_directories.iter().for_each(|directory| _ = watch.add_path(directory));
        let entries = self.project_directories.iter().filter_map(|it| fs::read_dir(it).ok()).flatten().flatten();
        let project_files =
            entries.filter_map(|entry| detect_project_format(entry.file_name().to_str()?).map(|it| (entry.path(), it)));
        for (path, format) in project_files.chain(self.user_files.iter().cloned()) {
            match watch.add_path(&path).then(|| read_text(&path)) {
                Some(Ok(text)) => self.values.extend(format.extract_secrets(&text)),
                // A file tool's thread is sandboxed, so another thread may succeed.
                Some(Err(error)) => is_complete &= error.kind() != io::ErrorKind::PermissionDenied,
                None => {}
            }
        }
        self.watch = if is_complete { watch } else { PathWatch::default() };
        self.values.len() > previous_count
    }
}

/// Whether `file_name` is that of a `.env` file with real values, as opposed to a template.
pub(crate) fn is_dotenv(file_name: &str) -> bool {
    let is_template = || file_name.split(['.', '-', '_']).any(|word| TEMPLATE_WORDS.contains(&word));
    (file_name.starts_with(".env") || file_name.ends_with(".env") || file_name.starts_with(".dev.vars"))
        && !is_template()
}

fn detect_project_format(file_name: &str) -> Option<Format> {
    match file_name {
        "auth.json" => Some(Json),
        ".npmrc" | ".yarnrc.yml" | ".pypirc" => Some(Assignments),
        _ => is_dotenv(file_name).then_some(Assignments),
    }
}

fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    // A password manager may serve `.env` through a FIFO, which must not be opened.
    if path.is_file() {
        let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
