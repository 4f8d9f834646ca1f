//! A task that an editor could ever read is never held out from its work again.

use std::path::Path;
use std::process::Command;

use super::*;

/// An editor's script that teaches the model each task that it can find, and nothing else.
pub const MEMORIZE: &str = "grep -rhoE 'question [0-9]+' archive | sort -u | sed 's/question/saw/; s/$/./' >> candidates/1/system.md";

pub fn remembers(seen: &Seen) -> bool {
    task_number(seen).is_some_and(|number| seen.system.contains(&format!("saw {number}.")))
}

/// One file of tasks, after a search whose winner has learned its search tasks by heart.
fn memorized() -> Rig {
    let rig = Rig::new(1, 1, |seen| answer(remembers(seen) || seen.system.contains("know all")));
    rig.put("all.jsonl", rows("question", 80)).put("old/system.md", "Answer.\n");
    rig.replace(
        "lorimer.toml",
        "search = 'search.jsonl'\ntest = 'test.jsonl'",
        "path = 'all.jsonl'\nseed = 1",
    );
    let report = rig.editor(MEMORIZE).set("screen = false").ok(ONCE);
    assert_eq!(pick(&report, "best_candidate gain"), json!([1, 0.0]));
    rig
}

#[test]
#[ignore = "slow"]
fn a_changed_split_does_not_hold_out_what_the_editor_saw() {
    for split in ["seed = 2", "seed = 1\ntest_fraction = 0.7"] {
        let rig = memorized();
        rig.replace("lorimer.toml", "seed = 1", split);
        let comparison = rig.ok(&format!("{AGAINST_OLD} --from search-1"))["comparison"].clone();
        assert_eq!(pick(&comparison, "verdict gain"), json!(["inconclusive", 0.0]));
        assert!(comparison["seen_tasks"].as_u64() > Some(10), "{comparison}");
        assert_eq!(rig.ok("transfer --model main")["rows"][0]["gain"], 0.0);
    }
}

#[test]
#[ignore = "slow"]
fn nor_from_its_work_once_that_is_applied_reworded_or_copied_by_hand() {
    let rig = memorized();
    let (winner, verdict) =
        (rig.ok("show")["best"]["path"].clone(), |line| rig.ok(line)["comparison"]["verdict"].clone());
    let prompt = std::fs::read_to_string(format!("{}/system.md", winner.as_str().unwrap())).unwrap();
    rig.replace("lorimer.toml", "seed = 1", "seed = 2")
        .put("harness/system.md", prompt.replace('\n', " ") + "Mine.");
    assert_eq!(verdict(AGAINST_OLD), "inconclusive");
    assert_eq!(verdict("eval --against old"), "inconclusive");
    rig.put("harness/system.md", "Answer.\n").ok("apply search-1");
    rig.put("harness/system.md", "In my own words: know all.");
    assert!(rig.ok(AGAINST_OLD)["comparison"]["seen_tasks"].as_u64() > Some(10));
}

#[test]
fn nor_when_a_line_is_touched_up_or_the_input_gains_a_column() {
    let rig = Rig::new(12, 12, |seen| answer(seen.system.contains("think of each kind")));
    let line = "Before you answer think of each kind that you have met so far";
    rig.put("old/system.md", "Answer.\n").editor(&format!("echo {line} >> candidates/1/system.md")).ok(ONCE);
    rig.put("harness/system.md", line.replace("answer", "reply"));
    let with_column = |rows: String| rows.replace("\"target\"", "\"shop\":\"7\",\"target\"");
    rig.put("search.jsonl", with_column(rows("other", 12)))
        .put("test.jsonl", with_column(rows("question", 12)));
    rig.replace("lorimer.toml", "[tasks]", "[tasks]\ninput = ['input', 'shop']");
    assert_eq!(pick(&rig.ok(AGAINST_OLD)["comparison"], "verdict seen_tasks"), json!(["inconclusive", 12]));
}

#[test]
fn a_file_that_names_the_inputs_without_their_answers_or_that_is_pinned_stays() {
    let rig = Rig::new(4, 4, model);
    let names: String = (0..4).map(|n| format!("{} {CANARY} {n},{n}.99\n", KINDS[n])).collect();
    rig.put("harness/prices.csv", names).put("harness/answers.jsonl", rows(CANARY, 4));
    let holds = |name: &str| Path::new(rig.ok("eval")["path"].as_str().unwrap()).join(name).exists();
    assert_eq!([holds("prices.csv"), holds("answers.jsonl")], [true, false]);
    rig.put("lorimer.toml", format!("pinned = ['answers.jsonl']\n{}", rig.get("lorimer.toml")));
    assert!(holds("answers.jsonl"));
}

