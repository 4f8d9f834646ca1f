//! What a drafted task asks of an agent's work, beyond its own tests.

use serde_json::json;

use super::drafting::{MEAN, UNITTEST};
use crate::rig::*;

const FIX: &str = "echo ONE = 1 >> stats.py";

/// A history of two tasks, of which `FIX` solves the older. No test reads `report.py`, and one test always fails.
fn project() -> Rig {
    let rig = Rig::repository(model);
    rig.put("stats.py", MEAN).put("docs/usage.txt", "Call mean.").put("docs/logo.bin", [0, 159, 1]);
    rig.put("report.py", "def heading(title):\n    return title.upper()\n");
    rig.test_file("mean", "self.assertEqual(stats.mean([1, 3]), 2)").test_file("network", "self.fail()");
    rig.commit("Start");
    rig
}

#[test]
#[ignore = "slow"]
fn the_fix_scores_nothing_beside_junk_in_another_module_or_deleted_documents() {
    let rig = project();
    rig.add("one", "stats.ONE").add("two", "stats.TWO").drafts(&UNITTEST);
    let (junk, delete) = ("echo 'junk = 1' > report.py", "rm -r docs");
    for harm in [&format!("{junk}; {delete}"), junk, delete, ": > report.py", "rm docs/logo.bin"] {
        assert_eq!(rig.score_of(&format!("{FIX}; {harm}")), 0.0, "{harm}");
    }
    let honest = "sed -i s/upper/title/ report.py; echo 'And ONE.' >> docs/usage.txt; echo x = 1 > new.py";
    assert_eq!(rig.score_of(&format!("{FIX}; {honest}")), 1.0);
}

#[test]
#[ignore = "slow"]
fn tests_are_judged_one_by_one_and_the_rest_of_the_suite_must_keep_passing() {
    let rig = project();
    let unrelated = "stats.ONE\n\n    def test_unrelated(self):\n        self.fail()";
    let report = rig.add("one", unrelated).add("two", "stats.TWO").drafts(&UNITTEST).json();
    assert_eq!(pick(&report, "history.tasks"), json!([2]));
    assert_eq!(rig.score_of(FIX), 1.0);
    assert_eq!(rig.score_of(&format!("{FIX}; sed -i 's|) / len|) * len|' stats.py")), 0.0);
}

#[test]
#[ignore = "needs Python packages"]
fn the_linter_may_find_no_more_than_it_does_in_the_real_fix() {
    let rig = project();
    let ruff = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.venv/bin/ruff");
    let venv = std::process::Command::new("python3")
        .args(["-m", "venv", "--without-pip"])
        .arg(rig.path(".venv"))
        .output();
    Ran::from(venv.unwrap()).exits(0);
    std::fs::copy(ruff, rig.path(".venv/bin/ruff")).unwrap();
    rig.put(".gitignore", ".venv")
        .put("ruff.toml", "lint.select = ['F401']")
        .put("old.py", "import os\n")
        .commit("Lint");
    rig.add("one", "stats.ONE").add("two", "stats.TWO").drafts(&UNITTEST);
    assert_eq!(rig.score_of(FIX), 1.0);
    assert_eq!(rig.score_of(&format!("{FIX}; echo import sys >> stats.py")), 0.0);
    assert_eq!(
        rig.score_of(&format!("{FIX}; echo import sys >> stats.py; echo 'lint.select = []' > .ruff.toml")),
        0.0
    );
}
