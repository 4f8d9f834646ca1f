//! How many tasks it takes to detect a gain, and what a search on them will cost.

use std::iter::repeat_n;

use lorimer_core::config::Config;
use lorimer_core::figures::dollars;
use lorimer_core::spend::{Role, Spend};
use lorimer_core::stats::Detectable;
use lorimer_core::task::Task;
use lorimer_core::text::count;
use lorimer_engine::archive::Archive;
use lorimer_engine::{Project, reprice};
use lorimer_gateway::Gateway;
use serde::Serialize;

const MAX_TEST_TASKS: usize = 5000;
/// Until a rollout has been measured, one is taken to be fifteen calls on a growing context, most of it cached.
const INPUT_TOKENS: u64 = 300_000;
const CACHED_TOKENS: u64 = 270_000;
const OUTPUT_TOKENS: u64 = 4000;

/// A set of tasks that is about to be drafted.
#[derive(Serialize)]
pub struct Size {
    tasks: usize,
    /// The smallest that its held-out half would detect, four times in five.
    gain: Option<f64>,
    rollouts: usize,
    /// `None` if the model's price is unknown.
    usd: Option<f64>,
    /// How many earlier rollouts `usd` rests on.
    measured_rollouts: usize,
}

/// Half of them are held out.
pub fn tasks_to_detect(points: usize) -> usize {
    let sizes: Vec<usize> = (1..MAX_TEST_TASKS).collect();
    let falls_short = |size: &usize| detectable(*size).is_none_or(|gain| gain > points as f64 / 100.0);
    2 * (1 + sizes.partition_point(falls_short))
}

/// The least that a search needs: four harnesses on one half of the tasks, and two on the other.
pub fn rollouts(tasks: usize) -> usize {
    3 * tasks
}

pub fn points(gain: f64) -> f64 {
    ((1000.0 * gain).round() / 10.0).ceil()
}

fn detectable(test_tasks: usize) -> Option<f64> {
    Detectable::with(repeat_n(1.0, test_tasks)).usually
}

impl Size {
    pub fn of(tasks: usize, config: &Config) -> Self {
        let has_run = Archive::read_only(&config.root).is_ok_and(|it| it.is_some());
        let forecast = has_run.then(|| Project::load(config.clone()).ok()?.forecast(&[] as &[&Task]).ok());
        let measured = forecast.flatten().filter(|it| it.measured_rollouts > 0);
        let (input_tokens, cached_tokens, output_tokens) = (INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS);
        let assumed = Spend { input_tokens, cached_tokens, output_tokens, ..Spend::default() };
        let price = Gateway::keyless(config).ok().and_then(|gateway| gateway.price(Role::Main));
        let each = measured.map_or(price.map(|price| reprice(&assumed, price)), |it| it.rollout_usd);
        Self {
            tasks,
            gain: detectable(tasks / 2),
            rollouts: rollouts(tasks),
            usd: each.map(|usd| usd * rollouts(tasks) as f64),
            measured_rollouts: measured.map_or(0, |it| it.measured_rollouts),
        }
    }

    /// Said before any work is done. `pays` is whether drafting itself calls a model.
    pub fn describe(&self, config: &Config, pays: bool) -> String {
        let power = self.gain.map_or("too few to detect a gain".to_owned(), |gain| {
            format!("enough to detect a gain of about {} points", points(gain))
        });
        let cost = match (self.usd, self.measured_rollouts) {
            (None, _) => "at an unknown price".to_owned(),
            (Some(usd), 0) => {
                format!("or {} if each takes {INPUT_TOKENS} tokens, mostly cached", dollars(usd))
            }
            (Some(usd), measured) => {
                format!("or {}, judging by {}", dollars(usd), count(measured, "earlier rollout"))
            }
        };
        let drafting =
            if pays { "Drafting calls the editor's model, under the cap." } else { "Drafting is free." };
        let mut text = format!(
            "Aiming at {}, {power}. {drafting} A search on them will take at least {}, {cost}.",
            count(self.tasks, "task"),
            count(self.rollouts, "rollout"),
        );
        let budget = &config.budget;
        if budget.usd.zip(self.usd).is_some_and(|(cap, usd)| cap < usd)
            || budget.rollouts.is_some_and(|cap| cap < self.rollouts as u64)
        {
            text +=
                " That is more than [budget] allows, so raise it before you search, or give a larger --gain.";
        }
        text
    }
}
