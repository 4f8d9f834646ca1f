//! What a run found, in plain sentences, and what a reader should know before trusting it.

use lorimer_core::stats::Verdict;
use lorimer_core::task::Split;
use lorimer_core::text::count;
use lorimer_engine::adaptation::{AdaptFindings, PlaybookFindings};
use lorimer_engine::evolution::EvolveFindings;
use lorimer_engine::figures::{percent, points};
use lorimer_engine::optimization::OptimizeFindings;
use lorimer_engine::report::{Comparison, EvalFindings, Measured, Scores, SearchFindings};
use lorimer_engine::training::TrainFindings;
use lorimer_engine::unscored::report::Measure;
use serde::{Deserialize, Serialize};

use super::Subject;
use super::runs::State;

/// A run's result in words, with its figures and its caveats.
#[derive(Default, Serialize)]
pub struct Finding {
    pub verdict: Option<Verdict>,
    /// These two are written here, and quote nothing that a model or a task wrote.
    pub sentence: String,
    pub detail: String,
    /// What is drawn: a gain or else a score, with its interval.
    pub gain: Option<f64>,
    pub score: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// The harnesses that were compared, and where.
    pub sides: Vec<Side>,
    pub split: Option<Split>,
    pub notes: Vec<Note>,
    pub is_worth_applying: bool,
    /// Nothing may be quoted that comes from a test task.
    #[serde(skip)]
    is_sealed: bool,
}

/// One of the harnesses that were compared.
#[derive(Serialize)]
pub struct Side {
    pub label: String,
    pub candidate: Option<usize>,
    #[serde(flatten)]
    pub scores: Scores,
}

impl Side {
    pub(super) fn new(label: impl Into<String>, candidate: Option<usize>, scores: Scores) -> Self {
        // The report on labels and the causes of trouble quote targets and answers, which an export may have to keep sealed.
        Self {
            label: label.into(),
            candidate,
            scores: Scores { labels: None, troubles: Default::default(), ..scores },
        }
    }
}

/// One caveat or remark.
#[derive(Serialize)]
pub struct Note {
    pub tone: Tone,
    pub text: String,
    /// What follows the text. It may come from a model or a task.
    pub quote: Option<String>,
}

/// Whether a note is a warning, good news or neither.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Warn,
    Good,
    Plain,
}

impl Finding {
    pub(super) fn note(&mut self, tone: Tone, text: impl Into<String>) {
        self.notes.push(Note { tone, text: text.into(), quote: None });
    }

    pub(super) fn warn_of(&mut self, text: impl Into<String>, quote: impl Into<String>) {
        self.notes.push(Note { tone: Tone::Warn, text: text.into(), quote: Some(quote.into()) });
    }

    /// `subject` opens the sentence, and is set against `whom`.
    pub(super) fn judge(
        &mut self,
        [subject, whom]: [&str; 2],
        verdict: Verdict,
        gain: f64,
        interval: [f64; 2],
        tasks: &str,
    ) {
        (self.verdict, self.gain, self.interval) = (Some(verdict), Some(gain), Some(interval));
        self.is_worth_applying = verdict == Verdict::Better;
        let size = format!("{:.1} points", 100.0 * gain.abs());
        self.sentence = match verdict {
            Verdict::Better => format!("{subject} is better than {whom}, by {size} on {tasks}."),
            Verdict::Worse => format!("{subject} is worse than {whom}, by {size} on {tasks}."),
            _ => format!("{subject} cannot be told apart from {whom} on {tasks}."),
        };
        let [low, high] = interval.map(points);
        self.detail = match verdict {
            Verdict::Better | Verdict::Worse => format!("The 95% interval runs from {low} to {high} points."),
            _ => format!(
                "It differs by {} points, but the 95% interval, {low} to {high}, includes zero, so this may be luck.",
                points(gain)
            ),
        };
    }

    pub(super) fn test_uses(&mut self, uses: usize) {
        match uses {
            0 => {}
            1 => self.note(Tone::Good, "This is the first use of these test tasks, and no editor saw them."),
            _ => self.note(
                Tone::Warn,
                format!("These test tasks have been used {uses} times. The best of several looks is likelier to be luck."),
            ),
        }
    }

