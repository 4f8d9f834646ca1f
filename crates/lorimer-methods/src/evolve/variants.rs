//! Which variant to work on, which clusters a fork takes, and which variant to retire. These see only scores.

use std::collections::BTreeSet;

use super::Roster;
use super::seesaw::{Ruling, Weighing};

/// In standard errors: the gain that puts a cluster in a fork, that of all its clusters together, and the loss on the
/// others that shows a conflict. The clusters are picked by these scores, so the fork is then weighed on new trials.
const CLUSTER_GAIN: f64 = 1.0;
const FORK_GAIN: f64 = 2.5;
const CONFLICT: f64 = -1.64;

/// The index of the variant with most failures. Each idle round since it last shipped halves its priority, so that a
/// variant which no edit improves does not starve the rest.
pub fn neediest(failures_and_idle_rounds: impl IntoIterator<Item = (f64, u32)>) -> usize {
    let claim = |(failures, idle): (f64, u32)| (failures + 0.01) * 0.5_f64.powi(idle as i32);
    first_greatest(failures_and_idle_rounds.into_iter().map(claim).enumerate()).map_or(0, |(place, _)| place)
}

/// The clusters on which a refused edit gains, if it also does harm on others. `cluster_of` is by task.
pub fn worth_forking(weighing: &Weighing, cluster_of: &[usize], published: bool) -> Option<Vec<usize>> {
    let scores = &weighing.scores;
    let broken: &[usize] = match &weighing.ruling {
        Ruling::Breaks(tasks) | Ruling::Ungraded(tasks) => tasks,
        _ => &[],
    };
    let clusters: BTreeSet<usize> = scores.0.keys().map(|&task| cluster_of[task]).collect();
    let gains = |&cluster: &usize| {
        let gain = scores.gain_on(|task| cluster_of[task] == cluster);
        gain.mean > 0.0
            && (published || gain.sureness() >= CLUSTER_GAIN)
            && broken.iter().all(|&task| cluster_of[task] != cluster)
    };
    let taken: Vec<usize> = clusters.into_iter().filter(gains).collect();
    let [inside, outside] =
        [true, false].map(|side| scores.gain_on(|task| taken.contains(&cluster_of[task]) == side).sureness());
    let conflicts = !broken.is_empty() || outside <= CONFLICT;
    (!taken.is_empty() && conflicts && (published || inside >= FORK_GAIN)).then_some(taken)
}

/// The roster without the variant whose loss costs least, and that variant's id. The newest stays. `record` gives the
/// total score and the attempts for a variant's index and a cluster, and `size` the number of tasks in a cluster.
pub fn retire_one(
    roster: &Roster,
    record: impl Fn(usize, usize) -> (f64, usize),
    size: impl Fn(usize) -> usize,
) -> (Roster, usize) {
    let estimate = |place, cluster| {
        let (passes, attempts) = record(place, cluster);
        (passes + 1.0) / (attempts as f64 + 2.0)
    };
    let heir = |gone: usize, cluster| {
        let others = (0..roster.variants.len()).filter(|&place| place != gone);
        first_greatest(others.map(|place| (place, estimate(place, cluster)))).unwrap_or_default()
    };
    let saving = |gone: usize| {
        let change =
            |&cluster: &usize| size(cluster) as f64 * (heir(gone, cluster).1 - estimate(gone, cluster));
        (gone, roster.variants[gone].clusters.iter().map(change).sum())
    };
    let gone = first_greatest((0..roster.variants.len() - 1).map(saving)).map_or(0, |(place, _)| place);
    let mut smaller = roster.clone();
    for &cluster in &roster.variants[gone].clusters {
        smaller.hand_over(cluster, heir(gone, cluster).0);
    }
    let id = smaller.variants.remove(gone).id;
    (smaller, id)
}

/// Ties go to the first, which is the oldest.
fn first_greatest(values: impl Iterator<Item = (usize, f64)>) -> Option<(usize, f64)> {
    values.reduce(|best, next| if next.1 > best.1 + 1e-9 { next } else { best })
}
