//! `run --tasks`: adds an answer to every row of a table.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::StreamExt;
use lorimer_core::data::{self, Columns, Table, TaskSettings};
use lorimer_core::rollout::Exit;
use lorimer_core::text::count;
use lorimer_core::{Digest, InputError};
use lorimer_lab::{Halt, LabError, Question, Solver};
use serde_json::{Value, json};

use super::Args;
use crate::context::{Context, Status};
use crate::render;

/// This many outages in all stop the work, since the rest would likely meet one too.
const MOST_OUTAGES: usize = 12;

/// A row's input, and its group if that matters.
type Asked = (String, Option<String>);

#[derive(Clone, Copy)]
enum Format {
    Separated(char),
    Lines,
    Array,
}

pub async fn fill(file: &Path, args: &Args, context: &Context) -> Result<Status, LabError> {
    let config = context.config()?;
    let options = args.reading.options();
    let tasks = config.tasks.as_ref();
    let grouped_by = tasks.and_then(|it| it.group.clone().or_else(|| it.sets.first()?.group.clone()));
    let grouped_by = grouped_by.unwrap_or_else(|| "group".to_owned());
    let own = config.tasks.and_then(|tasks| tasks.input.or_else(|| tasks.sets.into_iter().next()?.input));
    let mut settings = TaskSettings {
        input: if args.input.is_empty() { own } else { Some(Columns(args.input.clone())) },
        sheet: options.sheet.clone(),
        key: options.key.clone(),
        encoding: options.encoding.clone(),
        separator: options.separator.clone(),
        header_line: options.header_line,
        ..TaskSettings::default()
    };
    if settings.input.is_none() {
        settings.input = data::read_table(file, &options)
            .ok()
            .map(|table| table.columns)
            .filter(|it| it.len() == 1)
            .map(Columns);
    }
    let read = data::read_inputs(file, &settings);
    let (mut table, inputs) =
        read.map_err(|error| InputError { remedy: error.remedy.replace("`input`", "--input"), ..error })?;
    let format = match &args.output {
        Some(output) => Format::of(output).ok_or_else(|| {
            InputError::new("its format is unknown", "End it in .csv, .tsv, .jsonl or .json.").in_file(output)
        })?,
        None => Format::of(file).unwrap_or(Format::Separated(',')),
    };

    let questions: BTreeSet<&String> = inputs.iter().flatten().collect();
    let output = args.output.as_ref().map(|output| std::path::absolute(output).unwrap_or_default());
    let solver = args.using.solver("run", Some(json!(Digest::of(&questions))), context).await?;
    output.iter().try_for_each(|output| solver.claim_output(output))?;
    table.notes.iter().for_each(|note| solver.lab.warn(note));
    if let Some((row, _)) = table.rows.iter().zip(&inputs).find(|(_, input)| input.is_none()) {
        solver.lab.warn(format!("rows with no input are left blank. The first is at line {}.", row.line));
    }
    let group_column =
        table.columns.iter().find(|it| solver.routes() && it.eq_ignore_ascii_case(&grouped_by));
    let group_of = |row: &data::Row| match row.cells.get(group_column?)? {
        Value::Null => None,
        Value::String(text) => Some(text.trim().to_owned()),
        other => Some(other.to_string()),
    };
    let inputs: Vec<Option<Asked>> =
        inputs.iter().zip(&table.rows).map(|(input, row)| Some((input.clone()?, group_of(row)))).collect();
    let questions = inputs.iter().take(args.limit.unwrap_or(usize::MAX)).flatten().collect();
    let (answers, halt) = answer_all(&solver, &questions, args.using.spending.jobs()).await?;

    let column = (0..)
        .map(|n| if n == 0 { "output".to_owned() } else { format!("output_{n}") })
        .find(|name| !table.columns.contains(name));
    let column = column.unwrap_or_default();
    for (row, input) in table.rows.iter_mut().zip(&inputs) {
        row.cells.insert(column.clone(), json!(input.as_ref().and_then(|input| answers.get(input))));
    }
    table.columns.push(column.clone());
    let filled = table.rows.iter().filter(|row| !row.cells[&column].is_null()).count();
    let text = format.write(&table);
    if let Some(output) = &output {
        // Without the mark, Excel reads UTF-8 as a code page.
        let mark = if matches!(format, Format::Separated(_)) && !text.is_ascii() { "\u{feff}" } else { "" };
        fs::write(output, format!("{mark}{text}")).map_err(|error| InputError::unwritable(output, &error))?;
    }
    let findings = json!({"rows": table.rows.len(), "filled": filled, "column": column, "path": output});
    let mut report = solver.lab.conclude(findings, None, halt)?;
    if output.is_none() && context.wants_json() {
        report.findings["table"] = table.rows.iter().map(|row| json!(row.cells)).collect();
    }
    let status = context.conclude(&report, || if output.is_some() { String::new() } else { text });
    context.terminal.tell(&format!(
        "Filled {filled} of {}.\n{}",
        count(table.rows.len(), "row"),
        render::bill(&report.spend).trim_end()
    ));
    Ok(status)
}

