//! What a file of a repository is for, going by its path.

/// The files and folders that agent CLIs read, at the top of a repository or further down.
pub const AGENT_NAMES: [&str; 9] = [
    "AGENTS.md",
    "CLAUDE.md",
    ".agents",
    ".codex",
    ".claude",
    ".opencode",
    ".mcp.json",
    "opencode.json",
    "opencode.jsonc",
];
/// One person's additions to those. They are never adopted.
const PERSONAL_NAMES: [&str; 2] = ["CLAUDE.local.md", "AGENTS.override.md"];
/// Agent files below these are someone else's, or data.
const FOREIGN_FOLDERS: [&str; 6] =
    ["node_modules", "vendor", "third_party", "fixtures", "template", "templates"];

/// Names of tests, and of folders of them. `find -name` reads these too, so `*` is the only wildcard.
pub(crate) const TEST_NAMES: [&str; 19] = [
    "test",
    "tests",
    "__tests__",
    "__snapshots__",
    "__mocks__",
    "testdata",
    "test_*.py",
    "test_*.sh",
    "test_*.c",
    "test.py",
    "tests.py",
    "tests.rs",
    "test.js",
    "conftest.py",
    "*_test.*",
    "*.test.*",
    "*.test-d.*",
    "*.spec.*",
    "*_spec.rb",
];

/// What a test runner or a linter obeys, or would load in its own place, and so what could turn a check off.
pub(crate) const RUNNER_NAMES: [&str; 44] = [
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "tox.ini",
    "setup.cfg",
    "pyproject.toml",
    "pytest.py",
    "unittest.py",
    "sitecustomize.py",
    "usercustomize.py",
    "Cargo.toml",
    "Cargo.lock",
    ".cargo",
    "package.json",
    ".npmrc",
    "jest.config.*",
    "jest.setup.*",
    "vitest.config.*",
    "vitest.setup.*",
    "vitest.workspace.*",
    "vite.config.*",
    ".mocharc*",
    "go.mod",
    "go.sum",
    "go.work",
    "Makefile",
    "makefile",
    "GNUmakefile",
    "ruff.toml",
    ".ruff.toml",
    ".flake8",
    ".pylintrc",
    "mypy.ini",
    "eslint.config.*",
    ".eslintrc*",
    ".eslintignore",
    ".oxlintrc*",
    ".oxfmtrc*",
    ".prettierrc*",
    ".prettierignore",
    "biome.json*",
    "rustfmt.toml",
    ".rustfmt.toml",
];

const DOCUMENT_NAMES: [&str; 12] = [
    "docs",
    "doc",
    ".github",
    "*.md",
    "*.rst",
    "*.adoc",
    "README*",
    "LICENSE*",
    "CHANGE*",
    "NEWS*",
    "AUTHORS*",
    ".gitignore",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// An agent file, or one of Lorimer's own. No task holds it.
    Agent,
    Test,
    Runner,
    Document,
    Code,
}

impl Purpose {
    pub fn of(path: &str) -> Self {
        let is_ours = ["lorimer.toml", "harness.toml"].contains(&path) || named(path, &[".lorimer"]);
        if is_ours || agent_place(path).is_some() || named(path, &PERSONAL_NAMES) {
            Self::Agent
        } else if named(path, &TEST_NAMES) {
            Self::Test
        } else if named(path, &RUNNER_NAMES) {
            Self::Runner
        } else if named(path, &DOCUMENT_NAMES) {
            Self::Document
        } else {
            Self::Code
        }
    }
}

/// The start of `path` that is an agent file or folder, such as `api/.claude` of `api/.claude/settings.json`.
pub fn agent_place(path: &str) -> Option<&str> {
    let mut end = 0;
    for part in path.split('/') {
        if AGENT_NAMES.contains(&part) {
            return Some(&path[..end + part.len()]);
        }
        if FOREIGN_FOLDERS.contains(&part) || part == "testdata" || part.starts_with('.') {
            return None;
        }
        end += part.len() + 1;
    }
    None
}

/// Whether any part of `path` matches one of `names`.
pub(crate) fn named(path: &str, names: &[&str]) -> bool {
    path.split('/').any(|part| names.iter().any(|name| matches(name, part)))
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let Some(name) = name.strip_prefix(start) else { return false };
    (0..=name.len()).filter_map(|from| name.get(from..)).any(|end| matches(rest, end))
}
