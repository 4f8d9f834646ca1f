//! The dollar cap. A try's worst case is held before it is sent, and swapped for its real cost afterwards.

use std::sync::{Arc, Mutex};

use lorimer_core::Digest;
use lorimer_core::chat::{Reply, Usage};
use lorimer_core::spend::{Role, Spend};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::price::Rates;
use crate::{BudgetLease, CallError, Gateway, Ledger, Recorded, Scope, Settlement, Stop, lock};

/// The most dollars that a run may spend, and what it has spent before this start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cap {
    pub usd: Option<f64>,
    /// What earlier starts of this run have used.
    pub spent: f64,
}

/// A worker is lent up to this many times what it asks for, from at most this share of what is free.
const SLACK: (f64, f64) = (4.0, 0.25);

/// A try's worst case.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Need {
    pub usd: f64,
    /// Calls go out together only while there is room for this many times their worst case. It is 1 once the server
    /// has reported its usage, and `usd` allows for what it said.
    pub margin: f64,
}

pub(crate) struct Budget {
    cap: Option<f64>,
    ledger: Arc<dyn Ledger>,
    /// On a worker, the cap is nothing but what this has lent.
    budget_lease: Option<Arc<dyn BudgetLease>>,
    state: Mutex<State>,
    /// Waiters queue here, so that cheap calls cannot starve a dear one and a settlement wakes one task.
    turn: tokio::sync::Mutex<()>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// With a budget lease it starts below zero, by what was lent.
    spent: f64,
    aside: f64,
    held: f64,
    in_flight: usize,
    /// The most that one call of a worker's has cost.
    dearest: Option<f64>,
    has_refused: bool,
}

impl Budget {
    pub fn new(cap: Cap, ledger: Arc<dyn Ledger>) -> Self {
        let state = Mutex::new(State { spent: cap.spent, ..State::default() });
        let (budget_lease, turn, changed) = Default::default();
        Self { cap: cap.usd, ledger, budget_lease, state, turn, changed }
    }

    pub fn drawing_on(budget_lease: Option<Arc<dyn BudgetLease>>, ledger: Arc<dyn Ledger>) -> Self {
        let cap = Cap { usd: budget_lease.as_ref().map(|_| 0.0), spent: 0.0 };
        Self { budget_lease, ..Self::new(cap, ledger) }
    }

    pub fn ledger(&self) -> &dyn Ledger {
        &*self.ledger
    }

    pub fn is_capped(&self) -> bool {
        self.cap.is_some()
    }

    pub fn has_refused(&self) -> bool {
        lock(&self.state).has_refused
    }

    fn refuse(&self) -> Stop {
        lock(&self.state).has_refused = true;
        Stop::Budget
    }

    pub fn spent(&self) -> f64 {
        lock(&self.state).spent
    }

    pub fn set_aside(&self, usd: f64) {
        lock(&self.state).aside = usd.max(0.0);
        self.changed.notify_one();
    }

    /// Waits for room. `need` is asked afresh after each wait, since what is known of the server may have changed.
    /// While money is set aside, the call goes out only if at least `room` dollars are free beyond that.
    pub async fn reserve(
        &self,
        role: Role,
        need: impl Fn() -> Need,
        room: f64,
    ) -> Result<Reservation<'_>, CallError> {
        let usd = match self.cap {
            Some(cap) if need().usd > 0.0 => self.wait_for_room(cap, need, room).await?,
            _ => lock(&self.state).hold(need().usd),
        };
        match self.ledger.reserve(role, usd) {
            Ok(ticket) => Ok(Reservation { budget: self, usd, ticket: Some(ticket) }),
            Err(error) => {
                self.release(usd, 0.0);
                Err(error.into())
            }
        }
    }

    async fn wait_for_room(&self, cap: f64, need: impl Fn() -> Need, room: f64) -> Result<f64, Stop> {
        let _turn = self.turn.lock().await;
        loop {
            let need = need();
            let alone = {
                let mut state = lock(&self.state);
                let alone = state.in_flight == 0;
                let margin = if alone { 1.0 } else { need.margin };
                let wanted =
                    ((state.held + need.usd) * margin).max(if state.aside > 0.0 { room } else { 0.0 });
                if state.spent + state.aside + wanted <= cap {
                    return Ok(state.hold(need.usd));
                }
                alone
            };
            match &self.budget_lease {
                _ if !alone => self.changed.notified().await,
                Some(budget_lease) => {
                    lock(&self.state).spent = 0.0;
                    let lent = budget_lease.draw(need).await?;
                    lock(&self.state).spent = -lent;
                }
                None => return Err(self.refuse()),
            }
        }
    }

    pub async fn hold_with_slack(&self, need: Need) -> Result<f64, Stop> {
        let cap = self.cap.unwrap_or(f64::INFINITY);
        // What a server adds to a call cannot cost more than a whole call did, so one worker's reply proves it for all.
        let informed = || match *lock(&self.state) {
            State { dearest: Some(usd), in_flight: 1.., .. } if need.margin > 1.0 => {
                Need { usd: need.usd + usd, margin: 1.0 }
            }
            _ => need,
        };
        let usd = self.wait_for_room(cap, informed, 0.0).await?;
        let mut state = lock(&self.state);
        let share = SLACK.1 * (cap - state.spent - state.aside - state.held) / state.in_flight.max(1) as f64;
        let slack = if need.margin <= 1.0 { share.clamp(0.0, (SLACK.0 - 1.0) * usd) } else { 0.0 };
        state.held += slack;
        Ok(usd + slack)
    }

    pub fn note_cost(&self, usd: f64) {
        let mut state = lock(&self.state);
        state.dearest = Some(state.dearest.map_or(usd, |dearest| dearest.max(usd)));
    }

    pub fn hold_again(&self, usd: f64) {
        let mut state = lock(&self.state);
        state.spent -= usd;
        state.hold(usd);
    }

    pub fn release(&self, held: f64, charged: f64) {
        let mut state = lock(&self.state);
        state.spent += charged;
        state.in_flight -= usize::from(held > 0.0);
        // Starting again from an exact zero keeps rounding errors from piling up.
        state.held = if state.in_flight == 0 { 0.0 } else { state.held - held };
        self.changed.notify_one();
    }
}

