//! What a step or a tool call did, whichever agent made it.

use std::borrow::Cow;

use lorimer_core::atif::{Call, Outcome, Source, Step};
use lorimer_core::chat::Usage;
use serde_json::Value;

use crate::shell;

const SHELL_TOOLS: [&str; 10] = [
    "bash",
    "shell",
    "exec_command",
    "shell_command",
    "local_shell",
    "powershell",
    "bash_command",
    "execute_bash",
    "run_shell_command",
    "run_terminal_cmd",
];
const READ_TOOLS: [&str; 4] = ["read", "read_file", "view_file", "notebookread"];
const SEARCH_TOOLS: [&str; 6] = ["grep", "glob", "grep_files", "search_files", "grep_search", "file_search"];
const READ_PROGRAMS: [&str; 8] = ["cat", "head", "tail", "less", "more", "nl", "bat", "sed"];
const SEARCH_PROGRAMS: [&str; 7] = ["grep", "egrep", "fgrep", "rg", "ag", "ack", "fd"];
/// The options of those programs whose value is the next word.
const SEARCH_OPTIONS: [&str; 15] = [
    "-A",
    "-B",
    "-C",
    "-m",
    "-g",
    "-t",
    "-T",
    "-f",
    "-d",
    "--glob",
    "--type",
    "--include",
    "--exclude",
    "--exclude-dir",
    "--max-count",
];

/// The command line that a call gave to a shell.
pub fn command(call: &Call) -> Option<Cow<'_, str>> {
    let given = argument(call, &SHELL_TOOLS, &["command", "cmd", "keystrokes"])?;
    let Value::Array(words) = given else { return given.as_str().map(Cow::Borrowed) };
    let words: Vec<&str> = words.iter().filter_map(Value::as_str).collect();
    let quoted = |word: &&str| match word.chars().all(|c| c.is_alphanumeric() || "-_./=:,@+".contains(c)) {
        true => (*word).to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    Some(match words[..] {
        [program, "-c" | "-lc", script] if program.ends_with("sh") => Cow::Borrowed(script),
        _ => Cow::Owned(words.iter().map(quoted).collect::<Vec<_>>().join(" ")),
    })
}

/// The files that a call read, by a tool or by a program such as `cat`, as it named them.
pub fn files_read(call: &Call) -> Vec<String> {
    if let Some(path) = argument(call, &READ_TOOLS, &["file_path", "filePath", "path", "notebook_path"]) {
        return Vec::from_iter(path.as_str().map(str::to_owned));
    }
    let of_command = |words: &Vec<String>| -> Vec<String> {
        let (name, rest) = (program(words), &words[1..]);
        let edits = rest.iter().any(|word| word.starts_with("-i") || word.starts_with("--in-place"));
        if !READ_PROGRAMS.contains(&name) || edits {
            return Vec::new();
        }
        let options: &[&str] = if matches!(name, "head" | "tail") { &["-n", "-c"] } else { &[] };
        operands(rest, options).skip(usize::from(name == "sed")).cloned().collect()
    };
    programs(call).iter().flat_map(of_command).collect()
}

/// The patterns that a call looked for among files, by a tool or by a program such as `grep` or `find`. A `grep` that
/// only filters another program's output is no search.
pub fn searches(call: &Call) -> Vec<String> {
    if let Some(pattern) = argument(call, &SEARCH_TOOLS, &["pattern", "query", "regex"]) {
        return Vec::from_iter(pattern.as_str().map(str::to_owned));
    }
    let of_command = |(place, words): (usize, &Vec<String>)| {
        let is_git = program(words) == "git" && words.get(1).is_some_and(|word| word == "grep");
        let (name, rest) = (program(words), &words[1 + usize::from(is_git)..]);
        if name == "find" {
            let is_test = |pair: &&[String]| matches!(&*pair[0], "-name" | "-iname" | "-path");
            return rest.windows(2).find(is_test).map(|pair| pair[1].clone());
        }
        let mut operands = operands(rest, &SEARCH_OPTIONS);
        let pattern = operands.next().filter(|_| is_git || SEARCH_PROGRAMS.contains(&name))?;
        let is_recursive = |word: &String| word.starts_with('-') && word.contains(['r', 'R']);
        let has_files = operands.next().is_some() || rest.iter().any(is_recursive);
        let lists = rest.iter().any(|word| word == "--files");
        let follows_cd = place == 1 && command(call).is_some_and(|line| line.starts_with("cd "));
        (!lists && (has_files || is_git || place == 0 || follows_cd)).then(|| pattern.clone())
    };
    programs(call).iter().enumerate().filter_map(of_command).collect()
}

