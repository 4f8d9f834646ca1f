//! A skill with its own `evals/evals.json`. The skill's folder is the harness, where it lies.

use std::path::{Path, PathBuf};

use lorimer_runtime::portable::SKILL_FILE;

use super::settings::{Settings, relative};

const EVALS: &str = "evals/evals.json";

/// The evals of the skill that `folder` is, if it is one and has them.
pub fn evals_in(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(EVALS)).filter(|evals| evals.is_file() && folder.join(SKILL_FILE).is_file())
}

/// The skill that `file` holds the evals of.
pub fn tested_by(file: &Path) -> Option<PathBuf> {
    let file = file.canonicalize().ok()?;
    let beside = file.parent().filter(|folder| folder.ends_with("evals"))?.parent()?;
    if beside.join(SKILL_FILE).is_file() {
        return Some(beside.to_owned());
    }
    // A plugin keeps its evals beside its folder of skills.
    let skills = beside.join("skills").read_dir().ok()?.flatten().map(|entry| entry.path());
    let mut skills = skills.filter(|skill| skill.join(SKILL_FILE).is_file());
    skills.next().filter(|_| skills.next().is_none())
}

pub fn settings(skill: &Path, root: &Path) -> Settings {
    let harness = if skill == root { ".".into() } else { relative(skill, root) };
    let text = format!(
        "# The harness is the skill, where it lies. Patterns are as in .gitignore.\n\
         harness = {harness}\n\
         exclude = [\"/evals/\"]\n\
         # No editor adds these: they would have no effect where the skill is used.\n\
         pinned = [\"/system*.md\", \"/harness.toml\", \"/guardrails.md\", \"/LongTermMEMORY.md\"]\n"
    );
    Settings { text }
}
