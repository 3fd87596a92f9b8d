//! What the sanitizer or the guard saw, in its stored form and as text.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::one_line;

/// In text, a stack is cut after this many frames.
const MOST_FRAMES: usize = 12;
/// In text, a function's name is cut after this many characters.
const LONGEST_NAME: usize = 120;

/// The start of a function's name. A C++ template's can fill a page.
pub fn shortened(name: &str) -> String {
    name.char_indices()
        .nth(LONGEST_NAME)
        .map_or(name.into(), |(end, _)| format!("{}...", &name[..end]))
}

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
    /// What was checked for races on memory. It is absent if those were not looked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
}

/// How much of the work was checked for races on memory, in all processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Coverage {
    /// Copies, memsets, and stream-ordered allocations and frees.
    pub transfers: u64,
    /// Collective calls.
    pub collectives: u64,
    /// Kernels whose accesses the virtual device saw.
    pub executed_kernels: u64,
    /// Kernels that were checked only by the pointers among their arguments.
    pub inferred_kernels: u64,
    /// Kernels that were not checked.
    pub unchecked_kernels: u64,
    /// Graph launches, which are not checked.
    pub unchecked_graphs: u64,
    /// Copies and collectives whose ranges were not wholly known.
    pub unchecked_calls: u64,
    /// Whether some unfinished work was forgotten, because there was too much.
    pub overflowed: bool,
    /// Warnings that are not listed, because there were too many different ones.
    pub dropped_warnings: u64,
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
    /// Something that is often a fault, and does not fail the run.
    Warning,
}

/// How one call was reached.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stack {
    /// `use`, `destroy`, `create`, `allocate`, or `earlier` for the call that should have come first.
    pub role: String,
    /// The call's name.
    pub call: String,
    /// The native frames, innermost first, and then those of Python in the same order.
    pub frames: Vec<Frame>,
}

/// One function on a stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    /// The file that holds the code, or [`Frame::PYTHON`].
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

impl Frame {
    /// The `library` of a frame of a Python program.
    pub const PYTHON: &str = "(Python)";
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |items: &[(u64, &str, &str, &str)]| {
            let counted =
                items.iter().filter(|(count, ..)| *count > 0).map(|&(count, one, many, rest)| {
                    format!("{count} {}{rest}", if count == 1 { one } else { many })
                });
            counted.collect::<Vec<_>>().join(", ")
        };
        let checked = list(&[
            (self.transfers, "copy, memset or pool call", "copies, memsets or pool calls", ""),
            (self.collectives, "collective", "collectives", ""),
            (self.executed_kernels, "kernel", "kernels", " by every access"),
            (self.inferred_kernels, "kernel", "kernels", " by arguments only"),
        ]);
        let unchecked = list(&[
            (self.unchecked_kernels, "kernel", "kernels", ""),
            (self.unchecked_graphs, "graph launch", "graph launches", ""),
            (self.unchecked_calls, "other call", "other calls", ""),
        ]);
        write!(
            f,
            "Checked for races on memory: {}.",
            if checked.is_empty() { "nothing" } else { &checked }
        )?;
        if !unchecked.is_empty() {
            write!(f, " Not checked: {unchecked}.")?;
        }
        if self.overflowed {
            write!(f, " Too much work was in flight, and some was forgotten.")?;
        }
        if self.dropped_warnings > 0 {
            write!(f, " Further warnings are not listed.")?;
        }
        Ok(())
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
            let (python, native): (Vec<_>, Vec<_>) =
                frames.iter().partition(|frame| frame.library == Frame::PYTHON);
            let shown =
                native.iter().take(MOST_FRAMES - python.len().min(MOST_FRAMES / 2)).chain(&python);
            for (depth, Frame { library, address, function, source }) in shown.enumerate() {
                let function = shortened(function.as_deref().unwrap_or("?"));
                let source = source.as_ref().map_or(String::new(), |source| format!(" {source}"));
                let place = if library == Frame::PYTHON {
                    library.clone()
                } else {
                    format!("({library}+{address:#x})")
                };
                writeln!(f, "    #{depth} {}", one_line(&format!("{function}{source} {place}")))?;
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
