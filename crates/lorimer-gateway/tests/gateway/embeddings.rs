use lorimer_core::config::Config;
use lorimer_core::spend::Role;
use lorimer_core::toml_file::TomlFile;
use lorimer_core::trace::Event;
use lorimer_gateway::{CallError, Stop};
use lorimer_testkit::{Act, Protocol, Server};
use serde_json::{Value, json};

use crate::rig::*;

fn vectors(protocol: Protocol) -> Act {
    let body = match protocol {
        Protocol::Gemini => {
            json!({"embeddings": [{"values": [1.0]}, {"values": [-2.0]}], "usageMetadata": {"promptTokenCount": 7}})
        }
        _ => json!({
            "data": [{"index": 1, "embedding": [-2.0]}, {"index": 0, "embedding": [1.0]}],
            "usage": {"prompt_tokens": 7},
        }),
    };
    Act::status(200, body)
}

fn settings(server: &Server, protocol: Protocol) -> String {
    [server.model_toml("main", Protocol::Chat), server.model_toml("embedding", protocol)].join(PRICE) + PRICE
}

fn two() -> Value {
    json!({"model": "a-dearer-model", "input": ["cat", "dog"], "dimensions": 1})
}

#[tokio::test]
async fn embeddings_come_from_the_declared_model_and_are_billed_once() {
    for (protocol, path) in [
        (Protocol::Responses, "/v1/embeddings"),
        (Protocol::Gemini, "/v1/models/scripted-embedding:batchEmbedContents"),
    ] {
        let server = in_turn([error(503, "down"), vectors(protocol)]);
        let mut rig = Rig::of(&settings(&server, protocol), Some(1.0));
        let (status, reply) = rig.guest().await.post("embeddings", &two()).await;
        assert_eq!((status, &reply["data"][1]["embedding"]), (200, &json!([-2.0])), "{reply}");
        let seen = &server.seen()[1];
        assert_eq!((&*seen.path, &*seen.model), (path, "scripted-embedding"));
        assert_near(rig.session.tally().spend.usd, 7.0 / 1000.0);
        assert!(
            matches!(&rig.session.tracer().events()[..], [Event::Note { value, .. }] if value["tokens"] == 7)
        );

        rig.session = session(&rig.gateway, "task", "candidate");
        let (_, reply) =
            rig.guest().await.post("embeddings", &with(two(), json!({"encoding_format": "base64"}))).await;
        assert_eq!((&reply["data"][0]["embedding"], server.received()), (&json!("AACAPw=="), 2));
        assert_near(rig.ledger.billed(), 7.0 / 1000.0);
    }
}

#[tokio::test]
async fn an_embedding_meets_the_cap_and_an_outage_like_any_call() {
    let server = in_turn([Act::status(200, json!({"data": [{"embedding": [1.0]}]}))]);
    let toml = settings(&server, Protocol::Chat) + "retries = 0";
    let rig = Rig::of(&toml, Some(0.01));
    assert_eq!(rig.guest().await.post("embeddings", &two()).await.0, 402);
    assert_eq!((rig.session.failure(), server.received()), (Some(Stop::Budget.into()), 0));

    let rig = Rig::of(&toml, None);
    assert_eq!(rig.guest().await.post("embeddings", &two()).await.0, 503);
    assert!(
        matches!(rig.session.failure(), Some(CallError::Outage(why)) if why.contains("one vector for each"))
    );
    assert_eq!(rig.guest().await.post("embeddings", &json!({"input": [{}]})).await.0, 400);
    assert!(rig.gateway.probe("embedding", false, None).await.is_ok());
}

#[tokio::test]
async fn the_embedding_model_must_be_declared_and_is_part_of_a_rollouts_identity() {
    let server = in_turn([vectors(Protocol::Chat)]);
    let without = Rig::new(&server, Protocol::Chat, "");
    assert_says(without.guest().await.post("embeddings", &two()).await.1, "Add [models.embedding]");
    let main = server.model_toml("main", Protocol::Chat) + PRICE;
    // The catalog knows this one's price, so it can be capped.
    let with =
        Rig::of(&format!("{main}[models.embedding]\nmodel = 'openai/text-embedding-3-small'"), Some(1.0));
    assert_ne!(with.gateway.identity(Role::Main), without.gateway.identity(Role::Main));
    for (lines, problem) in [
        ("model = 'anthropic/a'", "gives no embeddings"),
        ("model = 'openai/a'\nfallbacks = ['main']", "mixes"),
    ] {
        let file =
            TomlFile::from_bytes("lorimer.toml", format!("{main}[models.embedding]\n{lines}").as_bytes());
        assert_says(Config::parse(file.unwrap(), std::env::temp_dir()).unwrap_err(), problem);
    }
}
