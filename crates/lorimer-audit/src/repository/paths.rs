//! Files and folders that an agent file names and the repository lacks.

use std::collections::BTreeMap;

use serde_json::Value;

use super::context::Stance;
use super::mentions::{Mention, Named, Written};
use super::path_names::PathName;
use super::removal;
use crate::agent_files::{AgentFiles, Role};
use crate::edit::{Action, Edit};
use crate::finding::{Evidence, Finding, Kind};
use crate::tree::{self, Tree};

/// What starts with one of these is a path even with no extension. `docs/typo` and `test/login` may be branches.
const SOURCE_FOLDERS: [&str; 8] = ["src", "packages", "crates", "apps", "internal", "cmd", "pkg", "scripts"];
/// A skill's own files, by the Agent Skills convention.
const SKILL_FOLDERS: [&str; 3] = ["scripts/", "references/", "assets/"];
/// Git is asked about at most this many files that a missing one may have become.
const MAX_NAMESAKES: usize = 20;
const HOOK_FILES: [&str; 2] = [".claude/settings.json", ".codex/hooks.json"];

/// A path that a mention names, and whether it is there.
struct Checked<'a> {
    mention: &'a Mention<'a>,
    written: Written,
    name: PathName,
    /// The paths from the top that it could mean.
    places: Vec<String>,
    exists: bool,
}

pub(super) fn check(tree: &Tree, mentions: &[Mention]) -> Vec<Finding> {
    let checked: Vec<Checked> = mentions.iter().filter_map(|mention| Checked::of(tree, mention)).collect();
    let mut missing: Vec<&Checked> =
        checked.iter().filter(|it| !it.exists && it.is_meant(tree, &checked)).collect();
    // What code names, it may make. A bare name that git once had may be such a file too.
    let is_doubtful =
        |it: &&&Checked| !it.is_exact() && (!it.name.has_folder() || it.deletion(tree).is_none());
    let doubtful = missing.iter().filter(is_doubtful);
    let in_code = tree.named_in_code(&doubtful.map(|it| it.name.path.as_str()).collect::<Vec<_>>());
    missing.retain(|it| !in_code.contains(it.name.path.as_str()));
    // A missing folder of a diagram stands for all that is drawn in it.
    let is_under = |it: &Checked, other: &Checked| {
        std::ptr::eq(it.mention.passage, other.mention.passage)
            && it.name.path.starts_with(&format!("{}/", other.name.path))
    };
    let mut by_path: BTreeMap<&str, Vec<&Checked>> = BTreeMap::new();
    for &it in missing.iter().filter(|it| !missing.iter().any(|other| is_under(it, other))) {
        by_path.entry(&it.name.path).or_default().push(it);
    }
    by_path.into_values().map(|uses| finding(tree, &uses)).collect()
}

impl<'a> Checked<'a> {
    fn of(tree: &Tree, mention: &'a Mention<'a>) -> Option<Self> {
        let Named::Path(text, written) = &mention.named else { return None };
        let (name, written, document) = (PathName::of(text, *written)?, *written, mention.document);
        // Most code spans are identifiers.
        if !(name.is_file || name.is_folder || name.has_folder() || written == Written::Diagram) {
            return None;
        }
        let own = || document.names.iter().chain([&document.path]).map(|path| tree::parent(path));
        let mut folders: Vec<String> = own().flat_map(tree::ancestors).map(str::to_owned).collect();
        if written == Written::Import {
            folders = own().map(str::to_owned).collect();
        }
        if let Some(folder) = &mention.after_cd {
            let inner: Vec<String> = folders.iter().filter_map(|above| tree::join(above, folder)).collect();
            // What follows a `cd` to some other place is not of this repository.
            inner.iter().find(|folder| tree.is_folder(folder))?;
            folders.extend(inner);
        }
        let places: Vec<String> =
            folders.iter().filter_map(|folder| tree::join(folder, &name.path)).collect();
        let is_anywhere = |path: &String| tree.ending_in(path.trim_start_matches("../")).next().is_some();
        let exists = (written != Written::Import && name.spellings().iter().any(is_anywhere))
            || places.iter().any(|place| tree.has(place));
        let is_unknown = |place: &String| tree.is_ignored(place) || tree.is_in_submodule(place);
        let can_tell = exists || !(places.is_empty() || places.iter().any(is_unknown));
        can_tell.then_some(Self { mention, written, name, places, exists })
    }

