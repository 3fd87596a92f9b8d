//! `NCCL_LAUNCH_ORDER_IMPLICIT=1`: on each device, a launch follows that of another communicator.
//! The order within one communicator is left to the variant, so that its defects still show.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    env, mem,
    sync::LazyLock,
};

use parking_lot::Mutex;
use streamgate_gpu::{Event, Runtime, Stream};
use streamgate_ordering::Variant;

use crate::error::Result;

/// Runs `launch`, which queues work on `stream`, with the edges that the variable asks for.
/// `device` must be current, and `communicator` is any number that no other live one has.
pub fn around(
    runtime: Runtime,
    (device, communicator): (u32, usize),
    variant: Variant,
    stream: &Stream,
    launch: impl FnOnce() -> Result<()>,
) -> Result<()> {
    static IS_ON: LazyLock<bool> =
        LazyLock::new(|| env::var("NCCL_LAUNCH_ORDER_IMPLICIT").is_ok_and(|value| value == "1"));
    static LAST_LAUNCH: Mutex<BTreeMap<u32, (Event, usize)>> = Mutex::new(BTreeMap::new());
    if !*IS_ON {
        return launch();
    }
    let mut events = LAST_LAUNCH.lock();
    let (event, last) = match events.entry(device) {
        Entry::Vacant(place) => place.insert((Event::create(runtime)?, communicator)),
        Entry::Occupied(known) => known.into_mut(),
    };
    if mem::replace(last, communicator) != communicator {
        stream.wait(event)?;
    }
    launch()?;
    // That variant's defect is to wait for events that nothing records.
    if variant != Variant::NeverRecorded {
        stream.record(event)?;
    }
    Ok(())
}
