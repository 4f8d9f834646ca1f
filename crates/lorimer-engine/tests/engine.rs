//! The engine, in process, against a scripted model.

#![allow(clippy::unwrap_used)]

use lorimer_core::Digest;
use lorimer_core::config::{Config, Price};
use lorimer_core::spend::Spend;
use lorimer_core::stats::Verdict;
use lorimer_core::task::Split;
use lorimer_engine::archive::{ArchiveError, Collection};
use lorimer_engine::contest::{Claim, Contest, Draft, Ending, Proposal, Rules, Status};
use lorimer_engine::unscored::Request;
use lorimer_engine::{
    Engine, EngineError, Evaluation, Forecast, Halt, Options, Project, Purpose, RolloutRequest, Selection,
    reprice,
};
use lorimer_testkit::Colours;

const KNOWS_ALL: &str = "know red, know green, know blue";

fn try_open(colours: &Colours, command: &str) -> Result<Engine, EngineError> {
    let project = Project::load(Config::load(&colours.path("lorimer.toml")).unwrap()).unwrap();
    Engine::open(project, command, &(), Options::default())
}

fn open(colours: &Colours, command: &str) -> Engine {
    try_open(colours, command).unwrap()
}

fn on(split: Split) -> Evaluation {
    Evaluation { split, selection: Selection::default(), trials: 1 }
}

async fn begun(engine: &Engine) -> Contest<'_> {
    let (search, test) = (Selection::default(), Selection::default());
    let rules = Rules { trials: 1, seed: 0, race: false, smoke: true, hard: None, search, test };
    let mut contest = Contest::new(engine, rules, Some(1)).unwrap();
    contest.begin(None).await.unwrap();
    contest
}

fn proposal(engine: &Engine, files: &[(&str, &str)]) -> Proposal {
    let draft = |(path, text): &(&str, &str)| Draft {
        harness: Ok(engine.project.harness.with(path, text)),
        parent: 0,
        claim: Claim::default(),
    };
    Proposal { drafts: files.iter().map(draft).collect(), ..Proposal::default() }
}

#[tokio::test]
async fn a_forecast_goes_by_earlier_rollouts_of_the_same_model_at_todays_price() {
    let colours = Colours::new(8, 4, "").unwrap();
    let forecast = || {
        let project = Project::load(Config::load(&colours.path("lorimer.toml")).unwrap()).unwrap();
        let forecast = project.forecast(&project.search.iter().collect::<Vec<_>>()).unwrap();
        (
            forecast.measured_rollouts,
            (forecast.rollout_usd.unwrap() * 1e6).round(),
            forecast.rollout_seconds.is_some(),
        )
    };
    let edit = |old: &str, new: &str| {
        let path = colours.path("lorimer.toml");
        std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace(old, new)).unwrap();
    };
    let guess = forecast();
    assert!(guess.0 == 0 && guess.1 > 200.0 && !guess.2 && !colours.path(".lorimer").exists());

    // A run with no report counts too, and so does only the user's own harness while it has rollouts.
    let engine = open(&colours, "search");
    let mut contest = begun(&engine).await;
    contest.admit(proposal(&engine, &[("system.md", KNOWS_ALL)])).unwrap();
    contest.race().await.unwrap();
    assert_eq!(forecast(), (8, 11.0, true));
    open(&colours, "eval").evaluate(&on(Split::Search)).await.unwrap();
    edit("input = 1,", "input = 3,");
    assert_eq!(forecast(), (8, 31.0, true));
    std::fs::write(colours.path("harness/system.md"), "Reply.").unwrap();
    assert!(forecast().0 >= 16);
    edit("openai/", "openai/another-");
    assert_eq!(forecast().0, 0);
}

#[tokio::test]
async fn a_forecast_takes_the_editors_time_only_from_the_same_kind_of_editor() {
    let colours = Colours::new(4, 4, "[editor]\nkind = 'command'\ncommand = ['true']").unwrap();
    let engine = open(&colours, "search");
    let mut contest = begun(&engine).await;
    for millis in [4000, 6000] {
        contest.admit(Proposal { millis, ..Proposal::default() }).unwrap();
    }
    let editor = || {
        let project = Project::load(Config::load(&colours.path("lorimer.toml")).unwrap()).unwrap();
        let forecast = project.forecast(&[&project.search[0]]).unwrap();
        (forecast.editor_usd, forecast.editor_seconds)
    };
    assert_eq!(editor(), (Some(0.0), Some(5.0)));
    colours.configure("").unwrap();
    assert_eq!(editor(), (None, None));
}

