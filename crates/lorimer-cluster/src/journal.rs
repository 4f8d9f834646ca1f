//! What a job has spent, and how it ended.
//!
//! A journal is a row of numbered objects, each of which can be made only once. A call is sent only after its line
//! is written. So whoever takes the next number, be it a second delivery or the driver, shuts the last writer out.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use lorimer_core::Digest;
use lorimer_core::spend::{Role, Spend};
use lorimer_engine::EngineError;
use lorimer_engine::archive::Statement;
use lorimer_gateway::Recorded;
use serde::{Deserialize, Serialize};

use crate::random;
use crate::store::{Store, json, place};

/// Lines fetched at once. A rollout of one call has four.
const WINDOW: (u64, u64) = (4, 32);

/// One entry of a journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Begun,
    /// For money. It makes each request's place in the journal its own.
    Asked,
    /// Its number is the call's ticket. One that no later line settles was lost.
    Sent {
        role: Role,
        usd: f64,
    },
    Answered {
        ticket: u64,
        role: Role,
        key: Digest,
        owner: Digest,
        spend: Spend,
    },
    Refused {
        ticket: u64,
    },
    /// A result that is not `sound` holds a stop or an outage, which a later start should not inherit.
    Done {
        result: Digest,
        sound: bool,
    },
    Closed,
}

impl Line {
    pub fn is_last(&self) -> bool {
        matches!(self, Self::Done { .. } | Self::Closed)
    }
}

/// The append-only record, in the store, of one piece of remote work.
pub struct Journal {
    store: Store,
    name: String,
    /// Whose record of calls it belongs to.
    archive: Digest,
    /// Signs each line, so that a write which was repeated after a lost reply is known for our own.
    writer: u64,
}

impl Journal {
    pub fn new(store: &Store, archive: Digest, name: &str) -> Self {
        Self { store: store.clone(), name: name.to_owned(), archive, writer: random() }
    }

    fn path(&self, number: u64) -> String {
        format!("{}/{number}", place("journals", Digest::of([&self.name])))
    }

    /// False if another writer has taken this number.
    pub async fn write(&self, number: u64, line: &Line) -> Result<bool, EngineError> {
        if self.store.create(self.path(number), json(&(self.writer, line))?).await? {
            return Ok(true);
        }
        let there: Option<(u64, Line)> = self.store.read(self.path(number)).await?;
        there.map(|(writer, _)| writer == self.writer).ok_or_else(|| self.store.damaged(&self.path(number)))
    }

    /// Every line from `start` on, and before `end`.
    pub async fn read(&self, start: u64, end: u64) -> Result<Vec<Line>, EngineError> {
        let (mut lines, mut window) = (Vec::<Line>::new(), WINDOW.0);
        loop {
            let next = start + lines.len() as u64;
            let wanted = (next..end.min(next + window))
                .map(|number| self.store.read::<(u64, Line)>(self.path(number)));
            lines.extend(try_join_all(wanted).await?.into_iter().map_while(|found| Some(found?.1)));
            if start + (lines.len() as u64) < next + window || lines.last().is_some_and(Line::is_last) {
                return Ok(lines);
            }
            window = WINDOW.1;
        }
    }

    /// Adds `line` after whatever is there, unless the journal has ended. Returns every line from `start` on.
    pub async fn take_over(&self, start: u64, line: Line) -> Result<Vec<Line>, EngineError> {
        let mut lines = Vec::new();
        loop {
            lines.extend(self.read(start + lines.len() as u64, u64::MAX).await?);
            if lines.last().is_some_and(Line::is_last) {
                return Ok(lines);
            }
            if self.write(start + lines.len() as u64, &line).await? {
                lines.push(line);
                return Ok(lines);
            }
        }
    }

    fn record_path(&self, key: Digest) -> String {
        place(&format!("calls/{}", self.archive), key)
    }

    pub async fn recorded(&self, key: Digest) -> Result<Option<Recorded>, EngineError> {
        self.store.read(self.record_path(key)).await
    }

