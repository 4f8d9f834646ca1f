//! The test command: telling it from a repository's files, and fitting it to one commit.

use std::collections::BTreeSet;
use std::path::Path;

use super::paths::{Purpose, TEST_NAMES, named};
use super::tooling::{ask, read};

/// In a test command: the test files that a commit changes.
pub(crate) const PLACEHOLDER: &str = "{tests}";
const SCRIPT_ENDINGS: [&str; 7] = [".js", ".mjs", ".cjs", ".ts", ".jsx", ".tsx", ".mts"];
const SHELL_WORDS: [&str; 10] = ["cd", "export", "set", "source", "exit", "exec", "for", "if", "do", "then"];

/// The usual command of the language that most test files are in. `script` is the one that `package.json` gives.
pub(crate) fn detect(
    root: &Path,
    files: &[String],
    python: &[String],
    script: Option<&str>,
) -> Option<String> {
    let tests = |endings: &[&str]| {
        let is_test = |file: &&String| {
            endings.iter().any(|it| file.ends_with(it)) && Purpose::of(file) == Purpose::Test
        };
        files.iter().filter(is_test).count()
    };
    let languages = [
        ("python3", tests(&[".py"]) > 0, tests(&[".py"])),
        (script.unwrap_or_default(), script.is_some(), tests(&SCRIPT_ENDINGS)),
        ("go test -v {tests}", root.join("go.mod").is_file(), tests(&["_test.go"])),
        ("cargo test --workspace", root.join("Cargo.toml").is_file(), tests(&[".rs"])),
    ];
    match languages.into_iter().filter(|(_, is_here, _)| *is_here).max_by_key(|(.., tests)| *tests) {
        Some(("python3", ..)) => {
            Some(match ask(&[&python[0], "-B", "-c", "import pytest"], Path::new("/")) {
                Ok(_) => "python3 -m pytest --tb=short {tests}".to_owned(),
                Err(_) => "python3 -m unittest {tests}".to_owned(),
            })
        }
        Some((command, ..)) => Some(command.to_owned()),
        None => {
            let makefile = read(root, "Makefile");
            let has_target = |name: &&str| makefile.lines().any(|line| line.starts_with(&format!("{name}:")));
            ["test", "check"].into_iter().find(has_target).map(|target| format!("make {target}"))
        }
    }
}

/// The programs that a line of shell starts, as far as can be told without running it.
pub(crate) fn programs(command: &str) -> Vec<&str> {
    let unquoted = command.split(['\'', '"']).next().unwrap_or(command);
    let parts = unquoted.split([';', '|']).flat_map(|part| part.split("&&"));
    let firsts = parts.filter_map(|part| part.split_whitespace().find(|word| !word.contains('=')));
    let is_name =
        |word: &&str| word.len() > 1 && word.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
    firsts
        .filter(is_name)
        .filter(|word| !SHELL_WORDS.contains(word) && !["fi", "done"].contains(word))
        .collect()
}

/// The command for a commit that changes these files of its tests. `None` if it could run none of them.
pub(crate) fn narrowed(command: &str, changed: &[&str]) -> Option<String> {
    if !command.contains(PLACEHOLDER) {
        return Some(command.to_owned()).filter(|_| !changed.is_empty());
    }
    let programs = programs(command);
    // These run no file but a test's own, and any test may import a helper or a snapshot that has changed.
    let is_helper =
        |path: &&str| !named(path, &["*.test.*", "*.test-d.*", "*.spec.*"]) || path.ends_with(".snap");
    if programs.iter().any(|it| ["vitest", "jest"].contains(it)) && changed.iter().any(is_helper) {
        return Some(command.replace(PLACEHOLDER, "").trim_end().to_owned());
    }
    let language = match () {
        () if programs.contains(&"go") => &["_test.go"][..],
        () if command.contains("pytest") || command.contains("unittest") => &[".py"],
        () => &[],
    };
    let is_runnable = |path: &&&str| {
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_test = named(name, &TEST_NAMES) && name != "conftest.py" && !name.ends_with(".snap");
        match language {
            [] => is_test || SCRIPT_ENDINGS.iter().any(|ending| name.ends_with(ending)),
            endings => is_test && endings.iter().any(|ending| name.ends_with(ending)),
        }
    };
    let word = |path: &&str| match path.rsplit_once('/') {
        // Go tests a package at a time.
        place if path.ends_with(".go") => quote(&format!("./{}", place.map_or("", |(folder, _)| folder))),
        _ if path.starts_with('-') => quote(&format!("./{path}")),
        _ => quote(path),
    };
    let words: Vec<String> =
        changed.iter().filter(is_runnable).map(word).collect::<BTreeSet<_>>().into_iter().collect();
    (!words.is_empty()).then(|| command.replace(PLACEHOLDER, &words.join(" ")))
}

/// One word for a shell, whatever it holds.
pub(crate) fn quote(word: &str) -> String {
    match !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
