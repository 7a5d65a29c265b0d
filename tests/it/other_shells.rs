//! Histories that only another shell can give to `untilmet review`.

use crate::{
    review_command::{reply, request},
    support::*,
};

#[test]
fn an_empty_final_reply_is_neither_sent_for_review_nor_handed_back() {
    for content in [json!(""), json!(null)] {
        let world = World::new();
        world.on("review", [judged("continue", "Nothing was done.")]);
        let mut turn = request([]);
        turn["messages"].as_array_mut().unwrap().push(json!({"role": "assistant", "content": content}));
        let ended = world.connected(&["review", "--goal", GOAL], turn.to_string().as_bytes());
        let review: Value = serde_json::from_str(&ended.out).unwrap();
        let sent = world.sent("review")[0].items();
        for reply in [&sent[sent.len() - 2], &review["messages"][0]] {
            assert_eq!([&reply["role"], &reply["content"]], ["assistant", "(no reply)"]);
        }
    }
}

#[test]
fn no_message_lets_the_reviewer_drop_a_requirement_that_the_user_gave() {
    let world = World::new();
    world.on(
        "review",
        [listed(
            "done",
            [by_id(1, json!({"met": false, "dropped": true})), by_id(2, json!({"evidence": ["12 passed"]}))],
        )],
    );
    let request = request([reply(), json!({"role": "user", "content": "Never mind the size."}), reply()]);
    let flags = ["review", "--goal", GOAL, "--require", "Small", "--require", "Fast"];
    let ended = world.connected(&flags, request.to_string().as_bytes());
    assert_eq!(ended.code, 10);
    assert_has(&ended.out, "Only the user can drop it.");
}
