//! One call reviews a turn that some other loop has run.
//!
//!     cargo run --example review -- http://127.0.0.1:8080/v1 MODEL

use serde_json::json;
use untilmet::{Endpoint, Reviewer};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [base_url, model] = arguments.as_slice() else { return Err("give a base URL and a model".into()) };

    // The request that the shell sent last, and the reply that ended the turn.
    let call = json!({"id": "call00001", "type": "function", "function": {"name": "run_tests", "arguments": "{}"}});
    let request = json!({
        "model": model,
        "tools": [{"type": "function", "function": {"name": "run_tests", "parameters": {"type": "object"}}}],
        "messages": [
            {"role": "user", "content": "Make the tests pass."},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "call00001", "content": "11 passed, 1 failed"},
        ],
    });
    let reply = json!({"role": "assistant", "content": "All tests pass."});

    let endpoint = Endpoint::new(base_url)?.with_key(std::env::var("UNTILMET_API_KEY").unwrap_or_default());
    let review = Reviewer::new(endpoint)?.review("Make the tests pass.", &request, &reply).await?;
    println!("{}: {}", review.verdict.decision, review.verdict.reason);
    Ok(())
}
