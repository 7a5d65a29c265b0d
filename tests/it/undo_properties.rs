//! Undo on random trees and edits. `UNTILMET_UNDO_CASES` sets the case count, and `UNTILMET_UNDO_SEED` the first seed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;

use crate::{support::*, workspace_scope::COMMIT};

/// In bash syntax. The last is not UTF-8, which only Linux accepts.
const NAMES: [&str; 14] = [
    "a",
    "b",
    "src",
    "c.txt",
    "d.upper",
    "e.log",
    ".env",
    "-rf",
    "'*'",
    "':!x'",
    "'two words'",
    r"$'new\nline'",
    "ß",
    if cfg!(target_os = "linux") { r"$'\xff\xfe'" } else { "f" },
];
/// Undo must leave these top-level paths alone: only the user edits the first four, and the rest are in no snapshot.
const UNTOUCHED_PATHS: [&str; 6] = ["user-1", "user-2", "user-3", "user", "ignored", "node_modules"];
/// The filter keeps a file's size, so only its content differs from its blob.
const GIT_SETUP: &str = r"printf '* text=auto\n*.upper filter=upper\n' > .gitattributes
    git config filter.upper.clean 'tr a-z A-Z'; git config filter.upper.smudge 'tr A-Z a-z'";

/// The type and permissions, and the content or link target, by relative path. It has no `.git` directory.
type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

fn read_tree(root: &Path) -> Tree {
    let (mut tree, mut pending) = (Tree::new(), vec![root.to_owned()]);
    while let Some(directory) = pending.pop() {
        for entry in fs::read_dir(directory).unwrap().map(Result::unwrap).filter(|it| it.file_name() != ".git") {
            let (path, metadata) = (entry.path(), entry.metadata().unwrap());
            let content = match path.read_link() {
                Ok(target) => target.as_os_str().as_bytes().into(),
                Err(_) if metadata.is_dir() => Vec::new(),
                Err(_) => fs::read(&path).unwrap(),
            };
            tree.insert(path.strip_prefix(root).unwrap().into(), (metadata.mode(), content));
            pending.extend(metadata.is_dir().then_some(path));
        }
    }
    tree
}

fn is_directory(mode: u32) -> bool {
    mode & 0o170_000 == 0o040_000
}

fn is_untouched(path: &Path) -> bool {
    UNTOUCHED_PATHS.iter().any(|prefix| path.starts_with(prefix))
}

fn quote_bytes(bytes: &[u8]) -> String {
    format!("$'{}'", bytes.escape_ascii())
}

fn generate_content(random: &mut Rng) -> String {
    let number = random.u32(10..99);
    match random.u8(0..6) {
        0 => "printf ''".into(),
        1 => format!(r"printf 'one\r\ntwo {number}\r\n'"),
        2 => format!(r"printf 'Mixed\r\nEndings {number}\n'"),
        3 => format!(r"printf '\0\377\r\n{number}'"),
        4 => format!("seq {number} {}", if random.u8(0..8) == 0 { 200_000 } else { 200 }),
        _ => format!("echo Line {number}"),
    }
}

/// A bash script of `count` edits to `tree`. An edit may fail because of an earlier one. No link leaves the tree.
fn generate_edits(random: &mut Rng, tree: &Tree, count: usize) -> String {
    let list_paths = |selects: fn(&Path, u32) -> bool| -> Vec<_> {
        let paths = tree.iter().filter(|(path, (mode, _))| !is_untouched(path) && selects(path, *mode));
        paths.map(|(path, _)| format!("./{}", quote_bytes(path.as_os_str().as_bytes()))).collect()
    };
    let existing = list_paths(|path, _| path != "nested");
    let directories = [list_paths(|_, mode| is_directory(mode)), vec![".".into()]].concat();
    let generate_edit = |_| {
        let name = random.choice(NAMES).unwrap();
        let new = format!("{}/{}", random.choice(&directories).unwrap(), random.choice(NAMES).unwrap());
        let (old, content) = (random.choice(&existing).unwrap_or(&new), generate_content(random));
        match random.u8(0..14) {
            0..3 => format!("{content} > {new}"),
            3 => format!("{content} > {old}"),
            4 => format!("{content} >> {old}"),
            5 => format!("rm -rf {old}"),
            6 => format!("chmod {} {old}", random.choice(["u+x", "go-rwx", "g+w", "a+x", "o-r"]).unwrap()),
            7 => format!("mv -f {old} {new}"),
            8 => format!("mkdir -p {new}/{name}"),
            9 => format!("ln -s ./{name} {new}"),
            10 => format!("rm -rf {old}; {content} > {old}"),
            11 => format!("rm -rf {old}; mkdir {old} && {content} > {old}/{name}"),
            12 => format!("rm -rf {old}; ln -s ./{name} {old}"),
            _ => format!("{content} > {new} && chmod {} {new}", random.choice([500, 700, 755]).unwrap()),
        }
    };
    format!("{{ {}; }} 2> /dev/null; true", (0..count).map(generate_edit).collect::<Vec<_>>().join("; "))
}

fn generate_user_edit(random: &mut Rng) -> String {
    let path = random.choice(["user-1", "user-2", "user-3", "user/file"]).unwrap();
    match random.u8(0..3) {
        0 => format!("rm -f {path}"),
        1 => format!("touch {path}; chmod 700 {path}"),
        _ => format!("{} > {path}", generate_content(random)),
    }
}

