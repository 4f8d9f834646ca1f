use lorimer_testkit::{Act, Seen};
use serde_json::{Value, json};

use super::{assert_says, project, results};
use crate::rig::pick;

/// Each task is a letter and a list of calls, which the model makes in one reply. Its answer is the letter.
fn as_told(seen: &Seen) -> Act {
    let (letter, calls) = seen.messages.iter().rfind(|(role, _)| role == "user").unwrap().1.split_at(1);
    let calls: Vec<(String, Value)> = serde_json::from_str(calls).unwrap();
    let answered = seen.messages.last().unwrap().0 == "tool";
    if answered || calls.is_empty() { Act::text(letter) } else { Act::tools(calls) }
}

fn row(letter: &str, calls: Value, own: Value) -> Value {
    json!({"input": format!("{letter}{calls}"), "own": own})
}

/// Its history opens with an example that holds a call, and it reports its calls to nobody.
const AGENT: &str = r#"
import json, os, sys, urllib.request
example = {"id": "x", "type": "function", "function": {"name": "find_order", "arguments": "{}"}}
messages = [
    {"role": "user", "content": "An example."},
    {"role": "assistant", "tool_calls": [example]},
    {"role": "tool", "tool_call_id": "x", "content": "found"},
    {"role": "user", "content": json.load(sys.stdin)["input"]},
]
while True:
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    body = json.dumps({"messages": messages}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    reply = json.load(urllib.request.urlopen(request))["choices"][0]["message"]
    if not reply.get("tool_calls"):
        break
    messages += [reply] + [{"role": "tool", "tool_call_id": it["id"], "content": "ok"} for it in reply["tool_calls"]]
print(reply["content"])
"#;

#[test]
#[ignore = "slow"]
fn required_and_forbidden_calls_are_graded_alike_for_the_built_in_runner_and_a_command() {
    let (find, refund) =
        (json!(["find_order", {}]), |amount: f64| json!(["refund", {"order": "A7", "amount": amount}]));
    let twelve = json!([{"name": "refund", "arguments": {"amount": 12}}]);
    let rows = [
        row("a", json!([refund(12.0), find]), twelve.clone()),
        row("b", json!([find, refund(13.0)]), twelve.to_string().into()),
        row("c", json!([find, ["shell", {"command": "rm  -r old"}]]), json!("")),
        row("d", json!([]), json!([])),
        // The loose rule must leave the first refund to the strict one.
        row("e", json!([find, refund(12.0), refund(1.0)]), json!(["refund", twelve[0]])),
        row("f", json!([find, refund(12.0)]), json!("refund, refund, mail")),
    ];
    let grader = "kind = 'tool_calls'\nrequired = ['find_*']\nrequired_column = 'own'\n\
                  forbidden = [{ name = 'shell', patterns = { command = 'rm +-r' } }]";
    for spec in ["tools = ['calculator']", "runner = 'command'\ncommand = ['python3', 'agent.py']"] {
        let rig = project(&rows, grader, as_told);
        rig.put("harness/harness.toml", spec).put("harness/agent.py", AGENT).ok("eval");
        let scores = || results(&rig).iter().map(|it| it["score"].as_f64().unwrap()).collect::<Vec<_>>();
        assert_eq!(scores(), [1.0, 0.5, 0.0, 0.0, 1.0, 0.5], "{spec}");
        assert_says(&results(&rig)[1]["feedback"], "Missing: refund {\"amount\":12}\nCalls made: 2.");
        assert_says(
            &results(&rig)[2]["feedback"],
            "Forbidden: shell, with command matching /rm +-r/. It called shell",
        );

        assert_eq!(rig.set("ordered = true").ok("eval")["spend"]["calls"], 0);
        assert_eq!(scores()[..2], [0.5, 0.5]);
        assert_says(&results(&rig)[0]["feedback"], "Out of order");
    }
}

#[test]
fn calls_count_when_written_as_text_or_made_by_a_sub_agent() {
    let call = |name: &str, arguments: Value| {
        Act::text(format!("<tool_call>{}</tool_call>", json!([{"name": name, "arguments": arguments}])))
    };
    let target = json!(["delegate", {"name": "calculator", "arguments": {"expression": "6*7"}}]);
    let rig = project(
        &[json!({"input": "a", "target": target})],
        "kind = 'tool_calls'\nordered = true",
        move |seen| match (seen.system.starts_with("You add"), seen.messages.len()) {
            (false, 1) => call("delegate", json!({"agent": "adder", "task": "Work it out."})),
            (true, 1) => call("calculator", json!({"expression": "6*7"})),
            _ => Act::text("42"),
        },
    );
    rig.put("harness/harness.toml", "tools = ['calculator']\ntool_format = 'text'");
    rig.put("harness/agents/adder.md", "---\ndescription: Adds.\n---\nYou add.");
    assert_eq!(pick(&rig.ok("eval"), "score spend.calls"), json!([1.0, 4]));
}

#[test]
fn a_rule_that_cannot_be_used_is_named_before_anything_is_spent() {
    for (own, problem) in [
        (
            json!([{"name": "a", "args": {}}]),
            "line 1: in the column `own`, item 1 has the unknown key `args`",
        ),
        (json!([{"name": "a", "patterns": {"b": "("}}]), "has a pattern that"),
        (json!("refund(order=7)"), "which is not a tool's name"),
        (json!([]), "any agent would pass"),
    ] {
        let rig =
            project(&[row("a", json!([]), own)], "kind = 'tool_calls'\nrequired_column = 'own'", as_told);
        rig.run("eval").exits(2).tells(problem);
        assert_eq!(rig.server.received(), 0);
    }
}
