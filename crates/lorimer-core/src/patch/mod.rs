//! A patcher's reply: how it is read, and how it changes a harness.

mod carry;

use std::fmt;

use crate::decode;
use crate::harness::Harness;
use crate::text::one_line;

pub const ABSTAIN: &str = "NO_PATCH_NEEDED";
const MAX_BYTES: usize = 1 << 20;
const MAX_BLOCKS: usize = 100;
const LONGEST_PATH: usize = 200;

/// One instruction in a patcher's reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Block {
    Replace {
        search: String,
        replacement: String,
    },
    /// Adds lines to the end of a file, which need not exist.
    Append {
        path: String,
        text: String,
    },
    Delete {
        path: String,
    },
    /// The ready patch of a playbook's entry.
    Apply {
        id: String,
    },
    /// Begun and never closed.
    Broken,
}

/// A patcher's reply, parsed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Patch(pub Vec<Block>);

/// Whether a patch with a broken block is refused, or applied without it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Every block applies, each in exactly one place, or none does.
    Whole,
    /// The paper's: a block takes its first match, one with none is skipped, and one that applies is enough.
    Lenient,
}

/// A patched harness, with what was done to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Applied {
    pub harness: Harness,
    /// The blocks that applied.
    pub edits: usize,
    /// The ids of the ready patches among them.
    pub picked: Vec<String>,
    /// What the lenient rule let pass.
    pub remarks: Vec<String>,
}

