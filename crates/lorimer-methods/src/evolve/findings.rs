//! What `evolve` reports, which is drawn from its rounds.

use std::collections::BTreeMap;

use lorimer_core::spend::Spend;
use lorimer_engine::report::SearchFindings;
use serde::{Deserialize, Serialize};

use super::{Alarm, Fate, Figures, GateResult, Pathology, Role, Round, Stage};
use crate::train::TrainFindings;

/// A gain this large on the search tasks, with none on the held-out tasks, raises a reward-hacking alarm.
const SUSPICIOUS_GAIN: f64 = 0.1;

/// What `evolve` reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EvolveFindings {
    #[serde(flatten)]
    pub search: SearchFindings,
    /// The k of pass@k.
    pub trials: u32,
    /// From round 0, which is the start.
    pub curve: Vec<RoundSummary>,
    /// The best round's score on the search tasks, and the last's, unless the budget ended before that was measured.
    pub peak: Option<f64>,
    #[serde(rename = "final")]
    pub last: Option<f64>,
    pub variants: Vec<VariantSummary>,
    /// The roles that code stood in for.
    pub stand_ins: Vec<Role>,
    /// Each gate that could not be applied to something that shipped, with the reason.
    pub gates_not_applied: Vec<String>,
    pub alarms: Vec<Alarm>,
    /// The editor's share of the bill.
    pub spend_by_stage: BTreeMap<Role, Spend>,
    /// After this many tasks, the cheaper harness has saved what the run cost.
    pub payback_tasks: Option<u64>,
    /// For a co-evolution: what became of the weights.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub training: Option<TrainFindings>,
}

/// One round, in brief.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoundSummary {
    pub round: u32,
    /// The candidate that it left in service.
    pub candidate: usize,
    #[serde(flatten)]
    pub figures: Option<Figures>,
    pub shipped: Vec<String>,
    pub outcome: String,
}

/// One variant, and the tasks that it takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VariantSummary {
    pub id: usize,
    pub candidate: usize,
    /// A label for each of its clusters: the group's name, or the most heavily weighted words.
    pub takes: Vec<String>,
}

impl EvolveFindings {
    /// `usd` is what the run has cost.
    pub fn new(
        search: SearchFindings,
        rounds: &[Round],
        trials: u32,
        stand_ins: Vec<Role>,
        usd: f64,
    ) -> Self {
        let scores = || rounds.iter().filter_map(|round| Some(round.figures?.score));
        let mut alarms: Vec<Alarm> = rounds.iter().flat_map(|round| round.alarms.clone()).collect();
        let searched = scores().next_back().zip(scores().next()).map_or(0.0, |(last, first)| last - first);
        let held_out =
            search.comparison.gain.zip(search.comparison.interval).filter(|_| search.best_candidate != 0);
        if held_out
            .is_some_and(|(gain, [_, high])| searched >= SUSPICIOUS_GAIN && gain <= 0.0 && high < searched)
        {
            let detail = format!(
                "the search tasks gained {:.0} points and the held-out tasks nothing, so the edits fit only the tasks that were seen",
                100.0 * searched
            );
            alarms.push(Alarm { pathology: Pathology::RewardHacking, detail });
        }
        let mut spend_by_stage: BTreeMap<Role, Spend> = BTreeMap::new();
        for (role, spend) in rounds.iter().flat_map(|round| &round.spend) {
            *spend_by_stage.entry(*role).or_default() += *spend;
        }
        let checks = rounds.iter().flat_map(Round::ships).flat_map(|edit| &edit.gates);
        let mut gates_not_applied: Vec<String> = (checks.filter(|it| it.result == GateResult::NotApplicable))
            .map(|it| format!("{}: {}", it.gate.name(), it.reason))
            .collect();
        gates_not_applied.sort();
        gates_not_applied.dedup();
        let variants = rounds.last().into_iter().flat_map(|Round { roster, .. }| {
            let summary = |it: &super::Variant| VariantSummary {
                id: it.id,
                candidate: it.candidate,
                takes: roster.labels(it),
            };
            roster.variants.iter().map(summary)
        });
        let costs = search.baseline.scores.usd_per_rollout.zip(search.best.scores.usd_per_rollout);
        let saving = costs.map(|(old, new)| old - new).filter(|saving| *saving > 1e-12);
        Self {
            curve: rounds.iter().map(RoundSummary::of).collect(),
            peak: scores().reduce(f64::max),
            last: rounds.last().and_then(|round| Some(round.figures?.score)),
            variants: variants.collect(),
            payback_tasks: saving.map(|saving| (usd / saving).ceil() as u64),
            search,
            trials,
            stand_ins,
            gates_not_applied,
            alarms,
            spend_by_stage,
            training: None,
        }
    }
}

impl RoundSummary {
    pub fn of(round: &Round) -> Self {
        let told = round.edits.iter().filter(|edit| edit.fate == Fate::Held).chain(round.ships());
        let mut events: Vec<String> =
            told.map(|edit| format!("{} {}", edit.id(), edit.fate.name())).collect();
        events.extend(round.retired.map(|id| format!("variant {id} retired")));
        let outcome = match &round.no_op {
            _ if round.number == 0 => "the start".to_owned(),
            Some(reason) => format!("no change: {reason}"),
            None if events.is_empty() && round.stage != Stage::Done => "unfinished".to_owned(),
            None => events.join(", "),
        };
        let shipped = round.edits.iter().filter(|edit| edit.fate.stands());
        Self {
            round: round.number,
            candidate: round.roster.harness,
            figures: round.figures,
            shipped: shipped.map(|edit| edit.id().to_owned()).collect(),
            outcome,
        }
    }
}
