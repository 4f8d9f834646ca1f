//! What a failed try means, and how long to wait before the next.

use std::time::{Duration, SystemTime};

use lorimer_core::text::one_line;
use reqwest::header::HeaderMap;
use serde_json::Value;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// Rate limits are counted by the minute, so the pauses must add up to more than one.
const LONGEST_RATE_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(60);
const MESSAGE_CHARS: usize = 600;
const TELLING_CHARS: usize = 240;

// Servers agree on no error codes, so these phrases are sought in an error's codes and the start of its message.
const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "credit balance",
    "credit_balance",
    "billing_hard_limit",
    "billing_error",
    "spend_limit",
    "usage_limit",
    "api usage limits",
    "budget_exceeded",
    "budget has been exceeded",
    "crossed budget",
];
/// Sought in an error's codes alone.
const POLICY: &[&str] = &["_policy", "content_filter", "invalid_prompt"];
const BAD_KEY: &[&str] = &["api_key_invalid", "api key not valid", "api key expired", "invalid_api_key"];
const NO_MODEL: &[&str] = &["model_not_found", "invalid model", "not a valid model", "unknown model"];
const MODERATED: &[&str] = &["moderation", "flagged", "content filtering policy", "contentpolicyviolation"];
const TOO_LONG: &[&str] = &[
    "context_length",
    "context_size",
    "context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "input is too long",
    "maximum number of tokens",
    "maximum model length",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Transient,
    RateLimit,
    Rejected,
    Overflow,
    /// The provider's usage policy forbids the request.
    Policy,
    /// The model takes such a request only in the Responses protocol.
    NeedsResponses,
    /// No credit is left, or a spending limit or a daily quota is reached.
    Credit,
    Auth,
    /// HTTP 403, which may be about the key, or about this one request, as from a firewall.
    Forbidden,
    /// No such model, or no such path.
    Missing,
}

#[derive(Debug)]
pub(crate) struct Fault {
    pub kind: Kind,
    pub message: String,
    /// The server may have done the work, and billed for it.
    pub lost: bool,
    pub retry: bool,
    asked_pause: Option<Duration>,
}

impl Fault {
    pub fn new(kind: Kind, message: impl AsRef<str>) -> Self {
        let retry = matches!(kind, Kind::Transient | Kind::RateLimit);
        Self {
            kind,
            message: one_line(message.as_ref(), MESSAGE_CHARS),
            lost: false,
            retry,
            asked_pause: None,
        }
    }

    pub fn lost(message: impl AsRef<str>) -> Self {
        Self { lost: true, ..Self::new(Kind::Transient, message) }
    }

    /// An error status. `body` is its JSON, or its text as a JSON string.
    pub fn status(status: u16, headers: &HeaderMap, body: &Value) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let mut fault = Self::new(classify(status, body), format!("HTTP {status}: {}", describe(body)));
        match (header("x-should-retry"), fault.kind) {
            (Some("false"), _) => fault.retry = false,
            (Some("true"), Kind::Rejected | Kind::Auth | Kind::Forbidden | Kind::Missing) => {
                (fault.kind, fault.retry) = (Kind::Transient, true);
            }
            _ => {}
        }
        fault.asked_pause = (header("retry-after-ms").and_then(seconds).map(|pause| pause / 1000))
            .or_else(|| header("retry-after").and_then(seconds_or_date))
            .or_else(|| retry_delay(body));
        fault
    }

    /// An error that came with status 200, as the body or in a stream. One that came before any output is free.
    pub fn embedded(body: &Value, had_output: bool) -> Self {
        let error = &body["error"];
        let names = codes(body);
        let named = |parts: &[&str]| parts.iter().any(|part| names.contains(part));
        let status = match error["code"].as_u64().or_else(|| text(&error["code"]).parse().ok()) {
            Some(code @ 400..=599) => code as u16,
            _ if named(&["rate_limit", "too_many_requests"]) => 429,
            _ if named(&["authentication", "permission", "data_residency"]) => 401,
            _ if named(&["request_too_large"]) => 413,
            _ if named(&["invalid_", "context_length", "image"]) || named(POLICY) => 400,
            _ if named(&["not_found"]) => 404,
            _ => 500,
        };
        Self { lost: had_output, ..Self::new(classify(status, body), describe(body)) }
    }

    /// The start of the message, in lower case. The rest may quote the request.
    pub fn telling_words(&self) -> String {
        one_line(&self.message, 2 * TELLING_CHARS).to_lowercase()
    }

    /// How long to wait after this fault, when `earlier` others of its kind came before it.
    pub fn pause(&self, earlier: u32) -> Duration {
        if let Some(asked) = self.asked_pause {
            return asked.min(LONGEST_ASKED_PAUSE).mul_f64(1.0 + fastrand::f64() / 10.0);
        }
        let longest = if self.kind == Kind::RateLimit { LONGEST_RATE_PAUSE } else { LONGEST_PAUSE };
        (FIRST_PAUSE * (1 << earlier.min(10))).min(longest).mul_f64(1.0 - fastrand::f64() / 4.0)
    }
}

