//! Failures by cause, in the terminal, on pages and in exports.

use lorimer_testkit::Ending;

use super::*;

/// Each task's input begins with what the model does on it.
const FATES: [&str; 12] =
    ["pass", "pass", "wrong", "wrong", "wrong", "form", "empty", "cut", "refuse", "loop", "crash", "outage"];

/// A project in which every cause comes up. Its tasks take turns at two labels, and fall into two groups.
pub fn with_every_cause() -> Rig {
    let rig = Rig::new(0, 4, |seen| {
        let input = &seen.messages[0].1;
        let [target, other] = if input.ends_with("even") { ["yes", "no"] } else { ["no", "yes"] };
        match input.split(' ').next().unwrap() {
            "pass" => Act::text(target),
            "wrong" => Act::text(other),
            "form" => Act::text(format!("**{target}**.")),
            "empty" => Act::text(""),
            "cut" => Act::text(format!("{} \"Zebra\" crossing", "Let me think. ".repeat(40))).truncated(),
            "refuse" => Act::text("").ending(Ending::Refused),
            "loop" => Act::tool("calculator", json!({"expression": format!("1 + {}", seen.messages.len())})),
            "crash" => Act::text("").ending(Ending::Malformed),
            _ => Act::status(500, "down"),
        }
    });
    let row = |(n, fate): (usize, &&str)| {
        let (input, group) = (format!("{fate} {n} {}", ["even", "odd"][n % 2]), ["early", "late"][n / 6]);
        format!("{}\n", json!({"input": input, "target": (["yes", "no"][n % 2]), "kind": group}))
    };
    rig.put("search.jsonl", FATES.iter().enumerate().map(row).collect::<String>());
    rig.put("test.jsonl", rig.get("test.jsonl").replace("{", "{\"kind\":\"early\","));
    rig.put("harness/harness.toml", "tools = ['calculator']\n[limits]\nsteps = 3\n");
    rig.replace("lorimer.toml", "[tasks]\n", "[tasks]\ngroup = 'kind'\n").speak(Protocol::Gemini);
    rig
}

/// The inputs of the tasks that a query of the grid lists.
fn listed(viewer: &Viewer, run: &str, query: &str) -> Vec<String> {
    let page = viewer.data(&format!("runs/{run}/tasks?sort=order&{query}"));
    let rows = page["rows"].as_array().unwrap_or_else(|| panic!("{page}"));
    let mut inputs: Vec<String> = rows.iter().map(|row| row["input"].as_str().unwrap().to_owned()).collect();
    inputs.sort();
    inputs
}

fn table<'a>(page: &'a Value, title: &str) -> &'a Value {
    page["blocks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["title"] == title)
        .unwrap_or_else(|| panic!("{page}"))
}

/// For each link of a table on a run's first page: the figure that it is on, and how many tasks it leads to.
fn followed(viewer: &Viewer, run: &str, title: &str) -> Vec<(String, usize)> {
    let page = viewer.data(&format!("runs/{run}"));
    let table = table(&page, title);
    let follow = |link: &Value| {
        let [row, column] = [0, 1].map(|place| link[place].as_u64().unwrap() as usize);
        let encoded =
            |text: &Value| text.as_str().unwrap().bytes().map(|it| format!("%{it:02x}")).collect::<String>();
        let query =
            link[2]["query"].as_object().unwrap().iter().map(|(name, it)| format!("{name}={}", encoded(it)));
        let tasks = listed(viewer, run, &query.collect::<Vec<_>>().join("&"));
        (table["rows"][row][column].as_str().unwrap().to_owned(), tasks.len())
    };
    table["links"].as_array().unwrap().iter().map(follow).collect()
}

#[track_caller]
fn assert_counts_lead_to_their_tasks(viewer: &Viewer, run: &str, title: &str, links: usize) {
    let followed = followed(viewer, run, title);
    assert_eq!(followed.len(), links, "{followed:?}");
    assert!(followed.iter().all(|(figure, tasks)| *figure == tasks.to_string()), "{title}: {followed:?}");
}

