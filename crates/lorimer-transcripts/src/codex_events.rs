//! The events that `codex exec --json` prints. They hold no prompt, and tokens only for whole turns, which are not kept.

use std::path::Path;

use lorimer_core::atif::{Call, Source};
use serde_json::{Map, Value, json};

use crate::input::Out;
use crate::messages::{Piece, take, take_any, words};
use crate::shell;
use crate::steps::Steps;

pub(crate) fn read(path: &Path, out: &mut Out) {
    let mut steps = Steps::new("codex", "", out.source());
    out.each_record(path, |record, out| {
        let mut event: Value = record.parse("an event of Codex")?;
        if let Some(id) = event["thread_id"].as_str().filter(|id| *id != steps.session) {
            std::mem::replace(&mut steps, Steps::new("codex", id, out.source())).emit(out);
        } else if event["type"] == "item.completed" {
            if !steps.is_replying() {
                steps.emit_if_full(out);
            }
            pieces(take(&mut event, "item")).into_iter().for_each(|piece| steps.add(piece));
        }
        Ok(())
    });
    steps.emit(out);
}

fn pieces(mut item: Value) -> Vec<Piece> {
    let (id, failed) = (words(take(&mut item, "id")), item["status"] == "failed");
    let mut field = |key| take(&mut item, key);
    let (function_name, arguments, content) = match words(field("type")).as_str() {
        "agent_message" => return vec![Piece::Text(Source::Agent, words(field("text")))],
        "reasoning" => return vec![Piece::Reasoning(words(field("text")))],
        "command_execution" => {
            let line = words(field("command"));
            let script = match shell::commands(&line).first().map(Vec::as_slice) {
                Some([_, option, script]) if option == "-lc" || option == "-c" => script.clone(),
                _ => line,
            };
            ("exec_command".to_owned(), json!({"cmd": script}), field("aggregated_output"))
        }
        "file_change" => ("apply_patch".to_owned(), json!({"changes": field("changes")}), field("status")),
        "mcp_tool_call" => {
            let mut result =
                [field("result"), field("error")].into_iter().find(Value::is_object).unwrap_or_default();
            (words(field("tool")), field("arguments"), take_any(&mut result, &["content", "message"]))
        }
        "collab_tool_call" => {
            (words(field("tool")), json!({"message": field("prompt")}), field("agents_states"))
        }
        _ => return Vec::new(),
    };
    let arguments = if let Value::Object(arguments) = arguments { arguments } else { Map::new() };
    let call = Call { tool_call_id: id.clone(), function_name, arguments };
    vec![Piece::Call(call), Piece::Result { id, content: words(content), failed }]
}