fn run_script(directory: &Path, script: &str) {
    println!("user: {script}");
    assert!(Command::new("bash").args(["-c", script]).current_dir(directory).status().unwrap().success());
}

fn create_workspace(random: &mut Rng) -> World {
    let (world, has_git) = (World::new(), random.u8(0..4) > 0);
    world.shell(if has_git { GIT_SETUP } else { "rm -rf .git" });
    world.shell(
        r"printf '*.log\n.env\n!*/\n/ignored/\n' > .gitignore; mkdir ignored user nested
          echo 0 | tee ignored/file user/file user-1 user-2 nested/file",
    );
    let mut edit = |count| {
        let mut tree = read_tree(&world.work);
        // The rules at the goal's start hold throughout, so only later edits may change them.
        tree.remove(Path::new(".gitignore"));
        run_script(&world.work, &generate_edits(random, &tree, count));
    };
    edit(10);
    edit(10);
    world.shell(&format!("cd nested; git init -q; touch tracked; {COMMIT}"));
    if has_git {
        world.shell(COMMIT);
    }
    edit(3);
    world.shell("mkdir node_modules; echo 0 > node_modules/file");
    world
}

#[track_caller]
fn assert_tree_eq(actual: &Tree, expected: &Tree, output: &str) {
    let describe = |tree: &Tree, path| {
        tree.get(path).map(|(mode, content)| format!("{mode:o} {:.60}", content.escape_ascii().to_string()))
    };
    let paths: BTreeSet<_> = actual.keys().chain(expected.keys()).collect();
    let differences: Vec<_> = paths
        .into_iter()
        .filter(|path| actual.get(*path) != expected.get(*path))
        .map(|path| format!("{path:?} is {:?}, expected {:?}", describe(actual, path), describe(expected, path)))
        .collect();
    assert!(differences.is_empty(), "{}\n{output}", differences.join("\n"));
}

/// Also asserts that each file which already is as in `expected` keeps its inode and modification time.
#[track_caller]
fn assert_undo_restores(world: &World, arguments: &[&str], expected: &Tree) {
    let before = read_tree(&world.work);
    let read_identities = || -> Vec<_> {
        let files = before.iter().filter(|(path, entry)| !is_directory(entry.0) && expected.get(*path) == Some(entry));
        let stats = files.map(|(path, _)| (path, world.work.join(path).symlink_metadata().unwrap()));
        stats.map(|(path, metadata)| (path, metadata.ino(), metadata.modified().unwrap())).collect()
    };
    let (identities, ended) = (read_identities(), world.bare(arguments));
    let output = ended.out + &ended.err;
    assert_tree_eq(&read_tree(&world.work), expected, &output);
    assert_eq!(read_identities(), identities);
    assert!(ended.code == 0 || before == *expected, "{output}");
    assert_lacks(&output, "These ");
}

fn check_case(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let (world, round_count) = (create_workspace(&mut random), random.usize(1..=3));
    let first_undone = random.usize(1..=round_count);
    // The tree at the start of each round.
    let trees = Arc::new(Mutex::new(Vec::new()));
    let script_round = |round: usize| {
        let (root, trees, round_seed) = (world.work.clone(), trees.clone(), random.u64(..));
        // The worker runs nothing while it waits for this reply, so what is written meanwhile is the user's.
        let edit = decide(move |_| {
            let mut random = Rng::with_seed(round_seed);
            if round > 1 {
                run_script(&root, &generate_user_edit(&mut random));
            }
            if (2..=first_undone).contains(&round) {
                run_script(&root, &generate_edits(&mut random, &read_tree(&root), 3));
            }
            let tree = read_tree(&root);
            let script = generate_edits(&mut random, &tree, 8);
            println!("round {round}: {script}");
            trees.lock().unwrap().push(tree);
            let reply = sh(&format!("{script}; echo {round} | tee ignored/file node_modules/file"));
            // A scripted reply is faster than any user, and after so little idle time no scan precedes a command.
            Reply { delay: Duration::from_millis(if round > 1 { 120 } else { 0 }), ..reply }
        });
        [edit, say("Progress.")]
    };
    world.on("work", (1..=round_count).flat_map(script_round));
    world.on("review", (1..=round_count).map(|round| judged("continue", &"More. ".repeat(round))));
    world.run("budget", &["--max-rounds", &round_count.to_string()]);
    run_script(&world.work, &generate_user_edit(&mut random));

    let (last, mut expected) = (read_tree(&world.work), trees.lock().unwrap().swap_remove(first_undone - 1));
    expected.retain(|path, _| !is_untouched(path));
    expected.extend(last.clone().into_iter().filter(|(path, _)| is_untouched(path)));
    assert_undo_restores(&world, &["undo", &first_undone.to_string()], &expected);
    if expected != last {
        assert_undo_restores(&world, &["undo"], &last);
    }
}

#[test]
fn undo_restores_every_byte_and_mode_touches_nothing_else_and_is_reversible() {
    let read_number = |name, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first_seed = read_number("UNTILMET_UNDO_SEED", 0);
    for seed in first_seed..first_seed + read_number("UNTILMET_UNDO_CASES", 6) {
        println!("seed {seed}");
        check_case(seed);
    }
}
