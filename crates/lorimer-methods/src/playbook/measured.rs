//! Entries that need no model: the effect of each recorded edit on each kind of task.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use lorimer_core::Digest;
use lorimer_core::harness::Harness;
use lorimer_core::patch::Patch;
use lorimer_core::text::one_line;
use lorimer_engine::{EngineError, Project};
use lorimer_runtime::variants::Cues;

use super::past::Past;
use super::{Draft, StrategyType, Study, Witness};

const MAX_ENTRIES: usize = 15;
const MAX_WARNINGS: usize = 5;
const WORDS_NAMED: usize = 12;
/// Shrinkage: each mean includes this many extra tasks of zero gain, so that two lucky tasks do not outrank twelve.
const DOUBT: f64 = 2.0;

/// Tasks sorted by their group, or else by their words.
pub(super) struct Kinds {
    clusters: Vec<Cues>,
    /// The kind of each task, by its index.
    pub of_task: Vec<usize>,
}

impl Kinds {
    pub fn of(project: &Project, past: &Past) -> Self {
        let clusters = Cues::learn(&project.search.iter().map(|task| &task.visible).collect::<Vec<_>>(), 0);
        let of_task = past.tasks.iter().map(|it| Cues::cluster_of(&clusters, &it.task.visible)).collect();
        Self { clusters, of_task }
    }

    pub fn name(&self, kind: usize) -> String {
        self.clusters.get(kind).map_or("other".to_owned(), Cues::label)
    }

    /// An entry's condition: words that let a patcher recognise a task of any of these kinds.
    fn condition(&self, kinds: &BTreeSet<usize>) -> String {
        let known: Vec<&Cues> = kinds.iter().filter_map(|&kind| self.clusters.get(kind)).collect();
        let groups: Vec<&str> = known.iter().filter_map(|it| it.group.as_deref()).collect();
        let mut words: Vec<(usize, &str)> = Vec::new();
        for cues in &known {
            let mut own: Vec<_> = cues.words.iter().collect();
            own.sort_by(|a, b| b.1.total_cmp(a.1));
            words.extend(own.into_iter().take(WORDS_NAMED / 2).map(|(word, _)| word.as_str()).enumerate());
        }
        words.sort_by_key(|(rank, _)| *rank);
        let mut seen = BTreeSet::new();
        let words: Vec<&str> =
            words.iter().map(|it| it.1).filter(|it| seen.insert(*it)).take(WORDS_NAMED).collect();
        match (groups.join(" or "), words.join(", ")) {
            _ if known.len() == self.clusters.len() => "any task".to_owned(),
            _ if known.is_empty() => "tasks that fit no other entry".to_owned(),
            (groups, words) if groups.is_empty() => format!("tasks with words such as: {words}"),
            (groups, words) if words.is_empty() => format!("tasks of the group {groups}"),
            (groups, words) => format!("tasks of the group {groups}, which have words such as: {words}"),
        }
    }
}

/// Going from one harness to another, on the tasks of one kind that both have run.
#[derive(Clone, Default)]
struct Effect {
    sides: [Digest; 2],
    kind: usize,
    /// By task index.
    gains: BTreeMap<usize, f64>,
}

impl Effect {
    fn worth(&self) -> f64 {
        self.gains.values().sum::<f64>() / (self.gains.len() as f64 + DOUBT)
    }

    /// Whether wins and losses are at least one standard deviation from even, in the direction of its mean.
    fn is_clear(&self) -> bool {
        let signs: Vec<f64> = self.gains.values().filter(|it| **it != 0.0).map(|it| it.signum()).collect();
        !signs.is_empty() && signs.iter().sum::<f64>() * self.worth().signum() >= (signs.len() as f64).sqrt()
    }
}

