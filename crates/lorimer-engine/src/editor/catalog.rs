//! The editor that needs no model: typed edits from the built-in processors, ordered by facts from the traces.

use lorimer_core::InputError;
use lorimer_core::config::{EMBEDDING, GraderKind};
use lorimer_core::harness::{Harness, SYSTEM_FILE};
use lorimer_runtime::processors::{self, Dimension, Entry};
use lorimer_runtime::{Edit, Pool, ProcessorEntry, Runner, Spec};

use crate::contest::{Claim, Contest, Draft, Status};
use crate::view::facts::Facts;
use crate::{EngineError, Project};

/// The weight of an edit with no evidence in its favour. One that every rollout points to has weight 1.
const LONG_SHOT: f64 = 0.01;

/// The user's safeguards and instructions. They are never edited, even if that would raise the score.
const LEFT_ALONE: [&str; 6] = ["approval", "sandbox", "tool_filter", "cost_cap", "system_note", "reminder"];

struct Idea {
    /// Applied together. The first is the main edit.
    edits: Vec<Edit>,
    /// Roughly the share of rollouts that it could fix.
    promise: f64,
    why: String,
}

/// What is known of the leader and its tasks.
struct Situation<'a> {
    project: &'a Project,
    harness: Harness,
    spec: Spec,
    facts: Facts,
}

pub(super) fn check(project: &Project) -> Result<(), InputError> {
    if Spec::of(&project.harness)?.runner == Runner::Builtin {
        return Ok(());
    }
    Err(project.config.error(
        "editor.kind",
        "the `catalog` editor changes built-in processors, and this harness runs a command of its own",
        "Use kind = \"agent\", \"command\" or \"manual\".",
    ))
}

/// The most promising edits of `parent` that have not been tried, no two on one processor.
pub(super) fn propose(contest: &Contest, parent: usize, count: usize) -> Result<Vec<Draft>, EngineError> {
    let harness = contest.harness(parent)?;
    let situation = Situation {
        project: &contest.engine.project,
        spec: Spec::of(&harness)?,
        facts: Facts::of(contest, parent)?,
        harness,
    };
    let mut ideas = situation.ideas();
    for idea in &mut ideas {
        // An edit that failed on an earlier leader may help this one, so it is demoted, and dropped after two tries.
        let name = idea.name();
        let lost = contest
            .candidates
            .iter()
            .filter(|it| !it.led && it.status != Status::PassedOver && it.claim.name == name)
            .count();
        idea.promise *= if lost < 2 { 0.25_f64.powi(lost as i32) } else { 0.0 };
    }
    ideas.retain(|idea| idea.promise > 0.0);
    ideas.sort_by(|a, b| b.promise.total_cmp(&a.promise));
    let mut drafts: Vec<Draft> = Vec::new();
    for idea in ideas {
        let (component, axis) = match &idea.edits[0] {
            Edit::Insert(entry) => (entry.name(), "exploration"),
            Edit::AddTool(name) => (name.as_str(), "exploration"),
            Edit::Replace(entry) => (entry.name(), "exploitation"),
            Edit::Remove(name) => (name.as_str(), "exploitation"),
        };
        let components = vec![component.to_owned()];
        let edited =
            idea.edits.iter().try_fold(situation.harness.clone(), |harness, edit| edit.apply(&harness).ok());
        let edited = edited.filter(|edited| !contest.seen.contains_key(&edited.id()));
        if let Some(edited) =
            edited.filter(|_| drafts.iter().all(|draft| draft.claim.components != components))
        {
            let claim =
                Claim { name: idea.name(), hypothesis: idea.why, axis: Some(axis.to_owned()), components };
            drafts.push(Draft { harness: Ok(edited), parent, claim });
        }
        if drafts.len() == count {
            break;
        }
    }
    Ok(drafts)
}

impl Idea {
    fn name(&self) -> String {
        self.edits.iter().map(Edit::to_string).collect::<Vec<_>>().join(", ")
    }
}

