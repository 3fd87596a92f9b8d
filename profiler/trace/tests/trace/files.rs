//! Tests that every format is read to the right values, and a bad file is refused with its cause
//! and offset.

use std::{fs, io::Write};

use flate2::{Compression, write::GzEncoder};
use streamgate_trace::*;

use crate::support::{Run, errors, read, written};

const OLD: &str = include_str!("../fixtures/old_kineto.json");
const JSON: &str = include_str!("../fixtures/rocprofv3.json");
const CSV: &str = include_str!("../fixtures/kernel_trace.csv");

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn database(more: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    rusqlite::Connection::open(&file)
        .unwrap()
        .execute_batch(&[include_str!("../fixtures/rocpd.sql"), more].concat())
        .unwrap();
    fs::read(file).unwrap()
}

#[track_caller]
fn refusal(file: impl Into<Vec<u8>>) -> String {
    read(file).unwrap_err().to_string()
}

#[test]
fn our_own_trace_survives_to_the_nanosecond_and_is_strict_json() {
    let mut run = Run::ddp(2);
    run.kernel("compute", 0, "say \"hi\"\\\n<é>", 1);
    (run.trace.rank, run.trace.world_size, run.trace.dropped, run.trace.cut_short) =
        (Some(1), Some(4), 3, true);
    run.trace.gpus.insert(Label::Number(0), 0);
    let text = written(&run.trace);
    assert_eq!(read(&*text).unwrap(), run.trace);
    let file: serde_json::Value = serde_json::from_str(&text).unwrap();
    let first = |category: &str| {
        file["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .find(|event| event["cat"] == category)
            .unwrap()
    };
    assert_eq!(
        (&first("gpu_memcpy")["tid"], &first("gpu_memcpy")["args"]["stream"]),
        (&1.into(), &1.into())
    );
    assert_eq!(first("cuda_runtime")["args"]["stream"], "0x1000");
}

#[test]
fn old_kineto_is_read_with_its_string_ids_and_bare_infinities() {
    let trace = read(OLD).unwrap();
    let work: Vec<_> = trace
        .gpu
        .iter()
        .map(|event| {
            format!("{} on {} for {}", event.name, event.row, event.span.end - event.span.start)
        })
        .collect();
    assert_eq!(
        work,
        ["Memcpy HtoD on row 0 of device GPU for 0", "café<\"a\"> on row 7 of device GPU for 1500"]
    );
    assert_eq!(
        (trace.rank, trace.gpu[1].span.start, errors(&trace)),
        (Some(3), 1_600_000_000_000_015_000, vec![Check::MisplacedCopy])
    );
}

#[test]
fn what_editors_do_to_json_changes_nothing() {
    let expected = read(OLD).unwrap().gpu;
    let array = &OLD[OLD.find('[').unwrap()..=OLD.rfind(']').unwrap()];
    let (front, back) = OLD.split_at(100);
    for file in [
        format!("\u{feff}{}", OLD.replace('\n', "\r\n")).into_bytes(),
        array.into(),
        OLD.replace("inf", "-Infinity").replace("-nan", "NaN").into(),
        utf16(OLD),
        format!("\u{feff}{OLD}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        utf16(&format!("\u{feff}{OLD}")),
        gzip(format!("\u{feff}{OLD}")),
        gzip(utf16(OLD)),
        [gzip(front), gzip(back)].concat(),
    ] {
        assert_eq!(read(file).unwrap().gpu, expected);
    }
}

#[test]
fn every_token_can_straddle_the_edge_of_the_window() {
    let expected = read(OLD).unwrap();
    for shift in 0..OLD.len() {
        assert_eq!(
            read(format!("{{{}{}", " ".repeat((64 << 10) - shift), &OLD[1..])).unwrap(),
            expected,
            "{shift}"
        );
    }
}

#[test]
fn rocprofv3s_three_formats_agree() {
    let (json, csv, rocpd) =
        (read(JSON).unwrap(), read(CSV).unwrap(), read(gzip(database(""))).unwrap());
    assert_eq!((&json.gpu, &json.calls), (&rocpd.gpu, &rocpd.calls));
    assert_eq!(csv.gpu, json.gpu[..1]);
    let [kernel, copy] = &json.gpu[..] else { panic!("two events") };
    assert_eq!(
        (&*kernel.name, kernel.row, kernel.queue, kernel.span.start),
        ("add(float*, int)", Row::new(4, 5), Some(16), 1_550_151_853_029_637)
    );
    assert_eq!(
        (&*copy.name, copy.row, copy.queue, &*json.calls[0].name),
        ("Memcpy DtoH", Row::new(4, 5), None, "hipLaunchKernel")
    );
}

#[test]
fn rocpd_4_1_is_read_under_its_longer_column_names() {
    let renames = [("kernels", ""), ("memory_copies", "dst_"), ("memory_copies", "src_")].map(
        |(view, end)| {
            format!("ALTER TABLE {view} RENAME {end}agent_log_index TO {end}agent_logical_index;")
        },
    );
    let (new, old) = (read(database(&renames.concat())).unwrap(), read(database("")).unwrap());
    assert_eq!((new.gpu.len(), new), (2, old));
}

#[test]
fn a_copy_between_gpus_joins_its_streams_other_work_or_else_goes_to_its_source() {
    // Stream 5 runs its kernel on agent 4, and stream 6 has no other work.
    for (stream, from, to, device) in [(5, 4, 7, 4), (5, 7, 4, 4), (6, 7, 4, 7)] {
        let trace = read(database(&format!(
            "UPDATE memory_copies SET name = 'MEMORY_COPY_DEVICE_TO_DEVICE', stream_id = {stream},
                src_agent_log_index = {from}, dst_agent_log_index = {to};"
        )))
        .unwrap();
        assert_eq!(
            (&*trace.gpu[1].name, trace.gpu[1].row),
            ("Memcpy DtoD", Row::new(device, stream))
        );
    }
}

#[test]
fn a_copy_between_gpus_finds_its_stream_in_another_table_of_the_run() {
    let mut copies = read(
        "Kind,Direction,Stream_Id,Source_Agent_Id,Destination_Agent_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n\
         MEMORY_COPY,MEMORY_COPY_DEVICE_TO_DEVICE,5,Agent 7,Agent 4,3,1550151853050000,1550151853060000\n",
    )
    .unwrap();
    assert_eq!(copies.gpu[0].row, Row::new(7, 5));
    copies.append(read(CSV).unwrap());
    assert_eq!(copies.rows().into_iter().collect::<Vec<_>>(), [(Row::new(4, 5), 2)]);
}

#[test]
fn processes_in_one_database_keep_their_rows_apart() {
    let trace = read(database(
        "INSERT INTO kernels SELECT 10, name, stack_id, start, `end`, 5, 16, 4 FROM kernels;",
    ))
    .unwrap();
    assert_eq!((trace.rows().len(), trace.ranks().len(), errors(&trace)), (2, 2, vec![]));
}

#[test]
fn a_table_without_streams_is_read_by_queue() {
    let trace = read(CSV.replace("Stream_Id", "Other")).unwrap();
    assert!(trace.rows_are_queues && trace.gpu[0].row == Row::new(4, 16));
}

#[test]
fn what_spreadsheets_do_to_a_table_changes_nothing() {
    let expected = read(CSV).unwrap();
    let with =
        |delimiter: &str| CSV.replace(", int", "#").replace(',', delimiter).replace('#', ", int");
    for file in [
        format!("\u{feff}sep=;\r\n{};;;\r\n", with(";").replace('\n', ";;\r\n")).into_bytes(),
        utf16(&with("\t").replace('"', "")),
        format!("My run,,\n\n{}", CSV.replace("Kernel_Name", " kernel name ").trim_end()).into(),
        CSV.replace("1550151853029637", "\"1,550,151,853,029,637.00\"").replace('\n', "\r").into(),
    ] {
        assert_eq!(read(file).unwrap(), expected);
    }
    let rounded = read(
        CSV.replace("1550151853029637", "1.55015E+15").replace("1550151853042437", "1.55015E+15"),
    )
    .unwrap();
    assert!(
        rounded.times_rounded
            && !check(&rounded, Options::default()).proved.contains(&Check::Overlap)
    );
}

#[test]
fn a_file_that_is_cut_off_anywhere_is_refused_at_its_end() {
    for text in [OLD, JSON] {
        for length in 1..text.trim_end().len() {
            assert_eq!(
                refusal(&text[..length]),
                format!("the file is cut off: its JSON never ends, at byte {length}")
            );
        }
    }
    let (compressed, database) = (gzip(OLD), database(""));
    for length in 2..compressed.len() {
        assert!(
            refusal(&compressed[..length])
                .contains(&format!("gzip data is cut off after {length} bytes"))
        );
    }
    assert!(refusal(&database[..5000]).ends_with("it should have 16384 bytes, at byte 5000"));
    for length in CSV.find('\n').unwrap() + 3..CSV.len() - 1 {
        assert!(refusal(&CSV[..length]).starts_with("line 2: "), "{length}");
    }
}

#[test]
fn a_malformed_file_is_refused_at_its_fault() {
    for (good, bad, cause) in [
        (
            "CopyHostToDevice",
            "Copy\"@Host",
            "expected `,` or `}`, or a quote inside a string to be escaped",
        ),
        ("\"dur\": 0", "\"dur\": @nan", "the `dur` of `CopyHostToDevice` is `nan`"),
        ("true", "@ture", "expected a value"),
        ("[1]]", "[1],@]", "expected a value"),
        ("GPU", "C:@\\Users", "expected a valid escape"),
        ("3}}", "3}}@{}", "expected the end of the file"),
        ("{\"args", "@{\"tid\": 1, \"cat\": \"kernel\", \"ph\": \"X\"}, {\"args", "has no `pid`"),
    ] {
        let text = OLD.replacen(good, bad, 1);
        let message = refusal(text.replace('@', ""));
        assert!(
            message.contains(cause)
                && message.ends_with(&format!("at byte {}", text.find('@').unwrap())),
            "{message}"
        );
    }
    let mut damaged = gzip(OLD);
    *damaged.iter_mut().nth_back(5).unwrap() ^= 1;
    assert!(refusal(damaged).contains("gzip data is damaged"));
    assert!(refusal(CSV.replace(",5,", ",five,")).starts_with("line 2: Stream_Id is `five`"));
    assert!(
        refusal(written(&Trace::default()).replace("\"schema\":1", "\"schema\":9"))
            .contains("schema 9")
    );
}

#[test]
fn other_files_are_told_from_traces() {
    for file in ["{\"a\": 1}", "[{\"a\": 1}]", "Start_Timestamp,Counter_Name,Kernel_Name\n"] {
        assert!(matches!(read(file), Err(ReadError::Other(_))), "{file}");
    }
    for file in ["", " \n", "[rank0] hello", "\x7fELF\0"] {
        assert!(matches!(read(file), Err(ReadError::Unknown(_))), "{file}");
    }
}

#[test]
fn a_file_past_a_limit_is_refused() {
    assert_eq!(
        refusal(format!("{{\"a\":{}", "[".repeat(1 << 20))),
        "nesting is deeper than the limit of 100, at byte 104"
    );
    let long = "x".repeat(17 << 20);
    assert_eq!(
        refusal(format!("{{\"a\":\"{long}")),
        "a value is longer than the limit of 16 MiB, at byte 5"
    );
    assert!(refusal(format!("{CSV}\"{long}")).contains("longer than the limit of 16 MiB"));
    let bomb = [gzip("{"), gzip(" ".repeat(8 << 20)).repeat(100)].concat();
    assert!(refusal(bomb).contains("expands more than the limit"));
}

#[test]
fn by_default_only_gpu_events_and_their_launches_are_kept() {
    let mut run = Run::ddp(1);
    run.call("hipGetDevice", 0);
    run.trace.calls.last_mut().unwrap().stream = None;
    let trace = Trace::read(std::io::Cursor::new(written(&run.trace)), &Keep::default()).unwrap();
    assert_eq!((trace.gpu.len(), trace.calls.len(), trace.annotations.len()), (5, 5, 0));
}
