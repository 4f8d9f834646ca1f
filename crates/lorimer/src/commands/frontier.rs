//! `lorimer frontier`.

use lorimer_engine::contest::{self, Candidate, Contest, Rules, Tested};
use lorimer_engine::{Engine, EngineError, Project};
use lorimer_viewer::document::{Document, terminal};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::context::{Context, Searched, Spending, Status};

#[derive(clap::Args)]
pub struct Args {
    /// [default: the newest search]
    run: Option<String>,
    /// Compare each member with the baseline on the test split, within the run's budget
    #[arg(long)]
    test: bool,
    #[command(flatten)]
    spending: Spending,
}

#[derive(Serialize)]
struct Findings<'a> {
    frontier: Vec<&'a Candidate>,
    tests: Vec<Tested>,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, EngineError> {
    let Searched { run, candidates, .. } = context.searched(args.run.as_deref())?;
    let frontier = contest::frontier(&candidates);
    let mut text = format!(
        "The frontier of {}, on the search split. Context is characters sent for each task.\n{}",
        run.name(),
        super::show::candidate_table(frontier.iter().copied())
    );
    if !args.test {
        context.show(&json!({"run": run.name(), "frontier": frontier}), || text);
        return Ok(Status::Finished);
    }
    let rules =
        Rules::deserialize(&run.settings["rules"]).map_err(|error| EngineError::Fault(error.to_string()))?;
    let engine = Engine::reopen(Project::load(context.config()?)?, run, context.options(&args.spending))?;
    let mut contest = Contest::new(&engine, rules, None)?;
    let (mut tests, mut halt) = (Vec::new(), None);
    for member in frontier.iter().filter(|member| member.number != 0) {
        let tested;
        (tested, halt) = contest.test(member.number).await?;
        let mut document = Document::default();
        let name = format!("Candidate {}", member.number);
        document.comparison([&name, "the baseline"], &tested.comparison, &tested.best, tested.no_model_score);
        document.sides(
            vec![("baseline".into(), &tested.baseline), (name.to_lowercase(), &tested.best)],
            tested.no_model_score,
        );
        text += &format!("\n{name}. {}", terminal::blocks(&document));
        tests.push(tested);
        if halt.is_some() {
            break;
        }
    }
    let report = engine.report(Findings { frontier, tests }, None, halt)?;
    Ok(context.conclude(&report, || format!("{text}\n{}", terminal::bill(&report.spend))))
}
