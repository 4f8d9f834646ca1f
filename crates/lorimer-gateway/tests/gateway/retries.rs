use std::sync::Mutex;
use std::time::Duration;

use futures::future::join_all;
use lorimer_gateway::{CallError, Stop};
use lorimer_testkit::{Act, Protocol, Server};
use serde_json::json;

use crate::rig::*;

fn with_spare(first: &Server, spare: &Server) -> Rig {
    let main = first.model_toml("main", Protocol::Chat) + "fallbacks = [\"spare\"]\n";
    Rig::of(&(main + &spare.model_toml("spare", Protocol::Messages)), None)
}

#[tokio::test]
async fn passing_errors_are_retried_twice_and_cost_nothing() {
    for status in [408, 409, 500, 503, 529] {
        let server = in_turn([
            error(status, "busy"),
            error(status, "busy"),
            Act::text("ok").usage(1, 1),
            error(status, "busy"),
        ]);
        let rig = Rig::new(&server, Protocol::Chat, "");
        assert_eq!(rig.say("a").await, "ok");
        assert!(matches!(rig.session.call(&ask("b")).await, Err(CallError::Outage(_))));
        assert_eq!((server.received(), rig.session.tally().spend.calls), (6, 1));
        assert_near(rig.ledger.billed(), 0.003);
    }
}

#[tokio::test]
async fn the_servers_word_on_retrying_overrides_its_status() {
    let server = in_turn([
        error(400, "odd").header("x-should-retry", true),
        error(500, "no").header("x-should-retry", false),
    ]);
    let outcome = Rig::new(&server, Protocol::Chat, "").session.call(&ask("a")).await;
    assert!(matches!(outcome, Err(CallError::Outage(_))));
    assert_eq!(server.received(), 2);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_stall_a_cut_and_garbage_are_retried_and_stay_on_the_bill() {
    let each = Protocol::ALL
        .into_iter()
        .flat_map(|protocol| [Act::Stall, Act::Cut, Act::Garbage].map(|act| (protocol, act)));
    join_all(each.map(|(protocol, act)| async move {
        let server = in_turn([act, Act::text("ok").usage(1, 1)]);
        let rig = Rig::new(&server, protocol, "timeout_seconds = 2\nmax_tokens = 100");
        assert_eq!(rig.say("a").await, "ok");
        assert_eq!(rig.ledger.lost(), server.received() as u64 - 1);
        assert!(rig.gateway.spent() > 0.2 && rig.session.waited() > Duration::ZERO);
        assert_near(rig.gateway.spent(), rig.ledger.billed());
    }))
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_reply_may_take_longer_than_the_timeout_while_it_keeps_coming() {
    join_all(Protocol::ALL.map(|protocol| async move {
        // Each protocol's stream has five events or more.
        let both = ["Oslo", "Lima"].map(|city| ("weather", json!({"city": city})));
        let server = in_turn([Act::tools(both).saying("Looking.").slowly(Duration::from_millis(700))]);
        let rig = Rig::new(&server, protocol, "timeout_seconds = 3\nretries = 0");
        assert_eq!(rig.say("a").await, "Looking.");
        assert!(calls(&rig.session)[0].millis > 3000 && rig.ledger.lost() == 0);
    }))
    .await;
}

#[tokio::test]
async fn an_error_in_a_stream_is_retried_only_if_its_vendor_says_so_and_is_free_before_any_output() {
    let start = json!({"type": "message_start", "message": {}});
    let output =
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}});
    let failure = |kind: &str| json!({"type": "error", "error": {"type": kind, "message": "No."}});
    for (events, tries, lost) in [
        (vec![start.clone(), failure("overloaded_error")], 2, 0),
        (vec![start.clone(), output, failure("api_error")], 2, 2),
        (vec![start, failure("permission_error")], 1, 0),
    ] {
        let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
        let server = in_turn([Act::status(200, stream)]);
        let rig = Rig::new(&server, Protocol::Messages, "retries = 1");
        rig.session.call(&ask("a")).await.unwrap_err();
        assert_eq!((server.received(), rig.ledger.lost()), (tries, lost));
        assert_eq!(rig.gateway.take_warnings().concat().contains("lost a reply"), lost > 0);
    }
}

#[tokio::test]
async fn a_server_that_is_down_is_a_free_outage() {
    // Bound and not listening, so the port is ours and refuses connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let rig = Rig::of(
        &format!("[models.main]\nmodel = \"openai/m\"\nbase_url = \"{url}\"\nretries = 0\n{PRICE}"),
        None,
    );
    let Err(CallError::Outage(story)) = rig.session.call(&ask("a")).await else { panic!() };
    assert_says(story, &format!("cannot connect to {url}"));
    assert_eq!(rig.ledger.billed(), 0.0);
}

