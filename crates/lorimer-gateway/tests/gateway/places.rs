//! Where calls go and what goes with them: the SDKs' variables, gateways and clouds.

use std::sync::Arc;

use lorimer_core::InputError;
use lorimer_core::config::Config;
use lorimer_core::spend::Role;
use lorimer_core::toml_file::TomlFile;
use lorimer_gateway::{CallError, Cap, Gateway, MemoryLedger, Stop};
use lorimer_testkit::{Act, Protocol, Server};
use serde_json::json;

use crate::rig::*;

fn with_variables(table: &str, variables: &[(&str, &str)]) -> Result<Rig, InputError> {
    let text =
        if table.contains("[models.main]") { table.to_owned() } else { format!("[models.main]\n{table}") };
    let config = Config::parse(TomlFile::from_bytes("lorimer.toml", text.as_bytes())?, std::env::temp_dir())?;
    let ledger = Arc::new(MemoryLedger::default());
    let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
    let gateway = Gateway::with_keys(&config, ledger.clone(), Cap::default(), variable)?;
    Ok(Rig { session: session(&gateway, "task", "rollout"), gateway, ledger })
}

#[tokio::test]
async fn the_sdks_variables_send_a_gateways_key_to_the_gateway() {
    for (model, address, key, header, prefix) in [
        ("openai/gpt-6.2-sol", "OPENAI_BASE_URL", "OPENAI_API_KEY", "authorization", "Bearer "),
        ("anthropic/claude-sonnet-5-6", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "x-api-key", ""),
        (
            "anthropic/claude-sonnet-5-6",
            "ANTHROPIC_BASE_URL",
            "ANTHROPIC_API_KEY",
            "authorization",
            "Bearer ",
        ),
        (
            "anthropic/claude-sonnet-5-6",
            "ANTHROPIC_BASE_URL",
            "ANTHROPIC_AUTH_TOKEN",
            "authorization",
            "Bearer ",
        ),
        ("gemini/gemini-4-neon", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_API_KEY", "x-goog-api-key", ""),
    ] {
        let (server, own) = (in_turn([Act::text("payments")]), in_turn([Act::text("a")]));
        let (table, url) = (format!("model = '{model}'\n"), server.url());
        let variables = [
            (address, &*url),
            (key, KEY),
            ("GEMINI_API_KEY", "the-vendors"),
            ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: payments\nX-Cost: b"),
        ];
        let rig = with_variables(&table, &variables).unwrap();
        assert_eq!(rig.say("a").await, "payments");
        let headers = &server.seen()[0].headers;
        assert_eq!(headers[header], format!("{prefix}{KEY}"));
        assert_eq!(headers.contains_key("x-cost"), model.starts_with("anthropic"));

        // Another server gets none of it, and is another model.
        let elsewhere = with_variables(&format!("{table}base_url = '{}'", own.url()), &variables).unwrap();
        elsewhere.say("a").await;
        assert!(own.seen()[0].headers.iter().all(|(name, value)| !value.contains(KEY) && name != "x-cost"));
        assert_ne!(elsewhere.gateway.identity(Role::Main), rig.gateway.identity(Role::Main));
    }
}

#[test]
fn a_gateways_key_is_not_taken_for_the_vendors_and_bad_additions_name_their_remedy() {
    let variables = [("OPENAI_BASE_URL", "http://127.0.0.1:1/v1"), ("OPENAI_API_KEY", KEY)];
    for (settings, advice) in [
        ("base_url = 'https://api.openai.com/v1'", "is taken to be for the server in OPENAI_BASE_URL"),
        ("effort = 'lots'", "xhigh"),
        ("headers = { x-portkey-api-key = 'hunter2' }", "${NAME}"),
        ("headers = { Helicone-Auth = 'Bearer hunter2' }", "${NAME}"),
        ("extra_body = { auth = { api_key = 'hunter2' } }", "${NAME}"),
        ("headers = { x-team = '${TEAM}' }", "export TEAM"),
        ("headers = { 'x team' = 'a' }", "no space"),
        ("headers = { x-team = \"a\\r\\nx-other: b\" }", "one line"),
        ("extra_body = { max_tokens = 999999 }", "set `max_tokens` in the model's table"),
        ("extra_body = { generationConfig = { candidateCount = 8 } }", "Lorimer sets itself"),
        ("extra_body = { service_tier = 'priority' }", "Add `price`"),
        ("token_command = []", "gcloud"),
    ] {
        let error = with_variables(&format!("model = 'openai/m'\n{settings}"), &variables).err().unwrap();
        assert!(error.line.is_some() && !error.to_string().contains("hunter2"), "{error}");
        assert_says(error, advice);
    }
    let error = with_variables("model = 'openai/m'", &[("OPENAI_BASE_URL", "gateway:4000")]).err().unwrap();
    assert_says(error, "OPENAI_BASE_URL cannot be used");
}

#[tokio::test]
async fn headers_and_extra_fields_are_sent_and_their_secrets_are_kept_nowhere() {
    let server =
        Server::start(|seen| Act::text(format!("{} {}", seen.headers["x-token"], seen.body["user"])));
    let table = server.model_toml("main", Protocol::Gemini)
        + "headers = { x-team = 'evals', x-token = 'Key ${ONE}' }\n\
           extra_body = { user = '${TWO}', generationConfig = { topK = 7 } }";
    let rig = with_variables(&table, &[("ONE", "first-secret"), ("TWO", "second-secret")]).unwrap();
    assert_eq!(rig.say("a").await, "Key [key removed] \"[key removed]\"");
    let seen = &server.seen()[0];
    assert_eq!((&*seen.headers["x-team"], &*seen.headers["x-token"]), ("evals", "Key first-secret"));
    assert_eq!(seen.body["generationConfig"], json!({"maxOutputTokens": 32_000, "topK": 7}));
    let kept = format!("{:?} {:?}", rig.ledger.records(), rig.gateway.probe("main", false, None).await);
    assert!(!kept.contains("-secret") && kept.contains("${TWO}"), "{kept}");
    let rotated = with_variables(&table, &[("ONE", "a-new-secret"), ("TWO", "second-secret")]).unwrap();
    assert_eq!(rotated.gateway.identity(Role::Main), rig.gateway.identity(Role::Main));
}

#[tokio::test]
async fn a_token_is_fetched_once_for_all_calls_and_again_when_it_is_refused() {
    let counter = tempfile::NamedTempFile::new().unwrap();
    let script =
        format!("echo >> {0}; echo short-lived-$(wc -l < {0} | tr -d ' ')", counter.path().display());
    let server = Server::start(|seen| match (&*seen.headers["authorization"], seen.last_user()) {
        ("Bearer short-lived-1", "later") => error(401, "short-lived-1 has expired"),
        (token, _) => Act::text(token.replace('-', " ") + " " + token),
    });
    let table = server.model_toml("main", Protocol::Messages);
    let rig = with_variables(
        &format!("{table}token_command = ['sh', '-c', {script:?}]"),
        &[("ANTHROPIC_API_KEY", KEY)],
    )
    .unwrap();
    let answers = futures::future::join_all(["a", "b", "c"].map(|text| rig.say(text))).await;
    assert_eq!(answers, ["Bearer short lived 1 Bearer [key removed]"; 3]);
    assert_says(rig.say("later").await, "short lived 2");
    assert!(!server.seen()[0].headers.contains_key("x-api-key"));

    let rig = with_variables(
        &format!("{table}token_command = ['sh', '-c', 'echo Sign in first >&2; exit 1']"),
        &[],
    )
    .unwrap();
    let Err(CallError::Stop(Stop::Auth(story))) = rig.session.call(&ask("a")).await else { panic!() };
    assert_says(story, "Sign in first");
}

#[tokio::test]
async fn the_protocol_is_the_one_that_the_model_and_its_server_can_both_speak() {
    let lacks_responses = |seen: &lorimer_testkit::Seen| match seen.protocol {
        Protocol::Responses => error(404, "Not Found"),
        _ => Act::text("a"),
    };
    let spoken = async |server: Server, name: &str, settings: &str, has_tool: bool| {
        let rig = Rig::named(&server, Protocol::Chat, name, settings);
        for text in ["a", "b"] {
            rig.session.call(&if has_tool { with_tool(ask(text)) } else { ask(text) }).await?;
        }
        Ok::<_, CallError>(server.seen().iter().map(|seen| seen.protocol).collect::<Vec<_>>())
    };
    let ([chat, responses, ..], any) = (Protocol::ALL, || in_turn([Act::text("a")]));
    assert_eq!(spoken(any(), "gpt-6.2-sol", "", true).await.unwrap(), [responses; 2]);
    assert_eq!(spoken(any(), "gpt-4o", "", true).await.unwrap(), [chat; 2]);
    assert_eq!(spoken(any(), "our-gpt-deployment", "", true).await.unwrap(), [chat, responses, responses]);
    assert_eq!(
        spoken(Server::start(lacks_responses), "gpt-6.2-sol", "", false).await.unwrap(),
        [responses, chat, chat]
    );
    for (server, settings) in [(Server::start(lacks_responses), ""), (any(), "api = 'chat'")] {
        let Err(CallError::Stop(stop)) = spoken(server, "gpt-6.2-sol", settings, true).await else {
            panic!()
        };
        assert_says(stop, "api = \"responses\"");
    }
}

/// Each table of the docs, with its host changed for a scripted one, and any token command for `echo`.
#[tokio::test]
async fn the_documented_settings_of_each_service_reach_its_path_with_its_credential() {
    let vertex = "/v1/projects/PROJECT/locations/global/publishers";
    let expected = [
        ("/openai/v1/responses".to_owned(), "AZURE_OPENAI_API_KEY"),
        ("/openai/v1/responses".to_owned(), "from-az"),
        ("/anthropic/v1/messages".to_owned(), "AWS_BEARER_TOKEN_BEDROCK"),
        (format!("{vertex}/anthropic/models/claude-sonnet-5-6:streamRawPredict"), "from-gcloud"),
        (format!("{vertex}/google/models/gemini-4-neon:streamGenerateContent"), "from-gcloud"),
        ("/api/v1/chat/completions".to_owned(), "OPENROUTER_API_KEY"),
        ("/v1/messages".to_owned(), "LITELLM_API_KEY"),
        ("/v1/chat/completions".to_owned(), ""),
        ("/v1/chat/completions".to_owned(), "VLLM_API_KEY"),
    ];
    let page = include_str!("../../../../docs/providers.md").split_once("## Services").unwrap().1;
    let tables: Vec<&str> =
        page.split("```toml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert_eq!(tables.len(), expected.len());
    for (table, (path, credential)) in tables.into_iter().zip(expected) {
        let server = in_turn([looks_up(), Act::text("done")]);
        let replace = |text: &str, pattern: &str, new: &str| {
            regex::Regex::new(pattern).unwrap().replace(text, new).into_owned()
        };
        let table = replace(table, r#"https?://[^/"]+"#, &format!("http://{}", server.address()));
        let table =
            replace(&table, r#"token_command = \["(\w+)"[^\]]*\]"#, r#"token_command = ["echo", "from-$1"]"#);
        let rig = with_variables(&table, &[(credential, credential)]).unwrap();
        let mut request = with_tool(ask("weather?"));
        rig.step(&mut request).await;
        assert_eq!(rig.step(&mut request).await.message.content, "done");
        let seen = &server.seen()[1];
        let sent = ["authorization", "x-api-key"].iter().find_map(|name| seen.headers.get(*name));
        assert_eq!((&seen.path, sent.map_or("", |it| it.trim_start_matches("Bearer "))), (&path, credential));
        assert_eq!(seen.body["model"].is_null(), path.contains("publishers"));
        assert!(rig.gateway.price(Role::Main).is_some() && server.rejections().is_empty(), "{table}");
    }
}
