use lorimer_transcripts::Format;
use serde_json::{Value, json};

use crate::{Folder, lines, outline, tokens};

const EXPECTED: [&str; 3] = ["User: Count.", "Agent: Looking. [look seven]", "Agent: 7"];

fn turn(role: &str, content: impl Into<Value>) -> Value {
    json!({"role": role, "content": content.into()})
}

fn chat(messages: &[&Value], reply: &Value) -> Value {
    let usage = json!({"prompt_tokens": 125, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 20}});
    json!({"request": {"model": "m", "messages": messages}, "response": {"choices": [{"message": reply}], "usage": usage}})
}

#[test]
fn requests_that_repeat_their_turns_are_one_conversation_in_each_api() {
    let asked = turn("user", "Count.");
    let mut looks = turn("assistant", "Looking.");
    looks["tool_calls"] =
        json!([{"id": "c", "type": "function", "function": {"name": "look", "arguments": "{\"at\":1}"}}]);
    let seen = json!({"role": "tool", "tool_call_id": "c", "content": "seven"});
    let completions = [
        chat(&[&turn("system", "It is 9:00."), &asked], &looks),
        chat(&[&turn("system", "It is 9:01."), &asked, &looks, &seen], &turn("assistant", "7")),
    ];

    let looks = json!([{"type": "text", "text": "Looking."}, {"type": "tool_use", "id": "c", "name": "look", "input": {"at": 1}}]);
    let seen = turn(
        "user",
        json!([{"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "seven"}]}]),
    );
    let messages = [(json!([asked]), looks.clone()), (json!([asked, turn("assistant", looks), seen]), json!("7"))].map(|(sent, reply)| {
        let usage = json!({"input_tokens": 105, "cache_read_input_tokens": 20, "output_tokens": 10});
        let (request, response) = (json!({"system": "Hi.", "messages": sent}), json!({"role": "assistant", "content": reply, "usage": usage}));
        json!({"request": {"body": request.to_string()}, "response": {"status": 200, "body": response.to_string()}})
    });

    let said = |text| json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]});
    let call = json!({"type": "function_call", "call_id": "c", "name": "look", "arguments": "{\"at\":1}"});
    let seen = json!({"type": "function_call_output", "call_id": "c", "output": "seven"});
    let respond = |id: &str, request: Value, output: Value| {
        let usage =
            json!({"input_tokens": 125, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 20}});
        json!({"request": request, "response": {"id": id, "output": output, "usage": usage}})
    };
    let first = respond("r1", json!({"model": "m", "input": "Count."}), json!([said("Looking."), call]));
    let responses = [
        first.clone(),
        respond(
            "r2",
            json!({"model": "m", "input": [asked, said("Looking."), call, seen]}),
            json!([said("7")]),
        ),
    ];
    let stored = [
        first,
        respond(
            "r2",
            json!({"model": "m", "previous_response_id": "r1", "input": [seen]}),
            json!([said("7")]),
        ),
    ];

    for log in [completions, messages, responses, stored] {
        let folder = Folder::new();
        folder
            .put("log.jsonl", lines(&log))
            .put("each/1.json", format!("{:#}", log[0]))
            .put("each/2.json", log[1].to_string());
        for all in [folder.read("log.jsonl"), folder.read("each")] {
            assert_eq!(all.iter().map(|it| outline(&it.trajectory)).collect::<Vec<_>>(), [EXPECTED]);
            assert_eq!((all[0].format, tokens(&all[0])), (Format::Chat, [250, 40, 20]));
            let call = all[0].trajectory.steps.iter().find_map(|step| step.tool_calls.first()).unwrap();
            assert_eq!(call.arguments["at"], 1);
        }
    }
}

#[test]
fn conversations_that_begin_alike_and_are_interleaved_stay_apart() {
    let [hi, sheep, goats] = ["Hi.", "Sheep?", "Goats?"].map(|text| turn("user", text));
    let [hello, hey, seven, two] = ["Hello.", "Hey.", "7", "2"].map(|text| turn("assistant", text));
    let log = [
        chat(&[&hi], &hello),
        chat(&[&hi], &hey),
        chat(&[&hi], &hey),
        chat(&[&hi, &hello, &sheep], &seven),
        chat(&[&hi, &hey, &goats], &two),
    ];
    let all = Folder::new().put("log.jsonl", lines(&log)).read("log.jsonl");
    let expected = [
        "User: Hi.|Agent: Hey.",
        "User: Hi.|Agent: Hello.|User: Sheep?|Agent: 7",
        "User: Hi.|Agent: Hey.|User: Goats?|Agent: 2",
    ];
    assert_eq!(all.iter().map(|it| outline(&it.trajectory).join("|")).collect::<Vec<_>>(), expected);
    assert!(all[0].id != all[2].id && all[0].id != all[1].id);
}

