//! Keeps the hook that redirects Python's imports in a copy of the workspace, when a command sets `PYTHONPATH`.

use std::borrow::Cow;

use regex_lite::Regex;

/// The variable with the hook's entries of `PYTHONPATH`.
pub(crate) const PYTHON_HOOK: &str = "UNTILMET_PYTHON_HOOK";

pub(super) fn keep_python_hook(script: &str) -> Cow<'_, str> {
    if !script.contains("PYTHONPATH=") {
        return script.into();
    }
    let setting = Regex::new(r"((?:^|[;&|(\n]|\b(?:export|env) )\s*(?:\w+=\S*\s+)*PYTHONPATH=)([^\s;])");
    setting.map_or(script.into(), |setting| setting.replace_all(script, format!("${{1}}$${PYTHON_HOOK}:${{2}}")))
}
