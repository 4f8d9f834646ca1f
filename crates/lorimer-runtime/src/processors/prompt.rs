//! Built-ins that add to what the model is first told.

use std::sync::Arc;

use async_trait::async_trait;
use lorimer_core::harness::Harness;
use lorimer_core::task::Example;
use lorimer_core::text;
use schemars::JsonSchema;
use serde::Deserialize;

use super::options::{Pattern, missing};
use super::{Builtin, Dimension, Needs};
use crate::hooks::*;
use crate::spec::Flaw;
use crate::{Pool, tools};

const PROBE: &str = r#"echo "Working directory: $PWD"
echo "Files:"; ls -Ap | head -n 50
echo "Programs:"
for name in python3 node gcc g++ rustc go java ruby git make pip uv npm cargo apt-get; do
    command -v "$name" >/dev/null && printf '%s ' "$name"
done
echo; python3 --version 2>/dev/null; grep MemTotal /proc/meminfo 2>/dev/null; true"#;

/// Adds a paragraph to the system prompt, for every task or only for some.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct SystemNote {
    /// The paragraph. Required.
    text: String,
    /// Add it only when the task's text matches.
    when: Option<Pattern>,
}

impl Builtin for SystemNote {
    const NAME: &'static str = "system_note";
    const DIMENSION: Dimension = Dimension::Context;
    const ORDER: i64 = 10;
    const REPEATS: bool = true;
    const TRIALS: &'static [&'static str] = &["text = 'Reply with the answer alone, with no explanation.'"];

    fn prepare(&mut self, _: &Harness) -> Result<(), Flaw> {
        if self.text.trim().is_empty() { Err(missing("text", "\"Be brief.\"")) } else { Ok(()) }
    }
}

#[async_trait]
impl Processor for SystemNote {
    async fn task_start(&mut self, _: &TaskStart, context: &Context<'_>) -> Reaction<TaskStart> {
        let applies = self.when.as_ref().is_none_or(|when| when.0.is_match(context.input()));
        Ok(Outcome::append(applies.then(|| self.text.trim().to_owned())))
    }
}

/// Puts the task's text into a template. Examples from `nearest_examples` are put into it too.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct WrapTask {
    /// The message to send, with `{task}` where the task goes. Required.
    template: String,
}

impl Builtin for WrapTask {
    const NAME: &'static str = "wrap_task";
    const DIMENSION: Dimension = Dimension::Context;
    const ORDER: i64 = 10;
    const TRIALS: &'static [&'static str] = &[r#"template = "Input: {task}\nAnswer:""#];

    fn prepare(&mut self, _: &Harness) -> Result<(), Flaw> {
        if self.template.contains("{task}") {
            return Ok(());
        }
        let remedy = "Write it like this: template = \"Question: {task}\".";
        Err(Flaw::new("template", "`template` has no `{task}`, so the model would not see the task", remedy))
    }
}

#[async_trait]
impl Processor for WrapTask {
    async fn task_start(&mut self, _: &TaskStart, context: &Context<'_>) -> Reaction<TaskStart> {
        context.slots().template = Some(self.template.clone());
        Ok(Outcome::Pass)
    }

    async fn before_model(&mut self, event: &BeforeModel, context: &Context<'_>) -> Reaction<BeforeModel> {
        if context.step() > 1 {
            return Ok(Outcome::Pass);
        }
        Ok(Outcome::Transform(TextChange::Replace(self.template.replace("{task}", &event.prompt))))
    }
}

/// Runs one shell probe before the first step, and adds what it prints to the task. If the probe fails,
/// nothing is added.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct EnvironmentSnapshot {
    /// The probe. The usual one shows the directory, its files, languages, package managers and memory.
    command: Option<String>,
    /// How long it may take.
    #[schemars(range(min = 1, max = 600))]
    seconds: u64,
}

impl Default for EnvironmentSnapshot {
    fn default() -> Self {
        Self { command: None, seconds: 15 }
    }
}

impl Builtin for EnvironmentSnapshot {
    const NAME: &'static str = "environment_snapshot";
    const DIMENSION: Dimension = Dimension::Context;
    const ORDER: i64 = 30;
    const NEEDS: Needs = Needs { sandbox: true, ..Needs::TOOLS };
}

