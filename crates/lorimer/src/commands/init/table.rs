//! The settings and the first prompt for a file of examples.

use std::collections::BTreeSet;
use std::path::Path;

use lorimer_core::InputError;
use lorimer_core::answer::split_labels;
use lorimer_core::assertion::variables_in;
use lorimer_core::chat::Speaker;
use lorimer_core::config::GraderKind;
use lorimer_core::data::{self, Data, Guess, Kind, ReadOptions};
use toml::Value;

use super::Args;
use super::settings::{Settings, number, relative, word};

/// A first search should take minutes, so a larger file is sampled. Its other rows still serve as examples.
const SEARCH_ROWS: usize = 200;
const TEST_ROWS: usize = 200;

/// How to read a table, where the file itself leaves a doubt.
#[derive(clap::Args)]
pub struct Reading {
    /// The worksheet of an xlsx file
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The key of a JSON file that holds the rows
    #[arg(long)]
    key: Option<String>,
    /// Such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// One character, or `tab`
    #[arg(long, value_name = "CHAR")]
    separator: Option<String>,
    /// The line of the header, counted from 1
    #[arg(long, value_name = "N")]
    header_line: Option<usize>,
}

impl Reading {
    pub fn options(&self) -> ReadOptions {
        let Self { sheet, key, encoding, separator, header_line } = self;
        let (sheet, key, encoding, separator) =
            (sheet.clone(), key.clone(), encoding.clone(), separator.clone());
        ReadOptions { sheet, key, encoding, separator, header_line: *header_line, columns: Vec::new() }
    }
}

pub fn guess(file: &Path, args: &Args) -> Result<Guess, InputError> {
    let guess = data::guess_with(file, &args.reading.options(), &args.input, args.target.as_deref())?;
    if !guess.can_grade || guess.input.is_empty() {
        let remedy = format!(
            "Name them with --input and --target, or add a column `rubric` that says what a good answer does. Its columns are: {}.",
            guess.columns.join(", ")
        );
        return Err(InputError::new("it is not clear which column is the task and which the answer", remedy)
            .in_file(file));
    }
    Ok(guess)
}

/// `key` is `path` for a file that is to be split, and otherwise `search`.
pub fn describe(
    settings: &mut Settings,
    key: &str,
    file: &Path,
    guess: &Guess,
    reading: &Reading,
    root: &Path,
) {
    let columns = |names: &[String]| match names {
        [] => None,
        [only] => Some(Value::from(only.as_str())),
        several => Some(several.to_vec().into()),
    };
    let large = guess.rows > SEARCH_ROWS + TEST_ROWS;
    settings.table(
        "tasks",
        vec![
            (key, Some(relative(file, root))),
            ("input", columns(&guess.input)),
            ("choices", columns(&guess.choices)),
            ("first_choice", guess.first_choice.map(|first| first.name().into())),
            ("files", word(&guess.files)),
            ("target", word(&guess.target)),
            ("target_pattern", word(&guess.target_pattern)),
            ("group", word(&guess.group)),
            ("keep_together", word(&guess.keep_together)),
            ("sheet", word(&reading.sheet)),
            ("key", word(&reading.key)),
            ("encoding", word(&reading.encoding)),
            ("separator", word(&reading.separator)),
            ("header_line", number(reading.header_line)),
            ("search_limit", number(large.then_some(SEARCH_ROWS))),
            ("test_limit", number(large.then_some(TEST_ROWS))),
        ],
    );
    settings.table(
        "grader",
        vec![("kind", Some(grader(guess).name().into())), ("rubric_column", word(&guess.rubric))],
    );
}

pub fn grader(guess: &Guess) -> GraderKind {
    match guess.kind {
        // Tasks that bring their own instructions may ask for reasoning first, or for a full stop.
        Kind::Labels(_) if guess.is_conversation => GraderKind::Match,
        Kind::Labels(_) | Kind::Verbatim => GraderKind::Exact,
        Kind::Text => GraderKind::Match,
        Kind::LabelSets => GraderKind::Labels,
        Kind::Choice => GraderKind::Choice,
        Kind::Number => GraderKind::Number,
        Kind::Json => GraderKind::Json,
        Kind::Prose => GraderKind::Judge,
        Kind::Assertions { .. } => GraderKind::Assertions,
    }
}

/// What a sensible person would try first. Labels come from the search side alone.
pub fn prompt(guess: Option<&Guess>, data: &Data) -> String {
    const PLAIN: &str = "You are a careful assistant. Do the task that you are given.\n";
    let Some(guess) = guess else { return PLAIN.to_owned() };
    if let Some(template) = &guess.prompt {
        return from_template(template, guess.input.len());
    }
    let has_instructions = data
        .search
        .iter()
        .any(|task| task.visible.turns.first().is_some_and(|it| it.role == Speaker::System));
    match (&guess.kind, data.labels.values().next()) {
        _ if has_instructions => "Follow the instructions that come next.\n".to_owned(),
        (Kind::Prose | Kind::Assertions { .. }, _) => PLAIN.to_owned(),
        (Kind::Choice, _) => "Pick the right option, and reply as the question asks.\n".to_owned(),
        (Kind::Number, _) => "Solve the problem. Reply with the final number only.\n".to_owned(),
        (Kind::Json, _) => "Do the task. Reply with one JSON value and nothing else.\n".to_owned(),
        (Kind::LabelSets, _) => {
            let labels: BTreeSet<String> =
                data.search.iter().flat_map(|task| split_labels(&task.hidden.target)).collect();
            format!(
                "Classify the user's message. Reply with every one of these labels that applies, between semicolons, \
                 and nothing else:\n\n{}\n",
                Vec::from_iter(labels).join("\n")
            )
        }
        (_, Some(labels)) if !guess.is_conversation => format!(
            "Classify the user's message. Reply with exactly one of these labels and nothing else:\n\n{}\n",
            labels.join("\n")
        ),
        _ => "Do the task. Reply with the answer only.\n".to_owned(),
    }
}

/// A promptfoo prompt as a system prompt, since that is what a search can improve. Its variables come as the task.
fn from_template(template: &str, inputs: usize) -> String {
    let explanation = match (variables_in(template).next(), inputs) {
        (None, _) => String::new(),
        (Some(name), 1) => format!("\nAbove, {{{{{name}}}}} stands for the user's message.\n"),
        (Some(_), _) => {
            "\nAbove, each name in double braces stands for the field of that name in the user's message.\n"
                .to_owned()
        }
    };
    format!("{template}\n{explanation}")
}
