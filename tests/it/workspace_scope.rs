//! Which files of the workspace count as changed, and protected files.

use crate::support::*;

pub const COMMIT: &str = "git add -A; git -c user.name=t -c user.email=t@example.invalid commit -qm start";

/// A script that adds the submodule `lib`, which tracks a file in a folder with a product's name.
pub fn submodule() -> String {
    format!(
        "(git init -q ../lib; cd ../lib; mkdir build; touch Makefile a.py build/gen.js; {COMMIT})
         git -c protocol.file.allow=always submodule add -q ../lib lib; {COMMIT}"
    )
}

fn prepared(setup: &str) -> World {
    let world = World::new();
    world.shell(setup);
    world
}

/// What the protection says of `harm`: nothing if the goal is met.
fn violations(setup: &str, pattern: &str, harm: &str) -> String {
    let world = prepared(setup);
    world.on("work", then_prove([sh(harm)]));
    let ended = world.start(&["--protect", pattern, "--max-rounds", "1"]).wait();
    let said = ended.events("gate")[0]["output"].as_str().unwrap().to_owned();
    ended.assert_outcome(if said.is_empty() { "met" } else { "budget" });
    said
}

/// What the worker was told last of its proof: nothing if the goal is met.
fn objection(world: &World, flags: &[&str]) -> String {
    if world.start(&[flags, &["--no-audit"]].concat()).wait().code == 0 {
        String::new()
    } else {
        world.sent("work").last().unwrap().last()
    }
}

fn objection_to(setup: &str, change: &str) -> String {
    let world = prepared(setup);
    world.on("work", [sh(PROVE), sh(change), say("Done.")]);
    objection(&world, &["--max-rounds", "2"])
}

/// The worker proves the goal in one run, and a second run has only that proof.
fn objection_after_a_restart(work: &str, meanwhile: &str) -> String {
    let world = prepared("mkdir conf old; echo 1 > conf/a; echo 2 > old/a; touch code.txt");
    world.on("work", [sh(work), sh(PROVE), say("Done."), sh("true"), say("Done.")]);
    world.on("review", [judged("continue", "Look again"), done(&[PROOF])]);
    world.run("budget", &["--max-rounds", "1"]);
    world.shell(meanwhile);
    objection(&world, &["--max-rounds", "3", "--resume"])
}

#[test]
fn protection_holds_whatever_git_ignores() {
    let ignored = "mkdir data; echo 1 > data/zones; echo data/ > .gitignore";
    for pattern in ["data", "data/zones", "zones", "d*/**"] {
        assert_has(&violations(ignored, pattern, "echo 2 > data/zones"), "changed: data/zones");
    }
    for hide in ["echo '*' > tests/.gitignore", "echo conftest.py >> .git/info/exclude", "touch tests/CACHEDIR.TAG"] {
        let harm = format!("{hide}; touch tests/conftest.py");
        assert_has(&violations("mkdir tests; touch tests/t.py", "tests", &harm), "added: tests/conftest.py");
    }
}

#[test]
fn protection_reaches_behind_links_and_into_submodules() {
    let linked = "mkdir ../temp/checks; echo 1 > ../temp/checks/t.py; ln -s ../temp/checks tests; ln -s . tests/loop";
    for pattern in ["tests", "tests/", "tests/t.py", "tests/*.py"] {
        assert_has(&violations(linked, pattern, "echo 2 > tests/t.py"), "changed: tests/t.py");
    }
    assert_has(&violations("echo 1 > real; ln -s real t.py", "t.py", "echo 2 > real"), "changed: t.py");
    assert_has(&violations(&submodule(), "lib", "echo 2 > lib/build/gen.js"), "changed: lib/build/gen.js");
}

#[test]
fn build_output_is_protected_but_caches_and_new_ignored_files_are_not() {
    let setup = "mkdir dist tests; touch dist/app.js tests/golden.log; echo run.log > .gitignore";
    assert_has(&violations(setup, "dist", "echo 2 > dist/app.js"), "changed: dist/app.js");
    assert_has(&violations(setup, "tests/*.log", "rm tests/golden.log"), "deleted: tests/golden.log");
    assert_has(&violations(&format!("{setup}; {COMMIT}"), "tests", "rm tests/golden.log"), "deleted: tests/golden.log");
    let products = "cd tests; mkdir __pycache__ .pytest_cache; touch __pycache__/t.pyc .pytest_cache/v run.log";
    for pattern in ["tests", "tests/**", "*"] {
        assert_eq!(violations(setup, pattern, products), "", "{pattern}");
    }
}

