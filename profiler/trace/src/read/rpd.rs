//! Reads the database of the RPD tracer (rocmProfileData), and links the calls and the work of its
//! JSON export.

use foldhash::HashMap;
use rusqlite::{Connection, types::ValueRef};

use super::{
    error::Result,
    keep::{Keep, Names},
    numbers, rocprof,
};
use crate::{
    Call, Format, GpuEvent, GpuKind, PackedTrace, Row, Span, events::Events, spool::Direction,
};

/// Whether an operation of this type is work, and neither a barrier nor a range that the export adds.
pub fn is_work(operation: &str) -> bool {
    !operation.contains("Marker") && !operation.contains("Barrier")
}

/// The kind of work that HIP or a tracer calls `operation`, and Kineto's name for it if it is a copy.
pub fn kind_of(operation: &str) -> (GpuKind, Option<&'static str>) {
    let is_one_word =
        operation.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter));
    let starts =
        |words: &[&str]| is_one_word && words.iter().any(|word| operation.starts_with(word));
    let copies = [
        "CopyHost",
        "CopyDevice",
        "CopyBuffer",
        "CopyImage",
        "Memcpy",
        "MEMORY_COPY",
        "async-copy",
        "hcMemcpy",
    ];
    if starts(&copies) {
        let name = match rocprof::direction(operation) {
            Direction::HtoD => Some("Memcpy HtoD"),
            Direction::DtoH => Some("Memcpy DtoH"),
            Direction::DtoD => Some("Memcpy DtoD"),
            Direction::HtoH => Some("Memcpy HtoH"),
            _ => None,
        };
        (GpuKind::Copy, name)
    } else if starts(&["FillBuffer", "FillImage", "Memset"]) {
        (GpuKind::Memset, None)
    } else {
        (GpuKind::Kernel, None)
    }
}

/// An id in `rocpd_api` serves as the correlation id.
const WORK: &str = r#"
    SELECT op.start, op."end", link.api_id, op.gpuId, op.queueId, kind.string, name.string, api.pid
    FROM rocpd_op op
    LEFT JOIN rocpd_api_ops link ON link.op_id = op.id
    LEFT JOIN rocpd_api api ON api.id = link.api_id
    LEFT JOIN rocpd_string kind ON kind.id = op.opType_id
    LEFT JOIN rocpd_string name ON name.id = op.description_id"#;

const CALLS: &str = r#"
    SELECT api.start, api."end", api.id, api.pid, api.tid, name.string,
        coalesce(kernel.stream, copy.stream), copy.size = 0 AND copy.width = '' OR copy.kind = 0
    FROM rocpd_api api
    JOIN rocpd_string name ON name.id = api.apiName_id
    LEFT JOIN rocpd_kernelapi kernel ON kernel.api_ptr_id = api.id
    LEFT JOIN rocpd_copyapi copy ON copy.api_ptr_id = api.id"#;

fn text<'a>(
    row: &'a rusqlite::Row<'_>,
    column: usize,
) -> rusqlite::Result<std::borrow::Cow<'a, str>> {
    Ok(match row.get_ref(column)? {
        ValueRef::Text(text) => String::from_utf8_lossy(text),
        _ => "".into(),
    })
}

fn span_and_id(row: &rusqlite::Row<'_>) -> rusqlite::Result<(Span, u64)> {
    let id = row.get::<_, Option<i64>>(2)?.unwrap_or(0);
    Ok((Span { start: row.get(0)?, end: row.get(1)? }, id as u64))
}

