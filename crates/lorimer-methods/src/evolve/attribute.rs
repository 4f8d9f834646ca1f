//! Checks a shipped edit on fresh trials: were its predictions right, did it do harm, and did older tasks regress?

use lorimer_core::race::PlannedTrial;
use lorimer_core::stats;
use lorimer_core::text::count;
use lorimer_engine::EngineError;
use lorimer_engine::contest::Status;

use super::measure::{PairedRunner, Sheet, Trouble};
use super::seesaw::{Gain, Ruling, Scores};
use super::{Attribution, Evolution, Fate, Link, Manifest, Pathology, Prediction, Roster, Stage};

/// A shipped edit is rolled back if the mean score on its tasks falls by `FALL`, the total by `FALL_TASKS` and, except
/// under the published rule, the fall is at least `FALL_SURENESS` standard errors.
const FALL: f64 = 0.05;
const FALL_TASKS: f64 = 3.0;
const FALL_SURENESS: f64 = 1.64;

fn mean(scores: &[f64]) -> Option<f64> {
    stats::mean(scores.iter().copied())
}

/// Pairs the scores by trial.
fn side_by_side(before: &[f64], after: &[f64]) -> Vec<(f64, f64)> {
    before.iter().copied().zip(after.iter().copied()).collect()
}

fn did_harm(gain: Gain, published: bool) -> bool {
    let fall = 1e-9 - gain.mean;
    fall >= FALL && fall * gain.tasks as f64 >= FALL_TASKS && (published || -gain.sureness() >= FALL_SURENESS)
}

impl Evolution<'_, '_> {
    pub(super) async fn attribute(&mut self) -> Result<(), EngineError> {
        let (old, new) = (self.before().clone(), self.round.roster.clone());
        // A set of variants reuses its members' executions on these trials, so they are already paid for.
        let planned_trials =
            |task| (0..self.trials()).map(move |trial| PlannedTrial { member: new.harness, task, trial });
        let planned_trials: Vec<PlannedTrial> = (0..self.cluster_of.len()).flat_map(planned_trials).collect();
        self.contest.measure(&planned_trials).await?;
        let (before, after) = (self.sheet(&old).await?, self.sheet(&new).await?);
        let (was, is) = (self.takers(&old), self.takers(&new));
        let changed: Vec<usize> = (0..is.len()).filter(|&task| was[task] != is[task]).collect();
        let gain =
            Scores(changed.iter().map(|&task| (task, side_by_side(&before[task], &after[task]))).collect())
                .gain();
        let harmful = did_harm(gain, self.plan.settings.published);
        let forgotten = if harmful { Vec::new() } else { self.forgotten(&changed, &after).await? };

        for place in 0..self.round.edits.len() {
            if self.round.edits[place].fate.stands() {
                let attribution =
                    self.attribution(&self.round.edits[place].manifest, &changed, &before, &after)?;
                self.remark(place, &attribution);
                self.round.edits[place].attribution = Some(attribution);
            }
        }
        if harmful {
            self.roll_back(old, gain);
        }
        let now = if harmful { &before } else { &after };
        let still_lost =
            |name: &String| self.task_named(name).is_some_and(|task| mean(&now[task]) < Some(1.0));
        let mut regressions: Vec<String> =
            self.round.regressions.iter().filter(|it| still_lost(it)).cloned().collect();
        let newly: Vec<String> =
            forgotten.iter().map(|&task| self.name_of(task)).filter(|it| !regressions.contains(it)).collect();
        if !newly.is_empty() {
            let detail = format!(
                "{} solved in an earlier round no longer passes as it did: {}",
                count(newly.len(), "task"),
                newly.join(", ")
            );
            self.alarm(Pathology::Forgetting, detail);
        }
        regressions.extend(newly);
        (self.round.regressions, self.round.figures, self.round.stage) =
            (regressions, self.figures(now), Stage::Done);
        Ok(())
    }

