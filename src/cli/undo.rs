//! `untilmet undo`: reverts a saved session's changes, with no model.

use futures::FutureExt;
use untilmet::{Command, Event, Session};

use super::{
    Failure,
    args::Cli,
    config::{Home, find_session},
    print,
    render::{Face, Renderer},
    settings::Settings,
};

pub(super) async fn main(mut cli: Cli, round: Option<u32>, goal: Option<u32>) -> Result<u8, Failure> {
    let stored = find_session(&Home::store()?, cli.resume.take().flatten().as_deref())?;
    let (data_directory, sandbox) = Settings::resolve_sandbox(&cli, &stored)?;
    let builder = Session::without_worker().workspace(&stored.workspace).store(data_directory).sandbox(sandbox);
    let mut session =
        builder.resume(Some(&stored.id)).own_output(std::io::stdout()).own_output(std::io::stderr()).start()?;
    let handle = session.handle();
    handle.send(goal.map_or(Command::Undo(round), |goal| Command::UndoGoal(goal, round))).await?;
    handle.idle().await;
    let (mut renderer, mut outcome) = (Renderer::new(Face::Shell), Ok(0));
    while let Some(Some(event)) = session.next_event().now_or_never() {
        match event {
            Event::Error { text } => outcome = Err(Failure::failed(text)),
            Event::Notice { .. } => print(renderer.lines(&event)),
            _ => {}
        }
    }
    session.close().await;
    outcome
}
