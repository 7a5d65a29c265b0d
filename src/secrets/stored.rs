//! Keeps secrets out of the JSON that is stored.
//!
//! What a resume reads back must be the text that was sent, so there the session's own key is replaced by a reference,
//! which loading resolves. Only what is stored for display is redacted irreversibly.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Class, HIDDEN, Secrets};

const REFERENCE_PREFIX: &str = "[key sha256:";

impl Secrets {
    /// Redacts every secret in the strings of `json`.
    pub(crate) fn hide_in_json(&self, json: String) -> String {
        let matcher = self.get_matcher();
        if self.appear_in(&json) { map_strings(json, |text| matcher.redact(text)) } else { json }
    }

    /// For settings. A resumed session gets its own key anew, and needs every other value unchanged.
    pub(crate) fn hide_own_keys(&self, json: String) -> String {
        self.replace_own_keys(json, |_| HIDDEN.into())
    }

    /// [`resolve_references`](Self::resolve_references) reverses it.
    pub(crate) fn reference_own_keys(&self, json: String) -> String {
        self.replace_own_keys(json, format_reference)
    }

    fn replace_own_keys(&self, json: String, get_replacement: fn(&str) -> String) -> String {
        self.list_keys(Class::Own).fold(json, |json, key| match json.contains(&escape_json(key)) {
            true => map_strings(json, |text| text.replace(key, &get_replacement(key))),
            false => json,
        })
    }

    /// Puts the keys back into a loaded `value`. Returns false if it refers to a key that is no longer set.
    pub(crate) fn resolve_references<T: Serialize + DeserializeOwned>(&self, value: &mut T) -> bool {
        let Some(json) = serde_json::to_string(value).ok().filter(|json| json.contains(REFERENCE_PREFIX)) else {
            return true;
        };
        let resolve = |json: String, key| json.replace(&format_reference(key), &escape_json(key));
        let json = self.list_keys(Class::Withheld).fold(json, resolve);
        serde_json::from_str(&json).map(|resolved| *value = resolved).is_ok() && !json.contains(REFERENCE_PREFIX)
    }
}

fn format_reference(key: &str) -> String {
    let fingerprint: String = Sha256::digest(key).iter().take(4).map(|byte| format!("{byte:02x}")).collect();
    format!("{REFERENCE_PREFIX}{fingerprint}]")
}

fn escape_json(text: &str) -> String {
    Value::from(text).to_string().strip_circumfix('"', '"').unwrap_or(text).to_owned()
}

/// Leaves field names and numbers unchanged.
fn map_strings(json: String, transform: impl Fn(String) -> String) -> String {
    let Ok(mut root) = serde_json::from_str::<Value>(&json) else { return json };
    let mut pending = vec![&mut root];
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => *text = transform(std::mem::take(text)),
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.values_mut()),
            _ => {}
        }
    }
    root.to_string()
}
