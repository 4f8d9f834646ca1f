//! Multiple choice: the options of a row, numbered as its answer counts them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::column::Column;
use super::text::{cell_text, names, quote};
use super::{Row, Table};
use crate::InputError;
use crate::answer::{fold_case, list_items};
use crate::task::Choice;

/// Stands between a question and its options.
pub const HEADING: &str = "\n\nOptions:\n";

/// What the first option is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FirstChoice {
    #[serde(rename = "A")]
    A,
    #[serde(rename = "0")]
    Zero,
    #[serde(rename = "1")]
    One,
}

/// The columns that hold the options: one with a list in each cell, or one for each option.
pub struct Choices {
    pub columns: Vec<Column>,
    pub first: FirstChoice,
}

impl FirstChoice {
    /// As `lorimer.toml` writes it.
    pub fn name(self) -> String {
        self.name_at(0)
    }

    fn name_at(self, place: usize) -> String {
        match self {
            Self::A => ('A'..='Z').nth(place).map_or_else(|| (place + 1).to_string(), String::from),
            Self::Zero => place.to_string(),
            Self::One => (place + 1).to_string(),
        }
    }
}

impl Choices {
    /// Each numbering under which every answer names an option, the likeliest first.
    pub fn numberings(table: &Table, columns: &[Column], target: &Column) -> Vec<FirstChoice> {
        let fits = |first: &FirstChoice| {
            let choices = Self { columns: columns.to_vec(), first: *first };
            let mut answered = table.rows.iter().filter(|row| !target.text(row).is_empty());
            answered.all(|row| {
                let (options, answer) = (choices.of(row), target.text(row));
                let picked = if *first == FirstChoice::A {
                    pick(&options, &answer)
                } else {
                    by_name(&options, &answer)
                };
                options.len() > 1 && picked.is_some()
            })
        };
        [FirstChoice::A, FirstChoice::Zero, FirstChoice::One].into_iter().filter(fits).collect()
    }

    pub fn of(&self, row: &Row) -> Vec<Choice> {
        let named =
            |(name, text): (String, String)| Choice { text: without_name(&text, &name).to_owned(), name };
        let numbered = |texts: Vec<String>| {
            let all = texts.into_iter().enumerate().filter(|(_, text)| !text.is_empty());
            all.map(|(place, text)| named((self.first.name_at(place), text))).collect()
        };
        let [only] = &self.columns[..] else {
            return numbered(self.columns.iter().map(|column| column.text(row)).collect());
        };
        let texts_of = |list: &Value| list_items(&cell_text(list));
        let cell = only.cell(row);
        match (cell, texts_of(&cell["label"]).zip(texts_of(&cell["text"]))) {
            (_, Some((labels, texts))) => labels.into_iter().zip(texts).map(named).collect(),
            (Value::Object(options), _) => {
                options.iter().map(|(name, text)| named((name.clone(), cell_text(text)))).collect()
            }
            (Value::Array(options), _)
                if options.iter().all(|it| it["label"].is_string() && it["text"].is_string()) =>
            {
                options.iter().map(|it| named((cell_text(&it["label"]), cell_text(&it["text"])))).collect()
            }
            (Value::Array(options), _) if options.iter().all(|it| it["text"].is_string()) => {
                numbered(options.iter().map(|it| cell_text(&it["text"])).collect())
            }
            _ => numbered(texts_of(cell).unwrap_or_else(|| split(&cell_text(cell)))),
        }
    }
}

/// What follows the question.
pub fn render(options: &[Choice]) -> String {
    let lines: String = options.iter().map(|it| format!("{}. {}\n", it.name, it.text)).collect();
    let is_number = options.iter().all(|it| it.name.parse::<usize>().is_ok());
    format!(
        "{HEADING}{lines}\nAnswer with the {} of the right option.",
        if is_number { "number" } else { "letter" }
    )
}

/// The name of the option that `answer` picks.
pub fn target(options: &[Choice], answer: &str) -> Result<String, InputError> {
    pick(options, answer).map(|option| option.name.clone()).ok_or_else(|| {
        let all = names(options.iter().map(|it| &it.name));
        InputError::new(
            format!("the target {} is not one of the options, {all}", quote(answer)),
            "Give one option's letter, number or text. `first_choice` under [tasks] says how they are counted.",
        )
    })
}

fn pick<'a>(options: &'a [Choice], answer: &str) -> Option<&'a Choice> {
    let by_text =
        || options.iter().find(|it| fold_case(&it.text) == fold_case(without_name(answer, &it.name)));
    by_name(options, answer).or_else(by_text)
}

fn by_name<'a>(options: &'a [Choice], answer: &str) -> Option<&'a Choice> {
    let listed = list_items(answer).filter(|items| items.len() == 1).and_then(|mut items| items.pop());
    let name = listed.as_deref().unwrap_or(answer).trim_matches(['(', ')', '.', ' ']);
    let name = name.to_lowercase();
    let name = ["option", "choice"].iter().find_map(|word| name.strip_prefix(word)).unwrap_or(&name);
    options.iter().find(|it| it.name.eq_ignore_ascii_case(name.trim_start_matches([' ', '_'])))
}

/// An option's text, less a name that the file has put before it.
fn without_name<'a>(text: &'a str, name: &str) -> &'a str {
    let prefixes = [format!("({name}) "), format!("{name}) "), format!("{name}. "), format!("{name}: ")];
    prefixes.iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text)
}

/// The options in a cell of plain text.
fn split(text: &str) -> Vec<String> {
    let separator = ['\n', '|', ';', ','].into_iter().find(|it| text.contains(*it)).unwrap_or(' ');
    text.split(separator).map(|option| option.trim().to_owned()).collect()
}
