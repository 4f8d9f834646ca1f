//! A method with its types erased, so that one list can hold them all.

use futures::future::LocalBoxFuture;
use lorimer_engine::report::Report;
use lorimer_engine::{EngineError, Options, Project};
use lorimer_viewer::document::Document;
use lorimer_viewer::pages::Presenter;
use serde_json::{Value, json};

use crate::method::{Method, SearchFlags};

type Running = LocalBoxFuture<'static, Result<(Report<Value>, Document), EngineError>>;

/// One line of the registry.
pub struct Registration {
    pub presenter: Presenter,
    /// Runs the method, unless it has a command of its own.
    pub start: Option<fn(SearchFlags, Project, Options) -> Running>,
}

impl Registration {
    pub const fn of<M: Method>() -> Self {
        Self {
            presenter: Presenter::new::<M::Findings>(M::NAME, M::PAGES),
            start: if M::FROM_FLAGS.is_some() { Some(start::<M>) } else { None },
        }
    }
}

fn start<M: Method>(flags: SearchFlags, project: Project, options: Options) -> Running {
    Box::pin(async move {
        let from_flags =
            M::FROM_FLAGS.ok_or_else(|| EngineError::Fault(format!("{} takes no flags", M::NAME)))?;
        run_and_describe(from_flags(flags), project, options).await
    })
}

/// Runs a method, and gives its report in the forms that every method shares: JSON and a document.
pub async fn run_and_describe(
    method: impl Method,
    project: Project,
    options: Options,
) -> Result<(Report<Value>, Document), EngineError> {
    let report = method.run(project, options).await?;
    let document = Document::of(&report);
    Ok((report.map(|findings| json!(findings)), document))
}
