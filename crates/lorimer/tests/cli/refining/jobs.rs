//! One job with no set-up, and deliverables that are hard to read or missing.

use lorimer_testkit::{Act, Seen};
use serde_json::json;

use super::*;
use crate::rig::pick;

const MEMO: &str = r#"import zipfile
with zipfile.ZipFile("memo.docx", "w") as memo:
    link = '<Relationship Id="1" Type="x/officeDocument" Target="word/document.xml"/>'
    memo.writestr("_rels/.rels", f"<Relationships>{link}</Relationships>")
    words = "<w:p><w:r><w:t>Dear </w:t></w:r><w:r><w:t>board</w:t></w:r></w:p>"
    memo.writestr("word/document.xml", f"<w:document><w:body>{words}</w:body></w:document>")
"#;

/// One model plays the executor, which works on the job's files, and every other role.
fn one_model(seen: &Seen) -> Act {
    let taught = seen.system.contains("mark-agg1");
    match (brief(seen).starts_with("# Brief"), seen.tool_results().len()) {
        (true, 1..) if who(seen) == "selector" => choose(seen, "sales: 41"),
        (true, _) => roles(seen),
        (false, 0) if taught => shell("cat q3.txt > summary.md"),
        (false, 0) => shell("echo 'sales: some' > summary.md"),
        (false, _) => Act::text("I wrote summary.md."),
    }
}

/// A project with a model, a program as its agent, and nothing else.
fn program(agent: &str) -> Rig {
    let rig = Rig::empty(executor);
    rig.put("lorimer.toml", rig.server.model_toml("main", Protocol::Chat)).put("harness/agent.sh", agent);
    rig.put("harness/harness.toml", "runner = 'command'\ncommand = ['sh', 'agent.sh']");
    rig
}

#[test]
fn the_estimate_goes_by_earlier_rollouts_until_something_has_been_refined() {
    let rig = Rig::new(4, 4, |_| Act::text("yes").usage(100_000, 0));
    rig.set("[editor]\nkind = 'catalog'").say("refine --dry-run").exits(0).prints("as a rough guess");
    rig.ok("eval");
    let estimate = &rig.ok("refine --dry-run")["estimate"];
    let executions = estimate["executions"].as_u64().unwrap();
    assert_eq!(pick(estimate, "measured_rollouts tokens"), json!([4, executions * 100_000]));
}

#[test]
#[ignore = "slow"]
fn one_job_needs_only_a_model() {
    let rig = Rig::empty(one_model);
    rig.put("q3.txt", "sales: 41\n");
    rig.say("refine summarise").exits(2).tells("--model openai/NAME");
    let command =
        format!("refine summarise --files . --output out --model openai/any --base-url {}", rig.server.url());
    let ran = rig
        .say(&command)
        .exits(0)
        .tells("Estimate for 1 task")
        .prints("+mark-agg1")
        .prints("Why: It says sales: 41.");
    ran.prints("The selector knew it only as").prints("Library `general`").prints("lorimer apply refine-1");
    assert_eq!(
        [rig.get("out/summary.md"), rig.get("out/ANSWER.md")],
        ["sales: 41\n", "I wrote summary.md.\n"]
    );
    assert!(
        !rig.path("summary.md").exists() && !rig.path("harness").exists() && !rig.path("out/q3.txt").exists()
    );
    let selector = rig.server.seen().into_iter().rfind(|seen| who(seen) == "selector").unwrap();
    assert!(selector.tool_results()[0].contains("source/q3.txt"));

    // What the first start wrote beside the files does not make the second another job, and the user's work stays.
    rig.put("out/summary.md", "mine");
    let calls = rig.server.received();
    assert_eq!(rig.ok("refine summarise --files . --output out")["run"], "refine-1");
    assert_eq!((rig.server.received(), rig.get("out/summary.md")), (calls, "mine".to_owned()));
    rig.say("refine another --output out").exits(2).tells("it already exists");

    rig.say("show refine-1 agg1")
        .exits(0)
        .prints("notes of agg1")
        .prints("[ACTION] shell")
        .prints("## File summary.md");
    rig.say("show refine-1 selector").exits(0).prints("Deliverable A");
    rig.say("apply refine-1").exits(0).tells("made for one task");
    assert!(
        rig.get("harness/system.md").ends_with("mark-agg1\n")
            && rig.get("harness/harness.toml").contains("shell")
    );
    rig.ok("apply --undo");
    assert_eq!(rig.ok("refine summarise --files q3.txt --dry-run")["estimate"]["executions"], 4);
}

