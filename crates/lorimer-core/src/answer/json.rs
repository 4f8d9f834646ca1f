//! JSON among prose.

use serde::de::IgnoredAny;

/// Each opening bracket starts a parse, so a reply made of them is given up on.
const JSON_TRIES: usize = 1000;

/// The last whole JSON object or array.
pub fn json(reply: &str) -> Option<&str> {
    let (mut rest, mut found) = (reply, None);
    for _ in 0..JSON_TRIES {
        let Some(start) = rest.find(['{', '[']) else { break };
        let value = json_at(&rest[start..]);
        rest = &rest[start + value.map_or(1, str::len)..];
        // A footnote mark such as [1] does not displace an object.
        if value.is_some_and(|value| value.starts_with('{') || value.len() > 4 || found.is_none()) {
            found = value;
        }
    }
    found
}

/// What the last Markdown code fence holds, less the word `json`.
pub fn fenced_code(reply: &str) -> Option<&str> {
    let (before, _) = reply.rsplit_once("```")?;
    // A fence that starts a line is preferred, since backticks may also stand inside a JSON string.
    let (_, code) = before.rsplit_once("\n```").or_else(|| before.split_once("```"))?;
    let code = code.trim_matches('`');
    Some(if code.get(..4).is_some_and(|word| word.eq_ignore_ascii_case("json")) { &code[4..] } else { code })
}

pub(super) fn json_at(text: &str) -> Option<&str> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    (text.starts_with(['{', '[']) && values.next()?.is_ok()).then(|| &text[..values.byte_offset()])
}
