//! What an audit reports. This is its `--json` object, and the archive stores it: add fields, and rename none.

use std::collections::BTreeMap;
use std::path::PathBuf;

use lorimer_core::Digest;
use lorimer_core::figures::dollars;
use lorimer_core::text::{count, one_line};
use lorimer_engine::report::{EvalFindings, Report};
use lorimer_viewer::document::Column::{Figure, Quoted, Words};
use lorimer_viewer::document::{Describe, Document, Tone, terminal};
use lorimer_viewer::pages::Presenter;
use serde::{Deserialize, Serialize};

use crate::finding::{Finding, Loss};
use crate::pages::AuditPages;
use crate::{COMMAND, ModelReading, Part, SessionCounts};

/// How an audit is shown by `show`, the viewer and the exports.
pub const PRESENTER: Presenter = Presenter::new::<Audit>(COMMAND, &AuditPages);

const FINDINGS_SHOWN: usize = 25;
const EVIDENCE_SHOWN: usize = 3;
const ROWS_SHOWN: usize = 10;
const DIFF_LINES_SHOWN: usize = 120;

/// The findings of one audit, and what it read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Audit {
    /// The most serious first.
    pub findings: Vec<Finding>,
    /// All the findings' edits together.
    pub diff: String,
    /// Always `untested`.
    pub diff_status: String,
    /// The audited folder, from the archive's. Paths of agent files start there.
    pub folder: PathBuf,
    pub agent_files: Vec<String>,
    /// The hash of each file that the diff changes, as it was audited. `None` for a new one.
    pub edited_files: BTreeMap<String, Option<Digest>>,
    /// By CLI.
    pub tokens_per_call: BTreeMap<String, u64>,
    pub parts: Vec<Part>,
    pub sessions: SessionCounts,
    pub model_reading: Option<ModelReading>,
    /// The harness against the same one without its agent files.
    pub measured: Option<Report<EvalFindings>>,
}

impl Describe for Audit {
    fn describe(report: &Report<Self>, document: &mut Document) {
        report.findings.add_to(document, usize::MAX);
        document.diff.clone_from(&report.findings.diff);
        document.next = (!document.diff.is_empty()).then(|| next(&report.run));
    }
}

impl Audit {
    fn add_to(&self, document: &mut Document, shown: usize) {
        let sessions =
            (self.sessions.read > 0).then(|| format!(" and {}", count(self.sessions.read, "transcript")));
        let read = count(self.agent_files.len(), "agent file") + &sessions.unwrap_or_default();
        let sentence = match self.findings.len() {
            0 => format!("No findings in {read}."),
            found => format!("{} in {read}.", count(found, "finding")),
        };
        document.local(&sentence);
        if self.sessions.elsewhere > 0 {
            let others = count(self.sessions.elsewhere, "transcript");
            document.note(Tone::Plain, format!("Left out: {others} of work in other repositories."));
        }
        self.findings.iter().take(shown).for_each(|finding| add_finding(finding, document));
        if self.findings.len() > shown {
            document.local(format!("\n`lorimer show` has the other {}.", self.findings.len() - shown));
        }
        self.add_tokens(document);
        self.model_reading.iter().for_each(|reading| add_reading(reading, document));
        document.state(sentence, if self.diff.is_empty() { "" } else { "The proposed diff is untested." });
        if let Some(Report { findings, run, .. }) = &self.measured {
            let EvalFindings { measured, against, comparison, no_model_score, .. } = findings;
            document.local(format!("With its files against without them, in {run}:"));
            let names = ["The agent with its files", "the agent without them"];
            document.comparison(names, &comparison.clone().unwrap_or_default(), measured, *no_model_score);
            let without = against.iter().map(|it| ("without".to_owned(), it));
            document.sides(without.chain([("with".to_owned(), measured)]).collect(), *no_model_score);
            document.link_to_run(run);
        }
    }

