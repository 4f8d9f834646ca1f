//! Where a harness went wrong: its failures by cause, and its scores by label, group and grader. On a page, each figure
//! is a link to its tasks.

use std::collections::BTreeSet;

use lorimer_core::figures::percent;
use lorimer_core::stats::LabelReport;
use lorimer_core::task::Split;
use lorimer_core::text::{count, one_line};
use lorimer_engine::failures::{Cause, Failures};
use lorimer_engine::report::Measured;

use super::Column::{Figure, Quoted, Sentence, Words};
use super::{Block, Document, Link, Table, Tone};

const LABELS_SHOWN: usize = 10;
const CAUSES_SHOWN: usize = 5;
const GROUPS_SHOWN: usize = 30;

/// One column of the table of failures.
pub struct FailureCounts {
    pub name: String,
    pub failures: Failures,
    /// Those that passed included.
    pub total: u64,
    /// The list of its tasks, which a cause narrows.
    pub tasks: Link,
}

/// Sides may have run different numbers of rollouts, and their counts then cannot be compared as they stand.
fn caption(counted: &str, sides: &[FailureCounts]) -> String {
    match sides {
        [first, last] if first.total != last.total => {
            format!(
                "The first column is out of {}, and the second out of {}.",
                count(first.total, counted),
                last.total
            )
        }
        [_, last] => format!("Each column is out of {}.", count(last.total, counted)),
        _ => format!("These are out of {}.", count(sides.iter().map(|it| it.total).sum::<u64>(), counted)),
    }
}

impl Document {
    /// A row for each cause that came up. `counted` is what the figures count, such as "search rollout".
    pub fn failures(&mut self, split: Split, counted: &str, sides: &[FailureCounts]) {
        self.has_failures_counted = true;
        let causes: BTreeSet<Cause> = sides.iter().flat_map(|side| side.failures.keys().copied()).collect();
        if causes.is_empty() {
            return;
        }
        let row = |cause: &Cause| {
            let counts = sides.iter().map(|side| side.failures.get(cause).unwrap_or(&0).to_string());
            [cause.name().to_owned()].into_iter().chain(counts).chain([cause.meaning().to_owned()]).collect()
        };
        let mut columns = vec![(Words, "cause".to_owned())];
        columns.extend(sides.iter().map(|side| (Figure, side.name.clone())));
        columns.push((Sentence, "what happened".to_owned()));
        self.blocks.push(Block::Table(Table {
            title: Some("Failures"),
            columns,
            rows: causes.iter().map(row).collect(),
            caption: caption(counted, sides),
            links: Vec::new(),
        }));
        for (column, side) in (1..).zip(sides) {
            let link =
                |cause: &Cause| side.failures.contains_key(cause).then(|| side.tasks.with("cause", cause));
            self.link(split, column, causes.iter().map(link));
        }
    }

    /// The failures of each side, and then the details of the last, which is the one that was tried. Each side comes with
    /// the list of its tasks.
    pub fn details(&mut self, sides: &[(&str, &Measured, Link)]) {
        let Some((_, Measured { split, scores, .. }, tasks)) = sides.last() else { return };
        // A report from before causes were counted has failures, and no counts.
        if sides
            .iter()
            .all(|(_, it, _)| it.scores.failures.is_empty() == (it.scores.failed + it.scores.errored == 0))
        {
            let side = |(name, it, tasks): &(&str, &Measured, Link)| FailureCounts {
                name: (*name).to_owned(),
                failures: it.scores.failures.clone(),
                total: it.scores.passed + it.scores.failed + it.scores.errored,
                tasks: tasks.clone(),
            };
            self.failures(
                *split,
                &format!("{} rollout", split.name()),
                &Vec::from_iter(sides.iter().map(side)),
            );
        }
        if scores.wrong_form > 0 {
            self.note(
                Tone::Plain,
                format!(
                    "Right but for their form: {} of the {} that failed. Ask for the bare answer, or add the \
                     `extract_answer` processor.",
                    scores.wrong_form, scores.failed
                ),
            );
        }
        let troubles = scores.troubles.iter().map(|(cause, times)| (cause, *times));
        self.causes(*split, troubles.collect(), "rollout", "did not end well");
        self.by_grader(sides);
        if !self.may_quote(*split) {
            return;
        }
        for (title, kind, field, means) in [
            ("By data set", "data set", "set", &scores.by_set),
            ("By group", "group", "group", &scores.by_group),
        ] {
            if (2..=GROUPS_SHOWN).contains(&means.len()) {
                let rows = means.iter().map(|(name, score)| [one_line(name, 40), percent(*score)]);
                self.table(title, [(Quoted, kind), (Figure, "score")], rows);
                self.link(*split, 1, means.keys().map(|name| Some(tasks.with(field, name))));
            }
        }
        scores
            .labels
            .iter()
            .filter(|it| !it.confusions.is_empty())
            .for_each(|it| self.by_label(*split, it, tasks));
    }