    /// Whether it can only be a path from the document's own folder.
    fn is_exact(&self) -> bool {
        matches!(self.written, Written::Link | Written::Import)
    }

    fn deletion<'t>(&self, tree: &'t Tree) -> Option<(&'t str, &'t str)> {
        let is_specific = self.name.has_folder() || self.name.is_file;
        let mut exact = tree.deletions(|path| self.places.iter().any(|place| place == path));
        let mut alike = tree.deletions(|path| is_specific && tree::ends_in(path, &self.name.path));
        // A name that many files had is that of a kind of file.
        exact.next().or_else(|| alike.next().filter(|first| alike.all(|other| other.1 == first.1)))
    }

    /// Whether the text means that this path, which is not there, is a path of this repository today.
    fn is_meant(&self, tree: &Tree, all: &[Checked]) -> bool {
        let (PathName { path, is_folder, is_file, is_rooted }, stance) = (&self.name, self.mention.stance());
        let (first, has_folder) = (path.split('/').next().unwrap_or_default(), self.name.has_folder());
        let start = |place: &String| Some(format!("{}{first}", place.strip_suffix(path.as_str())?));
        let is_anchored = has_folder && self.places.iter().filter_map(start).any(|it| tree.is_folder(&it));
        match self.written {
            Written::Import => return *is_file && (path.ends_with(".md") || is_anchored),
            _ if stance == Stance::Absent => return false,
            _ if *is_rooted && !(is_anchored && (*is_file || *is_folder)) => return false,
            Written::Link if *is_file || *is_folder => return stance > Stance::Example && self.is_own(all),
            Written::Diagram
                if !self.is_mostly_there(all, |it| std::ptr::eq(it.passage, self.mention.passage)) =>
            {
                return false;
            }
            _ => {}
        }
        let is_shaped =
            *is_file || *is_folder || (has_folder && SOURCE_FOLDERS.contains(&first) && !path.contains('.'));
        // A hidden folder is some tool's, which makes it when it is needed.
        let is_hidden = !is_file && path.starts_with('.');
        if path.starts_with("..") || is_hidden || !is_shaped || !self.is_own(all) {
            return false;
        }
        let is_run = self.written == Written::Script;
        if self.deletion(tree).is_some() {
            // A bare name may be any file's, and only happen to have been one of this repository's.
            return has_folder
                || is_run
                || (stance > Stance::Example && (*is_file || self.written == Written::Diagram));
        }
        // Instructions that some tool keeps in a folder of its own say how any project may look.
        let home = &self.mention.document.path;
        let is_a_tools = home.starts_with('.') && lorimer_history::agent_place(home).is_none();
        let is_short_for_another = tree.named(tree::name(path)).any(|other| is_abbreviation(path, other));
        let has_parent = self.places.iter().any(|place| tree.is_folder(tree::parent(place)));
        // People copy the paths that they mean from real files, so one that git never had needs more to speak for it.
        let is_likely = !is_short_for_another
            && (is_run || stance == Stance::Directed || (has_parent && self.name.is_source()));
        match self.written {
            _ if stance == Stance::Example || is_a_tools || (tree.has_history() && !is_likely) => false,
            // A drawing is as often of how a folder should look.
            Written::Argument | Written::Diagram => false,
            _ if !has_folder => {
                let is_reading = stance == Stance::Directed && path.ends_with(".md");
                *is_file && (is_run || (is_reading && self.mention.document.role == Role::Instructions))
            }
            // Where more than the last folder is missing, one of them is likely a placeholder.
            _ if !is_file => has_parent,
            _ if is_anchored => true,
            _ => !is_short_for_another && (is_run || stance == Stance::Directed || first == "src"),
        }
    }

    /// Whether its document speaks of this repository. A skill or a command is often written for any.
    fn is_own(&self, all: &[Checked]) -> bool {
        let (document, path) = (self.mention.document, &self.name.path);
        let is_bundled = self.written == Written::Link || SKILL_FOLDERS.iter().any(|it| path.starts_with(it));
        document.role == Role::Instructions
            || (document.role == Role::Skill && is_bundled)
            || self.is_mostly_there(all, |it| std::ptr::eq(it.document, document))
    }

    /// Whether most of the paths with a folder that some mentions name exist.
    fn is_mostly_there(&self, all: &[Checked], is_among: impl Fn(&Mention) -> bool) -> bool {
        let is_telling =
            |it: &&Checked| it.written == Written::Diagram || (it.name.has_folder() && it.name.is_file);
        let among = all.iter().filter(|it| is_among(it.mention)).filter(is_telling);
        let (there, total) =
            among.fold((0, 0), |(there, total), it| (there + usize::from(it.exists), total + 1));
        2 * there > total
    }
}

