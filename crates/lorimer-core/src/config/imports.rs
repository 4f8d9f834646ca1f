//! Finds the user's own Python modules that a script imports, since the sandbox shows only what is named.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use crate::decode;

const MAX_FILES: usize = 500;

/// The modules and packages beside `script` that it imports, directly or through each other.
pub(super) fn beside(script: &Path) -> BTreeSet<PathBuf> {
    let (mut found, mut unread) = (BTreeSet::new(), vec![script.to_owned()]);
    let (folder, mut read) = (script.parent().unwrap_or(script), 0);
    while let Some(file) = unread.pop().filter(|_| read < MAX_FILES) {
        if file.extension().is_none_or(|extension| extension != "py") {
            continue;
        }
        read += 1;
        let source = fs::read(&file).map(|bytes| decode::lossy(&bytes)).unwrap_or_default();
        for name in source.lines().flat_map(imported) {
            let (module, package) = (folder.join(format!("{name}.py")), folder.join(name));
            if module.is_file() && module != script && found.insert(module.clone()) {
                unread.push(module);
            } else if package.join("__init__.py").is_file() && found.insert(package.clone()) {
                unread.extend(WalkBuilder::new(package).build().flatten().map(ignore::DirEntry::into_path));
            }
        }
    }
    found
}

/// The top-level names that one line imports.
fn imported(line: &str) -> Vec<&str> {
    let names = match line.trim().split_once(' ') {
        Some(("import", names)) => names.split(',').collect(),
        Some(("from", name)) => vec![name],
        _ => Vec::new(),
    };
    let first = names
        .into_iter()
        .filter_map(|name| name.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next());
    first.filter(|name| !name.is_empty()).collect()
}
