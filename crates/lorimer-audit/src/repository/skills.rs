//! Which CLIs load each skill, and why one does not.
//!
//! The rules are what Claude Code 2.1, Codex 0.177 and OpenCode 1.19 were seen to do. They ask less than the Agent
//! Skills specification: none minds a long description, a colon in one, or a name that is not its folder's.

use lorimer_core::text::one_line;
use lorimer_core::yaml;
use lorimer_runtime::clis::Cli;
use lorimer_runtime::frontmatter;
use lorimer_runtime::portable::{LISTED_CHARS, SKILL_FILE, is_skill_listed};
use serde_json::{Value, json};

use crate::agent_files::{AgentFiles, Document, HARNESS, Role};
use crate::edit::{Action, Edit};
use crate::finding::{Finding, Kind};
use crate::tree::{self, Tree};

/// A skill, as the CLIs that load it see it.
pub(crate) struct Skill<'a> {
    pub document: &'a Document,
    pub name: String,
    pub description: String,
    /// Those that tell the model of it on every call.
    pub listed_by: Vec<&'static str>,
    flaw: Option<(Flaw, Vec<Cli>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Flaw {
    Misnamed,
    /// It lies in `skills/` itself.
    Loose,
    Nested,
    NoFrontMatter,
    Unclosed,
    /// So many blank lines come before its front matter.
    BlankStart(usize),
    InvalidYaml(String),
    NoDescription,
    ByteOrderMark,
    /// A value is valid only once it is quoted.
    Unquoted(String),
    NoName,
}

impl Flaw {
    fn stops(&self, cli: Cli) -> bool {
        match self {
            Self::Misnamed | Self::Loose => true,
            Self::Nested => cli == Cli::Claude,
            Self::ByteOrderMark => cli == Cli::Codex,
            Self::Unquoted(_) | Self::NoName => cli == Cli::Opencode,
            _ => cli != Cli::Claude,
        }
    }

    /// Claude Code loads such a skill, but with nothing that says when to use it.
    fn loses_description(&self) -> bool {
        matches!(
            self,
            Self::NoFrontMatter
                | Self::Unclosed
                | Self::BlankStart(_)
                | Self::NoDescription
                | Self::InvalidYaml(_)
        )
    }

    fn describe(&self) -> String {
        match self {
            Self::Misnamed => format!("its file is not called {SKILL_FILE}"),
            Self::Loose => "it has no folder of its own".to_owned(),
            Self::Nested => "it is not directly under `skills/`".to_owned(),
            Self::NoFrontMatter => "it has no front matter".to_owned(),
            Self::Unclosed => "its front matter has no closing `---`".to_owned(),
            Self::BlankStart(_) => "its front matter does not start on the first line".to_owned(),
            Self::InvalidYaml(cause) | Self::Unquoted(cause) => {
                format!("its front matter is not valid YAML ({cause})")
            }
            Self::NoDescription => "it has no `description`".to_owned(),
            Self::ByteOrderMark => "it starts with a byte-order mark".to_owned(),
            Self::NoName => "it has no `name`".to_owned(),
        }
    }
}

pub(crate) fn all<'a>(tree: &Tree, files: &'a AgentFiles) -> Vec<Skill<'a>> {
    // A loose file that the instructions point to is read as any other file is.
    let is_pointed_to = |it: &Document| {
        let name = tree::name(&it.path);
        files.documents.iter().any(|other| other.path != it.path && other.text.contains(name))
    };
    let is_meant =
        |it: &&Document| tree::name(&it.path).eq_ignore_ascii_case(SKILL_FILE) || !is_pointed_to(it);
    files.of_role(Role::Skill).filter(is_meant).map(|document| Skill::read(tree, files, document)).collect()
}

impl<'a> Skill<'a> {
    fn read(tree: &Tree, files: &AgentFiles, document: &'a Document) -> Self {
        let (yaml, body) =
            frontmatter::split(&document.text).unwrap_or((String::new(), document.text.clone()));
        let (file, folder) = (tree::name(&document.path), tree::parent(&document.path));
        let own = if file.eq_ignore_ascii_case(SKILL_FILE) {
            tree::name(folder)
        } else {
            file.trim_end_matches(".md")
        };
        let opening =
            || body.lines().map(|line| line.trim_start_matches(['#', ' '])).find(|line| !line.is_empty());
        let description = frontmatter::field(&yaml, "description").or_else(|| opening().map(str::to_owned));
        let is_listed =
            is_skill_listed(&(document.text.clone() + &tree.text(&format!("{folder}/agents/openai.yaml"))));
        let (mut listed_by, mut flaw) = (Vec::new(), None::<(Flaw, Vec<Cli>)>);
        for path in &document.names {
            let flaws = flaws(tree, document, path);
            let reads =
                |cli: &&Cli| cli.skill_folders().iter().any(|folder| path.contains(&format!("{folder}/")));
            for &cli in files.clis.iter().filter(reads) {
                let stopping = flaws.iter().find(|flaw| flaw.stops(cli));
                if stopping.is_none()
                    && is_listed
                    && path.starts_with('.')
                    && !listed_by.contains(&cli.name())
                {
                    listed_by.push(cli.name());
                }
                // A skill that only the user calls needs no description.
                let found = stopping.or(flaws.iter().find(|flaw| is_listed && flaw.loses_description()));
                if let Some(found) = found {
                    let (first, clis) = flaw.get_or_insert_with(|| (found.clone(), Vec::new()));
                    clis.extend((first == found && !clis.contains(&cli)).then_some(cli));
                }
            }
            listed_by.extend(path.starts_with("skills/").then_some(HARNESS));
        }
        Self {
            name: frontmatter::field(&yaml, "name").unwrap_or_else(|| own.to_owned()),
            description: description.unwrap_or_default().chars().take(LISTED_CHARS).collect(),
            document,
            listed_by,
            flaw,
        }
    }

