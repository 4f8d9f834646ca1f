//! Downloads from a mock hub on loopback, which keeps its weights on a second host as the real one does.

use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::*;

const WEIGHTS: &str = "abc";
const SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const FILE: &str = "model.safetensors";

#[derive(Default)]
struct State {
    /// Host, method, path, then any token and range.
    requests: Vec<String>,
    /// What the storage host sends next, in place of the right bytes.
    faults: Vec<(StatusCode, &'static str)>,
}

struct Hub {
    state: Arc<Mutex<State>>,
    settings: Settings,
    cache: tempfile::TempDir,
    _runtime: tokio::runtime::Runtime,
}

impl Hub {
    fn start() -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let state = Arc::new(Mutex::new(State::default()));
        let serve = |host: &'static str, storage: String| {
            let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            let state = state.clone();
            let handler = move |request| std::future::ready(answer(host, &storage, &state, &request));
            runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
            url
        };
        let endpoint = serve("hub", serve("storage", String::new()));
        let cache = tempfile::tempdir().unwrap();
        let settings = Settings {
            cache: Some(cache.path().into()),
            endpoint,
            token: Some("dummy".into()),
            offline: false,
        };
        Self { state, settings, cache, _runtime: runtime }
    }

    fn open(&self, name: &str) -> Repository {
        Repository::open(name, self.settings.clone()).unwrap()
    }

    fn text(&self, file: &str) -> Result<String, LocalError> {
        Ok(fs::read_to_string(self.open("a/b").file(file)?.unwrap()).unwrap())
    }

    fn requests(&self, prefix: &str) -> Vec<String> {
        self.state.lock().unwrap().requests.iter().filter(|line| line.starts_with(prefix)).cloned().collect()
    }

    fn path(&self, path: &str) -> PathBuf {
        self.cache.path().join("models--a--b").join(path)
    }
}

fn answer(host: &str, storage: &str, state: &Mutex<State>, request: &Request) -> Response {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap());
    let (method, path) = (request.method().as_str(), request.uri().path());
    let mut state = state.lock().unwrap();
    let extras = [header("authorization"), header("range")].into_iter().flatten();
    state.requests.push([host, method, path].into_iter().chain(extras).collect::<Vec<_>>().join(" "));
    let commit = ("x-repo-commit", "c0ffee");
    match path[1..].split('/').collect::<Vec<_>>()[..] {
        ["a", "b", "resolve", .., "config.json"] => ([commit, ("etag", "W/\"1234\"")], "{}").into_response(),
        ["a", "b", "resolve", _, "odd.json"] => ([commit, ("etag", "\"../odd\"")], "{}").into_response(),
        ["a", "b", "resolve", _, FILE] => {
            let location = format!("{storage}/hop");
            let headers =
                [commit, ("x-linked-etag", SHA256), ("x-linked-size", "3"), ("location", &location)];
            (StatusCode::FOUND, headers).into_response()
        }
        ["a", "private", ..] => StatusCode::UNAUTHORIZED.into_response(),
        ["hop"] => (StatusCode::TEMPORARY_REDIRECT, [("location", "/blob")]).into_response(),
        ["blob"] if !state.faults.is_empty() => state.faults.remove(0).into_response(),
        ["blob"] => match header("range") {
            Some(range) => {
                let from: usize = range.trim_start_matches("bytes=").trim_end_matches('-').parse().unwrap();
                (StatusCode::PARTIAL_CONTENT, &WEIGHTS[from..]).into_response()
            }
            None => WEIGHTS.into_response(),
        },
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

#[test]
fn files_land_in_the_standard_layout_and_then_need_no_network() {
    let hub = Hub::start();
    assert_eq!(hub.text("config.json").unwrap(), "{}");
    assert_eq!(hub.text(FILE).unwrap(), WEIGHTS);
    assert_eq!(hub.open("a/b").file("absent.json"), Ok(None));
    for (path, text) in [
        ("refs/main", "c0ffee"),
        ("blobs/1234", "{}"),
        ("snapshots/c0ffee/model.safetensors", WEIGHTS),
        (".no_exist/c0ffee/absent.json", ""),
    ] {
        assert_eq!(fs::read_to_string(hub.path(path)).unwrap(), text);
    }
    let before = hub.requests("");
    assert_eq!(hub.text(FILE).unwrap(), WEIGHTS);
    assert!(hub.open("a/b").lacks("absent.json"));
    assert_eq!(hub.requests(""), before);
}

#[test]
fn the_token_goes_to_the_hub_alone() {
    let hub = Hub::start();
    hub.text(FILE).unwrap();
    let expected = [
        "hub HEAD /a/b/resolve/main/model.safetensors Bearer dummy",
        "hub GET /a/b/resolve/c0ffee/model.safetensors Bearer dummy",
        "storage GET /hop",
        "storage GET /blob",
    ];
    assert_eq!(hub.requests(""), expected);
}

#[test]
fn a_download_goes_on_from_what_a_killed_one_left() {
    let hub = Hub::start();
    let partial = hub.path(&format!("blobs/{SHA256}.incomplete"));
    create_parent(&partial).unwrap();
    fs::write(&partial, "ab").unwrap();
    assert_eq!(hub.text(FILE).unwrap(), WEIGHTS);
    assert_eq!(hub.requests("storage GET /blob"), ["storage GET /blob bytes=2-"]);
    assert!(!partial.exists());
}

#[test]
fn outages_short_bodies_and_ignored_ranges_are_ridden_out() {
    let hub = Hub::start();
    hub.state.lock().unwrap().faults =
        vec![(StatusCode::OK, "a"), (StatusCode::SERVICE_UNAVAILABLE, "busy"), (StatusCode::OK, WEIGHTS)];
    assert_eq!(hub.text(FILE).unwrap(), WEIGHTS);
    assert_eq!(hub.requests("storage GET /blob bytes=1-").len(), 2);
}

#[test]
fn wrong_bytes_never_enter_the_cache() {
    let hub = Hub::start();
    hub.state.lock().unwrap().faults = vec![(StatusCode::OK, "abd"), (StatusCode::OK, "abcd")];
    for _ in 0..2 {
        assert!(hub.text(FILE).unwrap_err().to_string().contains("size or checksum"));
        assert_eq!(fs::read_dir(hub.path("blobs")).unwrap().count(), 0);
    }
    assert_eq!(hub.text(FILE).unwrap(), WEIGHTS);
}

#[test]
fn rivals_download_a_file_once() {
    let hub = Hub::start();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(hub.text(FILE).unwrap(), WEIGHTS));
        }
    });
    assert_eq!(hub.requests("storage GET /blob").len(), 1);
}

