//! Imported trajectories in an editor's view. Whatever they say stays inside a fence.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use lorimer_archive::{Imported, remove_path};
use lorimer_core::atif::{Source, Trajectory};
use lorimer_core::config::ViewLevel;
use lorimer_core::text::{clip, count, fence, one_line};
use serde_json::json;

use super::screen::Screen;
use crate::{Engine, EngineError};

/// The most characters shown of any one message or result.
const PIECE: usize = 50_000;

impl Engine {
    /// Whether an editor's view has imported trajectories, for its brief to say so.
    pub fn has_imports(&self) -> Result<bool, EngineError> {
        Ok(self.project.config.editor.view == ViewLevel::Traces && !self.archive.import_ids()?.is_empty())
    }

    /// Writes them afresh as `folder`. They are screened again, since the test split may have changed.
    pub fn show_imports(&self, folder: &Path) -> Result<(), EngineError> {
        remove_path(folder)?;
        if !self.has_imports()? {
            return Ok(());
        }
        fs::create_dir_all(folder)?;
        let (screen, mut withheld) = (Screen::new(&self.project), 0);
        let mut index = "file\tscore\tsteps\tagent\tasked\n".to_owned();
        for id in self.archive.import_ids()? {
            let Some(imported) = self.archive.import(id)? else { continue };
            if screen.catches(&imported) {
                withheld += 1;
                continue;
            }
            let (file, Trajectory { agent, steps, .. }) =
                (format!("{}.md", id.short()), &imported.trajectory);
            let score = imported.score.map(|score| score.to_string()).unwrap_or_default();
            // What an agent sends ahead of the task is mostly the same every time.
            let opening =
                steps.iter().take_while(|step| step.source != Source::Agent || step.is_copied_context);
            let asked = opening.filter(|step| step.source == Source::User).last();
            let asked = one_line(asked.map_or("", |step| &step.message), 160);
            let _ =
                writeln!(index, "{file}\t{score}\t{}\t{}\t{asked}", steps.len(), one_line(&agent.name, 40));
            fs::write(folder.join(file), page(&imported))?;
        }
        if withheld > 0 {
            let number = count(withheld, "import");
            self.warn(format!(
                "{number} kept from the editor, for holding a task that is now in the test split"
            ));
        }
        Ok(fs::write(folder.join("index.tsv"), index)?)
    }
}

fn page(imported: &Imported) -> String {
    let Imported { source, task, score, feedback, trajectory } = imported;
    let about = json!({"source": source, "agent": trajectory.agent, "task": task, "score": score});
    let mut page = "# An imported trajectory\n".to_owned();
    section(&mut page, "## About", &format!("{about:#}"));
    feedback.iter().for_each(|feedback| section(&mut page, "## Grader's feedback", feedback));
    page += "\n## Steps\n";
    steps(&mut page, trajectory);
    page
}

fn steps(page: &mut String, trajectory: &Trajectory) {
    for (step, number) in trajectory.steps.iter().zip(1..) {
        let speaker = match step.source {
            Source::System => "system",
            Source::User => "user",
            Source::Agent => "agent",
        };
        let _ = writeln!(page, "\n### Step {number}: {speaker}");
        section(page, "reasoning:", step.reasoning_content.as_deref().unwrap_or_default());
        section(page, "message:", &step.message);
        for call in &step.tool_calls {
            let name = one_line(&call.function_name, 80);
            section(page, &format!("calling {name:?}:"), &json!(call.arguments).to_string());
            step.result_of(call).into_iter().for_each(|result| section(page, "result:", &result.content));
        }
        let is_shown =
            |id: &Option<String>| step.tool_calls.iter().any(|it| Some(&it.tool_call_id) == id.as_ref());
        for result in step.observation.results.iter().filter(|result| !is_shown(&result.source_call_id)) {
            section(page, "observed:", &result.content);
        }
    }
    for helper in &trajectory.subagent_trajectories {
        let name = one_line(&helper.agent.name, 80);
        let _ = writeln!(page, "\n## Sub-agent {name:?} starts");
        steps(page, helper);
        let _ = writeln!(page, "\n## Sub-agent {name:?} ends");
    }
}

fn section(page: &mut String, heading: &str, text: &str) {
    if !text.trim().is_empty() {
        let _ = write!(page, "\n{heading}\n{}\n", fence(&clip(text, PIECE)));
    }
}
