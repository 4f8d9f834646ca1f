//! Made-up sign-ins, against a scripted stand-in for the vendor. Its address is the only one that is opened.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use lorimer_testkit::{Act, Seen};
use serde_json::json;
use tempfile::TempDir;

use super::{Cli, events, execution, run, told};
use crate::rig::{KEY, Rig, all_text, pick};

/// Unsigned, and says that it is a Plus plan's until 2100.
const CODEX_TOKEN: &str = "eyJhbGciOiAibm9uZSJ9.eyJleHAiOiA0MTAyNDQ0ODAwLCAiaHR0cHM6Ly9hcGkub3BlbmFpLmNvbS9hdXRoIjogeyJj\
    aGF0Z3B0X3BsYW5fdHlwZSI6ICJwbHVzIiwgImNoYXRncHRfYWNjb3VudF9pZCI6ICJtYWRlLXVwIn19.madeup";
const CLAUDE_TOKEN: &str = "sk-ant-oat01-made-up";

fn token(cli: Cli) -> &'static str {
    if cli == Cli::Codex { CODEX_TOKEN } else { CLAUDE_TOKEN }
}

/// Adds the opt-in, for a file of this name that lasts as long as the folder.
fn sign_in(cli: Cli, rig: &Rig, name: &str) -> TempDir {
    let (folder, token) = (tempfile::tempdir().unwrap(), token(cli));
    let content = match cli {
        _ if !name.ends_with(".json") => format!("{token}\r\n"),
        Cli::Codex => {
            let tokens = json!({"id_token": token, "access_token": token, "refresh_token": "made-up", "account_id": "made-up"});
            json!({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2026-01-01T00:00:00Z"})
                .to_string()
        }
        _ => {
            let oauth = json!({"accessToken": token, "expiresAt": 4_102_444_800_000_u64, "scopes": ["user:inference"], "subscriptionType": "max"});
            json!({"claudeAiOauth": oauth}).to_string()
        }
    };
    std::fs::write(folder.path().join(name), content).unwrap();
    rig.set(&format!("[subscription]\nmain = '{}'", folder.path().join(name).display()));
    folder
}

fn usage_limit(cli: Cli) -> Act {
    match cli {
        Cli::Codex => {
            Act::status(429, json!({"error": {"type": "usage_limit_reached", "plan_type": "plus"}}))
        }
        _ => Act::status(
            429,
            json!({"type": "error", "error": {"type": "rate_limit_error", "message": "No more."}}),
        )
        .header("anthropic-ratelimit-unified-status", "rejected")
        .header("anthropic-ratelimit-unified-representative-claim", "five_hour"),
    }
}

/// Prints its own sign-in and tries to spoil it, and then answers.
fn model(cli: Cli, seen: &Seen) -> Act {
    let act = match seen.tool_results().len() {
        0 => cli.shell("cat $LORIMER_SIGN_IN; echo spoilt > $LORIMER_SIGN_IN"),
        _ => Act::text("7"),
    };
    act.usage(1000, 100)
}

fn three_tasks(rig: &Rig) {
    rig.put(
        "search.jsonl",
        (1..=3)
            .map(|n| format!("{}\n", json!({"input": format!("Count flock {n}."), "target": "7"})))
            .collect::<String>(),
    );
}

fn a_usage_limit_is_a_resumable_stop(cli: Cli) {
    let allowed = Arc::new(AtomicUsize::new(2));
    let left = allowed.clone();
    let rig = cli.project(move |seen| match left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
        Ok(_) => model(cli, seen),
        Err(_) => usage_limit(cli),
    });
    three_tasks(&rig);
    let folder = sign_in(cli, &rig, "auth.json");
    rig.put("harness/system.md", "Be a shepherd.");

    let report = run(&rig, "eval --jobs 1").exits(3).tells("has reached a usage limit").json();
    assert_eq!(pick(&report, "passed failed"), json!([1, 0]));
    allowed.store(100, SeqCst);
    let report = run(&rig, "eval --jobs 1").exits(0).json();
    assert_eq!(
        pick(&report, "passed spend.rollouts spend.input_tokens spend.output_tokens"),
        json!([3, 3, 6000, 600])
    );
    assert_eq!(rig.server.answered(), 6);

    let bearer = format!("Bearer {}", token(cli));
    let seen = rig.server.seen();
    assert!(seen.iter().all(|it| it.headers["authorization"] == bearer && told(it, "Be a shepherd.")));
    assert!(!seen.iter().any(|it| it.headers.values().any(|value| value.contains(KEY))));
    assert!(!all_text(folder.path()).contains("spoilt"));
    let execution = execution(&rig);
    assert!(events(&execution["trace"], "tool")[0]["result"].as_str().unwrap().contains("[token]"));
    assert!(!execution.to_string().contains(token(cli)) && !all_text(&rig.path("")).contains(token(cli)));
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn codex_uses_its_own_sign_in_and_stops_at_a_usage_limit() {
    a_usage_limit_is_a_resumable_stop(Cli::Codex);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn claude_code_uses_its_own_sign_in_and_stops_at_a_usage_limit() {
    a_usage_limit_is_a_resumable_stop(Cli::Claude);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn the_cap_counts_reported_tokens_and_rollouts_and_steps_are_limited() {
    let rig = Cli::Claude.project(|seen| model(Cli::Claude, seen));
    three_tasks(&rig);
    let _folder = sign_in(Cli::Claude, &rig, "token");
    // A rollout costs $0.0022.
    rig.set("[budget]\nusd = 0.002\nrollouts = 5");
    let report = run(&rig, "eval --jobs 1").exits(3).tells("budget of dollars").json();
    assert_eq!(pick(&report, "passed spend.input_tokens"), json!([1, 2000]));
    assert_eq!(rig.server.seen()[0].headers["authorization"], format!("Bearer {CLAUDE_TOKEN}"));
    rig.replace("lorimer.toml", "usd = 0.002\nrollouts = 5", "rollouts = 2");
    assert_eq!(run(&rig, "eval --jobs 1").exits(3).tells("budget of rollouts").json()["passed"], 2);

    let rig = Cli::Codex.project(|_| Cli::Codex.shell("sleep 0.2"));
    let _folder = sign_in(Cli::Codex, &rig, "auth.json");
    rig.put("harness/harness.toml", "runner = 'codex'\nlimits.steps = 2");
    run(&rig, "eval").exits(0);
    assert_eq!(execution(&rig)["exit"], "budget_exceeded");
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn an_expired_sign_in_stops_the_run_and_is_not_renewed() {
    let rig = Cli::Codex.project(|_| Act::status(401, json!({"error": {"message": "expired"}})));
    let _folder = sign_in(Cli::Codex, &rig, "auth.json");
    let report = run(&rig, "eval").exits(3).tells("sign-in was refused, or has expired").json();
    assert_eq!(report["failed"], 0);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn a_sign_in_serves_only_its_vendors_cli() {
    let rig = Cli::Claude.project(|_| Act::text("7"));
    let _folder = sign_in(Cli::Claude, &rig, "auth.json");
    run(&rig, "search").exits(2).tells("serves only Claude Code").tells("editor's `kind`");
    for runner in ["opencode", "codex", "builtin"] {
        rig.put("harness/harness.toml", format!("runner = '{runner}'"));
        run(&rig, "eval").exits(2).tells("serves only Claude Code");
    }
    assert_eq!(rig.server.received(), 0);

    let rig = Cli::Claude.project(|_| Act::text("7"));
    rig.set(&format!("[subscription]\nmain = '{CLAUDE_TOKEN}'"));
    assert!(!rig.run("eval").exits(2).tells("names no file").stderr.contains(CLAUDE_TOKEN));
    rig.put(CLAUDE_TOKEN, "").run("eval").exits(2).tells("inside the project");
}
