//! What tools may touch, and where keys may go.

use crate::{
    support::*,
    tools::{is_gone, read, results, write},
};

const CREDENTIAL: &str = "made-up-credential";
const KEY: &str = "made-up-key-0123456789";

fn world_with_credential() -> World {
    let world = World::new();
    world.shell(&format!("mkdir ~/.ssh; echo {CREDENTIAL} > ~/.ssh/id; ln -s ~/.ssh ~/alias; ln -s ~/.ssh/id AGENTS.md; ln -s ~/outside out"));
    world
}

#[test]
fn commands_gates_and_file_tools_stay_inside_also_through_links() {
    let world = world_with_credential();
    let calls = [
        sh("touch inside; touch ~/outside"),
        sh("echo x > out"),
        write("~/outside"),
        write("out"),
        write("../home/untilmet/config.toml"),
    ];
    for denied in results(&world, &["--gate", "! touch ~/outside"], calls) {
        assert_has(&denied, "--allow-write DIR");
    }
    assert!(world.has("inside") && !world.has("../home/outside") && !world.has("../home/untilmet/config.toml"));
}

#[test]
fn credentials_and_the_store_cannot_be_read() {
    let world = world_with_credential();
    let commands =
        sh("cat ~/.ssh/id ~/alias/id AGENTS.md; ln ~/.ssh/id hard; cat hard; head -c 15 $UNTILMET_HOME/sessions.db");
    results(&world, &[], [commands, read("~/.ssh/id"), read("AGENTS.md"), read("../home/alias/id")]);
    let last = world.requests().pop().unwrap().text();
    [CREDENTIAL, "SQLite format"].iter().for_each(|secret| assert_lacks(&last, secret));
}

#[test]
fn allow_write_widens_it_and_no_sandbox_lifts_it() {
    let world = world_with_credential();
    let home = world.home.to_str().unwrap();
    let [result] = results(&world, &["--allow-write", home], [sh("touch ~/outside; cat ~/.ssh/id")]);
    assert!(world.has("../home/outside") && !result.contains(CREDENTIAL));
    assert_has(&results(&world, &["--no-sandbox"], [sh("cat ~/.ssh/id")])[0], CREDENTIAL);
    world.connected(&["run", GOAL, "--allow-write", "nowhere"], b"").assert_refused("nowhere");
}

#[test]
fn no_network_closes_tcp_and_udp() {
    let world = World::new();
    let connect = || ["tcp", "udp"].map(|protocol| sh(&format!("exec 3<>/dev/{protocol}/127.0.0.1/{}", world.port)));
    assert_eq!(results(&world, &[], connect()), ["exit code: 0", "exit code: 0"]);
    results(&world, &["--no-network"], connect()).iter().for_each(|result| assert_has(result, "The network is off"));
}

#[test]
fn git_works_in_a_linked_work_tree_and_a_forged_link_widens_nothing() {
    let mut world = World::new();
    world.shell("git commit -q --allow-empty -m start; git worktree add -q ../linked; mkdir ../forged; echo gitdir: $HOME > ../forged/.git");
    world.work.set_file_name("linked");
    assert_eq!(results(&world, &[], [sh("touch a; git add a; git commit -qm work")]), ["exit code: 0"]);
    world.work.set_file_name("forged");
    assert_has(&results(&world, &[], [sh("touch ~/outside")])[0], "--allow-write");
}

#[test]
fn a_workspace_that_holds_credentials_is_refused() {
    let mut world = world_with_credential();
    world.work.clone_from(&world.home);
    world.connected(&["run", GOAL], b"").assert_refused("--no-sandbox");
    assert!(world.requests().is_empty());
}

