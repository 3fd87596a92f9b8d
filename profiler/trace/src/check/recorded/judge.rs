//! Judges a trace's rows and counts, given one match to the record.

use std::collections::BTreeMap;

use super::{
    earlier,
    matches::Match,
    sides::{Sides, is_program_kernel, is_runtime_kernel},
};
use crate::{
    Check, GpuEvent, GpuKind, Label, Report, Severity,
    check::{launch_streams, shortened},
    links::{CallStream, Stream},
    recording::Effect,
};

/// What one match makes of the trace's events.
struct Judge<'a> {
    sides: &'a Sides<'a>,
    found: &'a Match,
    streams: &'a [Stream],
    /// For each GPU event, the recorded call that issued it, if that is certain. A graph's work has none.
    calls: Vec<Option<usize>>,
    /// The recorded calls in the window whose work the trace lacks.
    lacking: Vec<usize>,
    extra: Vec<usize>,
    /// The events in the window whose stream stays unknown.
    unknown: Vec<usize>,
    graph_events: usize,
}

/// Returns the findings of one match. `streams` identifies the recorded streams.
pub fn judge(sides: &Sides<'_>, streams: &[Stream], found: &Match) -> Report {
    let mut judge = Judge {
        sides,
        found,
        streams,
        calls: vec![None; sides.trace.gpu.len()],
        lacking: found.absent.clone(),
        extra: Vec::new(),
        unknown: Vec::new(),
        graph_events: 0,
    };
    let mut report = Report::default();
    judge.place_issues();
    judge.place_orphans();
    judge.lacking.extend(earlier::lacking(sides, found, &judge.calls));
    judge.lacking.sort_unstable();
    let groups = launch_streams::group_by(sides.trace, |event| {
        let stream = streams[sides.operation(judge.calls[event]?).stream];
        Some(CallStream { process: Label::default(), epoch: 0, stream })
    });
    launch_streams::judge(sides.trace, &groups, &mut report);
    judge.report_missing(&mut report);
    judge.report_extra(&mut report);
    judge.report_coverage(&mut report);
    report
}