#[tokio::test]
async fn a_later_run_takes_finished_rollouts_from_the_archive() {
    let colours = Colours::new(8, 8, "").unwrap();
    let first = open(&colours, "one").evaluate(&on(Split::Search)).await.unwrap();
    let second = open(&colours, "two").evaluate(&on(Split::Search)).await.unwrap();
    assert_eq!([&first, &second].map(|it| it.findings.measured.scores.score), [Some(0.25); 2]);
    assert_eq!(
        (second.spend.total.rollouts, second.spend.saved.rollouts, colours.model.received()),
        (0, 8, 8)
    );
}

#[tokio::test]
async fn the_cap_holds_across_starts_and_raising_it_goes_on_with_the_same_run() {
    let colours = Colours::new(8, 8, "[budget]\nrollouts = 5").unwrap();
    for _ in 0..2 {
        let stopped = open(&colours, "eval").evaluate(&on(Split::Search)).await.unwrap();
        assert_eq!((stopped.halt, colours.model.received()), (Some(Halt::Rollouts), 5));
    }
    colours.configure("[budget]\nrollouts = 8").unwrap();
    let done = open(&colours, "eval").evaluate(&on(Split::Search)).await.unwrap();
    assert_eq!((done.run.as_str(), done.finished, colours.model.received()), ("eval-1", true, 8));
}

#[tokio::test]
async fn one_run_cannot_be_opened_twice_at_once() {
    let colours = Colours::new(4, 4, "").unwrap();
    let _first = open(&colours, "eval");
    assert!(matches!(try_open(&colours, "eval").err(), Some(EngineError::Halt(Halt::Busy(_)))));
}

#[tokio::test]
async fn an_interrupt_runs_nothing_and_leaves_the_run_unfinished() {
    let colours = Colours::new(4, 4, "").unwrap();
    let project = Project::load(Config::load(&colours.path("lorimer.toml")).unwrap()).unwrap();
    let options = Options::default();
    let engine = Engine::open(project, "eval", &(), options.clone()).unwrap();
    let harness = engine.prepare_own(&engine.project.harness).await.unwrap();
    options.interrupt.cancel();
    let batch = engine.run_all(&[RolloutRequest::to_select(harness, &engine.project.search[0], 0)]).await;
    assert!(matches!(batch.stop, Err(EngineError::Halt(Halt::Interrupted))));
    assert_eq!((batch.outcomes, colours.model.received()), (vec![None], 0));
}

#[tokio::test]
async fn a_contest_tests_only_its_winner_and_only_at_the_end() {
    let colours = Colours::new(8, 12, "").unwrap();
    let engine = open(&colours, "contest");
    let mut contest = begun(&engine).await;
    contest.admit(proposal(&engine, &[("system.md", "know red"), ("system.md", KNOWS_ALL)])).unwrap();
    contest.race().await.unwrap();
    let on_test = || colours.model.seen().iter().filter(|seen| seen.last_user().contains("heldout")).count();
    assert_eq!(on_test(), 0);
    let found = contest.finish(Ok(Ending::Complete)).await.unwrap().findings;
    assert_eq!(
        (found.best_candidate, found.comparison.verdict, found.comparison.gain),
        (2, Some(Verdict::Better), Some(0.75))
    );
    assert_eq!(on_test(), 24);
}

#[tokio::test]
async fn a_draft_that_breaks_a_rule_is_never_run() {
    let colours = Colours::new(8, 8, "").unwrap();
    let engine = open(&colours, "contest");
    let mut contest = begun(&engine).await;
    let drafts = [
        ("system.md", "Answer.\n"),
        ("harness.toml", "limits = { steps = 9999 }"),
        ("harness.toml", "nonsense"),
    ];
    contest.admit(proposal(&engine, &drafts)).unwrap();
    contest.race().await.unwrap();
    let statuses: Vec<Status> = contest.candidates()[1..].iter().map(|it| it.status).collect();
    assert_eq!(
        (statuses, colours.model.received()),
        (vec![Status::Unchanged, Status::Void, Status::Failed], 8)
    );
}

