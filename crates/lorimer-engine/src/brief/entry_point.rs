//! Where a harness starts: what runs, and which files the model is told.

use lorimer_core::harness::{Harness, SPEC_FILE};
use lorimer_core::text::one_line;
use lorimer_runtime::portable::{ALWAYS_ON, SKILL_FILE, is_one_skill};
use lorimer_runtime::{ADAPTER_FILE, Runner, Spec, variants};

/// A sentence or two that tell an editor which file to read first.
pub fn entry_point(harness: &Harness) -> String {
    let spec = Spec::of(harness).unwrap_or_default();
    let has = |path: &&str| harness.files().contains_key(*path);
    let always_on = ALWAYS_ON.into_iter().filter(has);
    let mut text = match spec.runner.cli() {
        Some(cli) => {
            match listed(cli.instruction_files().iter().copied().find(has).into_iter().chain(always_on)) {
                Some(files) => format!("{} does each task, with its instructions from {files}.", cli.title()),
                None => {
                    format!("{} does each task. The files in the table below set it up.", cli.title())
                }
            }
        }
        None if spec.runner == Runner::Command => of_program(harness, &spec),
        None if is_one_skill(harness) => format!("The agent starts each task with `{SKILL_FILE}` in view."),
        None => {
            let prompt = listed(always_on).map_or("There is no system prompt yet.".into(), |files| {
                format!("The system prompt is {files}.")
            });
            match listed(spec.tools.iter().map(String::as_str)) {
                _ if !has(&SPEC_FILE) => format!("{prompt} There is no `{SPEC_FILE}` yet."),
                Some(tools) => {
                    format!("{prompt} `{SPEC_FILE}` sets up the rest, and gives the model {tools}.")
                }
                None => format!("{prompt} `{SPEC_FILE}` sets up the rest."),
            }
        }
    };
    if has(&variants::FILE_NAME) {
        text += &format!(
            " `{}` sends some tasks to the harnesses under `variants/` instead.",
            variants::FILE_NAME
        );
    }
    text
}

fn of_program(harness: &Harness, spec: &Spec) -> String {
    let runs = format!("Each task runs `{}`", one_line(&spec.command.join(" "), 300));
    let named = spec.command.iter().map(|word| word.trim_start_matches("./"));
    let Some(file) = named.into_iter().find(|word| harness.files().contains_key(*word)) else {
        return format!("{runs}.");
    };
    let adapter = harness.text(file).filter(|_| file == ADAPTER_FILE).unwrap_or_default();
    let import =
        adapter.lines().find_map(|line| line.trim().strip_prefix("from ")?.strip_suffix(" as agent"));
    match import.and_then(|import| import.split_once(" import ")) {
        Some((module, name)) => {
            format!("{runs}, which only calls the user's `{name}` in the module `{module}`. Start there.")
        }
        None => format!("{runs}, so start with `{file}`."),
    }
}

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    Some(names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")).filter(|it| !it.is_empty())
}
