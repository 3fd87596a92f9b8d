//! The C functions that the virtual device replaces. `virtual.map` gives them their real names.
//!
//! Every unsafe block in these modules relies on one contract: each pointer that a caller passes is
//! valid for the real function.
#![allow(non_snake_case)]

/// Defines each hook under all its names. On x86-64, a variadic call passes its arguments as any other does.
macro_rules! hooks {
    ($(fn [$($name:ident),+] $arguments:tt -> $result:ty $body:block)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name $arguments -> $result {
            #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
            // SAFETY: the caller's pointers are valid for the real function.
            unsafe { $body }
        }
    )+)*};
}

/// The C library's own function, which is looked up once.
macro_rules! next {
    ($name:literal as $type:ty) => {{
        static NEXT: std::sync::OnceLock<$type> = std::sync::OnceLock::new();
        *NEXT.get_or_init(|| {
            std::mem::transmute::<*mut libc::c_void, $type>(libc::dlsym(
                libc::RTLD_NEXT,
                $name.as_ptr(),
            ))
        })
    }};
}

mod code;
mod copies;
mod drm;
mod lookup;
mod paths;
mod retries;
mod signals;
mod smi;
mod system;

/// Writes a call's result, and returns the status for success.
unsafe fn write_out<T>(out: *mut T, value: T) -> std::ffi::c_int {
    // SAFETY: the caller's pointers are valid for the real function.
    unsafe { out.write(value) };
    0
}
