//! What a run has spent.

use lorimer_core::figures::{dollars, percent};
use lorimer_core::spend::Spend;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::AddAssign;

/// What one role has spent, and on how many rollouts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    #[serde(flatten)]
    pub spend: Spend,
    pub rollouts: u64,
}

/// All that a run has spent, and what the archive saved it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bill {
    /// `usd` includes the lost calls; `calls` and the tokens are those of answered calls.
    #[serde(flatten)]
    pub total: Account,
    pub by_role: BTreeMap<String, Account>,
    /// Calls cut off by a kill, a stall or a broken reply, each charged at what was reserved for it.
    pub lost_calls: u64,
    pub lost_usd: f64,
    /// What the archive supplied for nothing: replayed calls, and whole rollouts.
    pub saved: Account,
    /// What the other runs that share its cap have spent. It is no part of the total.
    #[serde(default)]
    pub inherited: Account,
}

impl Bill {
    /// Sentences on the provider's prompt cache, and on replies that were not complete, the archive's included.
    pub fn notes(&self) -> Vec<String> {
        let spend = self.total.spend;
        let share = percent(spend.cached_tokens as f64 / spend.input_tokens.max(1) as f64);
        let cache = match spend.cache_saved_usd {
            saved if saved > 0.0 => Some(format!(
                "{share} of the input was read from the prompt cache, which saved {}.",
                dollars(saved)
            )),
            saved if saved < 0.0 => Some(format!(
                "{share} of the input was read from the prompt cache, and writing to it cost {} more than that saved.",
                dollars(-saved)
            )),
            _ => None,
        };
        let endings = [spend, self.saved.spend].into_iter().sum::<Spend>().endings;
        cache.into_iter().chain(endings.sentences()).collect()
    }
}

impl AddAssign for Account {
    fn add_assign(&mut self, other: Self) {
        self.spend += other.spend;
        self.rollouts += other.rollouts;
    }
}

impl AddAssign for Bill {
    fn add_assign(&mut self, other: Self) {
        self.total += other.total;
        self.saved += other.saved;
        self.lost_calls += other.lost_calls;
        self.lost_usd += other.lost_usd;
        other
            .by_role
            .into_iter()
            .for_each(|(role, account)| *self.by_role.entry(role).or_default() += account);
    }
}