#[tokio::test]
async fn a_methods_record_is_saved_with_the_contests_step_or_not_at_all() {
    const NOTES: Collection<u32> = Collection::new("note");
    let colours = Colours::new(4, 4, "").unwrap();
    let engine = open(&colours, "contest");
    let (mut contest, run) = (begun(&engine).await, engine.run.id);
    let draft = proposal(&engine, &[("system.md", KNOWS_ALL)]).drafts.remove(0);
    contest.submit(draft, 1).unwrap();
    let saved = || (engine.archive.candidates(run).unwrap().len(), NOTES.all(&engine.archive, run).unwrap());
    assert!(
        contest
            .save_with(|it| it.put(&NOTES, run, "a", &1).and(Err(ArchiveError::Fault("full".into()))))
            .is_err()
    );
    assert_eq!(saved(), (1, vec![]));
    contest.save_with(|it| it.put(&NOTES, run, "a", &2)).unwrap();
    assert_eq!(saved(), (2, vec![2]));
}

#[tokio::test]
async fn the_same_trial_under_other_weights_is_another_rollout() {
    let colours = Colours::new(4, 4, "").unwrap();
    let engine = open(&colours, "contest");
    engine.use_weights(1, "openai/trained".into()).unwrap();
    let harness = engine.prepare_own(&engine.project.harness).await.unwrap();
    let task = engine.project.select(Split::Search, &Selection::default()).unwrap()[0];
    for weights in [0, 1, 1] {
        let mut request = RolloutRequest::new(harness.clone(), task, Split::Search, 0, Purpose::Score);
        request.weights = weights;
        engine.run_all(&[request]).await.stop.unwrap();
    }
    let records = engine.archive.search_records(&engine.run).unwrap();
    assert_eq!(records.iter().map(|it| (it.trial, it.weights)).collect::<Vec<_>>(), [(0, 0), (0, 1)]);
    assert_eq!(
        colours.model.seen().iter().map(|it| it.model.as_str()).collect::<Vec<_>>(),
        ["scripted-main", "trained"]
    );
}

#[tokio::test]
async fn an_unscored_execution_is_billed_and_has_no_score_until_it_is_graded() {
    let colours = Colours::new(4, 4, "").unwrap();
    let engine = open(&colours, "unscored");
    let harness =
        engine.prepare_own(&engine.project.harness.with("system.md", KNOWS_ALL)).await.unwrap().harness.id();
    let (task, key) =
        (engine.project.select(Split::Test, &Selection::default()).unwrap()[0], Digest::of(["key"]));
    let request = Request {
        key,
        harness,
        task,
        preface: "",
        pool: engine.project.pool(""),
        may_be_graded: true,
        rollouts: 1,
    };
    let save = |step: lorimer_engine::archive::Step| {
        Ok(engine.archive.transact(|it| it.put_step(engine.run.id, step))?)
    };
    let ((), left) = engine.execute_unscored(&request, save).await.unwrap();
    assert_eq!(
        (engine.later_score(key, task).unwrap(), engine.archive.bill(engine.run.id).unwrap().total.rollouts),
        (None, 1)
    );
    assert!(engine.grade_unscored(key, task, Some(left)).await.unwrap());
    assert_eq!(engine.later_score(key, task).unwrap(), Some(1.0));
}

#[test]
fn a_forecast_says_what_it_rests_on() {
    let guessed = Forecast { rollout_usd: Some(0.02), ..Forecast::default() };
    assert_eq!(
        guessed.describe(400, 20, 8),
        "or $8.00 if each is one short call, with the editor's calls on top"
    );
    let measured = Forecast { rollout_seconds: Some(60.0), measured_rollouts: 80, ..guessed };
    assert_eq!(measured.describe(400, 0, 8), "or about $8.00 and 50 minutes, judging by 80 earlier rollouts");
    let edited = Forecast { editor_usd: Some(1.0), editor_seconds: Some(300.0), ..measured };
    assert_eq!(edited.describe(400, 20, 8), "or about $28.00 and 2.5 hours, judging by 80 earlier rollouts");
    assert_eq!(Forecast::default().describe(400, 20, 8), "at an unknown price");
}

#[test]
fn repricing_keeps_the_discount_of_the_cache() {
    let tokens = Spend { input_tokens: 1_000_000, cached_tokens: 500_000, ..Spend::default() };
    let price = Price { input: 4.0, cached_input: Some(1.0), ..Price::default() };
    assert_eq!(reprice(&Spend { usd: 1.5, cache_saved_usd: 0.5, ..tokens }, price), 3.0);
    assert_eq!(reprice(&Spend { unpriced_calls: 1, ..tokens }, price), 2.5);
}
