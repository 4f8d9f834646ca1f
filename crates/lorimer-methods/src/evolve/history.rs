//! The history of earlier rounds, for the roles' prompts and for the gates.

use lorimer_core::{stats, text};
use serde_json::{Value, json};

use super::{Bucket, Edit, Evolution, Link, Pathology, Review, Round};

const EDITS_RECALLED: usize = 24;
/// A bucket is barred if it shipped in two of the last `RECENT_ROUNDS` with a hit rate under `POOR_HIT_RATE`.
const RECENT_ROUNDS: usize = 3;
const POOR_HIT_RATE: f64 = 0.4;

impl Evolution<'_, '_> {
    pub(super) fn earlier_edits(&self) -> impl DoubleEndedIterator<Item = &Edit> {
        self.past.iter().flat_map(|round| &round.edits)
    }

    /// The newest edits, oldest first, with what became of each.
    pub(super) fn recent_edits(&self) -> Vec<Value> {
        let recall = |edit: &Edit| {
            let manifest = &edit.manifest;
            let reason = edit.reason.as_ref().or(edit.gates.last().map(|check| &check.reason));
            let mut recalled = json!({
                "id": edit.id(),
                "name": manifest.name,
                "bucket": manifest.bucket,
                "fix": text::one_line(&manifest.fix, 300),
                "fate": edit.fate,
                "reason": reason.map(|reason| text::one_line(reason, 600)),
            });
            if let Some(attribution) = &edit.attribution {
                recalled["hit_rate"] = json!(attribution.hit_rate.map(rounded));
                recalled["predicted_tasks_on_which_it_never_fired"] = json!(attribution.count(Link::Orphan));
            }
            recalled
        };
        let mut edits: Vec<Value> = self.earlier_edits().rev().take(EDITS_RECALLED).map(recall).collect();
        edits.reverse();
        edits
    }

    /// For each bucket: how often it was tried and shipped, and how its ships' predictions fared.
    pub(super) fn scoreboard(&self) -> Value {
        let row = |bucket: Bucket| {
            let tried = || self.earlier_edits().filter(move |edit| edit.manifest.bucket.contains(&bucket));
            let shipped = tried().filter(|edit| edit.fate.stands()).count();
            let row = json!({"tried": tried().count(), "shipped": shipped, "hit_rate": hit_rate(tried()).map(rounded)});
            (bucket.name().to_owned(), row)
        };
        Value::Object(Bucket::ALL.into_iter().map(row).collect())
    }

    pub(super) fn untried(&self) -> Vec<Bucket> {
        let is_new =
            |bucket: &Bucket| self.earlier_edits().all(|edit| !edit.manifest.bucket.contains(bucket));
        Bucket::ALL.into_iter().filter(is_new).collect()
    }

    /// The buckets that keep shipping and keep missing their predictions.
    pub(super) fn barred(&self) -> Vec<Bucket> {
        let recent = &self.past[self.past.len().saturating_sub(RECENT_ROUNDS)..];
        let is_barred = |bucket: &Bucket| {
            let counts = |edit: &&Edit| !edit.manifest.derived && edit.manifest.bucket.contains(bucket);
            let rounds = recent.iter().filter(|round| round.ships().any(|edit| counts(&edit))).count();
            let ships = recent.iter().flat_map(Round::ships).filter(counts);
            rounds >= 2 && hit_rate(ships).is_some_and(|rate| rate < POOR_HIT_RATE)
        };
        Bucket::ALL.into_iter().filter(is_barred).collect()
    }

    /// The Critic's final review in the previous round.
    pub(super) fn last_review(&self) -> Option<&Review> {
        self.past.last()?.reviews.last()
    }

    /// Raises an alarm when the last `RECENT_ROUNDS` rounds with edits all tried one bucket, and shipped nothing.
    pub(super) fn watch_exploration(&mut self) {
        let rounds = self.past.iter().chain([&self.round]).filter(|round| !round.edits.is_empty());
        let recent: Vec<&Round> = rounds.rev().take(RECENT_ROUNDS).collect();
        let mut buckets: Vec<Bucket> = recent
            .iter()
            .flat_map(|round| &round.edits)
            .flat_map(|edit| edit.manifest.bucket.clone())
            .collect();
        buckets.dedup();
        if let ([bucket], RECENT_ROUNDS) =
            (&buckets[..], recent.iter().filter(|round| round.is_idle()).count())
        {
            let detail =
                format!("{RECENT_ROUNDS} rounds tried only `{}` edits, and shipped none", bucket.name());
            self.alarm(Pathology::UnderExploration, detail);
        }
    }
}

fn hit_rate<'a>(edits: impl Iterator<Item = &'a Edit>) -> Option<f64> {
    let predictions = edits.filter_map(|edit| edit.attribution.as_ref()).flat_map(|it| &it.tasks);
    stats::mean(predictions.map(|prediction| f64::from(prediction.improved)))
}

fn rounded(share: f64) -> f64 {
    (share * 100.0).round() / 100.0
}
