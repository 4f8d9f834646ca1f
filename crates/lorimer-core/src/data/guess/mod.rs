//! Guesses what each column of a data file is for, from its name and its values.

mod profile;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use self::profile::Profile;
use super::choices::{Choices, FirstChoice};
use super::column::{Column, inner_names};
use super::conversation::{ends_with_reply, text_of_turn, turns_in};
use super::kind::{Kind, Sample};
use super::layout::has_replies;
use super::text::{cell_text, fold_name, mostly, names, quote};
use super::{ReadOptions, Row, Table, read_table};
use crate::InputError;
use crate::assertion::{self, Assertions};

/// Columns whose objects only gather other columns. An object in any other column is one value.
const WRAPPERS: [&str; 10] =
    ["inputs", "outputs", "reference_outputs", "vars", "item", "data", "row", "example", "answers", "fields"];

/// What `lorimer init` writes into `[tasks]`. Columns are named as the file spells them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guess {
    pub input: Vec<String>,
    /// `None` also where a conversation's last turn, a rubric or assertions stand in for it.
    pub target: Option<String>,
    pub choices: Vec<String>,
    pub first_choice: Option<FirstChoice>,
    pub group: Option<String>,
    pub keep_together: Option<String>,
    pub files: Option<String>,
    /// The column of each task's criteria for a judge.
    pub rubric: Option<String>,
    /// Of the targets, after `target_pattern`.
    pub kind: Kind,
    pub target_pattern: Option<String>,
    /// Whether anything was found to grade by.
    pub can_grade: bool,
    pub is_conversation: bool,
    /// The template that the file itself gives its tasks in.
    pub prompt: Option<String>,
    pub columns: Vec<String>,
    pub rows: usize,
    pub notes: Vec<String>,
}

pub fn guess(path: &Path, options: &ReadOptions) -> Result<Guess, InputError> {
    guess_with(path, options, &[], None)
}

/// Takes the columns that the user named, and guesses the rest.
pub fn guess_with(
    path: &Path,
    options: &ReadOptions,
    input: &[String],
    target: Option<&str>,
) -> Result<Guess, InputError> {
    let mut options = options.clone();
    options.columns.extend(input.iter().cloned().chain(target.map(str::to_owned)));
    let table = read_table(path, &options)?;
    let sure_of_header = options.header_line.is_some() || !options.columns.is_empty();
    Guesser::new(&table, input, target, sure_of_header)
        .and_then(Guesser::guess)
        .map_err(|error| error.in_file(path))
}

/// The columns that have been given a use so far, and the rest.
struct Guesser<'a> {
    table: &'a Table,
    inputs: Vec<Profile>,
    target: Option<Profile>,
    free: Vec<Profile>,
    were_inputs_guessed: bool,
    /// Its name says nothing, or says that it holds scores.
    is_target_doubtful: bool,
    notes: Vec<String>,
}

impl<'a> Guesser<'a> {
    fn new(
        table: &'a Table,
        input: &[String],
        target: Option<&str>,
        sure_of_header: bool,
    ) -> Result<Self, InputError> {
        let profile =
            |name: &str, key| Column::find(table, name, key).map(|column| Profile::new(table, column));
        let inputs = input.iter().map(|name| profile(name, "input")).collect::<Result<Vec<_>, _>>()?;
        let mut target = target.map(|name| profile(name, "target")).transpose()?;
        if let Some(both) = target.take_if(|target| inputs.iter().any(|input| input.name == target.name))
            && !both.is_conversation
        {
            let problem = format!("{} is named as both input and target", quote(&both.name));
            return Err(InputError::new(problem, "Choose another column for one of them."));
        }
        let unwrapped = |name: &String| {
            let inner = inner_names(table, name);
            let has = |key: &str| inner.contains(&format!("{name}.{key}"));
            let is_wrapper = WRAPPERS.contains(&fold_name(name).as_str()) || (has("stem") && has("choices"));
            match () {
                () if has("aliases") => vec![format!("{name}.aliases")],
                () if is_wrapper && !inner.is_empty() => inner,
                () => vec![name.clone()],
            }
        };
        let all = table.columns.iter().flat_map(unwrapped);
        let mut free: Vec<Profile> = all.filter_map(|name| profile(&name, "input").ok()).collect();
        let overlap =
            |a: &str, b: &str| a == b || a.starts_with(&format!("{b}.")) || b.starts_with(&format!("{a}."));
        free.retain(|column| !column.values.is_empty());
        free.retain(|column| inputs.iter().chain(&target).all(|named| !overlap(&named.name, &column.name)));
        let has_options = free.iter().filter(|column| column.option_place().is_some()).count() > 1;
        if let Some(column) =
            free.iter().find(|it| !sure_of_header && !has_options && it.is_named_by_a_value())
        {
            return Err(InputError::new(
                format!(
                    "it seems to have no header: {} is both a column's name and a value in it",
                    quote(&column.name)
                ),
                "Put a row of column names above the data, or name the input and target columns.",
            ));
        }
        Ok(Self {
            table,
            were_inputs_guessed: inputs.is_empty(),
            is_target_doubtful: false,
            inputs,
            target,
            free,
            notes: table.notes.clone(),
        })
    }

