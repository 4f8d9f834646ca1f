//! Rules that cannot both be followed.

use std::collections::BTreeSet;

use lorimer_core::text::one_line;
use lorimer_engine::{EngineError, brief};
use minijinja::context;
use serde::Deserialize;

use super::{Consultant, Rules};
use crate::finding::{Finding, Kind};

#[derive(Deserialize)]
struct Answer {
    conflicts: Vec<Conflict>,
}

#[derive(Deserialize)]
struct Conflict {
    first: Cited,
    second: Cited,
    why: String,
}

#[derive(Deserialize)]
struct Cited {
    rule: usize,
    quote: String,
}

/// Which of the two is right is for the team to say, so no edit is proposed.
pub(super) async fn find(
    consultant: &Consultant<'_>,
    rules: &Rules<'_>,
) -> Result<Vec<Finding>, EngineError> {
    if rules.len() == 0 {
        return Ok(Vec::new());
    }
    let prompt = brief::render(include_str!("conflicts.md"), context! { rules => rules.listing })?;
    let answer: Option<Answer> = consultant.ask("conflicting rules", &prompt).await;
    let mut pairs = BTreeSet::new();
    let finding = |Conflict { first, second, why }| {
        let cite = |it: &Cited| rules.cite(it.rule, Some(&it.quote));
        let (a, b) = consultant.checked(cite(&first).zip(cite(&second)).filter(|(a, b)| a != b))?;
        let is_new = pairs.insert((first.rule.min(second.rule), first.rule.max(second.rule)));
        is_new.then(|| Finding::new(Kind::ConflictingRules, one_line(&why, 300), vec![a, b]))
    };
    Ok(answer.into_iter().flat_map(|answer| answer.conflicts).filter_map(finding).collect())
}
