//! Seeded splits, orders and samples. All are drawn from hashes of content, never from row numbers.

use std::collections::{BTreeMap, HashMap};

use super::entry::{Entry, places};
use super::labels;
use super::text::{count, list};
use crate::Digest;
use crate::task::Task;

/// A number in [0, 1). Projects' splits rest on it, so how it is made must not change.
fn draw(seed: u64, purpose: &str, content: impl AsRef<[u8]>) -> f64 {
    let digest = Digest::of([&seed.to_le_bytes(), purpose.as_bytes(), content.as_ref()]);
    (digest.to_u64() >> 11) as f64 / (1u64 << 53) as f64
}

/// A row's side depends on that row alone. Nothing else survives every insertion and reordering:
/// a rule that looked at other rows, to balance labels, would move this one when they changed.
pub fn is_test(entry: &Entry, seed: u64, fraction: f64) -> bool {
    let place = match &entry.bond {
        Some(bond) => draw(seed, "split by bond", bond),
        None => draw(seed, "split by input", &entry.question),
    };
    place < fraction
}

/// Keeps one row of each task, gives rows that share only their input their own ids, and shuffles.
pub fn distinct(entries: Vec<Entry>, seed: u64, reads_row: bool, warnings: &mut Vec<String>) -> Vec<Entry> {
    let mut by_input = BTreeMap::<Digest, Vec<Entry>>::new();
    for entry in entries {
        by_input.entry(entry.task.visible.id).or_default().push(entry);
    }
    let (mut kept, mut repeats, mut conflicts) = (Vec::new(), Vec::new(), Vec::new());
    for (id, mut rows) in by_input {
        if rows.len() == 1 {
            kept.append(&mut rows);
            continue;
        }
        // Which of two equal tasks is kept must not depend on their order in the file.
        rows.sort_by_cached_key(|entry| entry.task.hidden.row_id());
        let mut variants = BTreeMap::new();
        for entry in rows {
            let task = &entry.task;
            let row = if reads_row { task.hidden.row_id() } else { Digest::default() };
            let group = task.visible.group.as_deref().unwrap_or_default();
            let content =
                Digest::of([id.as_ref(), entry.target().as_bytes(), group.as_bytes(), row.as_ref()]);
            if variants.contains_key(&content) {
                repeats.push(entry);
            } else {
                variants.entry(content).or_insert(entry);
            }
        }
        if variants.len() > 1 {
            conflicts.push(places(&variants.values().collect::<Vec<_>>()));
            variants.iter_mut().for_each(|(content, entry)| entry.task.visible.id = *content);
        }
        kept.extend(variants.into_values());
    }
    if !repeats.is_empty() {
        let at = places(&repeats.iter().collect::<Vec<_>>());
        warnings.push(format!("{at}: Left out {} of another task.", count(repeats.len(), "repeat")));
    }
    if !conflicts.is_empty() {
        let what = if reads_row { "other columns" } else { "target or group" };
        let at = list(conflicts.into_iter().map(|places| format!("({places})")), 4);
        warnings.push(format!("Some rows have the same input but differ in {what}: {at}. All are kept."));
    }
    kept.sort_by_cached_key(|entry| Digest::of([&seed.to_le_bytes(), entry.task.visible.id.as_ref()]));
    kept
}

/// At most `limit` of some shuffled entries, in the same order, with each label in proportion.
/// `every_label` first takes one row of each label. A higher limit only adds rows.
pub fn sample(entries: Vec<Entry>, limit: Option<usize>, seed: u64, every_label: bool) -> Vec<Task> {
    let limit = limit.unwrap_or(usize::MAX);
    let mut chosen: Vec<_> = (0..entries.len()).map(|index| index < limit).collect();
    if limit < entries.len() && labels::of(entries.iter().map(Entry::target)).is_some() {
        let mut by_label = HashMap::<&str, Vec<usize>>::new();
        for (index, entry) in entries.iter().enumerate() {
            by_label.entry(entry.target()).or_default().push(index);
        }
        // Each label's rows are spaced evenly along [0, 1), so any first stretch holds its share.
        let mut queue = Vec::new();
        for (label, indexes) in by_label {
            let offset = draw(seed, "sample", label);
            for (rank, &index) in indexes.iter().enumerate() {
                let head_start = if every_label && rank == 0 { 1.0 } else { 0.0 };
                queue.push(((rank as f64 + offset) / indexes.len() as f64 - head_start, index));
            }
        }
        queue.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        for (turn, (_, index)) in queue.into_iter().enumerate() {
            chosen[index] = turn < limit;
        }
    }
    entries.into_iter().zip(chosen).filter(|(_, chosen)| *chosen).map(|(entry, _)| entry.task).collect()
}
