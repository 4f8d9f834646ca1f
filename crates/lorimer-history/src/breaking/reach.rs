//! Finds which test files call each function, by one run of the suite with a marking line at the top of every function.

use std::time::Duration;

use lorimer_engine::EngineError;

use super::bench::{Bench, Swap};
use super::edits::line_start;
use super::original::Source;
use super::tokens::Language;
use crate::command::quote;
use crate::tooling::WORKDIR;

/// What the marking lines call.
pub(super) const HELPERS: [(&str, &str); 2] =
    [("lorimer_reach.py", include_str!("reach.py")), ("reach.cjs", include_str!("reach.cjs"))];

/// For each function of `sources` in turn, the files that call it, those with the most such tests first. `None` if that
/// cannot be told, as when fewer than half of the suite's `tests` pass with the marks.
pub(super) async fn measure(
    bench: &Bench<'_>,
    sources: &[Source],
    command: &str,
    tests: usize,
    time: Duration,
) -> Result<Option<Vec<Vec<String>>>, EngineError> {
    let (mut swaps, mut total) = (Vec::new(), 0);
    for source in sources {
        let Some(text) = marked(source, total) else { return Ok(None) };
        swaps.push(Swap { path: &source.path, text, original: &source.text });
        total += source.functions.len();
    }
    let script = format!(
        "export PYTHONPATH=\"$PYTHONPATH:$HOME\" NODE_OPTIONS=\"$NODE_OPTIONS --require $HOME/reach.cjs\"\n\
         run {} {} | grep -a '^@'\nsort \"$HOME/reached\" | uniq -c | sort -rn -s | head -n 100000",
        time.as_secs(),
        quote(command)
    );
    let outcome = bench.run(&swaps, &script, time).await?;
    let mut callers = vec![Vec::new(); total];
    for line in outcome.output.lines() {
        let mut fields = line.trim_start().splitn(3, ' ').skip(1);
        let function = fields.next().and_then(|number| callers.get_mut(number.parse::<usize>().ok()?));
        let file = fields.next().unwrap_or_default().trim_start_matches(WORKDIR).trim_start_matches('/');
        if let Some(files) = function.filter(|files| !files.contains(&file.to_owned())) {
            files.push(file.to_owned());
        }
    }
    let is_sound =
        !outcome.is_slow && 2 * outcome.own.len() >= tests && callers.iter().any(|it| !it.is_empty());
    Ok(is_sound.then_some(callers))
}

/// The file with its marks, of which the first has the number `first`. `None` in a language that gets none.
fn marked(source: &Source, first: usize) -> Option<String> {
    let mut entries: Vec<(usize, usize)> = source.functions.iter().map(|it| it.entry).zip(first..).collect();
    entries.sort_unstable();
    let mut text = source.text.clone();
    for (entry, number) in entries.into_iter().rev() {
        let indent = &source.text[line_start(&source.text, entry)..entry];
        let mark = match source.language {
            Language::Python if indent.trim().is_empty() => {
                format!("__import__('lorimer_reach').mark({number})\n{indent}")
            }
            Language::Python => format!("__import__('lorimer_reach').mark({number}); "),
            // Spelled so that it passes a type check.
            Language::Script => {
                format!("Reflect.get(Object(globalThis), 'process')?.lorimerReach?.({number}, globalThis); ")
            }
            Language::Rust | Language::Go => return None,
        };
        text.insert_str(entry, &mark);
    }
    Some(text)
}
