//! MCP servers. Those that work are built on the official Python SDK, which scripts/test.py sets up.

use std::fs;

use nix::sys::signal::Signal;

use crate::{
    images::PNG,
    support::*,
    tools::{is_gone, results},
};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/fixtures/mcp_server.py");
const STOCK: &str = "42 boxes are in stock";

fn python() -> String {
    std::env::var("UNTILMET_TEST_PYTHON").unwrap()
}

/// `more`: further lines of its table.
fn shop_on_stdio(more: &str) -> World {
    let world = World::new();
    world.configure("config.toml", &format!("[mcp.shop]\ncommand = '{}'\nargs = ['{SERVER}']\n{more}", python()));
    world
}

fn shop_on_http(more: &str) -> (World, Process) {
    let world = World::new();
    let file = world.home.join("port");
    let server = world.spawn(world.program(&python()).arg(SERVER).arg(&file), b"");
    let port = || fs::read_to_string(&file).unwrap_or_default();
    wait_for("its port", || port().ends_with('\n'));
    let address = format!("127.0.0.1:{}", port().trim());
    world.configure("config.toml", &format!("[mcp.shop]\nurl = 'http://{address}/mcp'\n{more}"));
    (world, server)
}

fn shop(tool: &str, arguments: Value) -> Reply {
    call("mcp", json!({"server": "shop", "tool": tool, "arguments": arguments}))
}

fn stock() -> Reply {
    shop("stock", json!({"item": "Nails"}))
}

fn list(server: &str) -> Reply {
    call("mcp", json!({"server": server}))
}

