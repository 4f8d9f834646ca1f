//! The Planner: the themes in the digests, and what has not been tried.

use std::collections::BTreeMap;

use lorimer_engine::EngineError;
use lorimer_engine::brief::render;
use minijinja::context;
use serde_json::{Value, json};

use super::instructions::listing;
use super::{Class, Direction, Evolution, Landscape, Pathology, Role, Stage, TaskDigest, Theme, quoted};

/// Digests beyond this many are only counted.
const DIGESTS_SHOWN: usize = 60;

impl Evolution<'_, '_> {
    pub(super) async fn make_plan(&mut self) -> Result<(), EngineError> {
        let landscape = if self.has_judges() { self.ask_planner().await? } else { Ok(self.plan_by_code()) };
        for bucket in self.barred() {
            let detail = format!(
                "`{}` edits keep shipping and missing their predictions, so they are barred",
                bucket.name()
            );
            self.alarm(Pathology::UnderExploration, detail);
        }
        match landscape {
            Ok(landscape) if landscape.top_themes.is_empty() => {
                self.end_without_change("the Planner found nothing to act on")
            }
            Ok(landscape) => {
                (self.round.landscape, self.round.stage) = (Some(landscape), Stage::Evolve);
                Ok(())
            }
            Err(fault) => {
                self.fault(Role::Planner, &fault);
                self.end_without_change("the Planner's reply could not be used")
            }
        }
    }

    /// The digests for a prompt, those that a model wrote first.
    pub(super) fn shown_digests(&self) -> Vec<Value> {
        let mut digests: Vec<&TaskDigest> = self.round.digests.iter().collect();
        digests.sort_by_key(|digest| !digest.by_model);
        let show = |it: &TaskDigest| {
            let mut shown = json!({"task": it.task, "class": it.class, "rounds_in_need": it.rounds});
            if let (Some(shown), Value::Object(diagnosis)) = (shown.as_object_mut(), json!(it.diagnosis)) {
                shown.extend(
                    diagnosis.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([])),
                );
            }
            shown
        };
        digests.into_iter().take(DIGESTS_SHOWN).map(show).collect()
    }

    async fn ask_planner(&self) -> Result<Result<Landscape, String>, EngineError> {
        let digests = &self.round.digests;
        let of_class = |class| digests.iter().filter(|digest| digest.class == class).count();
        let values = context! {
            round => self.round.number,
            tasks => self.tasks_of(&self.parent().clusters).len(),
            never => of_class(Class::AllFail),
            sometimes => of_class(Class::PartialPass),
            fragile => of_class(Class::Fragile),
            unshown => digests.len().saturating_sub(DIGESTS_SHOWN),
            digests => lines(&self.shown_digests()),
            harness => listing(&self.contest.harness(self.parent().candidate)?),
            ..self.background()
        };
        let check = |landscape: &Landscape| {
            let named = landscape.top_themes.iter().flat_map(|theme| &theme.tasks);
            match named.chain(&landscape.persistent_failures).find(|task| self.task_named(task).is_none()) {
                Some(task) => Err(format!("there is no task `{task}`")),
                None if landscape.top_themes.iter().any(|it| it.tasks.is_empty()) => {
                    Err("a theme names no task".into())
                }
                None => Ok(()),
            }
        };
        self.engine.consult(&render(&with_background(include_str!("planner.md")), values)?, check).await
    }

    /// What `background.md` needs, and what the roles are told of variants.
    pub(super) fn background(&self) -> minijinja::Value {
        let (review, roster) = (self.last_review(), self.before());
        context! {
            takes => (roster.variants.len() > 1).then(|| quoted(&roster.labels(self.parent()))),
            forks => self.most_variants() > 1,
            regressions => self.open_regressions(),
            concern => review.and_then(|it| it.strategy_concern.as_ref()).map(|it| lorimer_core::text::fence(it)),
            explore => review.and_then(|review| review.explore_bucket),
            history => Some(self.recent_edits()).filter(|edits| !edits.is_empty()).map(|edits| lines(&edits)),
            scoreboard => quoted(&self.scoreboard()),
            untried => self.untried(),
            barred => self.barred(),
        }
    }

    /// The regressions among the tasks of this round's variant.
    pub(super) fn open_regressions(&self) -> Vec<&String> {
        self.round
            .regressions
            .iter()
            .filter(|task| self.round.digests.iter().any(|it| it.task == **task))
            .collect()
    }

    fn plan_by_code(&self) -> Landscape {
        let mut themes: BTreeMap<(bool, &str), Vec<String>> = BTreeMap::new();
        for digest in &self.round.digests {
            let regressed = self.round.regressions.contains(&digest.task);
            let theme = if regressed { "once solved, and no longer" } else { &digest.diagnosis.category };
            themes.entry((regressed, theme)).or_default().push(digest.task.clone());
        }
        let mut themes: Vec<_> = themes.into_iter().collect();
        themes.sort_by_key(|((regressed, _), tasks)| std::cmp::Reverse((*regressed, tasks.len())));
        let theme = |((_, theme), tasks): ((bool, &str), _)| Theme {
            theme: theme.into(),
            tasks,
            buckets: Vec::new(),
        };
        let persistent = self.round.digests.iter().filter(|it| it.rounds >= 2 && it.class == Class::AllFail);
        let direction = |bucket| Direction { bucket, idea: "No edit of this kind has been tried.".into() };
        Landscape {
            top_themes: themes.into_iter().map(theme).collect(),
            persistent_failures: persistent.map(|digest| digest.task.clone()).collect(),
            unattempted_directions: self.untried().into_iter().map(direction).collect(),
        }
    }
}

/// A prompt, with the section on earlier rounds that three roles share.
pub(super) fn with_background(template: &str) -> String {
    template.replace("{# background #}\n", include_str!("background.md"))
}

/// One object a line, in a fence.
pub(super) fn lines(objects: &[Value]) -> String {
    lorimer_core::text::fence(&objects.iter().map(Value::to_string).collect::<Vec<_>>().join("\n"))
}
