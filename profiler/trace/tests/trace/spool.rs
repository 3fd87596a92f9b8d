//! Tests of converting the collector's records into a trace.

use std::io::Cursor;

use streamgate_trace::{spool::*, *};

use crate::support::{errors, number, read};

#[derive(Default)]
struct SpoolBuilder {
    records: Vec<Record>,
    names: Vec<&'static str>,
    calls: u64,
}

impl SpoolBuilder {
    fn name(&mut self, text: &'static str) -> u32 {
        self.names.iter().position(|&known| known == text).unwrap_or_else(|| {
            self.records.extend(Record::naming(self.names.len() as u32, text.as_bytes()));
            self.names.push(text);
            self.names.len() - 1
        }) as u32
    }

    fn call(&mut self, name: &'static str, stream: u64, event: u64) {
        self.calls += 1;
        let (start, direction, name) =
            (self.calls as i64 * 1000, Direction::named_in(name), self.name(name));
        let (span, stream) = (Span { start, end: start + 10 }, Some(stream));
        self.records.push(Record::Call {
            name,
            thread: 7,
            context: 0,
            correlation: self.calls,
            span,
            stream,
            event,
            direction,
            bytes: 8,
        });
    }

    /// Adds the record of a kernel that the last call launched.
    fn work(&mut self, name: &'static str) {
        let (name, start) = (self.name(name), self.calls as i64 * 1000 + 20);
        let (kind, span, direction) =
            (GpuKind::Kernel, Span { start, end: start + 10 }, Direction::Unknown);
        self.records.push(Record::Work {
            kind,
            name,
            device: 0,
            queue: 3,
            correlation: self.calls,
            span,
            direction,
            bytes: 0,
        });
    }

    fn launch(&mut self, stream: u64) {
        self.call("hipLaunchKernel", stream, 0);
        self.work("_Z3addPfi");
    }

    fn bytes(&self, ended: bool) -> Vec<u8> {
        [Header { process: 99, ended, ..Header::default() }.encode()]
            .into_iter()
            .chain(self.records.iter().map(Record::encode))
            .flatten()
            .collect()
    }

    fn trace(&self) -> Trace {
        converted(self.bytes(true))
    }

    /// Returns the rows of the tail and the head of each wait arrow.
    fn waits(&self) -> Vec<i64> {
        self.trace()
            .arrows
            .iter()
            .filter(|end| end.kind == ArrowKind::Wait)
            .map(|end| end.row.number.number().unwrap())
            .collect()
    }
}

fn converted(spool: Vec<u8>) -> Trace {
    let mut json = Vec::new();
    convert(Cursor::new(spool), Attribution::ByStream, &mut json).unwrap();
    read(json).unwrap()
}

#[test]
fn a_blit_is_the_copy_that_asked_for_it_and_every_piece_has_an_arrow() {
    let mut spool = SpoolBuilder::default();
    spool.launch(0);
    spool.call("hipMemcpyHtoDAsync", 0xa0, 0);
    (0..2).for_each(|_| spool.work("__amd_rocclr_copyBuffer"));
    spool.records.reverse();
    let trace = spool.trace();
    let work: Vec<_> =
        trace.gpu.iter().map(|event| (&*event.name, number(event), event.bytes)).collect();
    assert_eq!(
        work,
        [("add(float*, int)", 0, None), ("Memcpy HtoD", 1, Some(8)), ("Memcpy HtoD", 1, Some(8))]
    );
    assert_eq!(trace.arrows.len(), 6);
    assert!(
        check(&trace, Options::default())
            .findings
            .iter()
            .all(|finding| finding.check != Check::BrokenArrow)
    );
}

#[test]
fn a_wait_draws_an_arrow_from_the_recorded_work_to_the_waiters_next() {
    let waits = |before_wait: &[(&'static str, u64, u64)]| {
        let mut spool = SpoolBuilder::default();
        spool.launch(0xa0);
        before_wait.iter().for_each(|&(name, stream, event)| spool.call(name, stream, event));
        spool.call("hipStreamWaitEvent", 0xb0, 5);
        spool.call("hipStreamEndCapture", 0xa0, 0);
        (0..2).for_each(|_| spool.launch(0xb0));
        spool.waits()
    };
    assert_eq!(waits(&[("hipEventRecord", 0xa0, 5)]), [1, 2]);
    assert_eq!(waits(&[("hipEventRecord", 0xa0, 6)]), [0; 0]);
    assert_eq!(waits(&[("hipEventRecord", 0xa0, 5), ("hipEventRecord", 0xc0, 5)]), [0; 0]);
    assert_eq!(waits(&[("hipStreamBeginCapture", 0xa0, 0), ("hipEventRecord", 0xa0, 5)]), [0; 0]);
}

#[test]
fn a_stop_event_stands_for_its_kernel() {
    let mut spool = SpoolBuilder::default();
    spool.call("hipExtModuleLaunchKernel", 0xa0, 5);
    spool.work("k");
    spool.call("hipStreamWaitEvent", 0, 5);
    spool.launch(0);
    assert_eq!(spool.waits(), [1, 0]);
}

#[test]
fn a_long_spool_keeps_its_joins_however_late_a_record_comes() {
    let mut spool = SpoolBuilder::default();
    for launch in 0..40_000 {
        spool.launch(0xa0);
        if launch % 10_000 == 9_999 {
            spool.call("hipStreamDestroy", 0xa0, 0);
        }
    }
    let first_work =
        spool.records.iter().position(|record| matches!(record, Record::Work { .. })).unwrap();
    spool.records[first_work..].rotate_left(1);
    let trace = spool.trace();
    assert_eq!(
        trace.rows().into_iter().collect::<Vec<_>>(),
        [1, 2, 3, 4].map(|row| (Row::new(0, row), 10_000))
    );
    assert_eq!(errors(&trace), []);
}

#[test]
fn what_a_crash_leaves_is_read_and_damage_fails_the_check() {
    let mut spool = SpoolBuilder::default();
    (0..3).for_each(|_| spool.launch(0));
    let mut bytes = spool.bytes(false);
    bytes.truncate(bytes.len() - 5);
    let trace = converted(bytes.clone());
    assert_eq!((trace.gpu.len(), trace.cut_short, errors(&trace)), (2, true, vec![]));
    bytes[5 * RECORD_BYTES] = 0;
    assert_eq!(errors(&converted(bytes)), [Check::DroppedRecords]);
}
