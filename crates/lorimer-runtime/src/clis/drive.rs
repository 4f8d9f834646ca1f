//! Runs a CLI to its end or to a limit, reading its events as they come.

use std::time::Duration;

use lorimer_gateway::{CallError, Session};
use lorimer_sandbox::{Exit, Policy};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};

use tokio_util::sync::CancellationToken;

use super::report::Report;
use super::{Dialect, sign_in};
use crate::process::{Allowance, expiry, streams, untimed};
use crate::{Isolation, RunError};

/// An event can hold a whole image. A longer one is passed over.
const LINE_BYTES: u64 = 16 << 20;
const STDERR_BYTES: usize = 64 << 10;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct Driven {
    pub end: End,
    pub report: Report,
    /// Its last part.
    pub stderr: Vec<u8>,
}

pub(super) enum End {
    Exited(Exit),
    /// It made more model calls than it may.
    Steps,
}

#[derive(Clone, Copy)]
pub(super) struct Watch<'a> {
    pub dialect: &'a dyn Dialect,
    /// One of its own, which has made no call yet.
    pub session: &'a Session,
    pub steps: u32,
    /// Its calls go through the gateway. Otherwise it holds a real token, and its steps are known only from its events.
    pub is_metered: bool,
}

pub(super) async fn run(
    isolation: &Isolation,
    policy: &Policy,
    argv: &[String],
    prompt: &str,
    watch: Watch<'_>,
) -> Result<Driven, RunError> {
    let Watch { dialect, session, steps, is_metered } = watch;
    let too_many = CancellationToken::new();
    let allowance = Allowance::new(session, steps.into());
    let mut process = lorimer_sandbox::start(&**isolation.sandbox()?, &untimed(policy), argv).await?;
    let (mut stdin, out, err) = streams(&mut process)?;
    let (mut report, mut stderr) = (Report::default(), Vec::new());

    let exit = {
        let feed = async move {
            // It may fail before it reads its task.
            let _ = stdin.write_all(prompt.as_bytes()).await;
        };
        let events = each_line(out, is_metered, |line| {
            if let Ok(event) = serde_json::from_slice(line) {
                report.calls = session.tally().spend.calls;
                dialect.read(&event, &mut report);
            }
            if !is_metered && report.replies() > steps.into() {
                too_many.cancel();
            }
        });
        let complaints = each_line(err, is_metered, |line| {
            stderr.extend_from_slice(line);
            stderr.drain(..stderr.len().saturating_sub(STDERR_BYTES));
        });
        let mut pipes =
            std::pin::pin!(futures::future::maybe_done(futures::future::join3(feed, events, complaints)));
        let pump = async {
            pipes.as_mut().await;
            std::future::pending().await
        };
        let exit = tokio::select! {
            biased;
            exit = process.outcome() => exit?,
            () = expiry(policy.limits.time, Some(session)) => Exit::TimedOut,
            // These three are told from a timeout afterwards.
            () = too_many.cancelled() => Exit::TimedOut,
            () = allowance.passed() => Exit::TimedOut,
            () = gateway_gave_up(session) => Exit::TimedOut,
            never = pump => never,
        };
        process.kill().await;
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, pipes).await;
        exit
    };
    let end = if allowance.is_passed() || too_many.is_cancelled() { End::Steps } else { End::Exited(exit) };
    Ok(Driven { end, report, stderr })
}

/// A CLI may retry for ever what the gateway has already retried.
async fn gateway_gave_up(session: &Session) {
    loop {
        let waited = session.waited();
        tokio::time::sleep(WATCH_INTERVAL).await;
        let has_failed = matches!(session.failure(), Some(CallError::Outage(_) | CallError::Stop(_)));
        // That clock runs for as long as a call is in flight.
        if has_failed && session.waited() == waited {
            return;
        }
    }
}

async fn each_line(pipe: impl AsyncRead + Unpin, is_metered: bool, mut take: impl FnMut(&[u8])) {
    let (mut reader, mut line) = (BufReader::new(pipe), Vec::new());
    // A pipe that cannot be read has nothing more to give.
    while (&mut reader).take(LINE_BYTES).read_until(b'\n', &mut line).await.is_ok_and(|read| read > 0) {
        take(&if is_metered { line.as_slice().into() } else { sign_in::redact(&line) });
        line.clear();
    }
}