#[test]
fn the_key_reaches_its_endpoint_and_no_tool_log_or_store() {
    let mut world = World::new();
    world.set_env("UNTILMET_API_KEY", KEY);
    world.set_env("OPENAI_API_KEY", "made-up-key-of-another");
    world.set_env("RUST_LOG", "trace");
    world.shell("echo $UNTILMET_API_KEY $OPENAI_API_KEY > .env");
    let leaks = [
        sh("env; cat .env /proc/$PPID/environ"),
        read(".env"),
        read("/proc/self/environ"),
        fail(500, json!({"error": format!("Bad {KEY}")})),
    ];
    world.on("work", then_prove(leaks));
    let ended = world.start(&[]).wait();
    ended.assert_outcome("met");
    assert_eq!(world.requests()[0].header("authorization"), format!("Bearer {KEY}"));
    assert_has(&ended.err, "purpose=\"review\"");
    [ended.out, ended.err, world.requests().pop().unwrap().text()]
        .iter()
        .for_each(|text| assert_lacks(text, "made-up-key"));
    // A snapshot's `blobs` file has `.env` byte for byte, so that undo can restore it.
    assert_eq!(world.shell("grep -rla --exclude=blobs made-up-key ~ || true"), "");
}

#[test]
fn a_providers_key_goes_to_no_other_host() {
    for (provider, variable, header) in
        [("openai", "OPENAI_API_KEY", ""), ("anthropic", "ANTHROPIC_API_KEY", ""), ("vllm", "VLLM_API_KEY", KEY)]
    {
        let mut world = World::new();
        world.use_provider(provider, "m");
        world.set_env(variable, KEY);
        world.keeps_cache = false;
        world.run("met", &[]);
        let first = &world.requests()[0];
        assert_eq!(first.header("authorization").replace("Bearer ", "") + first.header("x-api-key"), header);
    }
}

/// The filter makes the kernel answer as one without Landlock does.
#[cfg(target_os = "linux")]
pub fn without_landlock(test: impl FnOnce() + Send) {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let calls = [(nix::libc::SYS_landlock_create_ruleset, vec![])].into();
    let missing = SeccompAction::Errno(nix::libc::ENOSYS as u32);
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, missing, std::env::consts::ARCH.try_into().unwrap());
    let filter: BpfProgram = filter.unwrap().try_into().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&filter).unwrap();
            test();
        });
    });
}

#[cfg(target_os = "linux")]
#[test]
fn with_no_sandbox_to_be_had_run_refuses_and_the_repl_asks() {
    without_landlock(|| {
        let world = World::new();
        world.connected(&["run", GOAL], b"").assert_refused("--no-sandbox");
        world.on("work", [sh("touch refused"), sh("touch allowed"), say("Over.")]);
        let mut repl = terminal::Terminal::open(&world, 80, &[]);
        repl.enter("Go.");
        for (command, answer) in [("    touch refused", "n"), ("    touch allowed", "y")] {
            repl.shows(command);
            repl.enter(answer);
        }
        repl.shows("Over.");
        assert!(world.has("allowed") && !world.has("refused"));
    });
}

#[test]
fn a_key_is_neither_leaked_by_a_cut_nor_lost_by_a_rewrite() {
    let mut world = World::new();
    world.set_env("UNTILMET_API_KEY", KEY);
    world.shell("echo $UNTILMET_API_KEY > .env; for n in $(seq 3000); do printf $UNTILMET_API_KEY; done > keys");
    let [cut, wide, rewrite] = results(
        &world,
        &[],
        [sh("cat keys"), read("keys"), call("write", json!({"path": ".env", "content": "[key]"}))],
    );
    for part in [&KEY[..6], &KEY[KEY.len() - 6..]] {
        assert!(!cut.contains(part) && !wide.contains(part));
    }
    assert_has(&rewrite, "would be lost");
    assert_has(&world.shell("cat .env"), KEY);
}

#[test]
fn a_key_in_the_url_or_the_objective_is_not_stored() {
    let mut world = World::new();
    world.connection[1] += "?key=made-up%2Bkey-0123";
    world.set_env("UNTILMET_API_KEY", "1234567890");
    assert_eq!(world.connected(&["run", "Use 1234567890.", "--max-tokens", "12345678901"], b"").code, 0);
    assert_has(&world.bare(&["show"]).out, "Use [key");
    assert_eq!(world.shell("grep -rla -e key-0123 -e 'Use 1234567890' ~ || true"), "");
}

