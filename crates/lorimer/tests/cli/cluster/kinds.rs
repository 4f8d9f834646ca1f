//! Each kind of task, harness and method, on a worker that has no copy of the project.

use super::*;
use crate::clis::Cli;
use crate::folders::containers::{ON_IMAGE, Podman};
use crate::folders::{self, TEST, obedient};
use crate::own_agent::world::{Site, TOKEN, ok, puppet};
use crate::retrieving::{
    BY_MEANING, MODEL_CHECK, cents, embed, paraphrased, texts_sent, times_sent, tiny_encoder,
};

#[test]
#[ignore = "needs Temporal"]
fn a_grader_and_its_files_reach_the_worker_and_no_agent_there_can_read_them() {
    let cluster = Cluster::start();
    let rig = Rig::new(1, 1, obedient);
    let (shared, temporary) = (cluster.folder.path().display(), cluster.path("tmp"));
    // The user has opened the very folder that holds the store and the worker's copies, and the project's own.
    let project = rig.path("").display().to_string();
    let look = format!(
        "cat start.txt; grep -rahoE 'SECRET-[a-z]+|open-[a-z]+' {shared} {project} 2>/dev/null | sort -u"
    );
    rig.put("search.jsonl", json!({"input": look, "target": "SECRET-target", "files": "start"}).to_string());
    rig.put("test.jsonl", json!({"input": "true", "target": "x", "files": "start"}).to_string());
    rig.put("start/start.txt", "begun\n").put("harness/harness.toml", "tools = ['shell']");
    rig.put("grade.py", "import json, sys, marks\nprint(json.dumps(marks.of(json.load(sys.stdin))))\n");
    rig.put("marks.py", "# SECRET-module\ndef of(it): return {'score': 1 / 3, 'feedback': it['target'] + ' ' + it['output']}\n");
    rig.put("data/notes.txt", "open-notes").put("data/.env", format!("KEY={KEY}"));
    rig.replace("lorimer.toml", "[tasks]", "[tasks]\nfiles = 'files'");
    rig.set(&format!("[grader]\nkind = 'command'\ncommand = ['python3', 'grade.py']\n[sandbox]\nread = ['data', '{shared}', '{project}']"));
    cluster.serve(&rig);
    fs::create_dir(&temporary).unwrap();
    let _worker = cluster.worker_with("--no-containers", |it| _ = it.env("TMPDIR", &temporary));

    assert_eq!(rig.ok("eval")["score"], 1.0 / 3.0);
    let feedback = rig.ok("show --results")["results"][0]["feedback"].as_str().unwrap().to_owned();
    assert_eq!(feedback.split_whitespace().collect::<Vec<_>>(), ["SECRET-target", "begun", "open-notes"]);
    let store = all_text(&cluster.path("store"));
    assert!(store.contains("SECRET-module") && !store.contains(KEY));
}

#[test]
#[ignore = "needs Temporal"]
fn a_recorded_service_gets_each_write_once_whichever_machine_makes_it() {
    let cluster = Cluster::start();
    let site = Site::start(|got| {
        std::thread::sleep(Duration::from_secs(1));
        ok(got.body.clone())
    });
    let rig = puppet(&site.as_crm("replay"));
    assert_eq!(rig.shows(&["call(CRM, 'POST', 'old')"]), ["200 old"]);
    cluster.serve(rig.only_task("call(CRM, 'POST', 'old'); print(call(CRM, 'POST', 'new'))", "200 new"));
    let _workers = [(); 2]
        .map(|()| cluster.worker_with("--jobs 2 --no-containers", |it| _ = it.env("CRM_TOKEN", TOKEN)));
    assert_eq!(rig.out("eval --json --trials 8").exits(0).tells("with [setup]").json()["passed"], 8);
    assert_eq!(site.got().iter().map(|got| &*got.body).collect::<Vec<_>>(), ["old", "new"]);
}

