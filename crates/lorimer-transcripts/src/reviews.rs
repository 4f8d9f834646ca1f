//! Pull requests and their reviews, as `gh pr view --json`, `gh pr list --json` and `gh api` print them.
//!
//! A pull request is a conversation in which its author stands for the agent. Its title and description are the
//! request, and what other people say of it are the user's later turns.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use lorimer_core::atif::{Source, Step};
use serde_json::Value;

use crate::input::Out;
use crate::messages::{items, take, take_any, words};
use crate::steps::Steps;
use crate::transcript::time;

/// A comment is about the last lines of its hunk.
const HUNK_LINES: usize = 8;
/// `gh pr` does not mark bots as the API does.
const BOTS: [&str; 9] = [
    "github-actions",
    "dependabot",
    "codecov",
    "coderabbitai",
    "copilot-pull-request-reviewer",
    "gemini-code-assist",
    "chatgpt-codex-connector",
    "netlify",
    "vercel",
];

#[derive(Default)]
struct Pull {
    /// As `owner/name`.
    repository: Option<String>,
    source: String,
    /// Its own fields, if they were given, and not only comments on it.
    fields: Value,
    remarks: Vec<Remark>,
}

struct Remark {
    time: Option<String>,
    author: String,
    is_bot: bool,
    body: String,
    /// The file and the lines that it is about.
    code: Option<String>,
}

pub(crate) fn read(files: &[(PathBuf, String)], out: &mut Out) {
    // By number. One with no number is by itself.
    let mut pulls: BTreeMap<Result<u64, String>, Vec<Pull>> = BTreeMap::new();
    for (path, source) in files {
        out.each_record(path, |record, _| {
            // `gh api --paginate --slurp` prints a list of pages.
            for mut value in items(record.parse("what `gh` prints")?) {
                let links = ["pull_request_url", "html_url", "url"].map(|key| &value[key]);
                let link = links.into_iter().chain([&value["comments"][0]["url"]]).find_map(pull_of);
                // The comments on a repository's issues come with those on its pull requests.
                if link.is_none() && value["issue_url"].is_string() {
                    continue;
                }
                let (repository, number) = link.unzip();
                let number = number.or(value["number"].as_u64());
                let same =
                    pulls.entry(number.ok_or_else(|| format!("{source}:{}", record.line))).or_default();
                let is_it = |it: &Pull| {
                    repository.is_none() || it.repository.is_none() || it.repository == repository
                };
                let place = same.iter().position(is_it).unwrap_or_else(|| {
                    same.push(Pull { source: source.clone(), ..Pull::default() });
                    same.len() - 1
                });
                let pull = &mut same[place];
                pull.repository = pull.repository.take().or(repository);
                let lists = ["reviews", "latestReviews", "comments"].map(|key| take(&mut value, key));
                if value["title"].is_string() || lists.iter().any(Value::is_array) {
                    pull.remarks.extend(lists.into_iter().flat_map(items).filter_map(remark));
                    pull.describe(value, source);
                } else {
                    pull.remarks.extend(remark(value));
                }
            }
            Ok(())
        });
    }
    for (number, same) in pulls {
        let name = number.map(|number| format!("#{number}"));
        same.into_iter().for_each(|pull| pull.emit(name.as_ref().unwrap_or_else(|place| place), out));
    }
}

/// The repository and the number in a pull request's address, on the web or in the API.
fn pull_of(link: &Value) -> Option<(String, u64)> {
    let link = link.as_str()?;
    let (before, after) = link.rsplit_once("/pull/").or(link.rsplit_once("/pulls/"))?;
    let mut parts = before.rsplit('/');
    let (name, owner) = (parts.next()?, parts.next()?);
    Some((format!("{owner}/{name}"), after.split(['#', '/']).next()?.parse().ok()?))
}

fn remark(mut value: Value) -> Option<Remark> {
    let (body, person) = (words(take(&mut value, "body")), take_any(&mut value, &["author", "user"]));
    let author = person["login"].as_str().unwrap_or_default();
    let code = value["path"].as_str().map(|path| {
        let lines: Vec<&str> = value["diff_hunk"].as_str().unwrap_or_default().lines().collect();
        format!("{path}:\n{}", lines[lines.len().saturating_sub(HUNK_LINES)..].join("\n"))
    });
    (!body.trim().is_empty() && value["isMinimized"] != true).then(|| Remark {
        time: time(&take_any(&mut value, &["submittedAt", "createdAt", "submitted_at", "created_at"])),
        is_bot: person["type"] == "Bot"
            || person["is_bot"] == true
            || author.ends_with("[bot]")
            || BOTS.contains(&author),
        author: author.to_owned(),
        body: body.replace("\r\n", "\n").trim().to_owned(),
        code,
    })
}

impl Pull {
    /// Keeps the fields that say what was asked, by whom, and from where.
    fn describe(&mut self, mut value: Value, source: &str) {
        let person = take_any(&mut value, &["author", "user"]);
        let kept = [
            ("title", take(&mut value, "title")),
            ("body", take(&mut value, "body")),
            ("author", person["login"].clone()),
            ("started", take_any(&mut value, &["createdAt", "created_at"])),
            ("commit", value.get("baseRefOid").unwrap_or(&value["base"]["sha"]).clone()),
            ("branch", value.get("baseRefName").unwrap_or(&value["base"]["ref"]).clone()),
        ];
        kept.into_iter().filter(|(_, it)| !it.is_null()).for_each(|(key, it)| self.fields[key] = it);
        source.clone_into(&mut self.source);
    }

    fn emit(mut self, name: &str, out: &mut Out) {
        let text = |key: &str| self.fields[key].as_str().map(str::to_owned);
        let session = format!("{}{name}", self.repository.unwrap_or_default());
        let mut steps = Steps::new("pull request", &session, &format!("{} {name}", self.source));
        self.remarks.sort_by(|a, b| a.time.cmp(&b.time));
        (steps.about.commit, steps.about.branch) = (text("commit"), text("branch"));
        steps.about.started = time(&self.fields["started"]).or_else(|| self.remarks.first()?.time.clone());
        let mut say = |source, text: &str| steps.steps.push(Step::new(source, text));
        if let Some(title) = text("title") {
            say(
                Source::User,
                format!("{title}\n\n{}", text("body").unwrap_or_default()).replace("\r\n", "\n").trim(),
            );
        }
        say(Source::Agent, "[The pull request is opened.]");
        let (author, mut seen) = (text("author"), HashSet::new());
        for remark in self.remarks.iter().filter(|it| seen.insert((&it.time, &it.author, &it.body, &it.code)))
        {
            let source = match author.as_ref() == Some(&remark.author) {
                true => Source::Agent,
                false if remark.is_bot => Source::System,
                false => Source::User,
            };
            remark.code.iter().filter(|_| source != Source::Agent).for_each(|code| say(Source::Agent, code));
            say(source, &remark.body);
        }
        if steps.steps.len() > 1 {
            steps.emit(out);
        }
    }
}
