//! `--worktree`.

use crate::{
    support::*,
    workspace_scope::{COMMIT, submodule},
};

const KEY: &str = "made-up-key-12345";

fn repository() -> World {
    let world = World::new();
    world.shell(&format!("mkdir app; echo 0 | tee a app/b; {COMMIT}"));
    world
}

fn field<'a>(result: &'a Value, name: &str) -> &'a str {
    result[name].as_str().unwrap()
}

#[test]
fn the_branch_starts_from_the_uncommitted_work_and_gets_a_commit_for_each_round() {
    let world = repository();
    world.shell("echo mine | tee -a a new; git add a");
    let checkout = || world.shell("git status --porcelain --branch; cat a new");
    let before = checkout();
    world.on("work", [then_prove([sh("echo 1 >> a")]), then_prove([sh("echo 2 >> a; rm app/b")])].concat());
    world.on("review", [judged("continue", "More"), done(&[PROOF])]);
    let result = world.run("met", &["--worktree"]);
    let (branch, folder) = (field(&result, "branch"), field(&result, "worktree"));
    assert_eq!(checkout(), before);
    assert_eq!(
        world.shell(&format!("git log --format=%s {branch}")),
        format!("Round 2: {GOAL}\nRound 1: {GOAL}\nStart from the uncommitted work\nstart\n")
    );
    assert_eq!(
        world.shell(&format!("git show {branch}:a; git -C {folder} status --porcelain")),
        "0\nmine\n1\n2\n?? new\n"
    );
}

#[test]
fn the_commands_at_the_end_merge_the_branch_and_remove_the_worktree() {
    let with_submodule = submodule();
    let cases = [
        ("true", "echo 1 >> a", "cat a", "0\n1\n"),
        ("echo mine | tee -a a new", "echo 1 >> a", "cat a new; git status --short", "0\nmine\n1\nmine\n?? new\n"),
        ("echo mine | tee 'n w' other", "echo 1 >> 'n w'", "cat 'n w'; git status --short", "mine\n1\n?? other\n"),
        ("echo mine | tee -a a new", "echo 1 | tee -a a new", "cat a new", "0\nmine\n1\nmine\n1\n"),
        ("echo mine > staged; git add staged; rm a", "echo 1 >> staged", "cat staged; ls", "mine\n1\napp\nstaged\n"),
        (&with_submodule, "echo 1 >> a", "cat a; ls lib/a.py", "0\n1\nlib/a.py\n"),
    ];
    for (setup, change, check, expected) in cases {
        let mut world = repository();
        world.shell(setup);
        // The commands must work from a subdirectory too.
        world.work.push("app");
        world.on("work", then_prove([sh(&format!("cd ..; {change}"))]));
        let out = world.connected(&["run", "--worktree", "--no-audit", GOAL], b"").out;
        for step in ["  merge: ", "  then: "] {
            world.shell(out.lines().find_map(|line| line.strip_prefix(step)).unwrap());
        }
        assert_eq!(world.shell(&format!("cd ..; {check}")), expected, "{setup}");
        assert_eq!(world.shell("git branch --list 'untilmet-*'; git worktree list | sed 1d"), "");
        world.start(&["--resume"]).wait().assert_refused("git worktree add");
    }
}

#[test]
fn two_goals_run_side_by_side() {
    let mut world = repository();
    world.keeps_cache = false;
    // Each waits for the other, so neither ends unless both run at once.
    let meet =
        "basename $PWD > a; touch $TMPDIR/at-${PWD##*-}; until [ $(ls $TMPDIR/at-* | wc -l) = 2 ]; do sleep 0.1; done";
    world.shell("mkdir ../meeting");
    let meeting = world.root.path().join("meeting").display().to_string();
    let command = format!("{}; {PROVE}", meet.replace("$TMPDIR", &meeting));
    let step = move |request: &Request| if request.text().contains(PROOF) { say("Finished.") } else { sh(&command) };
    world.on("work", vec![decide(step); 4]);
    let flags = ["--worktree", "--allow-write", &meeting];
    for process in [world.start(&flags), world.start(&flags)] {
        let result = process.wait().assert_outcome("met");
        let own = format!("work-{}\n", field(&result, "session"));
        assert_eq!(world.shell(&format!("git show {}:a", field(&result, "branch"))), own);
    }
    assert_eq!(world.shell("git status --porcelain"), "");
}

#[test]
fn a_session_is_resumed_and_undone_in_its_worktree_from_where_it_began() {
    let mut world = repository();
    world.work.push("app");
    world.on("work", [then_prove([sh("echo 1 >> b")]), then_prove([sh("echo 2 >> b")])].concat());
    world.on("review", [judged("continue", "More"), done(&[PROOF])]);
    let paused = world.run("budget", &["--worktree", "--max-rounds", "1"]);
    let on_the_branch = || world.shell(&format!("git status --porcelain; git show {}:app/b", field(&paused, "branch")));
    assert_eq!(on_the_branch(), "0\n1\n");
    for _ in 0..2 {
        assert_eq!(world.run("met", &["--resume", "--max-rounds", "2"])["branch"], paused["branch"]);
    }
    assert_eq!(on_the_branch(), "0\n1\n2\n");
    assert_has(&world.bare(&["show"]).out, field(&paused, "branch"));
    world.connected(&["--resume"], b"/undo 1\n");
    assert_eq!(on_the_branch(), "0\n");
}

#[test]
fn the_workers_own_commits_stay() {
    let world = repository();
    world.on("work", then_prove([sh("touch kept.log; git add kept.log; git commit -qm own; echo 1 >> a")]));
    let branch = field(&world.run("met", &["--worktree"]), "branch").to_owned();
    assert_has(&world.shell(&format!("git log --format=%s {branch}")), "\nown\nstart");
    assert_eq!(world.shell(&format!("git ls-tree -r --name-only {branch}")), "a\napp/b\nkept.log\n");
}