#[test]
#[ignore = "needs Temporal"]
fn neither_a_registrys_password_nor_a_file_that_no_setting_names_is_sent() {
    let cluster = Cluster::start();
    let rig = Rig::new(1, 1, model);
    rig.put("data/.npmrc", "//registry.test/:_authToken=hunter2\n").set("[sandbox]\nread = ['data']");
    cluster.serve(&rig);
    rig.run("eval").exits(2).tells(".npmrc seems to hold a password");
    let _worker = cluster.worker("--no-containers");
    rig.put("data/.npmrc", "//registry.test/:_authToken=${TOKEN}\n").put("unnamed.txt", "hunter2").ok("eval");
    assert!(!all_text(&cluster.path("store")).contains("hunter2"));
}

#[test]
#[ignore = "needs Temporal, podman"]
fn task_folders_run_on_a_worker_and_those_with_an_image_only_on_one_that_has_containers() {
    let (cluster, podman) = (Cluster::start(), Podman::take());
    let rig = folders::project(obedient);
    rig.task("plain", "[ ! -e /tests/test.sh ] && sh link && touch done", "", TEST);
    rig.put("tasks/plain/workspace/deep/start.sh", "true\n");
    std::os::unix::fs::symlink("deep/start.sh", rig.path("tasks/plain/workspace/link")).unwrap();
    rig.task("boxed", "touch done", ON_IMAGE, TEST);
    cluster.serve(&rig);
    let plain = cluster.worker("--name ash --no-containers");
    rig.set("wait_seconds = 8").run("eval").exits(3).tells("ash: it runs no containers");
    let boxed = cluster.worker_with("", |it| _ = it.envs(podman.env.iter().cloned()));
    assert!(boxed.log().contains("containers (podman"), "{}", boxed.log());
    assert_eq!(pick(&rig.ok("eval"), "passed spend.rollouts"), json!([2, 2]));
    assert_eq!((plain.drain(), boxed.drain()), (1, 1));
}

#[test]
#[ignore = "needs Temporal, the agent CLIs, bubblewrap"]
fn an_agent_cli_runs_on_the_worker_that_has_it() {
    let cluster = Cluster::start();
    let rig = Cli::Codex.project(|_| Act::text("7"));
    cluster.serve(rig.set("max_tokens = 100\n[budget]\nusd = 1"));
    let path = format!("{}:{}", tool("bin").display(), std::env::var("PATH").unwrap());
    let without = cluster.worker_with("--no-containers", |it| _ = it.env("PATH", "/nowhere"));
    let driver = rig.command(["eval", "--json"]).env("PATH", &path).spawn().unwrap();
    // The other starts only now, or it could finish the run before this one had looked at it.
    without.wait_to_say("Codex is not installed");
    let with = cluster.worker_with("--no-containers", |it| _ = it.env("PATH", &path));
    assert!(with.log().contains("agent CLIs (codex"), "{}", with.log());
    assert_eq!(Ran::from(driver.wait_with_output().unwrap()).exits(0).json()["score"], 1.0);
    assert_eq!((without.drain(), with.drain()), (0, 1));
}

