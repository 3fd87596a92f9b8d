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
    /// The machine will not let us work.
    #[error("{0}")]
    Machine(String),
}

impl Error {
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

/// Puts what was being done before an error's own words.
pub trait Context<T> {
    fn or_usage(self, subject: impl Display) -> Result<T>;
    fn or_machine(self, subject: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn or_usage(self, subject: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Usage(format!("{subject}: {cause}")))
    }

    fn or_machine(self, subject: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Machine(format!("{subject}: {cause}")))
    }
}
