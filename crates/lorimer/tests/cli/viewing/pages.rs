//! The pages, in Chromium, from the server and from an export.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lorimer_methods::train::{TrainFindings, TrainingStep, Update};

use super::*;
use crate::{evolving, refining};

#[test]
#[ignore = "needs Python packages, Chromium"]
fn a_reader_goes_from_the_verdict_to_a_candidate_to_two_aligned_traces() {
    let rig = searched();
    let viewer = Viewer::start(&rig);
    in_browser(&rig, "search.tour", &[&format!("{}#/search-1", viewer.url), &exported(&rig)]);
}

#[test]
#[ignore = "needs Python packages, Chromium"]
fn an_empty_project_says_what_to_run_and_then_follows_the_run() {
    let gate = Arc::new(OnceLock::new());
    let awaited = gate.clone();
    // The scenario makes this file once it has seen the run under way.
    let rig = Rig::new(12, 12, move |seen| {
        while seen.last_user().contains(CANARY)
            && !awaited.get().is_some_and(|it: &std::path::PathBuf| it.exists())
        {
            std::thread::sleep(Duration::from_millis(10));
        }
        model(seen)
    });
    gate.set(rig.editor(TEACH_ALL).path("open")).unwrap();
    in_browser(&rig, "search.live", &[&Viewer::start(&rig).url]);
}

#[test]
#[ignore = "needs Python packages, Chromium"]
fn markup_and_scripts_in_a_run_show_as_text_on_every_page() {
    let rig = poisoned();
    let viewer = Viewer::start(&rig);
    in_browser(&rig, "text.hostile", &[&format!("{}#/search-1", viewer.url), &exported(&rig)]);
}

#[test]
#[ignore = "needs Python packages, Chromium"]
fn long_traces_are_aligned_and_a_huge_output_comes_in_parts() {
    let rig = Rig::new(1, 1, model);
    rig.ok("eval --trials 2");
    in_browser(&rig, "text.long", &[&Viewer::start(&rig).url]);
}

#[test]
#[ignore = "needs Python packages, Chromium"]
fn evolve_shows_its_rounds_manifests_gates_and_variants() {
    let rig = Rig::new(12, 12, model);
    let _editor = evolving::with_meta(&rig, evolving::meta);
    rig.ok("evolve --iterations 1");
    let viewer = Viewer::start(&rig);
    in_browser(&rig, "methods.evolve", &[&format!("{}#/evolve-1", viewer.url), &exported(&rig)]);
}

#[test]
#[ignore = "needs Python packages, Chromium"]
fn adapt_shows_the_playbook_with_its_evidence_and_each_tasks_patch() {
    let rig = Rig::new(16, 24, |seen| {
        match seen.last_user().starts_with("easy") && seen.system.contains("know red") {
            true => Act::text("no"),
            false => model(seen),
        }
    });
    let patcher = Server::start(|seen| {
        let is = |kind: &str| seen.last_user().contains(&format!("{kind} {CANARY}"));
        Act::text(match () {
            () if is("red") => "APPLY s1".to_owned(),
            () if is("green") => format!("{HOSTILE}\n<<<APPEND system.md\nknow green.\n>>>END"),
            () if is("blue") => "<<<SEARCH\nnot there\n===\nknow blue.\n>>>REPLACE".to_owned(),
            () => "NO_PATCH_NEEDED".to_owned(),
        })
    });
    rig.editor("echo 'know red.' >> candidates/1/system.md")
        .set(&patcher.model_toml("patcher", Protocol::Chat));
    for command in [ONCE, "playbook", "adapt --split test --compare"] {
        rig.ok(command);
    }
    assert!(!rig.say("export html").exits(0).stdout.contains(CANARY));
    rig.say("export markdown").prints("## Patching each task is better").prints("| Adapted | 75.0% |");
    rig.ok("export html whole.html --with-test");
    let (viewer, file) = (Viewer::start(&rig), format!("file://{}", rig.path("whole.html").display()));
    in_browser(&rig, "methods.adapt", &[&format!("{}#/adapt-3", viewer.url), &file]);
}

#[test]
#[ignore = "needs Python packages, Chromium"]
fn train_and_a_co_evolution_show_their_curves() {
    let rig = Rig::new(12, 12, model);
    rig.editor(TEACH_ALL).ok("evolve --iterations 1");
    rig.ok("eval");
    // Training needs PyTorch and minutes, so these two runs are made into the records that it would have left.
    let step = |step: u32| TrainingStep {
        step,
        reward: (step > 0).then(|| f64::from(step) / 10.0),
        update: (step > 0).then(|| Update {
            kl: f64::from(step) / 1000.0,
            entropy: 1.0 / f64::from(step),
            ..Update::default()
        }),
        abstention: (step > 0).then_some(0.25),
        unusable: (step > 0).then_some(0.0),
        validation: [(0, 0.25), (4, 0.75), (8, 0.5)].iter().find(|it| it.0 == step).map(|it| it.1),
        ..TrainingStep::default()
    };
    let findings = TrainFindings {
        trained: "patcher".into(),
        base_model: "a/model".into(),
        chosen_step: Some(4),
        curve: (0..=8).map(step).collect(),
        training_tasks: 8,
        validation_tasks: 4,
        ..TrainFindings::default()
    };
    let after_a_round = TrainingStep { round: Some(1), abstention: None, unusable: None, ..step(1) };
    let steps = findings.curve.iter().map(|it| (2, it)).chain([(1, &after_a_round)]);
    let steps: String = steps
        .map(|(run, it)| {
            format!(
                "INSERT INTO records VALUES (NULL, {run}, 'training_step', {}, '{}');",
                it.step,
                json!(it)
            )
        })
        .collect();
    let runs = format!(
        "UPDATE runs SET command = 'train', report = json_patch(report, '{}') WHERE id = 2;
         UPDATE runs SET settings = json_set(settings, '$.co_evolve', json('{{}}')),
                         state = json_set(state, '$.weights', 1),
                         report = json_set(report, '$.training', json('{}')) WHERE id = 1;
         UPDATE results SET weights = 1 WHERE run = 1 AND split = 'test'
             AND lower(hex(harness)) = (SELECT json_extract(json, '$.harness') FROM candidates WHERE number = 1);",
        json!(findings), json!({"trained": "agent", "curve": [after_a_round]}));
    let script = "import sqlite3, sys; sqlite3.connect('.lorimer/archive.sqlite').executescript(sys.argv[1])";
    python(&rig, &["-c", script, &(steps + &runs)]);
    in_browser(&rig, "methods.train", &[&Viewer::start(&rig).url]);
}

#[test]
#[ignore = "needs Python packages, Chromium"]
fn refine_shows_its_probes_deliverables_selection_and_library() {
    let (rig, _editor) = refining::one_task(refining::roles);
    rig.ok("refine");
    let viewer = Viewer::start(&rig);
    in_browser(&rig, "methods.refine", &[&format!("{}#/refine-1", viewer.url), &exported(&rig)]);
}

#[test]
#[ignore = "needs Python packages, Chromium"]
fn a_pruning_leads_with_its_saving_and_shows_each_change() {
    let rig = Rig::new(16, 80, |seen| model(seen).usage(seen.system.len() as u64, 0));
    rig.put("harness/system.md", "know red\nBe <b>kind</b>.\n").ok("prune");
    rig.say("export markdown").prints("| `system.md: know red` | kept | +25.0 |");
    let viewer = Viewer::start(&rig);
    in_browser(&rig, "methods.prune", &[&format!("{}#/prune-1", viewer.url), &exported(&rig)]);
}