    /// The first reply to a request stays, as it does in the archive.
    pub async fn record(&self, key: Digest, recorded: &Recorded) -> Result<(), EngineError> {
        self.store.create(self.record_path(key), json(recorded)?).await.map(drop)
    }

    fn claim_path(&self, key: Digest) -> String {
        place(&format!("claims/{}", self.archive), key)
    }

    /// Whether this job is the one to send a request. A later delivery inherits the claims of the first.
    pub async fn claim(&self, key: Digest) -> Result<bool, EngineError> {
        Ok(self.store.create(self.claim_path(key), json(&self.name)?).await?
            || self.store.read::<String>(self.claim_path(key)).await?.as_ref() == Some(&self.name))
    }

    pub async fn disclaim(&self, key: Digest) -> Result<(), EngineError> {
        self.store.remove(self.claim_path(key)).await
    }

    /// What `lines`, of which the first has the number `start`, come to. The last line of all is never billed.
    pub async fn statement(&self, start: u64, lines: &[Line]) -> Result<Statement, EngineError> {
        let is_over = lines.last().is_some_and(Line::is_last);
        let (mut open, mut answered) = (BTreeMap::new(), Vec::new());
        for (number, line) in (start..).zip(lines) {
            match *line {
                // Only a free call can be in flight while its rollout asks for money.
                Line::Sent { role, usd } if usd > 0.0 || is_over => drop(open.insert(number, (role, usd))),
                Line::Refused { ticket } => drop(open.remove(&ticket)),
                Line::Answered { ticket, role, key, owner, spend } => {
                    open.remove(&ticket);
                    answered.push(async move {
                        // Without its body it is still billed, and only cannot be replayed.
                        let body = self.recorded(key).await?.map(|it| it.body).unwrap_or_default();
                        Ok::<_, EngineError>((role, key, Recorded { owner, body, spend }))
                    });
                }
                _ => {}
            }
        }
        let end = start + lines.len() as u64 - u64::from(is_over);
        Ok(Statement { end, answered: try_join_all(answered).await?, lost: open.into_values().collect() })
    }
}

#[cfg(test)]
mod tests {
    use lorimer_core::config::ClusterSettings;

    use super::*;

    #[tokio::test]
    async fn a_second_writer_shuts_out_the_first_and_what_was_in_flight_is_billed_as_lost() {
        let folder = tempfile::tempdir().unwrap();
        let settings =
            ClusterSettings { store: format!("file://{}", folder.path().display()), ..Default::default() };
        let store = Store::open(&settings).await.unwrap();
        let [first, second, driver] = [(); 3].map(|()| Journal::new(&store, Digest::default(), "errand"));
        let (role, key, spend) = (Role::Main, Digest::default(), Spend { usd: 0.25, ..Spend::default() });
        let sent = Line::Sent { role, usd: 2.0 };
        let answered = Line::Answered { ticket: 1, role, key, owner: key, spend };
        let lines =
            [Line::Begun, sent.clone(), sent.clone(), answered, sent.clone(), Line::Refused { ticket: 4 }];
        for (number, line) in (0..).zip(&lines) {
            assert!(first.write(number, line).await.unwrap());
        }
        assert!(first.write(5, &lines[5]).await.unwrap(), "a repeated write is still its own");

        assert_eq!(second.take_over(0, Line::Begun).await.unwrap().len(), 7);
        assert!(!first.write(6, &sent).await.unwrap());
        let all = driver.take_over(0, Line::Closed).await.unwrap();
        assert!(!second.write(7, &sent).await.unwrap());
        assert_eq!(first.take_over(0, Line::Begun).await.unwrap(), all);

        let statement = driver.statement(0, &all).await.unwrap();
        assert_eq!((statement.usd(), statement.lost.len(), statement.end), (2.25, 1, 7));
        let rest = driver.take_over(statement.end, Line::Closed).await.unwrap();
        assert_eq!(driver.statement(statement.end, &rest).await.unwrap().usd(), 0.0);
    }
}
