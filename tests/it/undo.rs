//! `untilmet undo` and `/undo`: what is restored, what stays, and what the user is told.

use std::{
    fs::{self, File},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use crate::{
    support::{terminal::Terminal, *},
    workspace_scope::{COMMIT, submodule},
};

pub const KEY: &str = "made-up-key-12345";
/// Prints each path with its mode, the checksum of each file and the target of each link.
pub const LIST_FILES: &str = r#"find . -mindepth 1 -name .git -prune -o -exec sh -c 'for path; do
    echo "$path $(ls -ld "$path" | head -1 | cut -c-10) $(readlink "$path" || cksum 2> /dev/null < "$path")"
    done' sh {} + | LC_ALL=C sort | cat -v"#;

fn create_world(setup: &str) -> World {
    let mut world = World::new();
    world.set_env("UNTILMET_API_KEY", KEY);
    world.shell(&format!("{setup}\n{LIST_FILES} > ../before"));
    world
}

/// Meets a goal in one round for each of `commands`.
fn run_rounds(world: &World, commands: &[&str]) -> Ended {
    world.on("work", commands.iter().flat_map(|command| then_prove([sh(command)])));
    let reasons = (1..commands.len()).map(|round| judged("continue", &"More. ".repeat(round)));
    world.on("review", reasons.chain([done(&[PROOF])]));
    let ended = world.start(&["--no-audit"]).wait();
    ended.assert_outcome("met");
    ended
}

fn run_goal(setup: &str, commands: &[&str]) -> World {
    let world = create_world(setup);
    run_rounds(&world, commands);
    world
}

/// Returns the output of `untilmet undo`, which must succeed.
#[track_caller]
pub fn run_undo(world: &World, arguments: &[&str]) -> String {
    let ended = world.bare(&[&["undo"], arguments].concat());
    assert_eq!(ended.code, 0, "{}{}", ended.out, ended.err);
    ended.out
}

/// Types `lines` into the reopened session.
pub fn enter_lines(world: &World, lines: &str) -> String {
    world.connected(&["--resume"], format!("{lines}\n").as_bytes()).out
}

fn join_notices(ended: &Ended) -> String {
    ended.events("notice").iter().map(|notice| notice["text"].as_str().unwrap()).collect()
}

fn get_snapshot_directory(world: &World, ended: &Ended) -> PathBuf {
    world.home.join("untilmet/snapshots").join(ended.events("result")[0]["session"].as_str().unwrap())
}

#[track_caller]
fn assert_start_is_restored(world: &World) {
    assert_eq!(world.shell(LIST_FILES), world.shell("cat ../before"));
}

#[track_caller]
fn assert_undone_and_redone(setup: &str, command: &str) {
    let world = run_goal(setup, &[command]);
    let read_state = || world.shell(&format!("{LIST_FILES}; git ls-files --stage -v; git branch -v"));
    let after = read_state();
    assert_lacks(&run_undo(&world, &[]), "These ");
    assert_start_is_restored(&world);
    assert_has(&run_undo(&world, &[]), "before the last undo");
    assert_eq!(read_state(), after);
}

#[test]
fn undo_reverts_every_kind_of_change_and_is_reversible() {
    let setup = format!("mkdir d e; echo 1 | tee a b c d/x e/x; ln -s a l; {COMMIT}; echo mine | tee b new");
    assert_undone_and_redone(&setup, "echo 2 | tee a b; rm -r c d new; mkdir -p n/m; touch n/m/o; ln -sf b l");
    assert_undone_and_redone(&setup, "rm -r a d; mkdir a; echo 2 | tee a/x d; mv e real; ln -s real e");
    assert_undone_and_redone("echo 1 | tee run private; chmod 600 private", "chmod +x run; echo 2 > private");
}

#[test]
fn undo_restores_odd_names_and_build_directories_before_any_commit() {
    let names = r"mkdir -p internal/build app/logs; touch internal/build/new.go app/logs/views.py
                  touch -- -rf '*' ':!x' $'a\nb' 'sp ace' é; ln -s nowhere link; git add ./é";
    let bytes = if cfg!(target_os = "linux") { r"touch $'\xff'" } else { "" };
    assert_undone_and_redone(&format!("{names}\n{bytes}"), "rm -r ./*; touch ':(top)y' '?'");
}

#[test]
fn undo_restores_files_that_differ_from_the_index() {
    let flags = "git update-index --assume-unchanged a; git update-index --skip-worktree b; echo mine | tee a b";
    let types = "rm -r a b d e; echo mine > d; ln -s real e; mkdir a; touch a/x";
    let staged = "echo staged | tee a b; git add a b; echo mine > a; rm b";
    for change in [flags, types, staged] {
        let setup = format!("mkdir d e real; touch a b d/x e/x real/x; {COMMIT}; {change}");
        assert_undone_and_redone(&setup, "rm -rf a b d e");
    }
}

#[test]
fn undo_restores_a_merge_conflict() {
    let setup = format!(
        "touch a; {COMMIT}; git checkout -qb other; echo 1 | tee a b; {COMMIT}; git checkout -q -; echo 2 > a; {COMMIT}
         git merge other || echo half resolved >> a; echo mine > b"
    );
    assert_undone_and_redone(&setup, "git reset -q --hard");
}

#[test]
fn undo_restores_ignored_and_filtered_files_keys_and_inner_repositories() {
    let setup = format!(
        "echo 'a filter=strip' > .gitattributes; git config filter.strip.clean 'sed /output/d'; echo output > a
         echo .env > .gitignore; echo {KEY} > .env; {}; echo mine > lib/a.py; git init -q nested; touch nested/a
         echo private > ../rules; git config core.excludesFile ../rules; echo mine > private",
        submodule()
    );
    let command = "cp .env copy; rm .gitignore .env private nested/a; echo 1 | tee -a a lib/a.py lib/new.py";
    assert_undone_and_redone(&setup, command);
}

#[test]
fn the_repository_gets_no_refs_or_objects_and_a_diff_shows_no_key() {
    let world = create_world(&format!("echo 0 > a; {COMMIT}; echo {KEY} > .env; echo mine > b"));
    let read_repository = || world.shell("git for-each-ref; git ls-files --stage; find .git -type f | sort");
    let before = read_repository();
    run_rounds(&world, &["cp .env copy; echo more >> a", "rm b"]);
    let diff = enter_lines(&world, "/goal diff");
    assert_has(&diff, "+more");
    assert_lacks(&diff, KEY);
    run_undo(&world, &["1"]);
    assert_eq!(read_repository(), before);
}

#[test]
fn undo_needs_no_repository_git_model_or_key() {
    let mut world = run_goal("rm -rf .git; echo 0 > a", &["echo 1 > a; touch b"]);
    world.server.stop();
    let mut command = world.program(BINARY);
    let ended = world.spawn(command.arg("undo").env("PATH", "").env_remove("UNTILMET_API_KEY"), b"").wait();
    assert_eq!(ended.code, 0, "{}", ended.err);
    assert_start_is_restored(&world);
}

#[test]
fn undo_goes_back_to_any_round() {
    let world = run_goal("echo 0 > a", &["echo 1 >> a", "echo 2 >> a; touch b", "echo 3 >> a"]);
    for (line, files) in [("/undo", "0 1 2 a b"), ("/undo 2", "0 1 a"), ("/undo 1", "0 a"), ("/undo", "0 1 a")] {
        enter_lines(&world, line);
        assert_eq!(world.shell("echo $(cat a; ls)").trim(), files, "{line}");
    }
    let output = enter_lines(&world, "/undo 4\n/undo all");
    assert_has(&output, "There is no round 4");
    assert_has(&output, "Give a round's number");
}

#[test]
fn an_undo_that_cannot_run_says_why_and_changes_nothing() {
    let world = create_world("echo 0 > a");
    world.bare(&["undo"]).assert_refused("no session");
    run_rounds(&world, &["echo 1 > a", "echo nothing"]);
    world.bare(&["undo", "all"]).assert_refused("all");
    world.bare(&["undo", "--resume", "unknown"]).assert_refused("unknown");
    world.bare(&["undo", "0"]).assert_refused("There is no round 0");
    world.bare(&["undo", "3"]).assert_refused("There is no round 3. The goal has had 2 rounds");
    world.bare(&["undo", "--goal", "2"]).assert_refused("There is no goal 2");
    let ended = world.bare(&["undo", "2"]);
    assert_eq!(ended.code, 1);
    assert_has(&ended.err, "changed no file");
    assert_eq!(world.shell("cat a"), "1\n");
}

#[test]
fn undo_refuses_a_running_session_and_takes_an_earlier_one_by_id() {
    let world = create_world("echo 0 | tee a b");
    let result = run_rounds(&world, &["echo 1 > a"]).assert_outcome("met");
    world.on("work", [sh("echo 1 > b; touch started; sleep 600")]);
    let _process = world.start(&[]);
    wait_for("the command", || world.has("started"));
    let ended = world.bare(&["undo"]);
    assert_ne!(ended.code, 0);
    assert_has(&ended.err, "in use");
    run_undo(&world, &["--resume", result["session"].as_str().unwrap()]);
    assert_eq!(world.shell("cat a b"), "0\n1\n");
}

#[test]
fn each_goal_has_its_own_undo_and_diff() {
    let world = create_world("echo 0 | tee a b");
    world.on("work", [then_prove([sh("echo first | tee a b")]), then_prove([sh("echo second > a")])].concat());
    world.connected(&["--no-audit"], format!("/goal {GOAL}\n/goal Once more.\n").as_bytes());
    assert_has(&enter_lines(&world, "/goal diff"), "-first");
    assert_has(&run_undo(&world, &["--goal", "1"]), "those changes stay: a.");
    assert_eq!(world.shell("cat a b"), "second\n0\n");
    run_undo(&world, &["1", "--goal", "2"]);
    assert_eq!(world.shell("cat a b"), "first\n0\n");
    run_undo(&world, &["--goal", "1"]);
    assert_start_is_restored(&world);
}

#[test]
fn with_no_goal_undo_and_diff_take_the_last_turn() {
    let world = create_world("echo 0 | tee a b");
    world.on("work", [sh("echo one > a"), say("Done."), sh("echo two > b"), say("Done.")]);
    world.connected(&[], b"Change a.\n");
    enter_lines(&world, "Change b.");
    for line in ["/diff", "/goal diff"] {
        let diff = enter_lines(&world, line);
        assert_has(&diff, "+two");
        assert_lacks(&diff, "+one");
    }
    assert_has(&enter_lines(&world, "/undo 1"), "There is no goal");
    assert_has(&enter_lines(&world, "/undo"), "before the last turn: b.");
    assert_eq!(world.shell("cat a b"), "one\n0\n");
}

#[test]
fn edits_that_the_user_made_during_a_pause_stay() {
    let world = create_world("echo 0 | tee a own deleted");
    world.on("work", [sh("echo 1 >> a"), say("Later.")]).on("review", [judged("continue", "More.")]);
    world.run("budget", &["--max-rounds", "1"]);
    world.shell("echo mine | tee -a own new; rm deleted");
    world.on("work", then_prove([sh("echo 2 >> a; touch b")])).on("review", [done(&[PROOF])]);
    world.run("met", &["--resume", "--max-rounds", "2"]);
    run_undo(&world, &["1"]);
    assert_eq!(world.shell("echo $(ls; cat a own)"), "a new own 0 0 mine\n");
}

#[test]
fn an_edit_that_the_user_made_between_two_commands_survives_the_undo_of_the_second() {
    let world = create_world("echo 0 | tee a deleted");
    let work = world.work.clone();
    let overwrite = decide(move |_| {
        fs::write(work.join("a"), "mine\n").unwrap();
        fs::remove_file(work.join("deleted")).unwrap();
        Reply { delay: Duration::from_millis(150), ..sh("echo worker > a; touch b") }
    });
    world.on("work", then_prove([sh("true"), overwrite]));
    world.run("met", &["--no-audit"]);
    run_undo(&world, &[]);
    assert_eq!(world.shell("ls; cat a"), "a\nmine\n");
}

#[test]
fn a_file_that_the_user_has_changed_since_stays_and_is_named() {
    let world = run_goal("echo 0 | tee shared own", &["echo worker >> shared; touch made"]);
    world.shell("echo mine | tee -a shared own new");
    assert_has(&run_undo(&world, &[]), "those changes stay: shared.");
    assert_eq!(world.shell("echo $(ls; cat shared own)"), "new own shared 0 worker mine 0 mine\n");
}

#[test]
fn undo_in_a_subdirectory_covers_the_repository() {
    let mut world = create_world(&format!("mkdir app; echo 0 | tee top own app/a; {COMMIT}; echo mine > top"));
    world.work.push("app");
    world.on("work", then_prove([sh("rm a ../top; touch b")]));
    world.run("met", &["--allow-write", ".."]);
    world.shell("echo mine > ../own");
    assert_has(&run_undo(&world, &[]), "before round 1: a, b, ../top.");
    assert_eq!(world.shell("ls; cat ../top ../own"), "a\nmine\nmine\n");
}

#[test]
fn after_an_undo_the_goal_is_not_met_and_the_worker_is_told() {
    let world = run_goal("echo 0 > a", &["echo 1 > a"]);
    run_undo(&world, &[]);
    assert_has(&world.bare(&["sessions"]).out, "paused");
    let request_count = world.sent("work").len();
    world.on("work", [say("It is done already.")]);
    world.run("budget", &["--resume", "--max-rounds", "2", "--no-audit"]);
    assert_has(&world.sent("work")[request_count].text(), "The user has undone changes");
}

#[test]
fn undoing_an_undo_restores_the_status_unless_a_file_stays() {
    let world = run_goal("echo 0 | tee a b", &["echo 1 | tee a b"]);
    assert_has(&run_undo(&world, &[]), "The goal is paused");
    assert_has(&run_undo(&world, &[]), "The goal is met");
    assert_has(&world.bare(&["sessions"]).out, " met ");
    assert_has(&run_undo(&world, &[]), "The goal is paused");
    world.shell("echo mine > b");
    assert_has(&run_undo(&world, &[]), "The goal is paused");
}

#[test]
fn undo_stops_the_worker_and_reverts_its_unfinished_round() {
    let world = create_world("echo 0 > a");
    world.on("work", [sh("echo 1 > a; touch b; sleep 600")]);
    let mut terminal = Terminal::open(&world, 100, &[]);
    terminal.enter(&format!("/goal {GOAL}"));
    wait_for("the command", || world.has("b"));
    terminal.enter("/undo");
    terminal.shows("Another undo reverts this one");
    assert_start_is_restored(&world);
}

#[test]
fn after_a_crash_undo_reverts_the_workers_changes_and_keeps_the_users() {
    for command in ["echo 1 > a; rm b; touch c", "echo 1 > a; rm b; touch c; sleep 600"] {
        let world = create_world("echo 0 | tee a b own");
        world.on("work", [sh(command), say("Never sent.").held()]);
        let process = world.start(&[]);
        let is_running = command.contains("sleep");
        wait_for("the command", || world.has("c") && (is_running || world.sent("work").len() == 2));
        if !is_running {
            let steps = world.shell("echo ../home/untilmet/snapshots/*/steps");
            wait_for("the snapshot", || world.work.join(steps.trim()).metadata().unwrap().len() > 0);
        }
        drop(process);
        world.shell("sleep 0.6; echo mine | tee own new");
        run_undo(&world, &[]);
        assert_eq!(world.shell("echo $(ls; cat *)"), "a b new own 0 0 mine mine\n", "{command}");
    }
}

#[test]
fn undo_restores_a_deleted_repository() {
    let world = create_world(&format!("echo 0 > a; {COMMIT}; git branch other; git gc -q; echo 1 > a; git add a"));
    let read_repository = || world.shell("git fsck --no-dangling; git for-each-ref; git status --short");
    let before = read_repository();
    world.on("work", then_prove([sh("rm -rf .git a")]));
    world.run("met", &["--no-sandbox", "--no-audit"]);
    assert!(!world.has(".git"));
    assert_has(&run_undo(&world, &[]), "Restored the repository");
    assert_start_is_restored(&world);
    assert_eq!(read_repository(), before);
}

#[test]
fn a_live_database_stays_and_is_named() {
    let world = create_world("echo 0 > a");
    let database = rusqlite::Connection::open(world.work.join("app.db")).unwrap();
    database.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE items (name)").unwrap();
    world.on("work", then_prove([sh("echo 1 > a; touch started; until [ -e inserted ]; do sleep 0.02; done")]));
    let process = world.start(&["--no-audit"]);
    wait_for("the command", || world.has("started"));
    database.execute_batch("INSERT INTO items VALUES (1); PRAGMA wal_checkpoint").unwrap();
    world.shell("touch inserted");
    process.wait().assert_outcome("met");
    let before = world.shell("cksum app.db*");
    assert_has(&run_undo(&world, &[]), "a live database is, and stay as they are: app.db");
    assert_eq!((world.shell("cat a"), world.shell("cksum app.db*")), ("0\n".into(), before));
}

#[test]
fn a_file_over_the_size_limit_is_named_and_stays() {
    let world = create_world("echo 0 | tee a grown");
    File::create(world.work.join("big")).unwrap().set_len(101 << 20).unwrap();
    let grow = "dd if=/dev/null bs=1048576 seek=102";
    let ended = run_rounds(&world, &[&format!("echo 1 > a; {grow} of=big; {grow} of=grown")]);
    assert_has(&join_notices(&ended), "files over 100 MB, so no undo restores these: big.");
    assert_has(&run_undo(&world, &[]), "so they stay as they are: big, grown.");
    assert_eq!(world.shell("cat a"), "0\n");
    assert_eq!(world.work.join("grown").metadata().unwrap().len(), 102 << 20);
}

#[test]
fn no_command_runs_until_the_store_can_be_written() {
    let world = create_world("echo 0 > a");
    world.configure("snapshots", "not a directory");
    world.on("work", [sh("echo 1 > a")]);
    let result = world.run("error", &[]);
    ["Cannot keep a snapshot", "untilmet/snapshots", "Check its permissions"]
        .iter()
        .for_each(|part| assert_has(result["reason"].as_str().unwrap(), part));
    assert_start_is_restored(&world);

    world.shell("rm ~/untilmet/snapshots");
    world.on("work", then_prove([sh("echo 1 > a")]));
    world.run("met", &["--resume"]);
    run_undo(&world, &["1"]);
    assert_start_is_restored(&world);
}

#[test]
fn a_write_error_in_the_store_pauses_the_goal_before_a_file_is_lost() {
    let world = create_world("seq 2000000 > a");
    world.on("work", [sh("rm a")]);
    let mut command = world.program("bash");
    command.args(["-c", r#"trap '' XFSZ; ulimit -f 4096; exec "$@""#, "bash", BINARY, "run", "--json", GOAL]);
    let result = world.spawn(command.args(&world.connection), b"").wait().assert_outcome("error");
    ["Cannot keep a snapshot", "free space"].iter().for_each(|it| assert_has(result["reason"].as_str().unwrap(), it));
    assert_start_is_restored(&world);
}

#[test]
fn a_file_whose_saved_content_is_damaged_stays_and_the_exit_code_is_1() {
    let world = create_world("echo original > a");
    let blobs = get_snapshot_directory(&world, &run_rounds(&world, &["echo changed > a"])).join("blobs");
    let mut bytes = fs::read(&blobs).unwrap();
    let offset = bytes.windows(8).position(|window| window == b"original").unwrap();
    bytes[offset] = b'O';
    fs::write(blobs, bytes).unwrap();
    let ended = world.bare(&["undo"]);
    assert_has(&ended.err, "could not be restored: a (its saved content is missing or damaged)");
    assert_eq!((ended.code, world.shell("cat a").as_str()), (1, "changed\n"));
}

#[test]
fn snapshots_are_pruned_after_30_days() {
    let world = create_world("echo 0 > a");
    let [expired, recent] =
        [31, 29].map(|age| (get_snapshot_directory(&world, &run_rounds(&world, &[&format!("echo {age} > a")])), age));
    for (directory, age) in [&expired, &recent] {
        let used_at = SystemTime::now() - Duration::from_hours(24 * age);
        File::open(directory.join("steps")).unwrap().set_modified(used_at).unwrap();
    }
    world.on("work", [say("Never sent.").held()]);
    let process = world.start(&[]);
    wait_for("the pruning", || !expired.0.exists());
    drop(process);
    let [expired_id, recent_id] = [&expired.0, &recent.0].map(|it| it.file_name().unwrap().to_str().unwrap());
    let ended = world.bare(&["undo", "--resume", expired_id]);
    assert_eq!(ended.code, 1);
    assert_has(&(ended.out + &ended.err), "snapshots are gone");
    run_undo(&world, &["--resume", recent_id]);
    assert_eq!(world.shell("cat a"), "31\n");
}
