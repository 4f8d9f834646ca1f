//! How a brief describes the grader.

use lorimer_core::config::{Config, GraderKind};

pub fn describe_grader(config: &Config) -> &'static str {
    match config.grader.kind {
        GraderKind::Exact if config.grader.case_sensitive == Some(true) => {
            "whether the whole output, trimmed, is the target"
        }
        GraderKind::Exact => "whether the whole output, trimmed and in any letter case, is the target",
        GraderKind::Number => {
            "whether the number after `Answer:` or in `\\boxed{}`, or else the last number in the output, is the target"
        }
        GraderKind::Contains => {
            "whether the output contains the target in whole words, on its `Answer:` line if it has one"
        }
        GraderKind::Regex => "whether the output matches a pattern",
        GraderKind::Json => "whether the output is the same JSON value as the target",
        GraderKind::Command => "the user's own program, which sees the output and the files left behind",
        GraderKind::Reward => "the reward that the environment pays",
        GraderKind::Judge => {
            "a model that checks the work against a rubric, criterion by criterion, and whose reasons are in the feedback"
        }
        GraderKind::ToolCalls => {
            "the share of the required tool calls that were made, with the right arguments; a forbidden call scores 0"
        }
        GraderKind::Harbor => "each task's own hidden tests, run on the files left behind",
    }
}
