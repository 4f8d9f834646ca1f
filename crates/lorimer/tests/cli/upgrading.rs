//! Projects that earlier releases left behind. Each folder of `archives/` has one, with its archive as SQL.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::rig::*;

pub fn restored(name: &str) -> Rig {
    let (rig, source) =
        (Rig::empty(model), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/archives").join(name));
    assert!(Command::new("cp").arg("-r").arg(source.join(".")).arg(rig.path("")).status().unwrap().success());
    let load = "import os, sqlite3; os.mkdir('.lorimer'); \
                sqlite3.connect('.lorimer/archive.sqlite').executescript(open('archive.sql').read())";
    assert!(Command::new("python3").args(["-c", load]).current_dir(rig.path("")).status().unwrap().success());
    rig
}

#[test]
fn an_archive_of_format_3_with_an_evolution_opens_whole() {
    let rig = restored("format-3-evolve");
    let runs = rig.ok("runs");
    assert_eq!(pick(&runs["runs"][0], "run verdict spend.rollouts"), json!(["evolve-2", "inconclusive", 6]));
    assert_eq!(rig.ok("show evolve-2")["rounds"].as_array().unwrap().len(), 2);
    let results = rig.ok("show search-1 1")["results"].as_array().unwrap().clone();
    assert_eq!(results.len(), 12);
    assert!(results.iter().all(|it| pick(it, "score output calls") == json!([1.0, "yes", 1])), "{results:?}");
    let playbook = rig.ok("playbook --from search-1 --candidate 0");
    assert_eq!(pick(&playbook["playbook"]["entries"][0], "evidence.helpful evidence.harmful"), json!([4, 0]));
}

#[test]
fn an_archive_of_format_3_with_a_playbook_and_patches_opens_whole() {
    let rig = restored("format-3-adapt");
    std::fs::rename(rig.path("playbook.json"), rig.path(".lorimer/playbook.json")).unwrap();
    let runs =
        rig.ok("runs")["runs"].as_array().unwrap().iter().map(|it| it["run"].clone()).collect::<Vec<_>>();
    assert_eq!(runs, ["adapt-3", "playbook-2", "search-1"]);
    assert_eq!(pick(&rig.ok("show adapt-3"), "score patched"), json!([1.0, 4]));
}

/// Its search had one task of the baseline's answered by a fall-back, and its winner is applied. Its `eval` met a cap.
#[test]
#[ignore = "slow"]
fn an_archive_of_format_3_opens_whole_and_what_it_spent_and_showed_to_editors_still_counts() {
    let rig = restored("format-3");
    let ok = |line: &str| {
        let mut command = rig.command(line.split(' ').chain(["--json"]));
        let proxy = format!("http://{}", rig.server.address());
        command.envs(["http_proxy", "HTTP_PROXY"].map(|name| (name, &proxy)));
        Ran::from(command.output().unwrap()).exits(0).json()
    };
    rig.say("export markdown --from search-1").exits(0).prints("+know red.");
    let runs = ok("runs")["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| pick(it, "run spend.rollouts"))
        .collect::<Vec<_>>();
    assert_eq!(runs, [json!(["eval-3", 2]), json!(["refine-2", 4]), json!(["search-1", 24])]);
    assert_eq!(ok("show refine-2")["gain"], 1.0);
    assert_eq!(ok("show search-1 1")["results"].as_array().unwrap().len(), 12);

    // Its rollouts were sent no limit on replies, so they are not reused. The cap that they met still holds.
    assert_eq!(pick(&ok("eval"), "score spend.calls spend.inherited.rollouts"), json!([1.0, 8, 2]));
    let compared = &rig.put("old/system.md", "Other.").path("old");
    let compared = ok(&format!("eval --against {}", compared.display()));
    assert_eq!(pick(&compared["comparison"], "verdict seen_tasks"), json!(["inconclusive", 8]));
    ok("apply --undo");
    assert_eq!(pick(&ok("eval"), "score spend.calls"), json!([0.25, 8]));
}

/// The JSON of each row that a query of the archive gives, as it stands before any command has opened it.
fn stored(rig: &Rig, sql: &str) -> Vec<Value> {
    let script = "import json, sqlite3, sys; archive = sqlite3.connect('.lorimer/archive.sqlite'); \
                  print(json.dumps([json.loads(row[0]) for row in archive.execute(sys.argv[1])])); archive.commit()";
    let output =
        Command::new("python3").args(["-c", script, sql]).current_dir(rig.path("")).output().unwrap();
    serde_json::from_value(Ran::from(output).exits(0).json()).unwrap()
}

/// Fails unless `now` has all that `then` has. It may have more fields.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            for (name, value) in fields {
                assert_holds(
                    now.get(name).unwrap_or_else(|| panic!("{place} lacks {name}")),
                    value,
                    &format!("{place}.{name}"),
                );
            }
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{place}");
            items.iter().enumerate().for_each(|(n, item)| assert_holds(&now[n], item, place));
        }
        Value::Number(number) => {
            assert!((now.as_f64().unwrap() - number.as_f64().unwrap()).abs() < 1e-9, "{place}")
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
#[ignore = "slow"]
fn every_methods_records_of_format_3_are_shown_whole() {
    let mut commands = BTreeSet::new();
    for name in ["", "-adapt", "-co-evolve", "-evolve", "-library", "-optimize", "-prune", "-train"] {
        let rig = restored(&format!("format-3{name}"));
        // `examples` was a key of the cache, and each execution now has its own.
        let sql = "SELECT json_object('command', command, 'name', command || '-' || id, 'report', json(report),
            'lineage', (SELECT json_group_array(json(json)) FROM candidates WHERE run = runs.id),
            'rounds', (SELECT json_group_array(json(json)) FROM rounds WHERE run = runs.id AND command = 'evolve'),
            'adaptations', (SELECT json_group_array(json(json)) FROM (SELECT json FROM adaptations WHERE run = runs.id ORDER BY rowid)),
            'refinements', (SELECT json_group_array(json_remove(json, '$.examples'))
                            FROM (SELECT json FROM refinements WHERE run = runs.id ORDER BY id))) FROM runs";
        let (runs, lessons) = (stored(&rig, sql), stored(&rig, "SELECT json FROM library WHERE shelf = ''"));
        // An export reads a migrated copy, and leaves the archive as it was.
        rig.say("export html --with-test").exits(0);
        assert_eq!(stored(&rig, "SELECT user_version || '' FROM pragma_user_version"), [3]);
        for run in runs {
            let name = run["name"].as_str().unwrap();
            let shown = rig.ok(&format!("show {name}"));
            assert_holds(&shown, &run["report"], name);
            for records in ["lineage", "rounds", "adaptations", "refinements"]
                .into_iter()
                .filter(|it| run[it] != json!([]))
            {
                assert_holds(&shown[records], &run[records], &format!("{name}.{records}"));
            }
            let page = rig.say(&format!("export markdown --from {name} --with-test")).exits(0).stdout;
            assert!(!page.contains("It measures nothing"), "{name}: {page}");
            commands.insert(run["command"].as_str().unwrap().to_owned());
        }
        assert_holds(&rig.ok("library")["entries"], &json!(lessons), "library");
    }
    assert_eq!(
        Vec::from_iter(commands),
        ["adapt", "eval", "evolve", "optimize", "playbook", "prune", "refine", "search", "train"]
    );
}