impl Judge<'_> {
    fn event(&self, index: usize) -> &GpuEvent {
        &self.sides.trace.gpu[index]
    }

    fn place_issues(&mut self) {
        for (issue, &call) in self.sides.issues.iter().zip(&self.found.pairs) {
            match call {
                _ if issue.effect == Effect::Graph => self.graph_events += issue.events.len(),
                Some(call) if issue.events.is_empty() => self.lacking.push(call),
                Some(call) => {
                    let mut has_kernel = false;
                    for &index in &issue.events {
                        let is_launched = issue.effect == Effect::Work(GpuKind::Kernel)
                            && is_program_kernel(self.event(index));
                        if is_launched && std::mem::replace(&mut has_kernel, true) {
                            self.extra.push(index);
                        } else {
                            self.calls[index] = Some(call);
                        }
                    }
                }
                None => self.extra.extend(&issue.events),
            }
        }
        self.lacking.sort_unstable();
    }

    /// Gives each event that has lost its call a recorded call that lacks its work. Correlation ids
    /// grow with time, so they show which events were issued before or after the window.
    fn place_orphans(&mut self) {
        let sides = self.sides;
        let mut known: Vec<(u64, usize)> = (sides.issues.iter().zip(&self.found.pairs))
            .filter_map(|(issue, &call)| Some((issue.correlation, call?)))
            .collect();
        known.sort_unstable();
        for &index in sides.orphans.iter().filter(|_| sides.has_calls) {
            let event = &sides.trace.gpu[index];
            let after = known.partition_point(|&(correlation, _)| correlation < event.correlation);
            let (from, to) = match (after.checked_sub(1), known.get(after)) {
                _ if event.correlation == 0 => (0, usize::MAX),
                (Some(before), Some(&(_, after))) => (known[before].1, after),
                _ => continue,
            };
            let kernel = is_program_kernel(event).then(|| event.plain_name());
            let fits = |call: usize| {
                sides.fits(call, Effect::Work(event.kind), kernel)
                    || is_runtime_kernel(event)
                        && matches!(
                            sides.effect(call),
                            Some(Effect::Work(GpuKind::Copy | GpuKind::Memset))
                        )
            };
            let near = (self.lacking.partition_point(|&call| call < from)..self.lacking.len())
                .take_while(|&at| self.lacking[at] <= to);
            let mut fitting = near.filter(|&at| fits(self.lacking[at]));
            let Some(first) = fitting.next() else {
                // A graph launch or a call that the record does not list may have issued the event.
                self.unknown.push(index);
                continue;
            };
            let stream = |at: usize| sides.operation(self.lacking[at]).stream;
            let is_certain = fitting.all(|other| stream(other) == stream(first));
            let call = self.lacking.remove(first);
            if is_certain { self.calls[index] = Some(call) } else { self.unknown.push(index) }
        }
    }

    /// For each recorded stream, the last call before which all its work had ended inside the window.
    /// Only the calls of `witness` count, if that names a thread.
    fn ended_before(&self, witness: Option<u32>) -> Vec<usize> {
        let (sides, mut ended) = (self.sides, vec![0; self.streams.len()]);
        let counts =
            |&call: &usize| witness.is_none_or(|one| sides.sequence.calls[call].thread == one);
        let paired = || self.found.pairs.iter().flatten().copied().filter(counts);
        for call in self.calls.iter().flatten().copied().filter(counts) {
            let stream = sides.operation(call).stream;
            ended[stream] = ended[stream].max(call);
        }
        let last_start = paired().max().map_or(0, |last| sides.span(last).start);
        let (thread, until) = self.found.open_until.unwrap_or((usize::MAX, last_start));
        // With several devices, the record does not say which of the streams a device's wait covers.
        let has_one_device = self.streams.iter().filter(|&&one| one == Stream::Default).count() < 2;
        for call in (paired().min().unwrap_or(0)..sides.sequence.calls.len()).filter(counts) {
            let (span, stream) = (sides.span(call), sides.operation(call).stream);
            let is_inside =
                span.end <= until || sides.sequence.calls[call].thread as usize == thread;
            match sides.effect(call) {
                _ if span.start > until => break,
                Some(Effect::AwaitDevice) if is_inside && has_one_device => {
                    ended.iter_mut().for_each(|last| *last = call.max(*last))
                }
                Some(Effect::AwaitStream | Effect::AwaitDevice) if is_inside => {
                    ended[stream] = ended[stream].max(call)
                }
                _ => {}
            }
        }
        ended
    }

    fn report_missing(&self, report: &mut Report) {
        let sides = self.sides;
        // rocprofv3 shows copies only if asked to.
        let has_copies = sides.trace.gpu.iter().any(|event| event.kind == GpuKind::Copy)
            || matches!(sides.trace.format, crate::Format::Kineto | crate::Format::Streamgate);
        let is_due = |&&call: &&usize| {
            !sides.operation(call).may_be_empty
                && matches!(sides.effect(call), Some(Effect::Work(kind)) if kind != GpuKind::Copy || has_copies)
        };
        // A match by order does not show how the windows of two threads lie to each other.
        let is_by_thread = sides.has_calls && self.found.open_until.is_none();
        let mut ended = BTreeMap::new();
        let (lost, cut_off): (Vec<usize>, Vec<usize>) =
            self.lacking.iter().filter(is_due).partition(|&&call| {
                let witness = is_by_thread.then_some(sides.sequence.calls[call].thread);
                let ended = ended.entry(witness).or_insert_with(|| self.ended_before(witness));
                call < ended[sides.operation(call).stream]
            });
        let mut by_work: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for call in lost {
            let operation = sides.operation(call);
            let name = operation.kernel.as_ref().unwrap_or(&operation.call);
            by_work.entry((operation.stream, name)).or_default().push(call);
        }
        for ((stream, name), calls) in by_work {
            let readable =
                cpp_demangle::Symbol::new(name).ok().and_then(|name| name.demangle().ok());
            let message = format!(
                "the trace lacks {} of `{}` on {}, first issued as call {} of the record",
                match calls.len() {
                    1 => "1 launch".into(),
                    count => format!("{count} launches"),
                },
                shortened(readable.as_ref().unwrap_or(name)),
                self.streams[stream],
                calls[0]
            );
            report.error(Check::MissingWork, message, []);
        }
        if !cut_off.is_empty() {
            let message = format!(
                "the work of the last calls ({}) is absent, and may have been running when the capture ended",
                cut_off.len()
            );
            report.add(Severity::Note, Check::MissingWork, message, []);
        }
    }

    fn report_extra(&self, report: &mut Report) {
        let mut by_row: BTreeMap<_, Vec<&GpuEvent>> = BTreeMap::new();
        for event in self.extra.iter().map(|&index| self.event(index)) {
            by_row.entry(event.row).or_default().push(event);
        }
        for (row, events) in by_row {
            let message =
                format!("{row} holds GPU events ({}) that no recorded call issued", events.len());
            report.error(Check::ExtraWork, message, events);
        }
    }

    fn report_coverage(&self, report: &mut Report) {
        let (sides, placed) = (self.sides, self.calls.iter().flatten().count());
        if !self.unknown.is_empty() {
            let message = format!(
                "the rows were not proved: some GPU events ({}) have no call in the trace, and fit no one stream of the record",
                self.unknown.len()
            );
            let events = self.unknown.iter().map(|&index| self.event(index));
            return report.add(Severity::Warning, Check::SharedRow, message, events);
        }
        if placed == 0 {
            let message = "the rows were not proved: all the work is a graph's, whose streams the runtime chooses";
            return report.add(Severity::Warning, Check::SharedRow, message.into(), []);
        }
        let others = sides.orphans.iter().filter(|&&index| self.calls[index].is_none()).count();
        let why = match sides.has_calls {
            true => "they were issued outside the capture",
            false => "only kernels can be matched in a trace without calls",
        };
        for (count, why) in [(self.graph_events, "they are a graph's"), (others, why)] {
            if count > 0 {
                let message =
                    format!("the rows of some GPU events ({count}) were not proved: {why}");
                report.add(Severity::Note, Check::SharedRow, message, []);
            }
        }
        report.proved.extend([
            Check::SharedRow,
            Check::SplitStream,
            Check::MissingWork,
            Check::ExtraWork,
        ]);
        report.proved.extend((sides.has_calls || others == 0).then_some(Check::MisplacedCopy));
    }
}
