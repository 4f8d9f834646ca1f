//! What fits Lorimer to the user's other tools: a coding agent, an editor and a shell.

use std::path::PathBuf;

use clap_complete::Shell;
use lorimer_core::InputError;
use lorimer_core::harness::File;
use lorimer_engine::EngineError;
use lorimer_runtime::spec::schema;
use serde_json::json;

use crate::context::{Context, Status};

const SKILL: &str = include_str!("agent-skill.md");

#[derive(clap::Args)]
pub struct Teach {
    /// Your agent's folder of skills, such as ~/.claude/skills or ~/.agents/skills [default: print it]
    folder: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Schema {
    #[arg(value_parser = ["lorimer.toml", "harness.toml"])]
    file: String,
}

#[derive(clap::Args)]
pub struct Completions {
    shell: Shell,
}

pub fn teach(args: &Teach, context: &Context) -> Result<Status, EngineError> {
    let Some(path) = args.folder.as_ref().map(|folder| folder.join("lorimer/SKILL.md")) else {
        context.show(&json!({"skill": SKILL}), || SKILL.to_owned());
        return Ok(Status::Finished);
    };
    if std::fs::read(&path).is_ok_and(|there| there != SKILL.as_bytes()) {
        return Err(InputError::new("it already exists, and differs", "Remove it first.")
            .in_file(path)
            .into());
    }
    File::new(SKILL).write_to(&path).map_err(|error| InputError::unwritable(&path, &error))?;
    context.show(&json!({"path": path}), || {
        format!("Wrote {}. Ask your agent to improve its harness with Lorimer.\n", path.display())
    });
    Ok(Status::Finished)
}

pub fn schema(args: &Schema, context: &Context) -> Result<Status, EngineError> {
    let schema = if args.file == "harness.toml" { schema::of_harness() } else { schema::of_settings() };
    context.show(&schema, || format!("{schema:#}\n"));
    Ok(Status::Finished)
}

pub fn completions(
    args: &Completions,
    mut command: clap::Command,
    context: &Context,
) -> Result<Status, EngineError> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "lorimer", &mut script);
    let script = String::from_utf8_lossy(&script);
    context.show(&json!({"script": script}), || script.to_string());
    Ok(Status::Finished)
}
