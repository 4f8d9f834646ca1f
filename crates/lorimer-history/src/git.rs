//! Reads a repository through the `git` command. Nothing here changes it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use lorimer_core::{Digest, InputError};

/// A git repository on disk.
#[derive(Clone, Debug)]
pub struct Repository {
    root: PathBuf,
}

#[derive(Clone)]
pub(crate) struct Commit {
    pub hash: String,
    pub parents: Vec<String>,
    /// As YYYY-MM-DD.
    pub date: String,
    pub message: String,
}

/// A file of one commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub path: String,
    pub object: String,
    pub mode: Mode,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Plain,
    Executable,
    Link,
    Submodule,
}

/// What a commit did to one file.
pub(crate) struct Changed {
    pub path: String,
    /// Added and removed. A binary file counts as one.
    pub lines: usize,
}

impl Commit {
    pub fn short(&self) -> &str {
        self.hash.get(..10).unwrap_or(&self.hash)
    }

    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

impl Repository {
    /// The repository that holds `folder`, if git is installed and there is one.
    pub fn around(folder: &Path) -> Result<Option<Self>, InputError> {
        if !folder.ancestors().any(|above| above.join(".git").exists()) {
            return Ok(None);
        }
        match (Self { root: folder.to_owned() }).read(&["rev-parse", "--show-toplevel"]) {
            Ok(top) => {
                Ok(Path::new(top.trim_end_matches('\n')).canonicalize().ok().map(|root| Self { root }))
            }
            Err(error) if error.problem.contains("not a git repository") => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// That of its folder.
    pub fn name(&self) -> String {
        self.root.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The files in the working tree that git tracks or would offer to.
    pub fn files(&self) -> Result<Vec<String>, InputError> {
        let listed = self.read(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
        Ok(listed.split_terminator('\0').map(str::to_owned).collect())
    }

    /// The newest commits that lead to `newest`, each before its parents.
    pub(crate) fn commits(&self, newest: &str, most: usize) -> Result<Vec<Commit>, InputError> {
        let most = format!("--max-count={most}");
        let format = "--format=%H%n%P%n%cs%n%B";
        let plain = ["--no-show-signature", "--encoding=UTF-8", "--date-order", "--ignore-missing"];
        let log = self.read(&[&["log", "-z", &most, format][..], &plain, &[newest, "--"]].concat())?;
        let commit = |record: &str| {
            let mut lines = record.splitn(4, '\n').map(str::to_owned);
            let (hash, parents) = (lines.next()?, lines.next()?.split_whitespace().map(Into::into).collect());
            Some(Commit { hash, parents, date: lines.next()?, message: lines.next().unwrap_or_default() })
        };
        Ok(log.split_terminator('\0').filter_map(commit).collect())
    }

    pub(crate) fn changes(&self, parent: &str, commit: &str) -> Result<Vec<Changed>, InputError> {
        let listed = self.read(&["diff-tree", "-r", "-z", "--numstat", "--no-renames", parent, commit])?;
        let changed = |record: &str| {
            let mut fields = record.splitn(3, '\t');
            let (added, removed) = (fields.next()?.parse().unwrap_or(1), fields.next()?.parse().unwrap_or(0));
            Some(Changed { path: fields.next()?.to_owned(), lines: added + removed })
        };
        Ok(listed.split_terminator('\0').filter_map(changed).collect())
    }

    /// The lines that a commit adds to one file.
    pub(crate) fn added(&self, parent: &str, commit: &str, path: &str) -> Result<String, InputError> {
        let patch = self.read(&["diff-tree", "-r", "-U0", "--no-renames", parent, commit, "--", path])?;
        let hunks = patch.lines().skip_while(|line| !line.starts_with("@@"));
        Ok(hunks.filter_map(|line| line.strip_prefix('+')).collect::<Vec<_>>().join("\n"))
    }

    /// A hash of the lines that a commit adds to these files and takes from them, whatever their place and spacing.
    pub(crate) fn patch_id(&self, parent: &str, commit: &str, paths: &[&str]) -> Result<Digest, InputError> {
        let arguments = ["diff-tree", "-r", "-U0", "--no-renames", "--binary", parent, commit, "--"];
        let patch = self.read(&[&arguments, paths].concat())?;
        let lines = patch.lines().filter(|line| !line.starts_with("@@") && !line.starts_with("index "));
        let lines = lines.map(|line| line.split_whitespace().collect::<String>());
        Ok(Digest::of(lines.filter(|line| line.len() > 1)))
    }

    pub(crate) fn tree(&self, commit: &str) -> Result<Vec<Entry>, InputError> {
        let listed = self.read(&["ls-tree", "-r", "-z", "--long", commit])?;
        let entry = |record: &str| {
            let (about, path) = record.split_once('\t')?;
            let [mode, _, object, bytes] = about.split_whitespace().collect::<Vec<_>>()[..] else {
                return None;
            };
            let mode = match mode {
                "100755" => Mode::Executable,
                "120000" => Mode::Link,
                "160000" => Mode::Submodule,
                _ => Mode::Plain,
            };
            // Git itself refuses to check such paths out.
            let is_plain =
                |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
            let (path, object, bytes) = (path.to_owned(), object.to_owned(), bytes.parse().unwrap_or(0));
            Path::new(&path).components().all(is_plain).then(|| Entry {
                path: path.clone(),
                object,
                mode,
                bytes,
            })
        };
        Ok(listed.split_terminator('\0').filter_map(entry).collect())
    }

    pub(crate) fn text(&self, entry: &Entry) -> Result<String, InputError> {
        self.read(&["cat-file", "blob", &entry.object])
    }

    /// Hands `take` the content of each entry, through one process.
    pub(crate) fn contents(
        &self,
        entries: &[&Entry],
        mut take: impl FnMut(&Entry, &mut dyn Read) -> io::Result<()>,
    ) -> io::Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let mut command = self.command(&["cat-file", "--batch"]);
        let mut git = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let pipes = git.stdin.take().zip(git.stdout.take().map(BufReader::new));
        let result = pipes.map_or(Ok(()), |(mut input, mut output)| {
            entries.iter().try_for_each(|entry| {
                let mut header = String::new();
                writeln!(input, "{}", entry.object)?;
                output.read_line(&mut header)?;
                let size = header.split_whitespace().nth(2).and_then(|size| size.parse().ok());
                let size = size.ok_or_else(|| io::Error::other(format!("git cannot read {}", entry.path)))?;
                take(entry, &mut output.by_ref().take(size))?;
                output.read_exact(&mut [0])
            })
        });
        git.wait()?;
        result
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.arg("--literal-pathspecs").args(arguments).current_dir(&self.root).env("LC_ALL", "C");
        // In a group of its own, Ctrl-C does not make it look like a damaged repository.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command
    }

    /// What a git command prints. It must be one that changes nothing.
    pub fn read(&self, arguments: &[&str]) -> Result<String, InputError> {
        let output = self.command(arguments).stdin(Stdio::null()).output().map_err(|error| {
            InputError::new(
                format!("this is a git repository, and `git` does not start: {error}"),
                "Install git, or pass --runner builtin for a project that ignores the repository.",
            )
        })?;
        if !output.status.success() {
            let (verb, said) = (arguments[0], String::from_utf8_lossy(&output.stderr));
            let problem = format!("`git {verb}` failed: {}", said.trim());
            return Err(InputError::new(problem, "Fix that, and repeat the command.").in_file(&self.root));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
