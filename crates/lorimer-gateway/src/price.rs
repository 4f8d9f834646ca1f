//! What tokens cost: the user's rates, or those of the bundled catalog, looked up once.

use std::sync::LazyLock;

use genai_prices::{Calculator, PriceRequest, UsageKey};
use lorimer_core::chat::Usage;
use lorimer_core::config::{ModelSettings, Price, Provider};

use crate::profile::Profile;

/// `scripts/refresh-prices.py` writes it.
static CATALOG: LazyLock<Option<Calculator>> =
    LazyLock::new(|| Calculator::from_json(include_bytes!("../prices/prices.json")).ok());

/// What Anthropic and OpenAI charge to write to a cache, as a multiple of plain input.
const CACHE_WRITE_FACTOR: f64 = 1.25;
const MILLION: f64 = 1e6;
const SHORT_PROMPT: u64 = 1_000;
const LONG_PROMPT: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rates {
    pub base: Price,
    /// Some models charge more for the whole call once its prompt is longer than this.
    long: Option<(u64, Price)>,
}

impl Rates {
    /// The user's rates, or else the catalog's. `base_url` is where the calls go.
    pub fn of(settings: &ModelSettings, base_url: Option<&str>, bills_cache_writes: bool) -> Option<Self> {
        let (provider, name) = settings.provider()?;
        let Some(mut base) = settings.price else { return Self::listed(provider, name, base_url) };
        // Reading the catalog takes a moment, and only a vendor's own models are sure to be cached as it says.
        if base.cached_input.is_none() && Profile::of(name).is_known() {
            let listed = Self::listed(provider, name, base_url).map(|rates| rates.base);
            let discount =
                listed.and_then(|it| Some(it.cached_input? / it.input)).filter(|it| it.is_finite());
            base.cached_input = discount.map(|discount| base.input * discount);
        }
        if bills_cache_writes {
            base.cache_write.get_or_insert(base.input * CACHE_WRITE_FACTOR);
        }
        Some(Self { base, long: None })
    }

    fn listed(provider: Provider, name: &str, base_url: Option<&str>) -> Option<Self> {
        let id = match provider {
            Provider::Local => return Some(Self::default()),
            Provider::OpenAi => "openai",
            Provider::Anthropic => "anthropic",
            Provider::Gemini => "google",
        };
        // Bedrock's names begin with the vendor's and a dot, and gateways' often with the vendor's and a slash.
        let is_bedrocks = name.contains("anthropic.") || name.starts_with("openai.");
        let resellers =
            base_url.map(Seller::Host).into_iter().chain(is_bedrocks.then_some(Seller::Id("aws")));
        let bare = name.rsplit('/').next().unwrap_or(name);
        let bare =
            ["anthropic.", "openai."].iter().find_map(|it| bare.split_once(it)).map_or(bare, |it| it.1);
        let vendors = [Seller::Id(id), Seller::Any];
        let as_named = resellers.chain(vendors).map(|seller| Listing { name, seller });
        let as_bare = Profile::of(bare).is_known().then_some(Listing { name: bare, seller: Seller::Any });
        as_named.chain(as_bare).find_map(|listing| listing.rates())
    }

    /// For a sum over calls, whose size says nothing of any one prompt.
    pub fn for_short_prompts(self) -> Self {
        Self { long: None, ..self }
    }

    fn at(&self, input_tokens: u64) -> Price {
        self.long.filter(|(above, _)| input_tokens > *above).map_or(self.base, |(_, price)| price)
    }

    pub fn cost(&self, usage: Usage) -> f64 {
        let price = self.at(usage.input_tokens);
        let read = usage.cached_tokens.min(usage.input_tokens);
        let written = usage.cache_write_tokens.min(usage.input_tokens - read);
        ((usage.input_tokens - read - written) as f64 * price.input
            + read as f64 * price.cached_input.unwrap_or(price.input)
            + written as f64 * price.cache_write.unwrap_or(price.input)
            + usage.output_tokens as f64 * price.output)
            / MILLION
    }

    /// What `usage` would have cost with no prompt cache, less what it did.
    pub fn saved_by_cache(&self, usage: Usage) -> f64 {
        self.cost(Usage { cached_tokens: 0, cache_write_tokens: 0, ..usage }) - self.cost(usage)
    }

