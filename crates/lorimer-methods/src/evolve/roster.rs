//! The variants in service, meaning the harnesses now in use, and the clusters of tasks routed to each.

use lorimer_core::task::Visible;
use lorimer_runtime::variants::Cues;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// The candidate to test and hand over: the only variant, or the assembled set of variants.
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
    /// Its current scores come from the trials that start here. Shipping moves it to fresh trials.
    pub first_trial: u32,
    pub clusters: Vec<usize>,
}

impl Roster {
    pub fn cluster_of(&self, task: &Visible) -> usize {
        Cues::cluster_of(&self.clusters, task)
    }

    /// The index of the variant that a cluster is routed to.
    pub fn taker(&self, cluster: usize) -> usize {
        self.variants.iter().position(|variant| variant.clusters.contains(&cluster)).unwrap_or(0)
    }

    /// The index of the variant with this id.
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
