use std::fs;

use super::*;
use crate::memory::example;
use crate::using::Serving;

const RULES: [&str; 2] = ["know red. break easy.", "know red. know green. break easy."];

fn takers(report: &Value) -> Value {
    report["variants"].as_array().unwrap().iter().map(|it| pick(it, "id candidate")).collect()
}

#[test]
#[ignore = "slow"]
fn check_7_fixing_one_kind_by_breaking_another_is_rejected_then_forks_then_retires() {
    let rig = Rig::new(12, 24, conflicted);
    rig.editor(&by_round(&RULES));
    assert_eq!(rig.ok("evolve --iterations 2")["verdict"], "unchanged");
    assert_eq!(rig.statuses(), ["rejected"; 2]);

    let forked = rig.ok("evolve --iterations 1 --variants 2");
    assert_eq!(pick(&forked, "verdict best.score candidates"), json!(["better", 0.5, 1]));
    assert_eq!(
        (takers(&forked), &forked["variants"][1]["takes"]),
        (json!([[1, 0], [2, 1]]), &json!(["red"]))
    );

    let retired = rig.ok("evolve --iterations 2 --variants 2");
    assert_eq!((takers(&retired), &retired["best"]["score"]), (json!([[1, 0], [3, 3]]), &json!(0.75)));
    assert_eq!(round(&rig, 2)["retired"], 2);
    rig.say("show").prints("variant 2 retired").prints("the set of 0, 3");
}

#[test]
fn a_variant_that_is_still_needed_is_not_retired() {
    let rig = Rig::new(12, 12, conflicted);
    rig.editor(&by_round(&[RULES[0], "know green. break easy."]));
    assert_eq!(takers(&rig.ok("evolve --iterations 2 --variants 2")), json!([[1, 0], [2, 1]]));
    assert_says(&round(&rig, 2)["edits"][0]["reason"], "Raise --variants");
}

#[test]
fn groups_route_tasks_whose_words_say_nothing() {
    let rig = Rig::new(0, 0, |seen| {
        Act::text(if (number(seen) % 2 == 1) == seen.system.contains("odd") { "yes" } else { "no" })
    });
    let rows = |word: &str| {
        let row = |n: usize| json!({"input": format!("{word} {n}"), "target": "yes", "kind": if n % 2 == 1 { "a" } else { "b" }});
        (0..12).map(|n| format!("{}\n", row(n))).collect::<String>()
    };
    rig.put("search.jsonl", rows("task")).put("test.jsonl", rows(CANARY));
    rig.replace("lorimer.toml", "[tasks]", "[tasks]\ngroup = 'kind'").editor(&by_round(&["odd"]));
    let report = rig.ok("evolve --iterations 1 --variants 4");
    assert_eq!((&report["best"]["score"], &report["variants"][1]["takes"]), (&json!(1.0), &json!(["a"])));
    rig.ok("apply");
    assert_eq!(
        ["a", "b"].map(|group| rig.ok(&format!("run 1 --group {group}"))["output"].clone()),
        ["yes", "no"]
    );
    let filled = rig.put("new.csv", "input,kind\ntask 1,a\ntask 1,b\n").ok("run --tasks new.csv");
    assert_eq!([0, 1].map(|row| filled["table"][row]["output"].clone()), ["yes", "no"]);
}

