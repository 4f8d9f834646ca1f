use lorimer_core::harness::secrets::redact;
use serde_json::json;

use crate::clis::{block, result, user};
use crate::{Folder, lines};

const PLANTED: &str = "Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7";

#[test]
fn a_key_is_redacted_wherever_it_stands() {
    let header = concat!("-----BEGIN RSA PRIVATE", " KEY-----");
    for form in [
        "sk-ant-api03-@",
        r#"{"env": "A=1\nsk-proj-@"}"#,
        "\x1b[32mghp_@\x1b[0m",
        "?q=a%20github_pat_@",
        "token: sk_live_@",
        "curl -H 'Authorization: Bearer @'",
        "postgres://app:@\u{0}db/main",
        "export SHOP_API_KEY=\"@\"",
        "aws_secret_access_key = @",
        r#"{\"apiKey\": \"@\"}"#,
        "My API token is @.",
        "password: '@'",
        "SHOP_KEY = '@'",
        "headers['auth'] = 'Bearer @'",
        "eyJ@.eyJ@.@",
        &format!("1: {header}\n2: @\n3→@\n-@"),
    ] {
        let text = form.replace('@', PLANTED).replace('\0', "@");
        let call = block(
            "1",
            json!({"type": "tool_use", "id": "c", "name": "Bash", "input": {"env": [{&text: text}], "token": PLANTED}}),
        );
        let thought = block("1", json!({"type": "thinking", "thinking": text}));
        let rows = lines(&[user(text.clone()), thought, call, result("c", &text, false)]);
        // JSON may spell any letter as an escape.
        let all = Folder::new()
            .put("s.jsonl", rows.replace('Z', r"\u005a").replace(r"123\u005a", "123Z"))
            .read("s.jsonl");
        let stored = json!(all).to_string();
        assert!(!stored.contains("Zq7") && stored.contains("[redacted]"), "{stored}");
    }
}

#[test]
fn a_short_bare_value_of_a_secrets_name_is_redacted() {
    for (text, secret) in [
        ("host=db password=abc123 port=5432", "abc123"),
        ("POSTGRES_PASSWORD: swordfish", "swordfish"),
        ("Password: j!9xQ2#mZ7", "j!9xQ2#mZ7"),
        ("deploy --token f9xQ2mZ7 --now", "f9xQ2mZ7"),
        ("deploy --api-key f9xQ2mZ7Lk29", "f9xQ2mZ7Lk29"),
        ("client_secret: c9xQ2mZ7", "c9xQ2mZ7"),
    ] {
        assert_eq!(redact(text), text.replace(secret, "[redacted]"));
    }
}

#[test]
fn code_that_only_speaks_of_secrets_is_kept() {
    for text in [
        "token = self.lexer.next_token_from_stream",
        "API_KEY=$OTHER_KEY PASSWORD=<yours>",
        "see task-or-something-with-a-very-long-name",
        "https://example.com:8080/a@b and postgres://app:${PASS}@db",
        "commit 055d656a1c9e4f7b8d2a3c4e5f60718293a4b5c6",
        "max_tokens: 32000, password: str",
    ] {
        assert_eq!(redact(text), text);
    }
}
