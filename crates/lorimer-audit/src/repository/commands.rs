//! Package scripts, make targets and just recipes that an agent file names and the repository lacks.

use std::collections::{BTreeMap, BTreeSet};

use lorimer_history::agent_place;
use serde_json::Value;

use super::context::Stance;
use super::mentions::{Mention, Named};
use super::removal;
use crate::agent_files::{Document, Role};
use crate::edit::{Action, Edit};
use crate::finding::{Finding, Kind};
use crate::tree::{self, Tree};

/// `pnpm NAME` also runs pnpm's own commands and any dependency's program. A name that starts with one of these words is
/// neither.
const SCRIPT_WORDS: [&str; 24] = [
    "test",
    "tests",
    "lint",
    "build",
    "dev",
    "start",
    "typecheck",
    "type",
    "types",
    "format",
    "fmt",
    "check",
    "coverage",
    "e2e",
    "bench",
    "docs",
    "generate",
    "preview",
    "watch",
    "migrate",
    "seed",
    "verify",
    "validate",
    "fix",
];
/// Options whose value is the next word.
const VALUE_OPTIONS: [&str; 9] =
    ["--filter", "-F", "-C", "--dir", "--prefix", "--cwd", "--workspace", "-f", "-j"];
/// What follows "make" or "just" in a sentence.
const ENGLISH: [&str; 14] = [
    "sure", "a", "an", "the", "it", "this", "that", "changes", "use", "one", "your", "target", "recipe",
    "command",
];
/// With one of these, the Makefile is written by a program.
const MAKE_GENERATORS: [&str; 6] =
    ["CMakeLists.txt", "configure", "configure.ac", "Makefile.am", "Makefile.in", "Makefile.PL"];

/// What runs named commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tool {
    Package,
    Make,
    Just,
}

/// The named commands of a whole repository. One that any package defines exists, since a text seldom says from which
/// folder it is run.
struct Scripts {
    /// Only for tools that have a file here.
    defined: BTreeMap<Tool, BTreeSet<String>>,
    /// The tools whose files may define commands that cannot be read off them.
    open_ended: BTreeSet<Tool>,
    dependencies: BTreeSet<String>,
}

impl Scripts {
    fn read(tree: &Tree) -> Self {
        let mut scripts =
            Self { defined: BTreeMap::new(), open_ended: BTreeSet::new(), dependencies: BTreeSet::new() };
        for file in &tree.files {
            match tree::name(file).to_lowercase().as_str() {
                "package.json" => scripts.read_package(&tree.text(file)),
                "package.yaml" | "package.json5" => scripts.open_ended.extend([Tool::Package]),
                _ if MAKE_GENERATORS.contains(&tree::name(file)) => scripts.open_ended.extend([Tool::Make]),
                name if name.contains("makefile") || name.ends_with(".mk") || name.ends_with(".make") => {
                    scripts.read_makefile(&tree.text(file), tree);
                }
                name if name.ends_with("justfile") || name.ends_with(".just") => {
                    scripts.read_justfile(&tree.text(file));
                }
                _ => {}
            }
        }
        scripts
    }

    fn read_package(&mut self, text: &str) {
        let Ok(package) = serde_json::from_str::<Value>(text) else { return };
        let keys = |field: &str| package[field].as_object().into_iter().flat_map(|it| it.keys().cloned());
        self.defined.entry(Tool::Package).or_default().extend(keys("scripts"));
        self.dependencies.extend(["dependencies", "devDependencies", "bin"].into_iter().flat_map(keys));
    }

    fn read_makefile(&mut self, text: &str, tree: &Tree) {
        let (defined, mut is_open) = (self.defined.entry(Tool::Make).or_default(), false);
        for line in text.lines().filter(|line| !line.starts_with(['\t', '#'])) {
            if let Some(included) = line.trim_start_matches(['-', 's', ' ']).strip_prefix("include ") {
                let is_known =
                    |file: &str| file.contains(".env") || tree.named(tree::name(file)).next().is_some();
                is_open |= !included.split_whitespace().all(is_known);
            }
            is_open |= line.contains("$(eval");
            let rule = line
                .split_once(':')
                .filter(|(names, rest)| !names.contains('=') && !rest.starts_with(['=', ':']));
            let double =
                line.split_once("::").filter(|(names, rest)| !names.contains('=') && !rest.starts_with('='));
            for name in rule.or(double).into_iter().flat_map(|(names, _)| names.split_whitespace()) {
                defined.insert(name.to_owned());
                if name.starts_with('$') {
                    // The variable's values are among the file's words.
                    defined.extend(text.split_whitespace().map(|word| format!("{word}\0")));
                }
            }
        }
        self.open_ended.extend(is_open.then_some(Tool::Make));
    }

