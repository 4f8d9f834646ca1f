//! An error for a proxied program, in the shape that its client expects.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::{CallError, Stop};

pub(super) struct Problem {
    pub status: StatusCode,
    pub code: Option<&'static str>,
    pub message: String,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, code: None, message: message.into() }
    }

    pub fn respond(self, anthropic: bool) -> Response {
        // Whatever could be retried has been.
        (self.status, [("x-should-retry", "false")], Json(self.body(anthropic))).into_response()
    }

    pub fn body(&self, anthropic: bool) -> Value {
        let kind = match self.status {
            StatusCode::UNAUTHORIZED => "authentication_error",
            StatusCode::PAYMENT_REQUIRED => "billing_error",
            StatusCode::NOT_FOUND => "not_found_error",
            StatusCode::PAYLOAD_TOO_LARGE => "request_too_large",
            StatusCode::SERVICE_UNAVAILABLE => "api_error",
            _ => "invalid_request_error",
        };
        if anthropic {
            json!({"type": "error", "error": {"type": kind, "message": self.message}})
        } else {
            json!({"error": {"message": self.message, "type": kind, "param": null, "code": self.code}})
        }
    }
}

impl From<CallError> for Problem {
    fn from(error: CallError) -> Self {
        match error {
            // Anthropic's clients know an overflow by these words, and OpenAI's by this code.
            CallError::Rejected { context_overflow: true, message } => Self {
                code: Some("context_length_exceeded"),
                ..Self::new(StatusCode::BAD_REQUEST, format!("prompt is too long: {message}"))
            },
            CallError::Rejected { message, .. } => Self::new(StatusCode::BAD_REQUEST, message),
            CallError::Stop(stop @ (Stop::Budget | Stop::Credit(_))) => {
                Self::new(StatusCode::PAYMENT_REQUIRED, stop.to_string())
            }
            other => Self::new(StatusCode::SERVICE_UNAVAILABLE, other.to_string()),
        }
    }
}
