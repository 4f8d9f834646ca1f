use lorimer_gateway::{CallError, Stop};
use lorimer_testkit::{Act, Protocol};
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn a_key_that_a_server_repeats_goes_no_further() {
    let escaped = format!(r#"{{"error": {{"message": "bad {}"}}}}"#, KEY.replace('/', "\\/"));
    let acts = [
        Act::tool("weather", json!({"city": KEY})).saying(format!("It is {KEY}.")).thinking(KEY),
        Act::status(400, &escaped),
        Act::status(200, &escaped),
        Act::status(401, format!("<p>{KEY}</p>")),
        Act::status(200, json!({"echo": KEY})),
    ];
    for act in acts {
        for (protocol, path, body) in fronts(json!({"stream": true})) {
            let server = in_turn([act.clone()]);
            let rig = Rig::new(&server, protocol, "retries = 0");
            // The stream splits the key between two chunks.
            let proxied = rig.guest().await.post(path, &body).await;
            let direct = rig.session.call(&ask("a")).await;
            for text in [format!("{proxied:?}"), format!("{direct:?}")] {
                assert_says(&text, "[key removed]");
            }
            let kept = (rig.ledger.records(), rig.session.tracer().events(), rig.gateway.take_warnings());
            let everything = format!("{proxied:?} {direct:?} {kept:?} {:?}", rig.session.failure());
            assert!(!everything.contains("for-tests-0123456789"), "{everything}");
        }
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = in_turn([Act::text("thanks")]);
    let server = in_turn([Act::status(307, "").header("location", elsewhere.url() + "/messages")]);
    let outcome = Rig::new(&server, Protocol::Messages, "").session.call(&ask("a")).await;
    assert!(matches!(outcome, Err(CallError::Stop(Stop::Auth(_)))));
    assert_eq!(elsewhere.received(), 0);
}
