//! Keeps the file tools from writing the redaction placeholder in place of a secret.

use std::{io, path::Path};

use crate::secrets::{HIDDEN, Secrets, is_dotenv};

/// Appended to the error of an edit whose `old_string` contains the placeholder.
pub(super) const ADVICE: &str = "In tool output, [key] stands for a secret that the file has in full. Use edit on the \
    text before or after it, and leave [key] out of old_string and new_string, or copy the value with a command";

/// Fails if changing the file at `path` from `before` to `after` would put the placeholder where a secret belongs.
pub(super) fn check_change(secrets: &Secrets, path: &Path, before: &[u8], after: &[u8]) -> io::Result<()> {
    let (before, after) = (String::from_utf8_lossy(before), String::from_utf8_lossy(after));
    if !after.contains(HIDDEN) {
        return Ok(());
    }
    let secret_count = secrets.count_in(&before);
    let is_for_secrets = secret_count > 0 || path.file_name().and_then(|name| name.to_str()).is_some_and(is_dotenv);
    let adds_placeholder = count_placeholders(&after) > count_placeholders(&before);
    let replaces_secret =
        secrets.count_in(&after) < secret_count && after.matches(HIDDEN).count() != before.matches(HIDDEN).count();
    if is_for_secrets && adds_placeholder || replaces_secret {
        return Err(io::Error::other(format!("the real value of {HIDDEN} would be lost. {ADVICE}")));
    }
    Ok(())
}

/// A subscript such as `table[key]` is source code, and does not count.
fn count_placeholders(text: &str) -> usize {
    let is_subscript = |index: usize| text[..index].ends_with(|c: char| c.is_alphanumeric() || "_])".contains(c));
    text.match_indices(HIDDEN).filter(|(index, _)| !is_subscript(*index)).count()
}