    fn guess(mut self) -> Result<Guess, InputError> {
        let table = self.table;
        let assertions = self.take_assertions()?;
        let rubric = self.take_best(|column| column.is_rubric().then_some(()));
        let files = self.take_best(|column| column.is_files().then_some(()));
        if self.inputs.is_empty() {
            let conversation =
                self.take_best(|it| it.is_conversation.then(|| (!it.has_target_word(), it.length())));
            self.inputs.extend(conversation);
            if !self.inputs.is_empty() {
                self.inputs.extend(self.free.extract_if(.., |column| column.is_media()));
            }
        }
        let is_conversation = self.inputs.iter().any(|input| input.is_conversation);
        let has_replies = self.inputs.iter().any(|input| has_replies(table, &input.column));
        if self.target.is_none()
            && !has_replies
            && assertions.is_none()
            && (self.free.len() > 1 || !self.inputs.is_empty())
        {
            self.target = self.take_best(Profile::target_rank);
            self.is_target_doubtful = self.target.as_ref().is_some_and(Profile::holds_scores);
        }
        let (choices, first_choice) = self.take_choices();
        self.take_inputs()?;
        let is_graded_otherwise = has_replies || rubric.is_some() || assertions.is_some();
        if self.target.is_none() && !is_graded_otherwise {
            self.take_any_target();
        }
        if self.were_inputs_guessed {
            self.drop_worked_examples();
        }
        let (kind, target_pattern) = match assertions {
            Some(kind) => (kind, None),
            None if rubric.is_some() => (Kind::Prose, None),
            None if first_choice.is_some() => (Kind::Choice, None),
            None => self.kind(),
        };
        let keep_together = self.take_best(|it| it.is_bond().then_some(std::cmp::Reverse(it.distinct)));
        let group = self.take_best(|it| it.is_group(&kind).then_some(()));
        self.free.retain(|column| !column.is_bookkeeping());
        if !self.free.is_empty() {
            let unseen = names(self.free.iter().map(|column| &column.name));
            self.notes.push(format!("The agent will not see {unseen}."));
        }
        let name_of = |column: Profile| column.name;
        Ok(Guess {
            // No model could guess a structure that is not meant as an answer.
            can_grade: is_graded_otherwise
                || (self.target.is_some() && !(self.is_target_doubtful && kind == Kind::Json)),
            input: self.inputs.into_iter().map(name_of).collect(),
            target: self.target.map(name_of),
            choices,
            first_choice,
            group: group.map(name_of),
            keep_together: keep_together.map(name_of),
            files: files.filter(|it| it.values.iter().any(|list| list != "[]")).map(name_of),
            rubric: rubric.map(name_of),
            kind,
            target_pattern,
            is_conversation,
            prompt: table.prompt.clone(),
            columns: table.columns.clone(),
            rows: table.rows.len(),
            notes: self.notes,
        })
    }

    fn take_best<K: Ord>(&mut self, rank: impl Fn(&Profile) -> Option<K>) -> Option<Profile> {
        let (_, index) =
            self.free.iter().enumerate().filter_map(|(index, it)| Some((rank(it)?, index))).max()?;
        Some(self.free.remove(index))
    }

