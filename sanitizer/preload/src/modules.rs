//! Maps code addresses to the files that hold them, and unwinds stacks. Both take the dynamic
//! loader's lock, so neither may run while the sanitizer's lock is held.

use std::{
    env,
    ffi::{CStr, OsStr, c_int, c_void},
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    slice,
    sync::Arc,
};

const MAX_FRAMES: usize = 40;

#[derive(Clone, Default)]
pub struct Module {
    pub path: PathBuf,
    /// The load bias, which the loader added to the file's own addresses.
    pub bias: usize,
    pub segment: Range<usize>,
}

/// The loaded file that holds `address`, or `None` for generated code.
pub fn at(address: usize) -> Option<Module> {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer that `at` gave it.
        unsafe {
            let (info, (address, found)) = (&*info, &mut *search.cast::<(usize, Option<Module>)>());
            let (bias, headers) = (
                info.dlpi_addr as usize,
                slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            );
            let loaded = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
            let mut segments = loaded.map(|header| {
                bias + header.p_vaddr as usize..bias + (header.p_vaddr + header.p_memsz) as usize
            });
            *found = segments.find(|segment| segment.contains(address)).map(|segment| Module {
                path: OsStr::from_bytes(CStr::from_ptr(info.dlpi_name).to_bytes()).into(),
                bias,
                segment,
            });
            found.is_some().into()
        }
    }
    let mut search = (address, None::<Module>);
    // SAFETY: the callback has the loader's type, and `search` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

impl Module {
    /// The module's absolute path. The loader has no name for the program, and a relative one for
    /// some libraries. The memory map has both, even for a program that was started through another
    /// loader.
    pub fn file(&self) -> PathBuf {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
        let holds_it = |line: &&str| {
            let bound = |text: &str| usize::from_str_radix(text, 16).unwrap_or(0);
            let range = line.split(' ').next().and_then(|range| range.split_once('-'));
            range.is_some_and(|(start, end)| {
                (bound(start)..bound(end)).contains(&self.segment.start)
            })
        };
        let mapped =
            || maps.lines().find(holds_it).and_then(|line| Some(line[line.find('/')?..].into()));
        if self.path.is_absolute() {
            self.path.clone()
        } else {
            mapped().or_else(|| env::current_exe().ok()).unwrap_or_default()
        }
    }
}

/// Whether the address is in the sanitizer's own library.
pub fn is_ours(address: usize) -> bool {
    at(address)
        .zip(at(is_ours as *const () as usize))
        .is_some_and(|(module, ours)| module.bias == ours.bias)
}

pub fn is_collective_library(address: usize) -> bool {
    let is_named = |name: &OsStr| {
        [b"libnccl", b"librccl"].iter().any(|start| name.as_bytes().starts_with(*start))
    };
    at(address).is_some_and(|module| module.path.file_name().is_some_and(is_named))
}

/// The return addresses from `caller` outwards.
pub fn stack(caller: usize) -> Arc<[usize]> {
    let mut frames = [0usize; MAX_FRAMES];
    // SAFETY: the array has room for that many frames.
    let count =
        unsafe { libc::backtrace(frames.as_mut_ptr().cast(), MAX_FRAMES as c_int) } as usize;
    frames[..count]
        .iter()
        .position(|&frame| frame == caller)
        .map_or_else(|| [caller].into(), |first| frames[first..count].into())
}
