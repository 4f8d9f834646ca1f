//! One delivery's ledger and budget lease: it writes each call in the journal, and asks the driver for money.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::BoxFuture;
use lorimer_core::Digest;
use lorimer_core::spend::Role;
use lorimer_engine::{EngineError, Halt};
use lorimer_gateway::{BudgetLease, Ledger, LedgerError, Need, Recorded, Settlement, Stop};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Worker;
use crate::job_message::{Ask, JobMessage};
use crate::journal::{Journal, Line};
use crate::roster::ROUND;
use crate::{blocking, lock};

/// Records the calls of one piece of remote work, and asks the driver for budget.
pub struct Account {
    worker: Arc<Worker>,
    queue: String,
    name: String,
    bank: String,
    journal: Journal,
    /// The next line's number, or why this delivery may write no more.
    next: Mutex<Result<u64, EngineError>>,
    roles: Mutex<HashMap<u64, Role>>,
    /// After it, no new call is sent, so that those in flight can end and none is cut off.
    cancel: CancellationToken,
}

impl Account {
    /// Shuts out any earlier delivery. `None` if the job is over already.
    pub(super) async fn open(
        worker: &Arc<Worker>,
        queue: String,
        job_message: &JobMessage,
        cancel: CancellationToken,
    ) -> Result<Option<Self>, EngineError> {
        let journal = Journal::new(&worker.store, job_message.archive, &job_message.name);
        let lines = match journal.write(0, &Line::Begun).await? {
            true => vec![Line::Begun],
            false => journal.take_over(0, Line::Begun).await?,
        };
        Ok((lines.last() == Some(&Line::Begun)).then(|| Self {
            worker: worker.clone(),
            name: job_message.name.clone(),
            bank: job_message.bank.clone().unwrap_or_default(),
            next: Mutex::new(Ok(lines.len() as u64)),
            roles: Mutex::default(),
            queue,
            journal,
            cancel,
        }))
    }

    /// Returns its number.
    pub fn write(&self, line: &Line) -> Result<u64, EngineError> {
        let write = async |number| match self.journal.write(number, line).await? {
            true => Ok(number + 1),
            false => {
                Err(Halt::Outage("the rollout was called off, or given to another worker".into()).into())
            }
        };
        tokio::task::block_in_place(|| {
            let mut next = lock(&self.next);
            *next = next.clone().and_then(|number| blocking(write(number)));
            next.clone().map(|next| next - 1)
        })
    }

    /// A failure ends the delivery, so that Temporal makes another.
    fn wait<T>(&self, request: impl Future<Output = Result<T, EngineError>>) -> Result<T, LedgerError> {
        let answer = blocking(request);
        answer.inspect_err(|error| *lock(&self.next) = Err(error.clone())).map_err(failed)
    }

    async fn driver_is_gone(&self) {
        while lock(&self.worker.heard_from).contains_key(&self.queue) {
            tokio::time::sleep(ROUND).await;
        }
    }
}

impl Ledger for Account {
    fn lookup(&self, key: Digest) -> Result<Option<Recorded>, LedgerError> {
        self.wait(self.journal.recorded(key))
    }

    fn reserve(&self, role: Role, usd: f64) -> Result<u64, LedgerError> {
        if self.cancel.is_cancelled() {
            return Err(LedgerError("interrupted".to_owned()));
        }
        let ticket = self.write(&Line::Sent { role, usd }).map_err(failed)?;
        lock(&self.roles).insert(ticket, role);
        Ok(ticket)
    }

    fn settle(&self, ticket: u64, outcome: Settlement) -> Result<(), LedgerError> {
        let role = lock(&self.roles).remove(&ticket).unwrap_or(Role::Main);
        let line = match outcome {
            Settlement::Lost => return Ok(()),
            Settlement::Refused => Line::Refused { ticket },
            Settlement::Answered { key, recorded } => {
                // First, so that even a delivery which has been shut out leaves its reply to the next.
                self.wait(self.journal.record(key, &recorded))?;
                Line::Answered { ticket, role, key, owner: recorded.owner, spend: recorded.spend }
            }
        };
        self.write(&line).map(drop).map_err(failed)
    }

    fn claim(&self, key: Digest) -> Result<bool, LedgerError> {
        self.wait(self.journal.claim(key))
    }

    fn disclaim(&self, key: Digest) -> Result<(), LedgerError> {
        self.wait(self.journal.disclaim(key))
    }
}

impl BudgetLease for Account {
    fn draw(&self, need: Need) -> BoxFuture<'_, Result<f64, Stop>> {
        let draw = async move {
            let lines = 1 + self.write(&Line::Asked).map_err(|error| Stop::Ledger(failed(error).0))?;
            let (name, ask) =
                (format!("{}-{lines}", self.name), json!(Ask { remote_job: self.name.clone(), lines, need }));
            let why = tokio::select! {
                answer = self.worker.link.send(&self.bank, &name, ask) => match answer {
                    Ok(Ok(lent)) => return serde_json::from_value(lent).map_err(|error| Stop::Ledger(error.to_string()))?,
                    Ok(Err(cause)) => cause,
                    Err(error) => failed(error).0,
                },
                () = self.cancel.cancelled() => "it was called off".to_owned(),
                () = self.driver_is_gone() => "the command that sent it is gone".to_owned(),
            };
            *lock(&self.next) = Err(Halt::Outage(format!("the rollout got no money: {why}")).into());
            Err(Stop::Ledger(why))
        };
        draw.boxed()
    }
}

fn failed(error: EngineError) -> LedgerError {
    LedgerError(error.to_string().lines().next().unwrap_or_default().to_owned())
}
