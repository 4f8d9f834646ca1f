//! Node in the sandbox: the installed packages, and the package manager that the team uses.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use lorimer_core::harness::File;
use lorimer_core::{InputError, decode};
use lorimer_runtime::Workspace;
use serde_json::{Map, Value, json};

use super::scripts::{MANAGERS, Scripts};
use super::{Tooling, WORKDIR, read};
use crate::command::quote;

const LOCK_FILES: [(&str, &str); 4] =
    [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun"), ("bun.lockb", "bun")];
/// These keep a manager from installing packages, or the version of itself that an older commit names. pnpm reads
/// the first two from its version 11 on.
const STAY_AS_INSTALLED: [(&str, &str); 6] = [
    ("pnpm_config_verify_deps_before_run", "false"),
    ("pnpm_config_pm_on_fail", "ignore"),
    ("npm_config_verify_deps_before_run", "false"),
    ("npm_config_manage_package_manager_versions", "false"),
    ("npm_config_package_manager_strict", "false"),
    ("SKIP_YARN_COREPACK_CHECK", "1"),
];

/// Vitest has the compiler keep a file inside Vitest's own package, which is read-only here. The last option wins.
const MOVE_BUILD_INFO: &str = r#"case "$*" in *node_modules/*.tsbuildinfo*) set -- "$@" --tsBuildInfoFile /tmp/vitest.tsbuildinfo ;; esac"#;

/// The top `package.json`, which is empty if there is none.
pub(super) struct Manifest {
    json: Value,
    pub scripts: Scripts,
    /// The package manager that the team uses.
    pub manager: &'static str,
}

impl Manifest {
    pub fn of(root: &Path) -> Self {
        let json = manifest_in(root);
        let named = json["packageManager"].as_str().and_then(|it| it.split('@').next());
        let locked = || LOCK_FILES.into_iter().find(|(file, _)| root.join(file).is_file()).map(|it| it.1);
        let manager = MANAGERS.into_iter().find(|it| Some(*it) == named).or_else(locked).unwrap_or("npm");
        Self { scripts: Scripts::of(&json), json, manager }
    }

    /// The `test` script as tasks are graded with it. Vitest's settings can add a type check, which is left out too.
    pub fn test_command(&self, root: &Path) -> Option<String> {
        let command = self.scripts.test_command(self.manager)?;
        let names = ["vitest", "vite"]
            .map(|tool| ["ts", "mts", "js", "mjs"].map(|end| format!("{tool}.config.{end}")));
        let checks_types = names.iter().flatten().any(|name| read(root, name).contains("typecheck"));
        let is_vitest = command.rsplit("&&").next().is_some_and(|last| last.contains(" vitest run"));
        Some(if is_vitest && checks_types { format!("{command} --typecheck.enabled=false") } else { command })
    }

    /// Refuses a repository whose packages have not been installed.
    pub fn check_installed(&self, root: &Path) -> Result<(), InputError> {
        let has_any = |key: &&str| self.json[*key].as_object().is_some_and(|all| !all.is_empty());
        if root.join("node_modules").is_dir() || !["dependencies", "devDependencies"].iter().any(has_any) {
            return Ok(());
        }
        let linker = if root.join(".pnp.cjs").exists() { " with `nodeLinker: node-modules`" } else { "" };
        let remedy = format!("Run `{} install`{linker}, and repeat the command.", self.manager);
        Err(InputError::new("the tests cannot run: there is no node_modules", remedy))
    }
}

impl Tooling {
    pub(super) fn add_node(
        &mut self,
        root: &Path,
        files: &[String],
        manifest: &Manifest,
    ) -> Result<(), InputError> {
        let packages = files.iter().map(Path::new).filter(|file| file.ends_with("package.json"));
        let folders = packages.map(|manifest| manifest.with_file_name("node_modules"));
        let is_installed = |it: &PathBuf| {
            root.join(it).is_dir()
                && !it.parent().is_some_and(|it| it.iter().any(|part| part == "node_modules"))
        };
        self.node_modules = folders.filter(is_installed).collect();
        self.read.extend(self.node_modules.iter().map(|folder| root.join(folder)));
        // If Node is missing and the command needs it, that is reported with the command.
        let _ = self.add(&["node".to_owned()], root);
        self.prepend("PATH", &format!("{WORKDIR}/node_modules/.bin"));
        self.set(&[("npm_config_offline", "true"), ("npm_config_update_notifier", "false")]);

        for name in ["tsc", "vue-tsc"] {
            let program = root.join("node_modules/.bin").join(name);
            if program.exists() && root.join("node_modules/vitest").exists() {
                let program = quote(&program.to_string_lossy());
                self.wrappers.insert(name, format!("#!/bin/sh\n{MOVE_BUILD_INFO}\nexec {program} \"$@\"\n"));
            }
        }

        let command = self.command.clone();
        let called = manifest.scripts.programs(&command);
        // npm comes with Node.
        for name in MANAGERS.into_iter().filter(|name| *name != "npm") {
            let is_wanted = name == manifest.manager || called.contains(&name);
            if !is_wanted || root.join("node_modules/.bin").join(name).exists() {
                continue;
            }
            match locate(name, &manifest.json["packageManager"]) {
                Some(program) => self.add_manager(name, &program),
                None if called.contains(&name) => {
                    return Err(InputError::new(
                        format!("the tests cannot run: they call `{name}`, which does not start here"),
                        format!("Install it, as with `npm install --global {name}`, and repeat the command."),
                    ));
                }
                None => self.warnings.push(format!(
                    "this repository uses `{name}`, which does not start here, so agents will lack it. To give it to \
                     them, run `npm install --global {name}`, delete .lorimer/tasks and repeat the command"
                )),
            }
        }
        Ok(())
    }

    fn add_manager(&mut self, name: &'static str, program: &Path) {
        let is_its_package =
            |folder: &&Path| manifest_in(folder)["name"].as_str().is_some_and(|it| it.contains(name));
        match program.ancestors().skip(1).take(2).find(is_its_package) {
            Some(package) => self.read.push(package.to_owned()),
            None => self.read.extend([program.to_owned(), program.with_file_name("dist")]),
        }
        let is_script =
            program.extension().is_some_and(|it| ["js", "cjs", "mjs"].iter().any(|end| it == *end));
        let settings = STAY_AS_INSTALLED.map(|(name, value)| format!("export {name}={value}\n")).concat();
        let (node, program) = (if is_script { "node " } else { "" }, quote(&program.to_string_lossy()));
        self.wrappers.insert(name, format!("#!/bin/sh\n{settings}exec {node}{program} \"$@\"\n"));
    }

    /// Gives a task's files the repository's packages and its package manager.
    pub(super) fn link_packages(&self, root: &Path, workspace: &Path) -> io::Result<()> {
        let inside = workspace.canonicalize()?;
        let is_tracked = workspace.join("node_modules").symlink_metadata().is_ok();
        for modules in &self.node_modules {
            let package = workspace.join(modules).parent().and_then(|package| package.canonicalize().ok());
            if package.is_some_and(|it| it.starts_with(&inside))
                && workspace.join(modules).symlink_metadata().is_err()
            {
                self.link_modules(&root.join(modules), modules, workspace)?;
            }
        }
        for (name, script) in self.wrappers.iter().filter(|_| !is_tracked) {
            let path = workspace.join("node_modules/.bin").join(name);
            // A link that leads nowhere on this machine would be written through.
            let _ = fs::remove_file(&path);
            File { executable: true, ..File::new(script) }.write_to(&path)?;
        }
        Ok(())
    }

    /// Makes `folder` of the workspace a folder of links to what is `installed`. Tools can then write their caches in
    /// it, and a relative link, as to another package of the repository, leads into the task's own files.
    fn link_modules(&self, installed: &Path, folder: &Path, workspace: &Path) -> io::Result<()> {
        fs::create_dir(workspace.join(folder))?;
        for entry in fs::read_dir(installed)? {
            let (source, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            let (inner, name) = (folder.join(&name), name.to_string_lossy());
            match fs::read_link(&source) {
                _ if name == ".cache" || name.starts_with(".vite") => {}
                _ if !self.hidden.is_empty()
                    && source.canonicalize().is_ok_and(|it| self.hidden.contains(&it)) =>
                {
                    stand_in(&source, &inner, workspace)?
                }
                Ok(target) => symlink(target, workspace.join(inner))?,
                Err(_) if (name.starts_with('@') || name == ".bin") && source.is_dir() => {
                    self.link_modules(&source, &inner, workspace)?
                }
                Err(_) => symlink(source, workspace.join(inner))?,
            }
        }
        Ok(())
    }
}

/// Puts the task's own code in `folder`, where a hidden `release` of the project was, so that what imports it loads.
fn stand_in(release: &Path, folder: &Path, workspace: &Path) -> io::Result<()> {
    let own = manifest_in(workspace);
    if own["name"] != manifest_in(release)["name"] {
        return Ok(());
    }
    let main = [&own["exports"], &own["main"]].into_iter().find(|it| !it.is_null()).cloned();
    let entries = match main.unwrap_or(json!("index.js")) {
        Value::Object(entries) if entries.keys().all(|key| key.starts_with('.')) => entries,
        main => Map::from_iter([(".".to_owned(), main)]),
    };
    let (path, up) = (workspace.join(folder), "../".repeat(folder.components().count()));
    fs::create_dir(&path)?;
    let mut exports = Map::new();
    for (entry, target) in entries {
        let Some(source) = source_of(&target, workspace) else { continue };
        let link = format!("{}-{}", exports.len(), source.replace('/', "-"));
        symlink(format!("{up}{source}"), path.join(&link))?;
        exports.insert(entry, format!("./{link}").into());
    }
    let kind = own["type"].as_str().unwrap_or("commonjs");
    fs::write(
        path.join("package.json"),
        json!({ "name": own["name"], "type": kind, "exports": exports }).to_string(),
    )
}

/// The file that an entry of `exports` leads to, or else the one under `src/` from which that is built.
fn source_of(target: &Value, workspace: &Path) -> Option<String> {
    if let Value::Object(conditions) = target {
        let mut code = conditions.iter().filter(|(name, _)| *name != "types");
        return code.find_map(|(_, target)| source_of(target, workspace));
    }
    let path = target.as_str()?.trim_start_matches("./");
    let stem = path.split_once('/').map_or(path, |(_, rest)| rest).split('.').next()?;
    let sources = ["ts", "mts", "tsx", "js", "mjs"].map(|ending| format!("src/{stem}.{ending}"));
    let is_inside = |it: &String| !it.starts_with('/') && !it.contains("..");
    [path.to_owned()].into_iter().chain(sources).find(|it| is_inside(it) && workspace.join(it).is_file())
}

/// The real program of a package manager. Its command is often Corepack, or another version of itself, and those want
/// the network. So it is asked outside, by a script in an empty project: first for the `wanted` version, then for any.
fn locate(name: &str, wanted: &Value) -> Option<PathBuf> {
    let project = Workspace::new();
    let folder = project.path().ok()?;
    let ask = |(start, wanted): (&[&str], Option<&Value>)| {
        let mut manifest = json!({ "scripts": { "where": "echo \"$npm_execpath\"" } });
        if let Some(wanted) = wanted {
            manifest["packageManager"] = wanted.clone();
        }
        fs::write(folder.join("package.json"), manifest.to_string()).ok()?;
        let mut command = Command::new(start[0]);
        command.args(&start[1..]).args(["run", "--silent", "where"]).current_dir(folder).stdin(Stdio::null());
        command.envs([
            ("COREPACK_ENABLE_NETWORK", "0"),
            ("COREPACK_ENABLE_AUTO_PIN", "0"),
            STAY_AS_INSTALLED[0],
        ]);
        command.envs([("npm_config_offline", "true"), ("pnpm_config_offline", "true")]);
        let said = decode::lossy(&command.output().ok().filter(|it| it.status.success())?.stdout);
        Path::new(said.lines().last()?.trim()).canonicalize().ok().filter(|it| it.is_file())
    };
    let (own, corepack) = (&[name][..], &["corepack", name][..]);
    let pinned = wanted.is_string().then_some([(own, Some(wanted)), (corepack, Some(wanted))]);
    pinned.into_iter().flatten().chain([(own, None)]).find_map(ask)
}

fn manifest_in(folder: &Path) -> Value {
    serde_json::from_str(&read(folder, "package.json")).unwrap_or_default()
}
