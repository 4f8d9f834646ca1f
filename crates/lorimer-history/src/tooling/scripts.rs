//! The scripts of a `package.json`, taken apart into the commands that they run.

use std::collections::BTreeMap;

use serde_json::Value;

use super::lint::is_check;
use crate::command::{PLACEHOLDER, programs};

pub(super) const MANAGERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];
/// How deep scripts may call scripts.
const MAX_DEPTH: usize = 8;

pub(crate) struct Scripts(BTreeMap<String, String>);

impl Scripts {
    pub fn of(manifest: &Value) -> Self {
        let scripts = manifest["scripts"].as_object().into_iter().flatten();
        Self(scripts.filter_map(|(name, line)| Some((name.clone(), line.as_str()?.trim().into()))).collect())
    }

    /// What a script runs, in order, with the scripts that it calls written out.
    pub fn steps(&self, name: &str) -> Vec<String> {
        self.steps_within(name, MAX_DEPTH)
    }

    /// The same for a line of shell.
    pub fn written_out(&self, command: &str) -> Vec<String> {
        let mut scripts = self.0.clone();
        scripts.insert(" ".to_owned(), command.to_owned());
        Self(scripts).steps(" ")
    }

    fn steps_within(&self, name: &str, depth: usize) -> Vec<String> {
        let lines = ["pre", "", "post"].into_iter().filter_map(|hook| self.0.get(&format!("{hook}{name}")));
        let expand = |step: &str| match self.called_by(step) {
            // A `cd` ends with its script, and would not if that were written out.
            Some(names) if depth > 0 && names.iter().all(|name| !self.0[*name].contains("cd ")) => {
                names.iter().flat_map(|name| self.steps_within(name, depth - 1)).collect()
            }
            _ => vec![step.to_owned()],
        };
        lines.flat_map(|line| split(line)).flat_map(expand).collect()
    }

    /// The scripts that `step` runs, if that is all that it does.
    fn called_by<'a>(&self, step: &'a str) -> Option<Vec<&'a str>> {
        let words = step.split_whitespace().filter(|word| !["-s", "--silent", "CI=true"].contains(word));
        let names = match words.collect::<Vec<_>>()[..] {
            [manager, "run" | "run-script", name] if MANAGERS.contains(&manager) => vec![name],
            ["npm" | "pnpm" | "yarn", name] => vec![name],
            ["run-s" | "npm-run-all", ref names @ ..] => names.to_vec(),
            _ => return None,
        };
        names.iter().all(|name| self.0.contains_key(*name)).then_some(names)
    }

    /// The programs that `command` starts, itself or through scripts.
    pub fn programs<'a>(&'a self, command: &'a str) -> Vec<&'a str> {
        let (mut lines, mut found) = (vec![command], Vec::new());
        let mut next = 0;
        while let Some(line) = lines.get(next).copied() {
            found.extend(programs(line));
            for name in split(line).into_iter().filter_map(|step| self.called_by(step)).flatten() {
                if !lines.contains(&self.0[name].as_str()) {
                    lines.push(&self.0[name]);
                }
            }
            next += 1;
        }
        found
    }

    /// The `test` script, less its linters, type checks and coverage. Today's packages cannot run the linters of older
    /// commits, and a style fault says nothing of whether a test fails.
    pub fn test_command(&self, manager: &str) -> Option<String> {
        self.0.get("test").filter(|line| !line.contains("no test specified"))?;
        let all = self.steps("test");
        let mut steps: Vec<String> = all.iter().filter(|step| !is_check(step)).cloned().collect();
        let stays_at_top = !steps.iter().any(|step| step.starts_with("cd "));
        let direct = steps.last().and_then(|last| runner(last, stays_at_top));
        let is_whole = steps.len() == all.len() && direct.is_none();
        let Some(last) = steps.last_mut().filter(|_| !is_whole) else {
            return Some(format!("CI=true {manager} {}test", if manager == "bun" { "run " } else { "" }));
        };
        *last = format!("CI=true {}", direct.as_deref().unwrap_or(last));
        Some(steps.join(" && "))
    }
}

