//! Finds and loads libcupti.

use std::{env, ffi::OsString, path::PathBuf};

use libloading::{Library, os::unix};
use streamgate_gpu::loader;

use crate::source::Result;

const SONAMES: [&str; 2] = ["libcupti.so.13", "libcupti.so.12"];
/// A function of CUPTI that the collector does not export itself.
const KEY_SYMBOL: &str = "cuptiGetVersion";

fn load() -> Result<()> {
    if let Some(path) = env::var_os("STREAMGATE_CUPTI") {
        return loader::load(path).map_err(|error| format!("STREAMGATE_CUPTI: {error}"));
    }
    // SAFETY: with RTLD_NOLOAD, no code of the library runs.
    let is_mapped = |soname: &&str| unsafe {
        unix::Library::open(Some(*soname), unix::RTLD_LAZY | libc::RTLD_NOLOAD).is_ok()
    };
    let toolkits = ["CUDA_HOME", "CUDA_PATH"]
        .into_iter()
        .filter_map(env::var_os)
        .chain(["/usr/local/cuda".into()]);
    let folders = toolkits.flat_map(|root| {
        ["lib64", "extras/CUPTI/lib64"].map(|folder| PathBuf::from(&root).join(folder))
    });
    let paths =
        folders.flat_map(|folder| SONAMES.map(|soname| folder.join(soname).into_os_string()));
    // A copy that the program has already loaded comes first.
    let names = SONAMES.into_iter().filter(is_mapped).chain(SONAMES).map(OsString::from);
    let found = loader::bound_file(KEY_SYMBOL).is_some()
        || names.chain(paths).any(|candidate| loader::load(candidate).is_ok());
    found.then_some(()).ok_or_else(|| {
        "libcupti 12 or 13 is not on the library path or in the CUDA toolkit; set STREAMGATE_CUPTI to it".into()
    })
}

/// Opens libcupti. Look-ups in the handle find CUPTI's own functions, and not the collector's of
/// the same names.
pub fn open() -> Result<Library> {
    load()?;
    let file = loader::bound_file(KEY_SYMBOL).ok_or(format!("libcupti lacks {KEY_SYMBOL}"))?;
    // SAFETY: the library is loaded already, so no code of it runs.
    unsafe { Library::new(&file) }.map_err(|error| format!("{}: {error}", file.display()))
}
