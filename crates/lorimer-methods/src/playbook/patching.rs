//! What anyone who writes a patch is told: its format, the harness's source, and how the runner works.

use lorimer_core::InputError;
use lorimer_core::harness::{File, Harness};
use lorimer_core::text::{fence, one_line};
use lorimer_engine::{Project, brief};
use lorimer_runtime::processors::{Entry, OptionDoc};
use lorimer_runtime::{Runner, Spec};

/// How to write blocks.
pub(crate) const FORMAT: &str = include_str!("format.md");

const MAX_SOURCE_CHARS: usize = 400_000;

/// Every file of a harness, each in a fence.
pub(crate) fn source(harness: &Harness) -> Result<String, InputError> {
    let show = |(path, file): (&String, &File)| match file.text() {
        Some(text) => format!("{}:\n{}", one_line(path, 200), fence(&text)),
        None => format!("{}: not text", one_line(path, 200)),
    };
    let text = harness.files().iter().map(show).collect::<Vec<_>>().join("\n\n");
    if text.chars().count() > MAX_SOURCE_CHARS {
        let problem = format!(
            "the harness holds over {MAX_SOURCE_CHARS} characters, which a patcher would read for every task"
        );
        return Err(InputError::new(
            problem,
            "Pass --pick-only, or list what the agent does not need under `exclude`.",
        ));
    }
    Ok(text)
}

/// What a patcher needs to know of the harness's runner. Empty for a command, whose source the patcher sees.
pub fn guide(project: &Project, spec: &Spec) -> String {
    let line = |it: Entry| {
        let option = |it: &OptionDoc| {
            format!("{} = {}", it.name, it.default.as_ref().unwrap_or(&format!("<{}>", it.kind)))
        };
        let options: Vec<String> = it.options.iter().map(option).collect();
        let options =
            if options.is_empty() { String::new() } else { format!(" (`{}`)", options.join("`, `")) };
        // A table's keys cannot be guessed from its default.
        let tables = it
            .options
            .iter()
            .filter(|it| it.kind.contains("table"))
            .map(|it| format!(" `{}`: {}", it.name, it.doc));
        let needs = [(it.needs.tools, " Needs tools."), (it.needs.pool, " Needs examples.")];
        let more: String = tables.chain(needs.iter().filter(|it| it.0).map(|it| it.1.to_owned())).collect();
        format!("- `{}`{options}: {}{more}\n", it.name, it.summary.replace('\n', " "))
    };
    match spec.runner {
        Runner::Command => String::new(),
        Runner::Builtin => {
            let useful = lorimer_runtime::processors::catalog()
                .into_iter()
                .filter(|it| !it.observes && !it.needs.second_model);
            format!(
                "{}\n{}\n{}",
                brief::BUILTIN_GUIDE,
                useful.map(line).collect::<String>(),
                include_str!("example.md")
            )
        }
        Runner::Codex | Runner::Claude | Runner::Opencode => brief::guide(project, project.in_use()),
    }
}