#[test]
fn no_key_is_committed_and_no_hook_runs() {
    let mut world = repository();
    world.set_env("UNTILMET_API_KEY", KEY);
    world.shell(&format!(
        r#"echo {KEY} > .env
        printf '#!/bin/sh\ntouch "%s/.git/hook-ran"\n' "$PWD" > .git/hook; chmod +x .git/hook; mkdir -p .git/hooks
        for hook in pre-commit post-commit post-checkout post-index-change reference-transaction; do
            cp .git/hook .git/hooks/$hook
        done
        git config core.fsmonitor "$PWD/.git/hook""#
    ));
    let (start, end) = KEY.split_at(4);
    world.on("work", then_prove([sh(&format!("echo 1 >> a; echo {start}''{end} > leak"))]));
    let ended = world.connected(&["run", "--worktree", &format!("{GOAL} {KEY}")], b"");
    assert!(!world.has(".git/hook-ran"));
    assert_eq!(ended.code, 1);
    assert_has(&ended.out, "were not committed: leak.");
    assert_lacks(&world.shell("git cat-file --batch-all-objects --batch | cat -v"), KEY);
}

#[test]
fn it_is_refused_outside_a_repository_and_for_a_session_that_began_without() {
    let world = repository();
    world.run("met", &[]);
    world.start(&["--resume", "--worktree"]).wait().assert_refused("began without");
    world.shell("rm -rf .git");
    world.start(&["--worktree"]).wait().assert_refused("git init");
}

#[test]
fn it_has_submodules_instructions_and_included_files_and_names_the_missing_directories() {
    let world = repository();
    world.shell(&submodule());
    world.shell(
        r"printf '%s\n' AGENTS.md '*.cfg' vendor/ > .gitignore; echo local.cfg > .worktreeinclude
          mkdir vendor; touch vendor/package local.cfg other.cfg; echo Indent with tabs. > AGENTS.md",
    );
    world.on("work", then_prove([sh("ls *.cfg; git -C lib status --short; git -C lib ls-files; echo 1 >> a")]));
    let branch = field(&world.run("met", &["--worktree"]), "branch").to_owned();
    assert_eq!(world.told(1), "local.cfg\nMakefile\na.py\nbuild/gen.js\nexit code: 0");
    ["Indent with tabs.", "vendor/"].iter().for_each(|part| assert_has(&world.sent("work")[0].text(), part));
    assert_eq!(world.shell(&format!("git diff --name-only HEAD {branch}")), "a\n");
}

#[test]
fn the_setup_command_runs_once_and_its_output_is_not_committed() {
    let world = repository();
    world.on("work", [then_prove([sh("echo 1 >> a")]), then_prove([])].concat());
    world.on("review", [judged("continue", "More"), done(&[PROOF])]);
    world.run("budget", &["--worktree", "--setup", "echo ran >> installed", "--max-rounds", "1"]);
    let result = world.run("met", &["--resume", "--setup", "echo ran >> installed", "--max-rounds", "2"]);
    let (branch, directory) = (field(&result, "branch"), field(&result, "worktree"));
    assert_eq!(world.shell(&format!("cat {directory}/installed; git diff --name-only HEAD {branch}")), "ran\na\n");
    assert!(!world.has("installed"));
    world.shell(&format!("git merge {branch}"));
    let out = world.connected(&["run", "--resume"], b"").out;
    world.shell(out.lines().find_map(|line| line.strip_prefix("  then: ")).unwrap_or_else(|| panic!("{out}")));
}

#[test]
fn a_failed_setup_pauses_before_any_request_and_is_retried_on_resume() {
    let world = repository();
    let result = world.run("error", &["--worktree", "--setup", "echo error $((400+4)); false"]);
    assert_has(field(&result, "reason"), "error 404");
    assert_has(field(&world.run("error", &["--resume"]), "reason"), "error 404");
    assert_eq!(world.purposes(), "");
    world.run("met", &["--resume", "--setup", "touch installed", "--gate", "test -e installed"]);
}

#[test]
fn an_editable_install_imports_the_worktrees_code() {
    let world = repository();
    world.shell(&format!(
        "echo 'print(1)' > app/module.py; {COMMIT}
         python3 -m venv --without-pip ~/venv; echo $PWD/app > $(echo ~/venv/lib/*/site-packages)/app.pth"
    ));
    world.on("work", then_prove([sh("echo 'print(20+2)' > app/module.py; ~/venv/bin/python -c 'import module'")]));
    world.run("met", &["--worktree"]);
    assert_eq!(world.told(1), "22\nexit code: 0");
}

#[test]
fn work_that_is_not_on_the_branch_is_named_before_the_command_that_removes_it() {
    let cases =
        [("echo 1 > lib/a.py", 1, "not committed: lib/a.py."), ("echo 1 > out.csv", 0, "ignores these: out.csv.")];
    for (change, exit_code, expected) in cases {
        let world = repository();
        world.shell(&format!("echo '*.csv' > .gitignore; {}", submodule()));
        world.on("work", then_prove([sh(change)]));
        let ended = world.connected(&["run", "--worktree", "--no-audit", GOAL], b"");
        assert_eq!(ended.code, exit_code, "{}", ended.out);
        let (warning, command) = ended.out.split_once("  remove: ").unwrap();
        assert_has(warning, expected);
        world.shell(command.lines().next().unwrap());
        assert_eq!(world.shell("git worktree list | sed 1d; git status --short"), "");
    }
}
