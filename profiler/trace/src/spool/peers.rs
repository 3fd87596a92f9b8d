//! Assigns a copy between GPUs to the GPU of its stream.
//!
//! rocprofiler-sdk names both ends of such a copy, but not the GPU whose stream it ran on. That GPU
//! is inferred from other work on the stream, or else from kernels that were launched with the same
//! device current.

use foldhash::HashMap;

use crate::{
    GpuEvent, GpuKind, Label, Trace,
    links::{Links, Stream},
};

#[derive(Default)]
pub struct StreamDevices {
    /// The GPU of each created stream.
    of_created: HashMap<Stream, Label>,
    /// The GPU of each of HIP's device numbers, which `HIP_VISIBLE_DEVICES` can shift. `None` if
    /// that device's kernels ran on different GPUs.
    of_current: HashMap<u32, Option<Label>>,
}

impl StreamDevices {
    /// Notes the GPU of each stream. Every part of a trace must be noted before any is assigned.
    pub fn note_devices(&mut self, trace: &Trace, links: &Links) {
        let on_known_device =
            trace.gpu.iter().enumerate().filter(|(_, event)| !event.may_be_peer_copy());
        for (index, GpuEvent { kind, row, queue, .. }) in on_known_device {
            let Some((call, call_stream)) = links.call(trace, index).zip(links.call_stream(index))
            else {
                continue;
            };
            let is_created = matches!(call_stream.stream, Stream::Created(..));
            if is_created {
                // A copy to or from the host can use another GPU's memory, so work on a queue overrules it.
                let known = self.of_created.entry(call_stream.stream).or_insert(row.device);
                *known = queue.map_or(*known, |_| row.device);
            }
            if *kind == GpuKind::Kernel || !is_created && queue.is_some() {
                let known = self.of_current.entry(call.context).or_insert(Some(row.device));
                *known = known.filter(|&known| known == row.device);
            }
        }
    }

    pub fn assign(&self, trace: &mut Trace, links: &Links) {
        for index in 0..trace.gpu.len() {
            if trace.gpu[index].may_be_peer_copy()
                && let Some((call, call_stream)) =
                    links.call(trace, index).zip(links.call_stream(index))
                && let Some(device) = self.device(call_stream.stream, call.context)
            {
                trace.gpu[index].row.device = device;
            }
        }
    }

    /// The GPU of `stream`. If no work shows it, HIP's device number is taken as the GPU's,
    /// provided that the two agree for every kernel.
    fn device(&self, stream: Stream, current: u32) -> Option<Label> {
        let label = |device: u32| Some(Label::Number(device.into()));
        match (self.of_created.get(&stream), self.of_current.get(&current)) {
            (Some(&device), _) => Some(device),
            (None, Some(&device)) => device,
            (None, None) => label(current).filter(|_| {
                !self.of_current.is_empty()
                    && self.of_current.iter().all(|(&number, &gpu)| gpu == label(number))
            }),
        }
    }
}
