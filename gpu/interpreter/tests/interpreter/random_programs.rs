//! Requires random C programs to give the same results in the interpreter as on the host.
//!
//! `STREAMGATE_TEST_SEEDS` selects the programs, as in `0..1000`, and `STREAMGATE_TEST_KEEP` keeps the
//! files of those that differ. The seed also decides the compiler's flags.

use std::{env, fs, ops::Range};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use streamgate_interpreter::{Chip, Interpreter, Launch, Progress};

use crate::{
    disassembly::Comparison,
    generator::program,
    host::Host,
    toolchain::{compile_for_gpu, compile_for_host},
};

/// These equal the constants of `prelude.h`.
const WORK_ITEMS: usize = 96;
const INPUTS: usize = 16;
const OUTPUTS: usize = 32;
const TOTALS: usize = 8;
/// This many consecutive programs are compiled together.
const BATCH: u64 = 5;
/// The flags of successive batches. With the last, LLVM sums atomic operands through DPP.
const FLAGS: [&str; 5] =
    ["-O0", "-O1", "-O2", "-O3", "-O2 -mllvm -amdgpu-atomic-optimizer-strategy=DPP"];
/// The room for a program's recursion.
const STACK_BYTES: u32 = 24 << 10;

/// A word that is often at a limit of an integer or a floating-point type.
fn input(random: &mut ChaCha8Rng) -> u64 {
    let (bits, width) = (random.random::<u64>(), [8, 16, 32, 64][random.random_range(0..4)]);
    match random.random_range(0..10) {
        0 => bits % 3,
        1 => (1u64 << (width - 1)).wrapping_sub(bits % 2),
        2 => !(bits % 3),
        3 => bits >> random.random_range(0..64),
        4 => [0x7c00, 0x7f80_0000, 0x7ff << 52, 0xfff << 52 | 0xff80_fc00][bits as usize % 4],
        5 => {
            (f64::from(bits as i16) / 16.0).to_bits()
                | u64::from((f32::from(bits as i8) / 4.0).to_bits())
        }
        _ => bits,
    }
}

/// Runs a batch, and describes each program whose results differ. `tampering` changes the GPU's source.
fn differences(
    seeds: Range<u64>,
    chip: Chip,
    tampering: fn(String) -> String,
    decoding: &mut Comparison,
) -> Vec<String> {
    let (folder, flags) =
        (tempfile::tempdir().unwrap(), FLAGS[(seeds.start / BATCH) as usize % FLAGS.len()]);
    let [host_source, gpu_source] = ["host.c", "gpu.c"].map(|name| folder.path().join(name));
    let text =
        include_str!("c/prelude.h").to_owned() + &seeds.clone().map(program).collect::<String>();
    fs::write(&host_source, &text).and(fs::write(&gpu_source, tampering(text))).unwrap();
    let (library, code_object) =
        (compile_for_host(&host_source, "-O0"), compile_for_gpu(&gpu_source, chip, flags));
    decoding.add_code_object(chip, &code_object);
    let (mut host, mut interpreter) = (Host::default(), Interpreter::new(chip).unwrap());
    host.load(&fs::read(code_object).unwrap());

    let differs = |seed| {
        let (name, mut random) = (format!("program{seed}"), ChaCha8Rng::seed_from_u64(seed));
        let inputs: Vec<_> = (0..WORK_ITEMS * INPUTS).map(|_| input(&mut random)).collect();
        let [a, b, c] = [input(&mut random), random.random(), random.random()];
        let mut expected = vec![0; TOTALS + WORK_ITEMS * OUTPUTS];
        let (from, to) = (host.map(&inputs), host.map(&expected));
        // SAFETY: the function has this type, and the buffers have the sizes that it needs.
        unsafe {
            let native =
                library.get::<unsafe extern "C" fn(*const u64, *mut u64, u64, u64, u64)>(&*name);
            native.unwrap()(inputs.as_ptr(), expected.as_mut_ptr(), a, b, c);
        }
        let launch = host.launch(&name, &[from, to, a, b, c], 1, WORK_ITEMS as u16);
        let problem =
            match host.run(&mut interpreter, &Launch { scratch_bytes: STACK_BYTES, ..launch }) {
                Ok(Progress::Finished) => {
                    let mut pairs = host.buffer(to).iter().zip(&expected).enumerate();
                    let (index, (found, wanted)) =
                        pairs.find(|(_, (found, wanted))| found != wanted)?;
                    format!("word {index} is {found:#x}, and on the host {wanted:#x}")
                }
                other => format!("{other:?}"),
            };
        Some(format!("seed {seed}, {chip:?} {flags}: {problem}"))
    };
    let found: Vec<_> = seeds.filter_map(differs).collect();
    if !found.is_empty() && env::var_os("STREAMGATE_TEST_KEEP").is_some() {
        println!("the programs are in {}", folder.keep().display());
    }
    found
}

fn check(chip: Chip, seeds: Range<u64>) {
    let mut decoding = Comparison::default();
    let batches =
        seeds.clone().step_by(BATCH as usize).map(|first| first..seeds.end.min(first + BATCH));
    let found: Vec<_> =
        batches.flat_map(|batch| differences(batch, chip, |text| text, &mut decoding)).collect();
    println!(
        "{chip:?}: {} of {} programs differ from the host\n{}",
        found.len(),
        seeds.count(),
        found.join("\n")
    );
    decoding.assert_agrees();
    assert!(found.is_empty());
}

fn seeds() -> Range<u64> {
    let text = env::var("STREAMGATE_TEST_SEEDS").unwrap_or("0..50".into());
    let range =
        text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    range.expect("STREAMGATE_TEST_SEEDS is a range such as 0..1000")
}

#[test]
#[ignore = "needs clang"]
fn random_programs_agree_with_the_host_on_gfx942() {
    check(Chip::Gfx942, seeds());
}

#[test]
#[ignore = "needs clang"]
fn random_programs_agree_with_the_host_on_the_other_chips() {
    let Range { start, end } = seeds();
    let quarter = start..start + (end - start).div_ceil(4);
    check(Chip::Gfx90a, quarter.clone());
    check(Chip::Gfx950, quarter);
}

#[test]
#[ignore = "needs clang"]
fn a_program_that_computes_something_else_is_noticed() {
    let tampering = |text: String| text.replace("hash >> 7", "hash >> 8");
    assert_eq!(differences(0..1, Chip::Gfx942, tampering, &mut Comparison::default()).len(), 1);
}
