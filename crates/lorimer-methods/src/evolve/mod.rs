//! HarnessX's AEGIS: each round reads the traces, proposes edits with manifests, and ships one that passes the gates.

mod attribute;
mod critic;
mod digester;
mod evolver;
mod gates;
mod history;
mod measure;
mod planner;
pub mod seesaw;
mod ship;
mod structure;
pub mod variants;
mod weights;

use lorimer_core::config::{Config, EditorKind, ViewLevel};
use lorimer_core::text::{self, count};
use lorimer_core::{Digest, InputError};
use lorimer_engine::contest::{Closed, Contest, Ending, Rules};
use lorimer_engine::editor::{self, Editor, edits_by_model};
use lorimer_engine::evolution::{Alarm, EvolveFindings, Fault, Pathology, Role, Round, Stage};
use lorimer_engine::report::Report;
use lorimer_engine::{Engine, EngineError, Options, Project};
use serde::{Deserialize, Serialize};

pub use self::weights::CoEvolution;

const ROUNDS: u32 = 15;

/// What makes two evolutions the same run. The archive stores it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub rules: Rules,
    /// In each round.
    pub candidates: usize,
    /// The most that may be in service at once.
    pub variants: usize,
    /// The paper's rules for the seesaw and for rolling back.
    pub published: bool,
    /// The Evolver works with no Digester, Planner or Critic.
    pub single_agent: bool,
    /// Ship every survivor whose buckets and files are its own, each on top of the last.
    pub ship_all: bool,
    /// Train the model too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub co_evolve: Option<CoEvolution>,
}

/// Changing anything but `settings` goes on with the same run.
pub struct Evolve {
    pub settings: Settings,
    pub rounds: Option<u32>,
    /// This many idle rounds running end it.
    pub patience: u32,
    pub approval: Approval,
    /// Turn down the edit that awaits approval.
    pub decline: bool,
}

/// Which edits wait for a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Approval {
    None,
    /// Those that change more than prompts, or that name tasks at risk.
    Risky,
    All,
}

/// One run's rounds, as far as they have come.
struct Evolution<'e, 'a> {
    plan: &'e Evolve,
    engine: &'a Engine,
    contest: &'e mut Contest<'a>,
    /// Those that are done, from round 0.
    past: Vec<Round>,
    round: Round,
    /// By task.
    cluster_of: Vec<usize>,
}

impl Evolve {
    pub async fn run(
        self,
        project: Project,
        options: Options,
    ) -> Result<Report<EvolveFindings>, EngineError> {
        #[derive(Serialize)]
        struct Identity<'a> {
            #[serde(flatten)]
            settings: &'a Settings,
            editor: Digest,
        }
        check(&project.config)?;
        let co_evolve = self.settings.co_evolve.as_ref();
        co_evolve.map(|it| it.model(&project.config)).transpose()?;
        if co_evolve.is_some() && self.last_round(&project.config) > weights::MAX_ROUNDS {
            let problem = format!("a co-evolution can have at most {} rounds", weights::MAX_ROUNDS);
            return Err(InputError::new(problem, "Lower --iterations.").into());
        }
        let skill = evolver::own_skill(&project.config)?.unwrap_or_default();
        let editor = Digest::of([&editor::identity(&project.config).0[..], skill.as_bytes()]);
        let engine =
            Engine::open(project, "evolve", &Identity { settings: &self.settings, editor }, options)?;
        let config = &engine.project.config;
        if self.settings.variants > 1 && !config.include.is_empty() {
            engine.warn("`apply` can write a set of variants only if `include` holds \"/variants.toml\" and \"/variants/\"");
        }
        // The contest expects half an evaluation for each candidate, and here each gets a whole one.
        let planned = 2 * u64::from(self.last_round(config)) * self.settings.candidates as u64;
        let mut editor = Editor::new(&engine)?;
        let mut contest = Contest::new(&engine, self.settings.rules.clone(), Some(planned))?;
        let evolved = async {
            if let Some(co_evolve) = co_evolve {
                co_evolve.ready(&engine).await?;
            }
            contest.begin(None).await?;
            self.evolve(&engine, &mut contest, &mut editor).await
        };
        let evolved = evolved.await;
        let Closed { mut findings, ended, halt } = contest.close(evolved, false).await?;
        let (rounds, trials) = (contest.rounds()?, self.settings.rules.trials);
        findings.iterations =
            rounds.iter().filter(|round| round.stage == Stage::Done && round.number > 0).count() as u32;
        let stand_ins = [Role::Digester, Role::Planner, Role::Critic];
        let stand_ins = if self.has_judges(config) { Vec::new() } else { stand_ins.into() };
        let training = co_evolve.map(|it| it.findings(&engine, &contest)).transpose()?;
        let findings = EvolveFindings::new(findings, &rounds, trials, stand_ins, engine.spent()?.1);
        engine.conclude(EvolveFindings { training, ..findings }, ended, halt)
    }

    /// Evolves the leader of a contest that has begun, or goes on doing so. What it leaves in service is the leader.
    pub async fn evolve<'a>(
        &self,
        engine: &'a Engine,
        contest: &mut Contest<'a>,
        editor: &mut Editor<'_>,
    ) -> Result<Ending, EngineError> {
        check(&engine.project.config)?;
        let mut it = Evolution::resume(self, engine, contest).await?;
        loop {
            let (number, stage) = (it.round.number, it.round.stage);
            let (role, doing) = match stage {
                Stage::Digest => (Some(Role::Digester), "reading traces"),
                Stage::Plan => (Some(Role::Planner), "planning"),
                Stage::Evolve => (Some(Role::Evolver), "editing"),
                Stage::Criticise => (Some(Role::Critic), "reviewing"),
                Stage::Gate => (None, "at the gates"),
                Stage::Attribute => (None, "checking what shipped"),
                Stage::Done => {
                    it.train().await?;
                    let idle = it
                        .past
                        .iter()
                        .chain([&it.round])
                        .rev()
                        .take_while(|it| it.number > 0 && it.is_idle())
                        .count();
                    // A person who edits the folder again after a turn is asking for another round.
                    if it.round.turns == 0 || !editor.has_new_edits(it.contest, self.settings.candidates) {
                        if number >= self.last_round(&engine.project.config) {
                            return Ok(Ending::Complete);
                        } else if idle >= self.patience as usize {
                            let rounds = count(self.patience, "round");
                            return Ok(Ending::Early(format!(
                                "{rounds} running shipped nothing (--patience N goes on)"
                            )));
                        }
                    }
                    it.open_round().await?;
                    continue;
                }
            };
            engine.progress().stage(&format!("Round {number}: {doing}"));
            let done = match stage {
                Stage::Digest => it.digest().await,
                Stage::Plan => it.make_plan().await,
                Stage::Evolve => it.edit(editor).await,
                Stage::Criticise => it.criticise().await,
                Stage::Gate => it.gate().await,
                Stage::Attribute | Stage::Done => it.attribute().await,
            };
            let saved = role.map_or(Ok(()), |role| it.charge(role)).and_then(|()| it.save());
            done.and(saved)?;
        }
    }

    fn last_round(&self, config: &Config) -> u32 {
        self.rounds.unwrap_or(if config.editor.kind == EditorKind::Manual { 1 } else { ROUNDS })
    }

    /// Whether a model plays the Digester, the Planner and the Critic.
    fn has_judges(&self, config: &Config) -> bool {
        !self.settings.single_agent && editor::reader(config).is_some()
    }
}