    fn read_justfile(&mut self, text: &str) {
        let defined = self.defined.entry(Tool::Just).or_default();
        for line in text.lines().filter(|line| !line.starts_with([' ', '\t', '#', '['])) {
            let mut words = line.trim_start_matches('@').split([' ', ':']).filter(|word| !word.is_empty());
            let name = match words.next() {
                Some("alias" | "mod" | "mod?") => words.next(),
                first => first.filter(|_| line.replace(":=", "").contains(':')),
            };
            defined.extend(name.map(str::to_owned));
        }
    }

    /// The name of the script, target or recipe that a command runs, if the repository has none such.
    fn missing<'a>(&self, words: &'a [String]) -> Option<&'a str> {
        let (tool, name) = self.invoked(words)?;
        let fits = |defined: &String| match defined.split_once(['%', '$']) {
            Some((start, rest)) if defined.contains('%') => name.starts_with(start) && name.ends_with(rest),
            Some((start, _)) => !start.is_empty() && name.starts_with(start),
            None => defined.trim_end_matches('\0') == name,
        };
        let is_defined = self.defined.get(&tool).is_some_and(|defined| defined.iter().any(fits));
        (!is_defined && !self.open_ended.contains(&tool)).then_some(name)
    }

    fn invoked<'a>(&self, words: &'a [String]) -> Option<(Tool, &'a str)> {
        let is_value = |place: usize| {
            VALUE_OPTIONS.contains(&words[place - 1].as_str())
                || (words[0] == "npm" && words[place - 1] == "-w")
        };
        let operands = (1..words.len()).filter(|&place| !words[place].starts_with('-') && !is_value(place));
        let operands: Vec<&str> =
            operands.map(|place| words[place].as_str()).filter(|it| !it.contains('=')).collect();
        let (tool, name) = match (words.first()?.as_str(), &operands[..]) {
            _ if words.iter().any(|word| word == "--if-present") => return None,
            ("npm" | "pnpm", ["run" | "run-script", name, ..]) => (Tool::Package, *name),
            ("npm", [name @ "test", ..]) => (Tool::Package, *name),
            ("bun", ["test" | "build", ..]) | ("yarn", ["check", ..]) | ("pnpm", ["docs", ..]) => {
                return None;
            }
            ("yarn", ["workspace", _, "run", name, ..] | ["workspace", _, name, ..])
            | ("yarn" | "bun", ["run", name, ..])
            | ("pnpm" | "yarn" | "bun", [name, ..]) => {
                (Tool::Package, Some(*name).filter(|it| self.is_script(it))?)
            }
            ("make", [name, ..]) => (Tool::Make, *name),
            ("just", [name, ..]) => (Tool::Just, name.split("::").next()?),
            _ => return None,
        };
        let is_name = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
            && name.ends_with(|c: char| c.is_ascii_alphanumeric())
            && !ENGLISH.contains(&name)
            && !name
                .split([':', '-', '_'])
                .any(|word| ["foo", "xxx", "my", "your", "script", "name"].contains(&word));
        is_name.then_some((tool, name))
    }

    fn is_script(&self, name: &str) -> bool {
        let is_program = self.dependencies.iter().any(|dependency| tree::name(dependency) == name);
        name.contains(':')
            || (name.split('-').next().is_some_and(|it| SCRIPT_WORDS.contains(&it)) && !is_program)
    }

    /// The one defined name that is a misspelling away, or has the same words.
    fn like(&self, tool: Tool, name: &str) -> Option<&str> {
        let letters = |name: &str| {
            let mut words: Vec<&str> = name.split([':', '-', '_']).collect();
            words.sort_unstable();
            words.concat().replace("format", "fmt")
        };
        let is_like = |other: &&String| {
            letters(other) == letters(name)
                || other.replace([':', '-', '_'], "") == name.replace([':', '-', '_'], "")
                || (name.len() > 4 && strsim::damerau_levenshtein(other, name) == 1)
        };
        match self
            .defined
            .get(&tool)?
            .iter()
            .filter(|it| !it.contains('\0'))
            .filter(is_like)
            .collect::<Vec<_>>()[..]
        {
            [only] => Some(only),
            _ => None,
        }
    }
}

