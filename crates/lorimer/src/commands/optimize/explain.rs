//! A plan, and what came of it, as text.

use std::fmt::Write;

use lorimer_core::config::Config;
use lorimer_core::text::{count, one_line};
use lorimer_engine::optimization::{Alternative, OptimizeFindings, Saving, Stage, State, Worth};
use lorimer_engine::report::Report;
use lorimer_methods::optimize::Estimate;

use crate::render::{self, dollars, percent, points, table};

pub fn plan(estimate: &Estimate, config: &Config) -> String {
    let cost = match estimate.usd {
        None => "at an unknown price".to_owned(),
        Some(0.0) => "at no charge".to_owned(),
        Some(usd) => format!("or {} if each is one short call, with any editor's calls on top", dollars(usd)),
    };
    let caps = [config.budget.rollouts.map(|it| count(it, "rollout")), config.budget.usd.map(dollars)];
    let cap = match caps.into_iter().flatten().collect::<Vec<_>>().join(" and ") {
        caps if caps.is_empty() => "There is no cap: set one under [budget].".to_owned(),
        caps => format!("One cap of {caps} covers it all."),
    };
    format!(
        "Plan\n{}About {}, {cost}. {cap}\n",
        stages(&estimate.plan, ""),
        count(estimate.rollouts, "rollout")
    )
}

/// `to_come` marks a stage whose rollouts are only what was planned.
fn stages(stages: &[Stage], to_come: &str) -> String {
    let row = |it: &Stage| match it.state {
        State::Skipped => [it.name.name().to_owned(), "-".into(), format!("skipped: {}", it.note)],
        State::Planned => {
            [it.name.name().to_owned(), it.rollouts.to_string(), format!("{to_come}{}", it.note)]
        }
        State::Done => [it.name.name().to_owned(), it.rollouts.to_string(), it.note.clone()],
    };
    table(["stage", "rollouts", ""], stages.iter().map(row))
}

pub fn report(report: &Report<OptimizeFindings>) -> String {
    let it = &report.findings;
    let mut text = render::outcome(&it.search, &report.run);
    text += &it.saving.as_ref().map(saving).unwrap_or_default();
    text += &it.alternative.as_ref().map(alternative).unwrap_or_default();
    for (heading, kept) in [("kept", true), ("dropped", false)] {
        let rows: Vec<_> = it.changes.iter().filter(|it| it.kept == kept).map(change).collect();
        if !rows.is_empty() {
            let _ = write!(text, "\n{}", table([heading, "worth", "95% interval", "tokens a task"], rows));
        }
    }
    if !it.changes.is_empty() {
        text += "Worth is in points on the search tasks, by taking the change out. What no task calls on looks worthless.\n";
    }
    if it.changes.iter().any(|it| it.kept && it.worth.is_some_and(|worth| worth <= 0.0)) {
        text += "One of no worth stays if it is a prohibition of yours, saves cost, or is needed beside the others.\n";
    }
    let _ = writeln!(text, "\nWith {}:\n{}", report.model, stages(&it.plan, "not finished: "));
    if it.plan.iter().any(|stage| stage.state == State::Skipped && stage.note.contains("budget")) {
        text += "To take the stages that the budget ruled out, raise the cap under [budget] and pass --new. What has been run is free.\n";
    }
    text + &render::bill(&report.spend)
}

fn change(it: &Worth) -> [String; 4] {
    let what = if it.added.is_empty() { format!("without {}", it.removed) } else { it.added.clone() };
    let place = it
        .variant
        .iter()
        .filter(|it| *it != ".")
        .chain(it.files.first())
        .cloned()
        .collect::<Vec<_>>()
        .join("/");
    let interval = it
        .interval
        .map_or("not measured".to_owned(), |[low, high]| format!("{} to {}", points(low), points(high)));
    [one_line(&format!("{place}: {what}"), 64), points(it.worth), interval, format!("{:+.0}", it.tokens)]
}

fn saving(it: &Saving) -> String {
    let amount = |value: f64| match it.unit.as_str() {
        "usd" => format!("${value:.6}"),
        "seconds" => format!("{value:.2} s"),
        unit => format!("{value:.0} {unit}"),
    };
    let tolerance = format!("a loss of {:.1} points", 100.0 * it.tolerance);
    let verdict = match it.met {
        true => format!("The test rules out {tolerance}."),
        false if it.after >= it.before => "That is no saving.".to_owned(),
        false => format!("The test does not rule out {tolerance}. More test tasks might."),
    };
    format!(
        "\nA task takes {}, where it took {} ({:+.0}%). {verdict}\n",
        amount(it.after),
        amount(it.before),
        100.0 * (it.after / it.before - 1.0)
    )
}

fn alternative(it: &Alternative) -> String {
    let opening = format!("\nThe winner costs {:.1} times as much to run", it.cost_ratio);
    let Some((comparison, [low, high])) = it.comparison.as_ref().and_then(|it| Some((it, it.interval?)))
    else {
        return format!("{opening}, and {}.\n", it.note.as_deref().unwrap_or_default());
    };
    format!(
        "{opening}. Given {} tries, the baseline scores {} by its commonest answer, and {} if you could pick its best.\n\
         Against that vote the winner is {}: {} points on {} ({} to {}).\n",
        it.tries,
        percent(it.vote),
        percent(it.best_of),
        comparison.verdict.map_or("", |verdict| verdict.name()),
        points(comparison.gain),
        count(comparison.test_tasks, "held-out task"),
        points(low),
        points(high)
    )
}
