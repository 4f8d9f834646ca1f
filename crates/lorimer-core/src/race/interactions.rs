//! Finds where edits' effects do not add up: pairs that clash or overlap, and edits that suit one kind of task.
//!
//! Each is a score test on the residuals of the additive model, in the two-by-two table of rollouts that it implies.

use super::edit_model::Experiment;

const MAX_INTERACTIONS: usize = 12;
/// The least z-score that counts, however few tests there are.
const LEAST_Z: f64 = 2.0;
/// A cell with less weight than this is taken to be empty.
const EMPTY: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interaction {
    /// Together, these two edits add more or less than the sum of their effects.
    Pair(usize, usize),
    /// The edit has another effect on this kind of task than on the rest.
    Kind { edit: usize, kind: usize },
}

/// The sums of some rollouts' residuals and weights.
type Sums = [f64; 2];

/// The interactions that stand out from what chance would give in so many tests, the clearest first.
pub(super) fn find(experiment: &Experiment, residuals: &[Sums]) -> Vec<Interaction> {
    let Experiment { open, kinds, leader, rollouts, .. } = experiment;
    // A row and a column for each open edit, and then for each kind. An edit counts where it differs from the leader.
    let size = open.len() + kinds.iter().max().map_or(0, |last| last + 1);
    let (mut both, mut all) = (vec![vec![[0.0; 2]; size]; size], [0.0; 2]);
    for (rollout, &residual) in rollouts.iter().zip(residuals) {
        let differing =
            rollout.edits.symmetric_difference(leader).filter_map(|edit| open.binary_search(edit).ok());
        let present: Vec<usize> = differing.chain([open.len() + kinds[rollout.task]]).collect();
        for (place, &a) in present.iter().enumerate() {
            present[place..].iter().for_each(|&b| both[a][b] = plus(both[a][b], residual, 1.0));
        }
        all = plus(all, residual, 1.0);
    }
    let mut tests: Vec<(f64, Interaction)> = Vec::new();
    for (a, &edit) in open.iter().enumerate() {
        for b in a + 1..size {
            let [only_a, only_b] = [a, b].map(|it| plus(both[it][it], both[a][b], -1.0));
            let neither = plus(plus(all, both[a][a], -1.0), only_b, -1.0);
            let cells = [both[a][b], neither, only_a, only_b];
            if cells.iter().all(|cell| cell[1] > EMPTY) {
                let means = cells.map(|[residual, weight]| residual / weight);
                // One rollout in a cell can have a huge mean residual. This doubt keeps it from counting.
                let variance: f64 = cells.iter().map(|cell| (1.0 + 0.25 / cell[1]) / cell[1]).sum();
                let interaction = match open.get(b) {
                    Some(&other) => Interaction::Pair(edit, other),
                    None => Interaction::Kind { edit, kind: b - open.len() },
                };
                tests
                    .push(((means[0] + means[1] - means[2] - means[3]).abs() / variance.sqrt(), interaction));
            }
        }
    }
    let bar = (2.0 * (tests.len().max(1) as f64).ln()).sqrt().max(LEAST_Z);
    tests.retain(|(z, _)| *z > bar);
    tests.sort_by(|a, b| b.0.total_cmp(&a.0));
    tests.into_iter().take(MAX_INTERACTIONS).map(|(_, interaction)| interaction).collect()
}

fn plus(a: Sums, b: Sums, sign: f64) -> Sums {
    [a[0] + sign * b[0], a[1] + sign * b[1]]
}
