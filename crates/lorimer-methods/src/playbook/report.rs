//! What `playbook` says of its findings.

use lorimer_core::text::{count, one_line};
use lorimer_engine::report::Report;
use lorimer_viewer::document::{Describe, Document, Tone};

use super::{Entry, PlaybookFindings};

impl Describe for PlaybookFindings {
    fn describe(report: &Report<Self>, document: &mut Document) {
        let Self { path: Some(path), playbook: Some(playbook), experiences, screened } = &report.findings
        else {
            return;
        };
        let entries = playbook.entries.len();
        document.state(
format!("It wrote a playbook of {entries} {} and {}.", if entries == 1 { "strategy" } else { "strategies" }, count(playbook.anti_patterns.len(), "anti-pattern")),
"Its evidence is from the search tasks, so no gain is claimed. `lorimer adapt --split test --compare` tests it.",
);
        let sections = [
            ("Strategies", playbook.entries.iter().map(entry).collect::<String>()),
            ("Anti-patterns", playbook.anti_patterns.iter().map(entry).collect()),
            (
                "Notes",
                playbook.general_notes.iter().map(|note| format!("  {}\n", one_line(note, 500))).collect(),
            ),
        ];
        for (title, body) in sections.iter().filter(|(_, body)| !body.is_empty()) {
            document.local(format!("{title}\n{body}"));
        }
        let those = |contrast: &str| experiences.get(contrast).copied().unwrap_or(0);
        document.note(
            Tone::Plain,
            format!(
                "From {}: harnesses differed on {}, all passed {} and none passed {}.",
                playbook.metadata.source.join(", "),
                count(those("contrastive"), "search task"),
                those("all_pass"),
                those("all_fail")
            ),
        );
        match &playbook.metadata.curator_model {
Some(model) => document.local(format!("{model} curated {}. Code counted the evidence.", count(playbook.metadata.valid_reflections, "reflection"))),
None => document.note(Tone::Plain, "Code stood in for the reflector and the curator, with each edit's measured effect on each kind of task."),
}
        for (reason, times) in screened {
            document.note(Tone::Plain, format!("Left out {times} that {reason}."));
        }
        let flag = if path.ends_with(".lorimer/playbook.json") {
            String::new()
        } else {
            format!(" --playbook {path:?}")
        };
        document
            .local(format!("Wrote {}, which you may edit. `lorimer adapt{flag}` uses it.", path.display()));
    }
}

fn entry(it: &Entry) -> String {
    let ready = if it.patch.is_empty() { "" } else { "; has a ready patch" };
    let (condition, strategy) = (one_line(&it.condition, 300), one_line(&it.strategy, 500));
    let (id, helpful, harmful) = (&it.strategy_id, count(it.evidence.helpful, "task"), it.evidence.harmful);
    format!("  {id:4}For {condition}\n      {strategy}\n      Helped {helpful}, harmed {harmful}{ready}.\n")
}