    fn add_tokens(&self, document: &mut Document) {
        let row = |part: &Part| {
            [
                part.tokens.to_string(),
                format!("{}:{}", part.file, part.line),
                part.title.clone(),
                part.sent_by.join(", "),
            ]
        };
        let columns = [(Figure, "tokens"), (Quoted, "sent with every call"), (Quoted, "part"), (Words, "by")];
        document.table("What every call carries", columns, self.parts.iter().take(ROWS_SHOWN).map(row));
        let totals: Vec<String> =
            self.tokens_per_call.iter().map(|(cli, tokens)| format!("{tokens} for {cli}")).collect();
        if !totals.is_empty() {
            let parts = count(self.parts.len(), "part");
            document.caption(format!(
                "In all, about {}, in {parts}. Tokens are estimated from length.",
                totals.join(" and ")
            ));
        }
    }
}

fn next(run: &str) -> String {
    format!("`lorimer apply {run}` writes it as it is. With tasks, `lorimer optimize` tests it first.")
}

fn add_finding(finding: &Finding, document: &mut Document) {
    let mark = if finding.edits.is_empty() { "" } else { ", in the diff" };
    let lost = finding.loss.map(|loss| format!(" {}", describe_loss(loss))).unwrap_or_default();
    document.local("");
    let label = format!("{}. [{}{mark}]", finding.number, finding.kind.name());
    document.message(label, format!("{}{lost}", finding.summary));
    for evidence in finding.evidence.iter().take(EVIDENCE_SHOWN) {
        document.local(format!(
            "     {}: {}",
            one_line(&evidence.place(), 200),
            one_line(&evidence.quote, 120)
        ));
    }
    if finding.evidence.len() > EVIDENCE_SHOWN {
        document.local(format!("     and {} more in --json", finding.evidence.len() - EVIDENCE_SHOWN));
    }
}

pub(crate) fn describe_loss(Loss { calls, tokens, usd }: Loss) -> String {
    let taken =
        (calls > 0).then(|| count(calls, "tool call")).into_iter().chain(tokens.map(|it| count(it, "token")));
    let money = usd.map_or("an unknown amount of money".to_owned(), |usd| format!("about {}", dollars(usd)));
    format!("Lost: {}.", taken.chain([money]).collect::<Vec<_>>().join(", "))
}

fn add_reading(reading: &ModelReading, document: &mut Document) {
    let rows = reading.rules.iter().take(ROWS_SHOWN).map(|rule| {
        [format!("{} of {}", rule.followed, rule.applied), rule.rule.place(), one_line(&rule.rule.quote, 70)]
    });
    document.table(
        "How often rules were followed",
        [(Figure, "followed"), (Quoted, "where"), (Quoted, "rule")],
        rows,
    );
    document
        .note(Tone::Plain, format!("The model read the rules and {}.", count(reading.sessions, "session")));
    if reading.dropped > 0 {
        let claims = count(reading.dropped, "claim");
        document
            .note(Tone::Plain, format!("Left out: {claims} with a quote that is not where the model said."));
    }
}

/// An audit as the terminal shows it. Unless `is_whole`, a long one is cut short.
pub fn text(report: &Report<Audit>, is_whole: bool) -> String {
    let (audit, run, mut document) = (&report.findings, &report.run, Document::default());
    audit.add_to(&mut document, if is_whole { usize::MAX } else { FINDINGS_SHOWN });
    let mut text = terminal::blocks(&document).trim_end().to_owned() + "\n";
    if !audit.diff.is_empty() {
        let shown = if is_whole { usize::MAX } else { DIFF_LINES_SHOWN };
        text += "\nProposed diff (untested):\n\n";
        text.extend(audit.diff.lines().take(shown).flat_map(|line| [line, "\n"]));
        text.extend(
            (audit.diff.lines().count() > shown)
                .then(|| format!("[... `lorimer show {run}` prints the rest ...]\n")),
        );
        text += &format!("\n{}\n", next(run));
    }
    if let Some(reason) = report.stopped.as_ref().filter(|_| report.finished) {
        text += &format!("\nThe model did not read everything: {reason}.\n");
    }
    if !report.model.is_empty() || audit.measured.is_some() {
        text += &format!("\n{}", terminal::bill(&report.spend));
    }
    text
}
