//! Examples found by meaning: with a scripted embedding model, and with a real one.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use lorimer_local::LocalEncoder;
use lorimer_testkit::{Act, Protocol, Seen, Server};
use serde_json::{Value, json};

use crate::rig::*;

const ENCODER: &str = "sentence-transformers/all-MiniLM-L6-v2";
pub const BY_MEANING: &str = "[[processors]]\nuse = 'nearest_examples'\nby = 'meaning'\nvote = true";
pub const MODEL_CHECK: &str = "1024";
const LABELS: [&str; 3] = ["cards", "transfers", "login"];

fn copy_the_last_example(seen: &Seen) -> Act {
    Act::text(seen.messages.iter().rfind(|(role, _)| role == "assistant").map_or("?", |(_, label)| label))
}

/// A text is a number, whose remainder by 3 is its meaning. Each text is five tokens.
pub fn embed(seen: &Seen) -> Act {
    let texts = seen.body["input"].as_array().unwrap();
    let vector = |text: &Value| {
        let number: usize = text.as_str().unwrap().parse().unwrap();
        json!({"embedding": ([0, 1, 2].map(|it| if number % 3 == it { 0.9 } else { -0.1 }))})
    };
    let data: Value = texts.iter().map(vector).collect();
    Act::status(200, json!({"data": data, "usage": {"prompt_tokens": 5 * texts.len()}}))
}

fn table(numbers: impl Iterator<Item = usize>) -> String {
    numbers.fold("input,target\n".to_owned(), |rows, n| format!("{rows}{n},{}\n", LABELS[n % 3]))
}

