//! Scores, gains, money and time as every report writes them.

pub fn percent(score: impl Into<Option<f64>>) -> String {
    score.into().map_or("-".to_owned(), |score| format!("{:.1}%", 100.0 * score))
}

pub fn points(gain: impl Into<Option<f64>>) -> String {
    gain.into().map_or("-".to_owned(), |gain| format!("{:+.1}", 100.0 * gain))
}

pub fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.1 { format!("${usd:.4}") } else { format!("${usd:.2}") }
}

/// A length of time, no more exactly than a forecast warrants.
pub fn duration(seconds: f64) -> String {
    let whole = |amount: f64, unit| crate::text::count(amount.round().max(1.0) as u64, unit);
    match seconds / 3600.0 {
        _ if seconds < 90.0 => whole(seconds, "second"),
        hours if hours < 1.5 => whole(seconds / 60.0, "minute"),
        hours if hours < 10.0 => format!("{} hours", (2.0 * hours).round() / 2.0),
        hours if hours < 48.0 => whole(hours, "hour"),
        hours => whole(hours / 24.0, "day"),
    }
}

/// The ends of an interval, each as `write` has it.
pub fn range(interval: impl Into<Option<[f64; 2]>>, write: fn(f64) -> String) -> String {
    interval.into().map_or("-".to_owned(), |ends| ends.map(write).join(" to "))
}

/// Dollars that were worked out from `spend`, unless a price is missing from it.
pub fn price(usd: f64, spend: &crate::spend::Spend) -> String {
    if spend.unpriced_calls > 0 { "unknown".to_owned() } else { dollars(usd) }
}
