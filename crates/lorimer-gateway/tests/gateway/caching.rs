//! Prompt caching, as the scripted provider counts it.

use lorimer_core::chat::{Message, Request, Usage};
use lorimer_testkit::{Act, Protocol};
use serde_json::json;

use crate::rig::*;

/// Each model to which marks matter, in the protocol that carries them.
const MARKED: [(Protocol, &str); 3] = [
    (Protocol::Messages, "claude-sonnet-5-6"),
    (Protocol::Chat, "anthropic/claude-sonnet-5.6"),
    (Protocol::Responses, "gpt-6.2-sol"),
];

/// 2,000 tokens.
fn long(word: &str) -> String {
    format!("{word:4}").repeat(2000)
}

async fn usage(rig: &Rig, messages: Vec<Message>) -> Usage {
    rig.session.call(&Request::new(messages)).await.unwrap().usage.unwrap()
}

#[tokio::test]
async fn each_step_of_an_agent_reads_all_that_the_last_one_sent_and_the_saving_is_counted() {
    for (protocol, name) in MARKED {
        // More blocks in one step than Anthropic looks back over.
        let server = in_turn([Act::tools((0..15).map(|city| ("weather", json!({"city": city}))))]);
        let rig = Rig::named(&server, protocol, name, "");
        let mut request =
            with_tool(Request::new(vec![Message::system("Be brief."), Message::user(long("a"))]));
        let mut earlier = 0;
        for _ in 0..4 {
            let usage = rig.step(&mut request).await.usage.unwrap();
            assert_eq!(usage.cached_tokens, std::mem::replace(&mut earlier, usage.input_tokens), "{name}");
        }
        let spend = rig.session.tally().spend;
        let uncached = (2.0 * spend.input_tokens as f64 + 10.0 * spend.output_tokens as f64) / 1e6;
        assert_near(spend.usd + spend.cache_saved_usd, uncached);
        assert!(spend.cache_saved_usd > 0.0 && server.rejections().is_empty());
    }
}

#[tokio::test]
async fn single_calls_share_their_system_prompt_and_pay_to_cache_nothing_else() {
    for (protocol, name) in MARKED {
        let server = in_turn([Act::text("a")]);
        let rig = Rig::named(&server, protocol, name, "");
        for (task, read, written) in [("one", 0, 2000), ("two", 2000, 0)] {
            let usage = usage(&rig, vec![Message::system(long("rule")), Message::user(long(task))]).await;
            assert_eq!((usage.cached_tokens, usage.cache_write_tokens), (read, written), "{name}");
        }
    }
}

#[tokio::test]
async fn examples_are_cached_once_they_are_seen_to_recur() {
    for (protocol, name) in MARKED {
        let server = in_turn([Act::text("a")]);
        let rig = Rig::named(&server, protocol, name, "");
        for (task, read, written) in [("1", 0, 0), ("2", 0, 0), ("3", 0, 2000), ("4", 2000, 0)] {
            let usage =
                usage(&rig, vec![Message::user(long("e.g.")), Message::assistant("b"), Message::user(task)])
                    .await;
            assert_eq!((usage.cached_tokens, usage.cache_write_tokens), (read, written), "{name}");
        }
    }
}

#[tokio::test]
async fn a_translated_client_is_cached_too_and_the_user_can_turn_it_off() {
    for (settings, cached) in [("", 2000), ("prompt_caching = false", 0)] {
        let server = in_turn([Act::text("a")]);
        let rig = Rig::named(&server, Protocol::Messages, "claude-sonnet-5-6", settings);
        let guest = rig.guest().await;
        for task in ["one", "two"] {
            guest.post("responses", &json!({"instructions": long("rule"), "input": task})).await;
        }
        assert_eq!(rig.session.tally().spend.cached_tokens, cached);
    }
}

#[tokio::test]
async fn a_server_that_rejects_cache_marks_gets_none() {
    let server =
        lorimer_testkit::Server::start(|seen| match seen.body.to_string().contains("cache_control") {
            true => error(400, "system.0.cache_control: Extra inputs are not permitted"),
            false => Act::text("a"),
        });
    let rig = Rig::new(&server, Protocol::Messages, "");
    for task in ["one", "two"] {
        usage(&rig, vec![Message::system("Be brief."), Message::user(task)]).await;
    }
    assert_eq!(server.received(), 3);
}