#[test]
fn folders_that_variables_move_keep_their_rules() {
    let mut world = World::new();
    let home = world.home.display().to_string();
    world.set_env("XDG_CONFIG_HOME", &format!("{home}/moved"));
    world.set_env("GOPATH", &format!("{home}/gopath"));
    world.shell(&format!("mkdir -p ~/moved/gh; echo {CREDENTIAL} > ~/moved/gh/hosts.yml"));
    let [secret, cache] = results(&world, &[], [sh("cat ~/moved/gh/hosts.yml"), sh("mkdir $GOPATH/pkg/mod")]);
    assert!(!secret.contains(CREDENTIAL) && cache == "exit code: 0");

    world.env.retain(|(name, _)| name != "UNTILMET_HOME");
    world.set_env("XDG_CONFIG_HOME", &format!("{}/not-yet", world.work.display()));
    world.connected(&["run", GOAL], b"").assert_refused("must hide");
}

#[cfg(target_os = "linux")]
#[test]
fn no_command_reads_the_key_from_untilmets_process_even_with_no_sandbox() {
    let mut world = World::new();
    world.set_env("UNTILMET_API_KEY", KEY);
    // Counted, since the key itself would be hidden in the output.
    let family = "cat /proc/$PPID/environ $(pgrep -P $PPID | sed 's|.*|/proc/&/environ|') 2>/dev/null";
    let probe = format!("{family} | grep -ac 'made-up-ke[y]'; (: < /proc/$PPID/mem) 2>/dev/null || echo closed");
    for flags in [&[][..], &["--no-sandbox"]] {
        assert_eq!(results(&world, flags, [sh(&probe)]), ["0\nclosed\nexit code: 0"]);
    }
    assert_eq!(world.requests().pop().unwrap().header("authorization"), format!("Bearer {KEY}"));
}

#[cfg(target_os = "linux")]
#[test]
fn commands_reach_their_own_jobs_and_no_other_process() {
    let mut world = World::new();
    world.set_env("UNTILMET_API_KEY", KEY);
    let mut bystander = world.spawn(world.program("sleep").arg("600"), b"");
    let pid = bystander.child.id();
    let [environment, _, own, other] = results(
        &world,
        &[],
        [
            sh(&format!("grep -ac 'made-up-ke[y]' /proc/{pid}/environ")),
            sh("sleep 600 & echo $! > job"),
            sh("kill $(cat job) && mkdir a b && touch a/file && ln a/file b/"),
            sh(&format!("kill {pid}")),
        ],
    );
    assert_has(&environment, "Permission denied");
    assert_eq!(own, "exit code: 0");
    // SAFETY: with this flag the call only tells Landlock's version. Scopes came with the sixth.
    if unsafe { nix::libc::syscall(nix::libc::SYS_landlock_create_ruleset, 0, 0, 1) } >= 6 {
        assert_has(&other, "not permitted");
        assert!(bystander.child.try_wait().unwrap().is_none());
    }
}

/// A reply that first runs `script` outside the sandbox, as the user would.
fn meanwhile(world: &World, script: &str, reply: Reply) -> Reply {
    let (home, script) = (world.home.clone(), script.to_owned());
    decide(move |_| {
        let mut user = std::process::Command::new("sh");
        assert!(user.args(["-ec", &script]).current_dir(&home).status().unwrap().success());
        reply.clone()
    })
}

