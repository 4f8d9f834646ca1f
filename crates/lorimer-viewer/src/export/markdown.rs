//! A run as Markdown for a pull request. Whatever a task or a model wrote stays inside code marks, and out of tables,
//! so it can make no link, picture, mention or markup.

use std::fmt::Write;

use lorimer_core::task::Split;
use lorimer_core::text::{clip, count, fence, one_line, printable};
use lorimer_engine::figures::{dollars, percent, points};
use lorimer_engine::optimization::Worth;
use lorimer_engine::report::{Account, Bill};
use lorimer_engine::unscored::report::Arm;
use lorimer_engine::{EngineError, adaptation};

use super::Exported;
use crate::pages::Subject;
use crate::pages::candidate::Moves;
use crate::pages::overview::Overview;
use crate::pages::verdict::{Finding, Tone};

/// These keep the whole under the 65,536 characters of a pull request's description.
const DIFF_KEPT: usize = 30_000;
const HYPOTHESIS_KEPT: usize = 1_000;
const QUOTE_KEPT: usize = 300;
const NOTES_LISTED: usize = 30;
const CHANGES_LISTED: usize = 30;
const TASKS_LISTED: usize = 5;
const CANDIDATES_LISTED: usize = 30;

/// One line of text as a code span that nothing inside it can close.
fn code(text: &str) -> String {
    let line = one_line(text, QUOTE_KEPT);
    let marks = "`".repeat(line.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    match line.as_str() {
        "" => "nothing".to_owned(),
        line if line.contains('`') => format!("{marks} {line} {marks}"),
        line => format!("`{line}`"),
    }
}

/// Words of ours. A pair of dollar signs would be read as mathematics.
fn escaped(text: &str) -> String {
    text.replace('$', "\\$")
}

fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: String = rows.into_iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
    format!("\n| {} |\n|---|{}\n{rows}", header.join(" | "), "--:|".repeat(N - 1))
}

pub fn report(subject: &Subject) -> Result<Exported, EngineError> {
    let (run, it, mut left_out) = (subject.run.name(), subject.overview()?, Vec::new());
    let mut text = verdict(&it.finding);
    if !it.diff.is_empty() {
        text += "\n### What changed\n";
        for (number, hypothesis) in &it.hypotheses {
            let hypothesis = fence(&printable(&clip(hypothesis, HYPOTHESIS_KEPT)));
            let _ = writeln!(text, "\nCandidate {number}'s hypothesis:\n\n{hypothesis}");
        }
        let _ =
            writeln!(text, "\n{}", fence(&printable(&clip(&it.diff, DIFF_KEPT))).replacen("text", "diff", 1));
        if it.diff.chars().count() > DIFF_KEPT {
            left_out.push(format!("The diff is cut short. `lorimer diff {run}` prints all of it."));
        }
    }
    let ends = subject.candidates.first().zip(subject.best()).filter(|(_, best)| best.number != 0);
    if let Some(duel) = ends.map(|ends| subject.duel(ends.into(), Split::Search)).transpose()?.flatten() {
        let (won, lost, shared) = (duel.won.count, duel.lost.count, count(duel.shared, "search task"));
        let _ = writeln!(text, "\n### Where it helped\n\nOf {shared}, it won {won} and lost {lost}.");
        text += &(moves("Won", &duel.won) + &moves("Lost", &duel.lost));
    }
    text += &(changes(&it) + &arms(&it) + &adapted(&it));
    text += &bill(&it.bill);
    text += &candidates(&it);
    let model = it.model.as_deref().map(|model| format!(", with {}", code(model))).unwrap_or_default();
    let _ = writeln!(text, "\nLorimer run `{run}`, started {} UTC{model}.", subject.run.started);
    Ok(Exported { text, left_out })
}

fn verdict(it: &Finding) -> String {
    let mut text = format!("## {}\n", it.sentence);
    if !it.detail.is_empty() {
        let _ = writeln!(text, "\n{}", it.detail);
    }
    if let Some(split) = it.split {
        let rows = it.sides.iter().map(|side| {
            let scores = &side.scores;
            let context = scores.context_chars.map_or("-".to_owned(), |chars| format!("{chars:.0}"));
            let [passed, failed, errored] =
                [scores.passed, scores.failed, scores.errored].map(|it| it.to_string());
            [side.label.clone(), percent(scores.score), passed, failed, errored, context]
        });
        let heading = format!("On the {} split", split.name());
        text += &table([&heading, "Score", "Passed", "Failed", "Errored", "Context, characters"], rows);
    }
    text += if it.notes.is_empty() { "" } else { "\n" };
    for note in it.notes.iter().take(NOTES_LISTED) {
        let quote = note.quote.as_deref().map(|quote| format!(" {}", code(quote))).unwrap_or_default();
        let _ = writeln!(
            text,
            "- {}{}{quote}",
            if note.tone == Tone::Warn { "**Caution.** " } else { "" },
            escaped(&note.text)
        );
    }
    text
}

