use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures::future::join_all;
use lorimer_core::Digest;
use lorimer_core::chat::Request;
use lorimer_core::spend::Role;
use lorimer_gateway::{CallError, Cap, Ledger, LedgerError, MemoryLedger, Recorded, Settlement, Stop};
use lorimer_testkit::{Act, Protocol, Server};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::rig::*;

const OVER: CallError = CallError::Stop(Stop::Budget);

/// Each call's worst case is $1.
fn dollar_a_call(server: &Server) -> String {
    server.model_toml("main", Protocol::Chat) + "price = { input = 0.0, output = 1e4 }\nmax_tokens = 100"
}

#[tokio::test]
async fn a_restart_has_only_what_was_left() {
    let server = in_turn([Act::text("a").usage(1, 100)]);
    let cap = Cap { usd: Some(4.0), spent: 3.0 };
    let gateway = gateway(&dollar_a_call(&server), Arc::new(MemoryLedger::default()), cap).unwrap();
    let first = session(&gateway, "task", "rollout");
    first.call(&ask("a")).await.unwrap();
    assert_eq!(first.call(&ask("b")).await, Err(OVER));
    assert_eq!((gateway.spent(), server.received()), (4.0, 1));
    // The record is free, so it is served even with nothing left.
    session(&gateway, "task", "another").call(&ask("a")).await.unwrap();
}

#[tokio::test]
async fn calls_wait_for_room_and_stop_only_when_there_is_none() {
    let server = in_turn([Act::text("a").usage(1, 25).after(Duration::from_millis(2))]);
    let rig = Rig::of(&dollar_a_call(&server), Some(3.0));
    let request = ask("a");
    let outcomes = join_all((0..20).map(|_| rig.session.call(&request))).await;
    assert_eq!(outcomes.iter().filter(|outcome| **outcome == Err(OVER)).count(), 11);
    assert_eq!((rig.gateway.spent(), server.answered()), (2.25, 9));
}

#[tokio::test]
async fn what_is_set_aside_is_kept_until_it_is_given_back() {
    let server = in_turn([Act::text("a").usage(1, 100)]);
    let rig = Rig::of(&dollar_a_call(&server), Some(2.0));
    rig.gateway.set_aside(0.5);
    rig.say("a").await;
    assert_eq!(rig.session.call(&ask("b")).await, Err(OVER));
    rig.gateway.set_aside(0.0);
    rig.say("b").await;
}

#[tokio::test]
async fn a_cap_changes_nothing_that_is_sent_and_an_absurd_limit_is_the_requests_fault() {
    for protocol in Protocol::ALL {
        let server = in_turn([Act::text("a")]);
        let [free, rig] =
            [None, Some(100.0)].map(|usd| Rig::of(&(server.model_toml("main", protocol) + PRICE), usd));
        assert_eq!([free.say("a").await, rig.say("a").await], ["a", "a"]);
        assert_eq!(
            (server.seen()[0].limit(), &server.seen()[0].body),
            (Some(32_000), &server.seen()[1].body)
        );
        assert_eq!(free.gateway.identity(Role::Main), rig.gateway.identity(Role::Main));
        let outcome = rig.session.call(&Request { max_tokens: Some(u64::MAX), ..ask("b") }).await;
        assert!(matches!(outcome, Err(CallError::Rejected { .. })));
    }
}

#[tokio::test]
async fn a_server_that_counts_more_than_it_was_sent_is_allowed_for() {
    let server = in_turn([Act::text("a").usage(3000, 1).after(Duration::from_millis(2))]);
    let rig = Rig::of(&(server.model_toml("main", Protocol::Chat) + PRICE + "max_tokens = 10"), Some(10.0));
    let request = ask("a");
    join_all((0..30).map(|_| rig.session.call(&request))).await;
    assert_near(rig.gateway.spent(), 3.0 * 3.002);
    assert_says(rig.gateway.take_warnings().concat(), "more tokens than were sent");
}

