//! Which edits can be in one harness together.

use std::collections::{BTreeMap, BTreeSet};

/// Edits, each named by the number of the candidate that made it.
pub type EditSet = BTreeSet<usize>;

#[derive(Clone, Debug, Default)]
pub struct Constraints {
    /// For an edit, all the earlier ones that it builds on, directly or not.
    pub requires: BTreeMap<usize, EditSet>,
    /// Sets that no harness may hold whole.
    pub forbidden: Vec<EditSet>,
}

impl Constraints {
    /// `edits` with one more and all that it builds on, less whatever cannot be with those. `None` if they cannot be
    /// with each other.
    pub fn with(&self, edits: &EditSet, edit: usize) -> Option<EditSet> {
        let is_needed = |other: &usize| *other == edit || self.builds_on(edit, *other);
        let mut edits = edits.clone();
        edits.extend(self.requires.get(&edit).into_iter().flatten().chain([&edit]));
        while let Some(clash) = self.forbidden.iter().find(|clash| clash.is_subset(&edits)) {
            edits = self.without(&edits, *clash.iter().rfind(|other| !is_needed(other))?);
        }
        Some(edits)
    }

    /// `edits` less those that are forbidden even alone.
    pub fn allowed(&self, edits: &EditSet) -> EditSet {
        let alone = self.forbidden.iter().filter(|set| set.len() == 1).flatten();
        alone.fold(edits.clone(), |edits, &edit| self.without(&edits, edit))
    }

    /// `edits` less one, and less all that builds on it.
    pub fn without(&self, edits: &EditSet, edit: usize) -> EditSet {
        edits.iter().copied().filter(|&other| other != edit && !self.builds_on(other, edit)).collect()
    }

    /// [`Self::without`] an edit that `edits` holds, and else [`Self::with`] it.
    pub fn toggle(&self, edits: &EditSet, edit: usize) -> Option<EditSet> {
        if edits.contains(&edit) { Some(self.without(edits, edit)) } else { self.with(edits, edit) }
    }

    /// Makes an edit, and all that builds on it, build on the earlier ones of `edits` too.
    pub fn require(&mut self, edit: usize, edits: &EditSet) {
        for (&other, required) in &mut self.requires {
            if other == edit || required.contains(&edit) {
                required.extend(edits.range(..edit));
            }
        }
    }

    fn builds_on(&self, edit: usize, other: usize) -> bool {
        self.requires.get(&edit).is_some_and(|required| required.contains(&other))
    }
}
