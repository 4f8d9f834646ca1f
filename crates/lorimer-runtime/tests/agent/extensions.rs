//! Skills and sub-agents.

use lorimer_core::harness::Harness;
use lorimer_core::rollout::Exit;
use lorimer_core::trace::Event;
use lorimer_runtime::Agent;
use lorimer_testkit::Act;
use serde_json::json;

use crate::rig::*;

fn with_skills(toml: &str) -> Harness {
    harness(toml)
        .with("skills/csv/SKILL.md", "---\r\nname: csv\r\ndescription: >\r\n  Reading tables.\r\nvendor: {a: 1}\r\n---\r\nMind the commas.\r\n")
        .with("skills/csv/references/more.md", "And the quotes.")
        .with("skills/pdf/SKILL.md", "---\nname: pdf\ndescription: \"Use for: scans\"\n---\nMind the pages.")
}

#[tokio::test]
async fn a_skill_is_only_described_until_the_model_loads_it() {
    let calls = [
        json!({ "name": "csv" }),
        json!({ "name": "csv", "file": "references/more.md" }),
        json!({ "name": "csv", "file": "../../system.md" }),
    ];
    let rig = Rig::new([Act::tools(calls.map(|arguments| ("skill", arguments)))]);
    rig.run(&with_skills(""), "task").await;
    let first = rig.server.seen()[0].body.to_string();
    holds(&first, ["csv: Reading tables.", "pdf: Use for: scans"]);
    assert!(!first.contains("Mind the"));
    let results = rig.results();
    holds(&results[0], ["Mind the commas.", "references/more.md"]);
    assert_eq!(results[1], "And the quotes.");
    holds(&results[2], ["Error: "]);
}

#[tokio::test]
async fn preload_skills_puts_the_nearest_in_the_system_prompt() {
    let rig = Rig::new([]);
    rig.run(&with_skills("processors = [{ use = 'preload_skills', count = 1 }]"), "Read these scans").await;
    assert_eq!(rig.last().system, "Be useful.\n\n# Skill: pdf\n\nMind the pages.");
}

#[test]
fn a_misnamed_skill_or_a_malformed_sub_agent_is_refused_with_its_line() {
    let cases = [
        ("agents/a.md", "Just text.", "a.md, line 1: it has no front matter"),
        ("agents/a.md", "---\nname: b\ndescription: x\n---", "line 2: `name` is `b`"),
        ("agents/a.md", "---\nname: a\ndescription: Use for: x\n---", "line 3: its front matter is wrong"),
        ("agents/a.md", "---\nname: a\ndescription: ''\n---", "line 3: `description` is empty"),
        ("agents/a--b.md", "---\nname: a--b\ndescription: x\n---", "not a valid name"),
        ("skills/a/skill.md", "", "Call it SKILL.md"),
        ("agents/a.md", "---\ndescription: x\ntools: read, Grep\n---", "line 3: there is no tool `Grep`"),
        ("agents/a.md", "---\nsteps: 3\n---", "description"),
    ];
    for (path, text, part) in cases {
        holds(Agent::new(&harness("").with(path, text)).err().unwrap().to_string(), [part]);
    }
}

fn delegate(task: &str) -> Act {
    Act::tool("delegate", json!({ "agent": "helper", "task": task }))
}

#[tokio::test]
async fn a_sub_agent_has_its_own_conversation_and_a_nested_trace_and_spend() {
    let write = Act::tool("write", json!({ "path": "found", "content": "x" }));
    let rig = Rig::new([delegate("Look."), write, Act::text("Found it.")]);
    let harness = using("'calculator'", "use = 'metrics'")
        .with("agents/helper.md", "---\ndescription: Looks.\ntools: [write]\n---\nYou look.");
    let ran = rig.run(&harness, "task").await;
    let inner = &rig.server.seen()[1];
    assert_eq!(
        (inner.system.as_str(), inner.messages.len(), &inner.tools[..]),
        ("You look.", 1, &["write".to_owned()][..])
    );
    assert_eq!((rig.results(), rig.get("found")), (vec!["Found it.".to_owned()], Some("x".to_owned())));
    let Event::SubAgent { name, task, events, spend } = &ran.trace[1] else { panic!("{:?}", ran.trace) };
    assert_eq!((name.as_str(), task.as_str(), events.len(), spend.calls), ("helper", "Look.", 3, 2));
    assert_eq!(ran.notes("metrics")[0]["spend"]["calls"], 4);
}

#[tokio::test]
async fn sub_agents_nest_only_so_deep_and_keep_the_main_agents_guards() {
    let rig = Rig::with(
        |seen| match seen.tool_results().first() {
            Some(result) => Act::text(*result),
            None if seen.tools.iter().any(|tool| tool == "delegate") => {
                delegate(&format!("{}+", seen.last_user()))
            }
            None => Act::tool("write", json!({ "path": "x", "content": "" })),
        },
        |_| String::new(),
    );
    let harness = using("", "use = 'approval', allow = ['delegate']").with(
        "agents/helper.md",
        "---\ndescription: Passes it on.\ntools: delegate, write\n---\nPass it on.",
    );
    holds(rig.run(&harness, "depth ").await.answer(), ["needs a person's approval"]);
    assert_eq!(rig.server.seen().iter().map(|seen| seen.last_user().to_owned()).max().unwrap(), "depth +++");
    assert_eq!(rig.get("x"), None);
}

#[tokio::test]
async fn sub_agents_share_one_cost_cap_with_the_main_agent() {
    let container_requests =
        ["a", "b", "c", "d"].map(|task| ("delegate", json!({ "agent": "helper", "task": task })));
    let rig = Rig::new([Act::tools(container_requests).usage(40, 20), Act::text("a").usage(40, 20)]);
    let harness = using("", "use = 'cost_cap', tokens = 100")
        .with("agents/helper.md", "---\ndescription: Helps.\n---\nHelp.");
    holds(rig.run(&harness, "task").await.cause(Exit::BudgetExceeded), ["120 tokens"]);
    assert_eq!(rig.server.received(), 2);
}
