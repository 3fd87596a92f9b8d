//! Finds a call's stack without unwinding it each time, so that every access can keep one.
//!
//! A stack is unwound once. The cache keeps where on the thread's stack each return address was. A later
//! call has the same stack if all those words still hold the same addresses.

use std::{
    cell::RefCell,
    ffi::{c_int, c_void},
    sync::{Arc, atomic::Ordering},
};

use foldhash::HashMap;

use crate::{
    frame::Frame,
    log::Caller,
    process::{FORKS, ROUTE_FRAMES, Route, Thread, state},
    python::{Position, Python},
    report,
};

const MOST_FRAMES: usize = 40;
/// Each frame adds to a launch's time, and its Python lines say more than the outer native frames.
const MOST_FRAMES_OF_PYTHON_LAUNCH: usize = 12;
/// The most stacks that are kept under one key, and the most keys of one thread.
const MOST_ALIKE: usize = 8;
const MOST_KEYS: usize = 8192;

/// The address of a word on the stack, and the return address in it.
type Slot = (usize, usize);

struct Known<T> {
    slots: Box<[Slot]>,
    python: Box<[Position]>,
    value: T,
}

/// A thread's stacks, by their innermost slot and a hint.
type Cache<T> = RefCell<HashMap<(Slot, usize), Vec<Known<T>>>>;

thread_local! {
    static STACKS: Cache<Arc<[usize]>> = Cache::default();
    static CALLERS: Cache<(Caller, Option<Route>)> = Cache::default();
}

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// # Safety
/// The slot must be on a stack that this thread is running on.
#[inline]
unsafe fn holds(&(address, value): &Slot) -> bool {
    // SAFETY: the caller meets this function's safety requirements.
    unsafe { (address as *const usize).read_volatile() == value }
}

/// The slots from `first` outwards, up to a signal's frame or one that cannot be unwound.
#[cold]
fn unwind(first: Slot) -> Vec<Slot> {
    const GO_ON: c_int = 0;
    const END_OF_STACK: c_int = 5;
    unsafe extern "C" fn visit(context: *mut c_void, slots: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes a valid context and the vector below. A frame's return address is
        // just below its canonical address.
        unsafe {
            let slots = &mut *slots.cast::<Vec<Slot>>();
            let slot = (_Unwind_GetCFA(context).wrapping_sub(8), _Unwind_GetIP(context));
            if slot.0 <= slots[0].0 {
                return GO_ON;
            }
            if slots.len() == MOST_FRAMES || slot.1 == 0 || !holds(&slot) {
                return END_OF_STACK;
            }
            slots.push(slot);
            GO_ON
        }
    }
    let mut slots = vec![first];
    // SAFETY: the callback has the unwinder's type, and the vector outlives the call.
    unsafe { _Unwind_Backtrace(visit, (&raw mut slots).cast()) };
    slots
}

/// The value that is cached for this thread's stack, or else the one that `make` gives.
#[inline]
fn cached<T: Clone>(
    cache: &'static std::thread::LocalKey<Cache<T>>,
    (first, hint): (Slot, usize),
    python: &[Position],
    make: impl FnOnce() -> (Vec<Slot>, T),
) -> T {
    let key = (first, hint ^ FORKS.load(Ordering::Relaxed));
    let is_same = |known: &&Known<T>| {
        // SAFETY: each slot was on this stack when it last had this innermost slot. They are compared from
        // the inside out, so a slot is read only if the frames below it are the same.
        *known.python == *python && known.slots.iter().all(|slot| unsafe { holds(slot) })
    };
    let found =
        cache.try_with(|all| Some(all.borrow().get(&key)?.iter().find(is_same)?.value.clone()));
    found.ok().flatten().unwrap_or_else(|| remember(cache, key, python, make))
}

#[cold]
#[inline(never)]
fn remember<T: Clone>(
    cache: &'static std::thread::LocalKey<Cache<T>>,
    key: (Slot, usize),
    python: &[Position],
    make: impl FnOnce() -> (Vec<Slot>, T),
) -> T {
    let (slots, value) = make();
    let _ = cache.try_with(|all| {
        let mut all = all.borrow_mut();
        if all.len() >= MOST_KEYS {
            all.clear();
        }
        let alike = all.entry(key).or_default();
        alike.truncate(MOST_ALIKE - 1);
        alike.insert(0, Known { slots: slots.into(), python: python.into(), value: value.clone() });
    });
    value
}

/// The call's return addresses, innermost first, and then its Python lines. Calls with different stacks
/// often reach one launch at one depth, so a launch passes its `kernel` to tell them apart.
#[inline]
pub fn of(frame: &Frame, kernel: Option<usize>) -> Arc<[usize]> {
    let mut hint = kernel.unwrap_or(0);
    let (mut positions, mut count) = ([(0, 0); crate::python::MOST_FRAMES], 0);
    let python = Python::get();
    for position in python.into_iter().flat_map(Python::positions) {
        hint = hint.rotate_left(7) ^ position.0 ^ position.1;
        (positions[count], count) = (position, count + 1);
    }
    let (first, positions) = ((frame.return_slot(), frame.return_address()), &positions[..count]);
    cached(&STACKS, (first, hint), positions, || {
        let mut slots = unwind(first);
        if kernel.is_some() && count > 0 {
            slots.truncate(MOST_FRAMES_OF_PYTHON_LAUNCH);
        }
        // SAFETY: the frames are this thread's, and are below this call.
        let lines = python
            .iter()
            .flat_map(|python| positions.iter().map(|&one| unsafe { python.describe(one) }));
        let lines = lines
            .filter(|(_, file, _)| file != "<shim>")
            .map(|line| state().log.python_frame(line));
        let stack = slots.iter().map(|&(_, address)| address).chain(lines).collect();
        (slots, stack)
    })
}

/// The code that made a call through CUDA's runtime, which is `direct`.
#[inline]
pub fn caller_of_runtime(thread: &Thread, frame: &Frame, direct: Caller) -> Caller {
    let base = frame.return_slot();
    // SAFETY: the words are read from the inside out, so each is read only if the runtime's frames below
    // it are those that it was found above.
    let is_taken = |route: &Route| unsafe {
        let mut inner = route.inner.iter().map(|&(offset, value)| (base + offset, value));
        inner.all(|slot| holds(&slot))
            && route.caller.holds(((base + route.outer) as *const usize).read_volatile())
    };
    let last = thread.route.get().filter(is_taken);
    last.map_or_else(|| caller_by_other_route(thread, frame, direct), |route| route.caller)
}

#[inline(never)]
fn caller_by_other_route(thread: &Thread, frame: &Frame, direct: Caller) -> Caller {
    let first = (frame.return_slot(), frame.return_address());
    let (caller, route) = cached(&CALLERS, (first, 0), &[], || {
        let mut slots = unwind(first);
        let Some(outside) = slots.iter().position(|&(_, address)| !direct.holds(address)) else {
            return (slots, (direct, None));
        };
        slots.truncate(outside + 1);
        let caller = report::caller(thread, slots[outside].1);
        let relative = |index: usize| (slots[index].0 - first.0, slots[index].1);
        let route = (1..=ROUTE_FRAMES).contains(&outside).then(|| Route {
            inner: std::array::from_fn(|index| relative(index.min(outside - 1))),
            outer: relative(outside).0,
            caller,
        });
        (slots, (caller, route))
    });
    thread.route.set(route);
    caller
}
