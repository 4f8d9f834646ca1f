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
fn an_archive_of_format_1_opens_whole_and_nothing_in_it_is_paid_for_again() {
    let rig = restored("format-1");
    let runs = rig.ok("runs");
    assert_eq!(pick(&runs["runs"][0], "run verdict spend.rollouts"), json!(["evolve-2", "inconclusive", 6]));
    assert_eq!(rig.ok("show evolve-2")["rounds"].as_array().unwrap().len(), 2);
    let results = rig.ok("show search-1 1")["results"].as_array().unwrap().clone();
    assert_eq!(results.len(), 12);
    assert!(results.iter().all(|it| pick(it, "score output calls") == json!([1.0, "yes", 1])), "{results:?}");

    let again = rig.ok("search --iterations 1 --candidates 1 --no-race");
    assert_eq!(pick(&again, "run best.score spend.calls"), json!(["search-1", 1.0, 24]));
    rig.set("usd = 0.000001");
    assert_eq!(pick(&rig.ok("eval --from search-1"), "score spend.calls"), json!([1.0, 0]));
    let playbook = rig.ok("playbook --from search-1 --candidate 0");
    assert_eq!(pick(&playbook["playbook"]["entries"][0], "evidence.helpful evidence.harmful"), json!([4, 0]));
}

#[test]
fn an_archive_of_format_2_opens_whole_and_nothing_in_it_is_paid_for_again() {
    let rig = restored("format-2");
    std::fs::rename(rig.path("playbook.json"), rig.path(".lorimer/playbook.json")).unwrap();
    let runs =
        rig.ok("runs")["runs"].as_array().unwrap().iter().map(|it| it["run"].clone()).collect::<Vec<_>>();
    assert_eq!(runs, ["adapt-3", "playbook-2", "search-1"]);
    assert_eq!(
        pick(&rig.ok("adapt --candidate 0 --from search-1"), "run score patched"),
        json!(["adapt-3", 1.0, 4])
    );
    let again = rig.ok("search --iterations 1 --candidates 1 --no-race");
    assert_eq!(pick(&again, "run best.score spend.calls"), json!(["search-1", 1.0, 16]));
}
