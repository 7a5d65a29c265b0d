//! A shell with its own loop, tool and client, which gets the whole goal behaviour from `Reviewer` and `Goal`.
//!
//!     cargo run --example shell -- http://127.0.0.1:8080/v1 MODEL

use std::time::Duration;

use async_openai::{Client, config::OpenAIConfig};
use serde_json::{Value, json};
use untilmet::{Endpoint, Goal, Reviewer, Status, Turn};

const MAX_STEPS: usize = 100;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [base_url, model] = arguments.as_slice() else { return Err("give a base URL and a model".into()) };
    let key = std::env::var("UNTILMET_API_KEY").unwrap_or_default();
    let client = Client::with_config(OpenAIConfig::new().with_api_base(base_url).with_api_key(&key));
    let reviewer = Reviewer::new(Endpoint::new(base_url)?.with_key(&key))?.with_editing_tool("count_up");

    let mut goal = Goal::new("Count up until the counter is at 2.")?;
    let tools = json!([{"type": "function", "function": {"name": "count_up", "parameters": {"type": "object"}}}]);
    let (mut messages, mut counter) = (vec![json!({"role": "user", "content": goal.objective()})], 0);
    for _ in 0..MAX_STEPS {
        let request = json!({"model": model, "tools": tools, "messages": messages});
        let response: Value = client.chat().create_byot(&request).await?;
        let reply = &response["choices"][0]["message"];

        if let Some(calls) = reply["tool_calls"].as_array().filter(|calls| !calls.is_empty()) {
            messages.push(reply.clone());
            for call in calls {
                counter += 1;
                messages.push(json!({"role": "tool", "tool_call_id": call["id"], "content": format!("The counter is at {counter}.")}));
            }
            continue;
        }
        let review = reviewer.advance(&mut goal, Turn::new(&request, reply)?).await?;
        review.extend(&mut messages);
        if goal.status() != Status::Active {
            break;
        }
        tokio::time::sleep(Duration::from_secs(review.verdict.seconds.unwrap_or(0))).await;
    }
    println!("{} after {} rounds: {}", goal.status(), goal.spent().rounds, goal.reason());
    Ok(())
}
