//! The morning report and `--notify`, and what the store keeps for them.

use std::fs;

use nix::sys::signal::Signal;

use crate::support::{terminal::Terminal, *};

#[test]
fn a_lock_lasts_no_longer_than_its_process() {
    let mut world = World::new();
    world.keeps_cache = false;
    world.on("work", then_prove([say("").held(), say("").held()]));
    let [killed, _running] = [0, 1].map(|nth| {
        let process = world.start(&[]);
        world.receives("work", nth);
        process
    });
    drop(killed);
    world.run("met", &[]);
    assert_eq!(world.shell("ls $UNTILMET_HOME/locks | cut -d . -f 2"), "lock\npause\n");
    assert_has(&world.bare(&["pause"]).out, "is paused");
}

const KEY: &str = "sk-test-0123456789abcdef";

fn report(world: &World, flags: &[&str]) -> Value {
    let shown = world.bare(&[&["show", "--json"], flags].concat());
    serde_json::from_str(&shown.out).unwrap_or_else(|_| panic!("{}", shown.err))
}

fn page(world: &World) -> String {
    world.bare(&["show", "--html", "-"]).out
}

/// A line for each: `changed a.txt 1 0`.
fn files(report: &Value) -> Vec<String> {
    let line = |file: &Value| {
        let (change, path) = (file["change"].as_str().unwrap(), file["path"].as_str().unwrap());
        format!("{change} {path} {} {}", file["added"], file["removed"])
    };
    report["files"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn the_report_is_right_after_the_workspace_is_gone() {
    let world = World::new();
    world.shell("seq 3 > a.txt; seq 5 > gone; seq 40 > old; echo same > same; git add .; git commit -qm start");
    world.shell("echo mine >> a.txt; git config diff.noprefix true");
    let edits = r"echo '++ two' >> a.txt; rm gone; mv old new; echo same > same; printf '\0' > blob; echo x > 'né w b'";
    world.on("work", [sh(edits), say("Half."), sh(PROVE), say("I added a **line**.")]);
    world.on("review", [judged("continue", "No probe ran."), done(&[PROOF])]);
    let result = world.run("met", &[]);
    world.shell("rm -rf .git *");

    let report = report(&world, &[]);
    let expected =
        ["changed a.txt 1 0", "added blob null null", "deleted gone 0 5", "renamed new 0 0", "added né w b 1 0"];
    assert_eq!(files(&report), expected);
    assert_eq!((&report["summary"], &report["status"]), (&json!("I added a **line**."), &json!("met")));
    let rounds = report["by_round"].as_array().unwrap();
    assert_eq!(rounds.iter().map(|round| &round["verdict"]).collect::<Vec<_>>(), ["continue", "done"]);
    let inputs: Vec<_> = rounds.iter().map(|round| round["usage"]["input"].as_u64().unwrap()).collect();
    assert!(!inputs.contains(&0) && result["usage"]["input"] == inputs.iter().sum::<u64>());

    let text = world.bare(&["show"]).out;
    ["Goal met", "I added a line.", "a.txt", "(was old)", PROOF].iter().for_each(|part| assert_has(&text, part));
    assert_lacks(&text, "expected");
    assert_has(&world.bare(&["show", "--cache"]).out, "expected");
    assert_has(&page(&world), "<div class=add><i></i><i>5</i><span>++ two</span>");
}

#[test]
fn a_diff_too_long_for_a_terminal_is_whole_in_the_report() {
    let world = World::new();
    world.on("work", then_prove([sh("for name in a b c; do seq -f \"$name line %g\" 10000 > $name; done")]));
    world.run("met", &[]);
    assert_eq!(files(&report(&world, &[])), ["added a 10000 0", "added b 10000 0", "added c 10000 0"]);
    assert_has(&page(&world), "b line 5000<");
}

#[test]
fn lines_are_counted_with_no_git_and_across_a_restart() {
    let world = World::new();
    world.shell("rm -rf .git; seq 3 > first; seq 3 > second; seq 4 > gone");
    world.on("work", [sh("echo 4 >> first; rm gone; seq 8 9 > new"), say("Half.")]);
    world.on("review", [judged("continue", "No.")]);
    world.run("budget", &["--max-rounds", "1"]);
    world.on("work", then_prove([sh("echo 5 >> first; seq 2 > second")])).on("review", [done(&[PROOF])]);
    world.run("met", &["--max-rounds", "2", "--resume"]);
    assert_eq!(
        files(&report(&world, &[])),
        ["changed first 2 0", "deleted gone 0 4", "added new 2 0", "changed second 0 1"]
    );
}

#[test]
fn no_key_is_stored_for_the_report() {
    for has_git in [true, false] {
        let mut world = World::new();
        world.set_env("UNTILMET_API_KEY", KEY);
        world.shell(&format!("printf '{KEY}\\nrest\\n' > had; echo plain > gets; git add .; git commit -qm start"));
        world.shell(if has_git { "true" } else { "rm -rf .git" });
        world.on(
            "work",
            [sh("head -1 had | tee new >> gets; echo rest > had"), sh(PROVE), say(&format!("Moved {KEY}."))],
        );
        world.run("met", &[]);
        let report = report(&world, &[]);
        assert_eq!(files(&report)[0], "changed gets 1 0");
        assert_eq!((files(&report).len(), &report["summary"]), (3, &json!("Moved [key].")));
        assert_lacks(&page(&world), KEY);
        // A snapshot has each file byte for byte, so that undo can restore it.
        assert_eq!(world.shell(&format!("grep -rl --exclude=blobs {KEY} $UNTILMET_HOME || true")), "");
    }
}

#[test]
fn each_goal_of_a_session_keeps_its_own_report() {
    let mut world = World::new();
    world.keeps_cache = false;
    let steps = [
        vec![sh("echo 1 > one"), sh(PROVE), say("One is there."), say("Just chatting.")],
        vec![sh("echo 2 > two"), say("").held(), say("Noted.").held()],
        vec![sh("echo 3 > three"), sh(PROVE), say("Three is there.")],
    ];
    world.on("work", steps.concat());
    let mut terminal = Terminal::open(&world, 100, &[]);
    terminal.enter("/goal Make the first file");
    terminal.shows("Goal met");
    terminal.enter("thank you");
    terminal.shows("Just chatting.");
    terminal.enter("/goal Make the second file");
    world.receives("work", 5);
    terminal.enter("keep it short");
    terminal.enter("/goal pause");
    terminal.shows("Goal paused");
    terminal.enter("/goal resume");
    world.receives("work", 6);
    world.shell("echo 2 >> two");
    terminal.enter("/goal --replace Make the third file");
    wait_for("the third goal", || {
        report(&world, &[])["files"][0]["added"] == 1 && report(&world, &[])["status"] == "met"
    });

    let latest = report(&world, &[]);
    let [first, second] = [&latest["earlier_goals"][0], &latest["earlier_goals"][1]];
    assert_eq!([first, second, &latest].map(files), [["added one 1 0"], ["added two 2 0"], ["added three 1 0"]]);
    assert_eq!((&first["summary"], &first["messages"]), (&json!("One is there."), &json!([])));
    assert_eq!(
        (&second["given_up"], &second["messages"]),
        (&json!(true), &json!([{"round": 1, "text": "keep it short"}]))
    );
    assert_eq!(report(&world, &["--goal", "1"])["summary"], "One is there.");
    assert_has(&world.bare(&["show"]).out, "Make the second file");
    world.bare(&["show", "--goal", "4"]).assert_refused("has had 3 goals");
}

#[test]
fn a_goal_whose_process_died_names_the_files_that_were_last_seen() {
    let world = World::new();
    world.on("work", [sh("echo 1 > one"), say("Half."), say("").held()]).on("review", [judged("continue", "No.")]);
    let process = world.start(&[]);
    world.receives("work", 2);
    drop(process);
    let report = report(&world, &[]);
    assert_eq!([&report["cause"], &report["summary"]], ["restart", "Half."]);
    assert_eq!((files(&report), &report["files_may_lag"]), (vec!["added one null null".into()], &json!(true)));
}

#[test]
fn a_session_of_the_first_release_gives_what_it_has() {
    let world = World::new();
    world.configure("config.toml", "");
    let dump = include_str!("fixtures/store-1.sql").replace("WORKSPACE", world.work.to_str().unwrap());
    rusqlite::Connection::open(world.home.join("untilmet/sessions.db")).unwrap().execute_batch(&dump).unwrap();
    let old = report(&world, &[]);
    assert_eq!((&old["summary"], &old["files"]), (&json!("More."), &json!(null)));
    assert_eq!([0, 1].map(|at| old["by_round"][at]["usage"]["input"].as_u64().unwrap()), [7073, 5278]);
    assert_has(&page(&world), "The changes were not recorded.");

    world.connected(&["--resume"], b"/goal Another goal\n");
    let earlier = &report(&world, &[])["earlier_goals"][0];
    assert_eq!((&earlier["objective"], &earlier["rounds"]), (&json!(GOAL), &json!(2)));
}

#[test]
fn show_finds_the_session_from_a_subfolder_and_names_what_it_cannot_do() {
    let world = World::new();
    world.bare(&["show"]).assert_refused("there is no session in or above");
    world.run("met", &[]);
    assert_has(&world.shell(&format!("mkdir -p a/b; cd a/b; {BINARY} show")), GOAL);
    world.bare(&["show", "--html", "missing/page.html"]).assert_refused("missing/page.html");
}

fn told(world: &World, count: usize) -> Vec<Value> {
    let read = || fs::read_to_string(world.home.join("told")).unwrap_or_default();
    wait_for("the notification", || read().matches('\n').count() >= count);
    read().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn notify_gets_the_result_once_and_finds_the_report_whole() {
    let world = World::new();
    world.configure("config.toml", "notify = 'touch ~/from-config'");
    world.on("work", then_prove([sh("echo 1 > one")]));
    let command = format!("cat >> ~/told; {BINARY} show --json > ~/report; echo noise; echo no mail >&2; exit 3");
    let ended = world.start(&["--notify", &command]).wait();
    assert_eq!(told(&world, 1), [ended.assert_outcome("met")]);
    assert_has(&ended.err, "no mail");
    assert_eq!(files(&serde_json::from_str(&world.shell("cat ~/report")).unwrap()), ["added one 1 0"]);
    assert!(!world.home.join("from-config").exists());
}

#[test]
fn notify_runs_however_the_goal_ends() {
    let mut world = World::new();
    world.keeps_cache = false;
    world.configure("config.toml", "notify = 'cat >> ~/told'");
    world.on("work", [say("").held(), say("").held(), say("").held(), say("").held(), fail(400, json!({}))]);
    for (nth, signal) in [Signal::SIGTERM, Signal::SIGKILL].into_iter().enumerate() {
        let process = world.start(&[]);
        world.receives("work", nth);
        wait_for("the goal to be shown", || process.output().contains("\"round\""));
        process.signal(signal);
        told(&world, nth + 1);
    }
    let mut terminal = Terminal::open(&world, 100, &[]);
    for (nth, ending) in [(2, "/goal clear"), (3, "/quit")] {
        terminal.enter(&format!("/goal {GOAL}"));
        world.receives("work", nth);
        terminal.enter(ending);
    }
    assert_eq!(terminal.exit_code(), 0);
    world.run("error", &[]);
    assert_eq!(
        told(&world, 4).iter().map(|result| &result["cause"]).collect::<Vec<_>>(),
        ["user", "restart", "user", "error"]
    );
}

/// Runs in a page that frames the report, and says what the browser has made of it.
const INSPECTOR: &str = r#"<iframe src="report.html" width="360"></iframe><pre id="found"></pre><script>
onload = () => {
    const page = frames[0].document, all = [...page.querySelectorAll("*")];
    page.querySelectorAll("details").forEach(details => details.open = true);
    found.textContent = JSON.stringify({
        tags: [...new Set(all.map(element => element.localName))],
        attributes: [...new Set(all.flatMap(element => element.getAttributeNames()))],
        links: all.flatMap(element => element.getAttribute("href") ?? []),
        loaded: frames[0].performance.getEntriesByType("resource").length,
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        texts: Object.fromEntries([...page.querySelectorAll("header, section")].map(part => [part.id, part.innerText])),
    }).replace(/[<>&\xa0]/g, sign => "\\u00" + sign.charCodeAt(0).toString(16));
};
</script>"#;

#[test]
#[ignore = "needs Chromium, which scripts/test.py finds"]
fn in_a_browser_the_page_loads_nothing_and_hostile_text_stays_text() {
    let world = World::new();
    let tag = "<img src=x onerror=alert(1)>";
    let url = world.url();
    let hostile = format!(
        "\"'></title></pre></svg>{tag}<script>document.body.remove()</script> ![a]({url}/a) [b]({url}/b) {{{{ 7*7 }}}} \u{202e}{}",
        "w".repeat(200)
    );
    fs::write(world.home.join("hostile"), &hostile).unwrap();
    world.on("work", [sh(&format!("cat ~/hostile | tee '{tag}'; echo; {PROVE}")), say(&hostile)]);
    world.on("review", [verdict(json!({"verdict": "continue", "reason": hostile, "next_step": hostile}))]);
    let gate = format!("cat ~/hostile # {tag}");
    let flags = ["run", "--max-rounds", "1", "--gate", &gate, "--require", &hostile, "--protect", "<script>", &hostile];
    assert_eq!(world.connected(&flags, b"").code, 5);
    world.connected(&["--resume"], format!("{hostile}\n").as_bytes());
    assert_eq!(world.bare(&["show", "--html", "report.html"]).code, 0);
    fs::write(world.work.join("inspector.html"), INSPECTOR).unwrap();

    let (requests, mut chromium) =
        (world.requests().len(), world.program(&std::env::var("UNTILMET_TEST_CHROMIUM").unwrap()));
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]);
    chromium.args(["--disable-component-update", "--disable-sync", "--disable-quic", "--disable-dev-shm-usage"]);
    chromium.args(["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--allow-file-access-from-files"]);
    chromium.args((world.shell("id -u") == "0\n").then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}/chromium", world.home.display()));
    let ended = world.spawn(chromium.args(["--dump-dom", "inspector.html"]), b"").wait();
    let found = ended.out.split("<pre id=\"found\">").nth(1).and_then(|rest| rest.split_once("</pre>"));
    let found: Value = serde_json::from_str(found.unwrap_or_else(|| panic!("{}", ended.err)).0).unwrap();

    assert_eq!((&found["loaded"], &found["overflow"], world.requests().len()), (&json!(0), &json!(0), requests));
    let listed =
        |name: &str| found[name].as_array().unwrap().iter().map(|item| item.as_str().unwrap()).collect::<Vec<_>>();
    assert!(!listed("tags").iter().any(|tag| ["script", "img", "link", "iframe", "object"].contains(tag)), "{found}");
    assert!(
        !listed("attributes").iter().any(|name| name.starts_with("on") || ["src", "style"].contains(name)),
        "{found}"
    );
    assert!(listed("links").iter().all(|link| link.starts_with('#')), "{found}");
    for part in ["", "left", "summary", "proof", "rounds", "messages", "changes"] {
        let text = found["texts"][part].as_str().unwrap();
        [tag, &format!("![a]({url}/a)"), "{{ 7*7 }}"].iter().for_each(|piece| assert_has(text, piece));
        assert_lacks(text, "\u{202e}");
    }
}

#[test]
fn the_rounds_cost_adds_up_where_the_price_is_known() {
    let world = World::new();
    world.configure("config.toml", "[prices.scripted]\ninput = 2\noutput = 10");
    world.on("work", [busy(1), then_prove([])].concat()).on("review", [judged("continue", "No."), done(&[PROOF])]);
    let ended = world.start(&[]).wait();
    let sum = |priced: &[Value]| priced.iter().map(|it| it["cost"].as_f64().unwrap()).sum::<f64>();
    let by_round = sum(report(&world, &[])["by_round"].as_array().unwrap());
    assert!(by_round > 0.0 && (by_round - sum(&ended.events("request"))).abs() < 1e-9);
    assert_has(&page(&world), "<span>Cost</span><b>$0.0");
}

#[test]
fn work_in_a_worktree_is_reported_from_the_checkout_and_from_the_worktree() {
    let world = World::new();
    world.shell("echo 1 > one; git add .; git commit -qm start");
    world.on("work", then_prove([sh("echo 2 >> one")]));
    let result = world.run("met", &["--worktree"]);
    assert_eq!(files(&report(&world, &[])), ["changed one 1 0"]);
    assert_has(&page(&world), result["session"].as_str().unwrap());
    assert_has(&world.shell(&format!("cd {}; {BINARY} show", result["worktree"])), result["branch"].as_str().unwrap());
}