    /// The most that up to so many tokens can cost, however they are cached.
    pub fn worst_case(&self, input_tokens: u64, output_tokens: u64) -> f64 {
        let cost = |price: Price| {
            let dearest =
                [price.cached_input, price.cache_write].into_iter().flatten().fold(price.input, f64::max);
            (input_tokens as f64 * dearest + output_tokens as f64 * price.output) / MILLION
        };
        cost(self.base).max(cost(self.at(input_tokens)))
    }
}

/// What a model's calls cost, for calls that were made elsewhere.
#[derive(Clone, Copy, Debug)]
pub struct Pricing(Rates);

impl Pricing {
    /// The `given` price, or else the catalog's for a model of this name. `None` if there is neither.
    pub fn of(model: &str, given: Option<Price>) -> Option<Self> {
        let given = given.map(|base| Rates { base, long: None });
        given.or_else(|| Rates::listed(Provider::OpenAi, model, None)).map(Self)
    }

    /// In US dollars.
    pub fn cost(&self, usage: Usage) -> f64 {
        self.0.cost(usage)
    }
}

#[derive(Clone, Copy)]
enum Seller<'a> {
    Host(&'a str),
    Id(&'a str),
    Any,
}

/// The catalog prices calls and does not list rates, so they are read off sample calls.
struct Listing<'a> {
    name: &'a str,
    seller: Seller<'a>,
}

impl Listing<'_> {
    fn rates(&self) -> Option<Rates> {
        // An entry with no rates would come out as free.
        let base = self.price(SHORT_PROMPT).filter(|price| price.input > 0.0 || price.output > 0.0)?;
        let long = self.price(LONG_PROMPT).filter(|long| long.input > base.input).map(|long| {
            let (mut cheap, mut dear) = (SHORT_PROMPT, LONG_PROMPT);
            while dear - cheap > 1 {
                let middle = cheap.midpoint(dear);
                if self.input_rate(middle, None) == Some(base.input) { cheap = middle } else { dear = middle }
            }
            (cheap, long)
        });
        Some(Rates { base, long })
    }

    fn price(&self, prompt: u64) -> Option<Price> {
        let both = [(UsageKey::INPUT_TOKENS, prompt as f64), (UsageKey::OUTPUT_TOKENS, MILLION)];
        Some(Price {
            input: self.input_rate(prompt, None)?,
            cached_input: self.input_rate(prompt, Some(UsageKey::CACHE_READ_TOKENS)),
            cache_write: self.input_rate(prompt, Some(UsageKey::CACHE_WRITE_TOKENS)),
            output: round(self.quote(&both.into())?.output_price),
        })
    }

    fn input_rate(&self, prompt: u64, kind: Option<UsageKey>) -> Option<f64> {
        let mut usage = genai_prices::Usage::new();
        for key in kind.into_iter().chain([UsageKey::INPUT_TOKENS]) {
            usage.insert(key, prompt as f64);
        }
        Some(round(self.quote(&usage)?.input_price * MILLION / prompt as f64))
    }

    fn quote(&self, usage: &genai_prices::Usage) -> Option<genai_prices::PriceCalculation> {
        let request = PriceRequest::new(self.name, usage);
        let request = match self.seller {
            Seller::Host(url) => request.with_provider_api_url(url),
            Seller::Id(id) => request.with_provider_id(id),
            Seller::Any => request,
        };
        CATALOG.as_ref()?.calculate(&request).ok()
    }
}

fn round(rate: f64) -> f64 {
    (rate * 1e9).round() / 1e9
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_catalog_gives_cache_rates_and_the_dearer_rate_of_long_prompts() {
        let rates = Rates::listed(Provider::OpenAi, "gpt-6.2-sol", None).unwrap();
        assert_eq!((rates.base.input, rates.base.output), (2.0, 10.0));
        assert_eq!((rates.at(272_000).input, rates.at(272_001).input), (2.0, 4.0));
        let rates = Rates::listed(Provider::Anthropic, "claude-haiku-4-5", None).unwrap();
        assert_eq!((rates.base.cached_input, rates.base.cache_write), (Some(0.1), Some(1.25)));
        assert_eq!(rates.worst_case(1_000_000, 0), 1.25);
        assert!(Rates::listed(Provider::OpenAi, "no-such-model", None).is_none());
    }
}
