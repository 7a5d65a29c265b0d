//! With nothing configured, offers what it finds, or asks for a server, and saves the choice.

use std::{
    env, fs,
    io::{self, Write},
    path::Path,
};

use clap::ValueEnum;
use untilmet::{AgentKind, Endpoint, EndpointError, Presets, ProviderErrorKind, check, text};

use super::{
    Failure,
    config::{Config, Home, read_if_there},
};

const LISTED_MODELS: usize = 15;
const SERVER_QUESTION: &str = "The server's URL, such as http://127.0.0.1:8080/v1, or a provider, such as ollama";

/// The top-level keys of `config.toml`, with their values.
type Choice = Vec<(&'static str, String)>;

enum Offer {
    /// A provider, and the variable that holds its key.
    Key(String, String),
    Agent(AgentKind),
}

fn offers(presets: &Presets) -> Vec<Offer> {
    let keys = presets.with_key_set().map(|(provider, variable)| Offer::Key(provider.into(), variable.into()));
    let path = env::var_os("PATH").unwrap_or_default();
    let is_installed = |kind: &&AgentKind| env::split_paths(&path).any(|folder| folder.join(kind.name()).is_file());
    keys.chain(AgentKind::value_variants().iter().filter(is_installed).copied().map(Offer::Agent)).collect()
}

/// The same offers as flags, for a command that asks no questions.
pub(super) fn instructions(home: &Home, presets: &Presets) -> Failure {
    let found = offers(presets).into_iter().map(|offer| match offer {
        Offer::Key(provider, variable) => {
            let model = presets.suggested_model(&provider).unwrap_or("MODEL");
            format!("--provider {provider} --model {model}  # {variable} is set")
        }
        Offer::Agent(kind) => format!("--agent {kind}  # it is installed"),
    });
    let mut ways: Vec<_> = found.collect();
    if ways.is_empty() {
        ways.push("--agent claude  # or codex, pi or opencode, once it is installed".into());
        ways.push("--provider openai --model MODEL  # with its key in OPENAI_API_KEY".into());
    }
    ways.push("--base-url http://127.0.0.1:8080/v1  # any other server".into());
    Failure::usage(format!(
        "no model is configured. Run `untilmet` in a terminal, which helps you choose one and saves it in {}.\n\
         Or add one of these:\n  {}",
        home.config_file().display(),
        ways.join("\n  ")
    ))
}

/// `has_model`: one is named already.
pub(super) async fn main(home: &Home, config: &Config, has_model: bool) -> Result<(), Failure> {
    let (presets, offers) = (&config.providers, offers(&config.providers));
    say("No model is set up yet.")?;
    let choice = loop {
        let place = match pick(&offers)? {
            Some(Offer::Agent(kind)) => break vec![("agent", kind.to_string())],
            Some(Offer::Key(provider, _)) => provider.clone(),
            None => ask(SERVER_QUESTION, None)?,
        };
        match connect(&place, presets, has_model).await? {
            Ok(choice) => break choice,
            Err(problem) => say(&format!("That did not work: {problem}"))?,
        }
    };
    let path = home.config_file();
    save(&path, &choice).map_err(|failure| Failure::in_file(&path, failure.message))?;
    say(&format!("Saved in {}.\n", path.display()))
}

/// `None`: a server that the user will name.
fn pick(offers: &[Offer]) -> Result<Option<&Offer>, Failure> {
    if offers.is_empty() {
        say("No provider's key (such as ANTHROPIC_API_KEY) is set, and no agent (such as claude) is installed.")?;
        return Ok(None);
    }
    let lines = offers.iter().map(|offer| match offer {
        Offer::Key(provider, variable) => format!("{provider}, with the key in {variable}"),
        Offer::Agent(kind) => format!("{kind}, the installed agent, with its own login"),
    });
    list(lines.chain(["a server, such as Ollama, llama.cpp or a gateway".into()]))?;
    loop {
        match ask("Which one should do the work?", Some("1"))?.parse::<usize>() {
            Ok(number) if (1..=offers.len() + 1).contains(&number) => return Ok(offers.get(number - 1)),
            _ => say("Enter one of the numbers.")?,
        }
    }
}

/// `place` is a URL or a provider. The inner error is worth another try.
async fn connect(place: &str, presets: &Presets, has_model: bool) -> Result<Result<Choice, String>, Failure> {
    let is_url = place.contains([':', '/']);
    let mut choice = vec![(if is_url { "base_url" } else { "provider" }, place.to_owned())];
    let mut endpoint = if is_url { Endpoint::new(place) } else { presets.endpoint(place, None) };
    if let Err(EndpointError::NoAddress(_)) = endpoint {
        let url = ask(&format!("The URL of your server at {place}"), None)?;
        endpoint = presets.endpoint(place, Some(&url));
        choice.push(("base_url", url));
    }
    let endpoint = match endpoint {
        Ok(endpoint) => endpoint.with_key_from_environment(presets),
        Err(error) => return Ok(Err(error.to_string())),
    };
    let suggested = presets.suggested_model(place);
    let models = match check::models(&endpoint).await {
        Ok(models) => models,
        // Not every provider has a list.
        Err(error) if suggested.is_some() && error.kind() != ProviderErrorKind::Auth => Vec::new(),
        Err(error) => return Ok(Err(error.to_string())),
    };
    if !has_model {
        choice.push(("model", pick_model(&endpoint, models, suggested)?));
    }
    Ok(Ok(choice))
}

fn pick_model(endpoint: &Endpoint, mut models: Vec<String>, suggested: Option<&str>) -> Result<String, Failure> {
    if let [only] = &models[..] {
        say(&format!("It has one model: {}", text::one_line(only, 200)))?;
        return Ok(only.clone());
    } else if models.is_empty() {
        return ask("Which model?", suggested);
    }
    // A provider also lists models for speech and images, which the table does not have.
    let is_known = |model: &String| endpoint.clone().with_model(model).knows_price();
    models.sort_by_cached_key(|model| (Some(model.as_str()) != suggested, !is_known(model)));
    list(models.iter().take(LISTED_MODELS).map(|model| text::one_line(model, 200)))?;
    if models.len() > LISTED_MODELS {
        say(&format!("      and {} more", models.len() - LISTED_MODELS))?;
    }
    loop {
        let answer = ask("Which model? Enter its number or its name", Some("1"))?;
        let numbered = answer.parse::<usize>().ok().and_then(|number| models.get(number.checked_sub(1)?));
        match numbered.or_else(|| models.iter().find(|model| **model == answer)) {
            Some(model) => return Ok(model.clone()),
            None => say("The server does not list that.")?,
        }
    }
}

/// The keys go in front, where no table of the file can claim them.
fn save(path: &Path, choice: &Choice) -> Result<(), Failure> {
    let rest = read_if_there(path)?.unwrap_or_default();
    // A string in JSON is one in TOML too.
    let lines: String = choice.iter().map(|(key, value)| format!("{key} = {}\n", super::json_line(value))).collect();
    // The file may be a link into the user's dotfiles.
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    path.parent().map(fs::create_dir_all).transpose()?;
    // Only its owner can read such a file, which matters since a URL can hold a key.
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all((lines + &rest).as_bytes())?;
    file.persist(path).map_err(io::Error::from)?;
    Ok(())
}

fn say(line: &str) -> Result<(), Failure> {
    Ok(writeln!(io::stdout(), "{}", text::printable(line))?)
}

fn list(lines: impl Iterator<Item = String>) -> Result<(), Failure> {
    (1..).zip(lines).try_for_each(|(number, line): (usize, _)| say(&format!("{number:>4}  {line}")))
}

/// It may block, since no session runs yet.
fn ask(question: &str, default: Option<&str>) -> Result<String, Failure> {
    loop {
        write!(io::stdout(), "{question}{} › ", default.map(|answer| format!(" [{answer}]")).unwrap_or_default())?;
        io::stdout().flush()?;
        let mut line = String::new();
        if io::stdin().read_line(&mut line)? == 0 {
            return Err(Failure::usage("no model was chosen, and nothing was saved"));
        }
        if let Some(answer) = Some(line.trim()).filter(|answer| !answer.is_empty()).or(default) {
            return Ok(answer.into());
        }
    }
}
