//! `shared-queue`.

use std::{sync::Barrier, thread};

use super::lane::{INCREMENT, Issuer, Lane, Stage};
use crate::{error::Result, journal::Entry};

/// For each thread. A profiler confuses two launches only if they come within microseconds of each other.
const LAUNCHES: usize = 200;

pub fn issue(&mut Stage { ref mut set, issuer }: &mut Stage<'_>) -> Result<Entry> {
    // The first launches come from one thread, so that the numbering of the rows is fixed.
    set.lanes.iter_mut().try_for_each(|lane| launch(issuer, lane))?;
    let count = set.lanes.len();
    let start = &Barrier::new(count);
    thread::scope(|scope| {
        let spawn = |lane| scope.spawn(move || launch_all(issuer, lane, start));
        let threads: Vec<_> = set.lanes.iter_mut().map(spawn).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("the thread does not panic"))
    })?;
    Ok(Entry::Note(format!("{count} threads launched {LAUNCHES} kernels each, on a stream each")))
}

fn launch_all(issuer: Issuer<'_>, lane: &mut Lane, start: &Barrier) -> Result<()> {
    let has_device = issuer.runtime.set_device(issuer.device);
    // A thread that has failed must reach the barrier too, or the others would wait for ever.
    start.wait();
    has_device?;
    (0..LAUNCHES).try_for_each(|_| launch(issuer, lane))?;
    Ok(lane.stream.synchronize()?)
}

/// Adds one to the lane's small array, so that the GPU keeps up and the threads do the racing.
fn launch(issuer: Issuer<'_>, lane: &mut Lane) -> Result<()> {
    lane.expected[1] += 1.0;
    issuer
        .issue(lane, &[INCREMENT], |lane| issuer.kernels.scale(&lane.small, 1.0, 1.0, &lane.stream))
}
