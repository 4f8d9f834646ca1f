//! The catalog editor with no scores: built-in processors, picked by what the traces show.

use lorimer_core::harness::Harness;
use lorimer_core::rollout::Exit;
use lorimer_engine::EngineError;
use lorimer_runtime::{Edit, ProcessorEntry, Spec, processors};

use super::evidence::Evidence;
use super::task_context::TaskContext;
use super::{Attempt, Part};

/// A processor to add, whether it is in the general editor's scope, and the symptom that suggests it, with its test.
type Idea = (&'static str, bool, &'static str, fn(&Attempt) -> bool);

/// In each scope, processors that address a symptom come before those that are always worth a try.
const IDEAS: [Idea; 9] = [
    ("loop_guard", true, "repeated a tool call", |it| it.signs.repeats > 0),
    ("failure_limit", true, "had a tool call fail", |it| it.signs.tool_failures > 0),
    ("coerce_arguments", true, "had a tool call fail", |it| it.signs.tool_failures > 0),
    ("phase_budgets", true, "reached a limit", |it| matches!(it.exit, Exit::BudgetExceeded | Exit::TimedOut)),
    ("verify_before_finishing", true, "used tools", |it| it.signs.tool_calls > 0),
    ("second_check", true, "ran without it", |_| true),
    ("nearest_examples", false, "ran without it", |_| true),
    ("step_by_step", false, "ran without it", |_| true),
    ("label_list", false, "ran without it", |_| true),
];

/// Returns the edited harness, and notes on it. `label` ends in this editor's number within its scope.
pub(super) fn edit(
    task_context: &TaskContext,
    label: &str,
    part: Part,
    start: &Harness,
    evidence: &Evidence,
) -> Result<(Harness, String), EngineError> {
    let number: usize = label.trim_start_matches(char::is_alphabetic).parse().unwrap_or(1);
    // Editors of one round must differ, and a later round starts from what an earlier one added.
    let place = number.saturating_sub(evidence.round);
    if part == Part::Composer {
        return compose(task_context, place, start, evidence);
    }
    let (spec, catalog) = (Spec::of(start)?, processors::catalog());
    let pool = task_context.run.pool(task_context.task);
    let mut options = Vec::new();
    for (name, general, sign, shows) in IDEAS {
        let Some(entry) = catalog.iter().find(|entry| entry.name == name) else { continue };
        let in_scope = part == Part::Unscoped || general == (part == Part::General);
        let has_pool = match name {
            "label_list" => !pool.labels().is_empty(),
            _ => !pool.examples().is_empty(),
        };
        let usable = (!entry.needs.tools || !spec.tools.is_empty()) && (!entry.needs.pool || has_pool);
        let (seen, all) = (evidence.attempts().filter(|it| shows(it)).count(), evidence.attempts().count());
        let edit = Edit::Insert(entry.trials.first().cloned().unwrap_or(ProcessorEntry::builtin(name)));
        if let (true, Ok(edited)) = (in_scope && usable && (seen > 0 || all == 0), edit.apply(start)) {
            options.push((edited, format!("{edit}: {seen} of {all} executions {sign}.")));
        }
    }
    let place = place + usize::from(part == Part::Unscoped && label.starts_with("dom"));
    let picked = (!options.is_empty()).then(|| options.swap_remove(place % options.len()));
    Ok(picked.unwrap_or((start.clone(), "The catalog has nothing to try.".to_owned())))
}

/// Joins the edits of one general and one domain candidate, leaving out any whose probe went worse than the base.
fn compose(
    task_context: &TaskContext,
    place: usize,
    start: &Harness,
    evidence: &Evidence,
) -> Result<(Harness, String), EngineError> {
    let round: Vec<_> = evidence.pool.iter().rev().take_while(|it| it.stage.part != Part::Composer).collect();
    let usual = evidence.references.iter().map(Attempt::trouble).max();
    let (mut harness, mut notes) = (start.clone(), Vec::new());
    for tried in round.iter().rev().skip(place).step_by((round.len() / 2).max(1)) {
        let trouble = tried.attempt.as_ref().map(Attempt::trouble);
        if trouble.zip(usual).is_some_and(|(trouble, usual)| trouble > usual) {
            notes.push(format!(
                "dropped: {}; its probe had more trouble than any base execution.",
                tried.stage.label
            ));
            continue;
        }
        for entry in Spec::of(&task_context.harness(tried.stage.harness)?)?.processors {
            let edit = Edit::Insert(entry);
            if let Ok(edited) = edit.apply(&harness) {
                notes.push(format!(
                    "kept: {edit}, from {}; nothing shows that it did harm.",
                    tried.stage.label
                ));
                harness = edited;
            }
        }
    }
    Ok((harness, if notes.is_empty() { "KEEP_BASE".to_owned() } else { notes.join("\n") }))
}
