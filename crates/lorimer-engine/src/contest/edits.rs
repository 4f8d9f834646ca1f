//! Each candidate as a set of edits, and what the run's rollouts say that each edit is worth.

use std::collections::BTreeMap;

use lorimer_archive::EditWorth;
use lorimer_core::harness::{Constraints, EditSet, Harness, Weave};
use lorimer_core::race::{Carried, EditModel, Experiment, Interaction};

use lorimer_runtime::variants::Cues;

use super::{Candidate, Contest, Status};
use crate::EngineError;

/// The most edits that are in question besides the leader's. Past that, the least promising are retired.
const MAX_OPEN: usize = 64;

/// A stored estimate is rewritten when it has moved by this much.
const MOVED: f64 = 0.001;

/// The fitted model, with the rules for combining its edits.
pub(super) struct Fitted {
    pub model: EditModel,
    pub constraints: Constraints,
}

impl Contest<'_> {
    /// Rebuilds the weave from the candidates that are already in it.
    pub(super) fn load_weave(&self) -> Result<Weave, EngineError> {
        let mut weave = Weave::new(self.harness(0)?);
        for candidate in self.candidates.iter().filter(|it| it.has_own_edit()) {
            let mut parent = candidate.edits.clone();
            parent.remove(&candidate.number);
            weave.add(candidate.number, &parent, &self.harness(candidate.number)?);
        }
        Ok(weave)
    }

    /// Adds each new candidate that passed its checks to the weave, as an edit of its nearest ancestor that did.
    pub(super) fn weave_new(&mut self) -> Result<(), EngineError> {
        for number in 1..self.candidates.len() {
            let Candidate { status, parent, ref edits, .. } = self.candidates[number];
            if !edits.is_empty() || !status.is_sound() {
                continue;
            }
            let mut ancestors = std::iter::successors(parent, |&it| self.candidates[it].parent);
            let parent = ancestors.find(|&it| !self.candidates[it].edits.is_empty()).unwrap_or(0);
            let (mut edits, harness) = (self.candidates[parent].edits.clone(), self.harness(number)?);
            self.combinations.iter_mut().for_each(|it| it.weave.add(number, &edits, &harness));
            edits.insert(number);
            self.candidates[number].edits = edits;
            self.touch(number);
        }
        Ok(())
    }

    /// The candidate that holds just these edits.
    pub(super) fn holder_of(&self, edits: &EditSet) -> Option<usize> {
        let newest = edits.last().copied().unwrap_or(0);
        self.candidates[newest..].iter().find(|it| it.edits == *edits).map(|it| it.number)
    }

    pub(super) fn harness_with(&self, edits: &EditSet) -> Result<Harness, EngineError> {
        match (self.holder_of(edits), &self.combinations) {
            (None, Some(combinations)) => Ok(combinations.weave.harness(edits)),
            (holder, _) => self.harness(holder.unwrap_or(0)),
        }
    }

    pub(super) fn is_rewrite(&self, edit: usize) -> bool {
        self.combinations.as_ref().is_none_or(|it| it.weave.is_rewrite(edit))
    }

    /// What the text says of which edits can be together, and what load checks have added to that.
    pub(super) fn constraints(&self, edits: &EditSet) -> Constraints {
        let mut constraints =
            self.combinations.as_ref().map(|it| it.weave.constraints(edits)).unwrap_or_default();
        constraints.forbidden.extend(self.postponed().map(|edit| EditSet::from([edit])));
        for broken in &self.search_state.combining.unloadable {
            let Some(&newest) = broken.last() else { continue };
            let own = &self.candidates[newest].edits;
            if broken.is_subset(own) && broken != own {
                // It loaded in its own candidate, so it needs something that was there.
                constraints.require(newest, own);
            } else {
                constraints.forbidden.push(broken.clone());
            }
        }
        constraints
    }

    pub(super) fn postponed(&self) -> impl Iterator<Item = usize> {
        self.combinations.iter().flat_map(|it| it.postponed.iter().copied())
    }

    /// The edits that took the lead by themselves, in a race or through a method's own gates.
    pub(super) fn proven(&self) -> EditSet {
        let combined = &self.search_state.combining.edits;
        let is_proven = |it: &&Candidate| it.has_own_edit() && it.led && !combined.contains(&it.number);
        self.candidates.iter().filter(is_proven).map(|it| it.number).collect()
    }

    /// Fits the model to every rollout that bears on it. `leader` is the best set so far.
    pub(super) fn fit(&self, leader: &EditSet) -> Fitted {
        let state = &self.search_state.combining;
        let was_raced = |it: &&Candidate| {
            matches!(it.status, Status::Evaluated | Status::RacedOut)
                && it.has_own_edit()
                && it.iteration > 0
                && !self.is_rewrite(it.number)
        };
        let mut open = &(&self.proven() | &state.edits) | leader;
        open.extend(self.candidates.iter().filter(was_raced).map(|it| it.number));
        open.retain(|edit| !state.retired.contains_key(edit) || leader.contains(edit));
        let constraints = self.constraints(&open);
        open.extend(constraints.requires.values().flatten());
        let is_known = |edit: &usize| open.contains(edit) || state.retired.contains_key(edit);
        let rollouts = self.known_rollouts().filter(|it| !it.is_echo && it.edits.iter().all(is_known));
        let rollouts =
            rollouts.filter(|it| it.candidate.is_none_or(|number| number == 0 || !it.edits.is_empty()));
        let model = EditModel::fit(Experiment {
            weights: self.population.weights.clone(),
            kinds: self.combinations.as_ref().map(|it| it.kinds.clone()).unwrap_or_default(),
            rollouts: rollouts
                .map(|it| Carried { edits: it.edits.clone(), task: it.task, score: it.score })
                .collect(),
            open: open.iter().copied().collect(),
            retired: state.retired.clone(),
            leader: leader.clone(),
        });
        Fitted { model, constraints }
    }

    /// Brings every estimate up to date with a model whose leader is the contest's.
    pub(super) fn record_estimates(&mut self, fitted: &Fitted) {
        let Fitted { model, constraints } = fitted;
        let (counts, mut notes) = (self.rollouts_by_edit(), self.notes(fitted));
        let postponed: EditSet = self.postponed().collect();
        for &edit in model.experiment.open.iter().filter(|edit| !postponed.contains(edit)) {
            let estimate = model.reported_worth(constraints, edit);
            let rollouts = counts.get(&edit).copied().unwrap_or(0);
            let notes = notes.remove(&edit).unwrap_or_default();
            self.candidates[edit].worth =
                Some(EditWorth { gain: estimate.mean, interval: estimate.interval, rollouts, notes });
            if self.candidates[edit].status.is_combined() {
                let is_held = model.experiment.leader.contains(&edit);
                self.set_status(edit, if is_held { Status::Combined } else { Status::LeftOut }, None);
            }
            self.touch(edit);
        }
        for number in 1..self.candidates.len() {
            let Candidate { status, challenged, ref edits, score: old, .. } = self.candidates[number];
            if status.is_estimated() && !edits.is_empty() && model.covers(edits) {
                let score = model.score(edits);
                let delta = challenged.map(|other| score - model.score(&self.candidates[other].edits));
                if old.is_none_or(|old| (old - score).abs() > MOVED) {
                    (self.candidates[number].score, self.candidates[number].delta) = (Some(score), delta);
                    self.touch(number);
                }
            }
        }
    }

    /// Takes the least promising edits out of the running, when there are too many.
    pub(super) fn retire(&mut self, Fitted { model, constraints }: &Fitted) {
        let Experiment { open, leader, .. } = &model.experiment;
        if open.len() <= MAX_OPEN {
            return;
        }
        let at_best = |edit: usize| {
            self.candidates[edit].worth.as_ref().map_or(0.0, |_| model.worth(constraints, edit).interval[1])
        };
        let others = open.iter().filter(|edit| !leader.contains(edit));
        let mut others: Vec<(usize, f64)> = others.map(|&edit| (edit, at_best(edit))).collect();
        others.sort_by(|a, b| b.1.total_cmp(&a.1));
        let retired = others.into_iter().skip(MAX_OPEN).map(|(edit, _)| (edit, model.own_effect(edit)));
        self.search_state.combining.retired.extend(retired);
    }

    /// For each edit, sentences on how it gets on with others. They quote no task.
    fn notes(&self, Fitted { model, constraints }: &Fitted) -> BTreeMap<usize, Vec<String>> {
        let mut notes: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        let mut note = |edit: usize, text: String| notes.entry(edit).or_default().push(text);
        for (interaction, adds) in model.clear_interactions() {
            match interaction {
                Interaction::Pair(..) if adds => {}
                Interaction::Pair(a, b) => {
                    note(a, format!("it clashes or overlaps with edit {b}"));
                    note(b, format!("it clashes or overlaps with edit {a}"));
                }
                Interaction::Kind { edit, kind } => {
                    let example = model.experiment.kinds.iter().position(|it| *it == kind).unwrap_or(0);
                    let (how, task) =
                        (if adds { "better" } else { "worse" }, self.tasks[example].visible.id.short());
                    note(edit, format!("it does {how} on tasks like {task} than on the rest"));
                }
            }
        }
        for clash in &constraints.forbidden {
            let (held, lacked): (Vec<usize>, Vec<usize>) =
                clash.iter().partition(|edit| model.experiment.leader.contains(edit));
            if let ([.., other], [edit]) = (&held[..], &lacked[..]) {
                note(
                    *edit,
                    format!("it cannot be combined with edit {other}, so this is its worth without that one"),
                );
            }
        }
        notes
    }

    /// For each kind of task on which an edit does other than it does on the rest: the leader with that edit turned on
    /// or off, and the z-score of its gain there. A kind is the index of a cluster from [`Cues::learn`].
    pub fn specialists(&self) -> Result<Vec<(f64, usize, Harness)>, EngineError> {
        let leader = &self.leader().edits;
        if !self.is_combining() || (leader.is_empty() && self.population.leader != 0) {
            return Ok(Vec::new());
        }
        let (Fitted { model, constraints }, mut found) = (self.fit(leader), Vec::new());
        for (interaction, _) in model.clear_interactions() {
            let Interaction::Kind { edit, .. } = interaction else { continue };
            let Some(other) = constraints.toggle(leader, edit) else { continue };
            let examples: BTreeMap<usize, usize> = model.experiment.kinds.iter().copied().zip(0..).collect();
            for (kind, task) in examples {
                let (gain, error) = model.contrast(leader, &other, Some(task));
                found.push((gain / error, kind, self.harness_with(&other)?));
            }
        }
        Ok(found)
    }

    /// Each search task's kind.
    pub(super) fn kinds(&self) -> Vec<usize> {
        let visible: Vec<_> = self.tasks.iter().map(|task| &task.visible).collect();
        let clusters = Cues::learn(&visible, self.rules.seed);
        visible.iter().map(|task| Cues::cluster_of(&clusters, task)).collect()
    }
}
