//! The functions that the device takes the place of. `virtual.map` gives them their real names.
//!
//! Every pointer that a caller passes must be valid for the real function; each unsafe block in
//! these modules relies on that alone.
#![allow(non_snake_case)]

/// Defines each hook under all its names. On x86-64, a variadic call passes its arguments as any other does.
macro_rules! hooks {
    ($(fn [$($name:ident),+] $arguments:tt -> $result:ty $body:block)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name $arguments -> $result {
            #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
            // SAFETY: see the parent module's contract.
            unsafe { $body }
        }
    )+)*};
}

mod drm;
mod paths;
mod system;
mod vendor;

/// Writes a call's result, and returns the status for success.
unsafe fn give<T>(out: *mut T, value: T) -> std::ffi::c_int {
    // SAFETY: see the module's contract.
    unsafe { out.write(value) };
    0
}
