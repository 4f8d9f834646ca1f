//! Turns a harness, laid out as in a repository, into the home folder that has the same effect.

use lorimer_core::InputError;
use lorimer_core::harness::{File, Files, Harness};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Dialect;
use crate::portable::{self, HOOKS_FILE, Helper, text_of, within};
use crate::tools::{Skill, frontmatter};
use crate::variants;

pub(super) struct Places {
    /// Its folder in a repository, and the folder of a home that means the same.
    pub folder: (&'static str, &'static str),
    /// The names of its instruction file, the one that wins first.
    pub instructions: &'static [&'static str],
    /// Where a home holds instructions.
    pub home_instructions: &'static str,
    /// The folders of a repository in which it finds skills.
    pub skills: &'static [&'static str],
    pub home_skills: &'static str,
    /// Its settings file, and the keys there that Lorimer drops or overrides.
    pub overridden: (&'static str, &'static [&'static str]),
}

#[derive(Default)]
pub(super) struct Home {
    /// By their paths within it.
    pub files: Files,
    /// Its main settings file, which [`Dialect::launch`] completes and writes.
    pub settings: Value,
    /// The always-on text.
    pub instructions: String,
    /// The skills that the model should be told of, each by its folder's name and by its own.
    pub skills: Vec<(String, String)>,
}

impl Home {
    pub fn of(dialect: &dyn Dialect, harness: &Harness) -> Result<Self, InputError> {
        let (places, mut home) = (dialect.places(), Self { settings: json!({}), ..Self::default() });
        let (from, to) = places.folder;
        for name in within(harness, from).filter(|name| !name.starts_with("skills/")) {
            home.copy(harness, &format!("{from}/{name}"), format!("{to}/{name}"));
        }
        Skill::all_in(harness)?;
        for folder in places.skills.iter().chain(&["skills"]) {
            home.add_skills(harness, folder, places.home_skills);
        }

        let mut parts = Vec::from_iter(instructions_in(harness, places, "")?);
        // Claude Code reads a CLAUDE.md in its own folder too, which is where the whole text is about to go.
        parts.extend(text_of(harness, places.home_instructions)?);
        for folder in folders_with_instructions(harness, places) {
            let text = instructions_in(harness, places, folder)?;
            parts.extend(text.map(|text| format!("# Only for work under {folder}\n\n{text}")));
        }
        parts.extend(Some(portable::instructions(harness, true)?).filter(|text| !text.is_empty()));
        home.instructions = parts.join("\n\n");
        if !home.instructions.is_empty() {
            home.put(places.home_instructions, format!("{}\n", home.instructions));
        }
        dialect.furnish(harness, &mut home)?;
        Ok(home)
    }

    pub fn put(&mut self, path: &str, text: impl AsRef<[u8]>) {
        self.files.insert(path.to_owned(), File::new(text));
    }

    pub fn copy(&mut self, harness: &Harness, from: &str, to: String) {
        self.files.extend(harness.files().get(from).map(|file| (to, file.clone())));
    }

    /// Writes a sub-agent as Markdown, with `more` in its front matter.
    pub fn put_sub_agent(&mut self, folder: &str, helper: &Helper, more: &str) {
        let Helper { name, description, prompt } = helper;
        let description = json!(description);
        let text = format!("---\nname: {name}\ndescription: {description}\n{more}---\n\n{prompt}\n");
        self.put(&format!("{folder}/{name}.md"), text);
    }

    fn add_skills(&mut self, harness: &Harness, from: &str, to: &str) {
        for name in within(harness, from) {
            let path = format!("{from}/{name}");
            self.copy(harness, &path, format!("{to}/{name}"));
            let Some(skill) = name.strip_suffix("/SKILL.md") else { continue };
            let policy = harness.text(&format!("{from}/{skill}/agents/openai.yaml")).unwrap_or_default();
            let text = harness.text(&path).unwrap_or_default() + &policy;
            if portable::is_skill_listed(&text) {
                let folder = skill.rsplit('/').next().unwrap_or(skill);
                let own = text.lines().find_map(|line| line.strip_prefix("name:")).unwrap_or(folder);
                self.skills.push((folder.to_owned(), own.trim_matches([' ', '"', '\'']).to_owned()));
            }
        }
    }
}

fn instructions_in(harness: &Harness, places: &Places, folder: &str) -> Result<Option<String>, InputError> {
    let mut texts = places.instructions.iter().map(|name| text_of(harness, &format!("{folder}{name}")));
    texts.find_map(Result::transpose).transpose()
}

/// The folders below the top, each with its last slash, that have instructions of their own.
pub(super) fn folders_with_instructions<'a>(harness: &'a Harness, places: &Places) -> Vec<&'a str> {
    let folder_of = |path: &'a String| places.instructions.iter().find_map(|name| path.strip_suffix(name));
    let mut folders: Vec<&str> = (harness.files().keys().filter_map(folder_of))
        .filter(|folder| folder.ends_with('/') && !folder.starts_with('.') && !folder.starts_with("skills/"))
        .collect();
    folders.sort_unstable();
    folders.dedup();
    folders
}

