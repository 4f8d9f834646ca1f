//! The official Python clients, through the proxy, against each provider.

use lorimer_testkit::{Act, Protocol, Server, python_env};
use serde_json::json;

use crate::rig::*;

const TABLES: [&str; 4] = ["chat", "responses", "messages", "gemini"];

#[tokio::test]
#[ignore = "needs Python packages"]
async fn the_official_clients_work_with_every_provider() {
    let environment = python_env();
    let server = Server::start(|seen| match seen.tool_results()[..] {
        _ if seen.last_user() == "overflow" => error(400, "maximum context length exceeded"),
        _ if seen.is_plain() => Act::text("ready"),
        _ if seen.system != "Be brief." => error(400, "the system prompt is missing"),
        [] => {
            let calls = ["Oslo", "Lima"].map(|city| (&seen.tools[0], json!({"city": city})));
            Act::tools(calls).saying("Looking.").thinking("sig==").usage(11, 7)
        }
        _ if !seen.body.to_string().contains("sig==") => error(400, "the signature is missing"),
        ref results => Act::text(format!("{}: {} ✓", seen.model, results.join(", "))).usage(13, 5),
    });
    let mut toml = server.model_toml("main", Protocol::Chat) + PRICE;
    for (table, protocol) in TABLES.into_iter().zip(Protocol::ALL) {
        toml += &(server.model_toml(table, protocol) + PRICE + "for_harness = true\n");
    }
    let rig = Rig::of(&toml, None);
    let guest = rig.guest().await;

    let mut python = tokio::process::Command::new(environment.join("bin/python"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gateway/clients.py")).args(TABLES);
    let output = python.env_clear().envs(guest.pass.env()).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    // Three protocols on four providers, streamed and not, in two steps. Each of the two overflows adds a plain request.
    let spend = rig.session.tally().spend;
    assert_eq!(
        (server.answered(), spend.calls, spend.input_tokens, spend.output_tokens),
        (50, 48, 24 * 24, 24 * 12)
    );
}