/// Whether `short` is `whole` with some folders left out, as `core/types.ts` is of `packages/core/src/types.ts`.
fn is_abbreviation(short: &str, whole: &str) -> bool {
    let mut parts = whole.split('/');
    short.split('/').all(|wanted| parts.any(|part| part == wanted))
}

fn finding(tree: &Tree, uses: &[&Checked]) -> Finding {
    let (first, path) = (uses[0], &uses[0].name.path);
    let (deletion, moved) = (first.deletion(tree), successor(tree, first));
    let mut summary = match first.written {
        Written::Import => format!("`@{path}` imports nothing: there is no such file."),
        _ => format!("`{path}` does not exist."),
    };
    summary.extend(deletion.map(|(commit, _)| format!(" Commit {commit} moved or deleted it.")));
    summary.extend(moved.map(|moved| format!(" There is `{moved}`.")));
    let edit = |it: &&Checked| {
        let Mention { document, passage, range, .. } = it.mention;
        match (moved, it.written) {
            (_, Written::Diagram) => None,
            (None, _) => removal(document, passage, range.start),
            (Some(moved), _) => {
                let (line, own) = (it.mention.line(), tree::parent(&document.path));
                let new = match it.is_exact() && !own.is_empty() && !it.name.is_rooted {
                    true => moved.strip_prefix(own)?.strip_prefix('/')?,
                    false => Some(moved).filter(|_| it.mention.after_cd.is_none())?,
                };
                let Named::Path(text, _) = &it.mention.named else { return None };
                let old = text.split(['#', ':']).next()?.to_owned();
                let new = old.replacen(path.as_str(), new, 1);
                Some(Edit::new(&document.path, Action::Replace { line, old, new }))
            }
        }
    };
    let cite = |it: &&Checked| it.mention.document.cite(it.mention.line(), tree::name(path));
    let mut evidence: Vec<Evidence> = uses.iter().map(cite).collect();
    evidence.dedup();
    Finding::new(Kind::MissingPath, summary, evidence).with_edits(uses.iter().filter_map(edit))
}

