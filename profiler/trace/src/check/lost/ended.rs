//! Decides whether a trace shows that a call's work had ended. A stream runs its work in order, so
//! later work on the same stream shows it, and so does a synchronize that has returned.

use std::{collections::BTreeSet, hash::Hash};

use foldhash::HashMap;

use super::process::{Process, Role};
use crate::{
    Label, Row,
    events::Events,
    links::{CallStream, Stream},
    work::Work,
};

/// For each key, the time before which all work that was issued has ended.
struct EndedBefore<K>(HashMap<K, i64>);

impl<K: Eq + Hash> EndedBefore<K> {
    fn new() -> Self {
        Self(HashMap::default())
    }

    fn raise(&mut self, key: K, time: i64) {
        let known = self.0.entry(key).or_insert(time);
        *known = time.max(*known);
    }

    fn covers(&self, key: &K, issued: i64) -> bool {
        self.0.get(key).is_some_and(|&time| issued <= time)
    }
}

pub struct Evidence<'a, T> {
    process: &'a Process<'a, T>,
    rows: EndedBefore<Row>,
    streams: EndedBefore<CallStream>,
    /// The device synchronizes, by their thread.
    threads: EndedBefore<Label>,
    /// The start of the last stream synchronize that names no stream.
    unnamed_stream: Option<i64>,
    /// The rows on which each function has put work, by the thread that called it.
    rows_of_function: HashMap<(Label, &'a str), BTreeSet<Row>>,
    rows_of_stream: HashMap<CallStream, BTreeSet<Row>>,
    /// The rows that hold a kernel of RCCL or NCCL.
    collective_rows: BTreeSet<Row>,
    devices_of_thread: HashMap<Label, BTreeSet<Label>>,
    has_one_device: bool,
}

impl<'a, T: Events> Evidence<'a, T> {
    pub fn of(process: &'a Process<'a, T>) -> Self {
        let work = process.trace.header().gpu.iter();
        let mut evidence = Self {
            process,
            rows: EndedBefore::new(),
            streams: EndedBefore::new(),
            threads: EndedBefore::new(),
            unnamed_stream: None,
            rows_of_function: HashMap::default(),
            rows_of_stream: HashMap::default(),
            collective_rows: work
                .filter(|event| Work::of(event) == Work::Rccl)
                .map(|event| event.row)
                .collect(),
            devices_of_thread: HashMap::default(),
            has_one_device: true,
        };
        let mut recorded = HashMap::default();
        for &(index, role) in &process.calls {
            let call = process.trace.call(index as usize);
            let (thread, now) = (call.thread.number, call.span.start);
            let stream = process.links.stream_of_call(index as usize);
            match (role, stream) {
                (Role::AwaitsDevice, _) => evidence.threads.raise(thread, now),
                (Role::AwaitsStream, Some(stream)) => evidence.streams.raise(stream, now),
                (Role::AwaitsStream, None) => evidence.unnamed_stream = Some(now),
                (Role::RecordsEvent, Some(stream)) => {
                    recorded.extend(call.event.map(|event| (event, (stream, now))))
                }
                (Role::AwaitsEvent, _) => {
                    if let Some(&(stream, time)) = call.event.and_then(|event| recorded.get(&event))
                    {
                        evidence.streams.raise(stream, time);
                    }
                }
                _ => {}
            }
            for event in process.work.of(index as usize) {
                let row = process.trace.work(event).row;
                evidence.rows.raise(row, now);
                evidence
                    .rows_of_function
                    .entry((thread, &call.shared.name))
                    .or_default()
                    .insert(row);
                evidence.devices_of_thread.entry(thread).or_default().insert(row.device);
                if let Some(stream) = stream {
                    evidence.streams.raise(stream, now);
                    evidence.rows_of_stream.entry(stream).or_default().insert(row);
                }
            }
        }
        let devices: BTreeSet<Label> = evidence.rows.0.keys().map(|row| row.device).collect();
        evidence.has_one_device = devices.len() <= 1;
        evidence
    }

    pub fn has_ended(&self, index: usize) -> bool {
        let call = self.process.trace.call(index);
        // Another thread's call is certainly later only if it began after this one had returned.
        let (thread, issued) = (call.thread.number, call.span.end.max(call.span.start + 1));
        // A device synchronize waits only for the device that is current on its thread.
        let is_synchronized = match self.has_one_device {
            true => self.threads.0.values().any(|&time| issued <= time),
            false => {
                self.devices_of_thread.get(&thread).is_some_and(|devices| devices.len() == 1)
                    && self.threads.covers(&thread, issued)
            }
        };
        let has_later_work = |row: &Row| self.rows.covers(row, issued);
        // Collectives are launched by the same functions as some GEMMs, and from any thread.
        let may_be_running_collective = || {
            let devices = self.devices_of_thread.get(&thread);
            let is_ours = |row: &&Row| devices.is_some_and(|ours| ours.contains(&row.device));
            ["LaunchKernelEx", "ExtLaunchKernel"].iter().any(|part| call.name.contains(part))
                && !self.collective_rows.iter().filter(is_ours).all(has_later_work)
        };
        is_synchronized
            || match self.process.links.stream_of_call(index) {
                // The null stream's handle is the same on every device.
                Some(stream)
                    if !self.has_one_device && !matches!(stream.stream, Stream::Created(..)) =>
                {
                    self.rows_of_stream
                        .get(&stream)
                        .is_some_and(|rows| rows.iter().all(has_later_work))
                }
                Some(stream) => {
                    self.streams.covers(&stream, issued)
                        || self.rows_of_stream.len() == 1
                            && self.rows_of_stream.contains_key(&stream)
                            && self.unnamed_stream >= Some(issued)
                }
                // The stream is unknown, so every row on which the work may have been must show it.
                None if may_be_running_collective() => false,
                None => {
                    self.rows.0.len() <= 1 && self.unnamed_stream >= Some(issued)
                        || match self.rows_of_function.get(&(thread, &*call.name)) {
                            Some(rows) => rows.iter().all(has_later_work),
                            None => {
                                !self.rows.0.is_empty() && self.rows.0.keys().all(has_later_work)
                            }
                        }
                }
            }
    }
}