/// Whether the `error` field of a body holds one. Some servers leave an empty one in a good reply.
pub(crate) fn is_error(field: &Value) -> bool {
    field.as_object().is_some_and(|error| !error.is_empty()) || !text(field).is_empty()
}

fn classify(status: u16, body: &Value) -> Kind {
    // A long message may quote the request, and a task about a credit balance must not stop the run.
    let codes = codes(body);
    let lower = format!("{codes} {}", one_line(&describe(body), TELLING_CHARS)).to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    match status {
        402 => Kind::Credit,
        400 | 401 | 403 | 422 | 429 | 500 if says(NO_CREDIT) => Kind::Credit,
        429 if exceeds_daily_quota(body) => Kind::Credit,
        429 => Kind::RateLimit,
        400 | 403 | 422 if POLICY.iter().any(|code| codes.contains(code)) => Kind::Policy,
        400 | 404 if says(&["v1/responses"]) && says(&["support"]) => Kind::NeedsResponses,
        413 => Kind::Overflow,
        400 | 422 | 500 if says(TOO_LONG) => Kind::Overflow,
        408 | 409 | 425 | 499.. => Kind::Transient,
        400 | 403 if says(MODERATED) => Kind::Policy,
        404 if says(&["item with id"]) => Kind::Rejected,
        401 | 407 => Kind::Auth,
        403 => Kind::Forbidden,
        ..400 | 404 | 405 | 410 => Kind::Missing,
        _ if says(BAD_KEY) => Kind::Auth,
        _ if says(NO_MODEL) => Kind::Missing,
        _ => Kind::Rejected,
    }
}

/// An error's type and codes, wherever its server puts them.
fn codes(body: &Value) -> String {
    let (error, details) = (&body["error"], &body["error"]["details"]);
    [&error["type"], &error["code"], &details[0]["reason"], &details["error_code"]].map(text).join(" ")
}

/// Gemini words a daily quota as it does a rate limit, and only the quota's name tells them apart.
fn exceeds_daily_quota(body: &Value) -> bool {
    let details = body["error"]["details"].as_array().into_iter().flatten();
    let mut violations = details.filter_map(|detail| detail["violations"].as_array()).flatten();
    violations.any(|violation| text(&violation["quotaId"]).contains("PerDay"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn describe(body: &Value) -> String {
    let error = &body["error"];
    let message = [&error["message"], error, &body["message"], body].into_iter().find_map(Value::as_str);
    match (message, error["code"].as_str()) {
        (Some(message), Some(code)) => format!("{message} ({code})"),
        (Some(message), None) => message.to_owned(),
        (None, _) => body.to_string(),
    }
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

fn seconds_or_date(text: &str) -> Option<Duration> {
    let until = |date: SystemTime| date.duration_since(SystemTime::now()).ok();
    seconds(text).or_else(|| until(httpdate::parse_http_date(text).ok()?))
}

/// Gemini gives its pause in the body.
fn retry_delay(body: &Value) -> Option<Duration> {
    let details = body["error"]["details"].as_array()?;
    details.iter().find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pause(headers: &[(&'static str, &str)], body: Value) -> f64 {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        Fault::status(429, &headers.collect(), &body).pause(0).as_secs_f64()
    }

    #[test]
    fn the_pause_that_a_server_asks_for_is_kept_up_to_a_limit() {
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_400));
        for (headers, body, least) in [
            (&[("retry-after", "9"), ("retry-after-ms", "2000")][..], json!(""), 2.0),
            (&[("retry-after", "1.5")], json!(""), 1.5),
            (&[("retry-after", &date)], json!(""), 60.0),
            (&[("retry-after", "1e9")], json!(""), 60.0),
            (&[], json!({"error": {"details": [{}, {"retryDelay": "7s"}]}}), 7.0),
        ] {
            assert!((least..=least * 1.1).contains(&pause(headers, body)), "{headers:?}");
        }
        for nonsense in ["-1", "NaN", "soon"] {
            assert!((0.375..=0.5).contains(&pause(&[("retry-after", nonsense)], json!(""))));
        }
    }
}