    /// A score leads to the tasks on which that part of the grader took marks off.
    fn by_grader(&mut self, sides: &[(&str, &Measured, Link)]) {
        let (Some((_, first, _)), Some((_, tried, _))) = (sides.first(), sides.last()) else { return };
        let (title, parts) = ("By grader", &tried.scores.by_part);
        let score = |side: &Measured, part: &str| side.scores.by_part.get(part).copied();
        if parts.is_empty() {
            return;
        }
        if sides.len() > 1 {
            let rows = parts
                .iter()
                .map(|(part, it)| [one_line(part, 40), percent(score(first, part)), percent(*it)]);
            self.table(title, [(Quoted, "grader"), (Figure, "baseline"), (Figure, "best")], rows);
        } else {
            let rows = parts.iter().map(|(part, it)| [one_line(part, 40), percent(*it)]);
            self.table(title, [(Quoted, "grader"), (Figure, "score")], rows);
        }
        for (column, (_, side, tasks)) in (1..).zip(sides) {
            let link = |part: &String| (score(side, part)? < 1.0).then(|| tasks.with("part", part));
            self.link(tried.split, column, parts.keys().map(link));
        }
    }

    fn by_label(&mut self, split: Split, labels: &LabelReport, tasks: &Link) {
        let recall = labels.recall.iter().take(LABELS_SHOWN);
        let rows =
            recall.clone().map(|it| [one_line(&it.label, 50), percent(it.recall), it.rollouts.to_string()]);
        self.table("Recall by label", [(Quoted, "label"), (Figure, "recall"), (Figure, "rollouts")], rows);
        self.link(split, 2, recall.map(|it| Some(tasks.with("target", &it.label))));
        if labels.recall.len() > LABELS_SHOWN {
            self.caption(format!("These are the lowest {LABELS_SHOWN} of {} labels.", labels.recall.len()));
        }
        let confusions = labels.confusions.iter().map(|it| (it, format!("{:?}", it.output)));
        let rows =
            confusions.clone().map(|(it, answer)| [one_line(&it.target, 50), answer, it.count.to_string()]);
        self.table(
            "Confusions",
            [(Quoted, "when the target was"), (Quoted, "answered"), (Figure, "times")],
            rows,
        );
        self.link(
            split,
            2,
            confusions.map(|(it, answer)| Some(tasks.with("target", &it.target).with("answer", answer))),
        );
    }

    /// How often each cause came up. A cause can quote a task or its answer, as a grader's error does.
    pub fn causes(&mut self, split: Split, causes: Vec<(&String, u64)>, unit: &str, what: &str) {
        let total: u64 = causes.iter().map(|(_, times)| times).sum();
        if self.may_quote(split) {
            for (cause, times) in causes.into_iter().take(CAUSES_SHOWN) {
                self.message(format!("{} {what}:", count(times, unit)), cause);
            }
        } else if total > 0 {
            self.note(Tone::Warn, format!("{} of the test split {what}.", count(total, unit)));
        }
    }
}
