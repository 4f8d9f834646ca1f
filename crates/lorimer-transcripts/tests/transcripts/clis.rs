use lorimer_transcripts::{Format, calls};
use serde_json::{Value, json};

use crate::{Folder, lines, outline, tokens};

pub fn user(content: impl Into<Value>) -> Value {
    json!({"type": "user", "sessionId": "s", "cwd": "/farm", "gitBranch": "main", "timestamp": "2026-03-01T10:00:00.123+01:00",
           "message": {"role": "user", "content": content.into()}})
}

pub fn block(id: &str, block: Value) -> Value {
    let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 5, "output_tokens": 10});
    json!({"type": "assistant", "sessionId": "s", "message": {"id": id, "role": "assistant", "model": "m", "content": [block], "usage": usage}})
}

pub fn text(id: &str, text: &str) -> Value {
    block(id, json!({"type": "text", "text": text}))
}

pub fn tool(reply: &str, id: &str, name: &str) -> Value {
    block(reply, json!({"type": "tool_use", "id": id, "name": name, "input": {}}))
}

pub fn result(id: &str, content: &str, is_error: bool) -> Value {
    user(json!([{"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error}]))
}

fn with(mut row: Value, more: Value) -> Value {
    row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    row
}

fn attachment(more: Value) -> Value {
    with(json!({"type": "attachment", "sessionId": "s"}), more)
}

#[test]
fn claude_code_has_a_step_for_each_reply_and_only_a_persons_words_as_the_users() {
    let status = "<system-reminder>The git status at the start of the conversation.\nRecent commits:\n055d656 one</system-reminder>";
    let rows = [
        json!({"type": "file-history-snapshot", "messageId": "m"}),
        user(
            "<ide_opened_file>a.txt</ide_opened_file>\nCount.\n<system-reminder>Be brief.</system-reminder>",
        ),
        attachment(json!({"attachment": {"type": "session_context"}, "rendered": [{"content": status}]})),
        text("1", "Looking."),
        tool("1", "a", "Bash"),
        result("a", "Exit code 3\noops", true),
        tool("1", "b", "Agent"),
        with(result("b", "seven", false), json!({"toolUseResult": {"agentId": "x"}})),
        with(user("A skill's text."), json!({"isMeta": true})),
        tool("2", "c", "Write"),
        result(
            "c",
            "The user doesn't want to proceed. To tell you how to proceed, the user said:\nUse tabs.",
            true,
        ),
        user("[Request interrupted by user]"),
        user("<command-name>/usage</command-name>"),
        user("<local-command-stdout>$1</local-command-stdout>"),
        user(
            "<command-message>fix</command-message>\n<command-name>/fix</command-name>\n<command-args>it</command-args>",
        ),
        with(text("3", "7"), json!({"uuid": "twice"})),
        attachment(
            json!({"attachment": {"type": "queued_command", "prompt": "And goats.", "commandMode": "prompt"}}),
        ),
        with(text("3", "7"), json!({"uuid": "twice"})),
        with(text("4", "API Error"), json!({"isApiErrorMessage": true})),
    ];
    let helper = [user("Count them."), text("9", "seven")]
        .map(|it| with(it, json!({"isSidechain": true, "agentId": "x"})));
    for place in ["p/s/subagents/agent-x.jsonl", "p/agent-x.jsonl"] {
        let folder = Folder::new();
        let all = folder.put("p/s.jsonl", lines(&rows)).put(place, lines(&helper)).read("p");
        let [one] = &all[..] else { panic!("{all:#?}") };
        let expected = [
            "User: Count.",
            "Agent: Looking. [Bash! oops] [Agent seven]",
            "Agent:  [Write The user doesn't want to proceed. To tell you how to proceed, the user said:\nUse tabs.]",
            "User: Use tabs.",
            "User: /fix it",
            "Agent: 7",
            "User: And goats.",
        ];
        assert_eq!(outline(&one.trajectory), expected);
        assert_eq!((one.format, tokens(one)), (Format::ClaudeCode, [500, 80, 40]));
        let place = [&one.folder, &one.commit, &one.branch, &one.started].map(|it| it.as_deref().unwrap());
        assert_eq!(place, ["/farm", "055d656", "main", "2026-03-01T09:00:00Z"]);
        let step = one.trajectory.steps.iter().find(|step| step.tool_calls.len() == 2).unwrap();
        assert_eq!(calls::usage(step).unwrap().cache_write_tokens, 5);
        let helper = one.trajectory.sub_agents(&step.observation.results[1]).next().unwrap();
        assert_eq!(outline(helper), ["User: Count them.", "Agent: seven"]);
    }
}

#[test]
fn a_fork_does_not_count_again_what_it_took_over() {
    let rows = [
        user("Count."),
        with(text("1", "7"), json!({"requestSessionId": "old"})),
        user("Again."),
        text("2", "8"),
    ];
    let all = Folder::new().put("s.jsonl", lines(&rows)).read("s.jsonl");
    let turns: Vec<_> = all[0].user_turns().map(|(_, step)| step.message.as_str()).collect();
    assert_eq!((turns, tokens(&all[0])), (vec!["Again."], [125, 20, 10]));
}

#[test]
fn a_session_keeps_its_id_as_it_grows_and_shares_it_with_no_other() {
    let folder = Folder::new();
    folder.put("a.jsonl", lines(&[user("Count."), text("1", "7")]));
    folder.put("b.jsonl", lines(&[user("Count."), text("1", "7"), user("No."), text("2", "8")]));
    let all = folder.put("c.jsonl", lines(&[user("Shear."), text("1", "7")])).read("");
    assert!(all[0].id == all[1].id && all[0].size() < all[1].size() && all[0].id != all[2].id);
}

#[test]
fn early_codex_sessions_have_their_tokens_once_and_their_failures_marked() {
    let row = |kind: &str, payload: Value| json!({"type": kind, "payload": payload});
    let say = |role: &str, text: &str| {
        row(
            "response_item",
            json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}),
        )
    };
    let count = |total: u64| {
        let last = json!({"input_tokens": 100, "cached_input_tokens": 20, "output_tokens": 10});
        row(
            "event_msg",
            json!({"type": "token_count", "info": {"total_token_usage": {"total_tokens": total}, "last_token_usage": last}}),
        )
    };
    let call = |id: &str| {
        row(
            "response_item",
            json!({"type": "function_call", "name": "shell", "call_id": id, "arguments": "{}"}),
        )
    };
    let output = |id: &str, output: &str| {
        row("response_item", json!({"type": "function_call_output", "call_id": id, "output": output}))
    };
    let rows = [
        row("session_meta", json!({"id": "s", "cwd": "/farm", "git": {"commit_hash": "abc123"}})),
        say("user", "# AGENTS.md instructions for /farm\n\nMind the hay."),
        say("user", "<environment_context>/farm</environment_context>"),
        say("user", "Count."),
        row("event_msg", json!({"type": "user_message", "message": "Count."})),
        count(110),
        call("a"),
        output("a", r#"{"output":"no","metadata":{"exit_code":1}}"#),
        count(110),
        call("b"),
        count(220),
        output("b", "Exit code: 0\nWall time: 1\nOutput:\nExit code: 1"),
        say("assistant", "7"),
        count(330),
    ];
    let all = Folder::new().put("r.jsonl", lines(&rows)).read("r.jsonl");
    let failure = r#"Agent:  [shell! {"output":"no","metadata":{"exit_code":1}}]"#;
    assert_eq!(
        outline(&all[0].trajectory),
        ["User: Count.", failure, "Agent:  [shell Exit code: 1]", "Agent: 7"]
    );
    assert_eq!((tokens(&all[0]), all[0].commit.as_deref()), ([300, 60, 30], Some("abc123")));
}

#[test]
#[ignore = "slow"]
fn a_very_long_session_comes_in_parts_and_loses_nothing() {
    let output = "!".repeat(1 << 20);
    let steps =
        (0..26).map(|n| n.to_string()).flat_map(|id| [tool(&id, &id, "Bash"), result(&id, &output, false)]);
    let rows: Vec<Value> = [user("Count.")].into_iter().chain(steps).collect();
    let all = Folder::new().put("s.jsonl", lines(&rows)).read("s.jsonl");
    assert_eq!(all.iter().map(|it| it.is_fragment).collect::<Vec<_>>(), [false, true]);
    let results = all.iter().flat_map(|it| &it.trajectory.steps).flat_map(|step| &step.observation.results);
    assert_eq!(results.filter(|result| result.content == output).count(), 26);
    assert_ne!(all[0].id, all[1].id);
}
