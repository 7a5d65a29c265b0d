//! `untilmet doctor`: runs a tiny goal against the endpoint, and says what worked.

use std::convert::Infallible;

use serde_json::json;
use untilmet::{
    Carrier, Event, Goal, Limits, Price, Purpose, RequestRecord, SandboxError, Session, Tool, Verdict,
    check::{self, ServerFacts, Unconfined},
};

use super::{
    Failure, Settings, agent,
    failure::FAILED,
    print,
    settings::{Worker, current_folder},
    style::{GREEN, PLAIN, RED, Style, YELLOW},
    word,
};

/// Five repeats of one call end a turn, so a model that needs more is lost.
const MAX_WORK_REQUESTS: usize = 7;
/// Hosted caches take no prefix under a thousand tokens or so, and some none under four thousand.
const PADDING_LINES: usize = 450;

#[derive(Default, serde::Deserialize)]
struct Script {
    system: String,
    padding: String,
    tool: String,
    objective: String,
    output: String,
    question: String,
}

pub(super) enum Finding {
    Good(String),
    /// Nothing is known to be wrong.
    Unsure(String),
    Bad(String),
}

/// What the goal showed.
#[derive(Default)]
struct Trial {
    requests: Vec<RequestRecord>,
    called_a_tool: bool,
    verdict: Option<Verdict>,
    failure: Option<String>,
}

async fn examine(settings: &Settings, style: Style) -> Result<Vec<(&'static str, Finding)>, Failure> {
    let endpoint = settings.endpoint()?;
    print([style.paint(PLAIN, &format!("Checking {} at {}", endpoint.model(), endpoint.shown_url()))]);
    let mut server = check::server(endpoint).await?;
    let trial = run_trial(settings, &server).await?;
    if server.window.is_none() && server.preset.is_some() {
        // The trial has loaded the model.
        server = check::server(endpoint).await?;
    }
    let failure = || trial.failure.clone().unwrap_or_default();

    let mut findings = Vec::new();
    if trial.requests.is_empty() {
        findings.push(("connection", Finding::Bad(failure())));
    } else {
        let known = server.preset.as_ref().map(|name| format!(", recognised as {name}")).unwrap_or_default();
        findings.push(("connection", Finding::Good(format!("the {} API answers{known}", word(endpoint.api())))));
        findings.push(("window", window(&server)));
        let no_call = "the model called no tool. Choose one that can, and turn tool calling on in the server \
            (llama.cpp: --jinja; vLLM: --enable-auto-tool-choice; SGLang: --tool-call-parser)";
        findings.push((
            "tools",
            if trial.called_a_tool {
                Finding::Good("the model calls tools".into())
            } else {
                Finding::Bad(no_call.into())
            },
        ));
        let no_verdict = || Finding::Bad(format!("{} Try --carrier user, or a stronger model.", failure()));
        findings.push((
            "verdict",
            trial
                .verdict
                .as_ref()
                .map_or_else(no_verdict, |verdict| Finding::Good(format!("the reviewer said `{}`", verdict.decision))),
        ));
        findings.extend(cache(&trial).map(|finding| ("cache", finding)));
    }
    Ok(findings)
}

pub(super) async fn main(settings: Settings) -> Result<u8, Failure> {
    let style = Style::of_stdout();
    let mut findings = match &settings.worker {
        Worker::Model(_) => examine(&settings, style).await?,
        Worker::Agent(agent) => {
            print([style.paint(PLAIN, &format!("Checking {}", agent.kind()))]);
            agent::examine(&settings, agent).await?
        }
    };
    findings.push(("sandbox", confinement(&settings).await?));

    for (name, finding) in &findings {
        let (ink, word, text) = match finding {
            Finding::Good(text) => (GREEN, "ok  ", text),
            Finding::Unsure(text) => (YELLOW, "note", text),
            Finding::Bad(text) => (RED, "FAIL", text),
        };
        print(style.wrap(&format!("{}  {name:<12}", style.paint(ink, word)), &style.paint(PLAIN, text)));
    }
    Ok(if findings.iter().any(|(_, finding)| matches!(finding, Finding::Bad(_))) { FAILED } else { 0 })
}

