//! Recognises files that hold credentials, so that they reach no archive, editor or sandbox.

mod redaction;

use std::sync::LazyLock;

use regex::bytes::Regex;

pub use self::redaction::{redact, redact_json, redact_object, redact_text};

const NAMES: [&str; 15] = [
    ".env",
    ".envrc",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".git-credentials",
    ".credentials.json",
    "auth.json",
    "credentials",
    "credentials.json",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "service-account.json",
];
const ENDINGS: [&str; 7] = [".env", ".pem", ".key", ".p12", ".pfx", ".jks", ".keystore"];
const SAMPLE_ENDINGS: [&str; 3] = [".example", ".sample", ".template"];
const DATA_ENDINGS: [&str; 5] = ["json", "toml", "yaml", "yml", "txt"];

const TOKEN_PATTERNS: [&str; 8] = [
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[A-Za-z0-9+/=\s]|\\[nr])*",
    r"\bsk-(?:ant-|proj-|svcacct-|or-)[A-Za-z0-9_-]{24,}",
    r"\bsk-[A-Za-z0-9]{32,}",
    r"\bAIza[A-Za-z0-9_-]{35,}",
    r"\bAKIA[A-Z0-9]{16}\b",
    r"\bgh[pousr]_[A-Za-z0-9]{36,}",
    r"\bhf_[A-Za-z0-9]{34,}",
    r"\bxox[abp]-[0-9]{8,}-[A-Za-z0-9-]{16,}",
];

static TOKENS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!("(?-u){}", TOKEN_PATTERNS.join("|"))).ok());

/// Whether a file of this name is where people keep their own keys. Tasks' own certificates and fixtures are not.
pub fn is_key_store(file_name: &str) -> bool {
    let name = file_name.to_lowercase();
    NAMES.contains(&name.as_str())
        || (name.starts_with(".env.") && !SAMPLE_ENDINGS.iter().any(|ending| name.ends_with(ending)))
}

/// Why a file looks like a secret, if it does.
pub fn suspect(file_name: &str, bytes: &[u8]) -> Option<&'static str> {
    let name = file_name.to_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or_default();
    let by_name = is_key_store(&name)
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || (["secret", "secrets"].contains(&stem) && DATA_ENDINGS.contains(&extension));
    if by_name {
        Some("its name is that of a file of secrets")
    } else {
        TOKENS
            .as_ref()
            .is_some_and(|tokens| tokens.is_match(bytes))
            .then_some("it holds what looks like an API key or a private key")
    }
}
