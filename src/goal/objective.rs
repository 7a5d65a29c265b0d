//! Which texts can be an objective or a requirement.

const MAX_OBJECTIVE_BYTES: usize = 64 * 1024;

/// Why an objective was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ObjectiveError {
    /// It holds nothing but white space.
    #[error("the objective is empty; say what should be true when the work is done")]
    Empty,
    /// It is over 64 KB.
    #[error("the objective is over 64 KB; put the detail in a file and name that file in the objective")]
    TooLong,
    /// It holds NUL bytes, as UTF-16 and binary files do.
    #[error("the objective is not plain text; save it as UTF-8")]
    NotText,
}

/// A saved file's byte-order mark and line endings are not part of what the user means.
pub(crate) fn clean_objective(text: &str) -> Result<String, ObjectiveError> {
    match text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n").replace('\r', "\n") {
        text if text.is_empty() => Err(ObjectiveError::Empty),
        text if text.len() > MAX_OBJECTIVE_BYTES => Err(ObjectiveError::TooLong),
        text if text.contains('\0') => Err(ObjectiveError::NotText),
        text => Ok(text),
    }
}