    /// In promptfoo's files the variables are the input. One column of plain answers is an ordinary target.
    fn take_assertions(&mut self) -> Result<Option<Kind>, InputError> {
        let is_assertions = |it: &mut Profile| {
            assertion::is_column(&it.name)
                && (it.name != "assert" || it.values.iter().all(|it| it.starts_with('[')))
        };
        let mut columns: Vec<Profile> = self.free.extract_if(.., is_assertions).collect();
        columns.extend(self.target.take_if(is_assertions));
        if columns.is_empty() {
            return Ok(None);
        }
        let has_vars = self.table.columns.iter().any(|name| name == "vars");
        self.free
            .retain(|it| if has_vars { it.name.starts_with("vars.") } else { !it.name.starts_with("__") });
        if self.inputs.is_empty() {
            let in_prompt: HashSet<&str> =
                self.table.prompt.iter().flat_map(|it| assertion::variables_in(it)).collect();
            let cells = columns.iter().flat_map(|column| &column.values);
            let in_assertions: HashSet<&str> = cells.flat_map(|cell| assertion::variables_in(cell)).collect();
            // Of an object whose fields are used one by one, some may be the answer.
            for name in
                in_prompt.iter().chain(&in_assertions).filter_map(|path| Some(path.split_once('.')?.0))
            {
                let Some(whole) = self.free.extract_if(.., |it| it.name == format!("vars.{name}")).next()
                else {
                    continue;
                };
                let keys = self
                    .table
                    .rows
                    .iter()
                    .filter_map(|row| whole.column.cell(row).as_object())
                    .flat_map(|it| it.keys());
                let fields =
                    keys.collect::<BTreeSet<_>>().into_iter().map(|key| format!("{}.{key}", whole.name));
                let fields = fields.filter_map(|field| Column::find(self.table, &field, "input").ok());
                self.free.extend(fields.map(|column| Profile::new(self.table, column)));
            }
            // A variable that only the assertions use may be the answer.
            let is_input = |it: &mut Profile| {
                let name = it.name.trim_start_matches("vars.");
                let is_prompted =
                    in_prompt.iter().any(|used| *used == name || used.starts_with(&format!("{name}.")));
                let could_be_answer =
                    it.has_target_word() || (in_assertions.contains(name) && !it.is_input());
                is_prompted || (in_prompt.is_empty() && !could_be_answer)
            };
            self.inputs = self.free.extract_if(.., is_input).collect();
        }
        let is_plain = |it: &Profile| {
            it.name != "assert"
                && !it.values.iter().any(|cell| assertion::is_typed(cell) || cell.contains("{{"))
        };
        let mut needs_judge = false;
        for row in &self.table.rows {
            let assertions = Assertions::of_row(&row.cells);
            needs_judge |=
                assertions.map_err(|error| self.table.numbering.locate(error, row.line))?.needs_judge();
        }
        if self.target.is_some() || (columns.len() == 1 && is_plain(&columns[0])) {
            self.target = self.target.take().or(columns.pop());
            return Ok(None);
        }
        Ok(Some(Kind::Assertions { needs_judge }))
    }

    /// The columns of options, if every target picks one of them.
    fn take_choices(&mut self) -> (Vec<String>, Option<FirstChoice>) {
        let mut options: Vec<&Profile> = self.free.iter().filter(|it| it.option_place().is_some()).collect();
        options.sort_by_key(|it| it.option_place());
        if options.len() < 2 {
            options = self.free.iter().filter(|it| it.is_list_of_options()).take(1).collect();
        }
        let columns: Vec<Column> = options.iter().map(|it| it.column.clone()).collect();
        let target = self.target.as_ref().filter(|_| !columns.is_empty());
        let numberings =
            target.map(|it| Choices::numberings(self.table, &columns, &it.column)).unwrap_or_default();
        if numberings.is_empty() {
            if let Some(column) = options.first().filter(|_| target.is_some()) {
                let note = format!(
                    "Some targets are none of the options in {}, so this is not read as multiple choice.",
                    quote(&column.name)
                );
                self.notes.push(note);
            }
            let names: Vec<String> = columns.iter().map(Column::name).collect();
            self.free.iter_mut().filter(|it| names.contains(&it.name)).for_each(|it| it.is_option = true);
            return (Vec::new(), None);
        }
        if numberings == [FirstChoice::Zero, FirstChoice::One] {
            self.notes.push(
                "The options are taken to count from 0. If they count from 1, set first_choice = \"1\"."
                    .into(),
            );
        }
        let names: Vec<String> = columns.iter().map(Column::name).collect();
        self.free.retain(|column| !names.contains(&column.name));
        (names, numberings.first().copied())
    }

