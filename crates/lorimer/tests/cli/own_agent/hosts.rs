use serde_json::json;

use super::world::*;
use crate::rig::*;

#[test]
fn an_open_host_is_reached_and_any_other_is_refused_with_the_remedy_and_traced() {
    let (open, closed) = (Site::echo(), Site::echo());
    let (a, b) = (open.port, closed.port);
    let rig = puppet(&format!("[network]\nhosts = ['127.0.0.1:{a}']"));
    let shown = rig.shows(&[
        &format!("call('http://127.0.0.1:{a}/x?y=1', 'POST', 'hello', Host='other.test')"),
        &format!("tunnel('127.0.0.1', {a})"),
        &format!("call('http://127.0.0.1:{b}/')"),
        &format!("tunnel('127.0.0.1', {b})"),
        &format!("tunnel('127.0.0.1', {a}, 'made-up')"),
        "__import__('lorimer').chat('easy question')",
    ]);
    let remedy = format!("add \"127.0.0.1:{b}\" to `hosts` under [network] in lorimer.toml");
    assert_eq!([&shown[0], &shown[1], &shown[5]], ["200 POST /x?y=1 hello", "GET /inside", "yes"]);
    assert!(shown[2..4].iter().all(|it| it.contains("403") && it.contains(&remedy)), "{shown:?}");
    assert!(shown[4].contains("407"), "{shown:?}");
    let first = &open.got()[0];
    assert_eq!((first.header("proxy-authorization"), first.header("host")), ("", &*format!("127.0.0.1:{a}")));
    assert_eq!((open.got().len(), closed.got().len()), (2, 0));
    assert!(
        all_text(&rig.path(".lorimer"))
            .contains(&format!(r#""blocked_host","value":{{"host":"127.0.0.1:{b}""#))
    );
}

#[test]
#[ignore = "slow"]
fn a_pattern_does_not_lead_to_this_machine_unless_the_host_is_named() {
    let site = Site::echo();
    let port = site.port;
    let rig = puppet(&format!("[network]\nhosts = ['*', '*.localhost:{port}', 'named.localhost:{port}']"));
    let tries = ["app.localhost", "localhost", "127.0.0.1", "named.localhost"]
        .map(|it| format!("tunnel('{it}', {port})"));
    let shown = rig.shows(&tries.each_ref().map(String::as_str));
    assert!(shown[..3].iter().all(|it| it.contains("not a public address")), "{shown:?}");
    assert_eq!((&*shown[3], site.got().len()), ("GET /inside", 1));
    assert_eq!(rig.shows(&[&format!("call('http://named.localhost:{port}/a')")]), ["200 GET /a"]);
}

#[test]
#[ignore = "slow"]
fn a_client_that_sends_model_calls_through_the_proxy_still_reaches_the_model() {
    let rig = puppet("");
    let shown = rig.shows(&[
        "[os.environ.pop(name) for name in ('NO_PROXY', 'no_proxy')] and __import__('lorimer').chat('easy question')",
        "tunnel('127.0.0.1', urllib.parse.urlsplit(os.environ['OPENAI_BASE_URL']).port, path='/v1/models')",
    ]);
    assert!(shown[0] == "yes" && shown[1].contains("owned_by"), "{shown:?}");
}

#[test]
fn open_hosts_are_reached_through_the_proxy_that_this_machine_must_use() {
    let proxy = Site::echo();
    let rig = puppet("[network]\nhosts = ['files.test']");
    let mut command = rig.outside(["run", "print(call('http://files.test/a'), tunnel('files.test', 443))"]);
    command.envs(
        ["HTTP_PROXY", "HTTPS_PROXY"].map(|it| (it, format!("http://me:pass@127.0.0.1:{}", proxy.port))),
    );
    Ran::from(command.output().unwrap()).exits(0).prints("200 GET http://files.test/a GET /inside");
    assert_eq!(proxy.lines()[1], "CONNECT files.test:443");
    assert!(proxy.got()[..2].iter().all(|got| got.header("proxy-authorization") == "Basic bWU6cGFzcw=="));
}

#[test]
#[ignore = "slow"]
fn editors_and_graders_get_no_host_and_no_service() {
    let site = Site::echo();
    let rig =
        puppet(&format!("[network]\nhosts = ['127.0.0.1:{}']\n{}", site.port, site.as_crm("read_only")));
    let code = format!("print(sorted(os.environ), tunnel('127.0.0.1', {}))", site.port);
    rig.only_task("print('no')", "yes")
        .put("test.jsonl", json!({"input": "print(1)", "target": "1"}).to_string());
    let puppet = rig.get("harness/agent.py");
    rig.editor(&format!(
        "cat > $TMPDIR/p.py <<'END'\n{puppet}\nEND\npython3 $TMPDIR/p.py > candidates/1/saw <<'END'\n{}\nEND",
        json!({"input": code})
    ));
    rig.put("grade.sh", "! env | grep -qiE 'proxy|crm'")
        .set("[grader]\nkind = 'command'\ncommand = ['sh', 'grade.sh']");
    assert_eq!(rig.out("eval --json").exits(0).json()["passed"], 1);
    rig.out(ONCE).exits(0);
    let saw = all_text(&rig.path(".lorimer/harnesses"));
    assert!(saw.contains("'OPENAI_API_KEY', ") && saw.contains("407"), "{saw}");
    assert!(!saw.contains("HTTPS_PROXY'") && !saw.contains("'CRM_URL'") && site.got().is_empty(), "{saw}");
}

#[test]
#[ignore = "slow"]
fn check_names_blocked_hosts_and_opening_one_runs_the_tasks_again() {
    let site = Site::echo();
    let rig = puppet("");
    rig.only_task(&format!("print(tunnel('127.0.0.1', {}))", site.port), "GET /inside");
    let report =
        rig.out("check --json").exits(0).prints(&format!("127.0.0.1:{} was blocked", site.port)).json();
    assert_eq!(report["spend"]["rollouts"], 1);
    assert!(!rig.out("check --offline").exits(0).stdout.contains("blocked"));
    assert_eq!(rig.out("eval --json").exits(0).json()["failed"], 1);
    rig.set(&format!("[network]\nhosts = ['127.0.0.1:{}']", site.port));
    assert_eq!(rig.out("eval --json").exits(0).json()["passed"], 1);
    rig.out("check").exits(0).prints("reached 127.0.0.1");
}

#[test]
fn a_named_host_that_is_down_is_an_outage() {
    // Bound and never listening, so that the port is ours and refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let port = socket.local_addr().unwrap().port();
    let rig = puppet(&format!("[network]\nhosts = ['127.0.0.1:{port}']"));
    rig.only_task(&format!("print(tunnel('127.0.0.1', {port}))"), "anything");
    let report = rig.out("eval --json").tells("cannot be reached").json();
    assert_eq!(pick(&report, "failed errored"), json!([0, 1]));
}

#[test]
fn bad_settings_are_refused_at_their_line_before_anything_is_spent() {
    let service = "[services.crm]\nurl = 'http://127.0.0.1/api'\n";
    for (settings, complaint) in [
        ("[network]\nhosts = ['https://example.test/x']", "is not a host alone"),
        ("[network]\nhost = []", "Did you mean `hosts`"),
        ("[services.crm]\nurl = 'https://me:hunter2@example.test'", "without a password"),
        (&format!("{service}token_env = 'hunter2-itself'"), "not the name of an environment variable"),
        (&format!("{service}token_env = 'NEVER_SET_TOKEN'"), "export NEVER_SET_TOKEN="),
        (&format!("{service}mode = 'readonly'"), "Did you mean"),
        (&format!("{service}url_env = 'OPENAI_BASE_URL'"), "already in use"),
        ("[setup]\ncommand = ['true']\nfiles = ['missing.lock']", "does not exist"),
        ("[setup]\ncommand = ['true']\nfiles = ['test.jsonl']", "holds tasks"),
        ("[setup]\ncommand = ['true']\nfiles = ['.']", "holds tasks"),
    ] {
        let rig = puppet(settings);
        let line = format!("line {}:", rig.get("lorimer.toml").lines().count());
        let ran = rig.out("eval").exits(2).tells(complaint).tells(&line);
        assert!(!ran.stderr.contains("hunter2") && rig.server.received() == 0);
    }
}
