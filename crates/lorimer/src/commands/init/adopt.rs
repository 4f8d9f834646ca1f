//! Finds a repository's agent files, and works out the settings that make them the harness where they lie.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use clap::ValueEnum;
use lorimer_core::config::Config;
use lorimer_core::harness::SPEC_FILE;
use lorimer_core::toml_file::TomlFile;
use lorimer_core::{InputError, decode, text};
use lorimer_engine::Project;
use lorimer_history::{AGENT_NAMES, Repository, agent_place};
use regex::Regex;

use super::runner::{Cli, Runner};
use super::settings::put;

/// One person's settings, and what the CLIs keep for themselves beside the agent files.
const PERSONAL: [&str; 8] = [
    ".claude/worktrees",
    ".claude/projects",
    ".claude/todos",
    ".claude/agent-memory-local",
    ".codex/sessions",
    ".codex/log",
    ".codex/history.jsonl",
    ".opencode/package-lock.json",
];
/// The files in which people write the tokens of MCP servers and providers.
const SETTINGS: [&str; 7] = [
    ".mcp.json",
    "opencode.json",
    "opencode.jsonc",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
    ".claude/settings.json",
    ".codex/config.toml",
];
/// How far into an agent folder links are looked for.
const LINK_DEPTH: usize = 4;

/// A value that is written out under a name such as `API_KEY`, in a header, or in an address.
static CREDENTIAL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let name = r"(?i:token|secret|password|passwd|[_-]key|apikey|authorization)";
    let value = r"[^\x22'$\{\s][^\x22'$\{]{7,}";
    let named = format!(r"{name}[\x22']?\s*(?:[:=,]\s*[\x22']|=){value}[\x22']");
    let header = format!(r"(?:{name}:\s*(?:Basic\s+)?|Bearer\s+)[A-Za-z0-9_.~+/=-]{{16}}");
    Regex::new(&format!(r"{named}|{header}|://[^/\s:@$]+:[^/\s@$\{{]+@")).ok()
});

/// Which of a repository's files make the harness, and which CLI reads them.
pub struct Adoption {
    pub cli: Cli,
    /// The agent files and folders that exist and were taken.
    pub found: Vec<String>,
    pub include: Vec<String>,
    pub pinned: Vec<String>,
    warnings: Vec<String>,
}

impl Adoption {
    pub fn of(repository: &Repository, asked: Option<Runner>) -> Result<Self, InputError> {
        let (root, found, asked) = (repository.root(), places(repository)?, asked.and_then(Runner::cli));
        let spec = root.join(SPEC_FILE);
        if !spec.exists() {
            return Ok(adopt(root, &found, asked.unwrap_or_else(|| Cli::fitting(root, &found))));
        }
        let keys: toml::Table = TomlFile::read(&spec)?.parse()?;
        let named = keys.get("runner").and_then(|name| Runner::from_str(name.as_str()?, false).ok()?.cli());
        let cli = named.filter(|named| asked.is_none_or(|asked| asked == *named)).ok_or_else(|| {
            let wanted = asked.map_or("an agent CLI", Cli::name);
            let remedy = "Change its `runner`, or move it aside.";
            InputError::new(format!("it is here already, and its runner is not {wanted}"), remedy)
                .in_file(spec)
        })?;
        Ok(adopt(root, &found, cli))
    }

    /// Writes `harness.toml` if it is missing, and reads the harness as every command will. Returns the warnings.
    pub fn settle(&self, config: &Config) -> Result<Vec<String>, InputError> {
        let spec = config.root.join(SPEC_FILE);
        let is_new = !spec.exists();
        if is_new {
            put(&spec, &self.cli.spec())?;
        }
        let read = Project::read_without_copies(config, &config.harness_folder(), &[]);
        let (_, warnings) = read.inspect_err(|_| drop(is_new.then(|| fs::remove_file(&spec))))?;
        let mut warnings = [self.warnings.clone(), warnings].concat();
        if !self.cli.is_installed() {
            let name = self.cli.name();
            warnings.push(format!("`{name}` is not on PATH. `lorimer check` says how to install it"));
        }
        Ok(warnings)
    }

    /// Ends a sentence that begins "Wrote lorimer.toml and".
    pub fn summary(&self) -> String {
        let files = match &self.found[..] {
            [] => format!("no agent files yet, so a search may start {}", self.cli.own().join(", ")),
            found => text::one_line(&found.join(", "), 300),
        };
        format!("{SPEC_FILE}.\nHarness: {files}; run by {}.", self.cli.name())
    }
}

/// The agent files and folders of a repository. Those at the top count even if git ignores them.
pub fn places(repository: &Repository) -> Result<BTreeSet<String>, InputError> {
    let files = repository.files()?;
    let places = files.iter().filter_map(|file| agent_place(file)).chain(AGENT_NAMES);
    Ok(places.filter(|place| repository.root().join(place).exists()).map(str::to_owned).collect())
}

