//! Releases of a project among Node's packages: under an alias, in a package manager's store, or inside another package.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{entries, name_of, text_of, tidy};

/// What of a `package.json` says whose code it is. A folder's name does not.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Identity {
    name: String,
    private: Value,
    repository: Value,
}

impl Identity {
    fn of(package: &Path) -> Self {
        serde_json::from_str(&text_of(&package.join("package.json"))).unwrap_or_default()
    }

    /// As `owner/name`, in whichever way it is written.
    fn repository(&self) -> Option<String> {
        let url = self.repository.as_str().or(self.repository["url"].as_str())?.to_lowercase();
        let mut parts = url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
        let (name, owner) = (parts.next()?, parts.next()?);
        Some(format!("{owner}/{name}"))
    }

    /// A private package has no releases, so a public one of its name is someone else's.
    fn is_same_project(&self, other: &Self) -> bool {
        let is_named_alike = !self.name.is_empty()
            && self.name == other.name
            && (self.private != true || other.private == true);
        is_named_alike || self.repository().is_some_and(|it| Some(it) == other.repository())
    }
}

pub(super) fn copies(projects: &[PathBuf], readable: &[PathBuf]) -> Vec<PathBuf> {
    if !projects.iter().any(|project| project.join("package.json").is_file()) {
        return Vec::new();
    }
    let folders =
        readable.iter().flat_map(|it| [it.clone(), it.join("node_modules"), it.join("lib/node_modules")]);
    let mut folders = tidy(folders.filter(|it| it.ends_with("node_modules")).collect());
    let (mut own, mut packages) = (projects.to_vec(), Vec::new());
    while let Some(folder) = folders.pop() {
        for entry in entries(&folder) {
            let name = name_of(&entry);
            if entry.is_symlink() {
                // A link into a store leads to a package that is found there. One into a project names a part of it.
                let is_part = |it: &PathBuf| {
                    projects.iter().any(|project| it.starts_with(project))
                        && !it.iter().any(|it| it == "node_modules")
                };
                own.extend(entry.canonicalize().ok().filter(is_part));
            } else if name.starts_with('@') {
                folders.push(entry);
            } else if name.starts_with('.') {
                folders.push(entry.join("node_modules"));
                folders
                    .extend(entries(&entry).filter(|it| !it.is_symlink()).map(|it| it.join("node_modules")));
            } else {
                folders.extend(Some(entry.join("node_modules")).filter(|it| !it.is_symlink()));
                packages.push(entry);
            }
        }
    }
    let own: Vec<Identity> = tidy(own).iter().map(|package| Identity::of(package)).collect();
    packages.retain(|package| {
        let identity = Identity::of(package);
        own.iter().any(|own| own.is_same_project(&identity))
    });
    packages
}
