//! What one column's name and values suggest that it is for.

use std::cmp::Reverse;
use std::collections::HashSet;

use crate::answer::list_items;
use crate::data::column::Column;
use crate::data::conversation::turns_in;
use crate::data::layout::{is_media, is_media_name};
use crate::data::text::{is_date, mostly, name_words, number};
use crate::data::{Kind, Table, labels};

// Words of column names. Those for the target come in order of preference.
const TARGET: &str = "target ideal label answer expected gold truth correct cop intent class category sentiment output \
                      solution completion translation summary response reply verdict result tag chosen reference";
const INPUT: &str = "input text question prompt query instruction message utterance sentence premise hypothesis \
                     context passage document article body content description review problem subject title \
                     options choices contexts stem";
/// Beside one of these, a column named `answer` or `output` holds what some model said.
const GOLD: &str = "target ideal expected gold golden truth";
const ID: &str = "id uid uuid guid idx index no nr number ref url";
const ABOUT: &str = "type date time by reason confidence source count length notes start";
const BOND: &str = "customer client thread conversation user account patient session author dialogue";
const GROUP: &str = "group subset language lang difficulty level";
/// The agent sees a task's group, and these could give a label away.
const TOPIC: &str = "category topic domain type subject";
const RUBRIC: &str = "expectations assertions rubric rubrics criteria checks behavior behaviors behaviour";
const OPTIONS: &str = "choices options endings candidates";

/// Fewer values than this would make a lopsided split.
const MIN_BONDS: usize = 10;
const MAX_GROUPS: usize = 50;

/// One column, with the values that are not blank.
pub struct Profile {
    pub column: Column,
    pub name: String,
    /// The words of the name, in lower case.
    pub words: Vec<String>,
    pub values: Vec<String>,
    pub distinct: usize,
    pub is_conversation: bool,
    /// It holds options that could not be read as multiple choice, and that the agent must still see.
    pub is_option: bool,
    is_media: bool,
}

impl Profile {
    pub fn new(table: &Table, column: Column) -> Self {
        let name = column.name();
        let cells: Vec<_> = table
            .rows
            .iter()
            .filter(|row| !column.text(row).is_empty())
            .map(|row| column.cell(row))
            .collect();
        let values: Vec<_> =
            table.rows.iter().map(|row| column.text(row)).filter(|it| !it.is_empty()).collect();
        let is_path_name =
            name_words(&name).iter().any(|word| ["file", "filename", "path"].contains(&word.as_str()));
        Self {
            words: name_words(&name),
            distinct: values.iter().collect::<HashSet<_>>().len(),
            is_conversation: cells.iter().any(|cell| turns_in(cell).is_some()),
            is_media: mostly(&cells, |cell| is_media(cell, is_media_name(&name) || is_path_name)),
            is_option: false,
            column,
            name,
            values,
        }
    }

    pub fn has_target_word(&self) -> bool {
        self.has_word(TARGET)
    }

    fn has_word(&self, list: &str) -> bool {
        list.split(' ').any(|listed| self.words.iter().any(|word| word == listed))
    }

    fn ends_in(&self, list: &str) -> bool {
        self.words.last().is_some_and(|last| list.split(' ').any(|listed| last == listed))
    }

    pub fn length(&self) -> usize {
        self.values.iter().map(String::len).sum()
    }

    pub fn has_labels(&self) -> bool {
        labels::of(self.values.iter().map(String::as_str)).is_some()
    }

    /// Ids, row numbers and dates.
    pub fn is_bookkeeping(&self) -> bool {
        let counts_up = |pair: &[String]| number(&pair[0]).is_some_and(|n| number(&pair[1]) == Some(n + 1.0));
        self.ends_in(ID)
            || mostly(&self.values, |value| is_date(value))
            || (self.values.len() > 2 && self.values.windows(2).all(counts_up))
    }

