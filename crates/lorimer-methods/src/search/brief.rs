//! The editor's brief, from `brief.md`.

use lorimer_core::config::EditorKind;
use lorimer_engine::brief::{self, describe_grader};
use lorimer_engine::contest::{Contest, MAX_SECONDS, MAX_STEPS};
use lorimer_engine::editor::Cli;
use lorimer_engine::view::folder_name;
use lorimer_engine::{Engine, EngineError};
use minijinja::context;

use super::Search;

impl Search {
    /// History is browsed and never pasted in, so the brief is the same size however long the search has run.
    pub(super) fn brief(
        &self,
        engine: &Engine,
        iteration: u32,
        contest: &Contest,
        skill: &str,
    ) -> Result<String, EngineError> {
        let (project, config) = (&engine.project, &engine.project.config);
        let has_guides = brief::has_guides(project);
        let pools = project
            .sets()
            .map(|set| (set, project.pool(set)))
            .filter(|(_, pool)| has_guides && !pool.examples().is_empty());
        let pools = pools.map(
            |(set, pool)| context! { set, examples => pool.examples().len(), labels => pool.labels().len() },
        );
        let other_models = config.models.iter().filter(|(_, model)| model.for_harness).map(|(name, _)| name);
        let values = context! {
            iteration,
            goal => self.goal,
            skill => skill.trim_end(),
            leader => folder_name(contest.leader().number),
            count => self.candidates,
            race => self.rules.race,
            smoke => self.rules.smoke,
            steps => (config.editor.kind == EditorKind::Agent || Cli::of_editor(config.editor.kind).is_some()).then_some(config.editor.steps),
            minutes => (config.editor.kind != EditorKind::Manual).then_some(config.editor.seconds.div_ceil(60)),
            most_seconds => MAX_SECONDS,
            most_steps => MAX_STEPS,
            view => config.editor.view,
            screen => config.editor.screen,
            imported => engine.has_imports()?,
            pinned => config.pinned,
            grader => describe_grader(config),
            model => config.models.get("main").map(|main| &main.model),
            other_models => other_models.collect::<Vec<_>>(),
            pools => pools.collect::<Vec<_>>(),
            guide => brief::guide(project).trim_end(),
            has_guides,
        };
        brief::render(include_str!("brief.md"), values)
    }
}
