//! Requests in the shapes that Codex, Claude Code and OpenCode send, on providers of other protocols.

use lorimer_core::spend::Role;
use lorimer_gateway::Client;
use lorimer_testkit::{Act, Protocol};
use serde_json::{Value, json};

use crate::rig::*;

const NOT_RESPONSES: [Protocol; 3] = [Protocol::Chat, Protocol::Messages, Protocol::Gemini];
const PIXELS: &str = "iVBORw0KGgo=";

fn function(name: &str) -> Value {
    json!({"type": "function", "name": name, "parameters": {"type": "object"}})
}

fn namespace(name: &str, tools: impl Into<Vec<Value>>) -> Value {
    json!({"type": "namespace", "name": name, "tools": tools.into()})
}

fn roles(body: &Value) -> Vec<&str> {
    body["messages"].as_array().unwrap().iter().map(|message| message["role"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn each_kind_of_codex_tool_comes_back_as_it_was_declared_and_its_reasoning_is_kept() {
    let exec =
        json!({"type": "custom", "name": "exec", "format": {"syntax": "lark", "definition": "start: JS"}});
    let search = json!({"type": "tool_search", "execution": "client", "parameters": {}});
    let tools =
        [namespace("functions", [exec]), namespace("agents", [function("spawn"), function("wait")]), search];
    for protocol in NOT_RESPONSES {
        let calls = [
            ("exec", json!({"input": "1 + 1"})),
            ("agents__spawn", json!({"task": "count"})),
            ("wait", json!({})),
            ("tool_search", json!({"query": "time"})),
        ];
        let server = in_turn([Act::tools(calls).thinking("sealed"), Act::tool("mcp__clock__now", json!({}))]);
        let rig = Rig::new(&server, protocol, "");
        let guest = rig.guest().await;
        let mut input = vec![
            json!({"type": "additional_tools", "role": "developer", "tools": tools}),
            json!({"role": "developer", "content": "one"}),
            json!({"role": "developer", "content": "two"}),
            json!({"role": "user", "content": "go"}),
        ];
        let output = guest.post("responses", &json!({"input": input})).await.1["output"].take();
        let fields = |item: &Value| json!([item["type"], item["namespace"], item["name"]]);
        assert_eq!(
            output.as_array().unwrap().iter().map(fields).collect::<Value>(),
            json!([
                ["custom_tool_call", null, "exec"],
                ["function_call", "agents", "spawn"],
                ["function_call", "agents", "wait"],
                ["tool_search_call", null, null],
            ])
        );
        assert_eq!(
            (&output[0]["input"], &output[3]["arguments"]["query"]),
            (&json!("1 + 1"), &json!("time"))
        );
        assert_says(&server.seen()[0].body, "start: JS");

        input.extend(output.as_array().unwrap().clone());
        let id = |place: usize| &output[place]["call_id"];
        let found = [namespace("mcp__clock", [function("now")]), namespace("agents", [function("wait")])];
        input.extend([
            json!({"type": "reasoning", "summary": [], "encrypted_content": "of another provider"}),
            json!({"type": "custom_tool_call_output", "call_id": id(0), "output": [{"type": "input_text", "text": "2"}]}),
            json!({"role": "developer", "content": "a hook's word"}),
            json!({"type": "function_call_output", "call_id": id(1), "output": "started"}),
            json!({"type": "function_call_output", "call_id": id(2), "output": "waited"}),
            json!({"type": "tool_search_output", "call_id": id(3), "tools": found}),
            json!({"type": "agent_message", "content": [{"type": "encrypted_content", "encrypted_content": "seven"}]}),
        ]);
        let (_, second) = guest.post("responses", &json!({"input": input})).await;
        assert_eq!(fields(&second["output"][0]), json!(["function_call", "mcp__clock", "now"]));
        let seen = &server.seen()[1];
        assert_eq!(seen.tools, ["exec", "agents__spawn", "agents__wait", "tool_search", "mcp__clock__now"]);
        assert_eq!(seen.tool_results()[..3], ["2", "started", "waited"]);
        assert_says(seen.tool_results()[3], "mcp__clock__now");
        assert_eq!((&*seen.system, seen.last_user().ends_with("seven")), ("one\n\ntwo", true));
        assert!(
            seen.body.to_string().contains("sealed") && !seen.body.to_string().contains("another provider")
        );
        if protocol == Protocol::Chat {
            assert_eq!(
                roles(&seen.body),
                ["system", "user", "assistant", "tool", "tool", "tool", "tool", "user"]
            );
        }
    }
}

#[tokio::test]
async fn claude_codes_system_turns_deferred_tools_and_long_names_cross() {
    let long = format!("mcp__{}__look.up", "x".repeat(70));
    let body = json!({
        "max_tokens": 100,
        "thinking": {"type": "adaptive"},
        "system": [{"type": "text", "text": "x-anthropic-billing-header: cc_version=1"}, {"type": "text", "text": "Be brief."}],
        "tools": [{"name": "ToolSearch", "input_schema": {}}, {"name": long, "input_schema": {}, "defer_loading": true}],
        "messages": [
            {"role": "user", "content": "go"},
            {"role": "system", "content": "It is noon."},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "call_4_0", "name": "ToolSearch", "input": {}}]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "call_4_0", "content": [{"type": "tool_reference", "tool_name": long}]},
            ]},
            {"role": "system", "content": [{"type": "text", "text": "9 tokens left"}]},
        ],
    });
    for protocol in [Protocol::Chat, Protocol::Responses, Protocol::Gemini] {
        let server = lorimer_testkit::Server::start(|seen| Act::tool(&seen.tools[1], json!({})));
        let (status, reply) = Rig::new(&server, protocol, "").guest().await.post("messages", &body).await;
        assert_eq!((status, reply["content"][0]["name"].as_str()), (200, Some(&*long)), "{reply}");
        let seen = &server.seen()[0];
        assert!(seen.tools[1].len() <= 64 && seen.tools[1].ends_with("__look_up"));
        assert!(seen.system.starts_with("Be brief."));
        assert_says(seen.tool_results()[0], "can now be called");
        assert_says(&seen.body, "9 tokens left");
        if protocol == Protocol::Chat {
            assert_eq!(roles(&seen.body), ["system", "user", "assistant", "tool", "user"]);
            assert_eq!(seen.messages[0].1, "go\n\n<system>\nIt is noon.\n</system>");
            // The server gave the id of the earlier call again.
            assert_says(&reply["content"][0]["id"], "call_lorimer_");
        }
    }
}

