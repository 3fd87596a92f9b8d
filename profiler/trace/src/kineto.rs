//! Kineto's dialect of the Chrome trace format, as the collector writes it.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap},
    io,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::{Value, json, value::RawValue};

use crate::{Annotation, Call, GpuEvent, GpuKind, Row, Span, Trace};

/// The version of the `streamgate` block in a trace.
const SCHEMA: u32 = 1;
const CATEGORIES: [(GpuKind, &str); 3] =
    [(GpuKind::Kernel, "kernel"), (GpuKind::Copy, "gpu_memcpy"), (GpuKind::Memset, "gpu_memset")];
/// Kineto files HIP calls under this name too.
const CALL: &str = "cuda_runtime";
const ANNOTATION: &str = "user_annotation";

/// Why a file is not a trace from the collector.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ReadError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("the trace has schema {0}, and this release reads schema {SCHEMA}")]
    Schema(u32),
    #[error("event {index} (`{name}`) has no valid {field}")]
    Field { index: usize, name: String, field: &'static str },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct File<'a> {
    #[serde(default)]
    schema_version: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    distributed_info: Option<Distributed>,
    streamgate: Provenance,
    trace_events: Vec<Event<'a>>,
}

#[derive(Serialize, Deserialize)]
struct Distributed {
    rank: u32,
    world_size: u32,
}

#[derive(Serialize, Deserialize)]
struct Provenance {
    schema: u32,
    source: String,
    attribution: String,
    process: u32,
    dropped_records: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Event<'a> {
    ph: Cow<'a, str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    cat: Cow<'a, str>,
    name: Cow<'a, str>,
    pid: u32,
    tid: u64,
    ts: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bp: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Value::is_null")]
    args: Value,
}

/// Nanoseconds, written as microseconds with three decimals. An `f64` would round them.
#[derive(Clone, Copy, Default)]
struct Time(u64);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = format!("{}.{:03}", self.0 / 1000, self.0 % 1000);
        RawValue::from_string(text).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let nanoseconds =
            format!("{whole}{fraction:0<3}").parse().ok().filter(|_| fraction.len() <= 3);
        nanoseconds
            .map(Self)
            .ok_or_else(|| de::Error::custom(format!("`{text}` is not a time in microseconds")))
    }
}

fn slice<'a>(
    cat: &'a str,
    name: &'a str,
    (pid, tid): (u32, u64),
    span: Span,
    args: Value,
) -> Event<'a> {
    let (ts, dur) = (Time(span.start), Some(Time(span.end.saturating_sub(span.start))));
    Event {
        ph: "X".into(),
        cat: cat.into(),
        name: name.into(),
        pid,
        tid,
        ts,
        dur,
        args,
        ..Event::default()
    }
}

/// One end of an arrow from a launch to its work.
fn arrow(ph: &str, (pid, tid): (u32, u64), at: u64, id: u64) -> Event<'_> {
    let bp = (ph == "f").then(|| "e".into());
    Event {
        ph: ph.into(),
        cat: "ac2g".into(),
        name: "ac2g".into(),
        pid,
        tid,
        ts: Time(at),
        id: Some(id),
        bp,
        ..Event::default()
    }
}

fn label(what: &str, (pid, tid): (u32, u64), name: String) -> Event<'_> {
    Event {
        ph: "M".into(),
        name: what.into(),
        pid,
        tid,
        args: json!({ "name": name }),
        ..Event::default()
    }
}

