//! Finds an installed CLI, and shows it to a sandbox.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use lorimer_core::{Digest, InputError};
use lorimer_sandbox::{Exit, Mount, Policy, Toolchain};

use super::Cli;
use crate::process::with_stderr;
use crate::{Isolation, RunError, Workspace};

/// The programs are hundreds of megabytes, so only this much of each end is hashed.
const SAMPLE_BYTES: u64 = 256 << 10;
/// Where OpenCode keeps the ripgrep that it has downloaded.
const OPENCODE_RIPGREP: [&str; 2] = [".cache/opencode/bin/rg", ".local/share/opencode/bin/rg"];

/// A CLI as the user has installed it.
#[derive(Clone, Debug)]
pub struct Program {
    pub cli: Cli,
    /// Changes with its version.
    pub id: Digest,
    form: Form,
    ripgrep: Option<PathBuf>,
}

#[derive(Clone, Debug)]
enum Form {
    /// It needs no interpreter, so it runs in a task's container too. `root` is the file, or its own folder.
    Binary {
        root: PathBuf,
        file: PathBuf,
    },
    Script(Toolchain),
}

impl Cli {
    /// Its package on npm, at the version that Lorimer is tested with.
    pub fn package(self) -> (&'static str, &'static str) {
        match self {
            Self::Codex => ("@openai/codex", "0.177.3"),
            Self::Claude => ("@anthropic-ai/claude-code", "2.1.358"),
            Self::Opencode => ("opencode-ai", "1.19.5"),
        }
    }
}

impl Program {
    /// Looks on `PATH`. The CLI itself is not run.
    pub fn find(cli: Cli, isolation: &Isolation) -> Result<Self, InputError> {
        let (toolchain, found) = locate(isolation, cli.name()).ok_or_else(|| {
            let (package, version) = cli.package();
            InputError::new(
                format!("{} is not installed: there is no `{}` on PATH", cli.title(), cli.name()),
                format!("Run `npm install -g {package}@{version}`."),
            )
        })?;
        let file = binary_behind(cli, &found).unwrap_or(found);
        let (id, is_script) = sample(&file).map_err(|error| InputError::unreadable(&file, &error))?;
        // A script may be the same from version to version, while what it starts is not.
        let manifest = file.ancestors().skip(1).take(2).find_map(|it| fs::read(it.join("package.json")).ok());
        let id = Digest::of([&id.0[..], &manifest.filter(|_| is_script).unwrap_or_default()]);
        let package = file.ancestors().nth(2).filter(|folder| folder.join("codex-package.json").is_file());
        let form = match is_script {
            true => Form::Script(toolchain),
            false => Form::Binary { root: package.unwrap_or(&file).to_owned(), file },
        };
        let ripgrep = (cli == Cli::Opencode).then(|| find_ripgrep(isolation)).transpose()?;
        Ok(Self { cli, id, form, ripgrep })
    }

    /// Lets a sandbox see it. Returns the words that start it, and a shell command that completes its `PATH`.
    pub(super) fn show(
        &self,
        isolation: &Isolation,
        policy: &mut Policy,
    ) -> Result<(Vec<String>, &str), InputError> {
        let sandbox = isolation.sandbox()?;
        let mut mount = |host: &Path, alias: &str| {
            let mount = Mount::aliased(host, alias);
            policy.read.push(mount.clone());
            sandbox.inside(&mount)
        };
        let ripgrep = self.ripgrep.as_ref().map(|file| mount(file, "/lorimer/ripgrep/rg"));
        let command = match &self.form {
            Form::Binary { root, file } => {
                let mut inside = mount(root, &format!("/lorimer/cli/{}", self.cli.name()));
                inside.extend(file.components().skip(root.components().count()));
                vec![inside.to_string_lossy().into_owned()]
            }
            Form::Script(toolchain) => {
                isolation.equip(policy, toolchain);
                toolchain.argv.clone()
            }
        };
        let Some(folder) = ripgrep.as_deref().and_then(Path::parent) else { return Ok((command, "")) };
        policy.env.push(("LORIMER_RIPGREP".to_owned(), folder.to_string_lossy().into_owned()));
        Ok((command, r#"PATH="$PATH:$LORIMER_RIPGREP""#))
    }

    /// Asks it for its version, in the sandbox. The inner error is why it does not start.
    pub async fn version(&self, isolation: &Isolation) -> Result<Result<String, String>, RunError> {
        let workspace = Workspace::new();
        let mut policy = isolation.policy(workspace.path()?);
        policy.limits.time = Duration::from_secs(120);
        let (mut argv, _) = self.show(isolation, &mut policy)?;
        argv.push("--version".to_owned());
        let finished = lorimer_sandbox::run(&**isolation.sandbox()?, &policy, &argv, &[]).await?;
        let said = String::from_utf8_lossy(&finished.stdout);
        Ok(match said.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit())) {
            Some(version) if finished.exit == Exit::Code(0) => Ok(lorimer_core::text::one_line(version, 40)),
            _ => {
                let what = format!("`{} --version` {} in the sandbox", self.cli.name(), finished.exit);
                Err(with_stderr(what, &finished.stderr))
            }
        })
    }
}

/// A command on `PATH`, and the real file behind any link or version manager.
fn locate(isolation: &Isolation, name: &str) -> Option<(Toolchain, PathBuf)> {
    let toolchain = isolation.toolchain(&[name.to_owned()]).ok()?;
    let file = Path::new(toolchain.argv.last()?).canonicalize().ok()?;
    Some((toolchain, file))
}

fn find_ripgrep(isolation: &Isolation) -> Result<PathBuf, InputError> {
    let downloaded = || {
        let home = std::env::home_dir()?;
        OPENCODE_RIPGREP.iter().map(|path| home.join(path)).find(|file| file.is_file())
    };
    locate(isolation, "rg").map(|(_, file)| file).or_else(downloaded).ok_or_else(|| {
        InputError::new(
            "OpenCode needs ripgrep for its skills and searches, and cannot download it from the sandbox",
            "Run `apt install ripgrep` or `brew install ripgrep`.",
        )
    })
}

/// Codex's command on npm is a Node script, which only starts a binary from a package beside or below its own.
fn binary_behind(cli: Cli, script: &Path) -> Option<PathBuf> {
    let package =
        script.ancestors().nth(2).filter(|_| cli == Cli::Codex && script.ends_with("bin/codex.js"))?;
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
    let packages = entries(package.join("node_modules/@openai")).chain(entries(package.parent()?.to_owned()));
    let builds = packages.flat_map(|package| entries(package.join("vendor")));
    let mut builds = builds.filter(|build| {
        build.file_name().is_some_and(|name| name.to_string_lossy().starts_with(std::env::consts::ARCH))
    });
    builds.find_map(|build| build.join("bin/codex").canonicalize().ok())
}

/// A hash of the file's length and of its two ends, and whether it is a script.
fn sample(path: &Path) -> io::Result<(Digest, bool)> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let length = file.metadata()?.len();
    for start in [0, length.saturating_sub(SAMPLE_BYTES)] {
        file.seek(SeekFrom::Start(start))?;
        file.by_ref().take(SAMPLE_BYTES).read_to_end(&mut bytes)?;
    }
    Ok((Digest::of([&length.to_le_bytes()[..], &bytes]), bytes.starts_with(b"#!")))
}
