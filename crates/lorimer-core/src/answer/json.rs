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

pub(super) fn json_at(text: &str) -> Option<&str> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    (text.starts_with(['{', '[']) && values.next()?.is_ok()).then(|| &text[..values.byte_offset()])
}
