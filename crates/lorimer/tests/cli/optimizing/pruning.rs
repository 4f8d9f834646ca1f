use super::*;

#[test]
#[ignore = "slow"]
fn it_trims_instructions_that_the_user_already_has_and_keeps_one_of_two_that_say_the_same() {
    let rig = Rig::new(16, 80, by_length);
    let text = "# Rules\r\n\r\n- know red\r\n- Be kind.\r\n- Again: know red\r\n\r\n# Lore\r\n\r\nWe began in a garage.\r\n";
    rig.put("harness/system.md", text).put("harness/guardrails.md", "Never lie.\n");
    let report = rig.ok("prune");
    assert_eq!(best_prompt(&report), "# Rules\r\n- Again: know red\r\n");
    assert_eq!(pick(&report, "gain saving.met"), json!([0.0, true]));
    assert_eq!(pick(&report["changes"][2], "kept worth"), json!([true, 0.25]));
    assert_eq!(rig.get("harness/system.md"), text);
    rig.say("apply").exits(0);
    assert_eq!(
        (rig.get("harness/system.md"), rig.get("harness/guardrails.md")),
        (best_prompt(&report), "Never lie.\n".into())
    );
    assert_eq!(rig.ok("prune")["verdict"], "unchanged");
    rig.run("prune sistem.md").exits(2).tells("Did you mean system.md?");
    assert_eq!(rig.ok("prune harness/guardrails.md")["changes"][0]["kept"], false);
}

#[test]
fn a_prohibition_of_the_users_goes_only_if_it_does_harm() {
    let rig = Rig::new(16, 3, |seen| {
        if seen.system.contains("yes") && !seen.last_user().contains("easy") {
            Act::text("no")
        } else {
            model(seen)
        }
    });
    rig.put(
        "harness/system.md",
        "Never push to main.\nBe kind.\nDo not say yes.\nknow red, know green, know blue.\n\n# Do **not**\n\n- Force it.\n",
    );
    rig.say("prune --dry-run").exits(0).tells("3 test tasks can detect no gain");
    rig.say("prune").exits(0).prints("if it is a prohibition of yours");
    let prompt = best_prompt(&rig.ok("prune"));
    let kept = ["Never push", "Force it", "say yes", "Be kind"].map(|words| prompt.contains(words));
    assert_eq!(kept, [true, true, false, false], "{prompt}");
}

#[test]
#[ignore = "slow"]
fn a_budget_too_small_to_take_each_out_alone_takes_several_at_a_time() {
    let rig = Rig::new(40, 8, model);
    let filler: String = (0..14).map(|n| format!("Saying {n}.\n")).collect();
    rig.put("harness/system.md", format!("know red\n{filler}know blue\n")).set("[budget]\nrollouts = 450");
    let report = rig.ok("prune");
    assert!(note(&report, "prune").contains("several at a time") && rig.server.received() <= 450);
    let prompt = best_prompt(&report);
    assert!(
        prompt.contains("know red") && prompt.contains("know blue") && prompt.lines().count() <= 6,
        "{prompt}"
    );
    let [low, high] = [0, 1].map(|end| report["changes"][0]["interval"][end].as_f64().unwrap());
    assert!(low < 0.25 && high > 0.25 && report["changes"][0]["worth"].as_f64() > Some(0.1), "{report}");

    rig.replace("lorimer.toml", "450", "120");
    let poor = rig.ok("prune --new");
    assert!(
        poor["verdict"] == "unchanged" && note(&poor, "prune").contains("it needs about 192 rollouts"),
        "{poor}"
    );
}

#[test]
fn it_prunes_the_diff_of_an_earlier_search_and_leaves_the_users_own_text() {
    let rig = Rig::new(16, 16, model);
    rig.editor(PADDED).ok(ONCE);
    let report = rig.ok("prune --from search-1");
    assert_eq!(
        (best_prompt(&report), &report["verdict"]),
        ("Answer.\nknow red\nknow green\n".into(), &json!("better"))
    );
}

#[test]
fn a_harness_that_passes_nothing_is_not_emptied() {
    let rig = Rig::new(8, 8, |_| Act::text("no"));
    rig.say("prune --dry-run").exits(0).prints("each part of system.md");
    let report = rig.ok("prune");
    assert!(
        report["verdict"] == "unchanged" && note(&report, "prune").contains("passes almost nothing"),
        "{report}"
    );
}

#[test]
fn too_few_tasks_to_prune_with_are_named_before_anything_is_spent() {
    let rig = Rig::new(2, 2, model);
    rig.put("harness/system.md", (0..30).map(|n| format!("Saying {n}.\n")).collect::<String>());
    rig.run("prune").exits(2).tells("2 search tasks cannot tell 30 parts apart: that takes at least 18");
    assert_eq!(rig.server.received(), 0);
}
