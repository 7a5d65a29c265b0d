//! What differs between providers, as data.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::{Api, Endpoint, EndpointError};

static BUILT_IN: LazyLock<BTreeMap<String, Preset>> =
    LazyLock::new(|| with_names(toml::from_str(include_str!("presets.toml")).unwrap_or_default()));

fn with_names(mut presets: BTreeMap<String, Preset>) -> BTreeMap<String, Preset> {
    presets.iter_mut().for_each(|(name, preset)| preset.name.clone_from(name));
    presets
}

/// The providers that are known by name: by default, the built-in ones.
///
/// Deserializing adds a table of others, as `[providers]` in `config.toml`. One with a built-in's name changes that one.
#[derive(Clone)]
pub struct Presets(BTreeMap<String, Preset>);

impl Default for Presets {
    fn default() -> Self {
        Self(Preset::built_in())
    }
}

impl<'de> Deserialize<'de> for Presets {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut presets = Preset::built_in();
        for (name, own) in with_names(BTreeMap::deserialize(input)?) {
            let base = presets.remove(&name).unwrap_or_default();
            presets.insert(name, own.over(base));
        }
        Ok(Self(presets))
    }
}

impl Presets {
    /// The provider `name`, at its own address or at `base_url`.
    pub fn endpoint(&self, name: &str, base_url: Option<&str>) -> Result<Endpoint, EndpointError> {
        let known = || self.0.keys().cloned().collect::<Vec<_>>().join(", ");
        let preset = self.named(name).ok_or_else(|| EndpointError::UnknownPreset { name: name.into(), known: known() });
        Endpoint::from_preset(preset?.clone(), base_url)
    }

    /// The model that the provider `name` uses unless another is chosen.
    pub fn model(&self, name: &str) -> Option<&str> {
        self.named(name)?.model.as_deref()
    }

    /// The providers whose key is in the environment: each name with its variable.
    pub fn with_key_set(&self) -> impl Iterator<Item = (&str, &str)> {
        let variables = self.0.iter().filter_map(|(name, preset)| Some((name.as_str(), preset.key_env.as_deref()?)));
        variables.filter(|(_, variable)| super::endpoint::read(variable).is_some())
    }

    /// A model of the provider `name` to offer to somebody who has to choose one.
    pub fn suggested_model(&self, name: &str) -> Option<&str> {
        self.model(name).or(self.named(name)?.suggested_model.as_deref())
    }

    pub(crate) fn key_variables(&self) -> impl Iterator<Item = &str> {
        self.0.values().chain(BUILT_IN.values()).filter_map(|preset| preset.key_env.as_deref())
    }

    fn named(&self, name: &str) -> Option<&Preset> {
        // `llama.cpp` and `LM Studio` are spelt in many ways.
        let plain = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        self.0.iter().find(|(known, _)| plain(known) == plain(name)).map(|(_, preset)| preset)
    }
}

/// What a fork may change without losing the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Constraint {
    #[default]
    Identical,
    /// `tool_choice: "none"`.
    NoTools,
    /// That, and the verdict's JSON schema.
    Schema,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Preset {
    #[serde(skip)]
    pub(crate) name: String,
    pub(crate) base_url: Option<String>,
    pub(crate) key_env: Option<String>,
    pub(crate) api: Option<Api>,
    pub(crate) model: Option<String>,
    suggested_model: Option<String>,
    /// Each reply comes with its cost.
    pub(crate) reports_cost: bool,
    /// It refuses a user message that comes straight after a tool's result.
    pub(crate) no_user_after_tool: bool,
    /// The user runs it, so its key variable goes with any base URL, and its cache is free.
    pub(crate) self_hosted: bool,
    /// How the server names itself in its list of models.
    pub(crate) owned_by: Option<String>,
    pub(crate) review: Option<Constraint>,
    pub(crate) cache_key_field: Option<String>,
    pub(crate) cache_key_header: Option<String>,
    /// The value of `cache_control`.
    pub(crate) cache_marker: Option<Value>,
    /// Prefixes of the models that need `cache_control` on Chat Completions.
    pub(crate) cache_marker_models: Vec<String>,
    /// Where the server renders a prompt without running it.
    pub(crate) render_path: Option<String>,
    /// Where it tells the window, if its list of models does not.
    pub(crate) window_path: Option<String>,
    /// It tells the window only while the model is loaded.
    pub(crate) loads_on_demand: bool,
    /// How to give it a larger window.
    pub(crate) window_advice: Option<String>,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Map<String, Value>,
    /// Body fields to leave out, each with the prefixes of the models that refuse it.
    pub(crate) omit: BTreeMap<String, Vec<String>>,
}

impl Preset {
    pub(crate) fn built_in() -> BTreeMap<String, Self> {
        BUILT_IN.clone()
    }

    pub(crate) fn omits(&self, field: &str, model: &str) -> bool {
        self.omit.get(field).is_some_and(|prefixes| prefixes.iter().any(|prefix| model.starts_with(prefix)))
    }

    /// This preset, with what it does not set taken from `base`.
    fn over(self, base: Self) -> Self {
        let models =
            if self.cache_marker_models.is_empty() { base.cache_marker_models } else { self.cache_marker_models };
        // A provider's key does not follow its preset to another address.
        let has_moved = !base.self_hosted && base.base_url.is_some() && self.base_url.is_some();
        let base_key = base.key_env.filter(|_| !has_moved);
        Self {
            name: self.name,
            suggested_model: self.suggested_model.or(base.suggested_model),
            reports_cost: self.reports_cost || base.reports_cost,
            no_user_after_tool: self.no_user_after_tool || base.no_user_after_tool,
            loads_on_demand: self.loads_on_demand || base.loads_on_demand,
            window_advice: self.window_advice.or(base.window_advice),
            base_url: self.base_url.or(base.base_url),
            key_env: self.key_env.or(base_key),
            api: self.api.or(base.api),
            model: self.model.or(base.model),
            self_hosted: self.self_hosted || base.self_hosted,
            owned_by: self.owned_by.or(base.owned_by),
            review: self.review.or(base.review),
            cache_key_field: self.cache_key_field.or(base.cache_key_field),
            cache_key_header: self.cache_key_header.or(base.cache_key_header),
            cache_marker: self.cache_marker.or(base.cache_marker),
            cache_marker_models: models,
            render_path: self.render_path.or(base.render_path),
            window_path: self.window_path.or(base.window_path),
            headers: base.headers.into_iter().chain(self.headers).collect(),
            body: base.body.into_iter().chain(self.body).collect(),
            omit: base.omit.into_iter().chain(self.omit).collect(),
        }
    }
}
