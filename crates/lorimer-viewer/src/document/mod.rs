//! A run's report, described once. It is drawn for the terminal, as Markdown, and by `web/document.js` as HTML.

mod calibration;
mod failures;
mod link;
pub mod markdown;
mod results;
pub mod terminal;

use lorimer_core::figures::{points, range};
use lorimer_core::stats::Verdict;
use lorimer_core::task::Split;
use lorimer_core::text::count;
use lorimer_engine::archive::Bill;
use lorimer_engine::report::Report;
use serde::Serialize;

pub use self::failures::FailureCounts;
pub use self::link::Link;

/// Findings that can be rendered as a report.
pub trait Describe: Sized {
    /// Adds all but the bill. Any `next` that it sets is for a finished run whose diff is not worth applying.
    fn describe(report: &Report<Self>, document: &mut Document);
}

/// What a run found, and what a reader should know before trusting it.
#[derive(Default, Serialize)]
pub struct Document {
    pub headline: Headline,
    pub diff: String,
    /// In the order in which the terminal prints them. Pages gather the notes beside the headline.
    pub blocks: Vec<Block>,
    pub bill: Bill,
    /// What to do now, in our own words.
    pub next: Option<String>,
    /// The run is under way, so the calls that its bill counts as lost may be in flight.
    #[serde(skip)]
    pub is_running: bool,
    /// Nothing may be quoted that comes from a test task.
    #[serde(skip)]
    pub is_sealed: bool,
    /// It has its table of failures, unless there were none.
    #[serde(skip)]
    pub has_failures_counted: bool,
}

/// The result in one sentence, with its figures. It quotes nothing that a model or a task wrote.
#[derive(Default, Serialize)]
pub struct Headline {
    pub sentence: String,
    pub detail: String,
    pub verdict: Option<Verdict>,
    /// What is charted: a gain or else a score, with its interval.
    pub gain: Option<f64>,
    pub score: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub is_worth_applying: bool,
}

/// One part of a document.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Block {
    Note(Note),
    Table(Table),
    /// Lines for the terminal alone: paths on this machine, commands to try, and what pages show in their own way.
    #[serde(serialize_with = "without_text")]
    Local(String),
}

/// A caveat or a remark.
#[derive(Serialize)]
pub struct Note {
    pub tone: Tone,
    /// Our own words, in which backticks mark code.
    pub text: String,
    /// Quoted text that follows `text`. It may come from a model or a task.
    pub quote: Option<String>,
    /// It is one of what may be a long list, of which pages show the start.
    pub is_one_of_many: bool,
}

/// Whether a note is a warning, good news or neither.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Warn,
    Good,
    Plain,
}

/// Rows of text under headings.
#[derive(Serialize)]
pub struct Table {
    /// Web pages show an untitled table beside the headline.
    pub title: Option<&'static str>,
    pub columns: Vec<(Column, String)>,
    pub rows: Vec<Vec<String>>,
    /// Our own words on how to read it.
    pub caption: String,
    /// Each under its row and column.
    pub links: Vec<(usize, usize, Link)>,
}

/// What a column holds.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Column {
    /// Our own words.
    Words,
    /// Our own words, at such length that pages give them the spare width.
    Sentence,
    /// One word for a state or a verdict, which pages draw as a badge.
    State,
    Figure,
    /// Text that may come from a user, a model or a task.
    Quoted,
}

/// A gain over something else, and whether it is real.
pub struct Gain<'a> {
    /// What was tried, and what it is set against: "Candidate 3" and "the baseline".
    pub sides: [&'a str; 2],
    pub verdict: Verdict,
    pub gain: f64,
    pub interval: [f64; 2],
    /// Such as "12 held-out tasks".
    pub tasks: String,
    pub won_and_lost: Option<[usize; 2]>,
    /// A sentence that is always shown with the verdict.
    pub caveat: Option<String>,
}

impl Document {
    pub fn of<T: Describe>(report: &Report<T>) -> Self {
        let mut document = Self::default();
        document.add(report);
        document
    }

    pub fn add<T: Describe>(&mut self, report: &Report<T>) {
        T::describe(report, self);
        if let Some(reason) = report.stopped.as_ref().filter(|_| report.finished) {
            self.quote(Tone::Warn, "It ended because", format!("{reason}."));
        }
        self.bill = report.spend.clone();
        if !report.finished {
            self.next = None;
        } else if self.headline.is_worth_applying && !self.diff.is_empty() {
            self.next = Some(format!("`lorimer apply {}` writes this into your harness.", report.run));
        }
    }