impl Study<'_> {
    /// For each kind: the harness that beat the base by most, and the best edit that has not been tried on the base,
    /// put in or taken out. Then the edits that did most harm.
    pub(super) async fn measure(&mut self) -> Result<Vec<Draft>, EngineError> {
        let (scores, base) = (self.past.scores(), self.base.id());
        let edits: BTreeSet<[Digest; 2]> = self.past.edits.iter().map(|it| [it.parent, it.child]).collect();
        let direct = scores.keys().filter(|&&other| other != base).map(|&other| [base, other]).collect();
        let indirect = edits.iter().flat_map(|&[a, b]| [[a, b], [b, a]]).filter(|it| it[0] != base).collect();
        let mut carried = HashMap::new();
        let mut chosen: BTreeMap<Digest, (Patch, Vec<Effect>)> = BTreeMap::new();
        for pairs in [direct, indirect] {
            let mut served = BTreeSet::new();
            for effect in self.effects(&scores, &pairs).into_iter().filter(|it| it.worth() > 0.0) {
                if served.contains(&effect.kind) {
                    continue;
                }
                if let Entry::Vacant(unknown) = carried.entry(effect.sides) {
                    unknown.insert(self.carry(effect.sides).await?);
                }
                let Some((patch, result)) = &carried[&effect.sides] else { continue };
                // Skip an indirect edit if its result was itself measured on this kind, or the base passes it all.
                let on_kind = |harness| {
                    let own = scores.get(harness).into_iter().flatten();
                    own.filter(|(place, _)| self.kinds.of_task[**place] == effect.kind)
                        .map(|it| *it.1)
                        .collect()
                };
                let (before, after): (Vec<f64>, Vec<f64>) = (on_kind(&base), on_kind(result));
                let is_settled =
                    !before.is_empty() && (!after.is_empty() || before.iter().all(|it| *it >= 1.0));
                let adds_the_same = |(other, effects): &(Patch, Vec<Effect>)| {
                    effects.iter().any(|it| it.kind == effect.kind) && other.added().contains(&patch.added())
                };
                if effect.sides[0] == base || !(is_settled || chosen.values().any(adds_the_same)) {
                    served.insert(effect.kind);
                    chosen.entry(*result).or_insert_with(|| (patch.clone(), Vec::new())).1.push(effect);
                }
            }
        }
        let mut harmful: BTreeMap<[Digest; 2], Vec<Effect>> = BTreeMap::new();
        for effect in self.effects(&scores, &edits).into_iter().filter(|it| it.worth() < 0.0) {
            harmful.entry(effect.sides).or_default().push(effect);
        }
        let entries = chosen.into_values().map(|(patch, effects)| self.draft(&effects, Some(patch)));
        let warnings = harmful.into_values().map(|effects| self.draft(&effects, None));
        let strongest = |mut drafts: Vec<Draft>, most: usize| {
            drafts.sort_by_key(|draft| std::cmp::Reverse(draft.tally().0.abs_diff(draft.tally().1)));
            drafts.into_iter().take(most)
        };
        let (entries, warnings) = (entries.collect::<Result<_, _>>()?, warnings.collect::<Result<_, _>>()?);
        Ok(strongest(entries, MAX_ENTRIES).chain(strongest(warnings, MAX_WARNINGS)).collect())
    }

    /// The clear effects of these edits on each kind of task, best first.
    fn effects(
        &self,
        scores: &BTreeMap<Digest, BTreeMap<usize, f64>>,
        pairs: &BTreeSet<[Digest; 2]>,
    ) -> Vec<Effect> {
        let mut effects = Vec::new();
        for &sides in pairs {
            let [Some(before), Some(after)] = sides.map(|side| scores.get(&side)) else { continue };
            let mut by_kind: BTreeMap<usize, BTreeMap<usize, f64>> = BTreeMap::new();
            for (&place, score) in after {
                let gain = before.get(&place).map(|old| (place, score - old));
                by_kind.entry(self.kinds.of_task[place]).or_default().extend(gain);
            }
            effects.extend(by_kind.into_iter().map(|(kind, gains)| Effect { sides, kind, gains }));
        }
        effects.retain(Effect::is_clear);
        effects.sort_by(|a, b| b.worth().total_cmp(&a.worth()));
        effects
    }

    /// An edit as a patch for the base, with the harness that results, if it fits and may be used.
    async fn carry(&mut self, [from, to]: [Digest; 2]) -> Result<Option<(Patch, Digest)>, EngineError> {
        let carried = Patch::carry(&self.past.harness(from)?, &self.past.harness(to)?, &self.base);
        let Some((patch, result)) = carried else { return Ok(None) };
        if let Some(reason) = self.objection(&patch.added()) {
            self.leave_out(reason);
            return Ok(None);
        }
        Ok(self.engine.vet(&self.base, &result).await?.ok().map(|_| (patch, result.id())))
    }

    fn draft(&self, effects: &[Effect], patch: Option<Patch>) -> Result<Draft, EngineError> {
        let mut witnesses = BTreeMap::new();
        for Effect { sides, gains, .. } in effects {
            for (&place, &gain) in gains.iter().filter(|(_, gain)| **gain != 0.0) {
                let results = sides.iter().rev().filter_map(|&side| self.past.tasks[place].under(side));
                witnesses.insert(
                    place,
                    Witness { helpful: gain > 0.0, rollouts: results.map(|it| it.link()).collect() },
                );
            }
        }
        let sides = effects[0].sides;
        let (from, to) = (self.past.harness(sides[0])?, self.past.harness(sides[1])?);
        let claim =
            self.past.edits.iter().find(|it| [it.parent, it.child] == sides).map(|it| &it.claim.hypothesis);
        let why = claim
            .filter(|it| !it.is_empty())
            .map(|it| format!(" Its author's reason: {}", one_line(it, 200)));
        let is_prose =
            from.changed_paths(&to).iter().all(|path| path.ends_with(".md") || path.ends_with(".txt"));
        Ok(Draft {
            conditions: vec![self.kinds.condition(&effects.iter().map(|it| it.kind).collect())],
            strategy: describe(&from, &to) + &why.unwrap_or_default(),
            strategy_type: if is_prose {
                StrategyType::TextInjection
            } else {
                StrategyType::ScaffoldModification
            },
            confidence: None,
            warns: patch.is_none(),
            patch,
            witnesses,
        })
    }
}

/// An edit in a sentence, from the lines that it adds and removes.
pub(super) fn describe(from: &Harness, to: &Harness) -> String {
    let paths = from.changed_paths(to);
    let only_in = |one: &Harness, other: &Harness| {
        let of_file = |path: &&str| {
            let [ours, theirs] = [one, other].map(|harness| harness.text(path).unwrap_or_default());
            let theirs: BTreeSet<&str> = theirs.lines().collect();
            ours.lines().filter(|line| !theirs.contains(line)).collect::<Vec<_>>().join(" ")
        };
        one_line(&paths.iter().map(of_file).collect::<Vec<_>>().join(" "), 160)
    };
    let files = one_line(&paths.iter().copied().collect::<Vec<_>>().join(" and "), 80);
    match (only_in(to, from), only_in(from, to)) {
        (added, removed) if added.is_empty() && removed.is_empty() => format!("Rearrange {files}."),
        (added, removed) if removed.is_empty() => format!("Add \"{added}\" to {files}."),
        (added, removed) if added.is_empty() => format!("Take \"{removed}\" out of {files}."),
        (added, removed) => format!("Replace \"{removed}\" with \"{added}\" in {files}."),
    }
}
