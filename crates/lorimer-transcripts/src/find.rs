//! Finds the files that hold transcripts, and which of them belong together.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use lorimer_core::InputError;

use crate::input::{Content, Input, Session};
use crate::sniff::{Head, sniff};
use crate::{Format, atif, opencode};

const MAX_ENTRIES: usize = 1_000_000;
/// How deep sub-agents may start sub-agents.
pub(crate) const MAX_DEPTH: usize = 16;
const EXTENSIONS: [&str; 6] = ["json", "jsonl", "ndjson", "log", "db", "sqlite"];
/// Folders of other people's files, which agent CLIs keep beside their sessions.
const PASSED_OVER: [&str; 2] = ["node_modules", ".git"];
const REMEDY: &str = "Give transcripts of Claude Code, Codex or OpenCode, OTLP JSON, a log of chat requests, pull \
                      requests as `gh` prints them with --json, ATIF files, or a folder of any of them.";

/// What the paths hold.
#[derive(Default)]
pub struct Found {
    pub inputs: Vec<Input>,
    /// Files in the folders that are meant as transcripts, and cannot be read.
    pub unreadable: Vec<InputError>,
}

struct Sniffed {
    path: PathBuf,
    source: String,
    head: Head,
    /// It only lies beside a named file, and counts if it is that session's sub-agent.
    is_nearby: bool,
}

/// Reads only the start of each file. A path that holds no transcript is an error.
pub fn find(paths: &[PathBuf]) -> Result<Found, InputError> {
    let (mut files, mut unreadable, mut nearby) = (Vec::new(), Vec::new(), Vec::new());
    for given in paths {
        let root = given.canonicalize().map_err(|error| InputError::unreadable(given, &error))?;
        if root.is_dir() {
            let (before, warned) = (files.len(), unreadable.len());
            files.extend(in_folder(&root, &mut unreadable)?);
            if files.len() == before {
                let cause = unreadable.get(warned).map(ToString::to_string).unwrap_or_default();
                let cause = cause.lines().next().map(|line| format!(" ({line})")).unwrap_or_default();
                return Err(InputError::new(format!("it holds no transcript{cause}"), REMEDY).in_file(given));
            }
            continue;
        }
        let head = sniff(given).map_err(|error| InputError { remedy: REMEDY.to_owned(), ..error })?;
        let head = head.ok_or_else(|| InputError::new("it holds no transcript", REMEDY).in_file(given))?;
        match head.format {
            Format::Atif => atif::check(given)?,
            Format::ClaudeCode => nearby.push(root.with_extension("")),
            Format::Codex => nearby.extend(codex_month(&root)),
            _ => {}
        }
        let source = given.file_name().unwrap_or_default().to_string_lossy().into_owned();
        files.push(Sniffed { path: root, source, head, is_nearby: false });
    }
    nearby.sort();
    nearby.dedup();
    for folder in nearby.iter().filter(|folder| folder.is_dir()) {
        let helpers = in_folder(folder, &mut Vec::new())?.into_iter().filter(|it| it.head.parent.is_some());
        files.extend(helpers.map(|file| Sniffed { is_nearby: true, ..file }));
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.path.clone()));
    Ok(Found { inputs: group(&files, &mut unreadable), unreadable })
}

/// Codex files each session under `YEAR/MONTH/DAY`, and a sub-agent may start on a later day than its parent.
fn codex_month(file: &Path) -> Option<PathBuf> {
    let is_dated = |folder: &&Path| {
        folder.file_name().and_then(|name| name.to_str()).is_some_and(|name| name.parse::<u8>().is_ok())
    };
    file.parent().filter(is_dated)?.parent().filter(is_dated).map(Path::to_owned)
}

fn in_folder(root: &Path, unreadable: &mut Vec<InputError>) -> Result<Vec<Sniffed>, InputError> {
    let mut files = Vec::new();
    for path in list(root, unreadable)? {
        let source = path.strip_prefix(root.parent().unwrap_or(root)).unwrap_or(&path).display().to_string();
        match sniff(&path) {
            Ok(Some(head)) => files.push(Sniffed { path, source, head, is_nearby: false }),
            Ok(None) if is_meant(&path) => {
                unreadable.push(InputError::new("it holds no transcript", REMEDY).in_file(path));
            }
            Err(error) if is_meant(&path) || error.line.is_none() => unreadable.push(error),
            _ => {}
        }
    }
    Ok(files)
}

