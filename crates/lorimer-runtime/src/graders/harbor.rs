//! `harbor`: each task folder's own `tests/test.sh`.

use lorimer_core::rollout::Grade;
use lorimer_core::task::Task;
use lorimer_core::text::clip;

use crate::task_environment::verify::test;
use crate::{Isolation, RunError, Tried, Workspace};

const FEEDBACK_CHARS: usize = 7000;

pub(super) async fn grade(
    isolation: &Isolation,
    task: &Task,
    workspace: &Workspace,
) -> Result<Grade, RunError> {
    let mut tried = Box::pin(test(isolation, task, workspace)).await?;
    // Work that loops for ever must not drop out of the mean. It is to blame if the tests end without it, and
    // then again do not with it, which a passing load on the machine would not explain.
    if tried.cut_short && Box::pin(isolation.try_task(task, true)).await?.score.is_some() {
        tried = Box::pin(test(isolation, task, workspace)).await?;
        if tried.cut_short {
            tried.score = Some(0.0);
            tried.remark = format!("They {} on this work, and do not without it.", tried.remark);
        }
    }
    let Tried { score, remark, output, .. } = tried;
    let output = clip(output.trim(), FEEDBACK_CHARS);
    let Some(score) = score else {
        return Err(RunError::Outage(format!("the task's tests {remark}\n{output}").trim().to_owned()));
    };
    let feedback = format!("The tests gave {score}. {remark}").trim().to_owned() + "\n" + &output;
    Ok(Grade::new(score, feedback.trim().to_owned()))
}
