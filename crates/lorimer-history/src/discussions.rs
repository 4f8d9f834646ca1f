//! Pull requests and issues, as `gh` prints them: the words in which people asked for a commit.

use std::path::{Path, PathBuf};

use lorimer_core::{InputError, decode, text};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::git::Commit;
use super::interface::found;

const MAX_FILE_BYTES: u64 = 256 << 20;
const REPORT_CHARS: usize = 4000;
/// The words of a larger pull request ask for more than any one of its commits does.
const MAX_COMMITS: usize = 3;
const PULL_REQUESTS: &str = "gh pr list --state merged --limit 1000 --json \
                             number,title,body,mergeCommit,headRefOid,closingIssuesReferences";
const ISSUES: &str = "gh issue list --state closed --limit 1000 --json number,title,body";

const CLOSES: &str = r"(?i)\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?):?\s+\#(\d+)";
const SQUASHED: &str = r"\(\#(\d+)\)\s*$";
const HEADING: &str = r"^\s*(?:\#{1,6}\s+.*|\*\*[^*]+\*\*:?)\s*$";
/// A pull request is written after the fix, so only what stands under one of these headings is used.
const SYMPTOM_HEADING: &str =
    r"(?i)problem|\bbug\b|motivation|reproduc|expected|actual|current behaviou?r|symptom";
const REMEDY_HEADING: &str =
    r"(?i)\bfix|solution|propos|suggest|cause|analysis|workaround|patch|changes|implement|approach|checklist";
/// A paragraph that says how to mend it, why it happens, or where.
const REMEDY: &str = r"(?ix)
    \b(?:fix(?:e[sd]|ing)?|solution|solve[sd]?|work-?around|patch|pull\ request|PR|culprit|root\ cause|caused\ by|because
        |(?:problem|issue|bug)\ (?:is|lies|comes|seems\ to\ be)\ (?:that|in|from|here|with)|due\ to|line\ \d+
        |(?:should|could|can|must|needs?\ to)\ (?:just\ |simply\ |probably\ )?
            (?:use|call|check|add|be\ (?:changed|replaced|wrapped|moved))
        |(?:replac|chang)(?:e|ing)\ .*\ (?:with|to))\b
    | /blob/ | /commit/ | /pull/";

/// The pull requests and issues that the user supplied.
#[derive(Default)]
pub struct Discussions {
    pull_requests: Vec<Thread>,
    issues: Vec<Thread>,
}

/// Those that one commit answers.
#[derive(Default)]
pub(crate) struct Discussion<'a> {
    pull_request: Option<&'a Thread>,
    issue: Option<&'a Thread>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thread {
    number: u64,
    title: Option<String>,
    body: Option<String>,
    #[serde(default)]
    merge_commit: Value,
    head_ref_oid: Option<String>,
    commits: Option<Vec<Value>>,
    closing_issues_references: Option<Vec<Value>>,
}

impl Discussions {
    pub fn read(pull_requests: &[PathBuf], issues: &[PathBuf]) -> Result<Self, InputError> {
        let all = |paths: &[PathBuf], command| {
            let files = paths.iter().map(|path| threads(path, command)).collect::<Result<Vec<_>, _>>();
            files.map(|files| files.into_iter().flatten().collect())
        };
        Ok(Self { pull_requests: all(pull_requests, PULL_REQUESTS)?, issues: all(issues, ISSUES)? })
    }

    pub(crate) fn of(&self, commit: &Commit, history: &[Commit]) -> Discussion<'_> {
        if self.pull_requests.is_empty() && self.issues.is_empty() {
            return Discussion::default();
        }
        let numbers =
            |pattern, text| found(pattern, text).into_iter().filter_map(|it| it.parse::<u64>().ok());
        let squashed: Vec<u64> = numbers(SQUASHED, commit.subject()).collect();
        let merge = history.iter().find(|it| it.parents.get(1) == Some(&commit.hash));
        let pull_request = self.pull_requests.iter().find(|it| {
            let commits = it.commits.as_deref().unwrap_or_default();
            let is_last = it.head_ref_oid.as_ref() == Some(&commit.hash)
                || merge.is_some_and(|merge| it.merge_commit["oid"] == *merge.hash);
            let is_part = is_last || commits.iter().any(|it| it["oid"] == *commit.hash);
            squashed.contains(&it.number)
                || it.merge_commit["oid"] == *commit.hash
                || (is_part && commits.len() <= MAX_COMMITS)
        });
        let mut closed: Vec<u64> = numbers(CLOSES, &commit.message).chain(squashed).collect();
        if let Some(Thread { body, closing_issues_references: references, .. }) = pull_request {
            closed.extend(references.iter().flatten().filter_map(|it| it["number"].as_u64()));
            closed.extend(numbers(CLOSES, body.as_deref().unwrap_or_default()));
        }
        let issue = closed.iter().find_map(|number| self.issues.iter().find(|it| it.number == *number));
        Discussion { pull_request, issue }
    }
}

