//! A sandboxed program that is spoken to in JSON lines.

use std::time::Duration;

use lorimer_core::text;
use lorimer_sandbox::{Exit, Policy, Process, Sandbox, SandboxError};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use crate::RunError;
use crate::process::{Allowance, LOG_CHARS, expiry, streams, untimed, with_stderr};

/// How long a program that has closed its output may take to exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Why no reply came. The program has been ended.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The text completes a sentence such as "the script ...", and ends with the tail of standard error.
    #[error("{0}")]
    Hung(String),
    /// It crashed or flooded its output. The text is as for `Hung`.
    #[error("{0}")]
    Broke(String),
    /// It ended with status 0. The text is as for `Hung`.
    #[error("{0}")]
    Quit(String),
    /// It made too many model calls. The text is as for `Hung`.
    #[error("{0}")]
    Overspent(String),
    /// Not the program's fault.
    #[error("was cut short: {0}")]
    Sandbox(SandboxError),
}

/// Each request gets one JSON object back. Other lines are stray prints, and join standard error.
/// Dropping it ends the program.
#[derive(Debug)]
pub struct Lines {
    process: Process,
    stdin: ChildStdin,
    output: Output,
}

#[derive(Debug)]
struct Output {
    stdout: ChildStdout,
    stderr: ChildStderr,
    /// Read from standard output, and not yet a whole line.
    pending: Vec<u8>,
    log: Vec<u8>,
    limit: usize,
}

enum Silence {
    Closed,
    Flooded,
    Late,
    /// With the complaint.
    Overspent(String),
}

impl Lines {
    /// The policy's time limit gives way to that of each request. Its output limit holds for each request.
    pub async fn open(sandbox: &dyn Sandbox, policy: &Policy, argv: &[String]) -> Result<Self, RunError> {
        let mut process = lorimer_sandbox::start(sandbox, &untimed(policy), argv).await?;
        let (stdin, stdout, stderr) = streams(&mut process)?;
        let limit = policy.limits.output_bytes;
        Ok(Self {
            process,
            stdin,
            output: Output { stdout, stderr, pending: Vec::new(), log: Vec::new(), limit },
        })
    }

    /// An error completes a sentence such as "the script ...".
    pub async fn ask(&mut self, request: &Value, timeout: Duration) -> Result<Value, String> {
        self.ask_for(None, request, timeout, None).await.map_err(|fault| fault.to_string())
    }

    /// Like [`Self::ask`]. With a `key`, objects that lack it are stray prints too. With an `allowance`, the
    /// time that its calls spend in back-off is not counted.
    pub(crate) async fn ask_for(
        &mut self,
        key: Option<&str>,
        request: &Value,
        timeout: Duration,
        allowance: Option<Allowance<'_>>,
    ) -> Result<Value, Fault> {
        let line = format!("{request}\n");
        let write = async {
            // If the program has gone, its output closes too, and its exit says why.
            let _ = self.stdin.write_all(line.as_bytes()).await;
            std::future::pending::<Silence>().await
        };
        let overspending = async {
            match allowance {
                Some(allowance) => allowance.passed().await,
                None => std::future::pending().await,
            }
        };
        let reply = tokio::select! {
            biased;
            silence = write => Err(silence),
            reply = self.output.reply(key) => reply,
            () = expiry(timeout, allowance.map(|it| it.session)) => Err(Silence::Late),
            () = overspending => Err(Silence::Late),
        };
        let silence = match (allowance.filter(Allowance::is_passed), reply) {
            (Some(allowance), _) => Silence::Overspent(allowance.complaint()),
            (None, Ok(reply)) => return Ok(reply),
            (None, Err(silence)) => silence,
        };
        Err(self.end(silence, timeout).await)
    }

    /// What it has written to standard error since this was last called, clipped.
    pub fn take_stderr(&mut self) -> String {
        let log = std::mem::take(&mut self.output.log);
        text::clip(String::from_utf8_lossy(&log).trim_end(), LOG_CHARS).into_owned()
    }

    /// Ends the program, and returns once none of its processes is left.
    pub async fn kill(&mut self) {
        self.process.kill().await;
        let Output { stderr, log, limit, .. } = &mut self.output;
        let _ = tokio::time::timeout(EXIT_TIMEOUT, stderr.take(*limit as u64).read_to_end(log)).await;
    }

    async fn end(&mut self, silence: Silence, timeout: Duration) -> Fault {
        let mut fault: fn(String) -> Fault = match silence {
            Silence::Late => Fault::Hung,
            Silence::Overspent(_) => Fault::Overspent,
            Silence::Flooded | Silence::Closed => Fault::Broke,
        };
        let what = match silence {
            Silence::Overspent(complaint) => complaint,
            Silence::Late => format!("did not answer within {} seconds", timeout.as_secs_f64()),
            Silence::Flooded => format!("passed the limit on output, {} bytes", self.output.limit),
            Silence::Closed => match tokio::time::timeout(EXIT_TIMEOUT, self.process.outcome()).await {
                Ok(Ok(exit)) => {
                    if exit == Exit::Code(0) {
                        fault = Fault::Quit;
                    }
                    format!("{exit} before it answered")
                }
                Ok(Err(error)) => return Fault::Sandbox(error),
                Err(_) => "closed its output before it answered".to_owned(),
            },
        };
        self.kill().await;
        fault(with_stderr(what, &self.output.log))
    }
}

impl Output {
    /// Reads what is already in the pipe, which the async runtime may not have noticed yet.
    fn catch_up_on_stderr(&mut self) {
        // As much as a pipe holds. It is non-blocking, so an empty one is an error.
        let mut buffer = vec![0; 64 << 10];
        let count = rustix::io::read(&self.stderr, &mut buffer[..]).unwrap_or(0);
        self.log.extend(&buffer[..count]);
    }

    async fn reply(&mut self, key: Option<&str>) -> Result<Value, Silence> {
        let (mut total, mut searched, mut has_stderr) = (0, 0, true);
        // A caller that never takes the log must not make it grow without end.
        self.log.drain(..self.log.len().saturating_sub(self.limit));
        loop {
            let mut start = 0;
            while let Some(offset) = self.pending[searched..].iter().position(|&byte| byte == b'\n') {
                searched += offset + 1;
                let line = &self.pending[std::mem::replace(&mut start, searched)..searched];
                match serde_json::from_slice(line) {
                    Ok(Value::Object(reply)) if key.is_none_or(|key| reply.contains_key(key)) => {
                        self.pending.drain(..start);
                        self.catch_up_on_stderr();
                        return Ok(reply.into());
                    }
                    _ if line.trim_ascii().is_empty() => {}
                    _ => self.log.extend(line),
                }
            }
            self.pending.drain(..start);
            searched = self.pending.len();
            self.pending.reserve(8 << 10);
            total += tokio::select! {
                // What was printed before a reply belongs with it.
                biased;
                read = self.stderr.read_buf(&mut self.log), if has_stderr => {
                    let count = read.unwrap_or(0);
                    has_stderr = count > 0;
                    count
                }
                read = self.stdout.read_buf(&mut self.pending) => {
                    read.ok().filter(|count| *count > 0).ok_or(Silence::Closed)?
                }
            };
            if total > self.limit {
                return Err(Silence::Flooded);
            }
        }
    }
}