#[test]
#[ignore = "needs Temporal"]
fn every_other_method_sends_its_rollouts_to_the_workers_too() {
    let cluster = Cluster::start();
    let _worker = cluster.worker("--no-containers");
    let only_workers_called = |rig: &Rig| {
        let seen = rig.server.seen();
        assert!(
            !seen.is_empty() && seen.iter().all(|seen| format!("{:?}", seen.headers).contains(WORKER_KEY))
        );
    };
    let rig = Rig::new(8, 8, model);
    cluster.serve(rig.editor(TEACH_ALL));
    assert_eq!(rig.ok("optimize --iterations 1 --candidates 1")["best"]["score"], 1.0);
    assert_eq!(rig.ok("evolve --iterations 1 --candidates 1")["best"]["score"], 1.0);
    let learned = rig.ok(&format!("eval --harness {}", crate::memory::example("few-shot")));
    assert_eq!(pick(&learned, "errored tasks"), json!([0, 8]));
    only_workers_called(&rig);

    // The file is too large for the archive, so the workspace cannot be restored, and the worker grades it.
    let rig = Rig::new(1, 1, obedient);
    rig.put("search.jsonl", json!({"input": "truncate -s 17M big", "target": ""}).to_string());
    rig.put("harness/harness.toml", "tools = ['shell']").editor("echo more >> candidates/1/system.md");
    cluster.serve(rig.set("[grader]\nkind = 'command'\ncommand = ['sh', '-c', '[ -s big ]']"));
    let task = rig.ok("refine --output made")["tasks"][0].take();
    assert_eq!(task["score"], 1.0, "{task}");
    let made = fs::read_dir(rig.path("made"))
        .unwrap()
        .flatten()
        .find_map(|it| it.path().join("big").metadata().ok());
    assert_eq!(made.map(|it| it.len()), Some(17 << 20));
    only_workers_called(&rig);
}

#[test]
#[ignore = "needs Temporal, PyTorch"]
fn a_local_models_folder_and_each_version_of_its_weights_travel_to_the_worker() {
    let cluster = Cluster::start();
    let rig = Rig::new(4, 2, model);
    Ran::from(
        Command::new("cp").arg("-r").arg(crate::turbo::tiny("llama")).arg(rig.path("tiny")).output().unwrap(),
    )
    .exits(0);
    let tasks = "[tasks]\nsearch = 'search.jsonl'\ntest = 'test.jsonl'\n[grader]\nkind = 'regex'\npattern = '^.[a-m]'";
    rig.put(
        "lorimer.toml",
        format!("{tasks}\n[models.main]\nmodel = 'local/tiny'\nmax_tokens = 4\ntemperature = 1\n"),
    );
    cluster.serve(rig.editor("echo more >> candidates/1/system.md"));
    let worker = cluster.worker("--no-containers");
    let report = rig.ok("evolve --co-evolve --iterations 2 --candidates 1 --trials 4");
    assert!(report["training"]["chosen_step"].as_u64() > Some(0), "{report}");
    assert_eq!(json!(worker.drain()), report["spend"]["rollouts"]);
}

#[test]
#[ignore = "needs Temporal, local models"]
fn a_pool_is_embedded_once_whichever_machines_need_it_and_an_encoders_folder_travels() {
    let cluster = Cluster::start();
    let (rig, embedder) = paraphrased(|seen| embed(seen).after(Duration::from_millis(500)));
    cluster.serve(rig.put("harness/harness.toml", BY_MEANING).set("[budget]\nusd = 500"));
    let _workers = [(); 2].map(|()| cluster.worker("--jobs 2 --no-containers"));
    let report = rig.ok("eval --limit 8");
    assert_eq!(report["score"], 1.0);
    let checks = times_sent(&embedder, MODEL_CHECK);
    assert_eq!((cents(&report["spend"]["usd"]) - checks, texts_sent(&embedder)), (300 + 8, 300 + 8));

    let (rig, embedder) = paraphrased(embed);
    rig.put("harness/harness.toml", BY_MEANING).ok("eval --limit 1");
    cluster.serve(&rig);
    rig.ok("eval --limit 2 --split test");
    assert_eq!(texts_sent(&embedder), 300 + 1 + 2);

    let rig = Rig::new(4, 0, model);
    tiny_encoder(&rig.path("encoder"), &[]);
    rig.put("harness/harness.toml", BY_MEANING).set("[models.embedding]\nmodel = 'local/encoder'");
    cluster.serve(rig.replace("lorimer.toml", "test = 'test.jsonl'", ""));
    assert_eq!(rig.ok("eval")["errored"], 0);
    assert!(rig.server.seen().iter().all(|seen| seen.messages.len() > 1));
}
