use std::sync::Arc;

use lorimer_core::spend::Role;
use lorimer_core::trace::Tracer;
use lorimer_core::{Digest, InputError};
use lorimer_gateway::{CallError, Cap, Gateway, MemoryLedger, Scope, Stop};
use lorimer_testkit::{Act, Protocol, Server};

use crate::rig::*;

/// With a dollar cap and no keys. Nothing is sent.
fn keyless(settings: &str) -> Result<Gateway, InputError> {
    let config = config(&format!("[models.main]\n{settings}"));
    Gateway::with_keys(&config, Arc::new(MemoryLedger::default()), Cap { usd: Some(1.0), spent: 0.0 }, |_| {
        None
    })
}

#[test]
fn bad_settings_name_their_line_and_their_remedy() {
    for (settings, line, advice) in [
        ("model = \"openai/gpt-4o\"", 2, "export OPENAI_API_KEY"),
        ("model = \"gemini/g\"", 2, "export GEMINI_API_KEY"),
        ("model = \"anthropic/c\"\napi_key_env = \"MINE\"", 3, "export MINE"),
        ("model = \"openai/unheard-of\"\nbase_url = \"http://localhost:1\"", 2, "add price ="),
        ("model = \"openai/m\"\nbase_url = \"http://localhost:port\"", 3, "invalid port"),
        ("model = \"openai/m\"\nbase_url = \"http://me:hunter2@localhost\"", 3, "api_key_env"),
    ] {
        let error = keyless(settings).err().unwrap();
        assert_eq!(error.line, Some(line), "{error}");
        assert!(!error.to_string().contains("hunter2"));
        assert_says(error, advice);
    }
}

#[test]
fn a_known_name_has_its_price_on_any_server_and_a_local_model_is_free() {
    let price = |settings: &str| {
        keyless(settings).unwrap().price(Role::Judge).map(|price| (price.input, price.output))
    };
    let served = "model = \"openai/gpt-4o\"\nbase_url = \"http://localhost:1\"\n";
    assert_eq!(price(served), Some((2.5, 10.0)));
    assert_eq!(price(&format!("{served}{PRICE}")), Some((1000.0, 2000.0)));
    assert_eq!(price("model = \"local/any\""), Some((0.0, 0.0)));
}

#[test]
fn current_models_have_their_cache_rates_under_any_resellers_name() {
    let price = |settings: &str| {
        keyless(&format!("{settings}\nbase_url = 'http://localhost:1'")).unwrap().price(Role::Main).unwrap()
    };
    for model in [
        "anthropic/claude-opus-5-6",
        "anthropic/claude-sonnet-5-6",
        "anthropic/claude-haiku-5-5",
        "anthropic/claude-fable-5-2",
        "anthropic/claude-mythos-5-2",
        "anthropic/anthropic.claude-sonnet-5-6",
        "openai/anthropic/claude-sonnet-5-6",
        "openai/gpt-5.6-sol",
        "openai/gpt-6.1-terra",
        "openai/gpt-6.2-sol",
        "openai/gpt-6.3-astra",
        "gemini/gemini-3.8-flash",
        "gemini/gemini-4-neon",
    ] {
        let price = price(&format!("model = '{model}'"));
        assert!(price.cached_input.unwrap() <= price.input / 4.0 && price.output > price.input, "{model}");
    }
    // A price of the user's that leaves the cache out keeps the vendor's ratios.
    let own = price("model = 'anthropic/claude-sonnet-5-6'\nprice = { input = 4, output = 20 }");
    assert_eq!((own.cached_input, own.cache_write), (Some(0.2), Some(5.0)));
    assert_says(
        keyless("model = 'openai/new'\nbase_url = 'http://localhost:1'").err().unwrap(),
        "cached_input",
    );
}

#[test]
fn identity_follows_what_shapes_replies_and_nothing_else() {
    let identity = |url: &str, more: &str| {
        let toml = format!("[models.main]\nmodel = \"openai/m\"\nbase_url = \"{url}\"\n{more}");
        Rig::of(&toml, None).gateway.identity(Role::Main)
    };
    let (url, other) = ("http://127.0.0.1:1/v1", "\nmodel = \"local/o\"\n");
    let plain = identity(url, "");
    assert_eq!(identity("http://127.0.0.1:1/v1/", ""), plain);
    for elsewhere in ["http://127.0.0.1:2/v1", "http://127.0.0.1:1/v1?deployment=b"] {
        assert_ne!(identity(elsewhere, ""), plain, "{elsewhere}");
    }
    for same in
        [PRICE, "retries = 9", "api_key_env = \"K\"", "concurrency = 2", &format!("[models.editor]{other}")]
    {
        assert_eq!(identity(url, same), plain, "{same}");
    }
    let fallback = format!("fallbacks = [\"o\"]\n[models.o]{other}");
    let named = format!("[models.o]{other}for_harness = true");
    let added = ["effort = 'low'", "headers = { x-team = 'a' }", "extra_body = { top_k = 7 }"];
    for different in ["temperature = 0.0", "max_tokens = 9", "api = \"responses\"", &fallback, &named]
        .into_iter()
        .chain(added)
    {
        assert_ne!(identity(url, different), plain, "{different}");
    }
}

#[tokio::test]
async fn a_caller_gets_only_the_models_declared_for_it() {
    let server = Server::start(|seen| Act::text(&seen.model));
    let tables = ["main", "editor", "small"].map(|table| server.model_toml(table, Protocol::Chat) + PRICE);
    let rig = Rig::of(&(tables.concat() + "for_harness = true"), None);
    for (role, name, answered_by) in [
        (Role::Main, "small", "scripted-small"),
        (Role::Main, "scripted-small", "scripted-small"),
        (Role::Main, "editor", "scripted-main"),
        (Role::Main, "scripted-editor", "scripted-main"),
        (Role::Editor, "anything", "scripted-editor"),
        (Role::Judge, "anything", "scripted-main"),
    ] {
        let scope = Scope { role, record: Digest::default(), owner: Digest::default() };
        let reply = rig.gateway.session(scope, Tracer::default()).call_model(name, &ask("a")).await.unwrap();
        assert_eq!(reply.message.content, answered_by);
    }
}

#[tokio::test]
async fn a_local_model_refuses_tools_and_stops_the_run_when_it_cannot_load() {
    // A folder that exists and holds no model, so nothing is downloaded.
    let rig = Rig::of(&format!("[models.main]\nmodel = 'local/{}/src'", env!("CARGO_MANIFEST_DIR")), None);
    let Err(CallError::Rejected { message, .. }) = rig.session.call(&with_tool(ask("a"))).await else {
        panic!()
    };
    assert_says(message, "text tool format");
    let Err(CallError::Stop(Stop::Auth(story))) = rig.session.call(&ask("a")).await else { panic!() };
    assert_says(story, "cannot be loaded");
}
