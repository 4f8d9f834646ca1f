//! Reads transcripts into the archive, and keeps those that editors may read.

use std::collections::BTreeMap;

use lorimer_archive::{Archive, Novelty};
use lorimer_core::Digest;
use lorimer_transcripts::{Format, Found, Transcript};
use serde::Serialize;

use super::screen::Screen;
use crate::{EngineError, Project};

/// Transcripts are stored together until they are this large.
const BATCH_BYTES: usize = 8 << 20;

/// How many transcripts were new, already known or withheld.
#[derive(Default, Serialize)]
pub struct Imports {
    pub imported: usize,
    /// The same, by format.
    pub formats: BTreeMap<Format, usize>,
    /// Sessions that had grown, and replaced their older copies.
    pub updated: usize,
    /// Those that the archive held already.
    pub known: usize,
    /// The sources of those that hold a test task, and were left out.
    pub withheld: Vec<String>,
    /// The files and lines that could not be read.
    pub warnings: Vec<String>,
}

/// What has been read and is not yet stored.
#[derive(Default)]
struct Batch {
    transcripts: Vec<Transcript>,
    stamps: Vec<(Digest, usize)>,
    bytes: usize,
}

/// With no project there is no test split yet. Imports are screened again before an editor sees them.
pub fn import(project: Option<&Project>, archive: &Archive, found: Found) -> Result<Imports, EngineError> {
    let (mut imports, mut batch, mut unreadable) = (Imports::default(), Batch::default(), found.unreadable);
    let screen = project.map(Screen::new);
    for input in &found.inputs {
        let stamp = input.stamp();
        if let Some(known) = archive.imports_stamped(stamp)? {
            imports.known += known;
            continue;
        }
        let (mut kept, withheld) = (0, imports.withheld.len());
        let problems = input.read(|transcript| {
            if screen.as_ref().is_some_and(|screen| screen.catches(&transcript)) {
                imports.withheld.push(transcript.source);
                return Ok(());
            }
            kept += 1;
            batch.bytes += transcript.size();
            batch.transcripts.push(transcript);
            if batch.bytes > BATCH_BYTES { batch.store(archive, &mut imports) } else { Ok(()) }
        })?;
        // Any other is read again next time, when the split may be another, and its faults are named again.
        if problems.is_empty() && imports.withheld.len() == withheld {
            batch.stamps.push((stamp, kept));
        }
        unreadable.extend(problems);
    }
    batch.store(archive, &mut imports)?;
    imports.warnings = unreadable.iter().map(ToString::to_string).collect();
    Ok(imports)
}

impl Batch {
    fn store(&mut self, archive: &Archive, imports: &mut Imports) -> Result<(), EngineError> {
        let Self { transcripts, stamps, .. } = std::mem::take(self);
        for (novelty, transcript) in archive.put_imports(&transcripts, &stamps)?.into_iter().zip(transcripts)
        {
            match novelty {
                Novelty::New => {
                    imports.imported += 1;
                    *imports.formats.entry(transcript.format).or_default() += 1;
                }
                Novelty::Grown => imports.updated += 1,
                Novelty::Known => imports.known += 1,
            }
        }
        Ok(())
    }
}
