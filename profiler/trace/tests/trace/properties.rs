//! Seeded properties of the rules, and a mutation fuzzer over every reader.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a longer or a different run.

use std::io::Cursor;

use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};
use streamgate_trace::{Attribution::*, *};

use crate::support::{Run, errors, number, read, set_row, written};

fn seeded_config() -> ProptestConfig {
    let usual = ProptestConfig::default();
    let rng_seed =
        if usual.rng_seed == RngSeed::Random { RngSeed::Fixed(1398) } else { usual.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..usual }
}

/// Generates kernels and copies on up to six streams, some of which are destroyed and their handles
/// reused.
fn programs() -> impl Strategy<Value = Vec<(u8, u64)>> {
    vec((0..8u8, 0..6u64), 1..60)
}

fn run(program: &[(u8, u64)]) -> Run {
    let (mut run, mut uses) = (Run::new(), [0; 6]);
    run.kernel("0.0", 0, "k0", 1);
    for &(step, stream) in program {
        let name = format!("{stream}.{}", uses[stream as usize]);
        match step {
            0 if stream > 0 => {
                run.call("hipStreamDestroy", stream << 8);
                uses[stream as usize] += 1;
            }
            0..=2 => run.copy(&name, stream << 8),
            _ => run.kernel(&name, stream << 8, &format!("k{}", step % 2), 1 + stream % 4),
        }
    }
    run.rows(ByStream);
    run.trace.format = Format::Kineto;
    run
}

const SNIPPETS: [&str; 14] = [
    "\"",
    "\\",
    "{",
    "[",
    "]",
    "}",
    ",",
    "-",
    "e99",
    "nan",
    "null",
    "\n",
    "9223372036854775807",
    "-9223372036854775",
];

fn mutated(mut file: Vec<u8>, edits: Vec<(Index, Index, u8)>) -> Vec<u8> {
    for (at, other, byte) in edits {
        let (at, other) = (at.index(file.len()), other.index(file.len()));
        let digits = file[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        match byte % 5 {
            0 => file[at] = byte,
            1 if file.len() > 9 => drop(file.drain(at..file.len().min(at + 1 + other % 8))),
            2 => drop(file.splice(at..at, file[other..file.len().min(other + 200)].to_vec())),
            _ => drop(file.splice(at..at + digits, SNIPPETS[other % SNIPPETS.len()].bytes())),
        }
    }
    file
}

fn edits() -> impl Strategy<Value = Vec<(Index, Index, u8)>> {
    vec(any::<(Index, Index, u8)>(), 1..4)
}

proptest! {
    #![proptest_config(seeded_config())]

    #[test]
    fn rows_by_stream_are_right_under_any_numbering(program in programs(), offset in 0..50i64) {
        let (mut run, before) = (run(&program), run(&program).trace);
        run.trace.gpu.iter_mut().for_each(|event| set_row(event, offset + 100 - 3 * number(event)));
        prop_assert_eq!((errors(&run.trace), run.checks(), diff(&before, &run.trace)), (vec![], vec![], vec![]));
    }

    #[test]
    fn merging_any_two_rows_is_caught(program in programs(), pick in any::<[Index; 2]>()) {
        let (mut run, before) = (run(&program), run(&program).trace);
        let [from, to] = pick.map(|pick| number(pick.get(&run.trace.gpu)));
        if from == to {
            return Ok(());
        }
        run.trace.gpu.iter_mut().filter(|event| number(event) == from).for_each(|event| set_row(event, to));
        prop_assert!(errors(&run.trace).contains(&Check::SharedRow));
        prop_assert!(!run.checks().is_empty() && !diff(&before, &run.trace).is_empty());
    }

    #[test]
    fn the_scanner_takes_all_json_that_serde_takes(edits in edits()) {
        let file = mutated(br#"{"a": [1, -2.5e3, "x\"y", {"b": null}, [], true], "traceEvents": []}"#.to_vec(), edits);
        if serde_json::from_slice::<serde_json::Value>(&file).is_ok_and(|json| json["traceEvents"] == serde_json::json!([])) {
            prop_assert!(read(file).is_ok());
        }
    }

    #[test]
    fn no_damage_to_a_file_makes_a_reader_or_a_check_panic(edits in edits()) {
        let run = Run::ddp(1);
        let samples = [&*written(&run.trace), include_str!("../fixtures/old_kineto.json"), include_str!("../fixtures/rocprofv3.json"), include_str!("../fixtures/kernel_trace.csv")].map(Vec::from);
        for sample in samples {
            let file = mutated(sample, edits.clone());
            match read(file.clone()) {
                Ok(mut trace) => {
                    check(&trace, Options { records: &[&run.record], ..Options::default() });
                    prop_assert_eq!(diff(&trace, &trace), []);
                    [ByStream, Backfill].iter().for_each(|rule| rule.apply(&mut trace));
                }
                Err(ReadError::Malformed { offset, decoded: false, .. }) => prop_assert!(offset <= file.len() as u64),
                Err(_) => {}
            }
        }
    }

    #[test]
    fn any_records_make_a_trace(records in vec((0..5u8, vec(prop_oneof![0..3u8, Just(0), Just(255)], 63)), 0..20)) {
        let records = records.into_iter().flat_map(|(tag, rest)| [tag].into_iter().chain(rest));
        let (bytes, mut json) = (spool::Header::default().encode().into_iter().chain(records).collect::<Vec<_>>(), Vec::new());
        spool::convert(Cursor::new(bytes), ByStream, &mut json).unwrap();
        prop_assert!(serde_json::from_slice::<serde_json::Value>(&json).is_ok());
    }
}
