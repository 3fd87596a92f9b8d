//! Reads rocprofv3's JSON output.

use foldhash::HashMap;

use super::{
    error::{Result, limit, malformed},
    json::Scanner,
    keep::Keep,
    numbers,
    rocprof::{Builder, Work, gpu_end},
};
use crate::{
    Format, PackedTrace, Span,
    packed::{Distinct, Entry},
    spool::Direction,
};

/// The numbers of a kernel, copy or API record, or of an agent.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Record {
    kind: Option<u64>,
    operation: Option<u64>,
    thread: Option<u64>,
    correlation: Option<u64>,
    start: Option<u64>,
    end: Option<u64>,
    agent: Option<u64>,
    source_agent: Option<u64>,
    node: Option<u64>,
    queue: Option<u64>,
    stream: Option<u64>,
    kernel: Option<u64>,
    bytes: Option<u64>,
}

/// Records of one kind, packed as a [`PackedTrace`]'s events are.
#[derive(Default)]
struct Records {
    distinct: Vec<Record>,
    indices: Distinct<Record>,
    entries: Vec<Entry>,
}

impl Records {
    fn read(&mut self, json: &mut Scanner, is_work: bool) -> Result<()> {
        json.array(|json| {
            json.peek()?;
            let (offset, mut record) = (json.offset(), Record::default());
            if self.entries.len() == limit::EVENTS {
                return Err(malformed(
                    offset,
                    format!("there are more than {} records", limit::EVENTS),
                ));
            }
            record.read(json)?;
            let required = |value: Option<u64>, key: &str| {
                let value = value.map(|value| numbers::saturated(value.into()));
                value.ok_or_else(|| malformed(offset, format!("the record has no usable `{key}`")))
            };
            if is_work {
                required(record.agent.or(record.source_agent), "agent_id")?;
            }
            let start = required(record.start.take(), "start_timestamp")?;
            let time = Span { start, end: required(record.end.take(), "end_timestamp")? };
            let id = record.correlation.take().unwrap_or(0);
            let shared = self.indices.index(&mut self.distinct, record);
            self.entries.push(Entry { shared, id, time });
            Ok(())
        })
    }

    fn iter(&self) -> impl Iterator<Item = (&Record, u64, Span)> {
        self.entries
            .iter()
            .map(|entry| (&self.distinct[entry.shared as usize], entry.id, entry.time))
    }
}

/// The records and tables of one process. They are collected first, since records refer to tables
/// that may come after them.
#[derive(Default)]
struct Process {
    id: u32,
    agents: Vec<Record>,
    kernel_names: HashMap<u64, String>,
    /// For each kind of record, the names of its operations.
    operations: Vec<Vec<String>>,
    kernels: Records,
    copies: Records,
    calls: Records,
}

pub fn read(json: &mut Scanner, keep: &Keep) -> Result<PackedTrace> {
    let mut builder = Builder::new(Format::Rocprofv3Json, keep);
    let mut process =
        |json: &mut Scanner| Process::read(json).map(|process| process.add_to(&mut builder));
    if json.peek()? == b'[' { json.array(process) } else { process(json) }?;
    Ok(builder.finish())
}

/// Reads one member of an object, and skips the rest.
fn read_member(
    json: &mut Scanner,
    wanted: &[u8],
    mut read: impl FnMut(&mut Scanner) -> Result<()>,
) -> Result<()> {
    json.object(|json, key| if key == wanted { read(json) } else { json.skip() })
}

/// Reads an id, which is a number or an object around one.
fn id(json: &mut Scanner) -> Result<Option<u64>> {
    if json.peek()? != b'{' {
        let value = json.value()?;
        let number = value.integer().ok_or_else(|| {
            malformed(
                value.range.start,
                format!("expected a whole number, but found `{}`", value.text()),
            )
        });
        return number.map(Some);
    }
    let mut found = None;
    json.object(|json, key| match key {
        b"handle" | b"internal" => id(json).map(|id| found = id),
        _ => json.skip(),
    })?;
    Ok(found)
}