fn check(config: &Config) -> Result<(), InputError> {
    if config.editor.view == ViewLevel::Traces {
        return Ok(());
    }
    let problem = "`evolve` anchors each claim in a trace, and this view shows the editor none";
    Err(config.error("editor.view", problem, "Set view = \"traces\", or use `lorimer search`."))
}

/// Data for a prompt, in a fence that nothing inside it can close.
fn quoted(data: &impl Serialize) -> String {
    text::fence(&serde_json::to_string_pretty(data).unwrap_or_default())
}

impl Evolution<'_, '_> {
    fn config(&self) -> &Config {
        &self.engine.project.config
    }

    fn has_judges(&self) -> bool {
        self.plan.has_judges(self.config())
    }

    fn save(&mut self) -> Result<(), EngineError> {
        self.contest.save_round(&self.round, None)
    }

    /// Puts what the editor's model has cost since the last charge down to `role`.
    fn charge(&mut self, role: Role) -> Result<(), EngineError> {
        let now = self.engine.spent()?.0;
        let before = std::mem::replace(&mut self.round.billed, now);
        if now != before {
            *self.round.spend.entry(role).or_default() += now - before;
        }
        Ok(())
    }

    /// Ends the round with nothing shipped.
    fn rest(&mut self, reason: impl Into<String>) -> Result<(), EngineError> {
        let reason = reason.into();
        self.reject(|_| true, |_| reason.clone())?;
        self.note(&format!("no change: {reason}."));
        (self.round.no_op, self.round.stage) = (Some(reason), Stage::Done);
        self.watch_exploration();
        Ok(())
    }

    fn note(&self, text: &str) {
        self.engine.progress().note(&format!("Round {}: {}", self.round.number, text::one_line(text, 400)));
    }

    fn fault(&mut self, role: Role, problem: &str) {
        let problem = text::clip(problem, 2000).into_owned();
        self.engine.warn(format!(
            "the {}'s work could not be used: {}",
            role.name(),
            text::one_line(&problem, 200)
        ));
        self.round.faults.push(Fault { role, problem });
    }

    fn alarm(&mut self, pathology: Pathology, detail: String) {
        let alarm = Alarm { pathology, detail };
        if !self.past.iter().chain([&self.round]).any(|round| round.alarms.contains(&alarm)) {
            self.note(&format!("a sign of {}: {}.", pathology.name(), alarm.detail));
            self.round.alarms.push(alarm);
        }
    }
}