#[test]
fn the_version_of_the_weights_leaves_the_trial_numbers_and_anchors_of_format_3() {
    let rig = restored("format-3-co-evolve");
    let before =
        stored(&rig, "SELECT json_array(trial / 20000000, trial % 20000000) FROM results ORDER BY id");
    let anchor = "'$.digests[0].diagnosis.findings[0].anchor'";
    let plant = format!(
        "UPDATE rounds SET json = json_set(json, {anchor}, 'abc-20000000#1') WHERE run = 2 AND number = 2"
    );
    stored(&rig, &plant);
    let steps = stored(&rig, "SELECT json FROM training_steps ORDER BY number");
    rig.ok("runs");
    assert!(before.contains(&json!([2, 0])));
    assert_eq!(stored(&rig, "SELECT json_array(weights, trial) FROM results ORDER BY id"), before);
    assert_eq!(
        stored(
            &rig,
            &format!("SELECT json -> {anchor} FROM records WHERE kind = 'round' AND run = 2 AND key = '2'")
        ),
        ["abc-0#1"]
    );
    assert_eq!(stored(&rig, "SELECT json FROM records WHERE kind = 'training_step' ORDER BY id"), steps);
}

#[test]
fn an_optimization_of_format_3_keeps_its_stages_and_rounds() {
    let rig = restored("format-3-optimize");
    let course = stored(&rig, "SELECT state -> 'course' FROM runs");
    assert_eq!(rig.ok("show --round 2")["number"], 2);
    assert_eq!(stored(&rig, "SELECT json FROM records WHERE kind = 'course'"), course);
}
