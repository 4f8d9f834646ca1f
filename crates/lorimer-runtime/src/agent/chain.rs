//! Passes an event through the processors in order, applying and recording what each one does.

use futures::future::BoxFuture;
use lorimer_core::trace::Event;
use serde_json::Value;

use super::hooks::*;

/// More calls than this from one split are a runaway script.
const MAX_SPLIT: usize = 32;

/// One rollout's processors, by name.
pub(super) struct Chain(pub Vec<(String, Box<dyn Processor>)>);

/// How an event left the chain.
pub(super) enum Flow<H: Hook> {
    Through,
    /// Its parts go on from the processor at this index.
    Split(usize, H::Split),
    Intercepted(H::Intercept),
}

impl Chain {
    pub async fn fire<H: Fire>(
        &mut self,
        event: &mut H,
        context: &mut Context<'_>,
    ) -> Result<Flow<H>, Fault> {
        self.fire_from(0, event, context).await
    }

    pub async fn fire_from<H: Fire>(
        &mut self,
        first: usize,
        event: &mut H,
        context: &mut Context<'_>,
    ) -> Result<Flow<H>, Fault> {
        for (index, (name, processor)) in self.0.iter_mut().enumerate().skip(first) {
            let blame = |fault: Fault| fault.by(&format!("processor `{name}` at {}:", H::NAME));
            let outcome = match event.show(processor.as_mut(), context).await.map_err(blame)? {
                Outcome::Pass => continue,
                outcome => outcome,
            };
            let mut record = serde_json::to_value(&outcome).unwrap_or_default();
            context.session.tracer().record(Event::Processor {
                name: name.clone(),
                hook: H::NAME.to_owned(),
                outcome: record["outcome"].as_str().unwrap_or_default().to_owned(),
                change: record.get_mut("change").map(Value::take).unwrap_or_default(),
            });
            let broken =
                |problem: String| blame(Fault::error(format!("it broke the hook's contract: {problem}")));
            match outcome {
                Outcome::Pass => {}
                Outcome::Transform(change) => event.apply(change, context).map_err(broken)?,
                Outcome::Split(parts) if H::parts(&parts) > MAX_SPLIT || H::parts(&parts) == 0 => {
                    return Err(broken(format!("a split must have 1 to {MAX_SPLIT} parts")));
                }
                Outcome::Split(parts) => return Ok(Flow::Split(index + 1, parts)),
                Outcome::Intercept(instead) => return Ok(Flow::Intercepted(instead)),
                Outcome::Interrupt(halt) => return Err(Fault::Halt(halt).by(&format!("{name}:"))),
            }
        }
        Ok(Flow::Through)
    }
}

/// The loop's side of a hook.
pub(super) trait Fire: Hook {
    fn show<'a>(
        &'a self,
        to: &'a mut dyn Processor,
        context: &'a Context<'_>,
    ) -> BoxFuture<'a, Reaction<Self>>;

    /// Fails on what types cannot rule out, such as an index past the end.
    fn apply(&mut self, change: Self::Change, context: &mut Context<'_>) -> Result<(), String>;

    fn parts(_: &Self::Split) -> usize {
        0
    }
}

macro_rules! shown_by {
    ($method:ident) => {
        fn show<'a>(
            &'a self,
            to: &'a mut dyn Processor,
            context: &'a Context<'_>,
        ) -> BoxFuture<'a, Reaction<Self>> {
            to.$method(self, context)
        }
    };
}

impl TextChange {
    pub(crate) fn apply_to(self, text: &mut String) {
        match self {
            Self::Append(more) if !text.is_empty() => {
                *text = format!("{}\n\n{more}", text.trim_end_matches('\n'))
            }
            Self::Append(new) | Self::Replace(new) => *text = new,
        }
    }
}

impl Fire for TaskStart {
    shown_by!(task_start);

    fn apply(&mut self, change: TextChange, _: &mut Context<'_>) -> Result<(), String> {
        change.apply_to(&mut self.system);
        Ok(())
    }
}

impl Fire for StepStart {
    shown_by!(step_start);

    fn apply(&mut self, change: StepChange, context: &mut Context<'_>) -> Result<(), String> {
        let length = context.messages().len();
        let (first, all) = (context.first, &mut context.request.messages);
        for (index, content) in change.rewrite {
            if index >= length {
                return Err(format!("there is no message {index}; the history has {length}"));
            }
            all[first + index].content = content;
        }
        if let Some(Splice { start, end, turns }) = change.splice {
            if start > end || end > length {
                return Err(format!("messages {start} to {end} are not within the history of {length}"));
            }
            let results = |from: usize| all[from..].iter().take_while(|it| it.role == Speaker::Tool).count();
            let [start, end] = [start, end].map(|index| first + index + results(first + index));
            if end <= first + context.task {
                context.task = context.task + turns.len() - (end - start);
            } else {
                context.task = context.task.min(start - first);
            }
            let turns = turns.into_iter().map(|turn| match turn {
                Turn::User(text) => Message::user(text),
                Turn::Assistant(text) => Message::assistant(text),
            });
            all.splice(start..end, turns);
            if !all[first..].iter().any(|message| message.role == Speaker::User) {
                return Err("the history must keep a user message".to_owned());
            }
        }
        if let Some(only) = change.only_tools {
            self.tools.retain(|name| only.contains(name));
        }
        context.request.require_tool |= change.require_tool;
        if let Some(model) = change.model {
            context.model = Some(model);
        }
        Ok(())
    }
}

impl Fire for BeforeModel {
    shown_by!(before_model);

    fn apply(&mut self, change: TextChange, context: &mut Context<'_>) -> Result<(), String> {
        let messages = &mut context.request.messages;
        if matches!(change, TextChange::Append(_))
            && messages.last().is_none_or(|it| it.role != Speaker::User)
        {
            messages.push(Message::user(""));
        }
        let last =
            messages.iter_mut().rfind(|it| it.role == Speaker::User).ok_or("there is no user message")?;
        change.apply_to(&mut last.content);
        self.prompt.clone_from(&last.content);
        if self.prompt.trim().is_empty() && last.attachments.is_empty() {
            Err("a user message cannot be empty".to_owned())
        } else {
            Ok(())
        }
    }
}

impl Fire for AfterModel {
    shown_by!(after_model);

    fn apply(&mut self, change: ReplyChange, _: &mut Context<'_>) -> Result<(), String> {
        match change {
            ReplyChange::Content(content) => self.content = content,
            ReplyChange::ToolCalls(calls) => self.tool_calls = calls,
        }
        Ok(())
    }
}

impl Fire for BeforeTool {
    shown_by!(before_tool);

    fn apply(&mut self, arguments: Arguments, _: &mut Context<'_>) -> Result<(), String> {
        self.arguments = arguments;
        Ok(())
    }

    fn parts(parts: &Vec<Arguments>) -> usize {
        parts.len()
    }
}

impl Fire for AfterTool {
    shown_by!(after_tool);

    fn apply(&mut self, change: TextChange, _: &mut Context<'_>) -> Result<(), String> {
        change.apply_to(&mut self.result);
        Ok(())
    }
}

impl Fire for StepEnd {
    shown_by!(step_end);

    fn apply(&mut self, change: Never, _: &mut Context<'_>) -> Result<(), String> {
        match change {}
    }
}

impl Fire for TaskEnd {
    shown_by!(task_end);

    fn apply(&mut self, change: Never, _: &mut Context<'_>) -> Result<(), String> {
        match change {}
    }
}