#[test]
fn tasks_need_no_targets_and_any_tasks_harness_can_be_applied() {
    let rig = tasks(&[], executor);
    rig.put("tasks.jsonl", "{\"input\": \"one\", \"kind\": \"a\"}\n{\"input\": \"two\", \"kind\": \"a\"}\n");
    rig.editor("echo mark-$(cat archive/task.md) >> candidates/1/system.md");
    let report = rig.ok("refine -o out");
    assert_eq!(
        pick(&report, "score verdict ungraded_tasks statuses"),
        json!([null, null, 0, {"complete": 2}])
    );
    rig.say("apply refine-1").exits(2).tells("does not have exactly one task");
    for (task, word) in report["tasks"].as_array().unwrap().iter().zip(["one", "two"]) {
        let id = &task["task"].as_str().unwrap()[..12];
        assert_eq!(rig.get(&format!("out/{id}/ANSWER.md")), format!("mark-{word}\n"));
        rig.ok(&format!("apply refine-1 {id}"));
        assert_eq!(rig.get("harness/system.md"), format!("Answer.\nmark-{word}\n"));
    }
}

#[test]
#[ignore = "slow"]
fn awkward_deliverables_are_described_or_clipped_and_a_document_is_read() {
    let rig = program(
        r#"head -c 3000 /dev/zero > blob.bin; printf 'PK\003\004broken' > broken.xlsx; ln -s /etc/hostname link
           yes line | head -c 300000 > long.txt; truncate -s 80M huge.dat; mkfifo pipe; echo x > locked; chmod 0 locked
           python3 "$LORIMER_HARNESS/memo.py""#,
    );
    rig.put("harness/memo.py", MEMO);
    let editor = edited_by(&rig, |seen| match (who(seen), seen.tool_results().len()) {
        ("selector", 0) => Act::tool(
            "grep",
            json!({"pattern": "^(\\[|Dear|huge|link)", "path": "archive/deliverables/A.md"}),
        ),
        _ => Act::text("A"),
    });
    let task = rig.ok("refine write")["tasks"][0].clone();
    assert_eq!(task["status"], "complete");
    let page = &found_by(&editor, "selector")[0];
    for mark in ["Dear board", "cannot be read", "left out", "huge.dat (", "link (", "3000 bytes"] {
        assert!(page.contains(mark), "no {mark} in {page}");
    }
    assert!(editor.seen().iter().all(|seen| brief(seen).len() < 40_000));
    let size = |name: &str| {
        rig.path(task["deliverable"].as_str().unwrap()).join(name).symlink_metadata().ok().map(|it| it.len())
    };
    assert_eq!([size("huge.dat"), size("long.txt"), size("link")], [Some(80 << 20), Some(300_000), None]);
}

#[test]
#[ignore = "slow"]
fn when_every_execution_fails_the_user_is_told_why_and_keeps_what_was_made() {
    let rig = program("echo half > draft.md; echo 'no such module: pandas' >&2; exit 1");
    rig.editor("true");
    rig.say("refine write --k 2")
        .exits(0)
        .prints("every base execution failed")
        .prints("base2 failed")
        .prints("pandas");
    let report = rig.ok("refine write --k 2");
    assert_eq!(pick(&report, "statuses spend.rollouts"), json!([{"base-failed": 1}, 2]));
    assert_eq!(read(&report["tasks"][0]["folder"], "executions/base2/draft.md"), "half\n");
    rig.say("apply refine-1").exits(2).tells("adopted no harness");
}

