//! Tests the readers of JAX's, rocprof v1's and RPD's files, of zstd and of archives, and the checks
//! that concern a file's own values.

use std::{
    fs,
    io::{Cursor, Write},
};

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use streamgate_trace::{Check::*, *};

use crate::{
    files::gzip,
    support::{Run, found, read, written},
};

const JAX: &str = include_str!("../fixtures/jax.json");
const RPD: &str = include_str!("../fixtures/rpd.json");

/// Each file's path in the archive, and its report or the reason why it has none.
fn reports(name: &str, file: impl AsRef<[u8]>) -> Vec<(String, Result<Report, String>)> {
    let (folder, mut all) = (tempfile::tempdir().unwrap(), Vec::new());
    let path = folder.path().join(name);
    fs::write(&path, file).unwrap();
    PackedTrace::for_each_in(&path, false, &Keep::default(), &mut |member, trace| {
        let report = trace.map(|trace| trace.check(Options::default(), &[]));
        all.push((member.display().to_string(), report.map_err(|error| error.to_string())));
    });
    all
}

/// The checks that warn of a file, which must have no error.
#[track_caller]
fn warnings(file: impl AsRef<[u8]>) -> Vec<Check> {
    let report = reports("trace", file).remove(0).1.unwrap();
    assert_eq!(report.errors().next(), None);
    found(&report, Severity::Warning)
}

fn work(trace: &Trace) -> Vec<String> {
    let line = |GpuEvent { name, row, correlation, span, .. }: &GpuEvent| {
        format!("{name} {}/{} #{correlation} {}-{}", row.device, row.number, span.start, span.end)
    };
    trace.gpu.iter().map(line).collect()
}

fn without_line(text: &str, part: &str) -> String {
    text.lines().filter(|line| !line.contains(part)).collect()
}

fn rpd_database(more: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let script = [include_str!("../fixtures/rpd.sql"), more].concat();
    rusqlite::Connection::open(&file)
        .unwrap()
        .execute_batch(&format!("BEGIN; {script} COMMIT;"))
        .unwrap();
    fs::read(file).unwrap()
}

