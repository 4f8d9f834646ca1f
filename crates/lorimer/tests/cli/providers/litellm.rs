//! LiteLLM's real proxy, in front of the scripted provider.

use std::fs::File;
use std::process::{Child, Command};
use std::time::Duration;

use lorimer_testkit::{Act, Protocol, Seen};
use serde_json::json;

use super::checking::obliging;
use crate::rig::*;

struct Proxy {
    process: Child,
    url: String,
}

impl Proxy {
    /// `claude-haiku-5-5` has a budget that one call uses up.
    fn start(rig: &Rig) -> Self {
        let (program, upstream) = (tool("litellm/bin/litellm"), format!("http://{}", rig.server.address()));
        let deployment = |name: &str, model: &str, path: &str| json!({"model_name": name, "litellm_params": {"model": model, "api_base": format!("{upstream}{path}"), "api_key": "upstream"}});
        let mut limited = deployment("claude-haiku-5-5", "anthropic/claude-haiku-5-5", "");
        let budget = json!({"max_budget": 1e-9, "budget_duration": "1d", "input_cost_per_token": 1e-6, "output_cost_per_token": 1e-6});
        limited["litellm_params"].as_object_mut().unwrap().extend(budget.as_object().unwrap().clone());
        let models = [
            deployment("claude-sonnet-5-6", "anthropic/claude-sonnet-5-6", ""),
            deployment("gpt-6.2-sol", "openai/gpt-6.2-sol", "/v1"),
            limited,
        ];
        let settings = json!({"model_list": models, "general_settings": {"master_key": KEY}, "router_settings": {"num_retries": 0}});
        rig.put("litellm/config.yaml", settings.to_string());
        let log = File::create(rig.path("litellm/log")).unwrap();
        let mut command = Command::new(program);
        command
            .args(["--config", "config.yaml", "--host", "127.0.0.1", "--port", "0"])
            .current_dir(rig.path("litellm"));
        // Without the second it would download a price list.
        command.env_clear().env("HOME", rig.path("litellm")).env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
        command.env("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True").env("LITELLM_LOCAL_BLOG_POSTS", "True");
        let process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let mut proxy = Self { process, url: String::new() };
        while proxy.url.is_empty() {
            std::thread::sleep(Duration::from_millis(100));
            let log = rig.get("litellm/log");
            assert!(proxy.process.try_wait().unwrap().is_none(), "{log}");
            let address = log.split_once("Uvicorn running on ").and_then(|(_, rest)| rest.split_once(' '));
            proxy.url = address.map(|(url, _)| url.to_owned()).unwrap_or_default();
        }
        proxy
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// On a task it calls the calculator twice, and then answers.
fn agent(seen: &Seen) -> Act {
    match seen.tool_results().len() {
        _ if seen.tools != ["calculator"] => obliging(seen),
        0 | 1 => {
            Act::tool("calculator", json!({"expression": "1 + 1"})).saying("Adding.").thinking("pondered")
        }
        _ => Act::text("yes"),
    }
}

#[test]
#[ignore = "needs LiteLLM"]
fn thinking_and_caching_survive_the_proxy_and_its_budget_error_stops_the_run() {
    let rig = Rig::new(3, 1, agent);
    let proxy = Proxy::start(&rig);
    rig.put("harness/harness.toml", "tools = ['calculator']")
        .put("harness/system.md", "Answer. ".repeat(1000));
    let through_proxy = |model: &str, more: &str| {
        let tasks = "[tasks]\nsearch = 'search.jsonl'\ntest = 'test.jsonl'";
        rig.put(
            "lorimer.toml",
            format!("{tasks}\n[models.main]\nmodel = '{model}'\nbase_url = '{}'\n{more}", proxy.url),
        )
    };
    for (model, upstream) in [
        ("anthropic/claude-sonnet-5-6", Protocol::Messages),
        ("openai/claude-sonnet-5-6", Protocol::Messages),
        ("openai/gpt-6.2-sol", Protocol::Responses),
    ] {
        through_proxy(model, "")
            .say("check")
            .exits(0)
            .prints("with its thinking sent back")
            .prints("tokens from the prompt cache");
        let report = rig.ok("eval --jobs 1");
        assert_eq!((&report["score"], rig.server.rejections()), (&json!(1.0), vec![]), "{model}: {report}");
        let [cached, input] =
            ["cached_tokens", "input_tokens"].map(|it| report["spend"][it].as_f64().unwrap());
        assert!(cached > 0.8 * input, "{model}: {report}");
        let last = rig.server.seen().pop().unwrap();
        assert!(
            last.protocol == upstream && last.body.to_string().contains("pondered"),
            "{model}: {}",
            last.body
        );
    }

    // LiteLLM counts a call's cost a moment after it has answered, so some more may get through.
    through_proxy("openai/claude-haiku-5-5", "").put("search.jsonl", rows("question", 200));
    let report =
        rig.run("eval --jobs 1").exits(3).tells("at a limit on its use").tells("crossed budget").json();
    assert_eq!(pick(&report, "failed finished"), json!([0, false]));
}
