//! An evolution, its rounds and its edits as text.

use std::fmt::Write;

use lorimer_core::InputError;
use lorimer_core::text::{count, one_line};
use lorimer_engine::EngineError;
use lorimer_engine::archive::{Archive, Run};
use lorimer_engine::evolution::{Edit, EvolveFindings, Fate, Link, Passage, Round, RoundSummary};
use lorimer_engine::report::Report;

use crate::context::Context;
use crate::render::{self, dollars, percent, table};

const DIGESTS_SHOWN: usize = 20;
const TASKS_NAMED: usize = 8;

pub fn report(report: &Report<EvolveFindings>) -> String {
    let it = &report.findings;
    let mut text = render::outcome(&it.search, &report.run);
    let _ = writeln!(
        text,
        "\nEvolution: {} in {} on {}, with {}.",
        count(it.search.candidates, "candidate"),
        count(it.search.iterations, "round"),
        count(it.search.search_tasks, "search task"),
        report.model
    );
    text += &curve(&it.curve, it.trials);
    if it.peak.is_some() {
        let last = it.last.map_or("is not yet measured".to_owned(), |score| format!("is {}", percent(score)));
        let _ = writeln!(
            text,
            "On the search tasks the peak is {}, and the final score {last}.",
            percent(it.peak)
        );
    }
    if it.variants.len() > 1 {
        let row = |it: &lorimer_engine::evolution::VariantSummary| {
            [it.id.to_string(), it.candidate.to_string(), one_line(&it.takes.join("; "), 80)]
        };
        text += &format!("\n{}", table(["variant", "candidate", "takes"], it.variants.iter().map(row)));
    }
    if let Some(reason) = report.stopped.as_ref().filter(|_| report.finished) {
        let _ = writeln!(text, "It ended because {reason}.");
    }
    if !it.stand_ins.is_empty() {
        text += "Code stood in for the Digester, the Planner and the Critic. The gates decided as always.\n";
    }
    for gate in &it.gates_not_applied {
        let _ = writeln!(text, "A gate did not apply to an edit that shipped. {gate}.");
    }
    for alarm in &it.alarms {
        let _ = writeln!(text, "A sign of {}: {}.", alarm.pathology.name(), one_line(&alarm.detail, 400));
    }
    if let Some(training) = it.training.as_ref().filter(|it| !it.curve.is_empty()) {
        text += "The weights were trained too. The verdict is for harness and weights together, against both as they were.\n";
        text += &crate::commands::train::explain::outcome(training);
    }
    text += &render::bill(&report.spend);
    let roles = it
        .spend_by_stage
        .iter()
        .map(|(role, it)| format!("{} {} in {}", role.name(), dollars(it.usd), count(it.calls, "call")));
    if !it.spend_by_stage.is_empty() {
        let _ = writeln!(text, "The editor's share: {}.", roles.collect::<Vec<_>>().join(", "));
    }
    if let Some(tasks) = it.payback_tasks {
        let _ = writeln!(
            text,
            "The new harness is cheaper to run, and pays for this run after {}.",
            count(tasks, "task")
        );
    }
    text
}

fn curve(rounds: &[RoundSummary], trials: u32) -> String {
    let row = |it: &RoundSummary| {
        let [score, some, all] =
            it.figures.map_or([None; 3], |it| [it.score, it.pass_at_k, it.all_pass].map(Some)).map(percent);
        [it.round.to_string(), it.candidate.to_string(), score, some, all, one_line(&it.outcome, 70)]
    };
    table(["round", "in service", "score", &format!("pass@{trials}"), "all pass", ""], rounds.iter().map(row))
}

/// What a person needs in order to approve the edit that is held.
pub fn held(archive: &Archive, run: &Run) -> Result<String, EngineError> {
    let (rounds, candidates) = (archive.rounds(run.id)?, archive.candidates(run.id)?);
    let Some(held) = rounds.iter().flat_map(|round| &round.edits).find(|edit| edit.fate == Fate::Held) else {
        return Ok(String::new());
    };
    let candidate = &candidates[held.candidate.unwrap_or_default()];
    let [parent, own] = [&candidates[candidate.parent.unwrap_or_default()], candidate]
        .map(|it| it.harness.unwrap_or_default());
    Ok(format!("\n{}\n{}", edit(held), archive.harness(parent)?.diff(&archive.harness(own)?)))
}

/// `show RUN --round N`.
pub fn show_round(context: &Context, archive: &Archive, run: &Run, number: u32) -> Result<(), EngineError> {
    let rounds = archive.rounds(run.id)?;
    let Some(found) = rounds.get(number as usize) else {
        let remedy = format!("`lorimer show {}` lists the rounds of an evolution.", run.name());
        return Err(InputError::new(format!("{} has no round {number}", run.name()), remedy).into());
    };
    context.show(found, || round(found));
    Ok(())
}

/// The edit that a candidate is, if it is one.
pub fn edit_of(archive: &Archive, run: &Run, candidate: usize) -> Result<Option<Edit>, EngineError> {
    Ok(archive
        .rounds(run.id)?
        .into_iter()
        .flat_map(|round| round.edits)
        .find(|edit| edit.candidate == Some(candidate)))
}

