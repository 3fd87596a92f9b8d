//! What the sanitizer or the guard saw, in its stored form and as text.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::one_line;

/// In text, a stack is cut after this many frames.
const MOST_FRAMES: usize = 12;

/// The sanitizer's report on one program, or on all ranks of a cell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sanitized {
    /// The findings. One that repeats, in one process or in several, is listed once.
    pub findings: Vec<Finding>,
    /// Every file that called the runtime or the collective library.
    pub libraries: Vec<Caller>,
    /// Streams that the guard kept alive past their destroy.
    pub kept_alive: u64,
    /// How many of those streams the guard has destroyed since.
    pub released: u64,
}

/// One misuse.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    /// The kind of misuse, such as `use-after-destroy`.
    pub kind: String,
    /// The name of a [`Severity`].
    pub severity: String,
    /// What happened, as a sentence.
    pub message: String,
    /// The call at fault.
    pub call: String,
    /// The library or program that made the call.
    pub library: String,
    /// The number of processes in which it was found.
    pub processes: u32,
    /// The call stacks. The first is that of the call at fault.
    pub stacks: Vec<Stack>,
}

/// How much a finding counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Severity {
    /// A certain misuse, which fails the run.
    Error,
    /// A possible misuse, as when a library may keep order by means that cannot be seen.
    Note,
    /// A finding that the user's suppressions accept.
    Suppressed,
}

/// How one call was reached.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stack {
    /// `use`, `destroy`, `create`, or `earlier` for the collective that should have come first.
    pub role: String,
    /// The call's name.
    pub call: String,
    /// The frames, innermost first.
    pub frames: Vec<Frame>,
}

/// One function on a stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    /// The file that holds the code.
    pub library: String,
    /// The address in that file, as `addr2line` takes it.
    pub address: u64,
    /// The function's name, if the file has symbols.
    pub function: Option<String>,
    /// The source file and line, if the file has debugging information.
    pub source: Option<String>,
}

/// The calls that one file made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Caller {
    pub library: String,
    pub launches: u64,
    pub records: u64,
    pub waits: u64,
    pub other_calls: u64,
    /// For a library that launched collectives: how it ordered them.
    pub ordering: Option<Ordering>,
}

/// How a collective library orders its launches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ordering {
    /// The variants that fit every call that was seen.
    pub resembles: Vec<String>,
    /// The behaviour that was seen.
    pub because: String,
}

impl Sanitized {
    /// The findings that fail a run.
    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity() == Severity::Error)
    }
}

impl Finding {
    /// The `severity` field as a value. A name from a later release counts as a note.
    pub fn severity(&self) -> Severity {
        serde_json::from_value(self.severity.as_str().into()).unwrap_or(Severity::Note)
    }

    /// The finding in one line, without its stacks.
    pub fn headline(&self) -> String {
        one_line(&format!("{}: {} in {}: {}", self.kind, self.call, self.library, self.message))
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} {}", self.severity, self.headline())?;
        for Stack { role, call, frames } in &self.stacks {
            writeln!(f, "  {}", one_line(&format!("{role}: {call}")))?;
            for (depth, Frame { library, address, function, source }) in
                frames.iter().take(MOST_FRAMES).enumerate()
            {
                let (function, source) = (
                    function.as_deref().unwrap_or("?"),
                    source.as_ref().map(|source| format!(" {source}")),
                );
                writeln!(
                    f,
                    "    #{depth} {}",
                    one_line(&format!(
                        "{function}{} ({library}+{address:#x})",
                        source.unwrap_or_default()
                    ))
                )?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Ordering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let variants = if self.resembles.is_empty() {
            "none of the variants".into()
        } else {
            self.resembles.join(" or ")
        };
        write!(f, "resembles {variants}: {}", self.because)
    }
}
