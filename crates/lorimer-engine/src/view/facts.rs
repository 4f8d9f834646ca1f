//! What code can tell from a candidate's traces, with no model.

use lorimer_archive::Record;
use lorimer_core::rollout::{Execution, Exit};
use lorimer_core::task::{Task, canonical_input};
use lorimer_core::trace::Event;
use serde::Serialize;

use crate::EngineError;
use crate::contest::Contest;

/// Enough rollouts to see a pattern in.
const SAMPLE: usize = 200;

/// Counts of rollouts. All but the first two count only those that fell short.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Facts {
    pub rollouts: u32,
    pub fell_short: u32,
    /// The answer is in the output, with other text around it.
    pub answer_buried: u32,
    pub output_not_a_label: u32,
    pub wrong_label: u32,
    pub empty_output: u32,
    pub reply_cut_off: u32,
    pub repeated_a_tool_call: u32,
    pub a_tool_failed: u32,
    pub called_no_tool: u32,
    pub reached_a_limit: u32,
    pub crashed: u32,
}

pub(super) type Sampled<'a> = (&'a Task, Record, Execution);

/// Some of a candidate's scored search rollouts, with their traces.
pub(super) fn sample<'a>(contest: &Contest<'a>, number: usize) -> Result<Vec<Sampled<'a>>, EngineError> {
    let (engine, mut sampled) = (contest.engine, Vec::new());
    let harness = contest.candidates[number].harness.unwrap_or_default();
    // A combination that has just taken the lead has no rollouts of its own.
    let is_combination = contest.is_combining() && number == contest.leader().number;
    let nearest = if is_combination { contest.nearest_to_leader() } else { Default::default() };
    for (place, &task) in contest.tasks.iter().enumerate() {
        let stand_in = nearest.get(&place).and_then(|(_, rollouts)| rollouts.last());
        let (harness, trial) = stand_in.map_or((harness, 0), |it| (it.harness, it.trial));
        // The first trial, under the newest weights that the candidate has run on.
        let mut records = (0..=contest.search_state().weights)
            .rev()
            .map(|weights| engine.archive.record(engine.run.id, harness, task.visible.id, trial, weights));
        let record = records.find_map(Result::transpose).transpose()?;
        if let Some(record) = record.filter(|record| record.outcome.score.is_some()) {
            sampled.extend(engine.archive.execution(&record)?.map(|execution| (task, record, execution)));
        }
        if sampled.len() == SAMPLE {
            break;
        }
    }
    Ok(sampled)
}

impl Facts {
    pub fn of(contest: &Contest, number: usize) -> Result<Self, EngineError> {
        let mut facts = Self::default();
        for (task, record, execution) in sample(contest, number)? {
            facts.rollouts += 1;
            if record.outcome.score < Some(1.0) {
                facts.add_shortfall(task, &execution, contest.engine.project.pool(&task.set).labels());
            }
        }
        Ok(facts)
    }

    fn add_shortfall(&mut self, task: &Task, execution: &Execution, labels: &[String]) {
        let (output, target) = (canonical_input(&execution.output), canonical_input(&task.hidden.target));
        let is_label = labels.iter().any(|label| canonical_input(label) == output);
        let tools: Vec<_> = (execution.trace.iter())
            .filter_map(|event| {
                if let Event::Tool { call, failed, .. } = event { Some((call, *failed)) } else { None }
            })
            .collect();
        let repeats = tools
            .windows(2)
            .any(|pair| (&pair[0].0.name, &pair[0].0.arguments) == (&pair[1].0.name, &pair[1].0.arguments));
        let cut_off =
            execution.trace.iter().any(|event| matches!(event, Event::Call(call) if call.reply.is_cut_off()));
        let signs = [
            (&mut self.fell_short, true),
            (&mut self.answer_buried, !is_label && !target.is_empty() && output.contains(&target)),
            (&mut self.output_not_a_label, !labels.is_empty() && !is_label),
            (&mut self.wrong_label, is_label),
            (&mut self.empty_output, output.is_empty()),
            (&mut self.reply_cut_off, cut_off),
            (&mut self.repeated_a_tool_call, repeats),
            (&mut self.a_tool_failed, tools.iter().any(|(_, failed)| *failed)),
            (&mut self.called_no_tool, tools.is_empty()),
            (
                &mut self.reached_a_limit,
                matches!(execution.exit, Exit::BudgetExceeded | Exit::TimedOut | Exit::LoopDetected),
            ),
            (&mut self.crashed, execution.exit == Exit::Error),
        ];
        signs.into_iter().for_each(|(count, seen)| *count += u32::from(seen));
    }
}
