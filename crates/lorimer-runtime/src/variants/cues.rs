//! Sorts tasks into clusters by what is known before they are solved: their group, and their words.

use std::collections::{BTreeMap, BTreeSet};

use lorimer_core::task::Visible;
use serde::{Deserialize, Serialize};

use crate::pool::words;

/// A cluster needs about this many tasks before its scores say anything.
const MIN_TASKS: usize = 3;
const MAX_CLUSTERS: usize = 16;
const WORDS_KEPT: usize = 32;
/// The most tasks that clusters are learned from, and the most words read of each.
const MAX_TASKS: usize = 1000;
const MAX_WORDS: usize = 400;
const STARTS: usize = 8;
const PASSES: usize = 12;

/// How a cluster's tasks are recognised.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cues {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    pub words: BTreeMap<String, f64>,
}

/// A task's words, by their place in the vocabulary, with TF-IDF weights of unit length.
type Point = Vec<(usize, f64)>;

impl Cues {
    /// The place of a task's cluster, or the number of clusters if it is of none.
    pub fn cluster_of(clusters: &[Self], task: &Visible) -> usize {
        if let Some(place) = clusters.iter().position(|it| it.group.is_some() && it.group == task.group) {
            return place;
        }
        let held = words_of(task);
        let weights = clusters.iter().map(|it| held.iter().filter_map(|word| it.words.get(word)).sum());
        heaviest(weights).filter(|(_, weight)| *weight > 0.0).map_or(clusters.len(), |(place, _)| place)
    }

    /// One cluster for each group, if groups are large enough, and otherwise clusters of tasks with like words.
    /// A group's cluster has words too, for tasks that come with no group.
    pub fn learn(tasks: &[&Visible], seed: u64) -> Vec<Self> {
        let tasks = &tasks[..tasks.len().min(MAX_TASKS)];
        let (vocabulary, points) = points(tasks);
        let groups: BTreeSet<&String> = tasks.iter().filter_map(|task| task.group.as_ref()).collect();
        let cues = |group: Option<&String>, centre: Vec<f64>| {
            let mut ranked: Vec<_> =
                vocabulary.iter().zip(centre).filter(|(_, weight)| *weight >= 0.01).collect();
            ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
            let rounded = |(word, weight): (&String, f64)| (word.clone(), (weight * 100.0).round() / 100.0);
            Self { group: group.cloned(), words: ranked.into_iter().take(WORDS_KEPT).map(rounded).collect() }
        };
        if (2..=tasks.len() / MIN_TASKS).contains(&groups.len()) {
            let of_group = |group| {
                let members = points.iter().zip(tasks).filter(|(_, task)| task.group.as_ref() == Some(group));
                cues(Some(group), centre(members.map(|(point, _)| point), vocabulary.len()))
            };
            return groups.into_iter().map(of_group).collect();
        }
        let count = tasks.len().isqrt().clamp(4, MAX_CLUSTERS).min(tasks.len() / MIN_TASKS);
        let mut rng = fastrand::Rng::with_seed(seed);
        let tries = (0..STARTS).map(|_| k_means(&points, vocabulary.len(), count, &mut rng));
        let (_, centres) = tries.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        centres.into_iter().map(|centre| cues(None, centre)).filter(|it| !it.words.is_empty()).collect()
    }

    /// The group, or else the weightiest words.
    pub fn label(&self) -> String {
        let mut ranked: Vec<_> = self.words.iter().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(a.1));
        let top: Vec<&str> = ranked.iter().take(3).map(|(word, _)| word.as_str()).collect();
        self.group.clone().unwrap_or_else(|| top.join(" "))
    }

    pub(super) fn is_word(text: &str) -> bool {
        words(text) == [text]
    }
}

fn words_of(task: &Visible) -> BTreeSet<String> {
    words(&task.input).into_iter().take(MAX_WORDS).collect()
}

/// The first of the greatest, with its place.
fn heaviest(weights: impl Iterator<Item = f64>) -> Option<(usize, f64)> {
    weights.enumerate().reduce(|best, next| if next.1 > best.1 { next } else { best })
}

/// Numbers, and words that only one task has, would tell tasks apart and say nothing of their kind.
fn points(tasks: &[&Visible]) -> (Vec<String>, Vec<Point>) {
    let held: Vec<_> = tasks.iter().map(|task| words_of(task)).collect();
    let mut holders: BTreeMap<&String, usize> = BTreeMap::new();
    held.iter().flatten().for_each(|word| *holders.entry(word).or_default() += 1);
    holders.retain(|word, count| {
        (2..tasks.len()).contains(count) && word.chars().all(char::is_alphabetic) && Cues::is_word(word)
    });
    let vocabulary: Vec<String> = holders.keys().map(|&word| word.clone()).collect();
    let point = |held: &BTreeSet<String>| {
        let weigh = |word| {
            Some((vocabulary.binary_search(word).ok()?, (tasks.len() as f64 / holders[word] as f64).ln()))
        };
        let point: Point = held.iter().filter_map(weigh).collect();
        let length = point.iter().map(|(_, weight)| weight * weight).sum::<f64>().sqrt();
        point.into_iter().map(|(word, weight)| (word, weight / length)).collect()
    };
    let points = held.iter().map(point).collect();
    (vocabulary, points)
}

fn centre<'a>(members: impl IntoIterator<Item = &'a Point>, size: usize) -> Vec<f64> {
    let mut sum = vec![0.0; size];
    members.into_iter().flatten().for_each(|&(word, weight)| sum[word] += weight);
    let length = sum.iter().map(|it| it * it).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
    sum.into_iter().map(|it| it / length).collect()
}

fn nearest(point: &Point, centres: &[Vec<f64>]) -> (usize, f64) {
    let likeness = |centre: &Vec<f64>| point.iter().map(|&(word, weight)| weight * centre[word]).sum();
    heaviest(centres.iter().map(likeness)).unwrap_or_default()
}

/// Spherical k-means, from starts that lie far apart. Returns how well the centres fit, and the centres.
fn k_means(points: &[Point], size: usize, count: usize, rng: &mut fastrand::Rng) -> (f64, Vec<Vec<f64>>) {
    let mut centres = Vec::new();
    while centres.len() < count {
        let distance = |point: &Point| if point.is_empty() { 0.0 } else { 1.0 - nearest(point, &centres).1 };
        let far: Vec<f64> = points.iter().map(|point| distance(point).powi(2)).collect();
        let total: f64 = far.iter().sum();
        let mut left = rng.f64() * total;
        let picked = far.iter().position(|weight| {
            left -= weight;
            left < 0.0
        });
        let Some(picked) = picked.filter(|_| total > 1e-9) else { break };
        centres.push(centre([&points[picked]], size));
    }
    for _ in 0..PASSES {
        let places: Vec<usize> = points.iter().map(|point| nearest(point, &centres).0).collect();
        let members = |place| points.iter().zip(&places).filter(move |it| *it.1 == place).map(|it| it.0);
        let moved: Vec<_> = (0..centres.len()).map(|place| centre(members(place), size)).collect();
        if moved == std::mem::replace(&mut centres, moved.clone()) {
            break;
        }
    }
    (points.iter().map(|point| nearest(point, &centres).1).sum(), centres)
}
