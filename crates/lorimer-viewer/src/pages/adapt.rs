//! The pages of `playbook` and `adapt`: the playbook with its evidence, and each task's patch.

use std::collections::BTreeMap;

use lorimer_core::Digest;
use lorimer_core::stats::Verdict;
use lorimer_core::task::Split;
use lorimer_core::text::{clip, count, one_line};
use lorimer_engine::EngineError;
use lorimer_engine::adaptation::{AdaptFindings, Choice, Entry, Playbook, PlaybookFindings};
use lorimer_engine::figures::dollars;
use serde::Deserialize;
use serde_json::{Value, json};

use super::verdict::{Finding, Tone};
use super::{LINE, Query, Subject, TEXT_SHOWN, no_such};
use crate::sheet::{Row, extreme, score};

/// For each entry of a playbook.
const ROLLOUTS_CITED: usize = 24;

impl Finding {
    pub(super) fn adapt(&mut self, it: AdaptFindings) {
        let judged = it.comparison.as_ref().and_then(|it| Some((it, it.verdict?, it.gain?, it.interval?)));
        match judged {
            Some((_, Verdict::Unchanged, ..)) | None => {
                self.scored("The adapted harness", &it.measured);
                self.test_uses(it.test_uses.unwrap_or(0));
                let caution = match it.measured.split {
                    Split::Search => {
                        "Searches, playbooks and training learn from these tasks, so no gain is claimed."
                    }
                    Split::Test => "It was not set beside the unpatched harness, so no gain is claimed.",
                };
                self.note(Tone::Warn, format!("{caution} `--split test --compare` gives a verdict."));
            }
            Some((comparison, verdict, gain, interval)) => {
                let tasks = count(comparison.test_tasks, "held-out task");
                self.judge(
                    ["Patching each task", "the best global harness"],
                    verdict,
                    gain,
                    interval,
                    &tasks,
                );
                self.comparison(comparison);
            }
        }
        let (patched, abstained) = (count(it.patched, "task"), it.abstained);
        self.note(Tone::Plain, format!("The patcher patched {patched}, and abstained on {abstained}."));
        let reasons: Vec<_> = it.fall_backs.iter().map(|(reason, times)| (reason, *times as u64)).collect();
        self.causes(it.measured.split, &reasons, "task", "ran unpatched");
        if !it.offline.is_empty() {
            let usd = match it.offline.values().any(|it| it.spend.unpriced_calls > 0) {
                true => "their cost".to_owned(),
                false => dollars(it.offline.values().map(|it| it.spend.usd).sum()),
            };
            let rollouts = count(it.offline.values().map(|it| it.rollouts).sum::<u64>(), "rollout");
            let runs = count(it.offline.len(), "earlier run");
            self.note(
                Tone::Plain,
                format!("It builds on {runs}, whose {rollouts} and {usd} are not in this bill."),
            );
        }
        self.troubles(&it.measured);
    }

    pub(super) fn playbook(&mut self, it: PlaybookFindings) {
        let Some(playbook) = it.playbook else { return };
        let entries = playbook.entries.len();
        self.sentence = format!(
            "It wrote a playbook of {entries} {} and {}.",
            if entries == 1 { "strategy" } else { "strategies" },
            count(playbook.anti_patterns.len(), "anti-pattern")
        );
        self.detail = "Its evidence is from the search tasks, so no gain is claimed. \
                       `lorimer adapt --split test --compare` tests it."
            .to_owned();
        let differed = count(it.experiences.get("contrastive").copied().unwrap_or(0), "task");
        self.note(Tone::Plain, format!("The harnesses that it learned from differed on {differed}."));
        if playbook.metadata.curator_model.is_none() {
            self.note(Tone::Plain, "Code stood in for the reflector and the curator.");
        }
        for (reason, times) in &it.screened {
            self.note(Tone::Plain, format!("It left out {times} that {reason}."));
        }
    }
}