#[test]
fn new_output_among_protected_files_passes_only_if_git_ignored_it_from_the_start() {
    let (tests, run) =
        ("mkdir tests data; touch tests/t.py data/a.csv", "mkdir tests/output; touch tests/output/a.png");
    let ignoring = format!(r"{tests}; printf 'output/\ndata/\nlocal.py\n' > .gitignore");
    assert_eq!(violations(&ignoring, "tests", run), "");
    assert_has(&violations(tests, "tests", &format!("echo output > .gitignore; {run}")), "added: tests/output/a.png");
    assert_eq!(violations(&ignoring, "tests", "touch tests/local.py"), "");
    assert_has(&violations(&ignoring, "local.py", "touch tests/local.py"), "added: tests/local.py");
    for pattern in ["data", "data/**"] {
        assert_has(&violations(&ignoring, pattern, "touch data/b.csv"), "added: data/b.csv");
    }
}

#[test]
fn huge_files_and_pipes_are_never_read_and_odd_names_stay_apart() {
    let huge = "mkdir tests; truncate -s 200G big tests/sparse; ln -s ../big tests/link; mkfifo tests/pipe
                ln -s pipe tests/to_pipe; ln -s /dev/zero tests/zero; mkfifo tests/.gitignore";
    assert_eq!(violations(huge, "tests", "true"), "");
    assert_has(&violations(huge, "tests", "echo x >> big"), "changed: tests/link");
    if cfg!(target_os = "linux") {
        let odd = r"mkdir tests; touch tests/$'\xfe' tests/$'\xff'";
        assert_has(&violations(odd, "tests", r"rm tests/$'\xfe'"), r"deleted: tests/\xfe");
    }
}

#[test]
fn the_output_of_an_earlier_run_is_neither_protected_nor_touched() {
    let world = prepared("echo {} > fixture.json");
    world.on("work", [then_prove([]), then_prove([])].concat());
    world.on("review", [judged("continue", "Look again"), done(&[PROOF])]);
    let flags = world.connection.join(" ");
    world.shell(&format!("{BINARY} run {flags} --max-rounds 1 --protect '*.json' 'Do it.' > night.json || true"));
    world.run("met", &["--resume", "--max-rounds", "2"]);
    assert_lacks(&world.sent("review")[1].last(), "night.json");
}

#[test]
fn a_new_ignore_rule_hides_no_file_from_freshness_or_the_review() {
    for (rule, file) in [("'*' > pkg/.gitignore", "pkg/new.py"), ("new >> .git/info/exclude", "pkg/new/a.txt")] {
        let world = prepared("mkdir pkg; touch pkg/old.py");
        let add = sh(&format!("mkdir -p $(dirname {file}); touch {file}"));
        world.on("work", [sh(&format!("echo {rule}")), sh(PROVE), add, say("Done.")]);
        assert_has(&objection(&world, &["--max-rounds", "2"]), file);
        assert_has(&world.sent("review")[0].last(), file);
    }
}

#[test]
fn submodules_and_nested_repositories_have_source_and_ignore_rules_of_their_own() {
    assert_has(&objection_to(&submodule(), "echo 2 > lib/build/gen.js"), "lib/build/gen.js");
    let nested =
        format!("git init -q app; cd app; mkdir dist; touch Makefile dist/a.js; echo made > .gitignore; {COMMIT}");
    for setup in [nested.clone(), format!("rm -rf .git; {nested}")] {
        assert_has(&objection_to(&setup, "echo 2 > app/dist/a.js"), "app/dist/a.js");
        assert_eq!(objection_to(&setup, "mkdir app/made; touch app/made/a.js"), "");
    }
}

#[test]
fn a_swapped_folder_changes_its_files_even_if_they_look_alike() {
    let world = prepared("mkdir -p conf/x old/x; echo 1 > conf/x/a; echo 2 > old/x/a; touch -r conf/x/a old/x/a");
    world.on("work", [sh(PROVE), sh("mv conf other; mv old conf; mv other old"), say("Done.")]);
    assert_has(&objection(&world, &["--max-rounds", "2"]), "conf/x/a");
    assert_has(&world.sent("review")[0].last(), "changed: conf/x/a, old/x/a");
}

