//! Finds trajectories in files and folders, and keeps those that editors may read.

use std::fs;
use std::path::{Path, PathBuf};

use lorimer_archive::{Archive, Imported};
use lorimer_core::atif::Trajectory;
use lorimer_core::{InputError, decode, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::screen::Screen;
use crate::{EngineError, Project};

const LARGEST_FILE: u64 = 64 << 20;
const MAX_ENTRIES: usize = 200_000;
const REMEDY: &str = "Give ATIF files, or a folder of them, such as a Harbor job's.";

/// How many trajectories were new, already known or withheld.
#[derive(Default, Serialize)]
pub struct Imports {
    pub imported: usize,
    /// Those that the archive held already.
    pub known: usize,
    /// The sources of those that hold a test task, and were left out.
    pub withheld: Vec<String>,
    /// Files in a folder that are meant as trajectories, and cannot be read.
    pub warnings: Vec<String>,
}

/// A file that is named and is not ATIF is an error, and then nothing is imported.
pub fn import(project: &Project, archive: &Archive, paths: &[PathBuf]) -> Result<Imports, EngineError> {
    let (mut imports, mut files) = (Imports::default(), Vec::new());
    for path in paths {
        let before = files.len();
        if !path.is_dir() {
            read(path, path.file_name().unwrap_or_default().as_ref())?;
            files.push((path.clone(), path.file_name().unwrap_or_default().into()));
            continue;
        }
        let root = path.canonicalize().map_err(|error| InputError::unreadable(path, &error))?;
        for file in json_files(&root)? {
            let source = file.strip_prefix(root.parent().unwrap_or(&root)).unwrap_or(&file).to_owned();
            match read(&file, &source) {
                Ok(_) => files.push((file, source)),
                Err(error) if is_meant(&file) => imports.warnings.push(error.to_string()),
                Err(_) => {}
            }
        }
        if files.len() == before {
            let cause = imports.warnings.last().and_then(|it| it.lines().next()).map(|it| format!(" ({it})"));
            let problem = format!("it holds no ATIF trajectory{}", cause.unwrap_or_default());
            return Err(InputError::new(problem, REMEDY).in_file(path).into());
        }
    }
    // Each is read again, so that a large job is never in memory whole.
    let screen = Screen::new(project);
    for (file, source) in files {
        for imported in read(&file, &source)? {
            if screen.catches(&imported) {
                imports.withheld.push(imported.source);
            } else if archive.put_import(&imported)? {
                imports.imported += 1;
            } else {
                imports.known += 1;
            }
        }
    }
    Ok(imports)
}

/// Sorted, and following no link: an agent could write in the folder of its logs.
fn json_files(root: &Path) -> Result<Vec<PathBuf>, InputError> {
    let (mut folders, mut files, mut entries) = (vec![root.to_owned()], Vec::new(), 0);
    while let Some(folder) = folders.pop() {
        let unreadable = |error| InputError::unreadable(&folder, &error);
        for entry in fs::read_dir(&folder).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let (path, kind) = (entry.path(), entry.file_type().map_err(unreadable)?);
            entries += 1;
            if entries > MAX_ENTRIES {
                let problem = format!("it has more than the limit of {MAX_ENTRIES} entries");
                return Err(InputError::new(problem, "Name the folders inside it.").in_file(root));
            }
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            if kind.is_dir() {
                folders.push(path);
            } else if kind.is_file() && (extension == "json" || extension == "jsonl") {
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}

/// Whether a file is meant as a trajectory. A job's folder holds other JSON too, which is skipped silently.
fn is_meant(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().starts_with("trajectory"))
        || text_of(file).is_ok_and(|text| text.contains("\"ATIF-v"))
}

fn text_of(path: &Path) -> Result<String, InputError> {
    let unreadable = |error| InputError::unreadable(path, &error);
    // Look before opening: opening a pipe waits for a writer.
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() || metadata.len() > LARGEST_FILE {
        let problem = format!("it is not a plain file of at most {} MiB", LARGEST_FILE >> 20);
        return Err(InputError::new(problem, REMEDY).in_file(path));
    }
    Ok(decode::lossy(&fs::read(path).map_err(unreadable)?))
}

/// A file holds one trajectory, a list of them, or one on each line.
fn read(path: &Path, source: &Path) -> Result<Vec<Imported>, InputError> {
    // An agent may have printed a key, and editors send what they read to their model.
    let text = lorimer_core::harness::secrets::redact(&text_of(path)?);
    let refuse = |error: serde_json::Error| {
        let what = if error.is_data() { "an ATIF trajectory" } else { "JSON" };
        let cause = error.to_string();
        let problem = format!(
            "it is not {what}: {}",
            text::one_line(cause.split(" at line").next().unwrap_or(""), 200)
        );
        InputError::new(problem, REMEDY).in_file(path).at_line(error.line())
    };
    let mut reader = serde_json::Deserializer::from_str(&text);
    let trajectories: Vec<Trajectory> = match text.trim_start().starts_with('[') {
        true => Vec::deserialize(&mut reader).and_then(|all| reader.end().map(|()| all)),
        false => reader.into_iter().collect(),
    }
    .map_err(refuse)?;
    if trajectories.is_empty() || trajectories.iter().any(|it| it.steps.is_empty()) {
        return Err(InputError::new("it has no steps", REMEDY).in_file(path));
    }
    let is_other =
        |it: &&Trajectory| !it.schema_version.is_empty() && !it.schema_version.starts_with("ATIF-v1.");
    if let Some(other) = trajectories.iter().find(is_other) {
        let problem = format!("its `schema_version` is {:?}", text::one_line(&other.schema_version, 40));
        return Err(InputError::new(problem, "Lorimer reads ATIF-v1.0 and the later 1.x.").in_file(path));
    }
    let (several, trial) = (trajectories.len() > 1, harbor_result(path).unwrap_or_default());
    let imported = trajectories.into_iter().zip(1..).map(|(trajectory, number)| {
        let extra = &trajectory.extra;
        let scores = [&trial["verifier_result"]["rewards"]["reward"], &extra["score"], &extra["reward"]];
        Imported {
            source: format!(
                "{}{}",
                source.display(),
                if several { format!(" #{number}") } else { String::new() }
            ),
            task: trial["task_name"].as_str().or(extra["task"].as_str()).map(str::to_owned),
            score: scores.iter().find_map(|score| score.as_f64()),
            feedback: extra["feedback"].as_str().map(str::to_owned),
            trajectory,
        }
    });
    Ok(imported.collect())
}

/// Harbor keeps a trial's `agent/trajectory.json` beside its `result.json`.
fn harbor_result(path: &Path) -> Option<Value> {
    let path = path.canonicalize().ok()?;
    let result = path.parent().filter(|folder| folder.ends_with("agent"))?.with_file_name("result.json");
    serde_json::from_str(&text_of(&result).ok()?).ok()
}
