//! Copies of a project among Python's packages: installed from its folder, released under any name, or vendored.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{entries, name_of, text_of, tidy};

/// Where packages such as pip and setuptools keep their copies of others.
const VENDOR_FOLDERS: [&str; 6] = ["_vendor", "vendor", "_vendored", "vendored", "extern", "externals"];
/// Many projects have packages of these names, so the name says nothing of whose one is.
const COMMON_NAMES: [&str; 9] =
    ["test", "tests", "docs", "examples", "scripts", "tools", "utils", "benchmarks", "src"];

/// The code that `pip install .` has copied from `root`.
pub(super) fn installed_from(root: &Path, readable: &[PathBuf]) -> Vec<PathBuf> {
    let is_copy =
        |metadata: &PathBuf| origin(metadata).is_some_and(|(from, is_link)| !is_link && from == root);
    libraries(readable)
        .iter()
        .flat_map(|library| entries(library))
        .filter(is_copy)
        .flat_map(|it| code_of(&it))
        .collect()
}

pub(super) fn copies(projects: &[PathBuf], readable: &[PathBuf]) -> Vec<PathBuf> {
    let libraries = libraries(readable);
    let installed: Vec<PathBuf> = libraries.iter().flat_map(|library| entries(library)).collect();
    // An environment may lie inside its project, and so may the wheels that were installed in it.
    let is_own = |from: &Path| from.is_dir() && projects.iter().any(|project| from.starts_with(project));
    let origins = installed.iter().filter_map(|it| origin(it)).map(|(from, _)| from).filter(|it| is_own(it));
    let parts = tidy(projects.iter().cloned().chain(origins).collect());
    let names: BTreeSet<String> = parts.iter().filter_map(|part| declared_name(part)).collect();
    let mut modules: BTreeSet<String> = parts.iter().flat_map(|part| packages_in(part, &names)).collect();
    modules.retain(|name| !COMMON_NAMES.contains(&name.as_str()));

    let is_copy = |metadata: &&PathBuf| match origin(metadata) {
        Some((_, true)) => false,
        Some((from, false)) if is_own(&from) => true,
        _ => name_of(metadata)
            .strip_suffix(".dist-info")
            .and_then(|it| it.split('-').next())
            .is_some_and(|name| names.contains(&normalised(name))),
    };
    let mut copies: Vec<PathBuf> = installed.iter().filter(is_copy).flat_map(|it| code_of(it)).collect();
    let vendors = installed.iter().flat_map(|package| VENDOR_FOLDERS.map(|name| package.join(name)));
    // An editable install may lead to another checkout of the project.
    let elsewhere = readable.iter().filter(|it| !projects.iter().any(|project| it.starts_with(project)));
    for folder in libraries.iter().chain(elsewhere).cloned().chain(vendors).filter(|it| it.is_dir()) {
        for name in &modules {
            let package = Some(folder.join(name)).filter(|it| it.join("__init__.py").is_file());
            copies.extend(package.into_iter().chain([folder.join(format!("{name}.py"))]));
        }
    }
    // A link to the project is an editable install, and what it leads to is not shown anyway.
    copies.retain(|copy| copy.exists() && !copy.is_symlink());
    let compiled = copies.iter().filter_map(|it| Some((it.parent()?, name_of(it).strip_suffix(".py")?)));
    let compiled: Vec<PathBuf> = compiled
        .flat_map(|(folder, module)| {
            entries(&folder.join("__pycache__"))
                .filter(move |it| name_of(it).split('.').next() == Some(module))
        })
        .collect();
    [copies, compiled].concat()
}

/// The folders of packages at or below `readable`.
fn libraries(readable: &[PathBuf]) -> Vec<PathBuf> {
    let within = |folder: &PathBuf| {
        let versions =
            entries(folder).chain(entries(&folder.join("lib"))).filter(|it| name_of(it).starts_with("py"));
        let folders = versions
            .chain([folder.clone()])
            .flat_map(|it| [it.join("site-packages"), it.join("dist-packages")]);
        folders.chain([folder.clone()]).collect::<Vec<_>>()
    };
    tidy(readable.iter().flat_map(within).filter(|it| name_of(it).ends_with("-packages")).collect())
}

/// The folder that this folder of a package's metadata says it was installed from, and whether as a link to it.
fn origin(metadata: &Path) -> Option<(PathBuf, bool)> {
    let origin: Value = serde_json::from_str(&text_of(&metadata.join("direct_url.json"))).ok()?;
    let folder = reqwest::Url::parse(origin["url"].as_str()?).ok()?.to_file_path().ok()?;
    Some((folder, origin["dir_info"]["editable"] == true))
}

/// The modules and packages that were installed with this metadata. A namespace is shared, so of that only its own part.
fn code_of(metadata: &Path) -> Vec<PathBuf> {
    let (library, record) = (metadata.parent().unwrap_or(metadata), text_of(&metadata.join("RECORD")));
    let files: BTreeSet<&Path> =
        record.lines().filter_map(|line| line.split(',').next()).map(Path::new).collect();
    let is_code = |file: &&&Path| {
        file.is_relative() && !file.starts_with("..") && !library.join(file).starts_with(metadata)
    };
    let is_all_its_own = |folder: &&Path| {
        let is_listed = |entry: PathBuf| {
            let name = folder.join(name_of(&entry));
            name.ends_with("__pycache__") || files.iter().any(|file| file.starts_with(&name))
        };
        files.contains(folder.join("__init__.py").as_path()) || entries(&library.join(folder)).all(is_listed)
    };
    let outermost = |file: &&Path| {
        let folders: Vec<&Path> = file.ancestors().skip(1).collect();
        folders.into_iter().rev().skip(1).find(is_all_its_own).unwrap_or(file).to_owned()
    };
    let code: BTreeSet<PathBuf> = files.iter().filter(is_code).map(outermost).collect();
    code.iter().filter(|it| !it.as_os_str().is_empty()).map(|it| library.join(it)).collect()
}

fn declared_name(project: &Path) -> Option<String> {
    let settings: toml::Table = text_of(&project.join("pyproject.toml")).parse().unwrap_or_default();
    let tables = [settings.get("project"), settings.get("tool").and_then(|tools| tools.get("poetry"))];
    if let Some(name) = tables.into_iter().find_map(|table| table?.get("name")?.as_str()) {
        return Some(normalised(name));
    }
    let older = text_of(&project.join("setup.cfg")) + "\n" + &text_of(&project.join("setup.py"));
    let pattern =
        regex::Regex::new(r#"(?m)^name\s*=\s*([\w.-]+)\s*$|\bname\s*=\s*["']([\w.-]+)["']"#).ok()?;
    Some(normalised(pattern.captures(&older)?.iter().skip(1).flatten().next()?.as_str()))
}

/// What a project offers to import: its packages, and a lone module that is called as the project is.
fn packages_in(project: &Path, names: &BTreeSet<String>) -> Vec<String> {
    let is_package = |path: &Path| {
        let start = path.join("__init__.py");
        start.is_file() && !["extend_path", "declare_namespace"].iter().any(|it| text_of(&start).contains(it))
    };
    let module = |path: PathBuf| match name_of(&path).strip_suffix(".py") {
        Some(module) => names.contains(&normalised(module)).then(|| module.to_owned()),
        None => is_package(&path).then(|| name_of(&path).to_owned()),
    };
    ["", "src", "lib"].iter().flat_map(|folder| entries(&project.join(folder))).filter_map(module).collect()
}

fn normalised(name: &str) -> String {
    name.to_lowercase().replace(['-', '.'], "_")
}
