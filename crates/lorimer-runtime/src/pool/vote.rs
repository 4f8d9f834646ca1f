//! Lets a task's neighbours vote on its target, by ridge regression over their words and parts of words,
//! or over their embeddings.
//!
//! The nearest text often shares a task's filler and not its point. Regression discounts what all the
//! neighbours have in common, and so hears what tells their targets apart.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use lorimer_core::stats::Cholesky;
use lorimer_core::task::Example;

use super::words;

/// Anything from 0.1 to 1 does as well, and so do 100 voters.
const RIDGE: f64 = 0.3;
pub(super) const VOTERS: usize = 50;
/// These bound the work, whatever the size of the pool and its texts.
const MAX_WORDS: usize = 200;
const MAX_COUNTED: usize = 10_000;

/// How many of the pool's examples hold each feature.
#[derive(Debug)]
pub(super) struct Rarity {
    holders: HashMap<u64, u32>,
    counted: usize,
}

impl Rarity {
    pub fn of(examples: &[Example]) -> Self {
        let sample = examples.iter().step_by(examples.len().div_ceil(MAX_COUNTED).max(1));
        let (counted, mut holders) = (sample.len(), HashMap::new());
        for feature in sample.flat_map(|example| features(&example.input)) {
            *holders.entry(feature).or_default() += 1;
        }
        Self { holders, counted }
    }

    /// Of unit length, and in the order of its features.
    pub fn vector(&self, text: &str) -> Vec<(u64, f64)> {
        let weigh = |feature| {
            let holders = self.holders.get(&feature).copied().unwrap_or_default();
            (feature, 1.0 + ((self.counted + 1) as f64 / f64::from(holders + 1)).ln())
        };
        let mut vector: Vec<_> = features(text).into_iter().map(weigh).collect();
        let length = dot(&vector, &vector).sqrt();
        vector.iter_mut().for_each(|(_, weight)| *weight /= length);
        vector
    }
}

/// Shares `k` places among the voters' targets in proportion to their votes, so that a close runner-up is
/// seen too. The likeliest target's examples come first, and the nearest first among those.
/// `vectors` are the voters', and `cosine` compares two.
pub(super) fn elect<'a, V>(
    task: &V,
    voters: &[&'a Example],
    vectors: &[V],
    cosine: impl Fn(&V, &V) -> f64,
    k: usize,
) -> Vec<&'a Example> {
    let likeness: Vec<f64> = vectors.iter().map(|vector| cosine(vector, task)).collect();
    let mut kernel = vec![vec![RIDGE; voters.len()]; voters.len()];
    for (row, vector) in vectors.iter().enumerate() {
        kernel[row][row] += cosine(vector, vector);
        for (column, other) in vectors[..row].iter().enumerate() {
            kernel[row][column] = cosine(vector, other);
            kernel[column][row] = kernel[row][column];
        }
    }
    let mut votes: HashMap<&str, f64> = HashMap::new();
    for (voter, weight) in voters.iter().zip(Cholesky::of(kernel).solve(likeness.clone())) {
        *votes.entry(&voter.target).or_default() += weight;
    }
    let vote = |place: usize| votes[voters[place].target.as_str()].max(0.0);

    let mut ranked: Vec<usize> = (0..voters.len()).collect();
    ranked.sort_by(|&a, &b| vote(b).total_cmp(&vote(a)).then(likeness[b].total_cmp(&likeness[a])));
    let mut seats: HashMap<&str, f64> = HashMap::new();
    let claim = |(rank, &place): (usize, &usize)| {
        let seat = seats.entry(&voters[place].target).or_default();
        *seat += 1.0;
        (vote(place) / *seat, rank)
    };
    let mut claims: Vec<(f64, usize)> = ranked.iter().enumerate().map(claim).collect();
    claims.sort_by(|a, b| b.0.total_cmp(&a.0));
    claims.truncate(k);
    claims.sort_by_key(|&(_, rank)| rank);
    claims.into_iter().map(|(_, rank)| voters[ranked[rank]]).collect()
}

/// Words, pairs of words, and runs of three and four letters, which match across endings and typing slips.
fn features(text: &str) -> Vec<u64> {
    fn hash(feature: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        feature.hash(&mut hasher);
        hasher.finish()
    }
    let mut words = words(text);
    words.truncate(MAX_WORDS);
    let mut features: Vec<u64> = words.chunks(1).chain(words.windows(2)).map(hash).collect();
    for word in &words {
        let letters: Vec<char> = [' '].into_iter().chain(word.chars().take(30)).chain([' ']).collect();
        features.extend(letters.windows(3).chain(letters.windows(4)).map(hash));
    }
    features.sort_unstable();
    features.dedup();
    features
}

pub(super) fn dot(a: &[(u64, f64)], b: &[(u64, f64)]) -> f64 {
    let (mut i, mut j, mut sum) = (0, 0, 0.0);
    while i < a.len() && j < b.len() {
        match a[i].0.cmp(&b[j].0) {
            Ordering::Less => i += 1,
            Ordering::Greater => j += 1,
            Ordering::Equal => (i, j, sum) = (i + 1, j + 1, sum + a[i].1 * b[j].1),
        }
    }
    sum
}
