//! Safe forms of the POSIX calls that the standard library lacks.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown,
};
use rustix::process::{self, Resource, Rlimit, Signal, WaitId, WaitIdOptions, WaitOptions};

pub(crate) type Pid = libc::pid_t;

const MAX_FDS: usize = 3;

pub(crate) fn check<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// No process has an id below 1, and a call that took one would reach a whole group.
pub(crate) fn process_id(pid: Pid) -> io::Result<process::Pid> {
    (pid > 0).then(|| process::Pid::from_raw(pid)).flatten().ok_or_else(|| Errno::SRCH.into())
}

/// Sends one byte, with up to three descriptors attached.
pub(crate) fn send_fds(socket: &UnixStream, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if fds.len() > MAX_FDS || !(fds.is_empty() || control.push(SendAncillaryMessage::ScmRights(fds))) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    retry_on_intr(|| rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty()))?;
    Ok(())
}

/// Receives what [`send_fds`] sent.
pub(crate) fn receive_fds(socket: &impl AsFd) -> io::Result<Vec<OwnedFd>> {
    #[cfg(target_os = "linux")]
    const FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    const FLAGS: RecvFlags = RecvFlags::empty();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0];
    let received = retry_on_intr(|| {
        rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut byte)], &mut control, FLAGS)
    })?;
    if received.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let mut fds = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            fds.extend(rights);
        }
    }
    if received.flags.contains(ReturnFlags::CTRUNC) {
        return Err(Errno::MFILE.into());
    }
    Ok(fds)
}

/// Blocks until `fd` has input or has closed, or the time is up. Says whether there is input.
pub(crate) fn await_input(fd: BorrowedFd<'_>, timeout: Duration) -> io::Result<bool> {
    let mut request = [PollFd::new(&fd, PollFlags::IN)];
    // A wait of over 24 days has no limit.
    let timeout = i32::try_from(timeout.as_millis()).ok().and_then(|_| timeout.try_into().ok());
    retry_on_intr(|| rustix::event::poll(&mut request, timeout.as_ref()))?;
    Ok(request[0].revents().contains(PollFlags::IN))
}

pub(crate) fn stop_writing(socket: BorrowedFd<'_>) -> io::Result<()> {
    Ok(rustix::net::shutdown(socket, Shutdown::Write)?)
}

pub(crate) fn set_nonblocking(fd: BorrowedFd<'_>) -> io::Result<()> {
    Ok(rustix::fs::fcntl_setfl(fd, rustix::fs::fcntl_getfl(fd)? | rustix::fs::OFlags::NONBLOCK)?)
}

/// Keeps whatever we inherited, perhaps from the user's shell, from the programs that we start.
#[allow(unsafe_code)]
pub(crate) fn close_all_on_exec() -> io::Result<()> {
    let folder = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    for entry in std::fs::read_dir(folder)? {
        if let Ok(fd @ 3..) = entry?.file_name().to_string_lossy().parse::<RawFd>() {
            // SAFETY: setting this flag touches no memory and closes nothing in this process.
            unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}

/// Runs `prepare` in the child, between `fork` and `exec`. The caller must have only one thread.
#[allow(unsafe_code)]
pub(crate) fn before_exec(
    command: &mut Command,
    prepare: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) {
    // SAFETY: the one caller is the supervisor, before it starts any thread, so no lock can be held
    // at the fork and the child may allocate.
    unsafe { command.pre_exec(prepare) };
}

pub(crate) fn new_session() -> io::Result<()> {
    Ok(process::setsid().map(drop)?)
}

/// Forbids core dumps, and files larger than `bytes`.
pub(crate) fn limit_files(bytes: u64) -> io::Result<()> {
    for (resource, wanted) in [(Resource::Core, 0), (Resource::Fsize, bytes)] {
        let limit = Some(process::getrlimit(resource).maximum.map_or(wanted, |most| most.min(wanted)));
        process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    Ok(())
}

#[allow(unsafe_code)]
pub(crate) fn ignore_signals(signals: &[i32]) {
    for &signal in signals {
        // SAFETY: no handler is installed.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}

/// Kills every process of one group. Groups 0 and 1 would mean "ours" and "everyone".
pub(crate) fn kill_group(group: Pid) {
    if let Some(group) = process_id(group).ok().filter(|id| group > 1 && *id != process::getpgrp()) {
        let _ = process::kill_process_group(group, Signal::KILL);
    }
}

/// Blocks until the child has exited, and leaves it to be reaped, so that its id stays reserved.
pub(crate) fn await_exit(child: Pid) {
    if let Ok(child) = process_id(child) {
        let _ = retry_on_intr(|| {
            process::waitid(WaitId::Pid(child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)
        });
    }
}

/// Reaps one child that has exited, if there is one. Fails when no child is left.
pub(crate) fn reap() -> io::Result<Option<(Pid, ExitStatus)>> {
    let reaped = retry_on_intr(|| process::wait(WaitOptions::NOHANG))?;
    Ok(reaped.map(|(pid, status)| (pid.as_raw_pid(), ExitStatus::from_raw(status.as_raw()))))
}

/// Returns the child's id in the parent, and `None` in the child. The process must have only one thread.
#[allow(unsafe_code)]
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: with one thread, no lock can be held by a thread that the child lacks.
    Ok(Some(check(unsafe { libc::fork() })?).filter(|child| *child != 0))
}

/// Ends a forked child without running its parent's destructors or flushing its buffers.
#[allow(unsafe_code)]
pub(crate) fn exit_now(status: i32) -> ! {
    // SAFETY: takes no pointer.
    unsafe { libc::_exit(status) }
}

/// Lets a stopped child go on.
pub(crate) fn resume(child: Pid) {
    let _ = process_id(child).map(|child| process::kill_process(child, Signal::CONT));
}