#[test]
fn the_terminal_the_viewer_and_the_exports_count_the_same_causes() {
    let rig = with_every_cause();
    let expected = json!({
        "wrong": 3, "wrong_form": 1, "empty": 1, "cut_off": 1, "refused": 1, "out_of_steps": 1, "crashed": 1, "outage": 1
    });
    assert_eq!(rig.ok("eval")["failures"], expected);
    let viewer = Viewer::start(&rig);
    let page = viewer.data("runs/eval-1");
    let rows = table(&page, "Failures")["rows"].as_array().unwrap();
    let (shown, markdown) = (rig.say("show").stdout, rig.say("export markdown").stdout.to_lowercase());
    let shown = shown.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(rows.len(), 8);
    for row in rows {
        let [cause, count] = [0, 1].map(|column| row[column].as_str().unwrap());
        assert!(shown.contains(&format!("{cause} {count} ")), "{cause}: {shown}");
        assert!(markdown.contains(&format!("| {cause} | {count} |")), "{cause}: {markdown}");
    }
    assert_counts_lead_to_their_tasks(&viewer, "eval-1", "Failures", 8);
    assert_eq!(listed(&viewer, "eval-1", "cause=cut_off"), ["cut 7 odd"]);
    let csv = rig.say("export csv").stdout;
    for (cause, times) in expected.as_object().unwrap() {
        assert_eq!(csv.matches(&format!("\",{cause},")).count(), *times, "{cause}: {csv}");
    }
    // Another run takes these rollouts from the archive.
    assert_eq!(rig.ok("eval --limit 99")["failures"], expected);
}

#[test]
fn labels_confusions_groups_and_graders_lead_to_their_tasks() {
    let rig = with_every_cause();
    rig.ok("eval");
    let viewer = Viewer::start(&rig);
    assert_counts_lead_to_their_tasks(&viewer, "eval-1", "Confusions", 6);
    // The outage has the label `no`, and no score.
    assert_eq!(followed(&viewer, "eval-1", "Recall by label"), [("6".into(), 6), ("5".into(), 5)]);
    let causes = &viewer.data("runs/eval-1/tasks?group=early&cause=wrong")["answers"]["causes"];
    let counts: Vec<_> = causes.as_array().unwrap().iter().map(|it| pick(it, "cause rollouts")).collect();
    assert_eq!(counts, [json!(["wrong", 3]), json!(["wrong_form", 1])]);
    assert_eq!(followed(&viewer, "eval-1", "By group"), [("33.3%".into(), 6), ("0.0%".into(), 6)]);
    rig.set("[[grader.parts]]\nkind = 'exact'\n[[grader.parts]]\nkind = 'contains'").ok("eval");
    assert_eq!(followed(&viewer, "eval-2", "By grader"), [("27.3%".into(), 8), ("18.2%".into(), 9)]);
}

#[test]
fn the_grid_shows_and_searches_answers_and_feedback() {
    let rig = with_every_cause();
    rig.ok("eval");
    let viewer = Viewer::start(&rig);
    let answer = &viewer.data("runs/eval-1/tasks?cause=wrong_form")["rows"][0]["answer"];
    assert_eq!(pick(answer, "cause output"), json!(["right but for its form", "**no**."]));
    assert_eq!(listed(&viewer, "eval-1", "q=SPELT+as"), ["form 5 odd"]);
    assert_eq!(listed(&viewer, "eval-1", "q=got+%22yes%22"), ["wrong 3 odd"]);
    // This is far past the start of the answer, which is all that a list shows.
    assert_eq!(listed(&viewer, "eval-1", "q=%22zebra%22+crossing"), ["cut 7 odd"]);
    assert!(listed(&viewer, "eval-1", "q=context_chars").is_empty());
}

#[test]
fn a_search_counts_both_sides_and_one_that_was_killed_counts_what_it_has() {
    let is_stalled = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(true));
    let stalls = is_stalled.clone();
    let rig = Rig::new(12, 16, move |seen| match seen.last_user().contains(CANARY) && stalls.load(SeqCst) {
        true => Act::Stall,
        false => model(seen),
    });
    let mut search = rig.editor("echo 'know red.' >> candidates/1/system.md").start(ONCE);
    while !rig.server.seen().iter().any(|seen| seen.last_user().contains(CANARY)) {
        assert!(search.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let _ = (search.kill(), search.wait());
    let viewer = Viewer::start(&rig);
    // The candidate has also had fresh trials of some tasks.
    assert_eq!(followed(&viewer, "search-1", "Failures"), [("9".into(), 9), ("8".into(), 6)]);
    rig.say("show").prints("  wrong  9  ").prints("out of 12 search rollouts, and the second out of 20.");
    is_stalled.store(false, SeqCst);
    rig.ok(ONCE);
    assert_eq!(followed(&viewer, "search-1", "Failures"), [("12".into(), 12), ("8".into(), 8)]);
    assert!(!rig.say("export html").exits(0).prints("\"Failures\"").stdout.contains(CANARY));
}

#[test]
#[ignore = "needs Python packages, Chromium"]
fn a_reader_goes_from_a_count_of_failures_to_their_answers() {
    let rig = with_every_cause();
    rig.ok("eval");
    let viewer = Viewer::start(&rig);
    in_browser(&rig, "answers.failures", &[&format!("{}#/eval-1", viewer.url), &exported(&rig)]);
}
