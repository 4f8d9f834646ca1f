//! Answers a client that asked for a stream. Its events are sent only once the whole reply has come.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::stream;
use tokio::time::timeout;

use super::problem::Problem;

/// Clients give up on a silent server after five or ten minutes, and send the request again. This share of our own
/// patience is four minutes by default.
const SILENT_SHARE: f64 = 0.4;
const PING_EVERY: Duration = Duration::from_secs(15);
/// A comment, which every reader of server-sent events skips.
const PING: &str = ": waiting for the model\n\n";

/// An error keeps its own status unless the wait has been so long that the stream had to begin.
pub(super) async fn respond(
    events: impl Future<Output = Result<String, Problem>> + Send + 'static,
    silence: Duration,
    anthropic: bool,
) -> Result<Response, Problem> {
    let kind = [(CONTENT_TYPE, "text/event-stream")];
    let (mut events, patience) = (Box::pin(events), silence.mul_f64(SILENT_SHARE));
    if let Ok(events) = timeout(patience, &mut events).await {
        return Ok((kind, events?).into_response());
    }
    let pieces = stream::unfold((Some(events), Duration::ZERO), move |(events, pause)| async move {
        let mut events = events?;
        let (piece, events) = match timeout(pause, &mut events).await {
            Ok(Ok(whole)) => (whole, None),
            Ok(Err(problem)) => (format!("event: error\ndata: {}\n\n", problem.body(anthropic)), None),
            Err(_) => (PING.to_owned(), Some(events)),
        };
        Some((Ok::<_, Infallible>(piece), (events, patience.min(PING_EVERY))))
    });
    Ok((kind, Body::from_stream(pieces)).into_response())
}
