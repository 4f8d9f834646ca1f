//! One run of the setup command, in a sandbox that reaches the public hosts.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use lorimer_core::config::SetupSettings;
use lorimer_core::spend::Role;
use lorimer_core::text::{clip, one_line};
use lorimer_core::trace::Tracer;
use lorimer_core::tree::Tree;
use lorimer_core::{Digest, InputError};
use lorimer_gateway::{Contact, Scope, Session};
use lorimer_sandbox::{Exit, Limits, Policy, Sandbox};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Setup, registries, text};
use crate::isolation::prepend;
use crate::process::streams;
use crate::{Isolation, Reach, RunError};

const DEFAULT_SECONDS: u64 = 1800;
/// Some wheels are larger than the limits that suit a rollout.
const ROOM_MB: u64 = 32 << 10;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
const LINES_SHOWN: usize = 20;
/// Programs that are shown to it if its command or its script mentions them.
const TOOLS: &str = "python uv poetry pdm pipenv node npm npx pnpm yarn corepack bun git";
/// Its home, caches and temporary files. They would count as memory in the sandbox's own.
const SCRATCH: &str = ".scratch";
const MANIFESTS: [&str; 4] = ["pyproject.toml", "uv.toml", ".python-version", "package.json"];
/// These may hold a registry's credentials, and the agent has no use for them.
pub const REGISTRY_FILES: [&str; 6] =
    [".npmrc", ".yarnrc.yml", ".netrc", "pip.conf", "uv.toml", "poetry.toml"];

/// Returns what the result needs to read outside its folder. The inner error is the command's own failure.
pub(super) async fn run(
    isolation: &Isolation,
    settings: &SetupSettings,
    setup: &Setup,
    say: &dyn Fn(&str),
) -> Result<Result<Vec<PathBuf>, InputError>, RunError> {
    let (began, config) = (Instant::now(), isolation.config());
    say(&format!(
        "Running `setup`, which is kept until its files change: {}",
        one_line(&settings.command.join(" "), 200)
    ));
    if let Err(error) = lay_out(setup, &config.root) {
        return Ok(Err(InputError::unwritable(&setup.folder, &error)));
    }
    let scripts = config.files_named(&settings.command[..settings.command.len().min(2)]);
    let scripts = scripts.iter().filter_map(|script| fs::read_to_string(script).ok());
    let source = scripts.chain([settings.command.join(" ")]).collect::<Vec<_>>().join("\n");
    let words: BTreeSet<&str> = source.split(|c: char| !c.is_alphanumeric() && !"/._-".contains(c)).collect();

    let (mut policy, read) = policy(isolation, settings, setup, &words);
    let named = registries::pass_on(&mut policy, &settings.env);
    let hosts = named.into_iter().chain(settings.hosts.iter().cloned()).chain(["*".to_owned()]).collect();
    let scope = Scope { role: Role::Main, record: Digest::default(), owner: Digest::default() };
    let session = isolation.gateway().session(scope, Tracer::default());
    let _pass = isolation.reaching(Reach { declared: false, hosts }).connect(&mut policy, &session).await?;

    // pip would install into the user's own Python, which is read-only here.
    let mentions = |names: &[&str]| names.iter().any(|name| words.contains(name));
    let needs_venv = mentions(&["pip", "pip3"]) && !mentions(&["venv", "virtualenv"]);
    let venv = ["python3", "-m", "venv", ".venv"].map(String::from).to_vec();
    let mut log = File::create(setup.beside("log"))?;
    for argv in needs_venv.then_some(&venv).into_iter().chain([&settings.command]) {
        let exit = watch(&**isolation.sandbox()?, &policy, argv, &mut log, say).await?;
        if !exit.success() {
            let (problem, remedy) = explain(setup, exit, &session)?;
            return Ok(Err(config.error("setup.command", problem, remedy)));
        }
    }

    for file in setup.files.iter().filter(|file| REGISTRY_FILES.iter().any(|name| file.ends_with(name))) {
        remove(&setup.folder.join(file))?;
    }
    remove(&setup.folder.join(SCRATCH))?;
    say(&format!("`setup` finished in {:.0} s.", began.elapsed().as_secs_f64()));
    Ok(Ok(read))
}