impl Record {
    fn read(&mut self, json: &mut Scanner) -> Result<()> {
        json.object(|json, key| {
            let field = match key {
                b"kind" => &mut self.kind,
                b"operation" => &mut self.operation,
                b"thread_id" => &mut self.thread,
                b"correlation_id" => &mut self.correlation,
                b"start_timestamp" => &mut self.start,
                b"end_timestamp" => &mut self.end,
                b"id" | b"agent_id" | b"dst_agent_id" => &mut self.agent,
                b"src_agent_id" => &mut self.source_agent,
                b"logical_node_id" => &mut self.node,
                b"queue_id" => &mut self.queue,
                b"stream_id" => &mut self.stream,
                b"kernel_id" => &mut self.kernel,
                b"bytes" => &mut self.bytes,
                b"dispatch_info" => return self.read(json),
                _ => return json.skip(),
            };
            id(json).map(|id| *field = id)
        })
    }
}

impl Process {
    fn read(json: &mut Scanner) -> Result<Self> {
        let mut process = Self::default();
        json.object(|json, key| match key {
            b"metadata" => read_member(json, b"pid", |json| {
                json.value().map(|id| process.id = id.integer().unwrap_or(0))
            }),
            b"agents" => json.array(|json| {
                let mut agent = Record::default();
                agent.read(json).map(|()| process.agents.push(agent))
            }),
            b"kernel_symbols" => json.array(|json| process.kernel_symbol(json)),
            b"strings" => {
                read_member(json, b"buffer_records", |json| json.array(|json| process.kind(json)))
            }
            b"buffer_records" => json.object(|json, key| match key {
                b"kernel_dispatch" => process.kernels.read(json, true),
                b"memory_copy" => process.copies.read(json, true),
                b"hip_api" => process.calls.read(json, false),
                _ => json.skip(),
            }),
            _ => json.skip(),
        })?;
        Ok(process)
    }

    fn kernel_symbol(&mut self, json: &mut Scanner) -> Result<()> {
        let (mut kernel, mut name) = (None, String::new());
        json.object(|json, key| match key {
            b"kernel_id" => id(json).map(|id| kernel = id),
            b"kernel_name" if !name.is_empty() => json.skip(),
            b"kernel_name" | b"formatted_kernel_name" => json.value().map(|value| {
                name = if value.bytes().is_empty() {
                    std::mem::take(&mut name)
                } else {
                    value.text().into()
                }
            }),
            _ => json.skip(),
        })?;
        self.kernel_names.extend(kernel.map(|kernel| (kernel, name)));
        Ok(())
    }

    fn kind(&mut self, json: &mut Scanner) -> Result<()> {
        let mut names = Vec::new();
        read_member(json, b"operations", |json| {
            json.array(|json| json.value().map(|name| names.push(name.text().into())))
        })?;
        self.operations.push(names);
        Ok(())
    }

    fn add_to(self, builder: &mut Builder<'_>) {
        // Agents are numbered by their logical node, which gives the same numbers as the CSV's
        // `Agent 4`.
        let nodes: HashMap<_, _> =
            self.agents.iter().filter_map(|agent| agent.agent.zip(agent.node)).collect();
        let kernels = self.kernels.iter().map(|entry @ (record, ..)| {
            let name = record.kernel.and_then(|kernel| self.kernel_names.get(&kernel));
            (entry, Ok(name.map_or("unnamed", String::as_str)), record.agent)
        });
        let copies = self.copies.iter().map(|entry @ (record, ..)| {
            let direction = match record.operation {
                Some(1) => Direction::HtoH,
                Some(2) => Direction::HtoD,
                Some(3) => Direction::DtoH,
                Some(4) => Direction::DtoD,
                _ => Direction::Unknown,
            };
            (entry, Err(direction), gpu_end(direction, record.source_agent, record.agent))
        });
        for ((record, correlation, span), kernel, agent) in kernels.chain(copies) {
            let agent = agent.or(record.agent).or(record.source_agent).unwrap_or(0);
            builder.work(Work {
                process: self.id,
                agent: nodes.get(&agent).copied().unwrap_or(agent) as i64,
                stream: record.stream.map(|stream| stream as i64),
                queue: record.queue,
                kernel,
                correlation,
                span,
                bytes: record.bytes,
            });
        }
        for (call, correlation, span) in self.calls.iter() {
            let name = call.kind.zip(call.operation).and_then(|(kind, operation)| {
                self.operations.get(kind as usize)?.get(operation as usize)
            });
            let thread = call.thread.unwrap_or(0) as i64;
            builder.call(name.map_or("", String::as_str), self.id, thread, correlation, span);
        }
    }
}
