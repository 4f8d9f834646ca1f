//! A program that `lorimer.toml` names: a grader or an environment. It may read what agents may not.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use lorimer_core::config::Config;
use lorimer_core::{Digest, InputError};
use lorimer_sandbox::{Policy, Toolchain};

use crate::isolation::{no_room, prepend};
use crate::python::is_python;
use crate::{Isolation, Workspace};

/// `python -m` and `python -c` look for modules in the working folder first, where an agent could have left
/// a `json.py`. These do the same jobs with that folder last. Only `sys`, which is built in, comes before.
const CWD_LAST: &str = "import sys; sys.path.sort(key=lambda folder: folder == ''); ";
const RUN_MODULE: &str = "import runpy; runpy.run_module(sys.argv.pop(1), None, '__main__', True)";
const RUN_CODE: &str = "exec(compile(sys.argv.pop(1), '<string>', 'exec'))";

pub(crate) struct Trusted {
    toolchain: Toolchain,
    /// The files that its command names, and its `read` list.
    files: Vec<PathBuf>,
    /// Links to those that Python would import from beside its script, or from the project under `-m`.
    /// Python lists a folder to import from it, and Landlock cannot list one that is only partly granted.
    modules: Option<Workspace>,
    /// The command, its packages, and the content of those files.
    pub id: Digest,
}

impl Trusted {
    /// `table` is the command's table in `lorimer.toml`.
    pub fn new(
        config: &Config,
        isolation: &Isolation,
        table: &str,
        command: &[String],
        read: &[PathBuf],
    ) -> Result<Self, InputError> {
        let at_command =
            |error: InputError| config.error(&format!("{table}.command"), error.problem, error.remedy);
        isolation.sandbox().map_err(at_command)?;
        let mut toolchain = isolation.toolchain(command).map_err(at_command)?;
        let named =
            config.files_named(command).into_iter().chain(read.iter().map(|path| config.root.join(path)));
        let files: Vec<PathBuf> = named.map(|path| path.components().collect()).collect();

        // It runs in a workspace, where a relative name would mean a file of the agent's.
        let module = keep_cwd_last(&mut toolchain.argv);
        let skipped = module.unwrap_or(0) + 1;
        for word in toolchain.argv.iter_mut().skip(skipped).filter(|word| !matches!(word.as_str(), "" | "."))
        {
            let path: PathBuf = config.root.join(&word).components().collect();
            if path.exists() && files.iter().any(|file| path.starts_with(file)) {
                *word = path.to_string_lossy().into_owned();
            }
        }

        let script =
            toolchain.argv.iter().map(Path::new).find(|word| word.extension() == Some("py".as_ref()));
        let home = if module.is_some() { Some(&*config.root) } else { script.and_then(Path::parent) };
        let modules = home.map(|home| link_from(home, &files)).transpose().map_err(no_room)?;

        let mut parts = vec![Digest::of(command), isolation.policy_id(), isolation.toolchain_id(&toolchain)];
        for file in &files {
            hash_tree(file, config, &mut parts).map_err(|error| InputError::unreadable(file, &error))?;
        }
        Ok(Self { toolchain, files, modules, id: Digest::of(parts) })
    }

    pub fn argv(&self) -> &[String] {
        &self.toolchain.argv
    }

    /// It has no gateway.
    pub fn policy(&self, isolation: &Isolation, workspace: &Path) -> Policy {
        let mut policy = isolation.policy(workspace);
        let own: Vec<PathBuf> = self.files.iter().filter_map(|file| file.canonicalize().ok()).collect();
        policy.hide.retain(|hidden| !own.contains(hidden));
        isolation.equip(&mut policy, &self.toolchain);
        policy.read.extend(self.files.iter().cloned().map(Into::into));
        if let Some(Ok(modules)) = self.modules.as_ref().map(Workspace::path) {
            policy.read.push(modules.into());
            prepend(&mut policy, "PYTHONPATH", &modules.to_string_lossy());
        }
        policy
    }
}

/// A temporary folder of links to those of `files` that lie directly in `home`.
fn link_from(home: &Path, files: &[PathBuf]) -> io::Result<Workspace> {
    let links = Workspace::new();
    let inside = files.iter().filter(|file| file.parent() == Some(home));
    for name in inside.filter_map(|file| file.file_name()).collect::<BTreeSet<_>>() {
        std::os::unix::fs::symlink(home.join(name), links.path()?.join(name))?;
    }
    Ok(links)
}

/// Returns the place of the module's name, if `argv` runs a Python module.
fn keep_cwd_last(argv: &mut Vec<String>) -> Option<usize> {
    argv.first().filter(|program| is_python(program))?;
    let mut options = argv[1..].iter().take_while(|word| word.starts_with('-'));
    let place = 1 + options.position(|option| option == "-m" || option == "-c")?;
    let runs_module = argv[place] == "-m";
    let code = [CWD_LAST, if runs_module { RUN_MODULE } else { RUN_CODE }].concat();
    argv.splice(place..=place, ["-c".to_owned(), code]);
    runs_module.then_some(place + 2)
}

/// Adds the name and content of each file at or below `root`. Caches and the archive come and go, so they
/// are left out.
fn hash_tree(root: &Path, config: &Config, parts: &mut Vec<Digest>) -> io::Result<()> {
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false).sort_by_file_name(Ord::cmp).filter_entry(|entry| {
        let passing = ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".git", ".lorimer"];
        !passing.iter().any(|name| entry.file_name() == *name)
    });
    let mut chunk = Vec::new();
    for entry in walk.build() {
        let path = entry.map_err(io::Error::other)?.into_path();
        if path.is_file() {
            let name = path.strip_prefix(&config.root).unwrap_or(&path);
            parts.push(Digest::of([name.as_os_str().as_encoded_bytes()]));
            let mut file = File::open(&path)?;
            while file.by_ref().take(1 << 20).read_to_end(&mut chunk)? > 0 {
                parts.push(Digest::of([&chunk]));
                chunk.clear();
            }
        }
    }
    Ok(())
}
