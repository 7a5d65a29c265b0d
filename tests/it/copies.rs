//! The copy of the workspace in which the audit works.

use std::path::Path;

use crate::{
    support::*,
    tools::{is_gone, write},
};

/// Neither the harness nor a reader of the command can tell that this is the workspace's path.
const REAL: &str = "$(cat ~/real)";

/// What the audit is told after each of `calls`.
fn audited<const N: usize>(world: &World, flags: &[&str], calls: [Reply; N]) -> [String; N] {
    audited_after(world, [], flags, calls)
}

/// The same once the worker has made these `steps`.
fn audited_after<const N: usize>(
    world: &World,
    steps: impl IntoIterator<Item = Reply>,
    flags: &[&str],
    calls: [Reply; N],
) -> [String; N] {
    let before = world.sent("audit").len();
    world.on("work", then_prove(steps));
    world.shell("pwd > ~/real");
    world.on("audit", calls.into_iter().chain([sh("true"), answer_audit([1], json!({"cannot": "It is not probed."}))]));
    assert_eq!(world.run("met", flags)["audit"], "passed");
    let told = |nth: usize| world.sent("audit")[before + nth + 1].items().pop().unwrap();
    std::array::from_fn(|nth| told(nth)["content"].as_str().unwrap().to_owned())
}

fn project() -> World {
    let world = World::new();
    world.shell("mkdir part; echo good | tee code part/code; git add .; git commit -qm start");
    world
}

/// The content of every file beside and below the workspace, git's included, but for what a session writes.
fn fingerprint(world: &World) -> String {
    let ignored = "-name home -o -name temp -o -name '.tmp?*' -o -name 'untilmet*'";
    world.shell(&format!(
        "cd {}; find . \\( {ignored} \\) -prune -o -type f -exec cksum {{}} + | sort",
        world.root.path().display()
    ))
}

#[test]
fn the_copy_has_every_file_and_goes_by_the_workspaces_name() {
    let world = project();
    world.shell("echo dist > .gitignore; mkdir dist; echo built > dist/out; chmod +x code; touch -t 200101010000 code; mkfifo pipe");
    let work = world.work.display();
    let [seen, _, named, neighbour] = audited(
        &world,
        &[],
        [
            sh("cat dist/out; test -x code && test code -ot part/code"),
            write(&format!("{work}/code")),
            sh(&format!("cat {work}/code; echo; pwd")),
            sh(&format!("echo {work}shop /x{work} | tr / :")),
        ],
    );
    assert_eq!(seen, "built\nexit code: 0");
    assert_has(&named, &format!("written\n{work}\n"));
    assert_has(&neighbour, &format!("{work}shop /x{work}").replace('/', ":"));
    assert_eq!(world.shell("cat code; ls -A $TMPDIR"), "good\n");
}

#[test]
fn nothing_in_the_copy_writes_the_workspace() {
    let world = project();
    world.shell("rm -rf .git; ln -s $PWD/code absolute; ln -s ../work/part around; echo good > ../shared; ln -s ../shared outside");
    let (before, parent) = (fingerprint(&world), world.root.path().to_str().unwrap());
    for flags in [&[][..], &["--no-sandbox"], &["--allow-write", parent]] {
        let [links, _, direct] = audited(
            &world,
            flags,
            [
                sh("echo bad | tee absolute around/code > /dev/null; cat code part/code"),
                write("outside"),
                sh(&format!(
                    "echo bad > outside; cd {REAL}; echo bad > code; touch new; rm part/code; mv $PWD $PWD.old"
                )),
            ],
        );
        assert_has(&links, "bad\nbad\n");
        assert_has(&direct, "scratch copy");
        assert_eq!(fingerprint(&world), before, "{flags:?}");
    }
}

