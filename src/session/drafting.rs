//! Has a model look at the project and propose a goal. It works as the auditor does, so it changes nothing.

use serde::Deserialize;
use serde_json::json;

use super::{
    Activity, Event,
    driver::{Driver, Halt, Step, Urgency},
    files::NO_WORKSPACE,
};
use crate::{
    goal::clean_objective,
    history::{Entry, Stamp, embedded_json},
    prompts, text,
    verify::{Auditor, VerifyError},
};

#[derive(Deserialize)]
struct Proposal {
    objective: String,
    requirements: Option<Vec<String>>,
    gates: Option<Vec<String>>,
}

impl Driver {
    pub(super) fn ask_for_draft(&mut self, wish: &str) -> Result<Urgency, String> {
        self.files.shell.as_ref().ok_or(NO_WORKSPACE)?;
        if self.state.active_goal().is_some() {
            return Err("A goal is active. Pause it before you draft another.".into());
        }
        self.inbox.wish = Some(clean_objective(wish).map_err(|error| error.to_string())?);
        Ok(Urgency::News)
    }

    pub(super) async fn draft(&mut self, wish: String) -> Step {
        self.journal.turn_to(Activity::Drafting);
        let event = match self.propose(&wish).await {
            Ok(draft) => draft,
            Err(Halt::Failed(why)) => Event::Error { text: format!("No draft. {why}") },
            Err(Halt::Interrupted) => Event::Notice { text: "The draft is dropped.".into() },
        };
        self.journal.emit(event);
        Ok(())
    }

    async fn propose(&mut self, wish: &str) -> Step<Event> {
        self.run_setup().await?;
        let workspace = self.describe_workspace().ok_or(VerifyError::NoWorkspace)?;
        let copy = workspace.tracker.copy(Stamp::MAX, false, workspace.target_directory);
        let copy = self.watch(Urgency::Steering, copy).await?.map_err(VerifyError::Copy)?;
        let mut auditor = Auditor::new(&*self.worker, copy.into(), workspace.tracker)?;
        for wish in [wish, ""] {
            let history = auditor.ask(self, prompts::fill(prompts::DRAFT, json!({"wish": wish}))).await?;
            if let Some(draft) = proposal(&history) {
                return Ok(draft);
            }
        }
        Err(Halt::Failed("The model twice gave no usable one; ask again, or set the goal yourself.".into()))
    }
}

/// Nothing that a terminal would hide is left in it, so that the user accepts just what is shown.
fn proposal(history: &[Entry]) -> Option<Event> {
    let answer = history.iter().rev().find_map(Entry::reply)?.answer();
    let found = embedded_json(answer)?.into_iter().rev().find_map(|span| serde_json::from_str(&answer[span]).ok());
    let Proposal { objective, requirements, gates } = found?;
    let clean = |text: &String| clean_objective(&text::printable(text)).ok();
    let [requirements, gates] = [requirements, gates].map(|texts| texts.iter().flatten().filter_map(clean).collect());
    Some(Event::Draft { objective: clean(&objective)?, requirements, gates })
}
