//! The Digester: what went wrong on each task, with evidence.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use lorimer_core::rollout::Exit;
use lorimer_core::task::canonical_input;
use lorimer_core::text::{self, count};
use lorimer_core::trace::Event;
use lorimer_engine::EngineError;
use lorimer_engine::brief::{describe_grader, render};
use minijinja::context;

use super::evidence::Attempt;
use super::instructions::Instructions;
use super::{Class, Diagnosis, Evolution, Finding, Role, Severity, Stage, TaskDigest};

/// The most tasks that the model reads in a round. Code digests the rest, and they get their turn later.
const MAX_READ: usize = 24;
const AT_ONCE: usize = 4;
const ATTEMPTS_SHOWN: usize = 2;
const ATTEMPT_CHARS: usize = 30_000;
/// This many tool calls in one reply are a burst.
const BURST: usize = 8;

impl Evolution<'_, '_> {
    pub(super) async fn digest(&mut self) -> Result<(), EngineError> {
        let parent = self.parent().clone();
        let mut digests = Vec::new();
        for task in self.tasks_of(&parent.clusters) {
            let by_code = digest_by_code(&self.attempts(&parent, task)?);
            digests.extend(by_code.map(|digest| (task, self.recall(digest))));
        }
        digests.sort_by_key(|(_, it)| (!self.round.regressions.contains(&it.task), it.class));
        // Classes alternate, so that tasks that never pass do not crowd out mixed ones, which say most about a cause.
        let unread =
            |class| digests.iter().enumerate().filter(move |(_, it)| !it.1.by_model && it.1.class == class);
        let mut wanted: Vec<_> = [Class::AllFail, Class::PartialPass, Class::Fragile]
            .into_iter()
            .flat_map(|class| unread(class).map(|(place, _)| place).enumerate())
            .collect();
        wanted.sort_unstable();
        wanted.truncate(if self.has_judges() { MAX_READ } else { 0 });
        let readings = wanted.iter().map(|&(_, place)| self.read(digests[place].0, &digests[place].1));
        let readings: Vec<_> = futures::stream::iter(readings).buffered(AT_ONCE).try_collect().await?;
        for ((_, place), reading) in wanted.iter().zip(readings) {
            let digest = &mut digests[*place].1;
            match reading {
                Ok(diagnosis) => (digest.diagnosis, digest.by_model) = (diagnosis, true),
                Err(fault) => self.fault(Role::Digester, &fault),
            }
        }
        self.round.digests = digests.into_iter().map(|(_, digest)| digest).collect();
        self.round.actionability = match self.round.digests.iter().map(|digest| digest.class).min() {
            Some(Class::AllFail) => 1.0,
            Some(Class::PartialPass) => 0.8,
            Some(Class::Fragile) => 0.3,
            _ => return self.end_without_change("every task passes cleanly"),
        };
        if self.has_judges() && !self.round.digests.iter().any(|digest| digest.by_model) {
            return self.end_without_change("no reply of the Digester's could be used");
        }
        self.round.stage = Stage::Plan;
        Ok(())
    }

    /// Carries over the task's history from the variant's last round, and its diagnosis if the rollouts are unchanged.
    fn recall(&self, digest: TaskDigest) -> TaskDigest {
        let on_this_variant = self.past.iter().rev().find(|round| round.variant == self.round.variant);
        let Some(old) =
            on_this_variant.and_then(|round| round.digests.iter().find(|it| it.task == digest.task))
        else {
            return digest;
        };
        let same = old.by_model && (&old.facts, old.weights) == (&digest.facts, digest.weights);
        TaskDigest { rounds: old.rounds + 1, ..if same { old.clone() } else { digest } }
    }

    async fn read(&self, task: usize, digest: &TaskDigest) -> Result<Result<Diagnosis, String>, EngineError> {
        let mut attempts = self.attempts(self.parent(), task)?;
        // Show only the worst attempt and the best.
        attempts.sort_by(|a, b| {
            a.record.outcome.score.unwrap_or(0.0).total_cmp(&b.record.outcome.score.unwrap_or(0.0))
        });
        if attempts.len() > ATTEMPTS_SHOWN {
            attempts.drain(1..attempts.len() - 1);
        }
        let instructions = Instructions::of(&self.contest.harness(self.parent().candidate)?, &attempts);
        let steps: Vec<String> = attempts.iter().map(|it| shown_steps(it, &instructions)).collect();
        let shown: Vec<_> =
            attempts.iter().zip(&steps).map(|(it, steps)| context! { name => it.name(), steps }).collect();
        let predicts = |edit: &&super::Edit| {
            !edit.manifest.derived && edit.manifest.predicted_impact.predicted().any(|it| *it == digest.task)
        };
        let tried = self
            .earlier_edits()
            .filter(predicts)
            .map(|it| format!("{}: {}", it.fate.name(), text::one_line(&it.manifest.fix, 200)));
        let values = context! {
            digest,
            attempts => shown,
            instructions => instructions.apart_from(&steps.concat()),
            grader => describe_grader(self.config()),
            regressed => self.round.regressions.contains(&digest.task),
            facts => text::fence(&digest.facts.join("\n")),
            tried => Some(tried.collect::<Vec<_>>().join("\n")).filter(|it| !it.is_empty()).map(|it| text::fence(&it)),
        };
        let check = |diagnosis: &Diagnosis| {
            let steps = attempts.iter().map(|it| it.steps().len()).max().unwrap_or(0);
            if diagnosis.findings.is_empty() || diagnosis.category.trim().is_empty() {
                return Err("it needs a `category`, and at least one finding".to_owned());
            } else if digest.class == Class::PartialPass
                && diagnosis.diverges_at.is_none_or(|step| step >= steps)
            {
                return Err("`diverges_at` must be the step at which the attempts part".to_owned());
            }
            diagnosis.findings.iter().try_for_each(|finding| finding.anchor.check(&attempts))
        };
        self.engine.consult(&render(include_str!("digester.md"), values)?, check).await
    }
}

