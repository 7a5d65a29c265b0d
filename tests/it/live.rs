//! What is shown of a command and of the model's reasoning while they last.

use crate::support::*;

const KEY: &str = "sk-test-0123456789abcdef";

fn pieces(ended: &Ended) -> Vec<String> {
    ended.events("tool_output").iter().map(|event| event["text"].as_str().unwrap().into()).collect()
}

/// Runs `first` and, once `shown` is among the events, `second`, as one command.
fn run_in_two_parts(world: &World, first: &str, shown: &str, second: &str) -> Ended {
    let command = format!("{first}; until [ -e ../temp/go ]; do sleep 0.02; done; {second}");
    world.on("work", then_prove([sh(&command)]));
    let run = world.start(&["--gate", "echo gate $((1+1))"]);
    wait_for(shown, || run.output().contains(shown));
    world.shell("touch ../temp/go");
    run.wait()
}

#[test]
fn the_output_of_a_call_and_of_a_gate_comes_before_its_end() {
    let world = World::new();
    let ended = run_in_two_parts(
        &world,
        r"echo one; sleep 0.01; printf 'two $((2)) \xe6\x97' | tr -d '$()'",
        "two 2",
        r"printf '\xa5\n'",
    );
    assert_eq!(pieces(&ended).concat(), format!("one\ntwo 2 日\n{PROOF}\ngate 2\n{PROOF}\n"));
    let events = ended.events("tool_output");
    assert_eq!(events[0]["id"], ended.events("tool_start")[0]["id"]);
    assert_eq!(events.last().unwrap()["id"], json!(null));
}

#[test]
fn a_key_that_comes_in_two_parts_is_hidden() {
    let mut world = World::new();
    world.set_env("UNTILMET_API_KEY", KEY);
    world.shell(&format!("echo {KEY} > ../temp/key"));
    let first = "printf \"key $((1+1)): $(head -c 12 ../temp/key)\"";
    let ended = run_in_two_parts(&world, first, "key 2: ", "tail -c +13 ../temp/key");
    assert_has(&pieces(&ended).concat(), "key 2: [key]\n");
    assert_lacks(&ended.out, &KEY[..8]);
}

#[test]
fn a_flood_is_shown_in_small_pieces_that_cut_no_key_open() {
    let mut world = World::new();
    world.set_env("UNTILMET_API_KEY", KEY);
    world.shell(&format!("echo {KEY} > ../temp/key"));
    world.on("work", then_prove([sh("yes $(cat ../temp/key) | head -n 400000; echo last $((1+1))")]));
    let pieces = pieces(&world.start(&[]).wait());
    assert!(pieces.iter().all(|piece| piece.len() < 4200));
    ["output left out", "[key]\nlast 2\n"].iter().for_each(|part| assert_has(&pieces.concat(), part));
    [&KEY[..6], &KEY[KEY.len() - 6..]].iter().for_each(|part| assert_lacks(&pieces.concat(), part));
}

#[test]
fn the_workers_reasoning_is_shown_and_the_reviewers_is_not() {
    on_every_api(|world| {
        world.on("work", [sh(PROVE).signed(), say("Finished.")]).on("review", [done(&[PROOF]).signed()]);
        assert_eq!(world.start(&[]).wait().events("thinking"), [json!({"type": "thinking", "text": "Let me see."})]);
    });
}
