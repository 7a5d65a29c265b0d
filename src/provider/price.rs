//! What a request costs: what the provider says, or else its tokens at the model's price.

use serde::Deserialize;
use serde_json::Value;

use crate::goal::{Cost, Dollars, Usage};

/// xAI reports a cost in these.
const TICKS_IN_A_DOLLAR: f64 = 1e10;

/// A model's price in dollars per million tokens, as `[prices.MODEL]` in `config.toml`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: Rate,
    cached: Option<Rate>,
    cache_write: Option<Rate>,
    output: Rate,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
struct Rate(f64);

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(rate: f64) -> Result<Self, Self::Error> {
        is_amount(rate).then_some(Self(rate)).ok_or("give a price in dollars per million tokens, such as 2.5")
    }
}

impl Price {
    /// With the cache at the price of other input.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input: Rate(input), cached: None, cache_write: None, output: Rate(output) }
    }

    /// The prices of input that is read from the cache, and of input that is written to it.
    #[must_use]
    pub fn with_cache(self, read: f64, write: f64) -> Self {
        Self { cached: Some(Rate(read)), cache_write: Some(Rate(write)), ..self }
    }

    /// `written`: the input tokens that went into the cache.
    pub(super) fn of(&self, usage: Usage, written: u64) -> Cost {
        let dollars = |tokens: u64, rate: Option<Rate>| tokens as f64 * rate.unwrap_or(self.input).0 / 1e6;
        let cached = usage.cached.unwrap_or(0).min(usage.input);
        let written = written.min(usage.input - cached);
        let input = dollars(usage.input - cached - written, None)
            + dollars(cached, self.cached)
            + dollars(written, self.cache_write);
        Cost {
            paid: Some((input + dollars(usage.output, Some(self.output))).into()),
            saved: usage.cached.map(|_| (dollars(usage.input, None) - input).into()),
        }
    }
}

/// What a token of input costs, in any one unit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Weights {
    pub(super) uncached: f64,
    pub(super) cached: f64,
}

impl Weights {
    /// By the `price`, or else as the budget counts. One's own server reads its cache for nothing, unless the price
    /// says otherwise.
    pub(super) fn of(price: Option<Price>, is_self_hosted: bool) -> Self {
        let budget = |cached| Usage { input: 1000, cached: Some(cached), output: 0 }.cost() as f64;
        match price.filter(|price| !is_self_hosted || price.cached.is_some()) {
            Some(Price { input, cached, cache_write, .. }) => {
                Self { uncached: cache_write.unwrap_or(input).0, cached: cached.unwrap_or(input).0 }
            }
            None => Self { uncached: budget(0), cached: if is_self_hosted { 0.0 } else { budget(1000) } },
        }
    }
}

fn is_amount(dollars: f64) -> bool {
    dollars.is_finite() && dollars >= 0.0
}

/// What a stream tells of its cost, beside its [`Usage`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bill {
    reported: Option<Dollars>,
    /// The input tokens that went into the cache.
    written: u64,
}

impl Bill {
    /// A gateway uses the same fields in every API.
    pub(crate) fn read(&mut self, event: &Value) {
        let places = [event, &event["response"], &event["message"]];
        let Some(usage) = places.into_iter().map(|place| &place["usage"]).find(|usage| usage.is_object()) else {
            return;
        };
        let written = [
            &usage["cache_creation_input_tokens"],
            &usage["prompt_tokens_details"]["cache_write_tokens"],
            &usage["input_tokens_details"]["cache_write_tokens"],
        ];
        self.written = written.into_iter().filter_map(Value::as_u64).fold(self.written, u64::max);
        // With the user's own key for the model, OpenRouter's `cost` is only its fee.
        let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64().filter(|_| usage["is_byok"] == true);
        let reported = usage["cost"].as_f64().map(|cost| cost + upstream.unwrap_or(0.0));
        let reported = reported.or_else(|| Some(usage["cost_in_usd_ticks"].as_f64()? / TICKS_IN_A_DOLLAR));
        // LiteLLM prices an event's own counts, and Anthropic's last event may have only the output.
        let is_whole = ["prompt_tokens", "input_tokens"].iter().any(|count| usage[count].is_u64());
        self.reported = reported.filter(|cost| is_whole && is_amount(*cost)).map(Dollars::from).or(self.reported);
    }

    pub(crate) fn cost(&self, usage: Usage, price: Option<Price>) -> Cost {
        let listed = price.map(|price| price.of(usage, self.written)).unwrap_or_default();
        Cost { paid: self.reported.or(listed.paid), ..listed }
    }
}