fn moves(verb: &str, it: &Moves) -> String {
    let lines = it.tasks.iter().take(TASKS_LISTED).map(|task| {
        let [before, after] = task.outputs.each_ref().map(|output| code(output));
        format!("- {verb} {}: it answered {before}, and now {after}\n", code(&task.input))
    });
    if it.count == 0 { String::new() } else { format!("\n{}", lines.collect::<String>()) }
}

fn arms(it: &Overview) -> String {
    let row = |arm: &Arm| {
        let interval = arm.measure.interval.map_or("-".to_owned(), |ends| ends.map(points).join(" to "));
        [
            code(&arm.name),
            percent(arm.measure.score),
            points(arm.measure.gain),
            interval,
            arm.tokens.to_string(),
        ]
    };
    if it.arms.is_empty() {
        return String::new();
    }
    table(["Arm", "Score", "Gain", "95% interval", "Tokens"], it.arms.iter().map(row))
}

/// A list, since a change's text may not go in a table.
fn changes(it: &Overview) -> String {
    let line = |it: &Worth| {
        let what =
            if it.added.is_empty() { format!("removing {}", code(&it.removed)) } else { code(&it.added) };
        let worth = it.interval.map_or("not measured".to_owned(), |ends| {
            format!("{} points ({})", points(it.worth), ends.map(points).join(" to "))
        });
        format!("- {} {what}: {worth}, {:+.0} tokens\n", if it.kept { "Kept" } else { "Dropped" }, it.tokens)
    };
    match it.changes.iter().take(CHANGES_LISTED).map(line).collect::<String>() {
        lines if lines.is_empty() => lines,
        lines => format!("\n### What each change is worth, on the search tasks\n\n{lines}"),
    }
}

fn adapted(it: &Overview) -> String {
    let row = |arm: &adaptation::Arm| {
        let interval = arm.interval.map_or("-".to_owned(), |ends| ends.map(percent).join(" to "));
        let cost = arm.usd.filter(|_| it.bill.total.spend.unpriced_calls == 0);
        let cost = cost.map_or("unknown".to_owned(), |usd| escaped(&dollars(usd + arm.patcher_usd)));
        [code(&arm.name), percent(arm.score), interval, cost]
    };
    if it.adapted.is_empty() {
        return String::new();
    }
    table(["Harness", "Score", "95% interval", "Cost of a task"], it.adapted.iter().map(row))
}

fn bill(bill: &Bill) -> String {
    let row = |name: &str, it: &Account| {
        let cost = match it.spend.unpriced_calls {
            0 => dollars(it.spend.usd),
            all if all == it.spend.calls => "price unknown".to_owned(),
            some => format!("{}, and {} unpriced", dollars(it.spend.usd), count(some, "call")),
        };
        let [rollouts, calls, input, output] =
            [it.rollouts, it.spend.calls, it.spend.input_tokens, it.spend.output_tokens]
                .map(|it| it.to_string());
        [name.to_owned(), escaped(&cost), rollouts, calls, input, output]
    };
    let roles = bill.by_role.iter().filter(|_| bill.by_role.len() > 1).map(|(role, it)| row(role, it));
    let saved = (bill.saved != Account::default()).then(|| row("Saved by the archive", &bill.saved));
    let rows = roles.chain([row("**Total**", &bill.total)]).chain(saved);
    let mut text = "\n### The bill\n".to_owned();
    text += &table(["", "Cost", "Rollouts", "Calls", "Tokens in", "Tokens out"], rows);
    if bill.lost_usd > 0.0 {
        let (usd, calls) = (dollars(bill.lost_usd), count(bill.lost_calls, "call"));
        let _ = writeln!(text, "\nIt includes \\{usd} reserved for {calls} with no answer.");
    }
    bill.notes().iter().for_each(|note| text += &format!("\n{}\n", note.replace('$', "\\$")));
    text
}

fn candidates(it: &Overview) -> String {
    let Some(proposed) = it.candidates.get(1..).filter(|proposed| !proposed.is_empty()) else {
        return String::new();
    };
    let all = proposed.len() <= CANDIDATES_LISTED;
    let listed: Vec<_> = proposed.iter().filter(|it| all || it.led).collect();
    let lines = listed[listed.len().saturating_sub(CANDIDATES_LISTED)..].iter().map(|it| {
        let name = if it.name.is_empty() { String::new() } else { format!(" {}", code(&it.name)) };
        let about = if it.estimated { "about " } else { "" };
        let score = it.score.map(|score| format!(", {about}{}", percent(score))).unwrap_or_default();
        format!("- Candidate {}{name}: {}{score}\n", it.number, it.status.name().replace('_', " "))
    });
    format!(
        "\n<details><summary>{}, with search scores{}</summary>\n\n{}\n</details>\n",
        count(proposed.len(), "candidate"),
        if all { "" } else { ", of which these last led" },
        lines.collect::<String>()
    )
}

#[cfg(test)]
mod tests {
    use super::code;

    #[test]
    fn quoted_text_cannot_close_its_span_or_start_a_line() {
        assert_eq!(code("a `b` ``c\n\n# d"), "``` a `b` ``c # d ```");
        assert_eq!(code("<b>@you</b>"), "`<b>@you</b>`");
    }
}
