//! The driver's events, with which a queue wakes the runtime's waiting threads.

use std::{
    thread::{self, Thread},
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard};

use crate::backoff;

/// The number of slots in the driver's signal page.
const MAX_EVENTS: usize = 4096;
/// The longest that one wait blocks. The runtime rereads its signals after any wake-up, so a short
/// wait is safe, and a missed wake-up only costs time.
const MAX_WAIT: Duration = Duration::from_millis(20);
/// The runtime reads all its signals again after each wait. With thousands in flight that would take a
/// whole core, so a wait for more than a few events lasts at least this long for each.
const TIME_PER_EVENT: Duration = Duration::from_micros(2);
const FEW_EVENTS: usize = 32;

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

struct Events {
    /// Each event, at the index that is its id. No event has the id 0.
    slots: [Option<Event>; MAX_EVENTS],
    newest: usize,
    /// Each waiting thread, and the ids that it waits for.
    waiters: Vec<(Thread, Vec<u32>)>,
}

static EVENTS: Mutex<Events> =
    Mutex::new(Events { slots: [const { None }; MAX_EVENTS], newest: 0, waiters: Vec::new() });

impl Events {
    fn get(&mut self, id: u32) -> Option<&mut Event> {
        self.slots.get_mut(id as usize)?.as_mut()
    }

    /// Whether any of the events has fired. Those that reset themselves do so.
    fn consume(&mut self, awaited: &mut [EventData]) -> bool {
        let mut fired = false;
        for entry in awaited {
            let Some(event) = self.get(entry.id) else { continue };
            // A waiter that gives an age also learns of a firing that another waiter has consumed.
            if let Some(age) = event.age.filter(|&age| entry.last_age != 0 && entry.last_age != age)
            {
                (entry.last_age, fired) = (age, true);
            }
            fired |= event.is_set;
            event.is_set &= !event.resets_itself;
        }
        fired
    }
}

pub fn create(for_signal: bool, resets_itself: bool) -> Option<u32> {
    let events = &mut *EVENTS.lock();
    // The id after the newest is nearly always free, and searching for the lowest would be slow.
    let mut ids = (events.newest + 1..MAX_EVENTS).chain(1..MAX_EVENTS);
    events.newest = ids.find(|&id| events.slots[id].is_none())?;
    events.slots[events.newest] =
        Some(Event { resets_itself, is_set: false, age: for_signal.then_some(1) });
    Some(events.newest as u32)
}

pub fn destroy(id: u32) {
    EVENTS.lock().slots.get_mut(id as usize).map(Option::take);
}

pub fn set(id: u32, is_set: bool) {
    let mut events = EVENTS.lock();
    if let Some(event) = events.get(id) {
        event.is_set = is_set;
        event.age = event.age.map(|age| age + u64::from(is_set));
    }
    let woken = events.waiters.extract_if(.., |(_, ids)| is_set && ids.contains(&id));
    let woken = Vec::from_iter(woken);
    drop(events);
    woken.iter().for_each(|(thread, _)| thread.unpark());
}

/// Sleeps until one of the events is set or `limit` has passed, and returns whether one was set.
fn sleep(events: &mut MutexGuard<'_, Events>, awaited: &[EventData], limit: Duration) -> bool {
    let own = thread::current();
    events.waiters.push((own.clone(), awaited.iter().map(|entry| entry.id).collect()));
    MutexGuard::unlocked(events, || thread::park_timeout(limit));
    events.waiters.extract_if(.., |(thread, _)| thread.id() == own.id()).count() == 0
}

/// Waits for any of the events, and returns whether one fired.
pub fn wait(awaited: &mut [EventData], limit: Duration) -> bool {
    let (start, limit) = (Instant::now(), limit.min(MAX_WAIT));
    let left = || limit.saturating_sub(start.elapsed());
    if awaited.len() > FEW_EVENTS {
        thread::sleep(limit.min(TIME_PER_EVENT * awaited.len() as u32));
    }
    let mut events = EVENTS.lock();
    if events.consume(awaited) {
        // The runtime forgets an event's age if it waits for one event twice. It then gets the same
        // old firing at once, again and again, until there is a new one.
        if backoff::retry(|pause| {
            !pause.is_zero() && sleep(&mut events, awaited, pause.min(left()))
        }) {
            backoff::succeed();
        }
        return true;
    }
    while !left().is_zero() {
        sleep(&mut events, awaited, left());
        if events.consume(awaited) {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::eventually;

    fn awaiting(id: u32, last_age: u64) -> [EventData; 1] {
        [EventData { last_age, other_kinds: [0; 4], id, padding: 0 }]
    }

    #[test]
    fn a_firing_is_consumed_once_and_a_waiter_with_an_age_still_learns_of_it() {
        let [id, other] = [(); 2].map(|()| create(true, true).unwrap());
        let fired = |awaited: &mut [EventData; 1]| wait(awaited, Duration::from_millis(1));
        let (mut plain, mut aged) = (awaiting(id, 0), awaiting(id, 1));
        set(other, true);
        assert!(!fired(&mut plain) && !fired(&mut aged));
        set(id, true);
        assert_eq!([fired(&mut plain), fired(&mut plain)], [true, false]);
        assert_eq!([fired(&mut aged), fired(&mut aged)], [true, false]);
        destroy(id);
        set(id, true);
        assert!(!fired(&mut plain));
    }

    #[test]
    fn a_sleeper_is_woken_by_its_own_event_and_not_by_another() {
        let [id, other] = [(); 2].map(|()| create(true, true).unwrap());
        let is_asleep = || EVENTS.lock().waiters.iter().any(|(_, ids)| *ids == [id]);
        let sleeper = thread::spawn(move || {
            sleep(&mut EVENTS.lock(), &awaiting(id, 0), Duration::from_secs(60))
        });
        assert!(eventually(is_asleep));
        set(other, true);
        set(id, false);
        assert!(is_asleep());
        set(id, true);
        assert!(sleeper.join().unwrap() && !is_asleep());
    }
}
