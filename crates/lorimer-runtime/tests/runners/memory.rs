//! The memory interface.

use lorimer_core::rollout::Exit;
use lorimer_runtime::GUIDE;
use lorimer_testkit::Act;
use serde_json::{Value, json};

use crate::project::{Draft, Project, assert_has, examples, logs, outage};

/// A memory whose state is every lesson that it was given, with `predict` as the body of that method.
fn memory(predict: &str) -> String {
    format!(
        "import os, lorimer\n\
         class M(lorimer.Memory):\n \
         seen = []\n \
         def predict(self, text): {predict}\n \
         def learn_from_batch(self, batch): self.seen = self.seen + [list(lesson) for lesson in batch]\n \
         def get_state(self): return self.seen\n \
         def set_state(self, state): self.seen = state\n\
         M().serve()\n"
    )
}

const TELLS_ALL: &str =
    "return lorimer.Prediction(lorimer.chat(f'{text} {[s[1] for s in self.seen]}'), len(self.seen))";

#[tokio::test]
async fn online_predictions_precede_their_labels() {
    let project = Draft::new(&[]).open("[grader]\nkind = \"number\"", |_| Act::text("It is 2.")).unwrap();
    let code = format!("import os; assert 'LORIMER_EXAMPLES' not in os.environ\n{}", memory(TELLS_ALL));
    let prepared = project.python("[memory]\nmode = \"online\"\nbatch = 2", &code);
    assert_eq!((prepared.learns(), prepared.predictions_to_learn(3)), (true, 3));

    let state = project.learn(&prepared, &examples(&[("a", "1"), ("b", "2"), ("c", "3")])).await.unwrap();
    assert_eq!(project.prompts(), ["a []", "b []", "c ['1', '2']"]);
    let lessons = json!([
        ["a", "1", "It is 2.", false, 0],
        ["b", "2", "It is 2.", true, 0],
        ["c", "3", "It is 2.", false, 2]
    ]);
    assert_eq!(serde_json::from_str::<Value>(&state).unwrap(), lessons);
}

#[tokio::test]
async fn restored_memory_yields_identical_prompts_and_is_never_updated() {
    let project = Project::scripted(|_| Act::text("x"));
    // Set order, long integers and floats are where a round trip usually slips.
    let predict = "self.seen = self.seen or [[0, 0.1 + 0.7, 10 ** 30]]; \
                   reply = lorimer.chat(f'{text} {self.seen} {set(str(self.seen))}'); \
                   self.seen = self.seen + [text]; return reply";
    let prepared = project.python("[memory]\nmode = \"online\"", &memory(predict));
    let all = examples(&[("é", "1"), ("b", "2"), ("next", "3")]);
    project.learn(&prepared, &all).await.unwrap();
    let live = project.prompts().pop().unwrap();

    let state = project.learn(&prepared, &all[..2]).await.unwrap();
    for _ in 0..2 {
        assert_eq!(project.recall(&prepared, Some(&state), "next").await.exit, Exit::Done);
        assert_eq!(project.prompts().pop().unwrap(), live);
    }
}

#[tokio::test]
async fn offline_keeps_the_epoch_that_is_best_on_held_back_examples() {
    // Eight of the ten examples are learned in each epoch, and only the second epoch's memory answers well.
    let project =
        Project::scripted(|seen| Act::text(if seen.last_user().ends_with(" 16") { "yes" } else { "no" }));
    let code = memory("return lorimer.chat(f'{text} {len(self.seen)}')");
    let inputs: Vec<String> = (0..10).map(|number| format!("q{number}")).collect();
    let all = examples(&inputs.iter().map(|input| (input.as_str(), "yes")).collect::<Vec<_>>());

    let once = project.python("[memory]\nmode = \"offline\"", &code);
    let state: Vec<Value> = serde_json::from_str(&project.learn(&once, &all).await.unwrap()).unwrap();
    assert_eq!((state.len(), &state[0]), (10, &json!(["q0", "yes", null, null, null])));
    assert_eq!((once.predictions_to_learn(10), project.server.received()), (0, 0));

    let thrice = project.python("[memory]\nmode = \"offline\"\nepochs = 3", &code);
    let state: Vec<Value> = serde_json::from_str(&project.learn(&thrice, &all).await.unwrap()).unwrap();
    assert_eq!((state.len(), thrice.predictions_to_learn(10), project.server.received()), (16, 6, 6));
    for prompt in project.prompts() {
        assert!(state.iter().all(|lesson| lesson[0] != prompt.split(' ').next().unwrap()));
    }
}

