//! `init --grader`: one of the kinds, or a Python function behind a `command`.

use std::path::{Path, PathBuf};

use lorimer_core::InputError;
use lorimer_core::config::GraderKind;
use toml::Value;

use super::links::{Planned, path_from};
use super::source::{Function, Needs};

const ADAPTER: &str = include_str!("grader.py.txt");
/// Holds the adapter, and links to what the function imports and opens.
const FOLDER: &str = "grader";
const ADAPTER_FILE: &str = "grader/lorimer_grader.py";

/// The grader that the user named.
pub struct Grader {
    kind: GraderKind,
    own: Option<Own>,
}

struct Own {
    name: String,
    file: PathBuf,
    read: Vec<String>,
    adapter: (PathBuf, String),
    links: Vec<(PathBuf, PathBuf)>,
}

impl Grader {
    pub(super) fn find(given: &str, code: &Path, root: &Path) -> Result<Self, InputError> {
        if !given.contains(':') {
            let kind = serde_json::from_value(given.into()).map_err(|error| {
                InputError::new(
                    format!("--grader: {error}"),
                    "Name one of those, or a function as MODULE:NAME.",
                )
            })?;
            return Ok(Self { kind, own: None });
        }
        let function = Function::find(given, code)?;
        let needs = Needs::of(&function, code, &[root]);
        let link = |path: &String| {
            let name = Path::new(FOLDER).join(Path::new(path).file_name().unwrap_or_default());
            (name, code.join(path))
        };
        let links: Vec<(PathBuf, PathBuf)> = needs.paths.iter().map(link).collect();
        // Its own file is named too, so that it is hidden even in a package that the agent shares.
        let read = links.iter().map(|(name, _)| name.clone()).chain([path_from(root, &function.file)]);
        let read = read.map(|path| path.to_string_lossy().into_owned()).collect();
        let adapter = (root.join(ADAPTER_FILE), function.fill(ADAPTER, "grader"));
        let links = links.into_iter().map(|(name, real)| (root.join(name), real)).collect();
        let own = Own { name: function.name, file: function.file, read, adapter, links };
        Ok(Self { kind: GraderKind::Command, own: Some(own) })
    }

    pub fn is_function(&self) -> bool {
        self.own.is_some()
    }

    /// Fails if the agent needs the grader's file, which neither it nor an editor may read.
    pub(super) fn check_apart(&self, agent: &Function, needs: &Needs, code: &Path) -> Result<(), InputError> {
        let Some(Own { name, file, .. }) = &self.own else { return Ok(()) };
        let is_needed = *file == agent.file
            || needs.paths.iter().any(|path| code.join(path) == *file)
            || (file.ends_with("__init__.py") && file.parent().is_some_and(|it| agent.file.starts_with(it)));
        if !is_needed {
            return Ok(());
        }
        Err(InputError::new(
            format!("the grader `{name}` is in a file of the agent's, which editors read and may change"),
            format!("Move `{name}` to a file that the agent does not import, such as scoring.py."),
        )
        .in_file(file))
    }

    /// The keys of `[grader]`.
    pub fn keys(&self) -> Vec<(&'static str, Option<Value>)> {
        vec![
            ("kind", Some(self.kind.name().into())),
            ("command", self.own.as_ref().map(|_| vec!["python3", ADAPTER_FILE].into())),
            ("read", self.own.as_ref().map(|own| own.read.clone().into())),
        ]
    }

    /// `columns` are those of the tasks.
    pub fn write(&self, columns: &[String]) -> Result<(), InputError> {
        let Some(Own { adapter: (path, text), links, .. }) = &self.own else { return Ok(()) };
        let text = text.replace("@COLUMNS@", &serde_json::json!(columns).to_string());
        Planned::new(vec![(path.clone(), text)], links.clone())?.write()
    }
}
