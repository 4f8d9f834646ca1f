//! Projects that earlier releases left behind. Each folder of `archives/` has one, with its archive as SQL.

use std::path::Path;
use std::process::Command;

use serde_json::json;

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