#[async_trait]
impl Processor for EnvironmentSnapshot {
    async fn before_model(&mut self, _: &BeforeModel, context: &Context<'_>) -> Reaction<BeforeModel> {
        if context.step() > 1 {
            return Ok(Outcome::Pass);
        }
        let probe =
            context.shared.shell(self.command.as_deref().unwrap_or(PROBE), self.seconds, None).await?;
        if !probe.exit.success() {
            context.session.tracer().log(Self::NAME, format!("Skipped: the probe {}.", probe.exit));
            return Ok(Outcome::Pass);
        }
        let seen = text::fence(&tools::report(&probe, 8000));
        Ok(Outcome::append(Some(format!("This is your environment as you start:\n{seen}"))))
    }
}

/// Adds to the system prompt the notes that are most like the task, by BM25. Each line of the file is a note.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct RecallNotes {
    /// The harness's file of notes. Headings and blank lines are passed over.
    file: String,
    /// How many to add.
    #[schemars(range(min = 1, max = 200))]
    count: usize,
    #[serde(skip)]
    notes: Arc<Pool>,
}

impl Default for RecallNotes {
    fn default() -> Self {
        Self { file: "memory.md".into(), count: 10, notes: Arc::default() }
    }
}

fn notes_in(text: &str) -> impl Iterator<Item = Example> {
    let lines = text.lines().map(|line| line.trim().trim_start_matches("- "));
    let notes = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    notes.map(|note| Example { input: note.to_owned(), target: String::new() })
}

impl Builtin for RecallNotes {
    const NAME: &'static str = "recall_notes";
    const DIMENSION: Dimension = Dimension::Memory;
    const ORDER: i64 = 20;
    const NEEDS: Needs = Needs { file: Some("memory.md"), ..Needs::NOTHING };

    fn prepare(&mut self, harness: &Harness) -> Result<(), Flaw> {
        let text = harness.prompt(&self.file).map_err(|error| {
            let problem = format!("`{}`, line {}: {}", self.file, error.line.unwrap_or(1), error.problem);
            Flaw::new("file", problem, error.remedy)
        })?;
        // The usual file may be absent, since notes can also come with the rollout.
        if text.is_none() && self.file != Self::default().file {
            return Err(Flaw::new(
                "file",
                format!("the harness has no text file `{}`", self.file),
                "Correct the path.",
            ));
        }
        self.notes = Pool::new(notes_in(&text.unwrap_or_default()).collect(), Vec::new()).into();
        Ok(())
    }
}

#[async_trait]
impl Processor for RecallNotes {
    async fn task_start(&mut self, _: &TaskStart, context: &Context<'_>) -> Reaction<TaskStart> {
        if let Some(memory) = context.shared.memory {
            let all = self.notes.examples().iter().cloned().chain(notes_in(memory));
            self.notes = Pool::new(all.collect(), Vec::new()).into();
        }
        let notes = self.notes.nearest(context.input(), self.count);
        let list: String = notes.iter().map(|note| format!("\n- {}", note.input)).collect();
        Ok(Outcome::append(
            (!list.is_empty()).then(|| format!("Notes from earlier work, which may apply here:{list}")),
        ))
    }
}

/// Puts the whole text of the skills that are most like the task into the system prompt, by BM25, so that
/// the model need not ask for them.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct PreloadSkills {
    /// How many.
    #[schemars(range(min = 1, max = 50))]
    count: usize,
}

impl Default for PreloadSkills {
    fn default() -> Self {
        Self { count: 5 }
    }
}

impl Builtin for PreloadSkills {
    const NAME: &'static str = "preload_skills";
    const DIMENSION: Dimension = Dimension::Tools;
    const ORDER: i64 = 20;
    const NEEDS: Needs = Needs { file: Some("skills/"), ..Needs::NOTHING };
    const TRIALS: &'static [&'static str] = &["count = 1", "count = 5"];
}

#[async_trait]
impl Processor for PreloadSkills {
    async fn task_start(&mut self, _: &TaskStart, context: &Context<'_>) -> Reaction<TaskStart> {
        let skills = context.shared.agent.skills.iter().map(|skill| Example {
            input: format!("{} {}", skill.name, skill.description),
            target: format!("# Skill: {}\n\n{}", skill.name, skill.text()),
        });
        let skills = Pool::new(skills.collect(), Vec::new());
        let texts: Vec<&str> =
            skills.nearest(context.input(), self.count).iter().map(|it| it.target.as_str()).collect();
        Ok(Outcome::append((!texts.is_empty()).then(|| texts.join("\n\n"))))
    }
}
