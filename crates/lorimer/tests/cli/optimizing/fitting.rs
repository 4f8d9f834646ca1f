use std::path::Path;
use std::process::Command;

use super::*;

/// Prints how many faults each TOML text on the command line has against the schema.
const VALIDATE: &str = "import json, sys, tomllib, jsonschema
schema = json.load(open(sys.argv[1]))
jsonschema.Draft7Validator.check_schema(schema)
print([len(list(jsonschema.Draft7Validator(schema).iter_errors(tomllib.loads(it)))) for it in sys.argv[2:]])";

#[test]
#[ignore = "needs Python packages"]
fn the_schemas_take_real_settings_and_refuse_wrong_ones() {
    let (rig, python) = (Rig::new(1, 1, model), lorimer_testkit::python_env());
    let examples = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples")).unwrap();
    let folders: Vec<_> = examples.map(|entry| entry.unwrap().path()).collect();
    let wrong = [
        ("lorimer.toml", ["[budget]\nrolouts = 1", "[grader]\nkind = 'exactly'", "[tasks]\ninput = 3"]),
        (
            "harness.toml",
            [
                "[[processors]]\nuse = 'loop_gard'",
                "[[processors]]\nuse = 'nearest_examples'\ncont = 1",
                "runner = 1",
            ],
        ),
    ];
    for (file, wrong) in wrong {
        rig.put("schema.json", rig.say(&format!("schema {file}")).exits(0).stdout);
        let own = [rig.path("")];
        let real: Vec<String> =
            folders.iter().chain(&own).filter_map(|it| std::fs::read_to_string(it.join(file)).ok()).collect();
        let mut command = Command::new(python.join("bin/python"));
        command.args(["-c", VALIDATE]).arg(rig.path("schema.json")).args(&real).args(wrong);
        let faults = Ran::from(command.output().unwrap()).exits(0).json();
        let (good, bad) = faults.as_array().unwrap().split_at(real.len());
        assert!(
            good.len() > 1 && good.iter().all(|it| it == 0) && bad.iter().all(|it| it != 0),
            "{file}: {faults}"
        );
    }
}

#[test]
fn completions_complete_in_bash() {
    let rig = Rig::empty(model);
    rig.put("completions", rig.say("completions bash").exits(0).stdout);
    let script = "source completions; COMP_WORDS=(lorimer optimize --dry); COMP_CWORD=2; _lorimer lorimer --dry optimize; echo $COMPREPLY";
    Ran::from(Command::new("bash").args(["-c", script]).current_dir(rig.path("")).output().unwrap())
        .exits(0)
        .prints("--dry-run");
}

#[test]
#[ignore = "needs Python packages"]
fn the_agent_skill_is_valid_and_names_only_commands_and_flags_that_exist() {
    let rig = Rig::empty(model);
    rig.ok("teach skills");
    let skill = rig.get("skills/lorimer/SKILL.md");
    for command in skill.split('`').filter_map(|it| it.strip_prefix("lorimer ")) {
        let help = rig.say(&format!("{} --help", command.split(' ').next().unwrap())).exits(0).stdout;
        assert!(
            command.split(' ').filter(|it| it.starts_with("--")).all(|flag| help.contains(flag)),
            "{command}"
        );
    }
    rig.put("mine/lorimer/SKILL.md", "Mine.").run("teach mine").exits(2).tells("differs");
    let python = lorimer_testkit::python_env();
    Ran::from(
        Command::new(python.join("bin/agentskills"))
            .arg("validate")
            .arg(rig.path("skills/lorimer"))
            .output()
            .unwrap(),
    )
    .exits(0);
}
