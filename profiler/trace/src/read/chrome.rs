//! Reads the Chrome traces of JAX, of rocprof v1 and of RPD's export. Their events have no category,
//! and only the names of processes and threads tell which are GPU work.

use foldhash::{HashMap, HashSet};

use super::{
    error::Result,
    fields::Fields,
    keep::{Keep, Names},
    numbers, rpd,
    vocabulary::Field,
};
use crate::{
    ArrowEnd, ArrowKind, Call, Format, GpuEvent, GpuKind, Label, Name, PackedTrace, Row, Span,
    packed::Entry,
};

/// rocprof v1 draws GPU 0 as this process, and the others after it.
const FIRST_GPU_PID: i64 = 6;

#[derive(Clone, Copy, PartialEq)]
enum Process {
    JaxGpu(i64),
    /// A GPU of rocprof v1 or of RPD.
    Gpu(i64),
    /// rocprof v1's one process for the copies of all GPUs.
    Copies,
    Other,
}

impl Process {
    fn named(name: &str) -> Self {
        let number_after = |word: &str| {
            let rest = name.split_once(word)?.1;
            rest.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
        };
        match (number_after("/device:GPU:"), number_after("GPU")) {
            (Some(gpu), _) => Self::JaxGpu(gpu),
            (_, Some(gpu)) if name.starts_with("GPU") => Self::Gpu(gpu),
            _ if name.starts_with("COPY") => Self::Copies,
            _ => Self::Other,
        }
    }
}

/// Collects every event that may be GPU work or a call, since the names may come after the events.
pub struct Reader<'a> {
    keep: &'a Keep,
    names: Names,
    trace: PackedTrace,
    processes: HashMap<Label, Process>,
    /// Whether each named thread is one of JAX's streams. Its other GPU lines repeat their work.
    is_stream: HashMap<Row, bool>,
    /// The threads that RPD names as the host's. In a container, their process can have the id of a GPU.
    host_threads: HashSet<Row>,
}

impl<'a> Reader<'a> {
    pub fn new(keep: &'a Keep) -> Self {
        let (names, trace) = (Names::default(), PackedTrace::new(Format::Jax));
        Self {
            keep,
            names,
            trace,
            processes: HashMap::default(),
            is_stream: HashMap::default(),
            host_threads: HashSet::default(),
        }
    }

    pub fn event(&mut self, fields: &Fields) -> Result<()> {
        let Ok(pid) = fields.label(Field::Pid, "pid") else { return Ok(()) };
        let given = fields[Field::GivenName].text();
        match (fields[Field::Phase].bytes(), fields[Field::Name].bytes()) {
            (b"M", b"process_name") => _ = self.processes.insert(pid, Process::named(&given)),
            (b"M", b"thread_name") => {
                self.host_threads.extend(fields.row().ok().filter(|_| given.starts_with("Hip ")));
                self.is_stream.extend(fields.row().map(|row| (row, given.starts_with("Stream #"))))
            }
            (b"X", _) => {
                let is_host = fields.row().is_ok_and(|row| self.host_threads.contains(&row));
                let process =
                    if is_host { Some(Process::Other) } else { self.processes.get(&pid).copied() };
                let outcome = self.slice(fields, process);
                // A host event that lacks a field is no reason to refuse the file.
                if process.is_some_and(|process| process != Process::Other) {
                    outcome?;
                }
            }
            _ => {}
        }
        self.trace.require_room(fields.offset)
    }

    /// Keeps one end of RPD's arrow from a call to its work.
    pub fn link(&mut self, fields: &Fields) -> Result<()> {
        let (id, row, at) = (fields[Field::Id].integer(), fields.row()?, fields.start()?);
        let is_head = fields[Field::Phase].bytes() == b"f";
        self.trace.add_arrow(ArrowEnd {
            kind: ArrowKind::Launch,
            id: id.unwrap_or(0),
            is_head,
            row,
            at,
        });
        self.trace.require_room(fields.offset)
    }

    fn slice(&mut self, fields: &Fields, process: Option<Process>) -> Result<()> {
        let (name, description) = (fields[Field::Name].text(), &fields[Field::Description]);
        let (mut row, mut span) = (fields.row()?, fields.span()?);
        let correlation = fields[Field::Correlation].integer().unwrap_or(0);
        let nanoseconds = |field: Field| fields[field].integer().map(numbers::saturated);
        let mut queue = None;
        let (kind, renamed) = if let Some((start, end)) =
            nanoseconds(Field::BeginNs).zip(nanoseconds(Field::EndNs))
        {
            self.trace.header.format = Format::RocprofV1;
            // `ts` and `dur` are rounded to microseconds.
            span = Span { start, end };
            if process == Some(Process::Other) || name.contains("<barrier packet>") {
                return Ok(());
            }
            // Without HIP tracing a row is the launching thread, whose work may overlap.
            let has_stream = fields[Field::Stream].is_present();
            self.trace.header.rows_are_queues |= !has_stream && process.is_some();
            let gpu = fields[Field::Device].integer::<u16>().filter(|_| has_stream);
            let (kind, renamed) = rpd::kind_of(&name);
            if let Some(gpu) = gpu.filter(|_| process == Some(Process::Copies)) {
                row.device = Label::Number(FIRST_GPU_PID + i64::from(gpu));
                self.processes.entry(row.device).or_insert(Process::Gpu(gpu.into()));
            }
            if kind == GpuKind::Kernel {
                queue = fields[Field::Queue].integer().filter(|&queue| queue != 0);
            }
            (kind, renamed)
        } else if description.is_present() {
            self.trace.header.format = Format::RpdJson;
            if !matches!(process, Some(Process::Gpu(_))) && is_runtime_call(&name) {
                self.call(&name, row, 0, span);
                return Ok(());
            }
            let description = description.text();
            if !rpd::is_work(&description) {
                return Ok(());
            }
            rpd::kind_of(&description)
        } else if matches!(process, Some(Process::Gpu(_))) {
            // RPD draws a range over the nodes of each graph replay.
            return Ok(());
        } else {
            if correlation != 0 && !matches!(process, Some(Process::JaxGpu(_))) {
                let name = self.names.get(&name);
                self.trace.add_call(Call {
                    name,
                    thread: row,
                    correlation,
                    span,
                    ..Call::default()
                });
            }
            if let Some(graph) = fields[Field::Graph].integer().filter(|&graph| graph != 0) {
                self.trace.facts.graphs.insert((None, correlation), graph);
            }
            jax_kind(&name)
        };
        if process != Some(Process::Other) {
            let name = self.names.get(renamed.unwrap_or(&name));
            let event =
                GpuEvent { kind, name, row, queue, correlation, span, ..GpuEvent::default() };
            self.trace.add_work(event);
        }
        Ok(())
    }