/// Where it most likely is now: what git says it was renamed to, the only file beside it with another extension, or the only one with its name.
fn successor<'t>(tree: &'t Tree, it: &Checked) -> Option<&'t str> {
    let renamed = it.deletion(tree).filter(|_| it.name.is_file);
    if let Some(renamed) = renamed.and_then(|(commit, path)| tree.renamed_by(commit, path)) {
        return Some(renamed);
    }
    let name = tree::name(&it.name.path);
    let stem =
        |name: &str| name.rsplit_once('.').map_or(name, |(stem, _)| stem).to_lowercase().replace('_', "-");
    let beside = it.places.iter().flat_map(|place| {
        let folder = tree::parent(place).to_owned();
        let inside = tree.files.range(folder.clone()..).take_while({
            let folder = folder.clone();
            move |file| file.starts_with(&folder)
        });
        inside.filter(move |file| tree::parent(file) == folder && stem(tree::name(file)) == stem(name))
    });
    let only = |mut paths: Vec<&'t str>| {
        paths.sort_unstable();
        paths.dedup();
        paths.first().copied().filter(|_| paths.len() == 1)
    };
    let is_common = ["index", "main", "mod", "readme", "skill", "types", "utils", "config", "settings"]
        .contains(&stem(name).as_str());
    let deletion = it.deletion(tree);
    let is_the_same = |other: &&str| match deletion {
        Some((commit, _)) => tree.was_added_by(commit, other),
        None => !is_common && !other.starts_with('.'),
    };
    let namesakes = tree.named(name).filter(|other| tree.is_folder(other) != it.name.is_file);
    let are_few = tree.named(name).count() <= MAX_NAMESAKES;
    let namesakes = namesakes.filter(|other| are_few && is_the_same(other));
    only(beside.filter(|_| it.name.is_file).map(String::as_str).collect())
        .or_else(|| only(namesakes.collect()))
}

pub(super) fn broken_links(tree: &Tree, files: &AgentFiles) -> impl Iterator<Item = Finding> {
    let is_tracked = |(link, target): &&(String, String)| {
        let place = tree::join(tree::parent(link), target).filter(|_| !target.starts_with('/'));
        place.is_some_and(|place| {
            !tree.is_ignored(&place) && !tree.is_in_submodule(&place) && !place.contains("node_modules")
        })
    };
    files.broken_links.iter().filter(is_tracked).map(|(link, target)| {
        let evidence =
            Evidence { file: link.clone(), line: None, session: None, step: None, quote: target.clone() };
        let kind = if link.contains("/skills") { Kind::BrokenSkill } else { Kind::MissingPath };
        Finding::new(kind, format!("`{link}` is a link to `{target}`, which does not exist."), vec![evidence])
    })
}

/// Scripts that hooks run from the project's own folder.
pub(super) fn missing_hooks(tree: &Tree) -> Vec<Finding> {
    let mut findings = Vec::new();
    for file in HOOK_FILES {
        let text = tree.text(file);
        let settings: Value = serde_json::from_str(&text).unwrap_or_default();
        let groups =
            settings["hooks"].as_object().into_iter().flat_map(|it| it.values()).filter_map(Value::as_array);
        let hooks = groups.flatten().filter_map(|group| group["hooks"].as_array()).flatten();
        // A longer script may test for the file first.
        let commands =
            hooks.filter_map(|hook| hook["command"].as_str()).filter(|it| !it.contains(['&', '|', ';']));
        for word in commands
            .flat_map(|it| it.split_whitespace().take(3))
            .map(|word| word.replace(['"', '{', '}'], ""))
        {
            let path = word.trim_start_matches("$CLAUDE_PROJECT_DIR/").trim_start_matches("./");
            let name = PathName::of(path, Written::Script)
                .filter(|it| it.has_folder() && it.is_file && !it.is_rooted);
            let line = text.lines().position(|line| line.contains(path));
            let is_missing =
                name.is_some() && !path.starts_with("..") && !tree.has(path) && !tree.is_ignored(path);
            let summary = format!("A hook runs `{path}`, which does not exist.");
            if is_missing && findings.iter().all(|it: &Finding| it.summary != summary) {
                let (file, line, quote) = (file.to_owned(), line.map(|place| place + 1), path.to_owned());
                let evidence = Evidence { file, line, session: None, step: None, quote };
                findings.push(Finding::new(Kind::MissingPath, summary, vec![evidence]));
            }
        }
    }
    findings
}
