//! Rust in the sandbox: the toolchain, the downloaded crates, and a cache of them built.
//!
//! The cache holds dependencies alone. The project's own artefacts would be today's code, and so every task's fix.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use lorimer_core::harness::File;
use lorimer_core::{Digest, InputError, decode, text};
use lorimer_engine::archive::remove_path;
use lorimer_engine::brief::render;
use lorimer_engine::{EngineError, under_home};
use lorimer_runtime::RunError;
use minijinja::context;

use super::command::{PLACEHOLDER, quote};
use super::git::Commit;
use super::store::Store;
use super::tooling::{Tooling, ask};
use super::{Drafting, change};

/// A larger artefact is linked into each build, and not copied.
const LARGE_BYTES: u64 = 64 << 10;
/// Removes what was built from the repository: the packages of Cargo.lock that have no source.
const CLEAN: &str = r#"own=$(awk -F'"' '/^\[/ { if (name) print "-p", name; name = "" } /^name =/ { name = $2 }
    /^source =/ { name = "" } END { if (name) print "-p", name }' Cargo.lock) &&
    cargo clean --quiet $own && cargo clean --quiet --release $own"#;

pub(crate) struct Cargo {
    /// Outside the project, since sandboxes are shown nothing in its state folder.
    folder: PathBuf,
    sysroot: String,
    version: String,
}

impl Cargo {
    pub fn equip(tooling: &mut Tooling, root: &Path) -> Result<Self, InputError> {
        let (sysroot, version) = (ask(&["rustc", "--print", "sysroot"], root)?, ask(&["rustc", "-V"], root)?);
        let project = Digest::of([root.as_os_str().as_encoded_bytes()]).short();
        let folder = under_home("XDG_CACHE_HOME", ".cache").join("lorimer/cargo").join(project);
        let cargo = Self { folder, sysroot, version };

        let (shown, home) = (cargo.shown(), under_home("CARGO_HOME", ".cargo"));
        let values = context! {
            built => quote(&shown.join("target").to_string_lossy()),
            cargo => quote(&format!("{}/bin/cargo", cargo.sysroot)),
        };
        let script = render(include_str!("cargo.sh"), values).unwrap_or_default();
        let written = File { executable: true, ..File::new(script) }.write_to(&shown.join("bin/cargo"));
        written.map_err(|error| InputError::unwritable(&shown, &error))?;

        // The settings say which registry the crates came from, and may also hold its token.
        let settings = home.join("config.toml");
        if fs::read(&settings).is_ok_and(|bytes| !decode::lossy(&bytes).contains("token")) {
            tooling.read.push(settings);
        }
        tooling.read.extend([
            home.join("registry"),
            home.join("git"),
            cargo.sysroot.clone().into(),
            shown.clone(),
        ]);
        tooling.prepend("PATH", &format!("{}/bin", cargo.sysroot));
        tooling.prepend("PATH", &shown.join("bin").to_string_lossy());
        tooling.set(&[
            ("CARGO_HOME", &home.to_string_lossy()),
            ("CARGO_NET_OFFLINE", "true"),
            ("CARGO_INCREMENTAL", "0"),
            ("CARGO_PROFILE_DEV_DEBUG", "false"),
        ]);
        Ok(cargo)
    }

    /// The part that sandboxes see.
    fn shown(&self) -> PathBuf {
        self.folder.join("shown")
    }
}

/// The folders, each with its last slash, of the packages that a command picks with `-p`.
pub(crate) fn packages(command: &str, root: &Path, files: &[String]) -> Vec<String> {
    let words: Vec<&str> = command.split_whitespace().collect();
    let is_picked =
        |name: &str| words.windows(2).any(|pair| ["-p", "--package"].contains(&pair[0]) && pair[1] == name);
    let folder = |file: &String| {
        let folder = file.strip_suffix("Cargo.toml")?;
        let manifest: toml::Table = decode::lossy(&fs::read(root.join(file)).ok()?).parse().ok()?;
        is_picked(manifest.get("package")?.get("name")?.as_str()?).then(|| folder.to_owned())
    };
    files.iter().filter_map(folder).collect()
}

/// Builds the dependencies of `head` in the sandbox, unless that has been done. `scratch` is a path to work at.
pub(crate) async fn warm(
    drafting: &Drafting<'_>,
    head: &Commit,
    store: &Store,
    scratch: &Path,
) -> Result<(), EngineError> {
    let Drafting { repository, tooling, runtime, progress, .. } = drafting;
    let Some(cargo) = &tooling.cargo else { return Ok(()) };
    let (mark, building) = (cargo.folder.join("built-for"), cargo.folder.join("building"));
    let key = format!("{}\n{}\n", cargo.version, tooling.command);
    if fs::read_to_string(&mark).is_ok_and(|built| built == key) {
        return Ok(());
    }
    progress.note("Building the dependencies, once for all tasks.");
    remove_path(scratch)?;
    store.place(repository, &change::files(repository, &head.hash)?, scratch)?;
    // A build writes beside its sources, which must not reach the files that tasks share.
    let workspace = lorimer_runtime::Workspace::new();
    lorimer_core::tree::Tree::read(&[scratch.to_owned()], &[])?.copy_to(workspace.path()?)?;
    fs::create_dir_all(&building)?;

    let isolation = runtime.isolation();
    let mut policy = isolation.policy(workspace.path()?);
    let mut env: Vec<_> = tooling.env.clone().into_iter().collect();
    env.push(("CARGO_TARGET_DIR".to_owned(), building.join("target").to_string_lossy().into_owned()));
    isolation.equip(&mut policy, &lorimer_sandbox::Toolchain { env, ..Default::default() });
    policy.write.push(building.as_path().into());
    policy.limits.time = drafting.limits.time;
    let build = tooling.command.replacen("cargo test", "cargo test --no-run", 1).replace(PLACEHOLDER, "");
    let script = format!("PATH={}/bin:$PATH\n({build}) >&2\n{CLEAN}", quote(&cargo.sysroot));
    let argv = ["bash".to_owned(), "-c".to_owned(), script];
    let finished =
        lorimer_sandbox::run(&**isolation.sandbox()?, &policy, &argv, &[]).await.map_err(RunError::from)?;
    if !finished.exit.success() {
        let said = decode::lossy(&finished.stderr);
        let remedy = "If crates are missing, run `cargo fetch` and repeat the command.";
        progress.warn(&format!(
            "the dependencies cannot be built ahead:\n{}\n{remedy}",
            text::clip(said.trim(), 900)
        ));
        return Ok(());
    }
    let [target, large] = ["target", "large"].map(|name| cargo.shown().join(name));
    [&mark, &target, &large].into_iter().try_for_each(|path| remove_path(path))?;
    if building.join("target").is_dir() {
        set_aside(&building.join("target"), &large)?;
        fs::rename(building.join("target"), target)?;
    }
    remove_path(&building)?;
    Ok(fs::write(mark, key)?)
}

/// Moves the large artefacts of `folder` to `large`, and leaves links. Cargo replaces these, and never rewrites them.
fn set_aside(folder: &Path, large: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()? {
        let (path, name, metadata) = (entry.path(), entry.file_name(), entry.metadata()?);
        let is_artefact = folder.ends_with("deps") || name.to_string_lossy().starts_with("build");
        if metadata.is_dir() && name != "out" {
            set_aside(&path, &large.join(name))?;
        } else if metadata.is_file() && is_artefact && metadata.len() > LARGE_BYTES {
            fs::create_dir_all(large)?;
            fs::rename(&path, large.join(&name))?;
            symlink(large.join(name), path)?;
        }
    }
    Ok(())
}
