//! What is expected of an edit's effect, learned from all the edits together.
//!
//! This is adaptive shrinkage: effects come from a mixture of no effect at all and of gains and losses of several sizes,
//! whose shares are fitted by expectation-maximisation. So a lucky score is discounted where most edits do nothing,
//! and a large effect is still believed. Expectation propagation turns the mixture into a normal prior for each edit.

use super::regression::Normal;

const COMPONENTS: usize = 13;
/// In log-odds. Each size of effect has a spread of half its mean.
const SIZES: [f64; COMPONENTS] = [0.0, 0.1, -0.1, 0.25, -0.25, 0.5, -0.5, 1.0, -1.0, 2.5, -2.5, 6.0, -6.0];
/// Before any rollout, it is as if this many edits of each size had been seen.
const SEEN: [f64; COMPONENTS] = [2.0, 0.4, 0.4, 0.4, 0.4, 0.4, 0.4, 0.3, 0.3, 0.15, 0.15, 0.05, 0.05];
/// Even "no effect" has this spread, and no prior is wider than the next.
const NARROWEST: f64 = 0.02;
const WIDEST: f64 = 3.0;
const EM_STEPS: usize = 10;
/// Edits' estimates depend on each other, so all priors move only this part of the way at once.
const DAMPING: f64 = 0.6;

pub(super) const FIRST_PRIOR: Normal = Normal { mean: 0.0, variance: 0.25 };

/// What the rollouts alone say of an edit.
fn alone(prior: &Normal, posterior: &Normal) -> Normal {
    let variance = 1.0 / (1.0 / posterior.variance - 1.0 / prior.variance).max(1e-6);
    Normal { mean: variance * (posterior.mean / posterior.variance - prior.mean / prior.variance), variance }
}

/// An edit's posterior under the widest prior, as if nothing had been learned from the other edits.
pub(super) fn unshrunk(prior: &Normal, posterior: &Normal) -> Normal {
    let measured = alone(prior, posterior);
    let variance = 1.0 / (1.0 / measured.variance + WIDEST.powi(-2));
    Normal { mean: variance * measured.mean / measured.variance, variance }
}

/// Improves each edit's prior, given the posterior that it led to.
pub(super) fn update(priors: &mut [Normal], posteriors: &[Normal]) {
    let measured: Vec<Normal> = priors.iter().zip(posteriors).map(|(prior, it)| alone(prior, it)).collect();
    let components = SIZES.map(|mean| Normal { mean, variance: (mean / 2.0).abs().max(NARROWEST).powi(2) });
    let likelihoods: Vec<[f64; COMPONENTS]> =
        measured.iter().map(|it| likelihoods(it, &components)).collect();
    let mut counts = SEEN;
    for _ in 0..EM_STEPS {
        let chances: Vec<_> = likelihoods.iter().map(|it| chances(it, &counts)).collect();
        counts = std::array::from_fn(|size| SEEN[size] + chances.iter().map(|it| it[size]).sum::<f64>());
    }
    for ((prior, measured), likelihoods) in priors.iter_mut().zip(measured).zip(&likelihoods) {
        let (mut mean, mut square) = (0.0, 0.0);
        for (chance, component) in chances(likelihoods, &counts).into_iter().zip(components) {
            let variance = 1.0 / (1.0 / component.variance + 1.0 / measured.variance);
            let own = variance * (component.mean / component.variance + measured.mean / measured.variance);
            mean += chance * own;
            square += chance * (own * own + variance);
        }
        // The normal prior that would give the mixture's mean and, as nearly as it can, its variance.
        let precision = (1.0 / (square - mean * mean) - 1.0 / measured.variance).max(WIDEST.powi(-2));
        let pull = mean * (precision + 1.0 / measured.variance) - measured.mean / measured.variance;
        let damp = |old: f64, new: f64| old + DAMPING * (new - old);
        let variance = 1.0 / damp(1.0 / prior.variance, precision);
        *prior = Normal { mean: variance * damp(prior.mean / prior.variance, pull), variance };
    }
}

/// Relative to the likeliest component.
fn likelihoods(measured: &Normal, components: &[Normal; COMPONENTS]) -> [f64; COMPONENTS] {
    let logs = components.map(|it| {
        let variance = it.variance + measured.variance;
        -0.5 * ((measured.mean - it.mean).powi(2) / variance + variance.ln())
    });
    let highest = logs.into_iter().fold(f64::MIN, f64::max);
    logs.map(|log| (log - highest).exp())
}

fn chances(likelihoods: &[f64; COMPONENTS], counts: &[f64; COMPONENTS]) -> [f64; COMPONENTS] {
    let total: f64 = likelihoods.iter().zip(counts).map(|(likelihood, count)| likelihood * count).sum();
    std::array::from_fn(|size| likelihoods[size] * counts[size] / total)
}
