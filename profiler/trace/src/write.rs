//! Writes Kineto's dialect of the Chrome trace format, one event to a line.

use std::{
    fmt,
    io::{self, BufWriter, Write},
};

use foldhash::HashSet;
use serde_json::json;

use crate::{ArrowKind, GpuKind, Label, Row, Span, Trace, model::Micros};

/// The version of the `streamgate` block in a trace.
pub const SCHEMA: u32 = 1;
pub const WAIT_CATEGORY: &str = "stream_wait";
/// The argument that marks a copy whose row was inferred.
pub const ATTRIBUTED: &str = r#""placement": "attributed""#;

/// Formats text as a JSON string.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self.0).map_err(|_| fmt::Error)?)
    }
}

/// Formats a label as a JSON number or string.
struct Json(Label);

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Label::Number(number) => number.fmt(f),
            Label::Text(text) => Quoted(text).fmt(f),
        }
    }
}

/// Writes a trace that may come in parts.
pub struct Writer<W: Write> {
    out: BufWriter<W>,
    named: HashSet<Row>,
    separator: &'static str,
}

impl<W: Write> Writer<W> {
    /// Writes the trace's metadata and opens its event list. `unproved` counts [`Trace::unproved`]
    /// in all parts.
    pub fn begin(out: W, trace: &Trace, unproved: u64) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        writeln!(out, "{{\n\"schemaVersion\": 1,")?;
        if let Some(rank) = trace.rank {
            // HolisticTraceAnalysis finds the rank by a pattern that needs this space.
            let size = trace.world_size.map(|size| format!(r#", "world_size": {size}"#));
            writeln!(out, r#""distributedInfo": {{"rank": {rank}{}}},"#, size.unwrap_or_default())?;
        }
        let provenance = json!({
            "schema": SCHEMA,
            "source": trace.source,
            "attribution": trace.attribution,
            "dropped_records": trace.dropped,
            "cut_short": trace.cut_short,
            "unproved_events": unproved,
        });
        write!(out, "\"streamgate\": {provenance},\n\"traceEvents\": [")?;
        Ok(Self { out, named: HashSet::default(), separator: "\n" })
    }

    /// Writes the start of an event's JSON object. The caller closes it.
    fn event(&mut self, phase: char, name: &str, row: Row, at: i64) -> io::Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",\n");
        let (name, pid, tid, at) = (Quoted(name), Json(row.device), Json(row.number), Micros(at));
        write!(
            self.out,
            r#"{separator}{{"ph": "{phase}", "name": {name}, "pid": {pid}, "tid": {tid}, "ts": {at}"#
        )
    }

    /// Writes the start of an event that has a duration, up to its `args`. The caller closes both
    /// objects.
    fn slice(&mut self, category: &str, name: &str, row: Row, span: Span) -> io::Result<()> {
        self.event('X', name, row, span.start)?;
        let duration = Micros(span.end.saturating_sub(span.start));
        write!(self.out, r#", "dur": {duration}, "cat": "{category}", "args": {{"#)
    }

    fn name_row(&mut self, row: Row, at: i64) -> io::Result<()> {
        for (what, name) in [
            ("process_name", format!("GPU {}", row.device)),
            ("thread_name", format!("stream {}", row.number)),
        ] {
            self.event('M', what, row, at)?;
            write!(self.out, r#", "args": {{"name": {}}}}}"#, Quoted(&name))?;
        }
        Ok(())
    }

    pub fn events(&mut self, trace: &Trace) -> io::Result<()> {
        for annotation in &trace.annotations {
            self.slice("user_annotation", &annotation.name, annotation.thread, annotation.span)?;
            write!(self.out, "}}}}")?;
        }
        for call in &trace.calls {
            // Kineto uses this category for HIP calls too.
            self.slice("cuda_runtime", &call.name, call.thread, call.span)?;
            write!(self.out, r#""correlation": {}"#, call.correlation)?;
            for (key, handle) in [("stream", call.stream), ("event", call.event)] {
                handle.map_or(Ok(()), |handle| write!(self.out, r#", "{key}": "{handle:#x}""#))?;
            }
            write!(self.out, "}}}}")?;
        }
        for event in &trace.gpu {
            if self.named.insert(event.row) {
                self.name_row(event.row, event.span.start)?;
            }
            let category = match event.kind {
                GpuKind::Kernel => "kernel",
                GpuKind::Copy => "gpu_memcpy",
                GpuKind::Memset => "gpu_memset",
            };
            self.slice(category, &event.name, event.row, event.span)?;
            let (device, stream) = (Json(event.row.device), Json(event.row.number));
            write!(
                self.out,
                r#""device": {device}, "stream": {stream}, "correlation": {}"#,
                event.correlation
            )?;
            for (key, value) in [("hsa_queue", event.queue), ("bytes", event.bytes)] {
                value.map_or(Ok(()), |value| write!(self.out, r#", "{key}": {value}"#))?;
            }
            if event.is_attributed() {
                write!(self.out, ", {ATTRIBUTED}")?;
            }
            write!(self.out, "}}}}")?;
        }
        for end in &trace.arrows {
            let category = if end.kind == ArrowKind::Launch { "ac2g" } else { WAIT_CATEGORY };
            let (phase, binding) = if end.is_head { ('f', r#", "bp": "e""#) } else { ('s', "") };
            self.event(phase, category, end.row, end.at)?;
            write!(self.out, r#", "cat": "{category}", "id": {}{binding}}}"#, end.id)?;
        }
        Ok(())
    }

    pub fn end(mut self) -> io::Result<()> {
        writeln!(self.out, "\n]}}")?;
        self.out.flush()
    }
}

impl Trace {
    /// Writes the trace so that Perfetto and tools for Kineto's traces open it.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let mut writer = Writer::begin(out, self, self.unproved().count() as u64)?;
        writer.events(self)?;
        writer.end()
    }
}