/// The commands that `&&` joins. A line with more syntax than that stays whole.
pub(super) fn split(line: &str) -> Vec<&str> {
    let steps: Vec<&str> = line.split("&&").map(str::trim).collect();
    let is_plain = |step: &&str| {
        !has_syntax(step) && ['\'', '"'].iter().all(|quote| step.matches(*quote).count().is_multiple_of(2))
    };
    if steps.iter().all(is_plain) { steps } else { vec![line] }
}

/// Whether a shell would see more in it than one program and its arguments.
pub(super) fn has_syntax(step: &str) -> bool {
    step.contains([';', '|', '&', '(', '`', '$', '>', '<', '\n'])
}

/// The variables that a step sets, and its words from the program on, less any launcher.
pub(super) fn words(step: &str) -> (Vec<&str>, Vec<&str>) {
    let all: Vec<&str> = step.split_whitespace().filter(|word| *word != "cross-env").collect();
    let (variables, rest) = all.split_at(all.iter().take_while(|word| word.contains('=')).count());
    let rest = match rest {
        ["pnpm" | "yarn" | "npm", "exec", rest @ ..]
        | ["uv" | "poetry" | "pdm", "run", rest @ ..]
        | ["python" | "python3", "-m", rest @ ..]
        | ["npx" | "bunx" | "pnpm" | "yarn", rest @ ..] => rest,
        rest => rest,
    };
    (variables.to_vec(), rest.to_vec())
}

/// A call of Vitest or Jest as one run with no coverage, of a commit's own test files if it names none itself.
fn runner(step: &str, stays_at_top: bool) -> Option<String> {
    let (variables, words) = words(step);
    let (program, rest) = match words[..] {
        _ if has_syntax(step) => return None,
        ["vitest", "run" | "watch" | "dev", ref rest @ ..] | ["vitest", ref rest @ ..] => {
            ("vitest run", rest)
        }
        ["jest", ref rest @ ..] => ("jest", rest),
        _ => return None,
    };
    let is_dropped = |word: &str| {
        ["--coverage", "--typecheck", "--run", "--watch", "--watchAll", "-u", "--update", "--updateSnapshot"]
            .contains(&word)
    };
    let rest: Vec<&str> = rest.iter().copied().filter(|word| !is_dropped(word)).collect();
    let files = (stays_at_top && rest.iter().all(|word| word.starts_with('-'))).then_some(PLACEHOLDER);
    // Before the options, since one of those could take a file for its value.
    Some(variables.into_iter().chain([program]).chain(files).chain(rest).collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_test_command_is_the_script_less_its_linters() {
        let cases = [
            ("pnpm lint && pnpm types && vitest run --coverage", "CI=true vitest run {tests}"),
            ("run-s lint unit", "CI=true TZ=UTC jest {tests} --ci"),
            ("npm run build && vitest --config a.ts", "tsc && CI=true vitest run --config a.ts"),
            ("yarn lint && mocha", "CI=true mocha"),
            ("cd web && npx jest", "cd web && CI=true jest"),
            ("node --test", "CI=true pnpm test"),
            ("pnpm lint", "CI=true pnpm test"),
            ("eslint . || true && jest", "CI=true pnpm test"),
            ("pnpm test", "CI=true pnpm test"),
        ];
        for (test, command) in cases {
            let scripts = Scripts::of(&json!({ "scripts": {
                "test": test, "lint": "eslint . && prettier -c src", "types": "tsc --noEmit", "build": "tsc",
                "unit": "cross-env TZ=UTC jest --ci --watch",
            }}));
            assert_eq!(scripts.test_command("pnpm").unwrap(), command, "{test}");
        }
    }
}
