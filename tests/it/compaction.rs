//! Staying inside the window without losing the goal.

use crate::support::*;

#[test]
fn it_comes_before_the_overflow_on_the_cached_prefix() {
    on_every_api(|world| {
        world.script().window = Some(4096);
        world.on("work", then_prove(bulky(15)));
        world.run("met", &["--context-window", "4096", "--gate", "true gate"]);
        assert!(world.sent("compact").len() >= 3);
        for pair in world.requests().windows(2) {
            assert!(pair[1].prompt().len() / 4 <= 4096);
            [GOAL, "true gate"].iter().for_each(|kept| assert_has(&pair[1].text(), kept));
            assert!(pair[1].purpose() != "compact" || pair[1].prompt().starts_with(&pair[0].prompt()));
        }
    });
}

#[test]
fn an_unknown_window_is_learnt_from_the_overflow() {
    on_every_api(|world| {
        world.script().window = Some(6000);
        world.on("work", then_prove(bulky(20)));
        world.run("met", &[]);
        assert_has(&world.sent("review")[0].text(), "NOTES-SO-FAR");
    });
}

#[test]
fn the_window_is_read_from_each_kind_of_server() {
    let other = json!({"id": "other", "context_length": 1_000_000});
    let listed = |fields: Value| ("/v1/models", json!({"data": [other, fields]}));
    let servers = [
        ("vllm", listed(json!({"id": "m", "max_model_len": 4096}))),
        ("openrouter", listed(json!({"id": "m", "context_length": 4096}))),
        ("deepseek", listed(json!({"id": "m", "context_window": 4096}))),
        ("anthropic", listed(json!({"id": "m", "max_input_tokens": 4096}))),
        ("llama.cpp", listed(json!({"id": "m", "meta": {"n_ctx": 4096, "n_ctx_train": 32768}}))),
        ("llamacpp", ("/props", json!({"default_generation_settings": {"n_ctx": 4096}}))),
        ("ollama", ("/api/ps", json!({"models": [{"name": "m:latest", "context_length": 4096}]}))),
        (
            "lmstudio",
            (
                "/api/v1/models",
                json!({"models": [{"key": "m", "max_context_length": 99999, "loaded_instances": [{"config": {"context_length": 4096}}]}]}),
            ),
        ),
    ];
    for (provider, (path, page)) in servers {
        let mut world = World::new();
        world.use_provider(provider, "m");
        world.page(path, move |_| page.clone());
        world.keeps_cache = !provider.starts_with("llama");
        world.on("work", then_prove(bulky(6)));
        world.run("met", &[]);
        assert!(!world.sent("compact").is_empty(), "{provider}");
    }
}

#[test]
fn an_overflow_in_the_review_repeats_it_with_the_fresh_results_at_hand() {
    on_every_api(|world| {
        world.on("work", [bulky(3), vec![sh(&format!("seq 3000; {PROVE}")), say("Finished.")]].concat());
        world.on("review", [overflow(), done(&[PROOF])]);
        assert_eq!(world.run("met", &[])["rounds"], 1);
        let reviews = world.sent("review");
        assert!(reviews[1].prompt().len() < reviews[0].prompt().len());
        assert_has(&reviews[1].text(), "Finished.");
        assert_has(&reviews[1].last(), PROOF);
    });
}

#[test]
fn an_empty_summary_never_replaces_the_history() {
    let world = World::new();
    world
        .on("work", then_prove([bulky(2), vec![overflow()]].concat()))
        .on("compact", [say(""), sh("touch no"), say("<think>Hm.</think>")]);
    assert_has(world.run("error", &[])["reason"].as_str().unwrap(), "summary");
    world.run("met", &["--resume"]);
    assert_eq!(world.purposes(), "work work work compact compact compact work work review");
    assert_eq!(world.sent("work")[3].body, world.sent("work")[2].body);
}

#[test]
fn a_step_that_always_overflows_pauses() {
    for compact in [say("NOTES"), overflow()] {
        let world = World::new();
        world.on("work", [bulky(2), vec![overflow()]].concat()).on("compact", [compact]);
        assert_has(world.run("error", &[])["reason"].as_str().unwrap(), "still full");
        assert!(world.requests().len() <= 9);
    }
}

#[test]
fn silent_truncation_is_an_overflow_and_its_reply_is_void() {
    let world = World::new();
    // As Ollama does, the server reads no more than its window and says nothing.
    let capped = |reply: Reply| {
        decide(move |request| match request.prompt().len() / 4 {
            ..=3000 => reply.clone(),
            _ => Reply { usage: Some((2600, 0)), text: "FROM-TRUNCATED".into(), ..sh("touch from-truncated") },
        })
    };
    world.on("work", then_prove(bulky(6)).into_iter().map(capped)).on("compact", [capped(say("NOTES"))]);
    world.run("met", &[]);
    assert!(!world.sent("compact").is_empty() && !world.has("from-truncated"));
    assert_lacks(&world.sent("review")[0].text(), "FROM-TRUNCATED");
}

#[test]
fn kept_exchanges_lose_signatures_that_bind_them_to_the_old_history() {
    for api in ["chat", "anthropic"] {
        let world = World::speaking(api);
        world.on("work", then_prove([bulky(4), vec![sh("echo latest").signed(), overflow()]].concat()));
        world.run("met", &[]);
        assert_has(&world.sent("work")[5].text(), "c2lnbmVk");
        assert_has(&world.sent("work")[6].text(), "echo latest");
        assert_lacks(&world.sent("work")[6].text(), "c2lnbmVk");
    }
}

#[test]
fn a_long_objective_is_repeated_only_in_reviews() {
    let world = World::new();
    world.on("work", then_prove(busy(1))).on("review", [judged("continue", "Not yet."), done(&[PROOF])]);
    let objective = "Meet this requirement. ".repeat(100) + "END-OF-OBJECTIVE";
    assert_eq!(world.connected(&["run", "--file", "-"], objective.as_bytes()).code, 0);
    assert_lacks(&world.told(2), "END-OF-OBJECTIVE");
    assert_has(&world.sent("review")[1].last(), &objective);
}
