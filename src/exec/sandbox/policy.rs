//! Which paths a tool may write, and which it may not read.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use super::{
    Grants, Original, SandboxError, SandboxOptions,
    hidden::list_hidden_paths,
    paths::{get_home_directory as home, resolve, resolve_all},
};
use crate::repository;

const CACHE_VARIABLES: [&str; 5] =
    ["CARGO_TARGET_DIR", "GOCACHE", "PIP_CACHE_DIR", "UV_CACHE_DIR", "YARN_CACHE_FOLDER"];

/// Each cache under the home directory, with the variable that moves it and the program that needs it to exist.
/// Their neighbours that hold programs or settings, such as `.cargo/bin`, stay read-only.
const CACHES: [(&str, &str, &str); 12] = [
    (".cache", "XDG_CACHE_HOME", "bash"),
    (".npm", "npm_config_cache", "npm"),
    ("go/pkg", "GOMODCACHE", "go"),
    (".m2/repository", "", "mvn"),
    (".gradle", "GRADLE_USER_HOME", "gradle"),
    (".nuget/packages", "NUGET_PACKAGES", "dotnet"),
    (".bun/install/cache", "", "bun"),
    (".yarn/berry", "", "yarn"),
    (PNPM_STORE, "", "pnpm"),
    (".ccache", "CCACHE_DIR", ""),
    ("Library/Caches", "", ""),
    ("Library/pnpm/store", "", ""),
];
/// `uvx` and `pipx run` write beside the programs that the user has installed, so they get folders in the cache.
const TOOL_FOLDERS: [(&str, &str); 5] = [
    ("UV_TOOL_DIR", "uv"),
    ("PIPX_HOME", "pipx"),
    ("PIPX_LOG_DIR", "pipx/logs"),
    ("PIPX_BIN_DIR", "bin"),
    ("PIPX_MAN_DIR", "man"),
];
const PNPM_STORE: &str = ".local/share/pnpm/store";
const CARGO_FOLDERS: [&str; 2] = ["registry", "git"];
const CARGO_LOCKS: [&str; 2] = [".package-cache", ".package-cache-mutate"];
const TEMP: [&str; 2] = ["/tmp", "/var/tmp"];
const SHARED_MEMORY: &str = "/dev/shm";
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx"];

/// All paths are free of symlinks.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    pub(super) writable: Vec<PathBuf>,
    /// Those of them that a copy may write too: caches and devices.
    shared: Vec<PathBuf>,
    /// Folders that the user made writable although they hold something hidden.
    pub(super) write_only: Vec<PathBuf>,
    pub(super) hidden: Vec<PathBuf>,
    /// Exceptions from the writable folders: what a scratch copy was made from.
    pub(super) read_only: Vec<PathBuf>,
    /// See [`Original`].
    pub(in crate::exec) unreadable: Vec<PathBuf>,
    pub(super) readable: Vec<PathBuf>,
    pub(super) closed_ports: Vec<u16>,
    /// See [`Grants::lockable`].
    pub(super) lockable: Vec<PathBuf>,
    pub(super) network: bool,
    /// Whether commands are also kept from other processes.
    pub(super) isolates: bool,
}

