//! Times kernels in the interpreter and as scalar host code, and prints the ratios. It needs clang-22.

#[allow(dead_code)]
#[path = "../gpu/interpreter/tests/interpreter/host.rs"]
mod host;
#[path = "../gpu/interpreter/tests/interpreter/toolchain.rs"]
mod toolchain;

use std::{
    fs,
    time::{Duration, Instant},
};

use criterion::{Criterion, criterion_group, criterion_main};
use streamgate_interpreter::{Chip, Interpreter, Progress};

const WORK_ITEMS: u32 = 128 * 128;
const WORKGROUP: u16 = 256;

fn time(work: &mut dyn FnMut()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// The median of the ratios of runs that alternate, so that a change of load affects both alike.
fn ratio(interpreted: &mut dyn FnMut(), native: &mut dyn FnMut()) -> f64 {
    let mut ratios: Vec<_> =
        (0..51).map(|_| time(interpreted).div_duration_f64(time(native))).collect();
    ratios.sort_by(f64::total_cmp);
    ratios[ratios.len() / 2]
}

fn kernels(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("kernels.c");
    fs::write(&source, include_str!("interpreter.c")).unwrap();
    let library = toolchain::compile_for_host(&source, "-O2 -fno-vectorize -fno-slp-vectorize");
    let (mut host, mut interpreter) =
        (host::Host::default(), Interpreter::new(Chip::Gfx942).unwrap());
    host.load(&fs::read(toolchain::compile_for_gpu(&source, Chip::Gfx942, "-O2")).unwrap());

    for name in ["integers", "floats", "doubles", "copy"] {
        let words: Vec<_> = (0..32 * u64::from(WORK_ITEMS))
            .map(|word| word.wrapping_mul(0x9e37_79b9_7f4a_7c15))
            .collect();
        let [own, hosts] = [(); 2].map(|()| host.map(&words));
        let launch = host.launch(
            name,
            &[own, WORK_ITEMS.into()],
            WORK_ITEMS / u32::from(WORKGROUP),
            WORKGROUP,
        );
        let mut interpreted =
            || assert_eq!(host.run(&mut interpreter, &launch), Ok(Progress::Finished));
        // SAFETY: the function has this type, and the buffer has room for the largest kernel.
        let function = unsafe { library.get::<unsafe extern "C" fn(u64, u32)>(name) }.unwrap();
        // SAFETY: as above.
        let mut native = || unsafe { function(hosts, WORK_ITEMS) };
        let ratio = ratio(&mut interpreted, &mut native);
        assert!(
            host.buffer(own) == host.buffer(hosts),
            "{name} gives other results than on the host"
        );
        println!("{name}: the interpreter takes {ratio:.2} times as long as the scalar host build");

        let mut group = criterion.benchmark_group(name);
        group.bench_function("interpreted", |bencher| bencher.iter(&mut interpreted));
        group.bench_function("host", |bencher| bencher.iter(&mut native));
    }
}

criterion_group!(benches, kernels);
criterion_main!(benches);
