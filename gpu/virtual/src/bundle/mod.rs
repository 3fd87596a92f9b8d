//! Makes a large offload bundle cheap for HIP to load.
//!
//! RCCL's bundle holds over a gigabyte of code for nine chips. In every process, HIP would decompress
//! all of it, and then copy the chip's code object about twenty times to read its metadata. Instead,
//! the first process of a command decompresses the chip's code into a shared file, and HIP is given
//! code objects without their instructions. The HSA loader gets the whole ones.

mod compressed;
mod plain;
mod strip;

use std::{env, io::Cursor};

use memmap2::Mmap;
use parking_lot::RwLock;

use self::compressed::Compressed;
use crate::config;

/// Smaller bundles are left to HIP, which decompresses only those that a program uses.
const LEAST_PLAIN_BYTES: u64 = 128 << 20;

/// Each stripped code object that HIP was given, and the whole one.
static ORIGINALS: RwLock<Vec<(Vec<u8>, &'static [u8])>> = RwLock::new(Vec::new());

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
    // SAFETY: the file is never changed once it has its name.
    let mapped = unsafe { Mmap::map(&file) }.ok()?;
    Some(strip_all(Box::leak(Box::new(mapped)))?.leak())
}

fn strip_all(bundle: &'static [u8]) -> Option<Vec<u8>> {
    let mut out = plain::Writer::new(Cursor::new(Vec::new()));
    for (id, whole) in plain::code_objects(bundle)? {
        let stripped = strip::without_instructions(whole);
        out.add(&id, stripped.as_deref().unwrap_or(whole)).ok()?;
        ORIGINALS.write().extend(stripped.map(|stripped| (stripped, whole)));
    }
    out.finish().ok().map(Cursor::into_inner)
}

/// The whole code object if `elf` is a stripped one, and otherwise `elf`.
pub fn original(elf: &[u8]) -> &[u8] {
    let originals = ORIGINALS.read();
    originals.iter().find(|(stripped, _)| stripped == elf).map_or(elf, |&(_, whole)| whole)
}

#[cfg(test)]
mod tests {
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
        let bundle = streamgate_kernels::amd_bundle().to_vec().leak();
        let replaced = strip_all(bundle).unwrap();
        let [before, after] = [bundle, &*replaced].map(|one| plain::code_objects(one).unwrap());
        assert_eq!(after.len(), before.len());
        let pairs = before.iter().zip(&after).filter(|(before, _)| before.0.contains("gfx"));
        assert_eq!(pairs.clone().count(), 3);
        for ((_, whole), (_, stripped)) in pairs {
            assert!(stripped.len() < whole.len());
            assert!(metadata(stripped) == metadata(whole));
            assert!(original(stripped) == *whole && original(&stripped[1..]) == &stripped[1..]);
        }
    }
}