pub fn tables(database: &Connection, keep: &Keep) -> rusqlite::Result<Result<PackedTrace>> {
    let (mut trace, mut names) = (PackedTrace::new(Format::Rpd), Names::default());
    trace.header.rows_are_queues = true;
    let mut query = database.prepare(WORK)?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let ((span, correlation), operation, name) =
            (span_and_id(row)?, text(row, 5)?, text(row, 6)?);
        if is_work(&operation) {
            let (kind, renamed) = kind_of(&operation);
            trace.add_work(GpuEvent {
                kind,
                name: names.get(renamed.unwrap_or(if name.is_empty() {
                    &operation
                } else {
                    &name
                })),
                row: Row::new(row.get(3)?, row.get(4)?),
                rank: row.get(7)?,
                correlation,
                span,
                ..GpuEvent::default()
            });
        }
        if let Err(error) = trace.require_room(0) {
            return Ok(Err(error));
        }
    }
    let (mut query, mut without_work) = (database.prepare(CALLS)?, Vec::new());
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let ((span, correlation), name) = (span_and_id(row)?, text(row, 5)?);
        if keep.call(&name) {
            // The tracer leaves the stream of a copy that takes none empty.
            let stream = numbers::integer(text(row, 6)?.as_bytes()).map(|handle| handle as u64);
            if row.get::<_, Option<bool>>(7)? == Some(true) {
                without_work.push(trace.calls.len());
            }
            trace.add_call(Call {
                name: names.get(&name),
                thread: Row::new(row.get(3)?, row.get(4)?),
                rank: row.get(3)?,
                correlation,
                span,
                stream,
                ..Call::default()
            });
        }
        if let Err(error) = trace.require_room(0) {
            return Ok(Err(error));
        }
    }
    rocprof::make_processes_ranks(&mut trace.header);
    for call in without_work {
        let id = (trace.call(call).rank, trace.call(call).correlation);
        trace.facts.calls_without_work.insert(id);
    }
    Ok(Ok(trace))
}

/// The export puts an arrow's tail this long before its call's end, or at the start of its work if
/// that is earlier.
const TAIL_BEFORE_END: i64 = 2_000;
/// Older exports round times down to microseconds.
const ROUNDING: i64 = 1_000;

/// Gives the export's calls and work correlation ids by its arrows, and removes the arrows.
pub fn link_by_arrows(trace: &mut PackedTrace) {
    let mut calls: Vec<(Row, i64, usize)> = Vec::new();
    for index in 0..trace.calls.len() {
        trace.calls[index].id = index as u64 + 1;
        let call = trace.call(index);
        if GpuKind::issued_by(&call.name).is_some() || call.launches_graph() {
            calls.push((call.thread, call.span.end, index));
        }
    }
    calls.sort_unstable();
    let start = |index: usize| (trace.work(index).row, trace.work(index).span.start, index);
    let mut work: Vec<_> = (0..trace.gpu.len()).map(start).collect();
    work.sort_unstable();
    let last_start = work.iter().map(|&(_, start, _)| start).max();

    let mut tails = HashMap::default();
    let mut has_work = vec![false; trace.calls.len()];
    for index in 0..trace.arrows.len() {
        let head = trace.arrow(index);
        if !head.is_head {
            tails.insert(head.id, head);
            continue;
        }
        let Some(tail) = tails.remove(&head.id) else { continue };
        let least_end = match tail.at < head.at {
            true => tail.at.saturating_add(TAIL_BEFORE_END - ROUNDING),
            false => tail.at,
        };
        let later =
            &calls[calls.partition_point(|&(row, end, _)| (row, end) < (tail.row, least_end))..];
        // A launch of one kernel that has its kernel cannot be the call.
        let is_free = |&&(.., call): &&(Row, i64, usize)| {
            !has_work[call] || GpuKind::issued_by(&trace.call(call).name) != Some(GpuKind::Kernel)
        };
        let call = later.iter().take(2).find(is_free).filter(|&&(thread, _, call)| {
            thread == tail.row
                && trace.call(call).span.start.saturating_sub(tail.at) <= TAIL_BEFORE_END + ROUNDING
        });
        let Some(&(.., call)) = call else { continue };
        has_work[call] = true;
        let (place, id) = ((head.row, head.at), trace.calls[call].id);
        let later = &work[work.partition_point(|&(row, start, _)| (row, start) < place)..];
        let mut there = later.iter().take_while(|&&(row, start, _)| (row, start) == place);
        if let Some(&(.., event)) = there.find(|&&(.., event)| trace.gpu[event].id == 0) {
            trace.gpu[event].id = id;
        } else if Some(head.at) > last_start {
            // The export's `--end` cut this work off.
            trace.facts.calls_without_work.insert((None, id));
        }
    }
    if trace.arrows.is_empty() {
        // Nothing links work to its call, so the calls prove nothing.
        (trace.calls, trace.header.calls) = Default::default();
    }
    (trace.arrows, trace.header.arrows) = Default::default();
}
