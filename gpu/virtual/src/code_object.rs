//! Reads kernels' argument layouts from a code object's metadata note, which is MessagePack.

use std::ops::Range;

use object::{
    LittleEndian,
    elf::FileHeader64,
    read::elf::{FileHeader, ProgramHeader},
};
use rmpv::Value;

/// The byte range of each explicit argument in a kernel's argument buffer.
pub type Layout = Vec<Range<usize>>;

/// The name and layout of each kernel whose name starts with `prefix`. An unreadable code object
/// gives none.
pub fn layouts(elf: &[u8], prefix: &str) -> Vec<(String, Layout)> {
    // RCCL's metadata is large, so it is searched before it is decoded.
    let is_wanted = |note: &&[u8]| note.windows(prefix.len()).any(|text| text == prefix.as_bytes());
    let decode = |mut note| rmpv::decode::read_value(&mut note).ok();
    let metadata = metadata_note(elf).filter(is_wanted).and_then(decode).unwrap_or(Value::Nil);
    let kernels = metadata["amdhsa.kernels"].as_array().into_iter().flatten();
    kernels.filter_map(layout).filter(|(name, _)| name.starts_with(prefix)).collect()
}

fn metadata_note(elf: &[u8]) -> Option<&[u8]> {
    let segments = FileHeader64::parse(elf).ok()?.program_headers(LittleEndian, elf).ok()?;
    let lists = segments.iter().filter_map(|segment| segment.notes(LittleEndian, elf).ok()?);
    let note = lists.flatten().map_while(Result::ok).find(|note| note.name() == b"AMDGPU")?;
    Some(note.desc())
}

fn layout(kernel: &Value) -> Option<(String, Layout)> {
    let is_hidden = |argument: &Value| {
        argument[".value_kind"].as_str().is_some_and(|kind| kind.starts_with("hidden_"))
    };
    let range = |argument: &Value| {
        let offset = argument[".offset"].as_u64()? as usize;
        Some(offset..offset.checked_add(argument[".size"].as_u64()? as usize)?)
    };
    let explicit = kernel[".args"].as_array()?.iter().filter(|argument| !is_hidden(argument));
    Some((kernel[".name"].as_str()?.into(), explicit.map(range).collect::<Option<_>>()?))
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;

    use streamgate_kernels::HostKernel;

    use super::*;

    /// The first code object in the bundle of streamgate's own kernels, in aligned memory.
    fn own_code_object() -> Vec<u8> {
        let bundle = streamgate_kernels::amd_bundle();
        bundle[bundle.windows(4).position(|magic| magic == b"\x7fELF").unwrap()..].to_vec()
    }

    #[test]
    fn our_own_kernels_take_one_argument_of_the_size_that_their_host_builds_have() {
        let found = layouts(&own_code_object(), "sg_");
        assert!(found.len() > 1);
        for (name, layout) in found {
            let host = HostKernel::find(&CString::new(name).unwrap()).unwrap();
            assert_eq!((layout.len(), &layout[0]), (1, &(0..host.argument_bytes())));
        }
    }

    #[test]
    fn other_kernels_and_damaged_code_objects_give_no_layouts() {
        let elf = own_code_object();
        assert!(layouts(&elf, "__amd_rocclr_").is_empty());
        assert!(layouts(&elf[..600], "sg_").is_empty() && layouts(&elf[8..], "sg_").is_empty());
    }
}
