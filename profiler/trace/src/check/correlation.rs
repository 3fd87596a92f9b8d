//! Finds correlation ids that cannot be right: none at all, or one launch's id on several kernels.

use super::{
    finding::{Check, Severity, counted},
    report::Report,
};
use crate::{Format, GpuKind, events::Events, links::Links};

/// The GPU events whose true call is not known.
pub struct Suspects {
    without_id: Vec<usize>,
    /// The kernels that share an id, although their call launches only one kernel.
    pub sharing: Vec<usize>,
    /// How many calls those kernels name.
    shared_calls: usize,
}

impl Suspects {
    pub fn of(trace: &impl Events, links: &Links) -> Self {
        // HIP can run a kernel of its own in a launch, as when it sets up the device's heap.
        let kernels = || {
            links.pairs().filter(|&(event, _)| {
                let event = trace.work(event);
                event.kind == GpuKind::Kernel && !event.name.starts_with("__amd_rocclr_")
            })
        };
        let mut counts = vec![0u8; trace.call_count()];
        kernels().for_each(|(_, call)| counts[call] = counts[call].saturating_add(1));
        for (call, count) in counts.iter_mut().enumerate().filter(|(_, count)| **count > 1) {
            let name = &trace.call(call).shared.name;
            if GpuKind::issued_by(name) != Some(GpuKind::Kernel) || name.contains("MultiDevice") {
                *count = 0;
            }
        }
        let sharing = kernels().filter(|&(_, call)| counts[call] > 1);
        Self {
            without_id: trace.work_where(|event| event.correlation == 0),
            sharing: sharing.map(|(event, _)| event).collect(),
            shared_calls: counts.iter().filter(|&&count| count > 1).count(),
        }
    }

    /// How many calls can seem to have no work because their work has a wrong id.
    pub fn displaced(&self) -> usize {
        self.without_id.len() + self.sharing.len() - self.shared_calls
    }

    pub fn report(&self, trace: &impl Events, report: &mut Report) {
        let has_ids = match trace.header().format {
            Format::Streamgate | Format::Kineto => true,
            Format::RocprofV1 | Format::RpdJson => false,
            _ => self.without_id.len() < trace.work_count() || trace.call_count() > 0,
        };
        if !has_ids {
            return;
        }
        report.proved.insert(Check::BadCorrelation);
        let mut warn = |message: String, events: &[usize]| {
            if !events.is_empty() {
                let events = events.iter().copied();
                report.add_at(trace, Severity::Warning, Check::BadCorrelation, message, events);
            }
        };
        let count = counted(self.without_id.len(), "GPU event has", "GPU events have");
        warn(format!("{count} correlation id 0 or none, and so no call"), &self.without_id);
        let count =
            counted(self.shared_calls, "launch of one kernel owns", "launches of one kernel own");
        warn(format!("{count} {} kernels", self.sharing.len()), &self.sharing);
    }
}
