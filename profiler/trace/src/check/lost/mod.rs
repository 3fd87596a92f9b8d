//! Finds GPU work that was issued, must have ended, and is not in the trace.
//!
//! A profiler drops work that is still queued or running when its capture window closes. So absent
//! work counts as lost only if something later in the trace shows that it had ended.

mod ended;
mod process;
mod replays;

use self::{
    ended::Evidence,
    process::{Process, Role},
};
use super::{
    finding::{Check, Severity, counted, listed, shortened},
    report::Report,
};
use crate::{Format, GpuKind, events::Events, links::Links, model::Micros};

/// `displaced` is how many GPU events have a wrong correlation id, each of which can be the work of
/// a call that seems to have none.
pub fn check(trace: &impl Events, links: &Links, displaced: usize, report: &mut Report) {
    let header = trace.header();
    if header.times_rounded {
        return;
    }
    // rocprofv3 traces kernels and copies only if asked to. HIP runs a memset as a kernel.
    let is_traced = |role: Role| {
        let is_copy = role == Role::Issues(GpuKind::Copy);
        !matches!(header.format, Format::Rocprofv3Json | Format::Rocprofv3Csv | Format::Rocpd)
            || header.gpu.iter().any(|event| (event.kind == GpuKind::Copy) == is_copy)
    };
    let traced: Vec<Role> = Role::ISSUING.into_iter().filter(|&role| is_traced(role)).collect();

    let work = process::WorkOfCalls::new(links);
    let (mut lost, mut undecided, mut short) = (Vec::new(), Vec::new(), Vec::new());
    for process in Process::all(trace, links, &work) {
        if process.calls.iter().any(|(_, role)| traced.contains(role)) {
            report.proved.insert(Check::LostWork);
        }
        let mut empty = process.calls_without_work();
        empty.retain(|(_, role)| traced.contains(role));
        let replays = replays::short(&process);
        if empty.is_empty() && replays.is_empty() {
            continue;
        }
        let evidence = Evidence::of(&process);
        for (call, role) in empty {
            if evidence.has_ended(call as usize) { &mut lost } else { &mut undecided }
                .push((call as usize, role));
        }
        short.extend(
            replays.into_iter().filter(|one| one.has_its_end || evidence.has_ended(one.call)),
        );
    }

    let first = |calls: &[(usize, Role)]| {
        let call = trace.call(calls[0].0);
        let (name, at) = (shortened(&call.name), Micros(call.span.start));
        format!(
            "the first is `{name}` on thread {}, correlation {}, ts {at}",
            call.thread.number, call.correlation
        )
    };
    if lost.len() > displaced {
        let mut message = format!(
            "no GPU work is in the trace for {}, although later work or a synchronize shows that it had ended",
            by_kind(&lost)
        );
        if displaced > 0 {
            message += &format!(" (up to {displaced} of them may be there under a wrong id)");
        }
        report.add(Severity::Warning, Check::LostWork, format!("{message}; {}", first(&lost)), []);
    }
    if !undecided.is_empty() && lost.len() + undecided.len() > displaced {
        let message = format!(
            "no GPU work is in the trace for {}, which the end of the capture may have cut off; {}",
            by_kind(&undecided),
            first(&undecided)
        );
        report.add(Severity::Note, Check::LostWork, message, []);
    }
    if let Some(replay) = short.first() {
        let message = format!(
            "{} fewer nodes than another replay of what seems the same graph: the first has {} of {}, and lacks `{}`",
            counted(short.len(), "graph replay has", "graph replays have"),
            work.of(replay.call).count(),
            replay.expected,
            shortened(replay.absent)
        );
        report.add_at(trace, Severity::Warning, Check::LostWork, message, work.of(replay.call));
    }
}

/// Counts calls by what they issue, as in `2 kernel launches and 1 copy`.
fn by_kind(calls: &[(usize, Role)]) -> String {
    let nouns = [
        ["kernel launch", "kernel launches"],
        ["copy", "copies"],
        ["memset", "memsets"],
        ["graph launch", "graph launches"],
    ];
    let counts = Role::ISSUING.into_iter().zip(nouns).filter_map(|(wanted, [one, many])| {
        let count = calls.iter().filter(|&&(_, role)| role == wanted).count();
        (count > 0).then(|| counted(count, one, many))
    });
    listed(counts.collect::<Vec<_>>().into_iter())
}
