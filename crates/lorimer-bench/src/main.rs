//! A Chat Completions server that costs next to nothing, so that a benchmark measures its client.
//!
//! Usage: `lorimer-bench [--world FILE] [--hold N]`. It prints its port, serves until its standard input closes,
//! and then prints the number of calls and the most that were open at once. With no world, every answer is right.
//! With `--hold`, no call is answered until N are open. It needs only the standard library, so `rustc` alone
//! builds it.

mod draw;
mod layout;
mod world;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{env, fs, thread};

use world::World;

const MAX_BODY_BYTES: usize = 16 << 20;
/// A client that never opens enough calls is answered in the end, and the count of open calls shows it.
const LONGEST_HOLD: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Server {
    world: Option<World>,
    hold: usize,
    counts: Mutex<Counts>,
    filled: Condvar,
}

#[derive(Default)]
struct Counts {
    calls: usize,
    open: usize,
    most_open: usize,
}

fn main() -> io::Result<()> {
    let server = Arc::new(Server::from_arguments()?);
    let listener = TcpListener::bind("127.0.0.1:0")?;
    writeln!(io::stdout(), "{}", listener.local_addr()?.port())?;
    let shared = server.clone();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let server = shared.clone();
            thread::spawn(move || server.serve(&stream));
        }
    });
    io::copy(&mut io::stdin(), &mut io::sink())?;
    let counts = server.counts();
    writeln!(io::stdout(), "{} {}", counts.calls, counts.most_open)
}

impl Server {
    fn from_arguments() -> io::Result<Self> {
        let (mut server, mut arguments) = (Self::default(), env::args().skip(1));
        while let Some(flag) = arguments.next() {
            match (flag.as_str(), arguments.next()) {
                ("--world", Some(path)) => server.world = Some(World::parse(&fs::read_to_string(path)?)?),
                ("--hold", Some(count)) => server.hold = count.parse().map_err(io::Error::other)?,
                _ => return Err(io::Error::other("usage: lorimer-bench [--world FILE] [--hold N]")),
            }
        }
        Ok(server)
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        while let Some(request) = read_body(&mut reader)? {
            let (status, body) = match self.answer(&request) {
                Some(answer) => ("200 OK", completion(&answer, request.len())),
                None => ("400 Bad Request", r#"{"error":{"message":"no such task or rule"}}"#.to_owned()),
            };
            self.count_and_hold();
            let head = format!("content-type: application/json\r\ncontent-length: {}", body.len());
            stream.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}").as_bytes())?;
        }
        Ok(())
    }

    fn answer(&self, request: &str) -> Option<String> {
        let task = numbers_after("Solve task ", request).next()?;
        let rules: Vec<usize> = numbers_after("Follow rule ", request).collect();
        let passes = self.world.as_ref().map_or(Some(true), |world| world.passes(task, &rules, request))?;
        Some(if passes { format!("The answer is A{task}Z.") } else { "The answer is unclear.".to_owned() })
    }

    fn count_and_hold(&self) {
        let mut counts = self.counts();
        counts.calls += 1;
        counts.open += 1;
        counts.most_open = counts.most_open.max(counts.open);
        if counts.open == self.hold {
            self.filled.notify_all();
        }
        let waited = self.filled.wait_timeout_while(counts, LONGEST_HOLD, |it| it.most_open < self.hold);
        waited.unwrap_or_else(PoisonError::into_inner).0.open -= 1;
    }
}

/// The body of the connection's next request, or `None` once the client has closed it.
fn read_body(reader: &mut BufReader<&TcpStream>) -> io::Result<Option<String>> {
    let (mut length, mut line) = (0, String::new());
    while line != "\r\n" {
        line.clear();
        if reader.read_line(&mut line)? == 0 {
            return Ok(None);
        }
        if let Some((name, value)) = line.split_once(':')
            && name.eq_ignore_ascii_case("content-length")
        {
            length = value.trim().parse().map_err(io::Error::other)?;
        }
    }
    if length > MAX_BODY_BYTES {
        return Err(io::Error::other("the request is over 16 MiB"));
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    String::from_utf8(body).map(Some).map_err(io::Error::other)
}

fn numbers_after<'a>(words: &'a str, text: &'a str) -> impl Iterator<Item = usize> + 'a {
    text.split(words).skip(1).filter_map(|rest| rest.split_once('.')?.0.parse().ok())
}

fn completion(answer: &str, request_bytes: usize) -> String {
    let (input, output) = (request_bytes / 4, answer.len() / 4);
    let total = input + output;
    let message = format!(r#"{{"role":"assistant","content":"{answer}"}}"#);
    let choice = format!(r#"{{"index":0,"message":{message},"finish_reason":"stop"}}"#);
    let usage = format!(r#"{{"prompt_tokens":{input},"completion_tokens":{output},"total_tokens":{total}}}"#);
    let head = r#""id":"1","object":"chat.completion","created":0,"model":"simulated""#;
    format!(r#"{{{head},"choices":[{choice}],"usage":{usage}}}"#)
}
