//! Dollars and their limit, and changing the model in a session.

use crate::{
    review_command::{exchange, request},
    support::{terminal::Terminal, *},
};

/// Each reply has 20 output tokens, so it costs a dollar.
const A_DOLLAR_EACH: &str = "[prices.scripted]\ninput = 0\noutput = 50000\n";

fn priced(more: &str) -> World {
    let world = World::new();
    world.configure("config.toml", &format!("{more}\n{A_DOLLAR_EACH}"));
    world
}

#[test]
fn the_limit_on_cost_pauses_a_goal_until_it_is_raised() {
    let world = priced("max_cost = 1.5");
    let result = world.run("budget", &[]);
    assert_eq!((&result["limit"], &result["cost"]), (&json!("cost"), &json!(3.0)));
    assert_eq!(world.purposes(), "work work wrap-up");
    assert_has(&world.bare(&["show"]).out, "--max-cost");
    assert_eq!(world.run("met", &["--resume", "--max-cost", "none"])["cost"], 6.0);
}

#[test]
fn the_limit_is_a_hundred_dollars_where_the_price_is_known_and_none_elsewhere() {
    for (world, limit, cost) in [(priced(""), json!(100.0), json!(5.0)), (World::new(), json!(null), json!(null))] {
        let ended = world.start(&[]).wait();
        assert_eq!(ended.events("goal")[0]["limits"]["cost"], limit);
        assert_eq!(ended.assert_outcome("met").get("cost"), Some(&cost));
        assert_eq!(world.bare(&["show"]).out.contains("$100"), !limit.is_null());
    }
}

#[test]
fn a_limit_that_cannot_be_kept_is_refused_before_any_request() {
    let world = World::new();
    world.start(&["--max-cost", "5"]).wait().assert_refused("[prices.\"scripted\"]");
    world.start(&["--max-cost", "0"]).wait().assert_refused("dollars");
    let typed = world.connected(&[], b"/goal --max-cost 5 Make it so\n");
    assert_has(&typed.out, "price of scripted");
    world.configure("config.toml", "max_cost = 5");
    world.start(&[]).wait().assert_refused("price");
    world.configure("config.toml", A_DOLLAR_EACH);
    world.start(&["--max-cost", "5", "--audit-model", "other"]).wait().assert_refused("price of other");
    assert!(world.requests().is_empty());
}

#[test]
fn a_price_that_makes_no_sense_is_refused() {
    let world = World::new();
    let prices = [
        ("[prices.scripted]\ninput = -1\noutput = 1", "dollars per million"),
        ("[prices.scripted]\ninput = 1", "output"),
        ("[prices.gpt-5.2]\ninput = 1\noutput = 1", "in quotes"),
    ];
    for (config, problem) in prices {
        world.configure("config.toml", config);
        world.start(&[]).wait().assert_refused(problem);
    }
}

#[test]
fn an_audit_by_another_model_is_priced_at_its_own_rates() {
    let world = priced("[prices.strong]\ninput = 0\noutput = 500000");
    assert_eq!(world.run("met", &["--audit-model", "strong"])["cost"], 23.0);
}

#[test]
fn the_status_line_and_the_report_show_the_cost_and_what_the_cache_saved() {
    let world = World::new();
    world.configure("config.toml", "[prices.scripted]\ninput = 1000\ncached = 0\noutput = 0");
    let mut terminal = Terminal::open(&world, 160, &["--max-cost", "20"]);
    terminal.enter(&format!("/goal {GOAL}"));
    terminal.shows("✔ met");
    let screen = terminal.screen();
    ["/$20, $", " saved"].iter().for_each(|part| assert_has(screen.trim_end().lines().last().unwrap(), part));
    assert_has(&world.bare(&["show"]).out, "the cache saved $");
}

#[test]
fn the_budget_command_changes_the_limit_on_cost() {
    let world = priced("");
    let typed = format!("/goal --max-cost 1 {GOAL}\n/goal budget cost 30\n/goal resume\n");
    let out = world.connected(&[], typed.as_bytes()).out;
    ["cost limit of $1 ", "$30. Used", "Goal met"].iter().for_each(|part| assert_has(&out, part));
}

#[test]
fn a_review_with_a_state_counts_its_cost_toward_the_limit() {
    let world = World::new();
    world.on("review", [judged("continue", "Not yet.")]);
    let mut turn = request(exchange("1", "terminal", "output"));
    turn["model"] = "scripted".into();
    turn["messages"].as_array_mut().unwrap().push(json!({"role": "assistant", "content": "Done."}));
    let flags = ["review", "--goal", GOAL, "--state", "state.json", "--max-cost", "1"];
    world.connected(&flags, turn.to_string().as_bytes()).assert_refused("price");
    world.configure("config.toml", A_DOLLAR_EACH);
    let ended = world.connected(&flags, turn.to_string().as_bytes());
    assert_eq!((ended.code, &serde_json::from_str::<Value>(&ended.out).unwrap()["cost"]), (5, &json!(1.0)));
}

#[test]
fn the_effort_is_the_same_in_every_request_and_is_kept_on_resume() {
    let world = World::new();
    world.start(&["--effort", "hihg"]).wait().assert_refused("low, medium, high");
    world.on("review", [judged("continue", "No."), done(&[PROOF])]);
    world.run("budget", &["--effort", "high", "--max-rounds", "1"]);
    world.run("met", &["--resume", "--max-rounds", "2"]);
    assert!(world.script().requests.iter().all(|request| request.body["reasoning_effort"] == "high"));
}

#[test]
fn the_model_and_the_effort_change_in_a_session_and_stay_changed() {
    let mut world = World::new();
    world.keeps_cache = false;
    world.on("work", [say("Hello.")]);
    world.page("/v1/models", |_| json!({"data": [{"id": "scripted"}]}));
    let out = world.connected(&[], b"One\n/model other\nTwo\n/effort huge\n/effort low\n").out;
    ["does not list other", "A cache belongs to one model", "no effort level `huge`", "drop the cache"]
        .iter()
        .for_each(|part| assert_has(&out, part));
    world.spawn(world.program(BINARY).arg("--resume"), b"Three\n/effort default\nFour\n").wait();
    let sent = world.sent("work");
    let used: Vec<_> = sent.iter().map(|sent| [&sent.body["model"], &sent.body["reasoning_effort"]]).collect();
    assert_eq!(json!(used), json!([["scripted", null], ["other", null], ["other", "low"], ["other", null]]));
    assert_has(&sent[3].text(), "One");
}

#[test]
fn an_effort_from_the_config_can_be_taken_back_for_a_model_that_has_none() {
    let mut world = World::new();
    world.configure("config.toml", "effort = 'high'");
    world.connection = ["--base-url", &world.url(), "--model", "gpt-4o"].map(String::from).into();
    world.start(&[]).wait().assert_refused("--effort default");
    world.run("met", &["--effort", "default"]);
    assert_eq!(world.requests()[0].body.get("reasoning_effort"), None);
}
