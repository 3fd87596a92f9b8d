//! The exit codes, and the errors that end a command before it has a verdict.

use std::{fmt::Display, process::ExitCode};

use streamgate_reports::Verdict;

pub type Result<T> = std::result::Result<T, Error>;

const DEFECT: u8 = 1;
const USAGE: u8 = 2;
/// The code that `git bisect run` takes as "skip this one".
const NO_VERDICT: u8 = 125;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Bad usage or unreadable input.
    #[error("{0}")]
    Usage(String),
    /// A fault of the machine, such as a full disk or a missing launcher.
    #[error("{0}")]
    Machine(String),
}

impl Error {
    /// Wraps an error whose own message names the file and the cause.
    pub fn usage(cause: impl Display) -> Self {
        Self::Usage(cause.to_string())
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Usage(_) => USAGE,
            Self::Machine(_) => NO_VERDICT,
        })
    }
}

pub fn exit_code(verdict: Verdict) -> ExitCode {
    ExitCode::from(match verdict {
        Verdict::Pass => 0,
        Verdict::Defect => DEFECT,
        Verdict::Unproven => NO_VERDICT,
    })
}

/// Converts any error into an [`Error`], with `subject` in front of its message.
pub trait Context<T> {
    fn or_usage_error(self, subject: impl Display) -> Result<T>;
    fn or_machine_error(self, subject: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn or_usage_error(self, subject: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Usage(format!("{subject}: {cause}")))
    }

    fn or_machine_error(self, subject: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Machine(format!("{subject}: {cause}")))
    }
}