/// Where a command is named, and its words.
type Use<'a> = (&'a Mention<'a>, &'a [String]);

pub(super) fn check(tree: &Tree, mentions: &[Mention]) -> Vec<Finding> {
    let scripts = Scripts::read(tree);
    let mut missing: BTreeMap<(Tool, &str), Vec<Use>> = BTreeMap::new();
    for mention in mentions {
        let Named::Command(words) = &mention.named else { continue };
        let Some((tool, name)) = scripts.missing(words).and_then(|_| scripts.invoked(words)) else {
            continue;
        };
        let given =
            words.windows(2).find(|pair| ["-C", "--dir", "--prefix", "--cwd"].contains(&pair[0].as_str()));
        let is_here = |folder: &String| {
            let folder = folder.trim_start_matches("./").trim_end_matches('/');
            tree.ending_in(folder).any(|it| tree.is_folder(it) && !tree.files.contains(it))
        };
        let is_elsewhere = !mention.after_cd.iter().chain(given.map(|pair| &pair[1])).all(is_here);
        // A skill is often written for any project. Only the repository's own has its sort of names.
        let is_own = mention.document.role == Role::Instructions
            || (scripts.defined.contains_key(&tool) && is_specific(&scripts, mention.document, mentions));
        let is_plausible = scripts.defined.contains_key(&tool) || (tool == Tool::Package || words.len() == 2);
        if is_own && is_plausible && !is_elsewhere && mention.stance() >= Stance::Named {
            missing.entry((tool, name)).or_default().push((mention, words));
        }
    }
    let finding = |((tool, name), uses): ((Tool, &str), Vec<Use>)| {
        let (file, what) = match tool {
            Tool::Package => ("package.json", "script"),
            Tool::Make => ("Makefile", "target"),
            Tool::Just => ("justfile", "recipe"),
        };
        let words = uses[0].1;
        let command = words[..=words.iter().position(|word| word == name).unwrap_or(1)].join(" ");
        let like = scripts.like(tool, name);
        let summary = match like {
            _ if !scripts.defined.contains_key(&tool) => {
                format!("`{command}` cannot run: there is no {file}.")
            }
            Some(like) => format!("`{command}` cannot run: no {file} has that {what}. There is `{like}`."),
            None => format!("`{command}` cannot run: no {file} has that {what}."),
        };
        let edit = |(it, words): &Use| match like {
            Some(like) => {
                let before = &words[words.iter().position(|word| word == name)? - 1];
                let (old, new) = (format!("{before} {name}"), format!("{before} {like}"));
                Some(Edit::new(&it.document.path, Action::Replace { line: it.line(), old, new }))
            }
            None => removal(it.document, it.passage, it.range.start),
        };
        let mut evidence: Vec<_> = uses.iter().map(|(it, _)| it.document.cite(it.line(), name)).collect();
        evidence.dedup();
        Finding::new(Kind::MissingCommand, summary, evidence).with_edits(uses.iter().filter_map(edit))
    };
    missing.into_iter().map(finding).collect()
}

/// Whether a document is this repository's own: it lies among the agent files, nearly all the commands that it runs are
/// defined here, and few other repositories would define one of them.
fn is_specific(scripts: &Scripts, document: &Document, mentions: &[Mention]) -> bool {
    let (mut defined, mut missing) = (BTreeSet::new(), BTreeSet::new());
    for mention in mentions.iter().filter(|it| std::ptr::eq(it.document, document)) {
        if let Named::Command(words) = &mention.named {
            let names = if scripts.missing(words).is_some() { &mut missing } else { &mut defined };
            names.extend(scripts.invoked(words).map(|(_, name)| name));
        }
    }
    agent_place(&document.path).is_some()
        && defined.len() >= 2 * missing.len()
        && defined.iter().any(|name| !name.split([':', '-']).all(|word| SCRIPT_WORDS.contains(&word)))
}
