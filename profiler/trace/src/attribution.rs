//! The ways to decide which row a piece of GPU work belongs on.

use std::collections::HashMap;

use crate::{GpuKind, Trace};

/// A rule that gives every GPU event a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribution {
    /// By the stream that the issuing call was given. The default stream is row 0, and the others
    /// count up from 1 on each device, in the order of their first work.
    ByStream,
    /// Kineto's defect: by hardware queue, with work that has none on row 0.
    ByQueue,
    /// The same defect made up for a source that tells no queues: kernels are folded onto row 1
    /// and copies onto row 0.
    Folded,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Identity {
    Default,
    PerThread {
        thread: u64,
    },
    /// A handle, and how many streams that had it have been destroyed.
    Created {
        handle: u64,
        generation: u32,
    },
    /// No call with a stream was seen. Such work gets a row of its own and never hides on another.
    Unknown {
        queue: Option<u64>,
    },
}

impl Attribution {
    /// The label that a trace carries.
    pub fn name(self) -> &'static str {
        match self {
            Self::ByStream => "by stream",
            Self::ByQueue => "by queue",
            Self::Folded => "folded (synthetic)",
        }
    }

    /// The known-bad rule that suits this trace's source.
    pub fn control_for(trace: &Trace) -> Self {
        if trace.gpu.iter().any(|event| event.queue.is_some()) {
            Self::ByQueue
        } else {
            Self::Folded
        }
    }

    /// Renumbers the rows of `trace`, and changes nothing else but its label.
    pub fn apply(self, trace: &mut Trace) {
        trace.attribution = self.name().into();
        match self {
            Self::ByStream => by_stream(trace),
            Self::ByQueue => {
                trace.gpu.iter_mut().for_each(|event| event.row.number = event.queue.unwrap_or(0))
            }
            Self::Folded => trace
                .gpu
                .iter_mut()
                .for_each(|event| event.row.number = (event.kind != GpuKind::Copy).into()),
        }
    }
}

/// For each correlation id: when its call began, and the stream that it meant.
fn identities(trace: &Trace) -> HashMap<u64, (u64, Identity)> {
    let mut calls: Vec<_> =
        trace.calls.iter().filter_map(|call| Some((call, call.stream?))).collect();
    calls.sort_by_key(|(call, _)| (call.span.start, call.correlation));
    let mut generations: HashMap<u64, u32> = HashMap::new();
    let mut identities = HashMap::with_capacity(calls.len());
    for (call, handle) in calls {
        let generation = generations.entry(handle).or_default();
        let identity = match handle {
            0 | 1 => Identity::Default,
            2 => Identity::PerThread { thread: call.thread },
            _ => Identity::Created { handle, generation: *generation },
        };
        identities.insert(call.correlation, (call.span.start, identity));
        *generation += u32::from(call.name.contains("StreamDestroy"));
    }
    identities
}

fn by_stream(trace: &mut Trace) {
    let identities = identities(trace);
    let mut issued: Vec<_> = (trace.gpu.iter_mut())
        .map(|event| {
            let unknown = (u64::MAX, Identity::Unknown { queue: event.queue });
            (identities.get(&event.correlation).copied().unwrap_or(unknown), event)
        })
        .collect();
    // By launch, not by record: records arrive in an order that varies between runs and ranks.
    issued.sort_by_key(|((launched, _), event)| (*launched, event.correlation));
    let mut devices: HashMap<u32, HashMap<Identity, u64>> = HashMap::new();
    for ((_, identity), event) in issued {
        let rows = devices
            .entry(event.row.device)
            .or_insert_with(|| HashMap::from([(Identity::Default, 0)]));
        let next = rows.len() as u64;
        event.row.number = *rows.entry(identity).or_insert(next);
    }
}
