//! One cap over many machines. The driver holds part of it for a rollout, and the rollout's worker keeps within that.

use std::sync::Arc;

use futures::future::BoxFuture;

use crate::budget::{Budget, Need};
use crate::{Gateway, Ledger, Stop};

/// A worker's way to ask for money.
pub trait BudgetLease: Send + Sync {
    /// Gives up what is left of the last amount, and gets one that covers `need`. No call is in flight meanwhile.
    fn draw(&self, need: Need) -> BoxFuture<'_, Result<f64, Stop>>;
}

/// Part of the cap. Dropped unsettled, all of it counts as spent.
pub struct Hold {
    gateway: Gateway,
    usd: f64,
    charged: f64,
}

impl Hold {
    pub fn usd(&self) -> f64 {
        self.usd
    }

    /// Swaps it for what was really spent.
    pub fn settle(mut self, usd: f64) {
        self.charged = usd;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.gateway.0.budget.release(self.usd, self.charged);
    }
}

impl Gateway {
    /// The same models, queues and keys, for one rollout's calls on a worker. With no budget lease there is no cap.
    pub fn on_account(&self, ledger: Arc<dyn Ledger>, budget_lease: Option<Arc<dyn BudgetLease>>) -> Self {
        self.with_budget(Budget::drawing_on(budget_lease, ledger))
    }

    /// Waits for room, as a call does. Where there is plenty it holds more, so that a worker need not ask for each call.
    pub async fn hold(&self, need: Need) -> Result<Hold, Stop> {
        let usd = self.0.budget.hold_with_slack(need).await?;
        Ok(Hold { gateway: self.clone(), usd, charged: usd })
    }

    /// Tells it what one call cost on a worker. From then on, workers that have had no reply yet need not take turns.
    pub fn note_cost(&self, usd: f64) {
        self.0.budget.note_cost(usd);
    }

    /// Takes over a hold of an earlier start's, which has counted as spent until now.
    pub fn hold_again(&self, usd: f64) -> Hold {
        self.0.budget.hold_again(usd);
        Hold { gateway: self.clone(), usd, charged: usd }
    }
}
