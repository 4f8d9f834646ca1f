//! A service that is recorded: each request is sent once, and answered from the ledger ever after.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use axum::http::header::ACCEPT;
use axum::http::{HeaderValue, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use lorimer_core::Digest;
use lorimer_core::spend::{Role, Spend};
use serde::{Deserialize, Serialize};

use super::upstream::{Answered, Asked, Service};
use super::{Fate, Visitor};
use crate::ledger::wait_or_claim;
use crate::{LedgerError, Recorded, Settlement, lock};

/// A worker that has not recorded a reply by then is taken to be gone.
const LONGEST_CLAIM: Duration = Duration::from_secs(120);

/// A reply as the ledger keeps it, for good: add optional fields, and rename nothing.
#[derive(Serialize, Deserialize)]
struct Kept {
    status: u16,
    headers: Vec<(String, String)>,
    /// In Base64.
    body: String,
}

/// What one program has been answered so far. A read after a write, or a second look at a job's status, is
/// a new request although its words are the same.
#[derive(Default)]
pub(super) struct History(Mutex<Past>);

#[derive(Default)]
struct Past {
    /// For each service, its writes, sorted so that those made at once count the same in any order.
    writes: HashMap<Digest, Vec<Digest>>,
    repeats: HashMap<Digest, u64>,
}

/// Makes rollouts that ask the same thing at once take turns, so that only the first sends it.
#[derive(Default)]
pub(super) struct Turns(Mutex<HashMap<Digest, Weak<tokio::sync::Mutex<()>>>>);

impl Turns {
    async fn take(&self, key: Digest) -> tokio::sync::OwnedMutexGuard<()> {
        let turn = {
            let mut turns = lock(&self.0);
            turns.retain(|_, turn| turn.strong_count() > 0);
            let turn: Arc<_> = turns.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(key, Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }
}

/// The error is an outage, which is never recorded.
pub(super) async fn recall_or_send(
    visitor: &Visitor,
    service: &Service,
    asked: &Asked,
) -> Result<(Answered, Fate), String> {
    // Other headers hold dates and request ids, which would make every request a new one.
    let accept = asked.headers.get(ACCEPT).map_or(&[][..], HeaderValue::as_bytes);
    let (path, query) = (asked.url.path(), asked.url.query().unwrap_or_default());
    let words = [asked.method.as_str(), path, query].map(str::as_bytes);
    let content = Digest::of(words.into_iter().chain([accept, &asked.body]));
    let (request, key) = {
        let past = lock(&visitor.history.0);
        // A write is known by its own words, so that no order of writes sends one twice.
        let writes = past.writes.get(&service.recording).filter(|_| !asked.writes).into_iter().flatten();
        let request = Digest::of([service.recording, content].iter().chain(writes));
        let repeats = past.repeats.get(&request).copied().unwrap_or_default();
        (request, Digest::of([&request.0[..], &repeats.to_le_bytes()]))
    };

    let _turn = service.turns.take(key).await;
    let ledger = visitor.session.gateway().0.budget.ledger();
    let unrecorded =
        |error: LedgerError| format!("a call to the service `{}` was not recorded: {error}", service.name);
    let kept = wait_or_claim(ledger, key, LONGEST_CLAIM).await.map_err(unrecorded)?;
    let answer = match kept.and_then(|it| decode(&it.body)) {
        Some(answered) => (answered, Fate::Replayed),
        None => {
            let ticket = ledger.reserve(Role::Main, 0.0).map_err(unrecorded)?;
            let sent = service.send(asked).await;
            let settlement = sent.as_ref().map_or(Settlement::Refused, |answered| {
                let recorded =
                    Recorded { owner: service.recording, body: encode(answered), spend: Spend::default() };
                Settlement::Answered { key, recorded }
            });
            ledger.settle(ticket, settlement).map_err(unrecorded)?;
            if sent.is_err() {
                ledger.disclaim(key).map_err(unrecorded)?;
            }
            (sent?, Fate::Sent)
        }
    };
    let mut past = lock(&visitor.history.0);
    *past.repeats.entry(request).or_default() += 1;
    if asked.writes {
        let writes = past.writes.entry(service.recording).or_default();
        writes.push(content);
        writes.sort();
    }
    Ok(answer)
}

fn encode(answered: &Answered) -> String {
    let headers = answered.headers.iter();
    let headers =
        headers.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
    let body = BASE64_STANDARD.encode(&answered.body);
    serde_json::json!(Kept { status: answered.status.as_u16(), headers: headers.collect(), body }).to_string()
}

fn decode(text: &str) -> Option<Answered> {
    let Kept { status, headers, body } = serde_json::from_str(text).ok()?;
    let headers = headers.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)));
    let (status, body) = (StatusCode::from_u16(status).ok()?, BASE64_STANDARD.decode(body).ok()?);
    Some(Answered { status, headers: headers.collect(), body })
}