    /// The names by which it is opened.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let folders = self.document.names.iter().map(|path| tree::name(tree::parent(path)));
        folders.chain([self.name.as_str()])
    }

    fn repair(&self, tree: &Tree, flaw: &Flaw) -> Option<Action> {
        let (path, folder) = (&self.document.path, tree::parent(&self.document.path));
        let insert = |line, text| Some(Action::Insert { line, text });
        let description = format!("description: {}", json!(one_line(&self.description, 200)));
        let moved = |to: String| {
            (!tree.has(&to) && self.document.names == [path.clone()]).then_some(Action::Move { to })
        };
        match flaw {
            Flaw::Misnamed => moved(format!("{folder}/{SKILL_FILE}")),
            Flaw::Loose if tree::name(path) != SKILL_FILE => {
                moved(format!("{}/{SKILL_FILE}", path.strip_suffix(".md")?))
            }
            Flaw::NoFrontMatter => insert(1, format!("---\nname: {}\n{description}\n---\n\n", self.name)),
            Flaw::NoDescription if !self.document.text.contains("\ndescription:") => insert(2, description),
            Flaw::NoName if !self.document.text.contains("\nname:") => {
                insert(2, format!("name: {}", self.name))
            }
            Flaw::BlankStart(lines) => Some(Action::Remove { first: 1, last: *lines }),
            Flaw::ByteOrderMark => Some(Action::RemoveByteOrderMark),
            _ => None,
        }
    }
}

/// What is wrong with the skill that is found at `path`, the worst first.
fn flaws(tree: &Tree, document: &Document, path: &str) -> Vec<Flaw> {
    let (mut flaws, text) = (Vec::new(), &document.text);
    let (above, inner) = path.split_once("skills/").unwrap_or_default();
    let is_plugin =
        tree.has(&format!("{above}skills/{}/.claude-plugin", inner.split('/').next().unwrap_or_default()));
    match inner.matches('/').count() {
        0 => flaws.push(Flaw::Loose),
        _ if tree::name(path) != SKILL_FILE => flaws.push(Flaw::Misnamed),
        depth => flaws.extend((depth > 1 && !is_plugin).then_some(Flaw::Nested)),
    }
    let Some((yaml, _)) = frontmatter::split(text) else {
        flaws.push(match text.lines().position(|line| !line.trim().is_empty()) {
            Some(0) if text.starts_with("---") => Flaw::Unclosed,
            Some(blank) if frontmatter::split(text.trim_start()).is_some() => Flaw::BlankStart(blank.max(1)),
            _ => Flaw::NoFrontMatter,
        });
        return flaws;
    };
    let invalid = |yaml: String| {
        let problem = yaml::documents::<Value>(&yaml).err()?.problem;
        Some(one_line(problem.rsplit("YAML: ").next().unwrap_or_default(), 80))
    };
    match (invalid(quoted(&yaml, |_| true)), invalid(quoted(&yaml, |value| value.contains(':')))) {
        (Some(cause), Some(_)) => flaws.push(Flaw::InvalidYaml(cause)),
        (_, cause) => flaws.extend(cause.map(Flaw::Unquoted)),
    }
    flaws.extend(frontmatter::field(&yaml, "description").is_none().then_some(Flaw::NoDescription));
    flaws.extend(document.has_byte_order_mark.then_some(Flaw::ByteOrderMark));
    flaws.extend(frontmatter::field(&yaml, "name").is_none().then_some(Flaw::NoName));
    flaws
}

/// The front matter with some of its bare values quoted, as the CLIs repair it.
fn quoted(yaml: &str, is_chosen: impl Fn(&str) -> bool) -> String {
    let line = |line: &str| match line.split_once(": ").map(|(key, value)| (key, value.trim())) {
        Some((key, value))
            if !value.is_empty() && !value.starts_with(['"', '\'', '|', '>']) && is_chosen(value) =>
        {
            format!("{key}: {}\n", json!(value))
        }
        _ => format!("{line}\n"),
    };
    yaml.lines().map(line).collect()
}

pub(super) fn check(tree: &Tree, files: &AgentFiles) -> Vec<Finding> {
    let finding = |skill: &Skill| {
        let (flaw, clis) = skill.flaw.as_ref()?;
        let mut stopped: Vec<&str> =
            clis.iter().filter(|cli| flaw.stops(**cli)).map(|cli| cli.title()).collect();
        stopped.sort_unstable();
        let (name, cause) = (one_line(&skill.name, 64), flaw.describe());
        let summary = match &stopped[..] {
            [] => format!(
                "The skill `{name}` is malformed: {cause}. Claude Code lists it all the same, and Codex and OpenCode would not load it."
            ),
            _ => format!("The skill `{name}` cannot load in {}: {cause}.", stopped.join(" or ")),
        };
        let line =
            skill.document.text.lines().position(|line| !line.trim().is_empty() && line.trim() != "---");
        let edit = skill.repair(tree, flaw).map(|action| Edit::new(&skill.document.path, action));
        let evidence = skill.document.cite(line.unwrap_or(0) + 1, "");
        Some(Finding::new(Kind::BrokenSkill, summary, vec![evidence]).with_edits(edit))
    };
    all(tree, files).iter().filter_map(finding).collect()
}