    fn call(&mut self, name: &str, thread: Row, correlation: u64, span: Span) {
        if self.keep.call(name) {
            let name = self.names.get(name);
            self.trace.add_call(Call { name, thread, correlation, span, ..Call::default() });
        }
    }

    /// The trace, if any process is named as a GPU.
    pub fn finish(mut self) -> Option<PackedTrace> {
        let process = |row: Row| self.processes.get(&row.device).copied().unwrap_or(Process::Other);
        let is_jax = self.trace.header.format == Format::Jax;
        let gpu_of = |row: Row| match process(row) {
            Process::JaxGpu(gpu) if self.is_stream.get(&row) != Some(&false) => Some(Some(gpu)),
            Process::Gpu(gpu) if !is_jax => Some(Some(gpu)),
            Process::Copies if !is_jax => Some(None),
            _ => None,
        };
        let PackedTrace { header, facts, gpu, calls, .. } = &mut self.trace;
        retain(&mut header.gpu, gpu, |event| gpu_of(event.row).is_some());
        if gpu.is_empty() {
            return None;
        }
        let devices = header.gpu.iter().map(|event| Some((event.row.device, gpu_of(event.row)??)));
        header.gpus = devices.flatten().collect();
        if is_jax {
            // JAX does not show a graph capture, so a launch of a graph's node may have been captured.
            let nodes = gpu.iter().filter(|event| facts.graphs.contains_key(&(None, event.id)));
            let nodes: HashSet<&Name> =
                nodes.map(|node| &header.gpu[node.shared as usize].name).collect();
            let captured = calls
                .iter()
                .filter(|call| nodes.contains(&header.calls[call.shared as usize].name));
            facts.calls_without_work.extend(captured.map(|call| (None, call.id)));
            // JAX names a kernel's launch after the kernel.
            let kernels = header.gpu.iter().filter(|event| event.kind == GpuKind::Kernel);
            let kernels: HashSet<&Name> = kernels.map(|event| &event.name).collect();
            let is_launch = |name: &Name| kernels.contains(name) || !is_other_jax_call(name);
            for call in header.calls.iter_mut().filter(|call| is_launch(&call.name)) {
                call.name = self.names.get("LaunchKernel");
            }
            retain(&mut header.calls, calls, |call| {
                process(call.thread) == Process::Other && self.keep.call(&call.name)
            });
        } else if header.format == Format::RpdJson {
            header.rows_are_queues = true;
            rpd::link_by_arrows(&mut self.trace);
        }
        Some(self.trace)
    }
}

fn is_runtime_call(name: &str) -> bool {
    let rest = ["hip", "cuda", "cu"].into_iter().find_map(|prefix| name.strip_prefix(prefix));
    rest.is_some_and(|rest| rest.starts_with(char::is_uppercase) && !rest.contains([' ', ':']))
}

/// Whether JAX gives this name to a call that launches no kernel: a function's, or a kind of event's.
fn is_other_jax_call(name: &str) -> bool {
    let kinds = ["Mem", "Host", "Generic", "Overhead", "Unified", "CudaGraph", "ThreadMarker"];
    is_runtime_call(name.split(' ').next().unwrap_or(name))
        || kinds.iter().any(|kind| name.starts_with(kind))
}

/// The kind of one of JAX's GPU events, and Kineto's name for it if it is a copy.
fn jax_kind(name: &str) -> (GpuKind, Option<&'static str>) {
    match name {
        "MemcpyH2D" => (GpuKind::Copy, Some("Memcpy HtoD")),
        "MemcpyD2H" => (GpuKind::Copy, Some("Memcpy DtoH")),
        "MemcpyD2D" => (GpuKind::Copy, Some("Memcpy DtoD")),
        "MemcpyP2P" => (GpuKind::Copy, Some("Memcpy PtoP")),
        // On ROCm, some releases use HIP's names.
        _ if name.starts_with("Memset") => (GpuKind::Memset, None),
        _ => rpd::kind_of(name),
    }
}

/// Removes the distinct events that are not wanted, and every entry that refers to one of them.
fn retain<T>(distinct: &mut Vec<T>, entries: &mut Vec<Entry>, is_wanted: impl Fn(&T) -> bool) {
    let (mut kept, mut new_index) = (0, Vec::new());
    distinct.retain(|event| {
        let is_wanted = is_wanted(event);
        new_index.push(is_wanted.then_some(kept));
        kept += u32::from(is_wanted);
        is_wanted
    });
    entries.retain_mut(|entry| {
        new_index[entry.shared as usize].map(|index| entry.shared = index).is_some()
    });
}
