//! The flags of the commands that put a harness to use.

use std::sync::Arc;

use lorimer_engine::{Engine, EngineError, Project, Solver};
use serde_json::{Value, json};

use crate::context::{Choice, Context, Spending};

#[derive(clap::Args)]
pub struct Using {
    #[command(flatten)]
    pub choice: Choice,
    /// The data set whose examples the harness draws on, if the project has several
    #[arg(long, value_name = "NAME")]
    pub set: Option<String>,
    #[command(flatten)]
    pub spending: Spending,
}

impl Using {
    /// Opens a run of `command`. With a `key`, the same command resumes it, and with none it is always new.
    pub fn open(
        &self,
        project: Project,
        command: &str,
        key: Option<Value>,
        context: &Context,
    ) -> Result<Arc<Engine>, EngineError> {
        let mut options = context.options(&self.spending);
        // Putting a harness to use measures nothing, so it says nothing of what was measured before.
        (options.new, options.afresh) = (options.new || key.is_none(), false);
        Ok(Arc::new(Engine::open(project, command, &json!([key, self.set]), options)?))
    }

    pub async fn solver(
        &self,
        command: &str,
        key: Option<Value>,
        context: &Context,
    ) -> Result<Solver, EngineError> {
        Solver::new(self.open(context.project(&self.choice)?, command, key, context)?, self.set.as_deref())
            .await
    }
}
