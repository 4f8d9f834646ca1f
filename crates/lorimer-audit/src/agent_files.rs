//! Finds the agent files, and works out which CLI sends which of them with every call.

use std::collections::BTreeSet;
use std::fs;

use lorimer_core::harness::secrets;
use lorimer_core::text::one_line;
use lorimer_core::{Digest, decode};
use lorimer_history::{AGENT_NAMES, agent_place};
use lorimer_runtime::clis::Cli;
use lorimer_runtime::frontmatter;
use lorimer_runtime::portable::{ALWAYS_ON, SKILL_FILE};

use crate::finding::Evidence;
use crate::markdown::{self, Passage};
use crate::tree::{self, MAX_FILE_BYTES, Tree};

/// What reads a harness folder that no agent CLI does.
pub(crate) const HARNESS: &str = "harness";
const CLIS: [Cli; 3] = [Cli::Claude, Cli::Codex, Cli::Opencode];
/// Agent files below these are part of the product, for its users' projects, or are no longer in use.
const UNREAD_FOLDERS: [&str; 10] = [
    "assets",
    "resources",
    "static",
    "public",
    "samples",
    "starters",
    "stubs",
    "__fixtures__",
    "archive",
    "archived",
];
const MAX_DOCUMENTS: usize = 2000;
/// How deep an agent folder is searched, and how far Claude Code follows imports.
const MAX_DEPTH: usize = 5;
const QUOTE_CHARS: usize = 200;

/// The agent files of one folder.
pub(crate) struct AgentFiles {
    pub documents: Vec<Document>,
    /// The CLIs that have a file of their own here, or a transcript.
    pub clis: Vec<Cli>,
    /// Agent files that are links to nothing, with where each leads.
    pub broken_links: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

/// One Markdown file that an agent is given. Links to it are the same document.
pub(crate) struct Document {
    pub path: String,
    /// The paths under which it was found.
    pub names: Vec<String>,
    pub role: Role,
    /// With secrets redacted.
    pub text: String,
    pub passages: Vec<Passage>,
    /// The names of the CLIs that read it, if it is instructions.
    pub readers: BTreeSet<&'static str>,
    /// Instructions apply to work under this folder. `None` if they are read only when asked for.
    pub scope: Option<String>,
    pub has_byte_order_mark: bool,
    /// A hash of its bytes, if it can be edited: it is UTF-8, and holds no key that `apply` would have to store.
    pub digest: Option<Digest>,
    line_starts: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Instructions,
    /// It lies where a skill does, whether or not it loads.
    Skill,
    SubAgent,
    Command,
}

impl AgentFiles {
    /// In a harness folder, the files that every runner is sent count too. `used` are the CLIs that transcripts show.
    pub fn read(tree: &Tree, is_harness: bool, used: &[Cli]) -> Self {
        let places = tree.files.iter().filter_map(|file| agent_place(file)).chain(AGENT_NAMES);
        let places = places.filter(|place| !place.split('/').any(|part| UNREAD_FOLDERS.contains(&part)));
        let places = places.filter(|place| tree.root.join(place).symlink_metadata().is_ok());
        let mut places: Vec<&str> = places.collect::<BTreeSet<_>>().into_iter().collect();
        places.sort_by_key(|place| place.matches('/').count());
        let is_used = |cli: &Cli| {
            used.contains(cli) || places.iter().any(|place| own_names(*cli).contains(&tree::name(place)))
        };
        let clis = CLIS.into_iter().filter(is_used).collect();
        let mut files = Self { documents: Vec::new(), clis, broken_links: Vec::new(), warnings: Vec::new() };
        for place in places {
            match tree::name(place) {
                name if name.ends_with(".md") => files.add_instructions(tree, place),
                _ if tree.is_folder(place) => files.add_folder(tree, place),
                _ => {}
            }
        }
        if is_harness {
            for path in ALWAYS_ON {
                files.add_read(tree, path, HARNESS, Some(""), 0);
            }
            files.add_skills(tree, "skills");
        }
        if files.documents.len() == MAX_DOCUMENTS {
            files.warnings.push(format!("only the first {MAX_DOCUMENTS} agent files are audited"));
        }
        files
    }

