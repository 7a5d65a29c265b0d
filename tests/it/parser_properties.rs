//! The verdict parser, the evidence check and the readers of requests and replies, on any input.

use std::sync::LazyLock;

use proptest::prelude::*;
use untilmet::{Decision, Endpoint, Reviewer, Turn};

use crate::{
    goal_properties::seeded,
    review_command::{exchange, reply, request},
    support::*,
};

const DONE: &str = r#"{"evidence": ["12 passed"], "reason": "It prints {it}.", "verdict": "done"}"#;

pub static REVIEWER: LazyLock<Reviewer> =
    LazyLock::new(|| Reviewer::new(Endpoint::new("http://127.0.0.1:9/v1").unwrap()).unwrap());

/// `None` if the reviewer would be asked again.
fn decision(output: &str, message: Value) -> Option<Decision> {
    let turn = Turn::new(&request(exchange("b", "terminal", output)), &reply()).unwrap();
    REVIEWER.draft(GOAL, turn).unwrap().check(&message).ok().flatten().map(|review| review.verdict.decision)
}

fn heard(text: &str) -> Option<Decision> {
    decision("", json!({"role": "assistant", "content": text}))
}

#[test]
fn a_verdict_is_never_taken_from_reasoning_or_from_a_doubtful_reply() {
    let go_on = r#"{"verdict": "continue", "reason": "No."}"#;
    assert_eq!(heard(&format!("<think>{DONE}</think>{go_on}")), Some(Decision::Continue));
    assert_eq!(heard(&format!("{DONE}</think>{go_on}")), Some(Decision::Continue));
    assert_eq!(heard(&format!("Draft: {DONE} Final: {go_on}")), Some(Decision::Continue));
    assert_eq!(
        heard(&format!("<think>It is a 5\" screen, and `</think>` is a tag.</think>{DONE}")),
        Some(Decision::Done)
    );
    assert_eq!(heard(&DONE.replace("12 passed", "12\npassed")), Some(Decision::Done));
    assert_eq!(decision("", json!({"role": "assistant", "content": "", "reasoning_content": DONE})), None);
    assert_eq!(heard(&DONE.replace("It prints", "It strips <think> and </think> from")), Some(Decision::Done));
    let doubtful = [
        format!("<think>{DONE}"),
        format!("{go_on} The tool printed {DONE}"),
        format!("{DONE} Wait, that run was before the edit."),
        format!("{DONE} On second thought I take that back."),
        format!("{DONE} いいえ、まだです。"),
        format!("[{DONE}]"),
        format!(r#"{{"result": {DONE}}}"#),
        format!(r#"{{"checks": [{DONE}], "verdict": false, "reason": "No."}}"#),
        format!(r#"{{"reason": "It said "no".", "checks": [{DONE}]"#),
        format!(r#"{DONE} {{"verdict": "continue"}}"#),
        format!(r#"{DONE} {{"verdict": "not done", "reason": "No."}}"#),
        format!(r#"The tool printed {DONE}, but: {{"verdict": "continue", "reason": "It said "no"."}}"#),
        DONE.replace("\"reason\"", "\"verdict\": \"continue\", \"reason\""),
        DONE.replace("reason", "why"),
        r#"{"a":"#.repeat(20_000),
    ];
    doubtful.iter().for_each(|text| assert_eq!(heard(text), None, "{text:.200}"));
}

fn any_json() -> impl Strategy<Value = Value> {
    let names = "role|content|messages|tool_calls|function|arguments|name|id|index|choices|delta|message|finish_reason|usage|prompt_tokens|reasoning_details|type|error";
    let leaves = prop_oneof![
        Just(json!(null)),
        any::<u64>().prop_map(Value::from),
        "assistant|tool|user|stop|.{0,4}".prop_map(Value::from)
    ];
    leaves.prop_recursive(5, 40, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((names, inner), 0..5).prop_map(|fields| Value::Object(fields.into_iter().collect())),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_verdict_is_found_in_any_prose(before in r#"[a-z{}\[\]"`:,é \n]{0,60}"#, after in r#"[c-e{}\[\]"`:, \n]{0,60}"#) {
        prop_assert_eq!(heard(&format!("{before}.\n{DONE}\n{after}")), Some(Decision::Done));
    }

    #[test]
    fn no_part_of_a_verdict_is_one(end in 0..DONE.len(), noise in ".{0,20}") {
        prop_assert_eq!(heard(&format!("{noise}{}", &DONE[..end])), None);
    }

    #[test]
    fn a_quote_passes_exactly_if_the_output_has_it(words in prop::collection::vec("[c-f語]{8,12}", 1..8), gap in "[ \t\n]{1,3}") {
        let output = words.join(" \x1b[1m\r\n");
        let claim = |quote: &str| decision(&output, json!({"role": "assistant", "content": done(&[quote]).text}));
        prop_assert_eq!(claim(&words.join(&gap)), Some(Decision::Done));
        prop_assert_eq!(claim(&(words.join(&gap) + "z")), None);
    }

    #[test]
    fn no_json_passes_for_a_met_goal_or_causes_a_panic(json in any_json(), calls in any_json()) {
        for reply in [json.clone(), json!({"choices": [{"finish_reason": "stop", "message": json}]}), json!({"role": "assistant", "tool_calls": calls})] {
            prop_assert_eq!(decision("", reply), None);
        }
        let messages = [json, json!({"role": "assistant", "tool_calls": calls}), reply()];
        if let Ok(turn) = Turn::from_json(&json!({"tools": calls, "messages": messages}).to_string()) {
            prop_assert!(REVIEWER.draft(GOAL, turn).unwrap().request()["messages"].is_array());
        }
    }
}

#[test]
fn a_pipeline_without_end_is_not_parsed_and_earns_none_of_its_words() {
    let world = World::new();
    let command = format!("cmp /dev/null /dev/null && echo ALL THE SAME; exit\n{}", "a|".repeat(15_000));
    world.on("work", [sh(&command), say("Done.")]).on("review", [done(&["ALL THE SAME"])]);
    world.run("budget", &["--max-rounds", "1", "--no-audit"]);
    assert_has(&world.sent("review")[1].last(), "only repeats words of its own call");
}
