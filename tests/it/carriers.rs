//! What `auto` chooses when the reasoning that the tool carrier keeps has a price.

use untilmet::{Endpoint, Price, Reviewer, Turn};

use crate::{
    review_command::{exchange, reply, request},
    support::*,
};

/// Characters of reasoning in each reply, beside a result of about 4 KB.
const SHORT: usize = 200;
const LONG: usize = 3000;
const ENDLESS: usize = 20_000;

fn thought(characters: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    (0..characters).map(|at| if at % 6 == 5 { ' ' } else { random.lowercase() }).collect()
}

fn thinking(reply: Reply, characters: usize) -> Reply {
    Reply { reasoning: Some(thought(characters).leak()), ..reply }
}

/// Scripts a goal of `rounds` with four calls each, on a server that drops old reasoning.
fn script_goal(world: &World, rounds: usize, reasoning: usize) {
    let calls = bulky(4 * rounds);
    let mut steps: Vec<_> = calls.chunks(4).flat_map(|calls| [calls, &[say("So far.")]].concat()).collect();
    steps.pop();
    let verdicts = (1..rounds).map(|round| judged("continue", &format!("{} parts remain.", rounds - round)));
    world.script().drops_reasoning = true;
    world
        .on("work", then_prove(steps).into_iter().map(|reply| thinking(reply, reasoning)))
        .on("review", verdicts.chain([done(&[PROOF])]));
}

/// The first letter of the carrier of each review and continuation, in order.
fn carriers(ended: &Ended) -> String {
    let records = ended.events("request");
    let own = records.iter().filter(|record| record["purpose"] != "audit");
    own.filter_map(|record| record["carrier"].as_str()?.chars().next()).collect()
}

fn play(world: &World, reasoning: usize, flags: &[&str]) -> Ended {
    script_goal(world, 3, reasoning);
    let ended = world.start(flags).wait();
    ended.assert_outcome("met");
    ended
}

fn on_own_server() -> World {
    let world = World::new();
    world.page("/v1/models", |_| json!({"data": [{"id": "scripted", "owned_by": "vllm"}]}));
    world
}

#[test]
fn a_goal_costs_little_more_than_with_the_better_carrier_and_less_than_either_in_sum() {
    let mut sums = [0; 3];
    for (rounds, reasoning) in [(3, SHORT), (3, LONG), (6, LONG)] {
        let costs = ["auto", "user", "tool"].map(|carrier| {
            let world = World::new();
            script_goal(&world, rounds, reasoning);
            let usage = world.run("met", &["--carrier", carrier, "--no-audit"])["usage"].take();
            serde_json::from_value::<untilmet::Usage>(usage).unwrap().cost()
        });
        assert!(costs[0] * 10 <= costs[1].min(costs[2]) * 11, "{rounds} rounds of {reasoning}: {costs:?}");
        sums.iter_mut().zip(costs).for_each(|(sum, cost)| *sum += cost);
    }
    assert!(sums[0] < sums[1].min(sums[2]), "{sums:?}");
}

#[test]
fn long_reasoning_is_first_reviewed_in_the_cache_and_then_dropped_with_no_miss() {
    on_every_api(|world| {
        let ended = play(world, LONG, &[]);
        assert_eq!(carriers(&ended), "tuuuu");
        for record in ended.events("request") {
            assert_eq!(
                (&record["miss"], record["drops_reasoning"] == true),
                (&json!(null), record["carrier"] == "user")
            );
            assert!(record["usage"]["cached"].as_u64() >= record["expected_cached"].as_u64(), "{record}");
        }
        assert_eq!(world.bare(&["show", "--cache"]).out.matches("none; earlier reasoning").count(), 4);
    });
}

#[test]
fn a_review_drops_reasoning_that_costs_more_to_read_than_the_turn_to_recompute() {
    let ended = play(&World::new(), ENDLESS, &[]);
    assert_eq!(carriers(&ended), "uuuuu");
    assert!(ended.events("request").iter().all(|record| record["miss"].is_null()), "{}", ended.out);
}

#[test]
fn a_user_message_that_auto_did_not_choose_is_still_a_miss() {
    let ended = play(&World::new(), LONG, &["--carrier", "user"]);
    assert!(ended.events("request").iter().any(|record| record["miss"]["cause"] == "template"));
}