#[test]
#[ignore = "slow"]
fn an_execution_reaches_no_service_and_no_remote_mcp_server() {
    let service = Server::start(|_| Act::text("reached"));
    let rig = program("echo \"${BANK_URL:-closed}\"");
    rig.editor("true").set(&format!(
        "[services.bank]\nurl = '{0}'\nurl_env = 'BANK_URL'\n[mcp.docs]\nurl = '{0}'",
        service.url()
    ));
    assert_ne!(rig.ok("run look")["output"], "closed");
    let report = rig.run("refine look").exits(0).tells("[services] stay closed").json();
    assert_eq!(report["tasks"][0]["output"], "closed");
    rig.put("harness/harness.toml", "[mcp.docs]");
    rig.run("refine look").exits(2).tells("gives its executions no network");
    assert_eq!(service.received(), 0);
}

#[test]
#[ignore = "slow"]
fn a_final_that_fails_is_recorded_and_is_not_offered() {
    let rig = program("echo fine");
    rig.editor("echo 'echo begun > draft.md; exit 9' > candidates/1/agent.sh");
    let task = rig.ok("refine write")["tasks"][0].clone();
    assert_eq!(pick(&task, "status output selection.offered"), json!(["complete", "fine", ["base1"]]));
    let task = rig.ok("refine write --published")["tasks"][0].clone();
    assert_eq!(pick(&task, "status output executions"), json!(["partial", null, 4]));
    assert!(task["failures"]["agg1"].as_str().unwrap().contains('9'));
    assert_eq!(read(&task["folder"], "executions/agg1/draft.md"), "begun\n");
}

#[test]
fn a_jobs_files_bring_no_archive_and_no_keys() {
    let rig = program("find . -type f");
    rig.put("given/q3.txt", "41").put("given/.env", "KEY=made-up").put("given/old/.lorimer/scores", "1");
    rig.editor("find archive/source -type f");
    let task = rig.ok("refine look --files given")["tasks"][0].clone();
    assert_eq!(task["output"], "./q3.txt");
    assert_eq!(summary(&task)["stages"][0]["notes"], "archive/source/q3.txt");
}

#[test]
fn an_estimate_writes_no_settings() {
    let rig = Rig::empty(executor);
    let report = rig.ok(&format!("refine look --dry-run --model openai/any --base-url {}", rig.server.url()));
    assert_eq!(report["estimate"]["executions"], 4);
    assert!(!rig.path("lorimer.toml").exists());
}

#[test]
#[ignore = "slow"]
fn a_harness_reaches_no_service_while_it_learns() {
    let (rig, service) = (tasks(&[("one", "art")], executor), Server::start(|_| Act::text("reached")));
    rig.put("examples.jsonl", rows(&[("two", "art")]));
    rig.replace("lorimer.toml", "[tasks]", "[tasks]\nexamples = 'examples.jsonl'").editor("true");
    rig.set(&format!("[services.bank]\nurl = '{}'\nurl_env = 'BANK_URL'", service.url()));
    rig.put(
        "harness/harness.toml",
        "runner = 'command'\ncommand = ['python3', 'agent.py']\n[memory]\nmode = 'offline'",
    );
    rig.put(
        "harness/agent.py",
        "import os\nfrom lorimer import Memory\nclass Seen(Memory):\n    seen = ''\n    \
         def predict(self, text): return self.seen\n    \
         def learn_from_batch(self, batch): self.seen = os.environ.get('BANK_URL', 'closed')\n    \
         def get_state(self): return [self.seen]\n    def set_state(self, state): self.seen = state[0]\nSeen().serve()\n",
    );
    assert_eq!(rig.ok("refine")["tasks"][0]["output"], "closed");
}
