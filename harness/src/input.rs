//! The files that users name: small texts that they wrote, and programs.

use std::{
    ffi::OsStr,
    fmt::Display,
    fs, io,
    ops::Range,
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    error::{Context, Error, Result},
    secrets::redact_assignments,
};

/// The size limit of a text file. A larger file cannot be one that a user wrote.
const LARGEST: u64 = 16 << 20;

/// Reads a text file, in UTF-8 or in the encoding that its byte-order mark names. `subject` begins every error.
pub fn text(path: &Path, subject: &str) -> Result<String> {
    let file = fs::metadata(path).or_usage_error(subject)?;
    if !file.is_file() || file.len() > LARGEST {
        return Err(Error::Usage(format!(
            "{subject}: it is not a regular file of at most {} MiB",
            LARGEST >> 20
        )));
    }
    let file = fs::File::open(path).or_usage_error(subject)?;
    io::read_to_string(DecodeReaderBytesBuilder::new().strip_bom(true).build(file))
        .or_usage_error(subject)
}

/// A TOML file that a user wrote. Its text is kept for errors that show the line at fault.
pub struct Source {
    /// What kind of file it is, such as `policy`.
    pub noun: &'static str,
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    pub fn read(path: &Path, noun: &'static str) -> Result<Self> {
        let text = text(path, &format!("cannot read {noun} {}", path.display()))?;
        Ok(Self { noun, path: path.into(), text })
    }

    /// Checks the `schema` first, so that a later format is refused as such, and not for its first new key.
    pub fn parse<T: DeserializeOwned>(&self, schema: u32) -> Result<T> {
        #[derive(Deserialize)]
        struct Versioned {
            schema: Option<u32>,
        }
        let subject = format!("cannot read {} {}", self.noun, self.path.display());
        // An error quotes the line at fault, which may hold a secret.
        let redact = |error: toml::de::Error| redact_assignments(&error.to_string());
        match toml::from_str::<Versioned>(&self.text)
            .map_err(redact)
            .or_usage_error(&subject)?
            .schema
        {
            Some(found) if found != schema => Err(Error::Usage(format!(
                "{subject}: it has schema {found}, and this release reads schema {schema}"
            ))),
            _ => toml::from_str(&self.text).map_err(redact).or_usage_error(&subject),
        }
    }

    /// An error that names the line of `span`, and shows it.
    pub fn error(&self, span: Range<usize>, problem: impl Display) -> Error {
        let number = self.text[..span.start].matches('\n').count();
        let line = self.text.lines().nth(number).unwrap_or_default().trim();
        let problem = redact_assignments(&format!("{problem}\n  {line}"));
        Error::Usage(format!(
            "cannot read {} {}: line {}: {problem}",
            self.noun,
            self.path.display(),
            number + 1
        ))
    }
}

/// The file that a shell would run for `name`. Links are not resolved, since a link's
/// place chooses a Python's virtual environment.
pub fn program(name: impl AsRef<OsStr>) -> Result<PathBuf> {
    which::which(&name).map_err(|_| {
        Error::Usage(format!(
            "cannot run {}: there is no such executable file",
            name.as_ref().display()
        ))
    })
}

/// Finds a Python interpreter, given itself or its virtual environment.
pub fn python(name: &str) -> std::result::Result<PathBuf, &'static str> {
    let in_environment = Path::new(name).join("bin/python");
    program(if in_environment.is_file() { in_environment } else { name.into() })
        .map_err(|_| "it is neither a program nor a virtual environment")
}