fn adopt(root: &Path, found: &BTreeSet<String>, cli: Cli) -> Adoption {
    let (mut left_out, mut pinned, mut warnings) = (Vec::new(), vec![SPEC_FILE.to_owned()], Vec::new());
    // A file that has two names is taken once, by the name that the CLI reads. Otherwise an editor could change
    // one and not the other, which no `apply` could write back.
    let mut names = BTreeMap::new();
    for link in found.iter().flat_map(|place| links(root, place, LINK_DEPTH)) {
        let Ok(real) = root.join(&link).canonicalize() else {
            warnings.push(format!("{link} is left out of the harness: it is a broken link"));
            left_out.push(link);
            continue;
        };
        match real.strip_prefix(root).ok().and_then(Path::to_str) {
            None => {
                warnings.push(format!("{link} leads out of the repository, so it is pinned"));
                pinned.push(link);
            }
            Some(target) if agent_place(target).is_some() => {
                let kept = names.entry(target.to_owned()).or_insert_with(|| target.to_owned());
                let is_better = rank(cli, &link) < rank(cli, kept);
                left_out.push(if is_better { std::mem::replace(kept, link) } else { link });
            }
            Some(_) => {}
        }
    }
    for place in found {
        let above = &place[..place.len() - name(place).len()];
        let here = |path: &&&str| path.split('/').next() == Some(name(place));
        let personal = PERSONAL.iter().filter(here).map(|path| format!("{above}{path}"));
        // A CLI makes its folder of worktrees at any time, and each is a whole checkout.
        left_out.extend(personal.filter(|path| root.join(path).exists() || path.ends_with("worktrees")));
        for path in SETTINGS.iter().filter(here).map(|path| format!("{above}{path}")) {
            let text = decode::lossy(&fs::read(root.join(&path)).unwrap_or_default());
            if CREDENTIAL.as_ref().is_some_and(|credential| credential.is_match(&text)) {
                warnings.push(format!(
                    "{path} is left out of the harness: it seems to hold a credential. If it does not, or once it \
                     names a variable in its place, fix `include` in lorimer.toml"
                ));
                left_out.push(path);
            }
        }
    }

    let taken: Vec<String> = found.iter().filter(|place| !left_out.contains(place)).cloned().collect();
    // A change to a file that the CLI does not read would be applied without ever having been tested.
    pinned.extend(taken.iter().filter(|place| !is_read(root, place, cli, &taken)).cloned());
    for place in taken.iter().filter(|place| is_nested_set_up(place) && rank(cli, place) < usize::MAX) {
        warnings.push(format!("{place} is pinned and not loaded: below the top, only instructions are"));
    }
    let open = cli.own().iter().map(|name| (*name).to_owned()).filter(|name| !found.contains(name));
    let whole = taken.iter().cloned().chain(open).collect::<BTreeSet<_>>();
    let mut include: Vec<String> = whole.iter().map(|place| pattern(place)).collect();
    include.push(pattern(SPEC_FILE));
    let inner = left_out.iter().filter(|path| !found.contains(*path));
    include.extend(inner.map(|path| format!("!{}", pattern(path))).chain(["!*.local.*".to_owned()]));
    let pinned = pinned.iter().map(|path| pattern(path)).collect();
    Adoption { cli, found: taken, include, pinned, warnings }
}

fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Lower for a place that the CLI looks in first.
fn rank(cli: Cli, path: &str) -> usize {
    let place = name(agent_place(path).unwrap_or(path));
    cli.own().iter().chain(cli.borrowed()).position(|known| *known == place).unwrap_or(usize::MAX)
}

fn is_read(root: &Path, place: &str, cli: Cli, taken: &[String]) -> bool {
    let first = format!("{}{}", &place[..place.len() - name(place).len()], cli.own()[0]);
    let is_second = name(place).ends_with(".md") && first != place;
    if is_second && taken.contains(&first) {
        // The first masks the second, unless it points there.
        return decode::lossy(&fs::read(root.join(first)).unwrap_or_default()).contains(name(place));
    }
    rank(cli, place) < usize::MAX && !is_nested_set_up(place)
}

/// Skills and settings below the top of a repository, which no runner installs.
fn is_nested_set_up(place: &str) -> bool {
    place.contains('/') && !place.ends_with(".md")
}

fn links(root: &Path, path: &str, depth: usize) -> Vec<String> {
    if root.join(path).is_symlink() {
        return vec![path.to_owned()];
    }
    let is_closed =
        depth == 0 || name(path) == "node_modules" || PERSONAL.iter().any(|it| path.ends_with(it));
    let entries = fs::read_dir(root.join(path)).into_iter().filter(|_| !is_closed).flatten().flatten();
    let names: BTreeSet<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.iter().flat_map(|name| links(root, &format!("{path}/{name}"), depth - 1)).collect()
}

/// The pattern that matches one path, and all below it.
fn pattern(path: &str) -> String {
    let escape = |c: char| if "*?[]{}\\".contains(c) { format!("\\{c}") } else { c.to_string() };
    format!("/{}", path.chars().map(escape).collect::<String>())
}
