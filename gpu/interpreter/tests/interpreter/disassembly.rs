//! Compares the decoder with LLVM's disassembler.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    env, fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use streamgate_interpreter::{Chip, disassemble};

use crate::toolchain::chip_name;

/// Compares each instruction's whole text and length with what llvm-objdump lists.
#[derive(Default)]
pub struct Comparison {
    instructions: u64,
    seen: HashSet<String>,
    names: BTreeSet<String>,
    /// The first difference for each name.
    differences: BTreeMap<String, String>,
}

impl Comparison {
    fn add_line(&mut self, chip: Chip, line: &str) {
        let Some((text, comment)) = line.split_once("// ") else { return };
        let encoding = comment.split_once(": ").unwrap().1.split(" <").next().unwrap();
        self.instructions += 1;
        if self.seen.contains(encoding) {
            return;
        }
        self.seen.insert(encoding.into());
        let words: Vec<_> = encoding
            .split_whitespace()
            .map(|word| u32::from_str_radix(word, 16).unwrap())
            .collect();
        let (text, ours) = (text.trim(), disassemble(chip, &words));
        let name = text.split(' ').next().unwrap();
        self.names.insert(name.into());
        if ours != Some((text.into(), words.len())) {
            self.differences
                .entry(name.into())
                .or_insert(format!("{encoding}: {text}, not {ours:?}"));
        }
    }

    pub fn add_code_object(&mut self, chip: Chip, file: &Path) {
        let mut command = Command::new("llvm-objdump-22");
        let mut objdump =
            command.arg("--disassemble").arg(file).stdout(Stdio::piped()).spawn().unwrap();
        for line in BufReader::new(objdump.stdout.take().unwrap()).lines() {
            self.add_line(chip, &line.unwrap());
        }
        assert!(objdump.wait().unwrap().success());
    }

    pub fn assert_agrees(&self) {
        let (count, encodings, names) = (self.instructions, self.seen.len(), self.names.len());
        println!("compared {count} instructions, with {encodings} encodings and {names} names");
        assert!(count > 0 && self.differences.is_empty(), "{:#?}", self.differences.values());
    }
}

#[test]
fn the_comparison_notices_another_operand_or_length() {
    let differences = |line: &str| {
        let mut comparison = Comparison::default();
        comparison.add_line(Chip::Gfx942, line);
        comparison.differences.len()
    };
    assert_eq!(differences("\ts_cbranch_execz 50  // 000000038F58: BF880032 <f+0x124>"), 0);
    assert_eq!(differences("\ts_cbranch_execz 51  // 000000038F58: BF880032"), 1);
    assert_eq!(differences("\ts_cbranch_execz 50  // 000000038F58: BF880032 00000000"), 1);
}

#[test]
#[ignore = "needs llvm-objdump and RCCL's code object"]
fn decoding_agrees_with_objdump_on_a_whole_code_object() {
    let file = env::var_os("STREAMGATE_TEST_CODE_OBJECT")
        .expect("STREAMGATE_TEST_CODE_OBJECT is gfx942 code");
    let mut comparison = Comparison::default();
    comparison.add_code_object(Chip::Gfx942, file.as_ref());
    comparison.assert_agrees();
}

/// Random instructions that the interpreter decodes, with their names. Most bits are zero, since LLVM
/// rejects an instruction with a bit set in an unused field.
fn sample(chip: Chip) -> Vec<(Vec<u32>, String)> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut counts = BTreeMap::<String, u32>::new();
    let mut all = Vec::new();
    for _ in 0..150_000 {
        let mut sparse = || (0..4).fold(u32::MAX, |bits, _| bits & random.random::<u32>());
        let (low, second) = (sparse() & 0xffff, sparse());
        // The opcode of a long instruction is in its high half, and a short one's can be lower.
        let first = match random.random_range(0..4) {
            0 => random.random::<u32>() & 0xffff_0000 | low,
            1 => [0x7e00_0100, 0xbe80_0000][low as usize % 2] | random.random_range(0..256) << 8,
            _ => 0xd000_0000 | random.random_range(0..0x1000) << 16 | low,
        };
        let Some((text, length)) = disassemble(chip, &[first, second]) else { continue };
        let name = text.split(' ').next().unwrap().to_owned();
        let count = counts.entry(name.clone()).or_default();
        *count += 1;
        all.extend((*count <= 12).then(|| ([first, second][..length].to_vec(), name)));
    }
    all
}

#[test]
#[ignore = "needs llvm-mc"]
fn llvm_gives_random_instructions_the_same_names() {
    const SEPARATOR: u32 = 0xbf80_dead;
    let without_encoding =
        |name: &str| name.trim_end_matches("_e32").trim_end_matches("_e64").to_owned();
    for chip in [Chip::Gfx90a, Chip::Gfx942, Chip::Gfx950] {
        let (instructions, input) = (sample(chip), tempfile::NamedTempFile::new().unwrap());
        let line = |words: &[u32]| {
            format!("{:?}\n", Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())))
        };
        let lines = instructions.iter().map(|(words, _)| line(words) + &line(&[SEPARATOR]));
        fs::write(&input, lines.collect::<String>()).unwrap();
        let mut llvm = Command::new("llvm-mc-22");
        llvm.args(["--disassemble", "--triple=amdgcn", "--mcpu", &chip_name(chip)])
            .arg(input.path());
        let listing =
            String::from_utf8(llvm.output().unwrap().stdout).unwrap().replace(".text", "");
        assert_eq!(listing.matches("s_nop 0xdead\n").count(), instructions.len());
        let mut confirmed = BTreeSet::new();
        for ((words, ours), theirs) in instructions.iter().zip(listing.split("s_nop 0xdead\n")) {
            // LLVM also rejects operands that the interpreter accepts.
            let Some(theirs) = theirs.split_whitespace().next() else { continue };
            assert_eq!(without_encoding(ours), without_encoding(theirs), "{chip:?} {words:08X?}");
            confirmed.insert(without_encoding(ours));
        }
        println!("{chip:?}: {} names agree", confirmed.len());
        assert!(confirmed.len() > 800);
    }
}