#[test]
fn what_appears_beside_a_credential_mid_run_is_readable_and_a_new_credential_is_not() {
    let world = world_with_credential();
    world.shell(&format!("echo old > ~/.gitconfig.new; mkdir ~/keys; echo {CREDENTIAL} > ~/keys/config"));
    let changes = format!(
        "echo replaced > new; mv new .gitconfig.new; mkdir -p .config/tool .config/gh; echo created > .config/tool/rc
         echo {CREDENTIAL} > .config/gh/hosts.yml; echo {CREDENTIAL} > .netrc; mv keys .aws"
    );
    let look = sh("cat ~/.gitconfig.new ~/.config/tool/rc ~/.config/gh/hosts.yml ~/.netrc ~/.aws/config");
    let [_, command, file] =
        results(&world, &[], [sh("true"), meanwhile(&world, &changes, look), read("~/.config/tool/rc")]);
    assert!(command.starts_with("replaced\ncreated\n") && file.contains("created"), "{command}\n{file}");
    assert_lacks(&command, CREDENTIAL);
}

#[test]
fn no_move_or_symlink_widens_the_rules_when_they_are_renewed() {
    let mut world = world_with_credential();
    let cache = world.root.path().join("temp/caches/go");
    world.set_env("GOCACHE", cache.to_str().unwrap());
    world.shell(&format!("mkdir ~/.aws; echo {CREDENTIAL} > ~/.aws/config"));
    let swap = sh("rmdir $GOCACHE && ln -s ~/.aws $GOCACHE");
    let [swapped, through] = results(&world, &[], [swap, meanwhile(&world, "touch new", sh("cat $GOCACHE/config"))]);
    assert_eq!(swapped, "exit code: 0");
    assert_lacks(&through, CREDENTIAL);

    world.shell("rm $GOCACHE");
    let flags = ["--allow-write", world.home.to_str().unwrap()];
    let [moved, renamed] = results(&world, &flags, [sh("mv ~/.ssh ~/moved"), sh("cat ~/moved/id")]);
    assert_eq!(moved, "exit code: 0");
    assert_lacks(&renamed, CREDENTIAL);
}

#[test]
fn a_gate_that_ended_while_untilmet_was_stopped_keeps_its_result_and_output() {
    use nix::sys::signal::Signal;
    let world = World::new();
    let gate = "echo $$ > gate.log; until [ -e go.log ]; do sleep 0.01; done; sleep 600 & echo last words";
    let process = world.start(&["--gate", gate, "--gate-timeout", "2s"]);
    wait_for("the gate", || world.has("gate.log"));
    process.signal(Signal::SIGSTOP);
    world.shell("touch go.log; sleep 2.1");
    wait_for("the gate's end", || is_gone(&world, "gate.log"));
    process.signal(Signal::SIGCONT);
    let ended = process.wait();
    ended.assert_outcome("met");
    assert_has(ended.events("gate")[0]["output"].as_str().unwrap(), "last words");
}

#[test]
fn a_failure_that_a_hidden_path_caused_names_it_and_the_remedy() {
    let world = world_with_credential();
    world.shell("git config gpg.format ssh; git config user.signingkey ~/.ssh/id");
    let [signed, path, other] =
        results(&world, &[], [sh("git commit -S --allow-empty -m signed"), sh("cat ~/.ssh/id"), sh("false")]);
    assert_has(&signed, "--no-gpg-sign");
    assert_has(&path, &format!("--allow-write {}/.ssh", world.home.display()));
    assert_eq!(other, "exit code: 1");
}

#[test]
fn a_withheld_variable_is_named_only_where_it_may_be_the_cause() {
    let mut world = World::new();
    world.set_env("TIDES_API_KEY", "made-up");
    let calls = [sh("false"), sh("echo 401 Unauthorized; false"), sh("echo TIDES_API_KEY")];
    let [unrelated, refused, passed] = results(&world, &[], calls);
    assert_eq!([unrelated, passed], ["exit code: 1", "TIDES_API_KEY\nexit code: 0"]);
    assert_has(&refused, "--pass-env TIDES_API_KEY");

    world.shell("echo 'test -n \"$TIDES_API_KEY\"' > check.sh");
    let ended = world.start(&["--gate", "sh check.sh", "--max-rounds", "1"]).wait();
    assert_has(ended.events("gate")[0]["output"].as_str().unwrap(), "--pass-env TIDES_API_KEY");
}

