//! The methods, in process, against scripted models.

#![allow(clippy::unwrap_used)]
// The methods' futures are nested deeply.
#![recursion_limit = "256"]

use std::fs;

use lorimer_core::config::Config;
use lorimer_core::stats::Verdict;
use lorimer_core::task::Split;
use lorimer_engine::contest::Rules;
use lorimer_engine::{Evaluation, Halt, Options, Project, Selection};
use lorimer_methods::adapt::{Adapt, Patching};
use lorimer_methods::best_of_n::BestOfN;
use lorimer_methods::optimize::{Optimize, Prune, StageKind};
use lorimer_methods::playbook::Distil;
use lorimer_methods::search::{Goal, Search};
use lorimer_methods::{Method, REGISTRY, SearchFlags, presenters};
use lorimer_testkit::{Act, Colours, Protocol, Server};
use lorimer_viewer::document::{Document, terminal};
use lorimer_viewer::{Form, Reader};
use serde_json::json;

fn project(colours: &Colours) -> Project {
    Project::load(Config::load(&colours.path("lorimer.toml")).unwrap()).unwrap()
}

fn rules() -> Rules {
    Rules {
        trials: 1,
        seed: 0,
        race: false,
        smoke: true,
        hard: None,
        search: Selection::default(),
        test: Selection::default(),
    }
}

fn export(colours: &Colours, run: &str, form: Form) -> String {
    Reader::new(colours.path(""), presenters()).unwrap().export(run, form, false).unwrap().text
}

/// An editor whose second prompt is the best, and whose third reply is no JSON.
fn writer() -> Server {
    Server::start(|seen| {
        let prompt =
            |text: &str| Act::text(json!({"approach": "Name the colours.", "prompt": text}).to_string());
        match seen.messages[0].1.split("this is number ").nth(1).unwrap().as_bytes()[0] {
            b'1' => prompt("know red"),
            b'2' => prompt("know red, know green, know blue"),
            b'3' => Act::text("I would rather not."),
            _ => prompt("know blue"),
        }
    })
}

fn best_of(iterations: u32) -> BestOfN {
    BestOfN::FROM_FLAGS.unwrap()(SearchFlags { rules: rules(), candidates: 1, iterations: Some(iterations) })
}

#[test]
fn no_two_methods_have_one_name() {
    let mut names: Vec<_> = REGISTRY.iter().map(|it| it.presenter.command).collect();
    names.sort_unstable();
    names.dedup();
    assert_eq!(names.len(), REGISTRY.len());
}

#[tokio::test]
async fn best_of_n_gets_a_verdict_a_page_and_exports_from_its_line_in_the_registry() {
    let editor = writer();
    let colours = Colours::new(8, 12, &editor.model_toml("editor", Protocol::Chat)).unwrap();
    let report = best_of(4).run(project(&colours), Options::default()).await.unwrap();
    let found = &report.findings;
    assert_eq!(
        (found.candidates, found.best_candidate, found.comparison.verdict),
        (3, 2, Some(Verdict::Better))
    );
    assert!(editor.seen().iter().all(|seen| seen.messages[0].1.contains("question") && !seen.body.to_string().contains("heldout")));

    let text = terminal::document(&Document::of(&report), &report.run);
    assert!(text.contains("Verdict: better. +75.0 points on 12 held-out tasks"), "{text}");
    for form in [Form::Markdown, Form::Html] {
        let text = export(&colours, "best-of-n-1", form);
        assert!(
            text.contains("Candidate 2 is better than the baseline") && text.contains("Name the colours.")
        );
    }
    assert_eq!(export(&colours, "best-of-n-1", Form::Csv).lines().count(), 1 + 4 * 8);
}

#[tokio::test]
async fn best_of_n_keeps_to_the_cap_and_resumes_without_paying_twice() {
    let editor = writer();
    let settings =
        |cap: u32| format!("{}[budget]\nrollouts = {cap}", editor.model_toml("editor", Protocol::Chat));
    // The baseline, one prompt, and both sides of the test.
    let colours = Colours::new(8, 12, &settings(8 + 8 + 24)).unwrap();
    let capped = best_of(2).run(project(&colours), Options::default()).await.unwrap();
    assert_eq!((capped.findings.candidates, capped.spend.total.rollouts, editor.received()), (1, 40, 1));
    assert!(capped.finished && capped.stopped.unwrap().contains("budget"));

    colours.configure(&settings(100)).unwrap();
    let resumed = best_of(2).run(project(&colours), Options::default()).await.unwrap();
    assert_eq!((resumed.run, resumed.findings.best_candidate, editor.received()), (capped.run, 2, 2));
    assert_eq!(colours.model.received(), 40 + 8 + 24);
}

