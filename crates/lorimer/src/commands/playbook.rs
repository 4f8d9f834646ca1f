use std::fmt::Write;
use std::path::PathBuf;

use lorimer_core::InputError;
use lorimer_core::text::{count, one_line};
use lorimer_engine::EngineError;
use lorimer_engine::adaptation::{self, Entry, Playbook, PlaybookFindings};
use lorimer_engine::report::Report;
use lorimer_methods::playbook::Distil;

use super::adapt::patching;
use crate::context::{Choice, Context, Spending, Status, between};
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    /// The runs to learn from [default: all]
    runs: Vec<String>,
    /// Where to write it [default: .lorimer/playbook.json]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Build it from measured effects alone, and call no model
    #[arg(long)]
    measured: bool,
    /// Reflect on at most this many tasks, each in one call
    #[arg(long, default_value_t = 200, value_name = "N", value_parser = between(1, 2000))]
    limit: usize,
    /// Reflect only on tasks where two harnesses' scores are this far apart
    #[arg(long, value_name = "GAP", value_parser = super::train::number(0.0, 1.0))]
    min_gap: Option<f64>,
    /// Reflect on at most this many tasks of each kind
    #[arg(long, value_name = "N", value_parser = between(1, 2000))]
    per_kind: Option<usize>,
    /// Drop an entry that helped and harmed fewer tasks than this, together
    #[arg(long, default_value_t = 1, value_name = "N")]
    min_evidence: usize,
    /// A playbook is always drawn from the search split
    #[arg(long, hide = true, value_parser = ["search"])]
    split: Option<String>,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    spending: Spending,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, EngineError> {
    let Args { runs, measured, limit, min_gap, per_kind, min_evidence, .. } = args;
    let project = patching::project(&args.choice, context)?;
    if let Some(path) = args.output.as_ref().filter(|path| path.exists() && Playbook::read(path).is_err()) {
        return Err(InputError::new(
            "it exists, and is no playbook",
            "Give another name, or remove it first.",
        )
        .in_file(path)
        .into());
    }
    let path = args.output.unwrap_or_else(|| adaptation::default_path(&project.config));
    let distil = Distil { runs, limit, min_gap, per_kind, min_evidence, measured, path };
    let done = distil.run(project, context.options(&args.spending)).await?;
    Ok(context.conclude(&done, || report(&done)))
}

pub fn report(report: &Report<PlaybookFindings>) -> String {
    let PlaybookFindings { path, playbook, experiences, screened } = &report.findings;
    let (Some(path), Some(playbook)) = (path, playbook) else { return render::bill(&report.spend) };
    let entry = |it: &Entry| {
        let ready = if it.patch.is_empty() { "" } else { "; has a ready patch" };
        let (condition, strategy) = (one_line(&it.condition, 300), one_line(&it.strategy, 500));
        let (id, helpful, harmful) = (&it.strategy_id, it.evidence.helpful, it.evidence.harmful);
        format!(
            "  {id:4}For {condition}\n      {strategy}\n      Helped {}, harmed {harmful}{ready}.\n",
            count(helpful, "task")
        )
    };
    let sections = [
        ("Strategies", playbook.entries.iter().map(entry).collect::<String>()),
        ("Anti-patterns", playbook.anti_patterns.iter().map(entry).collect()),
        ("Notes", playbook.general_notes.iter().map(|note| format!("  {}\n", one_line(note, 500))).collect()),
    ];
    let filled = sections.iter().filter(|(_, body)| !body.is_empty());
    let mut text: String = filled.map(|(title, body)| format!("{title}\n{body}\n")).collect();
    let those = |contrast: &str| experiences.get(contrast).copied().unwrap_or(0);
    let _ = writeln!(
        text,
        "From {}: harnesses differed on {}, all passed {} and none passed {}.",
        playbook.metadata.source.join(", "),
        count(those("contrastive"), "search task"),
        those("all_pass"),
        those("all_fail")
    );
    text += &match &playbook.metadata.curator_model {
        Some(model) => format!("{model} curated {}. Code counted the evidence.\n", count(playbook.metadata.valid_reflections, "reflection")),
        None => "Code stood in for the reflector and the curator, with each edit's measured effect on each kind of task.\n".into(),
    };
    let flag = if path.ends_with(".lorimer/playbook.json") {
        String::new()
    } else {
        format!(" --playbook {path:?}")
    };
    for (reason, times) in screened {
        let _ = writeln!(text, "Left out {times} that {reason}.");
    }
    let _ = writeln!(text, "Wrote {}, which you may edit. `lorimer adapt{flag}` uses it.", path.display());
    text + &render::bill(&report.spend)
}
