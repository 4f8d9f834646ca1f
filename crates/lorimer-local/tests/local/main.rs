//! The public API on the real SmolLM2-135M-Instruct, which the first run downloads.
#![cfg(test)]

use futures::future::try_join_all;
use lorimer_local::{LocalError, LocalModel, Prompt, Turn};

const SYSTEM: &str = "You are a geography teacher. Answer each question in one short sentence, and add nothing \
                      that the pupil did not ask for. Be polite, be exact, and never guess.";

async fn model() -> LocalModel {
    LocalModel::load("HuggingFaceTB/SmolLM2-135M-Instruct").await.unwrap()
}

fn ask(question: &str) -> Prompt {
    let turn = |role: &str, content: &str| Turn { role: role.into(), content: content.into() };
    let turns = vec![turn("system", SYSTEM), turn("user", question)];
    Prompt { turns, max_tokens: 16, temperature: 0.0, top_p: None, stop: Vec::new(), seed: 0 }
}

fn capital(country: &str) -> Prompt {
    ask(&format!("What is the capital of {country}?"))
}

#[tokio::test]
#[ignore = "needs local models"]
async fn it_answers_and_the_cache_changes_only_the_count() {
    let model = model().await;
    let mut cold = model.complete(capital("France")).await.unwrap();
    assert!(cold.text.contains("Paris") && !cold.truncated, "{cold:?}");
    assert_eq!(cold.cached_tokens, 0);
    cold.cached_tokens = cold.prompt_tokens - 1;
    assert_eq!(model.complete(capital("France")).await.unwrap(), cold);
}

#[tokio::test]
#[ignore = "needs local models"]
async fn a_batch_reads_a_cold_prefix_once_and_equals_single_prompts() {
    let prompts = ["Japan", "the Kingdom of Spain", "Italy", "Egypt, in Africa"].map(capital);
    let (together, apart) = (model().await, model().await);
    let batch = try_join_all(prompts.clone().map(|prompt| together.complete(prompt))).await.unwrap();
    assert_eq!(batch.iter().filter(|reply| reply.cached_tokens < 40).count(), 1, "{batch:?}");
    for (prompt, batched) in prompts.into_iter().zip(batch).rev() {
        let single = apart.complete(prompt).await.unwrap();
        assert_eq!((single.text, single.output_tokens), (batched.text, batched.output_tokens));
    }
}

#[tokio::test]
#[ignore = "needs local models"]
async fn a_reply_ends_at_a_stop_string_or_at_max_tokens() {
    let model = model().await;
    let whole = model.complete(capital("France")).await.unwrap();
    // The first begins inside one token and ends inside another.
    let stop = ["tal of Fr", "Paris", ""].map(String::from).to_vec();
    let stopped = model.complete(Prompt { stop, ..capital("France") }).await.unwrap();
    assert_eq!(stopped.text, whole.text.split_once("tal of Fr").unwrap().0);
    assert!(!stopped.truncated && stopped.output_tokens < whole.output_tokens);

    let cut = model.complete(Prompt { max_tokens: 2, ..capital("France") }).await.unwrap();
    assert_eq!((cut.text.as_str(), cut.output_tokens, cut.truncated), ("The capital", 2, true));
}

#[tokio::test]
#[ignore = "needs local models"]
async fn sampling_follows_the_seed() {
    let model = model().await;
    let prompt = |seed| Prompt { temperature: 1.2, top_p: Some(0.95), seed, ..ask("Invent a country.") };
    let replies = try_join_all([1, 2, 1].map(|seed| model.complete(prompt(seed)))).await.unwrap();
    assert_eq!(replies[0].text, replies[2].text);
    assert_ne!(replies[0].text, replies[1].text);
}

#[tokio::test]
#[ignore = "needs local models"]
async fn bad_prompts_are_refused_and_the_model_lives_on() {
    let model = model().await;
    for text in ["7".repeat(model.context_tokens()), "word ".repeat(2_000_000)] {
        let error = model.complete(ask(&text)).await.unwrap_err();
        assert!(matches!(error, LocalError::ContextOverflow { limit: 8192, tokens: 8192.. }), "{error}");
    }
    for prompt in [
        Prompt { turns: vec![], ..ask("") },
        Prompt { turns: vec![Turn { role: "tool".into(), content: String::new() }], ..ask("") },
        Prompt { max_tokens: 0, ..ask("") },
        Prompt { temperature: f64::NAN, ..ask("") },
        Prompt { top_p: Some(1.5), ..ask("") },
    ] {
        assert!(matches!(model.complete(prompt).await, Err(LocalError::BadPrompt { .. })));
    }
    assert!(model.complete(capital("France")).await.unwrap().text.contains("Paris"));
}

#[tokio::test]
async fn a_folder_without_a_model_is_not_found() {
    let folder = tempfile::tempdir().unwrap();
    let error = LocalModel::load(folder.path().to_str().unwrap()).await.unwrap_err();
    assert!(
        matches!(&error, LocalError::NotFound { reason, .. } if reason.contains("config.json")),
        "{error}"
    );
}
