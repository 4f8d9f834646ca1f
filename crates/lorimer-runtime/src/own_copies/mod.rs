//! Copies of the project's code, as it is today or was at some release, among its packages. They hold the answers to the
//! tasks that are drafted from its repository.

mod node;
mod python;

use std::fs;
use std::path::{Path, PathBuf};

use lorimer_core::config::Config;
use lorimer_core::decode;

const NODE_CACHES: [&str; 4] = [".cache", ".vite", ".vite-temp", ".vitest"];
/// Every sandbox shows these, and packages are installed in them too.
const SYSTEM: [&str; 2] = ["/usr", "/usr/local"];

/// What build tools have left inside the `node_modules` that the user granted. A build can make one at any time.
pub(crate) fn build_caches(config: &Config) -> impl Iterator<Item = PathBuf> {
    let granted = config.sandbox.read.iter().filter(|path| path.ends_with("node_modules"));
    let caches = granted.flat_map(|folder| NODE_CACHES.map(|name| config.root.join(folder).join(name)));
    caches.filter_map(|cache| cache.canonicalize().ok())
}

/// The copies that a project's sandboxes must hide, in what the user granted, in `interpreters` and in the system. Outside
/// a repository, a release may be just what the agent runs on, so only what `pip install .` made is a copy.
pub(crate) fn installed(config: &Config, interpreters: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let granted = config.sandbox.read.iter().map(|path| config.root.join(path));
    if config.include.is_empty() {
        return tidy(python::installed_from(&config.root, &granted.collect::<Vec<_>>()));
    }
    let readable = granted.chain(interpreters).chain(SYSTEM.map(PathBuf::from));
    copies_of_project(&config.root, &readable.collect::<Vec<_>>())
}

/// The real paths of all copies and releases of the project at `root`, under any name, among the Node and Python packages
/// in `readable`.
pub fn copies_of_project(root: &Path, readable: &[PathBuf]) -> Vec<PathBuf> {
    // An environment lies beside its project, which may be a part of this one, or another that is pooled with it.
    let is_environment = |it: &&PathBuf| it.ends_with("node_modules") || it.join("pyvenv.cfg").exists();
    let beside = readable.iter().filter(is_environment).filter_map(|it| it.parent());
    let is_project = |it: &&Path| it.starts_with(root) || it.join(".git").exists();
    let projects = tidy(beside.filter(is_project).chain([root]).map(Path::to_owned).collect());
    tidy([node::copies(&projects, readable), python::copies(&projects, readable)].concat())
}

/// Real paths, each once.
fn tidy(paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
    paths.sort();
    paths.dedup();
    paths
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn text_of(path: &Path) -> String {
    decode::lossy(&fs::read(path).unwrap_or_default())
}
