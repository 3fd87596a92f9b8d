//! Makes a large offload bundle cheap for HIP to load.
//!
//! RCCL's bundle holds over a gigabyte of code for nine chips. In every process, HIP would decompress
//! all of it, and then copy the chip's code object about twenty times to read its metadata. Instead,
//! the first process of a command decompresses the chip's code into a shared file, and HIP is given
//! code objects without their instructions. Those are mapped from the file once the HSA loader has
//! placed the rest.

mod compressed;
mod deferred;
mod plain;
mod strip;

use std::{env, fs::File, io::Cursor};

use memmap2::Mmap;
use parking_lot::RwLock;

pub use self::deferred::{is_any_deferred, map_instructions};
use self::{compressed::Compressed, deferred::Stored};
use crate::config;

/// Smaller bundles are left to HIP, which decompresses only those that a program uses.
const LEAST_PLAIN_BYTES: u64 = 128 << 20;

/// Each stripped code object that HIP was given, and the whole one.
static ORIGINALS: RwLock<Vec<(Vec<u8>, Stored)>> = RwLock::new(Vec::new());

/// Returns a bundle to register in place of the one at `bundle`, or `None` to register that.
///
/// # Safety
/// `bundle` must point to a whole offload bundle or code object.
pub unsafe fn replacement(bundle: *const u8) -> Option<&'static [u8]> {
    let folder = env::var_os("STREAMGATE_SHARED_FOLDER")?;
    // SAFETY: the caller meets this function's safety requirements.
    let compressed = unsafe { Compressed::at(bundle) }?;
    if compressed.plain_bytes < LEAST_PLAIN_BYTES {
        return None;
    }
    let file = compressed.open_or_make(folder.as_ref(), config::chip().name).ok()?;
    Some(strip_all(file)?.leak())
}

fn strip_all(file: File) -> Option<Vec<u8>> {
    // SAFETY: the file is never changed once it has its name.
    let mapped = unsafe { Mmap::map(&file) }.ok()?;
    let (file, bundle) = &*Box::leak(Box::new((file, mapped)));
    let mut out = plain::Writer::new(Cursor::new(Vec::new()));
    for (id, whole) in plain::code_objects(bundle)? {
        let stripped = strip::without_instructions(whole);
        out.add(&id, stripped.as_deref().unwrap_or(whole)).ok()?;
        let stored = Stored { file, offset: whole.as_ptr().addr() - bundle.as_ptr().addr(), whole };
        ORIGINALS.write().extend(stripped.map(|stripped| (stripped, stored)));
    }
    out.finish().ok().map(Cursor::into_inner)
}

/// What the HSA loader is to load in place of `elf`. A stripped code object gets its full size again.
pub fn for_loader(elf: &[u8]) -> &[u8] {
    let originals = ORIGINALS.read();
    let stored = originals.iter().find(|(stripped, _)| stripped == elf);
    stored.map_or(elf, |(_, stored)| stored.with_instructions_deferred().unwrap_or(stored.whole))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    /// The metadata note, which has the kernels' names and arguments.
    fn metadata(elf: &[u8]) -> &[u8] {
        use object::{
            LittleEndian,
            elf::FileHeader64,
            read::elf::{FileHeader, ProgramHeader},
        };
        let segments =
            FileHeader64::parse(elf).unwrap().program_headers(LittleEndian, elf).unwrap();
        let notes = segments.iter().find_map(|segment| segment.notes(LittleEndian, elf).unwrap());
        notes.unwrap().next().unwrap().unwrap().desc()
    }

    #[test]
    fn a_stripped_code_object_keeps_its_metadata_and_leads_back_to_the_whole_one() {
        let (bundle, file) = (streamgate_kernels::amd_bundle(), tempfile::tempfile().unwrap());
        file.write_all_at(bundle, 0).unwrap();
        let replaced = strip_all(file).unwrap();
        let [before, after] = [bundle, &*replaced].map(|one| plain::code_objects(one).unwrap());
        assert_eq!(after.len(), before.len());
        let pairs = before.iter().zip(&after).filter(|(before, _)| before.0.contains("gfx"));
        assert_eq!(pairs.clone().count(), 3);
        for ((_, whole), (_, stripped)) in pairs {
            assert!(stripped.len() < whole.len());
            assert!(metadata(stripped) == metadata(whole));
            let loaded = for_loader(stripped);
            assert!(loaded.len() == whole.len() && metadata(loaded) == metadata(whole));
            assert!(for_loader(&stripped[1..]) == &stripped[1..]);
        }
    }
}
