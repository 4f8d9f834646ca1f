//! Copies of the project's code, as it is today, among its packages. They hold the answer to every task that is drafted
//! from its history.

use std::fs;
use std::path::{Path, PathBuf};

use lorimer_core::config::Config;
use serde_json::Value;

const NODE_CACHES: [&str; 4] = [".cache", ".vite", ".vite-temp", ".vitest"];

/// What build tools have left inside the `node_modules` that the user granted. A build can make one at any time.
pub(crate) fn build_caches(config: &Config) -> impl Iterator<Item = PathBuf> {
    let granted = config.sandbox.read.iter().filter(|path| path.ends_with("node_modules"));
    let caches = granted.flat_map(|folder| NODE_CACHES.map(|name| config.root.join(folder).join(name)));
    caches.filter_map(|cache| cache.canonicalize().ok())
}

/// The packages that `pip install .` has copied into a Python environment that the user granted.
pub(crate) fn installed(config: &Config) -> Vec<PathBuf> {
    let granted = config.sandbox.read.iter().map(|path| config.root.join(path));
    let libraries = granted.flat_map(|folder| {
        let versions = entries(&folder).chain(entries(&folder.join("lib")));
        versions.map(|version| version.join("site-packages")).chain([folder]).collect::<Vec<_>>()
    });
    let mut copies = Vec::new();
    for library in libraries.filter(|folder| folder.ends_with("site-packages")) {
        for package in entries(&library).filter(|package| is_copy_of(package, &config.root)) {
            let record = fs::read_to_string(package.join("RECORD")).unwrap_or_default();
            let names = record.lines().filter_map(|line| line.split([',', '/']).next());
            let code = names
                .filter(|name| !["", "..", "__pycache__"].contains(name) && !name.ends_with(".dist-info"));
            copies.extend(code.filter_map(|name| library.join(name).canonicalize().ok()));
        }
    }
    copies.sort();
    copies.dedup();
    copies
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Whether this folder of a package's metadata says that it was installed from `root`, and not as a link to it.
fn is_copy_of(package: &Path, root: &Path) -> bool {
    let origin = fs::read(package.join("direct_url.json")).unwrap_or_default();
    serde_json::from_slice::<Value>(&origin).is_ok_and(|origin| {
        origin["url"] == format!("file://{}", root.display()) && origin["dir_info"]["editable"] != true
    })
}