#[tokio::test]
async fn an_image_in_a_tools_result_reaches_every_provider_after_that_result() {
    let url = format!("data:image/png;base64,{PIXELS}");
    let user = json!({"role": "user", "content": "look"});
    let chat = json!({"messages": [
        user,
        {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "see", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "a", "content": "read"},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]},
    ]});
    let responses = json!({"input": [
        user,
        {"type": "function_call", "call_id": "a", "name": "see", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": [{"type": "input_image", "image_url": url}]},
    ]});
    let source = json!({"type": "base64", "media_type": "image/png", "data": PIXELS});
    let messages = json!({"max_tokens": 9, "messages": [
        user,
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "see", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": [{"type": "image", "source": source}]}]},
    ]});
    for (path, body, protocol, place, value) in [
        ("responses", &responses, Protocol::Chat, "/messages/3/content/0/image_url/url", &*url),
        ("responses", &responses, Protocol::Messages, "/messages/2/content/0/content/1/source/data", PIXELS),
        ("responses", &responses, Protocol::Gemini, "/contents/2/parts/1/inlineData/data", PIXELS),
        ("messages", &messages, Protocol::Responses, "/input/2/output/1/image_url", &url),
        ("messages", &messages, Protocol::Chat, "/messages/3/content/0/image_url/url", &url),
        (
            "chat/completions",
            &chat,
            Protocol::Messages,
            "/messages/2/content/2/source/media_type",
            "image/png",
        ),
        ("chat/completions", &chat, Protocol::Responses, "/input/3/content/1/image_url", &url),
    ] {
        let server = in_turn([Act::text("red")]);
        let rig = Rig::new(&server, protocol, "");
        assert_eq!(rig.guest().await.post(path, body).await.0, 200);
        let sent = &server.seen()[0].body;
        assert_eq!(sent.pointer(place), Some(&json!(value)), "{sent}");
        assert!(!format!("{:?}", calls(&rig.session)).contains(PIXELS));

        let capped = Rig::of(&(server.model_toml("main", protocol) + PRICE + "max_tokens = 100"), Some(10.0));
        assert_eq!(capped.guest().await.post(path, body).await.0, 402);
    }
    let server = in_turn([Act::text("unasked")]);
    let (_, counted) =
        Rig::new(&server, Protocol::Gemini, "").guest().await.post("messages/count_tokens", &messages).await;
    assert_eq!((counted["input_tokens"].as_u64().unwrap() / 100, server.received()), (15, 0));
}

