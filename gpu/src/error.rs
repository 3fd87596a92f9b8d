//! What can go wrong between this layer and a vendor library.

/// The result of a call into a GPU library.
pub type Result<T> = std::result::Result<T, Error>;

/// A library that is absent, an entry point that is absent, and a call that failed are kept apart.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The dynamic loader refused the library.
    #[error("cannot load {library}: {cause}")]
    Load {
        /// The name or path asked for.
        library: String,
        /// The loader's own words.
        cause: String,
    },
    /// No loaded library exports the function.
    #[error("no loaded library exports {0}")]
    MissingSymbol(&'static str),
    /// A function returned a status other than success.
    #[error("{function} returned {code} ({text})")]
    Call {
        /// The C function.
        function: &'static str,
        /// Its raw status.
        code: u32,
        /// The library's description of the status.
        text: String,
        /// What the status means to a caller that must decide whom to blame.
        cause: Cause,
    },
    /// The runtime has no way to do this.
    #[error("{0}")]
    Unsupported(&'static str),
}

/// The statuses that callers treat specially.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    OutOfMemory,
    InvalidUsage,
    Other,
}

impl Error {
    /// Whether the device or the host ran out of memory, which is no defect of the stack.
    pub fn is_out_of_memory(&self) -> bool {
        matches!(self, Self::Call { cause: Cause::OutOfMemory, .. })
    }

    /// Whether a collective library declined the request as `ncclInvalidUsage`.
    pub fn is_invalid_usage(&self) -> bool {
        matches!(self, Self::Call { cause: Cause::InvalidUsage, .. })
    }
}

/// Calls a function of `$owner.table`, and turns its status into a result with `$owner.failure`.
/// Must stand in an unsafe block.
macro_rules! call {
    ($owner:ident.$function:ident($($argument:expr),* $(,)?)) => {
        match &$owner.table.$function {
            Ok(function) => match function($($argument),*) {
                0 => Ok(()),
                code => Err($owner.failure(stringify!($function), code)),
            },
            Err(_) => Err($crate::Error::MissingSymbol(stringify!($function))),
        }
    };
}
pub(crate) use call;
