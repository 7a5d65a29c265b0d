//! Which servers the worker and the audit use, from the layers that can name them.

use clap::{Args, FromArgMatches};
use untilmet::{Endpoint, HIDDEN_KEY, Presets};

use super::{Auditor, Worker, variable};
use crate::cli::{
    Failure,
    args::{AuditFlags, Connection, KeptFlags},
    config::{Config, Home},
    first_paragraph, first_run, model,
};

pub(super) fn endpoint(flags: &KeptFlags, config: &Config, home: &Home) -> Result<Endpoint, Failure> {
    let Connection { provider, model, base_url, api, context_window, carrier } = flags.connection.clone();
    let endpoint = match (provider, base_url.as_deref()) {
        (Some(name), url) => config.providers.endpoint(&name, url)?,
        (None, Some(url)) => Endpoint::new(url)?,
        (None, None) => return Err(first_run::instructions(home, &config.providers)),
    };
    let endpoint = endpoint.with_model(model.unwrap_or_default()).with_carrier(carrier.unwrap_or_default());
    let endpoint = api.into_iter().fold(endpoint, Endpoint::with_api);
    let endpoint = context_window.into_iter().fold(endpoint, Endpoint::with_context_window);
    let endpoint = flags.idle_timeout.into_iter().fold(endpoint, Endpoint::with_idle_timeout);
    let endpoint = config.priced(endpoint).with_effort(model::effort(flags.effort.as_deref())?);
    Ok(endpoint.with_default_body(config.body.clone()).with_key_from_environment(&config.providers))
}

pub(super) fn auditor(flags: &AuditFlags, worker: &Worker, config: &Config) -> Result<Auditor, Failure> {
    let is_named = flags.audit_model.is_some() || flags.audit_provider.is_some();
    if flags.no_audit || config.audit == Some(false) && !flags.audit && !is_named {
        return Ok(Auditor::Nobody);
    }
    let (model, provider) = if is_named {
        (&flags.audit_model, &flags.audit_provider)
    } else {
        (&config.audit_model, &config.audit_provider)
    };
    let endpoint = match (provider, worker) {
        (Some(name), Worker::Model(worker)) => config.providers.endpoint(name, None)?.with_key_beside(worker),
        (Some(name), Worker::Agent(_)) => {
            config.providers.endpoint(name, None)?.with_key_from_environment(&config.providers)
        }
        (None, Worker::Model(worker)) if model.is_some() => worker.clone().with_effort(None),
        (None, _) => return Ok(Auditor::Worker),
    };
    match model.iter().fold(endpoint, Endpoint::with_model) {
        endpoint if endpoint.model().trim().is_empty() => {
            Err(Failure::usage("no audit model is named; add --audit-model MODEL"))
        }
        endpoint => Ok(Auditor::Other(config.priced(endpoint).into())),
    }
}

impl Connection {
    /// The highest layer comes first.
    pub(super) fn layered(layers: [Self; 4], presets: &Presets) -> Result<Self, Failure> {
        let urls: Vec<_> = layers.iter().filter_map(|layer| layer.base_url.clone()).collect();
        let mut connection = Self::default();
        for mut layer in layers {
            layer.model = layer.model.or_else(|| Some(presets.model(layer.provider.as_deref()?)?.into()));
            // A stored URL has lost its key, which another layer may still have.
            if let Some((start, _)) = layer.base_url.as_ref().and_then(|url| url.split_once(HIDDEN_KEY)) {
                let whole = urls.iter().find(|url| url.starts_with(start) && !url.contains(HIDDEN_KEY));
                layer.base_url = whole.cloned().or(layer.base_url);
            }
            connection = connection.over(layer);
        }
        match connection.base_url.as_ref().filter(|url| url.contains(HIDDEN_KEY)) {
            Some(url) => Err(Failure::usage(format!("the key in {url} was not stored; give --base-url again"))),
            None => Ok(connection),
        }
    }

    pub(super) fn names_no_server(&self) -> bool {
        self.provider.is_none() && self.base_url.is_none()
    }

    /// What a lower layer says of its server does not apply to another server.
    fn over(self, lower: Self) -> Self {
        let same_server = (self.provider.is_none() || self.provider == lower.provider)
            && (self.base_url.is_none() || self.base_url == lower.base_url);
        let (model, carrier) = (self.model.or(lower.model.clone()), self.carrier.or(lower.carrier));
        let lower = if same_server || lower.names_no_server() { lower } else { Self::default() };
        Self {
            provider: self.provider.or(lower.provider),
            base_url: self.base_url.or(lower.base_url),
            api: self.api.or(lower.api),
            context_window: self.context_window.or(lower.context_window),
            model,
            carrier,
        }
    }
}

/// Each connection flag has a variable, which is read by the flag's own rules.
pub(super) fn from_environment() -> Result<Connection, Failure> {
    let grammar = Connection::augment_args(clap::Command::new("").no_binary_name(true));
    let flags = grammar.get_arguments().filter_map(clap::Arg::get_long).filter_map(|flag| {
        Some(format!("--{flag}={}", variable(&format!("UNTILMET_{}", flag.to_uppercase().replace('-', "_")))?))
    });
    let flags: Vec<_> = flags.collect();
    let parsed = grammar.try_get_matches_from(flags).and_then(|matches| Connection::from_arg_matches(&matches));
    parsed.map_err(|error| Failure::usage(format!("in an UNTILMET_* variable: {}", first_paragraph(&error))))
}
