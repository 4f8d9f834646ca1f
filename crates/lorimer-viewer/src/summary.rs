//! What is said of a run as it now stands, by `show`, the viewer and the exports alike.

use lorimer_core::figures::points;
use lorimer_core::text::count;
use lorimer_engine::EngineError;
use lorimer_engine::archive::{Archive, Run, RunState};
use lorimer_engine::contest::Candidate;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::document::{Document, Tone};
use crate::pages::{Presenter, Subject};
use crate::sheet::ScoreTable;

/// A run, and how much may be said of it.
pub struct Summary<'a> {
    pub archive: &'a Archive,
    pub run: &'a Run,
    pub method: Presenter,
    pub candidates: &'a [Candidate],
    /// Nothing may be quoted that comes from a test task.
    pub is_sealed: bool,
    /// Whether to leave out errors and warnings, since any of them may quote a test task.
    pub withholds_messages: bool,
}

impl<'a> Summary<'a> {
    /// For the user's own terminal, where nothing is withheld.
    pub fn whole(archive: &'a Archive, run: &'a Run, method: Presenter, candidates: &'a [Candidate]) -> Self {
        Self { archive, run, method, candidates, is_sealed: false, withholds_messages: false }
    }

    /// Its report if it has one, with its state, its warnings and its current bill.
    pub fn document(&self) -> Result<Document, EngineError> {
        self.document_with(|document| {
            let mut sheet = ScoreTable::default();
            sheet.catch_up(self.archive, self.run)?;
            Subject::new(self.archive, self.run.clone(), self.method, &sheet).add_failures(document)
        })
    }

    /// `add_failures` counts them from the run's rollouts, if its report does not.
    pub(crate) fn document_with(
        &self,
        add_failures: impl FnOnce(&mut Document) -> Result<(), EngineError>,
    ) -> Result<Document, EngineError> {
        let is_running = self.run.state == RunState::Running;
        let mut document = Document { is_running, is_sealed: self.is_sealed, ..Document::default() };
        (self.method.describe)(self.report(), &mut document);
        self.method.pages.add_to_document(self.archive, self.run, &mut document)?;
        if !document.has_failures_counted {
            add_failures(&mut document)?;
        }
        document.bill = self.archive.bill(self.run.id)?;
        let ends =
            self.candidates.first().and_then(|it| it.harness).zip(self.leader().and_then(|it| it.harness));
        if let (None, Some((from, to))) = (&self.run.report, ends) {
            document.diff = self.archive.harness(from)?.diff(&self.archive.harness(to)?);
        }
        self.add_state(&mut document);
        self.compare_with_search(&mut document);
        self.add_messages(&mut document)?;
        Ok(document)
    }

    /// Its report as JSON, with what `document` adds to that.
    pub fn object(&self, document: &Document) -> Result<Value, EngineError> {
        let run = self.run;
        let mut object = run.report.clone().unwrap_or_else(|| json!({"run": run.name(), "finished": false}));
        object["state"] = json!(run.state);
        object["stage"] = json!(run.stage);
        object["leader"] = json!(run.leader());
        object["headline"] = json!(document.headline);
        object["next"] = json!(document.next);
        object["warnings"] = json!(self.warnings()?);
        object["spend"] = json!(document.bill);
        Ok(object)
    }

    fn report(&self) -> &Value {
        self.run.report.as_ref().unwrap_or(&Value::Null)
    }

    fn leader(&self) -> Option<&Candidate> {
        self.candidates.get(self.run.leader()?)
    }

    fn warnings(&self) -> Result<Vec<String>, EngineError> {
        Ok(Vec::deserialize(&self.report()["warnings"]).or_else(|_| self.archive.warnings(self.run.id))?)
    }

    /// Heads a run that has not finished with its state, unless it has a verdict, and says how to go on.
    fn add_state(&self, document: &mut Document) {
        let repeat = "Repeat the command to go on.";
        let (sentence, next) = match self.run.state {
            RunState::Finished => {
                if document.headline.sentence.is_empty() {
                    document.state("This run finished. It measures nothing, and has only a bill.", "");
                }
                return;
            }
            RunState::Running => ("This run is under way.", None),
            RunState::Stopped => {
                ("This run stopped before it finished.", self.report()["remedy"].as_str().or(Some(repeat)))
            }
            RunState::Killed => ("This run was cut off before it finished.", Some(repeat)),
        };
        document.next = next.map(str::to_owned);
        if document.headline.verdict.is_none() {
            let so_far = self.so_far(document);
            document.state(sentence, so_far);
        }
        let label = if document.is_running { "Stage" } else { "Last stage" };
        self.run.stage.iter().for_each(|stage| document.quote(Tone::Plain, format!("{label}:"), stage));
    }

    fn so_far(&self, Document { headline, bill, .. }: &Document) -> String {
        let rollouts = bill.total.rollouts + bill.saved.rollouts;
        match self.leader().filter(|leader| leader.number != 0) {
            Some(leader) => format!(
                "Candidate {} leads, at {} on the search tasks. {}",
                leader.number,
                leader.shown_score(),
                match self.run.verdict_on(leader.number) {
                    Some(verdict) =>
                        format!("Before the run was resumed, its verdict was `{}`.", verdict.name()),
                    None => "That is no evidence of a gain until it is tested.".to_owned(),
                }
            ),
            None if !headline.sentence.is_empty() => {
                format!("So far: {} {}", headline.sentence, headline.detail).trim_end().to_owned()
            }
            None if rollouts > 0 => format!("{} ended so far.", count(rollouts, "rollout")),
            None => String::new(),
        }
    }

    /// Compares the winner's gain on the search tasks with its held-out interval, to show overfitting.
    fn compare_with_search(&self, document: &mut Document) {
        let score = |it: Option<&Candidate>| it.filter(|it| it.tasks > 0)?.score;
        // After training, the two scores are not from the same weights.
        let is_trained = self.run.search_state.as_ref().is_some_and(|it| it.weights > 0);
        let (Some(best), Some(baseline), Some([_, high]), false) =
            (score(self.leader()), score(self.candidates.first()), document.headline.interval, is_trained)
        else {
            return;
        };
        let text =
            format!("On the search tasks, which chose it, it gained {} points.", points(best - baseline));
        match best - baseline > high + 1e-9 {
            true => document.note(
                Tone::Warn,
                text + " That is above the held-out interval, so it partly fits those tasks alone.",
            ),
            false => document.note(Tone::Plain, text),
        }
    }

    fn add_messages(&self, document: &mut Document) -> Result<(), EngineError> {
        let (report, warnings) = (self.report(), self.warnings()?);
        let measured_at = [report, &report["baseline"]].into_iter().find_map(|it| it["measured_at"].as_str());
        if let Some(time) = measured_at.filter(|time| *time < self.run.started.as_str()) {
            document.note(
                Tone::Plain,
                format!("Scores were taken from the archive, and date from {time} UTC or since."),
            );
        }
        if !self.withholds_messages {
            let stopped = report["stopped"].as_str().filter(|_| self.run.state == RunState::Stopped);
            stopped.into_iter().for_each(|reason| document.quote(Tone::Warn, "Why it stopped:", reason));
            warnings.into_iter().for_each(|warning| document.message("It warned:", warning));
        } else if !warnings.is_empty() {
            let warnings = count(warnings.len(), "warning");
            document.note(
                Tone::Warn,
                format!("It gave {warnings}, left out here since such text can quote a test task."),
            );
        }
        Ok(())
    }
}