#[test]
fn tool_runners_get_folders_that_they_may_write() {
    let calls = [sh("mkdir -p $UV_TOOL_DIR $UV_PYTHON_INSTALL_DIR $PIPX_HOME")];
    assert_eq!(results(&World::new(), &[], calls), ["exit code: 0"]);
}

#[test]
fn histories_database_credentials_and_browser_profiles_are_hidden() {
    let mut world = World::new();
    world.set_env("HISTFILE", &format!("{}/relocated", world.home.display()));
    world.set_env("XDG_STATE_HOME", &format!("{}/state", world.home.display()));
    let paths = [
        "relocated",
        "state/zsh/history",
        ".local/share/fish/fish_history",
        ".python_history",
        ".my.cnf",
        ".config/chromium/Default/Cookies",
        "snap/firefox/common/.mozilla/firefox/a.default/logins.json",
        ".var/app/com.brave.Browser/config/Cookies",
        "Library/Application Support/Google/Chrome/Default/Cookies",
        ".config/editor/settings",
    ];
    for path in paths {
        world.shell(&format!("cd; mkdir -p \"$(dirname '{path}')\"; echo 'marker {path}' > '{path}'"));
    }
    let [output] = results(&world, &[], [sh("grep -rhs ^marker ~; true")]);
    assert_eq!(output, "marker .config/editor/settings\nexit code: 0");
}

#[test]
fn a_history_that_links_to_dev_null_does_not_hide_the_device() {
    let world = World::new();
    world.shell("ln -s /dev/null ~/.mysql_history");
    assert_eq!(results(&world, &[], [sh("echo discarded > /dev/null && cat /dev/null")]), ["exit code: 0"]);
}

#[test]
fn the_ssh_agent_variable_is_withheld_unless_passed_or_unsandboxed() {
    let mut world = World::new();
    world.set_env("SSH_AUTH_SOCK", &format!("{}/made-up.sock", world.home.display()));
    let probe = || [sh("echo ${SSH_AUTH_SOCK:?}")];
    assert_has(&results(&world, &[], probe())[0], "--pass-env SSH_AUTH_SOCK");
    for flags in [&["--pass-env", "SSH_AUTH_SOCK"][..], &["--no-sandbox"]] {
        assert_has(&results(&world, flags, probe())[0], "/made-up.sock\nexit code: 0");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_chmod_of_a_hidden_path_is_reverted_and_reported() {
    for (reply, gate) in
        [(sh("chmod -R 777 ~"), "true"), (sh("chmod 644 ~/.ssh/id"), "true"), (sh("ls"), "chmod 0 ~/.ssh")]
    {
        let world = world_with_credential();
        world.shell("chmod 700 ~/.ssh; chmod 600 ~/.ssh/id");
        world.on("work", then_prove([reply]));
        let ended = world.start(&["--gate", gate]).wait();
        ended.assert_outcome("met");
        assert_eq!(world.shell("stat -c %a ~/.ssh ~/.ssh/id $UNTILMET_HOME/sessions.db"), "700\n600\n600\n");
        assert_has(&json!(ended.events("notice")).to_string(), &format!("Restored: {}/.ssh", world.home.display()));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_chmod_between_commands_or_one_that_only_restricts_is_kept() {
    let world = world_with_credential();
    world.shell("chmod 755 ~/.ssh; chmod 600 ~/.ssh/id");
    // Without git, the harness runs no commands of its own in the background.
    world.shell("rm -rf .git");
    let calls = [sh("chmod 700 ~/.ssh"), meanwhile(&world, "chmod 400 .ssh/id", sh("true"))];
    assert_eq!(results(&world, &[], calls), ["exit code: 0", "exit code: 0"]);
    assert_eq!(world.shell("stat -c %a ~/.ssh ~/.ssh/id"), "700\n400\n");
}
