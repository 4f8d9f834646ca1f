use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::join_all;
use lorimer_core::Digest;
use lorimer_core::spend::{Role, Spend};
use lorimer_core::trace::Tracer;
use lorimer_gateway::{Cap, Ledger, LedgerError, Recorded, Session, Settlement};
use lorimer_testkit::{Act, Protocol, Server};

use crate::rig::*;

fn counter() -> Server {
    let next = AtomicUsize::new(1);
    Server::start(move |_| Act::text(next.fetch_add(1, Ordering::SeqCst).to_string()).usage(8, 1))
}

async fn say(session: &Session, texts: &[&str]) -> String {
    let mut replies = String::new();
    for text in texts {
        replies += &session.call(&ask(text)).await.unwrap().message.content;
    }
    replies
}

#[tokio::test]
async fn a_candidate_pays_only_from_its_first_new_request() {
    let server = counter();
    let rig = Rig::new(&server, Protocol::Chat, "");
    assert_eq!(say(&rig.session, &["a", "b"]).await, "12");
    let candidate = session(&rig.gateway, "task", "candidate");
    assert_eq!(say(&candidate, &["a", "c"]).await, "13");
    let tally = candidate.tally();
    assert_eq!((tally.spend.calls, tally.replayed_calls, tally.saved.usd), (2, 1, 0.01));
    assert_eq!(calls(&candidate).iter().map(|call| call.replayed).collect::<Vec<_>>(), [true, false]);
    assert_near(rig.gateway.spent(), 0.03);
    assert_eq!(say(&session(&rig.gateway, "another trial", "candidate"), &["a"]).await, "4");
}

#[tokio::test]
async fn a_resumed_rollout_repeats_no_call_and_is_not_a_replay() {
    let server = counter();
    let rig = Rig::new(&server, Protocol::Chat, "");
    assert_eq!(say(&rig.session, &["a", "a"]).await, "12");
    let toml = server.model_toml("main", Protocol::Chat) + PRICE;
    let resumed = session(&gateway(&toml, rig.ledger.clone(), Cap::default()).unwrap(), "task", "rollout");
    assert_eq!(say(&resumed, &["a", "a"]).await, "12");
    assert_eq!((resumed.tally(), server.received()), (rig.session.tally(), 2));
    assert_eq!(resumed.tracer().events(), rig.session.tracer().events());
}

#[tokio::test]
async fn identical_requests_sent_together_are_separate_samples() {
    let server = counter();
    let rig = Rig::new(&server, Protocol::Chat, "");
    let request = ask("a");
    let replies = join_all((0..5).map(|_| rig.session.call(&request))).await;
    let again = session(&rig.gateway, "task", "candidate");
    assert_eq!(join_all((0..5).map(|_| again.call(&request))).await, replies);
    assert_eq!((server.answered(), rig.ledger.records().len()), (5, 5));
}

#[tokio::test]
async fn an_outage_is_not_recorded_and_shifts_no_key() {
    let server = in_turn([error(503, "down"), Act::text("1"), Act::text("2")]);
    let rig = Rig::new(&server, Protocol::Chat, "retries = 0");
    rig.session.call(&ask("a")).await.unwrap_err();
    assert_eq!((rig.say("a").await, rig.session.failure()), ("1".into(), None));
    assert_eq!(say(&session(&rig.gateway, "task", "rollout"), &["a"]).await, "1");
}

#[tokio::test]
async fn a_sub_agent_has_its_own_trace_and_counts_in_its_parents_tally() {
    let server = counter();
    let rig = Rig::new(&server, Protocol::Chat, "");
    let child = rig.session.child(Tracer::default());
    let grandchild = child.child(Tracer::default());
    assert_eq!(
        [say(&rig.session, &["a"]).await, say(&child, &["a"]).await, say(&grandchild, &["a"]).await],
        ["1", "2", "3"]
    );
    let counts = [&rig.session, &child, &grandchild]
        .map(|session| (session.tally().spend.calls, calls(session).len()));
    assert_eq!(counts, [(3, 1), (2, 1), (1, 1)]);
}

/// Holds one record, in the form that the first release wrote, under its key of archive format 4.
struct OldArchive;

impl Ledger for OldArchive {
    fn lookup(&self, key: Digest) -> Result<Option<Recorded>, LedgerError> {
        assert_eq!(
            key.to_string(),
            "e477d74b2e2579679560ac660ddf86e4",
            "archives hold these keys, so how they are made must not change"
        );
        let body = r#"{"version":1,"model":"m","reply":{"message":{"role":"assistant","content":"old"},"usage":null},"millis":1}"#;
        Ok(Some(Recorded { owner: Digest::default(), body: body.into(), spend: Spend::default() }))
    }

    fn reserve(&self, _: Role, _: f64) -> Result<u64, LedgerError> {
        Err(LedgerError("the record was not used".into()))
    }

    fn settle(&self, _: u64, _: Settlement) -> Result<(), LedgerError> {
        Ok(())
    }
}

#[tokio::test]
async fn old_records_are_still_found_and_read() {
    let toml = format!("[models.main]\nmodel = 'openai/m'\nbase_url = 'https://model.invalid/v1'\n{PRICE}");
    let gateway = gateway(&toml, Arc::new(OldArchive), Cap::default()).unwrap();
    assert_eq!(say(&session(&gateway, "task", "rollout"), &["a"]).await, "old");
}
