//! Decides which names mark a secret, and which parts of a value are secret.

use std::path::Path;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::HIDDEN;

/// These also match at the end of a word, as in `PGPASSWORD`.
const SECRET_SUFFIXES: &str = "token secret secrets password passwd passphrase credential credentials apikey secretkey accesskey privatekey authkey";
const SECRET_WORDS: &str = "key keys pass pwd pw pat salt webhook dsn sshpass";
/// These match only as the last word, since they also name a subsystem, as in `AUTH_CLIENT_ID`.
const SECRET_LAST_WORDS: &str = "auth oauth authorization bearer jwt cookie sig";
/// A name that ends in one of these describes a secret, and does not hold one.
const METADATA_WORDS: &str = "file path dir directory sock name user username email host domain port region type method \
    mode provider algorithm prefix issuer audience scope scopes version ttl timeout expiry helper command cmd";
/// A value made only of these and of short numbers is a placeholder or a development default.
const PLACEHOLDER_WORDS: &str = "a access admin api app auth authorization bearer change changeme changeit client db default dev development \
    dummy example fake goes here in insert jwt key local localhost me my mysql needed no none not pass password placeholder please \
    postgres postgresql production redis replace required root sample secret sk test testing this todo token user your";
const KEY_FILE_EXTENSIONS: [&str; 9] = ["pem", "key", "crt", "json", "p12", "pfx", "jks", "pub", "txt"];
/// What servers that need no key tell people to send.
const KEY_PLACEHOLDERS: [&str; 4] = ["not-needed", "not_needed", "no-key-required", "sk-no-key-required"];
/// A URL's path segment of this length, with letters and digits, is a token.
const MIN_URL_TOKEN_BYTES: usize = 20;

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The lowercase words of a name in snake case, kebab case or camel case, without digits.
fn split_words(name: &str) -> Vec<String> {
    let parts = name.as_bytes().split(|byte| !byte.is_ascii_alphabetic());
    let words = parts.flat_map(|part| part.chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase())));
    words.map(|word| String::from_utf8_lossy(word).to_ascii_lowercase()).collect()
}

pub(crate) fn is_secret_name(name: &str) -> bool {
    let words = split_words(name);
    let is_secret_word =
        |word: &String| is_listed(SECRET_WORDS, word) || SECRET_SUFFIXES.split(' ').any(|end| word.ends_with(end));
    let has_secret_word = words.iter().any(is_secret_word)
        || words.iter().rfind(|word| *word != "header").is_some_and(|word| is_listed(SECRET_LAST_WORDS, word));
    let is_public_key = || {
        words.iter().any(|word| is_listed("public publishable", word))
            && words.iter().filter(|word| is_secret_word(word)).eq(["key"])
    };
    has_secret_word && !is_public_key() && !is_metadata_name(name) && !name.starts_with("GIT_CONFIG_KEY_")
}

pub(super) fn is_metadata_name(name: &str) -> bool {
    name == "PWD" || split_words(name).last().is_some_and(|word| is_listed(METADATA_WORDS, word))
}

fn has_letter_and_digit(value: &str) -> bool {
    value.contains(char::is_alphabetic) && value.contains(char::is_numeric)
}

/// For a value that is known to be an API key. Redacting one such as "ollama" or "123456" would garble ordinary text.
pub(super) fn is_real_key(key: &str) -> bool {
    let min_length = match key {
        _ if has_letter_and_digit(key) => 6,
        _ if key.chars().all(char::is_alphabetic) => 16,
        _ => 10,
    };
    key.len() >= min_length && !KEY_PLACEHOLDERS.contains(&key)
}

/// Stricter than [`is_real_key`], since a name is weaker evidence.
fn is_plausible_secret(value: &str) -> bool {
    let has_symbol = value.contains(|c: char| c.is_ascii_punctuation() && !"-_./:,".contains(c));
    let min_length = match value {
        _ if has_letter_and_digit(value) || has_symbol => 8,
        _ if value.chars().all(char::is_lowercase) || value.chars().all(char::is_uppercase) => 16,
        _ => 12,
    };
    value.len() >= min_length && !is_placeholder(value) && !is_path(value)
}

