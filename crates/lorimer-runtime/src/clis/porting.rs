//! A harness for one agent CLI, as a harness for another.

use lorimer_core::InputError;
use lorimer_core::harness::{File, Files, Harness, SPEC_FILE};
use toml_edit::{DocumentMut, value};

use super::Cli;
use super::home::{Places, folders_with_instructions};
use crate::portable::within;
use crate::variants;

impl Cli {
    /// The harness under this CLI. Instructions and skills that only its own CLI would find are copied to where this
    /// one looks. Hooks, sub-agents and settings in another CLI's form have no effect.
    pub fn port(self, harness: &Harness) -> Result<Harness, InputError> {
        if harness.files().contains_key(variants::FILE_NAME) {
            let problem = "a set of variants cannot be moved to another runner";
            return Err(InputError::new(problem, "Name a candidate that is one harness."));
        }
        let mut files = harness.files().clone();
        if let Some(from) = Self::of_harness(harness) {
            let (from, to) = (from.dialect().places(), self.dialect().places());
            files.extend(missed_instructions(harness, from, to));
            files.extend(missed_skills(harness, from, to));
        }
        let spec = harness.text(SPEC_FILE).unwrap_or_default().parse::<DocumentMut>();
        let mut spec =
            spec.map_err(|error| InputError::new(error.to_string(), "Correct it.").in_file(SPEC_FILE))?;
        spec["runner"] = value(self.name());
        Ok(Harness::new(files).with(SPEC_FILE, spec.to_string()))
    }
}

fn missed_instructions(harness: &Harness, from: &Places, to: &Places) -> Files {
    let read_by = |places: &Places, folder: &str| -> Option<&File> {
        places.instructions.iter().find_map(|name| harness.files().get(&format!("{folder}{name}")))
    };
    let folders = std::iter::once("").chain(folders_with_instructions(harness, from));
    let missed = folders.filter(|folder| read_by(to, folder).is_none());
    // Each of the three reads this name, where it finds no other.
    missed.filter_map(|folder| Some((format!("{folder}AGENTS.md"), read_by(from, folder)?.clone()))).collect()
}

fn missed_skills(harness: &Harness, from: &Places, to: &Places) -> Files {
    let is_found = |path: &str| {
        let skill = path.split('/').next().unwrap_or(path);
        to.skills.iter().any(|folder| harness.files().contains_key(&format!("{folder}/{skill}/SKILL.md")))
    };
    let mut files = Files::new();
    for folder in from.skills {
        for path in within(harness, folder).filter(|path| !is_found(path)) {
            files.insert(
                format!("{}/{path}", to.skills[0]),
                harness.files()[&format!("{folder}/{path}")].clone(),
            );
        }
    }
    files
}
