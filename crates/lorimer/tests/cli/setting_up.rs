//! `init`, `check`, and bad input.

use lorimer_testkit::{Act, Protocol, shared};
use serde_json::json;

use crate::rig::*;

#[test]
#[ignore = "slow"]
fn init_writes_a_project_that_runs_from_a_spreadsheet_as_people_save_it() {
    let rig =
        Rig::empty(|seen| Act::text(if seen.last_user().contains("café") { "food" } else { "travel" }));
    let rows: String = (0..40)
        .map(|n| {
            format!(
                "{n};{} number {n} was dear;{}\r\n",
                ["the café", "the train"][n % 2],
                ["food", "travel"][n % 2]
            )
        })
        .collect();
    let text = format!("\u{feff}Expenses 2026;;\r\n\r\nID; Message ;Category\r\n{rows}");
    rig.put("my data.csv", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let init = ["init", "my data.csv", "--model", "openai/m", "--base-url", &rig.server.url()];
    Ran::from(rig.command(init).output().unwrap()).exits(0).prints("`Message` in, `Category` out");
    assert!(rig.get("harness/system.md").ends_with("food\ntravel\n"));
    assert_eq!(rig.ok("check")["ok"], true);
    assert_eq!(rig.ok("eval")["score"], 1.0);
    Ran::from(rig.command(init).output().unwrap()).exits(2).tells("already exists");
}

#[test]
#[ignore = "needs the shared data"]
fn init_reads_each_public_set() {
    let sets = [
        ("banking77/test.csv", "exact"),
        ("gsm8k/test.jsonl", "number"),
        ("bbh/object_counting.json", "number"),
    ];
    for (file, grader) in sets {
        let (file, rig) = (shared(format!("data/{file}")), Rig::empty(model));
        Ran::from(rig.command(["init", file.to_str().unwrap()]).output().unwrap()).exits(0);
        assert!(
            rig.get("lorimer.toml").contains(&format!("kind = \"{grader}\"")),
            "{}",
            rig.get("lorimer.toml")
        );
        assert_eq!(rig.ok("check --offline")["ok"], true);
    }
}

#[test]
fn init_leaves_nothing_behind_when_it_fails() {
    let rig = Rig::empty(model);
    rig.put("a.csv", "question,answer\n\"open,1\n").run("init a.csv").exits(2).tells("a.csv, line 2");
    rig.run("init --model gpt").exits(2).tells("openai/NAME");
    assert!(!rig.path("lorimer.toml").exists() && !rig.path("harness").exists());
    rig.run("eval").exits(2).tells("lorimer init");
}

#[test]
#[ignore = "slow"]
fn bad_input_exits_2_with_file_line_and_remedy_before_anything_is_spent() {
    type Spoil = fn(&Rig) -> &Rig;
    let cases: [(Spoil, &str, &str); 9] = [
        (|rig| rig.set("[budget]\nrolouts = 5"), "lorimer.toml, line 10", "Did you mean `rollouts`?"),
        (
            |rig| rig.replace("lorimer.toml", "[tasks]", "[tasks]\npath = 'a.csv'"),
            "lorimer.toml, line",
            "`path`",
        ),
        (|rig| rig.replace("lorimer.toml", "test.jsonl", "tset.jsonl"), "tset.jsonl", "correct the path"),
        (|rig| rig.put("test.jsonl", format!("{}{{oops\n", rows("a", 2))), "test.jsonl, line 3", "\n"),
        (|rig| rig.replace("search.jsonl", "\"input\"", "\"inputs\""), "search.jsonl", "Did you mean"),
        (|rig| rig.set("[grader]\nkind = 'number'"), "search.jsonl, line", "number"),
        (
            |rig| rig.put("harness/harness.toml", "\ntool = ['shell']"),
            "harness/harness.toml, line 2",
            "`tools`",
        ),
        (
            |rig| rig.set("[grader]\nkind = 'command'\ncommand = ['sh', 'gone.sh']"),
            "lorimer.toml, line 11",
            "gone.sh",
        ),
        (
            |rig| rig.set("[editor]\nkind = 'command'\ncommand = ['no-such-editor']"),
            "lorimer.toml, line 11",
            "no-such-editor",
        ),
    ];
    for (spoil, place, remedy) in cases {
        let rig = Rig::new(4, 4, model);
        let error = spoil(&rig).run("search").exits(2).tells(place).tells(remedy).json();
        assert!(error["error"].is_string() && error["file"].is_string());
        rig.run("check --offline").exits(2).tells(place);
        assert_eq!(rig.server.received(), 0);
    }
    for flags in ["--jobs 0", "--trials 0", "--candidates 0", "--limit 0", "--split test", "--frobnicate"] {
        Rig::new(4, 4, model).run(&format!("search {flags}")).exits(2).prints("\"error\"");
    }
}

#[test]
fn check_exits_2_on_a_cycle_or_two_members_of_a_group() {
    let rig = Rig::new(4, 4, model);
    rig.put("harness/harness.toml", "[[processors]]\nuse = 'loop_guard'\n[[processors]]\nuse = 'loop_guard'");
    rig.run("check").exits(2).tells("harness.toml, line").tells("loop_guard");
    let entry = |name: &str, after: &str| {
        format!("[[processors]]\nscript = 'p.py'\nname = '{name}'\nafter = ['{after}']\n")
    };
    rig.put("harness/p.py", "").put("harness/harness.toml", entry("a", "b") + &entry("b", "a"));
    rig.run("check").exits(2).tells("cycle");
}

#[test]
fn check_tries_each_model_and_says_how_to_fix_it() {
    let rig = Rig::new(4, 4, |_| Act::text("I would rather talk."));
    let report = rig.ok("check");
    assert!(report.to_string().contains("ignore `tools`"), "{report}");
    assert_eq!(pick(&report, "ok spend.calls"), json!([true, 2]));
    let refusing = lorimer_testkit::Server::start(|_| Act::status(401, "bad key"));
    rig.set(&refusing.model_toml("judge", Protocol::Messages));
    rig.say("check")
        .exits(2)
        .prints("FAILED   models.judge")
        .prints("lorimer.toml, line 9")
        .prints("ok       sandbox");
}

#[test]
fn with_no_sandbox_code_is_refused_unless_the_user_opts_out() {
    let absent = if cfg!(target_os = "macos") { "bubblewrap" } else { "seatbelt" };
    let rig = Rig::new(12, 12, model);
    rig.editor(TEACH_ALL).set(&format!("[sandbox]\nkind = '{absent}'"));
    rig.run(ONCE).exits(2).tells("--no-sandbox");
    assert_eq!(rig.server.received(), 0);
    rig.ok("eval");
    assert_eq!(
        rig.run(&format!("{ONCE} --no-sandbox")).tells("warning: --no-sandbox").json()["verdict"],
        "better"
    );
}

#[test]
fn the_command_reference_is_current() {
    let rig = Rig::empty(model);
    let help = |line: &str| rig.say(format!("{line} --help").trim()).exits(0).stdout;
    let mut page = "# Commands\n\nThis page is the commands' own help. [Output](output.md) has the JSON fields and exit statuses.\n".to_owned();
    page += &format!("\n```text\n{}```\n", rig.say("-h").stdout);
    let commands = "demo,audit,init,check,run,eval,optimize,search,evolve,refine,library,playbook,adapt,\
                    train patcher,train agent,train setup,prune,transfer,runs,show,diff,frontier,view,apply,\
                    export html,export markdown,export csv,export bundle,export atif,\
                    export dataset,export skill,import,serve,worker,teach,schema,completions";
    for command in commands.split(',') {
        let text = help(command);
        let own = text.split("\nOptions for every command:").next().unwrap();
        page += &format!("\n## {command}\n\n```text\n{own}```\n");
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/commands.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap_or_default() == page, "run this test with UPDATE_DOCS=1");
}

#[cfg(not(feature = "temporal"))]
#[test]
fn a_build_without_the_feature_says_how_to_get_it() {
    let rig = Rig::new(2, 2, model);
    rig.set("[cluster]\ntemporal = '127.0.0.1:1'\nstore = 'file:///mnt/lorimer'");
    for line in ["worker", "eval", "check --offline"] {
        rig.run(line).exits(2).tells("--features temporal");
    }
    assert_eq!(rig.server.received(), 0);
}