/// Work on a subscription goes past the gateway. It cannot be reserved for, so it is billed when it is over.
impl Gateway {
    /// Fails once the cap is used up. For a worker, the driver has looked.
    pub fn check_room(&self) -> Result<(), Stop> {
        let budget = &self.0.budget;
        let State { spent, aside, .. } = *lock(&budget.state);
        let is_used_up = budget.budget_lease.is_none() && budget.cap.is_some_and(|cap| spent + aside >= cap);
        if is_used_up { Err(budget.refuse()) } else { Ok(()) }
    }

    /// Bills `usage`, the sum over `calls`, at the price of the role's model.
    pub(crate) fn charge(&self, scope: Scope, calls: u64, usage: Usage) -> Result<Spend, CallError> {
        let rates = self.0.route(scope.role, None).first.rates;
        let rates = rates.map(Rates::for_short_prompts);
        let spend = Spend {
            calls,
            unpriced_calls: if rates.is_some() { 0 } else { calls },
            cache_saved_usd: rates.map_or(0.0, |rates| rates.saved_by_cache(usage)),
            ..Spend::of(
                &Reply { usage: Some(usage), ..Reply::default() },
                rates.map(|rates| rates.cost(usage)),
            )
        };
        let budget = &self.0.budget;
        let reservation =
            Reservation { budget, usd: 0.0, ticket: Some(budget.ledger.reserve(scope.role, 0.0)?) };
        // There is no reply to keep, so every such entry shares a key that no request has.
        let recorded = Recorded { owner: scope.owner, body: String::new(), spend };
        reservation.settle(Settlement::Answered { key: Digest::of(["subscription"]), recorded })?;
        Ok(spend)
    }
}

impl State {
    fn hold(&mut self, usd: f64) -> f64 {
        self.held += usd;
        self.in_flight += usize::from(usd > 0.0);
        usd
    }
}

/// One try's hold on the cap. Dropping it unsettled, as a cancelled call does, settles it as lost.
pub(crate) struct Reservation<'a> {
    budget: &'a Budget,
    pub usd: f64,
    ticket: Option<u64>,
}

impl Reservation<'_> {
    pub fn settle(mut self, outcome: Settlement) -> Result<(), CallError> {
        self.close(outcome)
    }

    fn close(&mut self, outcome: Settlement) -> Result<(), CallError> {
        let Some(ticket) = self.ticket.take() else { return Ok(()) };
        let cost = match &outcome {
            Settlement::Answered { recorded, .. } => recorded.spend.usd,
            Settlement::Refused => 0.0,
            Settlement::Lost => self.usd,
        };
        let written = self.budget.ledger.settle(ticket, outcome);
        // The ledger bills a try that it could not settle at its reservation.
        self.budget.release(self.usd, if written.is_ok() { cost } else { cost.max(self.usd) });
        Ok(written?)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        // Left unsettled it is billed as lost all the same, so a failure here loses nothing.
        let _ = self.close(Settlement::Lost);
    }
}
