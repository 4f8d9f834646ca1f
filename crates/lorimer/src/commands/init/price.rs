//! A model's price, as the user gives it.

use std::io::{self, IsTerminal, Write};

use lorimer_core::config::Price;
use toml::Value;

/// Reads `INPUT,CACHED,OUTPUT`, or `INPUT,OUTPUT` for a model that has no prompt cache.
pub fn parse(text: &str) -> Result<Price, String> {
    let rate = |word: &str| {
        word.trim().trim_start_matches('$').parse().ok().filter(|rate: &f64| rate.is_finite() && *rate >= 0.0)
    };
    match text.split(',').map(rate).collect::<Vec<_>>()[..] {
        [Some(input), Some(output)] => Ok(Price { input, output, ..Price::default() }),
        [Some(input), cached_input @ Some(cached), Some(output)] if cached <= input => {
            Ok(Price { input, cached_input, output, cache_write: None })
        }
        _ => {
            Err("give the rates for input, cached input and output, in that order, such as 2,0.2,10"
                .to_owned())
        }
    }
}

/// `None` if nobody is at a terminal, or the answer is empty.
pub fn ask(model: &str) -> Option<Price> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return None;
    }
    let mut question = format!(
        "The dollar cap needs the price of {model}, which is not listed.\nGive US dollars for a million tokens of \
         input, cached input and output, such as 2,0.2,10. Leave it empty to fill in later"
    );
    loop {
        write!(io::stderr(), "{question}: ").ok()?;
        let answer = io::stdin().lines().next()?.ok().filter(|line| !line.trim().is_empty())?;
        match parse(&answer) {
            Ok(price) => return Some(price),
            Err(remedy) => question = format!("Please {remedy}"),
        }
    }
}

pub fn to_toml(price: Price) -> Value {
    let rates =
        [("input", Some(price.input)), ("cached_input", price.cached_input), ("output", Some(price.output))];
    Value::Table(rates.into_iter().filter_map(|(name, rate)| Some((name.to_owned(), rate?.into()))).collect())
}
