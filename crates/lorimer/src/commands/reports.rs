//! `export html`, `export markdown` and `export csv`.

use std::collections::HashSet;
use std::path::PathBuf;

use lorimer_core::InputError;
use lorimer_core::harness::File;
use lorimer_engine::archive::{Archive, Run};
use lorimer_engine::{EngineError, Project, calibration};
use lorimer_viewer::{Exported, Form, Reader};
use serde_json::json;

use super::export::refuse_to_overwrite;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// A new file [default: standard output]
    file: Option<PathBuf>,
    /// [default: the newest run]
    #[arg(long, value_name = "RUN")]
    from: Option<String>,
    /// Include what can quote the test split: its tasks, answers and traces, and the run's warnings
    #[arg(long)]
    with_test: bool,
}

/// Refuses a run whose search tasks have since moved to the test split. Its traces and its diff may all quote them.
pub fn check_sealed(
    archive: &Archive,
    run: &Run,
    remedy: &str,
    context: &Context,
) -> Result<(), EngineError> {
    // A project whose tasks cannot be read has no test split to give away.
    let test = context.config().and_then(Project::load_with_test).map(|(_, test)| test).unwrap_or_default();
    let test: HashSet<_> = test.iter().map(|task| task.visible.id).collect();
    match archive.search_records(run)?.iter().any(|record| test.contains(&record.task)) {
        true => {
            Err(InputError::new(format!("some search tasks of {} are test tasks now", run.name()), remedy)
                .into())
        }
        false => Ok(()),
    }
}

pub fn write(form: Form, args: &Args, context: &Context) -> Result<(), EngineError> {
    args.file.as_deref().into_iter().try_for_each(refuse_to_overwrite)?;
    let mut reader = Reader::new(context.root()?, super::presenters())?;
    let (mut run, with_test) = (reader.run(args.from.as_deref())?, args.with_test);
    let archive = Archive::read_only(&context.root()?)?;
    // Checking the grader makes no rollouts, and its labels come from this very export.
    let wants_rows = args.from.is_none() && matches!(form, Form::Csv | Form::JsonLines);
    if let Some(archive) = archive.as_ref().filter(|_| wants_rows && run.command == calibration::COMMAND) {
        run = archive.runs()?.into_iter().find(|it| it.command != calibration::COMMAND).unwrap_or(run);
    }
    if let Some(archive) = archive.filter(|_| !with_test) {
        check_sealed(&archive, &run, "Pass --with-test to export it all the same.", context)?;
    }
    let run = run.name();
    let Exported { text, left_out } = reader.export(&run, form, with_test)?;
    match &args.file {
        None => context.show(&json!({"run": run, "text": text, "left_out": left_out}), || text.clone()),
        Some(file) => {
            File::new(text).write_to(file).map_err(|error| InputError::unwritable(file, &error))?;
            context.show(&json!({"run": run, "path": file, "left_out": left_out}), || {
                format!("Wrote {run} to {}.\n", file.display())
            });
        }
    }
    left_out.iter().for_each(|line| context.terminal.tell(line));
    Ok(())
}
