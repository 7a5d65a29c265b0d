//! `untilmet review`, for shells in other languages.

use crate::{
    proof::{dropped, marks, open},
    support::*,
};

pub fn exchange(id: &str, tool: &str, result: impl Into<Value>) -> [Value; 2] {
    let call =
        json!({"id": id, "type": "function", "function": {"name": tool, "arguments": format!(r#"{{"n":"{id}"}}"#)}});
    [
        json!({"role": "assistant", "content": null, "tool_calls": [call]}),
        json!({"role": "tool", "tool_call_id": id, "content": result.into()}),
    ]
}

/// A request whose tests have passed, then `later`.
pub fn request(later: impl IntoIterator<Item = Value>) -> Value {
    let tools = ["terminal", "patch"]
        .map(|name| json!({"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}));
    let opening = [
        json!({"role": "system", "content": "Another shell."}),
        json!({"content": "Fix it.", "role": "user", "x_tag": 1}),
    ];
    let messages: Vec<_> = opening.into_iter().chain(exchange("a", "terminal", "12 passed")).chain(later).collect();
    json!({"model": "theirs", "temperature": 0.2, "x_vendor": {"z": 1, "a": 2}, "tools": tools, "messages": messages})
}

pub fn reply() -> Value {
    json!({"role": "assistant", "content": "Fixed."})
}

fn review_text(world: &World, request: &str, flags: &[&str]) -> Ended {
    world
        .spawn(
            world.program(BINARY).args(["review", "--base-url", &world.url(), "--goal", GOAL]).args(flags),
            request.as_bytes(),
        )
        .wait()
}

fn review(world: &World, request: &Value, flags: &[&str]) -> (i32, Value) {
    let ended = review_text(world, &request.to_string(), flags);
    (ended.code, serde_json::from_str(&ended.out).expect(&ended.err))
}

#[test]
fn the_callers_request_goes_out_untouched_also_as_saved_on_windows() {
    let world = World::new();
    world.on("review", [done(&["12 passed"])]);
    let request = request([reply()]);
    let ended = review_text(&world, &format!("\u{feff}{request:#}").replace('\n', "\r\n"), &[]);
    let printed: Value = serde_json::from_str(&ended.out).unwrap();
    assert_eq!((ended.code, &printed["verdict"], &printed["freshness"]), (0, &json!("done"), &json!("unchecked")));
    assert_eq!(
        (&printed["evidence"], &printed["sources"], &printed["messages"]),
        (&json!(["12 passed"]), &json!(["terminal a"]), &json!([reply()]))
    );

    let mut sent = world.requests().remove(0).body;
    sent["messages"].as_array_mut().unwrap().pop();
    sent.as_object_mut().unwrap().retain(|name, _| !name.starts_with("stream"));
    assert_eq!(sent.to_string(), request.to_string());
}

#[test]
fn evidence_is_found_in_parts_and_in_json_and_is_stale_after_an_editing_tool() {
    let world = World::new();
    world.on("review", [done(&["a < b\nholds"])]);
    let results = [json!([{"type": "text", "text": "a < b holds"}]), json!(r#"{"output": "a \u003c b\nholds"}"#)];
    for result in results {
        let edited =
            exchange("b", "terminal", result).into_iter().chain(exchange("c", "patch", "patched")).chain([reply()]);
        let edited = request(edited);
        assert_eq!(review(&world, &edited, &[]).0, 0);
        let (code, printed) = review(&world, &edited, &["--editing-tool", "patch"]);
        assert_eq!((code, &printed["verdict"], &printed["unchecked"]), (10, &json!("continue"), &json!("done")));
    }
    assert_eq!(
        review(&world, &request(exchange("g", "goal_review", "a < b holds").into_iter().chain([reply()])), &[]).0,
        10
    );
}

#[test]
fn the_messages_keep_the_cache_of_a_reasoning_model() {
    let world = World::new();
    world.on("review", [judged("continue", "Not yet.")]);
    let (_, printed) =
        review(&world, &request([json!({"role": "assistant", "content": "Fixed.", "reasoning_content": "Hm."})]), &[]);
    let [reply, continuation] = printed["messages"].as_array().unwrap().as_slice() else { panic!("{printed}") };
    assert_eq!(
        (&reply["reasoning_content"], &reply["tool_calls"][0]["id"]),
        (&json!("Hm."), &continuation["tool_call_id"])
    );
    assert_has(continuation["content"].as_str().unwrap(), "Not yet.");
}

#[test]
fn each_verdict_has_its_exit_code() {
    let world = World::new();
    let stop = request([reply(), json!({"role": "user", "content": "Stop."}), reply()]);
    let cases =
        [(judged("wait", "Later."), &stop, 10), (judged("blocked", "No login."), &stop, 3), (say("Hm."), &stop, 1)];
    for (verdict, request, code) in cases
        .into_iter()
        .chain([(judged("paused", "Asked."), &stop, 130), (judged("paused", "Not asked."), &request([reply()]), 10)])
    {
        world.on("review", [verdict]);
        assert_eq!(review(&world, request, &[]).0, code);
    }
}

#[test]
fn a_state_file_brings_stalls_limits_and_the_second_blocked() {
    let cases: [(_, &[&str], &[i32]); 3] = [
        ("continue", &[], &[10, 10, 4, 4]),
        ("blocked", &[], &[10, 3, 3]),
        ("continue", &["--max-rounds", "2"], &[10, 5, 5]),
    ];
    for (word, flags, codes) in cases {
        let world = World::new();
        world.on("review", [judged(word, "The same.")]);
        let mut later = Vec::new();
        for (round, code) in codes.iter().enumerate() {
            later.extend(exchange(&format!("r{round}"), "terminal", "output"));
            let (found, printed) = review(
                &world,
                &request(later.iter().cloned().chain([reply()])),
                &[flags, &["--state", "state.json"]].concat(),
            );
            assert_eq!((found, &printed["miss"]), (*code, &json!(null)), "{printed}");
            later.extend(printed["messages"].as_array().cloned().unwrap_or_default());
        }
        assert_eq!(world.requests().len(), codes.len() - 1);
    }
}

#[test]
fn bad_input_is_named_before_any_request() {
    let world = World::new();
    world.shell("echo mine > notes.txt");
    let good = request([reply()]).to_string();
    let unanswered = request([exchange("b", "patch", "")[0].clone(), reply()]);
    let cases: [(&str, &[&str], &str); 9] = [
        ("", &[], "no JSON object"),
        (r#"{"model": "m"}"#, &[], "`messages`"),
        (&request([]).to_string(), &[], "must end with the model's final reply"),
        (&request([json!(7), reply()]).to_string(), &[], "`messages[4]`"),
        (&unanswered.to_string(), &[], "the call `b`"),
        (&" ".repeat((64 << 20) + 1), &[], "64 MB"),
        (&good, &["--editing-tool", "terminal,pacth"], "terminal, patch"),
        (&good, &["--state", "notes.txt"], "no state file"),
        (&good, &["--gate", "true"], "--gate"),
    ];
    for (input, flags, cause) in cases {
        review_text(&world, input, flags).assert_refused(cause);
    }
    assert!(world.requests().is_empty());
    assert_eq!(world.shell("cat notes.txt"), "mine\n");
}

#[test]
fn an_outage_is_retried_and_said_so_on_stderr() {
    let world = World::new();
    world.on("review", [fail(503, json!({"error": "Loading"})), done(&["12 passed"])]);
    let ended = review_text(&world, &request([reply()]).to_string(), &[]);
    assert_eq!(ended.code, 0);
    assert_has(&ended.err, "Loading; trying again");
}

#[test]
fn two_calls_with_one_id_each_keep_their_own_result() {
    let world = World::new();
    world.on("review", [done(&["13 passed"])]);
    let ([mut both, tested], [edit, edited]) =
        (exchange("b", "terminal", "13 passed"), exchange("b", "patch", "patched"));
    both["tool_calls"].as_array_mut().unwrap().push(edit["tool_calls"][0].clone());
    assert_eq!(
        review(&world, &request([both, tested, edited, reply()]), &["--editing-tool", "patch,not_offered"]).0,
        10
    );
}

#[test]
fn a_state_file_of_version_1_goes_on_mid_goal_and_a_later_version_is_refused() {
    let (world, old) = (World::new(), include_str!("fixtures/review-state-1.json"));
    let file = world.work.join("state.json");
    std::fs::write(&file, old).unwrap();
    world.on("review", [judged("continue", "The same.")]);
    let request = request(exchange("r2", "terminal", "output").into_iter().chain([reply()]));
    let (code, printed) = review(&world, &request, &["--state", "state.json"]);
    assert_eq!((code, &printed["rounds"], &printed["miss"]["cause"]), (4, &json!(3), &json!("changed")), "{printed}");
    assert_has(&std::fs::read_to_string(&file).unwrap(), r#""version":3"#);

    std::fs::write(&file, old.replace(r#""version":1"#, r#""version":4"#)).unwrap();
    review_text(&world, &request.to_string(), &["--state", "state.json"]).assert_refused("this version");
}

#[test]
fn a_state_file_of_version_2_keeps_its_requirements_and_its_stall_count() {
    let world = World::new();
    let request = request(exchange("r2", "terminal", "output").into_iter().chain([reply()]));
    let passed = [1, 2].map(|id| by_id(id, json!({"evidence": ["12 passed"]})));
    for (verdict, code, expected) in
        [(judged("continue", "The same."), 4, "1- 2+"), (listed("done", passed), 0, "1+ 2+")]
    {
        std::fs::write(world.work.join("state.json"), include_str!("fixtures/review-state-2.json")).unwrap();
        world.on("review", [verdict]);
        let (found, printed) = review(&world, &request, &["--state", "state.json"]);
        assert_eq!((found, marks(&printed).as_str(), &printed["rounds"]), (code, expected, &json!(3)), "{printed}");
    }
}

#[test]
fn each_requirement_needs_proof_and_no_file_or_gate_can_give_it() {
    let world = World::new();
    world.shell("echo the right words > a.txt");
    let cases = [
        (by_id(2, json!({"evidence": ["12 passed"]})), 0, "1+ 2+"),
        (by_id(2, json!({"file": "a.txt", "evidence": ["the right words"]})), 10, "1+ 2-"),
        (by_id(2, json!({"gate": 1})), 10, "1+ 2-"),
        (dropped(2), 10, "1+ 2-"),
    ];
    for (second, code, expected) in cases {
        world.on("review", [listed("done", [by_id(1, json!({"evidence": ["12 passed"]})), second])]);
        let (found, printed) = review(&world, &request([reply()]), &["--require", "Small", "--require", "Fast"]);
        assert_eq!((found, marks(&printed).as_str()), (code, expected));
        assert_eq!(printed["messages"].to_string().contains("2. Fast"), code == 10);
    }
}

#[test]
fn a_state_file_keeps_the_list_until_the_user_lets_a_requirement_go() {
    let world = World::new();
    let passed = || mark(2, json!({"evidence": ["12 passed"]}));
    let rounds = [
        (None, None, listed("continue", [open(2), open(3)]), 10, "1- 2- 3-"),
        (None, None, listed("done", [passed(), dropped(3)]), 10, "1- 2+ 3-"),
        (Some("Forget the size and part 3."), None, listed("continue", [dropped(1), dropped(3)]), 10, "1- 2+"),
        (None, Some("--drop=1"), listed("done", [passed()]), 0, "2+"),
    ];
    let mut later = Vec::new();
    for (round, (said, flag, verdict, code, expected)) in rounds.into_iter().enumerate() {
        later.extend(said.map(|text| json!({"role": "user", "content": text})));
        later.extend(exchange(&format!("r{round}"), "terminal", "output"));
        world.on("review", [verdict]);
        let request = request(later.iter().cloned().chain([reply()]));
        let flags: Vec<_> = ["--require", "Small", "--state", "state.json"].into_iter().chain(flag).collect();
        let (found, printed) = review(&world, &request, &flags);
        assert_eq!((found, marks(&printed).as_str()), (code, expected));
        later.extend(printed["messages"].as_array().cloned().unwrap());
    }
}

#[test]
fn the_older_function_call_form_gives_evidence_and_makes_it_stale() {
    let world = World::new();
    world.on("review", [done(&["13 passed"])]);
    let older = |(name, result)| {
        let call = json!({"role": "assistant", "content": null, "function_call": {"name": name, "arguments": "{}"}});
        [call, json!({"role": "function", "name": name, "content": result})]
    };
    let (test, edit) = (("terminal", "13 passed"), ("patch", "patched"));
    for (calls, code) in [([edit, test], 0), ([test, edit], 10)] {
        let request = request(calls.into_iter().flat_map(older).chain([reply()]));
        assert_eq!(review(&world, &request, &["--editing-tool", "patch"]).0, code);
    }
}