#[test]
fn the_copy_keeps_the_sandboxs_rules_and_carries_in_nothing_hidden() {
    let mut world = project();
    world.set_env("TIDES_API_KEY", "made-up-key");
    world.shell("mkdir ~/.ssh; echo made-up-credential | tee ~/.ssh/HEAD ~/.ssh/CACHEDIR.TAG; ln -s ~/.ssh target; echo gitdir: ~/.ssh > part/.git");
    let connect = sh(&format!("exec 3<>/dev/tcp/127.0.0.1/{}", world.port));
    let [secrets, network] =
        audited(&world, &["--no-network"], [sh("echo $TIDES_API_KEY; cat {~/.ssh,target,part/.git}/HEAD"), connect]);
    assert_lacks(&secrets, "made-up");
    assert_has(&network, "The network is off");
}

#[test]
fn git_works_in_the_copy_and_never_reaches_the_real_repository() {
    let mut world = project();
    world.shell(
        "git clone -q . ../origin; git -c protocol.file.allow=always submodule -q add ../origin module
         git commit -qm module; git worktree add -q ../linked",
    );
    let top = world.work.clone();
    let session = "set -e; export GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=audit
        git status --short; echo bad > code; touch new; git status --short; git diff --name-only --relative
        git stash -qu; cat code; git checkout -qb other; git stash pop -q; git add -A; git commit -qm audit
        git log --format=%s | sed -n '1p;$p'; git show --format= --name-only | wc -l | tr -d ' '";
    for folder in [".", "part", "module", "../linked"] {
        world.work = top.join(folder).canonicalize().unwrap();
        let before = fingerprint(&world);
        let [told] = audited(&world, &[], [sh(session)]);
        assert_has(&told, " M code\n?? new\ncode\ngood\naudit\nstart\n2\n");
        assert!(told.starts_with(" M") && told.ends_with("exit code: 0"), "{told}");
        assert_eq!(fingerprint(&world), before, "{folder}");
    }
}

#[test]
fn cargo_rebuilds_only_the_project_and_leaves_the_workers_build_alone() {
    // The last two have a folder that only the command names.
    let named = ["cargo test --target-dir ~/.cache/build", "CARGO_TARGET_DIR=\"$HOME/.cache/build\" cargo test"];
    for (variable, test) in [(false, "cargo test"), (true, "cargo test"), (false, named[0]), (false, named[1])] {
        let mut world = World::new();
        world.set_env("PATH", &format!("{}:/usr/bin:/bin", Path::new(env!("CARGO")).parent().unwrap().display()));
        if variable {
            world.set_env("CARGO_TARGET_DIR", world.home.join(".cache/build").to_str().unwrap());
        }
        let test = format!("{test} --offline --lib 2>&1");
        world.shell(&format!(
            r#"cargo init -q --lib --name project; cargo new -q --lib --vcs none ../packages/dependency
            echo '{{"files":{{}}}}' > ../packages/dependency/.cargo-checksum.json; echo 'dependency = "0.1"' >> Cargo.toml
            mkdir .cargo; echo "source.crates-io.replace-with = 'near'
            source.near.directory = '$(cd ../packages; pwd)'" > .cargo/config.toml; {test}"#
        ));
        let audit = format!(
            "echo '#[test] fn added() {{ panic!() }}' >> src/lib.rs; {test}; {}",
            test.replacen("test", "build", 1)
        );
        let [told] = audited_after(&world, [sh(&test)], &[], [sh(&audit)]);
        assert_has(&told, "1 passed; 1 failed");
        assert_lacks(&told, "Compiling dependency");
        assert_eq!(world.shell("find . ~ -name libproject.rlib"), "");
        let after = world.shell(&test);
        assert!(after.contains("1 passed; 0 failed") && !after.contains("Compiling"), "{after}");
    }
}

#[test]
fn installed_packages_are_linked_and_the_projects_own_lead_to_the_copy() {
    let world = project();
    world.shell(
        "mkdir -p node_modules/{big,@scope,.bin}; (cd node_modules/big; touch $(seq 1100); echo installed > index)
         ln -s ../../part node_modules/@scope/relative; ln -s $PWD/part node_modules/absolute; ln -s ../big/index node_modules/.bin/tool",
    );
    let [told, refused] = audited(
        &world,
        &["--no-sandbox"],
        [
            sh(
                "echo edited > part/code; cd node_modules; mkdir .cache new; cat @scope/relative/code absolute/code .bin/tool",
            ),
            sh("test -L node_modules/big && echo bad > node_modules/big/index"),
        ],
    );
    assert_has(&told, "edited\nedited\ninstalled\n");
    assert_has(&refused, "read-only links");
    assert_eq!(world.shell("cat node_modules/big/index"), "installed\n");
}

