//! Scores, gains and money as every report writes them.

pub fn percent(score: impl Into<Option<f64>>) -> String {
    score.into().map_or("-".to_owned(), |score| format!("{:.1}%", 100.0 * score))
}

pub fn points(gain: impl Into<Option<f64>>) -> String {
    gain.into().map_or("-".to_owned(), |gain| format!("{:+.1}", 100.0 * gain))
}

pub fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.1 { format!("${usd:.4}") } else { format!("${usd:.2}") }
}

/// The ends of an interval, each as `write` has it.
pub fn range(interval: impl Into<Option<[f64; 2]>>, write: fn(f64) -> String) -> String {
    interval.into().map_or("-".to_owned(), |ends| ends.map(write).join(" to "))
}

/// Dollars that were worked out from `spend`, unless a price is missing from it.
pub fn price(usd: f64, spend: &crate::spend::Spend) -> String {
    if spend.unpriced_calls > 0 { "unknown".to_owned() } else { dollars(usd) }
}
