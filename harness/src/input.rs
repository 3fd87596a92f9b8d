//! The files that users name: small texts that they wrote, and programs.

use std::{
    ffi::OsStr,
    fmt::Display,
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};

use crate::error::{Context, Error, Result};

/// Anything this large is some other file.
const LARGEST: u64 = 16 << 20;

/// `subject` begins every error.
pub fn text(path: &Path, subject: &str) -> Result<String> {
    let file = fs::metadata(path).or_usage(subject)?;
    if !file.is_file() || file.len() > LARGEST {
        return Err(Error::Usage(format!(
            "{subject}: it is not a regular file of at most {} MiB",
            LARGEST >> 20
        )));
    }
    String::from_utf8(fs::read(path).or_usage(subject)?)
        .or_usage(format_args!("{subject}: TOML must be saved as UTF-8"))
}

/// The version is looked at first, so that a later format is refused as such, and not for its first new key.
pub fn versioned_toml<T: DeserializeOwned>(path: &Path, noun: &str, schema: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        schema: Option<u32>,
    }
    let subject = format!("cannot read {noun} {}", path.display());
    let text = text(path, &subject)?;
    match toml::from_str::<Versioned>(&text)
        .or_usage(&subject)?
        .schema
        .filter(|&found| found != schema)
    {
        Some(found) => Err(Error::Usage(format!(
            "{subject}: it has schema {found}, and this release reads schema {schema}"
        ))),
        None => toml::from_str(&text).or_usage(&subject),
    }
}

/// A file's text, for errors that show the line at fault.
pub struct Source<'a> {
    /// What kind of file it is, such as `policy`.
    pub noun: &'a str,
    pub path: &'a Path,
    pub text: &'a str,
}

impl Source<'_> {
    pub fn error(&self, span: Range<usize>, problem: impl Display) -> Error {
        let number = self.text[..span.start].matches('\n').count();
        let line = self.text.lines().nth(number).unwrap_or_default().trim();
        Error::Usage(format!(
            "cannot read {} {}: line {}: {problem}\n  {line}",
            self.noun,
            self.path.display(),
            number + 1
        ))
    }
}

/// The file that a shell would run for `name`. Links are kept, since they choose a Python's environment.
pub fn program(name: impl AsRef<OsStr>) -> Result<PathBuf> {
    which::which(&name).map_err(|_| {
        Error::Usage(format!(
            "cannot run {}: there is no such executable file",
            name.as_ref().display()
        ))
    })
}