    pub fn is_named_by_a_value(&self) -> bool {
        !self.has_word(TARGET) && !self.has_word(INPUT) && self.values.contains(&self.name)
    }

    /// Whether it is named for a score of each option, as in BIG-bench and TruthfulQA.
    pub fn holds_scores(&self) -> bool {
        self.ends_in("scores")
            || self.values.iter().all(|it| it.contains("\"choices\":[") && it.contains("\"labels\":["))
    }

    /// A name that says it is the right answer, then the best word, then text before numbers (`label_text` before `label`), then the plainest name.
    pub fn target_rank(&self) -> Option<impl Ord + use<>> {
        let named =
            |word: &str| self.words.iter().any(|own| own == word || own.strip_suffix('s') == Some(word));
        let word = TARGET.split(' ').position(named)?;
        let is_spelt_out = self.ends_in("text name");
        let is_aside =
            self.ends_in(ID) || self.ends_in(ABOUT) || self.name.to_lowercase().starts_with("inputs.");
        let is_reference = self.words == ["reference"]
            && !self.values.iter().all(|it| it.contains(char::is_numeric) && !it.contains(' '));
        let is_gold = self.has_word(GOLD)
            || is_reference
            || (self.has_word("correct reference true")
                && self.words.len() > 1
                && self.ends_in("answer answers label output"));
        (!is_aside && !self.is_media).then_some((
            is_gold,
            Reverse(word),
            is_spelt_out,
            Reverse(self.words.len()),
        ))
    }

    pub fn is_input(&self) -> bool {
        let is_topic = self.ends_in("subject title") && self.has_labels();
        let is_named_so = self.ends_in(INPUT) && !self.has_word(TARGET) && !is_topic;
        is_named_so || self.is_media || self.is_option || self.name.to_lowercase().starts_with("inputs.")
    }

    pub fn is_media(&self) -> bool {
        self.is_media
    }

    pub fn is_bond(&self) -> bool {
        let names_one = self.ends_in(BOND) || self.ends_in(ID) || self.ends_in("name email");
        self.has_word(BOND) && names_one && (MIN_BONDS..self.values.len()).contains(&self.distinct)
    }

    pub fn is_group(&self, kind: &Kind) -> bool {
        let could_tell = matches!(kind, Kind::Labels(_) | Kind::LabelSets | Kind::Assertions { .. });
        let named = self.ends_in(GROUP) || (self.ends_in(TOPIC) && !could_tell);
        named && self.distinct <= MAX_GROUPS && self.has_labels()
    }

    /// Criteria for a judge: a list in each cell, or sentences in a column that is named for a rubric.
    pub fn is_rubric(&self) -> bool {
        let is_list = |value: &String| value.starts_with('[');
        let are_sentences = self.ends_in("rubric criteria") && !self.has_labels();
        self.ends_in(RUBRIC)
            && self.values.iter().any(|it| it.contains(' '))
            && (mostly(&self.values, is_list) || are_sentences)
    }

    /// Lists of the files that rows start from.
    pub fn is_files(&self) -> bool {
        self.ends_in("files")
            && !self.has_word(TARGET)
            && self.values.iter().all(|it| list_items(it).is_some())
    }

    pub fn is_list_of_options(&self) -> bool {
        self.ends_in(OPTIONS)
    }

    /// For a column named like `B`, `option_b` or `choice2`: what orders it among its fellows.
    pub fn option_place(&self) -> Option<char> {
        let name = self.name.to_lowercase();
        let rest =
            ["option", "choice", "ending", "op", "sol"].iter().find_map(|word| name.strip_prefix(word));
        match rest.map_or(name.as_str(), |rest| rest.trim_start_matches(['_', ' ', '-'])).as_bytes() {
            [letter @ b'a'..=b'j'] => Some(char::from(*letter)),
            [digit @ b'0'..=b'9'] if rest.is_some() => Some(char::from(*digit)),
            _ => None,
        }
    }
}
