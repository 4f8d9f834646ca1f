//! Finds a Python function and the files that it needs, by reading alone: importing it could do anything.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use lorimer_core::harness::{self, Filter};
use lorimer_core::{InputError, decode, nearest};
use regex::Regex;

use super::read;

/// Where projects keep their packages.
const BASES: [&str; 3] = [".", "src", "lib"];
/// More than this is data and not a prompt, and every candidate would carry a copy.
const MAX_DATA_BYTES: usize = 4 << 20;
/// Variables that a program has in the sandbox.
const GIVEN: [&str; 6] = ["OPENAI_", "ANTHROPIC_", "LORIMER_", "HOME", "PATH", "TMPDIR"];

pub(super) struct Function {
    pub module: String,
    /// The folder that `module` is imported from, relative to the project.
    pub base: String,
    pub name: String,
    /// Such as `.run`, or nothing.
    pub members: String,
    pub is_class: bool,
    pub file: PathBuf,
}

impl Function {
    pub fn find(given: &str, root: &Path) -> Result<Self, InputError> {
        let is_dotted = |text: &str| text.split('.').all(is_identifier);
        let Some((place, path)) = given.rsplit_once(':').filter(|(_, path)| is_dotted(path)) else {
            let remedy = "Write it like my_agent.core:answer, or agent.py:answer.";
            return Err(InputError::new(format!("`{given}` does not name a module and a function"), remedy));
        };
        let (base, module) = match place.strip_suffix(".py") {
            Some(_) => module_of(&root.join(place), root),
            None => BASES
                .iter()
                .find(|base| file_of(&root.join(base), place).is_some())
                .map(|base| ((*base).to_owned(), place.to_owned())),
        }
        .ok_or_else(|| {
            let remedy = "Run `init` in the project's top folder, or give the file: path/to/agent.py:answer.";
            InputError::new(format!("there is no module `{place}` in {}", root.display()), remedy)
        })?;
        let Some(file) = file_of(&root.join(&base), &module).filter(|_| is_dotted(&module)) else {
            let remedy = "Rename it, with letters, digits and `_` alone.";
            return Err(InputError::new(format!("Python cannot import `{place}`"), remedy));
        };

        let (name, members) = path.split_at(path.find('.').unwrap_or(path.len()));
        let source = read(&file);
        if captures(&format!(r"\b({name})\b|(import \*)"), &source).is_empty() {
            let defined = captures(r"(?m)^(?:async def|def|class) (\w+)", &source);
            let remedy = match nearest(name, defined.iter().map(String::as_str)) {
                Some(best) => format!("Did you mean {place}:{best}?"),
                None => "Name a function that takes the task's text and returns the answer.".to_owned(),
            };
            return Err(InputError::new(format!("it has no `{name}`"), remedy).in_file(file));
        }
        let is_class = !captures(&format!(r"(?m)^class ({name})\b"), &source).is_empty();
        if is_class && members.is_empty() {
            let remedy = format!("Name the method too, as in {place}:{name}.run.");
            return Err(InputError::new(format!("`{name}` is a class"), remedy).in_file(file));
        }
        let file = file.components().collect();
        Ok(Self { module, base, name: name.to_owned(), members: members.to_owned(), is_class, file })
    }

    /// Fills in an adapter's template, which imports the function as `alias`.
    pub fn fill(&self, template: &str, alias: &str) -> String {
        let Self { module, name, members, is_class, .. } = self;
        let values = [
            ("@NAME@", format!("{module}:{name}{members}")),
            ("@MODULE@", module.clone()),
            ("@IMPORTED@", name.clone()),
            ("@CALLED@", format!("{alias}{}{members}", if *is_class { "()" } else { "" })),
        ];
        values.iter().fold(template.to_owned(), |text, (mark, value)| text.replace(mark, value))
    }
}

fn file_of(base: &Path, module: &str) -> Option<PathBuf> {
    let path = base.join(module.replace('.', "/"));
    [path.join("__init__.py"), path.with_extension("py")].into_iter().find(|file| file.is_file())
}

/// The folder that a file is imported from, and its name there.
fn module_of(file: &Path, root: &Path) -> Option<(String, String)> {
    let file = file.canonicalize().ok()?;
    let base =
        file.ancestors().skip(1).find(|folder| *folder == root || !folder.join("__init__.py").is_file())?;
    let module = file.strip_prefix(base).ok()?.with_extension("").to_str()?.replace('/', ".");
    let base = base.strip_prefix(root).ok()?.to_str()?;
    Some((
        if base.is_empty() { "." } else { base }.to_owned(),
        module.trim_end_matches(".__init__").to_owned(),
    ))
}

/// What of the project a function uses.
#[derive(Default)]
pub(super) struct Needs {
    /// Its package, the project's modules that this imports, and the files that they name.
    pub paths: BTreeSet<String>,
    /// The entries of the project's top folder that its code names as paths.
    pub linked: BTreeSet<String>,
    pub imports_package: bool,
    pub warnings: Vec<String>,
}