async fn run_trial(settings: &Settings, server: &ServerFacts) -> Result<Trial, Failure> {
    let Script { system, padding, tool, objective, output, question } =
        toml::from_str(include_str!("../../prompts/doctor.toml")).unwrap_or_default();
    let needs_padding = server.preset.is_none() && server.window.is_none_or(|window| window >= 16_000);
    let padding = (0..if needs_padding { PADDING_LINES } else { 0 }).map(|line| format!("\n{line}. {padding}"));
    // Nothing that the model asks for is run.
    let schema = json!({"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]});
    let tool = Tool::new("bash", &tool, schema, move |_| std::future::ready(Ok::<_, Infallible>(output.clone())));
    // With a free cache, `auto` takes the carrier that keeps it, which is the one to check.
    let endpoint = settings.endpoint()?;
    let endpoint = endpoint.clone().with_price(endpoint.model(), Price::new(0.0, 0.0).with_cache(0.0, 0.0));
    let builder = Session::builder(endpoint).system_prompt(system + &padding.collect::<String>());
    let mut session = builder.prompts(settings.prompts.clone()).tool(tool).start()?;
    let handle = session.handle();
    let mut limits = Limits::default();
    limits.rounds = 1;
    handle.set_goal(Goal::new(&objective)?.with_limits(limits));

    let mut trial = Trial::default();
    while let Some(event) = session.next_event().await {
        match event {
            Event::Request(record) => trial.requests.push(record),
            Event::ToolStart { .. } => trial.called_a_tool = true,
            Event::Verdict { verdict, .. } => {
                trial.verdict = Some(verdict);
                handle.pause();
            }
            // Some models' caches cannot rewind past the review.
            Event::Result(_) if trial.verdict.is_some() => handle.ask(&question),
            Event::Retry { reason, .. }
            | Event::Error { text: reason }
            | Event::Result(untilmet::Outcome { reason, .. }) => {
                trial.failure = Some(reason);
                break;
            }
            Event::Side { .. } => break,
            _ => {}
        }
        if trial.requests.iter().filter(|record| record.purpose == Purpose::Work).count() > MAX_WORK_REQUESTS {
            trial.failure = Some("The model did not end its turn.".into());
            break;
        }
    }
    session.close().await;
    Ok(trial)
}

fn window(server: &ServerFacts) -> Finding {
    match server.window {
        _ if let Some(advice) = &server.window_advice => Finding::Unsure(advice.clone()),
        Some(tokens) => Finding::Good(format!("{tokens} tokens")),
        None => {
            Finding::Unsure("the server does not tell. Pass --context-window N to compact before an overflow".into())
        }
    }
}

fn cache(trial: &Trial) -> Option<Finding> {
    let first = |purpose| trial.requests.iter().find(|record| record.purpose == purpose);
    let review = first(Purpose::Review)?;
    let last_review = trial.requests.iter().rfind(|record| record.purpose == Purpose::Review)?;
    let name = |record: &RequestRecord| if record.carrier == Some(Carrier::Tool) { "tool" } else { "user" };
    let (carrier, other) = (name(review), if review.carrier == Some(Carrier::Tool) { "user" } else { "tool" });
    let missed =
        |record: &RequestRecord| record.usage.cached.is_some_and(|cached| cached < record.expected_cached / 5 * 4);
    let Some(cached) = review.usage.cached else {
        let how = "vLLM needs --enable-prompt-tokens-details, SGLang --enable-cache-report";
        return Some(Finding::Unsure(format!(
            "unknown with the {carrier} carrier: the server reports no cached tokens ({how})"
        )));
    };
    let counts = format!(
        "the review read {cached} tokens from the cache, of {} expected, with the {carrier} carrier",
        review.expected_cached
    );
    Some(if missed(review) {
        Finding::Bad(format!(
            "{counts}. Try --carrier {other}; check that prefix caching is on, and that a router keeps a session on one replica"
        ))
    } else if last_review.carrier != review.carrier {
        Finding::Unsure(format!(
            "{counts}, but gave no verdict through it. Sessions fall back to the {other} carrier, which may lose the cache"
        ))
    } else if first(Purpose::Side).is_some_and(missed) {
        Finding::Bad(format!(
            "{counts}, but the request after it missed. On llama.cpp, try --swa-full or more --ctx-checkpoints"
        ))
    } else {
        Finding::Good(counts)
    })
}

async fn confinement(settings: &Settings) -> Result<Finding, Failure> {
    if settings.flags.sandbox.no_sandbox {
        return Ok(Finding::Unsure("off, by --no-sandbox".into()));
    }
    Ok(match check::sandbox(current_folder()?, settings.sandbox(false)).await {
        Ok(name) => Finding::Good(format!("{name} confines commands")),
        Err(error @ Unconfined::Sandbox(SandboxError::WorkspaceHoldsSecret(_))) => Finding::Unsure(error.to_string()),
        Err(error) => Finding::Bad(error.to_string()),
    })
}
