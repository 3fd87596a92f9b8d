//! `many-streams`.

use std::{mem, thread};

use streamgate_gpu::{Kernel, Stream};
use streamgate_trace::WorkKind;

use super::lane::Stage;
use crate::{error::Result, journal::Entry};

const ROUNDS: usize = 3;

pub fn issue(&mut Stage { ref mut set, issuer }: &mut Stage<'_>) -> Result<Entry> {
    for lane in [&mut set.default].into_iter().chain(&mut set.lanes) {
        issuer.issue(lane, &[(WorkKind::Memset, "")], |lane| lane.large.clear(&lane.stream))?;
        (0..ROUNDS).try_for_each(|_| issuer.increment(lane))?;
    }
    // Each stream adds the sum so far to its own, so a wait that does not hold shows in the data.
    for next in 1..set.lanes.len() {
        let [from, to] = set.lanes.get_disjoint_mut([next - 1, next]).expect("the two differ");
        from.stream.record(&set.event)?;
        to.stream.wait(&set.event)?;
        to.expected[0] += from.expected[0];
        issuer.issue(to, &[(WorkKind::Kernel, Kernel::Add.name())], |to| {
            issuer.kernels.add(&from.large, &to.large, &to.stream)
        })?;
    }

    // One after the other, so that the order of first work, and with it the numbering, is fixed.
    let [first, second, successor] = &mut set.spares;
    for lane in [first, second] {
        let on_own_stream = || -> Result<()> {
            issuer.runtime.set_device(issuer.device)?;
            (0..ROUNDS).try_for_each(|_| issuer.increment(lane))?;
            Ok(lane.stream.synchronize()?)
        };
        thread::scope(|scope| scope.spawn(on_own_stream).join())
            .expect("the thread does not panic")?;
    }

    let old = mem::replace(&mut set.lanes[0].stream, Stream::null(issuer.runtime));
    let handle = old.handle();
    issuer.runtime.synchronize()?;
    old.destroy()?;
    successor.stream = Stream::create(issuer.runtime)?;
    (0..ROUNDS).try_for_each(|_| issuer.increment(successor))?;
    let how = if successor.stream.handle() == handle { "took" } else { "did not take" };
    Ok(Entry::Note(format!(
        "{} streams were in use at once; a later one {how} a destroyed one's handle",
        set.lanes.len() + 1
    )))
}