    fn attribution(
        &self,
        manifest: &Manifest,
        changed: &[usize],
        before: &Sheet,
        after: &Sheet,
    ) -> Result<Attribution, EngineError> {
        let mut tasks = Vec::new();
        for &task in changed {
            let name = self.name_of(task);
            let predicted = manifest.predicted_impact.predicted().any(|it| *it == name);
            let (true, Some(before), Some(after)) = (predicted, mean(&before[task]), mean(&after[task]))
            else {
                continue;
            };
            let attempts = self.attempts(self.taker(&self.round.roster, task), task)?;
            let link = match &manifest.attribution_signature {
                Some(signature) if attempts.iter().any(|attempt| attempt.shows(signature)) => Link::Direct,
                Some(_) => Link::Orphan,
                None => Link::Joint,
            };
            // A task that already passed counts as improved if its rollouts now show no sign of trouble.
            let steadied = before >= 1.0
                && after >= 1.0
                && attempts.iter().all(|it| super::digester::signs(it).is_empty());
            tasks.push(Prediction { task: name, improved: after > before || steadied, link });
        }
        Ok(Attribution { hit_rate: stats::mean(tasks.iter().map(|it| f64::from(it.improved))), tasks })
    }

    fn remark(&self, place: usize, attribution: &Attribution) {
        let (improved, orphans) =
            (attribution.tasks.iter().filter(|it| it.improved).count(), attribution.count(Link::Orphan));
        let unfired = if orphans > 0 { format!(", and it never fired on {orphans}") } else { String::new() };
        let predicted = count(attribution.tasks.len(), "predicted task");
        self.note(&format!(
            "on new trials, {} improved {improved} of {predicted}{unfired}.",
            self.round.edits[place].id()
        ));
    }

    fn roll_back(&mut self, old: Roster, gain: Gain) {
        let reason = format!(
            "on new trials it fell {:.1} points on {}, so candidate {} is back in service",
            -100.0 * gain.mean,
            count(gain.tasks, "task"),
            old.harness
        );
        let assembled = self
            .contest
            .candidates()
            .iter()
            .filter(|it| it.assembled && it.iteration == self.round.iteration);
        for number in assembled.map(|it| it.number).collect::<Vec<_>>() {
            self.contest.decide(number, Status::RolledBack, Some(reason.clone()), None);
        }
        for place in 0..self.round.edits.len() {
            if self.round.edits[place].fate.stands() {
                self.settle(place, Fate::RolledBack, "it did harm on new trials", reason.clone());
            }
        }
        self.contest.set_leader(old.harness);
        (self.round.roster, self.round.retired) = (old, None);
    }

    /// The tasks that have regressed over several rounds, by steps too small for one seesaw. A task that looks worse is
    /// rerun against the oldest harness that did best on it. The seesaw has already covered the previous harness.
    async fn forgotten(&mut self, changed: &[usize], now: &Sheet) -> Result<Vec<usize>, EngineError> {
        // Earlier harnesses were scored on earlier weights. Scoring them again would make training cost rollouts.
        if self.contest.search_state().weights > 0 {
            return Ok(Vec::new());
        }
        let mut rosters: Vec<Roster> = self.past.iter().map(|round| round.roster.clone()).collect();
        rosters.dedup();
        rosters.pop();
        let (mut scores, after) = (Scores::default(), self.takers(&self.round.roster));
        let (mut before, mut best) = (after.clone(), vec![None; after.len()]);
        for roster in &rosters {
            let sheet = self.sheet(roster).await?;
            for &task in changed {
                if mean(&sheet[task]) > best[task] {
                    (before[task], best[task]) = (self.taker(roster, task).candidate, mean(&sheet[task]));
                    scores.0.insert(task, side_by_side(&sheet[task], &now[task]));
                }
            }
        }
        scores.0.retain(|&task, _| before[task] != after[task]);
        let (seesaw, mut trouble) = (self.seesaw(self.round.roster.harness, 3), Trouble::default());
        let mut ring =
            PairedRunner { contest: self.contest, before: &before, after: &after, trouble: &mut trouble };
        let weighing = seesaw.rerun(scores, async |gate_trials: &[_]| ring.play(gate_trials).await).await?;
        let ungraded = trouble.caused_by_edit(&weighing);
        match weighing.ruling {
            Ruling::Breaks(tasks) | Ruling::Ungraded(tasks) => Ok(tasks),
            Ruling::Outage if !ungraded.is_empty() => Ok(ungraded),
            Ruling::Outage => Err(lorimer_engine::Halt::Outage(trouble.cause).into()),
            Ruling::Passes | Ruling::NoGain => Ok(Vec::new()),
        }
    }
}