#[test]
fn a_log_of_requests_alone_or_of_turns_alone_is_read() {
    let turns = [turn("user", "Count."), turn("assistant", "7"), turn("user", "No.")];
    let bodies = [1, 1, 3].map(|sent| json!({"model": "m", "messages": turns[..sent]}));
    let mut rows = Vec::new();
    for turn in &turns {
        rows.extend(
            [1, 2].map(|id| json!({"conversation_id": id, "role": turn["role"], "content": turn["content"]})),
        );
    }
    let all = Folder::new().put("bodies.jsonl", lines(&bodies)).put("turns.jsonl", lines(&rows)).read("");
    let expected = [["User: Count.", "Agent: 7", "User: No."]; 3];
    assert_eq!(all.iter().map(|it| outline(&it.trajectory)).collect::<Vec<_>>(), expected);
}

fn span(start: u64, attributes: Value) -> Value {
    let wrap = |(key, value): (&String, &Value)| match value {
        Value::Number(number) => json!({"key": key, "value": {"intValue": number.to_string()}}),
        Value::String(text) => json!({"key": key, "value": {"stringValue": text}}),
        other => json!({"key": key, "value": {"stringValue": other.to_string()}}),
    };
    let attributes: Vec<Value> = attributes.as_object().unwrap().iter().map(wrap).collect();
    json!({"traceId": "t", "spanId": start.to_string(), "startTimeUnixNano": format!("177235920{start}000000000"), "attributes": attributes})
}

fn batch(spans: &[Value]) -> String {
    json!({"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": spans}]}]}).to_string()
}

#[test]
fn spans_are_joined_in_the_order_that_they_started() {
    let text = |text| json!({"type": "text", "content": text});
    let asked = json!({"role": "user", "parts": [text("Count.")]});
    let looks = json!({"role": "assistant", "parts": [text("Looking."), {"type": "tool_call", "id": "c", "name": "look", "arguments": {}}]});
    let seen =
        json!({"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "seven"}]});
    let answer = json!({"role": "assistant", "parts": [text("7")]});
    let call = |start, operation: &str, sent: Value, reply: &Value| {
        span(
            start,
            json!({
                "gen_ai.operation.name": operation, "gen_ai.input.messages": sent, "gen_ai.output.messages": [reply],
                "gen_ai.usage.input_tokens": 125, "gen_ai.usage.output_tokens": 10, "gen_ai.usage.cache_read.input_tokens": 20,
            }),
        )
    };
    let spans = [
        call(3, "chat", json!([asked, looks, seen]), &answer),
        span(
            2,
            json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": "c", "error.type": "timeout"}),
        ),
        call(1, "chat", json!([asked]), &looks),
        call(0, "invoke_agent", json!([asked]), &answer),
    ];
    let numbered = span(
        1,
        json!({
            "gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Count.",
            "gen_ai.prompt.1.role": "assistant", "gen_ai.prompt.1.content": "Looking.",
            "gen_ai.prompt.1.tool_calls.0.id": "c", "gen_ai.prompt.1.tool_calls.0.name": "look",
            "gen_ai.prompt.2.role": "tool", "gen_ai.prompt.2.tool_call_id": "c", "gen_ai.prompt.2.content": "seven",
            "gen_ai.completion.0.role": "assistant", "gen_ai.completion.0.content": "7",
        }),
    );
    let folder = Folder::new();
    let all = folder.put("a.json", batch(&spans)).put("b.json", batch(&[numbered])).read("");
    assert_eq!(outline(&all[0].trajectory), EXPECTED.map(|step| step.replace("[look", "[look!")));
    assert_eq!((tokens(&all[0]), all[0].started.as_deref()), ([250, 40, 20], Some("2026-03-01T10:00:01Z")));
    assert_eq!((all.len(), outline(&all[1].trajectory)), (2, EXPECTED.map(String::from).into()));

    let (all, unreadable) = folder.put("c.json", batch(&spans[1..2])).try_read("c.json").unwrap();
    assert!(all.is_empty() && unreadable[0].remedy.contains("CAPTURE_MESSAGE_CONTENT"));
}

#[test]
fn praise_is_no_correction_unless_it_goes_on_to_find_fault() {
    let later = ["No problem, thanks, perfect!", "Thanks, but don't shout."];
    let mut turns = vec![turn("user", "Write a greeting.")];
    turns.extend(later.iter().flat_map(|said| [turn("assistant", "HELLO"), turn("user", *said)]));
    let log = chat(&turns.iter().collect::<Vec<_>>(), &turn("assistant", "Hello."));
    let all = Folder::new().put("log.jsonl", log.to_string()).read("log.jsonl");
    assert_eq!(all[0].corrected().unwrap().corrections, [later[1]]);
}
