//! `untilmet review`: one review for a shell in another language.

use std::{
    io::{self, IsTerminal, Write},
    path::Path,
};

use serde::Serialize;
use serde_json::{Value, json};
use untilmet::{Api, Cause, Decision, Goal, MAX_REQUEST_BYTES, Next, ReviewError, ReviewState, Reviewer, Status, Turn};

use super::{
    Failure, Settings, Signals, args,
    config::read_if_there,
    cost,
    failure::{FAILED, INTERRUPTED, exit_code},
    json_line, print, read_input,
};

pub(super) async fn main(settings: Settings, args: &args::Review, signals: &mut Signals) -> Result<u8, Failure> {
    let flags = &settings.cli.goal;
    let has_limits = flags.max_rounds.is_some()
        || flags.max_tokens.is_some()
        || flags.max_time.is_some()
        || flags.max_cost.is_some();
    let misuses = [
        (
            !flags.gate.is_empty() || !flags.protect.is_empty() || !flags.keep.is_empty(),
            "`review` runs nothing, so it takes no --gate, --protect or --keep",
        ),
        (
            settings.cli.kept.auditing.audit_model.is_some() || settings.cli.kept.auditing.audit_provider.is_some(),
            "`review` has no workspace to audit; leave out --audit-model and --audit-provider",
        ),
        (has_limits && args.state.is_none(), "limits need --state FILE, which keeps the count"),
        (
            settings.cli.kept.connection.api.is_some_and(|api| api != Api::Chat),
            "`review` takes Chat Completions requests only; leave out --api",
        ),
        (
            settings.cli.kept.effort.is_some(),
            "`review` keeps the request's own effort, and so its cache; leave out --effort",
        ),
        (io::stdin().is_terminal(), "`review` reads a Chat Completions request on stdin; add < request.json"),
    ];
    if let Some((_, misuse)) = misuses.iter().find(|(applies, _)| *applies) {
        return Err(Failure::usage(misuse));
    }
    let goal = settings.goal(&args.goal)?;
    let turn = Turn::from_json(&read_input(Path::new("-"), MAX_REQUEST_BYTES)?.ok_or(ReviewError::TooLarge)?)?;
    if args.state.is_some()
        && settings.names_cost_limit(flags)
        && let Some(why) = cost::unknown_price(&settings.endpoint()?.clone().with_model(turn.model()))
    {
        return Err(cost::refusal(&why));
    }
    let reviewer = Reviewer::new(settings.endpoint()?.clone())?.with_prompts(settings.prompts.clone());
    let reviewer = args.editing_tool.iter().fold(reviewer, Reviewer::with_editing_tool);

    let review = async {
        match &args.state {
            Some(path) => with_state(&settings, args, &reviewer, goal, turn, path).await,
            None => alone(&reviewer, &goal, turn).await,
        }
    };
    signals.listen()?;
    let outcome = tokio::select! {
        outcome = review => outcome,
        _ = signals.next() => return Ok(INTERRUPTED),
    };
    let (report, status) = outcome.inspect_err(|failure| {
        if failure.code == FAILED {
            print([json_line(&joined(json!({"reason": failure.message}), Status::Paused(Cause::Error)))]);
        }
    })?;
    print([json_line(&joined(report, status))]);
    Ok(exit_code(status))
}

fn joined(mut object: Value, more: impl Serialize) -> Value {
    if let (Some(object), Ok(Value::Object(more))) = (object.as_object_mut(), serde_json::to_value(more)) {
        object.extend(more);
    }
    object
}

async fn alone(reviewer: &Reviewer, goal: &Goal, turn: Turn) -> Result<(Value, Status), Failure> {
    let review = reviewer.review_against(goal, turn).await?;
    let status = match review.verdict.decision {
        Decision::Done => Status::Met,
        Decision::Blocked => Status::Paused(Cause::Blocked),
        Decision::Paused => Status::Paused(Cause::User),
        _ => Status::Active,
    };
    Ok((json!(review), status))
}

async fn with_state(
    settings: &Settings,
    args: &args::Review,
    reviewer: &Reviewer,
    new: Goal,
    turn: Turn,
    path: &Path,
) -> Result<(Value, Status), Failure> {
    let goes_on = |goal: &Goal| goal.objective() == new.objective() && goal.status() != Status::Met;
    let mut state = load(path)?.filter(|state| goes_on(state.goal())).unwrap_or_else(|| ReviewState::new(new));
    // Opened first, so that a path that cannot be written costs no request.
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder).map_err(|error| Failure::in_file(path, error.kind()))?;

    settings.cli.goal.require.iter().for_each(|text| state.require(text));
    args.drop.iter().for_each(|id| state.drop_requirement(*id));
    let review = state.advance(reviewer, turn, settings.cli.goal.limits(state.goal().limits())).await;
    // A review that has failed has been paid for too.
    let saved = file.write_all(json_line(&state).as_bytes()).and_then(|()| Ok(file.persist(path)?));
    saved.map_err(|error| Failure::failed(format!("cannot save {}: {error}", path.display())))?;
    let goal = state.goal();
    let report = match review {
        Ok(review) => json!(review),
        Err(ReviewError::NotDue(Next::Stop)) => json!({"verdict": Decision::Paused, "reason": goal.reason()}),
        Err(error) => return Err(error.into()),
    };
    let status = goal.status();
    let pause_reason = matches!(status, Status::Paused(_)).then(|| goal.reason());
    let report = joined(report, json!({"rounds": goal.spent().rounds, "pause_reason": pause_reason}));
    Ok((report, status))
}

/// An empty file, as `mktemp` makes, is a fresh start.
fn load(path: &Path) -> Result<Option<ReviewState>, Failure> {
    let Some(text) = read_if_there(path)?.filter(|text| !text.trim().is_empty()) else { return Ok(None) };
    let problem = "this is no state file of this version of untilmet; name another file, or delete it";
    serde_json::from_str(&text).map(Some).map_err(|_| Failure::in_file(path, problem))
}