#[test]
fn an_editable_install_imports_the_copys_code() {
    let finder = r#"
import importlib.util, sys
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, "$PWD/found.py") if name == "found" else None
sys.meta_path.append(Finder)"#;
    for venv in [".venv", "~/venv"] {
        let world = World::new();
        world.shell(&format!(
            "python3 -m venv --without-pip {venv}; site=$(echo {venv}/lib/*/site-packages); mkdir src; touch src/listed.py found.py
             echo $PWD/src > $site/listed.pth; echo import __editable___finder > $site/found.pth
             cat > $site/__editable___finder.py <<END\n{finder}\nEND"
        ));
        let edit = "echo 'print(1)' > src/listed.py; echo 'print(2)' > found.py; . VENV/bin/activate; cd /; python -c 'import listed, found'";
        let with_own_path = "echo 'print(3)' > ~/.cache/own.py; cd /; A=1 PYTHONPATH=~/.cache VENV/bin/python -c 'import listed, found, own'";
        let with_own_path =
            with_own_path.replace("VENV", &world.shell(&format!("mkdir ~/.cache; cd {venv}; printf $PWD")));
        let [plain, own] = audited(&world, &[], [sh(&edit.replace("VENV", venv)), sh(&with_own_path)]);
        assert_has(&plain, "1\n2\n");
        assert_has(&own, "1\n2\n3\n");
    }
}

#[test]
fn a_huge_file_is_there_without_being_copied() {
    let world = project();
    world.shell("echo data > .gitignore; dd if=/dev/null of=data bs=1048576 seek=100000 2>&1");
    let [told] = audited(&world, &[], [sh("ls -lL data; du -sk . | awk '$1 < 9999 { print \"small\" }'; : > data")]);
    assert!(told.contains("104857600000") && told.contains("small"), "{told}");
    assert_has(&world.shell("ls -l data"), "104857600000");
}

#[test]
fn neither_the_copy_nor_its_commands_outlast_a_kill() {
    let world = project();
    world.shell("mkdir ~/.cache");
    world.on("audit", [sh("mkdir -p locked/in; chmod 0 locked/in locked; echo $$ > ~/.cache/pid; sleep 600")]);
    let process = world.start(&[]);
    wait_for("the command", || world.has("../home/.cache/pid"));
    drop(process);
    wait_for("the removal", || world.shell("ls -A $TMPDIR").is_empty() && is_gone(&world, "~/.cache/pid"));
}

#[test]
fn the_next_start_removes_a_copy_or_temp_folder_that_a_power_cut_left_but_none_in_use() {
    let world = World::new();
    world.shell(
        "cd $TMPDIR; for name in untilmet-{copy-left,temp-left,copy-used}; do mkdir $name; touch $name/lock; done",
    );
    let lock = std::fs::File::open(world.work.join("../temp/untilmet-copy-used/lock")).unwrap();
    lock.lock().unwrap();
    world.run("met", &[]);
    assert_eq!(world.shell("ls $TMPDIR"), "untilmet-copy-used\n");
}

#[test]
fn the_audit_writes_only_its_copy_its_temp_directory_and_caches() {
    let world = project();
    world.shell("mkdir -p ../allowed ~/.cache node_modules/{big,.tmp}; cd node_modules/big; seq 1100 | xargs touch");
    let root = world.root.path().display();
    let probe = format!(
        "for directory in . node_modules/.tmp $TMPDIR ~/.cache {root}/temp {root}/allowed; do
            touch $directory/probe 2>/dev/null && echo written || echo refused
        done"
    );
    let [output] = audited(&world, &["--allow-write", &format!("{root}/allowed")], [sh(&probe)]);
    assert_has(&output, "written\nwritten\nwritten\nwritten\nrefused\nrefused\n");
    assert_eq!(world.shell("find . ../temp ../allowed -name probe"), "");
}

