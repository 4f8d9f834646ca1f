//! YAML, read within limits. Only `true` and `false` are booleans, and `007` stays text.

use serde::de::DeserializeOwned;

use crate::InputError;

const MAX_BYTES: usize = 16 << 20;

/// Each document of `text`. The parser's own limits bound nesting, nodes and what aliases expand to.
pub fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, InputError> {
    if text.len() > MAX_BYTES {
        let problem = format!("it is larger than the limit for YAML, {} MiB", MAX_BYTES >> 20);
        return Err(InputError::new(problem, "Save it as JSONL."));
    }
    let mut budget = serde_saphyr::Budget::default();
    // One list of assertions is often shared by every test.
    budget.enforce_alias_anchor_ratio = false;
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    options.allow_numeric_underscores = false;
    options.with_snippet = false;
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| {
        let line = error.location().map(|place| place.line() as usize);
        let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        InputError::new(
            format!("it cannot be read as YAML: {}", crate::text::one_line(&cause, 200)),
            "Correct it. Indent with spaces, and put text that has a colon or a brace in \"double quotes\".",
        )
        .at_line(line)
    })
}
