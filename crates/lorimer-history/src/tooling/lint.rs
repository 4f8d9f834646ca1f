//! The repository's lint command, made only of programs that are known to run offline and to change no file.

use std::path::Path;

use super::scripts::{Scripts, has_syntax, split, words};
use super::{Tooling, read};

/// Each linter, with the words of which it needs one in order only to check. With none, it needs none.
const LINTERS: [(&str, &[&str]); 17] = [
    ("eslint", &[]),
    ("oxlint", &[]),
    ("stylelint", &[]),
    ("standard", &[]),
    ("xo", &[]),
    ("biome", &["check", "lint", "ci", "format"]),
    ("prettier", &["--check", "-c", "--list-different", "-l"]),
    ("oxfmt", &["--check", "--list-different"]),
    ("tsc", &["--noEmit"]),
    ("tsgo", &["--noEmit"]),
    ("vue-tsc", &["--noEmit"]),
    ("ruff", &["check", "--check"]),
    ("flake8", &[]),
    ("pylint", &[]),
    ("mypy", &[]),
    ("black", &["--check"]),
    ("isort", &["--check", "--check-only", "-c"]),
];
const REWRITING: [&str; 8] =
    ["--fix", "--write", "--apply", "--unsafe", "--add-noqa", "--suppress", "--prune", "--watch"];
/// Settings can turn fixing on, and only these turn it off again.
const RUFF_CHECK: &str = "ruff check --no-fix --no-fix-only";

/// Whether a step of a script checks style or types, and so runs no test.
pub(crate) fn is_check(step: &str) -> bool {
    let (_, words) = words(step);
    let is_compiler = |program: &str| ["tsc", "tsgo", "vue-tsc"].contains(&program);
    !has_syntax(step)
        && words.first().is_some_and(|program| {
            LINTERS.iter().any(|(name, _)| name == program)
                && (!is_compiler(program) || words.contains(&"--noEmit"))
        })
}

/// The first of these that leaves anything to run: the `lint` script, the `lint` target, the linters of the `test`
/// script, and the linters that have settings.
pub(super) fn detect(tooling: &Tooling, root: &Path, scripts: &Scripts) -> Option<String> {
    let is_type_check = |step: &String| step.contains("--noEmit");
    let in_test = scripts.steps("test").into_iter().filter(|step| !is_type_check(step)).collect();
    let is_installed = |step: &String| {
        words(step).1.first().is_some_and(|program| {
            tooling.is_on_path(program) || root.join("node_modules/.bin").join(program).exists()
        })
    };
    [scripts.steps("lint"), recipe(&read(root, "Makefile"), "lint"), in_test, configured(root)]
        .into_iter()
        .filter(|steps| !steps.iter().any(|step| step.starts_with("cd ")))
        .map(|steps| steps.iter().filter_map(|step| harmless(step)).filter(is_installed).collect::<Vec<_>>())
        .find(|steps| !steps.is_empty())
        .map(|steps| steps.join(" && "))
        .or_else(|| rustfmt(tooling, root))
}

/// The step with no launcher, if it is a linter's and changes nothing.
fn harmless(step: &str) -> Option<String> {
    let (variables, words) = words(step);
    let (_, needed) = LINTERS.iter().find(|(name, _)| words.first() == Some(name))?;
    let rewrites = |word: &&str| *word == "-w" || REWRITING.iter().any(|flag| word.starts_with(flag));
    let only_checks = needed.is_empty() || needed.iter().any(|word| words.contains(word));
    let line = [variables, words.clone()].concat().join(" ").replacen("ruff check", RUFF_CHECK, 1);
    (only_checks && !has_syntax(step) && !words.iter().any(rewrites)).then_some(line)
}

fn recipe(makefile: &str, target: &str) -> Vec<String> {
    let lines = makefile.lines().skip_while(|line| !line.starts_with(&format!("{target}:"))).skip(1);
    let commands =
        lines.take_while(|line| line.starts_with('\t')).map(|line| line.trim_start_matches(['\t', '@']));
    commands.filter(|line| !line.ends_with('\\')).flat_map(split).map(str::to_owned).collect()
}

fn configured(root: &Path) -> Vec<String> {
    let settings = ["pyproject.toml", "setup.cfg", "tox.ini", ".pre-commit-config.yaml"];
    let settings = settings.map(|name| read(root, name)).join("\n");
    let linters: [(&str, &[&str], &[&str]); 4] = [
        ("ruff check .", &["[tool.ruff", "ruff-pre-commit"], &["ruff.toml", ".ruff.toml"]),
        ("ruff format --check .", &["[tool.ruff.format]", "id: ruff-format"], &[]),
        ("flake8", &["[flake8]", "id: flake8"], &[".flake8"]),
        ("black --check .", &["[tool.black]", "id: black"], &[]),
    ];
    let is_set = |marks: &[&str], files: &[&str]| {
        marks.iter().any(|mark| settings.contains(mark)) || files.iter().any(|file| root.join(file).is_file())
    };
    linters.into_iter().filter(|(_, marks, files)| is_set(marks, files)).map(|it| it.0.to_owned()).collect()
}

/// Clippy would compile every dependency again for each task.
fn rustfmt(tooling: &Tooling, root: &Path) -> Option<String> {
    let is_set = ["rustfmt.toml", ".rustfmt.toml"].iter().any(|name| root.join(name).is_file());
    (is_set && tooling.cargo.is_some() && tooling.is_on_path("cargo-fmt"))
        .then(|| "cargo fmt --all --check".into())
}

#[cfg(test)]
mod tests {
    use lorimer_core::harness::File;
    use lorimer_runtime::Workspace;

    use super::*;
    use crate::tooling::node::Manifest;

    #[test]
    fn the_lint_command_never_rewrites_a_file_or_needs_the_network() {
        let lint = |line: &str| ("package.json", format!(r#"{{"scripts": {{"lint": "{line}"}}}}"#));
        let ruff = format!("{RUFF_CHECK} .");
        let cases = [
            (lint("oxlint . && npx prettier --check src"), Some("oxlint . && prettier --check src")),
            (lint("automd && oxlint --fix . && prettier -w src && prettier src"), None),
            (lint("npx eslint . && oxlint"), Some("oxlint")),
            (lint("oxlint $(git diff --name-only origin)"), None),
            (("pyproject.toml", "[tool.ruff]\nfix = true".to_owned()), Some(&ruff)),
            (
                ("Makefile", "lint:\n\t@uv run ruff check .\n\truff format .\n\tpre-commit run".to_owned()),
                Some(&ruff),
            ),
            (("setup.cfg", "[flake8]".to_owned()), None),
        ];
        for ((name, text), expected) in cases {
            let installed =
                ["oxlint", "prettier", "ruff"].map(|it| (format!("node_modules/.bin/{it}"), File::new("")));
            let files = installed.into_iter().chain([(name.to_owned(), File::new(&text))]);
            let folder = Workspace::restore(&files.collect()).unwrap();
            let root = folder.path().unwrap();
            assert_eq!(
                detect(&Tooling::default(), root, &Manifest::of(root).scripts).as_deref(),
                expected,
                "{text}"
            );
        }
    }
}