impl Policy {
    pub(super) fn new(workspace: &Path, options: &SandboxOptions) -> Result<Self, SandboxError> {
        let home = home();
        let cargo = cargo_home();
        let widen =
            |path: &PathBuf| path.canonicalize().map_err(|error| SandboxError::NoSuchFolder(path.clone(), error));
        let widened = options.allow_write.iter().map(widen).collect::<Result<Vec<_>, _>>()?;

        let mut hidden = resolve_all(&[list_hidden_paths(workspace), options.hide.clone()].concat());
        // A history is often disabled with a symlink to `/dev/null`.
        hidden.retain(|path| !widened.contains(path) && !DEVICES.iter().any(|device| path == Path::new(device)));
        // Settings that do not exist yet could be planted.
        let matters =
            |path: &Path| path.exists() || options.hide.iter().any(|own| resolve(own).is_ok_and(|own| own == path));
        if let Some(secret) =
            hidden.iter().find(|path| workspace.starts_with(path) || path.starts_with(workspace) && matters(path))
        {
            return Err(SandboxError::WorkspaceHoldsSecret(secret.clone()));
        }
        hidden.retain(|path| !path.starts_with(workspace));

        let mut writable: Vec<_> = DEVICES.iter().chain([&SHARED_MEMORY]).map(PathBuf::from).collect();
        // A cache cannot be created from inside, since its parent is read-only there.
        let go_modules = env::var_os("GOPATH").and_then(|paths| Some(env::split_paths(&paths).next()?.join("pkg")));
        for folder in CACHE_VARIABLES
            .iter()
            .filter_map(env::var_os)
            .map(PathBuf::from)
            .chain(go_modules)
            .filter(|folder| folder.is_absolute())
        {
            _ = fs::create_dir_all(&folder);
            writable.push(folder);
        }
        for (folder, variable, program) in CACHES {
            let moved = Some(variable).filter(|name| !name.is_empty()).and_then(env::var_os);
            let folder = moved.map_or_else(|| home.join(folder), PathBuf::from);
            if !folder.exists() && is_installed(program) {
                _ = fs::create_dir_all(&folder);
            }
            writable.push(folder);
        }
        if cargo.is_dir() || is_installed("cargo") {
            CARGO_FOLDERS.iter().for_each(|name| _ = fs::create_dir_all(cargo.join(name)));
            CARGO_LOCKS.iter().for_each(|name| _ = fs::File::create_new(cargo.join(name)));
            writable.extend(CARGO_FOLDERS.iter().chain(&CARGO_LOCKS).map(|name| cargo.join(name)));
        }

        let resolve_existing = |mut paths: Vec<PathBuf>| {
            paths.retain(|path| path.exists());
            resolve_all(&paths)
        };
        let shared = resolve_existing(writable);
        let own = [workspace.to_owned(), env::temp_dir()].into_iter().chain(TEMP.map(PathBuf::from));
        let own = resolve_existing(own.chain(git_folders(workspace)).collect());
        let write_only =
            widened.iter().filter(|folder| hidden.iter().any(|path| path.starts_with(folder))).cloned().collect();
        let writable = [own, shared.clone(), widened].concat();
        Ok(Self {
            writable,
            shared,
            write_only,
            hidden,
            network: !options.no_network,
            isolates: true,
            ..Self::default()
        })
    }

    /// Allows everything.
    pub(super) fn open() -> Self {
        Self { writable: vec!["/".into()], shared: vec!["/".into()], network: true, ..Self::default() }
    }

    pub(super) fn without_source(mut self, original: Original) -> Self {
        self.readable.extend(original.readable);
        // Git's directory and what the user has opened stay open.
        let is_inside = |path: &&PathBuf| path.starts_with(&original.root);
        self.readable.extend(self.writable.iter().filter(is_inside).filter(|path| **path != original.root).cloned());
        self.unreadable.push(original.root);
        self
    }

    pub(super) fn for_copy(mut self, scratch: &Path, mut original: Original) -> Self {
        // A link to `/tmp` or `/dev/null` must not take away what all work needs.
        let needed = [scratch.to_owned(), home().join(".cache")];
        let mut read_only = std::mem::take(&mut original.read_only);
        read_only.retain(|path| !path.starts_with("/dev") && !needed.iter().any(|needed| needed.starts_with(path)));
        read_only.push(original.root.clone());
        read_only.sort();
        read_only.dedup_by(|inner, outer| inner.starts_with(outer));
        self.writable = [self.shared.clone(), vec![scratch.to_owned()]].concat();
        let closed_ports = std::mem::take(&mut original.ports);
        Self { read_only, closed_ports, write_only: Vec::new(), ..self }.without_source(original)
    }

    pub(super) fn with(mut self, grants: &Grants, read_only: Option<&Path>) -> Self {
        let (unhidden, writable) = (resolve_all(&grants.unhidden), resolve_all(&grants.writable));
        let shown = self.hidden.extract_if(.., |path| unhidden.contains(path));
        self.read_only.extend(shown.filter(|path| !writable.contains(path)));
        self.writable.extend(writable);
        self.lockable = resolve_all(&grants.lockable);
        self.read_only.extend(read_only.map(Path::to_owned));
        self
    }