/// Holds the skills that an editor added to the Agent Skills rules. The user's own are the CLI's to judge.
pub(super) fn check_new_skills(places: &Places, harness: &Harness, own: &Harness) -> Result<(), InputError> {
    #[derive(Deserialize)]
    struct Settings {
        name: String,
        description: String,
    }
    for folder in places.skills.iter().chain(&["skills"]) {
        for skill in within(harness, folder).filter_map(|path| path.strip_suffix("/SKILL.md")) {
            let path = format!("{folder}/{skill}/SKILL.md");
            if !own.files().contains_key(&path) {
                let (Settings { name, description }, _) = frontmatter::read(harness, &path)?;
                let expected = skill.rsplit('/').next().unwrap_or(skill);
                frontmatter::check(harness, &path, expected, &name, &description)?;
            }
        }
    }
    Ok(())
}

/// A change to a setting that has no effect here would reach the user's own CLI without ever having been tested.
pub(super) fn check_overridden(places: &Places, harness: &Harness, own: &Harness) -> Result<(), InputError> {
    let (path, keys) = places.overridden;
    let read = |harness: &Harness| -> Option<Value> {
        let Some(text) = harness.text(path) else { return Some(Value::Null) };
        match path.ends_with(".toml") {
            true => text.parse::<toml::Table>().ok().map(|table| json!(table)),
            false => serde_json::from_str(&text).ok(),
        }
    };
    // A set of variants has no one file to compare with.
    let is_plain = !own.files().contains_key(variants::FILE_NAME);
    let Some((new, old)) = read(harness).zip(read(own)).filter(|_| is_plain) else { return Ok(()) };
    let differs = |key: &&&str| {
        let pointer = format!("/{}", key.replace('.', "/"));
        new.pointer(&pointer) != old.pointer(&pointer)
    };
    keys.iter().find(differs).map_or(Ok(()), |key| {
        let problem = format!("it changes `{key}`, which has no effect in a rollout and so cannot be tested");
        Err(InputError::new(problem, "Keep it as the project's own harness has it.").in_file(path))
    })
}

/// A file of settings, or none if it is absent. A CLI may pass over a broken one without a word.
pub(super) fn json_object(harness: &Harness, path: &str) -> Result<Value, InputError> {
    let Some(text) = text_of(harness, path)? else { return Ok(json!({})) };
    match serde_json::from_str(&text) {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => {
            Err(InputError::new("it is not a JSON object", "Put its settings between { and }.").in_file(path))
        }
        Err(error) => {
            let problem = format!("it is not JSON: {error}");
            Err(InputError::new(problem, "Correct it.").in_file(path).at_line(error.line()))
        }
    }
}

/// Adds the portable hooks to a CLI's own.
pub(super) fn add_hooks(harness: &Harness, settings: &mut Value) -> Result<(), InputError> {
    if let Some(hooks) = json_object(harness, HOOKS_FILE)?.get("hooks") {
        merge(settings, json!({ "hooks": hooks }));
    }
    Ok(())
}

/// Objects are merged and lists are joined. Otherwise `over` wins, and a null there removes the key.
pub(super) fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                if value.is_null() {
                    base.remove(&key);
                } else {
                    let empty = if value.is_object() { json!({}) } else { Value::Null };
                    merge(base.entry(key).or_insert(empty), value);
                }
            }
        }
        (Value::Array(base), Value::Array(over)) => base.extend(over),
        (base, over) => *base = over,
    }
}
