//! Safe forms of the Linux calls that the supervisor needs.

use std::ffi::CString;
use std::io;
use std::mem::zeroed;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::process::{self, DumpableBehavior, PidfdFlags, PidfdGetfdFlags, Signal};
use rustix::thread::{self, CapabilitySet, CapabilitySets, CpuSet};

use super::referee::{Request, Ruling};
use crate::sys::{Pid, check, process_id};

/// The bytes of an access time and a modification time.
pub(super) type Times = [u8; 2 * size_of::<libc::timespec>()];

/// Adopts orphaned descendants, and shuts them out of our memory and descriptors.
pub(crate) fn become_supervisor() -> io::Result<()> {
    // Started through `/proc`, we would be listed as `exe` or `1`.
    let _ = std::fs::write("/proc/self/comm", "sandbox");
    // If the machine runs out of memory between two counts, the kernel should pick this tree.
    let _ = std::fs::write("/proc/self/oom_score_adj", "500");
    process::set_child_subreaper(Some(process::getpid()))?;
    Ok(process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

pub(super) fn die_with_parent() -> io::Result<()> {
    Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
}

/// The memory taken by the files of the file system at `path`.
pub(crate) fn bytes_used(path: &str) -> u64 {
    let Ok(stats) = rustix::fs::statfs(path) else { return 0 };
    // A mount of the user's may have taken the place of the private file system.
    let in_memory = i128::from(stats.f_type) == i128::from(libc::TMPFS_MAGIC);
    if in_memory { (stats.f_blocks - stats.f_bfree) * stats.f_bsize as u64 } else { 0 }
}

pub(super) fn user() -> u32 {
    process::geteuid().as_raw()
}

/// For good: with `no_new_privs` set, even root regains none through `exec`.
pub(super) fn drop_capabilities() -> io::Result<()> {
    let none = CapabilitySet::empty();
    thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    Ok(thread::set_no_new_privs(true)?)
}

#[allow(unsafe_code)]
pub(super) fn landlock_version() -> io::Result<i64> {
    const ASK_VERSION: usize = 1;
    // SAFETY: with this flag the call reads no memory.
    check(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_VERSION) })
}

/// With `listen`, returns the descriptor on which requests arrive.
#[allow(unsafe_code)]
pub(super) fn install_filter(program: &[libc::sock_filter], listen: bool) -> io::Result<Option<OwnedFd>> {
    thread::set_no_new_privs(true)?;
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // SAFETY: the kernel only reads `program`, which outlives the call.
    let install = |flags: libc::c_ulong| {
        check(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) })
    };
    if !listen {
        return install(0).map(|_| None);
    }
    // Since Linux 5.19, a signal need not interrupt a call that the referee has begun to make.
    let listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    let fd =
        install(listener | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(listener))?;
    // SAFETY: the call returned a new descriptor.
    Ok(Some(unsafe { OwnedFd::from_raw_fd(fd as RawFd) }))
}

#[allow(unsafe_code)]
pub(super) fn receive_request(requests: BorrowedFd<'_>) -> io::Result<Request<'_>> {
    // SAFETY: the structure is plain numbers, and is the one that this request fills.
    let raw = unsafe {
        let mut raw: libc::seccomp_notif = zeroed();
        check(libc::ioctl(requests.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut raw))?;
        raw
    };
    Ok(Request {
        requests,
        id: raw.id,
        thread: raw.pid as Pid,
        call: raw.data.nr.into(),
        arguments: raw.data.args,
    })
}

#[allow(unsafe_code)]
pub(super) fn answer(request: &Request<'_>, ruling: io::Result<Ruling>) -> io::Result<()> {
    let (error, flags) = match ruling {
        Ok(Ruling::Proceed) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Ok(Ruling::Done) => (0, 0),
        Err(error) => (-error.raw_os_error().unwrap_or(libc::EPERM), 0),
    };
    let mut raw = libc::seccomp_notif_resp { id: request.id, val: 0, error, flags };
    // SAFETY: the structure is the one that this request takes.
    check(unsafe { libc::ioctl(request.requests.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut raw) })
        .map(drop)
}

/// Fails unless the caller is still waiting, in which case what was read under its id was its own.
#[allow(unsafe_code)]
pub(super) fn confirm(request: &Request<'_>) -> io::Result<()> {
    let fd = request.requests.as_raw_fd();
    // SAFETY: this request reads one `u64`.
    check(unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &request.id) }).map(drop)
}

/// Makes the caller's descriptor `fd` refer to `file`, as `dup3` would.
#[allow(unsafe_code)]
pub(super) fn replace_fd(
    request: &Request<'_>,
    fd: RawFd,
    file: BorrowedFd<'_>,
    flags: i32,
) -> io::Result<()> {
    let raw = libc::seccomp_notif_addfd {
        id: request.id,
        flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
        srcfd: file.as_raw_fd() as u32,
        newfd: fd as u32,
        newfd_flags: flags as u32,
    };
    // SAFETY: the structure is the one that this request reads.
    check(unsafe { libc::ioctl(request.requests.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw) })
        .map(drop)
}

/// A copy of another process's descriptor.
pub(super) fn borrow_fd(process: Pid, fd: RawFd) -> io::Result<OwnedFd> {
    let process = process::pidfd_open(process_id(process)?, PidfdFlags::empty())?;
    Ok(process::pidfd_getfd(process, fd, PidfdGetfdFlags::empty())?)
}

#[allow(unsafe_code)]
pub(super) fn connect(socket: BorrowedFd<'_>, address: &[u8]) -> io::Result<()> {
    // SAFETY: the kernel copies exactly the bytes of the slice.
    check(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as _) }).map(drop)
}

/// `None` means now.
#[allow(unsafe_code)]
pub(super) fn set_times(path: &Path, times: Option<Times>) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let times = times.as_ref().map_or(std::ptr::null(), |times| times.as_ptr());
    // SAFETY: `path` ends in NUL, and `times` is null or two `timespec`s, which the kernel copies.
    check(unsafe { libc::syscall(libc::SYS_utimensat, libc::AT_FDCWD, path.as_ptr(), times, 0) }).map(drop)
}

/// Keeps this process and its descendants to `count` of its cores. Each program gets others, to spread the load.
pub(crate) fn keep_to_cores(count: usize, first: usize) -> io::Result<()> {
    let allowed = thread::sched_getaffinity(None)?;
    let cores: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)).collect();
    let mut chosen = CpuSet::new();
    let in_turn = cores.iter().cycle().skip(first % cores.len().max(1));
    in_turn.take(count.min(cores.len())).for_each(|core| chosen.set(*core));
    Ok(thread::sched_setaffinity(None, &chosen)?)
}
