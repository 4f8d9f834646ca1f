//! An execution as text for a model to read. It shows no reward, and a deliverable does not say which harness made it.

use std::fmt::Write;

use lorimer_core::harness::Files;
use lorimer_core::rollout::{Execution, Exit};
use lorimer_core::text::{clip, count, fence, one_line};
use lorimer_core::trace::Event;
use lorimer_runtime::documents;

use super::TraceCounts;

/// The most characters shown of any one observation, answer or file.
const PIECE: usize = 50_000;
/// Files past this many characters are only named.
const PAGE: usize = 400_000;
const FILES_NAMED: usize = 500;

/// Every step. Continuation lines are indented, so that no text can pass for a step.
pub fn trajectory(execution: &Execution) -> String {
    let mut page = String::new();
    steps(&mut page, &execution.trace);
    if execution.exit != Exit::Done || execution.cause.is_some() {
        let cause = execution.cause.as_deref().unwrap_or_default();
        line(&mut page, "[ERROR]", &format!("ended with {}: {cause}", execution.exit.name()));
    }
    page
}

fn steps(page: &mut String, events: &[Event]) {
    let mut step = 0;
    for event in events {
        match event {
            Event::Call(call) => {
                step += 1;
                let _ = writeln!(page, "## Step {step}");
                // With tools, what follows the first request is the replies and results that are shown anyway.
                let sent = call
                    .messages
                    .iter()
                    .filter(|sent| sent.tool_call_id.is_none() && sent.tool_calls.is_empty());
                sent.for_each(|sent| {
                    line(page, &format!("[{}]", sent.role.name().to_uppercase()), &sent.content)
                });
                let message = &call.reply.message;
                if !message.content.is_empty() {
                    line(page, "[ASSISTANT]", &message.content);
                }
                for call in &message.tool_calls {
                    line(page, "[ACTION]", &format!("{} {}", call.name, call.arguments));
                }
                if let Some(shortfall) = call.reply.shortfall() {
                    line(page, "[ERROR]", &format!("the reply {shortfall}"));
                }
            }
            Event::Tool { result, failed: false, .. } => line(page, "[OBSERVATION]", result),
            Event::Tool { result, .. } => line(page, "[OBSERVATION ERROR]", result),
            Event::Processor { name, hook, outcome, .. } => {
                line(page, "[HOOK]", &format!("{name} at {hook}: {outcome}"))
            }
            Event::SubAgent { name, events, .. } => {
                let mut inner = String::new();
                steps(&mut inner, events);
                line(page, "[SUB-AGENT]", &format!("{name}\n{inner}"));
            }
            Event::Log { source, text } => line(page, "[LOG]", &format!("{source}: {text}")),
            // Notes are left out, since they can hold an environment's reward.
            Event::Note { .. } => {}
        }
    }
}

fn line(page: &mut String, kind: &str, text: &str) {
    let _ = writeln!(page, "{kind} {}", clip(text.trim(), PIECE).replace('\n', "\n    "));
}

pub(super) fn signs(trace: &[Event]) -> TraceCounts {
    let (mut signs, mut last) = (TraceCounts::default(), None);
    for event in trace {
        match event {
            Event::Tool { call, failed, .. } => {
                let made = Some((&call.name, &call.arguments));
                signs.tool_calls += 1;
                signs.tool_failures += u32::from(*failed);
                signs.repeats += u32::from(std::mem::replace(&mut last, made) == made);
            }
            Event::Call(call) => signs.cut_off |= call.reply.is_cut_off(),
            _ => {}
        }
    }
    signs
}

/// The answer, and each file that was made or changed.
pub(super) fn deliverable(execution: &Execution, files: &Files, names_only: bool) -> String {
    let (answer, produced) = (execution.output.trim(), &execution.produced);
    let mut page = match answer.is_empty() {
        true => "There is no answer in words.\n".to_owned(),
        false => format!("## Answer\n\n{}\n", fence(&clip(answer, PIECE))),
    };
    for (heading, names) in [("Deleted", &produced.deleted), ("Made, and not shown", &produced.left_out)] {
        if !names.is_empty() {
            let _ = write!(page, "\n## {heading}\n\n{}\n", fence(&clip(&names.join("\n"), PIECE / 10)));
        }
    }
    let changes_a_source = produced.diff.lines().any(|line| line.starts_with("--- a/"));
    if changes_a_source && !names_only {
        let _ = write!(page, "\n## Changes to the task's files\n\n{}\n", fence(&clip(&produced.diff, PIECE)));
    }
    for (name, file) in files.iter().take(FILES_NAMED) {
        let _ = writeln!(page, "\n## File {} ({})", one_line(name, 300), count(file.bytes.len(), "byte"));
        if page.len() > PAGE {
            page += "\n[not shown: the files before it fill this page]\n";
        } else if !names_only {
            let _ = write!(page, "\n{}\n", fence(&documents::as_text(name, &file.bytes, PIECE)));
        }
    }
    if files.len() > FILES_NAMED {
        let _ = writeln!(page, "\n[... {} left out ...]", count(files.len() - FILES_NAMED, "more file"));
    }
    page
}
