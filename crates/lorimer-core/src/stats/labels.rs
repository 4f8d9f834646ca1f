//! Recall by label and the commonest confusions, so that a lost rare class is seen.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::text;

const CONFUSIONS_KEPT: usize = 10;

/// How a harness did on each label.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LabelReport {
    /// Lowest recall first.
    pub recall: Vec<LabelRecall>,
    /// Commonest first.
    pub confusions: Vec<Confusion>,
}

/// The share of one label's rollouts that gave it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelRecall {
    pub label: String,
    pub recall: f64,
    pub rollouts: u64,
}

/// A wrong answer to a label, and how often it was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confusion {
    pub target: String,
    pub output: String,
    pub count: u64,
}

impl LabelReport {
    /// From each scored rollout's target, output and score. An answer is right if it scores 1 or is the label itself, so
    /// partial credit for something else, such as its tone, counts for nothing either way.
    pub fn of<'a>(rollouts: impl IntoIterator<Item = (&'a str, &'a str, f64)>) -> Self {
        let mut totals: BTreeMap<&str, (f64, u64)> = BTreeMap::new();
        let mut wrong: BTreeMap<(&str, String), u64> = BTreeMap::new();
        for (target, output, score) in rollouts {
            let is_right = score >= 1.0 || output.trim() == target;
            let total = totals.entry(target).or_default();
            *total = (total.0 + f64::from(is_right), total.1 + 1);
            if !is_right {
                *wrong.entry((target, text::one_line(output, 60))).or_default() += 1;
            }
        }
        let mut recall: Vec<_> = (totals.into_iter())
            .map(|(label, (sum, n))| LabelRecall {
                label: label.to_owned(),
                recall: sum / n as f64,
                rollouts: n,
            })
            .collect();
        recall.sort_by(|a, b| a.recall.total_cmp(&b.recall).then(b.rollouts.cmp(&a.rollouts)));
        let mut confusions: Vec<_> = (wrong.into_iter())
            .map(|((target, output), count)| Confusion { target: target.to_owned(), output, count })
            .collect();
        confusions.sort_by_key(|confusion| std::cmp::Reverse(confusion.count));
        confusions.truncate(CONFUSIONS_KEPT);
        Self { recall, confusions }
    }

    /// The labels that `before` sometimes got right and this report never does.
    pub fn lost_since(&self, before: &Self) -> Vec<String> {
        let had = |label: &str| before.recall.iter().any(|old| old.label == label && old.recall > 0.0);
        self.recall
            .iter()
            .filter(|new| new.recall == 0.0 && had(&new.label))
            .map(|new| new.label.clone())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partial_credit_is_no_recall_and_the_label_itself_is_no_confusion() {
        let report = LabelReport::of([
            ("yes", "no", 0.5),
            ("yes", "no", 0.75),
            ("yes", "yes", 0.5),
            ("yes", "Yes!", 1.0),
        ]);
        assert_eq!(report.recall[0].recall, 0.5);
        assert_eq!(report.confusions, [Confusion { target: "yes".into(), output: "no".into(), count: 2 }]);
    }
}
