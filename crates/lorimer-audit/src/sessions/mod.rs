//! What can be found from transcripts, with no model. Each is read once, and only a summary of it is kept.

mod belonging;
mod events;
mod failures;
mod searches;
mod unopened;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use lorimer_core::Digest;
use lorimer_core::atif::Source;
use lorimer_core::config::Config;
use lorimer_core::text::{clip, count, one_line};
use lorimer_runtime::clis::Cli;
use lorimer_transcripts::{Format, Transcript, calls};
use serde::{Deserialize, Serialize};

use self::belonging::{Belonging, Judge};
use self::events::Prices;
use crate::agent_files::{AgentFiles, Role};
use crate::edit::{Action, Edit, contains_whole};
use crate::finding::{Evidence, Finding};
use crate::model::{self, Excerpt};
use crate::tree::Tree;

/// What happens in this many sessions is a habit.
const HABIT: usize = 3;
/// Of one kind of habit, only the costliest are reported.
const MAX_OF_A_KIND: usize = 10;
/// The most sessions that one finding cites.
pub(crate) const MAX_EVIDENCE: usize = 20;
const MAX_MESSAGES: usize = 40;
const MESSAGE_CHARS: usize = 1000;
const QUOTE_CHARS: usize = 200;

/// How many transcripts were read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionCounts {
    pub read: usize,
    /// Those that were left out, since they ran in another repository.
    pub elsewhere: usize,
}

/// The sessions of this repository, the newest first.
pub(crate) struct Sessions {
    pub all: Vec<Session>,
    pub counts: SessionCounts,
}

/// What is kept of one transcript.
pub(crate) struct Session {
    id: Digest,
    size: usize,
    source: String,
    name: String,
    started: Option<String>,
    pub cli: Option<Cli>,
    /// What people wrote, each with its step.
    messages: Vec<(usize, String)>,
    /// The step in which the agent first acts.
    first_reply: usize,
    /// Kept for the newest sessions, if a model is to read them.
    pub excerpt: Option<Excerpt>,
    failures: Vec<failures::Failure>,
    /// The keys of the commands that worked.
    working: BTreeSet<String>,
    hunts: Vec<searches::Hunt>,
    skills: BTreeSet<String>,
    carrying: unopened::Carrying,
}

/// A step of a session, or of one of its sub-agents.
#[derive(Clone)]
struct Place {
    sub_agent: Option<String>,
    step: usize,
}

pub(crate) struct Reader<'a> {
    tree: &'a Tree,
    judge: Option<Judge<'a>>,
    prices: Prices,
    keeps_excerpts: bool,
    sessions: HashMap<Digest, (Belonging, Session)>,
    elsewhere: BTreeSet<Digest>,
    with_excerpts: BTreeSet<(Belonging, Option<String>, Digest)>,
}

impl<'a> Reader<'a> {
    /// A harness folder's sessions may have run anywhere. `configs` may give the prices of models.
    pub fn new<'c>(
        tree: &'a Tree,
        is_harness: bool,
        configs: impl Iterator<Item = &'c Config>,
        keeps_excerpts: bool,
    ) -> Self {
        let (judge, prices) = ((!is_harness).then(|| Judge::new(tree)), Prices::new(configs));
        let (sessions, elsewhere, with_excerpts) = Default::default();
        Self { tree, judge, prices, keeps_excerpts, sessions, elsewhere, with_excerpts }
    }

    pub fn take(&mut self, transcript: &Transcript) {
        let (id, size) = (transcript.id, transcript.size());
        if self.sessions.get(&id).is_some_and(|(_, known)| known.size >= size) {
            return;
        }
        let belonging = self.judge.as_mut().map_or(Belonging::Here, |judge| judge.of(transcript));
        if belonging == Belonging::Elsewhere {
            self.elsewhere.insert(id);
            return;
        }
        let mut session = self.summarize(transcript, size);
        if self.keeps_excerpts && transcript.format != Format::Review {
            session.excerpt = Excerpt::of(&transcript.trajectory);
            self.with_excerpts
                .extend(session.excerpt.is_some().then(|| (belonging, session.started.clone(), id)));
        }
        self.sessions.insert(id, (belonging, session));
        if self.with_excerpts.len() > model::SESSIONS_READ
            && let Some((.., oldest)) = self.with_excerpts.pop_first()
        {
            self.sessions.entry(oldest).and_modify(|(_, session)| session.excerpt = None);
        }
    }

    fn summarize(&mut self, transcript: &Transcript, size: usize) -> Session {
        let message = |(place, step): (usize, &lorimer_core::atif::Step)| {
            (place + 1, clip(&step.message, MESSAGE_CHARS).into_owned())
        };
        let mut session = Session {
            id: transcript.id,
            size,
            source: transcript.source.clone(),
            name: transcript.trajectory.session_id.clone().unwrap_or_else(|| transcript.id.short()),
            started: transcript.started.clone(),
            cli: cli_of(transcript),
            messages: transcript.user_turns().take(MAX_MESSAGES).map(message).collect(),
            first_reply: transcript
                .trajectory
                .steps
                .iter()
                .take_while(|it| it.source != Source::Agent)
                .count()
                + 1,
            excerpt: None,
            failures: Vec::new(),
            working: BTreeSet::new(),
            hunts: Vec::new(),
            skills: BTreeSet::new(),
            carrying: unopened::Carrying::of(&transcript.trajectory, &mut self.prices),
        };
        let asked = transcript
            .user_turns()
            .map(|(_, step)| step.message.to_lowercase())
            .collect::<Vec<_>>()
            .join("\n");
        for (place, agent) in transcript.agents().into_iter().enumerate() {
            let sub_agent = (place > 0)
                .then(|| agent.trajectory_id.clone().unwrap_or_else(|| format!("sub-agent {place}")));
            let events = events::of(agent, sub_agent, &mut self.prices);
            session.failures.extend(failures::in_events(&events));
            session.working.extend(failures::working(&events));
            session.hunts.extend(searches::in_events(
                &events,
                &asked,
                transcript.folder.as_deref(),
                self.tree,
            ));
            for step in &agent.steps {
                session.skills.extend(step.tool_calls.iter().flat_map(calls::skills));
                session.skills.extend(calls::skill_given(step).map(str::to_owned));
                let called = step.message.strip_prefix(['/', '$']).filter(|_| step.source == Source::User);
                session.skills.extend(called.and_then(|it| it.split_whitespace().next()).map(str::to_owned));
            }
        }
        session
    }

    /// Sessions that nothing places count only if none is known to be this repository's.
    pub fn finish(self, warnings: &mut Vec<String>) -> Sessions {
        let is_any_here = self.sessions.values().any(|(belonging, _)| *belonging == Belonging::Here);
        let (doubtful, sure): (Vec<_>, Vec<_>) =
            self.sessions.into_values().partition(|it| it.0 == Belonging::Doubtful);
        let mut elsewhere = self.elsewhere.len();
        let mut all: Vec<Session> = sure.into_iter().map(|(_, session)| session).collect();
        if is_any_here {
            elsewhere += doubtful.len();
        } else if !doubtful.is_empty() {
            let number = count(doubtful.len(), "transcript");
            warnings.push(format!(
                "nothing in {number} shows which repository they are of, so they are taken as this one's"
            ));
            all.extend(doubtful.into_iter().map(|(_, session)| session));
        }
        all.sort_by(|a, b| (&b.started, &a.source, a.id).cmp(&(&a.started, &b.source, b.id)));
        Sessions { counts: SessionCounts { read: all.len(), elsewhere }, all }
    }
}

