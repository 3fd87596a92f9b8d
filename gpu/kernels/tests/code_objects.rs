//! Checks the kernel descriptors in the AMD code objects, which only a real GPU would otherwise
//! read.

use std::ffi::CString;

use object::{Object, ObjectSection, ObjectSymbol};
use streamgate_kernels::{HostKernel, amd_bundle};

/// The target name and the contents of each entry in the offload bundle.
fn entries() -> Vec<(String, &'static [u8])> {
    let bundle = amd_bundle();
    let word = |at: usize| usize::from_le_bytes(bundle[at..at + 8].try_into().unwrap());
    let mut at = 32;
    let entry = |_| {
        let (contents, name) =
            (&bundle[word(at)..][..word(at + 8)], &bundle[at + 24..][..word(at + 16)]);
        at += 24 + name.len();
        (String::from_utf8(name.into()).unwrap(), contents)
    };
    (0..word(24)).map(entry).collect()
}

#[test]
fn every_kernel_takes_the_hosts_struct_and_nothing_hidden_and_needs_no_scratch() {
    for chip in ["gfx90a", "gfx942", "gfx950"] {
        // A target with no feature suffix loads whether XNACK and SRAM ECC are on or off.
        let (_, contents) =
            entries().into_iter().find(|(target, _)| target.ends_with(chip)).unwrap();
        let elf = object::File::parse(contents).unwrap();
        let mut kernels = 0;
        for symbol in elf.dynamic_symbols() {
            let Some(name) = symbol.name().unwrap().strip_suffix(".kd") else { continue };
            let section = elf.section_by_index(symbol.section_index().unwrap()).unwrap();
            let descriptor = section.data_range(symbol.address(), 12).unwrap().unwrap();
            let [scratch, arguments] = [4, 8]
                .map(|at| u32::from_le_bytes(descriptor[at..at + 4].try_into().unwrap()) as usize);
            let host = HostKernel::find(&CString::new(name).unwrap()).unwrap();
            assert_eq!((scratch, arguments), (0, host.argument_bytes()), "{name} for {chip}");
            kernels += 1;
        }
        assert_eq!(kernels, 11);
    }
}
