//! The sanitizer's settings, and its state for the process and for each thread.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    env, mem,
    sync::{
        LazyLock, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
};

use streamgate_hazards::{
    Group, Guard, Model, StreamRef,
    journal::RECORD_VARIABLE,
    log::{GUARD_VARIABLE, RACES_VARIABLE, SANITIZE_VARIABLE},
    memory::Access,
};

use crate::{
    communicators::Communicators,
    layouts::Layouts,
    leaks::Leaks,
    log::{Caller, Log},
    recorder_state::Recorder,
    resolve,
    role::{Api, Function},
};

const DEFAULT_QUARANTINE: usize = 64;

pub struct Settings {
    /// How many destroyed streams stay in quarantine, or `None` if the sanitizer is off.
    pub quarantine: Option<usize>,
    /// Whether the guard is on.
    pub guards: bool,
    /// Whether memory, failed calls, leaks and the order between communicators are checked too.
    pub races: bool,
    /// Whether calls are only listed, for a launch record.
    pub records: bool,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    // SAFETY: this library is never unloaded.
    unsafe {
        libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
    }
    Settings {
        quarantine: env::var(SANITIZE_VARIABLE)
            .ok()
            .map(|size| size.parse().unwrap_or(DEFAULT_QUARANTINE)),
        guards: env::var_os(GUARD_VARIABLE).is_some_and(|value| value != "0"),
        races: [SANITIZE_VARIABLE, RACES_VARIABLE].iter().all(|name| env::var_os(name).is_some()),
        records: env::var_os(RECORD_VARIABLE).is_some()
            && [SANITIZE_VARIABLE, GUARD_VARIABLE].iter().all(|name| env::var_os(name).is_none()),
    }
});

/// How many forks lie behind this process. What a thread has cached of the log is void after one.
pub static FORKS: AtomicUsize = AtomicUsize::new(0);

