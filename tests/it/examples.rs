//! The programs in `examples/`, which `cargo test` builds.

use std::path::Path;

use crate::support::*;

fn example(name: &str) -> String {
    Path::new(BINARY).with_file_name("examples").join(name).display().to_string()
}

/// Two rounds of one call each. These shells name no purpose, and ask for no stream.
fn counting_world() -> World {
    let world = World::new();
    let whole = |message: Value| {
        let choice = json!({"index": 0, "finish_reason": "stop", "message": message});
        fail(200, json!({"id": "r", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}))
    };
    let count = |id| whole(crate::review_command::exchange(id, "count_up", "")[0].clone());
    let end = whole(json!({"role": "assistant", "content": "Counted.", "reasoning_content": "Hm."}));
    world.on("", [count("a"), end.clone(), count("b"), end]);
    world.on("review", [judged("continue", "It is at 1."), done(&["The counter is at 2."])]);
    world
}

fn assert_each_request_extends_the_last_of_the_shell(world: &World) {
    let (own, reviews) = (world.sent(""), world.sent("review"));
    assert!(own.windows(2).all(|pair| pair[1].prompt().starts_with(&pair[0].prompt())));
    assert!(reviews[1].prompt().starts_with(&own[3].prompt()));
    assert_has(&own[2].last(), "It is at 1.");
}

#[test]
fn the_one_call_review_refuses_a_false_claim() {
    let world = World::new();
    world.on("review", [done(&["All tests pass."])]);
    let ended = world.spawn(world.program(&example("review")).args([&world.url(), "m"]), b"").wait();
    assert_has(&ended.out, "continue: The evidence");
}

#[test]
fn the_rust_shell_meets_its_goal() {
    let world = counting_world();
    let ended = world.spawn(world.program(&example("shell")).args([&world.url(), "m"]), b"").wait();
    assert_has(&ended.out, "met after 2 rounds");
    assert_each_request_extends_the_last_of_the_shell(&world);
}

#[test]
#[ignore = "needs Python's openai package, which scripts/test.py sets up"]
fn the_python_shell_meets_its_goal() {
    let world = counting_world();
    let mut python = world.program(&std::env::var("UNTILMET_TEST_PYTHON").unwrap());
    python.args([concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shell.py"), &world.url(), "m"]).env("UNTILMET", BINARY);
    let ended = world.spawn(&mut python, b"/goal Count up until the counter is at 2.\n").wait();
    assert_has(&(ended.out + &ended.err), "done: The output proves it.");
    assert_each_request_extends_the_last_of_the_shell(&world);
}
