//! Compares streamgate's committed GPU code with the host build of the same C.

use streamgate_interpreter::{Chip, Interpreter, Progress};
use streamgate_kernels::{HostKernel, amd_bundle};

use crate::{host::Host, toolchain::chip_name};

fn code_object(chip: Chip) -> Vec<u8> {
    let (bundle, id) = (amd_bundle(), format!("hipv4-amdgcn-amd-amdhsa--{}", chip_name(chip)));
    // An entry's offset, its size and the length of its id precede the id.
    let entry = bundle.windows(id.len()).position(|text| text == id.as_bytes()).unwrap() - 24;
    let word = |at: usize| u64::from_le_bytes(*bundle[at..].first_chunk().unwrap()) as usize;
    bundle[word(entry)..][..word(entry + 8)].to_vec()
}

#[test]
fn a_matrix_product_has_the_host_builds_bits_on_every_chip() {
    const SIDE: u64 = 40;
    const SOFTSIGN: u64 = 1;
    let pair = |low: u64, high: u64| high << 32 | low;
    // Small whole numbers make the sums exact, whether or not a build fuses them.
    let number = |index: u64| u64::from(((index * 7 % 11) as f32 - 4.0).to_bits());
    let matrix: Vec<_> =
        (0..SIDE * SIDE / 2).map(|at| pair(number(2 * at), number(2 * at + 1))).collect();
    for chip in [Chip::Gfx90a, Chip::Gfx942, Chip::Gfx950] {
        let mut host = Host::default();
        host.load(&code_object(chip));
        let [input, interpreted, native] = [(); 3].map(|()| host.map(&matrix));
        let arguments = |out| {
            [
                input,
                input,
                out,
                0,
                pair(SIDE, SIDE),
                pair(SIDE, SIDE),
                pair(1, SIDE),
                pair(1, SOFTSIGN),
            ]
        };
        let launch = host.launch("sg_matmul", &arguments(interpreted), 2, 256);
        assert_eq!(host.run(&mut Interpreter::new(chip).unwrap(), &launch), Ok(Progress::Finished));
        let bytes = arguments(native).map(u64::to_le_bytes);
        // SAFETY: the arguments are those of this kernel, and its matrices are the host's buffers.
        unsafe { HostKernel::find(c"sg_matmul").unwrap().run(bytes.as_flattened(), 2) };
        assert!(
            host.buffer(interpreted) == host.buffer(native) && host.buffer(native) != matrix,
            "{chip:?}"
        );
    }
}
