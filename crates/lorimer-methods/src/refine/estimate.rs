//! What a run should cost, worked out before anything is spent.

use std::ops::Add;

use lorimer_core::InputError;
use lorimer_core::config::{Config, EditorKind};
use lorimer_core::spend::Role;
use lorimer_engine::{Engine, EngineError, SealedTask};
use lorimer_runtime::{Runner, Spec};
use serde::Deserialize;

use super::findings::{Costs, Estimate};
use super::plan::Roles;
use super::{Cost, Part};

/// Guesses of the tokens in and out of one step, for a project that has refined nothing yet.
const ONE_CALL: [f64; 2] = [0.0, 500.0];
const WITH_TOOLS: [f64; 2] = [50_000.0, 3000.0];
const STAGE: [f64; 2] = [80_000.0, 3000.0];
const JUDGE: [f64; 2] = [20_000.0, 1000.0];
const BYTES_A_TOKEN: f64 = 4.0;

/// The steps that one task takes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shape {
    pub executions: u64,
    pub stages: u64,
    /// Turns of roles that only read.
    pub judges: u64,
}

impl Add for Shape {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (executions, stages) = (self.executions + other.executions, self.stages + other.stages);
        Self { executions, stages, judges: self.judges + other.judges }
    }
}

impl Shape {
    pub(super) fn check_budget(self, config: &Config) -> Result<(), InputError> {
        match config.budget.rollouts {
            Some(cap) if cap < self.executions => Err(config.error(
                "budget.rollouts",
                format!("this budget refines no task: one takes {} rollouts", self.executions),
                "Raise `rollouts`, or lower --k.",
            )),
            _ => Ok(()),
        }
    }
}

pub(super) fn of(
    engine: &Engine,
    roles: &Roles,
    tasks: &[(SealedTask, String)],
    shape: Shape,
) -> Result<Estimate, EngineError> {
    let (base, count) = (engine.project.in_use(), tasks.len() as u64);
    let spec = Spec::of(base)?;
    let bytes = base.files().values().map(|file| file.bytes.len()).sum::<usize>() as f64
        + tasks.iter().map(|(task, _)| task.visible.input.len() as f64).sum::<f64>() / count.max(1) as f64;
    let [input, output] =
        if spec.runner == Runner::Builtin && spec.tools.is_empty() { ONE_CALL } else { WITH_TOOLS };
    let modelless =
        matches!(roles.editor, EditorKind::Catalog | EditorKind::Manual) || roles.editor_model.is_none();
    let stage = if modelless { [0.0; 2] } else { STAGE };
    let judges = if roles.code_stands_in { 0 } else { shape.judges };

    let runs = engine.archive.runs()?;
    let earlier = runs.iter().filter(|run| run.command == engine.run.command).find_map(|run| {
        let same = |report: &&serde_json::Value| {
            report["model"] == roles.model && report["editor_model"].as_str() == roles.editor_model.as_deref()
        };
        let costs = Costs::deserialize(&run.report.as_ref().filter(same)?["cost"]).ok()?;
        costs.by_part.contains_key(&Part::Final).then(|| (run.name(), costs))
    });
    let each = |parts: &[Part], guess: [f64; 2]| {
        let measured =
            earlier.iter().flat_map(|(_, costs)| parts.iter().filter_map(|part| costs.by_part.get(part)));
        let Cost { steps, spend, .. } = measured.copied().sum();
        if steps == 0 {
            guess
        } else {
            [spend.input_tokens, spend.output_tokens].map(|it| it as f64 / steps as f64)
        }
    };
    let steps = [
        (
            Role::Main,
            shape.executions,
            each(&[Part::Reference, Part::Probe, Part::Final], [input + bytes / BYTES_A_TOKEN, output]),
        ),
        (
            Role::Editor,
            shape.stages,
            each(&[Part::General, Part::Domain, Part::Unscoped, Part::Composer], stage),
        ),
        (Role::Editor, judges, each(&[Part::Selector, Part::Reflector], JUDGE)),
    ];
    let (mut tokens, mut usd) = (0.0, Some(0.0));
    for (role, number, each) in steps {
        let [input, output] = each.map(|tokens| tokens * (number * count) as f64);
        let price = engine.gateway.price(role).or((input + output == 0.0).then(Default::default));
        tokens += input + output;
        usd = usd.zip(price).map(|(usd, price)| usd + (input * price.input + output * price.output) / 1e6);
    }
    Ok(Estimate {
        tasks: count,
        executions: shape.executions * count,
        stages: shape.stages * count,
        judges: judges * count,
        tokens: tokens as u64,
        usd,
        measured_in: earlier.map(|(run, _)| run),
    })
}
