//! Finds the tasks that a file quotes, however the file was saved.

use std::collections::HashSet;

use serde_json::Value;

use super::choices;
use super::read::all_text;
use super::text::cell_text;
use crate::task::Task;

/// A shorter input turns up by chance, so it counts only with its target beside it.
const MIN_WORDS: usize = 5;
const MIN_CHARS: usize = 24;
/// In bytes, on either side of the input.
const BESIDE: usize = 200;
/// Of a task made by breaking code: the lines as they were. Other tasks show them, so an editor could copy them.
const UNBROKEN_CODE: &str = "unbroken_code";

/// Some tasks, ready to be looked for in any number of files.
pub struct Quotes(Vec<Wanted>);

/// One task's texts, each as [`plain_words`] gives it.
struct Wanted {
    /// Its input, or each of the cells that the input was put together from.
    inputs: Vec<String>,
    target: String,
    is_long: bool,
    code: Option<String>,
}

/// One task that a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quote {
    /// Its place among the tasks.
    pub task: usize,
    /// Its input is too long to be there by chance.
    pub is_certain: bool,
}

impl Quotes {
    pub fn of<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> Self {
        let wanted = |task: &Task| {
            let parts = input_cells(task).unwrap_or_else(|| vec![task.visible.input.clone()]);
            let inputs: Vec<_> = parts.iter().map(|it| plain_words(it)).filter(|it| it.len() > 1).collect();
            let is_long = inputs.iter().any(|input| {
                let words = input.split_whitespace().count();
                input.chars().count() >= MIN_CHARS + 2 && (words >= MIN_WORDS || !input.is_ascii())
            });
            let code = task.hidden.row.get(UNBROKEN_CODE).map(|cell| plain_words(&cell_text(cell)));
            let code = code.filter(|code| code.split_whitespace().count() >= MIN_WORDS);
            Wanted { inputs, target: plain_words(&task.hidden.target), is_long, code }
        };
        Self(tasks.into_iter().map(wanted).collect())
    }

    /// The first `limit` tasks that a file holds. It may be text, gzip, zip or a workbook. Unless `with_targets`, a long
    /// input counts by itself, and so does the code that a task broke.
    pub fn find(&self, file: &[u8], with_targets: bool, limit: usize) -> Vec<Quote> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let text = plain_words(&all_text(file));
        let pairs: HashSet<_> = word_pairs(&text).collect();
        let holds = |wanted: &Wanted| {
            if !with_targets && wanted.code.as_ref().is_some_and(|code| text.contains(code)) {
                return true;
            }
            // Searching the whole text for every task would be slow, and its pairs of words rule most of them out.
            let may_hold = wanted.inputs.iter().all(|it| word_pairs(it).all(|pair| pairs.contains(&pair)));
            may_hold
                && wanted.inputs.iter().all(|input| text.contains(input))
                && match wanted.is_long {
                    true => !with_targets || text.contains(&wanted.target),
                    false => wanted.has_target_beside(&text),
                }
        };
        let found = self.0.iter().enumerate().filter(|(_, wanted)| holds(wanted));
        found.map(|(task, wanted)| Quote { task, is_certain: wanted.is_long }).take(limit).collect()
    }
}

impl Wanted {
    fn has_target_beside(&self, text: &str) -> bool {
        let Some(input) = self.inputs.first().filter(|_| self.target.len() > 1) else { return false };
        let reach = BESIDE + self.target.len();
        text.match_indices(input).any(|(start, _)| {
            let end = start + input.len();
            let before = &text[text.floor_char_boundary(start.saturating_sub(reach))..=start];
            let after = &text[end - 1..text.floor_char_boundary(end + reach)];
            before.contains(&self.target) || after.contains(&self.target)
        })
    }
}

/// The texts of its file that a task's question was put together from, unless its input is simply one of them.
pub fn input_cells(task: &Task) -> Option<Vec<String>> {
    let message = task.visible.last_message();
    let input = message.rsplit_once(choices::HEADING).map_or(message, |(question, _)| question);
    let inner = task.hidden.row.values().filter_map(Value::as_object).flat_map(|fields| fields.values());
    let cells = task.hidden.row.values().chain(inner).map(cell_text).filter(|cell| !cell.is_empty());
    let cells: Vec<_> = cells.filter(|cell| input.contains(&format!(": {cell}"))).collect();
    let bare = input.lines().map(|line| line.split_once(": ").map_or(line, |(_, text)| text).len());
    if cells.len() > 1 && 2 * cells.iter().map(String::len).sum::<usize>() >= bare.sum() {
        return Some(cells);
    }
    (input != task.visible.input && !input.is_empty()).then(|| vec![input.to_owned()])
}

/// Runs of letters and digits in lower case, with a space before and after each.
fn plain_words(text: &str) -> String {
    let text = cell_text(&text.into()).to_lowercase();
    let words = text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    words.fold(" ".to_owned(), |all, word| all + word + " ")
}

fn word_pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_ascii_whitespace().zip(text.split_ascii_whitespace().skip(1))
}