/// The skills that a call opened, by a tool or by reading their `SKILL.md`.
pub fn skills(call: &Call) -> Vec<String> {
    if let Some(name) = argument(call, &["skill", "load_skill"], &["skill", "name", "command"]) {
        return Vec::from_iter(name.as_str().map(|name| name.trim_start_matches('/').to_owned()));
    }
    let name = |path: &String| Some(last_part(path.strip_suffix("SKILL.md")?)?.to_owned());
    files_read(call).iter().filter_map(name).collect()
}

/// The skill whose text a CLI put into the conversation in this step, as it does when the user names one.
pub fn skill_given(step: &Step) -> Option<&str> {
    let text = Some(step.message.as_str()).filter(|_| step.source == Source::System)?;
    match text.strip_prefix("Base directory for this skill: ") {
        Some(rest) => last_part(rest.lines().next()?),
        None => Some(text.strip_prefix("<skill>\n<name>")?.split_once("</name>")?.0),
    }
}

/// Whether the tool reported an error, or the command ended with a status other than 0. A call that the user
/// declined did not fail.
pub fn failed(result: &Outcome) -> bool {
    result.extra["failed"] == true
}

/// What a tool printed, without the lines on status and timing that a CLI puts first.
pub fn output(result: &Outcome) -> &str {
    let text = result.content.as_str();
    if ["Chunk ID: ", "Exit code: ", "Wall time", "Script "].iter().any(|start| text.starts_with(start)) {
        return text.split_once("\nOutput:\n").map_or(text, |(_, output)| output);
    }
    text.strip_prefix("Exit code ").map_or(text, |rest| rest.split_once('\n').map_or("", |it| it.1))
}

/// The tokens of the model call that made this step, if they are known.
pub fn usage(step: &Step) -> Option<Usage> {
    let metrics = step.metrics.as_ref()?;
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    Some(Usage {
        input_tokens: metrics["prompt_tokens"].as_u64()?,
        cached_tokens: count(&metrics["cached_tokens"]),
        cache_write_tokens: count(&metrics["extra"]["cache_creation_input_tokens"]),
        output_tokens: count(&metrics["completion_tokens"]),
    })
}

/// The dollars of that call, where the transcript gives them. Most give only tokens.
pub fn cost(step: &Step) -> Option<f64> {
    step.metrics.as_ref()?["cost_usd"].as_f64()
}

/// The first of `keys` that the call has, if it is to one of `tools`.
fn argument<'a>(call: &'a Call, tools: &[&str], keys: &[&str]) -> Option<&'a Value> {
    let is_one = tools.iter().any(|tool| call.function_name.eq_ignore_ascii_case(tool));
    keys.iter().filter(|_| is_one).find_map(|key| call.arguments.get(*key))
}

fn programs(call: &Call) -> Vec<Vec<String>> {
    command(call).map(|line| shell::commands(&line)).unwrap_or_default()
}

fn program(words: &[String]) -> &str {
    words.first().and_then(|word| last_part(word)).unwrap_or_default()
}

fn last_part(path: &str) -> Option<&str> {
    path.rsplit(['/', '\\']).find(|part| !part.is_empty())
}

/// The words that are neither options nor the values of `options`.
fn operands<'a>(words: &'a [String], options: &'a [&str]) -> impl Iterator<Item = &'a String> {
    let is_value = |place: usize| place > 0 && options.contains(&words[place - 1].as_str());
    words.iter().enumerate().filter(move |it| !it.1.starts_with('-') && !is_value(it.0)).map(|it| it.1)
}
