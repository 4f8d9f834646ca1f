//! A refine run as text.

use std::fmt::Write;

use lorimer_core::stats::Verdict;
use lorimer_core::text::{clip, count, one_line};
use lorimer_engine::report::Report;
use lorimer_engine::unscored::report::{Arm, Estimate, Measure, Multiple, RefineFindings, TaskReport};
use lorimer_engine::unscored::{Choice, Cost, Decider, Status};

use crate::render::{bill, dollars, percent, points, table};

const ROWS_SHOWN: usize = 40;
const ANSWER_SHOWN: usize = 2000;
const FAILURES_SHOWN: usize = 5;

pub fn estimate(it: &Estimate) -> String {
    format!(
        "Estimate for {}: {}, {} and {}; about {} tokens, {}, {}.",
        count(it.tasks, "task"),
        count(it.executions, "execution"),
        count(it.stages, "editing stage"),
        count(it.judges, "judging turn"),
        it.tokens,
        it.usd.map_or("at an unknown price".to_owned(), |usd| format!("or {}", dollars(usd))),
        it.measured_in.as_ref().map_or("as a rough guess".to_owned(), |run| format!("going by {run}")),
    )
}

pub fn report(report: &Report<RefineFindings>) -> String {
    let (it, run) = (&report.findings, &report.run);
    let mut text = match &it.tasks[..] {
        [only] if it.estimate.tasks == 1 => task(only),
        _ => tasks(it),
    };
    text += &verdict(&it.measure);
    if it.arms.len() > 2 || it.measure.score.is_some() {
        text += "\n";
        text += &arms(&it.arms);
    }
    let editor = format!("{:?}", it.editor).to_lowercase();
    text += &match &it.editor_model {
        Some(model) if *model == report.model => format!("\nExecutor and editor ({editor}): {model}.\n"),
        Some(model) => format!(
            "\nExecutor: {}. Editor ({editor}): {model}. A stronger editor may be the true source of a gain.\n",
            report.model
        ),
        None => format!("\nExecutor: {}. Editor: {editor}.\n", report.model),
    };
    if it.code_stands_in {
        text += "With no [models.editor] to call, code stood in for the selector and the reflector.\n";
    }
    let parts = it.cost.by_part.iter().zip(it.cost.multiple_by_part.values());
    let rows = parts.map(|((part, cost), multiple)| cost_row(part.name(), cost, multiple));
    let rows = rows.chain([cost_row("all", &it.cost.total, &it.cost.multiple)]);
    text += &table(["role", "steps", "tokens", "", "cost", "", "seconds", ""], rows);
    let _ = writeln!(
        text,
        "  Each x is a multiple of one plain execution of each task. Steps overlap: the command took {:.1} seconds.",
        it.cost.wall_millis as f64 / 1e3
    );
    text += &bill(&report.spend);
    it.editor_folders
        .iter()
        .skip(1)
        .for_each(|folder| text += &format!("Edits are also awaited in {}\n", folder.display()));
    if it.tasks.iter().any(|task| !task.diff.is_empty()) {
        let which = if it.tasks.len() == 1 { "" } else { " TASK" };
        let _ = writeln!(
            text,
            "\n`lorimer show {run}{which}` has every step. `lorimer apply {run}{which}` makes the harness your own."
        );
    }
    text
}

fn times(multiple: Option<f64>) -> String {
    multiple.map_or(String::new(), |multiple| format!("{multiple:.1}x"))
}

pub fn price(cost: &Cost) -> String {
    if cost.spend.unpriced_calls > 0 { "unknown".to_owned() } else { dollars(cost.spend.usd) }
}

fn cost_row(name: &str, cost: &Cost, multiple: &Multiple) -> [String; 8] {
    [
        name.to_owned(),
        cost.steps.to_string(),
        cost.tokens().to_string(),
        times(multiple.tokens),
        price(cost),
        times(multiple.usd),
        format!("{:.1}", cost.millis as f64 / 1e3),
        times(multiple.time),
    ]
}

