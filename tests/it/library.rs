//! `Reviewer` and `Session`, as another shell uses them.

use std::sync::Arc;

use async_openai::types::chat::{ChatCompletionResponseMessage, CreateChatCompletionRequest};
use untilmet::{
    Cause, Decision, Endpoint, Event, Goal, Miss, Outcome, ReviewError, Reviewer, Session, Status, Tool, Turn,
};

use crate::{
    proof::open,
    review_command::{exchange, reply, request},
    support::*,
};

fn reviewer(server: &Server) -> Reviewer {
    server.on("review", [done(&["12 passed"])]);
    Reviewer::new(Endpoint::new(&server.url()).unwrap()).unwrap()
}

pub async fn outcome(session: &mut Session) -> Outcome {
    loop {
        if let Event::Result(outcome) = session.next_event().await.unwrap() {
            return outcome;
        }
    }
}

#[tokio::test]
async fn one_call_reviews_async_openais_own_types() {
    let server = Server::start();
    let typed: CreateChatCompletionRequest = serde_json::from_value(request([])).unwrap();
    let answer: ChatCompletionResponseMessage = serde_json::from_value(reply()).unwrap();
    let review = reviewer(&server).review(GOAL, &typed, &answer).await.unwrap();
    assert_eq!((review.verdict.decision, review.usage.output), (Decision::Done, 20));
    assert_eq!(server.requests()[0].items()[..4], json!(typed)["messages"].as_array().unwrap()[..]);
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_the_future_closes_the_connection() {
    let server = Server::start();
    let reviewer = reviewer(&server);
    server.on("review", [done(&[]).held()]);
    let task = tokio::spawn(async move { reviewer.review(GOAL, &request([]), &reply()).await });
    let sent = server.receives("review", 0);
    task.abort();
    wait_for("the connection to close", || sent.is_over());
}

#[tokio::test(flavor = "multi_thread")]
async fn each_of_many_conversations_is_told_where_it_broke_its_prefix() {
    let server = Server::start();
    server.script().crowd = Some(tokio::sync::Barrier::new(20).into());
    let reviewer = Arc::new(reviewer(&server));
    let conversations = (0..20).map(|number| {
        let reviewer = reviewer.clone();
        tokio::spawn(async move {
            let miss = async |request: &Value| {
                let turn = Turn::new(request, &reply()).unwrap().in_conversation(number.to_string());
                reviewer.review_turn(GOAL, turn).await.unwrap().miss
            };
            assert_eq!(miss(&request([])).await, None);
            let mut longer = request(exchange("b", "terminal", number.to_string()));
            assert_eq!(miss(&longer).await, None);
            let message = [0, 3, 5][number % 3];
            longer["messages"][message]["content"] = "12 passed, reworded".into();
            assert_eq!(miss(&longer).await, Some(Miss::Changed { message }));
            longer["temperature"] = 1.into();
            assert_eq!(miss(&longer).await, Some(Miss::Settings));
        })
    });
    futures::future::try_join_all(conversations).await.unwrap();
}

#[tokio::test]
async fn an_overflow_hands_back_a_shorter_history_that_keeps_the_users_words() {
    let server = Server::start();
    let reviewer = reviewer(&server);
    let mut request = request([reply(), json!({"role": "user", "content": "Keep the old API."})]);
    for _ in 0..2 {
        server.on("review", [overflow(), judged("continue", "Not yet.")]);
        let long = (0..20).flat_map(|number| exchange(&format!("l{number}"), "terminal", "line\n".repeat(200)));
        request["messages"].as_array_mut().unwrap().extend(long);
        let (review, before) = (reviewer.review(GOAL, &request, &reply()).await.unwrap(), request.to_string());
        review.extend(request["messages"].as_array_mut().unwrap());

        let (next, reviewed) = (request["messages"].as_array().unwrap(), server.requests().pop().unwrap().items());
        assert_eq!(next[..next.len() - 1], reviewed[..reviewed.len() - 1]);
        assert!(request.to_string().len() < before.len() / 2);
        ["Another shell.", "NOTES-SO-FAR", GOAL, "Keep the old API."]
            .iter()
            .for_each(|kept| assert_has(&request.to_string(), kept));
    }
}

#[test]
fn a_draft_needs_no_runtime_and_asks_again_by_appending() {
    let server = Server::start();
    let reviewer = reviewer(&server);
    let mut limited = request(exchange("b", "terminal", "CUT").into_iter().chain([reply()]));
    limited["max_tokens"] = 64.into();
    // Half of a surrogate pair, as a shell that cuts output by UTF-16 units writes it.
    let mut draft = reviewer
        .draft(GOAL, Turn::from_json(&limited.to_string().replace("CUT", r"3 skipped \ud83d")).unwrap())
        .unwrap();
    let first = draft.request();
    assert!(first["max_tokens"].as_u64() >= Some(4096));
    let answer = |quote| json!({"choices": [{"finish_reason": "stop", "message": {"content": done(&[quote]).text}}]});
    assert!(draft.check(&answer("13 passed")).unwrap().is_none());
    assert!(draft.request()["messages"].as_array().unwrap().starts_with(first["messages"].as_array().unwrap()));
    assert_eq!(draft.check(&answer("3 skipped")).unwrap().unwrap().verdict.decision, Decision::Done);
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn a_goal_with_gates_is_not_reviewed_until_they_have_run() {
    let server = Server::start();
    let (reviewer, mut goal) = (reviewer(&server), Goal::new(GOAL).unwrap().with_gate("make"));
    let turn = || Turn::new(&request([]), &reply()).unwrap();
    let Err(ReviewError::NotDue(untilmet::Next::Gates(asked))) = reviewer.advance(&mut goal, turn()).await else {
        panic!()
    };
    goal.handle(untilmet::Input::GatesRan(asked, None));
    reviewer.advance(&mut goal, turn()).await.unwrap();
    assert_eq!(goal.status(), Status::Met);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_runs_the_callers_tools_and_pauses_mid_review() {
    let server = Server::start();
    let tool = |name, text: &'static str| {
        Tool::new(name, "", json!({"type": "object"}), move |_| async move { Ok::<_, String>(text.into()) })
    };
    let endpoint = Endpoint::new(&server.url()).unwrap().with_model("m");
    let mut session = Session::builder(endpoint)
        .tool(tool("probe", PROOF))
        .tool(tool("deploy", "deployed").editing())
        .start()
        .unwrap();
    let [probe, deploy] = ["probe", "deploy"].map(|name| call(name, json!({})));
    server
        .on("work", [probe.clone(), deploy, say("Done."), probe, say("Done again.")])
        .on("review", [done(&[]).held(), done(&[PROOF])]);

    let handle = session.handle();
    handle.set_goal(Goal::new(GOAL).unwrap());
    let review = server.receives("review", 0);
    std::thread::spawn(move || handle.pause());
    assert_eq!(outcome(&mut session).await.status, Status::Paused(Cause::User));
    wait_for("the connection to close", || review.is_over());

    session.handle().resume();
    let outcome = outcome(&mut session).await;
    assert_eq!((outcome.status, outcome.rounds), (Status::Met, 2), "the first proof came before the deploy");
    assert_eq!(review.body["tools"].as_array().unwrap().len(), 2);
    assert_cache_is_kept(&server.requests());
}

#[tokio::test]
async fn the_reviewer_is_told_of_gates_and_a_compaction_keeps_them_with_the_list_and_the_feedback() {
    let server = Server::start();
    let (reviewer, mut goal) = (reviewer(&server), Goal::new(GOAL).unwrap().with_gate("make lint"));
    let by_gate = listed("done", [mark(1, json!({"gate": 1}))]);
    server.on("review", [listed("continue", [open(1)]), overflow(), by_gate]);
    let long = (0..20).flat_map(|number| exchange(&format!("l{number}"), "terminal", "line\n".repeat(200)));
    for request in [request([]), request(long)] {
        let turn = Turn::new(&request, &reply()).unwrap();
        let untilmet::Next::Gates(asked) = turn.report_to(&mut goal) else { panic!() };
        goal.handle(untilmet::Input::GatesRan(asked, None));
        reviewer.advance(&mut goal, turn).await.unwrap();
    }
    assert_eq!((goal.status(), goal.requirements()[0].gate), (Status::Met, Some(1)));
    assert_has(&server.sent("review")[0].last(), "Gate 1 has just passed");
    let notes = server.sent("review")[2].items()[1].to_string();
    ["NOTES-SO-FAR", "make lint", "1. Part 1 works", "See the list."].iter().for_each(|kept| assert_has(&notes, kept));
}

#[tokio::test]
async fn a_review_that_fails_is_charged() {
    let server = Server::start();
    let (reviewer, mut goal) = (reviewer(&server), Goal::new(GOAL).unwrap());
    server.on("review", [say("Looks good!")]);
    let failed = reviewer.advance(&mut goal, Turn::new(&request([]), &reply()).unwrap()).await;
    std::assert_matches!(failed, Err(ReviewError::NoVerdict(_)));
    assert_eq!(goal.spent().usage.output, 60);
}