/// Its words say nothing. It has 300 examples, and only embeddings cost anything: a cent a text.
pub fn paraphrased(embedder: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> (Rig, Server) {
    let (rig, embedder) = (Rig::new(0, 0, copy_the_last_example), Server::start(embedder));
    rig.put("pool.csv", table(1000..1300)).put("search.csv", table(0..24)).put("test.csv", table(100..130));
    rig.replace("lorimer.toml", ".jsonl", ".csv").replace(
        "lorimer.toml",
        "[tasks]",
        "[tasks]\nexamples = 'pool.csv'",
    );
    rig.replace("lorimer.toml", "input = 1, output = 1", "input = 0, output = 0");
    rig.set(&embedder.model_toml("embedding", Protocol::Chat));
    rig.set("retries = 0\nprice = { input = 2000, output = 0 }");
    (rig, embedder)
}

/// Apart from the word that tells which model is answering.
pub fn texts_sent(embedder: &Server) -> usize {
    let all: usize = embedder.seen().iter().map(|seen| seen.body["input"].as_array().unwrap().len()).sum();
    all - times_sent(embedder, MODEL_CHECK)
}

pub fn times_sent(embedder: &Server, word: &str) -> usize {
    embedder.seen().iter().filter(|seen| seen.body["input"] == json!([word])).count()
}

pub fn cents(usd: &Value) -> usize {
    (usd.as_f64().unwrap() * 100.0).round() as usize
}

#[test]
fn the_catalog_finds_examples_by_meaning_and_the_report_credits_retrieval() {
    let (rig, embedder) = paraphrased(embed);
    let report = rig.set("[editor]\nkind = 'catalog'").ok("optimize");
    assert_eq!(pick(&report, "verdict best.score no_model_score"), json!(["better", 1.0, 1.0]), "{report}");
    assert!(report["diff"].as_str().unwrap().contains("by = \"meaning\""), "{report}");
    assert_eq!(cents(&report["spend"]["usd"]), texts_sent(&embedder) + times_sent(&embedder, MODEL_CHECK));

    rig.ok("export bundle before");
    assert!(!rig.get("before/lorimer.toml").contains("embedding"));
    rig.ok("apply");
    rig.ok("export bundle out");
    assert_eq!(rig.ok("-C out run 5000")["output"], "login");
}

#[test]
fn the_pool_is_paid_for_once_and_by_no_one_rollout() {
    let (rig, embedder) = paraphrased(embed);
    let report = rig.put("harness/harness.toml", BY_MEANING).ok("eval");
    // One word tells which model is answering. It is sent twice at first, and then once by each command.
    assert_eq!((cents(&report["spend"]["usd"]), texts_sent(&embedder)), (300 + 24 + 2, 300 + 24));
    let results = rig.ok("show --results");
    assert!(
        results["results"].as_array().unwrap().iter().all(|it| cents(&it["usd"]) == 1 && it["calls"] == 1),
        "{results}"
    );

    assert_eq!(cents(&rig.ok("eval --split test")["spend"]["usd"]), 30 + 1);
    // A new first row shifts all the others, and most are still not sent again.
    rig.put("pool.csv", table(999..1300));
    let again = cents(&rig.ok("eval")["spend"]["usd"]);
    assert!((1..150).contains(&again), "{again}");
}

#[test]
fn the_cap_and_a_refusal_of_the_pool_stop_it_and_no_text_is_paid_for_twice() {
    let is_down = Arc::new(AtomicBool::new(true));
    let switch = is_down.clone();
    let (rig, embedder) = paraphrased(move |seen| {
        if seen.body["input"] == json!(["ready"]) {
            Act::status(200, json!({"data": [{"embedding": [1, 0, 0]}], "usage": {"prompt_tokens": 1}}))
        } else if switch.load(SeqCst) && seen.body["input"] != json!([MODEL_CHECK]) {
            Act::status(413, "too large")
        } else {
            embed(seen)
        }
    });
    let report =
        rig.put("harness/harness.toml", BY_MEANING).run("eval").exits(3).tells("refused the examples").json();
    assert_eq!((pick(&report, "passed failed"), rig.server.received()), (json!([0, 0]), 0));

    is_down.store(false, SeqCst);
    let refused = texts_sent(&embedder);
    rig.set("[budget]\nusd = 2.5").run("eval").exits(3).tells("Raise `usd`");
    assert!((1..300).contains(&(texts_sent(&embedder) - refused)));
    let report = rig.replace("lorimer.toml", "usd = 2.5", "usd = 80").ok("eval");
    assert_eq!(report["score"], 1.0);
    assert_eq!((texts_sent(&embedder) - refused, times_sent(&embedder, MODEL_CHECK)), (324, 4));
    let plain_cents = times_sent(&embedder, "ready") as f64 / 5.0;
    assert_eq!(cents(&report["spend"]["usd"]), 324 + 4 + plain_cents.round() as usize);
}

#[test]
#[ignore = "needs local models"]
fn a_real_encoder_matches_paraphrases_that_share_no_word_with_their_examples() {
    let rig = Rig::new(0, 2, copy_the_last_example);
    let rows = |rows: [&str; 3]| {
        rows.iter().zip(LABELS).map(|it| format!("{},{}\n", it.0, it.1)).collect::<String>()
    };
    let pool = rows(["my debit card was stolen", "the payment has not arrived", "I forgot my password"]);
    let tasks = rows(["a thief took our Visa", "money sent Monday is still pending", "cannot log in"]);
    rig.put("pool.csv", format!("input,target\n{pool}")).put("search.csv", format!("input,target\n{tasks}"));
    rig.replace("lorimer.toml", "'search.jsonl'", "'search.csv'\nexamples = 'pool.csv'");
    rig.put("harness/harness.toml", BY_MEANING)
        .run("eval")
        .exits(2)
        .tells("line 3")
        .tells("[models.embedding]");
    rig.set(&format!("[models.embedding]\nmodel = 'local/{ENCODER}'")).ok("check");
    assert_eq!(rig.ok("eval")["score"], 1.0);

    rig.replace("lorimer.toml", ENCODER, "HuggingFaceTB/SmolLM2-135M-Instruct");
    rig.run("eval").exits(3).tells("its architecture is llama, and embeddings need bert");
}

/// Saves one in `folder`. Returns PyTorch's vectors of `texts`: by the real encoder, and by that one.
pub fn tiny_encoder(folder: &Path, texts: &[&str]) -> Vec<Vec<Vec<f32>>> {
    let arguments = [&["-m", "tests.encoders", ENCODER, folder.to_str().unwrap()], texts].concat();
    serde_json::from_str(&crate::turbo::run_python(&arguments)).unwrap()
}

#[tokio::test]
#[ignore = "needs local models"]
async fn rust_and_pytorch_agree_on_embeddings() {
    let long = "Why was I charged twice for the same coffee? ".repeat(40);
    let texts = ["Where is my card?", "", "Café crème, 退款申请 🙂", &long];
    let folder = tempfile::tempdir().unwrap();
    let (models, expected) =
        ([ENCODER, folder.path().to_str().unwrap()], tiny_encoder(folder.path(), &texts));
    for (model, expected) in models.into_iter().zip(expected) {
        let encoder = LocalEncoder::load(model).await.unwrap();
        let vectors = encoder.encode(texts.map(String::from).into()).await.unwrap().vectors;
        let (found, expected) = (vectors.concat(), expected.concat());
        let worst = found.iter().zip(&expected).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
        assert!(found.len() == expected.len() && worst < 1e-5, "{model}: {worst}");
        assert_eq!(encoder.encode(vec![texts[2].into()]).await.unwrap().vectors, vectors[2..3]);
    }
}

#[test]
#[ignore = "needs local models"]
fn an_encoder_whose_settings_are_edited_embeds_the_pool_again() {
    let rig = Rig::new(4, 0, model);
    tiny_encoder(&rig.path("encoder"), &[]);
    rig.put("harness/harness.toml", BY_MEANING).set("[models.embedding]\nmodel = 'local/encoder'");
    rig.replace("lorimer.toml", "test = 'test.jsonl'", "");
    // Each time it is another run, which may reuse what the others paid for.
    let limit = std::cell::Cell::new(4);
    let tokens = || {
        let report = rig.ok(&format!("eval --limit {}", limit.replace(limit.get() + 1)));
        report["spend"]["input_tokens"].as_u64().unwrap()
    };
    assert!(tokens() > 0);
    rig.put("encoder/README.md", "Ours.");
    assert_eq!(tokens(), 0);
    // As Notepad saves it.
    rig.put("encoder/1_Pooling/config.json", "\u{feff}{\r\n\"pooling_mode_mean_tokens\": true\r\n}\r\n");
    assert!(tokens() > 0);
}

#[test]
fn another_embedding_model_at_the_same_address_is_not_compared_with_the_old_ones_vectors() {
    let is_swapped = Arc::new(AtomicBool::new(false));
    let switch = is_swapped.clone();
    let (rig, _embedder) = paraphrased(move |seen| {
        let mut seen = seen.clone();
        for text in seen.body["input"].as_array_mut().unwrap().iter_mut().filter(|_| switch.load(SeqCst)) {
            *text = (text.as_str().unwrap().parse::<usize>().unwrap() + 1).to_string().into();
        }
        embed(&seen)
    });
    assert_eq!(rig.put("harness/harness.toml", BY_MEANING).ok("eval")["score"], 1.0);
    is_swapped.store(true, SeqCst);
    assert_eq!(rig.ok("eval --split test")["score"], 1.0);
}
