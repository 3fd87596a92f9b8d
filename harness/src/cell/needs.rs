//! What a case needs of a stack.

use crate::{options::RunOptions, stack::Client};

#[derive(Clone, Copy)]
pub struct Needs {
    pub layout: Layout,
    /// The kind of process that runs the case, which decides what is swapped into it.
    pub client: Client,
    pub library: LibraryUse,
}

/// How many ranks a case has, and how they are spread over processes.
#[derive(Clone, Copy)]
pub struct Layout {
    pub ranks: u32,
    pub gpus_per_process: u32,
}

/// What a case does with the collective library.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LibraryUse {
    None,
    /// The case makes communicators, but runs no collective on them.
    Communicators,
    Collectives,
}

impl Needs {
    /// The needs of a case with one streamgate rank, which uses only the runtime.
    pub const RUNTIME_ONLY: Self =
        Self { layout: Layout::ONE_RANK, client: Client::Rank, library: LibraryUse::None };

    /// The needs of a case whose streamgate ranks run collectives.
    pub fn collectives(layout: Layout) -> Self {
        Self { layout, client: Client::Rank, library: LibraryUse::Collectives }
    }
}

impl Layout {
    pub const ONE_RANK: Self = Self { ranks: 1, gpus_per_process: 1 };

    /// The ranks that the user chose. The default is two ranks, since RCCL skips its ordering code
    /// for one.
    pub fn chosen(options: &RunOptions) -> Self {
        let gpus_per_process = options.gpus_per_process.unwrap_or(1);
        Self { ranks: options.ranks.unwrap_or(gpus_per_process.max(2)), gpus_per_process }
    }
}
