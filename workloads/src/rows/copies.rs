//! The `htod-copies` pattern: small and large uploads on several streams, while a kernel runs on
//! another.

use std::time::Duration;

use streamgate_gpu::{HoldState, Kernel};
use streamgate_trace::WorkKind;

use super::resources::{Context, UPLOADED};
use crate::{error::Result, journal::Entry, wait::within};

const UPLOAD: (WorkKind, &str) = (WorkKind::Copy, "HtoD");
const TIMEOUT: Duration = Duration::from_secs(10);
/// Enough streams that some do not share the held stream's hardware queue.
const STREAMS: usize = 3;

pub fn issue(&mut Context { ref mut resources, launcher }: &mut Context<'_>) -> Result<Entry> {
    let ([large, small], hold, streams) =
        (&resources.sources, &resources.hold, &mut resources.streams[..STREAMS]);
    let compute = [(WorkKind::Kernel, Kernel::Hold.name())];
    launcher.issue(&mut resources.default, &compute, |state| {
        launcher.kernels.hold(hold, 3 * TIMEOUT, &state.stream, None)
    })?;
    let started = within(TIMEOUT, || hold.state() != HoldState::Queued);
    for state in &mut *streams {
        launcher.issue(state, &[UPLOAD], |state| state.large.upload(large, &state.stream))?;
    }
    let copied = within(TIMEOUT, || streams.iter().any(|state| state.stream.query().is_ok()));
    let overlapped = started && copied && hold.state() == HoldState::Running;
    hold.release();

    for state in streams.iter_mut().chain([&mut resources.default]) {
        state.expected = [UPLOADED; 2];
        launcher.issue(state, &[UPLOAD; 2], |state| {
            state.small.upload(small, &state.stream)?;
            state.large.upload(large, &state.stream)
        })?;
        // A kernel on the same stream shows which trace row the copies belong on.
        launcher.increment(state)?;
        // This copy goes to pageable memory, so a runtime may split it into pieces.
        launcher.issue(state, &[(WorkKind::Copy, "DtoH")], |state| {
            state.large.download(&state.stream)
        })?;
    }
    Ok(if overlapped {
        Entry::Note("a copy ended while a kernel ran on another stream".into())
    } else {
        Entry::Doubt("no copy was seen to overlap the kernel".into())
    })
}
