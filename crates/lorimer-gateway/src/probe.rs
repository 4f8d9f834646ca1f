//! A small real call that shows whether a model is usable.

use std::time::{Duration, Instant};

use lorimer_core::chat::{Message, Request, ToolSpec};
use lorimer_core::config::EMBEDDING;
use lorimer_core::spend::{Role, Spend};
use serde_json::json;

use crate::call::{Errand, PLAIN_REQUEST, unused_key};
use crate::model::Backend;
use crate::wire::Embedding;
use crate::{CallError, Gateway, Scope, Stop};

/// Room for a model that reasons before it answers.
const SERVED_LIMIT: u64 = 1024;
const LOCAL_LIMIT: u64 = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    /// Retries, and loading a local model, included.
    pub latency: Duration,
    /// Whether it called the tool that it was told to call. `None` when tools were not tried.
    pub calls_tools: Option<bool>,
    pub spend: Spend,
    pub warnings: Vec<String>,
}

impl Gateway {
    /// Calls the model of the table `[models.<model>]`, without its fall-backs and never from the record.
    pub async fn probe(&self, model: &str, with_tools: bool) -> Result<Probe, CallError> {
        let route = self.0.routes.get(model);
        let model = &route.ok_or_else(|| Stop::Auth(format!("there is no [models.{model}]")))?.first;
        let is_local = matches!(model.backend, Backend::Local(_));
        let mut request = Request::new(vec![Message::user(PLAIN_REQUEST)]);
        request.max_tokens = Some(if is_local { LOCAL_LIMIT } else { SERVED_LIMIT });
        if with_tools && !is_local {
            request.messages = vec![Message::user("Call the `report` tool with the status \"ready\".")];
            let parameters = json!({"type": "object", "properties": {"status": {"type": "string"}}, "required": ["status"]});
            request.tools =
                vec![ToolSpec { name: "report".into(), description: "Reports a status.".into(), parameters }];
        }
        let role = Role::ALL.into_iter().find(|role| role.name() == model.table).unwrap_or(Role::Main);
        let key = unused_key();
        let scope = Scope { role, record: key, owner: key };
        let embedding = (model.table == EMBEDDING).then(|| Embedding::coarse(&["ready"]));
        let (request, embedding) = (&request, embedding.as_ref());
        let errand =
            Errand { gateway: &self.0, scope, key, request, inbound: None, embedding, on_trouble: &drop };

        let began = Instant::now();
        let outcome = errand.run(model, &[]).await;
        let mut warnings = self.0.take_warnings(|table| table == model.table);
        let (answer, spend) = outcome?;
        let calls_tools = with_tools.then_some(!answer.reply.message.tool_calls.is_empty());
        let trouble = match calls_tools {
            Some(false) if is_local => {
                Some("has no tool calls of its own. Use the harness's text tool format.")
            }
            _ if answer.reply.truncated && !is_local => {
                Some("ran out of tokens on a one-line task. Raise `max_tokens`.")
            }
            Some(false) => Some(
                "answered in prose when told to call a tool: the server seems to ignore `tools`. Turn on its \
                 tool calling, or use the harness's text tool format.",
            ),
            _ => None,
        };
        warnings.extend(trouble.map(|trouble| format!("{} {trouble}", model.label())));
        Ok(Probe { latency: began.elapsed(), calls_tools, spend, warnings })
    }
}
