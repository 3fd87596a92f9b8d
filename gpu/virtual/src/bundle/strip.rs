//! Removes the instructions and the debug information from a code object.

use std::ops::Range;

use object::{
    LittleEndian as Le, elf,
    elf::FileHeader64,
    pod::bytes_of_slice,
    read::elf::{FileHeader, SectionHeader},
};

/// What is removed is a multiple of this, so that every table that follows stays aligned.
const ALIGNMENT: u64 = 64;

/// A copy of `whole` that has all its headers, notes, symbols and data. `None` if it is not ELF.
pub fn without_instructions(whole: &[u8]) -> Option<Vec<u8>> {
    let mut header = *FileHeader64::<Le>::parse(whole).ok()?;
    let names = header.sections(Le, whole).ok()?;
    let mut sections = header.section_headers(Le, whole).ok()?.to_vec();
    let mut segments = header.program_headers(Le, whole).ok()?.to_vec();

    let mut removed = Vec::<Range<u64>>::new();
    for section in &mut sections {
        let name = names.section_name(Le, section).ok()?;
        if let Some((start, bytes)) = section.file_range(Le)
            && (name == b".text" || name.starts_with(b".debug_"))
        {
            removed.push(start..start.checked_add(bytes - bytes % ALIGNMENT)?);
            section.sh_type.set(Le, elf::SHT_NOBITS);
        }
    }
    removed.sort_by_key(|range| range.start);
    let (mut stripped, mut next) = (Vec::new(), 0);
    for range in &removed {
        stripped.extend_from_slice(whole.get(next..range.start as usize)?);
        next = range.end as usize;
    }
    stripped.extend_from_slice(whole.get(next..)?);

    let moved = |offset: u64| {
        let before = |range: &Range<u64>| range.end.min(offset).saturating_sub(range.start);
        offset - removed.iter().map(before).sum::<u64>()
    };
    for section in &mut sections {
        section.sh_offset.set(Le, moved(section.sh_offset.get(Le)));
    }
    for segment in &mut segments {
        let start = segment.p_offset.get(Le);
        let end = start.checked_add(segment.p_filesz.get(Le))?;
        segment.p_offset.set(Le, moved(start));
        segment.p_filesz.set(Le, moved(end) - moved(start));
    }
    header.e_shoff.set(Le, moved(header.e_shoff.get(Le)));
    header.e_phoff.set(Le, moved(header.e_phoff.get(Le)));
    for (offset, bytes) in [
        (0, bytes_of_slice(&[header])),
        (header.e_shoff.get(Le), bytes_of_slice(&sections)),
        (header.e_phoff.get(Le), bytes_of_slice(&segments)),
    ] {
        stripped.get_mut(offset as usize..)?.get_mut(..bytes.len())?.copy_from_slice(bytes);
    }
    Some(stripped)
}
