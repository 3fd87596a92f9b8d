//! The `shared-queue` pattern: threads that launch at the same time, on streams that share hardware
//! queues.

use std::{sync::Barrier, thread};

use super::resources::{Context, INCREMENT, Launcher, StreamState};
use crate::{error::Result, journal::Entry};

/// The launches of each thread. Many are needed, because a profiler confuses two launches only if
/// they come within microseconds of each other.
const LAUNCHES: usize = 200;

pub fn issue(&mut Context { ref mut resources, launcher }: &mut Context<'_>) -> Result<Entry> {
    // The first launches come from one thread, so that the numbering of the rows is fixed.
    resources.streams.iter_mut().try_for_each(|state| launch(launcher, state))?;
    let count = resources.streams.len();
    let start = &Barrier::new(count);
    thread::scope(|scope| {
        let spawn = |state| scope.spawn(move || launch_all(launcher, state, start));
        let threads: Vec<_> = resources.streams.iter_mut().map(spawn).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("the thread does not panic"))
    })?;
    Ok(Entry::Note(format!("{count} threads launched {LAUNCHES} kernels each, on a stream each")))
}

fn launch_all(launcher: Launcher<'_>, state: &mut StreamState, start: &Barrier) -> Result<()> {
    let has_device = launcher.runtime.set_device(launcher.device);
    // A thread that has failed must reach the barrier too, or the others would wait for ever.
    start.wait();
    has_device?;
    (0..LAUNCHES).try_for_each(|_| launch(launcher, state))?;
    Ok(state.stream.synchronize()?)
}

/// Adds one to the stream's small array. The kernel is short, so that the GPU keeps up and the
/// threads race on the host.
fn launch(launcher: Launcher<'_>, state: &mut StreamState) -> Result<()> {
    state.expected[1] += 1.0;
    launcher.issue(state, &[INCREMENT], |state| {
        launcher.kernels.scale(&state.small, 1.0, 1.0, &state.stream)
    })
}