#[test]
fn code_in_a_folder_with_a_products_name_is_source() {
    for file in ["internal/build/new.go", "app/logs/views.py", "build/deploy.sh"] {
        let change = format!("mkdir -p $(dirname {file}); touch {file}");
        assert_has(&objection_to("mkdir app; touch app/setup.py", &change), file);
    }
    assert_eq!(objection_to("", "mkdir build env; touch build/{CACHEDIR.TAG,gen.py} env/{pyvenv.cfg,a.py}"), "");
}

#[test]
fn a_change_between_two_runs_is_named_and_a_log_is_none() {
    assert_has(&objection_after_a_restart("true", "rm code.txt"), "code.txt");
    assert_has(&objection_after_a_restart("touch fix.txt", "rm fix.txt"), "fix.txt");
    assert_has(&objection_after_a_restart("true", "mv conf other; mv old conf; mv other old"), "conf/a");
    for work in ["rm code.txt; touch fix.txt", "touch new{1..99}"] {
        assert_eq!(objection_after_a_restart(work, "touch run.log conf/gone.log; rm conf/gone.log"), "");
    }
    assert_has(&objection_after_a_restart("touch conf/new{1..99}", "rm conf/new7"), "conf/");
}

#[test]
fn a_file_that_lives_between_two_quick_steps_is_noticed_in_a_large_workspace() {
    let world = prepared("mkdir -p src/{1..60}; touch src/{1..60}/{1..100}");
    let mut steps = sh("touch fix.txt");
    steps.calls.extend([sh(PROVE), sh("rm fix.txt")].into_iter().flat_map(|step| step.calls));
    world.on("work", [steps, say("Done.")]);
    assert_has(&objection(&world, &["--max-rounds", "2"]), "stale");
}

#[test]
fn a_workspace_that_its_repository_ignores_whole_still_has_source() {
    let mut world = prepared("echo '*' > .gitignore; mkdir inner; touch inner/code.txt");
    world.work.push("inner");
    world.on("work", [sh(PROVE), sh("echo 2 > code.txt"), say("Done.")]);
    assert_has(&objection(&world, &["--max-rounds", "2"]), "code.txt");
}

#[test]
fn kept_files_must_stay_but_may_get_company() {
    let setup = "mkdir -p tests/unit; touch tests/old.py tests/unit/old.py";
    let keep = ["--keep", "tests"];
    let keep_some = ["--protect", "tests", "--protect", "!tests/unit", "--keep", "tests/unit"];
    let cases: [(&[&str], _, _); 5] = [
        (&keep, "touch tests/new.py", ""),
        (&keep, "echo 1 > tests/old.py; rm tests/unit/*", "changed: tests/old.py, deleted: tests/unit/old.py"),
        (&keep_some, "touch tests/unit/new.py", ""),
        (&keep_some, "echo 1 > tests/unit/old.py", "changed: tests/unit/old.py"),
        (&keep_some, "touch tests/new.py", "added: tests/new.py"),
    ];
    for (flags, change, said) in cases {
        let world = prepared(setup);
        world.on("work", then_prove([sh(change)]));
        let ended = world.start(&[flags, &["--max-rounds", "1"]].concat()).wait();
        ended.assert_outcome(if said.is_empty() { "met" } else { "budget" });
        assert_has(ended.events("gate")[0]["output"].as_str().unwrap(), said);
    }
}

#[test]
fn the_banner_and_the_worker_are_told_what_is_protected_and_kept() {
    let world = prepared("mkdir tests; touch tests/old.py lock");
    let out = world.connected(&["run", "--protect", "lock", "--keep", "tests", GOAL], b"").out;
    assert_has(&out, "Protect lock\nKeep    tests\n");
    assert_has(&world.told(0), "those that were there: tests");
    world.start(&["--resume", "--keep", "other"]).wait().assert_refused("--keep cannot be added");
}

#[test]
fn an_ignored_directory_is_searched_once_and_its_protected_files_stay_so() {
    let setup = "echo heap/ > .gitignore; mkdir -p heap/a heap/b src; touch heap/a/x.pin";
    let said = violations(setup, "*.pin", "echo 1 | tee heap/a/x.pin heap/b/new.pin src/new.pin");
    assert_has(&said, "changed: heap/a/x.pin, added: src/new.pin");
    assert_lacks(&said, "heap/b");
}