fn is_placeholder(value: &str) -> bool {
    let is_variable = |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    let is_template = ["${", "$(", "{{"].iter().any(|start| value.starts_with(start))
        || value.strip_prefix('$').is_some_and(is_variable)
        || value.strip_circumfix('<', '>').is_some();
    let is_filler = |word: &String| is_listed(PLACEHOLDER_WORDS, word) || word.chars().all(|c| c == 'x');
    let is_generic =
        value.is_ascii() && value.matches(char::is_numeric).count() <= 3 && split_words(value).iter().all(is_filler);
    let is_pem_boundary = value.strip_circumfix("-----", "-----").is_some_and(|label| !label.contains('-'));
    is_template || is_pem_boundary || is_generic || value.contains(HIDDEN)
}

fn is_path(value: &str) -> bool {
    let path = Path::new(value);
    // Base64 may start with a slash too.
    let is_absolute = path.is_absolute() && (!value.contains(char::is_uppercase) || path.exists());
    is_absolute
        || ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || path.extension().is_some_and(|extension| KEY_FILE_EXTENSIONS.iter().any(|known| extension == *known))
}

/// The secrets in `value`, in each form in which output may show them. Unless `is_secret`, only embedded credentials.
pub(super) fn extract_secrets(value: &str, is_secret: bool) -> Vec<String> {
    let value = value.trim();
    if value.starts_with('{')
        && let Ok(json) = serde_json::from_str(value)
    {
        return extract_json_secrets(&json, is_secret_name);
    }
    let mut candidates = extract_embedded_credentials(value, is_secret);
    if is_secret && !value.contains("://") {
        let token = ["Bearer ", "Basic ", "token "].iter().find_map(|scheme| value.strip_prefix(scheme));
        // By line, so that a PEM key is also found in a diff, with CRLF, and with escaped line breaks.
        let lines = token.unwrap_or(value).lines().flat_map(|line| line.split("\\n"));
        candidates.extend(lines.map(|line| line.trim().to_owned()));
    }
    candidates.retain(|candidate| is_plausible_secret(candidate));
    let escape = |secret: &String| secret.replace('\\', "\\\\").replace('"', "\\\"");
    candidates.iter().flat_map(|secret| [escape(secret), secret.clone()]).collect()
}

/// The secrets in the strings of `json`. `is_secret_field` classifies a field by its name.
pub(super) fn extract_json_secrets(json: &Value, is_secret_field: fn(&str) -> bool) -> Vec<String> {
    let (mut secrets, mut pending) = (Vec::new(), vec![(json, false)]);
    while let Some((value, is_secret)) = pending.pop() {
        match value {
            Value::String(text) => secrets.extend(extract_secrets(text, is_secret)),
            Value::Array(items) => pending.extend(items.iter().map(|item| (item, is_secret))),
            // A field that is named after a host belongs to its parent: `"gitlab-token": {"gitlab.com": "…"}`.
            Value::Object(fields) => pending.extend(
                fields.iter().map(|(name, value)| (value, is_secret_field(name) || is_secret && name.contains('.'))),
            ),
            _ => {}
        }
    }
    secrets
}

/// Passwords in URLs, and the secret parameters of a query or a connection string.
fn extract_embedded_credentials(value: &str, is_secret: bool) -> Vec<String> {
    let is_token = |part: &&str| part.len() >= MIN_URL_TOKEN_BYTES && has_letter_and_digit(part);
    let mut credentials = Vec::new();
    // Not `Url::parse`, which rejects a list of hosts, and re-encodes the password.
    for url in value.split("://").skip(1).filter_map(|rest| rest.split_whitespace().next()) {
        let (userinfo, location) = url.rsplit_once('@').unwrap_or(("", url));
        match userinfo.split_once(':') {
            Some((user, password)) if user == password || user.contains('/') => {}
            Some((user, password)) if password.is_empty() || password == "x-oauth-basic" => credentials.push(user),
            Some((_, password)) => credentials.push(password),
            None => credentials.extend(Some(userinfo).filter(|user| is_token(user) && !user.contains('/'))),
        }
        if is_secret {
            credentials.extend(location.split(['/', '?', '&', '=']).skip(1).filter(is_token));
        }
    }
    let parameters = value.split(['?', '&', ';', ' ']).filter_map(|pair| pair.split_once('='));
    let secret_parameters = parameters.filter(|(name, _)| is_secret_name(name));
    credentials.extend(secret_parameters.map(|(_, value)| value.trim_matches(['"', '\''])));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    credentials.into_iter().flat_map(|text| [text.to_owned(), decode(text)]).collect()
}
