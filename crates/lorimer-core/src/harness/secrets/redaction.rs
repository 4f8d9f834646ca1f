//! Takes secrets out of text that is to be stored or sent. A word wrongly redacted costs less than a file wrongly left
//! out of a harness, so this looks for more than [`super::suspect`] does.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use serde_json::{Map, Value};

use super::TOKEN_PATTERNS;

const MARK: &str = "[redacted]";

/// A private key as a tool shows it, with line numbers or the signs of a diff, and perhaps cut short.
const PRIVATE_KEY: &str =
    r#"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[A-Za-z0-9+/=\s:|,"'#-]|\xE2\x86\x92|\\+[nr])*)"#;
/// What may come before a token: also an escaped line end, a terminal's colour, or a URL's escape.
const BEFORE: &str = r"(?:\b|_|\\[nrt]|[\[;][0-9]*m|%[0-9A-F]{2})";
const MORE_TOKENS: [&str; 12] = [
    r"sk-(?:admin|lf)-[A-Za-z0-9_-]{24,}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    r"github_pat_[A-Za-z0-9_]{22,}",
    r"glpat-[A-Za-z0-9_.-]{20,}",
    r"(?:npm|gsk|whsec|r8|shpat|dop_v1)_[A-Za-z0-9]{30,}",
    r"(?:xai|pplx|tvly)-[A-Za-z0-9]{30,}",
    r"pypi-AgE[A-Za-z0-9_-]{30,}",
    r"ASIA[A-Z0-9]{16}\b",
    r"(?:ya29\.|GOCSPX-|xapp-[0-9]-|xox[ers]-)[A-Za-z0-9_.-]{20,}",
    r"SG\.[A-Za-z0-9_-]{16,}\.[A-Za-z0-9_-]{16,}",
    r"eyJ[A-Za-z0-9_-]{10,}\.eyJ[A-Za-z0-9_-]{10,}\.[A-Za-z0-9_-]*",
    r"hooks\.slack\.com/services/[A-Za-z0-9/]{20,}",
];
/// How the name of a secret ends.
const NAME: &str =
    "(?:_KEY|(?i:(?:api|access|secret|private|account|signing)[_-]?key|secret|token|passw(?:or)?d))";
/// Secrets that are known by what stands before them. The group is the secret.
const IN_CONTEXT: [&str; 6] = [
    r"\bBearer +([A-Za-z0-9+/_.~=-]{20,})",
    r"://[A-Za-z0-9_.%+-]*:([^\s/@$<{\[][^\s/@]*)@",
    r#"(?i:authorization)\\?["']?\s*[:=]\s*\\?["']?(?i:bearer|basic|token) +([A-Za-z0-9+/_.~=-]{8,})"#,
    // As a Compose file sets it.
    r#"_PASSW(?:OR)?D: +([^\s"'`$<{(\[\\][^\s"'`\\]{5,})"#,
    // As a shell or a `.env` file sets it.
    r#"(?:PASSWORD|PASSWD|SECRET|TOKEN|APIKEY|_KEY|_PASS|--password|--token|--api-key)=\\?["']?([^\s"'`$<{(\[\\=][^\s"'`\\]{5,})"#,
    r#"(?i:passw(?:or)?d)\\?["']?\s*[:=]\s*\\?["']([^\s"'$<{\[\\][^\s"'\\]{5,})\\?["']"#,
];
/// What stands between a name and its value.
const GIVES: &str = r#"\\?["']?(?: *[:=] *| is )\\?["']?"#;
/// A character of a value that is given to a secret's name in any other way. Such a value needs a digit, which few
/// identifiers have.
const GIVEN: &str = "[A-Za-z0-9+/_.~!#%@^*-]";
/// The value of a variable of ours is redacted wherever it stands, if it has this length and a secret's name.
const MIN_OWN_BYTES: usize = 16;

static SECRET_NAME: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!("(?-u)(?:{NAME}|^(?i:authorization|cookie))$")).ok());

static SECRETS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let tokens = TOKEN_PATTERNS.iter().filter_map(|pattern| pattern.strip_prefix(r"\b")).chain(MORE_TOKENS);
    let tokens = format!("{BEFORE}({})", tokens.collect::<Vec<_>>().join("|"));
    let own = std::env::vars_os().filter_map(|(name, value)| {
        let value = value.into_string().ok().filter(|_| is_secret_name(&name.to_string_lossy()))?;
        let is_key = value.is_ascii() && !value.starts_with(['/', '~']) && !value.contains(' ');
        (is_key && (MIN_OWN_BYTES..4096).contains(&value.len()))
            .then(|| format!("({})", regex::escape(&value)))
    });
    let known = [PRIVATE_KEY.to_owned(), tokens].into_iter().chain(IN_CONTEXT.map(str::to_owned));
    let given = [
        format!("(?i:passw(?:or)?d){GIVES}(?<password>{GIVEN}{{6,}}=*)"),
        format!("(?:{NAME}{GIVES}|--[a-z-]*{NAME} +)(?<given>{GIVEN}{{8,}}=*)"),
    ];
    let all: Vec<String> = own.chain(known).chain(given).collect();
    RegexBuilder::new(&all.join("|")).unicode(false).dfa_size_limit(16 << 20).build().ok()
});

fn is_secret_name(name: &str) -> bool {
    SECRET_NAME.as_ref().is_some_and(|pattern| pattern.is_match(name.as_bytes()))
}

/// `text` without what looks like an API key, a password or a private key.
pub fn redact(text: &str) -> String {
    let mut text = text.to_owned();
    redact_text(&mut text);
    text
}

/// The same, in place.
pub fn redact_text(text: &mut String) {
    let Some(secrets) = SECRETS.as_ref().filter(|secrets| secrets.is_match(text.as_bytes())) else { return };
    let (bytes, mut kept, mut copied, mut from) = (text.as_bytes(), Vec::new(), 0, 0);
    while let Some(found) = secrets.captures_at(bytes, from) {
        let Some(secret) = found.iter().skip(1).flatten().next() else { break };
        let needs_digit = found.name("given").or(found.name("password")).is_some();
        if needs_digit && !secret.as_bytes().iter().any(u8::is_ascii_digit) {
            // It may yet be a token of a known form.
            from = secret.start();
            continue;
        }
        kept.extend_from_slice(&bytes[copied..secret.start()]);
        kept.extend_from_slice(MARK.as_bytes());
        (copied, from) = (secret.end(), secret.end());
    }
    if copied > 0 {
        kept.extend_from_slice(&bytes[copied..]);
        *text = String::from_utf8_lossy(&kept).into_owned();
    }
}

/// Redacts every text in `value`.
pub fn redact_json(value: &mut Value) {
    match value {
        Value::String(text) => redact_text(text),
        Value::Array(items) => items.iter_mut().for_each(redact_json),
        Value::Object(fields) => redact_object(fields),
        _ => {}
    }
}

/// Redacts every name and text in `fields`, and the whole of a text whose field has a secret's name.
pub fn redact_object(fields: &mut Map<String, Value>) {
    for (name, value) in fields.iter_mut() {
        match value {
            Value::String(text) if text.len() >= 6 && is_secret_name(name) => MARK.clone_into(text),
            _ => redact_json(value),
        }
    }
    let holds_one = |name: &String| SECRETS.as_ref().is_some_and(|it| it.is_match(name.as_bytes()));
    if fields.keys().any(holds_one) {
        *fields = std::mem::take(fields).into_iter().map(|(name, value)| (redact(&name), value)).collect();
    }
}