    fn add_instructions(&mut self, tree: &Tree, path: &str) {
        let folder = tree::parent(path);
        self.add(tree, path, Role::Instructions);
        for cli in self.clis.clone() {
            // One person's override says nothing of what the team's agents read.
            let mut names = cli.instruction_files().iter().filter(|name| AGENT_NAMES.contains(name));
            let first = names.find(|name| tree.root.join(folder).join(name).exists());
            if first == Some(&tree::name(path)) {
                self.add_read(tree, path, cli.name(), Some(folder), 0);
            }
        }
    }

    fn add_folder(&mut self, tree: &Tree, place: &str) {
        if tree::name(place) == ".claude" {
            let (reader, folder) = (Cli::Claude.name(), tree::parent(place));
            self.add_read(tree, &format!("{place}/CLAUDE.md"), reader, Some(folder), 0);
            for rule in self.markdown_under(tree, &format!("{place}/rules"), MAX_DEPTH) {
                let yaml = frontmatter::split(&tree.text(&rule)).unwrap_or_default().0;
                let is_for_some_paths = ["\npaths:", "\nglobs:"].iter().any(|key| yaml.contains(key));
                self.add_read(tree, &rule, reader, (!is_for_some_paths).then_some(folder), 0);
            }
        }
        self.add_skills(tree, &format!("{place}/skills"));
        for (folder, role) in [("agents", Role::SubAgent), ("commands", Role::Command)] {
            for path in self.markdown_under(tree, &format!("{place}/{folder}"), MAX_DEPTH) {
                self.add(tree, &path, role);
            }
        }
    }

    fn add_skills(&mut self, tree: &Tree, folder: &str) {
        let paths = self.markdown_under(tree, folder, MAX_DEPTH);
        let is_main = |path: &str| tree::name(path).eq_ignore_ascii_case(SKILL_FILE);
        let loading =
            paths.iter().filter(|path| tree::name(path) == SKILL_FILE).map(|path| tree::parent(path));
        let loading: BTreeSet<&str> = loading.filter(|skill| *skill != folder).collect();
        for path in &paths {
            // The other files of a skill are its own affair.
            let own = usize::from(tree::name(path) == SKILL_FILE);
            let is_inner = tree::ancestors(tree::parent(path)).skip(own).any(|above| loading.contains(above));
            let is_loose =
                tree::parent(path) == folder && !tree::name(path).to_lowercase().starts_with("readme");
            if !is_inner && (is_main(path) || is_loose) && agent_place(tree::name(path)).is_none() {
                self.add(tree, path, Role::Skill);
            }
        }
    }

    /// Adds instructions that `reader` is sent, with what they import.
    fn add_read(&mut self, tree: &Tree, path: &str, reader: &'static str, scope: Option<&str>, depth: usize) {
        let Some(document) = self.add(tree, path, Role::Instructions) else { return };
        if !document.readers.insert(reader) {
            return;
        }
        document.scope =
            document.scope.take().into_iter().chain(scope.map(str::to_owned)).min_by_key(String::len);
        if reader != Cli::Claude.name() || depth == MAX_DEPTH || !document.is_markdown() {
            return;
        }
        let folder = tree::parent(&document.path);
        let imports: Vec<String> =
            document.imports().filter_map(|(_, path)| tree::join(folder, path)).collect();
        for import in imports.iter().filter(|import| !secrets::is_key_store(tree::name(import))) {
            self.add_read(tree, import, reader, scope, depth + 1);
        }
    }

