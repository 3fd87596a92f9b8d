//! Reads rocprofv3's JSON output.

use foldhash::HashMap;

use super::{
    error::{Result, limit, malformed},
    json::Scanner,
    keep::Keep,
    rocprof::{Builder, Work, gpu_end},
};
use crate::{Format, Span, Trace, spool::Direction};

/// The numbers of a kernel, copy or API record, or of an agent.
#[derive(Default)]
struct Record {
    offset: u64,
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

/// The records and tables of one process. They are collected first, since records refer to tables
/// that may come after them.
#[derive(Default)]
struct Process {
    id: u32,
    agents: Vec<Record>,
    kernel_names: HashMap<u64, String>,
    /// For each kind of record, the names of its operations.
    operations: Vec<Vec<String>>,
    kernels: Vec<Record>,
    copies: Vec<Record>,
    calls: Vec<Record>,
}

pub fn read(json: &mut Scanner, keep: &Keep) -> Result<Trace> {
    let mut builder = Builder::new(Format::Rocprofv3Json, keep);
    let mut process = |json: &mut Scanner| Process::read(json)?.add_to(&mut builder);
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
    fn read_all(json: &mut Scanner, all: &mut Vec<Self>) -> Result<()> {
        json.array(|json| {
            json.peek()?;
            let mut record = Self { offset: json.offset(), ..Self::default() };
            if all.len() == limit::EVENTS {
                return Err(malformed(
                    record.offset,
                    format!("there are more than {} records", limit::EVENTS),
                ));
            }
            record.read(json).map(|()| all.push(record))
        })
    }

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

    fn required(&self, value: Option<u64>, key: &str) -> Result<i64> {
        value
            .and_then(|value| value.try_into().ok())
            .ok_or_else(|| malformed(self.offset, format!("the record has no usable `{key}`")))
    }

    fn span(&self) -> Result<Span> {
        Ok(Span {
            start: self.required(self.start, "start_timestamp")?,
            end: self.required(self.end, "end_timestamp")?,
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
            b"agents" => Record::read_all(json, &mut process.agents),
            b"kernel_symbols" => json.array(|json| process.kernel_symbol(json)),
            b"strings" => {
                read_member(json, b"buffer_records", |json| json.array(|json| process.kind(json)))
            }
            b"buffer_records" => json.object(|json, key| match key {
                b"kernel_dispatch" => Record::read_all(json, &mut process.kernels),
                b"memory_copy" => Record::read_all(json, &mut process.copies),
                b"hip_api" => Record::read_all(json, &mut process.calls),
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

    fn add_to(self, builder: &mut Builder<'_>) -> Result<()> {
        // Agents are numbered by their logical node, which gives the same numbers as the CSV's
        // `Agent 4`.
        let nodes: HashMap<_, _> =
            self.agents.iter().filter_map(|agent| agent.agent.zip(agent.node)).collect();
        let kernels = self.kernels.iter().map(|record| {
            let name = record.kernel.and_then(|kernel| self.kernel_names.get(&kernel));
            (record, Ok(name.map_or("unnamed", String::as_str)), record.agent)
        });
        let copies = self.copies.iter().map(|record| {
            let direction = match record.operation {
                Some(1) => Direction::HtoH,
                Some(2) => Direction::HtoD,
                Some(3) => Direction::DtoH,
                Some(4) => Direction::DtoD,
                _ => Direction::Unknown,
            };
            (record, Err(direction), gpu_end(direction, record.source_agent, record.agent))
        });
        for (record, kernel, agent) in kernels.chain(copies) {
            builder.work(Work {
                process: self.id,
                agent: record.required(
                    agent.map(|agent| nodes.get(&agent).copied().unwrap_or(agent)),
                    "agent_id",
                )?,
                stream: record.stream.map(|stream| stream as i64),
                queue: record.queue,
                kernel,
                correlation: record.correlation.unwrap_or(0),
                span: record.span()?,
                bytes: record.bytes,
            });
        }
        for call in &self.calls {
            let name = call.kind.zip(call.operation).and_then(|(kind, operation)| {
                self.operations.get(kind as usize)?.get(operation as usize)
            });
            let (thread, correlation) =
                (call.thread.unwrap_or(0) as i64, call.correlation.unwrap_or(0));
            builder.call(
                name.map_or("", String::as_str),
                self.id,
                thread,
                correlation,
                call.span()?,
            );
        }
        Ok(())
    }
}
