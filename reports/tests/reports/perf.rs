//! Tests that the rccl-tests readers accept non-standard numbers and any encoding, and never change
//! text.

use serde_json::json;
use streamgate_reports::perf::Import;

const TEXTS_LIKE_NUMBERS: [&str; 8] = [
    "NET: infiniband",
    "level:info, unit: nanoseconds",
    "time: -nan, bandwidth:-inf",
    "nan",
    "a \"quoted\": inf",
    "ends in a backslash: inf\\",
    "no-break\u{a0}space",
    "1,5 or é: NaN",
];

fn parse(text: &str) -> Import {
    Import::parse(text.as_bytes()).unwrap()
}

fn record(name: &str, bandwidth: &str) -> String {
    let name = json!(name);
    format!(r#"{{"name":{name},"size":8,"inPlace":0,"time":1.5,"algBw":{bandwidth},"busBw":2e0}}"#)
}

#[test]
fn json_strings_are_unchanged_and_the_numbers_after_them_are_still_repaired() {
    for text in TEXTS_LIKE_NUMBERS {
        let report = json!({ "errors": [text], "results": [] }).to_string();
        assert_eq!(parse(&report).failures, [format!("unknown: {text}")]);
        let row = &parse(&record(text, "inf")).rows[0];
        assert_eq!((&*row.test, row.algbw_gbps, row.busbw_gbps), (text, None, Some(2.0)));
    }
}

#[test]
fn every_spelling_of_a_non_finite_number_is_no_value_wherever_it_stands() {
    for word in ["inf", "-inf", "nan", "-nan", "NaN", "-Infinity", "\n\t inf", "\u{a0}nan"] {
        let text = record("AllReduce", &format!(r#"{word},"samples":[1,{word}]"#));
        assert_eq!(parse(&text).rows[0].algbw_gbps, None, "{word}");
    }
    for word in ["info", "nano", "--inf"] {
        assert!(Import::parse(record("AllReduce", word).as_bytes()).is_err(), "{word}");
    }
}

#[test]
fn json_that_ends_inside_a_string_is_cut_short() {
    for text in [r#"{"name":"a: inf"#, r#"{"name":"a\"#, r#"{"name":""#] {
        assert!(Import::parse(text.as_bytes()).unwrap_err().contains("cut short"), "{text}");
    }
}

#[test]
fn decimal_commas_are_read_in_numbers_and_commas_are_kept_in_text() {
    let row = &parse("name;size;inplace;time\nAllReduce, ring;8;1,0;12,5\n").rows[0];
    assert_eq!((&*row.test, row.placement, row.time_us), ("AllReduce, ring", "in-place", 12.5));
}

#[test]
fn a_byte_that_is_not_utf_8_does_not_spoil_the_rest() {
    let import = Import::parse(b"caf\xe9\nname,size,inplace,time\nAllReduce,8,0,12.5\n").unwrap();
    assert_eq!(import.rows[0].time_us, 12.5);
}

#[test]
fn a_byte_order_mark_selects_the_encoding() {
    let text = record("é", "1");
    let marked = format!("\u{feff}{text}");
    let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
    let twice = format!("\u{feff}{marked}").into_bytes();
    for bytes in
        [marked.as_bytes().to_vec(), twice, utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
    {
        assert_eq!(Import::parse(&bytes).unwrap(), parse(&text));
    }
}