    fn add(&mut self, tree: &Tree, name: &str, role: Role) -> Option<&mut Document> {
        let place = tree.root.join(name);
        let Some(path) = tree.real(name) else {
            self.pass_over(tree, name);
            return None;
        };
        let known = self.documents.iter().position(|document| document.path == path);
        if known.is_none() {
            let size = fs::metadata(&place).ok().filter(fs::Metadata::is_file)?.len();
            if self.documents.len() == MAX_DOCUMENTS {
                return None;
            }
            match (size <= MAX_FILE_BYTES).then(|| fs::read(&place)) {
                Some(Ok(bytes)) => self.documents.push(Document::new(path, role, &bytes)),
                Some(Err(error)) => {
                    self.warn(format!("{name} is not audited: it cannot be read: {error}"))?
                }
                None => self.warn(format!("{name} is not audited: it is larger than 1 MiB"))?,
            }
        }
        let last = self.documents.len() - 1;
        let document = &mut self.documents[known.unwrap_or(last)];
        if !document.names.iter().any(|known| known == name) {
            document.names.push(name.to_owned());
        }
        Some(document)
    }

    /// Notes why a path that leads to nothing in the folder is not read.
    fn pass_over(&mut self, tree: &Tree, name: &str) {
        let place = tree.root.join(name);
        if place.exists() {
            self.warn(format!("{name} is not audited: it leads out of the repository"));
        } else if let Ok(target) = fs::read_link(place) {
            let link = (name.to_owned(), target.to_string_lossy().into_owned());
            if !self.broken_links.contains(&link) {
                self.broken_links.push(link);
            }
        }
    }

    /// Always `None`, for the caller to return.
    fn warn(&mut self, text: String) -> Option<()> {
        if !self.warnings.contains(&text) {
            self.warnings.push(text);
        }
        None
    }

    /// Sorted. Links are followed while they stay in the folder.
    fn markdown_under(&mut self, tree: &Tree, path: &str, depth: usize) -> Vec<String> {
        let Some(real) = tree.real(path) else {
            self.pass_over(tree, path);
            return Vec::new();
        };
        if !tree.is_folder(path) {
            return path.to_lowercase().ends_with(".md").then(|| path.to_owned()).into_iter().collect();
        }
        let is_loop =
            tree.real(tree::parent(path)).is_some_and(|above| tree::ancestors(&above).any(|it| it == real));
        let is_closed = depth == 0 || is_loop || tree::name(path) == "node_modules";
        let entries =
            fs::read_dir(tree.root.join(path)).into_iter().filter(|_| !is_closed).flatten().flatten();
        let names: BTreeSet<String> =
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names
            .iter()
            .flat_map(|name| self.markdown_under(tree, &format!("{path}/{name}"), depth - 1))
            .collect()
    }

    pub fn of_role(&self, role: Role) -> impl Iterator<Item = &Document> {
        self.documents.iter().filter(move |document| document.role == role && document.is_markdown())
    }

    /// The file to which a new rule for `reader` belongs: of those that it is always sent, the one that most CLIs read.
    /// If there is none, the one that it would read first.
    pub fn home_for(&self, reader: Option<&str>) -> String {
        let always =
            self.of_role(Role::Instructions).filter(|it| it.is_always_on() && !it.path.contains("/rules/"));
        let fit = |it: &&Document| {
            let is_read = reader.is_some_and(|reader| it.readers.contains(reader));
            (is_read, it.readers.len(), it.names.iter().any(|name| !name.contains('/')), it.text.len())
        };
        let is_claude = reader == Some(Cli::Claude.name());
        match always.max_by_key(fit) {
            Some(document)
                if is_claude || document.names.iter().any(|it| it != "CLAUDE.md") || reader.is_none() =>
            {
                document.path.clone()
            }
            _ => if is_claude { "CLAUDE.md" } else { "AGENTS.md" }.to_owned(),
        }
    }
}

/// The files and folders that show that a CLI is in use.
fn own_names(cli: Cli) -> &'static [&'static str] {
    match cli {
        Cli::Claude => &["CLAUDE.md", ".claude"],
        Cli::Codex => &["AGENTS.md", ".agents", ".codex"],
        Cli::Opencode => &[".opencode", "opencode.json", "opencode.jsonc"],
    }
}