fn task(it: &TaskReport) -> String {
    let mut text = String::new();
    if !it.diff.is_empty() {
        let _ = writeln!(text, "{}", it.diff);
    }
    if let Some(answer) = it.output.as_ref().map(|answer| answer.trim()).filter(|answer| !answer.is_empty()) {
        let _ = writeln!(text, "{}\n", clip(answer, ANSWER_SHOWN));
    }
    match (&it.selection, &it.deliverable) {
        (Some(choice), Some(folder)) => {
            let harness =
                if it.diff.is_empty() { "your harness as it is" } else { "the harness changed as above" };
            let (label, offered) = (choice.chosen.as_deref().unwrap_or_default(), choice.offered.len());
            let _ = writeln!(
                text,
                "Chosen from {}: {label}, made with {harness}.",
                count(offered, "deliverable")
            );
            let place = choice.offered.iter().position(|it| it == label);
            if let Some(place) = place.filter(|_| choice.by == Decider::Model) {
                let _ = writeln!(text, "The selector knew it only as {}.", Choice::letters(place));
            }
            let _ = writeln!(text, "Why: {}\nThe deliverable is in {}", choice.why, folder.display());
        }
        (Some(choice), None) => text += &format!("There is no deliverable. {}\n", choice.why),
        (None, _) if it.status == Status::BaseFailed => {
            text += "There is no deliverable: every base execution failed.\n"
        }
        (None, _) => text += "The task is not finished.\n",
    }
    text += &failures(it);
    if let Some((entry, lesson)) = it.entry.as_ref().zip(it.lesson.as_ref()) {
        let _ = writeln!(
            text,
            "Library `{}`, entry {entry}: {}",
            one_line(&it.domain, 40),
            one_line(lesson, 300)
        );
    }
    text
}

fn failures(it: &TaskReport) -> String {
    let causes = it.failures.iter().take(FAILURES_SHOWN);
    let mut text: String =
        causes.map(|(label, cause)| format!("  {label} failed: {}\n", one_line(cause, 400))).collect();
    if matches!(it.status, Status::Partial | Status::BaseFailed) {
        let _ = writeln!(text, "All that was produced is in {}", it.folder.join("executions").display());
    }
    text
}

fn tasks(it: &RefineFindings) -> String {
    let row = |task: &TaskReport| {
        [
            task.task.short(),
            one_line(&task.domain, 20),
            task.status.name().to_owned(),
            task.selection.as_ref().and_then(|choice| choice.chosen.clone()).unwrap_or("-".into()),
            percent(task.score),
            percent(task.base_score),
            if task.entry.is_some() { "yes" } else { "" }.to_owned(),
            one_line(&task.input, 36),
        ]
    };
    let header = ["task", "domain", "status", "chosen", "score", "base", "lesson", "input"];
    let mut text = table(header, it.tasks.iter().take(ROWS_SHOWN).map(row));
    if it.tasks.len() > ROWS_SHOWN {
        let _ = writeln!(text, "  and {} more, which --json has", it.tasks.len() - ROWS_SHOWN);
    }
    let statuses: Vec<String> =
        it.statuses.iter().map(|(status, number)| format!("{number} {status}")).collect();
    let _ = writeln!(text, "\nTasks: {}.", statuses.join(", "));
    if let Some((task, folder)) =
        it.tasks.iter().find_map(|task| Some((task.task.short(), task.deliverable.as_ref()?)))
    {
        let _ =
            writeln!(text, "Each deliverable is in {}", folder.display().to_string().replace(&task, "TASK"));
    }
    for task in it
        .tasks
        .iter()
        .filter(|task| task.deliverable.is_none() && task.status != Status::Unfinished)
        .take(FAILURES_SHOWN)
    {
        let _ = write!(text, "Task {} has no deliverable.\n{}", task.task.short(), failures(task));
    }
    text
}

fn verdict(it: &Measure) -> String {
    let mut text = String::new();
    if let Some((verdict, [low, high])) = it.verdict.zip(it.interval) {
        let _ = writeln!(
            text,
            "\nVerdict: {}. {} points over the base executions on {} (95% interval {} to {}).",
            verdict.name(),
            points(it.gain),
            count(it.graded_tasks, "task"),
            points(low),
            points(high)
        );
        if verdict == Verdict::Inconclusive {
            text += "The interval includes zero, so this may be luck.\n";
        }
        it.judge
            .iter()
            .flat_map(|judge| judge.sentences(it.verdict))
            .for_each(|line| text += &format!("{line}\n"));
        if it.undelivered_tasks > 0 {
            let _ =
                writeln!(text, "{} had no deliverable, and scored 0.", count(it.undelivered_tasks, "task"));
        }
    }
    if it.ungraded_tasks > 0 {
        let _ =
            writeln!(text, "{} could not be graded, and left both sides.", count(it.ungraded_tasks, "task"));
    }
    text
}

fn arms(arms: &[Arm]) -> String {
    let row = |arm: &Arm| {
        [
            arm.name.clone(),
            percent(arm.measure.score),
            points(arm.measure.gain),
            arm.measure
                .interval
                .map_or("-".into(), |[low, high]| format!("{} to {}", points(low), points(high))),
            arm.executions.to_string(),
            arm.tokens.to_string(),
            times(arm.multiple.tokens),
        ]
    };
    table(["", "score", "gain", "95% interval", "executions", "tokens", ""], arms.iter().map(row))
}
