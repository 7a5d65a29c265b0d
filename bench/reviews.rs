//! Many reviews at once through one `Reviewer`, against the tests' scripted server: `cargo bench`.

#[allow(dead_code, unreachable_pub)]
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::{
    env,
    io::{self, BufRead, BufReader},
    process::{Command, Stdio},
    sync::Arc,
};

use nix::sys::{
    resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit},
    time::TimeValLike,
};
use serde_json::{Value, json};
use tokio::sync::Barrier;
use untilmet::{Decision, Endpoint, Reviewer};

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// Makes this program the server, for that many reviews.
const SERVE: &str = "REVIEWS_TO_SERVE";
/// Makes it the one that sends them.
const SEND: &str = "REVIEWS_TO_SEND";

/// Twenty commands of 2 KB each.
fn request(conversation: usize) -> Value {
    let exchange = |step: usize| {
        let call = json!({"id": step.to_string(), "type": "function", "function": {"name": "bash", "arguments": "{}"}});
        let output = format!("step {step} passed\n").repeat(140);
        [
            json!({"role": "assistant", "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": call["id"], "content": output}),
        ]
    };
    let opening = json!({"role": "user", "content": format!("Task {conversation}")});
    let messages: Vec<_> = [opening].into_iter().chain((0..20).flat_map(exchange)).collect();
    json!({"model": "scripted", "messages": messages})
}

/// Prints its URL, answers only once all `count` reviews are in flight, and ends with its input.
fn serve(count: usize) -> Fallible<()> {
    let server = support::Server::start();
    server.on("review", [support::done(&["step 19 passed"])]).script().crowd = Some(Barrier::new(count).into());
    println!("{}", server.url());
    Ok(io::read_to_string(io::stdin()).map(drop)?)
}

async fn review_at_once(count: usize, url: &str) -> Fallible<()> {
    let reviewer = Arc::new(Reviewer::new(Endpoint::new(url)?)?);
    let reviews = (0..count).map(|conversation| {
        let (reviewer, reply) = (reviewer.clone(), json!({"role": "assistant", "content": "Done."}));
        tokio::spawn(async move {
            let review = reviewer.review("Pass every step.", &request(conversation), &reply);
            review.await
        })
    });
    for review in futures::future::try_join_all(reviews).await? {
        assert_eq!(review?.verdict.decision, Decision::Done);
    }
    Ok(())
}

/// The processor time so far in milliseconds, and the peak memory in MiB.
fn used() -> Fallible<(i64, i64)> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    let peak_kib = usage.max_rss() / if cfg!(target_os = "macos") { 1024 } else { 1 };
    Ok(((usage.user_time() + usage.system_time()).num_milliseconds(), peak_kib / 1024))
}

async fn measure(count: usize) -> Fallible<()> {
    // In a process of its own, so that neither its time nor its memory counts.
    let mut server = Command::new(env::current_exe()?);
    let mut server = server.env(SERVE, count.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let url = server.stdout.take().and_then(|out| BufReader::new(out).lines().next()).ok_or("no server")??;
    let (before, _) = used()?;
    review_at_once(count, &url).await?;
    let (after, peak) = used()?;
    println!("| {count} | {} ms | {peak} MiB |", after - before);
    Ok(server.wait().map(drop)?)
}

#[tokio::main]
async fn main() -> Fallible<()> {
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files.min(8192), most_files)?;
    if let Ok(count) = env::var(SERVE) {
        return serve(count.parse()?);
    }
    if let Ok(count) = env::var(SEND) {
        return measure(count.parse()?).await;
    }
    println!("| reviews at once | processor time | peak memory |\n| --- | --- | --- |");
    for count in ["100", "1000"] {
        // This process has inherited cargo's peak of memory.
        assert!(Command::new(env::current_exe()?).env(SEND, count).status()?.success());
    }
    Ok(())
}
