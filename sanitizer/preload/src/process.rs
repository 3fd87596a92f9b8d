//! The state of the process, and of each thread.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    env, mem,
    sync::{
        LazyLock, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use streamgate_hazards::{
    Group, Guard, Model, On,
    log::{GUARD_VARIABLE, SANITIZE_VARIABLE},
};

use crate::{
    log::{Caller, Log},
    resolve,
    role::{Api, Function},
};

const USUAL_QUARANTINE: usize = 64;

pub struct Settings {
    /// How many destroyed streams stay in quarantine, if the sanitizer is on.
    pub quarantine: Option<usize>,
    pub guards: bool,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    // SAFETY: this library is never unloaded.
    unsafe {
        libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
    }
    Settings {
        quarantine: env::var(SANITIZE_VARIABLE)
            .ok()
            .map(|size| size.parse().unwrap_or(USUAL_QUARANTINE)),
        guards: env::var_os(GUARD_VARIABLE).is_some_and(|value| value != "0"),
    }
});

/// A handle that the runtime has yet to destroy, and the function that will do it.
pub type Doomed = (usize, &'static Function);

#[derive(Default)]
pub struct State {
    pub model: Model,
    pub guard: Guard,
    pub quarantined_streams: VecDeque<Doomed>,
    pub quarantined_events: VecDeque<Doomed>,
    /// How the guard's streams are destroyed.
    pub destroy_stream: Option<&'static Function>,
    pub log: Log,
}

/// Nothing calls the runtime or the loader while it holds this.
#[inline]
pub fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// It has no destructor, since a thread that is ending can still call the runtime.
pub struct Thread {
    /// What the runtime calls of its own exports is its own business.
    pub in_runtime: Cell<bool>,
    /// The same for the collective library.
    pub in_collectives: Cell<bool>,
    pub group_depth: Cell<u32>,
    /// HIP's current device.
    pub device: Cell<usize>,
    /// The caller of the last counted call, and the last launch inside a collective call.
    pub caller: Cell<Option<Caller>>,
    pub launcher: Cell<Option<Caller>>,
    serial: Cell<u64>,
}

/// Its destructor gives up the thread's own streams.
struct Owner(u64);

impl Drop for Owner {
    fn drop(&mut self) {
        state().model.end_thread(self.0);
    }
}

thread_local! {
    pub static THREAD: Thread = const {
        Thread {
            in_runtime: Cell::new(false),
            in_collectives: Cell::new(false),
            group_depth: Cell::new(0),
            device: Cell::new(0),
            caller: Cell::new(None),
            launcher: Cell::new(None),
            serial: Cell::new(0),
        }
    };
    static GROUP: RefCell<Group> = RefCell::default();
    static OWNER: Owner = {
        static THREADS: AtomicU64 = AtomicU64::new(1);
        Owner(THREADS.fetch_add(1, Ordering::Relaxed))
    };
    static FORKING: RefCell<Option<MutexGuard<'static, State>>> = const { RefCell::new(None) };
}

impl Thread {
    /// Runs `work` on the group that the library is launching, if it is.
    #[inline]
    pub fn with_group<T>(&self, work: impl FnOnce(Option<&mut Group>) -> T) -> T {
        if self.in_collectives.get() && GROUP.try_with(|_| ()).is_ok() {
            GROUP.with_borrow_mut(|group| work(Some(group).filter(|group| !group.is_empty())))
        } else {
            work(None)
        }
    }

    pub fn open_group<T>(&self, work: impl FnOnce(&mut Group) -> T) -> Option<T> {
        GROUP.try_with(|group| work(&mut group.borrow_mut())).ok()
    }

    /// Tells the current device from others. CUDA's runtime can change context out of our sight, so CUDA is asked.
    pub fn device(&self, api: Api) -> usize {
        static CURRENT: AtomicU64 = AtomicU64::new(0);
        if api == Api::Cuda && CURRENT.load(Ordering::Relaxed) == 0 {
            CURRENT.store(resolve::find("cuCtxGetCurrent").unwrap_or(0) as u64, Ordering::Relaxed);
        }
        // SAFETY: that is the function's type, and zero is `None`.
        let current = unsafe {
            mem::transmute::<u64, Option<unsafe extern "C" fn(&mut usize) -> u32>>(
                CURRENT.load(Ordering::Relaxed),
            )
        };
        let mut device = self.device.get();
        // SAFETY: the reference is valid.
        current.filter(|_| api != Api::Hip).map(|current| unsafe { current(&mut device) });
        device
    }

    /// The stream that `handle` means in a call of `function`.
    #[inline]
    pub fn on(&self, function: &Function, handle: usize) -> On {
        if !On::is_special(handle) {
            return On { handle, ..On::default() };
        }
        let is_own =
            handle == 2 || function.is_per_thread && (handle == 0 || function.api == Api::Hip);
        if is_own && self.serial.get() == 0 {
            self.serial.set(OWNER.try_with(|owner| owner.0).unwrap_or(u64::MAX));
        }
        On {
            handle: if is_own { 2 } else { 0 },
            device: self.device(function.api),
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

/// A child has none of its parent's streams, and keeps a log of its own.
extern "C" fn in_child() {
    if let Ok(Some(mut state)) = FORKING.try_with(RefCell::take) {
        // Dropping its suspects would take them off the parent's tallies.
        mem::forget(mem::take(&mut *state));
    }
    THREAD.with(|thread| thread.caller.set(None));
}