#[test]
fn the_prices_decide_and_ones_own_server_keeps_its_cache_unless_they_charge_for_it() {
    let cases = [
        (World::new(), "input = 1\ncached = 0\noutput = 4", LONG, "ttttt"),
        (World::new(), "input = 1\ncached = 0.01\noutput = 4", LONG, "ttttt"),
        (World::new(), "input = 1\ncached = 0.1\noutput = 4", SHORT, "ttttt"),
        (World::new(), "input = 1\ncached = 0.5\noutput = 4", 4 * SHORT, "tuuuu"),
        (World::new(), "input = 1\noutput = 4", SHORT, "uuuuu"),
        (on_own_server(), "", ENDLESS, "ttttt"),
        (on_own_server(), "input = 1\noutput = 4", LONG, "ttttt"),
        (on_own_server(), "input = 1\ncached = 0.1\noutput = 4", LONG, "tuuuu"),
    ];
    for (world, price, reasoning, expected) in cases {
        if !price.is_empty() {
            world.configure("config.toml", &format!("[prices.scripted]\n{price}"));
        }
        assert_eq!(carriers(&play(&world, reasoning, &[])), expected, "{price}");
    }
}

#[test]
fn reasoning_that_would_fill_the_window_is_dropped_in_place_of_a_compaction() {
    let world = on_own_server();
    assert_has(&carriers(&play(&world, ENDLESS, &["--context-window", "80000"])), "u");
    assert!(world.sent("compact").is_empty());
}

#[test]
fn a_resumed_goal_chooses_as_before_but_another_model_has_no_cache_to_keep() {
    for (reasoning, model, expected) in
        [(LONG, "scripted", "uuuu"), (SHORT, "scripted", "tttt"), (SHORT, "other", "uttt")]
    {
        let mut world = World::new();
        world.keeps_cache = model == "scripted";
        script_goal(&world, 3, reasoning);
        world.run("budget", &["--max-rounds", "1"]);
        world.connection[3] = model.into();
        assert_eq!(carriers(&world.start(&["--resume", "--max-rounds", "3"]).wait()), expected, "{model}");
    }
}

#[test]
fn a_note_in_the_middle_of_a_turn_never_drops_its_reasoning() {
    let world = World::new();
    world.on("work", then_prove([thinking(say("As I was"), ENDLESS).cut_off()]));
    assert!(carriers(&world.start(&[]).wait()).starts_with('t'));
}

/// Another shell's round of four calls, without its final reply.
fn round(number: usize, reasoning: usize) -> Vec<Value> {
    let step = |call: usize| {
        let [mut call, result] = exchange(&format!("r{number}c{call}"), "terminal", thought(4000));
        call["reasoning_content"] = thought(reasoning).into();
        [call, result]
    };
    (0..4).flat_map(step).collect()
}

#[tokio::test]
async fn a_reviewer_and_its_drafts_weigh_the_carriers_too() {
    let free = Price::new(1.0, 4.0).with_cache(0.0, 1.0);
    for (reasoning, price, role) in [(SHORT, None, "tool"), (LONG, None, "user"), (LONG, Some(free), "tool")] {
        let server = Server::start();
        server.on("review", [judged("continue", "Not yet.")]);
        let endpoint = Endpoint::new(&server.url()).unwrap();
        let reviewer =
            Reviewer::new(price.into_iter().fold(endpoint, |it, price| it.with_price("theirs", price))).unwrap();
        let turn = || Turn::new(&request(round(1, reasoning)), &reply()).unwrap();
        let sent = reviewer.review_turn(GOAL, turn()).await.unwrap();
        assert_has(&server.sent("review")[0].last(), r#""role":"tool""#);

        let answer = json!({"role": "assistant", "content": r#"{"verdict": "continue", "reason": "Not yet."}"#});
        let drafted = reviewer.draft(GOAL, turn()).unwrap().check(&answer).unwrap().unwrap();
        assert_eq!([sent, drafted].map(|review| review.messages[1]["role"].clone()), [role; 2]);
    }
}

#[test]
fn the_review_command_mixes_carriers_in_one_history_with_no_miss() {
    let (world, mut later, mut roles) = (World::new(), Vec::new(), Vec::new());
    world.script().drops_reasoning = true;
    for (number, reasoning) in [SHORT, 2 * LONG, SHORT].into_iter().enumerate() {
        world.on("review", [judged("continue", &format!("{number} parts are done."))]);
        later.extend(round(number, reasoning));
        let input = request(later.iter().cloned().chain([reply()])).to_string();
        let ended = world.connected(&["review", "--goal", GOAL, "--state", "state.json"], input.as_bytes());
        let printed: Value = serde_json::from_str(&ended.out).expect(&ended.err);
        assert_eq!((&printed["miss"], &printed["rounds"]), (&json!(null), &json!(number + 2)));
        later.extend(printed["messages"].as_array().cloned().unwrap());
        roles.push(printed["messages"][1]["role"].clone());
    }
    assert_eq!(roles, ["tool", "user", "tool"]);
}
