//! The ways in which the archive fails.

use std::io;

use lorimer_core::InputError;

/// Why the archive could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    /// The user must fix something first.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The disk is full, or the file is locked or protected. It may pass.
    #[error("{0}")]
    Storage(String),
    /// A fault in Lorimer.
    #[error("{0}")]
    Fault(String),
}

impl From<io::Error> for ArchiveError {
    fn from(error: io::Error) -> Self {
        Self::Storage(error.to_string())
    }
}

impl From<rusqlite::Error> for ArchiveError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::*;
        match error.sqlite_error_code() {
            Some(DiskFull | SystemIoFailure | CannotOpen | ReadOnly | DatabaseBusy | PermissionDenied) => {
                Self::Storage(error.to_string())
            }
            Some(DatabaseCorrupt | NotADatabase) => InputError::new(
                format!("the archive is damaged: {error}"),
                "Restore .lorimer/ from a backup, or move it aside to start a new archive.",
            )
            .into(),
            _ => Self::Fault(format!("the archive failed: {error}")),
        }
    }
}
