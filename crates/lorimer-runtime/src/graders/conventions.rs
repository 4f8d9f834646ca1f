//! A team's conventions, and the score of work that breaks some. A judge quotes each broken rule, and code checks the quote.

use lorimer_core::config::{Config, GraderSettings};
use lorimer_core::rollout::Grade;
use lorimer_core::text::{count, one_line};
use lorimer_core::{InputError, decode};
use serde_json::Value;

const PROMPT: &str = include_str!("conventions.md");
const MAX_BYTES: u64 = 256 << 10;
/// A shorter quote could be found in any text.
const MIN_QUOTE_CHARS: usize = 6;

pub(super) struct Conventions {
    /// The judge's instructions, and then the conventions, where a prompt cache can hold them.
    pub prompt: String,
    words: String,
}

impl Conventions {
    pub fn of(config: &Config, settings: &GraderSettings) -> Result<Option<Self>, InputError> {
        let Some(path) = settings.conventions.as_ref().map(|path| config.root.join(path)) else {
            return Ok(None);
        };
        if path.metadata().is_ok_and(|it| !it.is_file() || it.len() > MAX_BYTES) {
            let problem = format!("it is not a file of at most {} KiB", MAX_BYTES >> 10);
            return Err(
                InputError::new(problem, "Name a file with just the rules to judge by.").in_file(path)
            );
        }
        let text = decode::read(&path)?;
        if text.trim().is_empty() {
            return Err(
                InputError::new("it holds no conventions", "Copy your instructions into it.").in_file(path)
            );
        }
        let prompt = format!("{PROMPT}\n<conventions>\n{}\n</conventions>\n", text.trim());
        Ok(Some(Self { prompt, words: words(&text) }))
    }

    /// The grade that a judge's reply comes to. The error is for the judge to read.
    pub fn grade(&self, reply: &Value) -> Result<Grade, String> {
        let (mut rules, mut lines) = (Vec::<String>::new(), String::new());
        for broken in reply["broken"].as_array().ok_or("`broken` is not a list")? {
            let rule = broken["rule"].as_str().ok_or("an entry of `broken` has no `rule`")?;
            let quote = words(rule);
            if quote.trim().chars().count() < MIN_QUOTE_CHARS || !self.words.contains(&quote) {
                return Err(format!("{:?} is not a rule as the conventions word it", one_line(rule, 200)));
            }
            if !rules.iter().any(|known| known.contains(&quote) || quote.contains(known)) {
                let reason = broken["reason"].as_str().unwrap_or_default();
                lines += &format!("\n- {} Judge: {}", one_line(rule, 300), one_line(reason, 500));
                rules.push(quote);
            }
        }
        let feedback = match rules.len() {
            0 => "It breaks no convention.".to_owned(),
            broken => format!("It breaks {}.{lines}", count(broken, "convention")),
        };
        Ok(Grade::new(0.5_f64.powi(rules.len() as i32), feedback))
    }
}

/// Its words, each between spaces, so that a quote is found whatever its markup and line breaks.
fn words(text: &str) -> String {
    let text = text.to_lowercase();
    let words: Vec<&str> = text.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
    format!(" {} ", words.join(" "))
}
