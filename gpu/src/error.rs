//! Errors from loading or calling a vendor's library.

use crate::bindings::nccl::ncclInvalidArgument;

/// The result of a call into a GPU library.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure to load a library, to find a function in it, or of a call.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The dynamic loader refused the library.
    #[error("cannot load {library}: {cause}")]
    Load {
        /// The name or path asked for.
        library: String,
        /// The loader's error message.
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
        /// The status code that the function returned.
        code: u32,
        /// The library's description of the status.
        text: String,
        /// The category of the status, which distinguishes a defect from a lack of resources.
        cause: Cause,
    },
    /// The operation is not possible, for the reason given.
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

    /// Whether a collective library declined an argument, as it does a datatype that it lacks.
    pub fn is_invalid_argument(&self) -> bool {
        matches!(self, Self::Call { function, code, .. } if *code == ncclInvalidArgument && function.starts_with("nccl"))
    }

    /// Whether a collective library declined the request as `ncclInvalidUsage`.
    pub fn is_invalid_usage(&self) -> bool {
        matches!(self, Self::Call { cause: Cause::InvalidUsage, .. })
    }
}

/// Calls a function of `$owner.table`, and turns its status into a result with `$owner.failure`.
/// The macro must be used inside an unsafe block.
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