    fn no_model(&mut self, no_model: Option<f64>, scores: &Scores) {
        let Some(floor) = no_model else { return };
        let text = format!("With no model at all, the nearest examples' label scores {}.", percent(floor));
        if scores.score < Some(floor) && self.gain.is_some() {
            self.sentence += " Answering with no model beats it.";
        }
        if scores.score > Some(floor) {
            self.note(Tone::Good, text);
        } else {
            self.note(Tone::Warn, text + " This harness does no better.");
        }
    }

    pub(super) fn troubles(&mut self, Measured { split, scores, .. }: &Measured) {
        self.causes(
            *split,
            &scores.troubles.iter().map(|(cause, times)| (cause, *times)).collect::<Vec<_>>(),
            "rollout",
            "did not end well",
        );
    }

    /// A cause can quote a task or its answer, as a grader's error does.
    pub(super) fn causes(&mut self, split: Split, causes: &[(&String, u64)], unit: &str, what: &str) {
        let total: u64 = causes.iter().map(|(_, times)| times).sum();
        if !(self.is_sealed && split == Split::Test) {
            causes
                .iter()
                .take(5)
                .for_each(|(cause, times)| self.warn_of(format!("{} {what}:", count(*times, unit)), *cause));
        } else if total > 0 {
            self.note(Tone::Warn, format!("{} of the test split {what}.", count(total, unit)));
        }
    }

    /// `subject` opens the sentence.
    pub(super) fn scored(&mut self, subject: &str, Measured { split, scores, .. }: &Measured) {
        self.sentence = "No task has a score.".to_owned();
        if let Some((score, [low, high])) = scores.score.zip(scores.interval) {
            let tasks = count(scores.tasks, &format!("{} task", split.name()));
            self.sentence = format!("{subject} scores {} on {tasks}.", percent(score));
            self.detail = format!("The 95% interval runs from {} to {}.", percent(low), percent(high));
            (self.score, self.interval) = (scores.score, scores.interval);
        }
    }

    fn eval(&mut self, it: EvalFindings) {
        let (split, compared) = (it.measured.split, it.comparison.as_ref());
        match compared.and_then(|it| Some((it, it.verdict?, it.gain?, it.interval?))) {
            None | Some((_, Verdict::Unchanged, ..)) => {
                self.scored("The harness", &it.measured);
                self.test_uses(it.test_uses.unwrap_or(0));
            }
            Some((comparison, verdict, gain, interval)) => {
                let tasks = comparison.tasks(split.name());
                self.judge(["The harness", "the other"], verdict, gain, interval, &tasks);
                self.comparison(comparison);
            }
        }
        self.no_model(it.no_model_score, &it.measured.scores);
        self.troubles(&it.measured);
        let other = it.against.map(|other| Side::new("The other", None, other.scores));
        let own = Side::new("Harness", None, it.measured.scores);
        (self.split, self.sides) = (Some(split), other.into_iter().chain([own]).collect());
    }

    fn search(&mut self, it: SearchFindings, search_gain: Option<f64>, trained: bool) {
        let best = match (it.best_candidate, trained) {
            (0, _) => "The trained model".to_owned(),
            (number, true) => format!("Candidate {number} with the trained model"),
            (number, false) => format!("Candidate {number}"),
        };
        let comparison = &it.comparison;
        match comparison.verdict.zip(comparison.gain.zip(comparison.interval)) {
            None => return,
            Some((Verdict::Unchanged, _)) => {
                self.verdict = comparison.verdict;
                self.sentence = "No candidate was shown to beat the baseline.".to_owned();
                self.detail =
                    format!("{} had a try, and the test split is unused.", count(it.candidates, "candidate"));
            }
            Some((verdict, (gain, interval))) => {
                let tasks = comparison.tasks("held-out");
                self.judge([&best, "the baseline"], verdict, gain, interval, &tasks);
                self.comparison(comparison);
                self.foresight(search_gain, interval);
                if let Some(least) = it.detectable_gain.usually.filter(|_| verdict == Verdict::Inconclusive) {
                    let least = 100.0 * least;
                    let text =
                        format!("A test of this size usually shows only gains of {least:.0} points or more.");
                    self.note(Tone::Plain, text + " More test tasks would narrow the interval.");
                }
            }
        }
        self.no_model(it.no_model_score, &it.best.scores);
        self.troubles(&it.best);
        self.split = Some(it.best.split);
        self.sides.push(Side::new("Baseline", Some(0), it.baseline.scores));
        if it.best_candidate != 0 || trained {
            self.sides.push(Side::new(best, Some(it.best_candidate), it.best.scores));
        }
    }