fn round(it: &Round) -> String {
    let mut text = format!("Round {}: {}\n", it.number, RoundSummary::of(it).outcome);
    if let Some(figures) = it.figures {
        let _ = writeln!(
            text,
            "It leaves candidate {} in service, at {}.",
            it.roster.harness,
            percent(figures.score)
        );
    }
    if it.roster.variants.len() > 1 {
        let row = |variant: &lorimer_engine::evolution::Variant| {
            let note = if variant.id == it.variant { "worked on" } else { "" };
            [
                variant.id.to_string(),
                variant.candidate.to_string(),
                one_line(&it.roster.labels(variant).join("; "), 70),
                note.into(),
            ]
        };
        text += &table(["variant", "candidate", "takes", ""], it.roster.variants.iter().map(row));
    }
    if !it.regressions.is_empty() {
        let _ = writeln!(text, "Regressions: {}", names(it.regressions.iter()));
    }
    if !it.digests.is_empty() {
        let row = |digest: &lorimer_engine::evolution::TaskDigest| {
            let first = digest.diagnosis.findings.first().map_or("", |finding| &finding.observation);
            let class = serde_json::json!(digest.class).as_str().unwrap_or_default().replace('_', " ");
            [digest.task.clone(), class, one_line(&digest.diagnosis.category, 36), one_line(first, 60)]
        };
        let _ = writeln!(text, "\nDigests of {} in need of work", count(it.digests.len(), "task"));
        text += &table(
            ["task", "attempts", "category", "first finding"],
            it.digests.iter().take(DIGESTS_SHOWN).map(row),
        );
    }
    if let Some(landscape) = &it.landscape {
        let row =
            |it: &lorimer_engine::evolution::Theme| [it.tasks.len().to_string(), one_line(&it.theme, 110)];
        text += &format!("\n{}", table(["tasks", "theme"], landscape.top_themes.iter().map(row)));
    }
    for each in &it.edits {
        text += &format!("\n{}", edit(each));
        for opinion in
            it.reviews.iter().flat_map(|review| &review.verdicts).filter(|it| it.candidate_id == each.id())
        {
            let stance = serde_json::json!(opinion.verdict).as_str().unwrap_or_default().replace('_', " ");
            let _ = writeln!(text, "  Critic: {stance}. {}", one_line(&opinion.reason, 400));
        }
    }
    text += "\n";
    if let Some(concern) = it.reviews.last().and_then(|review| review.strategy_concern.as_ref()) {
        let _ = writeln!(text, "The Critic's concern: {}", one_line(concern, 600));
    }
    for fault in &it.faults {
        let _ = writeln!(
            text,
            "The {}'s work could not be used: {}",
            fault.role.name(),
            one_line(&fault.problem, 300)
        );
    }
    for alarm in &it.alarms {
        let _ = writeln!(text, "A sign of {}: {}.", alarm.pathology.name(), one_line(&alarm.detail, 400));
    }
    if it.turns > 0 {
        let _ = writeln!(
            text,
            "--iteration {} prints what the editor read and did, and --json has the whole record.",
            it.iteration
        );
    }
    text
}

/// An edit's manifest, its way through the gates, and how its predictions fared.
pub fn edit(it: &Edit) -> String {
    let (manifest, impact) = (&it.manifest, &it.manifest.predicted_impact);
    let number = it.candidate.map(|number| format!(", candidate {number}")).unwrap_or_default();
    let mut text = format!("{}{number}: {}\n", it.id(), it.fate.name());
    let buckets: Vec<&str> = manifest.bucket.iter().map(|bucket| bucket.name()).collect();
    let evidence =
        manifest.evidence.iter().map(|it| format!("{} {:?}", it.anchor, one_line(&it.snippet, 60)));
    let attribution = it.attribution.as_ref().map(|it| {
        let [direct, orphan, joint] = [Link::Direct, Link::Orphan, Link::Joint].map(|link| it.count(link));
        format!(
            "{} of the predicted tasks improved; {direct} direct, {orphan} orphan, {joint} joint",
            percent(it.hit_rate)
        )
    });
    let failed_a_gate = it.gates.iter().any(|check| check.result == Passage::Failed);
    let facts = [
        ("Name", manifest.name.clone()),
        ("Buckets", buckets.join(", ")),
        ("Root cause", manifest.root_cause.clone()),
        ("Fix", manifest.fix.clone()),
        ("Safety", manifest.safety.clone()),
        ("Evidence", evidence.collect::<Vec<_>>().join("; ")),
        (if manifest.derived { "Predicted by code" } else { "Predicted" }, names(impact.predicted())),
        ("At risk", names(impact.tasks_at_risk.iter())),
        ("On new trials", attribution.unwrap_or_default()),
        ("Why", it.reason.clone().filter(|_| !failed_a_gate).unwrap_or_default()),
    ];
    for (name, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
        let _ = writeln!(text, "  {name}: {}", one_line(value, 600));
    }
    let row = |check: &lorimer_engine::evolution::Check| {
        let result = match check.result {
            Passage::Passed => "passed",
            Passage::Failed => "FAILED",
            Passage::NotApplicable => "does not apply",
        };
        [check.gate.name().to_owned(), result.to_owned(), one_line(&check.reason, 600)]
    };
    if !it.gates.is_empty() {
        text += &table(["gate", "result", ""], it.gates.iter().map(row));
    }
    text
}

fn names<'a>(tasks: impl Iterator<Item = &'a String>) -> String {
    let tasks: Vec<&str> = tasks.map(String::as_str).collect();
    let more = tasks.len().saturating_sub(TASKS_NAMED);
    let named = tasks[..tasks.len() - more].join(", ");
    if more > 0 { format!("{named} and {more} more") } else { named }
}