impl Document {
    fn new(path: String, role: Role, bytes: &[u8]) -> Self {
        let written = decode::guessing(bytes);
        let has_plain_lines = |raw: &str| raw.lines().count() == written.lines().count();
        let is_editable =
            str::from_utf8(bytes).is_ok_and(has_plain_lines) && secrets::suspect("", bytes).is_none();
        let text = redact_lines(&written);
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let mut document = Self {
            names: Vec::new(),
            passages: Vec::new(),
            readers: BTreeSet::new(),
            scope: None,
            has_byte_order_mark: bytes.starts_with("\u{feff}".as_bytes()),
            digest: is_editable.then(|| Digest::of([bytes])),
            path,
            role,
            text,
            line_starts,
        };
        if document.is_markdown() {
            document.passages = markdown::passages(&document.text);
        }
        document
    }

    /// Instructions can import any file, such as `package.json`.
    pub fn is_markdown(&self) -> bool {
        [".md", ".mdc", ".markdown"].iter().any(|ending| self.path.to_lowercase().ends_with(ending))
            || self.names.iter().any(|name| name.ends_with(".md"))
    }

    pub fn is_always_on(&self) -> bool {
        self.scope.as_deref() == Some("")
    }

    /// The line that holds a byte of its text, from 1.
    pub fn line_at(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    pub fn line(&self, number: usize) -> &str {
        let start = self.line_starts.get(number - 1).copied().unwrap_or(self.text.len());
        self.text[start..].lines().next().unwrap_or_default()
    }

    /// A passage's first and last lines.
    pub fn lines_of(&self, passage: &Passage) -> (usize, usize) {
        (self.line_at(passage.range.start), self.line_at(passage.range.end.saturating_sub(1)))
    }

    pub fn text_of(&self, passage: &Passage) -> &str {
        &self.text[passage.range.clone()]
    }

    /// Quotes a line, or of a long one the part around `words`.
    pub fn cite(&self, line: usize, words: &str) -> Evidence {
        let text = self.line(line).trim();
        let at = text.find(words).filter(|at| at + words.len() > QUOTE_CHARS).unwrap_or(0);
        let start = text.floor_char_boundary(at.saturating_sub(QUOTE_CHARS / 4));
        self.quote(line, &text[start..].chars().take(QUOTE_CHARS).collect::<String>())
    }

    pub fn quote(&self, line: usize, words: &str) -> Evidence {
        let quote = one_line(words, QUOTE_CHARS);
        Evidence { file: self.path.clone(), line: Some(line), session: None, step: None, quote }
    }

    /// Each `@path` outside code, with its offset.
    pub fn imports(&self) -> impl Iterator<Item = (usize, &str)> {
        self.words().filter_map(|(at, word)| {
            let path = word.strip_prefix('@')?.trim_end_matches(['.', ',', ';', ':', ')', '*']);
            (!path.is_empty() && !path.starts_with(['/', '~'])).then_some((at + 1, path))
        })
    }

    /// The words outside code and links, with their offsets.
    pub fn words(&self) -> impl Iterator<Item = (usize, &str)> {
        self.passages.iter().filter(|passage| !passage.is_code()).flat_map(|passage| {
            let words = self.text_of(passage).split_inclusive(char::is_whitespace);
            let words = words.scan(passage.range.start, |at, word| {
                Some((std::mem::replace(at, *at + word.len()), word.trim_end()))
            });
            words.filter(|(at, word)| {
                let next = passage.spans.partition_point(|span| span.range.start < at + word.len());
                !passage.spans[next.saturating_sub(2)..next].iter().any(|span| span.range.end > *at)
            })
        })
    }
}

/// Redacts secrets, and keeps every line's number.
fn redact_lines(text: &str) -> String {
    let whole = secrets::redact(text);
    if whole.lines().count() == text.lines().count() {
        return whole;
    }
    // A private key has many lines, and no one of them looks like a secret.
    let kept: BTreeSet<&str> = whole.lines().collect();
    text.lines().flat_map(|line| [if kept.contains(line) { line } else { "[redacted]" }, "\n"]).collect()
}
