//! Stores, servers and workers that are far away, absent or unfit.

use super::*;

const S3_KEY: &str = "the-secret-of-the-bucket";

/// Ends TLS in front of Temporal, and lets in only a client that shows the test's certificate.
const TLS_FRONT: &str = r#"
import asyncio, ssl, sys
async def copy(source, sink):
    try:
        while data := await source.read(65536):
            sink.write(data)
    finally:
        sink.close()
async def guest(reader, writer):
    answers, requests = await asyncio.open_connection("127.0.0.1", int(sys.argv[2]))
    await asyncio.gather(copy(reader, requests), copy(answers, writer), return_exceptions=True)
async def main():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    tls.load_verify_locations("cert.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.set_alpn_protocols(["h2"])
    await (await asyncio.start_server(guest, "127.0.0.1", int(sys.argv[1]), ssl=tls)).serve_forever()
asyncio.run(main())
"#;

fn start_s3(folder: &Path, port: u16) -> Running {
    let mut weed = bare(&tool("servers/bin/weed"), folder);
    weed.args("server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -master.telemetry=false -master.volumeSizeLimitMB=8 -volume.max=100".split(' '));
    for part in ["master", "volume", "filer"] {
        weed.args([format!("-{part}.port={}", free_port()), format!("-{part}.port.grpc={}", free_port())]);
    }
    weed.args([
        format!("-s3.port={port}"),
        format!("-s3.port.grpc={}", free_port()),
        "-s3.port.iceberg=0".into(),
    ]);
    // By default it takes no writes on a disk with under 1% free.
    weed.arg("-volume.minFreeSpace=1MiB");
    let signed = format!(
        "--silent --fail --max-time 5 --noproxy * --aws-sigv4 aws:amz:us-east-1:s3 --user tester:{S3_KEY} \
         -H x-amz-content-sha256:UNSIGNED-PAYLOAD -H content-type:text/plain -X PUT"
    );
    let put = |path: &str, content: &str| {
        let url = format!("http://127.0.0.1:{port}/{path}");
        let mut curl = Command::new("curl");
        curl.args(signed.split(' ')).args(["--data", content, &url]).output().unwrap().status.success()
    };
    // For its first 15 seconds or so it makes a bucket, but a write with any content stalls.
    Running::server(weed.envs(aws(port)), || {
        put("bucket", "");
        put("bucket/ready", "yes")
    })
}

fn aws(port: u16) -> [(&'static str, String); 3] {
    [
        ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}")),
        ("AWS_ACCESS_KEY_ID", "tester".into()),
        ("AWS_SECRET_ACCESS_KEY", S3_KEY.into()),
    ]
}

#[test]
#[ignore = "needs Temporal"]
fn a_bucket_serves_as_the_store_and_its_absence_is_a_resumable_stop() {
    let mut cluster = Cluster::start();
    let (rig, port) = (failing::dear(6, 12, |_| None), free_port());
    cluster.store = "s3://bucket/team".into();
    cluster.serve(&rig);
    let eval = |secret: &str| {
        let mut command = rig.command(["eval", "--json"]);
        std::env::vars()
            .filter(|(name, _)| name.starts_with("AWS_"))
            .for_each(|(name, _)| _ = command.env_remove(name));
        Ran::from(command.envs(aws(port)).env("AWS_SECRET_ACCESS_KEY", secret).output().unwrap())
    };
    rig.set("wait_seconds = 2");
    eval(S3_KEY).exits(3).tells("the store s3://bucket/team cannot be used").tells("repeat the command");

    rig.replace("lorimer.toml", "wait_seconds = 2", "");
    fs::create_dir(cluster.path("s3")).unwrap();
    let _s3 = start_s3(&cluster.path("s3"), port);
    assert!(!eval("a-wrong-secret").exits(3).tells("403").stderr.contains("a-wrong-secret"));
    let workers =
        [(); 2].map(|()| cluster.worker_with("--jobs 2 --no-containers", |it| _ = it.envs(aws(port))));
    assert_eq!(pick(&eval(S3_KEY).exits(0).json(), "passed spend.usd spend.calls"), json!([6, 12.0, 12]));
    assert_eq!((workers.map(Worker::drain).iter().sum::<u64>(), rig.server.received()), (6, 12));
}

#[test]
#[ignore = "needs Temporal"]
fn a_server_or_a_folder_out_of_reach_stops_the_run_and_it_goes_on_afterwards() {
    let mut cluster = Cluster::idle();
    let rig = failing::dear(12, 30, |_| None);
    cluster.serve(&rig);
    rig.set("wait_seconds = 8");
    let unreachable = format!("Temporal at 127.0.0.1:{} cannot be reached", cluster.port);
    assert!(
        rig.run("eval").exits(3).tells(&unreachable).tells("repeat the command").json()["stopped"]
            .is_string()
    );
    rig.run("worker --no-containers").exits(3).tells(&unreachable);
    rig.run("check --offline").exits(2).tells(&unreachable);

    cluster.start_server();
    rig.replace("lorimer.toml", "/store'", "/unmounted/store'").run("eval").exits(3).tells("is mounted");
    rig.replace("lorimer.toml", "/unmounted/store'", "/store'").set("namespace = 'nowhere'");
    rig.run("eval").exits(3).tells("no namespace `nowhere`");
    assert_eq!(rig.replace("lorimer.toml", "namespace = 'nowhere'", "").server.received(), 0);

    let (_worker, driver) = (cluster.worker("--jobs 2 --no-containers"), rig.start("eval"));
    wait_for(&rig.server, 5);
    cluster.server = None;
    Ran::from(driver.wait_with_output().unwrap()).exits(3).tells(&unreachable);
    cluster.start_server();
    let report = rig.replace("lorimer.toml", "wait_seconds = 8", "").ok("eval");
    assert_eq!(
        pick(&report, "passed spend.rollouts spend.usd"),
        json!([12, 12, rig.server.received() as f64])
    );
}

#[test]
#[ignore = "needs Temporal"]
fn when_no_worker_can_take_the_work_the_user_is_told_why_for_each() {
    let cluster = Cluster::start();
    let rig = Rig::new(2, 2, model);
    cluster.serve(&rig);
    rig.set("wait_seconds = 2").run("eval").exits(3).tells("no worker can take the work: none is running");

    // A worker of another release, and a driver of one.
    let (store, worker) = (cluster.path("store"), cluster.worker("--name ash --no-containers"));
    fs::create_dir_all(store.join("notices")).unwrap();
    fs::write(store.join("notices/lorimer-new"), r#"{"version": "9.0.0/7", "unheard": "of"}"#).unwrap();
    worker.wait_to_say("and the command runs 9.0.0/7");
    fs::write(store.join("workers/old"), r#"{"name": "oak", "version": "0.0.1/1", "jobs": 4}"#).unwrap();
    let settings = rig.get("lorimer.toml");
    rig.set("[models.big]\nmodel = 'local/nobody/absent'\nfor_harness = true");
    let ran = rig.run("eval").exits(3).tells("oak: it runs Lorimer 0.0.1/1, and the command runs");
    ran.tells("ash: it lacks the local model nobody/absent");

    // It is not called, since no worker has its key. The editor's is no worker's business.
    rig.put("lorimer.toml", &settings).set("[models.editor]\nmodel = 'gemini/any'");
    let with_editor = rig.get("lorimer.toml");
    rig.set("[models.big]\nmodel = 'anthropic/any'\nfor_harness = true");
    rig.run("eval").exits(3).tells("ash: anthropic/any needs a key, and ANTHROPIC_API_KEY is not set");
    assert_eq!(rig.server.received(), 0);
    rig.put("lorimer.toml", with_editor.replace("wait_seconds = 2", ""));
    assert_eq!(pick(&rig.ok("eval"), "score spend.rollouts"), json!([0.5, 2]));
}

#[test]
#[ignore = "needs Temporal"]
fn a_hosted_server_is_reached_over_tls_with_a_certificate_and_a_key() {
    let mut cluster = Cluster::start();
    let rig = Rig::new(2, 2, model);
    let make = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=temporal.test \
                -addext subjectAltName=DNS:temporal.test -addext basicConstraints=critical,CA:FALSE";
    Ran::from(Command::new("openssl").args(make.split(' ')).current_dir(rig.path("")).output().unwrap())
        .exits(0);
    let (inner, port) = (cluster.port, free_port());
    let mut front = Command::new("python3");
    front.args(["-c", TLS_FRONT, &port.to_string(), &inner.to_string()]).current_dir(rig.path(""));
    let _front = Running::server(&mut front, || is_listening(port));
    cluster.port = port;
    cluster.serve(&rig);
    rig.run("eval").exits(3).tells("`tls`");
    rig.set("tls_ca = 'cert.pem'\ntls_server_name = 'temporal.test'")
        .run("eval")
        .exits(3)
        .tells("cannot be reached");
    rig.set("tls_cert = 'cert.pem'\ntls_key = 'key.pem'\napi_key_env = 'HOSTED_KEY'");
    rig.run("eval").exits(2).tells("HOSTED_KEY is not set");

    // The worker has the table, and nothing else of the project's but the certificate.
    let (key, text) = ("the-key-of-the-hosted-server", rig.get("lorimer.toml"));
    rig.put("worker.toml", &text[text.find("[cluster]").unwrap()..]);
    let flags = format!("--no-containers --config {}", rig.path("worker.toml").display());
    let _worker = cluster.worker_with(&flags, |it| _ = it.env("HOSTED_KEY", key));
    let ran = Ran::from(rig.command(["eval", "--json"]).env("HOSTED_KEY", key).output().unwrap());
    assert_eq!(ran.exits(0).json()["score"], 0.5);
    assert!(!all_text(cluster.folder.path()).contains(key));
}

#[test]
fn bad_settings_are_refused_with_their_line_and_no_secret_is_repeated() {
    let cases = [
        ("temporal = 'https://host:7233'\nstore = 'file:///tmp/x'", "line 10: `cluster.temporal`"),
        ("temporal = 'host:7233'\nstore = '/mnt/lorimer'", "line 11: `cluster.store`"),
        ("temporal = 'host:7233'\nstore = 's3://me:hunter2@bucket'", "`cluster.store`"),
        ("temporal = 'host:7233'\nstore = 's3://b'\napi_key_env = 'hunter2-x'", "not the key"),
        ("temporal = 'host:7233'\nstore = 's3://b'\ntls_cert = 'a.pem'", "go together"),
        ("temporal = 'host:7233'\nstor = 's3://b'", "Did you mean `store`"),
    ];
    for (table, complaint) in cases {
        let rig = Rig::new(2, 2, model);
        assert!(
            !rig.set(&format!("[cluster]\n{table}"))
                .run("eval")
                .exits(2)
                .tells(complaint)
                .stderr
                .contains("hunter2")
        );
    }
    let rig = Rig::new(2, 2, model);
    rig.run("worker").exits(2).tells("Give it as a flag");
    rig.replace("lorimer.toml", "/v1", "/v1?api-key=hunter2")
        .set("[cluster]\ntemporal = '127.0.0.1:1'\nstore = 'file:///tmp/x'");
    rig.run("eval").exits(2).tells("would copy it into the store");
}

#[test]
#[ignore = "needs Temporal"]
fn a_worker_on_another_server_or_with_no_sandbox_is_not_waited_for() {
    let (cluster, mut other) = (Cluster::start(), Cluster::start());
    other.store = cluster.store.clone();
    let rig = Rig::new(2, 2, model);
    cluster.serve(rig.put("harness/harness.toml", "tools = ['shell']"));
    let _astray = other.worker("--name ash --no-containers");
    let _open = cluster.worker("--name elm --no-containers --no-sandbox");
    let ran = rig.set("wait_seconds = 8").run("eval").exits(3);
    ran.tells("ash: it uses another Temporal server")
        .tells("elm: it would run the harness's code with no sandbox");
}

#[test]
#[ignore = "needs Temporal"]
fn a_store_that_goes_away_in_mid_run_stops_it_and_it_goes_on_afterwards() {
    let cluster = Cluster::start();
    let rig = failing::dear(12, 30, |_| None);
    cluster.serve(&rig);
    rig.set("wait_seconds = 8");
    let (_worker, driver) = (cluster.worker("--jobs 2 --no-containers"), rig.start("eval"));
    wait_for(&rig.server, 5);
    let (store, away) = (cluster.path("store"), cluster.path("away"));
    fs::rename(&store, &away).unwrap();
    until("a file took the store's place", || {
        let _ = fs::remove_dir_all(&store);
        fs::write(&store, "").is_ok()
    });
    Ran::from(driver.wait_with_output().unwrap()).exits(3).tells("is mounted");
    fs::remove_file(&store).unwrap();
    fs::rename(&away, &store).unwrap();
    let report = rig.replace("lorimer.toml", "wait_seconds = 8", "").ok("eval");
    assert_eq!(pick(&report, "passed spend.rollouts"), json!([12, 12]));
    assert!(report["spend"]["usd"].as_f64() >= Some(rig.server.received() as f64), "{report}");
}