impl Subject<'_> {
    /// The harness that a finished `adapt` patched.
    pub(super) fn unpatched(&self) -> Option<Digest> {
        self.report()["harness"].as_str().filter(|_| self.run.command == "adapt")?.parse().ok()
    }

    pub(super) fn playbook_page(&self) -> Result<Value, EngineError> {
        let Ok(playbook) = Playbook::deserialize(&self.report()["playbook"]) else {
            return Ok(json!({"playbook": null}));
        };
        let cited =
            |entries: &[Entry]| entries.iter().map(|it| self.entry(it)).collect::<Result<Vec<_>, _>>();
        Ok(json!({"playbook": {
            "entries": cited(&playbook.entries)?,
            "anti_patterns": cited(&playbook.anti_patterns)?,
            "notes": playbook.general_notes,
            "source": playbook.metadata.source,
            "curator": playbook.metadata.curator_model,
        }}))
    }

    /// An entry, with the rollouts that it cites gathered by task.
    fn entry(&self, entry: &Entry) -> Result<Value, EngineError> {
        let mut found = Vec::new();
        for citation in entry.evidence.rollouts.iter().take(ROLLOUTS_CITED) {
            let record = self.archive.cited(citation)?.filter(|it| it.split == Split::Search);
            found.extend(record.map(|record| (citation.split('/').next(), record)));
        }
        let mut witnesses = Vec::new();
        for cited in found.chunk_by(|a, b| a.1.task == b.1.task) {
            // A playbook names the rollout after an edit first.
            let rollouts = cited.iter().rev().map(|(run, it)| {
                let name = format!("{}-{}-{}", it.harness.short(), it.task.short(), it.trial);
                json!({"run": run, "name": name, "score": it.outcome.score})
            });
            witnesses.push(
                json!({"input": self.input_line(cited[0].1.task)?, "rollouts": rollouts.collect::<Vec<_>>()}),
            );
        }
        Ok(json!({
            "id": entry.strategy_id,
            "condition": entry.condition,
            "strategy": entry.strategy,
            "patch": entry.patch.join("\n"),
            "confidence": entry.confidence,
            "helpful": entry.evidence.helpful,
            "harmful": entry.evidence.harmful,
            "picked": self.report()["picks"][&entry.strategy_id],
            "witnesses": witnesses,
            "has_more": entry.evidence.rollouts.len() > ROLLOUTS_CITED,
        }))
    }

    /// Where a task's rollouts are, without its patch and with it. With variants, the unpatched one is their set.
    fn patch_sides(&self, row: &Row, [base, patched]: [Digest; 2]) -> [Option<usize>; 2] {
        let place = |harness: Digest| self.sheet.places_of(harness).find(|&place| !row.of(place).is_empty());
        [place(base).or_else(|| place(self.unpatched()?)), place(patched)]
    }

    /// A task's scores and traces, without its patch and with it.
    fn patch_outcome(&self, row: &Row, harnesses: [Digest; 2]) -> Value {
        let sides = self.patch_sides(row, harnesses);
        let traces = match sides {
            [Some(before), Some(after)] if before != after => {
                self.telling_pair(row, [before, after]).map(Vec::from)
            }
            [_, after] => after.and_then(|it| Some(vec![self.trace_name(row, extreme(row.of(it), false)?)])),
        };
        json!({"scores": sides.map(|side| score(row.of(side?))), "traces": traces})
    }

    pub(super) fn patches_page(&self, query: &Query) -> Result<Value, EngineError> {
        let (all, mut counts, mut listed) = (self.archive.patched(self.run.id)?, BTreeMap::new(), Vec::new());
        for it in &all {
            let Some(row) = self.sheet.row(it.task).filter(|row| self.shows(row)) else { continue };
            let [before, after] = self.patch_sides(row, it.harnesses);
            let change = before.zip(after).and_then(|sides| row.change(sides.into())).unwrap_or(0.0);
            let choice = match it.choice {
                Choice::Patched => "patched",
                Choice::Abstained => "abstained",
                Choice::FellBack => "fell_back",
            };
            let moved = (change != 0.0).then_some(if change > 0.0 { "won" } else { "lost" });
            let marks: Vec<&str> = ["all", choice].into_iter().chain(moved).collect();
            marks.iter().for_each(|mark| *counts.entry(*mark).or_insert(0) += 1);
            if query.only.as_deref().is_none_or(|only| marks.contains(&only)) {
                listed.push((row, marks, change));
            }
        }
        // Losses, then wins, and then the tasks that did not move.
        listed.sort_by_key(|(.., change)| (*change == 0.0, *change > 0.0));
        let ((skip, size), mut rows) = (query.span(), Vec::new());
        for (row, marks, _) in listed.iter().skip(skip).take(size) {
            let Some(it) = self.archive.adaptation(self.run.id, row.id)? else { continue };
            rows.push(json!({
                "input": self.input_line(row.id)?,
                "leads_to": format!("patches/{}", row.id.short()),
                "marks": marks,
                "choice": it.choice,
                "edits": it.edits,
                "picked": it.picked,
                "reason": it.reason.map(|reason| one_line(&reason, LINE)),
                "outcome": self.patch_outcome(row, [it.base, it.harness]),
            }));
        }
        let sealed = counts.is_empty() && !all.is_empty();
        Ok(json!({"counts": counts, "sealed": sealed, "total": listed.len(), "size": size, "rows": rows}))
    }

    pub(super) fn patch_page(&self, task: &str) -> Result<Value, EngineError> {
        let row = self.row(task)?;
        let found = self.archive.adaptation(self.run.id, row.id)?.zip(self.archive.task(row.id)?);
        let (it, task) = found.ok_or_else(|| no_such("patch for the task", task))?;
        Ok(json!({
            "task": row.id.short(),
            "input": clip(&task.input, TEXT_SHOWN),
            "diff": if it.base == it.harness { String::new() } else { self.diff(it.base, it.harness)? },
            "outcome": self.patch_outcome(row, [it.base, it.harness]),
            "adaptation": it,
        }))
    }
}
