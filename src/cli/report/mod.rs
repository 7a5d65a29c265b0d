//! What the store tells: the list of sessions, the morning report and the cache ledger.

mod chart;
mod diff;
mod ledger;
mod lines;
mod model;
mod page;
mod prose;
mod rounds;

use std::{
    fs,
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use chrono::Local;
use clap::Args;
use untilmet::{SessionStore, StoreError, StoredSession, text};

use super::{
    Failure,
    config::Home,
    json_line, print, render,
    settings::current_folder,
    style::{BOLD, DIM, PLAIN, Style},
};
use model::Report;

const LISTED_REQUESTS: usize = 20;
const LISTED_FILES: usize = 40;

#[derive(Args)]
pub(super) struct Show {
    /// The session, or the start of its id [default: the latest in this folder or the nearest above it]
    id: Option<String>,
    /// Report on the session's Nth goal [default: its latest]
    #[arg(long = "goal", value_name = "N", conflicts_with = "cache")]
    number: Option<NonZeroUsize>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Write the report as one web page, with the diff and charts (- for stdout)
    ///
    /// The page has no script and loads nothing. Read it before you share it: it holds your code, your messages and
    /// the output of gates. A binary file has only its name. Past 8 MB of diff, so have the larger files.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["cache", "json"])]
    html: Option<PathBuf>,
    /// Show how much of each request the server took from its cache, and why it missed
    #[arg(long)]
    cache: bool,
    /// List every changed file, not just 40; with --cache, every request
    #[arg(long)]
    all: bool,
}

pub(super) fn print_sessions() -> Result<u8, Failure> {
    print(session_lines(Style::of_stdout(), u32::MAX)?);
    Ok(0)
}

pub(super) fn session_lines(style: Style, most: u32) -> Result<Vec<String>, Failure> {
    let (store, here) = (Home::store()?, current_folder()?);
    let line = |StoredSession { id, workspace, updated, goal, title, .. }| {
        let (ink, status) = goal
            .as_ref()
            .map_or((DIM, "chat".into()), |goal| (render::status_ink(goal.status()), goal.status().to_string()));
        let title = text::one_line(goal.as_ref().map_or(&title, |goal| goal.objective()), 100);
        let when = updated.with_timezone(&Local).format("  %Y-%m-%d %H:%M  ").to_string();
        let place = if workspace == here { String::new() } else { format!("  {}", workspace.display()) };
        style.line(&[(BOLD, &id), (DIM, &when), (ink, &format!("{status:<18}")), (PLAIN, &title), (DIM, &place)])
    };
    let lines: Vec<_> = store.list(most)?.into_iter().map(line).collect();
    Ok(if lines.is_empty() { vec!["There are no sessions yet.".into()] } else { lines })
}

pub(super) fn print_report(show: &Show) -> Result<u8, Failure> {
    let (store, style) = (Home::store()?, Style::of_stdout());
    let session = show.id.as_deref().map_or_else(|| latest_around(&store), |id| Ok(store.find(id)?))?;
    let (files, requests) = if show.all { (usize::MAX, usize::MAX) } else { (LISTED_FILES, LISTED_REQUESTS) };
    let events = store.events(&session.id)?;
    let ledger = || ledger::lines(style, &events, requests);
    if show.cache && show.json {
        print([json_line(&ledger::requests(&events).collect::<Vec<_>>())]);
        return Ok(0);
    }
    let heading = render::field(style, "Session", &format!("{} in {}", session.id, session.workspace.display()));
    if show.cache {
        print([heading, ledger()].concat());
        return Ok(0);
    }

    let goals = store.goals(&session.id)?;
    let number = show.number.map_or(goals.len(), usize::from);
    let goals = goals.get(..number).ok_or_else(|| {
        Failure::usage(format!(
            "there is no goal {number}: the session has had {}",
            text::plural(goals.len() as u64, "goal")
        ))
    })?;
    let report = Report::of(&session, &events, goals);
    if let Some(path) = &show.html {
        let (goal, stored) = report.goal.as_ref().zip(goals.last()).ok_or_else(|| {
            Failure::usage(format!(
                "session {} has had no goal to report on; `untilmet sessions` lists all",
                session.id
            ))
        })?;
        write_page(path, page::render(&report, goal, &store.hunks(&session.id, stored)?).map_err(Failure::failed)?)?;
    } else if show.json {
        print([json_line(&report)]);
    } else {
        let ledger = if show.all { [vec![String::new()], ledger()].concat() } else { Vec::new() };
        print([heading, lines::whole(style, &report, files), ledger].concat());
    }
    Ok(0)
}

fn latest_around(store: &SessionStore) -> Result<StoredSession, Failure> {
    let here = current_folder()?;
    for folder in here.ancestors() {
        match store.latest_in(folder) {
            Err(StoreError::NothingToResume(_)) => {}
            found => return Ok(found?),
        }
        // A worktree is named after its session, which is stored under the folder that it was started in.
        let named = folder.to_str().and_then(|name| store.find(name.rsplit_once('-')?.1).ok());
        if let Some(session) = named.filter(|it| it.worktree.as_ref().is_some_and(|tree| tree.folder == folder)) {
            return Ok(session);
        }
    }
    Err(Failure::usage(format!("there is no session in or above {}; `untilmet sessions` lists all", here.display())))
}

fn write_page(path: &Path, page: String) -> Result<(), Failure> {
    if path == Path::new("-") {
        print([page]);
        return Ok(());
    }
    fs::write(path, page).map_err(|error| Failure::in_file(path, format!("cannot write the page: {error}")))?;
    print([text::printable(&format!("The report is in {}.", path.display()))]);
    Ok(())
}

/// Where a session's goal stands, for the REPL. Empty for a session that is not stored yet.
pub(super) fn goal_lines(style: Style, id: &str) -> Result<Vec<String>, Failure> {
    let store = Home::store()?;
    let Ok(session) = store.find(id) else { return Ok(Vec::new()) };
    let goals = if session.goal.is_some() { store.goals(id)? } else { Vec::new() };
    Ok(lines::brief(style, &Report::of(&session, &store.events(id)?, &goals)))
}

pub(super) fn cache_lines(style: Style, id: &str) -> Result<Vec<String>, Failure> {
    Ok(ledger::lines(style, &Home::store()?.events(id)?, LISTED_REQUESTS))
}
