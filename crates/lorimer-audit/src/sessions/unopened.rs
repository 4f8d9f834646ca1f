//! Skills that every call lists and no session opens.

use std::time::UNIX_EPOCH;

use chrono::DateTime;
use lorimer_core::atif::{Source, Trajectory};
use lorimer_core::chat::Usage;
use lorimer_core::text::{count, one_line};
use lorimer_transcripts::calls;

use super::events::{Prices, total};
use super::{HABIT, Session, addition};
use crate::agent_files::AgentFiles;
use crate::finding::{Finding, Kind, Loss};
use crate::repository::skills::{self, Skill};
use crate::repository::tokens::listing_tokens;
use crate::tree::Tree;

/// What one more token in every prompt would have added to a session.
pub(super) struct Carrying {
    calls: u64,
    /// At what each call paid on average for a token of input, cached or not.
    usd: Option<f64>,
}

impl Carrying {
    pub fn of(agent: &Trajectory, prices: &mut Prices) -> Self {
        let steps: Vec<_> =
            agent.steps.iter().filter(|it| it.source == Source::Agent && !it.is_copied_context).collect();
        let usd = steps.iter().map(|step| {
            let usage = calls::usage(step).filter(|usage| usage.input_tokens > 0)?;
            Some(
                prices.of(agent, step)?.cost(Usage { output_tokens: 0, ..usage }) / usage.input_tokens as f64,
            )
        });
        Self { usd: usd.sum(), calls: steps.len() as u64 }
    }
}

pub(super) fn check(tree: &Tree, files: &AgentFiles, sessions: &[Session]) -> Vec<Finding> {
    if sessions.len() < HABIT {
        return Vec::new();
    }
    let is_opened = |skill: &Skill| {
        // A plugin's skill is called `plugin:name`.
        let mut opened =
            sessions.iter().flat_map(|it| &it.skills).map(|name| name.rsplit(':').next().unwrap_or(name));
        opened.any(|name| skill.names().any(|own| own == name))
    };
    let begun = earliest(tree, &["--max-parents=0"]);
    let skills = skills::all(tree, files);
    let unopened = skills.iter().filter(|skill| !skill.listed_by.is_empty() && !is_opened(skill));
    unopened.filter_map(|skill| finding(files, skill, sessions, begun.zip(added(tree, skill)))).collect()
}

/// The earliest time, in seconds since 1970, of the commits that `git log` gives with these arguments.
fn earliest(tree: &Tree, arguments: &[&str]) -> Option<i64> {
    let log = tree
        .repository
        .as_ref()?
        .read(&[&["log", "--no-show-signature", "--format=%at"], arguments].concat());
    log.ok()?.lines().filter_map(|line| line.parse().ok()).min()
}

fn added(tree: &Tree, skill: &Skill) -> Option<i64> {
    let path = &skill.document.path;
    let written = || tree.root.join(path).metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok();
    earliest(tree, &["--", path]).or_else(|| i64::try_from(written()?.as_secs()).ok())
}

/// `absent` is the time in which the repository is known not to have had the skill.
fn finding(
    files: &AgentFiles,
    skill: &Skill,
    sessions: &[Session],
    absent: Option<(i64, i64)>,
) -> Option<Finding> {
    let was_told = |session: &&Session| {
        let started = session.started.as_ref().and_then(|it| DateTime::parse_from_rfc3339(it).ok());
        let is_too_early =
            started.zip(absent).is_some_and(|(it, (from, to))| (from..to).contains(&it.timestamp()));
        !is_too_early
            && session.carrying.calls > 0
            && session.cli.is_some_and(|cli| skill.listed_by.contains(&cli.name()))
    };
    let told: Vec<&Session> = sessions.iter().filter(was_told).collect();
    let loss = |session: &&Session| {
        let tokens = listing_tokens(skill, session.cli.map_or("", |cli| cli.name()));
        let Carrying { calls, usd } = session.carrying;
        Loss { calls: 0, tokens: Some(tokens * calls), usd: usd.map(|usd| usd * tokens as f64) }
    };
    let (name, document) = (one_line(&skill.name, 64), skill.document);
    let summary =
        format!("The skill `{name}` was never opened in {} that listed it.", count(told.len(), "session"));
    let item = format!("`{}`: {}", document.path, one_line(&skill.description, 200));
    let edit =
        addition(files, told.iter().copied(), ("Skills to read when they apply", item), &[&document.path]);
    let line = document.text.lines().position(|line| line.starts_with("description:")).unwrap_or(0);
    let finding =
        Finding::new(Kind::UnopenedSkill, summary, vec![document.cite(line + 1, "")]).with_edits(edit);
    (told.len() >= HABIT).then(|| Finding { loss: Some(total(told.iter().map(loss))), ..finding })
}