    pub(super) fn comparison(&mut self, it: &Comparison) {
        self.detail += &format!(" It won {} and lost {}.", count(it.tasks_won, "task"), it.tasks_lost);
        if it.seen_tasks == 0 || it.test_uses > 1 {
            self.test_uses(it.test_uses);
        }
        it.caveats().into_iter().for_each(|sentence| self.note(Tone::Warn, sentence));
        if self.is_sealed && !it.lost_labels.is_empty() {
            let labels = count(it.lost_labels.len(), "label");
            self.note(Tone::Warn, format!("It never gets {labels} right that the baseline did."));
        } else if !it.lost_labels.is_empty() {
            self.warn_of(
                "Labels that the baseline got right and this never does:",
                it.lost_labels.join(", "),
            );
        }
    }

    /// Sets the gain on the tasks that chose the winner beside the interval on those that did not.
    fn foresight(&mut self, search_gain: Option<f64>, [_, high]: [f64; 2]) {
        let Some(gain) = search_gain else { return };
        let text = format!("On the search tasks, which chose it, it gained {} points", points(gain));
        if gain > high + 1e-9 {
            self.note(
                Tone::Warn,
                text + ". That is above the held-out interval, so it partly fits those tasks alone.",
            );
        } else {
            self.note(Tone::Plain, text + ".");
        }
    }

    fn evolve(&mut self, it: &EvolveFindings) {
        for alarm in &it.alarms {
            self.warn_of(format!("A sign of {}:", alarm.pathology.name()), &alarm.detail);
        }
        for gate in &it.gates_not_applied {
            self.notes.push(Note {
                tone: Tone::Plain,
                text: "A gate did not apply to an edit that shipped:".into(),
                quote: Some(gate.clone()),
            });
        }
        if !it.stand_ins.is_empty() {
            self.note(Tone::Plain, "Code stood in for the Digester, the Planner and the Critic.");
        }
        if let Some(tasks) = it.payback_tasks {
            let tasks = count(tasks, "task");
            self.note(
                Tone::Good,
                format!("The new harness is cheaper, and pays for this run after {tasks}."),
            );
        }
    }

    fn refine(&mut self, it: Measure, report: &serde_json::Value) {
        let done = report["statuses"]["complete"].as_u64().unwrap_or(0);
        match it.verdict.zip(it.gain.zip(it.interval)) {
            Some((verdict, (gain, interval))) => {
                self.judge(
                    ["Refining", "one plain execution"],
                    verdict,
                    gain,
                    interval,
                    &count(it.graded_tasks, "task"),
                );
                self.detail +=
                    &format!(" The score went from {} to {}.", percent(it.base_score), percent(it.score));
                for sentence in it.judge.iter().flat_map(|judge| judge.sentences(it.verdict)) {
                    self.note(Tone::Warn, sentence);
                }
                self.note(Tone::Good, "No editor saw a target or a score. Grading came after selection.");
            }
            None => {
                self.sentence = format!("It refined {}.", count(done, "task"));
                self.detail = "Nothing was graded, so no gain is claimed.".to_owned();
            }
        }
        for (tasks, what) in [
            (it.undelivered_tasks, "ended with nothing to hand over"),
            (it.ungraded_tasks, "could not be graded, and left both sides"),
        ] {
            if tasks > 0 {
                self.note(Tone::Warn, format!("{} {what}.", count(tasks, "task")));
            }
        }
        if let Some(multiple) = report["cost"]["multiple"]["tokens"].as_f64() {
            self.note(Tone::Plain, format!("It took {multiple:.1} times the tokens of one plain execution."));
        }
        if let Some(editor) = report["editor_model"].as_str().filter(|model| report["model"] != *model) {
            self.warn_of(
                "The editor's model is not the agent's, and may be the true source of a gain:",
                editor,
            );
        }
        if report["code_stands_in"] == true {
            self.note(Tone::Plain, "Code stood in for the selector and the reflector.");
        }
    }
}

