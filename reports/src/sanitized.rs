//! What the sanitizer or the guard saw, as it is stored and as it is read out.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::one_line;

/// In text, a stack is cut after this many frames.
const MOST_FRAMES: usize = 12;

/// The sanitizer's account of one program, or of all ranks of a cell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sanitized {
    /// A fault that repeats, in one process or in several, is here once.
    pub findings: Vec<Finding>,
    /// Every file that called the runtime or the collective library.
    pub libraries: Vec<Caller>,
    /// Streams that the guard kept alive past their destroy.
    pub kept_alive: u64,
    /// Those of them that it has destroyed since.
    pub released: u64,
}

/// One misuse.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    /// Such as `use-after-destroy`.
    pub kind: String,
    /// `error`; `note` if the library may keep order out of sight; or `suppressed`.
    pub severity: String,
    /// In words.
    pub message: String,
    /// The call at fault.
    pub call: String,
    /// The file that made it.
    pub library: String,
    /// In how many processes it was found.
    pub processes: u32,
    /// The use first.
    pub stacks: Vec<Stack>,
}

/// How one call was reached.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stack {
    /// `use`, `destroy`, `create`, or `earlier` for the collective that should have come first.
    pub role: String,
    /// The call.
    pub call: String,
    /// Innermost first.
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
    /// Its name, if the file has symbols.
    pub function: Option<String>,
    /// Source file and line, if it has debugging information.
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
    /// What it does.
    pub because: String,
}

impl Sanitized {
    /// The findings that count.
    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == "error")
    }
}

impl Finding {
    /// Without its stacks.
    pub fn headline(&self) -> String {
        one_line(&format!("{}: {} in {}: {}", self.kind, self.call, self.library, self.message))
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
