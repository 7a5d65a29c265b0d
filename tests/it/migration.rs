//! Goals that store formats 1 and 2 kept as commits in the user's repository.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::{
    support::*,
    undo::{enter_lines, run_undo},
    workspace_scope::COMMIT,
};

/// Each is paused after two rounds. That of format 2 has the gate `ls ready`.
const FORMAT_1_SESSION: &str = "96jkn2tzof";
const FORMAT_2_SESSION: &str = "r3po3ax8f1";
/// The SHA-256 of `0\n`.
const PROTECTED: &str = r#"{"tests/t":"9a271f2a916b0b6ee6cecb2426f0b3206ef074578be55d9bc94f6f3fe3ab86aa"}"#;

fn create_world() -> World {
    let world = World::new();
    world.shell(&format!(
        "mkdir tests; echo 0 | tee a b own tests/t .env; echo .env > .gitignore; {COMMIT}; echo mine > untracked"
    ));
    world
}

fn read_clock() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64
}

/// Commits the files to `reference`, as a child of `parent`. It leaves the index alone.
fn commit_files(world: &World, reference: &str, parent: &str, body: &str) {
    world.shell(&format!(
        "export GIT_INDEX_FILE=$PWD/../index; git add -A
         git update-ref {reference} $(git commit-tree -p {parent} -m Checkpoint -m '{body}' $(git write-tree))"
    ));
}