#[test]
#[ignore = "slow"]
fn a_set_is_a_harness_that_can_be_applied_run_served_exported_and_evolved_again() {
    let rig = Rig::new(12, 12, conflicted);
    rig.editor(&by_round(&RULES[..1])).ok("evolve --iterations 1 --variants 2");
    assert_eq!(rig.ok("apply")["files"], json!(["variants.toml", "variants/2/system.md"]));
    assert_eq!(pick(&rig.ok("eval"), "score spend.rollouts"), json!([0.5, 0]));
    rig.ok("export bundle out");
    for project in [".", "out"] {
        for (task, answer) in [("red", "yes"), ("easy", "yes"), ("unheard-of", "no")] {
            assert_eq!(rig.ok(&format!("-C {project} run {task}"))["output"], answer);
        }
    }
    let serving = Serving::start(&rig, "");
    let body = json!({"model": "any", "messages": [{"role": "user", "content": "red sky"}]}).to_string();
    assert!(serving.post(&format!("Host: {}", serving.1), &body).contains("\"yes\""));
    rig.replace("edit.sh", RULES[0], "know blue.");
    let again = rig.ok(ONE_ROUND);
    assert_eq!(pick(&again, "baseline.score best.score candidates"), json!([0.5, 0.75, 1]));
    assert_eq!(rig.ok("apply")["files"], json!(["system.md"]));
}

#[test]
#[ignore = "slow"]
fn each_variant_has_its_own_runner_and_its_own_memory() {
    let rig = Rig::new(8, 4, |seen| {
        Act::text(if seen.body.to_string().contains("question") { "taught" } else { "plain" })
    });
    for entry in
        fs::read_dir(example("few-shot")).unwrap().map(Result::unwrap).filter(|it| it.path().is_file())
    {
        for folder in ["harness", "harness/variants/2"] {
            rig.put(&format!("{folder}/{}", entry.file_name().display()), fs::read(entry.path()).unwrap());
        }
    }
    let routes = "[[routes]]\nvariant = 'variants/2'\nwords = { red = 1 }\n[[routes]]\nvariant = 'variants/3'\nwords = { blue = 1 }";
    rig.put("harness/variants.toml", routes)
        .put("harness/variants/2/notes.md", "Red.")
        .put("harness/variants/3/system.md", "Blue.");
    rig.ok("export bundle out");
    for (task, answer) in [("red", "taught"), ("blue", "plain"), ("green", "taught")] {
        assert_eq!(rig.ok(&format!("-C out run {task}"))["output"], answer, "{task}");
    }
}

#[test]
#[ignore = "slow"]
fn a_gate_that_cannot_apply_to_a_runner_says_so() {
    let rig = Rig::new(2, 2, model);
    rig.put("harness/harness.toml", "runner = 'command'\ncommand = ['sh', 'agent.sh']")
        .put("harness/agent.sh", "echo no");
    let report = rig.editor("echo 'echo yes' > candidates/1/agent.sh").ok(ONE_ROUND);
    assert_eq!(report["best"]["score"], 1.0);
    assert_says(&report["gates_not_applied"], "counterfactual: this runner has a loop of its own");
}

#[test]
fn a_faulty_set_is_refused_with_its_line_before_anything_is_spent() {
    let rig = Rig::new(4, 4, model);
    rig.put("harness/variants/2/system.md", "Two.").put("harness/variants/3/harness.toml", "runer = 1");
    let cases = [
        ("[[routes]]\nvariant = 'variants/9'", "no variant in `variants/9`", 2),
        ("default = '../elsewhere'", "no variant in", 1),
        ("[[routes]]\nvariant = 'variants/2'\nwords = { Red = 1 }", "`Red` can match no task", 3),
        ("\ndefault = 'variants/3'", "variants/3/harness.toml", 1),
        ("\n\ndefualt = '.'", "default", 3),
    ];
    for (routes, error, line) in cases {
        assert_eq!(
            rig.put("harness/variants.toml", routes).run("eval").exits(2).tells(error).json()["line"],
            line
        );
    }
    assert_eq!(rig.server.received(), 0);
    let saved: Vec<u8> =
        "\u{feff}default = 'variants/2/'\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    rig.put("harness/variants.toml", saved).ok("run anything");
    assert_eq!(rig.server.seen()[0].system, "Two.");
}

#[test]
fn tasks_that_fall_into_no_kinds_are_said_to_allow_no_variant() {
    Rig::new(2, 2, model)
        .editor(TEACH_ALL)
        .run("evolve --iterations 1 --variants 2")
        .tells("no variant can be made");
}
