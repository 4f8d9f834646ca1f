//! Transcripts and logs are not examples. `import` reads them, and can make tasks of them.

use std::path::Path;

use lorimer_core::InputError;
use lorimer_core::data::{self, Guess, Kind};
use lorimer_core::text::one_line;
use lorimer_history::RUBRIC_KEY;

use super::{Args, table};

const ROLES: [&str; 10] =
    ["user", "assistant", "system", "tool", "developer", "human", "ai", "bot", "agent", "customer"];

/// What a file's columns are, unless it records what an agent did. A user who names the answer's column means it.
pub fn guess_unless_log(file: &Path, args: &Args) -> Result<Guess, InputError> {
    if args.target.is_some() {
        return table::guess(file, args);
    }
    if let Some(format) = lorimer_transcripts::log_format(file) {
        let problem = format!("it holds transcripts ({}), and no answers to grade by", format.name());
        return Err(to_import(
            problem,
            file,
            "To take its rows as examples, name the answer's column with --target.",
        ));
    }
    let guess = table::guess(file, args).map_err(|error| explain(error, Some(file)))?;
    let is_role = |label: &String| ROLES.contains(&label.to_lowercase().as_str());
    if matches!(&guess.kind, Kind::Labels(labels) if labels.iter().all(is_role)) {
        let remedy = "Save it as JSON lines with `role`, `content` and `conversation_id`, and give that to `lorimer \
                      import`. To classify its turns by speaker, name that column with --target.";
        return Err(InputError::new("it is a log of chats, with a row for each turn", remedy).in_file(file));
    }
    Ok(guess)
}

/// The error for a path that gave no tasks, or a better one if it holds transcripts.
pub fn explain(error: InputError, path: Option<&Path>) -> InputError {
    let is_task = |it: &&Path| super::given::holds_tasks(it) || it.join("instruction.md").exists();
    match path.filter(|it| !is_task(it) && lorimer_transcripts::find(&[it.to_path_buf()]).is_ok()) {
        Some(path) if path.is_dir() => {
            to_import("it holds transcripts, and no task folder".to_owned(), path, "")
        }
        Some(_) => {
            let remedy = format!("{} If it is a log of chats, give it to `lorimer import`.", error.remedy);
            InputError { remedy, ..error }
        }
        None => error,
    }
}

fn to_import(problem: String, path: &Path, otherwise: &str) -> InputError {
    let name = one_line(&path.display().to_string(), 200);
    let remedy = format!(
        "`lorimer import {name}` reads them for editors, and with `--tasks FOLDER` makes tasks of those in which \
         the user corrected the agent. {otherwise}"
    );
    InputError::new(problem, remedy.trim_end()).in_file(path)
}

/// Whether the task folders in `folder` have criteria and no tests, as those that `import` writes do.
pub fn is_judged(folder: &Path) -> bool {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let first = paths.filter(|path| path.join("instruction.md").is_file()).min();
    let first = first.and_then(|path| data::read_folder(&path).ok());
    first.is_some_and(|task| task.hidden.verifier.is_none() && task.hidden.row.contains_key(RUBRIC_KEY))
}