impl Patch {
    /// `None` if the reply abstains. What comes before `</think>`, and any prose, is passed over.
    pub fn of_reply(reply: &str) -> Result<Option<Self>, String> {
        let said = reply.rsplit("</think>").next().unwrap_or_default();
        if said.contains(ABSTAIN) { Ok(None) } else { Self::parse(said).map(Some) }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err("it is over 1 MiB".into());
        }
        let (mut blocks, mut lines) = (Vec::new(), text.lines().peekable());
        while let Some(line) = lines.next() {
            let mut until = |end: &str| {
                let is_text = |line: &&str| line.trim_end() != end && line.trim_end() != "<<<SEARCH";
                let inside: Vec<&str> = std::iter::from_fn(|| lines.next_if(is_text)).collect();
                lines.next_if(|line| line.trim_end() == end).map(|_| inside.join("\n"))
            };
            let trimmed = |text: String| text.trim_matches('\n').to_owned();
            let line = line.trim();
            if line == "<<<SEARCH" {
                let sides = until("===").and_then(|search| Some((search, until(">>>REPLACE")?)));
                blocks.push(sides.map_or(Block::Broken, |(search, replacement)| Block::Replace {
                    search: trimmed(search),
                    replacement: trimmed(replacement),
                }));
            } else if let Some(path) = line.strip_prefix("<<<APPEND ") {
                let path = path.trim().to_owned();
                blocks.push(until(">>>END").map_or(Block::Broken, |text| Block::Append { path, text }));
            } else if let Some(path) = line.strip_prefix("<<<DELETE ") {
                blocks.push(Block::Delete { path: path.trim().to_owned() });
            } else if let Some(ids) = line.trim_matches(['`', '*']).strip_prefix("APPLY ") {
                let ids = ids.split([',', ' ']).map(|id| id.trim_matches(['`', '<', '>', '.']));
                blocks.extend(ids.filter(|id| !id.is_empty()).map(|id| Block::Apply { id: id.to_owned() }));
            }
        }
        match blocks.len() {
            0 => Err("it holds no patch".into()),
            1..=MAX_BLOCKS => Ok(Self(blocks)),
            _ => Err(format!("it has over {MAX_BLOCKS} blocks")),
        }
    }

    /// Applies the blocks in order to a copy. `ready` finds a ready patch by its id.
    pub fn apply<'a>(
        &self,
        harness: &Harness,
        rule: Rule,
        ready: &dyn Fn(&str) -> Option<&'a Self>,
    ) -> Result<Applied, String> {
        let mut done =
            Applied { harness: harness.clone(), edits: 0, picked: Vec::new(), remarks: Vec::new() };
        for block in &self.0 {
            match (done.take(block, rule, ready), rule) {
                (Ok(()), _) => {}
                (Err(fault), Rule::Whole) => return Err(fault),
                (Err(fault), Rule::Lenient) => done.remarks.push(format!("a block was skipped: {fault}")),
            }
        }
        match done.remarks.first() {
            Some(remark) if done.edits == 0 => Err(remark.clone()),
            // Otherwise a patcher could abstain without the penalty for it.
            _ if done.harness == *harness => Err("it changes nothing".into()),
            _ => Ok(done),
        }
    }

    /// The harness with the whole patch, which can pick no other.
    pub fn applied_to(&self, harness: &Harness) -> Result<Harness, String> {
        self.apply(harness, Rule::Whole, &|_| None).map(|applied| applied.harness)
    }

    /// The text that it brings into a harness.
    pub fn added(&self) -> String {
        let lines = self.0.iter().flat_map(|block| match block {
            Block::Replace { search, replacement } => {
                replacement.lines().filter(|line| search.lines().all(|old| old != *line)).collect()
            }
            Block::Append { text, .. } => text.lines().collect(),
            _ => Vec::new(),
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}

impl Applied {
    fn take<'a>(
        &mut self,
        block: &Block,
        rule: Rule,
        ready: &dyn Fn(&str) -> Option<&'a Patch>,
    ) -> Result<(), String> {
        let harness = &self.harness;
        self.harness = match block {
            Block::Broken => return Err("a block is not closed".into()),
            Block::Replace { search, .. } if search.trim().is_empty() => {
                return Err("a block has no search text".into());
            }
            Block::Replace { search, replacement } => {
                let (found, shown) = (matches(harness, search), one_line(search, 60));
                let (path, text) =
                    found.first().ok_or_else(|| format!("the search text is in no file: {shown}"))?;
                if found.len() > 1 {
                    let fault = format!("the search text is in more than one place: {shown}");
                    match rule {
                        Rule::Whole => return Err(fault),
                        Rule::Lenient => self.remarks.push(fault),
                    }
                }
                harness.with(path, text.replacen(search, replacement, 1))
            }
            Block::Append { path, text } => {
                let old = match harness.files().get(path) {
                    Some(file) => {
                        decode::strict(&file.bytes).map_err(|_| format!("a file is not text: {path}"))?
                    }
                    None if is_free(harness, path) => String::new(),
                    None => return Err(format!("no file can be made at this path: {}", one_line(path, 60))),
                };
                let gap = if old.is_empty() || old.ends_with('\n') { "" } else { "\n" };
                harness.with(path, format!("{old}{gap}{text}\n"))
            }
            Block::Delete { path } => {
                let mut files = harness.files().clone();
                files.remove(path).ok_or_else(|| format!("there is no such file: {}", one_line(path, 60)))?;
                Harness::new(files)
            }
            Block::Apply { id } if self.picked.contains(id) => return Ok(()),
            Block::Apply { id } => {
                let patch =
                    ready(id).ok_or_else(|| format!("there is no such ready patch: {}", one_line(id, 30)))?;
                let patched = patch.applied_to(harness)?;
                self.picked.push(id.clone());
                patched
            }
        };
        self.edits += 1;
        Ok(())
    }
}

/// The first two places where `search` is, each as its file's path and text. Matches may overlap.
fn matches<'h>(harness: &'h Harness, search: &str) -> Vec<(&'h str, String)> {
    let first = search.chars().next().map_or(1, char::len_utf8);
    let in_file = |(path, text): (&'h str, String)| {
        let times = text.find(search).map_or(0, |at| 1 + usize::from(text[at + first..].contains(search)));
        std::iter::repeat_n((path, text), times)
    };
    let texts = harness.files().iter().filter_map(|(path, file)| Some((path.as_str(), file.text()?)));
    texts.flat_map(in_file).take(2).collect()
}

/// Whether a new file can be at `path`: inside the folder, and neither under a file nor in the place of a folder.
fn is_free(harness: &Harness, path: &str) -> bool {
    let is_name = |part: &str| {
        !["", ".", "..", ".git", ".lorimer"].contains(&part)
            && !part.starts_with(".env")
            && !part.contains(|c: char| c.is_control() || c == '\\')
    };
    let holds =
        |outer: &str, inner: &str| inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/'));
    path.len() <= LONGEST_PATH
        && path.split('/').all(is_name)
        && harness.files().keys().all(|other| !holds(other, path) && !holds(path, other))
}

impl fmt::Display for Patch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|block| match block {
            Block::Replace { search, replacement } => {
                writeln!(f, "<<<SEARCH\n{search}\n===\n{replacement}\n>>>REPLACE")
            }
            Block::Append { path, text } => writeln!(f, "<<<APPEND {path}\n{text}\n>>>END"),
            Block::Delete { path } => writeln!(f, "<<<DELETE {path}"),
            Block::Apply { id } => writeln!(f, "APPLY {id}"),
            Block::Broken => writeln!(f, "<<<SEARCH"),
        })
    }
}
