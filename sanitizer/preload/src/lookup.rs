//! Intercepts the functions that a program looks up at run time.
//!
//! CUDA's runtime, Triton and Python's ctypes all bypass `LD_PRELOAD`, through `dlsym` on a
//! library's own handle or through `cuGetProcAddress`.

use std::{
    arch::naked_asm,
    ffi::{CStr, c_char, c_void},
    ptr,
};

use crate::{
    modules,
    resolve::{Dlsym, find, real_dlsym},
    role::{base_name, is_per_thread},
    slots,
    table::ENTRIES,
};

fn entry_of(name: &[u8]) -> Option<usize> {
    ENTRIES.binary_search_by_key(&name, |(known, ..)| known.as_bytes()).ok()
}

/// Returns the real address of a function, so that a rank can prove which library the sanitizer
/// forwards to.
#[unsafe(no_mangle)]
unsafe extern "C" fn sanitizer_streamgate_sanitizer_real(name: *const c_char) -> usize {
    // SAFETY: the caller passes a C string.
    let text = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    // SAFETY: `name` is a C string, and `RTLD_DEFAULT` is a valid handle.
    let first = unsafe { real_dlsym()(libc::RTLD_DEFAULT, name) } as usize;
    if modules::is_ours(first) { find(&text).unwrap_or(0) } else { first }
}

/// Returns the address of a stub that intercepts `real`, the function with exactly this name.
/// Returns `real` itself if the function is not intercepted, or no stub is free.
pub fn wrap(name: &str, real: usize) -> usize {
    entry_of(name.as_bytes()).and_then(|entry| slots::pooled_stub(entry, real)).unwrap_or(real)
}

/// Wraps an address from `cuGetProcAddress`, which may be any version of the function called
/// `name`.
pub fn wrap_any_version(name: &str, wants_per_thread: bool, real: usize) -> usize {
    let versions = || ENTRIES.iter().filter(|(known, ..)| base_name(known) == base_name(name));
    let exact = versions().find(|(known, ..)| find(known) == Some(real));
    let alike = || {
        let per_thread = wants_per_thread && versions().any(|(known, ..)| is_per_thread(known));
        // The forms differ in their operands only if one is from before CUDA 3.2, so the latest is right.
        let mut forms = versions().rev().filter(|(known, ..)| is_per_thread(known) == per_thread);
        forms.next().filter(|(_, latest, _)| forms.all(|(_, other, _)| other == latest))
    };
    let chosen = exact.or_else(alike).filter(|_| !modules::is_ours(real));
    // SAFETY: the call takes no arguments.
    unsafe { libc::dlerror() };
    chosen.map_or(real, |(name, ..)| wrap(name, real))
}

/// Replaces `dlsym`. The result of `RTLD_NEXT` depends on the caller's address, so this jumps to
/// the chosen implementation and leaves the return address as it is.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn sanitizer_dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    naked_asm!(
        ".cfi_startproc",
        "push rdi",
        ".cfi_adjust_cfa_offset 8",
        "push rsi",
        ".cfi_adjust_cfa_offset 8",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call {choose}",
        "pop rsi",
        "pop rsi",
        "pop rdi",
        ".cfi_adjust_cfa_offset -24",
        "jmp rax",
        ".cfi_endproc",
        choose = sym choose,
    )
}

/// Chooses the `dlsym` that handles a look-up: the wrapping one for an intercepted name, or else
/// the real one.
unsafe extern "C" fn choose(library: *mut c_void, name: *const c_char) -> Dlsym {
    // SAFETY: the caller passes a C string.
    let is_wanted = library != libc::RTLD_NEXT
        && !name.is_null()
        && entry_of(unsafe { CStr::from_ptr(name) }.to_bytes()).is_some();
    if is_wanted { wrapping_dlsym } else { real_dlsym() }
}

unsafe extern "C" fn wrapping_dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the arguments of a `dlsym` call, and `choose` has checked that `name` is
    // not null.
    let (found, name) =
        unsafe { (real_dlsym()(library, name), CStr::from_ptr(name).to_string_lossy()) };
    match found as usize {
        0 => found,
        // A program that probes for a newer function must not find it only because the sanitizer
        // exports it.
        ours if modules::is_ours(ours) => find(&name).map_or(ptr::null_mut(), |_| found),
        real => wrap(&name, real) as _,
    }
}
