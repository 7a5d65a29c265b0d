//! Hands libFuzzer's inputs to the target that `TARGET` names. See `run`.
#![no_main]

mod mutation;

use std::sync::LazyLock;

use untilmet::{Api, fuzz};

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("TARGET").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|input: &[u8]| match TARGET.as_str() {
    "verdicts" => fuzz::verdicts(input),
    "chat" => fuzz::stream(Api::Chat, input),
    "responses" => fuzz::stream(Api::Responses, input),
    "anthropic" => fuzz::stream(Api::Anthropic, input),
    "agents" => fuzz::agents(input),
    other => panic!("there is no target {other:?}"),
});

libfuzzer_sys::fuzz_mutator!(|input: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let text = str::from_utf8(&input[..size]).ok().filter(|_| random.u8(..3) > 0);
    match text.and_then(|text| mutation::mutate(text, &mut random)).filter(|new| new.len() <= most) {
        Some(new) => {
            input[..new.len()].copy_from_slice(new.as_bytes());
            new.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(input, size, most),
    }
});