impl Subject<'_> {
    pub fn finding(&self) -> Finding {
        let (mut finding, report) =
            (Finding { is_sealed: !self.shows_test, ..Finding::default() }, self.report());
        if let Ok(findings) = SearchFindings::deserialize(report) {
            let score = |number: usize| self.candidates.get(number).filter(|it| it.tasks > 0)?.score;
            let gain = score(findings.best_candidate).zip(score(0)).map(|(best, baseline)| best - baseline);
            // Those scores are not from the same weights.
            let trained = self.run.search_state.as_ref().is_some_and(|it| it.weights > 0);
            finding.search(findings, gain.filter(|_| !trained), trained);
            EvolveFindings::deserialize(report).iter().for_each(|findings| finding.evolve(findings));
            OptimizeFindings::deserialize(report).iter().for_each(|findings| finding.optimize(findings));
        } else if self.state == State::Finished {
            match self.run.command.as_str() {
                "eval" => EvalFindings::deserialize(report).into_iter().for_each(|it| finding.eval(it)),
                "refine" => {
                    Measure::deserialize(report).into_iter().for_each(|it| finding.refine(it, report))
                }
                "adapt" => AdaptFindings::deserialize(report).into_iter().for_each(|it| finding.adapt(it)),
                "playbook" => {
                    PlaybookFindings::deserialize(report).into_iter().for_each(|it| finding.playbook(it))
                }
                "train" => TrainFindings::deserialize(report).into_iter().for_each(|it| finding.train(it)),
                _ => {}
            }
        }
        if finding.sentence.is_empty() {
            (finding.sentence, finding.detail) = self.without_verdict();
        }
        let measured_at = [report, &report["baseline"]].into_iter().find_map(|it| it["measured_at"].as_str());
        if let Some(time) = measured_at.filter(|time| *time < self.run.started.as_str()) {
            finding.note(
                Tone::Plain,
                format!("Scores were taken from the archive, and date from {time} UTC or since."),
            );
        }
        for part in finding.sides.last().map(|side| side.scores.by_part.clone()).unwrap_or_default().keys() {
            let score =
                |side: &Side| format!("{} {}", side.label, percent(side.scores.by_part.get(part).copied()));
            let scores: Vec<String> = finding.sides.iter().map(score).collect();
            finding.note(Tone::Plain, format!("By the grader's part `{part}`: {}.", scores.join(", ")));
        }
        if finding.is_sealed && finding.split == Some(Split::Test) {
            finding.sides.iter_mut().for_each(|side| side.scores.by_group.clear());
        }
        // Only a search ends early and still finishes, and its reason comes from before the test.
        let is_shown = !self.withholds_messages || self.state == State::Finished;
        if let Some(reason) = report["stopped"].as_str().filter(|_| is_shown) {
            finding.warn_of(
                if self.state == State::Finished { "It ended early:" } else { "Why it stopped:" },
                reason,
            );
        }
        let warnings = report["warnings"].as_array().into_iter().flatten();
        let warnings: Vec<&str> = warnings.filter_map(|it| it.as_str()).collect();
        if !self.withholds_messages {
            warnings.into_iter().for_each(|warning| finding.warn_of("It warned:", warning));
        } else if !warnings.is_empty() {
            let warnings = count(warnings.len(), "warning");
            finding.note(
                Tone::Warn,
                format!("It gave {warnings}, left out here since such text can quote a test task."),
            );
        }
        finding.notes.sort_by_key(|note| note.tone);
        finding
    }

    fn without_verdict(&self) -> (String, String) {
        let so_far = match self.best().filter(|best| best.number != 0) {
            Some(best) => format!(
                "Candidate {} leads, at {} on the search tasks. That is no evidence of a gain until it is tested.",
                best.number,
                percent(best.score)
            ),
            None if self.sheet.tasks.is_empty() => String::new(),
            None => {
                let rollouts = self.sheet.tasks.iter().map(|row| row.trials.len()).sum::<usize>();
                format!("{} ended so far.", count(rollouts, "rollout"))
            }
        };
        let (sentence, next) = match self.state {
            State::Finished => {
                return ("This run finished. It measures nothing, and has only a bill.".into(), so_far);
            }
            State::Running if self.run.command == "train" => {
                return ("Training is under way.".into(), "Its curves grow as each step ends.".into());
            }
            State::Running => ("This run is under way, and has no verdict yet.", ""),
            State::Stopped => ("This run stopped before it had a verdict.", " Repeat its command to go on."),
            State::Killed => {
                ("This run was cut off before it had a verdict.", " Repeat its command to go on.")
            }
        };
        (sentence.to_owned(), (so_far + next).trim().to_owned())
    }
}
