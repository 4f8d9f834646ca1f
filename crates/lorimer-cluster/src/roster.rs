//! Who is there. A driver posts a notice for each of its queues, and a worker a card that says which it serves.
//!
//! Both are rewritten every few seconds, and their age is read from the store's clock, so the machines' need not agree.
//! Any version must be able to read a card, and a notice's `version`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use lorimer_core::Digest;
use lorimer_core::text::count;
use lorimer_engine::EngineError;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::VERSION;
use crate::store::{Store, json};

pub const ROUND: Duration = Duration::from_secs(1);
const GONE_SECONDS: i64 = 15;
const FORGOTTEN_SECONDS: i64 = 3600;
const NOTICES: &str = "notices";
const WORKERS: &str = "workers";

/// What a worker needs for one queue's jobs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Notice {
    pub version: String,
    #[serde(rename = "shipment")]
    pub project_bundle: Digest,
    pub place: Place,
    pub runs_code: bool,
    /// The user has allowed code to run outside a sandbox.
    pub no_sandbox: bool,
    /// An agent CLI's name, and its build.
    pub cli: Option<(String, Digest)>,
}

/// The kind of sandbox that a queue's work needs.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Anywhere,
    Bubblewrap,
    Container,
}

/// What a worker says of itself: what it can run, and which queues it serves.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Card {
    pub name: String,
    pub(crate) version: String,
    /// None while it drains.
    pub(crate) jobs: usize,
    pub(crate) abilities: Vec<String>,
    pub(crate) namespace_id: String,
    pub(crate) serving: BTreeSet<String>,
    /// By queue, with the reason.
    pub(crate) refused: BTreeMap<String, String>,
}

impl Card {
    pub fn is_compatible(&self) -> bool {
        self.version == VERSION
    }

    pub fn describe(&self) -> String {
        match self.is_compatible() {
            true => format!(
                "{} takes {} at once, with {}",
                self.name,
                count(self.jobs, "rollout"),
                self.abilities.join(", ")
            ),
            false => format!("{}: {}", self.name, other_version(&self.version, VERSION)),
        }
    }

    /// For one that shares our store and not our queues.
    pub(crate) fn disown(&mut self) {
        let reason = "it uses another Temporal server or namespace than the command";
        self.refused
            .extend(std::mem::take(&mut self.serving).into_iter().map(|queue| (queue, reason.to_owned())));
    }

    /// Named by its content, so that a reader fetches only what has changed.
    fn path(&self) -> Result<String, EngineError> {
        Ok(format!("{WORKERS}/{}", Digest::of([json(self)?])))
    }

    pub(crate) async fn take_down(&self, store: &Store) -> Result<(), EngineError> {
        store.remove(self.path()?).await
    }
}

pub fn other_version(worker: &str, driver: &str) -> String {
    format!("it runs Lorimer {worker}, and the command runs {driver}. Install the same on both")
}

impl Notice {
    pub async fn post(&self, store: &Store, queue: &str) -> Result<(), EngineError> {
        store.write(format!("{NOTICES}/{queue}"), json(self)?).await
    }

    pub async fn take_down(store: &Store, queue: &str) -> Result<(), EngineError> {
        store.remove(format!("{NOTICES}/{queue}")).await
    }
}

/// What was last read, by name.
#[derive(Default)]
pub struct Board(BTreeMap<String, Value>);

impl Board {
    pub async fn workers(&mut self, store: &Store) -> Result<Vec<Card>, EngineError> {
        self.refresh(store, WORKERS, "clock".into(), Vec::new()).await?;
        let cards = self.0.values().filter_map(|card| Card::deserialize(card).ok());
        // A card that has just changed may be there twice.
        Ok(cards.map(|card| (card.name.clone(), card)).collect::<BTreeMap<_, _>>().into_values().collect())
    }

    /// Posts a worker's card, and returns the notices by queue.
    pub async fn notices(
        &mut self,
        store: &Store,
        card: &Card,
    ) -> Result<&BTreeMap<String, Value>, EngineError> {
        self.refresh(store, NOTICES, card.path()?, json(card)?).await?;
        Ok(&self.0)
    }

    /// Writing `own` tells the time.
    async fn refresh(
        &mut self,
        store: &Store,
        folder: &str,
        own: String,
        bytes: Vec<u8>,
    ) -> Result<(), EngineError> {
        store.write(own.clone(), bytes).await?;
        let now = store.written(own.clone()).await?.ok_or_else(|| store.damaged(&own))?;
        let mut fresh = BTreeSet::new();
        for object in store.list(folder).await? {
            match now - object.written {
                ..=GONE_SECONDS => drop(fresh.insert(object.name)),
                FORGOTTEN_SECONDS.. => store.remove(format!("{folder}/{}", object.name)).await?,
                _ => {}
            }
        }
        self.0.retain(|name, _| fresh.remove(name));
        let read = |name: String| async move {
            Ok::<_, EngineError>(
                store.read(format!("{folder}/{name}")).await?.map(|value: Value| (name, value)),
            )
        };
        let new: Vec<_> = stream::iter(fresh).map(read).buffer_unordered(32).try_collect().await?;
        self.0.extend(new.into_iter().flatten());
        Ok(())
    }
}
