//! MCP servers: a third party's over stdio, the official SDK's over HTTP, and a harness's own.

use std::process::Stdio;

use lorimer_core::rollout::Exit;
use lorimer_runtime::RunError;
use lorimer_testkit::{Act, python_env};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::rig::*;

#[tokio::test]
#[ignore = "needs Python packages"]
async fn a_third_party_server_is_called_in_the_sandbox() {
    let venv = python_env();
    let python = venv.canonicalize().unwrap().join("bin/python3");
    let convert = |zone: &str| {
        ("time_convert_time", json!({ "source_timezone": "UTC", "time": "12:00", "target_timezone": zone }))
    };
    let rig = Rig::with(in_turn([Act::tools([convert("Asia/Tokyo"), convert("Nowhere/Land")])]), |_| {
        format!("[mcp.time]\ncommand = [{python:?}, '-m', 'mcp_server_time', '--local-timezone', 'UTC']")
    });
    assert_eq!(rig.run(&harness("[mcp.time]\ntools = ['convert_time']"), "task").await.answer(), "done");
    assert_eq!(rig.last().tools, ["time_convert_time"]);
    holds(&rig.results()[0], ["T21:00:00+09:00"]);
    holds(&rig.results()[1], ["Error: ", "Nowhere/Land"]);
}

const HTTP_SERVER: &str = r#"
import socket, uvicorn
from mcp.server import MCPServer

server, tokens = MCPServer("sums"), []

@server.tool()
def add(a: int, b: int) -> str:
    return f"{a + b} for {tokens[-1]}"

inner = server.streamable_http_app()
async def app(scope, receive, send):
    tokens.append(dict(scope.get("headers", [])).get(b"authorization", b"").decode())
    await inner(scope, receive, send)

listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
"#;

#[tokio::test]
#[ignore = "needs Python packages"]
async fn an_http_server_gets_the_users_token_and_its_failure_is_an_outage() {
    let venv = python_env();
    let mut command = Command::new(venv.join("bin/python3"));
    let mut server =
        command.args(["-c", HTTP_SERVER]).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    // The test runner sets this variable, so it can stand in for a token.
    let rig = Rig::with(in_turn([Act::tool("sums_add", json!({ "a": 40, "b": 2 }))]), |_| {
        format!("[mcp.sums]\nurl = 'http://127.0.0.1:{port}/mcp'\ntoken_env = 'CARGO_PKG_NAME'")
    });
    let agent = compose(&harness("[mcp.sums]"));
    assert!(!agent.runs_code());
    rig.run_agent(&agent, "task").await.unwrap();
    assert_eq!(rig.results(), ["42 for Bearer [token]"]);
    server.kill().await.unwrap();
    assert!(matches!(rig.run_agent(&agent, "task").await, Err(RunError::Outage(_))));
}

#[tokio::test]
async fn a_harness_answers_for_its_own_server_and_cannot_name_an_undeclared_one() {
    let rig = Rig::new([]);
    let own = harness("[mcp.mine]\ncommand = ['python3', 'server.py']")
        .with("server.py", "raise SystemExit('no good')");
    holds(rig.run(&own, "task").await.cause(Exit::Error), ["`mine` did not start", "no good"]);
    let refusal = compose(&harness("\n[mcp.web]")).check(&rig.isolation).unwrap_err();
    holds(refusal.to_string(), ["harness.toml, line 2", "not declared", "lorimer.toml"]);
}
