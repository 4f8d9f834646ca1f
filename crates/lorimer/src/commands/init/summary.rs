//! Tells the user what came of drafting.

use std::fmt::Write;
use std::fs;

use lorimer_core::config::Config;
use lorimer_core::decode;
use lorimer_core::figures::dollars;
use lorimer_core::spend::Spend;
use lorimer_core::stats::Detectable;
use lorimer_core::text::{self, count};
use lorimer_history::{Drafted, End, Repository};

use super::size::points;

/// The gains that the held-out tasks can show. Those from one function count as one.
pub fn detectable(all: &[(&Repository, &Drafted)]) -> Detectable {
    Detectable::with(all.iter().flat_map(|(_, it)| &it.test_units).map(|tasks| *tasks as f64))
}

pub fn describe(all: &[(&Repository, &Drafted)], config: &Config) -> String {
    let mut text = String::new();
    for (repository, drafted) in all {
        if all.len() > 1 {
            let _ = writeln!(text, "From {}:", repository.name());
        }
        text += &describe_one(repository, drafted);
    }
    let spend: Spend = all.iter().map(|(_, it)| it.spend).sum();
    if spend.calls > 0 {
        let _ = writeln!(text, "The model: {}, {}.", count(spend.calls, "call"), dollars(spend.usd));
    }
    let search: usize = all.iter().map(|(_, it)| it.search_tasks).sum();
    let test: usize = all.iter().flat_map(|(_, it)| &it.test_units).sum();
    if search == 0 || test == 0 {
        return text + "A search needs at least two tasks. You can also name your own under [tasks].\n";
    }
    let _ = writeln!(text, "Tasks: {search} for search and {test} for test, in .lorimer/tasks/.");
    text += &match detectable(all) {
        Detectable { at_best: Some(least), usually: Some(usual) } => format!(
            "They can detect a gain of about {} points, or {} if no task gets worse.\n",
            points(usual),
            points(least)
        ),
        _ => "With so few, expect an inconclusive verdict.\n".to_owned(),
    };
    let cap =
        config.budget.usd.map(|usd| format!(", which spends at most {}", dollars(usd))).unwrap_or_default();
    text + &format!("Read lorimer.toml and an instruction or two, then run `lorimer optimize`{cap}.\n")
}

fn describe_one(repository: &Repository, drafted: &Drafted) -> String {
    let (Drafted { history, broken_code: broken, .. }, mut text) = (drafted, String::new());
    if history.ended != End::NotBegun {
        let _ =
            writeln!(text, "History: {} of {} gave a task.", history.tasks, count(history.commits, "commit"));
        for (reason, commits) in &history.passed_over {
            let _ = writeln!(text, "{commits:>6}  {}", reason.describe());
        }
        text += match history.ended {
            End::History if repository.root().join(".git/shallow").exists() => {
                "This clone is shallow. For more, run `git fetch --unshallow`.\n"
            }
            End::Commits => "For more, raise --commits.\n",
            End::Failures => "It stopped since the tests failed at many commits in a row.\n",
            _ => "",
        };
    }
    if broken.ended != End::NotBegun {
        let (tasks, tried) = (count(broken.tasks, "task"), count(broken.tried, "break"));
        let _ = writeln!(text, "Broken code: {tasks}. This run tried {tried}.");
        for (miss, breaks) in &broken.passed_over {
            let _ = writeln!(text, "{breaks:>6}  {}", miss.describe());
        }
        text += match broken.ended {
            End::Code => {
                "No tested function in Python, JavaScript, TypeScript, Rust or Go is left to break.\n"
            }
            End::Failures if broken.failure_log.is_some() => {
                "It stopped since the unbroken code passed no test.\n"
            }
            End::Failures => "It stopped since the tests missed many breaks in a row.\n",
            _ => "",
        };
    }
    let ends = [history.ended, broken.ended];
    if ends.contains(&End::Tasks) {
        text += "For more, raise --tasks, or give a smaller --gain.\n";
    } else if ends.contains(&End::Time) {
        text += "The time ran out. Repeat the command for more.\n";
    }
    if let Some(log) =
        history.failure_log.as_ref().or(broken.failure_log.as_ref()).filter(|_| drafted.tasks() == 0)
    {
        let output = decode::lossy(&fs::read(log).unwrap_or_default());
        let _ = writeln!(
            text,
            "The tests run in a sandbox, with no network and only what git tracks. At the newest commit that \
             failed they said:\n\n{}\n\nInstall what is missing, list it as `read` under [sandbox], or give another \
             command with --test.",
            text::printable(&text::clip(output.trim(), 1200))
        );
    }
    text
}
