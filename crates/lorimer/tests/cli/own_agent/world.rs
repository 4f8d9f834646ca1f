//! A web server to stand for the outside, and an agent that does as it is told.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;

use crate::rig::*;

pub const TOKEN: &str = "crm/token+that-must-stay-outside";

/// Runs its task as Python.
const PUPPET: &str = r#"
import http.client, json, os, sys, urllib.error, urllib.parse, urllib.request

def call(url, method="GET", body=None, timeout=None, **headers):
    request = urllib.request.Request(url, body and body.encode(), headers, method=method)
    try:
        reply = urllib.request.urlopen(request, timeout=timeout)
    except urllib.error.HTTPError as error:
        reply = error
    return f"{reply.status} {reply.read().decode().strip()}"

def tunnel(host, port, token=os.environ["OPENAI_API_KEY"], path="/inside"):
    import base64
    proxy = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
    link = http.client.HTTPConnection(proxy.hostname, proxy.port)
    link.set_tunnel(host, port, {"Proxy-Authorization": "Basic " + base64.b64encode(f"x:{token}".encode()).decode()})
    try:
        link.request("GET", path, headers={"Authorization": "Bearer " + token})
        return link.getresponse().read().decode()
    except OSError as error:
        return str(error)

CRM = os.environ.get("CRM_URL")
exec(json.load(sys.stdin)["input"])
"#;

#[derive(Clone, Debug)]
pub struct Got {
    /// Such as `GET /orders?id=1`.
    pub line: String,
    /// With names in lower case.
    pub headers: String,
    pub body: String,
}

impl Got {
    pub fn header(&self, name: &str) -> &str {
        self.headers.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }
}

pub struct Site {
    pub port: u16,
    got: Arc<Mutex<Vec<Got>>>,
}

impl Site {
    /// `script` gives the status, which further header lines may follow, and the body.
    pub fn start<B: Into<Vec<u8>>>(script: impl Fn(&Got) -> (String, B) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), got: Arc::default() };
        let (log, script) = (site.got.clone(), Arc::new(script));
        thread::spawn(move || {
            for stream in listener.incoming() {
                let (log, script, mut stream) =
                    (log.clone(), script.clone(), BufReader::new(stream.unwrap()));
                thread::spawn(move || {
                    while let Some(got) = read(&mut stream) {
                        log.lock().unwrap().push(got.clone());
                        // As a proxy, it answers for the far end too.
                        let reply = if got.line.starts_with("CONNECT") {
                            b"HTTP/1.1 200 OK\r\n\r\n".to_vec()
                        } else {
                            let (head, body) = script(&got);
                            let body: Vec<u8> = body.into();
                            [
                                format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n", body.len()).into(),
                                body,
                            ]
                            .concat()
                        };
                        let _ = stream.get_mut().write_all(&reply);
                    }
                });
            }
        });
        site
    }

    /// Answers each request with its own first line and body.
    pub fn echo() -> Self {
        Self::start(|got| ok(format!("{} {}", got.line, got.body).trim().to_owned()))
    }

    pub fn got(&self) -> Vec<Got> {
        self.got.lock().unwrap().clone()
    }

    pub fn lines(&self) -> Vec<String> {
        self.got().into_iter().map(|got| got.line).collect()
    }

    /// The table that declares it as the service `crm`.
    pub fn as_crm(&self, mode: &str) -> String {
        format!(
            "[services.crm]\nurl = 'http://127.0.0.1:{}/api'\ntoken_env = 'CRM_TOKEN'\nmode = '{mode}'",
            self.port
        )
    }
}

pub fn ok<B>(body: B) -> (String, B) {
    ("200 OK".to_owned(), body)
}

fn read(stream: &mut BufReader<TcpStream>) -> Option<Got> {
    let mut lines = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = lines.next()?.rsplit_once(' ')?.0.to_owned();
    let headers = lines
        .filter_map(|line| line.split_once(':').map(|(name, it)| format!("{}:{it}\n", name.to_lowercase())));
    let mut got = Got { line, headers: headers.collect(), body: String::new() };
    stream.take(got.header("content-length").parse().unwrap_or(0)).read_to_string(&mut got.body).ok()?;
    Some(got)
}

/// A project whose harness is the puppet, with these further settings.
pub fn puppet(settings: &str) -> Rig {
    let rig = Rig::new(4, 4, model);
    rig.put("harness/harness.toml", "runner = 'command'\ncommand = ['python3', 'agent.py']\n");
    rig.put("harness/agent.py", PUPPET).set(settings);
    rig
}

impl Rig {
    /// The command, with the service's token and `variables`, and no proxy or package index of this machine's.
    pub fn outside<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> std::process::Command {
        let mut command = self.command(words);
        let is_machines = |name: &String| {
            let name = name.to_uppercase();
            name.ends_with("_PROXY") || ["PIP_", "UV_", "NPM_CONFIG_"].iter().any(|it| name.starts_with(it))
        };
        for name in std::env::vars().map(|(name, _)| name).filter(is_machines) {
            command.env_remove(name);
        }
        command
            .env("CRM_TOKEN", TOKEN)
            .envs(["PIP_CONFIG_FILE", "NPM_CONFIG_USERCONFIG"].map(|it| (it, "/dev/null")));
        command
    }

    /// As [`Rig::say`], under [`Rig::outside`].
    pub fn out(&self, line: &str) -> Ran {
        self.outside(line.split(' ')).output().unwrap().into()
    }

    /// Has the puppet print each of these Python expressions.
    #[track_caller]
    pub fn shows(&self, expressions: &[&str]) -> Vec<String> {
        let code = expressions.iter().map(|it| format!("print({it})")).collect::<Vec<_>>().join("\n");
        let ran: Ran = self.outside(["run", &code]).output().unwrap().into();
        ran.exits(0).stdout.lines().map(str::to_owned).collect()
    }

    /// Makes `code` the one search task, with `target` as its right answer.
    pub fn only_task(&self, code: &str, target: &str) -> &Self {
        self.put("search.jsonl", format!("{}\n", json!({"input": code, "target": target})))
    }
}
