//! From nothing configured to a running goal, and the variables that commands get.

use crate::support::{terminal::Terminal, *};

fn serving(models: &'static [&str]) -> World {
    let mut world = World::new();
    world.page("/v1/models", move |_| json!({"data": models.iter().map(|id| json!({"id": id})).collect::<Vec<_>>()}));
    world.connection.clear();
    // No installed agent is on it.
    world.set_env("PATH", "/usr/bin:/bin");
    world
}

fn meets_a_goal(mut terminal: Terminal) {
    terminal.shows("/help lists");
    terminal.enter(&format!("/goal {GOAL}"));
    terminal.shows("✔ met");
}

#[test]
fn a_key_in_the_environment_is_offered_and_two_returns_accept_it() {
    let mut world = serving(&["another", "suggested"]);
    let provider = format!("base_url = '{}'\nkey_env = 'OFFICE_KEY'\nsuggested_model = 'suggested'", world.url());
    world.configure("config.toml", &format!("[providers.office]\n{provider}"));
    world.set_env("OFFICE_KEY", "made-up-office-key");
    world.bare(&["run", GOAL]).assert_refused("--provider office --model suggested");

    let mut terminal = Terminal::open(&world, 100, &[]);
    terminal.shows("1  office, with the key in OFFICE_KEY");
    terminal.enter("");
    terminal.shows("Which model?");
    terminal.enter("");
    meets_a_goal(terminal);
    assert_eq!(world.requests()[0].body["model"], "suggested");
    assert_eq!(world.requests()[0].header("authorization"), "Bearer made-up-office-key");
    assert_lacks(&std::fs::read_to_string(world.home.join("untilmet/config.toml")).unwrap(), "made-up");
    world.on("work", then_prove([]));
    world.run("met", &[]);
}

#[test]
fn a_server_is_asked_for_until_one_answers_and_its_models_are_listed() {
    let world = serving(&["first", "second"]);
    let mut terminal = Terminal::open(&world, 100, &[]);
    if terminal.screen().contains("Which one") {
        terminal.enter(&terminal.screen().lines().find(|line| line.contains("a server,")).unwrap()[..4]);
    }
    terminal.enter("localhost:8080");
    terminal.shows("That did not work");
    terminal.enter(&world.url());
    terminal.shows("2  second");
    terminal.enter("third");
    terminal.shows("does not list");
    terminal.enter("2");
    meets_a_goal(terminal);
    assert_eq!(world.requests()[0].body["model"], "second");
}

#[test]
fn an_installed_agent_is_offered_and_leaving_saves_nothing() {
    let mut world = serving(&[]);
    world.shell("mkdir bin && touch bin/claude");
    world.set_env("PATH", &world.work.join("bin").display().to_string());
    let mut terminal = Terminal::open(&world, 100, &[]);
    terminal.shows("1  claude, the installed agent");
    terminal.press("\x04");
    assert_eq!(terminal.exit_code(), 2);
    assert!(!world.home.join("untilmet/config.toml").exists());
}

#[test]
fn only_a_server_with_one_model_needs_no_name() {
    let one = serving(&["only"]);
    one.run("met", &["--base-url", &one.url()]);
    assert_eq!(one.requests()[0].body["model"], "only");
    let two = serving(&["first", "second"]);
    two.start(&["--base-url", &two.url()]).wait().assert_refused("first, second");
}

#[test]
fn the_user_is_told_of_a_withheld_variable_and_can_pass_it_for_good() {
    let mut world = World::new();
    world.set_env("TIDES_API_KEY", "made-up-tides-key");
    let gate = ["--gate", "test -n \"$TIDES_API_KEY\"", "--max-rounds", "1"];
    let ended = world.start(&gate).wait();
    ended.assert_outcome("budget");
    assert_has(&ended.events("notice")[0].to_string(), "--pass-env TIDES_API_KEY");

    world.on("review", [judged("continue", "No."), verdict(json!({"verdict": "done", "reason": "It passes."}))]);
    world.run("budget", &["--resume", "--max-rounds", "2", "--pass-env", "TIDES_API_KEY"]);
    // A gate that has passed is repeated only after a command.
    world.on("work", then_prove([]));
    let ended = world.start(&["--resume", "--max-rounds", "3"]).wait();
    assert_eq!(ended.events("gate")[0]["passed"], true);
    assert_has(&ended.out, "keeps --pass-env");
}

#[test]
fn a_variable_that_holds_untilmets_own_key_is_never_passed() {
    let mut world = World::new();
    ["UNTILMET_API_KEY", "COPY"].iter().for_each(|name| world.set_env(name, "made-up-own-key"));
    let ended =
        world.start(&["--pass-env", "COPY,UNTILMET_API_KEY", "--gate", "test -z \"$COPY$UNTILMET_API_KEY\""]).wait();
    ended.assert_outcome("met");
    assert_has(&ended.out, "do not get COPY");

    let refused = world.start(&["--pass-env", "NAME=its-value"]).wait();
    refused.assert_refused("name alone");
    assert_lacks(&refused.err, "its-value");
}
