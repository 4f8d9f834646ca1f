//! A run's rollouts as CSV, in which no cell can be taken for a formula, or as JSON Lines.

use lorimer_archive::Targets;
use lorimer_core::InputError;
use lorimer_core::rollout::Exit;
use lorimer_core::task::Split;
use lorimer_engine::EngineError;
use lorimer_engine::archive::Record;
use lorimer_engine::failures::Cause;
use serde_json::json;

use super::{Exported, Form};
use crate::pages::{CsvRow, Subject};

const HEADER: &str = "run,candidate,harness,task,split,trial,score,exit,usd,context_chars,input,target,output,feedback,cause,rollout,label\r\n";

impl CsvRow<'_> {
    fn write(&self, run: &str, table: &mut String) {
        let plain = [
            run.to_owned(),
            cell(self.candidate),
            cell(&self.harness),
            cell(&self.task),
            self.split.map_or("", Split::name).to_owned(),
            self.trial.map(|it| it.to_string()).unwrap_or_default(),
            self.score.map(|it| it.to_string()).unwrap_or_default(),
            self.exit.map_or("outage", Exit::name).to_owned(),
            self.usd.to_string(),
            self.context_chars.to_string(),
        ];
        *table += &plain.into_iter().chain(self.texts.map(cell)).collect::<Vec<_>>().join(",");
        let cause = json!(self.cause);
        *table += &format!(
            ",{},{},\r\n",
            cause.as_str().unwrap_or_default(),
            self.rollout.map(|id| id.to_string()).unwrap_or_default()
        );
    }

    fn write_json(&self, run: &str, lines: &mut String) {
        let [input, target, output, feedback] = self.texts;
        let row = json!({
            "run": run, "candidate": self.candidate, "harness": self.harness, "task": self.task,
            "split": self.split.map(Split::name), "trial": self.trial, "score": self.score,
            "exit": self.exit.map_or("outage", Exit::name), "usd": self.usd, "context_chars": self.context_chars,
            "input": input, "target": target, "output": output, "feedback": feedback, "cause": self.cause,
            "rollout": self.rollout,
        });
        *lines += &format!("{row}\n");
    }
}

/// Spreadsheets run a cell that starts with one of these signs, even in quotes or after blanks, unless `'` is first.
fn cell(text: &str) -> String {
    let start = text.trim_start_matches(|c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}');
    let is_formula =
        start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) || text.starts_with(['\t', '\r']);
    format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\""))
}

pub fn table(subject: &Subject, form: Form, has_test: bool) -> Result<Exported, EngineError> {
    let header = if form == Form::Csv { HEADER } else { "" };
    let (run, mut text) = (subject.run.name(), header.to_owned());
    let mut write = |line: CsvRow| match form {
        Form::Csv => line.write(&run, &mut text),
        _ => line.write_json(&run, &mut text),
    };
    rollouts(subject, &mut write)?;
    subject.method.pages.csv_rows(subject, &mut write)?;
    if text.len() > header.len() {
        return Ok(Exported { text, left_out: Vec::new() });
    }
    let error = if has_test {
        InputError::new(
            format!("{run} ran only on the test split"),
            "Pass --with-test to write its rollouts.",
        )
    } else {
        InputError::new(
            format!("{run} has no rollouts"),
            "Name another with --from. `lorimer runs` lists them.",
        )
    };
    Err(error.into())
}

fn rollouts(subject: &Subject, mut write: impl FnMut(CsvRow)) -> Result<(), EngineError> {
    let (archive, owners) = (subject.archive, subject.owners());
    for row in subject.rows(Split::Search).chain(subject.rows(Split::Test)) {
        let Some(task) = archive.task(subject.run.id, row.id)? else { continue };
        for trial in &row.trials {
            let Some(record) = subject.record(row, trial)? else { continue };
            let (output, outcome) = (archive.output(&record)?, &record.outcome);
            write(CsvRow {
                candidate: &owners[trial.harness].map(|it| it.number.to_string()).unwrap_or_default(),
                harness: Record::harness_name(record.harness, record.weights),
                task: row.id.short(),
                split: Some(row.split),
                trial: Some(record.trial),
                score: outcome.score,
                exit: output.is_some().then_some(outcome.exit),
                usd: outcome.usd,
                context_chars: outcome.context_chars,
                texts: [&task.input, &task.target, output.as_deref().unwrap_or_default(), &outcome.feedback],
                cause: Cause::of(outcome),
                rollout: Some(record.id),
            });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::cell;

    #[test]
    fn whatever_a_spreadsheet_would_run_is_marked_as_text() {
        for formula in ["=1+1", "+1", "-1+2", "@SUM(A1)", " =1", "\n=1", "\tx", "\rx", "\0=1", "＝1"] {
            assert_eq!(cell(formula), format!("\"'{formula}\""));
        }
        assert_eq!(cell("a \"b\",\n=c"), "\"a \"\"b\"\",\n=c\"");
    }
}
