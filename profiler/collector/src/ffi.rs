//! Helpers for calling the vendors' C interfaces and reading their structs.

/// Calls a function of a generated table, and turns a status other than 0 into an error. The macro
/// must be used in an unsafe block.
macro_rules! call {
    ($table:expr, $function:ident($($argument:expr),* $(,)?)) => {
        match $table.$function.as_ref().map(|function| function($($argument),*)) {
            Ok(0) => Ok(()),
            Ok(status) => Err(format!("{} returned {status}", stringify!($function))),
            Err(_) => Err(format!("no loaded library exports {}", stringify!($function))),
        }
    };
}
pub(crate) use call;

/// Reads a field at a byte offset.
///
/// # Safety
/// There must be a `T` at `offset` bytes from `base`.
pub unsafe fn field<T>(base: *const std::ffi::c_void, offset: u32) -> T {
    // SAFETY: the caller promises that a `T` is there.
    unsafe { base.byte_add(offset as usize).cast::<T>().read_unaligned() }
}
