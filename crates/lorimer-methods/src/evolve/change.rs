//! What code can tell from the difference between an edit and its parent.

use std::collections::BTreeSet;
use std::path::Path;

use lorimer_core::Digest;
use lorimer_core::harness::{Harness, SPEC_FILE};
use lorimer_runtime::Spec;

use super::{Action, Bucket, FileChange, Signature, SignatureKind};

const MARKER_CHARS: usize = 120;

/// The files that an edit touches, and the kinds of change that it may be.
pub struct Change {
    /// A hash of the lines added and removed, ignoring insignificant whitespace.
    pub hash: Digest,
    pub files: Vec<FileChange>,
    /// For each of those files, the buckets that it may belong to, likeliest first.
    pub may_be: Vec<Vec<Bucket>>,
    /// It adds or alters a program.
    pub has_code: bool,
    /// What to look for in a trace, if code can tell.
    pub signature: Option<Signature>,
}

impl Change {
    pub fn between(parent: &Harness, edit: &Harness) -> Self {
        let [old, new] = [parent, edit].map(|harness| Spec::of(harness).unwrap_or_default());
        let (mut parts, mut files, mut may_be) = (Vec::new(), Vec::new(), Vec::new());
        let (mut has_code, mut words) = (false, None);
        for path in parent.changed_paths(edit) {
            let [before, after] = [parent, edit].map(|harness| lines(harness, path));
            let (removed, added) = (without(&before, &after), without(&after, &before));
            parts.push(Digest::of([path]));
            parts.extend([Digest::of(&removed), Digest::of(&added)]);
            // If lines were only moved or re-indented, hash the resulting file instead.
            if removed.is_empty() && added.is_empty() {
                parts.extend(edit.files().get(path).map(|file| Digest::of([&file.bytes])));
            }
            let action = match [parent, edit].map(|harness| harness.files().contains_key(path)) {
                [false, _] => Action::Create,
                [_, false] => Action::Delete,
                _ => Action::Modify,
            };
            let diff_summary = format!("lines: {} added, {} removed", added.len(), removed.len());
            files.push(FileChange { path: path.to_owned(), action, diff_summary });
            let (buckets, is_code) = buckets_of(path, &old, &new);
            has_code |= is_code && action != Action::Delete;
            // Other files of prose, such as skills, reach the model only when it asks for them.
            if buckets[0] == Bucket::Prompt && !path.contains('/') {
                words = words.or(added.into_iter().max_by_key(String::len));
            }
            may_be.push(buckets);
        }
        let is_new = |script: &Option<String>| files.iter().any(|file| Some(&file.path) == script.as_ref());
        let processor = new.processors.iter().find(|it| !old.processors.contains(it) || is_new(&it.script));
        let tool = new.tools.iter().find(|tool| !old.tools.contains(tool) && !tool.ends_with(".py"));
        let signature = (processor.map(|it| (SignatureKind::ProcessorInvocation, it.name().to_owned())))
            .or(tool.map(|tool| (SignatureKind::ToolCall, tool.clone())))
            .or(words.map(|words| (SignatureKind::PromptFeature, words.chars().take(MARKER_CHARS).collect())))
            .map(|(kind, marker)| Signature { kind, marker, expected_min_calls: 1 });
        Self { hash: Digest::of(parts), files, may_be, has_code, signature }
    }

    /// The likeliest bucket of each file.
    pub fn buckets(&self) -> Vec<Bucket> {
        self.may_be.iter().map(|buckets| buckets[0]).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn lines(harness: &Harness, path: &str) -> Vec<String> {
    let Some(file) = harness.files().get(path) else { return Vec::new() };
    let text = file.text().unwrap_or_else(|| Digest::of([&file.bytes]).to_string());
    // In Python and YAML the indent is significant, so it counts as part of the line.
    let indents = [".py", ".yaml", ".yml"].iter().any(|end| path.ends_with(*end));
    let squeeze = |line: &str| {
        let indent = if indents { &line[..line.len() - line.trim_start().len()] } else { "" };
        format!("{indent}{}", line.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    text.lines().filter(|line| !line.trim().is_empty()).map(squeeze).collect()
}

fn without(lines: &[String], others: &[String]) -> Vec<String> {
    let others: BTreeSet<&String> = others.iter().collect();
    lines.iter().filter(|line| !others.contains(line)).cloned().collect()
}

/// The buckets that a file may belong to, and whether it is a program.
fn buckets_of(path: &str, old: &Spec, new: &Spec) -> (Vec<Bucket>, bool) {
    use Bucket::*;
    if path == SPEC_FILE {
        let names = |spec: &Spec| spec.processors.iter().map(|it| it.name().to_owned()).collect::<Vec<_>>();
        let changed = [
            (Processor, names(old) != names(new)),
            (Tools, old.tools != new.tools || old.mcp != new.mcp),
            (Config, true),
            (Processor, old.processors != new.processors),
        ];
        return (changed.into_iter().filter(|it| it.1).map(|it| it.0).collect(), false);
    }
    let is_tool = [old, new].iter().any(|spec| spec.tools.iter().any(|tool| tool == path));
    match Path::new(path).extension().and_then(|it| it.to_str()).unwrap_or_default() {
        "md" | "txt" | "j2" | "jinja" | "prompt" if path.contains('/') => (vec![Prompt, Tools], false),
        "md" | "txt" | "j2" | "jinja" | "prompt" => (vec![Prompt], false),
        "toml" | "json" | "jsonc" | "jsonl" | "yaml" | "yml" | "ini" | "csv" => {
            (vec![Config, Prompt, Tools, Processor], false)
        }
        _ if path.starts_with("processors/") => (vec![Processor], true),
        _ if is_tool || path.starts_with("tools/") => (vec![Tools], true),
        _ if path.starts_with("scripts/") || path.contains("skills/") => (vec![Tools, Processor], true),
        // An agent's own source code can belong to any bucket.
        _ => (vec![Processor, Prompt, Tools, Config], true),
    }
}
