//! Extracts the secrets from the text of a credential file.
//!
//! A strict parser would stop at the first line of another dialect, and would return only the decoded value, while
//! `cat` prints the value as it is written.

use super::classify::{extract_json_secrets, extract_secrets, is_secret_name};

#[derive(Clone, Copy)]
pub(super) enum Format {
    /// `name = value` or `name: value`, as in dotenv, INI, TOML, YAML and Java properties.
    Assignments,
    /// The same, but every value is a credential, whatever its name.
    CredentialMap,
    Json,
    Xml,
    Netrc,
    /// One token or URL on each line.
    Lines,
}

impl Format {
    pub(super) fn extract_secrets(self, text: &str) -> Vec<String> {
        let extract_all = |values: Vec<&str>| values.into_iter().flat_map(|it| extract_secrets(it, true)).collect();
        match self {
            Self::Assignments => extract_assignments(text, is_secret_name),
            Self::CredentialMap => extract_assignments(text, |_| true),
            Self::Json => {
                let is_secret_field = |name: &str| matches!(name, "access" | "refresh") || is_secret_name(name);
                extract_json_secrets(&serde_json::from_str(text).unwrap_or_default(), is_secret_field)
            }
            Self::Xml => extract_all(text.split('<').filter_map(find_xml_secret).collect()),
            Self::Netrc => {
                let words: Vec<_> = text.split_whitespace().collect();
                extract_all(words.windows(2).filter(|pair| pair[0] == "password").map(|pair| pair[1]).collect())
            }
            Self::Lines => extract_all(text.lines().collect()),
        }
    }
}

/// `element` is `password>VALUE` as in Maven, or `add key="Password" value="VALUE" />` as in NuGet.
fn find_xml_secret(element: &str) -> Option<&str> {
    let (tag, content) = element.split_once('>')?;
    let get_attribute = |start: &str| tag.split_once(start)?.1.split('"').next();
    let (name, value) = get_attribute(" key=\"").zip(get_attribute(" value=\"")).unwrap_or((tag, content));
    is_secret_name(name).then_some(value)
}

fn extract_assignments(text: &str, is_secret: fn(&str) -> bool) -> Vec<String> {
    let (mut secrets, mut offset) = (Vec::new(), 0);
    for line in text.split_inclusive('\n') {
        let remainder = &text[offset..];
        offset += line.len();
        // A line that is commented out counts too: it often holds the production value.
        let separators = [line.find('='), line.find(": ")];
        let Some(index) = separators.into_iter().flatten().min() else { continue };
        let name = line[..index].trim_start_matches(['#', ' ', '\t']).trim_prefix("export").trim();
        // Several words before the separator are prose.
        let name = if name.contains(' ') { "" } else { name };
        let value = line[index + 1..].trim_start();
        // Bundler names a credential after its host.
        let is_secret = is_secret(name) || name.starts_with("BUNDLE_") && name.contains("__") && value.contains(':');
        let forms = match read_quoted(&remainder[line.len() - value.len()..]) {
            Some(quoted) => vec![quoted.to_owned(), unescape(quoted)],
            // Dialects disagree on whether `#` needs a space before it to start a comment.
            None => [" #", "#"].map(|comment| value.split(comment).next().unwrap_or(value).to_owned()).into(),
        };
        secrets.extend(forms.iter().flat_map(|form| extract_secrets(form, is_secret)));
    }
    secrets
}

/// The content of the quoted string that `text` starts with. It may span lines.
fn read_quoted(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|c| matches!(c, '"' | '\'' | '`'))?;
    let (content, mut is_escaped) = (&text[1..], false);
    let is_closing = |c: char| {
        let was_escaped = is_escaped;
        is_escaped = c == '\\' && quote == '"' && !was_escaped;
        c == quote && !was_escaped
    };
    Some(content.find(is_closing).map_or_else(|| content.lines().next().unwrap_or_default(), |end| &content[..end]))
}

fn unescape(quoted: &str) -> String {
    quoted.replace("\\\"", "\"").replace("\\$", "$").replace("\\\\", "\\")
}