#[test]
fn offline_mode_sends_nothing() {
    let mut hub = Hub::start();
    hub.settings.offline = true;
    assert_eq!(hub.open("a/b").file(FILE), Ok(None));
    assert_eq!(hub.requests(""), [""; 0]);
}

#[test]
fn bad_names_and_refusals_say_what_to_do() {
    let hub = Hub::start();
    for name in ["", "../up", "a/b/c", "/no/such/folder", "a b", "a/b?c"] {
        let message = Repository::open(name, hub.settings.clone()).err().unwrap().to_string();
        assert!(message.contains("OWNER/MODEL"), "{message}");
    }
    assert!(hub.open("a/private").file(FILE).unwrap_err().to_string().contains("set HF_TOKEN"));
    assert!(hub.text("odd.json").unwrap_err().to_string().contains("check HF_ENDPOINT"));
}

#[test]
fn the_most_specific_variable_places_the_cache() {
    let variables = [("HF_HUB_CACHE", "/a"), ("HF_HOME", "~/b"), ("XDG_CACHE_HOME", "/c"), ("HF_HOME", "")];
    for (skip, expected) in
        ["/a", "/me/b/hub", "/c/huggingface/hub", "/me/.cache/huggingface/hub"].iter().enumerate()
    {
        let variable =
            |name: &str| variables[skip..].iter().find(|set| set.0 == name).map(|set| set.1.to_owned());
        assert_eq!(Settings::from_variables(variable, Some("/me".into())).cache, Some(expected.into()));
    }
}

#[test]
fn a_file_in_a_subfolder_links_to_its_blob() {
    assert_eq!(Hub::start().text("1_Pooling/config.json").unwrap(), "{}");
}

#[test]
fn the_token_that_signing_in_saved_is_used_unless_a_variable_gives_one() {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(home.path().join(".cache/huggingface")).unwrap();
    std::fs::write(home.path().join(".cache/huggingface/token"), "hf_saved\n").unwrap();
    let token = |given: Option<&str>| {
        let variable = |name: &str| given.filter(|_| name == "HF_TOKEN").map(str::to_owned);
        Settings::from_variables(variable, Some(home.path().into())).token.unwrap()
    };
    assert_eq!([token(None), token(Some("hf_given"))], ["hf_saved", "hf_given"]);
}