    pub(crate) fn is_for_copy(&self) -> bool {
        !self.read_only.is_empty()
    }

    pub(crate) fn has_network(&self) -> bool {
        self.network
    }

    /// A hidden path that `text` names, in full or from `~`.
    pub(crate) fn hidden_named_in(&self, text: &str) -> Option<&Path> {
        let home = resolve(&home()).unwrap_or_default();
        let names = |path: &Path| text.contains(&*path.to_string_lossy());
        let from_home = |path: &Path| path.strip_prefix(&home).is_ok_and(|rest| names(&Path::new("~").join(rest)));
        // One path may be a prefix of another, as with `google-chrome` and `google-chrome-beta`.
        let named = self.hidden.iter().map(PathBuf::as_path).filter(|path| names(path) || from_home(path));
        named.max_by_key(|path| path.as_os_str().len())
    }

    pub(crate) fn may_read_all(&self, folder: &Path) -> bool {
        self.may_read(folder) && !self.hidden.iter().any(|hidden| hidden.starts_with(folder))
    }

    pub(crate) fn may_read(&self, path: &Path) -> bool {
        // A file tool runs inside this process, whose environment and memory hold the key.
        let holds = |directories: &[PathBuf]| directories.iter().any(|directory| path.starts_with(directory));
        !path.starts_with("/proc") && !holds(&self.hidden) && (!holds(&self.unreadable) || holds(&self.readable))
    }

    pub(crate) fn may_write(&self, path: &Path) -> bool {
        let holds = |folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
        self.may_read(path) && holds(&self.writable) && !holds(&self.read_only)
    }
}

/// Variables, each with a folder in the cache to stand in for a read-only one.
pub(super) fn tool_folders() -> impl Iterator<Item = (&'static str, PathBuf)> {
    let base = |variable, default| env::var_os(variable).map_or_else(|| home().join(default), PathBuf::from);
    let cache = base("XDG_CACHE_HOME", ".cache").join("untilmet-tools");
    // Moving it would hide the interpreters that are installed.
    let has_pythons = base("XDG_DATA_HOME", ".local/share").join("uv/python").exists();
    let all = TOOL_FOLDERS.into_iter().chain((!has_pythons).then_some(("UV_PYTHON_INSTALL_DIR", "python")));
    all.filter(|(variable, _)| env::var_os(variable).is_none())
        .map(move |(variable, name)| (variable, cache.join(name)))
}

/// Unless it is told where its store is, pnpm tries to write beside it, fails, and makes a new one in the project.
pub(super) fn pin_pnpm_store(root: &Path) -> impl Iterator<Item = (&'static str, PathBuf)> {
    let (variables, store) = (["npm_config_store_dir", "pnpm_config_store_dir"], home().join(PNPM_STORE));
    let is_needed =
        root.join("pnpm-lock.yaml").exists() && store.is_dir() && variables.iter().all(|it| env::var_os(it).is_none());
    variables.into_iter().filter(move |_| is_needed).map(move |variable| (variable, store.clone()))
}

pub(crate) fn cargo_home() -> PathBuf {
    env::var_os("CARGO_HOME").map_or_else(|| home().join(".cargo"), PathBuf::from)
}

fn is_installed(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

/// The repository's own folders. A `.git` file can name any path, so the folder that it names must own this checkout.
fn git_folders(workspace: &Path) -> Option<PathBuf> {
    let top = repository::top(workspace)?;
    let dot_git = top.join(".git");
    let kind = dot_git.symlink_metadata().ok()?;
    if !kind.is_file() {
        return kind.is_dir().then_some(dot_git);
    }
    let own = repository::own_folder(top).filter(|own| !own.starts_with(workspace))?;
    if let Some(back) = repository::follow(&own.join("gitdir"), "") {
        let common = own.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
        return (back == dot_git && common.join("HEAD").is_file()).then(|| common.to_owned());
    }
    let config = fs::read_to_string(own.join("config")).ok()?;
    let checkout = config.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?;
    (own.join(checkout.trim()).canonicalize().ok()? == top).then_some(own)
}
