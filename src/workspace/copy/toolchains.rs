//! The settings that make cargo, Python and git use the copy, although they were set up for the workspace.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use super::moves::{HOME_NAMES, Moves};
use crate::exec::{
    PYTHON_HOOK, Shell, Variable,
    sandbox::{cargo_home, resolve},
};

const BUILD_DIR: &str = "CARGO_BUILD_BUILD_DIR";
/// Each of cargo's folders: its key under `[build]`, and the variables that override that, the strongest first.
const CARGO_FOLDERS: [(&str, &[&str]); 2] =
    [("target-dir", &["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"]), ("build-dir", &[BUILD_DIR])];
const GIT_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"];

/// A build folder that a setting names. If the copy built there, the worker's next test would run the audit's code.
pub(super) struct Build {
    /// `None` for a folder that only commands name.
    variable: Option<&'static str>,
    pub(super) original: PathBuf,
    pub(super) copy: PathBuf,
}

/// `in_commands`: see [`find_target_directory`].
pub(super) fn find_builds(
    workspace: &Path,
    root: &Path,
    copy_root: &Path,
    scratch: &Path,
    in_commands: Option<PathBuf>,
) -> Vec<Build> {
    let moved = |folder: PathBuf, name: &str, variable| {
        let original = resolve(&workspace.join(folder)).ok().filter(|folder| !workspace.starts_with(folder))?;
        let copy = original.strip_prefix(root).map_or_else(|_| scratch.join(name), |inside| copy_root.join(inside));
        Some(Build { variable, original, copy })
    };
    let from_settings = |(key, variables): (&str, &[&'static str])| {
        let named = variables.iter().find_map(env::var_os).filter(|folder| !folder.is_empty());
        let folder = named.map(PathBuf::from).or_else(|| cargo_setting(workspace, key))?;
        // A relative one moves with the folder in which cargo is run.
        if folder.is_relative() && !folder.starts_with("..") {
            return None;
        }
        moved(folder, key, variables.first().copied())
    };
    let mut builds: Vec<_> = CARGO_FOLDERS.into_iter().filter_map(from_settings).collect();
    let in_commands = in_commands.and_then(|folder| moved(folder, "named-target-dir", None));
    let is_new = |named: &Build| builds.iter().all(|build| build.original != named.original);
    builds.extend(in_commands.filter(|named| named.original.join(".rustc_info.json").is_file() && is_new(named)));
    builds
}

/// The folder in which `command` has cargo build, if it names one.
pub(crate) fn find_target_directory(command: &str) -> Option<PathBuf> {
    let (_, rest) = ["TARGET_DIR=", "--target-dir=", "--target-dir "].iter().find_map(|it| command.rsplit_once(it))?;
    let folder = shlex::Shlex::new(rest.split([';', '&', '|', ')']).next()?).next()?;
    let below = |name: &str| folder.strip_prefix(name)?.strip_prefix('/');
    match HOME_NAMES.into_iter().find_map(below) {
        Some(rest) => Some(env::home_dir()?.join(rest)),
        None => Some(below("$PWD").unwrap_or(&folder).into()),
    }
}

fn cargo_setting(workspace: &Path, key: &str) -> Option<PathBuf> {
    let folders = workspace.ancestors().map(|folder| folder.join(".cargo")).chain([cargo_home()]);
    let files = folders.flat_map(|folder| ["config", "config.toml"].map(|name| folder.join(name)));
    files.filter(|file| file.is_file()).find_map(|file| {
        let settings: toml::Table = fs::read_to_string(&file).ok()?.parse().ok()?;
        // One with a placeholder, such as `{workspace-path-hash}`, is left to cargo.
        let folder = settings.get("build")?.get(key)?.as_str().filter(|folder| !folder.contains('{'))?;
        Some(file.parent()?.parent()?.join(folder))
    })
}

/// The variables for the commands in a copy at `root` of the workspace of `shell`.
pub(super) fn redirect_to_copy(
    shell: &Shell,
    root: &Path,
    baseline: Option<&Path>,
    scratch: &Path,
    moves: &Moves,
    builds: &[Build],
) -> io::Result<Vec<Variable>> {
    let inherited = shell.list_variables();
    let move_value = |(name, value): (&OsString, &OsString)| {
        Some(moves.in_variable(value))
            .filter(|new| new != value && name != "TMPDIR")
            .map(|new| (name.clone(), Some(new)))
    };
    let mut variables: Vec<_> = inherited.iter().filter_map(move_value).collect();
    let links = [("workspace", &*shell.sandbox.root), ("copy", root), ("baseline", baseline.unwrap_or(root))];
    variables.extend(redirect_python(&inherited, scratch, links)?.into_iter().chain(redirect_builds(builds)));
    variables.push(("GIT_CEILING_DIRECTORIES".into(), Some(scratch.into())));
    Ok(variables)
}

/// The variables for the commands of `shell`, which works in a worktree of `original`.
///
/// The worktree lacks the ignored directories, so a virtual environment of the original stays in use.
pub(in crate::workspace) fn redirect_to_worktree(shell: &Shell, original: &Path) -> io::Result<Vec<Variable>> {
    let (root, inherited) = (&*shell.sandbox.root, shell.list_variables());
    let moves = Moves::new(original, root, std::iter::empty());
    let move_value = |(name, value): (&OsString, &OsString)| {
        let mut new = Some(moves.in_variable(value)).filter(|new| new != value)?;
        if name == "PATH" {
            let entries = env::split_paths(value).flat_map(|entry| moves.of_path(&entry).into_iter().chain([entry]));
            new = env::join_paths(entries).ok()?;
        }
        (!Path::new(value).is_dir() || Path::new(&new).exists()).then(|| (name.clone(), Some(new)))
    };
    let mut variables: Vec<_> = inherited.iter().filter_map(move_value).collect();
    let start_directory = original.join(shell.workspace.trim_prefix(root));
    let builds = find_builds(&start_directory, original, root, &shell.temp, None);
    let links = [("workspace", original), ("copy", root), ("baseline", root)];
    variables.extend(redirect_python(&inherited, &shell.temp, links)?.into_iter().chain(redirect_builds(&builds)));
    Ok(variables)
}

fn redirect_builds(builds: &[Build]) -> Vec<Variable> {
    let mut variables: Vec<Variable> = GIT_VARIABLES.map(|name| (name.into(), None)).into();
    // A command may name a target directory itself. What cargo would reuse from there stays in the copy all the same.
    if CARGO_FOLDERS.iter().flat_map(|(_, names)| *names).all(|name| env::var_os(name).is_none()) || !builds.is_empty()
    {
        let target = builds.first().map_or("{workspace-root}/target".into(), |build| build.copy.clone());
        variables.push((BUILD_DIR.into(), Some(target.into())));
    }
    variables.extend(builds.iter().filter_map(|build| Some((build.variable?.into(), Some(build.copy.clone().into())))));
    variables
}

/// Writes the hook into `directory`. It finds the directories of `links` through symlinks beside it.
fn redirect_python(
    inherited: &BTreeMap<OsString, OsString>,
    directory: &Path,
    links: [(&str, &Path); 3],
) -> io::Result<[Variable; 2]> {
    let hook = directory.join("python");
    fs::create_dir(&hook)?;
    fs::write(hook.join("sitecustomize.py"), include_str!("sitecustomize.py"))?;
    links.into_iter().try_for_each(|(name, target)| symlink(target, hook.join(format!("{name}.link"))))?;
    let prepend_hook = |name: &str| {
        let mut value = hook.clone().into_os_string();
        inherited
            .get(OsStr::new(name))
            .filter(|rest| !rest.is_empty())
            .into_iter()
            .for_each(|rest| value.extend([OsStr::new(":"), rest]));
        (name.into(), Some(value))
    };
    Ok([PYTHON_HOOK, "PYTHONPATH"].map(prepend_hook))
}
