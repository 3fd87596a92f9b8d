//! The driver's events, with which a queue wakes the runtime's waiting threads.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::{Condvar, Mutex};

/// The number of slots in the driver's signal page.
const MAX_EVENTS: u32 = 4096;
/// The longest that one wait blocks. The runtime rereads its signals after any wake-up, so a short
/// wait is safe, and a missed wake-up only costs time.
const MAX_WAIT: Duration = Duration::from_millis(20);

struct Event {
    resets_itself: bool,
    is_set: bool,
    /// Counts how often the event has fired. Only events for signals have an age.
    age: Option<u64>,
}

/// The layout of `struct kfd_event_data`.
#[repr(C)]
pub struct EventData {
    last_age: u64,
    other_kinds: [u64; 4],
    id: u32,
    padding: u32,
}

static EVENTS: Mutex<BTreeMap<u32, Event>> = Mutex::new(BTreeMap::new());
static CHANGED: Condvar = Condvar::new();

pub fn create(for_signal: bool, resets_itself: bool) -> Option<u32> {
    let mut events = EVENTS.lock();
    if events.len() + 1 >= MAX_EVENTS as usize {
        return None;
    }
    // The id after the highest is nearly always free, and searching for the lowest would be slow.
    let highest = events.last_key_value().map_or(0, |(&id, _)| id);
    let id = (highest + 1..MAX_EVENTS).chain(1..MAX_EVENTS).find(|id| !events.contains_key(id))?;
    events.insert(id, Event { resets_itself, is_set: false, age: for_signal.then_some(1) });
    Some(id)
}

pub fn destroy(id: u32) {
    EVENTS.lock().remove(&id);
    CHANGED.notify_all();
}

pub fn set(id: u32, is_set: bool) {
    if let Some(event) = EVENTS.lock().get_mut(&id) {
        event.is_set = is_set;
        event.age = event.age.map(|age| age + u64::from(is_set));
    }
    CHANGED.notify_all();
}

/// Waits for any of the events, and returns whether one fired.
pub fn wait(awaited: &mut [EventData], limit: Duration) -> bool {
    let mut none_fired = |events: &mut BTreeMap<u32, Event>| {
        let mut fired = false;
        for entry in &mut *awaited {
            let Some(event) = events.get_mut(&entry.id) else { continue };
            // A waiter that gives an age also learns of a firing that another waiter has consumed.
            if let Some(age) = event.age.filter(|&age| entry.last_age != 0 && entry.last_age != age)
            {
                (entry.last_age, fired) = (age, true);
            }
            fired |= event.is_set;
            event.is_set &= !event.resets_itself;
        }
        !fired
    };
    !CHANGED.wait_while_for(&mut EVENTS.lock(), &mut none_fired, limit.min(MAX_WAIT)).timed_out()
}
