//! Decides the calls that the seccomp filter hands over.
//!
//! A call whose arguments are all numbers may simply proceed. One that points into memory never does,
//! since another thread could change that memory after the check: the referee copies the arguments,
//! checks the copy and makes the call itself.

use std::fs::{self, File};
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{attributes, connect, sys};
use crate::helper::census::{self, Census};
use crate::helper::ending::ENDING;
use crate::sys::{Pid, await_input};

pub(in crate::helper) struct Referee {
    pub(super) gateway: Option<SocketAddr>,
    pub(super) writable: Vec<PathBuf>,
    pub(super) may_borrow_sockets: bool,
}

pub(super) enum Ruling {
    /// The kernel carries on with the call.
    Proceed,
    /// The referee has made the call, and it succeeded.
    Done,
}

/// A call that a thread of the program is blocked in.
pub(super) struct Request<'a> {
    pub requests: BorrowedFd<'a>,
    pub id: u64,
    pub thread: Pid,
    pub call: libc::c_long,
    pub arguments: [u64; 6],
}

pub(super) fn errno<T>(code: i32) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(code))
}

impl Referee {
    pub fn start(self, requests: OwnedFd) -> io::Result<()> {
        std::thread::Builder::new().spawn(move || self.serve(requests.as_fd())).map(drop)
    }

    /// Returns when no process is left to ask. Should it fail, calls fail too: none gets through.
    fn serve(&self, requests: BorrowedFd<'_>) -> io::Result<()> {
        while await_input(requests, Duration::MAX)? {
            // Either step fails if the caller has been interrupted or killed meanwhile.
            if let Ok(request) = sys::receive_request(requests) {
                let _ = sys::answer(&request, self.rule_on(&request));
            }
        }
        Ok(())
    }

    fn rule_on(&self, request: &Request<'_>) -> io::Result<Ruling> {
        let allow_if = |allowed| if allowed { Ok(Ruling::Proceed) } else { errno(libc::EPERM) };
        let (first, second) = (request.int(0), request.int(1));
        match request.call {
            libc::SYS_connect => connect::connect(request, self.gateway, self.may_borrow_sockets),
            // The tree is killed group by group, so from then on nothing may move to a new one.
            libc::SYS_setsid | libc::SYS_setpgid => allow_if(!ENDING.load(Ordering::SeqCst)),
            libc::SYS_setpriority => {
                allow_if(first == libc::PRIO_PROCESS as i32 && (second == 0 || is_ours(second)?))
            }
            libc::SYS_kill if first == 0 => Ok(Ruling::Proceed),
            // The program leads a session, so a group with one member of ours has no other kind.
            libc::SYS_kill if first < -1 => {
                let members = Census::default().take()?;
                let is_ours = members.iter().any(|member| -member.group == first);
                if is_ours { Ok(Ruling::Proceed) } else { errno(libc::ESRCH) }
            }
            libc::SYS_kill
            | libc::SYS_tkill
            | libc::SYS_tgkill
            | libc::SYS_rt_sigqueueinfo
            | libc::SYS_rt_tgsigqueueinfo
            | libc::SYS_prlimit64
            | libc::SYS_sched_setaffinity
            | libc::SYS_sched_setattr
            | libc::SYS_sched_setparam
            | libc::SYS_sched_setscheduler => allow_if(first > 0 && is_ours(first)?),
            _ => attributes::change(request, &self.writable),
        }
    }
}

/// Whether a process or thread descends from the supervisor.
fn is_ours(pid: Pid) -> io::Result<bool> {
    let me = std::process::id() as Pid;
    let Some(first) = census::member(pid) else { return errno(libc::ESRCH) };
    Ok(std::iter::successors(Some(first), |member| census::member(member.parent))
        .any(|member| member.parent == me))
}

impl Request<'_> {
    pub fn int(&self, index: usize) -> i32 {
        self.arguments[index] as i32
    }

    /// A path in the caller's folder of `/proc`.
    pub fn proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }

    /// A field of a table in the caller's folder of `/proc`.
    pub fn number(&self, table: &str, key: &str, radix: u32) -> io::Result<i32> {
        let text = fs::read(self.proc(table))?;
        let number =
            census::field(&String::from_utf8_lossy(&text), key).map(|word| i32::from_str_radix(word, radix));
        number.and_then(Result::ok).map_or_else(|| errno(libc::EINVAL), Ok)
    }

    /// Copies up to `length` bytes from where an argument points: fewer, if the mapping ends sooner.
    pub fn read(&self, index: usize, length: usize) -> io::Result<Vec<u8>> {
        let memory = File::open(self.proc("mem"))?;
        let mut bytes = vec![0; length];
        let count = memory.read_at(&mut bytes, self.arguments[index]).or_else(|_| errno(libc::EFAULT))?;
        bytes.truncate(count);
        Ok(bytes)
    }
}
