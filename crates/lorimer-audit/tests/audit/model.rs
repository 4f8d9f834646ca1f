//! What a model finds, against a scripted one.

use lorimer_audit::{Kind, Model};
use lorimer_core::config::Config;
use lorimer_core::toml_file::TomlFile;
use lorimer_testkit::{Act, Protocol, Seen, Server};
use serde_json::json;

use crate::rig::*;

const RULES: &str =
    "# Shop\n\n- Indent with tabs.\n- Run `make check` before you finish.\n- Indent with four spaces.\n";

fn model(rig: &Rig, server: &Server, usd: f64) -> Option<Model> {
    let text = server.model_toml("main", Protocol::Chat)
        + "retries = 0\nmax_tokens = 100\nprice = { input = 1, output = 100 }\n";
    let config =
        Config::parse(TomlFile::from_bytes("lorimer.toml", text.as_bytes()).unwrap(), rig.path("")).unwrap();
    Some(Model::new(config, Some(usd)).unwrap())
}

fn shop() -> Rig {
    let rig = Rig::new(&[("CLAUDE.md", RULES), ("Makefile", "check:\n")]);
    rig.record(0, rig.session("Add a cart.").runs("make check", "ok").says("Done."));
    rig.record(1, rig.session("Add a till.").says("Finished.").user("Use the logger, not print."));
    rig.record(2, rig.session("Add a bag.").says("Finished.").user("No print calls, please."));
    rig
}

/// Makes each claim twice: with true quotes, and with a false one.
fn claims(seen: &Seen) -> Act {
    let prompt = seen.last_user();
    let answer = if prompt.contains("\"conflicts\"") {
        let pair = |rule, quote| json!({"first": {"rule": 1, "quote": "with tabs"}, "second": {"rule": rule, "quote": quote}, "why": "Tabs or spaces."});
        json!({"conflicts": [pair(3, "four spaces"), pair(2, "four spaces")]})
    } else if prompt.contains("\"corrections\"") {
        let both = |text, quote| json!({"instruction": text, "rule": null, "messages": [{"message": 1, "quote": "not print"}, {"message": 2, "quote": quote}]});
        json!({"corrections": [both("Log with the logger, never with `print`.", "No print calls"), both("Be kind.", "be kind")]})
    } else {
        let followed = prompt.contains("command: make check");
        let quote = if followed { "make check" } else { "Finished." };
        json!({"rules": [{"rule": 2, "followed": followed, "step": 2, "quote": quote}, {"rule": 1, "followed": false, "step": 1, "quote": quote}]})
    };
    Act::text(answer.to_string()).usage(100, 100)
}

#[test]
fn a_claim_counts_only_if_its_quotes_stand_where_it_says() {
    let (rig, server) = (shop(), Server::start(claims));
    let report = rig.audit_with(model(&rig, &server, 1.0));
    let audit = &report.findings;
    assert_eq!(
        summaries(audit),
        [
            "People corrected the agent alike in 2 sessions: Log with the logger, never with `print`.",
            "\"Run `make check` before you finish.\" was followed in 1 of the 3 sessions where it applied.",
            "Tabs or spaces.",
        ]
    );
    let places: Vec<String> =
        audit.findings.iter().flat_map(|it| &it.evidence).map(|it| it.place()).collect();
    let expected = "logs/1.jsonl, step 3|logs/2.jsonl, step 3|CLAUDE.md:4|logs/1.jsonl, step 2|logs/2.jsonl, step 2|CLAUDE.md:3|CLAUDE.md:5";
    assert_eq!(places.join("|"), expected);
    assert_eq!((audit.model_reading.as_ref().unwrap().dropped, report.spend.total.spend.calls), (5, 5));
    assert!(
        audit.diff.ends_with("+## Conventions\n+\n+- Log with the logger, never with `print`.\n"),
        "{}",
        audit.diff
    );

    let again = rig.audit_with(model(&rig, &server, 1.0));
    assert_eq!((again.run, &again.findings.findings, server.received()), (report.run, &audit.findings, 5));
}

#[test]
fn the_cap_holds_across_repeats_and_what_was_found_is_kept() {
    let (rig, server) = (shop(), Server::start(claims));
    for _ in 0..2 {
        let report = rig.audit_with(model(&rig, &server, 0.028));
        assert!(
            report.finished
                && report.stopped.unwrap().contains("cap")
                && report.spend.total.spend.usd <= 0.028
        );
        assert_eq!(
            (kinds(&report.findings), server.received()),
            (vec![Kind::RepeatedCorrection, Kind::ConflictingRules], 2)
        );
    }
    assert_eq!(
        (rig.audit_with(model(&rig, &server, 1.0)).findings.findings.len(), server.received()),
        (3, 5)
    );
}

#[test]
fn an_outage_stops_the_audit_and_loses_none_of_its_own_findings() {
    let (rig, server) = (shop(), Server::start(|_| Act::status(503, "down")));
    let report = rig.put("Makefile", "").audit_with(model(&rig, &server, 1.0));
    assert!(!report.finished && report.halt.is_some());
    assert_eq!(kinds(&report.findings), [Kind::MissingCommand]);
}

#[test]
fn a_planted_key_reaches_neither_a_request_nor_the_archive() {
    let key = format!("sk-ant-api03-{}", "Zq7x".repeat(12));
    let (rig, server) = (shop(), Server::start(claims));
    rig.put("CLAUDE.md", format!("{RULES}- See `docs/keys.md`.\n- Call the API with {key}.\n\n@.env\n"))
        .put(".env", "PASS=hunter2hunter2");
    for number in 3..6 {
        let session = rig
            .session(&format!("Use {key}."))
            .fails(&format!("deploy --key {key}"), &format!("sh: deploy: not found\n{key}"));
        rig.record(
            number,
            session.runs(&format!("./deploy --key {key}"), &key).user(&format!("No, it is {key}")),
        );
    }
    let report = rig.audit_with(model(&rig, &server, 1.0));
    assert!(
        kinds(&report.findings).contains(&Kind::FailingCommand)
            && kinds(&report.findings).contains(&Kind::MissingPath)
    );
    rig.apply(None).unwrap();
    let requests: String = server.seen().iter().map(|seen| seen.body.to_string()).collect();
    let stored = std::fs::read_dir(rig.path(".lorimer"))
        .unwrap()
        .filter_map(|it| std::fs::read(it.unwrap().path()).ok());
    let stored: String = stored.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect();
    assert!(requests.contains("Call the API with [redacted]") && stored.contains("deploy --key [redacted]"));
    for text in [requests, stored, json!(report).to_string()] {
        assert!(!text.contains("Zq7x") && !text.contains("hunter2"));
    }
}