#[tokio::test]
async fn under_five_dollars_even_the_first_calls_of_a_frontier_model_go_out_side_by_side() {
    for (protocol, name, together) in
        [(Protocol::Messages, "claude-opus-5-6", 6), (Protocol::Responses, "gpt-6.2-sol", 12)]
    {
        let server = Server::start(|_| Act::Stall);
        let rig = Rig::of(&server.named_toml("main", protocol, name), Some(5.0));
        let request = ask("a");
        tokio::select! {
            _ = join_all((0..16).map(|_| rig.session.call(&request))) => panic!("a stall was answered"),
            () = until(|| server.received() >= together) => {}
        }
        assert!(rig.ledger.billed() <= 5.0 && server.seen().iter().all(|seen| seen.limit() == Some(32_000)));
    }
}

#[derive(Default)]
struct FullDisk {
    reserves: AtomicBool,
}

impl Ledger for FullDisk {
    fn lookup(&self, _: Digest) -> Result<Option<Recorded>, LedgerError> {
        Ok(None)
    }

    fn reserve(&self, _: Role, _: f64) -> Result<u64, LedgerError> {
        self.reserves.load(SeqCst).then_some(0).ok_or(LedgerError("disk full".into()))
    }

    fn settle(&self, _: u64, _: Settlement) -> Result<(), LedgerError> {
        Err(LedgerError("disk full".into()))
    }
}

#[tokio::test]
async fn nothing_is_sent_or_returned_that_the_ledger_did_not_take() {
    let (server, ledger) = (in_turn([Act::text("a").usage(1, 1)]), Arc::new(FullDisk::default()));
    let gateway = gateway(&dollar_a_call(&server), ledger.clone(), Cap::default()).unwrap();
    for (sent, spent) in [(0, 0.0), (1, 1.0)] {
        let outcome = session(&gateway, "task", "rollout").call(&ask("a")).await;
        assert_eq!(outcome, Err(Stop::Ledger("disk full".into()).into()));
        assert_eq!((server.received(), gateway.spent()), (sent, spent));
        ledger.reserves.store(true, SeqCst);
    }
}

/// Checks the bill, with the tries in flight at their reservations, each time that it grows.
struct Watched(MemoryLedger, f64, AtomicBool);

impl Watched {
    fn check<T>(&self, outcome: T) -> T {
        self.2.fetch_or(self.0.billed() > self.1 + 1e-9, SeqCst);
        outcome
    }
}

impl Ledger for Watched {
    fn lookup(&self, key: Digest) -> Result<Option<Recorded>, LedgerError> {
        self.0.lookup(key)
    }

    fn reserve(&self, role: Role, usd: f64) -> Result<u64, LedgerError> {
        self.check(self.0.reserve(role, usd))
    }

    fn settle(&self, ticket: u64, outcome: Settlement) -> Result<(), LedgerError> {
        self.check(self.0.settle(ticket, outcome))
    }
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_cap_is_never_passed(
        usd in 0.0..25.0,
        protocol in prop::sample::select(&Protocol::ALL[..]),
        plans in prop::collection::vec((0..8u8, 0..1500usize, 1..400u64), 1..40),
    ) {
        // The dearest honest server: a token for each byte, and every token that it is allowed.
        let server = Server::start(|seen| {
            let dearest = Act::text("a").usage(seen.body.to_string().len() as u64, seen.limit().unwrap());
            match &seen.last_user()[..1] {
                "0" => error(500, "down"),
                "1" => Act::Cut,
                "2" => Act::Stall,
                "3" => Act::text("a").no_usage(),
                "4" => Act::text("a"),
                _ => dearest.after(Duration::from_millis(1)),
            }
        });
        let ledger = Arc::new(Watched(MemoryLedger::default(), usd, false.into()));
        let toml = server.model_toml("main", protocol) + PRICE + "retries = 0";
        let gateway = gateway(&toml, ledger.clone(), Cap { usd: Some(usd), spent: 0.0 }).unwrap();
        let session = &session(&gateway, "task", "rollout");
        let calls = plans.into_iter().map(|(kind, length, limit)| async move {
            let request = Request { max_tokens: Some(limit), ..ask(&format!("{kind}{}", "é".repeat(length))) };
            let patience = Duration::from_millis(if kind == 2 { 20 } else { 600_000 });
            let _ = tokio::time::timeout(patience, session.call(&request)).await;
        });
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(join_all(calls));
        prop_assert!(!ledger.2.load(SeqCst) && gateway.spent() <= usd);
        prop_assert!((gateway.spent() - ledger.0.billed()).abs() < 1e-9);
    }
}
