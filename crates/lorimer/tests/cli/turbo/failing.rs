//! Training that is refused, killed or crashes.

use std::time::Duration;

use super::training::QUICK;
use super::*;

#[test]
fn a_model_whose_weights_the_user_lacks_is_refused_before_anything_is_installed_or_spent() {
    let rig = coloured(5, last_rule_counts);
    for line in ["train patcher", "train agent", "evolve --co-evolve"] {
        let mut command = rig.command(line.split(' '));
        let ran: Ran = command.env("XDG_CACHE_HOME", rig.path("cache")).output().unwrap().into();
        ran.exits(2).tells("you do not have its weights").tells("lorimer.toml");
    }
    assert_eq!((rig.server.received(), rig.path("cache").exists()), (0, false));
    rig.run("evolve --full").exits(2).tells("--co-evolve");
}

#[test]
#[ignore = "slow"]
fn nothing_but_training_needs_pytorch() {
    let rig = coloured(10, last_rule_counts);
    for line in ["search --iterations 1 --candidates 2 --no-race", "playbook", "adapt", "check"] {
        let mut command = rig.command(line.split(' '));
        Ran::from(command.env("XDG_CACHE_HOME", rig.path("cache")).output().unwrap()).exits(0);
    }
    assert!(!rig.path("cache/lorimer/trainer").exists());
}

#[test]
#[ignore = "needs PyTorch"]
fn a_model_too_large_for_the_memory_is_refused_before_its_weights_are_read() {
    let rig = searched(10, last_rule_counts);
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(tiny("llama/config.json")).unwrap()).unwrap();
    (config["hidden_size"], config["intermediate_size"]) = (json!(1 << 20), json!(1 << 22));
    rig.put("huge/config.json", config.to_string()).set("[models.patcher]\nmodel = 'local/huge'");
    rig.run("train patcher").exits(3).tells("too little memory").tells("smaller model");
}

/// Waits until the newest run has recorded this many steps.
fn wait_for_steps(rig: &Rig, steps: usize) {
    for _ in 0..3000 {
        if rig.ok("show")["curve"].as_array().is_some_and(|curve| curve.len() > steps) {
            return;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    panic!("training never reached step {steps}");
}

fn child_of(parent: u32) -> String {
    let children = std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap();
    children.trim().to_owned()
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs PyTorch"]
fn a_kill_of_either_process_loses_only_the_steps_since_the_last_checkpoint() {
    let rig = searched(10, last_rule_counts);
    with_tiny_patcher(&rig, "llama");
    let endless = format!("{QUICK} --checkpoint-every 2 --steps 100000");
    let figures = |step: &Value| pick(step, "step reward loss entropy validation");

    let first = rig.start(&endless);
    wait_for_steps(&rig, 3);
    assert!(Command::new("kill").args(["-9", &child_of(first.id())]).status().unwrap().success());
    let stopped = Ran::from(first.wait_with_output().unwrap())
        .exits(3)
        .tells("the trainer was killed")
        .tells("last checkpoint")
        .json();
    let kept = list(&stopped["curve"]);
    assert!(kept.len() >= 3 && kept.last().unwrap()["checkpoint"] == true, "{stopped}");

    let mut second = rig.start(&endless);
    wait_for_steps(&rig, kept.len() + 3);
    let trainer = child_of(second.id());
    second.kill().unwrap();
    second.wait().unwrap();
    let is_gone =
        || std::fs::read_to_string(format!("/proc/{trainer}/cmdline")).unwrap_or_default().is_empty();
    assert!((0..600).any(|_| is_gone() || {
        std::thread::sleep(Duration::from_millis(100));
        false
    }));

    let steps = list(&rig.ok("show")["curve"]).len().next_multiple_of(2);
    let line = format!("{QUICK} --checkpoint-every 2 --steps {steps}");
    let (resumed, unbroken) = (rig.ok(&line), rig.ok(&format!("{line} --new")));
    assert_eq!(resumed["run"], stopped["run"]);
    let [resumed, unbroken] =
        [resumed, unbroken].map(|it| list(&it["curve"]).iter().map(figures).collect::<Vec<_>>());
    assert_eq!(resumed, unbroken);
}

#[test]
#[ignore = "slow"]
fn a_crash_of_the_trainer_names_its_cause_and_its_log() {
    let rig = searched(10, last_rule_counts);
    rig.put("model/config.json", "{}").set("[models.patcher]\nmodel = 'local/model'");
    let mut command = rig.command(["train", "patcher"]);
    let bare = rig.path("bare-python");
    rig.put("bare-python", "#!/bin/sh\nexec python3 -S \"$@\"\n");
    assert!(Command::new("chmod").arg("+x").arg(&bare).status().unwrap().success());
    let ran: Ran = command.env("LORIMER_TRAINER_PYTHON", bare).output().unwrap().into();
    ran.exits(3).tells("No module named 'torch'").tells("trainer.log");
}