#[tokio::test]
async fn gemini_gets_only_the_keywords_that_it_documents() {
    let parameters = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "definitions": {"id": {"type": "string", "pattern": "^a"}},
        "properties": {
            "pattern": {"type": "integer", "description": "How many.", "exclusiveMinimum": 0},
            "mode": {"oneOf": [{"const": "fast"}, {"$ref": "#/definitions/id", "title": "Id"}]},
            "tags": {"type": "array", "encrypted": true},
        },
        "required": ["mode", "gone"],
    });
    let server = in_turn([Act::text("a")]);
    let body =
        chat(json!({"tools": [{"type": "function", "function": {"name": "f", "parameters": parameters}}]}));
    Rig::new(&server, Protocol::Gemini, "").guest().await.post("chat/completions", &body).await;
    assert_eq!(
        server.seen()[0].body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"],
        json!({
            "type": "object",
            "$defs": {"id": {"type": "string", "description": "(pattern: \"^a\")"}},
            "properties": {
                "pattern": {"type": "integer", "description": "How many. (exclusiveMinimum: 0)"},
                "mode": {"anyOf": [{"enum": ["fast"]}, {"title": "Id", "anyOf": [{"$ref": "#/$defs/id"}]}]},
                "tags": {"type": "array", "items": {}},
            },
            "required": ["mode"],
        })
    );
}

#[tokio::test]
async fn the_random_ids_of_codex_do_not_keep_a_request_from_the_record() {
    let server = in_turn([Act::text("a")]);
    let mut rig = Rig::new(&server, Protocol::Chat, "");
    for id in ["msg_01a2acce-932d-7362-8c8d-e2a038f4dad7", "msg_bc4c1c80-c159-5341-878e-c216da6a0a3e"] {
        rig.session = session(&rig.gateway, "task", id);
        let body = json!({"input": [{"type": "message", "id": id, "role": "user", "content": "hi"}]});
        assert_eq!(rig.guest().await.post("responses", &body).await.0, 200);
    }
    assert_eq!(server.received(), 1);
}

#[test]
fn a_pairing_that_cannot_be_served_is_named() {
    let server = in_turn([Act::text("a")]);
    let main = server.model_toml("main", Protocol::Gemini);
    let pairing = |toml: &str| Rig::of(toml, None).gateway.pairing(Role::Editor, Client::Responses, "Codex");
    assert_says(pairing(&main).unwrap(), "(models.main), translated from Responses to generateContent");
    let toml = format!("{main}fallbacks = ['spare']\n[models.spare]\nmodel = 'local/tiny'\n");
    let error = config(&toml).locate(pairing(&toml).unwrap_err());
    assert_says(error, "line 6: `models.spare.model` is local/tiny, which cannot serve Codex");
}
