//! Brings libraries into the global scope, and finds which file a symbol came from.

use std::{
    error::Error as _,
    ffi::{CStr, CString, OsStr, c_char, c_void},
    mem::{self, MaybeUninit},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::{Error, Result};

/// A handle whose look-ups search the whole global scope, preloaded libraries first.
pub fn global_scope() -> libloading::Library {
    Library::this().into()
}

/// Loads a library, makes its symbols global, and never unloads it.
pub fn load(library: impl AsRef<OsStr>) -> Result<()> {
    open(library.as_ref(), 0)
}

/// Makes the symbols of a library global if it is already mapped, as it is under Python.
pub(crate) fn promote(soname: &str) -> bool {
    open(soname.as_ref(), libc::RTLD_NOLOAD).is_ok()
}

fn open(library: &OsStr, flags: i32) -> Result<()> {
    // SAFETY: running a GPU library's initialisers is the purpose of the call, and the library is
    // never unloaded, so no pointer into it can dangle.
    let opened = unsafe { Library::open(Some(library), RTLD_NOW | RTLD_GLOBAL | flags) };
    opened.map(mem::forget).map_err(|error| Error::Load {
        library: library.to_string_lossy().into_owned(),
        cause: error.source().map_or_else(|| error.to_string(), ToString::to_string),
    })
}

/// The file that a call to `symbol` reaches, or `None` if nothing exports the symbol. If the
/// sanitizer is preloaded, the result is the library that it forwards the call to.
pub fn bound_file(symbol: &str) -> Option<PathBuf> {
    type RealAddress = unsafe extern "C" fn(*const c_char) -> *mut c_void;
    // SAFETY: the address is only passed to dladdr, which fills `info` when it returns non-zero;
    // the file name in it lives as long as the library stays loaded.
    unsafe {
        let mut address = Library::this().get::<*mut ()>(symbol).ok()?.into_raw();
        if let Ok(real_address) = Library::this().get::<RealAddress>("streamgate_sanitizer_real") {
            address = real_address(CString::new(symbol).ok()?.as_ptr());
        }
        let mut info = MaybeUninit::<libc::Dl_info>::uninit();
        (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| {
            OsStr::from_bytes(CStr::from_ptr(info.assume_init().dli_fname).to_bytes()).into()
        })
    }
}

/// The files named in the text of a `/proc/PID/maps`.
pub fn mapped_files(maps: &str) -> impl Iterator<Item = &Path> {
    maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])))
}

/// Copies a string that a library returned. A null pointer gives the empty string.
///
/// # Safety
/// `text` must be null or end in a NUL.
pub unsafe fn owned_string(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller meets this function's safety requirements.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}
