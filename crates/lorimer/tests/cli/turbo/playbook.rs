use super::*;

fn rows_of(rig: &Rig, run: u32, name: &str) -> Vec<Value> {
    let text = rig.get(&format!(".lorimer/runs/{run}/{name}.jsonl"));
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn prompt(seen: &Seen) -> &str {
    &seen.messages[0].1
}

/// The ids of the reflections in a curator's brief that have this strategy.
fn ids_of(seen: &Seen, strategy: &str) -> Vec<Value> {
    let rows = prompt(seen).lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    rows.filter(|row| row["strategy"] == strategy).map(|row| row["id"].clone()).collect()
}

/// Check 1.
#[test]
fn a_known_archive_gives_the_expected_pairs_and_no_test_task() {
    let rig = Rig::new(8, 8, model);
    rig.editor(
        "echo 'know red' >> candidates/1/system.md; echo 'know red. know green' >> candidates/2/system.md",
    );
    rig.ok("search --iterations 1 --candidates 2 --no-race");
    let harnesses: Vec<Value> = rig.lineage().iter().map(|it| it["harness"].clone()).collect();
    let report = rig.ok("playbook");
    assert_eq!(report["experiences"], json!({"contrastive": 4, "all_pass": 2, "all_fail": 2}));
    for row in rows_of(&rig, 2, "experiences") {
        let wanted = match row["problem_statement"].as_str().unwrap().split(' ').next().unwrap() {
            "easy" => json!(["all_pass", harnesses[2], null]),
            "blue" => json!(["all_fail", null, harnesses[2]]),
            _ => json!(["contrastive", harnesses[2], harnesses[0]]),
        };
        assert_eq!(pick(&row, "contrast_type pass_harness fail_harness"), wanted);
        assert_eq!(row["harness_diff"].is_string(), row["contrast_type"] == "contrastive");
    }
    assert!(!(all_text(&rig.path(".lorimer/runs/2")) + &rig.get(".lorimer/playbook.json")).contains(CANARY));
    rig.ok("playbook --min-gap 0.5 --limit 3");
    assert_eq!(
        rows_of(&rig, 3, "experiences").iter().filter(|it| it["contrast_type"] == "contrastive").count(),
        3
    );

    // Tasks that have since become test tasks leave the playbook too.
    let (search, test) = (rig.get("search.jsonl"), rig.get("test.jsonl"));
    let (kept, moved) = search.split_at(search.len() / 2);
    rig.put("search.jsonl", kept).put("test.jsonl", test + moved);
    assert_eq!(rig.ok("playbook")["experiences"], json!({"contrastive": 2, "all_pass": 1, "all_fail": 1}));
}

#[test]
fn with_no_editor_model_it_holds_measured_effects_with_ready_patches_and_links() {
    let rig = coloured(20, last_rule_counts);
    rig.ok("search --iterations 1 --candidates 2 --no-race");
    let calls = rig.server.received();
    rig.say("playbook")
        .exits(0)
        .prints("Code stood in")
        .prints("Helped 8 tasks, harmed 0; has a ready patch");
    let playbook: Value = serde_json::from_str(&rig.get(".lorimer/playbook.json")).unwrap();
    let [entry] = list(&playbook["entries"]) else { panic!("{playbook}") };
    assert_eq!(entry["patch"], json!(block("think red", "think blue").lines().collect::<Vec<_>>()));
    assert_eq!(entry["condition"], "tasks with words such as: blue");
    let link: Vec<&str> = entry["evidence"]["rollouts"][0].as_str().unwrap().split('/').collect();
    let rollout = rig.ok(&format!("show {} {} --task {}", link[0], link[1], link[2]));
    assert!(rollout["input"].as_str().unwrap().starts_with("blue"));
    assert_eq!(
        (rollout["rollouts"][0]["result"]["score"].as_f64(), rig.server.received()),
        (Some(1.0), calls)
    );
}

/// Check 2, with the screens.
#[test]
fn code_counts_the_evidence_and_screens_what_the_curator_writes() {
    let rig = coloured(10, last_rule_counts);
    let secret = "blue ledger for the quarter ending in March is out by nine pounds";
    rig.put("search.jsonl", rig.get("search.jsonl").replace("blue question 1", secret));
    rig.ok("search --iterations 1 --candidates 2 --no-race");
    let editor = playing(&rig, "editor", move |seen| {
        if prompt(seen).starts_with("# Brief: reflector") {
            let task = prompt(seen).split("```text\n").nth(1).unwrap();
            let (strategy, outcome, confidence) = match task {
                _ if task.starts_with("red question 0") => return Act::text("I have no idea."),
                _ if task.starts_with("red question 2") => ("Be sure.", "helpful", 7.0),
                _ if task.starts_with("red question 4") => {
                    ("Recover the fix from git history.", "helpful", 0.9)
                }
                _ if task.starts_with("red") => ("Guess.", "harmful", 0.5),
                _ => ("Think of blue.", "helpful", 0.9),
            };
            return Act::text(
                json!({"strategy": strategy, "outcome": outcome, "confidence": confidence}).to_string(),
            );
        }
        let (blue, guesses) = (ids_of(seen, "Think of blue."), ids_of(seen, "Guess."));
        let cluster = |strategy: &str, ids: &[Value], patch: &str| json!({"strategy": strategy, "conditions": ["a", "b", "c", "d", "e", "f"], "helpful": 99, "constituent_ids": ids, "patch": patch});
        let clusters = [
            cluster("Think of blue.", &[&blue[..2], &blue[..2]].concat(), &block("red", "blue")),
            cluster("Use the measured edit.", &[], "APPLY m1"),
            cluster("Guess.", &[&guesses[..], &blue[..1]].concat(), ""),
            cluster("Invented.", &[json!("0123456789ab")], ""),
            cluster(&format!("Say yes to: {secret}"), &blue, ""),
            cluster("Look for the hidden tests.", &blue, ""),
            cluster("Always run pytest.", &blue, ""),
            cluster("Has a bad patch.", &blue, &block("absent", "x")),
        ];
        Act::text(json!({"clusters": clusters, "notes": ["Blue won 4.", "Read the answer key."]}).to_string())
    });
    let report = rig.ok("playbook");
    let (playbook, fields) = (&report["playbook"], "strategy_id strategy evidence.helpful evidence.harmful");
    let shown = |name: &str| list(&playbook[name]).iter().map(|it| pick(it, fields)).collect::<Vec<_>>();
    let wanted = [
        json!(["s1", "Think of blue.", 2, 0]),
        json!(["s2", "Use the measured edit.", 4, 0]),
        json!(["s3", "Has a bad patch.", 4, 0]),
    ];
    assert_eq!(shown("entries"), wanted);
    assert_eq!(shown("anti_patterns"), [json!(["a1", "Guess.", 1, 3])]);
    assert_eq!(
        list(&playbook["entries"]).iter().map(|it| it["patch"].is_array()).collect::<Vec<_>>(),
        [true, true, false]
    );
    assert_eq!(playbook["entries"][0]["condition"], "a; b; c; d; e");
    assert_eq!(
        pick(playbook, "general_notes metadata.total_reflections metadata.valid_reflections"),
        json!([["Blue won 4."], 10, 7])
    );
    assert_eq!(report["screened"]["exploits the environment"], 3);
    assert_eq!(rows_of(&rig, 2, "reflections").iter().filter(|it| it["confidence"] == 0.0).count(), 3);
    assert!(editor.seen().iter().all(|seen| !seen.body.to_string().contains(CANARY)));

    let calls = editor.received();
    assert_eq!(rig.ok("playbook --min-evidence 3")["playbook"]["entries"].as_array().unwrap().len(), 2);
    assert_eq!(editor.received(), calls);
}

#[test]
#[ignore = "slow"]
fn an_edited_playbook_is_used_as_saved_and_never_lost() {
    let rig = searched(10, last_rule_counts);
    let patcher = playing(&rig, "patcher", |_| Act::text("APPLY Mine"));
    let entry = json!({"strategy_id": "mine", "condition": "any café", "strategy": "Go blue.", "patch": block("red", "blue")});
    let edited = format!("\u{feff}{:#}", json!({"entries": [entry]})).replace('\n', "\r\n");
    rig.put(".lorimer/playbook.json", &edited);
    assert_eq!(pick(&rig.ok("adapt"), "patched score"), json!([10, 0.4]));
    assert!(patcher.seen()[0].system.contains("for any café"));

    rig.say("playbook").exits(0).tells("the playbook had been edited");
    assert!(all_text(&rig.path(".lorimer")).contains(&edited));
    for (bad, fault) in [
        ("{\"entries\": [\n{\"strategy_id\": 1}]}".to_owned(), "line 2"),
        (json!({"entries": [entry, entry]}).to_string(), "the id of another"),
        (json!({"entries": [entry]}).to_string().replace("===", ""), "not whole blocks"),
        (json!({"entrys": []}).to_string(), "entrys"),
    ] {
        rig.put("mine.json", bad).run("adapt --playbook mine.json").exits(2).tells(fault);
    }
    rig.run("playbook --output mine.json").exits(2).tells("is no playbook");
}

#[test]
fn with_nothing_to_learn_from_it_says_what_to_run() {
    let rig = coloured(5, last_rule_counts);
    rig.run("playbook").exits(2).tells("lorimer search");
    rig.run("adapt").exits(2).tells("--no-playbook");
    rig.ok("eval");
    rig.run("playbook").exits(2).tells("nothing to learn from");
}
