//! Overlays, which give a rollout its own writable view of a folder at a cost that does not grow with its size.
//!
//! This whole process moves into a mount namespace of its own. An overlay is then an ordinary folder to it and to
//! every sandbox, is invisible to the rest of the machine, and goes away with the process, however that ends.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::TempFolder;

static ALLOWED: AtomicBool = AtomicBool::new(false);

/// Makes overlays possible if it can, which is only while this process has one thread. Rootless podman cannot be
/// started afterwards.
pub fn allow_overlays() {
    #[cfg(target_os = "linux")]
    if !overlays_are_allowed() && linux::enter().is_ok() {
        ALLOWED.store(true, Ordering::Relaxed);
    }
}

pub fn overlays_are_allowed() -> bool {
    ALLOWED.load(Ordering::Relaxed)
}

/// Unmounted when it is dropped.
#[derive(Debug)]
pub struct Overlay {
    place: PathBuf,
    upper: PathBuf,
}

impl Overlay {
    /// Shows `lower` at `place`. What is written there goes into `store`.
    pub fn mount(lower: &Path, place: &Path, store: &TempFolder) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if overlays_are_allowed() {
            let upper = store.inner("upper")?;
            linux::mount_overlay([lower, &upper, &store.inner("work")?], place)?;
            return Ok(Self { place: place.to_owned(), upper });
        }
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Whether anything at or below `name` may have changed.
    pub fn has_touched(&self, name: &Path) -> bool {
        self.upper.join(name).symlink_metadata().is_ok()
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        #[cfg(target_os = "linux")]
        linux::unmount(&self.place);
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::CString;
    use std::fs::{self, File};
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};
    use rustix::process::{self, WaitOptions};

    use crate::sys::{self, check};

    pub fn enter() -> io::Result<()> {
        if fs::read_dir("/proc/self/task")?.count() > 1 {
            return Err(io::ErrorKind::Unsupported.into());
        }
        // Some systems allow the namespace and then refuse its mounts. There is no way back, so a child tries first.
        let Some(child) = sys::fork()? else { sys::exit_now(i32::from(unshare().is_err())) };
        let child = sys::process_id(child)?;
        let ended = rustix::io::retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty()))?;
        if ended.is_some_and(|(_, status)| status.exit_status() == Some(0)) {
            unshare()
        } else {
            Err(io::ErrorKind::PermissionDenied.into())
        }
    }

    #[allow(unsafe_code)]
    fn unshare() -> io::Result<()> {
        let (user, group) = (process::geteuid().as_raw(), process::getegid().as_raw());
        // Root needs no user namespace, and in one would lose its rights over other users' files.
        let flags = libc::CLONE_NEWNS | if user == 0 { 0 } else { libc::CLONE_NEWUSER };
        // SAFETY: it takes no pointer, and these flags leave the table of descriptors shared.
        check(unsafe { libc::unshare(flags) })?;
        if user != 0 {
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
            fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
        }
        Ok(mount::mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::DOWNSTREAM)?)
    }

    pub fn mount_overlay(folders: [&Path; 3], place: &Path) -> io::Result<()> {
        // Named by descriptor, since the options have no way to quote every path.
        let open = [File::open(folders[0])?, File::open(folders[1])?, File::open(folders[2])?];
        let [lower, upper, work] = open.each_ref().map(|file| format!("/proc/self/fd/{}", file.as_raw_fd()));
        // Without `volatile`, each unmount would flush the whole disk.
        let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile");
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        Ok(mount::mount("overlay", place, "overlay", flags, CString::new(options)?.as_c_str())?)
    }

    pub fn unmount(place: &Path) {
        let _ = mount::unmount(place, UnmountFlags::DETACH);
    }
}