    /// Whether the tasks of a split, and the answers to them, may be quoted.
    pub fn may_quote(&self, split: Split) -> bool {
        split == Split::Search || !self.is_sealed
    }

    pub fn note(&mut self, tone: Tone, text: impl Into<String>) {
        self.blocks.push(Block::Note(Note { tone, text: text.into(), quote: None, is_one_of_many: false }));
    }

    pub fn quote(&mut self, tone: Tone, text: impl Into<String>, quote: impl Into<String>) {
        self.blocks.push(Block::Note(Note {
            tone,
            text: text.into(),
            quote: Some(quote.into()),
            is_one_of_many: false,
        }));
    }

    /// Quotes one of any number of errors, warnings or findings.
    pub fn message(&mut self, text: impl Into<String>, quote: impl Into<String>) {
        let (text, quote) = (text.into(), Some(quote.into()));
        self.blocks.push(Block::Note(Note { tone: Tone::Warn, text, quote, is_one_of_many: true }));
    }

    pub fn local(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Local(text.into()));
    }

    /// Adds a table, unless it has no rows.
    pub fn table<const N: usize>(
        &mut self,
        title: impl Into<Option<&'static str>>,
        columns: [(Column, &str); N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let rows: Vec<Vec<String>> = rows.into_iter().map(Vec::from).collect();
        if !rows.is_empty() {
            let columns = columns.map(|(kind, heading)| (kind, heading.to_owned())).into();
            self.blocks.push(Block::Table(Table {
                title: title.into(),
                columns,
                rows,
                caption: String::new(),
                links: Vec::new(),
            }));
        }
    }

    /// Says how to read the table that was just added.
    pub fn caption(&mut self, text: impl Into<String>) {
        if let Some(Block::Table(table)) = self.blocks.last_mut() {
            table.caption = text.into();
        }
    }

    /// Sets the headline, for a result that has no figures.
    pub fn state(&mut self, sentence: impl Into<String>, detail: impl Into<String>) {
        (self.headline.sentence, self.headline.detail) = (sentence.into(), detail.into());
    }

    /// Sets the headline to a verdict. The terminal has it on one line, in a form that scripts can match.
    pub fn verdict(&mut self, it: Gain) {
        let Gain { sides: [subject, whom], verdict, gain, interval, tasks, .. } = it;
        let size = format!("{:.1} points", 100.0 * gain.abs());
        let (change, range) = (points(gain), range(interval, points));
        let (mut sentence, mut detail) = match verdict {
            Verdict::Better | Verdict::Worse => (
                format!("{subject} is {} than {whom}, by {size} on {tasks}.", verdict.name()),
                format!("The 95% interval runs from {range} points."),
            ),
            _ => (
                format!("{subject} cannot be told apart from {whom} on {tasks}."),
                format!("It differs by {change} points, and the 95% interval runs from {range}."),
            ),
        };
        let mut line =
            format!("Verdict: {}. {change} points on {tasks} (95% interval {range})", verdict.name());
        if let Some([won, lost]) = it.won_and_lost {
            detail += &format!(" It won {} and lost {lost}.", count(won, "task"));
            line += &format!("; {won} won, {lost} lost");
        }
        line += ".";
        if let Some(caveat) = it.caveat {
            sentence += &format!(" {caveat}");
            line += &format!(" {caveat}");
        }
        self.local(line);
        self.headline = Headline {
            sentence,
            detail,
            verdict: Some(verdict),
            gain: Some(gain),
            score: None,
            interval: Some(interval),
            is_worth_applying: verdict == Verdict::Better,
        };
    }

    /// The warnings first, and then the good news.
    pub fn notes(&self) -> Vec<&Note> {
        let notes = self
            .blocks
            .iter()
            .filter_map(|block| if let Block::Note(note) = block { Some(note) } else { None });
        let mut notes: Vec<&Note> = notes.collect();
        notes.sort_by_key(|note| note.tone);
        notes
    }
}

/// An export may be shared, so it must not carry the paths of this machine.
fn without_text<S: serde::Serializer>(_: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_unit()
}
