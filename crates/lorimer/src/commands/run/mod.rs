//! `lorimer run`.

mod adapted;
mod output;
mod table;

use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use lorimer_core::rollout::Exit;
use lorimer_core::text::one_line;
use lorimer_core::trace::{Event, Tracer};
use lorimer_core::{InputError, chat, decode};
use lorimer_engine::{Answer, EngineError, Question};
use lorimer_runtime::Approver;
use lorimer_viewer::document::terminal;
use serde_json::json;

use super::adapt::patching::{Brief, Trained};
use super::init::Reading;
use super::using::Using;
use crate::context::{Context, Status};
use crate::terminal::Terminal;

const MAX_INPUT_BYTES: u64 = 16 << 20;
const STEP_WIDTH: usize = 200;

#[derive(clap::Args)]
#[command(mut_group("Brief", |it| it.requires("adapt")), mut_group("Trained", |it| it.requires("adapt")))]
pub struct Args {
    /// The task, or - to read it from standard input
    #[arg(required_unless_present = "tasks", conflicts_with = "tasks")]
    task: Option<String>,
    /// The task's group, by which a set of variants routes it
    #[arg(long, value_name = "G", conflicts_with = "tasks")]
    group: Option<String>,
    /// A table to fill in, a task to each row. Repeating the command goes on where it stopped
    #[arg(long, value_name = "FILE")]
    tasks: Option<PathBuf>,
    /// Where to write the filled table: .csv, .tsv, .jsonl or .json [default: standard output]
    #[arg(long, short, value_name = "FILE", requires = "tasks")]
    output: Option<PathBuf>,
    /// The column that holds the task. May be given more than once [default: as under [tasks]]
    #[arg(long, value_name = "COLUMN", requires = "tasks")]
    input: Vec<String>,
    /// Fill in only the first N rows
    #[arg(long, value_name = "N", requires = "tasks")]
    limit: Option<usize>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    using: Using,
    /// Patch the harness for this task first, as `lorimer adapt` does
    #[arg(long, conflicts_with = "tasks")]
    adapt: bool,
    #[command(flatten)]
    brief: Brief,
    #[command(flatten)]
    trained: Trained,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, EngineError> {
    if let Some(file) = &args.tasks {
        return table::fill(file, &args, context).await;
    }
    let input = read_task(args.task.as_deref().unwrap_or_default())?;
    let question = || {
        let terminal = context.terminal.clone();
        let tracer =
            Tracer::watched(Arc::new(move |event| steps(event).iter().for_each(|line| terminal.tell(line))));
        let approver = io::stdin().is_terminal().then(|| ask_at_terminal(context.terminal.clone()));
        let task = lorimer_core::task::Visible::new("", input.clone(), args.group.clone());
        Question { task, tracer, approver, ..Question::default() }
    };
    let (engine, answered) = if args.adapt {
        let (engine, patching) = adapted::open(&args, context)?;
        let answered = adapted::answer((&engine, &patching), &args, question, context).await;
        (engine, answered.map(|(answer, adaptation)| (answer, Some(adaptation))))
    } else {
        let solver = args.using.solver("run", None, context).await?;
        context.terminal.finish();
        (solver.engine.clone(), solver.answer(question()).await.map(|answer| (answer, None)))
    };
    let (answer, adaptation, halt) = match answered {
        Ok((answer, adaptation)) => (Some(answer), adaptation, None),
        Err(EngineError::Halt(halt)) => (None, None, Some(halt)),
        Err(error) => return Err(error),
    };
    let mut findings = answer.as_ref().map_or(json!({"output": null}), |Answer { execution, files }| {
        json!({"output": execution.output, "exit": execution.exit, "cause": execution.cause, "files": files})
    });
    if let Some(adaptation) = adaptation {
        findings["adaptation"] = json!(adaptation);
    }
    let report = engine.conclude(findings, None, halt)?;
    let status = context.conclude(&report, || {
        answer.as_ref().map(|it| format!("{}\n", it.execution.output)).unwrap_or_default()
    });
    if let Some(Answer { execution, files }) = &answer {
        if execution.exit != Exit::Done || execution.cause.is_some() {
            let cause = execution.cause.as_deref().unwrap_or_default();
            context.terminal.tell(&format!("warning: it ended with `{}`: {cause}", execution.exit.name()));
        }
        files
            .iter()
            .for_each(|folder| context.terminal.tell(&format!("Its files are in {}", folder.display())));
    }
    context.terminal.tell(terminal::bill(&report.spend).trim_end());
    // For a harness that works on files, those may be the whole answer.
    let is_answered =
        |it: &Answer| it.has_output() || (it.execution.exit == Exit::Done && it.files.is_some());
    if answer.as_ref().is_some_and(|answer| !is_answered(answer)) {
        context.terminal.tell("The harness gave no answer.");
        return Ok(Status::NoAnswer);
    }
    Ok(status)
}

pub fn read_task(argument: &str) -> Result<String, InputError> {
    let mut task = argument.to_owned();
    if argument == "-" {
        let mut bytes = Vec::new();
        let read = io::stdin().take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes);
        if read.map_err(|error| InputError::unreadable("standard input".as_ref(), &error))? as u64
            > MAX_INPUT_BYTES
        {
            return Err(InputError::new("the task is longer than 16 MiB", "Shorten it."));
        }
        task = decode::strict(&bytes).map_err(|error| error.in_file("standard input"))?.trim_end().to_owned();
    }
    if task.trim().is_empty() {
        return Err(InputError::new("the task is empty", "Give it in quotes: lorimer run \"a task\"."));
    }
    Ok(task)
}

/// The lines that show an event as it happens.
fn steps(event: &Event) -> Vec<String> {
    let line = |kind: &str, text: &str| format!("{kind:>9}  {}", one_line(text, STEP_WIDTH));
    match event {
        Event::Call(call) => {
            let chat::Message { content, tool_calls, .. } = &call.reply.message;
            let calls =
                tool_calls.iter().map(|call| line("call", &format!("{} {}", call.name, call.arguments)));
            (!content.is_empty()).then(|| line("model", content)).into_iter().chain(calls).collect()
        }
        Event::Tool { result, failed, .. } => vec![line(if *failed { "failed" } else { "result" }, result)],
        Event::Processor { name, hook, outcome, .. } => {
            vec![line("processor", &format!("{name}: {outcome} at {hook}"))]
        }
        Event::SubAgent { name, events, .. } => {
            let inner = events.iter().flat_map(steps).map(|step| format!("    {step}"));
            std::iter::once(line("sub-agent", name)).chain(inner).collect()
        }
        Event::Log { source, text } => vec![line("log", &format!("{source}: {text}"))],
        Event::Note { name, value } => vec![line("note", &format!("{name}: {value}"))],
    }
}

fn ask_at_terminal(terminal: Arc<Terminal>) -> Approver {
    Arc::new(move |call| {
        terminal.tell(&format!("Allow {} {}? [y/N]", call.name, json!(call.arguments)));
        let read = tokio::task::spawn_blocking(|| {
            io::stdin().lines().next().and_then(Result::ok).unwrap_or_default()
        });
        read.map(|answer| {
            answer.is_ok_and(|answer| ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
        })
        .boxed()
    })
}
