//! The trainer's Python package, which is inside the binary, and the environment that uv makes for it.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use lorimer_core::harness::Harness;
use lorimer_core::{Digest, text};
use lorimer_engine::archive::remove_path;
use lorimer_engine::{EngineError, Halt, Progress, under_home};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

macro_rules! sources {
    ($($name:literal),*) => {
        [$((concat!("lorimer_trainer/", $name), include_str!(concat!("../../trainer/lorimer_trainer/", $name)))),*]
    };
}

const SOURCES: [(&str, &str); 10] = sources![
    "__init__.py",
    "__main__.py",
    "chat.py",
    "objective.py",
    "policy.py",
    "protocol.py",
    "sampling.py",
    "tree.py",
    "vllm.py",
    "weights.py"
];
const REQUIREMENTS: &str = include_str!("../../trainer/requirements.txt");
/// Names an interpreter that already has the requirements, for a PyTorch built for other hardware.
const OWN_PYTHON: &str = "LORIMER_TRAINER_PYTHON";

/// An installed Python environment that can run the trainer.
#[derive(serde::Serialize)]
pub struct Environment {
    pub python: PathBuf,
    /// The folder that holds `lorimer_trainer`.
    pub package: PathBuf,
}

/// Finds the environment, or makes it.
pub async fn ready(progress: &dyn Progress) -> Result<Environment, EngineError> {
    let cache = under_home("XDG_CACHE_HOME", ".cache").join("lorimer/trainer");
    fs::create_dir_all(&cache)?;
    let turn = fs::File::open(&cache)?;
    if turn.try_lock().is_err() {
        progress.stage("Waiting for another process to set up the trainer");
        while turn.try_lock().is_err() {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    }
    let sources = Harness::from_texts(SOURCES);
    let package = cache.join(format!("package-{}", sources.id().short()));
    if SOURCES.iter().any(|(name, text)| fs::read_to_string(package.join(name)).ok().as_deref() != Some(text))
    {
        sources.write_to(&package)?;
    }
    if let Some(python) = std::env::var_os(OWN_PYTHON).filter(|it| !it.is_empty()) {
        return Ok(Environment { python: python.into(), package });
    }
    let folder = cache.join(format!("environment-{}", Digest::of([REQUIREMENTS]).short()));
    let (python, mark) = (folder.join("bin/python"), folder.join("requirements.txt"));
    if !(mark.exists() && python.exists()) {
        progress.note(&format!(
            "Installing PyTorch, TRL and PEFT into {}, once. They take about 6 GB.",
            folder.display()
        ));
        progress.stage("Setting up the trainer");
        remove_path(&folder)?;
        let uv = find_uv(&cache, progress).await?;
        run(
            Command::new(&uv).args(["venv", "--no-project", "--python", ">=3.11"]).arg(&folder),
            &cache,
            progress,
        )
        .await?;
        let mut install = Command::new(&uv);
        run(
            install.args(["pip", "install", "--python"]).arg(&python).args(REQUIREMENTS.lines()),
            &cache,
            progress,
        )
        .await?;
        fs::write(mark, REQUIREMENTS)?;
    }
    Ok(Environment { python, package })
}

/// The user's own uv, or else one from PyPI.
async fn find_uv(cache: &Path, progress: &dyn Progress) -> Result<PathBuf, EngineError> {
    let own = cache.join("uv");
    let works = |program: &OsStr| Command::new(program).arg("--version").output();
    for program in ["uv".into(), own.join("bin/uv")] {
        if works(program.as_os_str()).await.is_ok_and(|output| output.status.success()) {
            return Ok(program);
        }
    }
    let install = async {
        run(Command::new("python3").args(["-m", "venv"]).arg(&own), cache, progress).await?;
        run(Command::new(own.join("bin/pip")).args(["install", "--quiet", "uv"]), cache, progress).await
    };
    install.await.map_err(|_| Halt::Trainer {
        problem: "training needs uv, which is not installed, and pip could not fetch it".into(),
        remedy: "Install it from https://docs.astral.sh/uv/, and repeat the command.".into(),
    })?;
    Ok(own.join("bin/uv"))
}

/// Runs an installer, and passes on its account of what it downloads.
async fn run(command: &mut Command, folder: &Path, progress: &dyn Progress) -> Result<(), EngineError> {
    let failed = |cause: &str| Halt::Trainer {
        problem: format!("the trainer could not be set up: {}", text::clip(cause.trim(), 2000)),
        remedy: format!(
            "Check the connection and the disk, and repeat the command. {OWN_PYTHON} names a Python of your own."
        ),
    };
    command
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    let mut child = command.spawn().map_err(|error| failed(&error.to_string()))?;
    let mut said = String::new();
    if let Some(mut lines) = child.stderr.take().map(|stderr| BufReader::new(stderr).lines()) {
        while let Ok(Some(line)) = lines.next_line().await {
            match ["Download", "Prepared", "Installed"]
                .iter()
                .any(|start| line.trim_start().starts_with(start))
            {
                true => progress.note(&format!("  {}", line.trim())),
                false => said += &format!("{line}\n"),
            }
        }
    }
    if child.wait().await?.success() { Ok(()) } else { Err(failed(&said).into()) }
}
