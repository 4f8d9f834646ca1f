//! The demo, on the real model.

use crate::rig::*;

#[test]
#[ignore = "needs local models"]
fn the_demo_improves_a_harness_with_a_real_model() {
    let rig = Rig::empty(model);
    let report = rig
        .run("demo --limit 16 --test-limit 24 --iterations 1 --candidates 1")
        .exits(0)
        .tells("model-written")
        .json();
    assert_eq!(report["verdict"], "better", "{report:#}");
    assert!(
        report["diff"].as_str().unwrap().contains("nearest_examples") && report["no_model_score"].is_number()
    );
    assert!(report["spend"]["input_tokens"].as_u64() > Some(0) && rig.server.received() == 0);
    rig.put("busy/mine.txt", "mine").run("demo --dir busy").exits(2).tells("already exists");
}