#[tokio::test]
async fn lost_credit_a_bad_key_and_an_unknown_model_stop_at_once_and_for_good() {
    let quota = json!({"error": {"message": "You exceeded your quota.", "code": "insufficient_quota"}});
    let spend_limit = json!({"error": {"type": "rate_limit_error", "message": "No.", "details": {"error_code": "enforced_spend_limit_reached"}}});
    let violations = json!([{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]);
    let daily_quota =
        json!([{"error": {"code": 429, "message": "Quota.", "details": [{}, {"violations": violations}]}}]);
    for (act, credit, advice) in [
        (Act::status(429, quota), true, "Add credit"),
        (error(400, "Your credit balance is too low."), true, "Add credit"),
        (error(402, "pay").header("x-should-retry", true), true, "Add credit"),
        (error(400, "You have reached your specified API usage limits."), true, "raise the limit"),
        (Act::status(429, spend_limit), true, "raise the limit"),
        (Act::status(429, daily_quota), true, "wait for it to reset"),
        (error(401, "who?"), false, "Check the key in OPENAI_API_KEY"),
        (error(400, "API key not valid."), false, "Check the key"),
        (error(404, "no such model"), false, "Check `model` and `base_url`"),
    ] {
        let server = in_turn([act]);
        let rig = Rig::new(&server, Protocol::Chat, "");
        for text in ["a", "b"] {
            let Err(CallError::Stop(stop)) = rig.session.call(&ask(text)).await else { panic!("{advice}") };
            assert_eq!(matches!(stop, Stop::Credit(_)), credit);
            assert_says(stop, advice);
        }
        assert_eq!(server.received(), 1);
    }
}

#[tokio::test]
async fn a_request_that_is_rejected_while_a_plain_one_is_answered_is_not_sent_elsewhere() {
    let quoted = format!("1 validation error: {} 'what is my credit balance?'", "field ".repeat(50));
    for (act, overflow) in [
        (error(400, "messages must alternate"), false),
        (error(400, &quoted), false),
        (error(403, "Request blocked by the firewall"), false),
        (error(400, "This model's maximum context length is 8192 tokens."), true),
        (error(400, "prompt is too long: 250000 tokens > 200000 maximum"), true),
        (Act::status(413, "<html>too large</html>"), true),
    ] {
        let (first, spare) = (in_turn([act.clone(), Act::text("ready"), act]), in_turn([Act::text("spare")]));
        let outcome = with_spare(&first, &spare).session.call(&ask("a")).await;
        let Err(CallError::Rejected { context_overflow, .. }) = outcome else { panic!("{outcome:?}") };
        assert_eq!(
            (context_overflow, first.received(), spare.received()),
            (overflow, if overflow { 2 } else { 3 }, 0)
        );
    }
}

#[tokio::test]
async fn a_403_for_the_plain_request_too_is_about_the_key() {
    let server = in_turn([error(403, "Forbidden")]);
    let rig = Rig::new(&server, Protocol::Chat, "");
    for text in ["a", "b"] {
        let Err(CallError::Stop(stop)) = rig.session.call(&ask(text)).await else { panic!() };
        assert_says(stop, "Check the key");
    }
    assert_eq!(server.received(), 2);
}

#[tokio::test]
async fn a_fall_back_answers_and_the_trace_names_both_models() {
    for (act, tries) in [(error(503, "down"), 6), (error(401, "who?"), 1), (error(400, "over the limit"), 4)]
    {
        let (first, spare) = (in_turn([act]), in_turn([Act::text("spare")]));
        let rig = with_spare(&first, &spare);
        assert_eq!([rig.say("a").await, rig.say("b").await], ["spare", "spare"]);
        assert_eq!(first.received(), tries);
        let call = &calls(&rig.session)[1];
        assert_eq!(
            (&*call.model, call.attempted_models.concat()),
            ("anthropic/scripted-spare", "openai/scripted-main".into())
        );
        assert_eq!((call.usd, rig.session.tally().spend.unpriced_calls), (None, 2));
        let mut warnings = rig.gateway.take_warnings();
        warnings.retain(|warning| !warning.contains("rejected a request"));
        let [warning] = &warnings[..] else { panic!() };
        assert_says(warning, "fell back to anthropic/scripted-spare");
    }
}

#[tokio::test]
async fn a_fall_back_that_is_too_small_leaves_it_an_outage() {
    let (first, spare) = (in_turn([error(503, "down")]), in_turn([error(400, "prompt is too long")]));
    let Err(CallError::Outage(story)) = with_spare(&first, &spare).session.call(&ask("a")).await else {
        panic!()
    };
    assert_says(story, "down; then the request was rejected");
}

#[tokio::test]
async fn rate_limits_get_more_patience() {
    let server = in_turn([error(429, "slow down")]);
    let outcome = Rig::new(&server, Protocol::Chat, "").session.call(&ask("a")).await;
    assert!(matches!(outcome, Err(CallError::Outage(_))));
    assert_eq!(server.received(), 9);
}

#[tokio::test]
async fn a_rate_limit_halves_the_calls_in_flight() {
    // Eight calls are held, a ninth is refused once, and then nothing more is answered.
    let refused = Mutex::new(false);
    let server = Server::start(move |seen| match seen.last_user() {
        "ninth" if !std::mem::replace(&mut *refused.lock().unwrap(), true) => error(429, "slow down"),
        _ => Act::Stall,
    });
    let rig = Rig::new(&server, Protocol::Chat, "");
    let spawn = |text: &'static str| {
        let session = rig.session.clone();
        tokio::spawn(async move { session.call(&ask(text)).await })
    };
    let held: Vec<_> = (0..8).map(|_| spawn("held")).collect();
    until(|| server.received() == 8).await;
    let _ninth = spawn("ninth");
    until(|| server.received() == 9).await;
    for (ended, task) in held.iter().take(5).enumerate() {
        tokio::time::sleep(Duration::from_millis(30)).await;
        assert_eq!(server.received(), 9, "retried with {} in flight", 8 - ended);
        task.abort();
    }
    until(|| server.received() == 10).await;
}

#[tokio::test]
async fn concurrency_is_a_ceiling_and_a_stall_counts_as_waiting() {
    let server = Server::start(|_| Act::Stall);
    let rig = Rig::new(&server, Protocol::Chat, "concurrency = 3");
    let request = ask("a");
    tokio::select! {
        _ = join_all((0..10).map(|_| rig.session.call(&request))) => panic!("a stall was answered"),
        () = until(|| server.received() == 3 && rig.session.waited() > Duration::from_millis(100)) => {}
    }
    assert_eq!(rig.ledger.lost(), 3);
}