#[tokio::test]
async fn search_waits_for_a_person_and_a_playbook_then_patches_each_task() {
    let patcher = Server::start(|seen| {
        Act::text(if seen.last_user().contains("red heldout") { "APPLY s1" } else { "NO_PATCH_NEEDED" })
    });
    let colours = Colours::new(
        16,
        32,
        &format!("{}[editor]\nkind = 'manual'", patcher.model_toml("patcher", Protocol::Chat)),
    )
    .unwrap();
    let search = || Search {
        rules: rules(),
        candidates: 1,
        iterations: None,
        baselines: Vec::new(),
        stops_at_ceiling: false,
        goal: Goal::Score,
    };
    let waiting = search().run(project(&colours), Options::default()).await.unwrap();
    let Some(Halt::AwaitingEdits(folder)) = waiting.halt else { panic!("{:?}", waiting.halt) };
    fs::write(folder.join("candidates/1/system.md"), "Answer.\nknow red\n").unwrap();
    assert_eq!(
        search().run(project(&colours), Options::default()).await.unwrap().findings.comparison.gain,
        Some(0.25)
    );

    let path = colours.path("playbook.json");
    let distil = Distil {
        runs: Vec::new(),
        limit: 10,
        min_gap: None,
        per_kind: None,
        min_evidence: 1,
        measured: true,
        path,
    };
    let playbook = distil.run(project(&colours), Options::default()).await.unwrap().findings.playbook;
    assert_eq!(playbook.as_ref().unwrap().entries[0].evidence.helpful, 4);

    let evaluation = Evaluation { split: Split::Test, selection: Selection::default(), trials: 1 };
    let adapt = Adapt {
        patching: Patching { playbook, ..Patching::default() },
        evaluation,
        seed: 0,
        compare: true,
        trained: None,
    };
    let adapted = adapt.run(project(&colours), Options::default()).await.unwrap();
    assert_eq!((adapted.findings.patched, adapted.findings.comparison.unwrap().gain), (8, Some(0.25)));
    let page = export(&colours, &adapted.run, Form::Html);
    assert!(page.contains("With and without patches") && !page.contains("heldout"));
}

#[tokio::test]
async fn a_pruning_keeps_what_helps_and_every_form_of_its_report_says_so() {
    let colours = Colours::new(16, 16, "").unwrap();
    fs::write(colours.path("harness/system.md"), "know red\nBe | kind.\n").unwrap();
    let trim = vec!["system.md".to_owned()];
    let prune = Optimize {
        rules: rules(),
        candidates: 0,
        iterations: None,
        goal: Goal::Cheapest,
        tolerance: 0.5,
        stages: vec![StageKind::Prune],
        trim,
        start: None,
        proposed: Default::default(),
    };
    let report = Prune(prune).run(project(&colours), Options::default()).await.unwrap();
    assert_eq!(
        report.findings.changes.iter().map(|it| (it.kept, it.worth)).collect::<Vec<_>>(),
        [(true, Some(0.25)), (false, Some(0.0))]
    );
    assert!(terminal::document(&Document::of(&report), "prune-1").contains("system.md: Be | kind.  dropped"));
    assert!(export(&colours, "prune-1", Form::Markdown).contains("| `system.md: Be \\| kind.` | dropped |"));
    let page = export(&colours, "prune-1", Form::Html);
    assert!(
        page.contains(r#"["system.md: Be | kind.","dropped""#)
            && !page.contains(colours.path("").to_str().unwrap())
    );
}

#[tokio::test]
async fn refine_saves_each_step_as_its_own_record_and_a_repeat_is_free() {
    use lorimer_methods::refine::{self, Plan, Refine, Tasks};

    let colours = Colours::new(4, 4, "[editor]\nkind = 'catalog'").unwrap();
    let run = async || {
        let (project, has_grader) =
            refine::load(Config::load(&colours.path("lorimer.toml")).unwrap()).unwrap();
        let tasks = Tasks::Split { split: Split::Search, selection: Selection::default() };
        let plan = Plan {
            tasks,
            domain: None,
            seed: 0,
            isolated: false,
            leave_one_out: false,
            names_only: false,
            imported: Vec::new(),
            output: None,
        };
        let settings = refine::Settings {
            k: 1,
            mode: Default::default(),
            published: false,
            without: Default::default(),
            profiles: Default::default(),
        };
        Refine { settings, baselines: Vec::new(), plan, has_grader }
            .run(project, Options::default())
            .await
            .unwrap()
    };
    let (first, calls) = (run().await, colours.model.received());
    assert_eq!(
        (first.findings.statuses["complete"], first.findings.measure.base_score, first.spend.total.rollouts),
        (4, Some(0.25), 16)
    );
    assert_eq!((run().await.findings.tasks, colours.model.received()), (first.findings.tasks, calls));
    assert_eq!(export(&colours, "refine-1", Form::Csv).lines().count(), 1 + 16);
}

#[tokio::test]
async fn evolve_saves_its_rounds_and_shows_them_through_the_registry() {
    use lorimer_methods::evolve::{Approval, Evolve, Settings};

    let colours = Colours::new(8, 12, "[editor]\nkind = 'manual'").unwrap();
    let run = async || {
        let settings = Settings {
            rules: Rules { trials: 2, ..rules() },
            candidates: 1,
            variants: 1,
            published: false,
            single_agent: true,
            ship_all: false,
            co_evolve: None,
        };
        let evolve = Evolve { settings, rounds: None, patience: 3, approval: Approval::None, decline: false };
        evolve.run(project(&colours), Options::default()).await.unwrap()
    };
    let folder = run().await.findings.search.editor_folder.unwrap();
    fs::write(folder.join("candidates/1/system.md"), "know red, know green, know blue").unwrap();
    let found = run().await.findings;
    assert_eq!(
        (found.curve.len(), found.last, found.search.comparison.verdict),
        (2, Some(1.0), Some(Verdict::Better))
    );
    assert!(export(&colours, "evolve-1", Form::Html).contains(r#""rounds/1":"#));
}