impl Discussion<'_> {
    /// The pull request's, which may say how as a commit's subject may.
    pub fn title(&self) -> Option<&str> {
        self.pull_request?.title.as_deref()
    }

    /// What is wrong or wanted, less all that tells of the remedy, names one of the fix's `paths`, or `gives_away` the fix.
    pub fn report(&self, paths: &[&str], gives_away: impl Fn(&str) -> bool) -> Option<String> {
        let [heading, symptom, remedy_heading, remedy] =
            [HEADING, SYMPTOM_HEADING, REMEDY_HEADING, REMEDY].map(|pattern| Regex::new(pattern).ok());
        let is = |pattern: &Option<Regex>, text: &str| pattern.as_ref().is_none_or(|it| it.is_match(text));
        let thread = self.issue.or(self.pull_request)?;
        let title = self.issue.and_then(|it| it.title.as_deref()).unwrap_or_default();
        let body = text::unix_lines(&format!("{title}\n\n{}", thread.body.as_deref().unwrap_or_default()));
        let body = Regex::new(r"(?s)<!--.*?(?:-->|\z)").ok()?.replace_all(&body, "");

        let (mut kept, mut is_open, mut follows_remedy) = (Vec::new(), self.issue.is_some(), false);
        for block in blocks(&body, |line| is(&heading, line)) {
            if is(&heading, &block) {
                is_open = !is(&remedy_heading, &block) && (self.issue.is_some() || is(&symptom, &block));
                follows_remedy = false;
                continue;
            }
            let is_code = block.starts_with(['`', '~', ' ', '\t']);
            let tells = if is_code {
                let starts = |start: &str| block.lines().any(|line| line.starts_with(start));
                follows_remedy || starts("```diff") || starts("@@ ") || (starts("+") && starts("-"))
            } else {
                let names_file = |path: &&str| block.contains(path.rsplit('/').next().unwrap_or(path));
                follows_remedy = is(&remedy, &block) || paths.iter().any(names_file);
                follows_remedy
            };
            if is_open && !tells && !gives_away(&block) {
                kept.push(block);
            }
        }
        // Whole blocks, so that no fence is left open.
        let mut room = REPORT_CHARS;
        kept.retain(|block| room.checked_sub(block.len()).inspect(|left| room = *left).is_some());
        (!kept.is_empty()).then(|| text::printable(&kept.join("\n\n")))
    }
}

/// The paragraphs, headings and fenced blocks of Markdown.
fn blocks(markdown: &str, is_heading: impl Fn(&str) -> bool) -> Vec<String> {
    let (mut blocks, mut fence) = (vec![String::new()], None);
    for line in markdown.lines() {
        let mark = ["```", "~~~"].into_iter().find(|mark| line.trim_start().starts_with(mark));
        let is_alone = fence.is_none() && (line.trim().is_empty() || is_heading(line));
        let (opens, closes) = (fence.is_none() && mark.is_some(), fence.is_some() && fence == mark);
        blocks.extend((is_alone || opens).then(String::new));
        blocks.last_mut().into_iter().for_each(|block| block.extend([line, "\n"]));
        blocks.extend((is_alone || closes).then(String::new));
        fence = if opens { mark } else { fence.filter(|_| !closes) };
    }
    blocks.last_mut().zip(fence).into_iter().for_each(|(block, fence)| block.push_str(fence));
    blocks.into_iter().map(|block| block.trim_end().to_owned()).filter(|block| !block.is_empty()).collect()
}

/// A file holds lists of them, or single ones, end to end.
fn threads(path: &Path, command: &str) -> Result<Vec<Thread>, InputError> {
    let refuse =
        |problem: String| InputError::new(problem, format!("Save what `{command}` prints.")).in_file(path);
    if path.metadata().is_ok_and(|it| it.len() > MAX_FILE_BYTES) {
        return Err(refuse(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let (text, mut threads) = (decode::read(path)?, Vec::new());
    if text.trim().is_empty() {
        return Err(refuse("it is empty".to_owned()));
    }
    for value in serde_json::Deserializer::from_str(&text).into_iter() {
        let items = match value.map_err(|error| refuse(format!("it is not whole JSON: {error}")))? {
            Value::Array(items) => items,
            item => vec![item],
        };
        for item in items {
            let fault = |what: &str| refuse(format!("entry {} {what}", threads.len() + 1));
            if item.get("title").or(item.get("body")).is_none() {
                return Err(fault("has no `title` and no `body`"));
            }
            let thread =
                serde_json::from_value(item).map_err(|error| fault(&format!("cannot be read: {error}")))?;
            threads.push(thread);
        }
    }
    Ok(threads)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn thread(body: &str) -> Thread {
        serde_json::from_value(json!({"number": 1, "title": "Mean crashes", "body": body})).unwrap()
    }

    #[test]
    fn an_issue_keeps_its_symptoms_and_loses_its_remedies() {
        let issue = thread(
            "<!-- Describe it -->\r\nIt raises on an empty list:\r\n```python\r\n# Try it\r\n\r\nmean([])\r\n```\r\n\
             This could be fixed like so:\n```\nif not values: return 0\n```\n\nSee stats.py.\n\nIs item_count zero?\n\
             ### Expected\nZero.\n```diff\n- a\n```\n**Possible solution**\nReturn early.\n## Version\n```\n1.0",
        );
        let discussion = Discussion { issue: Some(&issue), pull_request: None };
        assert_eq!(
            discussion.report(&["src/stats.py"], |text| text.contains("item_count")).unwrap(),
            "Mean crashes\n\nIt raises on an empty list:\n\n```python\n# Try it\n\nmean([])\n```\n\nZero.\n\n```\n1.0\n```"
        );
    }

    #[test]
    fn a_pull_request_gives_only_what_stands_under_a_heading_of_symptoms() {
        let report =
            |body| Discussion { pull_request: Some(&thread(body)), issue: None }.report(&[], |_| false);
        assert_eq!(
            report("Returns early.\n## Problem\nIt raises.\n## Summary\nA guard.").unwrap(),
            "It raises."
        );
        assert_eq!(report("Returns early."), None);
    }
}
