//! The variants in service, and which clusters of tasks each takes.

use lorimer_core::task::Visible;
use lorimer_runtime::variants::Cues;
use serde::{Deserialize, Serialize};

/// The variants that are in service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// The candidate that is the whole: the one variant, or the set of them.
    pub harness: usize,
    /// Oldest first.
    pub variants: Vec<Variant>,
    /// Fixed for the run. One more cluster, numbered after these, holds the tasks that match none.
    pub clusters: Vec<Cues>,
}

/// One harness of a set, with the clusters of tasks that it takes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    /// From 1. It stays the same as the variant is edited.
    pub id: usize,
    pub candidate: usize,
    /// The first of the trials that show how it does now.
    pub first_trial: u32,
    pub clusters: Vec<usize>,
}

impl Roster {
    pub fn cluster_of(&self, task: &Visible) -> usize {
        Cues::cluster_of(&self.clusters, task)
    }

    /// The place of the variant that takes a cluster.
    pub fn taker(&self, cluster: usize) -> usize {
        self.variants.iter().position(|variant| variant.clusters.contains(&cluster)).unwrap_or(0)
    }

    /// The place of the variant with this id.
    pub fn place_of(&self, id: usize) -> usize {
        self.variants.iter().position(|variant| variant.id == id).unwrap_or(0)
    }

    /// Gives a cluster to the variant at `place`.
    pub fn hand_over(&mut self, cluster: usize, place: usize) {
        self.variants.iter_mut().for_each(|variant| variant.clusters.retain(|it| *it != cluster));
        self.variants[place].clusters.push(cluster);
        self.variants[place].clusters.sort_unstable();
    }

    /// What a person would call each of a variant's clusters.
    pub fn labels(&self, variant: &Variant) -> Vec<String> {
        let label =
            |&cluster: &usize| self.clusters.get(cluster).map_or("any other task".into(), Cues::label);
        variant.clusters.iter().map(label).collect()
    }
}