impl Trace {
    /// Writes the trace so that Perfetto and tools for Kineto's traces open it.
    pub fn write(&self, out: impl io::Write) -> io::Result<()> {
        let mut events = Vec::new();
        for row in self.gpu.iter().map(|event| event.row).collect::<BTreeSet<_>>() {
            events.push(label("process_name", (row.device, 0), format!("GPU {}", row.device)));
            events.push(label(
                "thread_name",
                (row.device, row.number),
                format!("stream {}", row.number),
            ));
        }
        for annotation in &self.annotations {
            events.push(slice(
                ANNOTATION,
                &annotation.name,
                (self.process, annotation.thread),
                annotation.span,
                json!({}),
            ));
        }
        let mut launches = HashMap::new();
        for call in &self.calls {
            let mut args = json!({ "correlation": call.correlation });
            if let Some(handle) = call.stream {
                args["stream"] = format!("{handle:#x}").into();
            }
            events.push(slice(CALL, &call.name, (self.process, call.thread), call.span, args));
            launches.insert(call.correlation, call);
        }
        for event in &self.gpu {
            let place = (event.row.device, event.row.number);
            let mut args =
                json!({ "device": place.0, "stream": place.1, "correlation": event.correlation });
            for (key, value) in [("hsa_queue", event.queue), ("bytes", event.bytes)] {
                value.inspect(|&value| args[key] = value.into());
            }
            let category = CATEGORIES
                .iter()
                .find(|(kind, _)| *kind == event.kind)
                .expect("every kind is listed")
                .1;
            events.push(slice(category, &event.name, place, event.span, args));
            // A flow id must be unique, so of several records with one id only the first gets an arrow.
            if let Some(call) = launches.remove(&event.correlation) {
                events.push(arrow(
                    "s",
                    (self.process, call.thread),
                    call.span.start,
                    call.correlation,
                ));
                events.push(arrow("f", place, event.span.start, call.correlation));
            }
        }
        let file = File {
            schema_version: 1,
            distributed_info: self.rank.map(|(rank, world_size)| Distributed { rank, world_size }),
            streamgate: Provenance {
                schema: SCHEMA,
                source: self.source.clone(),
                attribution: self.attribution.clone(),
                process: self.process,
                dropped_records: self.dropped,
            },
            trace_events: events,
        };
        let mut out = io::BufWriter::new(out);
        serde_json::to_writer_pretty(&mut out, &file)?;
        io::Write::flush(&mut out)
    }

    /// Reads what [`Trace::write`] wrote.
    pub fn read(json: &[u8]) -> Result<Self, ReadError> {
        let File { distributed_info, streamgate, trace_events, .. } = serde_json::from_slice(json)?;
        if streamgate.schema != SCHEMA {
            return Err(ReadError::Schema(streamgate.schema));
        }
        let mut trace = Self {
            source: streamgate.source,
            attribution: streamgate.attribution,
            process: streamgate.process,
            rank: distributed_info.map(|info| (info.rank, info.world_size)),
            dropped: streamgate.dropped_records,
            ..Self::default()
        };
        for (index, event) in
            trace_events.into_iter().enumerate().filter(|(_, event)| event.ph == "X")
        {
            trace.add(&event).map_err(|field| ReadError::Field {
                index,
                name: event.name.into(),
                field,
            })?;
        }
        Ok(trace)
    }

    /// The error is the name of the field that is missing or wrong.
    fn add(&mut self, event: &Event<'_>) -> Result<(), &'static str> {
        let end = event.dur.and_then(|duration| event.ts.0.checked_add(duration.0)).ok_or("dur")?;
        let (name, thread, span) =
            (event.name.to_string(), event.tid, Span { start: event.ts.0, end });
        let correlation = event.args["correlation"].as_u64().ok_or("correlation");
        if let Some(&(kind, _)) = CATEGORIES.iter().find(|(_, category)| *category == event.cat) {
            // The row is where a viewer draws the event, whatever its arguments say.
            let row = Row { device: event.pid, number: event.tid };
            let (queue, bytes) = (event.args["hsa_queue"].as_u64(), event.args["bytes"].as_u64());
            self.gpu.push(GpuEvent {
                kind,
                name,
                row,
                queue,
                correlation: correlation?,
                span,
                bytes,
            });
        } else if event.cat == CALL {
            let handle = |text: &str| {
                u64::from_str_radix(text.trim_start_matches("0x"), 16).map_err(|_| "stream")
            };
            let stream = event.args["stream"].as_str().map(handle).transpose()?;
            self.calls.push(Call { name, thread, correlation: correlation?, span, stream });
        } else if event.cat == ANNOTATION {
            self.annotations.push(Annotation { name, thread, span });
        }
        Ok(())
    }
}