#[test]
fn the_audit_cannot_read_the_originals_source() {
    let [output] = audited(&project(), &[], [sh(&format!("cat {REAL}/part/code"))]);
    assert_lacks(&output, "good");
    assert_has(&output, "exit code: 1");
}

#[test]
#[cfg(target_os = "linux")]
fn the_audit_cannot_connect_to_a_job_of_the_worker() {
    let world = project();
    world.shell("mkdir ~/.cache");
    let listen = "import socket, time; server = socket.create_server(('127.0.0.1', 0)); \
                  print(server.getsockname()[1], flush=True); time.sleep(600)";
    let connect = |port: &str| sh(&format!("(exec 3<>/dev/tcp/127.0.0.1/{port}) && echo connected $((1+1))"));
    let steps = [
        job(&format!("python3 -c \"{listen}\" > ~/.cache/port")),
        sh("until test -s ~/.cache/port; do sleep 0.05; done"),
        connect("$(cat ~/.cache/port)"),
    ];
    let [job_port, other_port] =
        audited_after(&world, steps, &[], [connect("$(cat ~/.cache/port)"), connect(&world.port.to_string())]);
    assert_has(&world.told(3), "connected 2");
    assert_lacks(&job_port, "connected 2");
    assert_has(&other_port, "connected 2");
}

/// Waits until the copy and the baseline of a [`create_large_project`] have been prepared.
const WAIT_FOR_COPY: &str = "prepared=$(cat ~/real)/../temp/untilmet-copy-*
    until [ $(find $prepared -name 'item-*' | wc -l) = 4200 ] && [ $(find $prepared -name content | wc -l) = 6 ]
    do sleep 0.1; done; sleep 0.5";

/// It has so many files that its copy is prepared while the worker works.
fn create_large_project() -> World {
    let world = World::new();
    world.shell(
        "mkdir bulk deleted to_file to_link; (cd bulk; seq -f item-%g 2100 | xargs touch); ln -s changed link
         echo old | tee changed mode to_directory {deleted,to_file,to_link}/content",
    );
    world
}

/// Prints the type, the executable bit and the content of each path, less those in `.git` and `bulk`.
const LIST_TREE: &str = r#"find . \( -name .git -o -name bulk \) -prune -o -print | sort | while read path; do
    echo $path $(ls -ld $path | cut -c1,4) $(readlink $path || cat $path 2>/dev/null); done; ls bulk | wc -l"#;

#[test]
fn a_prepared_copy_and_its_baseline_are_updated_for_each_kind_of_change() {
    let world = create_large_project();
    let before = world.shell(LIST_TREE);
    let change = "rm -r deleted to_* link bulk/item-7; mkdir to_directory added; chmod +x mode; ln -s added to_link
                  echo new | tee changed link to_file to_directory/content added/other";
    let list_baseline = format!("cd ../../baseline-*/work; {LIST_TREE}");
    let [copy, baseline] =
        audited_after(&world, [sh(WAIT_FOR_COPY), sh(change)], &[], [sh(LIST_TREE), sh(&list_baseline)]);
    assert_eq!(copy, world.shell(LIST_TREE) + "exit code: 0");
    assert_eq!(baseline, before + "exit code: 0");
}

#[test]
fn a_prepared_copy_that_a_command_has_changed_is_replaced() {
    for change in ["rm -r $prepared/*/work/*", "echo other | tee $prepared/copy/work/changed"] {
        let world = create_large_project();
        let [copy] = audited_after(&world, [sh(&format!("{WAIT_FOR_COPY}; {change}"))], &[], [sh(LIST_TREE)]);
        assert_has(&world.told(1), "exit code: 0");
        assert_eq!(copy, world.shell(LIST_TREE) + "exit code: 0");
    }
}