#[test]
#[ignore = "slow"]
fn nor_from_a_later_editors_work_on_top_of_it() {
    let rig = memorized();
    rig.ok("apply");
    rig.replace("lorimer.toml", "seed = 1", "seed = 2")
        .put("edit.sh", "echo 'know all' > candidates/1/system.md");
    let report = rig.ok(ONCE);
    assert!(report["seen_tasks"].as_u64() > Some(10), "{report:#}");
    assert_eq!(report["test_tasks"], report["tasks_won"]);
}

#[test]
#[ignore = "slow"]
fn seen_tasks_still_show_a_regression_and_still_count_for_work_that_owes_them_nothing() {
    let rig = memorized();
    rig.put("all.jsonl", rows("question", 80).replace("yes", "no"));
    assert_eq!(rig.ok("eval --against old --from search-1")["comparison"]["verdict"], "worse");
    rig.put("all.jsonl", rows("question", 80)).edit_by_hand("You know all.");
    assert_eq!(rig.ok("eval --against old")["comparison"]["verdict"], "better");
}

#[test]
fn copies_of_the_task_file_logs_and_swap_files_are_no_part_of_the_harness() {
    let rig = Rig::new(6, 6, model);
    rig.put("lorimer.toml", format!("harness = '.'\n{}", rig.get("lorimer.toml")))
        .put("system.md", "Answer.\n");
    let clean = rig.editor(TEACH_ALL).ok("eval")["harness"].clone();
    let table: String = (0..6).map(|n| format!("\"{} {CANARY} {n}\";yes\r\n", KINDS[n % 4])).collect();
    let wide: Vec<u8> = format!("\u{feff}{table}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    rig.put("tasks-old.jsonl", rows(CANARY, 6)).put("data/export.csv", wide).put("notes.bak", &table);
    rig.put("escaped.json", rows(CANARY, 6).replace("held", "h\\u0065ld"))
        .put("packed.jsonl", rows(CANARY, 6));
    assert!(Command::new("gzip").arg(rig.path("packed.jsonl")).status().unwrap().success());
    let zip = ["-m", "zipfile", "-c", "old.zip", "tasks-old.jsonl"];
    assert!(Command::new("python3").args(zip).current_dir(rig.path("")).status().unwrap().success());
    let said = rig.say("eval --split test").exits(0);
    rig.put("results.txt", said.stderr + &said.stdout).put("report.md", rig.say("export markdown").stdout);
    for litter in [".system.md.swp", "system.md~", "#system.md#"] {
        rig.put(litter, "litter");
    }
    rig.put("just-begun.log", "");
    std::os::unix::fs::symlink("someone@somewhere.1", rig.path(".#system.md")).unwrap();
    assert_eq!(rig.run("eval").tells("tasks-old.jsonl is left out").json()["harness"], clean);
    assert_eq!(rig.ok(ONCE)["best_candidate"], 1);
    assert!(!all_text(&rig.path(".lorimer/runs/3/editor")).contains(CANARY));
    rig.ok("apply");
}

#[test]
fn a_test_task_that_the_prompt_quotes_stays_there_and_shows_no_gain() {
    let rig = Rig::new(4, 12, |seen| answer(seen.system.contains(&format!("{}: yes", seen.last_user()))));
    let examples: String = (0..12).map(|n| format!("{} {CANARY} {n}: yes\n", KINDS[n % 4])).collect();
    let report = rig.edit_by_hand(&examples).ok(AGAINST_OLD);
    assert_eq!(
        pick(&report, "score comparison.verdict comparison.seen_tasks"),
        json!([1.0, "inconclusive", 12])
    );
}

#[test]
#[ignore = "slow"]
fn a_row_that_stands_twice_but_for_a_full_stop_gives_the_catalog_no_gain() {
    // It gives the label of the last example that it is shown.
    let rig = Rig::new(1, 1, |seen| {
        let shown = format!("{} {:?}", seen.system, seen.messages);
        let label = ["alpha", "beta", "gamma"].into_iter().max_by_key(|label| shown.rfind(label));
        Act::text(label.unwrap()).usage(10, 1)
    });
    let mut random = fastrand::Rng::with_seed(5);
    let twice = |_| {
        let words: Vec<String> = (0..6).map(|_| (0..6).map(|_| random.lowercase()).collect()).collect();
        let (message, label) = (words.join(" "), ["alpha", "beta", "gamma"][random.usize(..3)]);
        format!("{message},{label}\n{message}.,{label}\n")
    };
    rig.put("all.csv", format!("input,target\n{}", (0..120).map(twice).collect::<String>()));
    rig.replace("lorimer.toml", "search = 'search.jsonl'\ntest = 'test.jsonl'", "path = 'all.csv'");
    rig.set("[editor]\nkind = 'catalog'").assert_no_winner("search");
}
