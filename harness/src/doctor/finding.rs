//! One line of `doctor`'s report.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Ok,
    /// The cases can run, but perhaps not as the user means them to.
    Warning,
    Problem,
}

#[derive(Debug)]
pub struct Finding {
    pub level: Level,
    pub subject: &'static str,
    pub text: String,
}

impl Finding {
    /// `outcome` is a text on what was found, or an error that says what is wrong.
    pub fn new(subject: &'static str, outcome: Result<String, String>) -> Self {
        match outcome {
            Ok(text) => Self { level: Level::Ok, subject, text },
            Err(text) => Self { level: Level::Problem, subject, text },
        }
    }

    pub fn warning(subject: &'static str, text: String) -> Self {
        Self { level: Level::Warning, subject, text }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = match self.level {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Problem => "PROBLEM",
        };
        writeln!(f, "{level:<8} {:<14} {}", self.subject, self.text)
    }
}
