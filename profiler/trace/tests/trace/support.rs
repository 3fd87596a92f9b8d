//! Builds a trace together with a launch record that matches it.
#![allow(dead_code)]

use std::io::Cursor;

use streamgate_trace::*;

pub const COMM: u64 = 0xc000;
pub const INPUT: u64 = 0x1000;
/// Calls are this many nanoseconds apart, and their work takes half as long.
pub const STEP: i64 = 100_000;

pub struct Run {
    pub trace: Trace,
    pub record: LaunchRecord,
    pub thread: i64,
}

pub fn number(event: &GpuEvent) -> i64 {
    event.row.number.number().unwrap()
}

pub fn set_row(event: &mut GpuEvent, row: i64) {
    event.row.number = Label::Number(row);
}

pub fn written(trace: &Trace) -> String {
    let mut json = Vec::new();
    trace.write(&mut json).unwrap();
    String::from_utf8(json).unwrap()
}

pub fn read(file: impl Into<Vec<u8>>) -> Result<Trace, ReadError> {
    Trace::read(Cursor::new(file.into()), &Keep::Everything)
}

/// The checks that have a finding of this severity.
pub fn found(report: &Report, severity: Severity) -> Vec<Check> {
    let findings = report.findings.iter().filter(|finding| finding.severity == severity);
    let mut checks: Vec<_> = findings.map(|finding| finding.check).collect();
    checks.dedup();
    checks
}

/// The errors in a trace that has no launch record.
pub fn errors(trace: &Trace) -> Vec<Check> {
    found(&check(trace, Options::default()), Severity::Error)
}

impl Run {
    pub fn new() -> Self {
        Self { trace: Trace::default(), record: LaunchRecord::new(0, 1), thread: 7 }
    }

    /// A DDP-like run with three streams, on queues 1, 4 and 2, attributed by stream.
    pub fn ddp(steps: usize) -> Self {
        let mut run = Self::new();
        for _ in 0..steps {
            run.copy("input", INPUT);
            run.kernel("input", INPUT, "scale", 2);
            run.kernel("compute", 0, "matmul", 1);
            run.kernel("compute", 0, "matmul", 1);
            run.collective(&[(GpuKind::Kernel, COMM)]);
        }
        Attribution::ByStream.apply(&mut run.trace);
        run
    }

    fn now(&self) -> i64 {
        3_000_000_000_000_123 + STEP * self.trace.calls.len() as i64
    }

    pub fn call(&mut self, name: &str, stream: u64) -> u64 {
        let (correlation, span) =
            (self.trace.calls.len() as u64 + 1, Span { start: self.now(), end: self.now() + 9 });
        let (name, thread) = (name.into(), Row::new(99, self.thread));
        self.trace.calls.push(Call {
            name,
            thread,
            correlation,
            span,
            stream: Some(stream),
            ..Call::default()
        });
        correlation
    }

    pub fn work(&mut self, kind: GpuKind, name: &str, stream: u64, queue: Option<u64>) {
        let correlation = self.call(
            if kind == GpuKind::Kernel { "hipLaunchKernel" } else { "hipMemcpyAsync" },
            stream,
        );
        let (span, bytes) = (
            Span { start: self.now(), end: self.now() + STEP / 2 },
            (kind == GpuKind::Copy).then_some(65536),
        );
        self.trace.gpu.push(GpuEvent {
            kind,
            name: name.into(),
            queue,
            correlation,
            span,
            bytes,
            ..GpuEvent::default()
        });
        let tail = ArrowEnd {
            kind: ArrowKind::Launch,
            id: correlation,
            is_head: false,
            row: Row::new(99, self.thread),
            at: span.start - STEP,
        };
        self.trace.arrows.extend([
            tail,
            ArrowEnd { is_head: true, row: Row::default(), at: span.start, ..tail },
        ]);
    }

    pub fn kernel(&mut self, stream: &str, handle: u64, name: &str, queue: u64) {
        self.record.add(stream, handle == 0, WorkKind::Kernel, name);
        self.work(GpuKind::Kernel, name, handle, Some(queue));
    }

    pub fn copy(&mut self, stream: &str, handle: u64) {
        self.record.add(stream, handle == 0, WorkKind::Copy, "HtoD");
        self.work(GpuKind::Copy, "Memcpy HtoD", handle, None);
    }

    pub fn annotated(&mut self, name: &str, work: &[(GpuKind, u64)]) {
        let start = self.now();
        work.iter().for_each(|&(kind, stream)| self.work(kind, "library work", stream, Some(4)));
        let span = Span { start, end: self.now() - 1 };
        self.trace.annotations.push(Annotation {
            name: name.into(),
            thread: Row::new(99, self.thread),
            span,
        });
    }

    /// Adds one collective on the `comm` stream, inside which the library issues `work`.
    pub fn collective(&mut self, work: &[(GpuKind, u64)]) {
        self.record.add("comm", false, WorkKind::Collective, "all_reduce");
        self.annotated("all_reduce", work);
    }

    pub fn rows(&mut self, attribution: Attribution) -> Vec<i64> {
        attribution.apply(&mut self.trace);
        self.trace.gpu.iter().map(number).collect()
    }

    /// Checks the trace against the launch record alone, with the launches' stream arguments
    /// removed.
    pub fn report(&self) -> Report {
        let mut trace = self.trace.clone();
        trace.calls.iter_mut().for_each(|call| call.stream = None);
        check(&trace, Options { records: &[&self.record], ..Options::default() })
    }

    pub fn checks(&self) -> Vec<Check> {
        found(&self.report(), Severity::Error)
    }
}