/// The answers that there are, and what stopped the rest.
async fn answer_all<'a>(
    solver: &Solver,
    questions: &BTreeSet<&'a Asked>,
    jobs: usize,
) -> Result<(HashMap<&'a Asked, String>, Option<Halt>), LabError> {
    solver.lab.progress().stage("Filling in the table");
    solver.lab.progress().expect(questions.len() as u64);
    let stopping = AtomicBool::new(false);
    let ask = async |&input: &&'a Asked| {
        let question = Question {
            input: input.0.clone(),
            group: input.1.clone(),
            key: Some(Digest::default()),
            ..Question::default()
        };
        (
            input,
            if stopping.load(Ordering::Relaxed) {
                solver.recall(&question)
            } else {
                solver.answer(question).await.map(Some)
            },
        )
    };
    let mut asking = futures::stream::iter(questions).map(ask).buffer_unordered(jobs);
    let (mut answers, mut halt, mut outages) = (HashMap::new(), None, 0);
    while let Some((input, answer)) = asking.next().await {
        match answer {
            Ok(Some(answer)) if answer.execution.exit == Exit::Error => {
                solver.lab.warn(format!(
                    "a row is left blank, since the harness crashed: {}",
                    answer.execution.cause.unwrap_or_default()
                ));
            }
            Ok(answer) => answers.extend(answer.map(|answer| (input, answer.execution.output))),
            Err(LabError::Halt(cause)) => {
                outages += 1;
                if outages >= MOST_OUTAGES || !matches!(cause, Halt::Outage(_)) {
                    stopping.store(true, Ordering::Relaxed);
                }
                halt = Some(cause);
            }
            Err(error) => return Err(error),
        }
    }
    Ok((answers, halt))
}

impl Format {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "csv" => Some(Self::Separated(',')),
            "tsv" => Some(Self::Separated('\t')),
            "jsonl" | "ndjson" => Some(Self::Lines),
            "json" => Some(Self::Array),
            _ => None,
        }
    }

    fn write(self, table: &Table) -> String {
        let rows = table.rows.iter().map(|row| &row.cells);
        match self {
            Self::Lines => rows.map(|cells| format!("{}\n", json!(cells))).collect(),
            Self::Array => format!("{:#}\n", json!(rows.collect::<Vec<_>>())),
            Self::Separated(separator) => {
                let line = |cells: Vec<String>| {
                    cells
                        .iter()
                        .map(|text| cell(text, separator))
                        .collect::<Vec<_>>()
                        .join(&separator.to_string())
                        + "\n"
                };
                let text = |value: Option<&Value>| match value {
                    None | Some(Value::Null) => String::new(),
                    Some(Value::String(text)) => text.clone(),
                    Some(other) => other.to_string(),
                };
                let rows =
                    rows.map(|cells| table.columns.iter().map(|column| text(cells.get(column))).collect());
                std::iter::once(table.columns.clone()).chain(rows).map(line).collect()
            }
        }
    }
}

/// A cell that a spreadsheet will show, and never run as a formula.
fn cell(text: &str, separator: char) -> String {
    let formula = text.trim_start().starts_with(['=', '+', '-', '@']) && text.trim().parse::<f64>().is_err();
    let text = if formula { format!("'{text}") } else { text.to_owned() };
    if text.contains([separator, ';', '\t', '"', '\n', '\r']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}
