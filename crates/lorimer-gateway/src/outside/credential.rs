//! A service's credential: added to what goes out, and redacted from what comes back.

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderName, HeaderValue};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use regex::bytes::{NoExpand, Regex};
use serde_json::Value;

const MARK: &[u8] = b"[credential removed]";
/// Anything shorter is a placeholder such as `dev`, and striking it would damage honest replies.
const SHORTEST: usize = 6;

pub(super) struct Credential {
    pub header: HeaderName,
    pub value: HeaderValue,
    /// The forms in which a server might repeat it.
    forms: Option<Regex>,
}

impl Credential {
    /// With no `header`, it is a bearer token. Gives `None` if no header can hold `secret`.
    pub fn new(header: Option<HeaderName>, secret: &str) -> Option<Self> {
        let whole = if header.is_some() { secret.to_owned() } else { format!("Bearer {secret}") };
        let mut value = HeaderValue::from_str(&whole).ok()?;
        value.set_sensitive(true);
        // In `Token abc` or `Basic abc`, the secret is the last word.
        let bare = secret.rsplit(' ').next().unwrap_or(secret);
        let encoded = [&whole, bare].map(|text| BASE64_STANDARD_NO_PAD.encode(text));
        let forms = encoded.iter().map(String::as_str).chain([bare]).map(escaped_or_not).collect::<Vec<_>>();
        let forms = if bare.len() < SHORTEST { None } else { Some(Regex::new(&forms.join("|")).ok()?) };
        Some(Self { header: header.unwrap_or(AUTHORIZATION), value, forms })
    }

    pub fn redact(&self, bytes: &[u8]) -> Vec<u8> {
        let Some(forms) = &self.forms else { return bytes.to_vec() };
        let redacted = forms.replace_all(bytes, NoExpand(MARK)).into_owned();
        // JSON can escape any letter, and is written plainly when it has been read.
        let plain =
            serde_json::from_slice::<Value>(&redacted).map(|value| value.to_string()).unwrap_or_default();
        match forms.is_match(plain.as_bytes()) {
            true => forms.replace_all(plain.as_bytes(), NoExpand(MARK)).into_owned(),
            false => redacted,
        }
    }
}

/// A pattern for `text`, with its punctuation as it is or as a URL, JSON or HTML would escape it.
fn escaped_or_not(text: &str) -> String {
    let pattern = |c: char| match (c.is_ascii_alphanumeric(), u32::from(c)) {
        (true, _) => c.to_string(),
        (false, code) => format!(r"(?i:\\?\x{{{code:x}}}|%{code:02x}|&#x{code:x};|&#{code};)"),
    };
    text.chars().map(pattern).collect()
}
