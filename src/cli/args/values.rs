//! Reads the values of flags. Each error says what to give instead.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use untilmet::Goal;

use crate::cli::Failure;

/// Stands for `--max-tokens none`.
pub(super) const UNLIMITED: u64 = u64::MAX;

pub(super) fn command(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("give a command that can fail") } else { Ok(text.into()) }
}

/// Clap's own message would quote the value, which may be a key.
pub(in crate::cli) fn check_variable_names(names: &[String]) -> Result<(), Failure> {
    match names.iter().all(|name| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_')) {
        true => Ok(()),
        false => Err(Failure::usage("--pass-env takes a variable's name alone; export its value first")),
    }
}

pub(super) fn requirement(text: &str) -> Result<String, String> {
    Goal::new(text).map(|_| text.into()).map_err(|error| error.to_string().replace("objective", "requirement"))
}

pub(super) fn pattern(text: &str) -> Result<String, String> {
    untilmet::check::pattern(text).map(|()| text.into())
}

/// Links are resolved now, so that one that is redirected later cannot widen a resumed session's sandbox.
/// Unlike a path, the result can be stored if it is not UTF-8.
pub(super) fn absolute(folder: PathBuf) -> std::io::Result<OsString> {
    folder.canonicalize().or_else(|_| std::path::absolute(folder)).map(OsString::from)
}

pub(super) fn count(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().replace('_', "").to_lowercase();
    let units = [("k", 1e3), ("m", 1e6), ("b", 1e9), ("", 1.0)];
    let number = units.iter().find_map(|(suffix, unit)| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * unit));
    // "1.500" may mean fifteen hundred.
    let whole =
        |number: &f64| (1.0..1e18).contains(number) && (text.ends_with(char::is_alphabetic) || !text.contains('.'));
    number.filter(whole).map(|number| number.round() as u64).ok_or("give a positive number such as 8192, 500k or 2M")
}

pub(in crate::cli) fn token_limit(text: &str) -> Result<u64, &'static str> {
    if text == "none" { Ok(UNLIMITED) } else { count(text) }
}

pub(in crate::cli) fn time(text: &str) -> Result<Duration, &'static str> {
    // In lower case, or 90M would be ninety months.
    let time = humantime::parse_duration(&text.to_lowercase()).ok();
    time.filter(|time| !time.is_zero()).ok_or("give a time with its unit, such as 90s, 45m, 12h or 5d")
}

pub(super) fn rounds(text: &str) -> Result<u32, &'static str> {
    text.parse().ok().filter(|rounds| *rounds > 0).ok_or("give a whole number of 1 or more, such as 80")
}
