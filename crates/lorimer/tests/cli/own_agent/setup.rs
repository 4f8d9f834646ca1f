use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Command;
use std::sync::mpsc;
use std::sync::{Mutex, OnceLock};

use serde_json::json;

use super::world::*;
use crate::rig::*;

/// Prints a wheel, or with `npm` a tarball, of a package whose `shout` puts text in capitals.
const PACK: &str = r#"
import io, sys, tarfile, zipfile
packed = io.BytesIO()
if sys.argv[1] == "npm":
    files = {"package.json": '{"name": "shouting", "version": "1.0.0"}', "index.js": "exports.shout = (text) => text.toUpperCase()"}
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo("package/" + name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
else:
    with zipfile.ZipFile(packed, "w") as wheel:
        wheel.writestr("shouting.py", "def shout(text):\n    return text.upper()\n")
        wheel.writestr("shouting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: shouting\nVersion: 1.0\n")
        wheel.writestr("shouting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("shouting-1.0.dist-info/RECORD", "")
sys.stdout.buffer.write(packed.getvalue())
"#;

/// An index for pip and uv at /simple, and a registry for npm, with that one package.
pub fn index() -> Site {
    let pack = |kind| Command::new("python3").args(["-c", PACK, kind]).output().unwrap().stdout;
    let (wheel, tarball) = (pack("pip"), pack("npm"));
    Site::start(move |got| match got.line.split(' ').next_back().unwrap() {
        "/simple/shouting/" => {
            let name = "shouting-1.0-py3-none-any.whl";
            ("200 OK\r\ncontent-type: text/html".into(), format!("<a href='/{name}'>{name}</a>").into())
        }
        "/shouting" => {
            let dist = json!({"tarball": format!("http://{}/shouting.tgz", got.header("host"))});
            let versions = json!({"1.0.0": {"name": "shouting", "version": "1.0.0", "dist": dist}});
            ok(json!({"name": "shouting", "dist-tags": {"latest": "1.0.0"}, "versions": versions})
                .to_string()
                .into())
        }
        "/shouting.tgz" => ok(tarball.clone()),
        path if path.ends_with(".whl") => ok(wheel.clone()),
        _ => ("404 Not Found".into(), Vec::new()),
    })
}

/// A setup that tells `site` each time it runs, and keeps its lockfile's text as `made`.
fn reporting_to(site: &Site, rig: &Rig) {
    let fetch = format!("import urllib.request as web; web.urlopen('http://127.0.0.1:{}/')", site.port);
    rig.put("install.sh", format!("set -e\ntest ! -e half\ntouch half\necho working\npython3 -c \"{fetch}\"\ncp harness/deps.lock made\n"));
    rig.put("harness/deps.lock", "one");
    rig.set(&format!(
        "[setup]\ncommand = ['sh', 'install.sh']\nfiles = ['harness/deps.lock']\nhosts = ['127.0.0.1:{}']",
        site.port
    ));
}

fn in_each_sandbox() -> impl Iterator<Item = (&'static str, Rig)> {
    let rigs = ["bubblewrap", "landlock"].map(|kind| (kind, puppet(&format!("[sandbox]\nkind = '{kind}'"))));
    rigs.into_iter().inspect(|(kind, rig)| assert_eq!(rig.out("check --offline").status, 0, "{kind}"))
}

const MADE: &str = "open(os.environ['LORIMER_SETUP'] + '/made').read()";

#[test]
#[ignore = "needs bubblewrap"]
fn setup_runs_once_for_each_lockfile_and_its_result_is_read_only() {
    for (kind, rig) in in_each_sandbox() {
        let site = Site::echo();
        reporting_to(&site, &rig);
        rig.out("check --offline")
            .exits(0)
            .tells("Running `setup`")
            .tells("  working")
            .prints("setup: installed");
        let write = "os.system('touch $LORIMER_SETUP/more') != 0";
        let shown = rig.shows(&[MADE, write, &format!("tunnel('127.0.0.1', {})", site.port)]);
        assert!(shown[..2] == ["one", "True"] && shown[2].contains("403"), "{kind}: {shown:?}");
        for (lockfile, runs) in [("two", 2), ("one", 2)] {
            assert_eq!(rig.put("harness/deps.lock", lockfile).shows(&[MADE]), [lockfile]);
            assert_eq!(site.got().len(), runs);
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_changed_lockfile_runs_the_tasks_again_and_a_candidate_cannot_change_it() {
    let (site, rig) = (Site::echo(), puppet(""));
    reporting_to(&site, &rig);
    rig.only_task(&format!("print({MADE})"), "two");
    rig.editor("echo two > candidates/1/deps.lock").out(ONCE).exits(0);
    assert!(rig.lineage()[1].to_string().contains("pinned"), "{}", rig.lineage()[1]);
    assert_eq!((site.got().len(), &rig.out("eval --json").json()["passed"]), (1, &json!(0)));
    assert_eq!(rig.put("harness/deps.lock", "two").out("eval --json").json()["passed"], 1);
}

#[test]
#[ignore = "slow"]
fn a_second_process_waits_for_the_first_and_starts_afresh_if_that_is_killed() {
    let (arrived, arrival) = mpsc::channel();
    let (arrived, first) = (Mutex::new(arrived), OnceLock::new());
    let site = Site::start(move |_| {
        if first.set(()).is_ok() {
            arrived.lock().unwrap().send(()).unwrap();
            loop {
                std::thread::park();
            }
        }
        ok("")
    });
    let rig = puppet("");
    reporting_to(&site, &rig);
    let mut first = rig.outside(["check", "--offline"]).spawn().unwrap();
    arrival.recv().unwrap();
    let mut others = [(); 2].map(|()| rig.outside(["check", "--offline"]).spawn().unwrap());
    for other in &mut others {
        let mut lines = BufReader::new(other.stderr.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("Waiting for another Lorimer")));
    }
    first.kill().and_then(|()| first.wait()).unwrap();
    others.into_iter().for_each(|other| drop(Ran::from(other.wait_with_output().unwrap()).exits(0)));
    assert_eq!((rig.shows(&[MADE]), site.got().len()), (vec!["one".to_owned()], 2));
}

#[test]
#[ignore = "slow"]
fn a_failed_setup_says_why_before_anything_is_spent_and_is_not_kept() {
    let (site, rig) = (Site::echo(), puppet(""));
    reporting_to(&site, &rig);
    let hosts = format!("hosts = ['127.0.0.1:{}']", site.port);
    rig.replace("lorimer.toml", &hosts, "#hosts").replace("install.sh", "127.0.0.1", "index.localhost");
    rig.replace("install.sh", "python3", "NO_PROXY= no_proxy= python3");
    let remedy = format!("hosts = [\"index.localhost:{}\"]", site.port);
    rig.out("eval")
        .exits(2)
        .tells("lorimer.toml, line")
        .tells("exited with status 1")
        .tells("HTTP Error 403")
        .tells(&remedy);
    assert_eq!((rig.server.received(), site.got().len()), (0, 0));
    assert_eq!(rig.replace("lorimer.toml", "#hosts", &remedy).shows(&[MADE]), ["one"]);
    rig.put("install.sh", "no-such-installer")
        .out("eval")
        .exits(2)
        .tells("no-such-installer")
        .tells("Install the program");
}

#[test]
#[ignore = "slow"]
fn setup_sees_no_task_and_only_the_variables_that_it_is_given() {
    let rig = puppet("");
    let script = format!("(env; cat {}) > made 2>&1; true", rig.path("test.jsonl").display());
    rig.put(".npmrc", "secret").set(&format!(
        "[setup]\ncommand = ['sh', '-c', '{script}']\nfiles = ['.npmrc']\nenv = ['GEMINI_API_KEY']"
    ));
    let made = rig.shows(&[MADE, "os.listdir(os.environ['LORIMER_SETUP'])"]).join("\n");
    assert!(made.contains("GEMINI_API_KEY=") && made.ends_with("['made']"), "{made}");
    assert!(![CANARY, TOKEN, "OPENAI_API_KEY"].iter().any(|it| made.contains(it)), "{made}");
}

#[test]
#[ignore = "needs bubblewrap, npm"]
fn an_npm_project_gets_its_packages() {
    let index = index();
    for (_, rig) in in_each_sandbox() {
        rig.put("package.json", json!({"type": "module", "dependencies": {"shouting": "1.0.0"}}).to_string());
        rig.put("harness/harness.toml", "runner = 'command'\ncommand = ['node', 'agent.js']\n");
        rig.put("harness/agent.js", "import { shout } from 'shouting'; console.log(shout('hi'))");
        rig.set("[setup]\ncommand = ['npm', 'install', '--no-audit', '--no-fund']\nfiles = ['package.json']");
        let mut run = rig.outside(["run", "x"]);
        run.env("NPM_CONFIG_REGISTRY", format!("http://127.0.0.1:{}", index.port));
        Ran::from(run.output().unwrap()).exits(0).prints("HI");
        assert!(!fs::exists(rig.path("node_modules")).unwrap());
    }
}

#[test]
#[ignore = "needs Python packages, bubblewrap"]
fn a_uv_project_gets_its_packages() {
    let tools = lorimer_testkit::python_env().join("bin");
    let path = format!("{}:{}", std::env::var("PATH").unwrap(), tools.display());
    let index = index();
    let variables = [("PATH", path), ("UV_DEFAULT_INDEX", format!("http://127.0.0.1:{}/simple", index.port))];
    for (_, rig) in in_each_sandbox() {
        rig.put("pyproject.toml", "[project]\nname = 'bot'\nversion = '1'\ndependencies = ['shouting']");
        let mut lock = Command::new("uv");
        lock.args(["lock", "--no-cache", "--no-config"]).current_dir(rig.path("")).env_clear();
        Ran::from(lock.envs(variables.clone()).output().unwrap()).exits(0);
        rig.replace("harness/harness.toml", "'python3'", "'uv', 'run'");
        rig.set("[setup]\ncommand = ['uv', 'sync', '--frozen']\nfiles = ['pyproject.toml', 'uv.lock']");
        let mut run = rig.outside(["run", "import shouting; print(shouting.shout('hi'))"]);
        Ran::from(run.envs(variables.clone()).output().unwrap()).exits(0).prints("HI");
        assert!(!fs::exists(rig.path(".venv")).unwrap());
    }
}