/// Each step with its anchor. In a long rollout, the first and last steps keep more of their text.
fn shown_steps(attempt: &Attempt, instructions: &Instructions) -> String {
    let steps = attempt.steps();
    let fits = steps.iter().map(String::len).sum::<usize>() <= ATTEMPT_CHARS;
    let show = |(number, step): (usize, &String)| {
        let at_an_end = number < 2 || number + 2 >= steps.len();
        let room = if at_an_end { ATTEMPT_CHARS / 8 } else { ATTEMPT_CHARS / 2 / steps.len() };
        format!(
            "=== {}#{number} ===\n{}\n",
            attempt.name(),
            instructions.shorten(step, if fits { usize::MAX } else { room })
        )
    };
    text::fence(&steps.iter().enumerate().map(show).collect::<Vec<_>>().join("\n"))
}

/// `None` for a task that always passes cleanly, or that has no score.
fn digest_by_code(attempts: &[Attempt]) -> Option<TaskDigest> {
    let score = |attempt: &Attempt| attempt.record.outcome.score.unwrap_or(0.0);
    let worst = attempts
        .iter()
        .min_by(|a, b| score(a).total_cmp(&score(b)).then(signs(b).len().cmp(&signs(a).len())))?;
    let (signs_seen, passes) = (signs(worst), attempts.iter().filter(|attempt| attempt.passed()).count());
    let (class, severity) = match passes {
        0 => (Class::AllFail, Severity::High),
        _ if passes < attempts.len() => (Class::PartialPass, Severity::Medium),
        _ if signs_seen.is_empty() => return None,
        _ => (Class::Fragile, Severity::Low),
    };
    let (output, target) =
        (canonical_input(&worst.execution.output), canonical_input(&worst.task.hidden.target));
    let category = signs_seen.first().copied().unwrap_or(match () {
        () if output.is_empty() => "no output",
        () if !target.is_empty() && output.contains(&target) => "the answer is among other text",
        () => "a wrong result",
    });
    let fact = |attempt: &Attempt| {
        let events = |test: fn(&Event) -> bool| attempt.execution.trace.iter().filter(|it| test(it)).count();
        let calls = count(events(|it| matches!(it, Event::Call(_))), "model call");
        let tools = count(events(|it| matches!(it, Event::Tool { .. })), "tool call");
        let signs: String = signs(attempt).iter().map(|sign| format!("; {sign}")).collect();
        format!("{}: score {}, {calls}, {tools}{signs}", attempt.name(), score(attempt))
    };
    let observation = format!("This attempt scored {}: {category}.", score(worst));
    let findings =
        vec![Finding { kind: "result".into(), anchor: worst.anchor_at_result(), observation, severity }];
    Some(TaskDigest {
        task: worst.task.visible.id.short(),
        class,
        rounds: 1,
        facts: attempts.iter().map(fact).collect(),
        weights: attempts.first()?.record.weights,
        by_model: false,
        diagnosis: Diagnosis {
            category: category.into(),
            components: Vec::new(),
            findings,
            diverges_at: None,
        },
    })
}

/// The signs of trouble in a rollout, whatever its score, most serious first.
pub(super) fn signs(attempt: &Attempt) -> Vec<&'static str> {
    let (mut asked, trace) = (BTreeSet::new(), &attempt.execution.trace);
    let replies = || {
        trace.iter().filter_map(|event| if let Event::Call(call) = event { Some(&call.reply) } else { None })
    };
    let calls = replies().flat_map(|reply| &reply.message.tool_calls);
    let repeats = calls.filter(|call| !asked.insert((&call.name, call.arguments.to_string()))).count();
    let signs = [
        (attempt.execution.exit == Exit::Error, "the harness crashed"),
        (!matches!(attempt.execution.exit, Exit::Done | Exit::Error), "it was stopped by a limit"),
        (replies().any(|reply| reply.is_cut_off()), "a reply was cut off"),
        (repeats >= 2, "tool calls were repeated"),
        (trace.iter().any(|event| matches!(event, Event::Tool { failed: true, .. })), "a tool call failed"),
        (replies().any(|reply| reply.message.tool_calls.len() >= BURST), "a burst of tool calls"),
    ];
    signs.into_iter().filter(|(seen, _)| *seen).map(|(_, sign)| sign).collect()
}
