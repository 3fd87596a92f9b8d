//! The layout of each kernel's arguments. CUDA's driver tells it. On HIP it is in the metadata of the code
//! objects, which LLVM's `AMDGPUUsage` specifies.

use std::{
    collections::hash_map::Entry,
    ffi::{CStr, c_char},
    sync::Arc,
};

use foldhash::{HashMap, HashSet};
use object::{
    LittleEndian, Object, ObjectSection,
    read::elf::{ElfFile64, NoteIterator},
};
use serde::Deserialize;
use streamgate_hazards::memory::Mode;

use crate::resolve;

const NT_AMDGPU_METADATA: u32 = 32;
/// CUDA's status for a parameter's index that is past the last.
const INVALID_VALUE: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Argument {
    pub offset: usize,
    pub bytes: usize,
    /// What the compiler found that the kernel does through the pointer, if the argument is one.
    pub mode: Mode,
}

pub struct Kernel {
    pub name: Option<&'static str>,
    /// `None` if the layout is not known.
    pub arguments: Option<Arc<[Argument]>>,
}

#[derive(Default)]
pub struct Layouts {
    /// The kernels that have been launched, by their handles.
    pub launched: HashMap<usize, Kernel>,
    /// The arguments of the kernels in the code objects that HIP has loaded.
    by_name: HashMap<String, Arc<[Argument]>>,
    names: HashSet<&'static str>,
}

#[derive(Deserialize)]
pub struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<KernelMetadata>,
}

#[derive(Deserialize)]
struct KernelMetadata {
    #[serde(rename = ".name")]
    name: String,
    #[serde(rename = ".args", default)]
    arguments: Vec<ArgumentMetadata>,
}

#[derive(Deserialize)]
struct ArgumentMetadata {
    #[serde(rename = ".offset")]
    offset: usize,
    #[serde(rename = ".size")]
    bytes: usize,
    #[serde(rename = ".value_kind")]
    kind: String,
    #[serde(rename = ".actual_access", default)]
    access: String,
}

impl Metadata {
    pub fn of_code_object(elf: &[u8]) -> Option<Self> {
        let file = ElfFile64::<LittleEndian>::parse(elf).ok()?;
        let notes = file.section_by_name(".note")?.data().ok()?;
        let mut notes =
            NoteIterator::<object::elf::FileHeader64<LittleEndian>>::new(LittleEndian, 4, notes)
                .ok()?
                .map_while(Result::ok);
        rmp_serde::from_slice(
            notes.find(|note| note.n_type(LittleEndian).0 == NT_AMDGPU_METADATA)?.desc(),
        )
        .ok()
    }
}

impl ArgumentMetadata {
    fn explicit(&self) -> Option<Argument> {
        let mode = match &*self.access {
            "read_only" => Mode::Read,
            "write_only" => Mode::Write,
            _ => Mode::Unknown,
        };
        (!self.kind.starts_with("hidden_")).then_some(Argument {
            offset: self.offset,
            bytes: self.bytes,
            mode,
        })
    }
}

impl Layouts {
    /// Adds a code object's kernels. Kernels of one name get the leading arguments that they agree on.
    pub fn add_code_object(&mut self, metadata: Metadata) {
        for KernelMetadata { name, arguments } in metadata.kernels {
            let new = arguments.iter().map_while(ArgumentMetadata::explicit);
            match self.by_name.entry(name) {
                Entry::Vacant(entry) => _ = entry.insert(new.collect()),
                Entry::Occupied(mut entry) => {
                    let shared = |(new, old): (Argument, &Argument)| {
                        let mode = if new.mode == old.mode { new.mode } else { Mode::Unknown };
                        ((new.offset, new.bytes) == (old.offset, old.bytes))
                            .then_some(Argument { mode, ..new })
                    };
                    _ = entry.insert(new.zip(entry.get().iter()).map_while(shared).collect());
                }
            }
        }
    }

    /// Adds a kernel at its first launch. Without `arguments`, they are looked up by its name.
    pub fn add_launched(
        &mut self,
        handle: usize,
        name: Option<String>,
        arguments: Option<Vec<Argument>>,
    ) {
        let arguments =
            arguments.map(Into::into).or_else(|| self.by_name.get(name.as_ref()?).cloned());
        let name = name.map(|name| self.names.get(&*name).copied().unwrap_or_else(|| name.leak()));
        self.names.extend(name);
        self.launched.insert(handle, Kernel { name, arguments });
    }
}

/// # Safety
/// `name` must be null or a C string.
unsafe fn text(name: *const c_char) -> Option<String> {
    // SAFETY: the caller meets this function's safety requirements.
    (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy().into())
}

/// The name of a kernel, given its `hipFunction_t` or its function on the host.
///
/// # Safety
/// HIP must have just launched the kernel.
pub unsafe fn hip_name(handle: usize, is_host_function: bool) -> Option<String> {
    let getter = if is_host_function { "hipKernelNameRefByPtr" } else { "hipKernelNameRef" };
    // SAFETY: one function takes the handle, and the other a stream too, for which null will do.
    unsafe {
        text(resolve::function::<unsafe extern "C" fn(usize, usize) -> *const c_char>(getter)?(
            handle, 0,
        ))
    }
}

/// The name and the arguments of a `CUfunction`, or of a `CUkernel` that was launched as one. The driver
/// tells the arguments from CUDA 12.4 on.
///
/// # Safety
/// CUDA must have just launched the kernel.
pub unsafe fn ask_cuda(handle: usize) -> Option<(Option<String>, Vec<Argument>)> {
    type Name = unsafe extern "C" fn(&mut *const c_char, usize) -> u32;
    type Parameter = unsafe extern "C" fn(usize, usize, &mut usize, &mut usize) -> u32;
    // SAFETY: the functions have these types, and each refuses the other kind of handle.
    ["cuFunc", "cuKernel"].into_iter().find_map(|prefix| unsafe {
        let (mut name, mut arguments) = (std::ptr::null(), Vec::new());
        let parameter = resolve::function::<Parameter>(&format!("{prefix}GetParamInfo"))?;
        if resolve::function::<Name>(&format!("{prefix}GetName"))?(&mut name, handle) != 0 {
            return None;
        }
        loop {
            let (mut offset, mut bytes) = (0, 0);
            match parameter(handle, arguments.len(), &mut offset, &mut bytes) {
                0 => arguments.push(Argument { offset, bytes, mode: Mode::Unknown }),
                INVALID_VALUE => return Some((text(name), arguments)),
                _ => return None,
            }
        }
    })
}
