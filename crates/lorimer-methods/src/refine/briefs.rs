//! Fills in the prompts. Evidence is browsed and never pasted in, so no brief grows with the pool or the library.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use lorimer_core::text::{clip, fence};
use lorimer_core::{InputError, decode};
use lorimer_engine::EngineError;
use lorimer_engine::brief::render;
use minijinja::{Value, context};
use serde::{Deserialize, Serialize};

use super::evidence::Evidence;
use super::task_context::TaskContext;
use super::{Part, Settings};

const TASK_SHOWN: usize = 8000;
const MAX_PROFILE_BYTES: u64 = 64 << 10;

/// The user's description of each domain's work. The one under the empty name applies to every domain.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profiles(BTreeMap<String, String>);

impl Profiles {
    /// Reads one file for every domain, or a folder of `DOMAIN.md`.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let read = |path: &Path| {
            let metadata = path.metadata().map_err(|error| InputError::unreadable(path, &error))?;
            if !metadata.is_file() || metadata.len() > MAX_PROFILE_BYTES {
                return Err(
                    InputError::new("it is not a file of at most 64 KiB", "Shorten it.").in_file(path)
                );
            }
            Ok(decode::read(path)?.trim().to_owned())
        };
        let Ok(listed) = fs::read_dir(path) else { return Ok(Self([(String::new(), read(path)?)].into())) };
        let files =
            listed.flatten().map(|entry| entry.path()).filter(|file| file.extension() == Some("md".as_ref()));
        let named = files
            .map(|file| Ok((file.file_stem().unwrap_or_default().to_string_lossy().into(), read(&file)?)));
        named.collect::<Result<_, _>>().map(Self)
    }
}

impl Settings {
    pub(super) fn brief(
        &self,
        task_context: &TaskContext<'_>,
        template: &str,
        values: Value,
    ) -> Result<String, EngineError> {
        let Profiles(profiles) = &self.profiles;
        let shared = context! {
            task => fence(&clip(&task_context.task().input, TASK_SHOWN)),
            sources => task_context.has_sources(),
            profile => profiles.get(task_context.domain()).or(profiles.get("")),
            probes => !self.without.probes,
            roles => task_context.roles(),
        };
        render(template, context! { ..values, ..shared })
    }

    pub(super) fn editing_brief(
        &self,
        task_context: &TaskContext<'_>,
        label: &str,
        part: Part,
        evidence: &Evidence<'_>,
    ) -> Result<String, EngineError> {
        let values = context! {
            label,
            part,
            library => evidence.library,
            references => !evidence.references.is_empty(),
            pool => !evidence.pool.is_empty(),
            later => evidence.round > 1,
        };
        self.brief(task_context, concat!(include_str!("editor.md"), include_str!("components.md")), values)
    }
}