/// A handle that the runtime has yet to destroy, and the function that will do it.
pub type PendingDestroy = (usize, &'static Function);

#[derive(Default)]
pub struct State {
    pub model: Model,
    pub guard: Guard,
    pub quarantined_streams: VecDeque<PendingDestroy>,
    pub quarantined_events: VecDeque<PendingDestroy>,
    /// The runtime function that destroys the streams which the guard has kept.
    pub destroy_stream: Option<&'static Function>,
    pub log: Log,
    pub leaks: Leaks,
    pub communicators: Communicators,
    pub layouts: Layouts,
    pub recorder: Recorder,
    /// The pointers and the integers of one launch's arguments. The vectors are kept for the next.
    pub pointers: Vec<Access>,
    pub integers: Vec<usize>,
}

/// Locks the process's state. Never call the runtime or the dynamic loader while holding this lock.
#[inline]
pub fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The most frames of CUDA's runtime that a [`Route`] holds.
pub const ROUTE_FRAMES: usize = 4;

/// A way through CUDA's runtime to the driver. Launches take the same one, however deep the program's
/// stack is, so its places on the stack are offsets from the intercepted call's return address.
#[derive(Clone, Copy)]
pub struct Route {
    /// The offset and the value of each return address in the runtime. The last fills the array.
    pub inner: [(usize, usize); ROUTE_FRAMES],
    /// The offset of the return address into `caller`.
    pub outer: usize,
    pub caller: Caller,
}

/// One thread's state. The type has no destructor, because an exiting thread can still call the
/// runtime.
pub struct Thread {
    /// Whether the thread is inside a call to the collective library, whose calls to its own
    /// exports are not checked.
    pub in_collectives: Cell<bool>,
    pub group_depth: Cell<u32>,
    /// HIP's current device.
    pub device: Cell<usize>,
    /// The code that made the last counted call, cached for the next one.
    pub caller: Cell<Option<Caller>>,
    /// The route of the last call through CUDA's runtime.
    pub route: Cell<Option<Route>>,
    /// The code that made the last launch inside a collective call.
    pub launcher: Cell<Option<Caller>>,
    /// During a call with a handle that may be destroyed, the counter of that provisional finding.
    pub doubted: Cell<Option<&'static AtomicU64>>,
    /// Identifies the thread's per-thread streams. It is zero until the thread first uses one.
    serial: Cell<u64>,
}

/// Removes a thread's per-thread streams from the model when the thread exits.
struct ThreadExit(u64);

impl Drop for ThreadExit {
    fn drop(&mut self) {
        state().model.end_thread(self.0);
    }
}

thread_local! {
    pub static THREAD: Thread = const {
        Thread {
            in_collectives: Cell::new(false),
            group_depth: Cell::new(0),
            device: Cell::new(0),
            caller: Cell::new(None),
            route: Cell::new(None),
            launcher: Cell::new(None),
            doubted: Cell::new(None),
            serial: Cell::new(0),
        }
    };
    static GROUP: RefCell<Group> = RefCell::default();
    static THREAD_EXIT: ThreadExit = {
        static THREADS: AtomicU64 = AtomicU64::new(1);
        ThreadExit(THREADS.fetch_add(1, Ordering::Relaxed))
    };
    static FORKING: RefCell<Option<MutexGuard<'static, State>>> = const { RefCell::new(None) };
}

impl Thread {
    /// Runs `work` with the thread's group if the thread is inside a collective call, and otherwise
    /// with `None`.
    #[inline]
    pub fn with_group<T>(&self, work: impl FnOnce(Option<&mut Group>) -> T) -> T {
        if self.in_collectives.get() && GROUP.try_with(|_| ()).is_ok() {
            GROUP.with_borrow_mut(|group| work(Some(group).filter(|group| !group.is_empty())))
        } else {
            work(None)
        }
    }

    /// Runs `work` on the thread's group. Returns `None` if an exiting thread has destroyed it
    /// already.
    pub fn open_group<T>(&self, work: impl FnOnce(&mut Group) -> T) -> Option<T> {
        GROUP.try_with(|group| work(&mut group.borrow_mut())).ok()
    }

    /// A number that identifies the current device. For CUDA it is the current context, which is
    /// queried because CUDA's runtime can change it without an intercepted call.
    pub fn device(&self, api: Api) -> usize {
        static CURRENT: AtomicU64 = AtomicU64::new(0);
        if api == Api::Cuda && CURRENT.load(Ordering::Relaxed) == 0 {
            CURRENT.store(resolve::find("cuCtxGetCurrent").unwrap_or(0) as u64, Ordering::Relaxed);
        }
        // SAFETY: the value is the address of `cuCtxGetCurrent`, which has this type, or zero for
        // `None`.
        let current = unsafe {
            mem::transmute::<u64, Option<unsafe extern "C" fn(&mut usize) -> u32>>(
                CURRENT.load(Ordering::Relaxed),
            )
        };
        let mut device = self.device.get();
        // SAFETY: the function only writes a context handle through the reference.
        current.filter(|_| api != Api::Hip).map(|current| unsafe { current(&mut device) });
        device
    }

    /// The stream that `handle` means in a call of `function`.
    #[inline]
    pub fn stream_ref(&self, function: &Function, handle: usize) -> StreamRef {
        self.resolve_stream(function.api, function.is_per_thread, handle)
    }

    /// The stream that `handle` means. `is_per_thread` says that the call is a per-thread form.
    #[inline]
    pub fn resolve_stream(&self, api: Api, is_per_thread: bool, handle: usize) -> StreamRef {
        if !StreamRef::is_special(handle) {
            return StreamRef { handle, ..StreamRef::default() };
        }
        let is_own = handle == 2 || is_per_thread && (handle == 0 || api == Api::Hip);
        if is_own && self.serial.get() == 0 {
            self.serial.set(THREAD_EXIT.try_with(|owner| owner.0).unwrap_or(u64::MAX));
        }
        StreamRef {
            handle: if is_own { 2 } else { 0 },
            device: self.device(api),
            thread: if is_own { self.serial.get() } else { 0 },
        }
    }
}

extern "C" fn before_fork() {
    let _ = FORKING.try_with(|held| held.replace(Some(state())));
}

extern "C" fn in_parent() {
    let _ = FORKING.try_with(RefCell::take);
}

/// Resets the state in a forked child, which has none of its parent's streams and keeps its own
/// log.
extern "C" fn in_child() {
    if let Ok(Some(mut state)) = FORKING.try_with(RefCell::take) {
        // Leak the old state. Dropping its provisional findings would decrement counters that the
        // parent shares.
        mem::forget(mem::take(&mut *state));
    }
    THREAD.with(|thread| {
        thread.caller.set(None);
        thread.route.set(None);
    });
    FORKS.fetch_add(1, Ordering::Relaxed);
}
