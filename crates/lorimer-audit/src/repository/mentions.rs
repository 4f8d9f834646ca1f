//! The paths and commands that an agent file names.

use std::ops::Range;
use std::sync::LazyLock;

use lorimer_runtime::clis::Cli;
use lorimer_transcripts::shell;
use regex::Regex;

use super::context::{Stance, stance};
use super::diagram;
use crate::agent_files::Document;
use crate::markdown::{Form, Passage};

const SHELLS: [&str; 8] = ["", "sh", "bash", "zsh", "shell", "console", "fish", "powershell"];
/// Programs whose first operand is a file or folder that must exist.
const RUNNERS: [&str; 13] = [
    "bash", "sh", "zsh", "source", "python", "python3", "node", "tsx", "ts-node", "ruby", "php", "bun", "cd",
];
/// Programs that run the rest of their line.
const WRAPPERS: [&str; 9] = ["sudo", "time", "env", "npx", "uv", "poetry", "pipenv", "run", "exec"];
/// Programs that are given tests to run, which a text makes up as often as not.
const TEST_RUNNERS: [&str; 4] = ["pytest", "vitest", "jest", "mocha"];

static PLACEHOLDER: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"<[\w -./|]+>").ok());

/// One path or command, and where it stands.
pub(super) struct Mention<'a> {
    pub document: &'a Document,
    pub passage: &'a Passage,
    pub range: Range<usize>,
    pub named: Named,
    /// The folder that an earlier `cd` of the same script names.
    pub after_cd: Option<String>,
}

pub(super) enum Named {
    Path(String, Written),
    Command(Vec<String>),
}

/// How a path is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Written {
    Code,
    Prose,
    Link,
    Import,
    /// As what a command runs.
    Script,
    /// As the tests that a command runs.
    Argument,
    /// As an entry of a drawn tree of folders.
    Diagram,
}

impl Mention<'_> {
    pub fn line(&self) -> usize {
        self.document.line_at(self.range.start)
    }

    pub fn stance(&self) -> Stance {
        stance(self.document, self.passage, self.range.clone())
    }
}

pub(super) fn of(document: &Document) -> Vec<Mention<'_>> {
    let mut mentions = Vec::new();
    for passage in &document.passages {
        let mention = |range, named, after_cd| Mention { document, passage, range, named, after_cd };
        if let Form::Code { language } = &passage.form {
            let entries = diagram::entries(document.text_of(passage), passage.range.start);
            if entries.is_empty() && SHELLS.contains(&language.as_str()) {
                let named = in_script(document.text_of(passage), passage.range.start);
                mentions.extend(named.into_iter().map(|(range, named, cd)| mention(range, named, cd)));
            }
            let entry = |(range, path)| mention(range, Named::Path(path, Written::Diagram), None);
            if !diagram::is_template(document.text_of(passage)) {
                mentions.extend(entries.into_iter().map(entry));
            }
        }
        let mut link_end = 0;
        for span in &passage.spans {
            let path = |written| mention(span.range.clone(), Named::Path(span.text.clone(), written), None);
            if span.is_link {
                link_end = span.range.end;
                mentions.push(path(Written::Link));
            } else if span.range.start < link_end {
                // The words of a link need be no path of this repository.
            } else if span.text.trim().contains(' ') {
                let named = in_script(&span.text, 0).into_iter();
                mentions.extend(named.map(|(_, named, cd)| mention(span.range.clone(), named, cd)));
            } else {
                mentions.push(path(Written::Code));
            }
        }
    }
    let is_imported = document.readers.contains(Cli::Claude.name());
    for (at, word) in document.words().filter(|(_, word)| word.starts_with('@') || word.contains('/')) {
        let bare = word
            .trim_start_matches(['(', '*', '"', '@'])
            .trim_end_matches(['.', ',', ';', ':', ')', '*', '"']);
        let written = if word.starts_with('@') && is_imported { Written::Import } else { Written::Prose };
        let passage = &document.passages[document.passages.partition_point(|it| it.range.start <= at) - 1];
        let named = Named::Path(bare.to_owned(), written);
        mentions.push(Mention { document, passage, range: at..at + word.len(), named, after_cd: None });
    }
    mentions
}

/// What each line of a script names, with the line's command as its range, and the last `cd` before it.
fn in_script(script: &str, mut offset: usize) -> Vec<(Range<usize>, Named, Option<String>)> {
    let (mut named, mut folder, mut is_making) = (Vec::new(), None, false);
    for line in script.split_inclusive('\n') {
        let range = offset..offset + line.split(" #").next().unwrap_or(line).trim_end().len();
        offset += line.len();
        if line.contains("<<") || line.trim_start().starts_with('<') {
            break;
        }
        let line = line.trim().trim_start_matches("$ ");
        let line = PLACEHOLDER.as_ref().map_or(line.into(), |it| it.replace_all(line, "{placeholder}"));
        for words in shell::commands(&line) {
            let words: Vec<String> =
                words.into_iter().skip_while(|it| WRAPPERS.contains(&it.as_str())).collect();
            let Some(program) = words.first().map(String::as_str) else { continue };
            // What follows may be what this made, or what it left in another checkout.
            is_making |= ["mkdir", "cp", "mv", "curl", "wget", "ssh", "tar", "unzip"].contains(&program)
                || words
                    .iter()
                    .any(|word| ["clone", "create", "new", "init", "worktree"].contains(&word.as_str()));
            let mut add = |it| named.extend((!is_making).then(|| (range.clone(), it, folder.clone())));
            if program.contains('/') && !program.ends_with(['/', ':']) {
                // In a block of no stated language, a line that starts with a path is as likely a list of files.
                let written = if program.starts_with("./") { Written::Script } else { Written::Argument };
                add(Named::Path(program.to_owned(), written));
            } else if let Some(operand) = words.get(1).filter(|_| RUNNERS.contains(&program)) {
                add(Named::Path(operand.clone(), Written::Script));
            }
            if words.iter().any(|word| TEST_RUNNERS.contains(&word.as_str())) {
                let tests = words[1..].iter().take_while(|word| !word.starts_with('-'));
                tests.for_each(|word| add(Named::Path(word.clone(), Written::Argument)));
            }
            add(Named::Command(words.clone()));
            if program == "cd" {
                folder = words.get(1).cloned();
            }
        }
    }
    named
}
