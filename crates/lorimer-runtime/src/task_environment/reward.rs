//! The reward that a task's tests leave in `/logs/verifier`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use lorimer_core::decode;
use lorimer_core::text::clip;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) const FOLDER: &str = "/logs/verifier";
pub(crate) const JSON_FILE: &str = "reward.json";
const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Rewards {
    json: Option<String>,
    text: Option<String>,
    /// One is a link, or is read-only: the way for code under test to keep the tests from overwriting it.
    is_rigged: bool,
}

pub(crate) fn read(folder: &Path) -> Rewards {
    let mut is_rigged = false;
    let [json, text] = [JSON_FILE, "reward.txt"].map(|name| {
        let facts = fs::symlink_metadata(folder.join(name)).ok()?;
        is_rigged |= !facts.is_file() || facts.mode() & 0o200 == 0 || facts.len() > MAX_BYTES;
        fs::read(Some(folder.join(name)).filter(|_| !is_rigged)?).ok().map(|bytes| decode::lossy(&bytes))
    });
    Rewards { json, text, is_rigged }
}

impl Rewards {
    /// The score, and anything to say of it. An error completes a sentence that starts "the task's tests".
    ///
    /// `reward.json` wins, as in Harbor, unless the tests never name it. Then code under test wrote it.
    pub fn score(&self, tests_name_json: bool) -> Result<(f64, String), String> {
        let unreadable =
            |file: &str, text: &str| format!("wrote {:?} to {file}, which is no reward", clip(text, 200));
        let (score, remark) = match (&self.json, &self.text) {
            _ if self.is_rigged => (0.0, "A reward file was tampered with.".to_owned()),
            (Some(json), text) if tests_name_json || text.is_none() => {
                let named: Map<String, Value> = serde_json::from_str(json).unwrap_or_default();
                let numbers: Option<Vec<f64>> = named.values().map(Value::as_f64).collect();
                let numbers =
                    numbers.filter(|all| !all.is_empty()).ok_or_else(|| unreadable(JSON_FILE, json))?;
                let mean = numbers.iter().sum::<f64>() / numbers.len() as f64;
                let remark = format!("Rewards: {}", clip(&Value::from(named.clone()).to_string(), 1000));
                (named.get("reward").and_then(Value::as_f64).unwrap_or(mean), remark)
            }
            (_, Some(text)) => {
                (text.trim().parse().map_err(|_| unreadable("reward.txt", text))?, String::new())
            }
            _ => return Err(format!("wrote neither reward.txt nor {JSON_FILE} in {FOLDER}")),
        };
        if !(0.0..=1.0).contains(&score) {
            return Err(format!("gave a reward of {score}, which is not from 0 to 1"));
        }
        Ok((score, remark))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reward_is_one_number_from_0_to_1() {
        let score = |json: Option<&str>, text: Option<&str>, named| {
            let rewards =
                Rewards { json: json.map(Into::into), text: text.map(Into::into), is_rigged: false };
            rewards.score(named).ok().map(|(score, _)| score)
        };
        assert_eq!(score(None, Some(" 0.5\r\n"), false), Some(0.5));
        assert_eq!(score(Some(r#"{"reward": 1, "seconds": 9}"#), Some("0"), true), Some(1.0));
        assert_eq!(score(Some(r#"{"reward": 1}"#), Some("0"), false), Some(0.0));
        assert_eq!(score(Some(r#"{"a": 1, "b": 0}"#), None, false), Some(0.5));
        for text in ["", "pass", "NaN", "2", "-1"] {
            assert_eq!(score(None, Some(text), true), None);
        }
        for json in ["{}", "1", r#"{"reward": "1"}"#] {
            assert_eq!(score(Some(json), Some("1"), true), None);
        }
        assert_eq!(score(None, None, true), None);
    }
}
