//! The `many-streams` pattern: more streams than hardware queues, per-thread streams, and a stream
//! created after a destroy.

use std::{mem, thread};

use streamgate_gpu::{Kernel, Stream};
use streamgate_trace::WorkKind;

use super::resources::Context;
use crate::{error::Result, journal::Entry};

const ROUNDS: usize = 3;

pub fn issue(&mut Context { ref mut resources, launcher }: &mut Context<'_>) -> Result<Entry> {
    for state in [&mut resources.default].into_iter().chain(&mut resources.streams) {
        launcher
            .issue(state, &[(WorkKind::Memset, "")], |state| state.large.clear(&state.stream))?;
        (0..ROUNDS).try_for_each(|_| launcher.increment(state))?;
    }
    // Each stream adds the previous stream's array to its own, so a wait that has no effect shows
    // in the data.
    for next in 1..resources.streams.len() {
        let [from, to] =
            resources.streams.get_disjoint_mut([next - 1, next]).expect("the two differ");
        from.stream.record(&resources.event)?;
        to.stream.wait(&resources.event)?;
        to.expected[0] += from.expected[0];
        launcher.issue(to, &[(WorkKind::Kernel, Kernel::Add.name())], |to| {
            launcher.kernels.add(&from.large, &to.large, &to.stream)
        })?;
    }

    // The two threads run one after the other, so that the profiler always numbers their rows
    // alike.
    let [first, second, replacement] = &mut resources.temporary;
    for state in [first, second] {
        let on_own_stream = || -> Result<()> {
            launcher.runtime.set_device(launcher.device)?;
            (0..ROUNDS).try_for_each(|_| launcher.increment(state))?;
            Ok(state.stream.synchronize()?)
        };
        thread::scope(|scope| scope.spawn(on_own_stream).join())
            .expect("the thread does not panic")?;
    }

    let old = mem::replace(&mut resources.streams[0].stream, Stream::null(launcher.runtime));
    let handle = old.handle();
    launcher.runtime.synchronize()?;
    old.destroy()?;
    replacement.stream = Stream::create(launcher.runtime)?;
    (0..ROUNDS).try_for_each(|_| launcher.increment(replacement))?;
    let how = if replacement.stream.handle() == handle { "took" } else { "did not take" };
    Ok(Entry::Note(format!(
        "{} streams were in use at once; a later one {how} a destroyed one's handle",
        resources.streams.len() + 1
    )))
}