#[test]
#[ignore = "needs Python's mcp package, which scripts/test.py sets up"]
fn tools_are_listed_and_called_and_their_results_are_evidence() {
    let (on_http, _server) = shop_on_http("");
    for world in [shop_on_stdio(""), on_http] {
        world.on("review", [done(&[STOCK])]);
        let in_quotes = shop("stock", json!(r#"{"item": "Nails"}"#));
        let calls = [list("shop"), stock(), in_quotes, shop("stock", json!({"item": "tea"})), shop("photo", json!({}))];
        world.on("work", then_prove(calls));
        world.run("met", &[]);
        ["Prices are in cents.", "Count an item", r#""required":["item"]"#]
            .iter()
            .for_each(|it| assert_has(&world.told(1), it));
        assert_eq!([world.told(2), world.told(3)], [STOCK, STOCK]);
        assert!(world.told(4).starts_with("Error: ") && world.told(4).contains("we do not sell that"));
        assert_has(&world.sent("work")[5].last(), PNG);
        assert_lacks(&world.sent("work")[0].prompt(), "stock");
    }
}

#[test]
#[ignore = "needs Python's mcp package, which scripts/test.py sets up"]
fn neither_a_list_nor_an_echo_is_evidence() {
    for quote in ["Count an item in the warehouse.", "All is well here."] {
        let world = shop_on_stdio("");
        world.on("work", then_prove([list("shop"), shop("echo", json!({"text": "All is well here."}))]));
        world.on("review", [done(&[quote])]);
        world.run("budget", &["--max-rounds", "1", "--no-audit"]);
        assert_has(&world.sent("review")[0].text(), quote);
    }
}

#[test]
#[ignore = "needs Python's mcp package, which scripts/test.py sets up"]
fn a_long_list_is_shortened_and_can_be_searched() {
    let search = call("mcp", json!({"server": "shop", "arguments": {"match": "shelf_10"}}));
    let [all, one] = results(&shop_on_stdio("env.MANY_TOOLS = 'yes'"), &[], [list("shop"), search]);
    assert!((0..200).all(|number| all.contains(&format!("\nshelf_{number}:"))) && all.contains("\"match\""), "{all}");
    assert!(one.contains("1 tool.") && one.contains("\"item\""), "{one}");
}

#[test]
#[ignore = "needs Python's mcp package, which scripts/test.py sets up"]
fn a_server_that_dies_or_says_too_much_gives_an_error_and_works_again() {
    let echo = |times: u32| shop("echo", json!({"text": "0123456789", "times": times}));
    let calls = [shop("die", json!({})), echo(100_000), echo(1_000_000), stock()];
    let [died, long, too_long, again] = results(&shop_on_stdio(""), &[], calls);
    assert!(died.starts_with("Error: ") && died.contains("out of nails"), "{died}");
    assert!(long.starts_with("0123") && long.len() < 31_000);
    assert!(too_long.starts_with("Error: "), "{too_long}");
    assert_eq!(again, STOCK);
}

#[test]
#[ignore = "needs Python's mcp package, which scripts/test.py sets up"]
fn a_call_that_is_too_slow_gives_an_error() {
    let (world, _server) = shop_on_http("timeout = '3s'");
    // On a busy machine the server may need several tries to be ready.
    let hang = decide(|request| match request.text().contains("gave no answer in 3s") {
        true if request.last().contains(PROOF) => say("Finished."),
        true => sh(PROVE),
        false => shop("hang", json!({"try": request.items().len()})),
    });
    world.on("work", [hang]);
    world.run("met", &[]);
    assert!(world.has("hanging"));
}

#[test]
#[ignore = "needs Python's mcp package, which scripts/test.py sets up"]
fn a_server_gets_its_own_token_and_no_key() {
    let mut world = shop_on_stdio("env.SHOP_TOKEN = '${TOKEN}-${UNSET:-x}'");
    let variables =
        [("UNTILMET_API_KEY", "sk-secret-123456"), ("COPY", "sk-secret-123456"), ("OTHER_API_KEY", "other")];
    variables.into_iter().chain([("TOKEN", "abc")]).for_each(|(name, value)| world.set_env(name, value));
    let [seen] = results(&world, &[], [shop("environment", json!({}))]);
    assert_has(&seen, "SHOP_TOKEN=5");
    variables.iter().for_each(|(name, _)| assert_lacks(&seen, name));

    let (mut world, _server) = shop_on_http("headers.X-Token = 'abc'");
    world.set_env("UNTILMET_API_KEY", "sk-secret-123456");
    let calls = ["x-token", "authorization"].map(|name| shop("header", json!({"name": name})));
    assert_eq!(results(&world, &[], calls), ["abc", "None"]);
}

#[test]
#[ignore = "needs Python's mcp package, which scripts/test.py sets up"]
fn no_server_outlives_untilmet_however_that_ends() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let world = shop_on_stdio("");
        world.on("work", [shop("start_child", json!({})), shop("hang", json!({}))]);
        let process = world.start(&[]);
        wait_for("the call", || world.has("hanging"));
        process.signal(signal);
        process.wait();
        wait_for("the server to end", || is_gone(&world, "server-pid") && is_gone(&world, "child-pid"));
    }
}

#[test]
fn a_broken_server_gives_an_error_that_names_the_cause() {
    let world = World::new();
    let servers = json!({"mcpServers": {
        "missing": {"command": "no-such-program", "autoApprove": []},
        "dead": {"command": "sh", "args": ["-c", "echo no licence >&2"]},
        "mute": {"command": "sleep", "args": ["600"], "timeout": 1},
        "lines": {"command": "yes"},
        "line": {"command": "cat", "args": ["/dev/zero"]},
        "page": {"type": "http", "url": format!("{}/none?token=hush", world.url())},
    }});
    fs::write(world.home.join("mcp.json"), servers.to_string()).unwrap();
    let calls = ["missing", "dead", "mute", "lines", "line", "page", "other"].map(list);
    let causes = ["no-such-program", "no licence", "not ready in 1s", "flooded", "flooded", "404", "dead, line, lines"];
    for (told, cause) in results(&world, &["--mcp-config", "../home/mcp.json"], calls).iter().zip(causes) {
        assert!(told.starts_with("Error: ") && told.contains(cause) && !told.contains("hush"), "{told}");
    }
}

#[test]
fn a_goal_waits_for_no_server_and_its_audit_gets_none() {
    let world = World::new();
    let mute = "[mcp.shop]\ncommand = 'sh'\nargs = ['-c', 'echo $$ > ~/pid; exec sleep 600']\ntimeout = '10m'";
    world.configure("config.toml", mute);
    world.on("work", then_prove([sh("until test -s ~/pid; do sleep 0.1; done")]));
    world.on("audit", [stock(), sh(PROVE), pass_audit()]);
    world.run("met", &[]);
    let (work, audit) = (world.sent("work"), world.sent("audit"));
    assert_has(&work[0].prompt(), r#""enum":["shop"]"#);
    assert_eq!(audit[0].body["tools"], work[0].body["tools"]);
    assert_has(&audit[1].last(), "Error: ");
    assert!(is_gone(&world, "~/pid"));
}

#[test]
fn the_workspaces_file_counts_only_when_asked_for_and_while_unchanged() {
    let mut world = World::new();
    world.keeps_cache = false;
    let name_server = |name: &str| {
        let servers = json!({"mcpServers": {name: {"command": "true"}, "off": {"command": "true", "disabled": true}}});
        fs::write(world.work.join(".mcp.json"), servers.to_string()).unwrap();
    };
    world.on("work", busy(5)).on("review", ["a", "b c", "d e f", "g h", "i"].map(|gap| judged("continue", gap)));
    let servers_with = |flags: &[&str]| {
        let ended = world.start(flags).wait();
        let tool = world.sent("work").pop().unwrap().body["tools"][4].clone();
        (tool["function"]["parameters"]["properties"]["server"]["enum"].clone(), ended.out.contains("has changed"))
    };
    name_server("first");
    assert_eq!(servers_with(&["--max-rounds", "1"]), (json!(null), false));
    assert_eq!(servers_with(&["--max-rounds", "1", "--mcp-config", ".mcp.json"]), (json!(["first"]), false));
    assert_eq!(servers_with(&["--resume", "--max-rounds", "2"]), (json!(["first"]), false));
    name_server("second");
    assert_eq!(servers_with(&["--resume", "--max-rounds", "3"]), (json!(null), true));
    let asked_again = ["--resume", "--max-rounds", "4", "--mcp-config", ".mcp.json"];
    assert_eq!(servers_with(&asked_again), (json!(["second"]), false));
}

#[test]
fn a_wrong_entry_is_refused_with_its_cause() {
    let entries = [
        ("args = []", "either `command` or `url`"),
        ("comand = 'x'", "unknown field `comand`"),
        ("url = 'localhost'", "must begin with http"),
        ("command = '${NOT_SET}'", "NOT_SET is not set"),
        ("command = 'true'\nenv.KEY = '${UNTILMET_API_KEY}'", "a key of its own"),
        ("command = 'true'\ntimeout = 'soon'", "timeout: give a time"),
    ];
    let world = World::new();
    world.start(&["--mcp-config", "absent.json"]).wait().assert_refused("cannot be read");
    for (entry, cause) in entries {
        world.configure("config.toml", &format!("[mcp.shop]\n{entry}"));
        world.start(&[]).wait().assert_refused(cause);
    }
}
