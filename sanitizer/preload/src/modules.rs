//! Maps code addresses to the files that hold them. That takes the dynamic
//! loader's lock, so it may not run while the sanitizer's lock is held.

use std::{
    env,
    ffi::{CStr, OsStr, c_int, c_void},
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    slice,
};

/// The tags of the dynamic section's entries for the address and the size of its strings.
const DT_STRTAB: usize = 5;
const DT_STRSZ: usize = 10;

#[derive(Clone, Default)]
pub struct Module {
    pub path: PathBuf,
    /// The load bias, which the loader added to the file's own addresses.
    pub bias: usize,
    pub segment: Range<usize>,
    /// Where the dynamic section is.
    dynamic: Option<usize>,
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
                dynamic: headers
                    .iter()
                    .find(|header| header.p_type == libc::PT_DYNAMIC)
                    .map(|header| bias + header.p_vaddr as usize),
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
    pub fn is_named(&self, starts: &[&str]) -> bool {
        let name = self.path.file_name().unwrap_or_default().as_bytes();
        starts.iter().any(|start| name.starts_with(start.as_bytes()))
    }

    /// Whether the name of a dynamic symbol contains one of `texts`. The module must stay loaded meanwhile.
    pub fn has_symbol_with(&self, texts: &[&str]) -> bool {
        let Some(dynamic) = self.dynamic else { return false };
        // SAFETY: the section is pairs of a tag and a value, up to a tag of zero.
        let entries = || (0..).map(|index| unsafe { *(dynamic as *const [usize; 2]).add(index) });
        let value =
            |wanted| entries().take_while(|&[tag, _]| tag != 0).find(|&[tag, _]| tag == wanted);
        let Some(([_, strings], [_, bytes])) = value(DT_STRTAB).zip(value(DT_STRSZ)) else {
            return false;
        };
        // The loader adds the bias only if the section is writable.
        let strings = if strings < self.bias { strings + self.bias } else { strings };
        // SAFETY: both ranges are readable.
        texts.iter().any(|text| unsafe {
            !libc::memmem(strings as _, bytes, text.as_ptr().cast(), text.len()).is_null()
        })
    }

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
