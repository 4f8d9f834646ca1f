//! Which folder is audited, and where the audit is kept.

use std::path::{Component, Path, PathBuf};

use lorimer_core::InputError;
use lorimer_core::config::Config;
use lorimer_history::{AGENT_NAMES, Repository};

/// The folder whose agent files are audited.
#[derive(Clone, Debug)]
pub struct Target {
    /// The folder of the archive: the project's, or else the audited one.
    pub root: PathBuf,
    /// From `root`.
    pub folder: PathBuf,
    /// It is a project's harness folder, and no repository.
    pub is_harness: bool,
    /// The project, if there is one in the repository.
    pub config: Option<Config>,
}

impl Target {
    /// The repository around `start`. In a project whose repository has no agent files at its top, the harness.
    pub fn find(start: &Path, config: Option<Config>) -> Result<Self, InputError> {
        let start = start.canonicalize().map_err(|error| InputError::unreadable(start, &error))?;
        let top = Repository::around(&start)?.map(|repository| repository.root().to_owned());
        let Some(config) = config.filter(|it| top.as_ref().is_none_or(|top| it.root.starts_with(top))) else {
            return Ok(Self {
                root: top.unwrap_or(start),
                folder: ".".into(),
                is_harness: false,
                config: None,
            });
        };
        let top = top.unwrap_or_else(|| config.root.clone());
        let has_files = AGENT_NAMES.iter().any(|name| top.join(name).exists());
        let is_top = config.harness_folder().canonicalize().is_ok_and(|folder| folder == top);
        let (folder, is_harness) =
            match config.root.strip_prefix(&top).map_or(0, |it| it.components().count()) {
                _ if is_top => (config.harness.clone(), !has_files && config.include.is_empty()),
                _ if !has_files && config.harness_folder().is_dir() => (config.harness.clone(), true),
                0 => (".".into(), false),
                depth => (std::iter::repeat_n(Component::ParentDir, depth).collect(), false),
            };
        Ok(Self { root: config.root.clone(), folder, is_harness, config: Some(config) })
    }

    pub(crate) fn path(&self) -> Result<PathBuf, InputError> {
        let path = self.root.join(&self.folder);
        path.canonicalize().map_err(|error| InputError::unreadable(&path, &error))
    }
}