#[test]
fn jax_has_work_on_its_streams_alone_wherever_their_names_stand() {
    let mut lines: Vec<_> = JAX.lines().collect();
    lines[1..13].rotate_left(4);
    for text in [JAX, &lines.concat()] {
        let trace = read(text).unwrap();
        assert_eq!((trace.format, trace.calls.len()), (Format::Jax, 3));
        assert_eq!(
            work(&trace),
            [
                "Memcpy HtoD 1/13 #1 6000-8500",
                "add_fusion 1/13 #2 14000-19000",
                "add_fusion 1/13 #3 24001-29001"
            ]
        );
    }
    assert_eq!(
        [warnings(JAX), warnings(without_line(JAX, r#""ts":14,"dur":5"#))],
        [vec![], vec![LostWork]]
    );
}

#[test]
fn a_jax_launch_is_known_without_its_kernel_unless_a_graph_may_have_captured_it() {
    let lone = without_line(JAX, r#""ts":14,"dur":5"#);
    let named = |name: &str| lone.replacen("add_fusion", name, 1);
    assert_eq!(warnings(named("lone_fusion")), [LostWork]);
    for other in ["cuMemAlloc_v2", "MemoryFree", "CudaGraphNodeMap: cuGraphClone"] {
        assert_eq!(warnings(named(other)), [], "{other}");
    }
    assert_eq!(warnings(lone.replace(r#":"3"}"#, r#":"3","cuda_graph_id":"5"}"#)), []);
}

#[test]
fn rocprof_v1_has_exact_times_and_its_copies_join_their_gpu() {
    let text = include_str!("../fixtures/rocprof_v1.json");
    let trace = read(text).unwrap();
    assert_eq!(work(&trace), ["Memcpy HtoD 6/1 #0 6000-8500", "CopyRows(int) 6/1 #0 14100-14400"]);
    assert_eq!(
        (trace.format, trace.gpu[1].kind, warnings(text)),
        (Format::RocprofV1, GpuKind::Kernel, vec![])
    );
}

#[test]
fn rpds_export_and_database_agree_and_show_lost_work() {
    let (export, database) = (read(RPD).unwrap(), read(rpd_database("")).unwrap());
    assert_eq!(
        work(&export),
        ["Memcpy HtoD 2/0 #1 12000-17000", "add 2/0 #2 40000-45000", "scale 2/0 #3 50000-55000"]
    );
    assert_eq!(
        (export.format, database.format, &export.gpu),
        (Format::RpdJson, Format::Rpd, &database.gpu)
    );
    assert_eq!([warnings(RPD), warnings(rpd_database(""))], [[]; 2]);
    let thread =
        r#"[{"name":"thread_name","ph":"M","pid":"2","tid":"90","args":{"name":"Hip 90"}}"#;
    let in_container = RPD.replace("[ {}", thread).replace(r#""pid":"90""#, r#""pid":"2""#);
    assert_eq!(read(in_container).unwrap().gpu, export.gpu);
    assert_eq!(warnings(without_line(RPD, r#""add""#)), [LostWork]);
    assert_eq!(warnings(rpd_database("DELETE FROM rocpd_op WHERE id = 2;")), [LostWork]);
    let shared = read(rpd_database("UPDATE rocpd_kernelapi SET stream = '0xa0';")).unwrap();
    assert_eq!(crate::support::errors(&shared), [SharedRow]);
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    compress_to_vec(bytes, CompressionLevel::Fastest)
}

fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, name, content).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for &(name, content) in files {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn compression_and_archives_change_nothing_and_are_refused_when_cut_off() {
    let (text, packed) = (JAX.as_bytes(), gzip(JAX));
    let files =
        [("notes.txt", &b"{ notes"[..]), ("run/a.json.gz", &packed), ("run/._a.json", b"\0")];
    let skippable = b"\x50\x2a\x4d\x18\x02\0\0\0ab".to_vec();
    for file in [
        zstd(text),
        [skippable, zstd(&text[..99]), zstd(&text[99..])].concat(),
        zip(&files),
        gzip(tar(&files)),
        zstd(&tar(&files)),
        zip(&[("inner.tar", &tar(&files))]),
    ] {
        assert_eq!(read(&*file).unwrap(), read(JAX).unwrap());
        for length in [file.len() / 2, file.len() - 1] {
            let message = read(&file[..length]).unwrap_err().to_string();
            assert!(message.contains("cut off") || message.contains("to its end"), "{message}");
        }
    }
    let whole = tar(&files[1..2]);
    assert!(read(&whole[..whole.len() - 1024]).unwrap_err().to_string().contains("cut off"));
    let mut damaged = zstd(text);
    *damaged.last_mut().unwrap() ^= 1;
    assert!(read(damaged).unwrap_err().to_string().contains("checksum"));
}

#[test]
fn an_archive_gives_each_trace_or_its_fault_and_is_never_taken_for_its_first() {
    let files =
        [("rank0.json", JAX.as_bytes()), ("rank1.json", RPD.as_bytes()), ("rank2.json", b"[{")];
    for archive in [zip(&files), tar(&files)] {
        let found: Vec<_> =
            reports("a", &archive).into_iter().map(|(name, one)| (name, one.is_ok())).collect();
        assert_eq!(found, files.map(|(name, _)| (name.to_owned(), name != "rank2.json")));
        assert!(read(archive).unwrap_err().to_string().contains("several traces"));
    }
    let nested = (0..4).fold(JAX.into(), |inner: Vec<u8>, _| tar(&[("a.tar", &inner)]));
    assert!(read(nested).unwrap_err().to_string().contains("nested deeper"));
}

#[test]
fn a_format_that_is_not_read_is_named() {
    for (name, content, words) in [
        ("trace", &b"\n\x9a\x01\x12\x09/host:CPU"[..], "create_perfetto_trace"),
        ("a.xplane.pb", b"\n{\x08\x01", "xplane.pb"),
        ("results.pftrace", b"\n\x04\x08\x01", "--output-format json"),
        ("trace", b"NVIDIA Tegra Profiler Report 2@", "Nsight Systems"),
        ("a.json.xz", b"\xfd7zXZ\0", "xz -dc"),
    ] {
        let message = reports(name, content).remove(0).1.unwrap_err();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn json_that_a_strict_parser_refuses_is_a_warning_even_in_a_skipped_event() {
    let values: [(&[u8], bool); 14] = [
        (b"inf", true),
        (b"-nan", true),
        (b"NaN", true),
        (b"+1", true),
        (b"01", true),
        (b"1.", true),
        (b"\"a\tb\"", true),
        (b"\"\\u12\"", true),
        (b"\"\xff\"", true),
        (b"1e-7", false),
        (b"-0.5", false),
        (b"\"inf\"", false),
        (b"\"\\u00e9\\r\"", false),
        ("\"é\"".as_bytes(), false),
    ];
    for (value, is_invalid) in values {
        let event =
            |value: &[u8]| [br#"{"cat": "cpu_op", "args": {"a": ["#, value, b"]}}, "].concat();
        let file = [b"[", &event(b"1")[..], &event(value), b"{}          ]"].concat();
        assert_eq!(warnings(file) == [InvalidJson], is_invalid, "{}", value.escape_ascii());
    }
}

#[test]
fn events_of_many_layouts_are_each_read_by_their_own() {
    let event = |number: usize| {
        let (category, key) =
            (["kernel", "cpu_op", "gpu_memset"][number % 3], "k".repeat(number % 20));
        format!(
            r#"{{"ph": "X", "cat": "{category}", "pid": 0, "tid": {number}, "ts": 1, "dur": 1, "args": {{"{key}": 9, "correlation": {number}}}}},"#
        )
    };
    let numbers = || (0..200).flat_map(|number| [number, number / 2]);
    let trace = read(format!("[{}{{}}]", numbers().map(event).collect::<String>())).unwrap();
    let found =
        trace.gpu.iter().map(|event| (event.kind == GpuKind::Kernel, event.row, event.correlation));
    let work = numbers().filter(|number| number % 3 != 1);
    assert!(found.eq(work.map(|number| (
        number % 3 == 0,
        Row::new(0, number as i64),
        number as u64
    ))));
}

#[test]
fn a_wrapped_or_distant_time_is_a_warning() {
    let text = written(&Run::ddp(2).trace);
    let first = r#""ts": 3000000000100.123, "dur": 50.000"#;
    assert_eq!(warnings(&text), []);
    for times in [
        r#""ts": 3000000000100.123, "dur": 1.8446744073709548e+16"#,
        r#""ts": 3000000000100.123, "dur": -18446744073709551"#,
        r#""ts": 18446744073709551.615, "dur": 50"#,
        r#""ts": 3001000000100.123, "dur": 50"#,
    ] {
        assert_eq!(warnings(text.replace(first, times)), [ImpossibleTime], "{times}");
    }
    let mut work_alone = Trace { gpu: Run::ddp(2).trace.gpu, ..Trace::default() };
    work_alone.gpu[0].span =
        Span { start: work_alone.gpu[0].span.start - 600_000_000_000, ..work_alone.gpu[0].span };
    assert_eq!(warnings(written(&work_alone)), []);
    work_alone.gpu[0].span = Span::default();
    assert_eq!(warnings(written(&work_alone)), [ImpossibleTime]);
}

#[test]
fn row_ids_must_fit_perfetto() {
    for (rows, words) in [
        ([(0, 7), (0, u32::MAX.into())], None),
        ([(0, 7), (0, -2)], Some("1 row has an id outside")),
        ([(0, 7), (0, (1 << 32) + 7)], Some("so it merges them")),
        ([(0, 7), (99, 7)], Some("a thread that makes calls")),
    ] {
        let mut run = Run::new();
        for (stream, (device, number)) in (0xa0..).zip(rows) {
            run.work(GpuKind::Kernel, "k", stream, None);
            run.trace.gpu.last_mut().unwrap().row = Row::new(device, number);
        }
        let findings = check(&run.trace, Options::default()).findings;
        let message = findings.iter().find(|one| one.check == RowId).map(|one| &one.message);
        assert_eq!(message.map(|text| text.contains(words.unwrap())), words.map(|_| true));
    }
}