impl Situation<'_> {
    fn ideas(&self) -> Vec<Idea> {
        let (mut ideas, catalog) = (Vec::new(), processors::catalog());
        let untidy = self.facts.output_not_a_label + self.facts.answer_buried > 0;
        let extractor = catalog.iter().find(|entry| untidy && entry.name == "extract_answer");
        let extraction = extractor.and_then(|entry| self.trials(entry).into_iter().next()).map(Edit::Insert);
        for entry in catalog.iter().filter(|entry| self.can_use(entry)) {
            let present = self.spec.processors.iter().find(|old| old.builtin.as_deref() == Some(entry.name));
            if present.is_some_and(|old| self.is_the_users(old)) {
                continue;
            }
            let (promise, sign) = self.promise(entry);
            let why = format!("{sign} {}", entry.summary);
            for (place, trial) in
                self.trials(entry).into_iter().filter(|trial| Some(trial) != present).enumerate()
            {
                // Tuning is worth less than adding, and each further setting less than the first.
                let promise =
                    promise * if present.is_some() { 0.3 } else { 1.0 } / (1.0 + 3.0 * place as f64);
                let edit = if present.is_some() { Edit::Replace(trial) } else { Edit::Insert(trial) };
                // A better answer earns nothing while it is buried in prose, so neither edit may gain alone.
                if let Some(extract) = extraction.as_ref().filter(|_| entry.needs.pool && present.is_none()) {
                    let why = format!("{why} Its answers may need extracting before they count.");
                    ideas.push(Idea {
                        edits: vec![edit.clone(), extract.clone()],
                        promise: 0.5 * promise,
                        why,
                    });
                }
                ideas.push(Idea { edits: vec![edit], promise, why: why.clone() });
            }
        }
        if self.project.config.grader.has(GraderKind::Number)
            && !self.spec.tools.iter().any(|tool| tool == "calculator")
        {
            let (promise, sign) = self.sign(self.facts.fell_short, 0.5, "fall short");
            ideas.push(Idea {
                edits: vec![Edit::AddTool("calculator".into())],
                promise,
                why: format!("{sign} The answers are numbers."),
            });
        }
        // Try removing older processors: the newest has just proved useful, and may have made one redundant.
        for old in self.spec.processors.iter().rev().skip(1).filter(|old| !self.is_the_users(old)) {
            let why = "The score may hold without it, on less context.".to_owned();
            ideas.push(Idea {
                edits: vec![Edit::Remove(old.name().to_owned())],
                promise: 2.0 * LONG_SHOT,
                why,
            });
        }
        ideas
    }

    fn is_the_users(&self, entry: &ProcessorEntry) -> bool {
        let guarded = entry.builtin.as_deref().is_none_or(|name| LEFT_ALONE.contains(&name));
        guarded && Spec::of(&self.project.harness).is_ok_and(|own| own.processors.contains(entry))
    }

    fn can_use(&self, entry: &Entry) -> bool {
        let has_file = |start: &str| self.harness.files().keys().any(|path| path.starts_with(start));
        let has_steps = !self.spec.tools.is_empty()
            || !self.spec.mcp.is_empty()
            || self.project.config.environment.is_some()
            || has_file("skills/")
            || has_file("agents/");
        let has_pool = self.project.sets().any(|set| !self.project.pool(set).examples().is_empty());
        entry.needs.file.is_none_or(has_file)
            && (has_steps || !entry.needs.tools)
            && (has_pool || !entry.needs.pool)
            && (self.second_model().is_some() || !entry.needs.second_model)
    }

    fn second_model(&self) -> Option<&str> {
        self.project.config.models.iter().find(|(_, model)| model.for_harness).map(|(name, _)| name.as_str())
    }

    fn labels(&self) -> impl Iterator<Item = &String> {
        self.project.sets().flat_map(|set| self.project.pool(set).labels())
    }

    /// The settings to try, in order.
    fn trials(&self, entry: &Entry) -> Vec<ProcessorEntry> {
        let plain = ProcessorEntry::builtin(entry.name);
        match (entry.name, self.second_model().filter(|_| entry.needs.second_model)) {
            ("nearest_examples", _) => self.ways_to_show_examples(&plain),
            ("extract_answer", _) => {
                let kinds: &[&str] = match self.project.config.grader.each()[0].kind {
                    GraderKind::Json => &["json"],
                    GraderKind::Number => &["number"],
                    _ if self.labels().next().is_some() => &["label"],
                    _ => &["last_line", "first_line", "number"],
                };
                kinds.iter().map(|kind| plain.clone().with("kind", *kind)).collect()
            }
            (_, Some(model)) => entry.trials.iter().map(|trial| trial.clone().with("model", model)).collect(),
            (_, None) => entry.trials.clone(),
        }
    }

    /// Settings of `nearest_examples` to try. Each differs from the first in one option.
    fn ways_to_show_examples(&self, plain: &ProcessorEntry) -> Vec<ProcessorEntry> {
        let (project, labelled) = (self.project, self.labels().next().is_some());
        let can_embed = project.config.models.contains_key(EMBEDDING)
            && project.sets().all(|set| project.pool(set).examples().len() <= Pool::MAX_EMBEDDED);
        let present = self.spec.processors.iter().find(|old| old.builtin == plain.builtin);
        let by_meaning = can_embed && present.is_none_or(processors::embeds);
        let way = |count: i64, vote: bool, by_meaning: bool| {
            let entry = plain.clone().with("count", count);
            let entry = if vote { entry.with("vote", true) } else { entry };
            if by_meaning { entry.with("by", "meaning") } else { entry }
        };
        let mut ways = vec![way(5, labelled, by_meaning)];
        ways.extend(can_embed.then(|| way(5, labelled, !by_meaning)));
        ways.extend([3, 10, 1].map(|count| way(count, labelled, by_meaning)));
        ways.extend(labelled.then(|| way(5, false, by_meaning)));
        ways
    }

    /// How promising a processor is for the leader, and the fact that says so.
    fn promise(&self, entry: &Entry) -> (f64, String) {
        let (facts, labelled) = (&self.facts, self.labels().next().is_some());
        let system = self.harness.text(SYSTEM_FILE).unwrap_or_default();
        let short = |weight| self.sign(facts.fell_short, weight, "fall short");
        match (entry.name, entry.dimension) {
            // It only adds to the trace, so it comes after everything that could gain.
            _ if entry.observes => (1e-4 * short(LONG_SHOT).0, short(LONG_SHOT).1),
            ("nearest_examples", _) => short(if labelled { 1.0 } else { 0.6 }),
            ("label_list", _) if self.labels().all(|label| system.contains(label)) => (0.0, String::new()),
            ("label_list", _) => self.sign(facts.output_not_a_label, 0.9, "give an output that is no label"),
            ("extract_answer", _) if labelled => {
                self.sign(facts.output_not_a_label, 0.8, "give an output that is no label")
            }
            ("extract_answer", _) => self.sign(facts.answer_buried, 1.0, "hold the answer among other text"),
            ("step_by_step", _) => short(if labelled { 0.15 } else { 0.8 }),
            ("second_check", _) => short(0.1),
            ("loop_guard", _) => self.sign(facts.repeated_a_tool_call, 1.0, "repeat a tool call"),
            (_, Dimension::Tools) => self.sign(facts.a_tool_failed, 0.5, "have a tool call fail"),
            (_, Dimension::Control) if entry.needs.tools && facts.called_no_tool > facts.reached_a_limit => {
                self.sign(facts.called_no_tool, 0.3, "fall short without calling a tool")
            }
            (_, Dimension::Control) if entry.needs.tools => {
                self.sign(facts.reached_a_limit, 0.5, "reach a limit")
            }
            _ => short(LONG_SHOT),
        }
    }

    fn sign(&self, count: u32, weight: f64, what: &str) -> (f64, String) {
        let Facts { rollouts, fell_short, .. } = self.facts;
        // Any failure at all gives every edit a small promise. With no failures, the promise is 0.
        let promise = (weight * f64::from(count)).max(0.1 * LONG_SHOT * f64::from(fell_short))
            / f64::from(rollouts.max(1));
        (promise, format!("{count} of {rollouts} rollouts {what}."))
    }
}
