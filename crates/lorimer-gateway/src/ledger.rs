//! Where calls are written down: before they are sent, and again when they end.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use lorimer_core::Digest;
use lorimer_core::spend::{Role, Spend};
use serde::{Deserialize, Serialize};

use crate::lock;

/// The durable record of reservations and of answered calls.
pub trait Ledger: Send + Sync {
    fn lookup(&self, key: Digest) -> Result<Option<Recorded>, LedgerError>;
    /// Must be durable on return, since the try is sent next. One never settled is billed as lost, at `usd`.
    fn reserve(&self, role: Role, usd: f64) -> Result<u64, LedgerError>;
    /// Two rollouts that run at once may both answer one key. Both are billed, and either may be kept.
    fn settle(&self, ticket: u64, outcome: Settlement) -> Result<(), LedgerError>;
    /// For a ledger that several processes share: false if another is sending the request that has this key.
    fn claim(&self, _key: Digest) -> Result<bool, LedgerError> {
        Ok(true)
    }
    /// Lets another send what was claimed and got no answer.
    fn disclaim(&self, _key: Digest) -> Result<(), LedgerError> {
        Ok(())
    }
}

/// The recorded reply, once whoever is sending the request has it. `None` when it falls to us to send.
pub(crate) async fn wait_or_claim(
    ledger: &dyn Ledger,
    key: Digest,
    patience: Duration,
) -> Result<Option<Recorded>, LedgerError> {
    let began = Instant::now();
    loop {
        let kept = ledger.lookup(key)?;
        if kept.is_some() || ledger.claim(key)? || began.elapsed() > patience {
            return Ok(kept);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// The ledger could not be read or written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LedgerError(pub String);

/// An answered call, as the ledger keeps it for replay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recorded {
    /// The scope's owner that paid for the call.
    pub owner: Digest,
    /// The reply, in a versioned form that only the gateway reads.
    pub body: String,
    pub spend: Spend,
}

/// How a call for which money was reserved ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Settlement {
    Answered {
        key: Digest,
        recorded: Recorded,
    },
    /// An error status or no connection, which is free.
    Refused,
    /// A stall, a cut stream, garbage or a cancellation. It may have been billed, so its reservation stands.
    Lost,
}

/// A ledger that lasts as long as the process.
#[derive(Default)]
pub struct MemoryLedger(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    records: HashMap<Digest, Recorded>,
    /// What each try is billed, by ticket.
    charges: Vec<f64>,
    lost: u64,
}

impl MemoryLedger {
    /// The whole bill, with tries that are lost or in flight at their reservations.
    pub fn billed(&self) -> f64 {
        lock(&self.0).charges.iter().sum()
    }

    /// How many tries were settled as lost.
    pub fn lost(&self) -> u64 {
        lock(&self.0).lost
    }

    pub fn records(&self) -> Vec<Recorded> {
        lock(&self.0).records.values().cloned().collect()
    }
}

impl Ledger for MemoryLedger {
    fn lookup(&self, key: Digest) -> Result<Option<Recorded>, LedgerError> {
        Ok(lock(&self.0).records.get(&key).cloned())
    }

    fn reserve(&self, _: Role, usd: f64) -> Result<u64, LedgerError> {
        let mut pages = lock(&self.0);
        pages.charges.push(usd);
        Ok(pages.charges.len() as u64 - 1)
    }

    fn settle(&self, ticket: u64, outcome: Settlement) -> Result<(), LedgerError> {
        let pages = &mut *lock(&self.0);
        let charge = (pages.charges.get_mut(ticket as usize))
            .ok_or_else(|| LedgerError(format!("ticket {ticket} was never reserved")))?;
        match outcome {
            Settlement::Answered { key, recorded } => {
                *charge = recorded.spend.usd;
                pages.records.insert(key, recorded);
            }
            Settlement::Refused => *charge = 0.0,
            Settlement::Lost => pages.lost += 1,
        }
        Ok(())
    }
}