/// Makes the folder afresh, with copies of the setup's files where the project has them.
fn lay_out(setup: &Setup, root: &Path) -> io::Result<()> {
    remove(&setup.beside("json"))?;
    remove(&setup.folder)?;
    fs::create_dir_all(setup.folder.join(SCRATCH))?;
    for file in &setup.files {
        let (source, copy) = (root.join(file), setup.folder.join(file));
        if source.is_dir() {
            Tree::read(&[source], &[]).map_err(io::Error::other)?.copy_to(&copy)?;
        } else if !copy.exists() {
            fs::create_dir_all(copy.parent().unwrap_or(&setup.folder))?;
            fs::copy(source, copy)?;
        }
    }
    Ok(())
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// With the policy come the paths of the programs that it shows.
fn policy(
    isolation: &Isolation,
    settings: &SetupSettings,
    setup: &Setup,
    words: &BTreeSet<&str>,
) -> (Policy, Vec<PathBuf>) {
    let mut policy = isolation.policy(&setup.folder);
    // Installers write its path into what they install, so it has the same one everywhere.
    policy.workspace = setup.folder.clone().into();
    let time = Duration::from_secs(settings.seconds.unwrap_or(DEFAULT_SECONDS));
    policy.limits = Limits { time, memory_mb: ROOM_MB, file_mb: ROOM_MB, ..policy.limits };

    // Installers look upwards for a workspace. Where they can see these files and not read them, they give up.
    if isolation.sandbox().is_ok_and(|sandbox| sandbox.name() != "bubblewrap") {
        let above =
            setup.folder.ancestors().skip(1).flat_map(|folder| MANIFESTS.map(|name| folder.join(name)));
        policy.read.extend(above.filter(|path| path.is_file()).map(Into::into));
    }

    let is_python = |word: &&str| word.starts_with("python3.");
    let mentioned =
        TOOLS.split(' ').filter(|tool| words.contains(tool)).chain(words.iter().copied().filter(is_python));
    let programs: BTreeSet<&str> = mentioned.chain(["python3", &settings.command[0]]).collect();
    let mut read = Vec::new();
    // One that is missing is reported by whatever calls it.
    for toolchain in programs.into_iter().filter_map(|name| isolation.toolchain(&[name.to_owned()]).ok()) {
        isolation.equip(&mut policy, &toolchain);
        read.extend(toolchain.read.into_iter().filter(|path| !path.starts_with(&isolation.config().root)));
    }
    policy
        .env
        .retain(|(name, _)| !["VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONDONTWRITEBYTECODE"].contains(&&**name));
    prepend(&mut policy, "PATH", &text(&setup.folder.join(".venv/bin")));
    let (scratch, pythons) = (text(&setup.folder.join(SCRATCH)), text(&setup.folder.join(".python")));
    let uv_cache = format!("{scratch}/uv");
    let variables = [
        ("HOME", &*scratch),
        ("TMPDIR", &scratch),
        ("PIP_CACHE_DIR", &scratch),
        ("UV_CACHE_DIR", &uv_cache),
        ("NPM_CONFIG_CACHE", &scratch),
        ("UV_PYTHON_INSTALL_DIR", &pythons),
        // The result is read-only, so what is not compiled now is compiled again in every rollout.
        ("UV_COMPILE_BYTECODE", "1"),
        ("POETRY_VIRTUALENVS_IN_PROJECT", "true"),
        ("PIPENV_VENV_IN_PROJECT", "1"),
        ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
        ("NPM_CONFIG_UPDATE_NOTIFIER", "false"),
    ];
    policy.env.extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    (policy, read)
}

/// Runs a program, logging all that it prints and showing a line now and then.
async fn watch(
    sandbox: &dyn Sandbox,
    policy: &Policy,
    argv: &[String],
    log: &mut File,
    say: &dyn Fn(&str),
) -> Result<Exit, RunError> {
    let mut process = lorimer_sandbox::start(sandbox, policy, argv).await?;
    let (stdin, out, err) = streams(&mut process)?;
    drop(stdin);
    let (mut out, mut err) = (BufReader::new(out).split(b'\n'), BufReader::new(err).split(b'\n'));
    let mut shown: Option<Instant> = None;
    loop {
        let line = tokio::select! {
            Ok(Some(line)) = out.next_segment() => line,
            Ok(Some(line)) = err.next_segment() => line,
            else => return Ok(process.outcome().await?),
        };
        log.write_all(&[&line[..], b"\n"].concat())?;
        let line = one_line(&String::from_utf8_lossy(&line), 160);
        if !line.is_empty() && shown.is_none_or(|shown| shown.elapsed() >= PROGRESS_INTERVAL) {
            shown = Some(Instant::now());
            say(&format!("  {line}"));
        }
    }
}

/// The problem and its remedy.
fn explain(setup: &Setup, exit: Exit, session: &Session) -> io::Result<(String, String)> {
    let log = setup.beside("log");
    let printed = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
    let lines: Vec<_> = printed.trim_end().lines().map(|line| clip(line, 400)).collect();
    let last = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
    let problem = format!("the setup command {exit}\n{last}").trim_end().to_owned();
    let blocked = Contact::all(&session.tracer().events()).into_iter().filter_map(|contact| match contact {
        Contact::BlockedHost { host, .. } => Some(format!("{host:?}")),
        _ => None,
    });
    let blocked = blocked.collect::<Vec<_>>().join(", ");
    let remedy = match (exit, session.trouble()) {
        _ if !blocked.is_empty() => {
            format!(
                "It was kept from hosts that are not public. To let it in, add hosts = [{blocked}] under [setup]."
            )
        }
        (_, Some(trouble)) => format!("While it ran, {trouble}. Fix that, and repeat the command."),
        (Exit::TimedOut, _) => "Raise `seconds` under [setup].".to_owned(),
        (Exit::Code(127), _) => "Install the program that it lacks, or correct the command.".to_owned(),
        _ => "It sees only what `files` lists under [setup], and writes only to its own folder.".to_owned(),
    };
    Ok((problem, format!("{remedy} All that it printed is in {}.", log.display())))
}
