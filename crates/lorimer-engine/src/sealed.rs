//! A task whose target a method cannot read.

use lorimer_core::task::{Task, Visible};

/// A task that can be run and graded, and that gives no way to its hidden part.
///
/// Methods get the test split in no other form:
///
/// ```compile_fail,E0616
/// fn target(task: lorimer_engine::SealedTask) -> &str {
///     &task.whole.hidden.target
/// }
/// ```
///
/// ```compile_fail,E0616
/// fn target(project: &lorimer_engine::Project) -> &str {
///     &project.test[0].hidden.target
/// }
/// ```
#[derive(Clone, Copy)]
pub struct SealedTask<'a> {
    pub visible: &'a Visible,
    /// The name of its data set.
    pub set: &'a str,
    /// Its line in the task file.
    pub line: usize,
    pub(crate) whole: &'a Task,
}

impl<'a> From<&'a Task> for SealedTask<'a> {
    fn from(whole: &'a Task) -> Self {
        Self { visible: &whole.visible, set: &whole.set, line: whole.line, whole }
    }
}
