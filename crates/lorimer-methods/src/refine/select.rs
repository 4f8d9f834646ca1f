//! Picks one deliverable, knowing nothing of where each came from.

use std::cmp::Reverse;

use lorimer_core::Digest;
use lorimer_core::text::{clip, count, fence};
use lorimer_engine::EngineError;
use minijinja::context;

use super::evidence::{Evidence, Tried};
use super::run::tagged;
use super::task_context::TaskContext;
use super::{Attempt, Choice, Decider, Ending, Part, Settings, Status, decider};

/// How much of the deliverables the brief itself holds, between them. The whole of each is in a file.
const SHOWN: usize = 24_000;

impl Settings {
    pub(super) async fn select(
        &self,
        task_context: &TaskContext<'_>,
        offered: &[&Attempt],
    ) -> Result<Ending, EngineError> {
        let mut offered: Vec<&Attempt> = offered.iter().copied().filter(|it| it.delivered()).collect();
        let (task, settings) = (task_context.task().id, format!("{} {:?}", self.k, self.mode));
        offered.sort_by_key(|it| Digest::of([&task.0[..], settings.as_bytes(), it.label.as_bytes()]));
        let end = |status, chosen: Option<&Attempt>, why: String, by| {
            let offered = offered.iter().map(|it| it.label.clone()).collect();
            let selection = Some(Choice { offered, chosen: chosen.map(|it| it.label.clone()), why, by });
            Ok(Ending { status, selection, ..Ending::default() })
        };
        match (&offered[..], decider(task_context)) {
            ([], _) => {
                return end(Status::Partial, None, "Nothing on offer was delivered.".into(), Decider::Rule);
            }
            ([only], _) => {
                return end(
                    Status::Complete,
                    Some(only),
                    "It was the only deliverable on offer.".into(),
                    Decider::Rule,
                );
            }
            (_, Decider::Code) => {
                let (chosen, why) = most_common(&offered);
                return end(Status::Complete, chosen, why, Decider::Code);
            }
            _ => {}
        }

        let names: Vec<String> = (0..offered.len()).map(Choice::letters).collect();
        let pages = offered.iter().map(|it| task_context.deliverable(it)).collect::<Result<Vec<_>, _>>()?;
        let shown = pages.iter().map(|page| fence(&clip(page, SHOWN / pages.len())));
        let deliverables: Vec<_> =
            names.iter().zip(shown).map(|(name, text)| context! { name, text }).collect();
        let brief = self.brief(task_context, include_str!("selector.md"), context! { deliverables })?;
        let files = names.iter().zip(pages).map(|(name, page)| (format!("deliverables/{name}.md"), page));
        let opinion = task_context.consult("selector", Part::Selector, &brief, None, files.collect()).await?;
        let place =
            choice(&opinion.reply).and_then(|word| names.iter().position(|it| it.eq_ignore_ascii_case(word)));
        match place.filter(|_| opinion.failure.is_none()) {
            Some(place) => {
                let why = tagged(&opinion.reply, "why").unwrap_or("The selector gave no reason.");
                end(Status::Complete, Some(offered[place]), clip(why, 4000).into_owned(), Decider::Model)
            }
            None => {
                let fault = opinion.failure.as_deref().unwrap_or("it named none of the deliverables");
                let fault = format!("The selector gave no choice: {}.", fault.trim_end_matches('.'));
                if self.published {
                    return end(Status::Partial, None, fault, Decider::Model);
                }
                // The executions are paid for, so the user still gets a deliverable. No lesson is drawn from it.
                let (chosen, why) = most_common(&offered);
                end(Status::Partial, chosen, format!("{fault} {why}"), Decider::Code)
            }
        }
    }

    /// In place of composing: the candidate with the better evidence, and why.
    pub(super) async fn take_one<'a>(
        &self,
        task_context: &TaskContext<'_>,
        label: &str,
        candidates: &'a [Tried],
        evidence: &Evidence<'_>,
    ) -> Result<(&'a Tried, String), EngineError> {
        if decider(task_context) == Decider::Model {
            let labels: Vec<&str> = candidates.iter().map(|it| it.stage.label.as_str()).collect();
            let brief = self.brief(task_context, include_str!("chooser.md"), context! { labels })?;
            let reply =
                task_context.consult(label, Part::Composer, &brief, Some(evidence), Vec::new()).await?.reply;
            if let Some(taken) = candidates.iter().find(|it| choice(&reply) == Some(&it.stage.label)) {
                return Ok((taken, tagged(&reply, "why").unwrap_or_default().to_owned()));
            }
        }
        let rank =
            |it: &&Tried| (it.attempt.as_ref().map(Attempt::trouble), it.stage.harness == it.stage.parent);
        let taken =
            candidates.iter().min_by_key(rank).ok_or_else(|| EngineError::Fault("no candidates".into()))?;
        Ok((taken, "Code took the candidate whose probe had the least trouble.".to_owned()))
    }
}

/// The most common deliverable. Ties go to the execution with least trouble, and then to a final one.
fn most_common<'a>(offered: &[&'a Attempt]) -> (Option<&'a Attempt>, String) {
    let votes = |it: &Attempt| offered.iter().filter(|other| other.deliverable == it.deliverable).count();
    let chosen =
        offered.iter().copied().min_by_key(|it| (Reverse(votes(it)), it.trouble(), it.part != Part::Final));
    let most = chosen.map_or(0, votes);
    let tied = offered.iter().filter(|it| votes(it) == most).count() > most;
    let tie =
        if tied { " A tie goes to the execution with the least trouble, and then to a final." } else { "" };
    (
        chosen,
        format!(
            "Code took the most common deliverable: {most} of {}.{tie}",
            count(offered.len(), "execution")
        ),
    )
}

/// The one word of the reply's last `choice` block, or of a reply that is nothing else.
fn choice(reply: &str) -> Option<&str> {
    let fenced = reply.rsplit_once("```choice").and_then(|(_, rest)| rest.split("```").next());
    let word = fenced.or_else(|| tagged(reply, "choice")).unwrap_or(reply);
    let word = word.trim_matches(|c: char| !c.is_alphanumeric());
    // The brief's heading for each is "Deliverable A", which a model may repeat.
    Some(word.strip_prefix("Deliverable ").unwrap_or(word)).filter(|word| !word.contains(char::is_whitespace))
}
