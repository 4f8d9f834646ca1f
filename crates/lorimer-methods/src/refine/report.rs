//! What `refine` says of its findings. The viewer has pages for each task, so those lines are the terminal's alone.

use std::fmt::Write;

use lorimer_core::figures::{dollars, percent, points, price, range};
use lorimer_core::stats::Verdict;
use lorimer_core::text::{clip, count, one_line};
use lorimer_engine::report::Report;
use lorimer_viewer::document::Column::{Figure, Quoted, Words};
use lorimer_viewer::document::terminal::table;
use lorimer_viewer::document::{Describe, Document, Gain, Tone};

use super::findings::{Arm, Estimate, Measure, Multiple, RefineFindings, TaskReport};
use super::{Choice, Cost, Decider, Status};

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
        match (&it.measured_in, it.measured_rollouts) {
            (Some(run), _) => format!("going by {run}"),
            (None, 0) => "as a rough guess".to_owned(),
            (None, rollouts) =>
                format!("going by {}, with a guess for the editor", count(rollouts, "earlier rollout")),
        },
    )
}

/// Introduces a selector's reasons, which know the deliverables only by their letters.
fn why(choice: &Choice) -> String {
    let lettered = (0..).zip(&choice.offered).map(|(place, label)| {
        let chosen = if choice.chosen.as_ref() == Some(label) { ", chosen" } else { "" };
        format!("{} ({label}{chosen})", Choice::letters(place))
    });
    format!("On offer: {}. Why:", lettered.collect::<Vec<_>>().join(", "))
}

impl Describe for RefineFindings {
    fn describe(report: &Report<Self>, document: &mut Document) {
        let it = &report.findings;
        let done = count(it.statuses.get(Status::Complete.name()).copied().unwrap_or(0), "task");
        let detail = if it.measure.score.is_some() {
            "No gain is claimed."
        } else {
            "Nothing was graded, so no gain is claimed."
        };
        document.state(format!("It refined {done}."), detail);
        match &it.tasks[..] {
            [only] if it.estimate.tasks == 1 => {
                document.local(task(only).trim_end());
                if !document.is_sealed {
                    document.diff.clone_from(&only.diff);
                    only.selection
                        .iter()
                        .filter(|_| only.deliverable.is_some())
                        .for_each(|choice| document.quote(Tone::Plain, why(choice), &choice.why));
                }
            }
            _ => document.local(tasks(it).trim_end()),
        }
        verdict(&it.measure, document);
        let [score, gain, interval, executions, tokens, multiple] =
            ["score", "gain", "95% interval", "executions", "tokens", "multiple"].map(|name| (Figure, name));
        let arms = it.arms.iter().filter(|_| it.arms.len() > 2 || it.measure.score.is_some()).map(arm_row);
        document.table(
            "Each way of doing the tasks",
            [(Quoted, "arm"), score, gain, interval, executions, tokens, multiple],
            arms,
        );
        super::failures::describe(&Vec::from_iter(it.tasks.iter().map(|task| task.cause)), document);
        let editor = format!("{:?}", it.editor).to_lowercase();
        document.local(match &it.editor_model {
            Some(model) if *model == report.model => format!("Executor and editor ({editor}): {model}."),
            Some(model) => format!("Executor: {}. Editor ({editor}): {model}.", report.model),
            None => format!("Executor: {}. Editor: {editor}.", report.model),
        });
        if it.editor_model.as_ref().is_some_and(|model| *model != report.model) {
            document.note(
                Tone::Warn,
                "The editor's model is not the agent's. A stronger editor may be the true source of a gain.",
            );
        }
        if it.code_stands_in {
            document.note(
                Tone::Plain,
                "With no `[models.editor]` to call, code stood in for the selector and the reflector.",
            );
        }
        let parts = it.cost.by_part.iter().zip(it.cost.multiple_by_part.values());
        let rows = parts.map(|((part, cost), multiple)| cost_row(part.name(), cost, multiple));
        let rows = rows.chain([cost_row("all", &it.cost.total, &it.cost.multiple)]);
        let [steps, cost, seconds] = ["steps", "cost", "seconds"].map(|name| (Figure, name));
        document.table(
            "What each role took",
            [(Words, "role"), steps, tokens, multiple, cost, multiple, seconds, multiple],
            rows,
        );
        document.caption(format!("Each x is a multiple of one plain execution of each task. Steps overlap: the command took {:.1} seconds.", it.cost.wall_millis as f64 / 1e3));
        for folder in it.editor_folders.iter().skip(1) {
            document.local(format!("Edits are also awaited in {}", folder.display()));
        }
        if it.tasks.iter().any(|task| !task.diff.is_empty()) {
            let (run, which) = (&report.run, if it.tasks.len() == 1 { "" } else { " TASK" });
            document.local(format!("`lorimer show {run}{which}` has every step. `lorimer apply {run}{which}` makes the harness your own."));
        }
    }
}

fn verdict(it: &Measure, document: &mut Document) {
    if let (Some(verdict), Some(gain), Some(interval)) = (it.verdict, it.gain, it.interval) {
        let (sides, tasks) = (["Refining", "one plain execution"], count(it.graded_tasks, "task"));
        document.verdict(Gain { sides, verdict, gain, interval, tasks, won_and_lost: None, caveat: None });
        document.note(Tone::Good, format!("The base executions score {}. No editor saw a target or a score: grading came after selection.", percent(it.base_score)));
        if verdict == Verdict::Inconclusive {
            document.note(Tone::Plain, "The interval includes zero, so this may be luck.");
        }
        it.judge
            .iter()
            .flat_map(|judge| judge.sentences(it.verdict))
            .for_each(|line| document.note(Tone::Warn, line));
    }
    let undelivered =
        if it.verdict.is_some() { "had no deliverable, and scored 0" } else { "had no deliverable" };
    for (tasks, what) in
        [(it.undelivered_tasks, undelivered), (it.ungraded_tasks, "could not be graded, and left both sides")]
    {
        if tasks > 0 {
            document.note(Tone::Warn, format!("{} {what}.", count(tasks, "task")));
        }
    }
}

fn arm_row(arm: &Arm) -> [String; 7] {
    let Measure { score, gain, interval, .. } = arm.measure;
    let [executions, tokens] = [arm.executions, arm.tokens].map(|it| it.to_string());
    [
        arm.name.clone(),
        percent(score),
        points(gain),
        range(interval, points),
        executions,
        tokens,
        times(arm.multiple.tokens),
    ]
}

fn times(multiple: Option<f64>) -> String {
    multiple.map_or(String::new(), |multiple| format!("{multiple:.1}x"))
}

fn cost_row(name: &str, cost: &Cost, multiple: &Multiple) -> [String; 8] {
    [
        name.to_owned(),
        cost.steps.to_string(),
        cost.tokens().to_string(),
        times(multiple.tokens),
        price(cost.spend.usd, &cost.spend),
        times(multiple.usd),
        format!("{:.1}", cost.millis as f64 / 1e3),
        times(multiple.time),
    ]
}

fn task(it: &TaskReport) -> String {
    let mut text = String::new();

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
                let _ = writeln!(
                    text,
                    "The selector knew it only as {}, and calls it so in its reasons.",
                    Choice::letters(place)
                );
            }
            let _ = writeln!(text, "The deliverable is in {}", folder.display());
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