    fn take_inputs(&mut self) -> Result<(), InputError> {
        if self.inputs.is_empty() {
            self.inputs = self.free.extract_if(.., |column| column.is_input()).collect();
        }
        if self.inputs.is_empty() {
            let longest = self.take_best(|it| Some((!it.is_bookkeeping(), !it.has_labels(), it.length())));
            let longest = longest.ok_or_else(|| {
                InputError::new("no column is left to be the input", "Add a column of inputs.")
            })?;
            self.notes.push(format!(
                "No filled column is named like an input, so {} is a guess.",
                quote(&longest.name)
            ));
            self.inputs.push(longest);
        }
        Ok(())
    }

    /// Training data often has a column in which the question and its answer are already put together.
    fn drop_worked_examples(&mut self) {
        let (Some(target), rows) = (&self.target, &self.table.rows) else { return };
        let repeats = |whole: &Profile, part: &Profile| {
            let filled: Vec<&Row> = rows.iter().filter(|row| !part.column.text(row).is_empty()).collect();
            whole.name != part.name
                && mostly(&filled, |row| whole.column.text(row).contains(&part.column.text(row)))
        };
        let is_worked =
            |it: &&Profile| repeats(it, target) && self.inputs.iter().any(|other| repeats(it, other));
        let worked: Vec<String> = self.inputs.iter().filter(is_worked).map(|it| it.name.clone()).collect();
        if worked.len() < self.inputs.len() {
            self.free.extend(self.inputs.extract_if(.., |it| worked.contains(&it.name)));
        }
    }

    /// Of equals the last is taken, since people put the answer on the right.
    fn take_any_target(&mut self) {
        let rows = self.table.rows.len();
        let is_usable = |it: &Profile| !it.is_bookkeeping() && !it.is_bond() && it.values.len() * 2 > rows;
        self.target = self.take_best(|it| is_usable(it).then(|| it.has_labels()));
        self.is_target_doubtful = true;
        self.notes.push(match &self.target {
            Some(target) => {
                format!("No column is named like a target, so {} is a guess.", quote(&target.name))
            }
            None => "No column looks like a target, so a command must grade the outputs.".to_owned(),
        });
    }

    fn kind(&mut self) -> (Kind, Option<String>) {
        let source = self.target.as_ref().or(self.inputs.iter().find(|input| input.is_conversation));
        let Some(source) = source else { return (Kind::Text, None) };
        let sample = |row: &Row| {
            let target = match turns_in(source.column.cell(row)) {
                Some(turns) => {
                    cell_text(&turns.last().filter(|_| ends_with_reply(&turns)).map(text_of_turn)?.into())
                }
                None => source.column.text(row),
            };
            let question = |input: &Profile| match turns_in(input.column.cell(row)) {
                Some(turns) => turns.iter().rev().nth(usize::from(ends_with_reply(&turns))).map(text_of_turn),
                None => Some(input.column.text(row)),
            };
            let inputs = self.inputs.iter().filter(|input| !input.is_media());
            let input = inputs.filter_map(question).collect::<Vec<_>>().join("\n");
            (!target.is_empty()).then_some(Sample { input, target })
        };
        let samples: Vec<Sample> = self.table.rows.iter().filter_map(sample).collect();
        let (kind, pattern) = Kind::of(&samples, &source.words);
        let has_lists = samples.iter().any(|it| crate::answer::accepted(&it.target).len() > 1);
        if has_lists && matches!(kind, Kind::Text | Kind::Number) && source.name != "ideal" {
            self.notes.push("Any item of a target's list passes. If the whole list is the answer, use the `json` or `labels` grader.".into());
        }
        // A plain cell of `__expected` means `equals`.
        let is_equals = assertion::is_column(&source.name) && matches!(kind, Kind::Text | Kind::Prose);
        (if is_equals { Kind::Verbatim } else { kind }, pattern)
    }
}
