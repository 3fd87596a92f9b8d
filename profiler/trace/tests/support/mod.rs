//! Builds a trace together with the launch record that is true of it.
#![allow(dead_code)]

use streamgate_trace::*;

pub const COMM: u64 = 0xc000;
pub const INPUT: u64 = 0x1000;

pub struct Run {
    pub trace: Trace,
    pub record: LaunchRecord,
    pub thread: u64,
}

impl Run {
    pub fn new() -> Self {
        Self { trace: Trace::default(), record: LaunchRecord::new(0, 1), thread: 7 }
    }

    /// Three streams on queues 1, 4 and 2, attributed by stream.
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

    fn now(&self) -> u64 {
        3_000_000_000_000_123 + 100 * self.trace.calls.len() as u64
    }

    pub fn call(&mut self, name: &str, stream: u64) -> u64 {
        let (correlation, span) =
            (self.trace.calls.len() as u64 + 1, Span { start: self.now(), end: self.now() + 9 });
        self.trace.calls.push(Call {
            name: name.into(),
            thread: self.thread,
            correlation,
            span,
            stream: Some(stream),
        });
        correlation
    }

    pub fn work(&mut self, kind: GpuKind, name: &str, stream: u64, queue: Option<u64>) {
        let correlation = self.call("launch", stream);
        let span = Span { start: self.now(), end: self.now() + 50 };
        let bytes = (kind == GpuKind::Copy).then_some(65536);
        self.trace.gpu.push(GpuEvent {
            kind,
            name: name.into(),
            row: Row::default(),
            queue,
            correlation,
            span,
            bytes,
        });
    }

    pub fn kernel(&mut self, stream: &str, handle: u64, name: &str, queue: u64) {
        self.record.add(stream, handle == 0, WorkKind::Kernel, name);
        self.work(GpuKind::Kernel, name, handle, Some(queue));
    }

    pub fn copy(&mut self, stream: &str, handle: u64) {
        self.record.add(stream, handle == 0, WorkKind::Copy, "HtoD");
        self.work(GpuKind::Copy, "Memcpy HtoD", handle, None);
    }

    /// One collective on `comm`, inside which the library issues `work`.
    pub fn collective(&mut self, work: &[(GpuKind, u64)]) {
        self.record.add("comm", false, WorkKind::Collective, "all_reduce");
        let start = self.now();
        work.iter().for_each(|&(kind, stream)| self.work(kind, "library work", stream, Some(4)));
        let span = Span { start, end: self.now() - 1 };
        self.trace.annotations.push(Annotation {
            name: "all_reduce".into(),
            thread: self.thread,
            span,
        });
    }

    pub fn rows(&mut self, attribution: Attribution) -> Vec<u64> {
        attribution.apply(&mut self.trace);
        self.trace.gpu.iter().map(|event| event.row.number).collect()
    }

    pub fn checks(&self) -> Vec<Check> {
        let mut checks: Vec<_> = check_rows(&self.trace, &self.record)
            .findings
            .iter()
            .map(|found| found.check)
            .collect();
        checks.dedup();
        checks
    }
}
