//! The first gate: is the manifest complete, consistent with the changed files, and backed by real traces?

use std::collections::BTreeSet;

use lorimer_core::text;
use lorimer_engine::EngineError;
use lorimer_runtime::variants::FILE_NAME as VARIANTS_FILE;

use super::change::Change;
use super::{Bucket, Edit, Evolution, Manifest, edits_by_model};

impl Evolution<'_, '_> {
    /// All that is wrong with an edit's form, in words that its author can act on.
    pub(super) fn faults_of_form(&self, edit: &Edit) -> Result<Vec<String>, EngineError> {
        let (manifest, parent) = (&edit.manifest, self.parent().candidate);
        let (None, Some(harness)) = (&edit.unreadable, edit.harness) else {
            return Ok(edit.unreadable.clone().into_iter().collect());
        };
        let harness = self.engine.archive.harness(harness)?;
        let change = Change::between(&self.contest.harness(parent)?, &harness);
        let by_model = edits_by_model(self.config());
        let signed = manifest.attribution_signature.as_ref().is_some_and(|it| !it.marker.trim().is_empty());
        let missing = [
            ("bucket", manifest.bucket.is_empty() && !change.files.is_empty()),
            ("predicted_impact", manifest.predicted_impact.predicted().next().is_none()),
            ("evidence", manifest.evidence.is_empty()),
            ("root_cause", manifest.root_cause.trim().is_empty()),
            ("fix", manifest.fix.trim().is_empty()),
            ("safety", manifest.safety.trim().is_empty()),
            // A change of settings, or a removal, may leave no mark in a trace.
            ("attribution_signature", by_model && !signed && (change.signature.is_some() || change.has_code)),
            ("capability_evidence", by_model && change.has_code && manifest.capability_evidence.is_empty()),
        ];
        let mut faults: Vec<String> = missing
            .iter()
            .filter(|(_, missing)| *missing)
            .map(|(key, _)| format!("the manifest lacks `{key}`"))
            .collect();
        if harness.files().contains_key(VARIANTS_FILE) {
            faults.push(format!("it holds {VARIANTS_FILE}, which only code may write"));
        }
        faults.extend(faults_of_files(manifest, &change));
        let impact = &manifest.predicted_impact;
        let known: BTreeSet<String> = (0..self.cluster_of.len()).map(|task| self.name_of(task)).collect();
        let unknown = impact.predicted().chain(&impact.tasks_at_risk).find(|task| !known.contains(*task));
        faults.extend(unknown.map(|task| format!("there is no task `{}`", text::one_line(task, 40))));
        for anchor in &manifest.evidence {
            faults.extend(self.check_anchor(parent, anchor)?.err());
        }
        faults.extend(self.fault_of_descent(manifest));
        Ok(faults)
    }

    fn fault_of_descent(&self, manifest: &Manifest) -> Option<String> {
        let earlier = manifest.iterates_from.as_deref().filter(|id| !id.is_empty())?;
        let shipped = || self.earlier_edits().filter(|edit| edit.fate.stands());
        let shown = text::one_line(earlier, 40);
        if shipped().all(|edit| edit.id() != earlier) {
            return Some(format!(
                "`iterates_from` names {shown}, which is no earlier ship that still stands"
            ));
        }
        let later = shipped().find(|edit| edit.manifest.iterates_from.as_deref() == Some(earlier))?;
        Some(format!("`iterates_from` names {shown}, which {} has superseded", later.id()))
    }

    /// The fault, if an edit uses only barred buckets, or its round ignores the bucket that the Critic asked for.
    pub(super) fn fault_of_strategy(&self, manifest: &Manifest) -> Option<String> {
        let barred = self.barred();
        if manifest.derived || manifest.bucket.is_empty() {
            return None;
        } else if manifest.bucket.iter().all(|bucket| barred.contains(bucket)) {
            return Some(format!(
                "`{}` edits are barred, for missing their predictions",
                manifest.bucket[0].name()
            ));
        }
        let asked = self.last_review()?.explore_bucket.filter(|bucket| !barred.contains(bucket))?;
        let heeded =
            |it: &Edit| it.manifest.bucket.contains(&asked) || !it.manifest.infeasible.trim().is_empty();
        let fault = format!(
            "the Critic asked for a `{}` edit, and no candidate is one or says why not under `infeasible`",
            asked.name()
        );
        (!self.round.edits.iter().any(heeded)).then_some(fault)
    }
}

fn faults_of_files(manifest: &Manifest, change: &Change) -> Vec<String> {
    // An edit that changes nothing is rejected by the canonicalise gate.
    if change.files.is_empty() {
        return Vec::new();
    }
    let mut faults = Vec::new();
    let listed =
        |path: &str| manifest.file_changes.iter().find(|it| it.path.trim_start_matches("./") == path);
    for (file, may_be) in change.files.iter().zip(&change.may_be) {
        if listed(&file.path).is_none_or(|listed| listed.action != file.action) {
            faults.push(format!(
                "`file_changes` must list {} with the action {}",
                file.path,
                serde_json::json!(file.action)
            ));
        }
        if !manifest.bucket.is_empty() && !may_be.iter().any(|bucket| manifest.bucket.contains(bucket)) {
            faults.push(format!("it changes {}, so `bucket` must hold `{}`", file.path, may_be[0].name()));
        }
    }
    for file in &manifest.file_changes {
        if change.files.iter().all(|real| real.path != file.path.trim_start_matches("./")) {
            faults.push(format!(
                "`file_changes` lists {}, which is not changed",
                text::one_line(&file.path, 80)
            ));
        }
    }
    let unfounded = |bucket: &&Bucket| change.may_be.iter().all(|may_be| !may_be.contains(bucket));
    faults.extend(
        manifest
            .bucket
            .iter()
            .filter(unfounded)
            .map(|it| format!("no changed file is of the bucket `{}`", it.name())),
    );
    faults
}