#[tokio::test]
async fn stray_prints_go_to_the_trace() {
    let project = Project::new("", &[]);
    let predict = "print('{\"answer\": \"printed\"}'); os.system('cat; echo child'); return 'returned'";
    let code = format!(
        "print('{{\"early\": 1}}', flush=True); print('half', end='', flush=True); print('held')\n{}",
        memory(predict)
    );
    let execution = project.run(&project.python("[memory]", &code), "q").await;
    assert_eq!(execution.output, "returned", "{execution:?}");
    for printed in ["early", "half", "held", "printed", "child"] {
        assert_has(&logs(&execution), printed);
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn a_memory_that_crashes_hangs_or_floods_fails_with_its_cause() {
    let project = Project::new("[sandbox]\noutput_mb = 1", &[]);
    for (predict, exit, cause) in [
        ("return {}['label']", Exit::Error, "KeyError: 'label'"),
        ("pass", Exit::Error, "predict gave no `answer`"),
        (
            "import time; time.sleep(500)",
            Exit::TimedOut,
            "asked to predict, the memory program did not answer",
        ),
        ("[print('x' * 999) for _ in iter(int, 1)]", Exit::Error, "passed the limit on output"),
    ] {
        let seconds = if exit == Exit::TimedOut { 1 } else { 600 };
        let prepared = project
            .python(&format!("[limits]\nseconds = {seconds}\n[memory]\nmode = \"online\""), &memory(predict));
        assert_has(&project.learn(&prepared, &examples(&[("a", "1")])).await.unwrap_err(), cause);
        let execution = project.run(&prepared, "q").await;
        assert_eq!(execution.exit, exit);
        assert_has(&execution.cause.unwrap(), cause);
    }
}

#[tokio::test]
async fn an_outage_while_learning_is_not_the_harnesss_crash() {
    let project = Draft::new(&[]).open("retries = 0", |_| Act::status(503, "{}")).unwrap();
    let prepared = project.python("[memory]\nmode = \"online\"", &memory(TELLS_ALL));
    assert_has(
        &outage(project.runtime.learn(&prepared, &examples(&[("a", "1")]), &project.session()).await),
        "503",
    );
}

#[tokio::test]
async fn the_load_check_starts_a_memory() {
    let project = Project::new("", &[]);
    let good = memory(TELLS_ALL);
    assert_eq!(project.runtime.load_check(&project.python("[memory]", &good)).await.unwrap(), Ok(()));
    for (code, cause) in [
        (format!("import absent\n{good}"), "No module named 'absent'"),
        (good.replace("M().serve()", ""), "exited with status 0 before it answered"),
        (good.replace("seen = []", "seen = set()"), "not JSON serializable"),
    ] {
        assert_has(
            &project.runtime.load_check(&project.python("[memory]", &code)).await.unwrap().unwrap_err(),
            cause,
        );
    }
}

#[tokio::test]
async fn the_guides_example_works_as_written() {
    let block = |language: &str| {
        GUIDE.rsplit(&format!("```{language}\n")).next().unwrap().split("```").next().unwrap()
    };
    let project = Project::scripted(|_| Act::text("fruit"));
    let prepared = project.candidate(&[("harness.toml", block("toml")), ("agent.py", block("python"))]);
    let state =
        project.learn(&prepared, &examples(&[("red apple", "fruit"), ("oak", "tree")])).await.unwrap();
    assert_eq!(project.recall(&prepared, Some(&state), "apple").await.output, "fruit");
    assert_eq!(
        project.prompts(),
        ["Input: oak\nAnswer: tree\n\nInput: red apple\nAnswer: fruit\n\nInput: apple\nAnswer:"]
    );
}

#[tokio::test]
async fn a_memory_has_its_steps_for_each_prediction_and_each_example() {
    let (project, toml) = (Project::new("", &[]), "limits.steps = 1\n[memory]\nbatch = 3");
    let lessons = examples(&[("a", "1"), ("b", "2"), ("c", "3")]);
    let studies = memory("return lorimer.chat(text)").replace("list(lesson)", "lorimer.chat(lesson.input)");
    assert_has(&project.learn(&project.python(toml, &studies), &lessons).await.unwrap(), "echo c");

    let loops = project.python(toml, &memory("[lorimer.chat(text) for _ in iter(int, 1)]"));
    assert_has(&project.learn(&loops, &lessons).await.unwrap_err(), "more than 1 model call,");
    assert_eq!(project.run(&loops, "q").await.exit, Exit::BudgetExceeded);
}