fn cli_of(transcript: &Transcript) -> Option<Cli> {
    let agent = transcript.trajectory.agent.name.to_lowercase();
    match transcript.format {
        Format::ClaudeCode => Some(Cli::Claude),
        Format::Codex => Some(Cli::Codex),
        Format::OpenCode => Some(Cli::Opencode),
        _ => [Cli::Claude, Cli::Codex, Cli::Opencode].into_iter().find(|cli| agent.starts_with(cli.name())),
    }
}

impl Session {
    /// What people wrote once the agent had begun, each with its step.
    pub fn follow_ups(&self) -> &[(usize, String)] {
        &self.messages[self.messages.partition_point(|(step, _)| *step < self.first_reply)..]
    }

    pub fn cite(&self, step: usize, words: &str) -> Evidence {
        self.cite_at(&Place { sub_agent: None, step }, words)
    }

    fn cite_at(&self, place: &Place, words: &str) -> Evidence {
        let session =
            place.sub_agent.as_ref().map_or(self.name.clone(), |inner| format!("{} > {inner}", self.name));
        let quote = one_line(words, QUOTE_CHARS);
        Evidence {
            file: self.source.clone(),
            line: None,
            session: Some(session),
            step: Some(place.step),
            quote,
        }
    }
}

impl Sessions {
    pub fn ids(&self) -> Vec<(Digest, usize)> {
        self.all.iter().map(|session| (session.id, session.size)).collect()
    }

    /// What people wrote in the sessions that the edits of these findings cite.
    pub fn requests_behind(&self, own: &[Finding], models: &[Finding]) -> Vec<String> {
        let evidence = own.iter().chain(models).filter(|it| !it.edits.is_empty()).flat_map(|it| &it.evidence);
        let cited: BTreeSet<&str> =
            evidence.filter_map(|it| it.session.as_deref()?.split(" > ").next()).collect();
        let sessions = self.all.iter().filter(|session| cited.contains(session.name.as_str()));
        sessions.flat_map(|session| &session.messages).map(|(_, text)| text.clone()).collect()
    }
}

pub(crate) fn check(tree: &Tree, files: &AgentFiles, sessions: &Sessions) -> Vec<Finding> {
    let costliest = |mut findings: Vec<Finding>| {
        crate::finding::rank(&mut findings);
        findings.truncate(MAX_OF_A_KIND);
        findings
    };
    let habits = [failures::check(files, &sessions.all), searches::check(tree, files, &sessions.all)];
    habits.into_iter().flat_map(costliest).chain(unopened::check(tree, files, &sessions.all)).collect()
}

/// The value that comes up most often, with how often.
fn commonest<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<(T, usize)> {
    let mut counts = BTreeMap::new();
    values.into_iter().for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().rev().max_by_key(|(_, times)| *times)
}

/// Adds `item` to the instructions that most of these sessions were sent, unless those already have `gist`.
pub(crate) fn addition<'a>(
    files: &AgentFiles,
    sessions: impl IntoIterator<Item = &'a Session>,
    (heading, item): (&str, String),
    gist: &[&str],
) -> Option<Edit> {
    let reader = commonest(sessions.into_iter().filter_map(|it| Some(it.cli?.name()))).map(|(name, _)| name);
    let home = files.home_for(reader);
    let says = |text: &str| text.lines().any(|line| gist.iter().all(|words| contains_whole(line, words)));
    let is_said = files.of_role(Role::Instructions).any(|it| it.path == home && says(&it.text));
    // Text from a transcript must stay text: outside code, `@path` would import a file.
    let imports = item.split('`').step_by(2).any(|prose| prose.contains('@') || prose.contains("<!--"));
    let is_plain = !imports
        && item.matches('`').count().is_multiple_of(2)
        && !item.contains("[redacted]")
        && !item.contains(char::is_control);
    (is_plain && !is_said).then(|| Edit::new(&home, Action::Append { heading: heading.to_owned(), item }))
}