/// Sorted, and following no link: an agent could write in the folder of its logs.
fn list(root: &Path, unreadable: &mut Vec<InputError>) -> Result<Vec<PathBuf>, InputError> {
    let (mut folders, mut files, mut seen) = (vec![root.to_owned()], Vec::new(), 0);
    while let Some(folder) = folders.pop() {
        let entries =
            fs::read_dir(&folder).map_err(|it| unreadable.push(InputError::unreadable(&folder, &it)));
        for entry in entries.into_iter().flatten().flatten() {
            seen += 1;
            if seen > MAX_ENTRIES {
                let problem = format!("it has more than the limit of {MAX_ENTRIES} entries");
                return Err(InputError::new(problem, "Name the folders inside it.").in_file(root));
            }
            let (name, Ok(kind)) = (entry.file_name().to_string_lossy().to_lowercase(), entry.file_type())
            else {
                continue;
            };
            if kind.is_dir() && !PASSED_OVER.contains(&name.as_str()) {
                folders.push(entry.path());
            } else if kind.is_file() && EXTENSIONS.contains(&extension(&name)) {
                files.push(entry.path());
            }
        }
    }
    files.sort();
    Ok(files)
}

/// The extension of `calls.jsonl`, also once it is rotated to `calls.jsonl.2.gz`.
fn extension(name: &str) -> &str {
    let is_added =
        |part: &&str| matches!(*part, "gz" | "zst") || part.starts_with(|c: char| c.is_ascii_digit());
    name.split_once('.').and_then(|(_, rest)| rest.rsplit('.').find(|part| !is_added(part))).unwrap_or("")
}

/// Whether a file is meant as a transcript. The folders of CLIs and jobs hold other JSON too, which is passed over.
fn is_meant(path: &Path) -> bool {
    let (name, mut start) =
        (path.file_name().unwrap_or_default().to_string_lossy().to_lowercase(), Vec::new());
    let _ = File::open(path).and_then(|file| file.take(4096).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    let signs =
        ["\"ATIF-v", "\"resourceSpans\"", "\"session_meta\"", "\"parentUuid\"", "\"pull_request_url\""];
    let is_lines = matches!(extension(&name), "jsonl" | "ndjson") && !name.starts_with("history.");
    !start.trim().is_empty()
        && (is_lines || name.starts_with("trajectory") || signs.iter().any(|sign| start.contains(sign)))
}

fn group(files: &[Sniffed], unreadable: &mut Vec<InputError>) -> Vec<Input> {
    let ids: HashSet<&str> =
        files.iter().filter(|it| !it.is_nearby).filter_map(|it| it.head.id.as_deref()).collect();
    let mut children: HashMap<&str, Vec<&Sniffed>> = HashMap::new();
    for file in files {
        file.head.parent.iter().for_each(|parent| children.entry(parent).or_default().push(file));
    }
    let (mut inputs, mut pools) = (Vec::<Input>::new(), HashMap::new());
    for file in files.iter().filter(|file| !file.is_nearby) {
        let Sniffed { path, source, head, .. } = file;
        let input = |content| Input { source: source.clone(), format: head.format, content };
        match head.format {
            _ if head
                .parent
                .as_deref()
                .is_some_and(|it| ids.contains(it) && head.id.as_deref() != Some(it)) => {}
            _ if head.is_database => match opencode::sessions(path) {
                Ok(sessions) => inputs.extend(sessions.into_iter().map(input)),
                Err(error) => unreadable.push(error),
            },
            Format::ClaudeCode | Format::Codex | Format::OpenCode if !head.is_events => {
                inputs.push(input(Content::Session(session(file, &children, 0))));
            }
            // A pull request and its comments come from different commands.
            _ if head.format == Format::Review || head.is_one_request => {
                let place =
                    *pools.entry(path.parent().filter(|_| head.is_one_request)).or_insert(inputs.len());
                match inputs.get_mut(place).map(|input| &mut input.content) {
                    Some(Content::Files(pooled)) => pooled.push((path.clone(), source.clone())),
                    _ => inputs.push(input(Content::Files(vec![(path.clone(), source.clone())]))),
                }
            }
            _ => inputs.push(input(Content::Files(vec![(path.clone(), source.clone())]))),
        }
    }
    inputs
}

fn session(file: &Sniffed, children: &HashMap<&str, Vec<&Sniffed>>, depth: usize) -> Session {
    let (id, mut seen) = (file.head.id.clone().unwrap_or_default(), HashSet::new());
    let own = children.get(id.as_str()).into_iter().flatten();
    let own =
        own.filter(|child| depth < MAX_DEPTH && child.head.id != file.head.id && seen.insert(&child.head.id));
    Session {
        children: own.map(|child| session(child, children, depth + 1)).collect(),
        path: file.path.clone(),
        is_sub_agent: file.head.parent.is_some(),
        id,
    }
}
