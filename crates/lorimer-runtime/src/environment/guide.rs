//! What an editor is told of the environment: only what an agent is told too.

use lorimer_core::text::{count, fence};

use super::{Episode, user};

impl Episode {
    /// Its tools and limits, and how each runner reaches them, in Markdown.
    pub fn guide(&self) -> String {
        let settings = &self.environment().settings;
        let mut text = "# The environment\n\nEach task is played against the user's program, which you cannot read or change. \
                        What it says first comes after the task's text, in the same message."
            .to_owned();
        if let Some(steps) = settings.steps {
            text += &format!(
                " An episode ends after {}, mistaken ones included, however many model calls the harness makes.",
                count(steps.get(), "action")
            );
        }
        if self.has_user() {
            let turns = settings.user_turns.map_or(user::DEFAULT_TURNS, Into::into);
            text += &format!(
                " A model plays the user, who wrote the task's text and knows more than it says. They leave when they are \
                 done, or once they have replied {}.",
                count(turns, "time")
            );
        }
        text += "\n\n## Its tools\n\nThese are those of one search task.\n";
        for tool in self.tools() {
            text += &format!(
                "\n### `{}`\n\n{}\n\n{}\n",
                tool.name,
                tool.description,
                fence(&tool.parameters.to_string())
            );
        }
        let plain =
            self.plain_tool().map_or("is the final answer, and ends the episode".to_owned(), |(tool, _)| {
                format!("counts as a call of `{tool}`")
            });
        text + &include_str!("guide.md").replace("{plain}", &plain)
    }
}