/// Writes a goal's commits in format 2 under the refs `name`. Each step is a round, an author and a command.
fn commit_checkpoints(world: &World, name: &str, steps: &[(u32, &str, &str)]) {
    let (first, rounds) = (format!("refs/untilmet/{name}"), format!("refs/untilmet-rounds/{name}"));
    commit_files(world, &first, "HEAD", r#"{"round":0,"author":"user","at":0,"unheld":{}}"#);
    for (index, (round, author, command)) in steps.iter().enumerate() {
        world.shell(command);
        let label = json!({"round": round, "author": author, "at": read_clock(), "unheld": {}});
        commit_files(world, &rounds, if index == 0 { &first } else { &rounds }, &label.to_string());
    }
}

/// Loads `dump` as if `session` had just been saved with `patch` merged into its state, and `tests` protected.
fn load_store(world: &World, dump: &str, session: &str, baseline: &str, patch: Value) {
    world.configure("config.toml", "");
    let store = rusqlite::Connection::open(world.home.join("untilmet/sessions.db")).unwrap();
    store.execute_batch(&dump.replace("WORKSPACE", world.work.to_str().unwrap())).unwrap();
    store.execute("DELETE FROM sessions WHERE id != ?", [session]).unwrap();
    let update = r#"UPDATE sessions SET updated = strftime('%Y-%m-%dT%H:%M:%fZ'),
        state = json_patch(json_patch(state, '{"goal": {"protected": ["tests"]}}'), ?)"#;
    store.execute(update, [patch.to_string()]).unwrap();
    store.execute("UPDATE baselines SET files = ?", [baseline.as_bytes()]).unwrap();
    // File times come from a coarser clock, and a later write must not seem to precede the save.
    std::thread::sleep(Duration::from_millis(20));
}

fn load_format_2(world: &World, goal_count: u32, command_began_at: u64) {
    let suffix = if goal_count > 1 { format!("-{goal_count}") } else { String::new() };
    let undo = format!("refs/untilmet/{FORMAT_2_SESSION}{suffix}");
    let memo = json!({"undo": undo, "goal_set_at": 1, "command_began_at": command_began_at, "command_round": 2});
    let (dump, baseline) = (include_str!("fixtures/store-2.sql"), format!("{{\"protected\":{PROTECTED}}}\0"));
    load_store(world, dump, FORMAT_2_SESSION, &baseline, json!({"goals_set": goal_count, "memo": memo}));
}

/// In both formats the worker has appended 1 and 2 to `a`, deleted `b` and `untracked`, and added `c`.
fn create_goal(format: u32) -> World {
    let world = create_world();
    let [first, second] = ["echo 1 >> a; rm b", "echo 2 >> a; rm untracked; touch c"];
    if format == 1 {
        commit_files(&world, &format!("refs/untilmet/{FORMAT_1_SESSION}"), "HEAD", "");
        world.shell(&format!("sleep 0.02; {first}; {second}; sleep 0.02"));
        load_store(&world, include_str!("fixtures/store-1.sql"), FORMAT_1_SESSION, PROTECTED, json!({}));
    } else {
        commit_checkpoints(&world, FORMAT_2_SESSION, &[(1, "worker", first), (2, "worker", second)]);
        load_format_2(&world, 1, 1);
    }
    world
}

/// The names of the files, and the lines of `a` and `own`.
fn list_files(world: &World) -> String {
    world.shell("echo $(ls; cat a own); test -s .env").trim().into()
}

#[test]
fn a_goal_of_either_format_has_its_diff_and_can_be_undone() {
    for format in [1, 2] {
        let world = create_goal(format);
        world.shell("echo mine >> own");
        let diff = enter_lines(&world, "/goal diff");
        ["+1", "+2", "-mine"].iter().for_each(|line| assert_has(&diff, line));
        run_undo(&world, &["1"]);
        assert_eq!(list_files(&world), "a b own tests untracked 0 0 mine", "format {format}");
        run_undo(&world, &[]);
        assert_eq!(list_files(&world), "a c own tests 0 1 2 0 mine", "format {format}");
    }
}

#[test]
fn a_goal_of_either_format_resumes_with_its_protection_and_is_undone_whole() {
    for format in [1, 2] {
        let world = create_goal(format);
        world.shell("echo weakened > tests/t");
        let turns = ["echo 3 >> a; touch ready", "echo 0 > tests/t"].map(|command| then_prove([sh(command)]));
        let marks = [1, 2].map(|id| if format == 1 { proven(id) } else { by_id(id, json!({"evidence": [PROOF]})) });
        world.on("work", turns.concat()).on("review", [listed("done", marks)]);
        let ended = world.start(&["--resume", "--max-rounds", "4", "--no-audit"]).wait();
        assert_eq!(ended.assert_outcome("met")["rounds"], 4, "format {format}");
        assert_has(&ended.out, "changed: tests/t");
        run_undo(&world, &["1"]);
        assert_eq!(list_files(&world), "a b own tests untracked 0 0", "format {format}");
    }
}

#[test]
fn format_2_keeps_its_rounds_the_users_edits_and_its_undos() {
    let world = create_world();
    let steps = [
        (1, "worker", "echo 1 >> a"),
        (1, "user", "echo mine >> own"),
        (2, "worker", "echo 2 >> a; touch c"),
        (2, "undo", "printf '0\n1\n' > a; rm c"),
    ];
    commit_checkpoints(&world, FORMAT_2_SESSION, &steps);
    load_format_2(&world, 1, 1);
    assert_has(&run_undo(&world, &[]), "before the last undo");
    assert_eq!(list_files(&world), "a b c own tests untracked 0 1 2 0 mine");
    run_undo(&world, &["2"]);
    assert_eq!(list_files(&world), "a b own tests untracked 0 1 0 mine");
    run_undo(&world, &["1"]);
    assert_eq!(list_files(&world), "a b own tests untracked 0 0 mine");
}

#[test]
fn an_earlier_goal_of_format_2_can_be_undone() {
    let world = create_world();
    commit_checkpoints(&world, FORMAT_2_SESSION, &[(1, "worker", "echo 1 >> a")]);
    commit_checkpoints(&world, &format!("{FORMAT_2_SESSION}-2"), &[(1, "worker", "rm b")]);
    load_format_2(&world, 2, 1);
    run_undo(&world, &["--goal", "1"]);
    assert_eq!(list_files(&world), "a own tests untracked 0 0");
    run_undo(&world, &["--goal", "2"]);
    assert_eq!(list_files(&world), "a b own tests untracked 0 0");
}

#[test]
fn a_round_of_format_2_that_a_crash_left_without_a_checkpoint_can_be_undone() {
    let world = create_world();
    commit_checkpoints(&world, FORMAT_2_SESSION, &[(1, "worker", "echo 1 >> a")]);
    world.shell("sleep 0.02; echo 2 >> a; rm b; touch c");
    load_format_2(&world, 1, read_clock());
    world.shell("sleep 0.6; echo mine | tee -a own new");
    assert_has(&run_undo(&world, &[]), "before round 2: a, b, c.");
    assert_eq!(list_files(&world), "a b new own tests untracked 0 1 0 mine");
}

#[test]
fn an_edit_after_the_last_command_of_format_2_is_the_users_although_the_session_was_saved_later() {
    let world = create_world();
    commit_checkpoints(&world, FORMAT_2_SESSION, &[(1, "worker", "echo 1 >> a")]);
    world.shell("sleep 0.02; echo mine >> own; rm b");
    load_format_2(&world, 1, 1);
    run_undo(&world, &["1"]);
    assert_eq!(list_files(&world), "a own tests untracked 0 0 mine");
}