impl Needs {
    /// What is in `kept_out` has to do with the tasks, so no folder that holds it is taken.
    pub fn of(function: &Function, root: &Path, kept_out: &[&Path]) -> Self {
        let (mut needs, mut code) = (Self::default(), String::new());
        let base: PathBuf = root.join(&function.base).components().collect();
        let mut unread: Vec<String> = function.module.split('.').take(1).map(str::to_owned).collect();
        while let Some(name) = unread.pop() {
            let module = base.join(format!("{name}.py"));
            let path = if module.is_file() { module } else { base.join(name) };
            if needs.paths.contains(&relative(&path, root)) {
                continue;
            }
            let sources: Vec<String> = files(&path, "py").unwrap_or_default();
            if !sources.is_empty() {
                needs.paths.insert(relative(&path, root));
                let source = sources.join("\n");
                let imports =
                    captures(r"(?m)^\s*(?:from\s+(\w+)[\w.]*\s+import\b|import\s+([\w., ]+))", &source);
                let names = imports.iter().flat_map(|names| names.split(','));
                unread.extend(
                    names
                        .filter_map(|name| name.trim().split(['.', ' ']).next())
                        .filter(|it| !it.is_empty())
                        .map(Into::into),
                );
                code += &source;
            }
        }

        // A bare word in quotes is as likely a dictionary's key, so it counts only where a path is being built.
        let quoted = r#"["'](?:\./)?(\w[\w.-]*)/|["'](\w[\w-]*\.[\w.]+)["']|(?:/ *|Path\(|join\([^"'\n]*)["'](\w[\w.-]*)["']"#;
        let kept_out: Vec<PathBuf> = kept_out.iter().filter_map(|path| path.canonicalize().ok()).collect();
        for name in captures(quoted, &code) {
            let found = [root.join(&name), base.join(&name)].into_iter().find(|path| path.exists());
            if let Some(path) = found.filter(|path| needs.take(path, root, &kept_out)) {
                needs.linked.extend((path == root.join(&name)).then_some(name));
            }
        }
        needs.imports_package = !captures(r"(?m)^\s*(?:from|import) (lorimer)\b", &code).is_empty();
        let mut variables = captures(r#"(?:environ\[|environ\.get\(|getenv\()\s*["'](\w+)"#, &code);
        let set =
            captures(r#"environ\[\s*["'](\w+)["']\s*\]\s*=[^=]|environ\.setdefault\(\s*["'](\w+)"#, &code);
        variables.retain(|name| !set.contains(name) && !GIVEN.iter().any(|given| name.starts_with(given)));
        if !variables.is_empty() {
            needs.warnings.push(format!(
                "the agent reads {}, and the sandbox inherits no variable. Declare a service's address and token \
                 under [services] in lorimer.toml, and set others in harness.toml: command = [\"env\", \"NAME=value\", ...]",
                Vec::from_iter(variables).join(", ")
            ));
        }
        needs
    }

    /// Adds a file or folder that the code names. Returns whether the harness holds it, or part of it.
    fn take(&mut self, path: &Path, root: &Path, kept_out: &[PathBuf]) -> bool {
        let name = relative(path, root);
        if self.paths.iter().any(|known| Path::new(known).starts_with(&name)) {
            return true;
        }
        let is_small =
            files(path, "").is_some_and(|all| all.iter().map(String::len).sum::<usize>() <= MAX_DATA_BYTES);
        let why = match () {
            () if kept_out.iter().any(|it| it.starts_with(path)) => {
                "holds the tasks. List under `include` what else it needs there"
            }
            () if !is_small => "is large. List it as `read` under [sandbox], and open it by its full path",
            () => return self.paths.insert(name),
        };
        self.warnings
            .push(format!("the agent names {name}, which is left out of the harness since it {why}"));
        false
    }
}

/// The text of a file, or of each file in a folder whose name ends so. `None` if no harness could hold them.
fn files(path: &Path, ending: &str) -> Option<Vec<String>> {
    if path.is_file() {
        return (path.metadata().ok()?.len() <= harness::MAX_BYTES).then(|| vec![read(path)]);
    }
    let filter = Filter { trusted: true, ..Filter::default() };
    let only = Vec::from_iter((!ending.is_empty()).then(|| format!("*.{ending}")));
    let loaded = harness::load_included(path, &filter, &only).ok()?;
    Some(loaded.harness.files().values().map(|file| decode::lossy(&file.bytes)).collect())
}

/// What the groups of `pattern` match in `text`.
fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    let Ok(pattern) = Regex::new(pattern) else { return BTreeSet::new() };
    let groups =
        |found: regex::Captures| found.iter().skip(1).flatten().next().map(|it| it.as_str().to_owned());
    pattern.captures_iter(text).filter_map(groups).collect()
}

fn relative(path: &Path, root: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned()
}

fn is_identifier(word: &str) -> bool {
    word.starts_with(|c: char| !c.is_numeric()) && word.chars().all(|c| c.is_alphanumeric() || c == '_')
}
