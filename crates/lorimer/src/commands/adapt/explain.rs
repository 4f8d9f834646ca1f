//! An adaptation, and each task's patch, as text.

use std::fmt::Write;

use lorimer_core::task::Split;
use lorimer_core::text::{count, fence, one_line};
use lorimer_engine::EngineError;
use lorimer_engine::adaptation::{AdaptFindings, Adaptation, Arm, Choice};
use lorimer_engine::archive::Archive;
use lorimer_engine::report::{Account, Report};

use crate::render::{self, dollars, percent, table};

const TASKS_SHOWN: usize = 40;

pub fn report(report: &Report<AdaptFindings>) -> String {
    let it = &report.findings;
    let (split, scores) = (it.measured.split, &it.measured.scores);
    let base =
        it.from.as_ref().map_or("your own harness".to_owned(), |run| format!("the harness that {run} found"));
    let patcher =
        it.trained.as_ref().map_or(it.patcher.clone(), |run| format!("the patcher that {run} trained"));
    let with = if it.playbook.is_some() { "a playbook" } else { "no playbook" };
    let tasks = count(scores.tasks, &format!("{} task", split.name()));
    let mut text = format!("Adapted {base} to {tasks}, by {patcher} with {with}, for {}.\n\n", report.model);
    let row = |arm: &Arm| {
        let interval =
            arm.interval.map_or("-".into(), |[low, high]| format!("{} to {}", percent(low), percent(high)));
        let patcher = match arm.patcher_tokens > 0.0 {
            true => format!("{}, {:.0} tokens", dollars(arm.patcher_usd), arm.patcher_tokens),
            false => "-".into(),
        };
        let name = if arm.name == "best" { "best global".into() } else { arm.name.clone() };
        let steps = arm.steps.map_or("-".into(), |steps| format!("{steps:.1}"));
        [name, percent(arm.score), interval, steps, arm.usd.map_or("-".into(), dollars), patcher]
    };
    text += &table(
        ["harness", "score", "95% interval", "steps", "cost a task", "patcher a task"],
        it.arms.iter().map(row),
    );
    text += "\n";
    match &it.comparison {
        Some(comparison) => {
            text += &format!("Against the best global harness. {}", render::verdict(comparison, ""))
        }
        None if split == Split::Search => {
            text += "Searches, playbooks and training learn from these tasks. `--split test --compare` gives a verdict.\n"
        }
        None if it.arms.len() == 1 => {
            text += "`--compare` sets this beside the unpatched harness, and gives a verdict.\n"
        }
        None => {}
    }
    let _ = writeln!(
        text,
        "Patcher: {} patched, {} abstained, {} fell back.",
        it.patched, it.abstained, it.fell_back
    );
    if !it.picks.is_empty() {
        let picks: Vec<String> = it.picks.iter().map(|(id, times)| format!("{id} for {times}")).collect();
        let _ = writeln!(text, "  It picked {}.", picks.join(", "));
    }
    for (reason, times) in &it.fall_backs {
        let _ = writeln!(text, "  {times} fell back because {reason}.");
    }
    let _ = writeln!(
        text,
        "Rollouts: {} passed, {} failed, {} errored.",
        scores.passed, scores.failed, scores.errored
    );
    if !it.offline.is_empty() {
        let cost = |(run, it): (&String, &Account)| {
            format!(
                "{run} {} ({}, {})",
                dollars(it.spend.usd),
                count(it.rollouts, "rollout"),
                count(it.spend.calls, "call")
            )
        };
        let _ = writeln!(
            text,
            "Paid beforehand: {}.",
            it.offline.iter().map(cost).collect::<Vec<_>>().join(", ")
        );
    }
    text + &render::bill(&report.spend)
}

/// What the patcher did, in a few words.
pub fn choice(it: &Adaptation) -> String {
    match it.choice {
        Choice::Patched if it.picked.len() == it.edits => format!("picked {}", it.picked.join(", ")),
        Choice::Patched => format!("patched, with {}", count(it.edits, "block")),
        Choice::Abstained => "abstained".to_owned(),
        Choice::FellBack => format!("fell back: {}", one_line(it.reason.as_deref().unwrap_or_default(), 200)),
    }
}

/// A row for each task, those that scored least first.
pub fn tasks(archive: &Archive, adaptations: &[Adaptation]) -> Result<String, EngineError> {
    let mut lowest: Vec<&Adaptation> = adaptations.iter().collect();
    lowest.sort_by(|a, b| a.score.unwrap_or(-1.0).total_cmp(&b.score.unwrap_or(-1.0)));
    let mut rows = Vec::new();
    for it in lowest.into_iter().take(TASKS_SHOWN) {
        let input = archive.task(it.task)?.map(|task| one_line(&task.input, 40)).unwrap_or_default();
        rows.push([it.task.short(), percent(it.score), input, one_line(&choice(it), 70)]);
    }
    let shown = format!("{} of {}", rows.len(), count(adaptations.len(), "task"));
    Ok(format!(
        "\n{shown}. Add --task ID for a patch and its rollout.\n{}",
        table(["task", "score", "input", "patcher"], rows)
    ))
}

/// One task's reply, and the change that it made.
pub fn patch(archive: &Archive, it: &Adaptation) -> Result<String, EngineError> {
    let diff = archive.harness(it.base)?.diff(&archive.harness(it.harness)?);
    let remarks: String = it.remarks.iter().map(|remark| format!("- {remark}\n")).collect();
    Ok(format!("# The patcher {}\n\n{remarks}{}\n\n{diff}\n", choice(it), fence(&it.reply)))
}
