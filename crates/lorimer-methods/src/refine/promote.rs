//! `apply` for a refine run: makes one task's harness the project's own.

use lorimer_core::InputError;
use lorimer_core::config::Config;
use lorimer_core::harness::{Files, Harness};
use lorimer_engine::EngineError;
use lorimer_engine::apply::Change;
use lorimer_engine::archive::{Archive, Run};
use lorimer_viewer::pages::Promotion;

use super::show::arms_of;

pub(super) fn promotion(
    archive: &Archive,
    run: &Run,
    task: Option<&str>,
    config: &Config,
) -> Result<Promotion, EngineError> {
    let records = super::store::all(archive, run.id, "")?;
    let record = arms_of(run, &records, task)?[0];
    let Some(chosen) = record.chosen() else {
        let problem = format!(
            "task {} is {}, and adopted no harness",
            record.task.short(),
            record.ending.status.name()
        );
        return Err(InputError::new(problem, "Pick another.").into());
    };
    let (base, adopted) = (archive.harness(record.base)?, archive.harness(chosen.harness)?);
    let warning = (adopted != base).then_some("this harness was made for one task, and is not shown to be better on others. `lorimer eval` measures that.");
    // A project with no harness of its own began from the plain one, and now gets the whole of this.
    let has_own = config.harness_folder().read_dir().is_ok_and(|mut entries| entries.next().is_some());
    let base = if has_own { base } else { Harness::new(Files::new()) };
    // After one task's harness has been applied, another replaces it and is not mixed with it.
    let applied = archive.last_application(&config.harness)?.map(|last| last.after).filter(|after| {
        *after != adopted.id()
            && records.iter().any(|record| record.chosen().is_some_and(|it| it.harness == *after))
    });
    let replacing = applied.map(|applied| archive.harness(applied)).transpose()?;
    let replacing = replacing.and_then(|applied| Change::plan(config, applied, adopted.clone()).ok());
    let change = replacing.map_or_else(|| Change::plan(config, base, adopted), Ok)?;
    Ok(Promotion { change, warning })
}
