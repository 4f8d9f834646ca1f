//! Ablations and baselines.

use lorimer_testkit::Act;
use serde_json::json;

use super::*;
use crate::rig::pick;

#[test]
fn editors_have_a_scope_and_a_profile_unless_those_are_switched_off() {
    let (rig, editor) = one_task(|_| Act::text("A"));
    rig.put("profiles/art.md", "Painters want pigments.").put("profiles/law.md", "Lawyers want cases.");
    rig.ok("refine --profile profiles");
    rig.ok("refine --no-scoping");
    let briefs = |label| {
        editor
            .seen()
            .iter()
            .filter(|seen| who(seen) == label)
            .map(|seen| brief(seen).to_owned())
            .collect::<Vec<_>>()
    };
    let (general, domain) = (briefs("inv1"), briefs("dom1"));
    assert!(
        general[0].contains("**how the agent works**") && domain[0].contains("**what a skilled practitioner")
    );
    assert!(
        domain[0].contains("Painters")
            && !domain[0].contains("Lawyers")
            && briefs("selector")[0].contains("Painters")
    );
    assert_eq!(general[1].replace("inv1", "dom1"), domain[1]);
}

#[test]
fn composition_references_and_probes_can_each_be_switched_off() {
    let (rig, editor) = one_task(|seen| match who(seen) {
        "chooser" => Act::text("<why>It is the better.</why>\n```choice\ndom1\n```"),
        _ => roles(seen),
    });
    let task = &rig.ok("refine --published --no-composition")["tasks"][0];
    assert_eq!(pick(task, "output executions stages"), json!(["mark-dom1", 4, 3]));
    assert!(found_by(&editor, "agg1").is_empty());

    assert_eq!(rig.ok("refine --published --no-references --no-probes")["spend"]["rollouts"], 2);
    let found = &found_by(&editor, "agg1")[0];
    assert!(
        found.contains("pool/inv1/harness.diff") && !found.contains("rollout") && !found.contains("produced")
    );
}

#[test]
fn each_part_can_be_stripped_from_the_adopted_harness() {
    let rig = tasks(&[("one", "art")], executor);
    rig.editor(
        "cd candidates/1; mkdir -p skills/sums/scripts scripts; touch scripts/a.py skills/sums/scripts/b.py; echo mark-agg1 >> system.md
         printf -- '---\\nname: sums\\ndescription: Adds.\\n---\\nAdd.\\n' > skills/sums/SKILL.md",
    );
    let report = rig.ok("refine --strip skills,scripts,prompts");
    assert_eq!(
        each(&report["arms"], "name"),
        json!(["base", "refine", "without-skills", "without-scripts", "without-prompts"])
    );
    assert_eq!(each(&report["arms"], "score"), json!([0.0, 1.0, 1.0, 1.0, 0.0]));
    let shown = rig.ok(&format!("show refine-1 {}", report["tasks"][0]["task"].as_str().unwrap()));
    let has = |arm: usize, file: &str| {
        let harness = shown["baselines"][arm]["executions"][0]["harness"].as_str().unwrap();
        rig.path(&format!(".lorimer/harnesses/{harness}/{file}")).exists()
    };
    let files = ["skills/sums/SKILL.md", "skills/sums/scripts/b.py", "scripts/a.py"];
    assert_eq!(
        [0, 1, 2].map(|arm| files.map(|file| has(arm, file))),
        [[false, false, true], [true, false, false], [true; 3]]
    );
}

#[test]
#[ignore = "slow"]
fn baselines_run_beside_the_refinement_with_their_tokens() {
    let rig = tasks(
        &[("paint a red door", "art"), ("carve a stone", "art"), ("paint a blue door", "art")],
        executor,
    );
    let editor = edited_by(&rig, |seen| match who(seen) {
        "distiller" => {
            let about = if brief(seen).contains("carve") { "chisels" } else { "brushes" };
            Act::text((0..4).map(|n| format!("<memory>{about} {n}</memory>")).collect::<String>())
                .usage(100, 10)
        }
        _ => roles(seen),
    });
    rig.ok("refine --k 2");
    const COMMAND: &str = "refine --k 2 --baseline base,best-of-k,best-of-8,reasoning-bank,harness-scaling";
    let report = rig.ok(COMMAND);
    let arms = &report["arms"];
    assert_eq!(
        each(arms, "name"),
        json!(["base", "refine", "best-of-2", "best-of-8", "reasoning-bank", "harness-scaling"])
    );
    assert_eq!(each(arms, "executions"), json!([3, 24, 6, 24, 3, 9]));
    assert_eq!(
        each(arms, "tokens"),
        json!([11, 88 + 8 * 220, 22 + 220, 88 + 220, 11 + 110, 33 + 440].map(|each| 3 * each))
    );
    // The references are shared, so each task adds 6, 1 and 2 executions.
    assert_eq!(pick(&report, "run spend.rollouts"), json!(["refine-1", 24 + 27]));
    let recalled =
        rig.server.seen().into_iter().rfind(|seen| seen.last_user().starts_with("Notes from")).unwrap();
    assert!(
        recalled
            .last_user()
            .ends_with("- brushes 0\n- brushes 1\n- brushes 2\n\nYour task:\n\npaint a blue door"),
        "{}",
        recalled.last_user()
    );
    let revised = &found_by(&editor, "revision2")[0];
    assert!(revised.contains("[ASSISTANT] mark-revision1") && !revised.contains("library/"));

    let calls = (rig.server.received(), editor.received());
    assert_eq!(rig.ok(COMMAND)["arms"], *arms);
    assert_eq!((rig.server.received(), editor.received()), calls);
    rig.say("refine --baseline best").exits(2).tells("there is no baseline `best`");
}

#[test]
#[ignore = "slow"]
fn a_harness_found_by_search_is_a_baseline() {
    let rig = Rig::new(8, 8, crate::rig::model);
    rig.editor(&format!("[ -n \"$LORIMER_ROLE\" ] || {}", crate::rig::TEACH_ALL));
    rig.ok(crate::rig::ONCE);
    let report = rig.ok("refine --split test --limit 4 --baseline search-1");
    assert_eq!(pick(&report["arms"][2], "name score executions"), json!(["search-1", 1.0, 4]));
    assert!(report["score"].as_f64().unwrap() < 1.0);
}

#[test]
#[ignore = "slow"]
fn two_baselines_share_their_base_executions_and_each_keeps_its_grades() {
    let rig = tasks(&[("one", "art"), ("two", "art"), ("three", "art"), ("four", "art")], executor);
    rig.editor("true");
    let report = rig.ok("refine --baseline best-of-4,best-of-8");
    assert_eq!(each(&report["arms"], "graded_tasks"), json!([4, 4, 4, 4]));
    assert_eq!(each(&report["arms"], "executions"), json!([4, 16, 16, 32]));
    assert_eq!((report["spend"]["rollouts"].clone(), rig.server.received()), (json!(16 + 28), 16 + 28));
}
