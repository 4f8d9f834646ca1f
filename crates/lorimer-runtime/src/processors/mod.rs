//! The built-in processors, and the catalog that is generated from their option types.

mod access;
mod answer;
mod catalog;
mod examples;
mod guards;
mod history;
mod model;
mod observe;
mod options;
mod pacing;
mod prompt;
mod review;
mod script;
mod verify;

use std::sync::{Arc, LazyLock};

use lorimer_core::harness::Harness;
use lorimer_core::nearest;

pub(crate) use self::access::Sandbox;
pub(crate) use self::catalog::schemas;
pub use self::catalog::{Dimension, Entry, Needs, OptionDoc, catalog, reference};
pub use self::examples::{embeds, retrieved_label};
pub(crate) use self::history::makes_room;
use self::options::{Builtin, Registered, register};
pub(crate) use self::script::Script;
use crate::Isolation;
use crate::agent::Factory;
use crate::spec::{Flaw, ProcessorEntry};

static BUILTINS: LazyLock<Vec<Registered>> = LazyLock::new(|| {
    vec![
        register::<model::RouteModel>(),
        register::<model::FallbackModel>(),
        register::<prompt::SystemNote>(),
        register::<prompt::WrapTask>(),
        register::<examples::NearestExamples>(),
        register::<examples::LabelList>(),
        register::<answer::StepByStep>(),
        register::<prompt::EnvironmentSnapshot>(),
        register::<history::Compaction>(),
        register::<prompt::RecallNotes>(),
        register::<history::ExtractNotes>(),
        register::<access::ToolFilter>(),
        register::<access::Approval>(),
        register::<access::CoerceArguments>(),
        register::<prompt::PreloadSkills>(),
        register::<access::Sandbox>(),
        register::<answer::ExtractAnswer>(),
        register::<answer::SecondCheck>(),
        register::<verify::ModelJudge>(),
        register::<verify::Verifier>(),
        register::<observe::StepRewards>(),
        register::<guards::LoopGuard>(),
        register::<guards::CostCap>(),
        register::<guards::FailureLimit>(),
        register::<guards::RepeatedEdits>(),
        register::<history::ContextTrim>(),
        register::<verify::ParseCheck>(),
        register::<verify::VerifyBeforeFinishing>(),
        register::<pacing::PhaseBudgets>(),
        register::<pacing::Reminder>(),
        register::<pacing::TodoReminder>(),
        register::<observe::Journal>(),
        register::<observe::Metrics>(),
        register::<observe::Checkpoints>(),
        register::<observe::Trajectory>(),
    ]
});

/// Whether what it makes of a reply rests on how answers are read.
pub(crate) fn reads_answers(entry: &ProcessorEntry) -> bool {
    let readers = [
        answer::ExtractAnswer::NAME,
        answer::StepByStep::NAME,
        answer::SecondCheck::NAME,
        model::RouteModel::NAME,
    ];
    entry.builtin.as_deref().is_some_and(|name| readers.contains(&name))
}

pub(crate) fn find(name: &str) -> Option<&'static Registered> {
    BUILTINS.iter().find(|builtin| builtin.entry.name == name)
}

/// Checks a built-in's options, and returns what makes it.
pub(crate) fn build(name: &str, options: &toml::Table, harness: &Harness) -> Result<Factory, Flaw> {
    let Some(builtin) = find(name) else {
        let names = || BUILTINS.iter().map(|builtin| builtin.entry.name);
        let remedy = format!(
            "Did you mean `{}`? The built-in processors are: {}.",
            nearest(name, names()).unwrap_or_default(),
            names().collect::<Vec<_>>().join(", ")
        );
        return Err(Flaw::new("use", format!("there is no built-in processor `{name}`"), remedy));
    };
    (builtin.build)(&builtin.entry, options, harness)
}

pub(crate) fn factory(entry: &ProcessorEntry, harness: &Harness) -> Result<Factory, Flaw> {
    match Script::new(entry) {
        Some(script) => Ok(Arc::new(move || Box::new(script.clone()))),
        None => build(entry.builtin.as_deref().unwrap_or_default(), &entry.options, harness),
    }
}

fn builtin_of(entry: &ProcessorEntry) -> Option<&'static Registered> {
    find(entry.builtin.as_deref()?)
}

pub(crate) fn fits(entry: &ProcessorEntry, isolation: &Isolation) -> Result<(), Flaw> {
    builtin_of(entry).map_or(Ok(()), |builtin| (builtin.fits)(&entry.options, isolation))
}

/// Whether sub-agents run it too.
pub(crate) fn guards(entry: &ProcessorEntry) -> bool {
    builtin_of(entry).is_some_and(|builtin| builtin.entry.guards)
}

pub(crate) fn sandbox(entry: &ProcessorEntry) -> Option<Sandbox> {
    (entry.builtin.as_deref()? == Sandbox::NAME).then(|| entry.options.clone().try_into().ok())?
}

/// `None` for a script, which may need anything.
fn needs(entry: &ProcessorEntry) -> Option<Needs> {
    Some(builtin_of(entry)?.entry.needs)
}

pub(crate) fn uses_pool(entry: &ProcessorEntry) -> bool {
    let reads_labels = || entry.options.get("kind").and_then(|kind| kind.as_str()) == Some("label");
    needs(entry).is_none_or(|needs| needs.pool || reads_labels())
}

pub(crate) fn runs_code(entry: &ProcessorEntry) -> bool {
    needs(entry).is_none_or(|needs| needs.sandbox || entry.options.contains_key("command"))
}
