//! Flags, variables, `config.toml` and the user's own prompts.

use crate::support::*;

#[test]
fn bad_input_is_refused_with_its_cause_before_any_request() {
    let world = World::new();
    world.shell(r"yes | head -c 140000 > long; printf 'caf\351' > latin1");
    let cases: [(&[&str], &str); 12] = [
        (&["   "], "empty"),
        (&[], "give an objective"),
        (&[GOAL, "--max-rounds", "0"], "--max-rounds"),
        (&[GOAL, "--max-round", "3"], "--max-rounds"),
        (&[GOAL, "--max-tokens", "1.500"], "500k"),
        (&[GOAL, "--max-time", "5"], "unit"),
        (&[GOAL, "--gate", ""], "a command that can fail"),
        (&[GOAL, "--protect", "tests/[a"], "--protect"),
        (&[GOAL, "--context-window", "100"], "too small"),
        (&["--file", "long"], "64 KB"),
        (&["--file", "latin1"], "UTF-8"),
        (&["--file", "nowhere"], "nowhere"),
    ];
    for (arguments, cause) in cases {
        world.connected(&[&["run"], arguments].concat(), b"").assert_refused(cause);
    }
    world.bare(&["run", GOAL]).assert_refused("no model is configured");
    world.bare(&["run", GOAL, "--provider", "openai"]).assert_refused("--model");
    world.bare(&["run", GOAL, "--provider", "opnai"]).assert_refused("openrouter");
    world.bare(&["run", GOAL, "--base-url", "localhost:8080"]).assert_refused("http://");
    assert!(world.requests().is_empty());
}

#[test]
fn flags_beat_variables_and_variables_beat_the_config() {
    let mut world = World::new();
    world.configure(
        "config.toml",
        &format!("\u{feff}model = 'config'\r\nbase_url = '{}/'\r\nmax_tokens = '2M'\r\n", world.url()),
    );
    assert_has(&world.bare(&["run", GOAL]).out, "2M tokens");
    for (flags, model) in [(&[][..], "variable"), (&["--model", "flag"], "flag")] {
        world.on("work", then_prove([]));
        world.set_env("UNTILMET_MODEL", "variable");
        assert_eq!(world.bare(&[&["run", GOAL], flags].concat()).code, 0);
        assert_eq!(world.requests().pop().unwrap().body["model"], model);
    }
    assert_eq!(world.requests()[0].body["model"], "config");
    world.set_env("UNTILMET_API", "soap");
    world.bare(&["run", GOAL]).assert_refused("UNTILMET_");
}

#[test]
fn a_provider_of_ones_own_brings_key_headers_and_body_and_none_follows_another_url() {
    let mut world = World::new();
    let own =
        "api = 'anthropic'\nmodel = 'ours'\nkey_env = 'OUR_TOKEN'\nheaders.X-Team = 'tools'\nbody.temperature = 0.5";
    world.configure(
        "config.toml",
        &format!("provider = 'office'\n[providers.office]\nbase_url = '{}'\n{own}", world.url()),
    );
    world.set_env("OUR_TOKEN", "made-up-token");
    world.on("work", then_prove([sh("env")]));
    assert_eq!(world.bare(&["run", GOAL]).code, 0);
    let request = world.requests().pop().unwrap();
    assert_eq!((request.header("x-api-key"), request.header("x-team")), ("made-up-token", "tools"));
    assert_eq!((&request.body["model"], &request.body["temperature"]), (&json!("ours"), &json!(0.5)));
    assert_lacks(&request.text(), "OUR_TOKEN");

    let other = Server::start();
    assert_eq!(world.bare(&["run", GOAL, "--base-url", &other.url()]).code, 0);
    assert_lacks(&format!("{:?}", other.requests()[0].headers), "made-up-token");
    assert_eq!(other.requests()[0].path, "/v1/chat/completions");
}

#[test]
fn a_wrong_config_names_its_key_and_never_its_value() {
    let world = World::new();
    let configs = [
        ("modle = 'x'", "line 1: unknown field `modle`; did you mean `model`?"),
        ("\n[providers.a]\napi_key = 'made-up-key'", "line 3: unknown field `api_key`; a key does not belong"),
        ("max_time = 'soon'", "max_time"),
        ("body.messages = []", "`messages`"),
    ];
    for (config, named) in configs {
        world.configure("config.toml", config);
        let ended = world.connected(&["run", GOAL], b"");
        ended.assert_refused(named);
        assert_lacks(&ended.err, "made-up-key");
    }
}

#[test]
fn nothing_in_the_workspace_is_a_setting() {
    let world = World::new();
    world.shell(
        "echo \"model = 'planted'\" > config.toml; echo UNTILMET_MODEL=planted > .env; echo planted > judge.txt",
    );
    world.run("met", &[]);
    assert_lacks(&world.requests().pop().unwrap().body.to_string(), "planted");
}

#[test]
fn a_proxy_is_used() {
    let mut world = World::new();
    world.set_env("HTTP_PROXY", &format!("http://127.0.0.1:{}", world.port));
    world.connection[1] = "http://127.0.0.2:9/v1".into();
    world.run("met", &[]);
    assert_eq!(world.requests()[0].header("host"), "127.0.0.2:9");
}

#[test]
fn the_users_prompts_replace_the_built_in_ones_if_they_show_what_they_must() {
    let world = World::new();
    world.configure("judge.txt", "Judge it.");
    world.connected(&["run", GOAL], b"").assert_refused("judge.txt: the template never shows `objective`");
    world.configure("judge.txt", "\u{feff}Judge\r\n{{ objective }}");
    world.configure("audit.txt", "Break {{ objective }}");
    world.shell(r"printf '\357\273\277Line one.\r\nLine two.\r\n' | iconv -f UTF-8 -t UTF-16LE > ../temp/goal");
    world.run("met", &["--file", "../temp/goal"]);
    let facts = "This goal has changed no source file.";
    assert_eq!(
        world.sent("review")[0].items().pop().unwrap()["content"],
        format!("Judge\nLine one.\nLine two.\n\n{facts}")
    );
    assert_has(&world.sent("audit")[0].last(), "Break Line one.");
}
