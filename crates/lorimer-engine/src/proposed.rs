//! A harness that someone else proposes, in another checkout of the project. Of its settings, only `include` is used.

use std::path::Path;

use lorimer_core::InputError;
use lorimer_core::harness::{self, Filter, Harness};
use lorimer_core::toml_file::TomlFile;
use serde::Deserialize;

use crate::Project;

impl Project {
    /// Reads the files that this project's settings would call the harness in `checkout`, and those that it adds to
    /// `include`, with any warnings.
    pub fn read_proposed(&self, checkout: &Path) -> Result<(Harness, Vec<String>), InputError> {
        let config = &self.config;
        let Ok(inside) = config.harness_folder().strip_prefix(&config.root).map(Path::to_owned) else {
            let problem = "the harness has an absolute path, so it has no place in another checkout";
            return Err(config.error("harness", problem, "Give its path from lorimer.toml."));
        };
        let checkout = checkout.canonicalize().map_err(|error| InputError::unreadable(checkout, &error))?;
        let repository = checkout.ancestors().find(|it| it.join(".git").exists()).unwrap_or(&checkout);

        // Its own copies of the tasks, the settings and the grader are no part of its harness either.
        let there = |path: &Path| {
            let shared = config.root.ancestors().zip(checkout.ancestors());
            let mut copies = shared.filter_map(|(own, other)| Some(other.join(path.strip_prefix(own).ok()?)));
            copies.next()?.canonicalize().ok()
        };
        let own = config.private_paths();
        let private = own.iter().filter_map(|path| there(path)).chain(own.iter().cloned()).collect();
        let filter = Filter { exclude: config.exclude.clone(), private, trusted: true };
        let folder = checkout.join(inside);
        let mut include = config.include.clone();
        if !include.is_empty() {
            include.extend(included_by(&checkout.join(config.file.path.file_name().unwrap_or_default()))?);
        }
        let loaded = harness::load_within(repository, &folder, &filter, &include)?;
        Self::checked(loaded, config, &folder, &self.test)
    }

    /// Refuses settings under which a stranger's harness could read or use a credential, or spend without limit.
    pub fn check_safe_for_strangers(&self) -> Result<(), InputError> {
        let config = &self.config;
        let services = config.services.iter().map(|(name, it)| ("services", name, &it.token_env));
        let servers = config.mcp.iter().map(|(name, it)| ("mcp", name, &it.token_env));
        let mut credentials = (services.chain(servers).filter(|(_, _, variable)| variable.is_some()))
            .map(|(table, name, _)| format!("{table}.{name}.token_env"))
            .chain(config.subscription.is_some().then(|| "subscription".to_owned()))
            .chain((!config.sandbox.task_env.is_empty()).then(|| "sandbox.task_env".to_owned()))
            .chain(config.setup.iter().filter(|it| !it.env.is_empty()).map(|_| "setup.env".to_owned()));
        if let Some(key) = credentials.next() {
            let problem = format!("`{key}` would let the proposed harness use a credential");
            let remedy = "Read the change, and then pass --trust-author, or push it to a branch of your own.";
            return Err(config.error(&key, problem, remedy));
        }
        if config.budget.usd.is_none() {
            let remedy = "Set `usd` under [budget]. If you trust its author, pass --trust-author instead.";
            return Err(config.error("budget", "nothing limits what the proposed harness can spend", remedy));
        }
        Ok(())
    }
}

/// A link is not followed, since it may lead to a file of this machine's.
fn included_by(settings: &Path) -> Result<Vec<String>, InputError> {
    #[derive(Deserialize)]
    struct Only {
        #[serde(default)]
        include: Vec<String>,
    }
    if !settings.symlink_metadata().is_ok_and(|it| it.is_file()) {
        return Ok(Vec::new());
    }
    Ok(TomlFile::read(settings)?.parse::<Only>()?.include)
}
