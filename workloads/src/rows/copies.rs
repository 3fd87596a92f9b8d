//! `htod-copies`.

use std::time::Duration;

use streamgate_gpu::{HoldState, Kernel};
use streamgate_trace::WorkKind;

use super::lane::{Stage, UPLOADED};
use crate::{error::Result, journal::Entry, wait::within};

const UPLOAD: (WorkKind, &str) = (WorkKind::Copy, "HtoD");
const PATIENCE: Duration = Duration::from_secs(10);
/// Enough that some do not share the held stream's queue.
const STREAMS: usize = 3;

pub fn issue(&mut Stage { ref mut set, issuer }: &mut Stage<'_>) -> Result<Entry> {
    let ([large, small], hold, lanes) = (&set.sources, &set.hold, &mut set.lanes[..STREAMS]);
    let compute = [(WorkKind::Kernel, Kernel::Hold.name())];
    issuer.issue(&mut set.default, &compute, |lane| {
        issuer.kernels.hold(hold, 3 * PATIENCE, &lane.stream, None)
    })?;
    let started = within(PATIENCE, || hold.state() != HoldState::Queued);
    for lane in &mut *lanes {
        issuer.issue(lane, &[UPLOAD], |lane| lane.large.upload(large, &lane.stream))?;
    }
    let copied = within(PATIENCE, || lanes.iter().any(|lane| lane.stream.query().is_ok()));
    let overlapped = started && copied && hold.state() == HoldState::Running;
    hold.release();

    for lane in lanes.iter_mut().chain([&mut set.default]) {
        lane.expected = [UPLOADED; 2];
        issuer.issue(lane, &[UPLOAD; 2], |lane| {
            lane.small.upload(small, &lane.stream)?;
            lane.large.upload(large, &lane.stream)
        })?;
        // With a kernel beside them, the copies have a row to be judged against.
        issuer.increment(lane)?;
        // To pageable memory, which a runtime may stage in pieces.
        issuer
            .issue(lane, &[(WorkKind::Copy, "DtoH")], |lane| lane.large.download(&lane.stream))?;
    }
    Ok(if overlapped {
        Entry::Note("a copy ended while a kernel ran on another stream".into())
    } else {
        Entry::Doubt("no copy was seen to overlap the kernel".into())
    })
}
