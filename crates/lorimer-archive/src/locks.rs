//! Which runs have a process at work on them.

use std::fs::{self, File, TryLockError};
use std::io;
use std::time::Duration;

use crate::{Archive, RunId};

const FILE_NAME: &str = "lock";
const CAP_FILE_NAME: &str = "cap-lock";
/// [`Archive::is_running`] holds the lock for an instant, which must not make a run fail to start.
const TRIES: usize = 20;
const PAUSE: Duration = Duration::from_millis(10);

impl Archive {
    /// A file that keeps other processes off the run until it is closed. `None`: another has the run.
    pub fn lock_run(&self, run: RunId) -> io::Result<Option<File>> {
        self.lock(run, FILE_NAME)
    }

    /// As [`Self::lock_run`], for all runs that share the cap of `first`. Two at once could each spend what is left.
    pub fn lock_cap(&self, first: RunId) -> io::Result<Option<File>> {
        self.lock(first, CAP_FILE_NAME)
    }

    fn lock(&self, run: RunId, name: &str) -> io::Result<Option<File>> {
        let folder = self.run_folder(run);
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.join(name))?;
        for _ in 0..TRIES {
            match lock.try_lock() {
                Ok(()) => return Ok(Some(lock)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(PAUSE),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Ok(None)
    }

    pub fn is_running(&self, run: RunId) -> bool {
        File::open(self.run_folder(run).join(FILE_NAME))
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
