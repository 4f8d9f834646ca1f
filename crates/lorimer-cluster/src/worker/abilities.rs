//! What this machine can run.

use std::collections::BTreeSet;
use std::path::Path;

use lorimer_core::InputError;
use lorimer_core::config::ContainerEngine;
use lorimer_runtime::clis::{Cli, Program};
use lorimer_sandbox::Choice;
use lorimer_sandbox::container::Engine;

use super::Offer;
use super::replica::Replica;
use crate::roster::{Notice, Place};

const CLIS: [Cli; 3] = [Cli::Codex, Cli::Claude, Cli::Opencode];

/// The sandboxes, container engines, agent CLIs and local models of this machine.
pub struct Abilities {
    sandbox: &'static str,
    no_sandbox: bool,
    engines: Vec<&'static str>,
    clis: Vec<&'static str>,
    local_models: BTreeSet<String>,
}

impl Abilities {
    /// Call it before any thread is started.
    pub async fn find(offer: &Offer) -> Self {
        let mut engines = Vec::new();
        for name in ["podman", "docker"].into_iter().filter(|_| !offer.no_containers) {
            engines.extend(Engine::find(&[name]).await.map(|engine| engine.name));
        }
        if engines.is_empty() {
            lorimer_sandbox::allow_overlays();
        }
        let sandbox = lorimer_sandbox::open(if offer.no_sandbox { Choice::None } else { Choice::Auto });
        let is_installed =
            |name: &&str| lorimer_sandbox::toolchain(&[(*name).to_owned()], Path::new("/")).is_ok();
        let named = offer.local_models.iter().map(|name| name.trim_start_matches("local/").to_owned());
        Self {
            sandbox: sandbox.map_or("none", |sandbox| sandbox.name()),
            clis: CLIS.map(Cli::name).into_iter().filter(is_installed).collect(),
            local_models: named.chain(lorimer_gateway::cached_models()).collect(),
            no_sandbox: offer.no_sandbox,
            engines,
        }
    }

    pub fn describe(&self) -> Vec<String> {
        let list = |kind: &str, names: &[&str]| match names {
            [] => format!("no {kind}"),
            names => format!("{kind} ({})", names.join(" and ")),
        };
        let models: Vec<&str> = self.local_models.iter().map(String::as_str).collect();
        vec![
            list("sandbox", &Vec::from_iter((self.sandbox != "none").then_some(self.sandbox))),
            list("containers", &self.engines),
            list("agent CLIs", &self.clis),
            list("local models", &models),
        ]
    }

    pub fn check_model(&self, name: &str) -> Result<(), InputError> {
        if self.local_models.contains(name) {
            return Ok(());
        }
        let remedy = format!("Start it with --local-model {name}, and it downloads that.");
        Err(InputError::new(format!("it lacks the local model {name}"), remedy))
    }

    pub fn check(&self, notice: &Notice, replica: &Replica) -> Result<(), InputError> {
        let isolation = replica.runtime.isolation();
        let engines: &[&str] = match isolation.config().sandbox.containers {
            Some(ContainerEngine::Podman) => &["podman"],
            Some(ContainerEngine::Docker) => &["docker"],
            None => &["podman", "docker"],
        };
        match notice.place {
            Place::Container if !engines.iter().any(|engine| self.engines.contains(engine)) => {
                let remedy =
                    format!("Install {} there, and start it without --no-containers.", engines.join(" or "));
                return Err(InputError::new("it runs no containers, and the tasks need them", remedy));
            }
            Place::Bubblewrap if isolation.sandbox()?.name() != "bubblewrap" => {
                return Err(InputError::new(
                    "it has no bubblewrap, which task folders need",
                    "Install that there.",
                ));
            }
            _ => {}
        }
        if let Some((name, build)) = &notice.cli
            && let Some(cli) = CLIS.into_iter().find(|cli| cli.name() == name)
        {
            // The archive files each rollout under the build that made it.
            if Program::find(cli, isolation)?.id != *build {
                let problem = format!("its {} is another build than the command's", cli.title());
                return Err(InputError::new(
                    problem,
                    "Install the same version, for the same platform, on both.",
                ));
            }
        }
        if notice.runs_code {
            isolation.sandbox()?;
            if self.no_sandbox && !notice.no_sandbox {
                let remedy = "Start it without --no-sandbox, or give the command that flag too.";
                return Err(InputError::new("it would run the harness's code with no sandbox", remedy));
            }
        }
        Ok(())
    }
}
