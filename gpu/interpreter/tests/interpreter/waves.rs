//! Runs the kernels of `c/waves.c`, which check cross-lane operations, barriers and modes.

use std::fs;

use streamgate_interpreter::{Chip, Interpreter, Progress};

use crate::{disassembly::Comparison, host::Host, toolchain::compile_for_gpu};

#[test]
#[ignore = "needs clang"]
fn cooperating_work_items_get_what_the_builtins_promise() {
    const WORKGROUPS: u32 = 40;
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("waves.c");
    fs::write(&source, include_str!("c/waves.c")).unwrap();
    for (chip, flags) in [
        (Chip::Gfx942, "-O0 -DFLUSHES=0"),
        (Chip::Gfx942, "-O2 -DFLUSHES=0 -mllvm -amdgpu-kernarg-preload-count=1"),
        (Chip::Gfx90a, "-O2 -DFLUSHES=1 -Xclang -fdenormal-fp-math-f32=preserve-sign"),
        (Chip::Gfx950, "-O2 -DFLUSHES=0"),
    ] {
        let (code_object, mut decoding) =
            (compile_for_gpu(&source, chip, flags), Comparison::default());
        decoding.add_code_object(chip, &code_object);
        decoding.assert_agrees();
        let (mut host, mut interpreter) = (Host::default(), Interpreter::new(chip).unwrap());
        host.load(&fs::read(code_object).unwrap());
        for kernel in
            ["cross_lane", "barriers", "spinning", "narrow_floats", "subnormals", "failing"]
        {
            let result = host.map(&[0; 2]);
            let launch = host.launch(kernel, &[result], WORKGROUPS, 128);
            assert_eq!(
                host.run(&mut interpreter, &launch),
                Ok(Progress::Finished),
                "{kernel} {flags}"
            );
            let &[passed, line] = host.buffer(result) else { unreachable!() };
            let wanted = (u64::from(WORKGROUPS) * 128, kernel == "failing");
            assert_eq!((passed, line != 0), wanted, "{kernel} {chip:?} {flags}, line {line}");
        }
    }
}
